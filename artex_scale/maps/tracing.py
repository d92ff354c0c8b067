"""The outlines of a map's patches, traced a strip of rows at a time.

A patch is the pixels of one class that are joined by their edges. Its outline has only level and
upright edges, so its corners alone describe it: in reading order, each pair ends a level edge, and
down a column, each pair ends an upright one. Corners are kept until their patch is complete.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.jit import inline, kernel
from artex_scale.core.window import Window
from artex_scale.geo.areas import CELL_COLUMNS, CELL_ROWS, area_unit, cell_areas
from artex_scale.labels.raster import to_indices
from artex_scale.read.formats.rasters import Raster

#: A patch that outgrows this is given in pieces, which is what bounds the memory.
MOST_VERTICES = 100_000

_STRIP_PIXELS = 1 << 22
_X, _Y, _PATCH, _IS_NORTH_WEST = range(4)  # the columns of an array of corners


class Outlines(NamedTuple):
    """Polygons in a map's columns and rows, in the ragged form that Shapely takes."""

    #: For each, the place of its code among those asked for, and its square metres.
    classes: NDArray[np.int16]
    areas: NDArray[np.float64]
    points: NDArray[np.float64]
    #: Where each ring starts among the points, and each polygon among the rings; then their ends.
    rings: NDArray[np.int64]
    polygons: NDArray[np.int64]


def trace(
    raster: Raster, codes: Sequence[int], *, rows: int | None = None, longest: int = 1 << 30
) -> Iterator[Outlines]:
    """For each strip of `rows`, the patches of `codes` that it completes.

    No edge is over `longest` pixels, so that it can bend with a grid that does.
    """
    (height, width), unit = raster.shape, area_unit(raster.grid)
    rows, index_of = rows or -(-_STRIP_PIXELS // width), {c: i for i, c in enumerate(codes)}
    # What one strip hands to the next: its last row, and the patches that reach that row.
    last_classes, last_labels = np.full(width + 2, -1, np.int16), np.full(width + 2, -1, np.int32)
    corners, kinds, areas = np.empty((0, 4), np.int32), np.empty(0, np.int16), np.empty(0)

    for top in range(0, height, rows):
        strip = Window(top, 0, min(top + rows, height), width)
        classes = np.full((strip.shape[0] + 1, width + 2), -1, np.int16)
        classes[0], classes[1:, 1:-1] = last_classes, to_indices(raster.read(strip), index_of)
        weights = cell_areas(raster.grid, strip, unit) * (unit or 0.0)
        weights = weights.repeat(CELL_ROWS, axis=0)[top % CELL_ROWS :]
        labels, patch_of, kinds, areas = _label(
            classes, last_labels, kinds, areas, weights, CELL_COLUMNS
        )
        corners = np.concatenate([corners, _corners(classes, labels, top)])
        corners[:, _PATCH] = patch_of[corners[:, _PATCH]]
        last_labels = np.append(patch_of, np.int32(-1))[labels[-1]]

        goes_on = np.zeros(len(kinds) + 1, bool)  # with a spare last entry, for the label -1
        if strip.bottom < height:
            goes_on[last_labels] = True
            goes_on[:-1] &= np.bincount(corners[:, _PATCH], minlength=len(kinds)) < MOST_VERTICES
        goes_on[-1] = False
        # A patch that reaches the last row and may not go on is closed along that row's far edge.
        closing = np.stack([np.where(goes_on[last_labels], -1, classes[-1]), classes[-1] * 0 - 1])
        closed = _corners(closing, np.stack([last_labels, last_labels]), strip.bottom)
        is_open = goes_on[corners[:, _PATCH]]
        done = _by_patch(np.concatenate([corners.compress(~is_open, axis=0), closed]), len(kinds))
        patches = np.flatnonzero(~goes_on[:-1])
        yield Outlines(kinds[patches], areas[patches], *_rings(done, width, longest))

        renumbered = np.where(goes_on, np.cumsum(goes_on) - 1, -1).astype(np.int32)
        corners = corners.compress(is_open, axis=0)
        corners[:, _PATCH], last_labels = renumbered[corners[:, _PATCH]], renumbered[last_labels]
        last_classes = np.where(last_labels >= 0, classes[-1], -1).astype(np.int16)
        kinds, areas = kinds[goes_on[:-1]], areas[goes_on[:-1]]


@inline
def _root(parents: NDArray, label: int) -> int:
    while parents[label] != label:
        parents[label] = parents[parents[label]]
        label = parents[label]
    return label


@kernel
def _label(
    classes: NDArray, above: NDArray, kinds: NDArray, areas: NDArray, weights: NDArray, cell: int
) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """Each pixel's run, each run's patch, and each patch's class and area.

    The first row of `classes` has the labels `above`, of patches with these `kinds` and `areas`.
    `weights` has the area of a pixel in each later row, for every `cell` columns.
    """
    height, width = classes.shape
    count = len(kinds)
    most = count + np.count_nonzero(classes[1:, 1:] != classes[1:, :-1])
    labels, parents = np.full(classes.shape, -1, np.int32), np.arange(most).astype(np.int32)
    run_kinds, run_areas = np.empty(most, np.int16), np.zeros(most)
    labels[0], run_kinds[:count], run_areas[:count] = above, kinds, areas
    for i in range(1, height):
        row, cells, start = classes[i], weights[i - 1], 1
        while start < width - 1:
            kind, end = row[start], start + 1
            while end < width - 1 and row[end] == kind:
                end += 1
            if kind >= 0:
                run_kinds[count], labels[i, start:end], met = kind, count, -1
                for k in range((start - 1) // cell, (end - 2) // cell + 1):
                    pixels = min(end - 1, (k + 1) * cell) - max(start - 1, k * cell)
                    run_areas[count] += pixels * cells[k]
                for j in range(start, end):
                    if classes[i - 1, j] == kind and labels[i - 1, j] != met:
                        met = labels[i - 1, j]
                        one, other = _root(parents, met), _root(parents, count)
                        parents[max(one, other)] = min(one, other)
                count += 1
            start = end

    patch_of, patches = np.empty(count, np.int32), 0
    for run in range(count):  # a root comes before all its members
        root = _root(parents, run)
        if root == run:
            patch_of[run], run_kinds[patches] = patches, run_kinds[run]
            run_areas[patches] = run_areas[run]
            patches += 1
        else:
            patch_of[run] = patch_of[root]
            run_areas[patch_of[root]] += run_areas[run]
    return labels, patch_of, run_kinds[:patches].copy(), run_areas[:patches].copy()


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
