"""ARTEX's features as published: Grossberg and Williamson (1999), appendices I and II."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from artex_scale.errors import ArtexError
from artex_scale.stages import Planes
from artex_scale.vision.boundaries import DELTA, boundary_gates, boundary_strength
from artex_scale.vision.contrast import shunting_contrast
from artex_scale.vision.diffusion import Diffusion, Gates
from artex_scale.vision.filters import Taps, gaussian, smooth
from artex_scale.vision.gabor import ORIENTATIONS, oriented_contrast, shift_strongest_first

SCALES = (1, 2, 4, 8)
RESOLUTIONS = (1, 8, 16, 32, 64)
BOUNDARY_SCALE = 4  # the paper's "third scale"
LAMBDA = 0.05

# These schedules and taps keep every pixel within 2% of a plane's standard deviation of the
# equations.
_FILLING_IN = Diffusion(LAMBDA, DELTA, sweeps=128)
_PROBABILITY_DIFFUSION = Diffusion(LAMBDA, DELTA, sweeps=80)


def _taps(sigma: float) -> Taps:
    return gaussian(sigma, truncate=3.5)


def _radius(sigma: float) -> int:
    return len(_taps(sigma)) // 2


class Stages(NamedTuple):
    """What Figure 7 shows of one band, all at the boundary scale."""

    contrast: Planes  # a, stage 1
    oriented: Planes  # c, stage 3
    pooled: Planes  # d, stage 4
    boundaries: Planes  # g, stage 8


@dataclass(frozen=True)
class PaperFeatures:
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
        object.__setattr__(self, "scales", tuple(sorted(set(self.scales))))
        if not set(self.scales) <= set(SCALES):
            raise ArtexError(f"The scales {self.scales} are not ARTEX's: choose among {SCALES}.")
        if not self.scales and not self.brightness:
            raise ArtexError("No features are left: keep brightness or at least one scale.")
        if self.resolution not in RESOLUTIONS:
            raise ArtexError(f"The resolution is {self.resolution}: choose among {RESOLUTIONS}.")
        if not 0 < self.alpha < math.inf:
            raise ArtexError(f"Alpha is {self.alpha}: give a positive amplitude.")

    @property
    def diffusion(self) -> Diffusion:
        """Equation 23, for the class probabilities."""
        return _PROBABILITY_DIFFUSION

    @property
    def reach(self) -> int:
        """How far the features and the gates look."""
        reaches = [2 * _radius(scale) + _radius(max(scale, self._blur)) for scale in self.scales]
        gates = 3 * _radius(BOUNDARY_SCALE) + 1
        filling_in = _FILLING_IN.sweeps + (_radius(self._blur) if self._blur else 0)
        return max([*reaches, gates + filling_in * self.brightness])

    @property
    def _blur(self) -> float:
        """The net σ of a pyramid that blurs with σ = 1 and halves until it has this resolution."""
        return math.sqrt((self.resolution**2 - 1) / 3)

    def names(self, bands: Sequence[str]) -> tuple[str, ...]:
        planes = [f"sigma{scale}_k{k}" for scale in self.scales for k in range(ORIENTATIONS)]
        planes += ["brightness"] * self.brightness
        return tuple(f"{band}_{plane}" for band in bands for plane in planes)

    def __call__(self, bands: Planes) -> tuple[Planes, Gates]:
        """Features `(F, h, w)` in the equations' units, from `(B, h, w)` amplitudes.

        NaN is nodata in both. Each band fills in within its own boundaries, and the gates that
        are returned come from the bands' mean boundary strength.
        """
        bands, missing = split_nodata(bands)
        shape = bands.shape[1:]
        features = np.empty((len(bands), len(self.names(["one"])), *shape), np.float32)
        boundaries = np.zeros(shape, np.float32)
        for band, planes in zip(bands, features, strict=True):
            stages = self.stages(band, missing)
            boundaries += stages.boundaries
            for i, scale in enumerate(self.scales):
                textures = planes[i * ORIENTATIONS : (i + 1) * ORIENTATIONS]
                self._texture(band, missing, scale, stages, out=textures)
            if self.brightness:
                planes[-1] = self._filled_in(stages, missing)
        if missing is not None:
            np.copyto(features, np.nan, where=missing > 0)
        boundaries /= len(bands)
        return features.reshape(-1, *shape), boundary_gates(boundaries, missing=missing)

    def stages(self, band: Planes, missing: Planes | None = None) -> Stages:
        contrast, oriented = self._filter(band, missing, BOUNDARY_SCALE)
        pooled = smooth(oriented, _taps(BOUNDARY_SCALE), missing=missing)
        return Stages(contrast, oriented, pooled, boundary_strength(oriented, pooled))

    def _filter(self, band: Planes, missing: Planes | None, scale: int) -> tuple[Planes, Planes]:
        """Stages 1 to 3: a, and c with nodata set to 0 for pooling."""
        contrast = shunting_contrast(band, _taps(scale), alpha=self.alpha, missing=missing)
        oriented = np.empty((ORIENTATIONS, *band.shape), np.float32)
        oriented_contrast(contrast, _taps(scale), scale, out=oriented)
        return contrast, without_nodata(oriented, missing)

    def _texture(
        self, band: Planes, missing: Planes | None, scale: int, stages: Stages, *, out: Planes
    ) -> None:
        """Stages 1 to 5. Gaussians compose, so equation 6 also does a low resolution's blurring."""
        pooling = max(scale, self._blur)
        if pooling == scale == BOUNDARY_SCALE:
            out[:] = stages.pooled
        else:
            known = scale == BOUNDARY_SCALE
            oriented = stages.oriented if known else self._filter(band, missing, scale)[1]
            smooth(oriented, _taps(pooling), missing=missing, out=out)
        if self.invariant:
            shift_strongest_first(out)

    def _filled_in(self, stages: Stages, missing: Planes | None) -> Planes:
        """Stage 9: the h of equation 12."""
        gates = boundary_gates(stages.boundaries, missing=missing)
        filled = _FILLING_IN(stages.contrast / np.float32(LAMBDA), gates)
        if not self._blur:
            return filled
        return smooth(without_nodata(filled, missing), _taps(self._blur), missing=missing)


def split_nodata(bands: Planes) -> tuple[Planes, Planes | None]:
    """The bands with 0 for nodata, and a plane that is 1 there, or None if there is none."""
    missing = np.isnan(bands).any(axis=0)
    if not missing.any():
        return np.ascontiguousarray(bands), None
    return np.where(missing, np.float32(0), bands), np.asarray(missing, np.float32)


def without_nodata(planes: Planes, missing: Planes | None) -> Planes:
    """Set finite planes to 0 at nodata, in place, as `smooth` wants them."""
    if missing is not None:
        planes *= 1 - missing
    return planes
