"""Whether the ground under undated labels looks alike on all the dates that they fall on.

A flood's polygons hold on one day, and a lake's on every day. The two are told apart at a sample
of labelled places, each seen through a small patch on every date.
"""

from collections.abc import Sequence
from datetime import date
from functools import lru_cache, partial
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.window import Window
from artex_scale.geo.grid import Grid
from artex_scale.labels.base import Coverage, Labels
from artex_scale.scene import Scene
from artex_scale.scene.units import DARK

_PLACES = 48  # for each class
_CELL = 256
_RADIUS = 6
_FEWEST_PIXELS = 25
_LEAST_CHANGE = 3.0  # dB; orbits and seasons move a class by less
#: The share of a class's places that may change. A map's own errors differ from day to day too.
_IN_SCENES, _IN_MAPS = 0.1, 0.2


def find_change(
    labels: Labels, scenes: Sequence[Coverage], days: Sequence[date]
) -> tuple[str, float, date, date] | None:
    """The first class of which too large a share looks otherwise on one day than on an earlier one.

    Gives its name, that share and the two days. The `scenes` may be maps.
    """
    grids, are_scenes = list(dict.fromkeys(s.grid for s in scenes)), isinstance(scenes[0], Scene)
    classes, pixels = _choose_places(labels, grids)
    bands = sorted({band for s in scenes if isinstance(s, Scene) for band in s.bands}) or [""]
    is_shared = np.sum([pixels[scene.grid][:, 0] >= 0 for scene in scenes], axis=0) > 1
    patch_of = lru_cache(len(classes))(partial(_patch, labels))
    # By place: the level and its standard error in each band, on the first day that shows it.
    before, first_days = np.full((len(classes), 2, len(bands)), np.nan), np.full(len(classes), None)
    for day in sorted(set(days)):
        now = np.full_like(before, np.nan)
        for scene in compress(scenes, (each == day for each in days)):
            found = pixels[scene.grid]
            for i in np.flatnonzero(is_shared & (found[:, 0] >= 0) & ~_is_seen(now)):
                now[i] = _look(scene, *patch_of(scene.grid, classes[i], *found[i].tolist()), bands)
        compared, new = _is_seen(now) & _is_seen(before), ~_is_seen(before)
        changed = _changed(before, now, classes) if are_scenes else (before != now)[:, 0, 0]
        for index in np.unique(classes[compared & changed]):
            moved = changed[theirs := compared & (classes == index)]
            # Where a frame's edge leaves only a few places to compare, one of them proves nothing.
            enough = moved.sum() >= min(3, (classes == index).sum())
            if enough and moved.mean() > (_IN_SCENES if are_scenes else _IN_MAPS):
                earlier = min(first_days[theirs & changed])
                return labels.legend.names[index], moved.mean(), earlier, day
        before[new], first_days[new] = now[new], day
    return None


def _is_seen(looks: NDArray) -> NDArray[np.bool_]:
    return ~np.isnan(looks).all(axis=(1, 2))


def _choose_places(labels: Labels, grids: Sequence[Grid]) -> tuple[NDArray, dict[Grid, NDArray]]:
    """About `_PLACES` pixels of each class: the class, and row and column on each grid, or -1."""
    random, quota = np.random.default_rng(0), max(_PLACES // len(grids), 4)
    crs, places = next((grid.crs for grid in grids if grid.crs), None), []
    for grid in grids:
        found: dict[int, list[NDArray]] = {}
        for cell in labels.cells(grid, _CELL):
            classes = labels.read(grid, cell).classes
            for index in np.flatnonzero(np.bincount(classes.ravel() + 1)[1:]).tolist():
                own = np.argwhere(classes == index) + cell[:2] + 0.5
                found.setdefault(index, []).extend(random.choice(own, min(len(own), quota), False))
        for index, spread in found.items():
            rows, columns = random.permutation(spread)[:quota].T
            world = grid.georef.to_world(columns, rows, grid.crs and crs)
            places += [(index, *at) for at in zip(*world, strict=True)]
    indices, x, y = np.reshape(places, (-1, 3)).T

    def on(grid: Grid) -> NDArray:
        pixels = np.column_stack(grid.georef.to_pixels(x, y, grid.crs and crs)[::-1])
        inside = ((pixels >= 0) & (pixels < grid.shape)).all(axis=1, keepdims=True)
        return np.where(inside, pixels, -1).astype(np.intp)

    return indices.astype(np.intp), {grid: on(grid) for grid in grids}


def _patch(labels: Labels, grid: Grid, index: int, row: int, column: int) -> tuple[Window, NDArray]:
    """A window round a place, and the pixels in it that show the place's class."""
    patch = Window(row, column, row + 1, column + 1).grown(_RADIUS).intersection(grid.window)
    own = labels.read(grid, patch).classes == index
    if own.sum() < _FEWEST_PIXELS:  # a point or a line, whose own pixels are lost in speckle
        rows, columns = np.ogrid[patch.slices]
        own |= (abs(rows - row) <= 2) & (abs(columns - column) <= 2)
    return patch, own


def _look(scene: Coverage, patch: Window, own: NDArray[np.bool_], bands: Sequence[str]) -> NDArray:
    """The level in dB of some pixels of a patch, and its standard error, for each band.

    For a map, the level is the commonest class.
    """
    look = np.full((2, len(bands)), np.nan)
    if not isinstance(scene, Scene):
        mapped = scene.read(patch)[own]
        if (mapped >= 0).any():
            look[:] = np.bincount(mapped[mapped >= 0]).argmax()
        return look
    amplitude = scene.read_date(patch)[: len(scene.bands), own]
    decibels = 20 * np.log10(np.maximum(amplitude[:, np.isfinite(amplitude[0])], DARK))
    if decibels.shape[1] >= min(own.sum(), _FEWEST_PIXELS) / 2:
        low, median, high = np.percentile(decibels, [16, 50, 84], axis=1)
        # Neighbouring pixels share their speckle, so count two as one.
        error = 1.25 * (high - low) / 2 / np.sqrt(decibels.shape[1] / 2)
        look[:, [bands.index(band) for band in scene.bands]] = median, error
    return look


def _changed(before: NDArray, now: NDArray, classes: NDArray[np.intp]) -> NDArray[np.bool_]:
    """The places that moved beyond doubt, and by more than they lay or lie from another class.

    Wind brightens a lake by several dB and leaves it a lake, far from any other class. A season or
    another orbit moves every class, so a step that the other classes took too does not count.
    """
    signed = now[:, 0] - before[:, 0]
    step = np.nan_to_num(np.abs(signed))
    for index in np.unique(classes):
        own, common = classes == index, _median(signed[classes != index])
        step[own] = np.fmin(step[own], np.abs(signed[own] - common))
    doubt = np.nan_to_num(2.5 * np.hypot(now[:, 1], before[:, 1]))
    moved = (step > np.maximum(doubt, _LEAST_CHANGE)).any(axis=1)
    nearest = np.full(len(classes), np.nan)
    for levels in (before[:, 0], now[:, 0]):
        for index in np.unique(classes):
            if not np.isnan(typical := _median(levels[classes == index])).all():
                distance = np.linalg.norm(np.nan_to_num(levels - typical), axis=1)
                nearest = np.fmin(nearest, np.where(classes == index, np.nan, distance))
    return moved & ~(nearest >= np.linalg.norm(step, axis=1))


def _median(levels: NDArray) -> NDArray:
    """Of each band, over the places that were seen; NaN if none was."""
    seen = (band[~np.isnan(band)] for band in levels.T)
    return np.array([np.median(band) if band.size else np.nan for band in seen])
