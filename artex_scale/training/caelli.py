"""Train Caelli's model: settle the network on the scenes, then find each class's centroid."""

import logging
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from artex_scale.artmap.metric import class_moments
from artex_scale.compute.tiles import scan_of
from artex_scale.core.settings import CaelliSettings
from artex_scale.feature.caelli import CaelliFeatures, unsettled_network
from artex_scale.model.caelli import CaelliModel, Centroids
from artex_scale.model.training_set import Samples
from artex_scale.scene.expectation import Expectation
from artex_scale.training.assessment import assess, fit_sharpness
from artex_scale.training.folds import HeldOut
from artex_scale.training.parts import with_limit
from artex_scale.training.sampling import Sampler
from artex_scale.vision.caelli import MAX_ITERATIONS, SETTLED, settle

log = logging.getLogger(__name__)

_LEAST_VARIANCE = 1e-4


def learn_caelli(sampler: Sampler, settings: CaelliSettings, expects: Expectation) -> CaelliModel:
    """Caelli's model of the sampler's scenes and labels."""
    legend, radiometry = sampler.labels[0].legend, sampler.radiometry
    scans = [scan_of(scene, sampler.scheduler) for scene in sampler.scenes]
    equilibrium = settle(unsettled_network(radiometry, settings), scans, sampler.progress)
    if equilibrium.changes[-1] > SETTLED:
        log.warning("The network had not settled after %d iterations.", MAX_ITERATIONS)

    training = sampler.sample(CaelliFeatures(equilibrium.network, radiometry.bands))
    samples, held_out = training.samples, HeldOut.of(training)

    def centroids(rows: NDArray | slice) -> Centroids:
        return fit_centroids(samples[rows], weighted=settings.weighted)

    sharpness, assessment = 1.0, None
    if len(held_out.samples):
        probabilities = np.empty((len(held_out.samples), len(legend)), np.float32)
        for fold in np.unique(held_out.folds):
            within = held_out.folds == fold
            classifier = centroids(held_out.all_folds != fold).classifier
            probabilities[within] = classifier(held_out.samples.features[within].T).T
        weights = held_out.weights()
        sharpness = fit_sharpness(held_out, weights, probabilities)
        assessment = assess(training, held_out, weights, probabilities, sharpness, legend)
    novelty = with_limit(
        lambda rows: centroids(rows).novelty(0),
        samples.features,
        samples.classes,
        held_out.all_folds,
    )
    return CaelliModel(
        equilibrium,
        centroids(slice(None)),
        settings.weighted,
        segmentation_strengths(samples, training.pixels),
        novelty.limit,
        pixels=tuple(training.pixels.tolist()),
        legend=legend,
        expects=replace(expects, level_range=training.level_range),
        sharpness=sharpness,
        assessment=assessment,
    )


def fit_centroids(samples: Samples, *, weighted: bool) -> Centroids:
    """If `weighted`, a detector counts for less the more it varies within the classes (T5)."""
    means, covariances = class_moments(samples.features, samples.classes)
    within = covariances.mean(axis=0)
    variances = np.maximum(within.diagonal(), _LEAST_VARIANCE)
    spreads = np.sqrt(variances if weighted else np.full_like(variances, variances.mean()))
    # Detectors that vary together would be counted again and again, and overstate confidence.
    temperature = max(np.linalg.eigvalsh(within / np.outer(spreads, spreads))[-1], 1)
    return Centroids(means.astype(np.float32), spreads.astype(np.float32), float(temperature))


def segmentation_strengths(samples: Samples, pixels: NDArray) -> NDArray[np.float64]:
    """Equation 14 for each pair of classes: the mean size of the detectors' t statistics."""
    means, covariances = class_moments(samples.features, samples.classes)
    errors = np.maximum(covariances.diagonal(axis1=1, axis2=2), _LEAST_VARIANCE) / pixels[:, None]
    return (abs(means[:, None] - means) / np.sqrt(errors[:, None] + errors)).mean(axis=2)
