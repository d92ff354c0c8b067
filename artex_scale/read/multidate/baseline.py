"""A scene beside the usual state of its ground in earlier scenes, as further bands."""

import logging
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from itertools import groupby
from typing import TypeVar

import numpy as np

from artex_scale.core.errors import ArtexError, Failure, OutsideAreaError
from artex_scale.core.fingerprint import fingerprint
from artex_scale.geo.georef import LON_LAT
from artex_scale.geo.grid import Grid
from artex_scale.geo.resample import extent_on
from artex_scale.read.multidate.composite import Placed, ReadHeaders, all_paths, worked_out
from artex_scale.read.multidate.usual import History, UsualLevels
from artex_scale.read.product import Headers
from artex_scale.read.sources import Source, source_paths
from artex_scale.scene import Acquisition, Scene
from artex_scale.scene.expectation import USUAL, Expectation
from artex_scale.scene.times import ONE_PASS, Overpass, has_clock, solar_day

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")

#: Where no state is kept, it is worked out from so many of the latest earlier days of each track.
MOST_DAYS = 48

SERIES_HAS_NONE = "A series is already seen against its own dates: leave out --baseline."


class NoBaselineError(OutsideAreaError):
    """A scene is the first of its ground among the baseline's own, so it is passed over."""


@dataclass(frozen=True, eq=False)
class Sighting:
    """When, where and from which track some ground was seen."""

    overpass: Overpass
    grid: Grid

    @cached_property
    def day(self) -> date | None:
        return self.overpass.time and solar_day(self.overpass.time, self.grid)

    @cached_property
    def circle(self) -> tuple[float, ...]:
        """The centre and radius of a ball round it, on a globe of radius 1."""
        if not self.grid.pixel_size:
            return 0, 0, 0, 1
        rows, columns = (np.linspace(0, length, 3) for length in self.grid.shape)
        place = self.grid.georef.to_world(*np.meshgrid(columns, rows), LON_LAT)
        lon, lat = np.radians(place).reshape(2, 9)
        points = np.c_[np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
        return *points[4].tolist(), float(np.linalg.norm(points - points[4], axis=1).max())

    def is_near(self, other: "Sighting") -> bool:
        return are_near(self.circle, other.circle)

    def overlaps(self, other: "Sighting") -> bool:
        return self.is_near(other) and extent_on(self.grid, other.grid).size > 0

    def precedes(self, other: "Sighting") -> bool:
        """Whether it is of an earlier day and pass. Without dates, it is taken to be."""
        ours, theirs = self.overpass.time, other.overpass.time
        if not (ours and theirs and self.day and other.day):
            return True
        is_one_pass = has_clock(ours) and has_clock(theirs) and theirs - ours <= ONE_PASS
        return self.day < other.day and not is_one_pass


def are_near(first: Sequence[float], second: Sequence[float]) -> bool:
    """Whether the grounds of two `Sighting.circle`s could meet."""
    return math.dist(first[:3], second[:3]) <= 1.1 * (first[3] + second[3])


@dataclass(frozen=True, eq=False)
class Entry(Sighting):
    """One date of one of a baseline's sources."""

    source: Source
    number: int


@dataclass(frozen=True, eq=False)
class Baseline:
    """The dates and places of the scenes that `--baseline` names, read once for a whole job."""

    entries: tuple[Entry, ...] = field(repr=False)

    @classmethod
    def of(cls, sources: Sequence[Source], read: Callable[[Source], Headers]) -> "Baseline":
        """`read` gives a source's headers. One that is damaged is left out."""
        entries = [
            Entry(overpass, headers.grid, source, number)
            for source in sources
            if (headers := unless_damaged(read, source))
            for number, overpass in enumerate(headers.dates)
        ]
        return cls(tuple(sorted(entries, key=lambda entry: entry.day or date.min)))

    def holds(self, source: Source) -> bool:
        return any(is_same(entry.source, source) for entry in self.entries)

    def before(self, source: Source, seen: Sighting) -> list[list[list[Entry]]]:
        """The latest earlier days on the same ground, in order: of its track, then of others."""
        earlier = [
            entry
            for entry in reversed(self.entries)
            if entry.precedes(seen)
            and ((entry.day and seen.day) or not is_same(entry.source, source))
        ]
        tracks = []
        for is_own in (True, False):
            of_track = (e for e in earlier if e.overpass.shares_orbit(seen.overpass) == is_own)
            days = groupby(filter(seen.overlaps, of_track), lambda entry: entry.day or entry)
            latest: list[list[Entry]] = []
            shown = 0  # a neighbouring frame's days do not count against the scene's own
            for entries in (list(group)[::-1] for _, group in days):
                latest.insert(0, entries)
                shown += any(_covers_most(seen.grid, entry.grid) for entry in entries)
                if shown == MOST_DAYS:
                    break
            tracks += [latest] * bool(latest)
        return tracks


def _covers_most(grid: Grid, other: Grid) -> bool:
    return 2 * extent_on(grid, other).size > grid.window.size


def is_same(first: Source, second: Source) -> bool:
    paths = source_paths(first)
    return first is second or (bool(paths) and paths == source_paths(second))


def unless_damaged(read: Callable[[Item], Result], item: Item) -> Result | None:
    """What `read` makes of a scene of the baseline. A server that is away is no damage."""
    try:
        return read(item)
    except ArtexError as error:
        if not (failure := Failure.of(error)).is_lasting:
            raise
        if failure.kind != "outside":
            log.warning("Left out of the baseline: %s", failure.text)
        return None


def one_date_of(expects: Expectation | None) -> Expectation | None:
    """What a model that is given a baseline needs of the scene itself."""
    if expects and expects.season:
        raise ArtexError(SERIES_HAS_NONE)
    if expects and not expects.has_baseline:
        raise ArtexError(
            "The model was trained without --baseline: leave it out, or train with it."
        )
    return expects and expects.of_one_date()


def bands_only(expects: Expectation) -> Expectation:
    return replace(expects, layers=(), layer_levels=())


def no_baseline(name: str, *, is_first: bool) -> ArtexError:
    return (NoBaselineError if is_first else ArtexError)(
        f"No scene of --baseline shows the ground of {name} on an earlier date: add some that do."
    )


def against_baseline(
    source: Source, own: Headers, baseline: Baseline, expects: Expectation | None, read: ReadHeaders
) -> Headers:
    """The headers of a scene with its usual state. A cube keeps the dates that have earlier ones.

    `expects` is what the model needs of one date.
    """
    found = {n: baseline.before(source, Sighting(d, own.grid)) for n, d in enumerate(own.dates)}
    found = {number: tracks for number, tracks in found.items() if tracks}
    refusal = no_baseline(own.grid.source, is_first=baseline.holds(source))
    if not found:
        raise refusal
    entries = [e for tracks in found.values() for days in tracks for day in days for e in day]
    sources = {id(entry.source): entry.source for entry in entries}

    def open_scene() -> Scene:
        scene = own.open()
        alike = bands_only((expects or Expectation.of(scene)).for_bands(scene.bands))
        tried = {k: unless_damaged(lambda s: read(s, alike).open(), s) for k, s in sources.items()}
        opened = {key: earlier for key, earlier in tried.items() if earlier}
        if not opened:
            raise refusal

        def placed(day: list[Entry]) -> tuple[Placed, ...]:
            sound = (entry for entry in day if id(entry.source) in opened)
            return tuple(Placed.on(scene.grid, opened[id(e.source)].on(e.number)) for e in sound)

        dates = (
            with_usual(scene.dates[number], (History((), tuple(map(placed, t))) for t in tracks))
            for number, tracks in found.items()
        )
        return replace(
            scene,
            dates=tuple(dates),
            paths=all_paths([scene, *opened.values()]),
            fingerprint=fingerprint(scene, list(opened.values())),
        )

    return own._replace(
        open=open_scene,
        fingerprint=fingerprint(
            own.fingerprint, [(source_paths(e.source), e.day) for e in entries]
        ),
        dates=tuple(own.dates[number] for number in found),
        since=min((entry.day for entry in entries if entry.day), default=None),
    )


def with_usual(date: Acquisition, histories: Iterable[History]) -> Acquisition:
    """A date with a further band for each of its own."""
    bands = [channel for channel in date.channels if channel.units]
    pixels, group = UsualLevels(tuple(histories), len(bands)), max(b.date for b in bands) + 1
    usual = [
        replace(worked_out(band, pixels, index, band.name + USUAL), date=group)
        for index, band in enumerate(bands)
    ]
    return replace(date, channels=(*bands, *usual, *date.channels[len(bands) :]))
