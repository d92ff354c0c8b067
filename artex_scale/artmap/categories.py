"""What a Gaussian ART network knows: a separable Gaussian for each category."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Categories:
    """N categories in M dimensions: the μ, σ² and n of equations 13 and 14, and their classes."""

    means: NDArray[np.float32]  # (N, M)
    variances: NDArray[np.float32]  # (N, M)
    counts: NDArray[np.float64]  # (N,), the training data credited to each
    classes: NDArray[np.int32]  # (N,), the index of the class that each predicts

    @classmethod
    def empty(cls, dimensions: int) -> "Categories":
        nothing = np.empty((0, dimensions), np.float32)
        return cls(nothing, nothing, np.empty(0), np.empty(0, np.int32))

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, which: NDArray | slice) -> "Categories":
        return Categories(
            self.means[which], self.variances[which], self.counts[which], self.classes[which]
        )

    @property
    def dimensions(self) -> int:
        return self.means.shape[1]

    @property
    def log_heights(self) -> NDArray[np.float64]:
        """ln(n / Πσ), the logarithm of each category's input (equation 14) at its own mean."""
        return np.log(self.counts) - 0.5 * np.log(self.variances, dtype=np.float64).sum(axis=1)

    def by_class(self) -> "Categories":
        """The same categories with each class's ensemble together, oldest first."""
        return self[np.argsort(self.classes, kind="stable")]

    def ensemble_bounds(self, n_classes: int) -> NDArray[np.int64]:
        """In `by_class` order, class c owns the categories from bounds[c] up to bounds[c + 1]."""
        return np.cumulative_sum(
            np.bincount(self.classes, minlength=n_classes), include_initial=True
        )
