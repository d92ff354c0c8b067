"""The regular steps in time to which a series is brought, and how they are laid on another year."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.stage import Planes
from artex_scale.scene.units import Units

#: The shortest step, in days. Each then takes in all of Sentinel-1's orbits, which repeat in 12.
SHORTEST_STEP = 14
MOST_STEPS = 24
#: How many days earlier or later than the training's a season is looked for.
SHIFTS = sorted(range(-42, 43, 3), key=abs)
#: A series may lack this share of the steps so far.
MOST_LACKING = 0.3

_REACH = 0.85  # of a step; a date that is farther away does not count towards it
_YEAR = 365.2425
_SHIFT_COST = 0.003  # for each day, in log squared distance, so that chance moves no season


@dataclass(frozen=True)
class Season:
    """The steps of a series, each with all the `bands`. Those that training lacked are left out."""

    bands: tuple[str, ...]
    #: What the training scenes were stored as.
    units: Units
    start: date
    #: The day of each step, counted from `start`.
    days: tuple[float, ...]
    step: float
    #: Whether its model refits itself, and so finds the timing and can do without the last steps.
    refits: bool = False
    #: Older models are timed by how the kinds of their ground differed from its mean, in level.
    patterns: tuple[tuple[float, ...], ...] = ()

    def __post_init__(self) -> None:
        widths = {len(pattern) for pattern in self.patterns}
        is_regular = self.step > 0 and len(self.days) > 1 and min(np.diff(self.days)) > 0
        if not (is_regular and self.bands and widths <= {len(self.days) * len(self.bands)}):
            raise ValueError("the season's steps and bands do not agree")

    @classmethod
    def over(cls, dates: Sequence[date], bands: tuple[str, ...], units: Units) -> Self:
        """Even steps from the first of two or more dates to the last."""
        start, span = min(dates), (max(dates) - min(dates)).days
        count = min(max(span // SHORTEST_STEP + 1, 2), len(set(dates)), MOST_STEPS)
        step = span / (count - 1)
        days = tuple(step * number for number in range(count))
        season = cls(bands, units, start, days, step, refits=True)
        held = np.flatnonzero(season.weights(dates).any(axis=0))
        return replace(season, days=tuple(season.days[number] for number in held))

    @property
    def dates(self) -> list[date]:
        return [self.start + timedelta(round(day)) for day in self.days]

    def __str__(self) -> str:
        return f"{self.start} to {self.dates[-1]}"

    def moved(self, days: float) -> Self:
        return replace(self, start=self.start + timedelta(round(days)))

    def weights(self, dates: Sequence[date]) -> NDArray[np.float32]:
        """`(dates, steps)`: how much each date counts towards each step, falling with distance."""
        days = np.array([(day - self.start).days for day in dates], float)
        distances = np.abs(days[:, None] - self.days) / self.step
        return np.where(distances <= _REACH, 1 - distances, 0).astype(np.float32)

    def lacking(self, dates: Sequence[date]) -> list[date]:
        """The steps that none of the dates counts towards."""
        return [self.dates[step] for step in np.flatnonzero(~self.weights(dates).any(axis=0))]

    def so_far(self, dates: Sequence[date]) -> int:
        """How many steps the dates reach, if the model can map a season that is not over."""
        held = np.flatnonzero(self.weights(dates).any(axis=0))
        return max(int(held.max(initial=0)) + 1, 2) if self.refits else len(self.days)

    def in_years_of(self, dates: Sequence[date]) -> list[Self]:
        """This season in each year that the dates touch, the one that they cover best first."""
        first, last = ((day - self.start).days for day in (min(dates), max(dates)))
        years = range(math.floor((first - self.days[-1]) / _YEAR), math.ceil(last / _YEAR) + 1)
        seasons = [self.moved(year * _YEAR) for year in sorted(years, key=abs)]
        return sorted(seasons, key=lambda season: len(season.lacking(dates)))

    def best_shift(self, sample: Callable[[Self], NDArray]) -> int:
        """By how many days the ground's season runs later than that of the `patterns`.

        `sample` gives the ground's amplitudes at a season's steps, as `(places, steps, bands)`.
        """
        patterns = np.array(self.patterns)

        def misfit(shift: int) -> float:
            amplitudes = sample(self.moved(shift))
            levels = np.log(amplitudes[(amplitudes > 0).all(axis=(1, 2))], dtype=float)
            if len(levels) < 64:
                return math.inf
            levels -= levels.mean(axis=1, keepdims=True)
            places = (levels - levels.mean(axis=0)).reshape(len(levels), -1)
            # BLAS would round differently on each machine.
            gaps = (patterns**2).sum(axis=1) - 2 * np.einsum("pf,cf->pc", places, patterns)
            nearest = abs(gaps + (places**2).sum(axis=1)[:, None]).min(axis=1)
            return np.log(nearest + 1e-6).mean() + _SHIFT_COST * abs(shift)

        return min(SHIFTS, key=misfit)


class Ground(NamedTuple):
    """What a model needs of a series to refit itself, apart from the pixels that it maps."""

    #: Reads some patches that are spread over the whole series, whatever the area and masks.
    patches: Callable[[], list[Planes]]
    #: For each step, whether any date counts towards it.
    held: tuple[bool, ...]
