"""The files of a product, whether they lie in a folder or in a zip, here or at a URL."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

from artex_scale.errors import ArtexError
from artex_scale.io import remote
from artex_scale.io.scenes.gdal import RasterFile
from artex_scale.io.scenes.product import Identity
from artex_scale.io.scenes.sources import absolute

LARGEST_MEMBER = 64 << 30


@dataclass(frozen=True)
class Member:
    """A file at `location`, or else the one called `inner` in the zip there."""

    location: str
    version: Identity
    inner: str = ""

    @classmethod
    def at(cls, location: str) -> "Member":
        return cls(absolute(location), remote.identity(location))

    def __str__(self) -> str:
        return remote.redact(self.location) + (self.inner and f"/{self.inner}")

    def head(self, size: int) -> bytes:
        """Its first `size` bytes, however many it claims or inflates to."""
        if self.inner:
            with _zip(self.location) as archive, archive.open(self.inner) as file:
                return file.read(size)
        if remote.is_remote(self.location) and self.version[1] <= size:
            return remote.read_bytes(self.location)
        with _opened(self.location) as file:
            return file.read(size)

    def raster(self) -> RasterFile:
        path = remote.gdal_path(self.location)
        if self.inner:
            archive = f"{{{path}}}" if remote.is_remote(self.location) else path
            path = f"/vsizip/{archive}/{self.inner}"
        return RasterFile(path, str(self), self.version)


def zip_members(location: str) -> dict[str, Member]:
    location, version = absolute(location), remote.identity(location)
    with _zip(location) as archive:
        entries = [entry for entry in archive.infolist() if "__MACOSX" not in entry.filename]
    if any(entry.file_size > LARGEST_MEMBER for entry in entries):
        raise ArtexError(
            f"{remote.redact(location)} claims to hold a file over the limit of "
            f"{LARGEST_MEMBER >> 30} GB; if it is not damaged, unzip it first."
        )
    return {entry.filename: Member(location, version, entry.filename) for entry in entries}


def _opened(location: str) -> IO[bytes]:
    if not remote.is_remote(location):
        return open(location, "rb")  # noqa: PTH123
    files, path = remote.filesystem(location)
    return files.open(path, block_size=1 << 20)


@contextmanager
def _zip(location: str) -> Iterator[zipfile.ZipFile]:
    try:
        with _opened(location) as file, zipfile.ZipFile(file) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError) as error:
        if isinstance(error, OSError) and (error.filename or remote.is_remote(location)):
            raise  # the file could not be reached, which says nothing of its contents
        raise ArtexError(
            f"{remote.redact(location)} is cut short or damaged ({remote.redact(error)}); "
            "copy or download it again."
        ) from None
