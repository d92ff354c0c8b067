"""Class probabilities from Gaussian ARTMAP networks that vote: equations 13 to 16.

The kernel vectorises across pixels, in runs that stay in the first-level cache. Every run has the
same length, so a pixel meets the same instructions wherever it stands.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from artex_scale.artmap.categories import Categories
from artex_scale.core.jit import f32, fast_exp, fast_log, inline, kernel

#: The paper's ξ, for features of unit standard deviation.
XI = 1e-5
#: The share of a class that its broad category gets, where one is wanted.
TAIL = 1e-3

_RUN = 256
_GROUP = 4  # dimensions summed in registers between visits to memory
_LOWEST = f32(-1e30)
_LEAST_LOG_SHARE = f32(-50.0)
_LEAST_VOTE = f32(1e-12)  # what ξ leaves to a pixel unlike every category; e^-50 of it is normal


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The categories of all voters, laid out for prediction.

    Category j's log input is `log_heights[j] - Σ (x * scales[j] + offsets[j])²`. Voter v's
    categories of class c run from `bounds[v, c]` up to `bounds[v, c + 1]`.
    """

    dimensions: int
    scales: NDArray[np.float32]
    offsets: NDArray[np.float32]
    log_heights: NDArray[np.float32]
    bounds: NDArray[np.int64]
    temperature: float
    xi: float

    @classmethod
    def of(
        cls,
        voters: Sequence[Categories],
        n_classes: int,
        *,
        variance_floor: float = 0.0,
        priors: ArrayLike | None = None,
        temperature: float = 1.0,
        xi: float = 0.0,
        tail: float = 0.0,
    ) -> "Ensemble":
        """`variance_floor` is added to every variance, and `priors` replace the classes' shares
        of the counts. `temperature` divides each class's log evidence. `xi` is equation 15's ξ.

        Far from the training data the broadest category wins, whatever its class. With a `tail`,
        each class gives that share to one more category, all equally broad, and the nearest wins.
        """
        if tail:
            voters = [_with_tails(voter, tail) for voter in voters]
        if priors is not None:
            voters = [_with_priors(voter, np.asarray(priors, float)) for voter in voters]
        voters = [
            replace(voter, variances=voter.variances + f32(variance_floor)).by_class()
            for voter in voters
        ]
        starts = np.cumsum([0, *map(len, voters[:-1])])
        bounds = np.stack([voter.ensemble_bounds(n_classes) for voter in voters]) + starts[:, None]
        scales = np.concatenate([(2.0 * voter.variances) ** -0.5 for voter in voters])
        offsets = -scales * np.concatenate([voter.means for voter in voters])
        dimensions = voters[0].dimensions
        # A last group is filled up, unless it has one dimension, as with the paper's 17.
        padding = (0, 0), (0, 0 if dimensions % _GROUP == 1 else -dimensions % _GROUP)
        return cls(
            dimensions,
            np.pad(scales, padding).astype(np.float32, order="C"),
            np.pad(offsets, padding).astype(np.float32, order="C"),
            np.concatenate([voter.log_heights for voter in voters], dtype=np.float32),
            bounds,
            temperature,
            xi,
        )

    @property
    def n_classes(self) -> int:
        return self.bounds.shape[1] - 1

    def probabilities(self, planes: ArrayLike) -> NDArray[np.float32]:
        """The voters' mean z for `(M, ...)` features, as `(K, ...)`.

        A pixel's probabilities sum to 1, or with ξ to less, but never to 0. A pixel with a NaN
        feature gets equal ones.
        """
        planes = np.require(planes, np.float32, ["C", "W"])
        if len(planes) != self.dimensions:
            raise ValueError(f"expected {self.dimensions} features, not {len(planes)}")
        result = np.zeros((self.n_classes, *planes.shape[1:]), np.float32)
        self.add_votes(planes.reshape(self.dimensions, -1), 1.0, result.reshape(len(result), -1))
        return result

    def add_votes(self, features: NDArray, weight: float, total: NDArray, start: int = 0) -> None:
        """Add `weight` × the probabilities of `(M, n)` features to `total`, from `start` on."""
        _vote(
            features,
            self.scales,
            self.offsets,
            self.log_heights,
            self.bounds,
            f32(1 / self.temperature),
            f32(math.log(self.xi) if self.xi else -math.inf),
            f32(weight / len(self.bounds)),
            total,
            start,
        )


def _with_tails(voter: Categories, share: float) -> Categories:
    classes, members = np.unique(voter.classes, return_inverse=True)
    counts = np.bincount(members, voter.counts)
    means = np.array([np.bincount(members, voter.counts * axis) for axis in voter.means.T]) / counts
    variances = np.full(means.T.shape, 1.5 * voter.variances.max())
    return Categories(
        np.vstack([voter.means, means.T], dtype=np.float32),
        np.vstack([voter.variances, variances], dtype=np.float32),
        np.append(voter.counts, share * counts),
        np.append(voter.classes, classes),
    )


def _with_priors(voter: Categories, priors: NDArray) -> Categories:
    """Share out the same total count, on which ξ's effect depends, as the priors say."""
    class_counts = np.bincount(voter.classes, voter.counts)[voter.classes]
    counts = voter.counts / class_counts * priors[voter.classes] / priors.sum() * voter.counts.sum()
    return replace(voter, counts=counts)[counts > 0]


@kernel
def _vote(
    features: NDArray,
    scales: NDArray,
    offsets: NDArray,
    log_heights: NDArray,
    bounds: NDArray,
    coldness: np.float32,
    log_xi: np.float32,
    weight: np.float32,
    result: NDArray,
    offset: int,
) -> None:
    n_voters, n_classes = len(bounds), len(result)
    largest_ensemble = 1
    for v in range(n_voters):
        for c in range(n_classes):
            largest_ensemble = max(largest_ensemble, bounds[v, c + 1] - bounds[v, c])
    run, log_inputs = _rows(scales.shape[1]), _rows(largest_ensemble)
    evidence, scratch = _rows(n_classes), _rows(2)
    top, total = scratch[0], scratch[1]

    for start in range(0, features.shape[1], _RUN):
        count = min(features.shape[1] - start, _RUN)
        for i in range(len(features)):
            for p in range(count):
                run[i, p] = features[i, np.uint64(start + p)]
        for v in range(n_voters):
            for c in range(n_classes):
                first, size = bounds[v, c], bounds[v, c + 1] - bounds[v, c]
                for n in range(size):
                    _log_input(run, scales, offsets, log_heights, first + n, log_inputs, n)
                _log_sum(log_inputs, size, top, total, evidence[c])
            _normalise(evidence, coldness, log_xi, weight, top, total)
            for c in range(n_classes):
                for p in range(count):
                    result[c, np.uint64(offset + start + p)] += evidence[c, p] * total[p]


@inline
def _rows(count: int) -> NDArray:
    """Zeroed rows of one run each that start on cache lines, so that no vector straddles two."""
    memory = np.zeros(count * _RUN + 16, np.float32)
    skip = (16 - np.int64(memory.ctypes.data) // 4 % 16) % 16
    return memory[skip : skip + count * _RUN].reshape(count, _RUN)


@inline
def _log_input(
    run: NDArray, scales: NDArray, offsets: NDArray, heights: NDArray, j: int, out: NDArray, n: int
) -> None:
    """Equations 13 and 14: ln g of category j, in row n of `out`."""
    grouped, height = len(run) // _GROUP * _GROUP, heights[j]
    for i in range(0, grouped, _GROUP):
        s0, s1, s2, s3 = scales[j, i], scales[j, i + 1], scales[j, i + 2], scales[j, i + 3]
        o0, o1, o2, o3 = offsets[j, i], offsets[j, i + 1], offsets[j, i + 2], offsets[j, i + 3]
        for p in range(_RUN):
            d0, d1 = run[i, p] * s0 + o0, run[i + 1, p] * s1 + o1
            d2, d3 = run[i + 2, p] * s2 + o2, run[i + 3, p] * s3 + o3
            out[n, p] = (out[n, p] if i else height) - d0 * d0 - d1 * d1 - d2 * d2 - d3 * d3
    for i in range(grouped, len(run)):
        scale, offset = scales[j, i], offsets[j, i]
        for p in range(_RUN):
            d = run[i, p] * scale + offset
            out[n, p] = (out[n, p] if i else height) - d * d


@inline
def _column_maxima(rows: NDArray, count: int, top: NDArray) -> None:
    """NaN and overflow count as `_LOWEST`, which still beats a class with no category."""
    least = _LOWEST if count else f32(-np.inf)
    for p in range(_RUN):
        top[p] = least
    for n in range(0, count, 2):
        other = min(n + 1, count - 1)
        for p in range(_RUN):
            greater = rows[n, p] if rows[n, p] > top[p] else top[p]
            top[p] = rows[other, p] if rows[other, p] > greater else greater


@inline
def _decay(x: np.float32) -> np.float32:
    """e^x for x ≤ 0, within 4e-6 and in fewer steps than `fast_exp`. It stops at e^-50."""
    twos = (x if x > _LEAST_LOG_SHARE else _LEAST_LOG_SHARE) * f32(1.44269504)
    whole = np.floor(twos)
    r = twos - whole
    series = f32(0.24128020) + r * (f32(0.05224249) + r * f32(0.01342668))
    series = f32(1.0) + r * (f32(0.69304485) + r * series)
    return np.int32(f32(series).view(np.int32) + (np.int32(whole) << 23)).view(np.float32)


@inline
def _log_sum(log_inputs: NDArray, count: int, top: NDArray, total: NDArray, out: NDArray) -> None:
    """Equation 16's sum over one class's ensemble, as a logarithm."""
    if count <= 1:
        _column_maxima(log_inputs, count, out)
        return
    _column_maxima(log_inputs, count, top)
    for n in range(count):
        for p in range(_RUN):
            total[p] = (total[p] if n else f32(0)) + _decay(log_inputs[n, p] - top[p])
    for p in range(_RUN):
        out[p] = top[p] + fast_log(total[p])


@inline
def _normalise(
    evidence: NDArray,
    coldness: np.float32,
    log_xi: np.float32,
    weight: np.float32,
    top: NDArray,
    scale: NDArray,
) -> None:
    """Equation 15: the classes' log evidence becomes votes, once it is multiplied by `scale`."""
    _column_maxima(evidence, len(evidence), top)
    for c in range(len(evidence)):
        for p in range(_RUN):
            evidence[c, p] = _decay((evidence[c, p] - top[p]) * coldness)
            scale[p] = (scale[p] if c else f32(0)) + evidence[c, p]
    if log_xi > -np.inf:
        for p in range(_RUN):
            scale[p] += fast_exp((log_xi - top[p]) * coldness)
    for p in range(_RUN):
        scale[p] = weight * max(f32(1) / scale[p], _LEAST_VOTE)
