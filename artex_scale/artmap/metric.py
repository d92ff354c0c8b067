"""The space in which categories are learned: a linear map of the features."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.jit import f32, kernel

_RUN = 496  # pixels that stay in the cache while every direction is summed
_TINY_VARIANCE = 1e-8
_COVARIANCE_WEIGHT = 0.01


@dataclass(frozen=True, eq=False)
class Metric:
    """Takes features x to `directions @ (x - centre)`."""

    directions: NDArray[np.float32]  # (M, F)
    centre: NDArray[np.float32]  # (F,)

    @classmethod
    def standardising(cls, samples: NDArray) -> "Metric":
        """Unit standard deviation in each dimension, as the paper has it."""
        spread = np.sqrt(samples.var(axis=0, dtype=float) + _TINY_VARIANCE)
        return cls._of(np.diag(1 / spread), samples)

    @classmethod
    def discriminant(
        cls,
        samples: NDArray,
        classes: NDArray,
        *,
        shrinkage: float,
        noise: NDArray | float = 0.0,
        keep_last: int = 0,
        least: int = 3,
    ) -> "Metric":
        """Unit spread within classes, along the directions that tell them apart best.

        `noise` is a covariance that the samples do not show, and is added to theirs.
        The last `keep_last` features also stay as dimensions of their own.
        """
        means, covariances = class_moments(samples, classes)
        whitening = whitener(covariances.mean(axis=0) + noise, shrinkage)
        spread = (means - means.mean(axis=0)) @ whitening.T
        # Past K - 1 directions the means have no more to say, and the covariances decide.
        unequal = whitening @ (covariances - covariances.mean(axis=0)) @ whitening.T
        scatter = spread.T @ spread + _COVARIANCE_WEIGHT * (unequal @ unequal).sum(axis=0)
        axes = np.linalg.eigh(scatter)[1].T[::-1]
        directions = axes[: max(len(means) - 1, least)] @ whitening
        if keep_last:
            directions = np.vstack([directions, cls.standardising(samples).directions[-keep_last:]])
        return cls._of(directions, samples)

    @classmethod
    def _of(cls, directions: NDArray, samples: NDArray) -> "Metric":
        centre = samples.mean(axis=0, dtype=float)
        return cls(np.ascontiguousarray(directions, np.float32), centre.astype(np.float32))

    def after(self, view: NDArray[np.float32]) -> "Metric":
        """The same map, of features whose weighted means are `view @ features`."""
        return Metric(self.directions @ view, self.centre @ (view > 0))

    def takes(self, n_features: int) -> bool:
        """Whether this is a finite map of so many features."""
        shaped = self.directions.shape[1:] == self.centre.shape == (n_features,)
        finite = np.isfinite(self.directions).all() and np.isfinite(self.centre).all()
        return shaped and len(self.directions) > 0 and bool(finite)

    def __call__(self, planes: NDArray, limits: NDArray | None = None) -> NDArray[np.float32]:
        """`(F, ...)` to `(M, ...)`. Unlike BLAS, this sums every pixel in the same order.

        `(2, F)` limits are the least and the greatest value that each feature is taken to have.
        """
        size = math.prod(planes.shape[1:])
        features = np.asarray(planes, np.float32).reshape(len(self.centre), size)
        if limits is None:
            limits = no_limits(len(features))
        out = np.empty((len(self.directions), size), np.float32)
        _project(features, limits, self.directions, self.centre, out)
        return out.reshape(len(out), *planes.shape[1:])


def no_limits(n_features: int) -> NDArray[np.float32]:
    return np.array([[-np.inf] * n_features, [np.inf] * n_features], np.float32)


def group_means(values: NDArray, groups: NDArray) -> NDArray[np.float64]:
    """`(G, F)` means of `(n, F)` values, in groups that are counted from 0."""
    sums = np.array([np.bincount(groups, column) for column in values.T])
    return (sums / np.bincount(groups).clip(1)).T


def class_moments(samples: NDArray, classes: NDArray) -> tuple[NDArray, NDArray]:
    """The mean and covariance of each class that is present."""
    members = [samples[classes == c].astype(float) for c in np.flatnonzero(np.bincount(classes))]
    means = np.array([member.mean(axis=0) for member in members])
    residuals = (member - mean for member, mean in zip(members, means, strict=True))
    return means, np.array([residual.T @ residual / len(residual) for residual in residuals])


def whitener(covariance: NDArray, shrinkage: float) -> NDArray:
    """A matrix that gives unit covariance, once that is drawn towards its diagonal."""
    diagonal = np.diag(covariance.diagonal() * shrinkage + _TINY_VARIANCE)
    return np.linalg.inv(np.linalg.cholesky((1 - shrinkage) * covariance + diagonal))


@kernel
def _project(
    features: NDArray, limits: NDArray, directions: NDArray, centre: NDArray, out: NDArray
) -> None:
    """Only the weights that are not 0 are visited, three at a time. A last row of zeros pads."""
    n_features = len(centre)
    columns = np.full((len(directions), n_features + 2), n_features)
    weights, counts = np.zeros(columns.shape, np.float32), np.zeros(len(directions), np.int64)
    is_used = np.zeros(n_features, np.bool_)
    for m in range(len(directions)):
        for f in range(n_features):
            if directions[m, f] != 0:
                columns[m, counts[m]], weights[m, counts[m]] = f, directions[m, f]
                is_used[f], counts[m] = True, counts[m] + 1
    run = np.zeros((n_features + 1, _RUN), np.float32)
    for start in range(0, features.shape[1], _RUN):
        for f in range(n_features):
            if is_used[f]:
                values, line = np.ascontiguousarray(features[f, start : start + _RUN]), run[f]
                low, high, middle = limits[0, f], limits[1, f], centre[f]
                for p in range(values.size):
                    value = low if values[p] < low else values[p]
                    line[p] = (high if value > high else value) - middle
        for m in range(len(directions)):
            total = out[m, start : start + _RUN]
            for t in range(0, max(counts[m], 1), 3):
                a, b, c = run[columns[m, t]], run[columns[m, t + 1]], run[columns[m, t + 2]]
                wa, wb, wc = weights[m, t], weights[m, t + 1], weights[m, t + 2]
                for p in range(total.size):
                    total[p] = (total[p] if t else f32(0)) + wa * a[p] + wb * b[p] + wc * c[p]
