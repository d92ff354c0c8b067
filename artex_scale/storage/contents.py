"""Telling whether a file holds what it held before, wherever it lies and whatever its times say."""

import os
import stat
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from isal import isal_zlib

from artex_scale.core.fingerprint import fingerprint

_PARTS, _PART_BYTES = 64, 1 << 16


def content_mark(identities: Iterable[tuple[str, int, str]]) -> str:
    """A digest of what these files hold. Each is given by its name, size and version.

    A file of up to 4 MB is read whole, and a zip ends in checksums of all that it holds. Of any
    other, parts are read, and its time of writing counts too. A server's own version is trusted.
    """
    marks = (
        _read(name, stamp) if (stamp := stamp_of([name])) else (size, version)
        for name, size, version in identities
    )
    return fingerprint(list(marks))[:16]


def stamp_of(paths: Iterable[str]) -> str | None:
    """What changes whenever anyone writes to these files. None unless all are files on a disk."""
    try:
        found = [Path(path).stat() for path in paths]
    except (OSError, ValueError):
        return None
    if not found or not all(stat.S_ISREG(each.st_mode) for each in found):
        return None
    return " ".join(f"{s.st_size}:{s.st_ino}:{s.st_mtime_ns}:{s.st_ctime_ns}" for s in found)


@lru_cache(maxsize=1024)  # a DEM or a mask serves many scenes
def _read(path: str, stamp: str) -> tuple[int, ...]:
    with Path(path).open("rb", buffering=0) as file:
        status = os.fstat(file.fileno())
        if status.st_size <= _PARTS * _PART_BYTES:
            return status.st_size, isal_zlib.crc32(file.read())
        checksum = 0
        for part in range(_PARTS):
            file.seek((status.st_size - _PART_BYTES) * part // (_PARTS - 1))
            checksum = isal_zlib.crc32(file.read(_PART_BYTES), checksum)
    return status.st_size, checksum, 0 if path.lower().endswith(".zip") else status.st_mtime_ns
