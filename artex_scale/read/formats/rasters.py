"""Rasters of one band, read as they are stored: class maps, their confidence, and labels."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, TypeAlias, cast
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from rasterio import shutil
from rasterio.enums import ColorInterp
from rasterio.io import MemoryFile

from artex_scale.core.errors import ArtexError
from artex_scale.core.legend import Colour, Legend, from_hex, to_hex
from artex_scale.core.locations import Location, file_name, redact
from artex_scale.core.window import Shape, Window
from artex_scale.geo.georef import Georef
from artex_scale.geo.grid import Grid
from artex_scale.read.formats.arrays import ArrayPixels, open_store, open_xarray
from artex_scale.read.formats.gdal import DAMAGED, RasterFile, open_file, ranges_of
from artex_scale.read.formats.tiff_tags import RECORD_TAG
from artex_scale.read.product import Product
from artex_scale.read.sources import NETCDF
from artex_scale.scene import Channel
from artex_scale.scene.times import parse_time

if TYPE_CHECKING:
    import xarray

RasterSource: TypeAlias = "Location | xarray.DataArray | xarray.Dataset"

_STRIP_PIXELS = 1 << 23
_NAME_TAG = re.compile(r"CLASS_(\d{1,9})")


class MissingVariableError(ArtexError):
    """A dataset lacks the variable that was asked for."""


def legend_tags(legend: Legend) -> dict[str, str]:
    """The band tags that name a map's classes."""
    return {f"CLASS_{code}": name for code, name in zip(legend.codes, legend.names, strict=True)}


def legend_attributes(legend: Legend) -> dict[str, list]:
    """The attributes that name and colour a map's classes in xarray and Zarr."""
    return {
        "flag_values": list(legend.codes),
        "class_names": list(legend.names),
        "class_colours": [to_hex(colour) for colour in legend.colours],
    }


@dataclass(frozen=True, eq=False)
class Raster:
    """A stored value times `scale` is the true one. `names` and `colours` go by code."""

    source: str
    shape: Shape
    georef: Georef
    dtype: np.dtype
    nodata: float | None
    scale: float
    names: Mapping[int, str]
    colours: Mapping[int, Colour]
    #: Its name, and where its pixels are. Those that a mask band hides are read as -1.
    channel: Channel = field(repr=False)
    #: The path or URL of its file, beside which side files may lie.
    location: str | None = field(default=None, repr=False)
    #: Whether its compression changes values, as JPEG does.
    lossy: bool = False
    #: From its time coordinate, or from the record of a map that artex made.
    time: datetime | None = None
    #: Whether it is the map of a whole season, which ends at that time.
    is_series: bool = False

    @property
    def grid(self) -> Grid:
        return Grid(self.shape, self.georef, self.source)

    @property
    def name(self) -> str:
        return self.channel.name

    def read(self, window: Window, step: int = 1) -> NDArray:
        """One pixel for each square of `step`, from the file's own overviews if it has any."""
        if isinstance(pixels := self.channel.pixels, ArrayPixels):
            return np.asarray(pixels.plane(self.channel.index, window)[::step, ::step])
        file, band = cast(RasterFile, pixels), self.channel.index + 1
        part = {
            "window": ranges_of(window),
            "out_shape": tuple(-(-n // step) for n in window.shape),
        }
        with file.opened(DAMAGED, file.decoded_bytes(window) / step**2) as dataset:
            values = dataset.read(band, **part)
            if file.masked:
                return np.where(dataset.read_masks(band, **part), values, np.int16(-1))
            return values

    def overview(self, step: int) -> NDArray:
        return self.read(Window.whole(self.shape), step)

    def gdal_description(self) -> ElementTree.Element:
        """The band as GDAL describes it in a VRT. rasterio has no other way to its categories."""
        if not isinstance(file := self.channel.pixels, RasterFile):
            return ElementTree.Element("VRTRasterBand")
        with file.opened(DAMAGED) as dataset, MemoryFile(ext=".vrt") as vrt:
            shutil.copy(dataset, vrt.name, driver="VRT")
            text = vrt.read().decode(errors="replace")
        return ElementTree.fromstring(text).findall("VRTRasterBand")[self.channel.index]

    def strips(self) -> Iterator[Window]:
        """Windows of full width, which suit striped and tiled files alike."""
        return self.grid.window.strips(max(_STRIP_PIXELS // self.shape[1] // 512, 1) * 512)


def open_raster(source: RasterSource, variable: str = "classes") -> Raster:
    """The one band of a file that GDAL reads, a Zarr store or an xarray object.

    Of a dataset with several variables, it is `variable`.
    """
    first, *others = open_bands(source, variable, required=True)
    if others:
        raise ArtexError(
            f"{first.source} has {len(others) + 1} bands: give a raster with one band of codes."
        )
    return first


def open_bands(
    source: RasterSource, variable: str | None = None, *, required: bool = False
) -> list[Raster]:
    """Every band of a raster but its alpha. Of a dataset, those of `variable` if it has that."""
    variable, name = variable or "classes", "the xarray object"
    if isinstance(source, str | os.PathLike):
        location, name = os.fspath(source), redact(source)
        if not file_name(source).lower().endswith((".zarr", *NETCDF)):
            try:
                product = open_file(location)
            except FileNotFoundError as error:
                raise ArtexError(
                    f"{name} cannot be read ({error.strerror}): check its path."
                ) from None
            return [_of_file(product, channel, location) for channel in product.channels]
        source = open_store(location, mask_and_scale=False)
    if held := [str(key) for key, v in getattr(source, "data_vars", {}).items() if v.ndim >= 2]:
        if variable not in held and required and (variable != "classes" or len(held) > 1):
            raise MissingVariableError(f"{name} has no variable '{variable}': give one of {held}.")
        source = source[variable] if variable in held else source
    product = open_xarray(source, name, version=("", 0, ""))  # which spares hashing its pixels
    return [_of_array(product, channel) for channel in product.channels]


def _of_file(product: Product, channel: Channel, location: str) -> Raster:
    band = channel.index + 1
    with cast(RasterFile, channel.pixels).opened(DAMAGED) as dataset:
        tags, structure = dataset.tags(band), dataset.tags(ns="IMAGE_STRUCTURE")
        has_palette = dataset.colorinterp[band - 1] == ColorInterp.palette
        colours = dataset.colormap(band) if has_palette else {}
        nodata, compression = dataset.nodatavals[band - 1], structure.get("COMPRESSION", "")
        is_jpeg = dataset.driver == "JPEG" or "JPEG" in compression
    names = dict(zip(_flag_values(tags), _words(tags.get("flag_meanings", ())), strict=False))
    names |= {int(key[6:]): text for key, text in tags.items() if _NAME_TAG.fullmatch(key)}
    time, is_series = None, False
    with suppress(ValueError, TypeError, AttributeError):
        record = json.loads(product.tags.get(RECORD_TAG, "{}"))
        time, is_series = parse_time(record.get("time") or record.get("day")), "is_series" in record
    return Raster(
        product.source,
        product.shape,
        product.georef,
        np.dtype(channel.dtype.replace("complex_int16", "complex64")),
        nodata,
        channel.scale,
        names,
        {code: rgba[:3] for code, rgba in colours.items()},
        channel,
        location,
        lossy=is_jpeg or structure.get("COMPRESSION_REVERSIBILITY") == "LOSSY",
        time=time,
        is_series=is_series,
    )


def _of_array(product: Product, channel: Channel) -> Raster:
    array = cast("xarray.Variable", cast(ArrayPixels, channel.pixels).array)
    codes = _flag_values(array.attrs)
    names = _words(array.attrs.get("class_names") or array.attrs.get("flag_meanings", ()))
    return Raster(
        product.source,
        product.shape,
        product.georef,
        array.dtype,
        array.attrs.get("_FillValue", array.attrs.get("nodata")),
        channel.scale,
        dict(zip(codes, names, strict=False)),
        dict(zip(codes, map(from_hex, array.attrs.get("class_colours", ())), strict=False)),
        channel,
        time=channel.overpass.time if channel.overpass else product.time,
        is_series="artex_series" in array.attrs,
    )


def _flag_values(attributes: Mapping) -> list[int]:
    """CF's codes, which a GeoTIFF and the arrays that are read from it hold as text."""
    codes = attributes.get("flag_values", ())
    listed = re.findall(r"-?\d{1,9}", codes) if isinstance(codes, str) else np.ravel(codes)
    return list(map(int, listed))


def _words(names: str | Iterable[str]) -> Iterable[str]:
    return names.split() if isinstance(names, str) else names
