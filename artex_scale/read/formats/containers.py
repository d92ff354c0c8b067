"""The files of a product, whether they lie in a folder, a zip or a tar, here or at a URL."""

import copy
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import IO, cast

from isal import isal_zlib
from isal.igzip_lib import IgzipDecompressor, IsalError

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import absolute, file_name, is_remote, redact
from artex_scale.core.nested import parts_of, rebuilt
from artex_scale.core.stage import Planes
from artex_scale.core.window import Shape, Window
from artex_scale.geo.georef import Unreferenced
from artex_scale.read.formats.gdal import DAMAGED, RasterFile, open_dataset
from artex_scale.read.formats.handles import Opening
from artex_scale.read.formats.scratch import LruCache, Scratch
from artex_scale.read.product import Identity, Product
from artex_scale.read.sources import TAR
from artex_scale.scene import Channel, Pixels, Scene
from artex_scale.storage.files import identity, open_file, read_bytes
from artex_scale.storage.gdal_access import gdal_path

LARGEST_MEMBER = 64 << 30

_PIECE = 1 << 20
_BAD_PACKING = zipfile.BadZipFile, tarfile.TarError, zlib.error, IsalError
_DAMAGE = *_BAD_PACKING, EOFError, RuntimeError, ValueError, OSError
_unpacked: LruCache[tuple[Pixels, Scratch]] = LruCache(32)


@dataclass(frozen=True)
class ProductFile:
    """A file at `location`, or else the one called `inner` in the archive there."""

    location: str = field(compare=False)
    version: Identity
    inner: str = ""
    #: What its cached contents are kept under. In a zip its CRC serves, which spares unpacking.
    contents: int | Opening = field(default_factory=Opening)

    @classmethod
    def at(cls, location: str) -> "ProductFile":
        return cls(absolute(location), identity(location))

    def __str__(self) -> str:
        return redact(self.location) + (self.inner and f"/{self.inner}")

    @contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        if self.inner:
            with _archive(self.location) as archive:
                yield _member(archive, self.inner)
        else:
            with open_file(self.location) as file:
                yield file

    def head(self, size: int) -> bytes:
        """Its first `size` bytes, however many it claims or inflates to."""
        if self.inner:
            with self.opened() as file:
                return file.read(size)
        return read_bytes(self.location, None if 0 < self.version[1] <= size else size)

    def pieces(self) -> Iterator[bytes]:
        """The contents of a zipped file, checked against its CRC, which GDAL would not do."""
        with _archive(self.location) as archive:
            if isinstance(archive, zipfile.ZipFile):
                entry = archive.getinfo(self.inner)
                if entry.compress_type == zipfile.ZIP_DEFLATED:
                    yield from _inflated(archive, entry)
                    return
            yield from iter(partial(_member(archive, self.inner).read, _PIECE), b"")

    def raster(self) -> Product:
        path = gdal_path(self.location)
        if not self.inner:
            return open_dataset(RasterFile(path, str(self), self.version))
        path = f"/vsi{'tar' if _is_tar(self.location) else 'zip'}/{{{path}}}/{_plain(self.inner)}"
        product = open_dataset(RasterFile(path, str(self), self.version))
        pixels = Unpacked(self, product.shape)
        channels = tuple(replace(channel, pixels=pixels) for channel in product.channels)
        return replace(product, channels=channels, reads_slowly=True, zipped=True)

    def plane(self, shape: Shape) -> Product:
        """A raster whose size is known. In a zip its header, often at the far end, can wait."""
        if not self.inner:
            return _of_shape(self.raster(), shape)
        channels, files = (Channel("", Unpacked(self, shape)),), (self.version,)
        product = Product(str(self), shape, Unreferenced(), channels, files)
        return replace(product, reads_slowly=True, zipped=True)


@dataclass(frozen=True)
class Unpacked:
    """The `Pixels` of a zipped raster, which each process unpacks when it first reads them."""

    member: ProductFile
    shape: Shape
    #: The scene's other zipped rasters. A thread unpacks those sooner than wait for this one.
    others: tuple["Unpacked", ...] = field(default=(), compare=False, repr=False)

    def read(self, indexes: Sequence[int], window: Window, out: Planes) -> None:
        pixels, _keep_alive = self._held(self.others)
        pixels.read(indexes, window, out)

    def _held(self, others: Sequence["Unpacked"]) -> tuple[Pixels, Scratch]:
        meanwhile = partial(others[0]._held, others[1:]) if others else None
        with _unpacked.hold(self, self._unpack, meanwhile) as held:
            return held

    def _unpack(self) -> tuple[Pixels, Scratch]:
        file = Scratch(self.member.pieces())
        product = open_dataset(RasterFile(file.path, str(self.member), self.member.version))
        return _of_shape(product, self.shape).channels[0].pixels, file


def side_by_side(scene: Scene) -> Scene:
    """The scene, with its zipped rasters set to be unpacked by as many threads as ask for them."""
    zipped = [part for part in parts_of(scene) if isinstance(part, Unpacked)]
    distinct = dict.fromkeys(zipped)
    changes: dict[int, object] = {
        id(part): replace(part, others=tuple(other for other in distinct if other != part))
        for part in zipped
    }
    return rebuilt(scene, changes)


def _inflated(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    """By ISA-L, which inflates and checks in about half of zipfile's time."""
    packed = copy.copy(entry)
    packed.compress_type, packed.file_size = zipfile.ZIP_STORED, entry.compress_size
    del packed.CRC
    inflater, size, crc = IgzipDecompressor(), 0, 0
    with archive.open(packed) as file:
        while not inflater.eof and size <= entry.file_size:
            more = file.read(_PIECE) if inflater.needs_input else b""
            if not (piece := inflater.decompress(more, 2 * _PIECE)) and not more:
                break
            size, crc = size + len(piece), isal_zlib.crc32(piece, crc)
            yield piece
    if (size, crc) != (entry.file_size, entry.CRC):
        raise zipfile.BadZipFile(f"Bad CRC-32 for file {entry.filename!r}")


def _of_shape(product: Product, shape: Shape) -> Product:
    if product.shape != shape:
        raise ArtexError(
            f"{product.source} is {product.shape[0]} × {product.shape[1]} pixels, but its "
            f"annotation is for {shape[0]} × {shape[1]}; download the product again."
        )
    return product


def members_of(location: str) -> dict[str, ProductFile]:
    """The files in a zip or a tar."""
    location, version = absolute(location), identity(location)
    with _archive(location) as archive:
        if isinstance(archive, zipfile.ZipFile):
            entries = [(e.filename, e.file_size, e.CRC) for e in archive.infolist()]
        else:
            entries = [(e.name, e.size, e.chksum) for e in archive if e.isfile()]
            archive.fileobj.read(_PIECE)  # only at its end does gzip check its CRC
    if any(size > LARGEST_MEMBER for _, size, _ in entries):
        raise ArtexError(
            f"{redact(location)} claims to hold a file over the limit of "
            f"{LARGEST_MEMBER >> 30} GB; if it is not damaged, unzip it first."
        )
    return {
        _plain(name): ProductFile(location, version, name, mark)
        for name, _, mark in entries
        if not re.search(r"__MACOSX|(^|/)\._", name)
    }


def _plain(name: str) -> str:
    """A member's name as GDAL has it, without the `./` of `tar` or the backslashes of Windows."""
    return name.replace("\\", "/").removeprefix("./")


def _is_tar(location: str) -> bool:
    return file_name(location).lower().endswith(TAR)


def _member(archive: zipfile.ZipFile | tarfile.TarFile, name: str) -> IO[bytes]:
    if isinstance(archive, zipfile.ZipFile):
        return archive.open(name)
    return cast(IO[bytes], archive.extractfile(name))


@contextmanager
def _archive(location: str) -> Iterator[zipfile.ZipFile | tarfile.TarFile]:
    try:
        with (
            open_file(location) as file,
            tarfile.open(fileobj=file) if _is_tar(location) else zipfile.ZipFile(file) as archive,
        ):
            yield archive
    except _DAMAGE as error:  # type: ignore[misc]  # isal's stub takes its error for an instance
        if isinstance(error, OSError) and (error.filename or is_remote(location)):
            raise  # the file could not be reached, which says nothing of its contents
        raise ArtexError(f"{redact(location)} {DAMAGED.format(redact(error))}.") from None
