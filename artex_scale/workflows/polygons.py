"""The patches of class maps as polygons."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.crs import CRS

from artex_scale import __version__
from artex_scale.core.arguments import command
from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import Location, absolute, file_name, redact
from artex_scale.core.options import PolygonsOptions, checked
from artex_scale.core.stage import Progress, silent
from artex_scale.geo.geodesy import Pair
from artex_scale.geo.georef import ControlPoints
from artex_scale.geo.grid import Grid
from artex_scale.geo.mapgrid import local_crs
from artex_scale.jobs.summary import Status
from artex_scale.maps.classmap import MapSources
from artex_scale.maps.days import DatedMaps, Day, dated_maps, open_days, record_of, shared_grid
from artex_scale.maps.patches import ClassReader, pixel_size_of, sieve
from artex_scale.maps.tracing import trace
from artex_scale.storage import ogr
from artex_scale.storage.publish import Purpose, check_outputs, publishing
from artex_scale.write.ledger import make_noted
from artex_scale.write.record import Record

_MARK = "ARTEX_FINGERPRINT"  # by which a file is known as ours, whatever its value
_LAYER = "classes"
_STRAIGHT = 32  # pixels over which radar geometry, or another CRS, does not bend
_POLYGONS = Purpose("a file of polygons", lambda place: _MARK in ogr.layer_metadata(place, _LAYER))


@command
def polygons(
    maps: MapSources,
    output: Location,
    *,
    progress: Progress = silent,
    **given: Unpack[PolygonsOptions],
) -> Status:
    """Write a polygon for each patch of `maps` to `output`, a GeoPackage.

    The maps of one day are joined first, so that no ground is in two of its polygons. The result is
    "made", or "skipped" if the file is up to date, or in a dry run "pending".
    """
    options = checked(PolygonsOptions, given)
    if not file_name(output).lower().endswith(".gpkg"):
        raise ArtexError(f"{redact(output)} cannot hold the polygons: end it in .gpkg.")
    return trace_days(dated_maps(maps), absolute(output), options, progress)


def polygons_record(days: Sequence[DatedMaps], options: PolygonsOptions) -> Record:
    return record_of(days, options["classes"], options["min_area"] or 0)


def trace_days(
    days: Sequence[DatedMaps], location: str, options: PolygonsOptions, progress: Progress = silent
) -> Status:
    def write(location: str) -> None:
        groups, classes = open_days(days), options["classes"]
        wanted = groups[0][0].legend.among(classes, groups[0][0].source) | np.bool_(not classes)
        placed = [Day.on(shared_grid(group), group) for group in groups]
        with publishing(location, _POLYGONS) as draft:
            _write_layer(placed, draft, wanted, options["min_area"] or 0, progress)

    check_outputs([(location, _POLYGONS)], [file for day in days for file in day.files])
    return make_noted(location, polygons_record(days, options), write, dry_run=options["dry_run"])


def _write_layer(
    days: Sequence[Day], path: Path, wanted: NDArray[np.bool_], min_area: float, progress: Progress
) -> None:
    """Write the layer `classes`, with each patch's code, class name, true `area_m2` and date.

    `wanted` says of each class of the legend whether to write it. Each day is traced on its own
    pixels, and placed in the CRS of the first, or its UTM zone if that is in radar geometry.
    """
    for day in days:
        pixel_size_of(day.grid)
    first, legend = days[0].grid, days[0].maps[0].legend
    crs = local_crs(first) if isinstance(first.georef, ControlPoints) else first.crs
    assert crs is not None
    codes, names = np.array(legend.codes, np.int32), np.array(legend.names, object)
    kept = np.append(np.where(wanted, np.arange(len(legend)), -1), -1).astype(np.int16)

    def batches() -> Iterator[tuple[NDArray, ogr.Columns]]:
        for done, day in enumerate(days, 1):
            grid, read = day.grid, _reader(day, kept, min_area)
            curved = isinstance(grid.georef, ControlPoints) or grid.crs != crs
            place = _interpolating(grid, crs) if curved else grid.georef.to_world
            longest = 2 * _STRAIGHT if curved else max(grid.shape)
            for found in trace(read, grid, longest=longest, min_area=min_area):
                points, kinds = np.column_stack(place(*found.points.T)), found.classes
                shapes = shapely.from_ragged_array(
                    shapely.GeometryType.POLYGON, points, (found.rings, found.polygons)
                )
                columns = {"code": codes[kinds], "class": names[kinds], "area_m2": found.areas}
                if day.date:
                    columns["date"] = np.full(len(kinds), day.date, "M8[D]")
                yield shapely.orient_polygons(shapes), columns
            progress("Tracing polygons", done, len(days))

    ogr.write_layer(path, batches(), layer=_LAYER, crs=crs, metadata={_MARK: __version__})


def _reader(day: Day, kept: NDArray[np.int16], min_area: float) -> ClassReader:
    """Patches merge whether or not their class is `kept`, or those that are would have holes."""
    merged = partial(sieve, day.classes, day.grid, min_area) if min_area else day.classes
    return merged if kept[:-1].min() >= 0 else lambda window: kept.take(merged(window))


def _interpolating(grid: Grid, crs: CRS) -> Callable[[NDArray, NDArray], Pair]:
    """From columns and rows to `crs`, at a small part of the cost of a spline for each point."""
    from scipy.ndimage import map_coordinates

    rows, columns = (np.arange(length // _STRAIGHT + 2) * _STRAIGHT for length in grid.shape)
    x, y = grid.georef.to_world(*np.meshgrid(columns, rows), crs)

    def place(columns: NDArray, rows: NDArray) -> Pair:
        nodes = np.array([rows, columns]) / _STRAIGHT
        return map_coordinates(x, nodes, order=1), map_coordinates(y, nodes, order=1)

    return place
