"""What the guesses about a scene go by: a bounded, fixed sample, the options and the model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.read.formats.arrays import prefetch
from artex_scale.read.scene_options import SceneOptions
from artex_scale.scene import Channel, Guess, Scene, read_channels
from artex_scale.scene.expectation import Expectation
from artex_scale.scene.fill import USUAL_FILL
from artex_scale.scene.units import DARK, as_stored, to_amplitude

_PATCH = 64
_ENOUGH = 2000
_CHIP = 512 * 512  # so small that one read costs less than several


@dataclass(frozen=True)
class Case:
    """One scene, with what the user said of it, what the model expects, and the guesses so far."""

    source: str
    expects: Expectation | None
    options: SceneOptions = field(default_factory=SceneOptions)
    guesses: list[Guess] = field(default_factory=list)

    def guess(self, finding: str, reason: str) -> None:
        if (guess := Guess(finding, reason)) not in self.guesses:
            self.guesses.append(guess)


def sample(channels: Sequence[Channel], area: Window, *, widen: bool = True) -> Planes:
    """Stored values of patches, one below another: an even spread, and then the four corners.

    The spread is made denser if it finds only fill.
    """
    shape, (height, width) = area.shape, (min(length, _PATCH) for length in area.shape)
    chip = _read(channels, [area]) if area.size <= _CHIP else None
    corners = dict.fromkeys(product((0, shape[0] - height), (0, shape[1] - width)))
    for across in (3, 12) if widen else (3,):
        spread = product(_starts(shape[0], across), _starts(shape[1], across))
        starts = ((area.top + y, area.left + x) for y, x in (*spread, *corners))
        patches = [Window(y, x, y + height, x + width) for y, x in starts]
        if chip is None:
            stored = _read(channels, patches)
        else:
            stored = np.hstack([chip[:, *patch.relative_to(area).slices] for patch in patches])
        first = stored[0]
        varies = _holds_data(first, channels[0])[:, 1:] & (first[:, 1:] != first[:, :-1])
        if np.count_nonzero(varies) >= _ENOUGH or max(shape) <= across * _PATCH:
            break
    return stored


def sample_of(scene: Scene, channels: Sequence[Channel]) -> Planes:
    """A `sample` of a scene, or of just the area of one whose DEM may cover no more."""
    return sample(channels, scene.area if scene.correction.on_reading else scene.grid.window)


def _read(channels: Sequence[Channel], windows: Sequence[Window]) -> Planes:
    prefetch(channels, windows)
    return np.hstack([read_channels(channels, window) for window in windows])


def _starts(length: int, count: int) -> list[int]:
    """Where patches start along a side, so that each lies in one block of a tiled file."""
    starts = (int(length * (i + 0.5) / count) // _PATCH * _PATCH for i in range(count))
    return sorted({max(min(start, length - _PATCH), 0) for start in starts})


def _holds_data(stored: Planes, channel: Channel) -> NDArray[np.bool_]:
    return (np.abs(stored) < 1e19) & (stored != 0) & (stored != as_stored(channel.nodata))


@dataclass(frozen=True)
class Sampled:
    """A channel and its sample. The figures leave out nodata, zeros and fill, and may be NaN."""

    channel: Channel
    stored: Planes
    #: True values, in rising order.
    ordered: NDArray[np.float64]
    #: The median difference between true values that lie side by side.
    step: float
    #: Whether neighbours mostly differ, as in all real radar, so that a constant patch stands out.
    vary: bool
    #: Whether all the stored values are whole numbers.
    are_whole: bool
    #: The stored values, such as a border's and a floor's, that fill whole stretches.
    constants: tuple[float, ...]

    @classmethod
    def of(cls, channel: Channel, stored: Planes) -> "Sampled":
        for rows in (stored[::12], stored):
            usable = _holds_data(rows, channel)
            if np.abs(rows[usable]).max(initial=0) >= 99:
                usable &= ~np.isin(rows, np.array(USUAL_FILL, np.float32))
            if np.count_nonzero(usable) >= _ENOUGH:
                break
        for constant in (constants := _constants(rows, usable)):
            usable &= rows != constant
        pairs, kept = usable[:, 1:] & usable[:, :-1], rows[usable]
        steps = np.sort(np.abs(rows[:, 1:][pairs] - rows[:, :-1][pairs]))
        return cls(
            channel,
            stored,
            np.sort(kept.astype(np.float64) * channel.scale + channel.offset),
            _quantile(steps, 0.5) * abs(channel.scale),
            vary=_quantile(steps, 0.7) != 0,
            are_whole=bool(kept.size) and not (kept % 1).any(),
            constants=constants,
        )

    @property
    def median(self) -> float:
        return self.quantile(0.5)

    def quantile(self, share: float) -> float:
        return _quantile(self.ordered, share)

    def is_mottled(self, value: float) -> bool:
        """Whether some pixel holds this stored value and no neighbour does, or the reverse."""
        held = self.stored == value
        sides = held[:-2, 1:-1], held[2:, 1:-1], held[1:-1, :-2], held[1:-1, 2:]
        return bool(np.all([side != held[1:-1, 1:-1] for side in sides], axis=0).any())

    def borders(self, value: float, length: int) -> bool:
        """Whether a stored value runs straight for `length` pixels in a corner's patch."""
        held = self.stored[-4 * _PATCH :] == value
        sides = (side for side in (0, 1) if held.shape[side] >= length)
        return any(sliding_window_view(held, length, side).all(axis=2).any() for side in sides)

    @cached_property
    def decibels(self) -> Planes:
        """Of every pixel of a band that has its units. Any with no return is -inf."""
        band, planes = self.channel, self.stored.copy()
        to_amplitude(planes, band.units, scale=band.scale, offset=band.offset, nodata=band.nodata)
        with np.errstate(divide="ignore"):
            return 20 * np.log10(np.where(planes <= DARK, 0, planes))


def _quantile(ordered: NDArray, share: float) -> float:
    return float(ordered[int(share * (len(ordered) - 1))]) if len(ordered) else np.nan


def _constants(rows: Planes, usable: NDArray[np.bool_]) -> tuple[float, ...]:
    pairs = usable[:, 1:] & usable[:, :-1]
    repeats = rows[:, 1:][pairs & (rows[:, 1:] == rows[:, :-1])]
    if not 8 <= repeats.size <= np.count_nonzero(pairs) - 100:
        return ()
    values, counts = np.unique(repeats, return_counts=True)
    commonest = ((float(values[i]), counts[i]) for i in np.argsort(-counts, kind="stable")[:3])
    return tuple(v for v, count in commonest if count >= max(8, 0.6 * np.count_nonzero(rows == v)))
