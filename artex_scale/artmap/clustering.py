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
_VIGILANCES = (0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99, 0.9999)
_SURPLUS = 8  # categories that are grown for each cluster that is wanted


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
) -> Categories:
    """Clusters at this vigilance, or else `count` of them, the largest first.

    A category that others have crowded out, so that it wins no sample, is dropped. Samples with
    too little variety give fewer than `count`.
    """
    if count is None:
        found = cluster(samples, gamma=gamma, vigilance=vigilance, max_categories=max_categories)
    else:
        # At a vigilance that makes only `count`, the first categories swallow their neighbours
        # and the rest go to outliers. Growing too many and merging them depends less on order.
        wanted = min(_SURPLUS * (count + 1), max_categories)
        limit = min(2 * wanted, max_categories)
        for vigilance in _VIGILANCES:
            found = cluster(samples, gamma=gamma, vigilance=vigilance, max_categories=limit)
            if len(found) >= wanted:
                break
        found = _merged(found, count)
    wins = _wins(found, samples)
    return _numbered(found[np.argsort(-wins, kind="stable")[: np.count_nonzero(wins)]])


def _merged(categories: Categories, count: int) -> Categories:
    """Ward's method: pool the two categories that add least to the squared error, and repeat."""
    means, variances = categories.means.copy(), categories.variances.copy()
    counts, alive = categories.counts.copy(), np.ones(len(categories), bool)

    def costs_with(i: int) -> NDArray:
        costs = np.square(means - means[i]).sum(axis=1) * counts * counts[i] / (counts + counts[i])
        costs[i] = costs[~alive] = np.inf
        return costs

    costs = np.array([costs_with(i) for i in range(len(counts))])
    for _ in range(len(counts) - count):
        i, j = divmod(int(costs.argmin()), len(counts))
        counts[i] += counts[j]
        share, step = counts[j] / counts[i], means[j] - means[i]
        means[i] += share * step
        variances[i] += share * (variances[j] - variances[i] + (1 - share) * step**2)
        alive[j] = False
        costs[j] = costs[:, j] = np.inf
        costs[i] = costs[:, i] = costs_with(i)
    return _numbered(Categories(means, variances, counts, categories.classes)[alive])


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


def _numbered(categories: Categories) -> Categories:
    return replace(categories, classes=np.arange(len(categories), dtype=np.int32))
