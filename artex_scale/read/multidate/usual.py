"""The usual state of the ground, and how each scene moves it on.

A pixel's usual level is a running mean of its amplitude. A pass that departs from it is held out,
so that a flood or a damaged scene teaches nothing. Only a departure that lasts becomes usual.

A state is `(bands + 1, rows, columns)` of 16 bits: each band's level, and then a count. The count's
high byte is the *support*, the number of passes that agreed, which is 0 where nothing is known. Its
low byte is the *streak* of passes that have departed since, which is negative if they were darker.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.jit import f32, inline, kernel
from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.geo.grid import Grid
from artex_scale.geo.resample import extent_on
from artex_scale.read.formats.rasters import Raster
from artex_scale.read.multidate.composite import STRIP, Placed, resampled_planes

State = NDArray[np.uint16]

#: Departures are judged on squares of this side, whose speckle is about 0.5 dB.
_CELL = 4
#: A departure is 4 dB in the mean of the bands. A single pixel must darken by 8 dB.
_DEPARTURE = 10 ** (4 / 20)
#: The passes that the running mean remembers.
_MEMORY = 6
#: The most passes that a departure is held out for, which is a year at one in six days.
LONGEST_HOLD = 60


@dataclass(frozen=True)
class KeptState:
    """A state in a file, as seen from `grid`."""

    planes: tuple[Raster, ...]
    grid: Grid
    extent: Window

    @classmethod
    def on(cls, grid: Grid, planes: Sequence[Raster]) -> "KeptState":
        return cls(tuple(planes), grid, extent_on(grid, planes[0].grid))

    def read(self, window: Window) -> State:
        blank = np.zeros(len(self.planes), np.uint16)
        return resampled_planes(self._read, self.planes[0].grid, self.grid, window, blank)

    def _read(self, window: Window) -> State:
        state = np.empty((len(self.planes), *window.shape), np.uint16)
        self.planes[0].channel.pixels.read(range(len(state)), window, state)
        return state


@dataclass(frozen=True)
class History:
    """What is known of a track: the first of `kept` that has a pixel, moved on by each of `days`.

    Of the scenes of one day, the first that shows a pixel counts.
    """

    kept: tuple[KeptState, ...] = ()
    days: tuple[tuple[Placed, ...], ...] = ()

    def state(self, bands: int, window: Window) -> State:
        cells = window.aligned(_CELL)
        near = [kept for kept in self.kept if cells.intersection(kept.extent).size]
        state = near[0].read(cells) if near else np.zeros((bands + 1, *cells.shape), np.uint16)
        for kept in near[1:]:
            if not state[-1].all():
                _fill_in(state, kept.read(cells))
        for scenes in self.days:
            seen = None
            for scene in (scene for scene in scenes if scene.touches(cells)):
                own = scene.read(cells)
                seen = own if seen is None else np.where(np.isnan(seen), own, seen)
            if seen is not None:
                _advance(state, seen)
        return np.ascontiguousarray(state[:, *window.relative_to(cells).slices])


@dataclass(frozen=True)
class UsualLevels:
    """The `Pixels` of each band's usual amplitude, from the first history that knows the pixel."""

    histories: tuple[History, ...]
    bands: int

    def read(self, indexes: Sequence[int], window: Window, out: NDArray) -> None:
        out[:] = np.nan
        for strip in window.strips(STRIP):
            top = strip.top - window.top
            for history in self.histories:
                if not _decode(history.state(self.bands, strip), np.array(indexes), top, out):
                    break


@dataclass(frozen=True)
class StatePlanes:
    """The `Pixels` of a history's state, for it to be kept."""

    history: History
    bands: int

    def read(self, indexes: Sequence[int], window: Window, out: NDArray) -> None:
        out[:] = self.history.state(self.bands, window)[list(indexes)]


@inline
def _level(stored: np.uint16) -> np.float32:
    """A level is stored as a float32 without its sign and its last 15 bits."""
    return np.int32(np.int32(stored) << 15).view(np.float32)


@kernel
def _decode(state: State, bands: NDArray, top: int, out: Planes) -> bool:
    """Put the known levels where `out` is NaN, from its row `top` on. True if some still is."""
    lacking = np.int32(0)
    for plane, band in enumerate(bands):
        for row in range(state.shape[1]):
            levels, counts, line = state[band, row], state[-1, row], out[plane, top + row]
            for i in range(line.size):
                level = _level(levels[i]) if counts[i] else f32(np.nan)
                line[i] = level if line[i] != line[i] else line[i]
                lacking |= np.int32(line[i] != line[i])
    return bool(lacking)


@kernel
def _fill_in(state: State, other: State) -> None:
    for row in range(state.shape[1]):
        counts = state[-1, row]
        for plane in range(len(state)):
            ours, theirs = state[plane, row], other[plane, row]
            for i in range(ours.size):
                ours[i] = ours[i] if counts[i] else theirs[i]


@kernel
def _advance(state: State, seen: Planes) -> None:
    """Move a state of whole cells on by one pass, which is NaN where it shows nothing."""
    bands, height, width = seen.shape
    limit = f32(_DEPARTURE**bands)
    ratios, own, weights = np.empty((3, width), np.float32)
    for top in range(0, height, _CELL):
        _compare_cells(state, seen, top, ratios)
        for row in range(top, top + _CELL):
            own[:] = 1
            for band in range(bands):
                levels, values = state[band, row], seen[band, row]
                for i in range(width):
                    own[i] *= values[i] / _level(levels[i])
            counts, values = state[bands, row], seen[0, row]
            for i in range(width):
                support, streak = int(counts[i] >> 8), int(np.int8(counts[i] & 255))
                # The edge of a flood fills only part of its cell.
                darker = (ratios[i] * limit < 1) | ((own[i] * limit * limit < 1) & (support > 2))
                brighter = (ratios[i] > limit) & (not darker)
                streak = min(streak, 0) - 1 if darker else max(streak, 0) + 1 if brighter else 0
                # Water darkens the ground for months. What brightens it need only outlast the rest.
                hold = min(3 * support * support if darker else support, LONGEST_HOLD)
                is_new = (support == 0) | (abs(streak) > hold)
                support = 1 if is_new else min(support + (streak == 0), LONGEST_HOLD)
                streak = 0 if is_new else streak
                is_seen = values[i] == values[i]
                weights[i] = f32(1) / f32(min(support, _MEMORY)) if is_seen & (streak == 0) else 0
                counts[i] = (support << 8) | (streak & 255) if is_seen else counts[i]
            for band in range(bands):
                levels, values = state[band, row], seen[band, row]
                for i in range(width):
                    level = (f32(1) - weights[i]) * _level(levels[i]) + weights[i] * values[i]
                    rounded = (f32(max(level, f32(0))).view(np.int32) + (1 << 14)) >> 15
                    levels[i] = rounded if weights[i] else levels[i]


@kernel
def _compare_cells(state: State, seen: Planes, top: int, ratios: NDArray) -> None:
    """For each column, the product over the bands of its cell's mean ÷ its usual mean."""
    now, usual = np.empty((2, ratios.size), np.float32)
    ratios[:] = 1
    for band in range(len(seen)):
        now[:] = usual[:] = 0
        for row in range(top, top + _CELL):
            levels, counts, values = state[band, row], state[-1, row], seen[band, row]
            for i in range(ratios.size):
                is_known = (values[i] == values[i]) & (counts[i] != 0)
                now[i] += values[i] if is_known else f32(0)
                usual[i] += _level(levels[i]) if is_known else f32(0)
        for left in range(0, ratios.size, _CELL):
            above = below = f32(0)
            for i in range(left, left + _CELL):
                above, below = above + now[i], below + usual[i]
            for i in range(left, left + _CELL):
                ratios[i] *= above / below
