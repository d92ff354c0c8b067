"""NumPy arrays, xarray objects, Zarr stores and NetCDF files as products."""

import hashlib
import math
import os
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import absolute, file_name, is_http, is_remote, redact
from artex_scale.core.window import Window
from artex_scale.geo.cf import georef_from, spatial_dimensions
from artex_scale.read.dates import as_time, orbit_in
from artex_scale.read.formats.gdal import DAMAGED, check_size
from artex_scale.read.names import polarisation, rank, stated_units
from artex_scale.read.product import Identity, Product
from artex_scale.read.sources import NETCDF
from artex_scale.scene import Channel
from artex_scale.scene.times import Overpass
from artex_scale.storage.files import (
    RemoteFile,
    filesystem,
    identity,
    os_errors,
    read_bytes,
    version_of,
    zarr_store,
)

if TYPE_CHECKING:
    from xarray import DataArray, Dataset, Variable

_TIME_AXES = ("time", "t", "date", "datetime")


@dataclass(frozen=True, eq=False)
class ArrayPixels:
    """The `Pixels` of a NumPy array or an xarray variable whose last axes are rows and columns."""

    #: Left out of fingerprints, which have the product's `files` to stand for it.
    array: "NDArray | Variable" = field(compare=False)
    source: str = field(default="the array", compare=False)
    #: Whether it is read from a store or a file, and not held by the user.
    in_store: bool = field(default=False, compare=False)
    #: What `prefetch` has computed, by plane and window.
    patches: dict[tuple[int, Window], NDArray] = field(default_factory=dict, compare=False)

    @property
    def is_lazy(self) -> bool:
        """Whether it is backed by Dask."""
        return bool(getattr(self.array, "chunks", None))

    @property
    def chunk_side(self) -> int:
        """The longer side of its chunks, in Dask or else in its store."""
        chunks = getattr(self.array, "chunks", None) or ()
        stored = getattr(self.array, "encoding", {}).get("preferred_chunks", {}).values()
        return max([own[0] for own in chunks[-2:]] or stored, default=1)

    def plane(self, index: int, window: Window) -> "NDArray | Variable":
        place = tuple(map(int, np.unravel_index(index, self.array.shape[:-2])))
        return self.array[place][window.slices]

    def read(self, indexes: Sequence[int], window: Window, out: NDArray) -> None:
        is_held = all((index, window) in self.patches for index in indexes)
        if not is_held and list(indexes) == list(range(math.prod(self.array.shape[:-2]))):
            out[:] = self._load(self.array[..., *window.slices], out).reshape(out.shape)
            return
        for plane, i in zip(out, indexes, strict=True):
            part = self.patches[i, window] if is_held else self.plane(i, window)
            plane[:] = self._load(part, out)

    def _load(self, part: "NDArray | Variable", out: NDArray) -> NDArray:
        try:
            values = np.asarray(part)
        except (RuntimeError, ValueError) as error:  # what Zarr's codecs raise
            raise ArtexError(f"{self.source} {DAMAGED.format(error)}.") from error
        if values.dtype.kind == "c" != out.dtype.kind:
            return np.abs(values)
        with np.errstate(over="ignore"):
            return values.astype(out.dtype, copy=False)


def prefetch(channels: Sequence[Channel], windows: Sequence[Window]) -> None:
    """Compute small windows of the Dask-backed channels in one call, for `read` to find them."""
    wanted = {
        (pixels, channel.index, window): pixels.plane(channel.index, window).data
        for channel in channels
        if isinstance(pixels := channel.pixels, ArrayPixels) and pixels.is_lazy
        for window in windows
        if (channel.index, window) not in pixels.patches
    }
    if wanted:
        from dask.base import compute

        for (pixels, index, window), values in zip(wanted, compute(*wanted.values()), strict=True):
            pixels.patches[index, window] = np.array(values)  # a view would keep its chunk


def open_xarray(
    given: object, source: str = "the array", version: Identity | None = None
) -> Product:
    """A time axis gives dates. Any other but the grid's gives bands, and so does each variable."""
    data = cast("DataArray | Dataset", given)
    variables: list[DataArray] = list(getattr(data, "data_vars", {0: data}).values())
    rasters = [v for v in variables if getattr(v, "ndim", 0) >= 2 and v.dtype.kind in "biufc"]
    if not rasters or not hasattr(data, "coords"):
        raise ArtexError(
            f"{source} is not a raster; give a path, or an xarray object with rows and columns."
        )
    grid = spatial_dimensions(max(rasters, key=lambda raster: raster.size))
    rasters = [raster.transpose(..., *grid) for raster in rasters if set(grid) <= set(raster.dims)]
    shape = rasters[0].sizes[grid[0]], rasters[0].sizes[grid[1]]
    axis = _time_axis(data, grid)
    planes = (math.prod(r.sizes[d] for d in r.dims[:-2] if d != axis) for r in rasters)
    check_size(source, shape, sum(planes))
    dates = list(_dates(data, axis)) if axis else []
    if axis and not dates:
        raise ArtexError(f"{source} has no date left on its time axis; select a wider period.")
    pixels = partial(ArrayPixels, source=source, in_store=version is not None)
    channels = [c for r in rasters for c in _channels(r, data.attrs, pixels, axis, dates)]
    if version is None:
        from dask.base import tokenize

        version = redact(data.encoding.get("source", "")), 0, tokenize(data)
    scalars = {name: c for name, c in data.coords.items() if c.ndim == 0}
    tags = {**data.attrs, **{name: scalar.item() for name, scalar in scalars.items()}}
    return Product(
        source,
        shape,
        georef_from(data, grid, source),
        tuple(channels),
        (version,),
        time=next((_times(c)[0] for name, c in scalars.items() if name in _TIME_AXES), None),
        tags={str(key): str(v) for key, v in tags.items() if isinstance(v, str | int | float)},
    )


def _time_axis(data: "DataArray | Dataset", grid: Sequence[Hashable]) -> Hashable | None:
    for axis in (dimension for dimension in data.dims if dimension not in grid):
        is_dated = data[axis].dtype.kind == "M" or " since " in str(data[axis].attrs.get("units"))
        if is_dated or str(axis).lower() in _TIME_AXES:
            return axis
    return None


def _dates(data: "DataArray | Dataset", axis: Hashable) -> Iterator[Overpass]:
    """stackstac and others keep each date's STAC properties as coordinates along the time axis."""
    along = {str(name): c.values for name, c in data.coords.items() if c.dims == (axis,)}
    for step, time in enumerate(times := _times(data[axis])):
        orbit = orbit_in({name: values[step] for name, values in along.items()})
        yield Overpass(time, orbit, repeat=times[:step].count(time))


def _times(coordinate: "DataArray") -> list[datetime | None]:
    if " since " in str(coordinate.attrs.get("units")):
        import xarray

        with suppress(ImportError, OverflowError, ValueError):  # such as a calendar of 360 days
            coordinate = xarray.decode_cf(xarray.Dataset({"when": coordinate.variable})).when
    if (values := np.atleast_1d(coordinate.values)).dtype.kind == "M":
        return [time and time.replace(tzinfo=UTC) for time in values.astype("M8[us]").tolist()]
    return [as_time(str(value)) for value in values]


def _channels(
    raster: "DataArray",
    shared: Mapping[Hashable, object],
    pixels_of: Callable[["Variable"], ArrayPixels],
    axis: Hashable | None,
    dates: Sequence[Overpass],
) -> Iterator[Channel]:
    """The planes in the order of the array's axes. Each date has `Pixels` of its own."""
    attrs, leading = {**shared, **raster.attrs}, raster.shape[:-2]
    nodata = next((attrs[k] for k in ("_FillValue", "nodata", "missing_value") if k in attrs), None)
    along = raster.dims.index(axis) if axis in raster.dims else None
    if along is None:
        one, pixels = raster, [pixels_of(raster.variable)]
    else:
        one = raster.isel({axis: 0}, drop=True)
        pixels = [pixels_of(raster.variable.isel({axis: i})) for i in range(len(dates))]
    names, indexes = _band_names(one), {p: i for i, p in enumerate(np.ndindex(one.shape[:-2]))}
    for place in np.ndindex(leading):
        step = 0 if along is None else place[along]
        index = indexes[tuple(i for n, i in enumerate(place) if n != along)]
        unit = _for_band(attrs.get("units", ""), index)
        yield Channel(
            names[index],
            pixels[step],
            index,
            _stored_type(raster),
            units=stated_units(unit) or stated_units(names[index]),
            unit="" if stated_units(unit) else str(unit),
            scale=float(attrs.get("scale_factor", 1)),
            offset=float(attrs.get("add_offset", 0)),
            is_layer=bool(raster.attrs.get("artex_layer")),
            nodata=float(nodata) if isinstance(nodata, int | float | np.number) else np.nan,
            overpass=None if along is None else dates[step],
        )


def _stored_type(raster: "DataArray") -> str:
    """xarray turns integers with a fill value into floats, which would change their usual units."""
    stored = raster.encoding.get("rasterio_dtype") or raster.encoding.get("dtype")
    unscaled = raster.dtype.kind == "f" and raster.encoding.get("scale_factor", 1) == 1
    return str(stored if stored and unscaled else raster.dtype.name)


def _for_band(value: object, index: int) -> object:
    return value[index % len(value)] if isinstance(value, list | tuple) and value else value


def _band_names(raster: "DataArray") -> list[str]:
    """From a coordinate of text, rioxarray's `long_name`, or the variable's own name."""
    leading = raster.shape[:-2]
    places = list(np.ndindex(leading))
    for axis, dimension in enumerate(raster.dims[:-2]):
        if dimension in raster.coords and raster[dimension].dtype.kind in "SUOT":
            labels = (raster[dimension].values[place[axis]] for place in places)
            return [os.fsdecode(each) if isinstance(each, bytes) else str(each) for each in labels]
    described = raster.attrs.get("long_name")
    if isinstance(described, list | tuple) and "band" in raster.coords:
        # Selecting bands leaves rioxarray's names as they were, and the coordinate counts from 1.
        numbers = np.atleast_1d(raster["band"].values).tolist()
        if len(numbers) == len(places) and set(numbers) <= set(range(1, len(described) + 1)):
            described = [described[int(number) - 1] for number in numbers]
    if isinstance(described, list | tuple) and len(described) == len(places):
        return [str(name or "") for name in described]
    chosen = [c.item() for c in raster.coords.values() if c.ndim == 0 and c.dtype.kind == "U"]
    hints = [str(hint) for hint in (*chosen, raster.name, described) if isinstance(hint, str)]
    named = next(filter(polarisation, hints), hints[0] if hints and len(places) == 1 else "")
    return [named] * len(places)


def open_stored(location: str) -> Product:
    """A Zarr store or a NetCDF file."""
    is_file = file_name(location).lower().endswith(NETCDF)
    version = identity(location) if is_file else store_identity(location)
    data = open_store(location)
    if not data.data_vars or ("grd" in data and "ground_range" in data.dims):
        raise ArtexError(
            f"{redact(location)} has no calibrated raster at its root; name the group that has, "
            "or if it is ESA's Zarr form of Sentinel-1, give the product's SAFE form instead."
        )
    return open_xarray(data, redact(location), version)


def open_store(location: str, *, mask_and_scale: bool = True) -> "Dataset":
    import xarray

    options: dict[str, Any] = {"decode_coords": "all", "decode_times": False}
    options["mask_and_scale"] = mask_and_scale
    try:
        if file_name(location).lower().endswith(NETCDF):
            return _read_netcdf(location, **options, cache=False)
        options |= {"chunks": None, "consolidated": None if is_http(location) else False}
        data = xarray.open_zarr(zarr_store(location), create_default_indexes=False, **options)
    except (OSError, LookupError, TypeError, ValueError) as error:
        if getattr(error, "filename", None):  # it could not be reached
            raise
        raise ArtexError(
            f"{redact(location)} is damaged, or is no Zarr store or NetCDF file that xarray opens "
            f"({redact(error)}); copy it again, or write it with xarray or `artex ingest`."
        ) from None
    # Zarr lists the variables in the order in which its requests happen to end.
    order = sorted(map(str, data.data_vars), key=lambda name: (rank(name), name))
    return data[order].assign_coords(data.coords)


def _read_netcdf(location: str, **options: Any) -> "Dataset":
    """GDAL would lose the place and the bands' names of many that xarray wrote."""
    import xarray

    file = RemoteFile(location) if is_remote(location) else absolute(location)
    if read_bytes(location, 3) == b"CDF":
        data = xarray.open_dataset(file, engine="scipy", **options)
    else:
        tree = xarray.open_datatree(file, engine="h5netcdf", phony_dims="sort", **options)
        data = max((group.to_dataset() for group in tree.subtree), key=lambda own: own.nbytes)
    rows = spatial_dimensions(max(data.data_vars.values(), key=lambda each: each.size))[0]
    # North is up, as in a GIS. GDAL writes the bottom row first, with coordinates or without.
    is_rising = data[rows].dtype.kind == "f" and data[rows][0] < data[rows][-1]
    is_upturned = is_rising if rows in data.coords else "GDAL" in data.attrs
    return data.isel({rows: slice(None, None, -1)}) if is_upturned else data


def store_identity(location: str) -> Identity:
    """A digest of every object's size and version, since any chunk can be rewritten alone."""
    files, path = filesystem(location)
    with os_errors(location):
        listing = files.find(path, detail=True)
    if not listing and not is_http(location):
        raise ArtexError(f"{redact(location)} does not exist or is empty; check the path.")
    versions = [
        (name[len(path) :], info["size"], version_of(info))
        for name, info in sorted(listing.items())
    ]
    name = redact(location) if is_remote(location) else os.path.realpath(location)
    return name, len(versions), hashlib.sha256(repr(versions).encode()).hexdigest()
