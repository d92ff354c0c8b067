"""Rasters of one band, read as they are stored: class maps, their confidence, and labels."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from rasterio import shutil
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.io import DatasetReader, MemoryFile

from artex_scale.core.errors import ArtexError
from artex_scale.core.legend import Colour, Legend, from_hex, to_hex
from artex_scale.core.locations import Location, file_name, is_remote, redact
from artex_scale.core.window import Shape, Window
from artex_scale.geo.cf import georef_from, spatial_dimensions
from artex_scale.geo.georef import Georef
from artex_scale.geo.grid import Grid
from artex_scale.read.formats.arrays import time_of
from artex_scale.read.formats.gdal import RasterFile, check_size, georef_in
from artex_scale.read.formats.tiff_tags import RECORD_TAG
from artex_scale.scene.times import parse_time
from artex_scale.storage.files import identity, zarr_store
from artex_scale.storage.gdal_access import gdal_path

if TYPE_CHECKING:
    import xarray

RasterSource: TypeAlias = "Location | xarray.DataArray | xarray.Dataset"

_NAME_TAG = re.compile(r"CLASS_(\d{1,9})")
_NO_RASTER = "cannot be opened as a raster ({}); give a GeoTIFF or the like"
_DAMAGED = "is cut short or damaged ({}); copy it again"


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
    _pixels: "RasterFile | xarray.DataArray" = field(repr=False)
    #: Whether a mask band hides pixels, which `read` then gives as -1.
    masked: bool = False
    #: Which band of its file it is, counted from 1, and that band's name.
    band: int = 1
    name: str = ""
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

    def read(self, window: Window) -> NDArray:
        if not isinstance(self._pixels, RasterFile):
            return self._pixels[window.slices].to_numpy()
        part = (window.top, window.bottom), (window.left, window.right)
        return self._decode(self._pixels, window=part)

    def overview(self, step: int) -> NDArray:
        """One pixel for each square of `step`, from the file's own overviews if it has any."""
        if not isinstance(self._pixels, RasterFile):
            return self._pixels[::step, ::step].to_numpy()
        return self._decode(self._pixels, out_shape=tuple(-(-n // step) for n in self.shape))

    def _decode(self, file: RasterFile, **part: object) -> NDArray:
        with file.opened(_DAMAGED) as dataset:
            values = dataset.read(self.band, **part)
            if self.masked:
                return np.where(dataset.read_masks(self.band, **part), values, np.int16(-1))
            return values

    def gdal_description(self) -> ElementTree.Element:
        """The band as GDAL describes it in a VRT. rasterio has no other way to its categories."""
        if not isinstance(self._pixels, RasterFile):
            return ElementTree.Element("VRTRasterBand")
        with self._pixels.opened(_DAMAGED) as dataset, MemoryFile(ext=".vrt") as vrt:
            shutil.copy(dataset, vrt.name, driver="VRT")
            text = vrt.read().decode(errors="replace")
        return ElementTree.fromstring(text).findall("VRTRasterBand")[self.band - 1]

    def strips(self, pixels: int = 1 << 23) -> Iterator[Window]:
        """Windows of full width, which suit striped and tiled files alike."""
        height, width = self.shape
        rows = max(pixels // width // 512, 1) * 512
        return (Window(top, 0, min(top + rows, height), width) for top in range(0, height, rows))


def open_raster(source: RasterSource, variable: str = "classes") -> Raster:
    """The one band of a file that GDAL reads, a Zarr store or an xarray object.

    Of a dataset with several variables, it is `variable`.
    """
    first, *others = _bands(source, variable, required=True)
    if others:
        raise ArtexError(
            f"{first.source} has {len(others) + 1} bands: give a raster with one band of codes."
        )
    return first


def open_bands(
    source: RasterSource, variable: str | None = None, *, required: bool = False
) -> list[Raster]:
    """Every band of a raster but its alpha. Of a dataset, those of `variable` if it has that."""
    return _bands(source, variable or "classes", required=required)


def _bands(source: RasterSource, variable: str, *, required: bool) -> list[Raster]:
    if not isinstance(source, str | os.PathLike):
        return _from_xarray(source, variable, "the xarray object", required=required)
    if not file_name(source).lower().endswith(".zarr"):
        return _from_file(os.fspath(source))

    import xarray

    name = redact(source)
    try:
        store = xarray.open_zarr(
            zarr_store(source),
            chunks=None,
            consolidated=False,
            mask_and_scale=False,
            decode_coords="all",
        )
    except (OSError, ValueError, KeyError) as error:
        raise ArtexError(
            f"{name} cannot be read as Zarr ({redact(error)}): check its path."
        ) from None
    return _from_xarray(store, variable, name, required=required)


def _from_file(location: str) -> list[Raster]:
    name = redact(location)
    try:
        version = identity(location)
    except OSError as error:
        raise ArtexError(f"{name} cannot be read ({error.strerror}): check its path.") from None
    # A cluster's workers may stand in another folder.
    path = gdal_path(location if is_remote(location) else Path(location).absolute())
    return _from_gdal(RasterFile(path, name, version), location)


def _from_gdal(file: RasterFile, location: str) -> list[Raster]:
    with file.opened(_NO_RASTER) as dataset:
        if dataset.count == 0 and (variables := dataset.subdatasets):
            check_size(file.source, (1, 1), len(variables))
            return [b for path in variables for b in _from_gdal(replace(file, path=path), location)]
        check_size(file.source, dataset.shape, dataset.count)
        kinds = enumerate(dataset.colorinterp, 1)
        bands = [band for band, kind in kinds if kind != ColorInterp.alpha or band == 1]
        return [_band(dataset, band, file, location) for band in bands]


def _band(dataset: DatasetReader, band: int, file: RasterFile, location: str) -> Raster:
    tags = dataset.tags(band)
    named = ((_NAME_TAG.fullmatch(key), text) for key, text in tags.items())
    codes = map(int, re.findall(r"-?\d{1,9}", tags.get("flag_values", "")))
    names = dict(zip(codes, tags.get("flag_meanings", "").split(), strict=False))
    has_palette = dataset.colorinterp[band - 1] == ColorInterp.palette
    time, is_series = _recorded_time(dataset.tags().get(RECORD_TAG, "{}"))
    structure = dataset.tags(ns="IMAGE_STRUCTURE")
    return Raster(
        file.source,
        dataset.shape,
        georef_in(file, dataset),
        np.dtype(dataset.dtypes[band - 1].replace("complex_int16", "complex64")),
        dataset.nodatavals[band - 1],
        dataset.scales[band - 1],
        names | {int(key[1]): text for key, text in named if key},
        {code: rgba[:3] for code, rgba in dataset.colormap(band).items()} if has_palette else {},
        file,
        masked=MaskFlags.per_dataset in dataset.mask_flag_enums[band - 1],
        band=band,
        name=dataset.descriptions[band - 1] or tags.get("NETCDF_VARNAME", ""),
        location=location,
        lossy=dataset.driver == "JPEG"
        or "JPEG" in structure.get("COMPRESSION", "")
        or structure.get("COMPRESSION_REVERSIBILITY") == "LOSSY",
        time=time,
        is_series=is_series,
    )


def _recorded_time(record: str) -> tuple[datetime | None, bool]:
    """When a map's scene was acquired, and whether that was the last of a series."""
    with suppress(ValueError, TypeError, AttributeError):
        facts = json.loads(record)
        return parse_time(facts.get("time") or facts.get("day")), "is_series" in facts
    return None, False


def _from_xarray(
    data: "xarray.DataArray | xarray.Dataset", variable: str, source: str, *, required: bool
) -> list[Raster]:
    import xarray

    if isinstance(data, xarray.DataArray):
        return _planes(data, source)
    if not isinstance(data, xarray.Dataset):
        raise ArtexError(
            f"The {type(data).__name__} has no coordinates: give a file or an xarray object."
        )
    names = [str(key) for key, values in data.data_vars.items() if values.ndim >= 2]
    if variable in names:
        return _planes(data[variable], source)
    if not names or (required and (variable != "classes" or len(names) > 1)):
        raise MissingVariableError(f"{source} has no variable '{variable}': give one of {names}.")
    return [plane for name in names for plane in _planes(data[name], source)]


def _planes(data: "xarray.DataArray", source: str) -> list[Raster]:
    grid = spatial_dimensions(data) if data.ndim >= 2 else ()
    others = [dimension for dimension in data.dims if dimension not in grid]
    stacked = [dimension for dimension in others if data.sizes[dimension] != 1]
    if not grid or len(stacked) > 1 or not data.size:
        raise ArtexError(f"{source} has the shape {data.shape}: give one band of class codes.")
    cube = data.isel({each: 0 for each in others if each not in stacked}).transpose(..., *grid)
    planes, titles = [cube], [str(data.name or "")]
    if stacked:
        planes, keys = list(cube), cube[stacked[0]].values.tolist()
        titles = [key if isinstance(key, str) else "" for key in keys]
    attributes, georef = data.attrs, georef_from(data, grid, source)
    codes = [int(code) for code in attributes.get("flag_values", ())]
    names = attributes.get("class_names") or attributes.get("flag_meanings", "").split()
    return [
        Raster(
            source,
            (plane.shape[0], plane.shape[1]),
            georef,
            plane.dtype,
            attributes.get("_FillValue", attributes.get("nodata")),
            attributes.get("scale_factor", 1.0),
            dict(zip(codes, names, strict=False)),
            dict(zip(codes, map(from_hex, attributes.get("class_colours", ())), strict=False)),
            plane,
            name=title,
            time=time_of(plane),
            is_series="artex_series" in attributes,
        )
        for plane, title in zip(planes, titles, strict=True)
    ]
