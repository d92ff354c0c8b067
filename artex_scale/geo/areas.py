"""The pixels and true area of each class, in whole numbers that add up exactly over any tiles."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.jit import kernel
from artex_scale.core.window import Window
from artex_scale.geo.georef import Unreferenced
from artex_scale.geo.grid import Grid

#: The size of the cells, fixed to the grid, in which all pixels are taken to have one area.
CELL_ROWS, CELL_COLUMNS = 8, 256


def area_unit(grid: Grid) -> float | None:
    """The square metres that `count_classes` counts in, if the grid is on the Earth."""
    size = grid.pixel_size
    return size and 2.0 ** (math.floor(math.log2(size**2)) - 24)


def cell_areas(grid: Grid, window: Window, unit: float | None) -> NDArray[np.int64]:
    """The area in `unit`s of a pixel in each of the cells that a window touches."""
    tops = np.arange(window.top // CELL_ROWS, -(-window.bottom // CELL_ROWS))
    lefts = np.arange(window.left // CELL_COLUMNS * CELL_COLUMNS, window.right, CELL_COLUMNS)
    weights = np.zeros((len(tops), len(lefts)), np.int64)
    if unit and not isinstance(grid.georef, Unreferenced):
        middles = (lefts + np.minimum(lefts + CELL_COLUMNS, grid.shape[1])) // (2 * CELL_ROWS)
        cells = Window(tops[0], middles[0], tops[-1] + 1, middles[-1] + 1)
        areas = grid.georef.coarsen(CELL_ROWS).pixel_area(cells)
        assert areas is not None
        units = np.broadcast_to(areas, cells.shape)[:, middles - middles[0]] / (CELL_ROWS**2 * unit)
        weights[:] = np.rint(np.nan_to_num(units, posinf=0))
    return weights


def count_classes(
    classes: NDArray, codes: Sequence[int], grid: Grid, window: Window, unit: float | None
) -> tuple[list[int], list[int]]:
    """For each code, its pixels among the `classes` of a window, and their area in `unit`s."""
    weights = cell_areas(grid, window, unit)
    first_row, first_column = window.top % CELL_ROWS, window.left % CELL_COLUMNS
    contiguous = np.ascontiguousarray(classes)
    pixels, area = _count(contiguous, np.array(codes), weights, first_row, first_column)
    return pixels.tolist(), area.tolist()


@kernel
def _count(
    classes: NDArray, codes: NDArray, weights: NDArray, top: int, left: int
) -> tuple[NDArray, NDArray]:
    """Class by class, because comparing a whole run vectorises and a histogram does not."""
    pixels, area = np.zeros(len(codes), np.int64), np.zeros(len(codes), np.int64)
    for row in range(len(classes)):
        for cell in range(weights.shape[1]):
            run = classes[
                row, max(cell * CELL_COLUMNS - left, 0) : (cell + 1) * CELL_COLUMNS - left
            ]
            uncounted = len(run)
            for index in range(len(codes)):
                code, count = run.dtype.type(codes[index]), np.uint16(0)
                for column in range(len(run)):
                    count = np.uint16(count + np.uint16(run[column] == code))
                pixels[index] += count
                area[index] += count * weights[(top + row) // CELL_ROWS, cell]
                uncounted -= int(count)
                if not uncounted:
                    break
    return pixels, area
