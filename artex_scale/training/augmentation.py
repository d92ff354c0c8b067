"""Made-up variations of the samples, for what a map meets and labels seldom show."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from artex_scale.artmap.metric import group_means
from artex_scale.feature.base import Plane, Role, columns_of
from artex_scale.feature.radiometry import DB_PER_LEVEL, Radiometry
from artex_scale.model.training_set import Samples, in_mixed_scene
from artex_scale.scene.expectation import USUAL
from artex_scale.training.counting import hash_keys

_ENERGIES = Role.ENERGY, Role.ORIENTED
_JOIN_DISTANCE = 6.0  # pixels from the boundary, at most

_SWATH = 19.0, 47.0  # degrees: as wide as Sentinel-1's widest
_SLOPE_SPREAD = 0.15 / DB_PER_LEVEL  # how far a class's slope is expected from the physical one
_SITE_SPREAD = 1.0 / DB_PER_LEVEL  # how much places of one class are expected to differ
_SITE = 64  # pixels; a slope is fitted to the means of such squares

#: How the levels of a day differ from those of another, and those of the usual state.
_WEATHER_SPREAD = np.array([1.2, 0.7]) / DB_PER_LEVEL


def jittered(
    features: NDArray, planes: Sequence[Plane], spread: float, random: np.random.Generator
) -> NDArray:
    """The samples with their textures' contrast varied, as it does from scene to scene."""
    is_energy = np.array([plane.role in _ENERGIES for plane in planes], np.float32)
    return features + spread * random.standard_normal((len(features), 1), np.float32) * is_energy


def joins(
    features: NDArray,
    classes: NDArray,
    scenes: NDArray,
    planes: Sequence[Plane],
    count: int,
    random: np.random.Generator,
) -> tuple[NDArray, NDArray]:
    """The features and classes of samples as they would look near a straight boundary.

    Polygons are drawn inside regions, so real samples seldom show this. A feature takes in as
    much of the far side as its Gaussian window does; energies mix before their logarithm.
    """
    near = random.integers(len(classes), size=count)
    gap = features[_neighbours(near, classes, scenes, random)] - features[near]
    widths = np.array([max(plane.width, 1e-6) for plane in planes], np.float32)
    share = ndtr(-random.uniform(0.01, _JOIN_DISTANCE, (count, 1)).astype(np.float32) / widths)
    shift, energies = share * gap, columns_of(planes, *_ENERGIES)
    shift[:, energies] = np.log1p(share[:, energies] * np.expm1(gap[:, energies]))
    return features[near] + shift, classes[near]


def _neighbours(
    near: NDArray, classes: NDArray, scenes: NDArray, random: np.random.Generator
) -> NDArray:
    """A random sample to lie beside each. Scenes differ in brightness, so it comes from the same
    one, unless that has a single class.
    """
    order = np.argsort(scenes, kind="stable")
    first, end = (np.searchsorted(scenes[order], scenes[near], side) for side in ("left", "right"))
    is_mixed = in_mixed_scene(classes, scenes)[near]
    return order[random.integers(first * is_mixed, np.where(is_mixed, end, len(order)))]


def across_the_swath(
    samples: Samples, planes: Sequence[Plane], radiometry: Radiometry, random: np.random.Generator
) -> NDArray:
    """The samples' features, each moved to a random incidence angle along its class's slope.

    The angle then says nothing of the class by itself, wherever in the swath the labels lie.
    """
    (angle,), features = columns_of(planes, Role.INCIDENCE), samples.features.copy()
    angles = samples.features[:, angle]
    low, high = min(angles.min(), _SWATH[0]), max(angles.max(), _SWATH[1])
    features[:, angle] = random.uniform(low, high, len(angles))
    expected = np.subtract(radiometry.physical_slopes, radiometry.slopes or 0)
    for c in np.unique(samples.classes):
        members = np.flatnonzero(samples.classes == c)
        own, moves = samples[members], (features[:, angle] - angles)[members]
        keys = hash_keys(own.scenes, own.rows // _SITE, own.columns // _SITE)
        of_sites = group_means(own.features, np.unique(keys, return_inverse=True)[1]).T
        for filled in columns_of(planes, Role.FILLED):
            band = planes[filled].band
            slope = _slope(of_sites[angle], of_sites[filled], expected.item(band or 0))
            for column in columns_of(planes, Role.LEVEL, Role.FILLED):
                if planes[column].band == band:
                    features[members, column] += slope * moves
    return features


def on_other_days(
    features: NDArray, planes: Sequence[Plane], bands: Sequence[str], random: np.random.Generator
) -> NDArray:
    """The features of a scene with a baseline, with other wind and moisture on each of the two.

    Labels are mostly of one day, and so show only one level of water.
    """
    features, gains = features.copy(), random.normal(0, _WEATHER_SPREAD, (len(features), 2))
    for column in columns_of(planes, Role.LEVEL, Role.FILLED):
        features[:, column] += gains[:, int(bands[planes[column].band or 0].endswith(USUAL))]
    return features


def _slope(angles: NDArray, levels: NDArray, expected: float) -> float:
    """The regression of levels on angles, drawn to `expected` as far as they leave it open."""
    x = angles - angles.mean()
    y = levels - levels.mean() - expected * x
    residuals = y - x * (x @ y) / (x @ x + 1e-9)
    variance = (residuals @ residuals + 3 * _SITE_SPREAD**2) / (len(x) + 1)
    return float(expected + x @ y / (x @ x + variance / _SLOPE_SPREAD**2))
