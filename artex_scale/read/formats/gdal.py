"""Any raster that GDAL opens: GeoTIFF, PNG, ENVI and the rest."""

import errno
import json
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial
from itertools import groupby
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from rasterio._err import CPLE_BaseError
from rasterio.crs import CRS
from rasterio.enums import ColorInterp, Interleaving, MaskFlags
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader

from artex_scale.core.errors import ArtexError
from artex_scale.core.jit import inline, kernel
from artex_scale.core.locations import absolute, file_name, is_remote, redact
from artex_scale.core.stage import Planes
from artex_scale.core.window import Shape, Window, round_up
from artex_scale.geo.georef import LON_LAT, Georef, Unreferenced, georef_of
from artex_scale.geo.grid import MOST_PIXELS
from artex_scale.read.dates import ACQUIRED, DATED, as_time, tagged_time
from artex_scale.read.formats.handles import CutShortError, Name, Opening, borrow
from artex_scale.read.formats.scratch import Stripes
from artex_scale.read.names import layer_name, polarisation, polarisations, stated_units
from artex_scale.read.product import Identity, Product
from artex_scale.read.sources import stem
from artex_scale.scene import Channel
from artex_scale.scene.times import Overpass
from artex_scale.storage.files import identity, read_bytes
from artex_scale.storage.gdal_access import gdal_path
from artex_scale.storage.side_files import side_file

LONGEST_SIDE = 1_000_000
MOST_BANDS = 256
LARGEST_BLOCK = 4 << 30
NO_RASTER = "cannot be opened as a raster ({}); give a GeoTIFF or the like"

_SMALL = 16 << 20  # bytes that GDAL's own cache holds with ease
_GLANCE = 64  # rows so few that they are not worth keeping
_MOST_FOLLOWED = 100  # a VRT of more sources is a mosaic, whose tiles would take too long to open
#: How GDAL names a variable of a file, a file in an archive, and a URL.
_WRAPPERS = (
    r'\w+:"(.+)":.*',
    r"\w{3,}:(?!//)(.+\.\w+):.*",
    r"/vsi(?:zip|tar)/\{(.+)\}/.*",
    r"/vsi(?:zip|tar)/(.+?\.(?:zip|tar|tgz|tar\.gz))/.*",
    r"/vsi(?:gzip|curl)/(.+)",
)
DAMAGED = "is cut short or damaged ({}); copy or download it again"


def check_size(source: str, shape: Shape, bands: int) -> None:
    height, width = shape
    if max(shape) > LONGEST_SIDE or height * width > MOST_PIXELS or bands > MOST_BANDS:
        raise ArtexError(
            f"{source} claims {height:,} × {width:,} pixels in {bands:,} band(s), over the limit "
            f"of {LONGEST_SIDE:,} a side, {MOST_PIXELS:,} in all and {MOST_BANDS} bands; "
            "if it is not damaged, cut it into parts."
        )
    if height * width * bands == 0:
        raise ArtexError(f"{source} holds no pixels; give a raster that does.")


class Access(Enum):
    """How a file is best read in windows."""

    DIRECT = auto()
    #: Uncompressed, with each pixel's bands together. GDAL is slow to take those apart.
    INTERLEAVED = auto()
    #: Compressed or remote, so that GDAL's cache spares overlapping windows much work.
    TILES = auto()
    STRIPS = auto()
    #: A row can be reached only by decoding all those above it.
    STREAM = auto()


@dataclass(frozen=True)
class RasterFile:
    """The `Pixels` of a file. `path` is GDAL's name for it."""

    path: str = field(compare=False)
    source: str = field(compare=False)
    version: Identity
    shape: Shape = (0, 0)
    count: int = 0
    dtype: str = "float32"
    masked: bool = False
    access: Access = Access.DIRECT
    block: Shape = (1, 1)
    #: The other files that its pixels come from, as the sources of a VRT do.
    parts: tuple[Identity, ...] = ()
    opening: Opening = field(default_factory=Opening)
    #: For a picture that stores indexes of colours, the colours' grey levels.
    palette: tuple[float, ...] = ()

    @classmethod
    def at(cls, location: str) -> "RasterFile":
        return cls(gdal_path(absolute(location)), redact(location), identity(location))

    @contextmanager
    def opened(self, failure: str, decodes: float = 0) -> Iterator[DatasetReader]:
        urls = frozenset(name for name, _, _ in (self.version, *self.parts) if is_remote(name))
        try:
            with borrow(Name(self.path, self.opening, urls), decodes) as dataset:
                yield dataset
        except UnicodeEncodeError:
            name = os.fsencode(self.source).decode(errors="replace")
            raise ArtexError(
                f"{name} has a path that is not UTF-8, which GDAL cannot open; rename it."
            ) from None
        except UnicodeDecodeError:
            cause = "its header holds text that is not UTF-8"
            raise ArtexError(f"{self.source} {failure.format(cause)}.") from None
        except (RasterioError, CPLE_BaseError) as error:
            cause = redact(error.__cause__ or error).replace(redact(self.path), "it").strip(". ")
            if is_remote(self.source) and "not recognized" not in cause:
                raise OSError(errno.EIO, cause, self.source) from None  # worth another try
            failure = DAMAGED if isinstance(error, CutShortError) else failure
            raise ArtexError(f"{self.source} {failure.format(' '.join(cause.split()))}.") from None

    def read(self, indexes: Sequence[int], window: Window, out: Planes) -> None:
        stream = self.access is Access.STREAM
        if stream or (self.access is Access.STRIPS and window.shape[0] > _GLANCE):
            dtype = out.dtype if self.masked or "complex" in self.dtype else np.dtype(self.dtype)
            key = self, self.path, dtype, *indexes
            decode = partial(self._decode_as, dtype, indexes)
            stripes = Stripes(key, decode, len(indexes), dtype, self.shape, self.block[0], stream)
            stripes.read(window, out)
        elif self.access is Access.INTERLEAVED:
            self._deinterleave(indexes, window, out)
        else:
            self._decode(indexes, window, out)
        if self.palette:
            np.take(np.array(self.palette, np.float32), out.astype(np.intp), out=out, mode="clip")

    def _deinterleave(self, indexes: Sequence[int], window: Window, out: Planes) -> None:
        # GDAL reads all of a tile for any part of it.
        step = round_up(_GLANCE, self.block[0]) if self.block[1] < self.shape[1] else _GLANCE
        with self.opened(DAMAGED) as dataset:
            for rows in window.strips(step):
                pixels = np.empty((*rows.shape, self.count), self.dtype)
                dataset.read(window=ranges_of(rows), out=pixels.transpose(2, 0, 1))
                _take_bands(pixels, np.array(indexes), rows.top - window.top, out)

    def decoded_bytes(self, window: Window) -> float:
        """What reading a window adds to GDAL's cache, or infinity if that is much and useless."""
        size = window.size * self.count * _depth(self.dtype)
        if self.access is Access.STREAM:  # closing it would start it again from the top
            return 0
        return size if self.access is Access.TILES or size < _SMALL // 2 else math.inf

    def _decode_as(self, dtype: np.dtype, indexes: Sequence[int], window: Window) -> NDArray:
        values = np.empty((len(indexes), *window.shape), dtype)
        self._decode(indexes, window, values)
        return values

    def _decode(self, indexes: Sequence[int], window: Window, out: NDArray) -> None:
        place, rest = ranges_of(window), out
        with self.opened(DAMAGED, self.decoded_bytes(window)) as dataset:
            # A VRT's bands may differ in type, and rasterio reads only one type at a time.
            for dtype, run in groupby(indexes, dataset.dtypes.__getitem__):
                bands = [index + 1 for index in run]
                planes, rest = rest[: len(bands)], rest[len(bands) :]
                if "complex" in dtype and out.dtype.kind != "c":
                    np.abs(dataset.read(bands, window=place), out=planes)
                else:
                    dataset.read(bands, window=place, out=planes)
            if self.masked:
                np.copyto(out, np.nan, where=dataset.read_masks(indexes[0] + 1, window=place) == 0)


def ranges_of(window: Window) -> tuple[tuple[int, int], tuple[int, int]]:
    """A window as rasterio takes it."""
    return (window.top, window.bottom), (window.left, window.right)


def _depth(dtype: str) -> int:
    """The bytes of one value. NumPy does not know GDAL's complex integers."""
    return 8 if "complex" in dtype else np.dtype(dtype).itemsize


@kernel
def _take_bands(pixels: NDArray, bands: NDArray, top: int, out: Planes) -> None:
    """Copy some bands of `(rows, columns, bands)` into planes, from their row `top` on."""
    count = pixels.shape[2]
    for row in range(len(pixels)):
        for plane, band in enumerate(bands):
            values, line = pixels[row].ravel()[band:], out[plane, top + row]
            if count == 2:  # a stride vectorises only if it is a constant
                _take(values, 2, line)
            elif count == 3:
                _take(values, 3, line)
            else:
                _take(values, count, line)


@inline
def _take(values: NDArray, stride: int, out: NDArray) -> None:
    for i in range(out.size):
        out[i] = values[np.uint64(stride * i)]


def open_file(location: str) -> Product:
    """A raster as its header describes it, with no guesses."""
    return open_dataset(RasterFile.at(location))


def open_dataset(file: RasterFile) -> Product:
    """Read a header. Of `file`, only the path, source and version need be known."""
    if file.version[1] == 0 and not is_remote(file.source):
        raise ArtexError(f"{file.source} is an empty file; copy or download it again.")
    with file.opened(NO_RASTER) as dataset:
        if dataset.count == 0 and dataset.subdatasets:
            raise ArtexError(f"{file.source} holds several rasters; save one as a GeoTIFF.")
        check_size(file.source, dataset.shape, dataset.count)
        indexes = [i for i in range(dataset.count) if not _is_alpha(dataset, i)]
        file = _with_layout(file, dataset, has_alpha=len(indexes) < dataset.count)
        file = replace(file, parts=_parts(file, dataset))
        return Product(
            file.source,
            dataset.shape,
            _georef_in(file, dataset),
            _with_dates(file, dataset, [_channel(file, dataset, index) for index in indexes]),
            (file.version, *file.parts),
            reads_slowly=file.access in (Access.STRIPS, Access.STREAM),
            tags=dataset.tags(),
        )


def _parts(
    file: RasterFile, dataset: DatasetReader, above: tuple[str, ...] = ()
) -> tuple[Identity, ...]:
    """The other files that a dataset's pixels come from, at first hand or through a VRT's sources.

    `above` are the VRTs that led here. What a GeoTIFF's side files say is all in its `Product`,
    unless they hold its mask.
    """
    if dataset.driver == "GTiff" and not file.masked and not above:
        return ()
    sources = _sources(dataset) if dataset.driver == "VRT" else []
    is_mosaic = len(sources) > _MOST_FOLLOWED
    found: list[Identity] = []
    for path in dict.fromkeys([*sources, *dataset.files]):
        location = _location(path)
        if path in (file.path, *above) or (is_mosaic and is_remote(location)):
            continue
        with suppress(FileNotFoundError, ArtexError):  # a read that needs it will say so
            part = RasterFile(path, redact(location), identity(location))
            found.append(part.version)
            if path in sources and not is_mosaic:
                with part.opened(DAMAGED) as inner:
                    found += _parts(part, inner, (*above, file.path))
    return tuple(dict.fromkeys(found))


def _sources(vrt: DatasetReader) -> list[str]:
    """GDAL's names for what a VRT reads. Its own list of files omits those in containers."""
    root = ElementTree.fromstring(vrt.tags(ns="xml:VRT")["xml:VRT"])
    paths = []
    for entry in (*root.iter("SourceFilename"), *root.iter("SourceDataset")):
        path = entry.text or ""
        if entry.get("relativeToVRT") == "1":
            name = _location(path)
            path = path.replace(name, f"{os.path.dirname(vrt.name)}/{name}", 1)  # noqa: PTH120
        paths.append(path)
    return list(dict.fromkeys(paths))


def _location(path: str) -> str:
    """The path or URL of the file that holds what GDAL calls `path`."""
    for wrapped in _WRAPPERS:
        if found := re.fullmatch(wrapped, path, re.IGNORECASE):
            return _location(found[1])
    return re.sub(r"^/vsi(s3|gs|az)/", r"\1://", path)


def _georef_in(file: RasterFile, dataset: DatasetReader) -> Georef:
    """Where a dataset lies, with a CRS that GDAL overlooks: a .prj file's, or NetCDF's."""
    try:
        georef = georef_of(dataset)
        if isinstance(georef, Unreferenced) or georef.crs:
            return georef
        if "degrees_east" in dataset.tags().values():
            return replace(georef, crs=LON_LAT)
        if "/vsizip/" in file.path or not (prj := side_file(_location(file.path), ".prj")):
            return georef
        crs = CRS.from_user_input(read_bytes(prj).decode("utf-8-sig"))
        return replace(georef, crs=CRS.from_epsg(code) if (code := crs.to_epsg()) else crs)
    except (ValueError, KeyError, IndexError) as error:
        raise ArtexError(
            f"{file.source} has georeferencing that cannot be used ({redact(error)}); correct it "
            "or its .prj file, or remove it to map the scene as a plain picture."
        ) from None


def _is_alpha(dataset: DatasetReader, index: int) -> bool:
    """GDAL calls the fourth of any 8-bit bands alpha, so a band with a name is spared."""
    alpha = dataset.colorinterp[index] is ColorInterp.alpha
    return alpha and index > 0 and not dataset.descriptions[index]


def _with_layout(file: RasterFile, dataset: DatasetReader, *, has_alpha: bool) -> RasterFile:
    dtype = dataset.dtypes[0] if len(set(dataset.dtypes)) == 1 else "float32"
    depth = dataset.count * _depth(dtype)
    rows, columns = dataset.block_shapes[0]
    if rows * columns * depth > LARGEST_BLOCK:
        raise ArtexError(
            f"{file.source} claims blocks of {rows:,} × {columns:,} pixels, over the limit of "
            f"{LARGEST_BLOCK >> 30} GB each; if it is not damaged, rewrite it with tiles."
        )
    flags = dataset.mask_flag_enums[0]
    masked = has_alpha if MaskFlags.alpha in flags else MaskFlags.per_dataset in flags
    access = _access(file, dataset, large=dataset.height * dataset.width * depth > _SMALL)
    if access is Access.INTERLEAVED and (masked or "complex" in dtype or dtype == "float16"):
        access = Access.DIRECT
    layout = {"shape": dataset.shape, "count": dataset.count, "block": (rows, columns)}
    return replace(file, dtype=dtype, masked=masked, access=access, **layout)


def _access(file: RasterFile, dataset: DatasetReader, *, large: bool) -> Access:
    if dataset.driver in ("PNG", "JPEG"):
        return Access.STREAM if large else Access.DIRECT
    if dataset.compression or is_remote(file.source):
        tiled = dataset.block_shapes[0][1] < dataset.width
        return (Access.TILES if tiled else Access.STRIPS) if large else Access.DIRECT
    together = dataset.count > 1 and dataset.interleaving is Interleaving.pixel
    return Access.INTERLEAVED if together else Access.DIRECT


def _channel(file: RasterFile, dataset: DatasetReader, index: int) -> Channel:
    tags = {key.lower(): value for key, value in (dataset.tags() | dataset.tags(index + 1)).items()}
    name = dataset.descriptions[index] or tags.get("netcdf_varname") or tags.get("polarization", "")
    if not name and dataset.driver == "VRT":
        name = _name_of_source(dataset, index)
    statements = dataset.units[index], tags.get("units"), tags.get("unit"), name
    nodata = dataset.nodatavals[index]
    channel = Channel(
        name.strip(),
        file,
        index,
        dataset.dtypes[index],
        units=next(filter(None, map(stated_units, statements)), None),
        scale=dataset.scales[index],
        offset=dataset.offsets[index],
        nodata=np.nan if nodata is None else nodata,
        unit=next(filter(None, statements[:3]), ""),
        is_layer="artex_layer" in tags,
    )
    if dataset.colorinterp[index] is ColorInterp.palette and dataset.driver != "GTiff":
        colours = np.array(list(dataset.colormap(index + 1).values()))
        levels = np.where(colours[:, 3] > 0, colours[:, :3].mean(axis=1), np.nan)
        pixels = replace(file, masked=False, palette=tuple(levels.tolist()))
        return replace(channel, pixels=pixels, units="grey", nodata=np.nan)
    return channel


def _with_dates(
    file: RasterFile, dataset: DatasetReader, bands: list[Channel]
) -> tuple[Channel, ...]:
    """A stack's bands get the dates in their tags, or in the side file that R's terra writes."""
    tags = (dataset.tags(band.index + 1) for band in bands)
    times = [tagged_time(own, ACQUIRED) or tagged_time(own, DATED) for own in tags]
    is_stack = len(bands) > max(len(polarisations(band.name for band in bands)), 1)
    if is_stack and not any(times) and "/vsizip/" not in file.path:
        location = _location(file.path)
        with suppress(ValueError, LookupError, TypeError):
            if side := side_file(location, f"{Path(file_name(location)).suffix}.aux.json"):
                times = [as_time(str(text)) for text in json.loads(read_bytes(side))["time"]]
    if len(times) != len(bands) or not all(times) or len({t and t.date() for t in times}) < 2:
        return tuple(bands)
    return tuple(
        replace(band, name=re.sub(r"[._]\d+$", "", band.name), overpass=Overpass(time))
        for band, time in zip(bands, times, strict=True)
    )


def _name_of_source(vrt: DatasetReader, index: int) -> str:
    """`gdalbuildvrt -separate` names no band, but each band's files may say what it holds."""
    sources = map(ElementTree.fromstring, vrt.tags(index + 1, ns="vrt_sources").values())
    stems = {stem(file_name(source.findtext("SourceFilename", ""))) for source in sources}
    found = {polarisation(name) or layer_name(name.rpartition("_")[2]) or "" for name in stems}
    return found.pop() if len(found) == 1 else ""
