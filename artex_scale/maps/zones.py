"""The area of each class inside polygons. A pixel counts by the exact share of it that they cover.

Coverage is found as fonts are drawn: each edge adds its signed area to the pixels that it crosses,
and a running sum along each row fills the inside. So polygons may overlap, have holes, or be
smaller than a pixel.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import shapely
from numpy.typing import NDArray

from artex_scale.core.jit import inline, kernel
from artex_scale.core.window import Window
from artex_scale.geo.areas import CELL_COLUMNS, CELL_ROWS, area_unit, cell_areas
from artex_scale.geo.grid import Grid
from artex_scale.maps.days import Day
from artex_scale.read.formats.shapes import Shapes, place

#: Sums over other tiles would round otherwise, so no setting changes this.
_SIDE = 1024
_LEAST_SHARE = 1e-9  # of a pixel; less is rounding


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
    """Polygons on a grid. `pixels` is each one's whole area, on the grid and off it."""

    grid: Grid
    numbers: NDArray[np.intp]
    tree: shapely.STRtree
    pixels: NDArray[np.float64]

    @classmethod
    def on(cls, grid: Grid, shapes: Shapes) -> Self:
        placed, pixels = place(shapes, grid), np.zeros(len(shapes.geometries))
        pixels[placed.numbers] = shapely.area(placed.tree.geometries)
        bounds = shapely.bounds(placed.tree.geometries)
        beyond = ((bounds[:, :2] < 0) | (bounds[:, 2:] > grid.shape[::-1])).any(axis=1)

        def to_pixels(points: NDArray) -> NDArray:
            x, y = points.T
            return np.column_stack(grid.georef.to_pixels(x, y, grid.crs and shapes.crs))

        # These may have been cut short where they reach far from the grid.
        numbers = placed.numbers[beyond]
        whole = shapely.area(shapely.transform(shapes.geometries[numbers], to_pixels))
        pixels[numbers] = np.fmax(pixels[numbers], whole)
        return cls(grid, placed.numbers, placed.tree, pixels)

    def tiles(self) -> Iterator[ZoneTile]:
        for window in self.grid.window.tiles(_SIDE):
            box = shapely.box(window.left, window.top, window.right, window.bottom)
            if (near := np.sort(self.tree.query(box))).size:
                yield self._tile(window, near)

    def _tile(self, window: Window, near: NDArray[np.intp]) -> ZoneTile:
        polygons, owners = self.tree.geometries[near], np.arange(len(near))
        while (shapely.get_type_id(polygons) >= shapely.GeometryType.MULTIPOINT).any():
            polygons, wholes = shapely.get_parts(polygons, return_index=True)
            owners = owners[wholes]
        rings, of_polygon = shapely.get_rings(shapely.orient_polygons(polygons), return_index=True)
        points, of_ring = shapely.get_coordinates(rings, return_index=True)
        starts = np.searchsorted(owners[of_polygon][of_ring], np.arange(len(near) + 1))
        return ZoneTile(
            window, self.numbers[near], starts, points, np.diff(of_ring, append=-1) == 0
        )


def sums_in(days: Sequence[Day], confidence: bool, tile: ZoneTile) -> tuple[NDArray, NDArray]:
    """The numbers of a tile's zones, and their `(zones, days, classes, 3)` sums.

    Those are pixels, square metres (0 on a grid that is not on the Earth), and confidence.
    """
    window, grid = tile.window, days[0].grid
    classes, sure = zip(*(day.read(window, confidence=confidence) for day in days), strict=True)
    areas = cell_areas(grid, window, unit := area_unit(grid)) * (unit or 0.0)
    sums = np.zeros((len(tile.numbers), len(days), len(days[0].maps[0].legend), 3))
    confidences = np.stack(sure) if confidence else np.empty((0, 0, 0), np.float32)
    points = tile.points - (window.left, window.top)
    _sum_zones(points, tile.joined, tile.starts, np.stack(classes), confidences, areas, sums)
    return tile.numbers, sums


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
                    if share > _LEAST_SHARE and index >= 0:
                        area = areas[row // CELL_ROWS, column // CELL_COLUMNS]
                        sums[zone, day, index, 0] += share
                        sums[zone, day, index, 1] += share * area
                        if len(confidences):
                            sums[zone, day, index, 2] += share * confidences[day, row, column]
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
