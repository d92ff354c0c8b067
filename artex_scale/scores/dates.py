"""How well a map dates changes, at points whose change or lack of one is known."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from artex_scale.scores.accuracy import ratio
from artex_scale.scores.tables import Json, plain, to_csv

#: In days: one and two of Sentinel-1's cycles, and then from a month to a year.
TOLERANCES = (12, 24, 30, 60, 90, 180, 365)


class DatedPoints(NamedTuple):
    """The days from and to which each point changed, and the map's day; NaT for no change."""

    start: NDArray[np.datetime64]
    end: NDArray[np.datetime64]
    mapped: NDArray[np.datetime64]
    #: Whether the map covers it. One that it does not is in no score.
    on_map: NDArray[np.bool_]


@dataclass(frozen=True, eq=False, repr=False)
class DateEvaluation:
    """What `evaluate` gives for a map of dates. Every point counts alike."""

    points: DatedPoints

    @property
    def stable(self) -> int:
        """The points with no date."""
        return int(np.sum(self.points.on_map & np.isnat(self.points.start)))

    @property
    def false_alarms(self) -> int:
        """The stable points that the map gives a date."""
        return int(np.sum(np.isnat(self.points.start) & ~np.isnat(self.points.mapped)))

    @property
    def changed(self) -> int:
        """The points with a date."""
        return int(self.points.on_map.sum()) - self.stable

    @property
    def found(self) -> int:
        """The changed points that the map gives any date."""
        return int(np.isfinite(self.lags).sum())

    @property
    def lags(self) -> NDArray[np.float64]:
        """For each point, the days by which the map is late, or NaN unless both have a date."""
        start, end, mapped, _ = self.points
        nearest = np.minimum(np.maximum(mapped, start), end)
        return np.divide(np.subtract(mapped, nearest), np.timedelta64(1, "D"))

    def within(self, days: float) -> int:
        """The changed points that the map dates no more than so many days early or late."""
        return int(np.sum(abs(self.lags) <= days))

    def to_json(self) -> Json:
        quartiles = np.nanpercentile(self.lags, [25, 50, 75]).tolist() if self.found else [None] * 3
        return {
            "stable": self.stable,
            "false_alarms": self.false_alarms,
            "false_alarm_share": plain(ratio(self.false_alarms, self.stable)),
            "changed": self.changed,
            "found": self.found,
            "found_share": plain(ratio(self.found, self.changed)),
            "dated_within": [
                {"days": days, "points": count, "share": plain(ratio(count, self.changed))}
                for days, count in zip(TOLERANCES, map(self.within, TOLERANCES), strict=True)
            ],
            "lag_days": dict(
                zip(("lower_quartile", "median", "upper_quartile"), quartiles, strict=True)
            ),
            "labelled_on_nodata": int(np.sum(~self.points.on_map)),
        }

    def to_csv(self) -> bytes:
        """A row for each point, in the order of the labels."""
        columns = [*(each.tolist() for each in self.points), map(plain, self.lags)]
        return to_csv([[*DatedPoints._fields, "lag_days"], *zip(*columns, strict=True)])

    def __repr__(self) -> str:
        return (
            f"<DateEvaluation: {self.false_alarms:,} false alarms of {self.stable:,}; "
            f"{self.found:,} changes found of {self.changed:,}, {self.within(90):,} within 90 days>"
        )
