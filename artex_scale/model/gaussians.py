"""A Gaussian for each class, all with one covariance, and their refit to ground with no labels."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from artex_scale.artmap.metric import Metric, whitener
from artex_scale.model.classifier import Classifier, one_for_each_class

_ROUNDS = 4
MEMORY = 0.3  # what a class's labels count for, against a fair share of the unlabelled ground


@dataclass(frozen=True, eq=False)
class Gaussians:
    means: NDArray[np.float64]  # (K, F)
    covariance: NDArray[np.float64]  # (F, F)

    def fits(self, n_bands: int, n_classes: int) -> bool:
        """Whether the arrays have the right shapes and sound values, as a file's might not."""
        shaped = self.means.shape + self.covariance.shape == (n_classes, *[n_bands] * 3)
        return shaped and bool(np.linalg.eigvalsh(self.covariance).min() > 0)

    def __getitem__(self, columns: NDArray) -> Self:
        covariance = self.covariance[np.ix_(columns, columns)]
        return replace(self, means=self.means[:, columns], covariance=covariance)

    def widened(self, noise: NDArray | float) -> Self:
        return replace(self, covariance=self.covariance + noise)

    @property
    def discriminant(self) -> tuple[NDArray, NDArray]:
        """`(K, F)` weights and `(K,)` offsets."""
        weights = np.linalg.solve(self.covariance, self.means.T).T
        return weights, -(self.means * weights).sum(axis=1) / 2

    def scores(self, ground: NDArray) -> NDArray:
        """`(n, K)` log likelihoods, but for a term that depends on the place and the covariance."""
        weights, offsets = self.discriminant
        return ground @ weights.T + offsets

    def refitted(self, ground: NDArray, noise: NDArray | float = 0.0) -> Self:
        """The classes label `(n, F)` ground, move towards the places that they are sure of, and
        label it again. `noise` is a covariance that they allow for while they label.
        """
        found, counts, memory = self, np.ones(len(self.means)), MEMORY / len(self.means)
        for _ in range(_ROUNDS):
            scores = found.widened(noise).scores(ground) + np.log(counts)
            weights = np.exp(2 * (scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))).T
            weights /= weights.sum()
            counts = weights.sum(axis=1) + memory
            means = (weights @ ground + memory * self.means) / counts[:, None]
            scatter = memory * self.covariance
            for mean, own in zip(means, weights, strict=True):
                scatter += (ground - mean).T * own @ (ground - mean)
            found = replace(self, means=means, covariance=scatter / (1 + memory))
        return found

    def classifier(self, view: NDArray[np.float32], priors: NDArray) -> Classifier:
        """One category for each class, of the levels that `view` takes from the features."""
        whitening, centre = whitener(self.covariance, 0), self.means.mean(axis=0)
        spread = (self.means - centre) @ whitening.T
        axes = np.linalg.svd(spread, full_matrices=False)[2][: len(priors) - 1]
        metric = Metric((axes @ whitening).astype("f4"), centre.astype("f4")).after(view)
        return Classifier(metric, one_for_each_class(spread @ axes.T), priors)
