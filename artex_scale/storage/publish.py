"""The rule that every writer follows: replace only what artex made for the same purpose.

Each writer declares a `Purpose`, which says how its own files are told from anyone else's.
"""

import os
import socket
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import Location, absolute, hidden_beside, is_remote, redact
from artex_scale.storage.files import read_bytes
from artex_scale.storage.outputs import Storage, rename

_HEAD = 1 << 16  # bytes of a file in which its marks are looked for
_DAY = 24 * 3600


@dataclass(frozen=True)
class Purpose:
    """A kind of output. `made` says whether what stands at a location is one that artex wrote."""

    #: With its article, as in "a report".
    name: str
    made: Callable[[str], bool]

    @classmethod
    def marked(cls, name: str, *marks: bytes) -> "Purpose":
        """Files that have all of `marks` near their start."""

        def made(location: str) -> bool:
            head = read_bytes(location, _HEAD)
            return all(mark in head for mark in marks)

        return cls(name, made)


def is_replaceable(location: str, purpose: Purpose) -> bool:
    """Whether nothing would be lost: the place is empty, or holds what was made for `purpose`."""
    storage = Storage(location)
    if location.lower().endswith(".zarr") and storage.size(location) is None:
        return not storage.names(location) or purpose.made(location)
    if storage.is_local and Path(location).is_dir():
        return False
    return not storage.size(location) or purpose.made(location)


def require_replaceable(location: Location, purpose: Purpose) -> None:
    if not is_replaceable(absolute(location), purpose):
        raise ArtexError(
            f"The output {redact(location)} holds what artex did not make as {purpose.name}: "
            "choose another name, or remove it first."
        )
    if os.name == "nt" and Path(location).is_file():  # fail before the work if it is held open
        rename(location, location)


def check_outputs(
    outputs: Iterable[tuple[Location | None, Purpose]], inputs: Iterable[object] = ()
) -> None:
    """Raise before any work unless each output can be written, and harms no input or other file.

    Outputs that are None, and inputs that are no paths, are passed over.
    """
    taken = list(inputs)
    for location, purpose in outputs:
        if location is not None:
            place = absolute(location)
            refuse_inputs(taken, [place])
            Storage(place).require_writable(place)
            require_replaceable(location, purpose)
            taken.append(place)


def refuse_inputs(inputs: Iterable[object], outputs: Iterable[str]) -> None:
    """Raise if one of `outputs` is an input, or is a Zarr store that holds one."""
    files = (file for file in inputs if isinstance(file, str | os.PathLike))
    held = {place: file for file in files for place in _with_stores(_real(file))}
    for place in outputs:
        if (file := held.get(_real(place))) is not None:
            relation = (
                "is also an input" if _real(file) == _real(place) else f"holds {redact(file)}"
            )
            raise ArtexError(f"The output {redact(place)} {relation}: choose another name for it.")


def _real(location: Location) -> str:
    if is_remote(location):
        return absolute(location)
    return Path(os.path.normcase(os.path.realpath(location))).as_posix()


def _with_stores(path: str) -> list[str]:
    parts = path.split("/")
    stores = (n for n in range(1, len(parts)) if parts[n - 1].lower().endswith(".zarr"))
    return [path, *("/".join(parts[:n]) for n in stores)]


@contextmanager
def publishing(location: Location, purpose: Purpose) -> Iterator[Path]:
    """A local path to write one file at. It moves to `location` if the block ends without error."""
    place = absolute(location)
    storage, drafts = Storage(place), hidden_beside(place, "drafts")
    require_replaceable(location, purpose)
    try:
        with storage.scratch(drafts, place, f"{socket.gethostname()}@{os.getpid()}@") as folder:
            # Writers choose a format by the suffix, and some read marks in the rest of a name.
            draft = folder / f"draft{Path(place).suffix}"
            yield draft
            storage.move_in(draft, place)
    finally:
        if storage.is_local:
            _clear_drafts(storage, Path(drafts))


def _clear_drafts(storage: Storage, drafts: Path) -> None:
    """Remove what killed writers left, and nothing that another is still writing."""
    import psutil

    with suppress(OSError, ValueError):
        for draft in drafts.iterdir():
            host, process, _ = draft.name.split("@")
            is_dead = host == socket.gethostname() and not psutil.pid_exists(int(process))
            if is_dead or time.time() - draft.stat().st_mtime > _DAY:
                storage.remove(str(draft))
        drafts.rmdir()
