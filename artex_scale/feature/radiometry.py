"""What features need to know of the imagery, and how it is measured.

It is measured once, at training, and stored. Measuring each scene or tile afresh would move the
features away from what was learned.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.jit import f32, fast_log, kernel
from artex_scale.core.stage import Planes
from artex_scale.scene import Scene
from artex_scale.vision.resampling import halve

INCIDENCE = "incidence"
#: Levels are corrected to this incidence angle, in degrees.
MID_SWATH = 35.0
DB_PER_LEVEL = 20 / math.log(10)
#: How far the level of a surface changes with wind and moisture, from one scene to most others.
WEATHER = 5 / DB_PER_LEVEL
#: In co-polarised amplitude, which is -14 dB.
DARKEST_LAND = 0.2
#: The pixels to each side that make a neighbourhood, and those that a slick is set against.
RADIUS, WIDE_RADIUS = 320, 512

_FLOOR = 0.05  # of the typical amplitude
_WHITE = 2.55  # as a level; a picture then spans about as much as log amplitude does
_CO_POLAR_SLOPE, _CROSS_POLAR_SLOPE = -0.2, -0.1  # dB a degree, typical of land and of sea ice
_SPECKLE_RATIO = 1.3  # what speckle alone reaches, since neighbouring pixels share some of it


def _is_cross_polar(band: str) -> bool:
    return "HV" in band.upper() or "VH" in band.upper()


def rounded(value: float) -> float:
    """To two figures, so that one scene in other units or formats gives the same radiometry."""
    return max(float(f"{value:.2g}"), 1e-12)


@dataclass(frozen=True)
class Radiometry:
    """How a scene's bands become levels: log amplitude, or for pictures the scaled grey value."""

    bands: tuple[str, ...]
    layers: tuple[str, ...]
    #: Each band's typical amplitude, or None for pictures, which run up to `white`.
    amplitudes: tuple[float, ...] | None
    white: float = 255.0
    #: The median squared step in fine brightness within the classes, against which edges stand out.
    typical_step: float = 1.0
    #: Each band's part in edges and texture. A band of weight 0 is not used at all.
    weights: tuple[float, ...] | None = None
    #: The change in each band's level for a degree of incidence, which features take away.
    slopes: tuple[float, ...] | None = None
    #: For a series, the day of each step. Its bands are all those of each step in turn.
    steps: tuple[float, ...] = ()
    #: How the brightness far around is measured, if at all. A mean marks the front end of format 1.
    background: Literal["quantiles", "mean"] | None = None
    #: How many pixels the background looks to each side.
    radius: int = RADIUS
    #: Each band's level above which ground is of no trained class, and so is no background.
    ceilings: tuple[float, ...] | None = None
    #: How many pixels far a series' levels are averaged within its fields.
    filling: float = 0.0

    def __post_init__(self) -> None:
        weights = self.weights or (1.0,)
        of_bands = self.amplitudes, self.weights, self.slopes, self.ceilings
        sound = (
            {len(each) for each in of_bands if each is not None} <= {len(self.bands)}
            and self.radius in (RADIUS, WIDE_RADIUS)
            and 0 <= self.filling <= 32
            and min(self.typical_step, self.white, max(weights), *self.amplitudes or ()) > 0
            and min(weights) >= 0
            and len(self.bands) % (len(self.steps) or 1) == 0
            and (self.slopes is None or INCIDENCE in self.layers)
        )
        if not sound:
            raise ValueError("the radiometry does not fit its bands")

    @classmethod
    def of(cls, scene: Scene, typical: NDArray) -> Self:
        """From the typical amplitude or grey value of each of a scene's bands."""
        steps = scene.season.days if scene.season else ()
        if scene.units == "grey":  # which may run from 0 to 1, to 255 or to 65,535
            bytes_more = round(math.log(rounded(typical.mean()) / 100, 256))
            return cls(scene.bands, scene.layers, None, 255 * 256.0**bytes_more, steps=steps)
        return cls(scene.bands, scene.layers, tuple(map(rounded, typical)), steps=steps)

    @property
    def is_legacy(self) -> bool:
        """Whether brightness is filled in, and probabilities diffuse, as finely as in format 1."""
        return self.background == "mean"

    @property
    def is_windblown(self) -> NDArray[np.bool_]:
        """The bands that a used one can stand in for. Wind brightens water by several dB in a
        co-polarised band, and leaves it under the noise in a cross-polarised one.
        """
        crossed = np.array(list(map(_is_cross_polar, self.bands)))
        return ~crossed & crossed[list(self.used)].any() & bool(self.amplitudes)

    @property
    def physical_slopes(self) -> tuple[float, ...]:
        """How the levels of most surfaces change with a degree of incidence."""
        crossed = map(_is_cross_polar, self.bands)
        slopes = (_CROSS_POLAR_SLOPE if each else _CO_POLAR_SLOPE for each in crossed)
        return tuple(slope / DB_PER_LEVEL if self.amplitudes else 0.0 for slope in slopes)

    def correcting_incidence(self) -> Self:
        """With the physical slopes, if there is a layer of incidence angles."""
        return replace(self, slopes=self.physical_slopes) if INCIDENCE in self.layers else self

    def is_of_sea(self, levels: NDArray) -> bool:
        """Whether classes with these `(K, B)` amplitudes are all darker than land, and so near to
        one another that a change of wind would turn one into another.
        """
        co_polar = [b for b, name in enumerate(self.bands) if not _is_cross_polar(name)]
        if not (self.amplitudes and co_polar):
            return False
        contrast = np.linalg.norm(np.ptp(np.log(levels + 1e-12), axis=0))
        return bool(levels[:, co_polar].max() < DARKEST_LAND and contrast < 2 * WEATHER)

    def under(self, brightest: NDArray) -> Self:
        """With ceilings, from each band's level in the brightest class of any training scene."""
        ceilings = tuple((brightest + WEATHER * (1 + self.is_windblown)).round(2).tolist())
        return replace(self, ceilings=ceilings if self.amplitudes else None)

    @cached_property
    def used(self) -> dict[int, float]:
        """The weights of the bands that are used, by their indices."""
        weights = self.weights or (1.0,) * len(self.bands)
        return {band: weight for band, weight in enumerate(weights) if weight}

    def level(self, block: Planes, band: int, out: Planes) -> Planes:
        """One band's level, in `out`; 0 at nodata. The block may be any view of rows."""
        floor = _FLOOR * self.amplitudes[band] if self.amplitudes else 0
        _level(block[band], np.float32(floor), np.float32(_WHITE / self.white), out)
        if self.slopes:
            angles = block[len(self.bands) + self.layers.index(INCIDENCE)]
            _flatten(angles, np.float32(self.slopes[band]), out)
        return out


@kernel
def _level(amplitudes: NDArray, floor: np.float32, gain: np.float32, out: Planes) -> None:
    """Log amplitude, or with no floor the scaled grey value."""
    for row in range(len(out)):
        values, levels = np.ascontiguousarray(amplitudes[row]), out[row]
        for i in range(levels.size):
            level = fast_log(values[i] + floor) if floor > 0 else values[i] * gain
            levels[i] = level if values[i] == values[i] else f32(0)


@kernel
def _flatten(angles: NDArray, slope: np.float32, out: Planes) -> None:
    for row in range(len(out)):
        values, levels = np.ascontiguousarray(angles[row]), out[row]
        for i in range(levels.size):
            levels[i] -= slope * (values[i] - f32(MID_SWATH)) if values[i] == values[i] else f32(0)


def band_scatter(radiometry: Radiometry, block: Planes) -> NDArray[np.float64]:
    """`(2, B, B)` sums of products of the bands' levels, between squares of 8 pixels and within
    them. Pure speckle makes the two equal.
    """
    bands, (height, width) = range(len(radiometry.bands)), np.array(block.shape[1:]) // 8 * 8
    if not height * width:
        return np.zeros((2, len(bands), len(bands)))
    block, level = block[:, :height, :width], np.empty((height, width), np.float32)
    whole = ~np.isnan(block[0]).reshape(height // 8, 8, -1, 8).any(axis=(1, 3))
    quarters = np.array([halve(halve(radiometry.level(block, b, level))) for b in bands], float)
    quarters = np.stack([quarters[:, i::2, j::2][:, whole] for i, j in np.ndindex(2, 2)], axis=-1)
    means = quarters.mean(axis=-1)
    within = (quarters - means[..., None]).reshape(len(bands), -1)
    between = means - means.sum(axis=1, keepdims=True) / max(means.shape[1], 1)
    return np.array([between @ between.T, within @ within.T / 12])


def band_weights(scatter: NDArray, idle: Sequence[int] = ()) -> tuple[float, ...]:
    """Weigh the bands by what each adds to the others, from their summed `band_scatter`.

    Bands are taken in turn, the one with the most structure for its speckle first, and its speckle
    is regressed out of the rest. What is then left of a noisy copy has no structure, like a band of
    pure speckle. This is the minimum noise fraction transform, kept to the bands' own axes.
    The `idle` bands are never taken.
    """
    between, within = scatter
    own_noise = within.diagonal() + 1e-12
    weights, residuals = np.zeros(len(between)), np.eye(len(between))
    for _ in between:
        signal, noise = (((residuals @ each) * residuals).sum(axis=1) for each in scatter)
        ratios = np.where(weights > 0, 0, signal / (noise + 1e-3 * own_noise))
        ratios[list(idle)] = 0
        if ratios[band := ratios.argmax()] <= _SPECKLE_RATIO:
            break
        weights[band] = (1 - _SPECKLE_RATIO / ratios[band]) / math.sqrt(own_noise[band])
        shared = residuals @ within @ residuals[band] / (noise[band] + 1e-12)
        residuals = residuals - np.outer(shared, residuals[band])
    if not weights.any():  # the classes may differ in texture alone
        return (1.0,) * len(weights)
    return tuple((weights / weights.max()).round(2).tolist())
