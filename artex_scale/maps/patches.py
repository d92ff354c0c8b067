"""A map's patches, which are the pixels of one class that are joined by their edges.

A minimum mapping unit merges them from the smallest up. Each that is too small takes the class with
which it has the longest border, and so becomes part of a larger patch, whose own turn may come.
One that has only nodata round it stays.

No fixed halo settles that. So all beyond a block is taken to be of a class that is not known, as
is any patch that borders such ground when its turn comes. What is still known at the end is what
the whole map would give, and the halo grows until that is all of the window.
"""

import heapq
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.errors import ArtexError
from artex_scale.core.jit import inline, kernel
from artex_scale.core.stage import Output
from artex_scale.core.window import Window
from artex_scale.geo.areas import CELL_COLUMNS, CELL_ROWS, area_unit, cell_areas
from artex_scale.geo.grid import Grid

#: Gives the indices in a legend of any window of a map, with -1 for nodata.
ClassReader = Callable[[Window], NDArray[np.int16]]

_NOT_KNOWN, _IN_HAND = -2, -3


class Patches(NamedTuple):
    """They are numbered in the reading order of their first pixels."""

    #: Each pixel's run along its row, or -1, and each run's patch.
    runs: NDArray[np.int32]
    patch_of: NDArray[np.int32]
    #: Each patch's class and square metres.
    kinds: NDArray[np.int16]
    areas: NDArray[np.float64]


def find_patches(
    grid: Grid, window: Window, above: NDArray, kinds: NDArray, areas: NDArray, classes: NDArray
) -> Patches:
    """Those of a window, whose `classes` have one more row on top and one more column each side.

    That row has the patches numbered `above`, which have these `kinds` and `areas` so far.
    """
    unit = area_unit(grid)
    weights = cell_areas(grid, window, unit) * (unit or 0.0)
    weights = weights.repeat(CELL_ROWS, axis=0)[window.top % CELL_ROWS :]
    return Patches(*_label(classes, above, kinds, areas, weights, window.left % CELL_COLUMNS))


def sieve(read: ClassReader, grid: Grid, min_area: float, window: Window) -> NDArray[np.int16]:
    """A window of a map once its patches of under `min_area` square metres have been merged."""
    halo = 16 + math.ceil(4 * math.sqrt(min_area) / pixel_size_of(grid))
    while True:
        block = window.grown(halo).intersection(grid.window)
        framed = block.grown(1)
        classes = np.full(framed.shape, -1, np.int16)
        classes[framed.intersection(grid.window).relative_to(framed).slices] = _NOT_KNOWN
        classes[1:-1, 1:-1] = read(block)
        nothing = np.full(framed.shape[1], -1, np.int32), np.empty(0, np.int16), np.empty(0)
        runs, patch_of, _, areas = find_patches(grid, block, *nothing, classes[:-1])
        _merge(classes.ravel(), runs.ravel(), patch_of, areas, framed.shape[1], float(min_area))
        if (merged := classes[window.relative_to(framed).slices]).min() > _NOT_KNOWN:
            return merged
        halo *= 2


def pixel_size_of(grid: Grid) -> float:
    """In metres, without which patches have no area."""
    if grid.pixel_size is None:
        raise ArtexError(
            f"{grid.source} has no place on a map, so its patches have no area: georeference its "
            "scene first."
        )
    return grid.pixel_size


@dataclass(frozen=True, eq=False)
class Sieve:
    """Makes any tile of the map that `read` gives on `grid`, with no patch under `min_area`.

    Its outputs other than classes and confidence stay as the model gave them.
    """

    read: Callable[[Window], Mapping[str, NDArray]]
    grid: Grid
    outputs: tuple[Output, ...]
    min_area: float

    def __post_init__(self) -> None:
        pixel_size_of(self.grid)

    def __call__(self, tile: Window) -> dict[str, NDArray]:
        legend, made = self.outputs[0].legend, dict[str, NDArray]()
        assert legend
        codes = np.array([*legend.codes, legend.nodata], legend.dtype)
        indices = np.full(legend.nodata + 1, -1, np.int16)
        indices[codes[:-1]] = range(len(legend))

        def classes_in(block: Window) -> NDArray[np.int16]:
            found, inner = self.read(block), tile.relative_to(block).slices
            made.update({o.name: found[o.name][:, *inner] for o in self.outputs})
            return indices.take(found["classes"][0])

        classes = codes.take(sieve(classes_in, self.grid, self.min_area, tile))[None]
        for output in (o for o in self.outputs if o.name == "confidence"):
            is_merged = classes != made["classes"]
            made[output.name] = merged_confidence(made[output.name], is_merged, output)
        return made | {"classes": classes}


def merged_confidence(stored: NDArray, is_merged: NDArray, output: Output) -> NDArray:
    """A merged pixel's is the most that its new class can have had; of two, just what it had."""
    return np.where(is_merged, np.minimum(stored, round(1 / output.scale) - stored), stored)


@inline
def _root(parents: NDArray, label: int) -> int:
    while parents[label] != label:
        parents[label] = parents[parents[label]]
        label = parents[label]
    return label


@kernel
def _label(
    classes: NDArray, above: NDArray, kinds: NDArray, areas: NDArray, weights: NDArray, left: int
) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """`weights` has the area of a pixel in each row and cell. The cells start `left` earlier."""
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
                first, last = left + start - 1, left + end - 1
                for k in range(first // CELL_COLUMNS, (last - 1) // CELL_COLUMNS + 1):
                    pixels = min(last, (k + 1) * CELL_COLUMNS) - max(first, k * CELL_COLUMNS)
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
def _merge(
    classes: NDArray, runs: NDArray, patch_of: NDArray, areas: NDArray, width: int, least: float
) -> None:
    """Merge the patches of under `least` in `classes`, which are flat and have a frame."""
    parents, starts, count = np.arange(len(areas)), np.empty(len(areas), np.int64), 0
    steps = -width, -1, 1, width
    for at in range(1, len(runs)):
        if runs[at] != runs[at - 1] and runs[at] >= 0 and patch_of[runs[at]] == count:
            starts[count], count = at, count + 1
    waiting = [(areas[patch], patch) for patch in range(count) if areas[patch] < least]
    heapq.heapify(waiting)
    pixels, border = np.empty(len(classes), np.int64), np.zeros(max(classes.max(), 0) + 1, np.int64)
    while waiting:
        area, patch = heapq.heappop(waiting)
        if parents[patch] != patch or areas[patch] != area:  # it has grown since
            continue
        kind = best = classes[starts[patch]]
        pixels[0], classes[starts[patch]], border[:] = starts[patch], _IN_HAND, 0
        size, done, is_known = 1, 0, True
        while done < size:
            for step in steps:
                at = pixels[done] + step
                is_known &= classes[at] != _NOT_KNOWN
                if classes[at] == kind:
                    pixels[size], classes[at], size = at, _IN_HAND, size + 1
                elif classes[at] >= 0:
                    border[classes[at]] += 1
                    best = classes[at] if border[classes[at]] > border[best] else best
            done += 1
        if is_known and best != kind:
            for own in pixels[:size]:
                for step in steps:
                    if classes[own + step] == best:
                        other = _root(parents, patch_of[runs[own + step]])
                        if other != patch:
                            patch, other = min(patch, other), max(patch, other)
                            parents[other], areas[patch] = patch, areas[patch] + areas[other]
            if areas[patch] < least:
                heapq.heappush(waiting, (areas[patch], patch))
        classes[pixels[:size]] = best if is_known else _NOT_KNOWN
