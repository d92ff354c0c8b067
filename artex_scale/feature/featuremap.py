"""The stage of `artex features`: a preset's planes, with no model to say how to scale them."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.settings import CaelliSettings, Settings
from artex_scale.core.stage import BlockScan, Output, Planes
from artex_scale.core.window import Window
from artex_scale.feature.base import Features, cells_around
from artex_scale.feature.caelli import CaelliFeatures, unsettled_network
from artex_scale.feature.presets import features_for
from artex_scale.feature.radar import RadarFeatures
from artex_scale.feature.radiometry import Radiometry, rounded
from artex_scale.scene import Scene
from artex_scale.vision.caelli import settle
from artex_scale.vision.resampling import to_pixels

_SPACING = 4  # between the values of a block that stand for it
_THINNING = 64  # one in this many of those, in order of size, leaves the block


@dataclass(frozen=True)
class FeatureMap:
    """Features, interpolated to the pixels."""

    features: Features

    @property
    def halo(self) -> int:
        return self.features.halo + 2 * self.features.cell

    @property
    def outputs(self) -> tuple[Output, ...]:
        names = tuple(plane.name for plane in self.features.planes)
        return (Output("features", names, np.dtype(np.float32), np.nan),)

    @property
    def bytes_per_pixel(self) -> int:
        return self.features.bytes_per_pixel + 8 * len(self.features.planes)

    def __call__(self, block: Planes, keep: Window) -> dict[str, NDArray]:
        cell = self.features.cell
        window = cells_around(keep, 2 * cell, block.shape)
        found = self.features(block, window)
        planes = to_pixels(found.values, keep.relative_to(window), step=cell, valid=found.valid)
        np.copyto(planes, np.nan, where=np.isnan(block[0][keep.slices]))
        return {"features": planes}


def feature_function(preset: str, scene: Scene, scan: BlockScan) -> FeatureMap:
    """The stage that gives a preset's features of a scene."""
    return FeatureMap(scene_features(preset, scene, scan))


def scene_features(preset: str, scene: Scene, scan: BlockScan) -> Features:
    """A preset's features. What training would measure on labels is measured on the whole scene."""
    amplitudes = _thinned_values(scan, partial(_amplitudes, len(scene.bands)), halo=0)
    # The median of a picture may be its black margin.
    typical = np.mean if scene.units == "grey" else np.median
    radiometry = Radiometry.of(scene, np.array([typical(r) if r.size else 1 for r in amplitudes]))
    if preset == "caelli":
        network = unsettled_network(radiometry, CaelliSettings())
        return CaelliFeatures(settle(network, [scan]).network, scene.bands)
    settings = Settings.of(preset, grey=scene.units == "grey")
    if preset == "paper":  # not invariant, so that plane k is orientation k
        return features_for(replace(settings, invariant=False), radiometry)
    (steps,) = _thinned_values(scan, partial(_steps, RadarFeatures(radiometry)), halo=8)
    typical_step = rounded(np.median(steps) if steps.size else 1)
    return features_for(settings, replace(radiometry, typical_step=typical_step))


def _thinned_values(scan: BlockScan, values: partial[NDArray], *, halo: int) -> NDArray:
    return np.concatenate(list(scan(values, halo=halo)), axis=1)


def _thinned(values: NDArray) -> NDArray:
    first = min(_THINNING, values.shape[1]) // 2
    return np.sort(values, axis=1)[:, first::_THINNING].copy()


def _amplitudes(n_bands: int, block: Planes, keep: Window) -> NDArray:
    bands = block[:n_bands, *keep.slices][:, ::_SPACING, ::_SPACING]
    return _thinned(bands[:, ~np.isnan(bands[0])])


def _steps(features: RadarFeatures, block: Planes, keep: Window) -> NDArray:
    cells = keep.coarsened(2).slices
    steps = features.squared_steps(block)[0][cells]
    steps = steps[~np.isnan(block[0, ::2, ::2][cells]) & (steps > 0)]
    return _thinned(steps[None, ::_SPACING])
