"""Class areas corrected for the map's errors, from a probability sample of reference points.

These are the stratified estimators of Olofsson, Foody, Herold, Stehman, Woodcock and Wulder
(2014), "Good practices for estimating area and assessing accuracy of land change". They hold for
a simple random or systematic sample, and for one stratified by the map's classes.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from artex_scale.scores.accuracy import Confusion, ratio

_Z_95 = 1.959964


class Estimate(NamedTuple):
    """The 95% interval is `value` ± `margin`."""

    value: NDArray
    margin: NDArray


@dataclass(frozen=True, eq=False)
class AreaEstimates:
    """All but `accuracy` have a value for each class."""

    area: Estimate
    accuracy: Estimate
    users_accuracy: Estimate
    producers_accuracy: Estimate


def undersampled(points: Confusion, mapped_area: NDArray) -> NDArray[np.bool_]:
    """The mapped classes with too few points to have a variance."""
    return (mapped_area > 0) & (points.mapped < 2)


def estimate_areas(points: Confusion, mapped_area: NDArray) -> AreaEstimates:
    """Areas come in the units of `mapped_area`. No class may be `undersampled`."""
    strata = mapped_area > 0
    size, sampled = mapped_area[strata], points.mapped[strata]
    share = points.counts[:, strata] / sampled  # of each stratum (column) that is each class (row)

    # The area that is each class in each stratum, and its variance.
    area, variance = np.zeros((2, *points.counts.shape))
    area[:, strata] = size * share
    variance[:, strata] = size**2 * share * (1 - share) / (sampled - 1)

    total, hit, hit_variance = area.sum(axis=1), area.diagonal(), variance.diagonal()
    found = ratio(hit, total)
    missed_variance = variance.sum(axis=1) - hit_variance
    return AreaEstimates(
        area=_estimate(total, variance.sum(axis=1)),
        accuracy=_estimate(hit.sum() / size.sum(), hit_variance.sum() / size.sum() ** 2),
        users_accuracy=_estimate(ratio(hit, mapped_area), ratio(hit_variance, mapped_area**2)),
        producers_accuracy=_estimate(
            found, ratio((1 - found) ** 2 * hit_variance + found**2 * missed_variance, total**2)
        ),
    )


def _estimate(value: NDArray, variance: NDArray) -> Estimate:
    return Estimate(value, _Z_95 * np.sqrt(variance))
