"""The features that a model's settings call for."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from artex_scale.core.settings import Settings
from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.feature.base import FeatureBlock, Features, Plane, Role
from artex_scale.feature.paper import PaperFeatures
from artex_scale.feature.radar import RadarFeatures
from artex_scale.feature.radiometry import INCIDENCE, RADIUS, Radiometry
from artex_scale.feature.series import SeriesFeatures
from artex_scale.vision.filters import smooth, split_nodata
from artex_scale.vision.paper import FrontEnd


def features_for(settings: Settings, radiometry: Radiometry) -> Features:
    """What a model with these settings computes when it maps a scene."""
    if settings.preset == "paper":
        alpha = float(np.mean(radiometry.amplitudes)) if radiometry.amplitudes else radiometry.white
        front_end = FrontEnd(
            alpha, settings.invariant, settings.scales, settings.brightness, settings.resolution
        )
        return _with_layers(PaperFeatures(front_end, radiometry.bands), radiometry)
    if radiometry.steps:
        return _with_layers(SeriesFeatures(radiometry), radiometry)
    radar = RadarFeatures(
        radiometry if settings.background else replace(radiometry, radius=RADIUS, ceilings=None),
        settings.scales,
        not settings.invariant,
        settings.brightness,
        relative=settings.background,
        overview=settings.adapt,
    )
    return _with_layers(radar, radiometry)


def sampled_features(settings: Settings, radiometry: Radiometry) -> Features:
    """What training samples: for the default preset, every plane that it could choose."""
    if settings.preset == "paper" or radiometry.steps:
        return features_for(settings, radiometry)
    return _with_layers(RadarFeatures(radiometry, relative=True), radiometry)


def _with_layers(features: Features, radiometry: Radiometry) -> Features:
    return WithLayers(features, radiometry.layers) if radiometry.layers else features


@dataclass(frozen=True)
class WithLayers:
    """The planes of `features`, then each cell's mean of the last planes of a block."""

    features: Features
    layers: tuple[str, ...]

    @property
    def cell(self) -> int:
        return self.features.cell

    @property
    def halo(self) -> int:
        return self.features.halo

    @property
    def bytes_per_pixel(self) -> int:
        return self.features.bytes_per_pixel + 8 * len(self.layers)

    @cached_property
    def planes(self) -> tuple[Plane, ...]:
        roles = (Role.INCIDENCE if name == INCIDENCE else Role.LAYER for name in self.layers)
        return (*self.features.planes, *map(Plane, self.layers, roles))

    def __call__(self, block: Planes, window: Window) -> FeatureBlock:
        found = self.features(block, window)
        values, missing = split_nodata(block[-len(self.layers) :, *window.slices])
        box = np.full(self.cell, 1 / self.cell, np.float32)
        cells = smooth(values, box, missing=missing, step=self.cell)
        return found._replace(values=np.concatenate([found.values, cells]))
