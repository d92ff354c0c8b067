"""Refitting the classes to each neighbourhood, since no other scene is quite like the trained ones.

At each node of the overview, a linear discriminant from training labels the neighbourhood's
samples. Those that it is sure of give new means for the classes, and a new discriminant, which is
averaged with the first and labels them again. This is resonance: the classes move towards what
matches them, and the trained ones keep them from drifting. A cell's evidence is then combined with
its neighbourhood's discriminant, and with how common each class is nearby.

A river can lie between the samples. So a class that they lack is not taken to be absent: it keeps
its trained mean, and whatever matches that stands out from the classes that are there.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numba
import numpy as np
from numpy.typing import NDArray

from artex_scale.core.jit import f32, fast_exp, fast_log, inline, kernel
from artex_scale.core.stage import Planes
from artex_scale.feature.background import QUANTILES, SPACING, STRIDE, Overview
from artex_scale.feature.radiometry import RADIUS

SIDE = 2 * RADIUS // SPACING  # of a neighbourhood, in samples
_ROUNDS = 4
_ENOUGH = 300  # samples; every other row of them serves if it has as many
_SURENESS = 3  # a sample's weight is its probability, squared this many times
_PLASTICITY = 0.5  # the share that the refitted discriminant has, against the trained one
_MEMORY = 1e-4  # the share of the samples that a class's trained mean counts for
_SHRINKAGE = 0.03
_NEARBY = 80.0  # σ, in pixels, of the area whose shares of the classes count
_SHARE_WEIGHT = 1.5
_RAREST = 0.01  # the least share that a class is taken to have
_TEMPERATURE = 2.0  # the classifier, the discriminant and the shares repeat one another
_LEAST_SHARE = 1e-13


@dataclass(frozen=True, eq=False)
class Adaptation:
    """The trained discriminant scores class k as `levels[k] @ x + background[k] @ q + offsets[k]`,
    for a sample's levels x and its neighbourhood's quantiles q. `shares` are those in training.

    A class is expected at its `means`, plus the `relative` share of the bright background.
    """

    levels: NDArray[np.float32]  # (K, B)
    background: NDArray[np.float32]  # (K, 3 B)
    offsets: NDArray[np.float32]  # (K,)
    shares: NDArray[np.float32]  # (K,)
    means: NDArray[np.float32]  # (K, B)

    @property
    def relative(self) -> np.float32:
        """The share of the background that the discriminant takes from each level."""
        own = self.levels - self.levels.mean(axis=0)
        around = self.background.reshape(len(own), len(QUANTILES), -1).sum(axis=1)
        return -np.sum(own * around) / (np.sum(own * own) + np.float32(1e-12))

    def remembering(self, levels: NDArray, quantiles: NDArray, classes: NDArray) -> Self:
        """With the means of the training samples that it is sure of, whose labels it can see."""
        scores = levels @ self.levels.T + quantiles @ self.background.T + self.offsets
        own = np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))
        weights = (own**2**_SURENESS + 1e-6) * (classes[:, None] == np.arange(len(self.offsets)))
        seen = levels - self.relative * quantiles[:, -levels.shape[1] :]
        means = np.array([np.average(seen, 0, each) for each in weights.T])
        return replace(self, means=means.round(3).astype(np.float32))  # alike on any processor

    def __call__(self, evidence: Planes, levels: Planes, overview: Overview, cell: int) -> Planes:
        """New `(K, rows, columns)` probabilities, from the classifier's and the cells' levels."""
        (n_classes, n_bands), quantiles = self.levels.shape, overview.quantiles
        # A term is a weight for each level, then a constant. Levels are counted from the node's
        # median, which keeps float32 sums of squares accurate.
        centres = np.ascontiguousarray(quantiles[n_bands : 2 * n_bands].reshape(n_bands, -1).T)
        terms = np.empty((len(centres), n_classes, n_bands + 1))
        terms[..., :-1] = self.levels
        terms[..., -1] = self.offsets + _scores(centres, self.levels)
        terms[..., -1] += _scores(quantiles.reshape(len(quantiles), -1).T, self.background)
        shares = np.tile(self.shares, (len(centres), 1))
        bright = quantiles[-n_bands:].reshape(n_bands, -1).T
        means = self.means + (self.relative * bright - centres)[:, None]
        beyond = (overview.side - SIDE) // 2
        near = np.ascontiguousarray(overview.levels[:, beyond:, beyond:])
        _refit(near, overview.nodes[1], centres, _nearness(), means, terms, shares)

        terms *= _PLASTICITY
        terms[..., -1] -= (terms[..., :-1] * centres[:, None]).sum(axis=-1)
        terms[..., -1] += _SHARE_WEIGHT * np.log(np.maximum(shares, _RAREST) / self.shares)
        # Only differences between classes matter, so the first one's terms need not be spread.
        differences = (terms[:, 1:] - terms[:, :1]).reshape(len(terms), -1)
        nodes = np.ascontiguousarray(differences.T, np.float32)
        cells = overview.at_cells(nodes.reshape(-1, *overview.nodes), evidence.shape, cell)
        return _combined(evidence, levels, cells.reshape(n_classes - 1, -1, *evidence.shape[1:]))

    def fits(self, n_bands: int, n_classes: int) -> bool:
        """Whether the arrays have the right shapes and sound values, as a file's might not."""
        return (
            self.levels.shape == self.means.shape == (n_classes, n_bands)
            and self.background.shape == (n_classes, len(QUANTILES) * n_bands)
            and self.offsets.shape == self.shares.shape == (n_classes,)
            and bool((self.shares > 0).all())
        )


def _scores(values: NDArray, weights: NDArray) -> NDArray:
    """`values @ weights.T`. Unlike BLAS, this sums every row in the same order."""
    return np.sum([np.outer(v, w) for v, w in zip(values.T, weights.T, strict=True)], axis=0)


@cache
def _nearness() -> NDArray[np.float32]:
    """A Gaussian over the samples of a neighbourhood."""
    line = np.exp(-0.5 * ((np.arange(-RADIUS, RADIUS, SPACING) + SPACING / 2) / _NEARBY) ** 2)
    return np.outer(line, line).astype(np.float32)


# Sums may be reordered here, so that they vectorise: the order depends on the node's samples alone.
@numba.njit(nogil=True, fastmath={"contract", "reassoc"})
def _dot(first: NDArray, second: NDArray, count: int) -> float:
    total = f32(0)
    for i in range(count):
        total += first[i] * second[i]
    return float(total)


@kernel
def _refit(
    levels: Planes,
    columns: int,
    centres: NDArray,
    nearness: NDArray,
    means: NDArray,
    terms: NDArray,
    shares: NDArray,
) -> None:
    """Replace each node's trained `terms` and `shares` with its own, if it has any samples."""
    n_classes, n_bands = terms.shape[1], len(levels)
    x, p = np.ones((n_bands + 1, SIDE**2), np.float32), np.empty((n_classes, SIDE**2), np.float32)
    near, total, product = np.empty_like(x[0]), np.empty_like(x[0]), np.empty_like(x[0])
    sums, system = np.empty((n_classes, n_bands + 1)), np.empty((n_bands, n_bands + n_classes))
    for node in range(len(terms)):
        top, left = node // columns * STRIDE, node % columns * STRIDE
        for skip in 2, 1:
            count = _present(levels[:, top:, left:], skip, centres[node], nearness, x, near)
            if count >= _ENOUGH:
                break
        if not count:
            continue
        trained, refitted = terms[node].copy(), terms[node]
        for round_ in range(_ROUNDS + 1):
            for k in range(1, n_classes):
                line = p[k]
                for b in range(n_bands, -1, -1):
                    old, new = trained[k, b] - trained[0, b], refitted[k, b] - refitted[0, b]
                    weight, values = f32(old + _PLASTICITY * (new - old)), x[b]
                    for i in range(count):
                        line[i] = weight if b == n_bands else line[i] + weight * values[i]
            _softmax(p, count, total)
            if round_ < _ROUNDS:
                _weigh(p, count, total)
                _fit_discriminant(x, p, total, count, means[node], product, sums, system, refitted)
        for k in range(n_classes):
            shares[node, k] = _dot(p[k], near, count) / _dot(x[-1], near, count)


@inline
def _present(
    levels: Planes, skip: int, centre: NDArray, nearness: NDArray, x: Planes, near: NDArray
) -> int:
    """Put the samples with data, less the centre, in `x` and their nearness in `near`."""
    size = SIDE**2 // skip
    for row in range(0, SIDE, skip):
        start = np.uint64(row // skip * SIDE)
        for b in range(len(levels)):
            values, middle = np.ascontiguousarray(levels[b, row, :SIDE]), centre[b]
            for i in range(np.uint64(SIDE)):
                x[b, start + i] = values[i] - middle
        for i in range(np.uint64(SIDE)):
            near[start + i] = nearness[row, i]
    count = np.int32(0)
    for i in range(size):
        count += np.int32(x[0, i] == x[0, i])
    if count == size:
        return size
    kept = 0
    for i in range(size):
        if x[0, i] == x[0, i]:
            for b in range(len(levels)):
                x[b, kept] = x[b, i]
            near[kept], kept = near[i], kept + 1
    return kept


@inline
def _softmax(scores: NDArray, count: int, total: NDArray) -> None:
    """In place. The first class's score is taken to be 0, and its line is only written."""
    first = scores[0]
    if len(scores) > 2:  # with two classes, a score that overflows is still the greater
        first[:count] = 0
        for k in range(1, len(scores)):
            for i in range(count):
                first[i] = np.maximum(first[i], scores[k, i])
        for k in range(1, len(scores)):
            for i in range(count):
                scores[k, i] -= first[i]
        for i in range(count):
            first[i] = fast_exp(-first[i])
    else:
        first[:count] = 1
    for k in range(1, len(scores)):
        line = scores[k]
        for i in range(count):
            line[i] = fast_exp(line[i])
        for i in range(count):
            total[i] = line[i] + (total[i] if k > 1 else first[i])
    for k in range(len(scores)):
        line = scores[k]
        for i in range(count):
            line[i] = max(line[i] / total[i], f32(_LEAST_SHARE))


@inline
def _weigh(p: NDArray, count: int, total: NDArray) -> None:
    """Turn probabilities into weights, which only a sure sample has, and sum those over classes."""
    for k in range(len(p)):
        line = p[k]
        for i in range(count):
            weight = max(line[i], f32(0.1))
            for _ in range(_SURENESS):
                weight *= weight
            line[i] = weight + f32(1e-6)  # a class that is absent keeps a trace of every sample
            total[i] = line[i] + (total[i] if k else f32(0))


@inline
def _fit_discriminant(
    x: NDArray,
    weights: NDArray,
    total: NDArray,
    count: int,
    means: NDArray,
    product: NDArray,
    sums: NDArray,
    system: NDArray,
    terms: NDArray,
) -> None:
    """The `terms` of Gaussians with one covariance. `product`, `sums` and `system` are scratch."""
    n_classes, n_bands, all_counts = len(weights), len(x) - 1, 0.0
    for k in range(n_classes):
        for b in range(n_bands + 1):
            sums[k, b] = _dot(weights[k], x[b], count)
        all_counts += sums[k, -1]

    # The covariance, then each class's mean as a further column.
    for a in range(n_bands):
        values = x[a]
        for i in range(count):
            product[i] = total[i] * values[i]
        for b in range(a + 1):
            scatter = _dot(product, x[b], count)
            for k in range(n_classes):
                scatter -= sums[k, a] * sums[k, b] / sums[k, -1]
            system[a, b] = system[b, a] = scatter / all_counts
        system[a, a] = (1 + _SHRINKAGE) * max(system[a, a], 0) + 1e-4
    for k in range(n_classes):
        sums[k, -1] += _MEMORY * all_counts
        for a in range(n_bands):
            sums[k, a] += _MEMORY * all_counts * means[k, a]
            system[a, n_bands + k] = sums[k, a] / sums[k, -1]
    _eliminate(system)
    for k in range(n_classes):
        terms[k, -1] = np.log(sums[k, -1])
        for b in range(n_bands):
            terms[k, b] = system[b, n_bands + k]
            terms[k, -1] -= 0.5 * terms[k, b] * sums[k, b] / sums[k, -1]


@inline
def _eliminate(system: NDArray) -> None:
    """Solve a positive definite system in place. Numba's own solver would import SciPy."""
    for a in range(len(system)):
        pivot = system[a, a]
        for c in range(system.shape[1]):
            system[a, c] /= pivot
        for b in range(len(system)):
            factor = system[b, a] if b != a else 0.0
            for c in range(system.shape[1]):
                system[b, c] -= factor * system[a, c]


@kernel
def _combined(evidence: Planes, levels: Planes, terms: NDArray) -> Planes:
    """`terms` are `(K - 1, B + 1, rows, columns)`, for the classes after the first."""
    n_classes, height, width = evidence.shape
    out, scores = np.empty_like(evidence), np.empty((n_classes, width), np.float32)
    total = np.empty(width, np.float32)
    for row in range(height):
        for k in range(n_classes):
            line, votes = scores[k], evidence[k, row]
            for i in range(width):
                line[i] = f32(1 - _PLASTICITY) * fast_log(max(votes[i], f32(1e-30)))
            if k:
                for b in range(len(levels)):
                    for i in range(width):
                        line[i] += terms[k - 1, b, row, i] * levels[b, row, i]
                first, constants = scores[0], terms[k - 1, len(levels), row]
                for i in range(width):
                    line[i] = (line[i] + constants[i] - first[i]) * f32(1 / _TEMPERATURE)
        _softmax(scores, width, total)
        for k in range(n_classes):
            for i in range(width):
                out[k, row, i] = scores[k, i]
    return out
