"""Caelli's model of texture segmentation: detectors, then impletion until the network settles.

Level I is 24 edge and bar detectors (equations 1 to 6), which the paper constrains but does not
list. These are Gabor patches with one and a half cycles across the aperture's 1/e width. Each sums
to 0 and its positive lobes sum to 1, so it responds with a difference of mean grey levels.

In level II, activity spreads within each plane and between planes (equations 7 to 12). Each
iteration's weights, and the decision to stop, depend on the whole image. `settle` gathers them in
one scan for each iteration. After that the network is a local function like any other.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.errors import ArtexError
from artex_scale.core.jit import f32, fast_exp, kernel
from artex_scale.core.settings import Coupling
from artex_scale.core.stage import BlockScan, Planes, Progress, silent
from artex_scale.core.window import Window
from artex_scale.vision.filters import correlate, smooth, split_nodata, without_nodata

ORIENTATIONS = 12
#: Detector 2k is the edge, and 2k + 1 the bar, that responds to change along k × 15°.
DETECTORS = 2 * ORIENTATIONS
NAMES = tuple(f"{kind}{15 * k}" for k in range(ORIENTATIONS) for kind in ("edge", "bar"))
RADIUS = 3
#: Nodata is first filled from as far again.
HALO = 2 * RADIUS

_STEEPNESS = 0.03  # equation 5's δ
_PERIOD = 4
_OFFSETS = np.arange(-RADIUS, RADIUS + 1)
_APERTURE = np.exp(-((_OFFSETS / RADIUS) ** 2))
_APERTURE /= _APERTURE.sum()

MASS_ACTION = 0.05  # equation 8's k
_RUN = 256

SETTLED = 0.02  # equation 12's δ
MAX_ITERATIONS = 12

_LEVELS_PER_NEPER = 255 / np.log(100)  # 8 bits span 40 dB
_FLOOR = 0.05  # of the typical amplitude
_STRIP = 8  # rows that are widened to float64 at a time


def _waves(k: int) -> NDArray[np.float64]:
    """The cosine and sine down the columns, then those along the rows, within the aperture."""
    angle, phase = k * math.pi / ORIENTATIONS, math.tau / _PERIOD * _OFFSETS
    down, along = phase * math.sin(angle), phase * math.cos(angle)
    return _APERTURE * np.array([np.cos(down), np.sin(down), np.cos(along), np.sin(along)])


def _patches(k: int) -> tuple[NDArray[np.float64], float]:
    """The edge and the bar before scaling, and the share of the aperture taken from the bar."""
    cos_down, sin_down, cos_along, sin_along = _waves(k)
    edge = np.outer(cos_down, sin_along) + np.outer(sin_down, cos_along)
    bar = np.outer(cos_down, cos_along) - np.outer(sin_down, sin_along)
    return np.array([edge, bar - bar.sum() * np.outer(_APERTURE, _APERTURE)]), bar.sum()


_PATCHES, _BAR_MEANS = map(np.array, zip(*map(_patches, range(ORIENTATIONS)), strict=True))
_GAINS = 2 / np.abs(_PATCHES).sum(axis=(2, 3))

#: The d of equation 1, as (24, 7, 7).
PROFILES = (_PATCHES * _GAINS[..., None, None]).reshape(DETECTORS, *_PATCHES.shape[2:])


def activities(grey: Planes, missing: Planes | None, *, out: Planes) -> Planes:
    """The 24 planes A of equation 6, from 0 to 127, for grey levels that are 0 at nodata."""
    aperture = _APERTURE.astype(np.float32)
    if missing is not None:
        grey = np.where(missing, smooth(grey, aperture, missing=missing), grey)
    mean = correlate(grey, aperture, aperture).ravel()
    # Each detector is a sum of separable parts, which it shares with its mirror image.
    parts = np.empty((4, *grey.shape), np.float32)
    cos_sin, sin_cos, cos_cos, sin_sin = parts.reshape(4, -1)
    planes = out.reshape(ORIENTATIONS, 2, -1)
    for k in range(ORIENTATIONS // 2 + 1):
        waves = _waves(k).astype(np.float32)
        for part, (down, along) in zip(parts, [(0, 3), (1, 2), (0, 2), (1, 3)], strict=True):
            correlate(grey, waves[down], waves[along], out=part)
        edge_gain, bar_gain = _GAINS[k]
        mirrors = [(k, 1)] + [(ORIENTATIONS - k, -1)] * (0 < k < ORIENTATIONS // 2)
        for orientation, sign in mirrors:
            edge, bar = planes[orientation]
            _activate(cos_sin, sin_cos, mean, edge_gain * np.array([sign, 1, 0]), edge)
            _activate(cos_cos, sin_sin, mean, bar_gain * np.array([1, -sign, -_BAR_MEANS[k]]), bar)
    return out


@kernel
def _activate(
    first: NDArray, second: NDArray, third: NDArray, weights: NDArray, out: NDArray
) -> None:
    """Equations 4 to 6. The sigmoid is odd, so rectifying its input rectifies its output."""
    a, b, c = f32(weights[0]), f32(weights[1]), f32(weights[2])
    for i in range(out.size):
        decay = fast_exp(f32(-_STEEPNESS) * abs(a * first[i] + b * second[i] + c * third[i]))
        out[i] = f32(127) * (f32(1) - decay) / (f32(1) + decay)


@dataclass(frozen=True, eq=False)
class Iteration:
    """In each band, a plane becomes `own` × its local mean + `others` @ the planes + `offsets`."""

    own: NDArray[np.float32]  # (B, 24)
    others: NDArray[np.float32]  # (B, 24, 24)
    offsets: NDArray[np.float32]  # (B, 24)

    @classmethod
    def of(
        cls, coupling: Coupling, means: NDArray, covariances: NDArray, power: int
    ) -> "Iteration":
        """The weights for activities that have these statistics over the whole image."""
        bands = (_weights(coupling, *band, power) for band in zip(means, covariances, strict=True))
        return cls(*(np.array(part, np.float32) for part in zip(*bands, strict=True)))

    def suits(self, bands: int) -> bool:
        parts = self.own, self.offsets, self.others
        shapes = [(bands, DETECTORS)] * 2 + [(bands, DETECTORS, DETECTORS)]
        return [p.shape for p in parts] == shapes and all(np.isfinite(p).all() for p in parts)

    def apply(
        self, band: int, planes: Planes, window: int, missing: Planes | None, *, out: Planes
    ) -> None:
        """Equations 7 and 11, for planes that are 0 at nodata. It reaches `window // 2` pixels."""
        smooth(planes, np.full(window, 1 / window, np.float32), missing=missing, out=out)
        if self.others[band].any():
            weights = self.own[band], self.others[band], self.offsets[band]
            _couple(planes.reshape(DETECTORS, -1), *weights, out.reshape(DETECTORS, -1))


def _weights(
    coupling: Coupling, means: NDArray, covariance: NDArray, power: int
) -> tuple[NDArray, NDArray, NDArray]:
    own, others, offsets = np.ones(DETECTORS), np.zeros((DETECTORS, DETECTORS)), np.zeros(DETECTORS)
    if coupling == "mass-action":  # equations 8 and 9
        orientation = np.arange(DETECTORS) // 2
        paired = orientation[:, None] == orientation
        others = np.where(paired, MASS_ACTION, -MASS_ACTION / (DETECTORS - 2))
        np.fill_diagonal(others, 0)
    elif coupling == "adaptive":  # equations 10 and 11: plane j predicts plane i by regression
        strengths = associativity(covariance, power)
        own = 1 / strengths.sum(axis=1)
        np.fill_diagonal(strengths, 0)
        slopes = covariance / _variances(covariance)
        others = own[:, None] * strengths * slopes
        offsets = own * (strengths * (means[:, None] - slopes * means)).sum(axis=1)
    return own, others, offsets


def associativity(covariance: NDArray, power: int) -> NDArray[np.float64]:
    """The r^p of equation 10, with ones on the diagonal."""
    deviations = np.sqrt(_variances(covariance))
    strengths = (covariance / np.outer(deviations, deviations)) ** power
    np.fill_diagonal(strengths, 1)
    return strengths


def _variances(covariance: NDArray) -> NDArray[np.float64]:
    """A plane that is flat but for rounding errors correlates with nothing."""
    return np.maximum(covariance.diagonal(), 1e-6)


@kernel
def total_change(before: Planes, after: Planes) -> float:
    """Equation 12's sum, of sizes. An activity below one level of the 8-bit range counts as one."""
    columns = np.zeros(before.shape[2])
    for plane in range(len(before)):
        for row in range(before.shape[1]):
            old, new = before[plane, row], after[plane, row]
            for i in range(columns.size):
                columns[i] += abs(new[i] - old[i]) / max(abs(old[i]), f32(1))
    return columns.sum()


@kernel
def _couple(planes: NDArray, own: NDArray, others: NDArray, offsets: NDArray, out: NDArray) -> None:
    run, total = np.zeros((DETECTORS, _RUN), np.float32), np.zeros(_RUN, np.float32)
    for start in range(0, planes.shape[1], _RUN):
        for j in range(DETECTORS):
            source = planes[j, start : start + _RUN]
            for p in range(source.size):
                run[j, p] = source[p]
        for i in range(DETECTORS):
            for p in range(_RUN):
                value = offsets[i]
                for j in range(DETECTORS):
                    value += others[i, j] * run[j, p]
                total[p] = value
            target, weight = out[i, start : start + _RUN], own[i]
            for p in range(target.size):
                target[p] = weight * target[p] + total[p]


@dataclass(frozen=True, eq=False)
class Network:
    """The 24 activities of each band after the `iterations`.

    Radar becomes grey levels by a logarithm, with a floor set by the bands' typical `amplitudes`.
    Pictures have none, and run up to `white`. `window` is the side of equation 7's average, and
    `power` equation 10's p.
    """

    bands: int
    amplitudes: tuple[float, ...] | None = None
    coupling: Coupling = "adaptive"
    window: int = 7
    power: int = 8
    iterations: tuple[Iteration, ...] = ()
    white: float = 255.0

    def __post_init__(self) -> None:
        if self.window not in range(3, 64, 2) or self.power not in range(0, 65, 2):
            raise ArtexError("Give an odd window from 3 to 63, and an even power from 0 to 64.")
        amplitudes = (1.0,) * self.bands if self.amplitudes is None else self.amplitudes
        suited = all(iteration.suits(self.bands) for iteration in self.iterations)
        if not (suited and len(amplitudes) == self.bands and min(self.white, *amplitudes) > 0):
            raise ValueError("the network does not fit its bands")

    @property
    def halo(self) -> int:
        return HALO + len(self.iterations) * (self.window // 2)

    @property
    def bytes_per_pixel(self) -> int:
        return 4 * (DETECTORS * (self.bands + 1) + 2 * self.bands + 8)

    def __call__(self, block: Planes) -> Planes:
        """`(24 × bands, h, w)` activities from the first planes of a block. NaN is nodata."""
        bands, missing = split_nodata(block[: self.bands])
        features = np.empty((self.bands, DETECTORS, *bands.shape[1:]), np.float32)
        spare = np.empty_like(features[0])
        for band, out in enumerate(features):
            self._iterate(bands, band, missing, out, spare)
        if missing is not None:
            np.copyto(features, np.nan, where=missing > 0)
        return features.reshape(-1, *bands.shape[1:])

    def profiles(self) -> NDArray[np.float64]:
        """What each detector has become, as `(bands, 24, 7, 7)`: its mixture of the first ones."""
        mixtures = np.tile(np.eye(DETECTORS), (self.bands, 1, 1))
        for iteration in self.iterations:
            mixtures = (iteration.own[..., None] * np.eye(DETECTORS) + iteration.others) @ mixtures
        return np.tensordot(mixtures, PROFILES, 1)

    def moments(self, block: Planes, keep: Window) -> "Moments":
        """Sums over `keep` of the activities, and of how much the last iteration changed them."""
        bands, missing = split_nodata(block[: self.bands])
        now, before = np.empty((2, DETECTORS, *bands.shape[1:]), np.float32)
        sums = np.zeros((self.bands, DETECTORS))
        products = np.zeros((self.bands, DETECTORS, DETECTORS))
        change = 0.0
        for band in range(self.bands):
            self._iterate(bands, band, missing, now, before)
            for top in range(keep.top, keep.bottom, _STRIP):
                strip = keep._replace(top=top, bottom=min(top + _STRIP, keep.bottom)).slices
                values = now[:, *strip].astype(float).reshape(DETECTORS, -1)
                sums[band] += values.sum(axis=1)
                products[band] += values @ values.T
                if self.iterations:
                    change += total_change(before[:, *strip].copy(), now[:, *strip].copy())
        lost = 0 if missing is None else int(np.count_nonzero(missing[keep.slices]))
        return Moments(keep.size - lost, sums, products, change)

    def _iterate(
        self, bands: Planes, band: int, missing: Planes | None, last: Planes, other: Planes
    ) -> None:
        """Leave one band's final activities in `last`, and those of a step earlier in `other`."""
        grey = bands[band]
        if self.amplitudes:
            floor = np.float32(_FLOOR * self.amplitudes[band])
            grey = np.log1p(grey / floor) * np.float32(_LEVELS_PER_NEPER)
        elif self.white != 255:
            grey = grey * np.float32(255 / self.white)
        now, following = (other, last) if len(self.iterations) % 2 else (last, other)
        without_nodata(activities(grey, missing, out=now), missing)
        for iteration in self.iterations:
            iteration.apply(band, now, self.window, missing, out=following)
            now, following = without_nodata(following, missing), now


@dataclass(frozen=True)
class Moments:
    pixels: int
    sums: NDArray[np.float64]
    products: NDArray[np.float64]
    change: float

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )


@dataclass(frozen=True)
class Equilibrium:
    """A settled network, equation 12's measure after each iteration, and for each band the
    eigenvalues of the final r^p, largest first (Figure 2)."""

    network: Network
    changes: tuple[float, ...]
    eigenvalues: NDArray[np.float64]


def settle(
    network: Network, scans: Sequence[BlockScan], progress: Progress = silent
) -> Equilibrium:
    """Iterate on the scanned scenes, as one image, until equation 12 or `MAX_ITERATIONS`."""
    changes: list[float] = []
    while True:
        moments = reduce(
            add,
            (part for scan in scans for part in scan(network.moments, halo=network.halo)),
        )
        pixels = max(moments.pixels, 1)
        means = moments.sums / pixels
        covariances = moments.products / pixels - means[:, :, None] * means[:, None, :]
        if network.iterations:
            changes.append(moments.change / (pixels * means.size))
            if changes[-1] <= SETTLED or len(changes) == MAX_ITERATIONS:
                break
        progress("Impletion", len(changes), MAX_ITERATIONS)
        iteration = Iteration.of(network.coupling, means, covariances, network.power)
        network = replace(network, iterations=(*network.iterations, iteration))
    progress("Impletion", len(changes), len(changes))
    strengths = [associativity(covariance, network.power) for covariance in covariances]
    eigenvalues = np.linalg.eigvalsh(strengths)[:, ::-1].astype(np.float64, order="C")
    return Equilibrium(network, tuple(changes), eigenvalues)
