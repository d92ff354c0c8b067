"""Whether the ground under undated labels looks alike on all the dates that they fall on.

A flood's polygons hold on one day, and a lake's on every day. The two are told apart at a sample
of labelled places, each seen through a small patch on every date.
"""

from collections.abc import Sequence
from datetime import date
from functools import lru_cache, partial
from typing import NamedTuple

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
_TOLERATED_IN_SCENES, _TOLERATED_IN_MAPS = 0.1, 0.2


class Difference(NamedTuple):
    """A class of which a `share` looks otherwise on one day than on an earlier one."""

    name: str
    share: float
    days: tuple[date, date]


class _Places(NamedTuple):
    """Labelled pixels of one grid."""

    grid: Grid
    classes: NDArray[np.intp]
    rows: NDArray[np.intp]
    columns: NDArray[np.intp]


def find_difference(
    labels: Labels, scenes: Sequence[Coverage], days: Sequence[date]
) -> Difference | None:
    """The first change under the labels, between the `days` of scenes or maps, that matters."""
    grids = list(dict.fromkeys(scene.grid for scene in scenes))
    if not (places := _choose_places(labels, grids)):
        return None
    classes = np.concatenate([each.classes for each in places])
    pixels = {grid: np.concatenate([_on(grid, each) for each in places]) for grid in grids}
    by_day: dict[date, list[Coverage]] = {day: [] for day in sorted(days)}
    for scene, day in zip(scenes, days, strict=True):
        by_day[day].append(scene)
    visits = [np.any([pixels[s.grid][:, 0] >= 0 for s in own], axis=0) for own in by_day.values()]
    shared = np.sum(visits, axis=0) > 1

    are_scenes = isinstance(scenes[0], Scene)
    bands = sorted({band for s in scenes if isinstance(s, Scene) for band in s.bands}) or [""]
    patch_of = lru_cache(len(classes))(partial(_patch, labels))
    # By place: the level and its standard error in each band, on the first day that shows it.
    before = np.full((len(classes), 2, len(bands)), np.nan)
    first_days = np.full(len(classes), None)
    for day, own in by_day.items():
        now = np.full_like(before, np.nan)
        for scene in own:
            found = pixels[scene.grid]
            for i in np.flatnonzero(shared & (found[:, 0] >= 0) & ~_is_seen(now)):
                now[i] = _look(scene, *patch_of(scene.grid, classes[i], *found[i].tolist()), bands)
        compared = _is_seen(now) & _is_seen(before)
        changed = _changed(before, now, classes) if are_scenes else (before != now)[:, 0, 0]
        for index in np.unique(classes[compared & changed]):
            theirs = compared & (classes == index)
            share = changed[theirs].mean()
            # Where a frame's edge leaves only a few places to compare, one of them proves nothing.
            enough = changed[theirs].sum() >= min(3, (classes == index).sum())
            if enough and share > (_TOLERATED_IN_SCENES if are_scenes else _TOLERATED_IN_MAPS):
                earlier = min(first_days[theirs & changed])
                return Difference(labels.legend.names[index], share, (earlier, day))
        new = ~_is_seen(before)
        before[new], first_days[new] = now[new], day
    return None


def _is_seen(looks: NDArray) -> NDArray[np.bool_]:
    return ~np.isnan(looks).all(axis=(1, 2))


def _choose_places(labels: Labels, grids: Sequence[Grid]) -> list[_Places]:
    """About `_PLACES` pixels of each class, spread over the grids and the labelled cells."""
    random, quota = np.random.default_rng(0), max(_PLACES // len(grids), 4)
    places = []
    for grid in grids:
        found = []
        for cell in labels.cells(grid, _CELL):
            classes = labels.read(grid, cell).classes
            for index in np.flatnonzero(np.bincount(classes.ravel() + 1)[1:]):
                own = np.flatnonzero(classes == index)
                chosen = random.choice(own, min(len(own), quota), replace=False)
                rows, columns = np.unravel_index(chosen, cell.shape)
                found += [
                    (index, *pixel)
                    for pixel in zip(rows + cell.top, columns + cell.left, strict=True)
                ]
        if found:
            table = random.permutation(np.array(found))
            kept = [table[table[:, 0] == index][:quota] for index in np.unique(table[:, 0])]
            places.append(_Places(grid, *np.concatenate(kept).T))
    return places


def _on(grid: Grid, places: _Places) -> NDArray[np.intp]:
    """The row and column of each place on a grid, or -1 for those off it."""
    columns, rows = places.columns + 0.5, places.rows + 0.5
    if grid != places.grid and grid.crs is not None and places.grid.crs is not None:
        world = places.grid.georef.to_world(columns, rows)
        columns, rows = grid.georef.to_pixels(*world, places.grid.crs)
    pixels = np.column_stack([rows, columns])
    inside = ((pixels >= 0) & (pixels < grid.shape)).all(axis=1, keepdims=True)
    return np.where(inside, pixels, -1).astype(np.intp)


def _patch(
    labels: Labels, grid: Grid, index: int, row: int, column: int
) -> tuple[Window, NDArray[np.bool_]]:
    """A window round a place, and the pixels in it that show the place's class."""
    patch = Window(row - _RADIUS, column - _RADIUS, row + _RADIUS + 1, column + _RADIUS + 1)
    patch = patch.intersection(grid.window)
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
