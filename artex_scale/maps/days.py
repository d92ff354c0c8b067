"""Class maps by day, read on one grid. Where those of one day overlap, a pixel counts once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import partial
from itertools import combinations, groupby, islice
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.errors import ArtexError
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.locations import absolute, is_http
from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.geo.grid import Grid
from artex_scale.geo.mapgrid import map_grid
from artex_scale.geo.resample import extent_on, resample
from artex_scale.maps.classmap import SPANS, ClassMap, MapSources, marks_of, open_maps, span_of
from artex_scale.read.formats.rasters import Raster
from artex_scale.read.sources import is_location
from artex_scale.scene.times import days_of_passes, parse_time
from artex_scale.storage.retries import with_retries
from artex_scale.write.ledger import Ledger
from artex_scale.write.record import REVISION, Record

Map = TypeVar("Map")


def shared_grid(maps: Sequence[ClassMap | Raster]) -> Grid:
    """The maps' own grid if they have only one, and otherwise one that covers them all."""
    first, *others = dict.fromkeys(each.grid for each in maps)
    return map_grid([first, *others]) if others else first


def _by_day(maps: Sequence[ClassMap]) -> list[list[ClassMap]]:
    shortest = min((each.span for each in maps), key=SPANS.index)
    maps = [each for each in maps if each.span == shortest]
    undated = [each for each in maps if each.day is None]
    if undated and (len(undated) < len(maps) or _cover_one_another(undated)):
        raise ArtexError(
            f"{undated[0].source} has no date, so it cannot be set among the other maps: put one "
            "in its name, as in 20240513, or give it alone."
        )
    return _grouped({each: each.time for each in maps}, {each: each.day for each in maps})


def _grouped(
    times: Mapping[Map, datetime | None], days: Mapping[Map, date | None]
) -> list[list[Map]]:
    """In each day, the first map has that day as its own."""
    passes = {**days, **days_of_passes({k: time for k, time in times.items() if time}, days)}
    ordered = sorted(days, key=lambda each: (passes[each] or date.min, days[each] != passes[each]))
    return [list(group) for _, group in groupby(ordered, passes.get)]


class DatedMaps(NamedTuple):
    """The maps of one day, which need not have been opened."""

    day: date | None
    #: What changes when any of them does.
    mark: str
    files: Sequence[str]
    opened: list[ClassMap] | None = None


def dated_maps(sources: MapSources, *, apart: bool = False) -> list[DatedMaps]:
    """The maps of each day, from the earliest.

    Maps of months, or of all dates, are left out if there are maps of shorter periods. Those that
    all lack a date are taken for one mosaic, or with `apart` each for a day of its own. An output
    of `--by` says in its ledger what it holds, and then no map is opened.
    """
    if is_location(sources) and not is_http(sources) and (days := _from_ledger(absolute(sources))):
        return days
    maps = open_maps(sources)
    groups = [[each] for each in maps] if apart and not any(m.day for m in maps) else _by_day(maps)
    return [
        DatedMaps(group[0].day, mark, [file for each in group for file in each.files], group)
        for group, mark in zip(groups, marks_of(groups), strict=True)
    ]


def _from_ledger(folder: str) -> list[DatedMaps]:
    if not Ledger.is_kept_in(folder):
        return []
    ledger = Ledger(folder)
    spans = {
        n: span_of(n, each)
        for n, each in ledger.records.items()
        if "classes" in each and each.get("day")
    }
    if not spans or not spans.keys() >= ledger.rasters:
        return []
    shortest = min(spans.values(), key=SPANS.index)
    return days_in(ledger, [name for name, span in spans.items() if span == shortest])


def days_in(ledger: Ledger, names: Sequence[str]) -> list[DatedMaps]:
    """The days of some of a folder's maps, by their records. Those with no date are one day."""
    records = {name: ledger.records[name] for name in names}
    times = {
        name: parse_time(time) if (time := r.get("time")) else None for name, r in records.items()
    }
    days = {
        name: date.fromisoformat(day) if (day := r.get("day")) else None
        for name, r in records.items()
    }
    return [
        DatedMaps(
            days[names[0]],
            fingerprint(
                [(records[name]["fingerprint"], ledger.outputs_of(name[:-4])) for name in names]
            ),
            list(map(ledger.place, names)),
        )
        for names in _grouped(times, days)
    ]


def record_of(days: Sequence[DatedMaps], *options: object) -> Record:
    """That of something which is made from these days with these options."""
    made_of = {str(day.day): day.mark[:16] for day in days}
    return {
        "fingerprint": fingerprint(REVISION, [day.mark for day in days], options),
        "made_of": made_of,
    }


def open_days(days: Sequence[DatedMaps]) -> list[list[ClassMap]]:
    """The maps of each of some days, on one legend."""
    if all(day.opened for day in days):
        return [day.opened for day in days if day.opened]
    maps = iter(open_maps([file for day in days for file in day.files]))
    return [list(islice(maps, len(day.files))) for day in days]


def _cover_one_another(maps: Sequence[ClassMap]) -> bool:
    return any(
        not (a.grid.crs and b.grid.crs) or 2 * extent_on(a.grid, b.grid).size > a.grid.window.size
        for a, b in combinations(maps, 2)
    )


@dataclass(frozen=True)
class Day:
    """The maps of one day as seen from `grid`, where each has no pixel outside its extent."""

    maps: tuple[ClassMap, ...]
    grid: Grid
    extents: tuple[Window, ...]

    @classmethod
    def on(cls, grid: Grid, maps: Sequence[ClassMap]) -> "Day":
        return cls(tuple(maps), grid, tuple(extent_on(grid, each.grid) for each in maps))

    @property
    def date(self) -> date | None:
        return self.maps[0].day

    def read(
        self, window: Window, *, confidence: bool = False
    ) -> tuple[NDArray[np.int16], Planes | None]:
        """Indices in the legend, with -1 for nodata, and if it is wanted their confidence.

        Of maps that overlap the most confident wins, or else the first. Confidence that a map
        lacks is NaN.
        """
        pairs = zip(self.maps, self.extents, strict=True)
        near = [each for each, extent in pairs if window.intersection(extent).size]
        if len(near) == 1 and not confidence:
            return self._resampled(near[0].read, near[0], window, np.int16(-1)), None
        classes = np.full(window.shape, -1, np.int16)
        best = np.full(window.shape, np.nan, np.float32)
        for each in near:
            own = self._resampled(each.read, each, window, np.int16(-1))
            sure = self._resampled(each.read_confidence, each, window, np.float32(np.nan))
            wins = (own >= 0) & ((classes < 0) | (sure > best))
            np.copyto(classes, own, where=wins)
            np.copyto(best, sure, where=wins)
        return classes, best

    def classes(self, window: Window) -> NDArray[np.int16]:
        return self.read(window)[0]

    def _resampled(
        self, read: Callable[[Window], NDArray], source: ClassMap, window: Window, fill: np.generic
    ) -> NDArray:
        attempt = partial(resample, read, source.grid, self.grid, window, fill)
        return with_retries(attempt, source.files)
