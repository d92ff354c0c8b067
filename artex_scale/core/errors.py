"""The exceptions that users are meant to see, and how other failures are told."""

import errno
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeVar

from artex_scale.core.locations import redact

Result = TypeVar("Result")

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class ArtexError(Exception):
    """An expected failure, told in a sentence that names the file, the cause and the remedy."""


class OutsideAreaError(ArtexError):
    """A scene has no pixel in the area of interest."""


class RunStoppedError(ArtexError):
    """A failure that every other scene would meet too."""


class WorkersDiedError(ArtexError):
    def __str__(self) -> str:
        return "Several workers died on one task: give them more memory or a smaller --chunk."


class LostWorkError(ArtexError):
    """Unfinished work at a place was removed or damaged. Doing the scene again repairs that."""

    def __str__(self) -> str:
        return (
            f"The unfinished work in {self.args[0]} was lost: let one run at a time write to "
            "this output, on a disk or bucket that all workers share."
        )


class UnreachableError(ArtexError):
    """A bucket or server, given as `scheme://host`, has stopped answering."""

    def __str__(self) -> str:
        return f"{self.args[0]} does not answer: run the command again when it is back."


#: Failures that are no fault of the program, and so need no traceback.
EXPECTED = (ArtexError, OSError, MemoryError)


def sentence(error: BaseException) -> str:
    """An expected failure as users should read it, without any credentials that it quotes."""
    if isinstance(error, MemoryError):
        return "Memory ran out: give a smaller --chunk or fewer --workers."
    if isinstance(error, OSError) and error.errno in DISK_FULL:
        place = f"{error.filename}: " if error.filename else ""
        return redact(f"{place}{error.strerror}: make room, then run the command again.")
    if isinstance(error, OSError) and error.strerror and error.filename:
        return redact(f"{error.filename}: {error.strerror}.")
    return redact(error)


@dataclass(frozen=True)
class Failure:
    """What a task gives in place of raising, so that the rest of its graph goes on."""

    text: str
    kind: Literal["failed", "outside", "lost"] = "failed"
    #: For an error that is the program's own fault.
    traceback: str = ""
    #: Whether the cause lies in the input, so that another try would meet it too.
    is_lasting: bool = False

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        if isinstance(error, OutsideAreaError):
            return cls(sentence(error), "outside", is_lasting=True)
        if isinstance(error, LostWorkError):
            return cls(sentence(error), "lost")
        if isinstance(error, EXPECTED):
            return cls(sentence(error), is_lasting=type(error) is ArtexError)
        return cls(
            redact(repr(error)), traceback=redact("".join(traceback.format_exception(error)))
        )


def guarded(function: Callable[..., Result], *arguments: object) -> Result | Failure:
    """The result of `function`, or its failure, or that of the first argument that is one."""
    for argument in arguments:
        if isinstance(argument, Failure):
            return argument
    try:
        return function(*arguments)
    except RunStoppedError:
        raise
    except Exception as error:
        return Failure.of(error)
