"""When a scene was acquired, and from which orbit. Times are always in UTC."""

import re
from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import TypeVar

import numpy as np

from artex_scale.geo.georef import LON_LAT
from artex_scale.geo.grid import Grid

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")

#: 20240513, 2024-05-13, 2024_05_13 or R's 2024.05.13, with or without a time of day.
TIME_IN_NAME = re.compile(
    r"(?<!\d)(?P<day>(?:19|20)\d\d([-_.]?)\d\d\2\d\d)"
    r"(?:(?:[Tt]|\.(?=\d\d\.))?(?P<clock>\d\d([-:.]?)\d\d\4\d\d)(?:\.\d+)?Z?)?(?!\d)"
)
#: SNAP's 13May2024 and 13-MAY-2024.
_SPELT_DAY = re.compile(rf"(?<!\d)(\d\d)-?({'|'.join(_MONTHS)})-?(\d{{4}})(?!\d)", re.IGNORECASE)

#: Passes on one track come at the same time of day. Sentinel-1's next track is 8 minutes off.
_SAME_TRACK = timedelta(minutes=4)
#: Frames that follow one another within this time are of one pass.
ONE_PASS = timedelta(minutes=4)

Key = TypeVar("Key")
Day = TypeVar("Day")


@dataclass(frozen=True)
class RelativeOrbit:
    """The track that a satellite repeats, as far as a source names it."""

    number: int | None = None
    #: "ascending" or "descending".
    direction: str | None = None

    def __str__(self) -> str:
        return ", ".join(str(part) for part in (self.number, self.direction) if part)

    def __bool__(self) -> bool:
        return bool(self.number or self.direction)


UNKNOWN_ORBIT = RelativeOrbit()


@dataclass(frozen=True)
class Overpass:
    """One date of a cube. `repeat` tells apart those that have the same time, or none."""

    time: datetime | None
    orbit: RelativeOrbit = UNKNOWN_ORBIT
    repeat: int = 0

    def shares_orbit(self, other: "Overpass") -> bool:
        """Whether nothing that is known of the two says that they were on different tracks."""
        own, theirs = self.orbit, other.orbit
        if own.direction and theirs.direction and own.direction != theirs.direction:
            return False
        if own.number and theirs.number:
            return own.number == theirs.number
        if self.time and other.time and has_clock(self.time) and has_clock(other.time):
            return (self.time - other.time + _SAME_TRACK) % timedelta(days=1) <= 2 * _SAME_TRACK
        return True


def parse_time(text: str) -> datetime:
    """A time from ISO 8601, or as SNAP writes it. One that names no zone is in UTC."""
    time = datetime.fromisoformat(_in_digits(text))
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def iso(time: datetime) -> str:
    """A time as STAC writes it, such as 2024-05-13T05:11:22Z."""
    return time.astimezone(UTC).isoformat().replace("+00:00", "Z")


def day_number(day: date) -> int:
    """Days since 1970, which is how a raster holds a date."""
    return (day - date(1970, 1, 1)).days


def _in_digits(text: str) -> str:
    """A text with 2024-05-13 for 13May2024."""
    return _SPELT_DAY.sub(lambda d: f"{d[3]}-{_MONTHS.index(d[2].upper()) + 1:02}-{d[1]}", text)


def time_in_name(name: str) -> datetime | None:
    """The first time in a name, such as 2024-05-13, 20240513T051122 or else 13May2024."""
    for found in (*TIME_IN_NAME.finditer(name), *TIME_IN_NAME.finditer(_in_digits(name))):
        day, clock = (re.sub(r"\D", "", found[part] or "") for part in ("day", "clock"))
        for text in (f"{day}T{clock}", day):
            with suppress(ValueError):
                return parse_time(text)
    return None


def without_time(name: str) -> str:
    return TIME_IN_NAME.sub("", _in_digits(name))


def has_clock(time: datetime) -> bool:
    """Whether the time of day is known. Midnight exactly stands for a bare date."""
    return time.time() != datetime.min.time()


def solar_day(time: datetime, grid: Grid) -> date:
    """The day by the sun in the middle of a grid, so that no pass is split at midnight."""
    if not has_clock(time) or grid.pixel_size is None:
        return time.date()
    longitude, _ = grid.georef.to_world(grid.shape[1] / 2, grid.shape[0] / 2, LON_LAT)
    return (time + timedelta(hours=((float(np.ravel(longitude)[0]) + 180) % 360 - 180) / 15)).date()


def days_of_passes(
    times: Mapping[Key, datetime], days: Mapping[Key, Day], *, first: Container[Key] = ()
) -> dict[Key, Day]:
    """One day for all the frames of a pass, though it crosses 180° or midnight near a pole.

    It is the day of the earliest frame, of those that are `first` if it has any.
    """
    passes: list[list[Key]] = []
    for frame in sorted((each for each in times if has_clock(times[each])), key=times.__getitem__):
        if not passes or times[frame] - times[passes[-1][-1]] > ONE_PASS:
            passes.append([])
        passes[-1].append(frame)
    leaders = (min(frames, key=lambda frame: frame not in first) for frames in passes)
    return {
        frame: days[leader]
        for frames, leader in zip(passes, leaders, strict=True)
        for frame in frames
    }
