"""Whether confidence means what it says."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from artex_scale.scores.confusion import ratio

BINS = 10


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
