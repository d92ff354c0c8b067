"""Gaussian ARTMAP's incremental learning: equations 13 to 22 of Grossberg and Williamson (1999).

Products of many variances underflow, so everything is kept in logarithms: a match G is held as
the squared distance -2 ln G, and a vigilance ρ as the largest distance that passes.

Learning is sequential in the samples, so the kernels vectorise across categories. Each array has
a column for each category, and the ensemble of a class is a run of neighbouring columns.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from artex_scale.artmap.categories import Categories
from artex_scale.core.jit import f32, fast_exp, fast_log, inline, kernel
from artex_scale.core.window import round_up

MAX_CATEGORIES = 4096

_LANES = 16  # loops run over a multiple of this many columns, which leaves no scalar remainder
_RESET = f32(-np.inf)
_NEGLIGIBLE = f32(-30.0)  # e^-30 of the strongest input changes no float32 sum


class _Network(NamedTuple):
    """Long-term memory, and the activities that the current sample causes."""

    means: NDArray[np.float32]
    variances: NDArray[np.float32]
    precisions: NDArray[np.float32]
    counts: NDArray[np.float64]
    log_heights: NDArray[np.float32]
    bounds: NDArray[np.int64]
    distances: NDArray[np.float32]
    log_inputs: NDArray[np.float32]
    inputs: NDArray[np.float32]
    rates: NDArray[np.float32]

    @classmethod
    def holding(cls, categories: Categories, n_classes: int, capacity: int) -> "_Network":
        width = round_up(capacity, _LANES) + _LANES

        def columns(values: NDArray, dtype: type = np.float32) -> NDArray:
            padded: NDArray = np.ones((*values.shape[1:], width), dtype)
            padded[..., : len(values)] = values.T
            return padded

        return cls(
            columns(categories.means),
            columns(categories.variances),
            columns(1 / categories.variances),
            columns(categories.counts, np.float64),
            columns(categories.log_heights),
            categories.ensemble_bounds(n_classes),
            *(columns(np.empty(0)) for _ in range(4)),
        )

    def categories(self) -> Categories:
        size = self.bounds[-1]
        return Categories(
            self.means[:, :size].T.copy(),
            self.variances[:, :size].T.copy(),
            self.counts[:size].copy(),
            np.repeat(np.arange(len(self.bounds) - 1, dtype=np.int32), np.diff(self.bounds)),
        )


def learn(
    samples: ArrayLike,
    classes: ArrayLike,
    *,
    gamma: float,
    vigilance: float = 0.0,
    per_dimension: bool = False,
    max_categories: int = MAX_CATEGORIES,
    start: Categories | None = None,
) -> Categories:
    """Present each of the `(n, M)` samples once, in order, with its class index.

    `gamma` is a new category's standard deviation, and `vigilance` the baseline ρ, or with
    `per_dimension` its M-th root. `start` holds earlier learning, and is left unchanged.

    Once there are `max_categories`, a sample that asks for another is learned by the best match
    in its class. Room is kept for a first category of every class, past the limit if need be.
    With a single class nothing is ever disconfirmed, and this is unsupervised Gaussian ART.
    """
    samples = np.require(samples, np.float32, ["C", "W"])
    classes = np.require(classes, np.int32, ["C", "W"])
    known = Categories.empty(samples.shape[1]) if start is None else start.by_class()
    if samples.shape != (len(classes), known.dimensions):
        raise ValueError("samples, classes and start must agree in size")
    if not np.isfinite(samples).all() or (classes < 0).any():
        raise ValueError("samples must be finite, and classes must not be negative")
    if not (gamma > 0 and 0 <= vigilance <= 1):
        raise ValueError("gamma must be positive, and vigilance between 0 and 1")

    n_classes = 1 + max(classes.max(initial=0), known.classes.max(initial=0))
    newcomers = len(np.setdiff1d(np.flatnonzero(np.bincount(classes)), known.classes))
    spare = min(max(max_categories - len(known) - newcomers, 0), len(samples))
    network = _Network.holding(known, n_classes, len(known) + newcomers + spare)
    farthest = -2 * math.log(vigilance) if vigilance else math.inf
    if per_dimension:
        farthest *= known.dimensions
    _present(network, samples, classes, f32(gamma**2), f32(farthest), spare)
    return network.categories()


@kernel
def _present(
    net: _Network,
    samples: NDArray,
    classes: NDArray,
    first_variance: np.float32,
    farthest: np.float32,
    spare: int,
) -> None:
    for s in range(len(samples)):
        sample, label = samples[s], classes[s]
        first, end = net.bounds[label], net.bounds[label + 1]
        if first == end:
            _commit(net, sample, label, first_variance)
            continue
        _match(net, sample)
        if _search(net, label, farthest):
            _adapt(net, sample, first, end)
        elif spare > 0:
            _commit(net, sample, label, first_variance)
            spare -= 1
        else:
            best = first + np.argmin(net.distances[first:end])
            net.inputs[best] = 1
            _adapt(net, sample, best, best + 1)


@inline
def _padded(length: int) -> int:
    return (length + _LANES - 1) // _LANES * _LANES


@inline
def _match(net: _Network, sample: NDArray) -> None:
    """Equations 13 and 14: each category's distance from the sample, and its log input."""
    width = _padded(net.bounds[-1])
    for j in range(width):
        net.distances[j] = 0
    for i in range(len(sample)):
        x = sample[i]
        for j in range(width):
            step = x - net.means[i, j]
            net.distances[j] += step * step * net.precisions[i, j]
    for j in range(width):
        net.log_inputs[j] = net.log_heights[j] - f32(0.5) * net.distances[j]


@inline
def _search(net: _Network, label: int, farthest: np.float32) -> bool:
    """Equations 15 to 19: track the match until `label` is predicted or its ensemble is reset.

    On success `net.inputs` holds that ensemble's g, up to a common factor.
    """
    size = net.bounds[-1]
    while True:
        for j in range(_padded(size)):
            passes = (net.distances[j] < farthest) & (j < size)
            net.log_inputs[j] = net.log_inputs[j] if passes else _RESET
        if _largest(net.log_inputs[net.bounds[label] : net.bounds[label + 1]]) == _RESET:
            return False
        top = _largest(net.log_inputs[: _padded(size)])
        for j in range(_padded(size)):
            relative = net.log_inputs[j] - top
            net.inputs[j] = fast_exp(relative) if relative > _NEGLIGIBLE else f32(0)

        chosen, strongest = 0, f32(0)
        for c in range(len(net.bounds) - 1):
            evidence = _total(net.inputs[net.bounds[c] : net.bounds[c + 1]])
            if evidence > strongest:
                chosen, strongest = c, evidence
        if chosen == label:
            return True

        farthest = f32(0)
        for j in range(net.bounds[chosen], net.bounds[chosen + 1]):
            if net.inputs[j] > 0:
                farthest += net.inputs[j] / strongest * net.distances[j]
            net.log_inputs[j] = _RESET


@inline
def _largest(values: NDArray) -> np.float32:
    largest = _RESET
    for j in range(len(values)):
        largest = max(largest, values[j])
    return largest


@inline
def _total(values: NDArray) -> np.float32:
    total = f32(0)
    for j in range(len(values)):
        total += values[j]
    return total


@inline
def _adapt(net: _Network, sample: NDArray, first: int, end: int) -> None:
    """Equations 18 and 20 to 22: columns `first` to `end` learn in proportion to their inputs."""
    credit_per_input = 1.0 / _total(net.inputs[first:end])
    # Unsigned indices spare the loops numba's test for wrap-around, which stops vectorisation.
    start, stop = np.uint64(first), np.uint64(first + _padded(end - first))
    for j in range(start, stop):
        credit = net.inputs[j] * credit_per_input if j < np.uint64(end) else 0.0
        net.counts[j] += credit
        net.rates[j] = min(f32(credit / net.counts[j]), f32(0.999999))  # no variance reaches 0
        net.log_heights[j] = fast_log(f32(net.counts[j]))
    for i in range(len(sample)):
        x = sample[i]
        for j in range(start, stop):
            rate = net.rates[j]
            mean = net.means[i, j] + rate * (x - net.means[i, j])
            variance = net.variances[i, j] + rate * ((x - mean) * (x - mean) - net.variances[i, j])
            net.means[i, j], net.variances[i, j] = mean, variance
            net.precisions[i, j] = f32(1) / variance
            net.log_heights[j] -= f32(0.5) * fast_log(variance)


@inline
def _commit(net: _Network, sample: NDArray, label: int, variance: np.float32) -> None:
    """Centre a new category on the sample, at the end of its class's ensemble."""
    column, size = net.bounds[label + 1], net.bounds[-1]
    for i in range(len(sample)):
        _insert(net.means[i], size, column, sample[i])
        _insert(net.variances[i], size, column, variance)
        _insert(net.precisions[i], size, column, f32(1) / variance)
    _insert(net.counts, size, column, 1.0)
    _insert(net.log_heights, size, column, f32(-0.5 * len(sample) * math.log(variance)))
    for c in range(label + 1, len(net.bounds)):
        net.bounds[c] += 1


@inline
def _insert(row: NDArray, size: int, column: int, value: float | np.float32) -> None:
    for j in range(size, column, -1):
        row[j] = row[j - 1]
    row[column] = value


def teach(
    voters: Sequence[Categories],
    samples: NDArray,
    classes: NDArray,
    random: np.random.Generator,
    *,
    gamma: float,
    epochs: int = 1,
    vigilance: float = 0.0,
    max_categories: int = MAX_CATEGORIES,
) -> list[Categories]:
    """The voters after each has seen every sample `epochs` times, shuffled afresh each time."""

    def taught(voter: Categories) -> Categories:
        for _ in range(epochs):
            order = random.permutation(len(samples))
            voter = learn(
                samples.take(order, axis=0),
                classes[order],
                gamma=gamma,
                vigilance=vigilance,
                max_categories=max_categories,
                start=voter,
            )
        return voter

    return [taught(voter) for voter in voters]
