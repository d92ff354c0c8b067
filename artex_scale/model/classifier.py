"""Gaussian ARTMAP networks that vote, in a metric of their own."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from artex_scale.artmap.categories import Categories
from artex_scale.artmap.metric import Metric
from artex_scale.artmap.prediction import Ensemble

_BATCH = 8192  # places whose features stay in the cache from the metric to the votes


@dataclass(frozen=True, eq=False)
class Classifier:
    """From `priors` to `xi`, the fields are `Ensemble.of`'s options."""

    metric: Metric
    voters: tuple[Categories, ...]
    priors: NDArray[np.float64]
    variance_floor: float = 0.0
    temperature: float = 1.0
    xi: float = 0.0
    #: The mean vote for each class (columns) on held-out samples of each class (rows).
    confusion: NDArray[np.float32] | None = None

    @cached_property
    def ensemble(self) -> Ensemble:
        return Ensemble.of(
            self.voters,
            len(self.priors),
            variance_floor=self.variance_floor,
            priors=self.priors,
            temperature=self.temperature,
            xi=self.xi,
        )

    def __call__(self, features: NDArray) -> NDArray[np.float32]:
        """`(K, ...)` probabilities from `(F, ...)` features."""
        columns = features.reshape(len(features), -1)
        out = np.empty((len(self.priors), columns.shape[1]), np.float32)
        for start in range(0, columns.shape[1], _BATCH):
            batch = slice(start, start + _BATCH)
            out[:, batch] = self.ensemble.probabilities(self.metric(columns[:, batch]))
        return out.reshape(len(out), *features.shape[1:])
