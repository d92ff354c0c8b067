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
from artex_scale.read.formats.rasters import Raster
from artex_scale.scene.times import day_number

BANDS = ("frequency", "observations", "first", "last", "days")
OCCURRENCE = Output("occurrence", BANDS, np.dtype(np.float32), np.nan)

#: What is counted for each pixel. `latest` is the day of its last observation.
_COUNTS = ("hits", "observations", "first", "last", "days", "latest")


@dataclass(frozen=True, eq=False)
class Occurrence:
    """Counts the days from `start` to `end`, one at a time, on top of any `earlier` counts.

    `wanted` says of each class of the legend whether it counts. It does so only where a pixel has
    had it in `confirm` observations running, of which some may lie outside those days.
    """

    days: Sequence[Day]
    wanted: NDArray[np.bool_]
    start: date = date.min
    end: date = date.max
    confirm: int = 1
    earlier: Sequence[Raster] = ()

    @property
    def counts(self) -> Output:
        """What `count` gives: the counts, and those that hold if each pixel's run is confirmed."""
        hoped = (*(f"{name} if confirmed" for name in _COUNTS), "run") * (self.confirm > 1)
        return Output("counts", _COUNTS + hoped, np.dtype(np.float32), np.nan, is_working=True)

    def count(self, window: Window) -> dict[str, Planes]:
        planes = np.zeros((len(self.counts.bands), window.size), np.float32)
        planes[[2, 3, 5, 8, 9, 11][: len(planes) // 2]] = np.nan
        for plane, raster in zip(planes, self.earlier, strict=False):
            plane[:] = raster.read(window).reshape(-1)
        sure, hoped, run = planes[:6], planes[6:12], planes[-1]
        for day in self.days:
            classes = day.read(window)[0].reshape(-1)
            number = np.float32(day_number(day.date) if day.date else np.nan)
            counted = classes if not day.date or self.start <= day.date <= self.end else classes[:0]
            if self.confirm == 1:
                _observe(counted, self.wanted, number, sure)
                continue
            is_hit = (classes >= 0) & self.wanted[classes]
            is_miss = (classes >= 0) & ~is_hit
            np.copyto(hoped, sure, where=is_miss)
            run[:] = (run + is_hit) * ~is_miss
            _observe(counted, self.wanted, number, hoped)
            _observe(counted, np.zeros_like(self.wanted), number, sure)
            np.copyto(sure, hoped, where=run >= self.confirm)
        return {"counts": planes.reshape(-1, *window.shape)}

    def read(self, window: Window) -> dict[str, Planes]:
        """The `BANDS` in a window.

        An observation stands for the days that are nearer to it than to the pixel's others, from
        its first observation to its last. Without dates, only the first two bands have values.
        """
        planes = self.count(window)["counts"]
        hits, observations, _, last, days, latest = planes[:6]
        days += np.float32(0.5) * (last == latest)
        days[np.isnan(latest)] = np.nan
        with np.errstate(invalid="ignore"):
            hits /= observations
        return {OCCURRENCE.name: planes[: len(BANDS)]}


@kernel
def _observe(classes: NDArray, wanted: NDArray, day: np.float32, counts: Planes) -> None:
    hits, observations, first = counts[0], counts[1], counts[2]
    last, days, latest = counts[3], counts[4], counts[5]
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
