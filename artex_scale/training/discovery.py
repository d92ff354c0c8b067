"""Texture categories with no labels: Gaussian ART on the default preset's features.

With no classes to measure a spread within, places a little way apart stand in for two pixels of
one class. The metric keeps the directions in which the scene varies most against that spread:
the minimum noise fraction transform.
"""

import logging
import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from artex_scale.artmap.clustering import find_clusters
from artex_scale.artmap.learning import MAX_CATEGORIES
from artex_scale.artmap.metric import Metric, whitener
from artex_scale.core.errors import ArtexError
from artex_scale.core.legend import Legend
from artex_scale.core.settings import Settings
from artex_scale.core.stage import BlockScan, MapOutputs, Planes
from artex_scale.core.window import Window
from artex_scale.feature.base import Features
from artex_scale.feature.featuremap import scene_features
from artex_scale.model.classifier import Classifier, Committee
from artex_scale.model.mapper import Mapper, Refinement
from artex_scale.scene import Scene
from artex_scale.training.parts import fit_novelty

log = logging.getLogger(__name__)

MOST_CLUSTERS = 64

_PAIRS = 20_000
_APART = 16  # pixels
_ALIKE = 0.75  # the share of pairs that are taken not to straddle a boundary
_DIMENSIONS = 5
_SHRINKAGE = 0.03
_GAMMA = 1.5
_VARIANCE_FLOOR = 0.15


def discover_categories(
    scene: Scene,
    scan: BlockScan,
    *,
    vigilance: float | None,
    clusters: int | None,
    wanted: MapOutputs,
    seed: int,
) -> Mapper:
    """The stage of the scene's own categories, which are numbered by area from 1."""
    features = scene_features("default", scene, scan)
    draw = partial(_draw_pairs, features, _PAIRS / scene.area.size, seed)
    pairs = np.concatenate(list(scan(draw, halo=features.halo + _APART + features.cell)))
    if not len(pairs):
        raise ArtexError(f"{scene.source} has no pixel with data: check --nodata and --mask.")
    pairs = np.random.default_rng(seed).permutation(pairs)
    values, metric = _steady(pairs)
    categories = find_clusters(
        np.ascontiguousarray(metric(values.T).T),
        gamma=_GAMMA,
        vigilance=vigilance or 0,
        count=clusters,
        max_categories=MAX_CATEGORIES if clusters else MOST_CLUSTERS,
    )
    count = len(categories)
    if count < (clusters or 0):
        log.warning("%s varies too little for %d categories.", scene.name, clusters)
    elif count == MOST_CLUSTERS and not clusters:
        log.warning("%s reached the limit of %d categories: lower --vigilance.", scene.name, count)
    log.info("%s: found %d categories.", scene.name, count)
    classifier = Classifier(metric, (categories,), categories.counts, _VARIANCE_FLOOR)
    novelty = fit_novelty(features.planes, values, classifier(values.T).argmax(axis=0))
    legend = Legend.of({code: f"category {code}" for code in range(1, count + 1)})
    return Mapper(
        Committee.of(classifier), Refinement(features, Settings()), novelty, legend, wanted
    )


def _draw_pairs(
    features: Features, density: float, seed: int, block: Planes, keep: Window
) -> NDArray:
    """`(n, 2, F)`: features of random cells and a neighbour each; for nodata, the cell again."""
    cells = -(-np.array(block.shape[1:]) // features.cell)
    places = np.flatnonzero(~np.isnan(block[0][keep.slices]))
    if not len(places):
        return np.empty((0, 2, len(features.planes)), np.float32)
    random = np.random.default_rng(seed)
    count = min(math.ceil(density * len(places)), len(places))
    pixels = np.unravel_index(random.choice(places, count, replace=False), keep.shape)
    here = (np.column_stack(pixels) + keep[:2]) // features.cell
    directions = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])
    there = np.clip(here + random.choice(directions, count) * _APART // features.cell, 0, cells - 1)
    found = features(block, Window.whole(block.shape))
    if found.valid is not None:
        there = np.where(found.valid[*there.T][:, None], there, here)
    return np.stack([found.values[:, *cell.T].T for cell in (here, there)], axis=1)


def _steady(pairs: NDArray) -> tuple[NDArray, Metric]:
    """The features of the places that are like their neighbours, and a metric for them."""
    steps = (pairs[:, 0] - pairs[:, 1]).astype(float) * math.sqrt(0.5)
    sizes = np.square(steps @ _whitening(steps).T).sum(axis=1)
    alike = sizes <= np.quantile(sizes, _ALIKE)
    features, whitening = pairs[alike, 0], _whitening(steps[alike])
    centre = features.mean(axis=0, dtype=float)
    spread = (features - centre) @ whitening.T
    axes = np.linalg.eigh(spread.T @ spread)[1].T[::-1][:_DIMENSIONS]
    return features, Metric((axes @ whitening).astype(np.float32), centre.astype(np.float32))


def _whitening(steps: NDArray) -> NDArray:
    return whitener(steps.T @ steps / len(steps), _SHRINKAGE)
