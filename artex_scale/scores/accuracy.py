"""How right a map is: its confusion matrix, its errors at boundaries, and its confidence."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

BINS = 10

#: How near a boundary is near: in pixels, from centre to centre.
HALO = 5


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


@dataclass(frozen=True, eq=False)
class Reliability:
    """Sums over the pixels in each of ten equal ranges of confidence.

    The rows of `sums` are the number of pixels, their confidence, and the number that are right.
    """

    sums: NDArray

    @classmethod
    def of(
        cls, confidence: NDArray, correct: NDArray, weights: NDArray | None = None
    ) -> "Reliability":
        bins = np.clip(confidence * BINS, 0, BINS - 1).astype(np.intp)
        weight = np.ones(bins.shape) if weights is None else weights
        return cls(
            np.array([np.bincount(bins, weight * x, BINS) for x in (1, confidence, correct)])
        )

    @property
    def pixels(self) -> NDArray:
        return self.sums[0]

    @property
    def confidence(self) -> NDArray:
        return ratio(self.sums[1], self.pixels)

    @property
    def accuracy(self) -> NDArray:
        return ratio(self.sums[2], self.pixels)

    @property
    def calibration_error(self) -> float:
        """The expected gap between confidence and accuracy."""
        return float(ratio(abs(self.sums[1] - self.sums[2]).sum(), self.pixels.sum()))


def near_boundary(classes: NDArray[np.int16]) -> NDArray[np.bool_]:
    """Whether a pixel labelled as another class lies within `HALO`. Unlabelled pixels are -1."""
    # In both, unlabelled is 0. Another class is higher than a pixel's own in one or the other.
    rising, falling = (classes + 1).astype(np.uint8), (~classes).astype(np.uint8)
    return (classes >= 0) & ((_highest_near(rising) > rising) | (_highest_near(falling) > falling))


def _highest_near(values: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The maximum over a disc, built of rows. It is many times faster than SciPy's footprints."""
    height, width = values.shape
    padded = np.pad(values, HALO)
    along = padded[:, HALO:-HALO].copy()
    highest, covered = np.zeros_like(values), 0
    for down in range(HALO, -1, -1):
        while covered < math.isqrt(HALO**2 - down**2):
            covered += 1
            for left in (HALO - covered, HALO + covered):
                np.maximum(along, padded[:, left : left + width], out=along)
        for top in {HALO - down, HALO + down}:
            np.maximum(highest, along[top : top + height], out=highest)
    return highest
