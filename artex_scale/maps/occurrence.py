"""How often, since when and for how long each pixel has had a class."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.jit import f32, kernel
from artex_scale.core.stage import Output, Planes
from artex_scale.core.window import Window
from artex_scale.maps.days import Day

BANDS = ("frequency", "observations", "first", "last", "days")
OCCURRENCE = Output("occurrence", BANDS, np.dtype(np.float32), np.nan)

_EPOCH = date(1970, 1, 1)


@dataclass(frozen=True, eq=False)
class Occurrence:
    """`wanted` says of each class of the legend whether it counts. Days are read one at a time."""

    days: Sequence[Day]
    wanted: NDArray[np.bool_]

    def read(self, window: Window) -> dict[str, Planes]:
        """The `BANDS` in a window.

        An observation stands for the days that are nearer to it than to the pixel's others, from
        its first observation to its last. Without dates, only the first two bands have values.
        """
        planes = np.zeros((len(BANDS), window.size), np.float32)
        hits, observations, first, last, days = planes
        first[:] = last[:] = np.nan
        latest = np.full(window.size, np.nan, np.float32)
        for day in self.days:
            number = np.float32((day.date - _EPOCH).days if day.date else np.nan)
            _observe(day.read(window)[0].reshape(-1), self.wanted, number, planes, latest)
        days += np.float32(0.5) * (last == latest)
        days[np.isnan(latest)] = np.nan
        with np.errstate(invalid="ignore"):
            hits /= observations
        return {OCCURRENCE.name: planes.reshape(-1, *window.shape)}


@kernel
def _observe(
    classes: NDArray, wanted: NDArray, day: np.float32, planes: Planes, latest: Planes
) -> None:
    hits, observations, first, last, days = planes[0], planes[1], planes[2], planes[3], planes[4]
    for i in range(classes.size):
        if classes[i] < 0:
            continue
        half = (day - latest[i]) / f32(2) if observations[i] else f32(0.5)
        if last[i] == latest[i]:
            days[i] += half
        if wanted[classes[i]]:
            first[i] = first[i] if hits[i] else day
            hits[i], last[i], days[i] = hits[i] + 1, day, days[i] + half
        observations[i], latest[i] = observations[i] + 1, day
