"""The outlines of a map's patches, traced a strip of rows at a time.

An outline has only level and upright edges, so its corners alone describe it: in reading order,
each pair ends a level edge, and down a column, each pair ends an upright one. Corners are kept
until their patch is complete.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.jit import kernel
from artex_scale.geo.grid import Grid
from artex_scale.maps.patches import ClassReader, Patches, find_patches

#: A patch that outgrows this is given in pieces, which is what bounds the memory.
MOST_VERTICES = 100_000

_STRIP_PIXELS = 1 << 22
_X, _Y, _PATCH, _IS_NORTH_WEST = range(4)  # the columns of an array of corners


class Outlines(NamedTuple):
    """Polygons in a map's columns and rows, in the ragged form that Shapely takes."""

    #: For each, its class and its square metres.
    classes: NDArray[np.int16]
    areas: NDArray[np.float64]
    points: NDArray[np.float64]
    #: Where each ring starts among the points, and each polygon among the rings; then their ends.
    rings: NDArray[np.int64]
    polygons: NDArray[np.int64]


def trace(
    read: ClassReader,
    grid: Grid,
    *,
    rows: int | None = None,
    longest: int = 1 << 30,
    min_area: float = 0,
) -> Iterator[Outlines]:
    """For each strip of `rows`, the patches that it completes.

    No edge is over `longest` pixels, so that it can bend with a grid that does. No patch is cut
    into pieces of under `min_area`.
    """
    height, width = grid.shape
    # What one strip hands to the next: its last row, and the patches that reach that row.
    above, corners = np.full(width + 2, -1, np.int32), np.empty((0, 4), np.int32)
    kinds, areas = np.empty(0, np.int16), np.empty(0)

    for strip in grid.window.strips(rows or -(-_STRIP_PIXELS // width)):
        # Below the map's last row comes one of nodata, which closes every patch.
        classes = np.full((strip.shape[0] + 1 + (strip.bottom == height), width + 2), -1, np.int16)
        own = classes[: strip.shape[0] + 1]
        own[0], own[1:, 1:-1] = np.append(kinds, -1)[above], read(strip)
        vertices = np.bincount(corners[:, _PATCH], minlength=len(kinds))
        find = partial(find_patches, grid, strip, above, kinds, areas)
        if (cut := np.flatnonzero((vertices >= MOST_VERTICES) & (areas >= min_area))).size:
            _set_apart(own, above, cut, min_area, find)
        runs, patch_of, kinds, areas = find(own)

        corners = np.concatenate([corners, _corners(classes, runs, strip.top)])
        corners[:, _PATCH] = patch_of[corners[:, _PATCH]]
        above = np.append(patch_of, np.int32(-1))[runs[-1]]
        goes_on = np.isin(np.arange(len(kinds)), above) & (strip.bottom < height)
        is_open = goes_on[corners[:, _PATCH]]
        done = _by_patch(corners.compress(~is_open, axis=0), len(kinds))
        yield Outlines(kinds[~goes_on], areas[~goes_on], *_rings(done, width, longest))

        renumbered = np.append(np.cumsum(goes_on) - 1, -1).astype(np.int32)
        corners = corners.compress(is_open, axis=0)
        corners[:, _PATCH], above = renumbered[corners[:, _PATCH]], renumbered[above]
        kinds, areas = kinds[goes_on], areas[goes_on]


def _set_apart(
    classes: NDArray, above: NDArray, cut: NDArray, min_area: float, find: Callable[..., Patches]
) -> None:
    """Give each patch that is to be `cut` a class of its own in the first row, so that it ends.

    That class goes also to each part of it below that would be too small alone.
    """
    is_cut = np.isin(above, cut)
    goes_on = is_cut & (classes[0] == classes[1])
    classes[0, is_cut] = classes.max() + 1 + np.searchsorted(cut, above[is_cut])
    if min_area:
        runs, patch_of, _, areas = find(classes)
        below, taken = patch_of[runs[1, goes_on]], np.full(len(areas), -1, np.int16)
        taken[below] = np.where(areas[below] < min_area, classes[0, goes_on], -1)
        np.maximum(classes, np.append(taken[patch_of], np.int16(-1))[runs], out=classes)


@kernel
def _corners(classes: NDArray, labels: NDArray, top: int) -> NDArray:
    """The corners between each row and the next, in reading order. The first lie at `top`."""
    height, width = classes.shape
    turns = np.empty((height - 1, width - 1), np.bool_)
    for i in range(height - 1):
        upper, lower, out = classes[i], classes[i + 1], turns[i]
        for j in range(width - 1):
            level = (upper[j] == upper[j + 1]) & (lower[j] == lower[j + 1])
            out[j] = not (level | ((upper[j] == lower[j]) & (upper[j + 1] == lower[j + 1])))
    corners, count = np.empty((4 * np.count_nonzero(turns), 4), np.int32), 0
    for i in range(height - 1):
        for j in range(width - 1):
            if not turns[i, j]:
                continue
            for pixel in range(4):
                down, across = pixel >> 1, pixel & 1
                kind = classes[i + down, j + across]
                beside = classes[i + down, j + 1 - across] == kind
                over = classes[i + 1 - down, j + across] == kind
                opposite = classes[i + 1 - down, j + 1 - across] == kind
                if kind >= 0 and beside == over and not (beside and opposite):
                    label = np.int64(labels[i + down, j + across])
                    corners[count] = j, top + i, label, np.int64(pixel == 0)
                    count += 1
    return corners[:count]


@kernel
def _by_patch(corners: NDArray, patches: int) -> NDArray:
    """A counting sort, which keeps each patch's corners in reading order."""
    starts, ordered = np.zeros(patches + 1, np.int64), np.empty_like(corners)
    for patch in corners[:, _PATCH]:
        starts[patch + 1] += 1
    starts = np.cumsum(starts)
    for i in range(len(corners)):
        place = starts[corners[i, _PATCH]]
        for column in range(4):
            ordered[place, column] = corners[i, column]
        starts[corners[i, _PATCH]] = place + 1
    return ordered


@kernel
def _rings(corners: NDArray, width: int, longest: int) -> tuple[NDArray, NDArray, NDArray]:
    """The points, rings and polygons of `corners`, which come patch by patch in reading order."""
    x, y, patch, count = corners[:, _X], corners[:, _Y], corners[:, _PATCH], len(corners)
    upright, waiting = np.empty(count, np.int64), np.full(width + 1, -1)
    order, size = np.arange(count), count + count // 4
    for i in range(count - 1):
        # Where a patch touches itself at a point, its rings must part there to be valid.
        is_shared = x[i] == x[i + 1] and y[i] == y[i + 1] and patch[i] == patch[i + 1]
        if is_shared and corners[i, _IS_NORTH_WEST]:
            order[i], order[i + 1] = i + 1, i
    for corner in order:
        other = waiting[x[corner]]
        if other < 0:
            waiting[x[corner]] = corner
        else:
            upright[corner], upright[other] = other, corner
            waiting[x[corner]] = -1
            size += (y[corner] - y[other]) // longest
        size += abs(x[corner] - x[corner ^ 1]) // longest

    points, seen = np.empty((size, 2)), np.zeros(count, np.bool_)
    rings, polygons = np.empty(count // 4 + 1, np.int64), np.empty(count // 4 + 1, np.int64)
    n_points = n_rings = n_polygons = 0
    for first in range(count):
        if seen[first]:
            continue
        if first == 0 or patch[first] != patch[first - 1]:
            polygons[n_polygons], n_polygons = n_rings, n_polygons + 1  # its shell comes first
        rings[n_rings], n_rings = n_points, n_rings + 1
        here, is_level = first, True
        while not seen[here]:
            there = here ^ 1 if is_level else upright[here]
            across, down = x[there] - x[here], y[there] - y[here]
            for along in range(0, abs(across + down), longest):
                points[n_points, 0] = x[here] + along * np.sign(across)
                points[n_points, 1] = y[here] + along * np.sign(down)
                n_points += 1
            seen[here], here, is_level = True, there, not is_level
        points[n_points, 0], points[n_points, 1] = x[first], y[first]
        n_points += 1
    rings[n_rings], polygons[n_polygons] = n_points, n_rings
    return points[:n_points], rings[: n_rings + 1], polygons[: n_polygons + 1]
