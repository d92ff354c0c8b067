"""The area of each class inside polygons. A pixel counts by the exact share of it that they cover.

Coverage is found as fonts are drawn: each edge adds its signed area to the pixels that it crosses,
and a running sum along each row fills the inside. So polygons may overlap, have holes, or be
smaller than a pixel.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.crs import CRS
from scipy.sparse import coo_array

from artex_scale.core.jit import inline, kernel
from artex_scale.core.window import Window
from artex_scale.geo.areas import CELL_COLUMNS, CELL_ROWS, area_unit, cell_areas
from artex_scale.geo.geodesy import Pair
from artex_scale.geo.georef import reproject
from artex_scale.geo.grid import Grid
from artex_scale.maps.days import Day
from artex_scale.read.formats.shapes import PlacedShapes, Shapes, place
from artex_scale.scores.accuracy import ratio

#: Sums over other tiles would round otherwise, so no setting changes this.
_SIDE = 1024
_LEAST_SHARE = 1e-9  # of a pixel; less is rounding

#: A cylindrical projection of the whole ellipsoid, and how far its x and y reach.
_EQUAL_AREA, _HALF_TURN, _POLE = "EPSG:6933", 17_367_530.445161, 7_342_230.136499
_SEGMENTS = 512  # of an outline, each of which is taken to be straight there


class ZoneTile(NamedTuple):
    """The zones that touch a window, as rings in the grid's columns and rows."""

    window: Window
    #: Their places in the file.
    numbers: NDArray[np.intp]
    #: Where each zone's points start and end among `points`.
    starts: NDArray[np.intp]
    points: NDArray[np.float64]
    #: Whether an edge leads from each point to the next.
    joined: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Zones:
    """Polygons on a grid. `within` has the share of each one's area that is on the grid."""

    grid: Grid
    placed: PlacedShapes
    within: NDArray[np.float64]

    @classmethod
    def on(cls, grid: Grid, shapes: Shapes) -> Self:
        placed, within = place(shapes, grid), np.ones(len(shapes.geometries))
        outline = shapely.box(0, 0, *grid.shape[::-1])
        beyond = ~shapely.covers(outline, placed.tree.geometries)
        inside = shapely.intersection(shapely.make_valid(placed.tree.geometries[beyond]), outline)
        crs = (shapes.crs or grid.crs) if grid.pixel_size else None
        part = _areas(inside, partial(grid.georef.to_world, crs=crs and _EQUAL_AREA), crs)
        whole = shapes.geometries[placed.numbers[beyond]]
        whole = _areas(whole, partial(reproject, source=crs, target=_EQUAL_AREA), crs)
        within[placed.numbers[beyond]] = ratio(part, whole)
        return cls(grid, placed, within)

    def tiles(self, most: int) -> Iterator[ZoneTile]:
        """A window that more than the `most` zones touch comes several times."""
        for window in self.grid.window.tiles(_SIDE):
            near = self.placed.near(window)
            yield from (self._tile(window, near[i : i + most]) for i in range(0, len(near), most))

    def _tile(self, window: Window, near: NDArray[np.intp]) -> ZoneTile:
        points, of_ring, owners = _rings(self.placed.tree.geometries[near])
        starts = np.searchsorted(owners[of_ring], np.arange(len(near) + 1))
        joined = np.diff(of_ring, append=-1) == 0
        return ZoneTile(window, self.placed.numbers[near], starts, points, joined)


def _rings(polygons: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The points of all rings, each one's ring, and each ring's owner. Holes run the other way."""
    owners = np.arange(len(polygons))
    while (shapely.get_type_id(polygons) >= shapely.GeometryType.MULTIPOINT).any():
        polygons, wholes = shapely.get_parts(polygons, return_index=True)
        owners = owners[wholes]
    rings, of_polygon = shapely.get_rings(shapely.orient_polygons(polygons), return_index=True)
    return *shapely.get_coordinates(rings, return_index=True), owners[of_polygon]


def _areas(polygons: NDArray, to_plane: Callable[..., Pair], crs: CRS | None) -> NDArray:
    """Their areas on a plane. With a `crs` that is `_EQUAL_AREA`, which they may wrap round."""
    lengths = np.fmax(shapely.length(polygons) / _SEGMENTS, 1e-9)
    points, of_ring, owners = _rings(shapely.segmentize(polygons, lengths))
    x, y = to_plane(*points.T)
    across = np.diff(x, append=0) * (np.diff(of_ring, append=-1) == 0)
    if crs:  # counted from the nearer pole, a ring round that pole has its area too
        across = (across + _HALF_TURN) % (2 * _HALF_TURN) - _HALF_TURN
        y = y - np.copysign(_POLE, np.bincount(of_ring, y))[of_ring]
    return abs(np.bincount(owners[of_ring], across * (y + np.roll(y, -1)) / 2, len(polygons)))


def sums_in(days: Sequence[Day], confidence: bool, zones: int, tile: ZoneTile) -> coo_array:
    """A tile's part of the `(days, classes + 1, 2)` sums of all `zones`, with a row for each.

    Nodata is the last class. The sums are the area, in square metres or off the Earth in pixels,
    and the area times the confidence.
    """
    window, grid = tile.window, days[0].grid
    classes, sure = zip(*(day.read(window, confidence=confidence) for day in days), strict=True)
    areas = cell_areas(grid, window, unit := area_unit(grid)) * (unit or 0.0) + (not unit)
    sums = np.zeros((len(tile.numbers), len(days), len(days[0].maps[0].legend) + 1, 2))
    confidences = np.stack(sure) if confidence else np.empty((0, 0, 0), np.float32)
    points = tile.points - (window.left, window.top)
    _sum_zones(points, tile.joined, tile.starts, np.stack(classes), confidences, areas, sums)
    own = coo_array(sums.reshape(len(sums), -1))
    return coo_array((own.data, (tile.numbers[own.row], own.col)), (zones, own.shape[1]))


@kernel
def _sum_zones(
    points: NDArray,
    joined: NDArray,
    starts: NDArray,
    classes: NDArray,
    confidences: NDArray,
    areas: NDArray,
    sums: NDArray,
) -> None:
    days, height, width = classes.shape
    changes = np.zeros((height, width + 2))
    for zone in range(len(sums)):
        own = points[starts[zone] : starts[zone + 1]]
        if not len(own):
            continue
        left, top = max(int(own[:, 0].min()), 0), max(int(own[:, 1].min()), 0)
        right, bottom = min(int(own[:, 0].max()) + 1, width), min(int(own[:, 1].max()) + 1, height)
        if right <= left:
            continue
        for i in range(len(own) - 1):
            if joined[starts[zone] + i] and own[i, 1] != own[i + 1, 1]:
                _add_edge(changes, own[i, 0], own[i, 1], own[i + 1, 0], own[i + 1, 1], right)
        for row in range(top, bottom):
            for day in range(days):
                share = 0.0
                for column in range(left, right):
                    share += changes[row, column]
                    index = classes[day, row, column]
                    if share > _LEAST_SHARE:
                        area = share * areas[row // CELL_ROWS, column // CELL_COLUMNS]
                        sums[zone, day, index, 0] += area
                        if len(confidences):
                            sums[zone, day, index, 1] += area * confidences[day, row, column]
            changes[row, left : right + 2] = 0


@inline
def _add_edge(changes: NDArray, x0: float, y0: float, x1: float, y1: float, right: int) -> None:
    """Add to each pixel how much more of it than of its left neighbour lies right of an edge."""
    sign, slope = (1.0 if y1 < y0 else -1.0), (x1 - x0) / (y1 - y0)
    top, bottom = max(min(y0, y1), 0.0), min(max(y0, y1), len(changes))
    for row in range(int(top), int(np.ceil(bottom))):
        upper, lower = max(top, row), min(bottom, row + 1)
        a, b = x0 + slope * (upper - y0), x0 + slope * (lower - y0)
        west, east = max(min(a, b), min(x0, x1)), min(max(a, b), max(x0, x1))
        rise, before = sign * (lower - upper), 0.0
        for column in range(max(int(west), 0), min(max(int(east), 0) + 2, right)):
            covered = _right_of(west, east, column + 1) - _right_of(west, east, column)
            changes[row, column] += rise * (covered - before)
            before = covered


@inline
def _right_of(west: float, east: float, x: float) -> float:
    """In a strip of height 1 that a line crosses from `west` to `east`, the area from it to `x`."""
    if x <= west:
        return 0.0
    return x - (west + east) / 2 if x >= east else (x - west) ** 2 / (2 * (east - west))
