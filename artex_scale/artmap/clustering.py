"""Unsupervised Gaussian ART: each category is a cluster, and so a class of its own.

A match is a product over the dimensions, so useful values of the paper's ρ shrink fast as they
grow. Vigilance here is the least match for each dimension, the M-th root of ρ.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from artex_scale.artmap.categories import Categories
from artex_scale.artmap.learning import MAX_CATEGORIES, learn
from artex_scale.artmap.prediction import Ensemble

_BATCH = 4096
_SEARCH_STEPS = 14
_OVERSHOOT = 8  # times the wanted number of categories, beyond which a trial grows no more
_LEAST_SHARE = 0.1  # of an even share of the samples, below which a category is only outliers


def cluster(
    samples: NDArray,
    *,
    gamma: float,
    vigilance: float,
    max_categories: int = MAX_CATEGORIES,
    start: Categories | None = None,
) -> Categories:
    """One pass over the `(n, M)` samples. Categories keep their places, and new ones follow."""
    learned = learn(
        samples,
        np.zeros(len(samples), np.int32),
        gamma=gamma,
        vigilance=vigilance,
        per_dimension=True,
        max_categories=max_categories,
        start=start and replace(start, classes=np.zeros_like(start.classes)),
    )
    return _numbered(learned)


def find_clusters(
    samples: NDArray,
    *,
    gamma: float,
    vigilance: float,
    count: int | None = None,
    max_categories: int = MAX_CATEGORIES,
) -> tuple[Categories, float]:
    """Clusters, largest first, and their vigilance: the one given, or one that makes `count`.

    A category that others have crowded out, so that it wins no sample, is dropped. Samples with
    too little variety give fewer than `count`.
    """
    if count is None:
        found = cluster(samples, gamma=gamma, vigilance=vigilance, max_categories=max_categories)
        return _largest(found, _wins(found, samples), len(found)), vigilance

    # Bisect on the log of -ln(vigilance), for the lowest vigilance that makes enough clusters.
    fine, coarse = math.log(1e-3), math.log(1e2)
    trials = []
    for _ in range(_SEARCH_STEPS):
        middle = (fine + coarse) / 2
        vigilance = math.exp(-math.exp(middle))
        limit = min(_OVERSHOOT * count, max_categories)
        found = cluster(samples, gamma=gamma, vigilance=vigilance, max_categories=limit)
        wins = _wins(found, samples)
        made = int(np.sum(wins >= _LEAST_SHARE * len(samples) / count))
        trials.append(((made < count, abs(made - count), vigilance), found, wins))
        fine, coarse = (middle, coarse) if made >= count or len(found) == limit else (fine, middle)
    (*_, vigilance), found, wins = min(trials, key=lambda trial: trial[0])
    return _largest(found, wins, count), vigilance


def log_density(categories: Categories, samples: NDArray) -> NDArray[np.float64]:
    """The log-likelihood of each sample under the categories' mixture."""
    total = np.full(len(samples), -np.inf)
    for mean, variance, log_height in zip(
        categories.means, categories.variances, categories.log_heights, strict=True
    ):
        total = np.logaddexp(total, log_height - 0.5 * (samples - mean) ** 2 @ (1 / variance))
    return (
        total - math.log(categories.counts.sum()) - categories.dimensions * math.log(math.tau) / 2
    )


def _wins(categories: Categories, samples: NDArray) -> NDArray[np.intp]:
    """How many samples each category is the likeliest for."""
    ensemble = Ensemble.of([categories], len(categories))
    winners = [
        ensemble.probabilities(samples[start : start + _BATCH].T).argmax(axis=0)
        for start in range(0, len(samples), _BATCH)
    ]
    return np.bincount(np.concatenate(winners), minlength=len(categories))


def _largest(categories: Categories, wins: NDArray, count: int) -> Categories:
    order = np.argsort(-wins, kind="stable")[:count]
    return _numbered(categories[order[wins[order] > 0]])


def _numbered(categories: Categories) -> Categories:
    return replace(categories, classes=np.arange(len(categories), dtype=np.int32))
