"""Class areas and accuracies from a stratified sample of points, whatever its strata are.

The estimates and their standard errors are those of Stehman (2014), "Estimating area and map
accuracy for stratified random sampling when the strata are different from the map classes".

The usual interval of 1.96 standard errors takes a stratum with no error among its points to have
none at all. These intervals come from a Bayesian bootstrap of each stratum, with one more point:
in half of the draws the one that would raise the figure most, and in the others the one that would
lower it most. For a single stratum, that is the mid-p binomial interval.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_DRAWS = 10_000

Mask = NDArray[np.bool_]


class Points(NamedTuple):
    """Each point's stratum, the area that it stands for, and its two class indices.

    Both are -1 for a point off the map, which tells only how much of its stratum is on it.
    """

    stratum: NDArray[np.intp]
    weight: NDArray[np.float64]
    labelled: NDArray
    mapped: NDArray


class Estimate(NamedTuple):
    """The 95% interval runs from `low` to `high`. `value` ± `margin` is one that is centred."""

    value: NDArray
    margin: NDArray
    low: NDArray
    high: NDArray
    standard_error: NDArray


@dataclass(frozen=True, eq=False)
class AreaEstimates:
    """All but `accuracy` have a value for each class. Areas are in the units of the weights."""

    area: Estimate
    accuracy: Estimate
    users_accuracy: Estimate
    producers_accuracy: Estimate


def estimate_areas(points: Points, mapped_area: NDArray) -> AreaEstimates:
    """`mapped_area` is each class's on the map, which shows how much of it the points missed."""
    cells = _Cells(points, mapped_area)
    on_map, everywhere = cells.mapped >= 0, np.ones(len(cells.mapped), bool)

    def of_class(index: int) -> list[NDArray]:
        labelled, mapped = cells.labelled == index, cells.mapped == index
        return [
            cells.share(labelled, lambda true: (true & on_map, everywhere)) * cells.area.sum(),
            cells.share(labelled, lambda true: (true & mapped, mapped)),
            cells.share(labelled, lambda true: (true & mapped, true & on_map)),
        ]

    area, users, producers = np.transpose(list(map(of_class, range(len(mapped_area)))), (1, 2, 0))
    accuracy = cells.share(cells.labelled == cells.mapped, lambda true: (true & on_map, on_map))
    return AreaEstimates(*(Estimate(*each) for each in (area, accuracy, users, producers)))


class _Cells:
    """The points in groups of one stratum, label and mapped class, and draws of each one's area."""

    def __init__(self, points: Points, mapped_area: NDArray) -> None:
        _, strata, counts = np.unique(points.stratum, return_inverse=True, return_counts=True)
        triples = [strata, points.labelled, points.mapped]
        keys, cell = np.unique(triples, return_inverse=True, axis=1)
        area = np.bincount(cell, points.weight)
        weight = np.bincount(cell, points.weight**2) / area

        # What the points missed of a mapped class is an empty cell where they lie furthest apart.
        classes = np.arange(len(mapped_area))
        missed = mapped_area - (keys[2] == classes[:, None]) @ area
        empty = np.broadcast_arrays(keys[0, weight.argmax()], -1, classes)
        self.stratum, self.labelled, self.mapped = np.hstack([keys, empty])
        self.area = np.append(area, np.zeros(len(classes)))
        self._weight = np.append(weight, missed.clip(0, weight.max()))
        self._sizes = np.bincount(self.stratum, self.area)
        self._squares = (
            self.area * self._weight * (counts / np.maximum(counts - 1, 1))[self.stratum]
        )

        random = np.random.default_rng(0)
        self._drawn = np.zeros((len(self.area), _DRAWS))
        self._drawn[: len(area)] = random.gamma(area / weight, weight, (_DRAWS, len(area))).T
        self._totals = np.add.reduceat(self._drawn, np.searchsorted(keys[0], range(len(counts))))
        self._drawn *= (self._sizes[:, None] / self._totals)[self.stratum]
        self._extra = random.exponential(size=_DRAWS)

    def share(self, true: Mask, masks: Callable[[Mask], tuple[Mask, Mask]]) -> NDArray:
        """The fields of an `Estimate` of one area over another.

        `masks` says which cells count towards each, given those of which something is `true`.
        """
        part, whole = masks(true)
        if not (total := self.area @ whole):
            return np.full(len(Estimate._fields), np.nan)
        value = self.area @ part / total
        means = np.bincount(self.stratum, self.area * (part - value * whole)) / self._sizes

        # The further point is like those of some cell, but may have either answer.
        parts, wholes = np.stack([(part, whole), masks(~true)], axis=1)
        residuals = parts - value * wholes - means[self.stratum]
        pulls = self._weight * residuals
        draws = [
            self._with_point(part, cell, parts[answer, cell])
            / self._with_point(whole, cell, wholes[answer, cell])
            for answer, cell in (divmod(i, len(true)) for i in (pulls.argmin(), pulls.argmax()))
        ]
        low, high = np.quantile(draws, [0.025, 0.975])
        margin = np.quantile(np.abs(draws - value), 0.95)
        error = np.sqrt(self._squares @ residuals[0] ** 2) / total
        return np.array([value, margin, min(low, value), max(high, value), error]).clip(0, 1)

    def _with_point(self, cells: Mask, like: int, counts: bool) -> NDArray:
        """Draws of the area of some cells, had there been one more point `like` those of a cell."""
        stratum, extra = self.stratum[like], self._weight[like] * self._extra
        there = self._drawn[cells & (self.stratum == stratum)].sum(axis=0)
        taken = extra / (extra + self._totals[stratum])
        return self._drawn[cells].sum(axis=0) + taken * (counts * self._sizes[stratum] - there)
