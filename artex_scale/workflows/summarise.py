"""How often, since when and for how long each pixel has had a class."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Unpack, cast, overload

import numpy as np

from artex_scale.compute.files import File, Tiles, write_files
from artex_scale.compute.scheduler import Scheduler, open_scheduler
from artex_scale.core.arguments import command
from artex_scale.core.errors import ArtexError
from artex_scale.core.legend import Classes
from artex_scale.core.locations import Location, hidden_beside, redact
from artex_scale.core.options import RunningOptions, SummariseOptions, checked, pick
from artex_scale.core.stage import Progress, silent
from artex_scale.geo.grid import Grid
from artex_scale.jobs.destinations import raster_target
from artex_scale.jobs.summary import Summary, outcomes_of
from artex_scale.maps.classmap import MapSources
from artex_scale.maps.days import DatedMaps, Day, dated_maps, open_days, record_of, shared_grid
from artex_scale.maps.occurrence import OCCURRENCE, Occurrence
from artex_scale.read.formats.rasters import Raster, open_bands
from artex_scale.storage.publish import check_outputs
from artex_scale.write.ledger import Ledger
from artex_scale.write.record import Record
from artex_scale.write.sink import Sink
from artex_scale.write.target import Target

if TYPE_CHECKING:
    import xarray

_SIDE = 1024
#: Counts are kept after every so many days, but not of the last few, which may yet gain a frame.
_KEPT_EVERY, _FRESH_DAYS = 16, 3


@overload
def summarise(
    maps: MapSources,
    classes: Classes,
    output: None = None,
    *,
    progress: Progress = silent,
    **given: Unpack[SummariseOptions],
) -> "xarray.Dataset": ...
@overload
def summarise(
    maps: MapSources,
    classes: Classes,
    output: Location,
    *,
    progress: Progress = silent,
    **given: Unpack[SummariseOptions],
) -> Summary: ...
@command
def summarise(
    maps: MapSources,
    classes: Classes,
    output: Location | None = None,
    *,
    progress: Progress = silent,
    **given: Unpack[SummariseOptions],
) -> "Summary | xarray.Dataset":
    """Say for each pixel how often, since when and for how long it has had one of `classes`.

    `maps` are files, folders, Zarr cubes or xarray results, and `classes` a name, a code or a list.
    The bands are `frequency` (0 to 1), `observations`, `first` and `last` (days since 1970) and
    `days`. They are written to `output`, or else returned as a lazy Dataset.
    """
    began, options = time.monotonic(), checked(SummariseOptions, given)
    days, side = dated_maps(maps, apart=True), options["chunk"] or _SIDE
    if (options["from_"] or options["to"]) and not days[0].day:
        raise ArtexError("The maps have no dates: leave out --from and --to.")
    if output is None:
        from artex_scale.compute.lazy import lazy_bands

        counter, grid = _occurrence(days, _names(days, classes), options)
        return lazy_bands("summarise", counter.read, OCCURRENCE, grid, side)
    with open_scheduler(options["workers"], options["scheduler"]) as scheduler:
        file = write_summary(days, classes, output, options, scheduler, progress)
    return Summary(outcomes_of([file]), round(time.monotonic() - began, 3)).require_complete()


def write_summary(
    days: Sequence[DatedMaps],
    classes: Classes,
    output: Location,
    options: SummariseOptions,
    scheduler: Scheduler,
    progress: Progress,
    *,
    dry_run: bool = False,
) -> File:
    """The counts of all but the latest days are kept beside it, so a new day does not read them."""
    target = raster_target(output, "summarise")
    check_outputs([(output, target.purpose)], [file for day in days for file in day.files])
    source = redact(next(iter(days[0].files), "the maps"))
    names = _names(days, classes)
    counting = _Counting(days, names, options, Ledger(hidden_beside(target.location, "counts")))
    finished = target.finished(counting.record(len(days))["fingerprint"])
    if finished or dry_run:
        return File("summary", source, target, finished)

    def write(target: Target, count: int) -> File:
        tiles = counting.tiles(target, count)
        file = File("summary", source, target, dates=[tiles], pixels=tiles.pixels)
        return write_files([file], 1, scheduler, partial(progress, "Summarising"))[0]

    kept, count = counting.kept, (len(days) - _FRESH_DAYS) // _KEPT_EVERY * _KEPT_EVERY
    if count > 0 and days[0].day and not kept.is_done(f"{count}.tif", counting.record(count)):
        write(Target(kept.place(f"{count}.tif"), "summarise"), count)
        for name in kept.records.keys() - {f"{count}.tif"}:
            kept.remove(name)
        kept.refresh()
    return write(target, len(days))


@dataclass(frozen=True)
class _Counting:
    """Counts the first so many `days`, on top of the most that are `kept`."""

    days: Sequence[DatedMaps]
    classes: Sequence[str]
    options: SummariseOptions
    kept: Ledger

    def record(self, count: int) -> Record:
        asked = self.classes, pick(RunningOptions, self.options)
        return record_of(self.days[:count], *asked) | {"maps": count}

    def tiles(self, target: Target, count: int) -> Tiles:
        counts = (each["maps"] for each in self.kept.records.values() if each["maps"] < count)
        done = max((n for n in counts if self.kept.is_done(f"{n}.tif", self.record(n))), default=0)
        earlier = open_bands(self.kept.place(f"{done}.tif")) if done else []
        counter, grid = _occurrence(self.days[done:count], self.classes, self.options, earlier)
        if earlier and grid != earlier[0].grid:
            counter, grid = _occurrence(self.days[:count], self.classes, self.options)
        is_all = count == len(self.days)
        output, maker = (OCCURRENCE, counter.read) if is_all else (counter.counts, counter.count)
        record = self.record(count)
        sink = Sink(target, record["fingerprint"], grid, grid.window, (output,), record)
        windows = list(grid.window.tiles(self.options["chunk"] or _SIDE))
        return Tiles("summarise", maker, windows, sink)


def _occurrence(
    days: Sequence[DatedMaps],
    names: Sequence[str],
    options: SummariseOptions,
    earlier: Sequence[Raster] = (),
) -> tuple[Occurrence, Grid]:
    groups = open_days(days)
    first, grid = groups[0][0], shared_grid([*earlier[:1], *(m for maps in groups for m in maps)])
    start, end = (cast(date | None, options[name]) for name in ("from_", "to"))
    placed = [Day.on(grid, maps) for maps in groups]
    span = start or date.min, end or date.max
    wanted = np.zeros(len(first.legend), bool)
    for name in names:
        with suppress(ArtexError):  # an earlier model may have had no such class
            wanted |= first.legend.among(name, first.source)
    return Occurrence(placed, wanted, *span, options["confirm"], earlier), grid


def _names(days: Sequence[DatedMaps], classes: Classes) -> list[str]:
    """What the latest map calls them."""
    of = open_days(days[-1:])[0][0]
    if classes is None or not (wanted := of.legend.among(classes, of.source)).any():
        raise ArtexError(f"No class is to be counted: choose among {', '.join(of.legend.names)}.")
    return list(compress(of.legend.names, wanted))
