"""The exceptions that users are meant to see, and how other failures are told."""

import errno

from artex_scale.core.locations import redact

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class ArtexError(Exception):
    """An expected failure, told in a sentence that names the file, the cause and the remedy."""


class OutsideAreaError(ArtexError):
    """A scene has no pixel in the area of interest."""


class RunStoppedError(ArtexError):
    """A failure that every other scene would meet too."""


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
