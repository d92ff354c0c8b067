"""Squares that wait for a label: where they may lie, and the file that asks for them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.crs import CRS

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import Location, absolute, is_remote
from artex_scale.core.window import Window
from artex_scale.geo.georef import LON_LAT
from artex_scale.geo.grid import Grid
from artex_scale.geo.resample import resample
from artex_scale.labels.base import LabelSource
from artex_scale.labels.editing import Value, editing, stamp_of
from artex_scale.read.formats.rasters import Raster, open_raster
from artex_scale.read.formats.shapes import PlacedShapes, Shapes, place, read_shapes
from artex_scale.read.sources import is_vector
from artex_scale.storage import ogr
from artex_scale.storage.outputs import Storage
from artex_scale.storage.publish import Purpose, publishing

#: Which pixels of a window of a scene lie in it.
Region = Callable[[Grid, Window], NDArray[np.bool_]]


def open_region(source: LabelSource) -> Region:
    """The polygons of a file, or the pixels of a raster that are neither 0 nor nodata."""
    if is_vector(source):
        return partial(_in_shapes, read_shapes(source))
    return partial(_in_raster, open_raster(source))


def outside(outlines: Iterable[shapely.Geometry]) -> Region:
    """The pixels that lie in none of these shapes, which are in a scene's columns and rows."""
    tree = shapely.STRtree(list(outlines))
    return partial(_outside, PlacedShapes(np.arange(len(tree)), tree))


def _outside(placed: PlacedShapes, scene: Grid, window: Window) -> NDArray[np.bool_]:
    return placed.burn(placed.near(window), window) < 0


def _in_shapes(shapes: Shapes, scene: Grid, window: Window) -> NDArray[np.bool_]:
    placed = place(shapes, scene)
    return placed.burn(placed.near(window), window) >= 0


def _in_raster(raster: Raster, scene: Grid, window: Window) -> NDArray[np.bool_]:
    def marked(part: Window) -> NDArray[np.bool_]:
        values = raster.read(part)
        return (values > 0) & (values != raster.nodata)

    return resample(marked, raster.grid, scene, window, np.False_)


def check_destination(path: Location, scenes: Sequence[Grid]) -> None:
    """Raise unless one file can hold polygons on these scenes."""
    ogr.driver_for(path)
    unplaced = [scene for scene in scenes if scene.georef.crs is None]
    if unplaced and len(scenes) > 1:
        raise ArtexError(
            f"{unplaced[0].source} has no CRS, so its labels cannot share a file with other "
            "scenes': give it by itself."
        )


def _read_requests(location: str) -> Shapes | None:
    """A file's features, if `write_requests` began it."""
    with suppress(ArtexError):
        if {"class", "rank", "guess"} <= (shapes := read_shapes(location)).columns.keys():
            return shapes
    return None


def _is_answered(shapes: Shapes) -> NDArray[np.bool_]:
    """Which features have been given a class, or were added by the user."""
    pairs = zip(shapes.columns["class"], shapes.columns["rank"], strict=True)
    return np.array([name not in (None, "") or rank is None for name, rank in pairs], bool)


def _can_take_requests(location: str) -> bool:
    shapes = _read_requests(location)
    return bool(shapes and not (is_remote(location) and _is_answered(shapes).any()))


SUGGESTIONS = Purpose("a file of suggestions that it can add to", _can_take_requests)


def unanswered_region(path: Location, scene: Grid) -> Region:
    """Everywhere on a scene but the squares that an earlier round's file has answers for."""
    if not (Storage(path).size(absolute(path)) and (shapes := _read_requests(str(path)))):
        return outside([])
    placed = place(shapes, scene)
    return outside(placed.tree.geometries[_is_answered(shapes)[placed.numbers]])


def write_requests(
    path: Location,
    scenes: Sequence[Grid],
    windows: Sequence[Window],
    notes: Mapping[str, Sequence[Value]],
) -> None:
    """A polygon for each window of each scene, with an empty class, its rank, and the `notes`.

    In the file of an earlier round they replace the unanswered squares, and all else stays.
    """
    ranks = list(range(1, len(windows) + 1))
    columns: dict[str, Sequence[Value]] = {"class": [None] * len(ranks), "rank": ranks, **notes}
    stamp = () if is_remote(path) else stamp_of(str(path))
    earlier = _read_requests(str(path)) if stamp else None
    if earlier is None or not _is_answered(earlier).any():
        earlier, crs = None, crs_for_file(path, scenes)
    else:
        crs = scenes[0].crs and earlier.crs
    squares = (shapely.box(left, top, right, bottom) for top, left, bottom, right in windows)
    outlines = [to_world(*pair, crs) for pair in zip(squares, scenes, strict=True)]
    if earlier is None:
        with publishing(path, SUGGESTIONS) as draft:
            batch = shapely.orient_polygons(outlines), columns
            ogr.write_layer(draft, [batch], layer="suggestions", crs=crs)
        return
    with editing(str(path), stamp) as layer:
        layer.delete(np.flatnonzero(~_is_answered(earlier)).tolist())
        for number, outline in enumerate(outlines):
            layer.add(outline, {name: values[number] for name, values in columns.items()})


def crs_for_file(path: Location, scenes: Sequence[Grid]) -> CRS | None:
    """The scenes' own CRS, if they share one and the file's format allows it."""
    crs = scenes[0].crs
    is_own = ogr.driver_for(path) != "GeoJSON" and all(scene.crs == crs for scene in scenes)
    return crs if is_own or crs is None else LON_LAT


def to_world(outline: shapely.Geometry, scene: Grid, crs: CRS | None) -> shapely.Geometry:
    """A shape in a scene's columns and rows, with its corners in `crs`."""

    def transformed(corners: NDArray) -> NDArray:
        x, y = scene.georef.to_world(corners[:, 0], corners[:, 1], crs)
        if crs is not None and crs.is_geographic:
            x = np.unwrap(x, period=360)  # a shape on the 180° meridian must not circle the globe
        return np.column_stack([x, y])

    return shapely.transform(outline, transformed)
