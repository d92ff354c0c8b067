"""The features that a model's settings call for."""

import numpy as np

from artex_scale.core.settings import Settings
from artex_scale.feature.base import Features
from artex_scale.feature.layers import WithLayers
from artex_scale.feature.paper import PaperFeatures
from artex_scale.feature.radar import RadarFeatures
from artex_scale.feature.radiometry import Radiometry
from artex_scale.feature.series import SeriesFeatures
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
        radiometry,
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
