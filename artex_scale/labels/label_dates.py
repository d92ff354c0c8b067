"""The days for which labels hold: from their fields, or as the user says."""

import re
from calendar import monthrange
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from dateutil import parser
from numpy.typing import NDArray

from artex_scale.core.errors import ArtexError
from artex_scale.labels.classes import MISSING
from artex_scale.read.dates import as_time
from artex_scale.scene.times import has_clock

#: A day, a month, a year, `START/END`, or `"all"`.
LabelDate: TypeAlias = str | date | None

_FIELDS = {
    "date": r"date|date_?time|(label|obs(ervation)?|acq(uisition)?|image|scene)_?date",
    "start": r"start|begin|start_?(date(time)?|time)|date_?(start|from)|valid_?from",
    "end": r"end|end_?(date(time)?|time)|date_?(end|to)|valid_?to",
}
_EMPTY = MISSING | {"nat", "-"}
_TIME = r"(?:[T\s,_].*)?"
_YEAR_FIRST = re.compile(rf"(\d{{4}})(?:[-/.年]\s?(\d\d?)(?:[-/.月]\s?(\d\d?)[日.Z]?{_TIME})?)?")
_COMPACT = re.compile(rf"(\d{{4}})(\d\d)(\d\d){_TIME}")
_YEAR_LAST = re.compile(rf"(\d\d?)([-/.])\s?(\d\d?)\2\s?(\d{{4}}|\d\d){_TIME}")
_SPREADSHEET_EPOCH = date(1899, 12, 30)


class Period(NamedTuple):
    """The days from `start` to `end`, both included."""

    start: date
    end: date
    #: The time in UTC, if one day was given with its time.
    instant: datetime | None = None

    @classmethod
    def at(cls, day: date, time: datetime | None) -> "Period":
        return cls(day, day, time.replace(tzinfo=None) if time and has_clock(time) else None)

    def __str__(self) -> str:
        if self.start == self.end:
            return str(self.start)
        return "/".join(".." if day in (date.min, date.max) else str(day) for day in self[:2])


ALWAYS = Period(date.min, date.max)


class Validity(NamedTuple):
    """Each feature's first and last day, which are NaT if it has no date."""

    starts: NDArray[np.datetime64]
    ends: NDArray[np.datetime64]
    instants: NDArray[np.datetime64]

    @classmethod
    def of(cls, periods: Sequence[Period | None]) -> "Validity":
        times = np.array([period or (None,) * 3 for period in periods], "datetime64[s]").T
        return cls(times[0].astype("datetime64[D]"), times[1].astype("datetime64[D]"), times[2])

    @property
    def dated(self) -> NDArray[np.bool_]:
        return ~np.isnat(self.starts)

    def filled(self, period: Period) -> "Validity":
        """With `period` for those that have no date."""
        pairs = zip(self, period, strict=True)
        return Validity(*(np.where(self.dated, own, np.datetime64(day)) for own, day in pairs))

    def hold(self, day: date) -> NDArray[np.bool_]:
        return (self.starts <= np.datetime64(day)) & (np.datetime64(day) <= self.ends)

    def distinct(self) -> list[Period]:
        days = np.unique(np.column_stack(self[:2])[self.dated], axis=0)
        return [Period(*pair) for pair in days.tolist()]


def parse_label_date(given: LabelDate) -> Period | None:
    """What `--label-date` says. `all` is `ALWAYS`."""
    if given is None:
        return None
    if str(given).strip().lower() == "all":
        return ALWAYS
    period = _period(given, "day")
    if period is None or period != _period(given, "month") or period.start > period.end:
        raise ArtexError(
            f"--label-date is {str(given)!r}: give a day such as 2024-05-13, a span such as "
            "2024-05-01/2024-05-15, or all."
        )
    return period


def date_fields(names: Collection[str]) -> dict[str, str]:
    """The fields that stand for `date`, `start` and `end`, as far as there are any."""
    return {
        role: name
        for name in sorted(names, key=len, reverse=True)  # so that the plainest name wins
        for role, pattern in _FIELDS.items()
        if re.fullmatch(pattern, re.sub(r"[\s-]", "_", name.strip().lower()))
    }


def periods_of(
    columns: Mapping[str, Sequence[object]], count: int, source: str, scene_days: Collection[date]
) -> Validity:
    """The days of `count` features: from `start` to `end`, either of which may be open, or `date`.

    Whether 05/06/2024 has the day first is settled by the file's other dates, or else by which
    reading makes every date that of a scene.
    """
    fields = date_fields(columns)
    values = {value for name in fields.values() for value in map(_plain, columns[name]) if value}
    readings = [{value: _period(value, first) for value in values} for first in ("day", "month")]
    sound = [reading for reading in readings if all(reading.values())]
    if not sound:
        worst = min(readings, key=lambda reading: sum(not period for period in reading.values()))
        example = min(value for value, period in worst.items() if not period)
        raise ArtexError(
            f"{source} has {example[:40]!r} for a date: write it like 2024-05-13, or pass "
            "--label-date all."
        )
    if sound[0] != sound[-1]:
        example = min(value for value in values if sound[0][value] != sound[1][value])
        sound = [r for r in sound if all(p and p.start in scene_days for p in r.values())]
        if len(sound) != 1:
            raise ArtexError(
                f"{source} has the date {example!r}, which could have its day or its month first: "
                "write it like 2024-05-13."
            )

    def column(role: str) -> list[Period | None]:
        cells = columns[fields[role]] if role in fields else [None] * count
        return [sound[0].get(_plain(cell)) for cell in cells]

    periods = [
        Period((start or day or ALWAYS).start, (end or ALWAYS).end) if start or end else day
        for day, start, end in zip(*map(column, _FIELDS), strict=True)
    ]
    if backwards := [period for period in periods if period and period.start > period.end]:
        raise ArtexError(
            f"{source} has a label that ends before it starts ({backwards[0]}): swap its dates."
        )
    return Validity.of(periods)


def _plain(value: object) -> str:
    text = "" if value is None else str(value).strip().removesuffix(".0")
    return "" if text.lower() in _EMPTY else text


def _period(value: object, first: Literal["day", "month"]) -> Period | None:
    """The day, month, year or span that a value spells, or `None`. `first` settles 05/06/2024."""
    text = _plain(value)
    with suppress(ValueError, OverflowError):
        if span := re.fullmatch(r"(\d{4}(?:-[^/]+)?)/(\d{4}(?:-[^/]+)?)", text):
            start, end = _period(span[1], first), _period(span[2], first)
            return Period(start.start, end.end) if start and end else None
        if parts := _YEAR_FIRST.fullmatch(text) or _COMPACT.fullmatch(text):
            period = _days_of(*(int(part) for part in parts.groups() if part))
            return Period.at(period.start, as_time(text)) if period[0] == period[1] else period
        if parts := _YEAR_LAST.fullmatch(text):
            day, month, year = int(parts[1]), int(parts[3]), int(parts[4])
            if first == "month" and parts[2] != ".":  # dots always have the day first
                day, month = month, day
            return _days_of(year if year > 99 else 2000 + year - 100 * (year > 77), month, day)
        if re.fullmatch(r"[2-7]\d{4}([.,]\d+)?", text):
            return Period.at(_SPREADSHEET_EPOCH + timedelta(int(text[:5])), None)
        if re.fullmatch(r"\d{12,13}", text):  # Earth Engine's milliseconds
            time = datetime.fromtimestamp(int(text) / 1000, UTC)
            return Period.at(time.date(), time)
        return _spelt_out(text)
    return None


def _spelt_out(text: str) -> Period | None:
    """A date with the month's English name. What differs between two defaults was not given."""
    if len(text) > 64 or not re.search("[a-z]{3}", text, re.IGNORECASE):
        return None
    defaults = datetime(2000, 1, 1), datetime(2004, 3, 2)
    one, other = (parser.parse(text, default=d, dayfirst=True, ignoretz=True) for d in defaults)
    if (one.year, one.month) != (other.year, other.month):
        return None
    return _days_of(one.year, one.month, one.day if one.day == other.day else None)


def _days_of(year: int, month: int | None = None, day: int | None = None) -> Period:
    if month is None:
        return Period(date(year, 1, 1), date(year, 12, 31))
    first, last = (1, monthrange(year, month)[1]) if day is None else (day, day)
    return Period(date(year, month, first), date(year, month, last))
