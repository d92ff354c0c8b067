"""The classes of a series as courses through the season, and their refit to new ground.

Another year or region has other sowing days, rain and varieties. So a sample of the new ground
first sets how late the season runs. The classes then label that sample, move towards the places
that they are sure of, and label it again.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from artex_scale.artmap.categories import Categories
from artex_scale.artmap.metric import Metric, whitener
from artex_scale.feature.radiometry import DB_PER_LEVEL
from artex_scale.model.classifier import Classifier
from artex_scale.scene.season import SHIFTS

_ROUNDS = 4
_MEMORY = 0.4  # what a class's trained course counts for, against a fair share of the new ground
_RAIN = 1 / DB_PER_LEVEL  # how far the levels of a step differ from year to year


@dataclass(frozen=True, eq=False)
class Courses:
    """A Gaussian for each class, over each band at each step in turn. All have one covariance."""

    means: NDArray[np.float64]  # (K, F)
    covariance: NDArray[np.float64]  # (F, F)

    def fits(self, n_bands: int, n_classes: int) -> bool:
        """Whether the arrays have the right shapes and sound values, as a file's might not."""
        shaped = self.means.shape + self.covariance.shape == (n_classes, *[n_bands] * 3)
        return shaped and bool(np.linalg.eigvalsh(self.covariance).min() > 0)

    def __getitem__(self, columns: NDArray) -> Self:
        covariance = self.covariance[np.ix_(columns, columns)]
        return replace(self, means=self.means[:, columns], covariance=covariance)

    def classifier(self, view: NDArray[np.float32], priors: NDArray) -> Classifier:
        """One category for each class, of the levels that `view` takes from the features."""
        whitening, centre = whitener(self.covariance, 0), self.means.mean(axis=0)
        spread = (self.means - centre) @ whitening.T
        axes = np.linalg.svd(spread, full_matrices=False)[2][: len(priors) - 1]
        metric = Metric((axes @ whitening).astype("f4"), centre.astype("f4")).after(view)
        means, classes = (spread @ axes.T).astype("f4"), np.arange(len(priors), dtype=np.int32)
        categories = Categories(means, np.ones_like(means), np.ones(len(priors)), classes)
        return Classifier(metric, (categories,), priors)

    def refitted(self, ground: NDArray, days: NDArray, held: NDArray) -> tuple[Self, int]:
        """The courses of the `held` columns of `(n, F)` new ground, and the days that it lags."""
        same_step = np.kron(np.eye(len(days)), np.ones((len(self.covariance) // len(days),) * 2))
        rained = replace(self, covariance=self.covariance + _RAIN**2 * same_step)
        ground, late = ground[:, held].astype(float), {s: rained._later(s, days) for s in SHIFTS}
        fits = {s: np.logaddexp.reduce(c[held]._scores(ground), 1).sum() for s, c in late.items()}
        shift = max(fits, key=fits.__getitem__)
        found, trained = late[shift][held], self._later(shift, days)[held]
        counts = np.ones(len(self.means))
        for _ in range(_ROUNDS):
            scores = found._scores(ground) + np.log(counts)
            weights = np.exp(2 * (scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)))
            weights /= weights.sum()
            counts = weights.sum(axis=0) + _MEMORY / len(counts)
            means = (weights.T @ ground + _MEMORY / len(counts) * trained.means) / counts[:, None]
            scatter = sum(
                (ground - m).T * w @ (ground - m) for m, w in zip(means, weights.T, strict=True)
            )
            covariance = (scatter + _MEMORY / len(counts) * trained.covariance) / (
                1 + _MEMORY / len(counts)
            )
            found = replace(self, means=means, covariance=covariance)
        return found, shift

    def _later(self, shift: int, days: NDArray) -> Self:
        moves = np.array([np.interp(days - shift, days, step) for step in np.eye(len(days))])
        by_step = self.means.reshape(len(self.means), len(days), -1)
        return replace(self, means=(moves.T @ by_step).reshape(self.means.shape))

    def _scores(self, ground: NDArray) -> NDArray:
        """`(n, K)` log likelihoods, but for a term that depends on the place and the covariance."""
        weights = np.linalg.solve(self.covariance, self.means.T)
        return ground @ weights - (self.means * weights.T).sum(axis=1) / 2
