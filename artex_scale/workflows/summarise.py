"""How often, since when and for how long each pixel has had a class."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from artex_scale import __version__
from artex_scale.compute.files import File, Tiles, write_files
from artex_scale.compute.scheduler import open_scheduler
from artex_scale.core.arguments import command
from artex_scale.core.errors import ArtexError
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.legend import Legend
from artex_scale.core.locations import Location, absolute, redact
from artex_scale.core.options import ComputeOptions, checked
from artex_scale.core.stage import Progress, silent
from artex_scale.geo.cf import coordinates
from artex_scale.geo.grid import Grid
from artex_scale.jobs.destinations import RASTER_SUFFIXES
from artex_scale.jobs.summary import Summary, outcomes_of
from artex_scale.maps.classmap import MapSources, open_maps, versions_of
from artex_scale.maps.days import Day, by_day, shared_grid
from artex_scale.maps.occurrence import BANDS, OCCURRENCE, Occurrence
from artex_scale.storage.publish import check_outputs
from artex_scale.write.sink import Sink
from artex_scale.write.target import Target

if TYPE_CHECKING:
    import xarray

Classes = str | int | Sequence[str | int]

_SIDE = 1024


@overload
def summarise(
    maps: MapSources,
    classes: Classes,
    output: None = None,
    *,
    progress: Progress = silent,
    **given: Unpack[ComputeOptions],
) -> "xarray.Dataset": ...
@overload
def summarise(
    maps: MapSources,
    classes: Classes,
    output: Location,
    *,
    progress: Progress = silent,
    **given: Unpack[ComputeOptions],
) -> Summary: ...
@command
def summarise(
    maps: MapSources,
    classes: Classes,
    output: Location | None = None,
    *,
    progress: Progress = silent,
    **given: Unpack[ComputeOptions],
) -> "Summary | xarray.Dataset":
    """Say for each pixel how often, since when and for how long it has had one of `classes`.

    `maps` are files, folders, Zarr cubes or xarray results, and `classes` a name, a code or a list.
    The bands are `frequency` (0 to 1), `observations`, `first` and `last` (days since 1970) and
    `days`. They are written to `output`, or else returned as a lazy Dataset.
    """
    began, options = time.monotonic(), checked(ComputeOptions, given)
    opened = open_maps(maps)
    is_undated = not any(each.day for each in opened)
    groups = [[each] for each in opened] if is_undated else by_day(opened)
    grid, wanted = shared_grid(opened), _wanted(classes, opened[0].legend, opened[0].source)
    occurrence = Occurrence([Day.on(grid, group) for group in groups], wanted)
    side = options["chunk"] or _SIDE
    if output is None:
        return _lazy(occurrence, grid, side)

    target = Target(absolute(output), "summarise")
    if not target.location.lower().endswith(RASTER_SUFFIXES):
        raise ArtexError(f"{redact(output)} cannot hold a raster: end it in .tif or .zarr.")
    check_outputs([(output, target.purpose)], [file for each in opened for file in each.files])
    mark = fingerprint(__version__, versions_of(opened), [each.day for each in opened], wanted)
    sink = Sink(target, mark, grid, grid.window, (OCCURRENCE,), {"maps": len(opened)})
    file = File("summary", opened[0].source, target, target.finished(mark))
    if not file.result:
        tiles = Tiles("summarise", occurrence.read, list(grid.window.tiles(side)), sink)
        file = replace(file, dates=[tiles], pixels=grid.window.size)
    with open_scheduler(options["workers"], options["scheduler"]) as scheduler:
        files = write_files([file], 1, scheduler, partial(progress, "Summarising"))
    return Summary(outcomes_of(files), round(time.monotonic() - began, 3)).require_complete()


def _wanted(classes: Classes, legend: Legend, source: str) -> NDArray[np.bool_]:
    """Whether each class of the legend is among these names, in any case, or else codes."""
    indices = {str(code): index for index, code in enumerate(legend.codes)}
    indices |= {name.casefold(): index for index, name in enumerate(legend.names)}
    wanted = np.zeros(len(legend), bool)
    for name in [classes] if isinstance(classes, str | int) else classes or [""]:
        if (index := indices.get(str(name).strip().casefold())) is None:
            raise ArtexError(
                f"{source} has no class {name!r}: choose among {', '.join(legend.names)}."
            )
        wanted[index] = True
    return wanted


def _lazy(occurrence: Occurrence, grid: Grid, side: int) -> "xarray.Dataset":
    import xarray

    from artex_scale.compute.lazy import lazy_arrays

    arrays = lazy_arrays("summarise", [occurrence.read], [OCCURRENCE], grid.window, side)
    planes = arrays[OCCURRENCE][0]
    coords, attrs = coordinates(grid.georef, grid.shape)
    variables = {band: (("y", "x"), planes[index], attrs) for index, band in enumerate(BANDS)}
    return xarray.Dataset(variables, coords)
