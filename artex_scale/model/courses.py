"""The classes of a series as courses through the season, and their refit to new ground.

Another year or region has other sowing days, rain and varieties. So a sample of the new ground
first sets how late the season runs, and then moves the classes towards itself.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from artex_scale.feature.radiometry import DB_PER_LEVEL
from artex_scale.model.gaussians import Gaussians
from artex_scale.scene.season import SHIFTS

_RAIN = 1 / DB_PER_LEVEL  # how far the levels of a step differ from year to year


def refit_courses(
    courses: Gaussians, ground: NDArray, days: NDArray, held: NDArray
) -> tuple[Gaussians, int]:
    """The courses of the `held` columns of `(n, F)` new ground, and the days that it lags.

    The columns are each band at each of the `days` in turn.
    """
    steps = held // (len(courses.covariance) // len(days))
    ground, rain = ground[:, held].astype(float), _RAIN**2 * np.equal.outer(steps, steps)
    late = {shift: _later(courses, shift, days)[held].widened(rain) for shift in SHIFTS}

    def likelihood(shift: int) -> float:
        return np.logaddexp.reduce(late[shift].scores(ground), axis=1).sum()

    shift = max(SHIFTS, key=likelihood)
    return late[shift].refitted(ground), shift


def _later(courses: Gaussians, shift: int, days: NDArray) -> Gaussians:
    moves = np.array([np.interp(days - shift, days, step) for step in np.eye(len(days))])
    by_step = courses.means.reshape(len(courses.means), len(days), -1)
    return replace(courses, means=(moves.T @ by_step).reshape(courses.means.shape))
