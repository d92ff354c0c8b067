"""ARTEX's front end as published: Grossberg and Williamson (1999), appendices I and II."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.errors import ArtexError
from artex_scale.core.jit import f32, kernel
from artex_scale.core.settings import SCALES
from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.vision.diffusion import Diffusion, Gates
from artex_scale.vision.filters import (
    Taps,
    correlate,
    gaussian,
    smooth,
    split_nodata,
    without_nodata,
)

RESOLUTIONS = (1, 8, 16, 32, 64)
BOUNDARY_SCALE = 4  # the paper's "third scale"
BETA = 0.5
ZETA = 0.1
DELTA = 10.0
EPSILON = 100.0
LAMBDA = 0.05

# Enough to bring every pixel of h within 2% of a standard deviation of the equilibrium.
_FILLING_IN = Diffusion(LAMBDA, DELTA, sweeps=128)
# Enough to end nearer to the equilibrium than the paper's 250 plain iterations do.
PROBABILITY_DIFFUSION = Diffusion(LAMBDA, DELTA, sweeps=40)

#: Orientation k responds to change along k × 45°, turning from rightwards to downwards.
ORIENTATIONS = 4

FREQUENCY = 0.75 * math.pi  # radians for each σ, in equation 4


def _taps(sigma: float) -> Taps:
    return gaussian(sigma, truncate=3.5)


def _radius(sigma: float) -> int:
    return len(_taps(sigma)) // 2


class Stages(NamedTuple):
    """One band at the boundary scale, as in Figure 7."""

    contrast: Planes  # a, stage 1
    pooled: Planes  # d, stage 4
    boundaries: Planes  # g, stage 8


@dataclass(frozen=True)
class FrontEnd:
    """Four orientations at each of the `scales`, then filled-in brightness, for every band.

    `alpha` is equation 1's, in the bands' units. `invariant` applies equation 7. A `resolution`
    above 1 blurs the features enough to keep one pixel in that many along each axis (section 6.1).
    """

    alpha: float
    invariant: bool
    scales: tuple[int, ...] = SCALES
    brightness: bool = True
    resolution: int = 1

    def __post_init__(self) -> None:
        if self.resolution not in RESOLUTIONS:
            raise ArtexError(f"The resolution is {self.resolution}: choose among {RESOLUTIONS}.")
        if not 0 < self.alpha < math.inf:
            raise ArtexError(f"Alpha is {self.alpha}: give a positive amplitude.")

    @property
    def diffusion(self) -> Diffusion:
        """Equation 23, for the class probabilities."""
        return PROBABILITY_DIFFUSION

    @property
    def halo(self) -> int:
        """How far the features and the gates look."""
        gates = 3 * _radius(BOUNDARY_SCALE) + 1
        textures = map(self._texture_reach, self.scales)
        return max([*textures, gates + self._filling_reach * self.brightness])

    def _texture_reach(self, scale: int) -> int:
        return 2 * _radius(scale) + _radius(max(scale, self._blur))

    @property
    def _filling_reach(self) -> int:
        return _FILLING_IN.sweeps + (_radius(self._blur) if self._blur else 0)

    @property
    def _blur(self) -> float:
        """The net σ of a pyramid that blurs with σ = 1 and halves until it has this resolution."""
        return math.sqrt((self.resolution**2 - 1) / 3)

    def __call__(self, bands: Planes, window: Window | None = None) -> tuple[Planes, Gates]:
        """Features `(F, h, w)` in the equations' units, from `(B, h, w)` amplitudes.

        NaN is nodata in both. Each band fills in within its own boundaries, and the gates that
        are returned come from the bands' mean boundary strength. Given a `window`, both cover only
        that, and each stage works only as far round it as it must.
        """
        bands, missing = split_nodata(bands)
        window = window or Window.whole(bands.shape)
        n_planes = len(self.scales) * ORIENTATIONS + self.brightness
        features = np.empty((len(bands), n_planes, *window.shape), np.float32)
        # One pixel more, since a gate lies between two.
        rimmed = _around(window, 1, bands.shape)
        boundaries = np.zeros(rimmed.shape, np.float32)
        for band, planes in zip(bands, features, strict=True):
            boundaries += self._fill(planes, band, missing, window)[rimmed.slices]
        if missing is not None:
            np.copyto(features, np.nan, where=missing[window.slices] > 0)
        boundaries /= len(bands)
        gates = boundary_gates(boundaries, missing=_cut(missing, rimmed))
        east, south = (gate[window.relative_to(rimmed).slices].copy() for gate in gates)
        return features.reshape(-1, *window.shape), Gates(east, south)

    def stages(self, band: Planes, missing: Planes | None = None) -> Stages:
        contrast, oriented = self._filter(band, missing, BOUNDARY_SCALE)
        pooled = smooth(oriented, _taps(BOUNDARY_SCALE), missing=missing)
        return Stages(contrast, pooled, boundary_strength(oriented, pooled))

    def _fill(self, planes: Planes, band: Planes, missing: Planes | None, window: Window) -> Planes:
        """Put a band's features within `window` into `planes`, and return all its boundaries."""
        contrast, pooled, boundaries = self.stages(band, missing)
        for i, scale in enumerate(self.scales):
            textures = planes[i * ORIENTATIONS : (i + 1) * ORIENTATIONS]
            if scale == BOUNDARY_SCALE >= self._blur:
                textures[:] = pooled[:, *window.slices]
            else:
                textures[:] = self._texture(band, missing, scale, window)
            if self.invariant:
                shift_strongest_first(textures)
        del pooled
        if self.brightness:
            planes[-1] = self._filled_in(contrast, boundaries, missing, window)
        return boundaries

    def _filter(self, band: Planes, missing: Planes | None, scale: int) -> tuple[Planes, Planes]:
        """Stages 1 to 3: a, and c with nodata set to 0 for pooling."""
        contrast = shunting_contrast(band, _taps(scale), alpha=self.alpha, missing=missing)
        oriented = np.empty((ORIENTATIONS, *band.shape), np.float32)
        oriented_contrast(contrast, _taps(scale), scale, out=oriented)
        return contrast, without_nodata(oriented, missing)

    def _texture(self, band: Planes, missing: Planes | None, scale: int, window: Window) -> Planes:
        """Stages 1 to 4. Gaussians compose, so equation 6 also does a low resolution's blurring."""
        part = _around(window, self._texture_reach(scale), band.shape)
        missing = _cut(missing, part)
        _, oriented = self._filter(band[part.slices].copy(), missing, scale)
        pooled = smooth(oriented, _taps(max(scale, self._blur)), missing=missing)
        return pooled[:, *window.relative_to(part).slices]

    def _filled_in(
        self, contrast: Planes, boundaries: Planes, missing: Planes | None, window: Window
    ) -> Planes:
        """Stage 9: the h of equation 12."""
        part = _around(window, self._filling_reach, contrast.shape)
        missing = _cut(missing, part)
        gates = boundary_gates(boundaries[part.slices].copy(), missing=missing)
        filled = _FILLING_IN(contrast[part.slices] / np.float32(LAMBDA), gates)
        if self._blur:
            filled = smooth(without_nodata(filled, missing), _taps(self._blur), missing=missing)
        return filled[window.relative_to(part).slices]


def _around(window: Window, halo: int, shape: tuple[int, ...]) -> Window:
    return window.grown(halo).intersection(Window.whole(shape))


def _cut(missing: Planes | None, window: Window) -> Planes | None:
    return None if missing is None else missing[window.slices].copy()


def shunting_contrast(
    image: Planes, surround: NDArray, *, alpha: float, missing: Planes | None = None
) -> Planes:
    """The a of equation 1, for a plane that is 0 where `missing` is 1. It reaches as far as the
    Gaussian taps of the `surround`.

    A nodata pixel is taken to equal its surround, so later filters find no edge there.
    """
    contrast = smooth(image, surround, missing=missing)
    centre = image if missing is None else np.where(missing, contrast, image)
    _shunt(centre.ravel(), contrast.ravel(), f32(alpha))
    return contrast


@kernel
def _shunt(centre: NDArray, surround: NDArray, alpha: np.float32) -> None:
    for i in range(centre.size):
        difference = centre[i] - surround[i] - alpha * f32(BETA)
        surround[i] = difference / (alpha + centre[i] + surround[i])


def oriented_contrast(image: Planes, envelope: NDArray, sigma: float, *, out: Planes) -> Planes:
    """The c of equation 5: the size of each odd Gabor filter's response to a finite plane.

    `envelope` holds the taps of a Gaussian of width `sigma`, and sets the reach.
    """
    phase = FREQUENCY / sigma * (np.arange(len(envelope)) - len(envelope) // 2)
    odd, odd_45, even_45 = (
        (envelope * wave).astype(np.float32)
        for wave in (np.sin(phase), np.sin(phase * math.sqrt(0.5)), np.cos(phase * math.sqrt(0.5)))
    )
    correlate(image, envelope, odd, out=out[0])
    correlate(image, odd, envelope, out=out[2])
    # sin(x ± y) = sin x cos y ± cos x sin y, so two separable filters give both diagonals.
    correlate(image, even_45, odd_45, out=out[1])
    correlate(image, odd_45, even_45, out=out[3])
    _rectify(*out.reshape(ORIENTATIONS, -1))
    return out


@kernel
def _rectify(across: NDArray, sine_cosine: NDArray, down: NDArray, cosine_sine: NDArray) -> None:
    for i in range(across.size):
        first, second = sine_cosine[i], cosine_sine[i]
        across[i], down[i] = abs(across[i]), abs(down[i])
        sine_cosine[i], cosine_sine[i] = abs(first + second), abs(first - second)


def shift_strongest_first(orientations: Planes) -> None:
    """Equation 7, in place: rotate each pixel's four responses until the largest leads."""
    _shift(*orientations.reshape(ORIENTATIONS, -1))


@kernel
def _shift(k0: NDArray, k1: NDArray, k2: NDArray, k3: NDArray) -> None:
    for i in range(k0.size):
        a, b, c, d = k0[i], k1[i], k2[i], k3[i]
        if max(c, d) > max(a, b):
            a, b, c, d = c, d, a, b
        if b > a:
            a, b, c, d = b, c, d, a
        k0[i], k1[i], k2[i], k3[i] = a, b, c, d


def boundary_strength(oriented: Planes, pooled: Planes) -> Planes:
    """The g of equation 9, from each orientation's c and d."""
    strength = np.zeros(oriented.shape[1:], np.float32)
    for c, d in zip(oriented, pooled, strict=True):
        _add_competition(c.ravel(), d.ravel(), strength.ravel())
    return strength


@kernel
def _add_competition(c: NDArray, d: NDArray, strength: NDArray) -> None:
    for i in range(strength.size):
        strength[i] += max(c[i] - d[i], f32(0)) / (f32(ZETA) + c[i] + d[i])


def boundary_gates(strength: Planes, *, missing: Planes | None = None) -> Gates:
    """The permeabilities of equations 11 and 24. Nodata is an infinitely strong boundary."""
    flat = (strength if missing is None else np.where(missing, f32(np.inf), strength)).ravel()
    gates = Gates(np.zeros_like(strength), np.zeros_like(strength))
    for gate, neighbour in zip(gates, (1, strength.shape[1]), strict=True):
        _permeability(flat, flat[neighbour:], gate.ravel())
    gates.east[:, -1] = 0  # flattening paired it with the start of the next row
    return gates


@kernel
def _permeability(here: NDArray, there: NDArray, gate: NDArray) -> None:
    for i in range(there.size):
        gate[i] = f32(DELTA) / (f32(1) + f32(EPSILON) * (here[i] + there[i]))
