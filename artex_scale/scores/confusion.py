"""The confusion matrix, and the scores that follow from it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray


def ratio(part: ArrayLike, whole: ArrayLike) -> NDArray:
    """NaN where there is nothing to divide by."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.equal(whole, 0), np.nan, np.divide(part, whole))


@dataclass(frozen=True, eq=False)
class Confusion:
    """`counts[i, j]` pixels are labelled as class i and mapped as class j.

    Scores are fractions. Means run over the classes that have labels.
    """

    counts: NDArray

    @classmethod
    def of(cls, labelled: NDArray, mapped: NDArray, n_classes: int) -> "Confusion":
        """From each pixel's two class indices."""
        pairs = labelled.astype(np.intp).ravel() * n_classes + mapped.ravel()
        return cls(np.bincount(pairs, minlength=n_classes**2).reshape(n_classes, n_classes))

    @property
    def labelled(self) -> NDArray:
        return self.counts.sum(axis=1)

    @property
    def mapped(self) -> NDArray:
        return self.counts.sum(axis=0)

    @property
    def correct(self) -> NDArray:
        return self.counts.diagonal()

    @property
    def producers_accuracy(self) -> NDArray:
        """Recall: the share of each class that the map finds."""
        return ratio(self.correct, self.labelled)

    @property
    def users_accuracy(self) -> NDArray:
        """Precision: the share of each mapped class that truly is that class."""
        return ratio(self.correct, self.mapped)

    @property
    def f1(self) -> NDArray:
        return ratio(2 * self.correct, self.labelled + self.mapped)

    @property
    def iou(self) -> NDArray:
        return ratio(self.correct, self.labelled + self.mapped - self.correct)

    @property
    def error(self) -> float:
        return float(ratio(self.counts.sum() - self.correct.sum(), self.counts.sum()))

    @property
    def balanced_error(self) -> float:
        """The error if every class had as many labels."""
        return 1 - self._mean(self.producers_accuracy)

    @property
    def mean_iou(self) -> float:
        return self._mean(self.iou)

    @property
    def mean_f1(self) -> float:
        return self._mean(self.f1)

    @property
    def kappa(self) -> float:
        """Cohen's, which is NaN if labels and map have one and the same class."""
        total = self.counts.sum()
        chance = ratio(self.labelled, total) @ ratio(self.mapped, total)
        return float(1 - ratio(self.error, 1 - chance))

    def _mean(self, scores: NDArray) -> float:
        present = self.labelled > 0
        return float(ratio(scores[present].sum(), present.sum()))
