"""How outputs look as xarray variables, in lazy results and in Zarr stores alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.stage import Output
from artex_scale.geo.cf import coordinates
from artex_scale.geo.grid import Grid
from artex_scale.read.formats.rasters import legend_attributes

if TYPE_CHECKING:
    import dask.array
    import xarray


@dataclass(frozen=True)
class ScenePlanes(Output):
    """A scene's own bands, which have `units`, or one of its value layers, which has none."""

    units: str | None = None
    #: The unit that each layer's file stated, or "". In a GeoTIFF the layers follow the bands.
    layer_units: tuple[str, ...] = ()
    #: What the file says of the scene as a whole.
    tags: tuple[tuple[str, str], ...] = ()


def has_band_axis(output: Output) -> bool:
    return len(output.bands) > 1 or (isinstance(output, ScenePlanes) and output.units is not None)


def as_dataset(
    arrays: Mapping[Output, "dask.array.Array"],
    grid: Grid,
    times: Sequence[datetime | None],
    *,
    time_axis: bool,
    is_series: bool = False,
) -> "xarray.Dataset":
    """`(time, band, y, x)` arrays of stored values, with the attributes that decode them.

    Without a `time_axis`, the one time is a scalar coordinate if it is known.
    """
    import xarray

    coords, placed = coordinates(grid.georef, grid.shape)
    placed = placed | {"artex_series": 1} if is_series else placed
    if all(times):
        stamps = as_datetime64(times)
        coords["time"] = ("time", stamps) if time_axis else stamps[0]
    variables = {}
    for output, array in arrays.items():
        variable = xarray.Variable(("time", "band", "y", "x"), array, placed | _attributes(output))
        if has_band_axis(output):
            coords["band"] = "band", list(output.bands)
        else:
            variable = variable.isel(band=0)
        variables[output.name] = variable if time_axis else variable.isel(time=0)
    return xarray.Dataset(variables, coords)


def as_datetime64(times: Sequence[datetime | None]) -> NDArray[np.datetime64]:
    return np.array([time and time.replace(tzinfo=None) for time in times], "M8[ns]")


def _attributes(output: Output) -> dict[str, Any]:
    attributes: dict[str, Any] = {"_FillValue": output.dtype.type(output.nodata)}
    if output.scale != 1:
        attributes["scale_factor"] = output.scale
    if output.legend:
        attributes |= legend_attributes(output.legend)
    if isinstance(output, ScenePlanes):
        if unit := output.units or output.layer_units[0]:
            attributes["units"] = unit
        if not output.units:
            attributes["artex_layer"] = 1
    return attributes
