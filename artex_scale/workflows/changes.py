"""When each place changed for good, from a series of scenes and no labels."""

import logging
import math
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from typing import TYPE_CHECKING, Unpack, cast, overload

import numpy as np
from numpy.typing import NDArray

from artex_scale.compute.files import File, Tiles, write_files
from artex_scale.compute.scheduler import Scheduler, open_scheduler
from artex_scale.core.arguments import command
from artex_scale.core.errors import ArtexError, guarded
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.legend import Legend
from artex_scale.core.locations import Location, hidden_beside, redact
from artex_scale.core.options import ChangesOptions, OneDateOptions, checked, pick
from artex_scale.core.stage import Output, Progress, silent
from artex_scale.core.window import Window, round_up
from artex_scale.geo.grid import Grid
from artex_scale.geo.resample import resample
from artex_scale.jobs.destinations import files_of, raster_target, without_repeats
from artex_scale.jobs.passes import Passes
from artex_scale.jobs.stamps import Stamps
from artex_scale.jobs.summary import Outcome, Status, Summary, outcomes_of
from artex_scale.jobs.watching import Watching, with_pass
from artex_scale.jobs.withdrawal import scene_called, withdrawal_rows
from artex_scale.read import SceneOptions, Source, scene_name
from artex_scale.read.find import find_scenes
from artex_scale.read.formats.rasters import Raster, open_bands
from artex_scale.read.multidate.watch import BLOCK, Watch
from artex_scale.read.sources import absolute_source
from artex_scale.scene.times import day_number
from artex_scale.storage.lease import exclusively
from artex_scale.storage.publish import check_outputs
from artex_scale.vision.changes import BANDS, FIRST_PASSES, Question
from artex_scale.write.ledger import Ledger, mark_withdrawn
from artex_scale.write.record import Record
from artex_scale.write.sink import Sink
from artex_scale.write.target import Target

if TYPE_CHECKING:
    import xarray

log = logging.getLogger(__name__)

_OUTPUT = Output("changes", BANDS, np.dtype(np.float32), np.nan)
_NEWS = Legend.of({1: "newly confirmed", 2: "confirmed before", 3: "provisional"})
#: By default a change is confirmed by so many passes, or by two that are so many days apart.
_PASSES, _SPAN = 3, 20.0


@overload
def changes(
    scenes: Source,
    output: None = None,
    *,
    progress: Progress = silent,
    **given: Unpack[ChangesOptions],
) -> "xarray.Dataset": ...
@overload
def changes(
    scenes: Source,
    output: Location,
    *,
    progress: Progress = silent,
    **given: Unpack[ChangesOptions],
) -> Summary: ...
@command
def changes(
    scenes: Source,
    output: Location | None = None,
    *,
    progress: Progress = silent,
    **given: Unpack[ChangesOptions],
) -> "Summary | xarray.Dataset":
    """Date the lasting changes in a series of scenes, with no labels.

    The bands are `date`, `confirmed` and `provisional` (days since 1970), and `change_db`. They are
    written to `output`, or else returned as a lazy Dataset. A rerun reads only the new scenes, and
    its summary's one period has the area that is newly confirmed.
    """
    options = checked(ChangesOptions, given)
    with open_scheduler(options["workers"], options["scheduler"]) as scheduler:
        if output is None:
            return _lazy(scenes, options, scheduler)
        return write_changes(scenes, output, options, scheduler, progress).require_complete()


def write_changes(
    scenes: Source,
    output: Location,
    options: ChangesOptions,
    scheduler: Scheduler,
    progress: Progress,
    others: Collection[str] = (),
) -> Summary:
    """`others` name scenes that may be withdrawn though it has never been given them."""
    began, target = time.monotonic(), raster_target(output, "changes")
    folder, asked = hidden_beside(target.location, "state"), _question(options)
    sources = _sources(scenes, output, may_be_empty=Ledger.is_kept_in(folder))
    reading, named = SceneOptions(**pick(OneDateOptions, options)).anchored()
    check_outputs([(output, target.purpose)], [*named, *(f for s in sources for f in files_of(s))])

    def run() -> Summary:
        ledger, dry_run = Ledger(folder), options["dry_run"]
        stamps = Stamps(ledger, reading)
        wanted = [source for source in sources if scene_name(source) not in ledger.withdrawn]
        watching = Watching(ledger, Passes.of(wanted, reading, stamps, scheduler), asked)
        news = _to_withdraw(options["withdraw"], watching, {*others, *map(scene_name, sources)})
        withdrawn = ledger.withdrawn.union(ledger.withdrawn_marks, news, *news.values())
        watching = watching.without(withdrawn)
        before, (standing, todo) = set(watching.held), watching.plan()  # which may refuse
        for name, sightings in news.items():
            if any(each.sighting in sightings for each in standing):
                log.warning(
                    "%s still counts in the changes, since other scenes that were read are gone: "
                    "give those again, or delete %s to start from the scenes that are there.",
                    *(name, redact(folder)),
                )
            elif not sightings and name not in map(scene_name, sources):
                log.warning("%s is withdrawn, but the changes know no scene of that name.", name)
        if not dry_run:
            for name, sightings in news.items():
                mark_withdrawn(folder, name, sightings)
            watching.bring_up_to_date(_side(options), scheduler, progress)
            stamps.save()
        if not (watching.plan()[0] or watching.passes.sources):
            raise _no_scene(watching.passes)
        period = _publish(watching, target, options, scheduler, progress)
        status: Status = "pending" if dry_run else "made"
        rows = watching.passes.outcomes({each: status for each in todo if each not in before})
        rows += withdrawal_rows(news, dry_run=dry_run)
        return Summary(tuple(rows), round(time.monotonic() - began, 3), (period,))

    return run() if options["dry_run"] else exclusively(f"{folder}/.watching", run)


def _to_withdraw(
    asked: Sequence[str], watching: Watching, given: Collection[str]
) -> dict[str, set[str]]:
    """The names that are not withdrawn yet, each with the sightings of its passes."""
    ledger, passes = watching.ledger, [*watching.held, *watching.passes.sources]
    latest = {(each.name, each.time): each for each in passes}  # a replaced file is one scene
    held = [(each.mark, each.names) for each in latest.values()]
    others = ledger.withdrawn.union(given)
    names = {scene_called(name, held, others, ledger.folder) for name in asked}
    return {
        name: {each.sighting for each in passes if name in each.names}
        for name in sorted(names - ledger.withdrawn)
    }


def _sources(scenes: Source, output: Location | None, *, may_be_empty: bool) -> list[Source]:
    found = find_scenes(scenes, output=output, may_be_empty=may_be_empty)
    return list(map(absolute_source, without_repeats(found)))


def _side(options: ChangesOptions) -> int:
    return round_up(options["chunk"] or BLOCK, BLOCK)


def _question(options: ChangesOptions) -> Question:
    start = cast(date | None, options["from_"]) or date.min
    end = cast(date | None, options["to"]) or date.max
    if start > end:
        raise ArtexError(f"--from is {start}, which is after --to: swap them.")
    confirm, span = (options["confirm"], math.inf) if options["confirm"] else (_PASSES, _SPAN)
    return Question(float(day_number(start)), float(day_number(end)), confirm, span)


def _no_scene(passes: Passes) -> ArtexError:
    causes = (failure.text for _, failure in passes.failures)
    return ArtexError(next(causes, "No scene is left to find changes in: give some."))


def _publish(
    watching: Watching,
    target: Target,
    options: ChangesOptions,
    scheduler: Scheduler,
    progress: Progress,
) -> Outcome:
    """Write the findings of the state, unless the output has them."""
    held, todo = watching.plan()
    seen = sorted(each.day for each in held + todo)
    name = f"{options['from_'] or seen[0]}/{options['to'] or seen[-1]}"
    if options["dry_run"] and todo:
        return Outcome(name, "", "pending")
    made_of = {each.name: each.mark for each in held}
    mark = fingerprint(watching.record["recipe"], [(each.time, each.mark) for each in held])
    file = File(name, f"{len(made_of)} scenes", target, target.finished(mark))
    if not (file.result or options["dry_run"]):
        watch, days = watching.kept(), len(set(seen))
        too_few = f"Nothing is dated yet, since the first {FIRST_PASSES + 1} dates only teach."
        facts: Record = {"made_of": made_of, "warnings": [too_few] * (days <= FIRST_PASSES + 1)}
        grid = watch.grid[watch.area]
        earlier = guarded(open_bands, target.location) if target.exists() else None
        news = _News(watch, grid, earlier[0] if isinstance(earlier, list) else None)
        sink = Sink(target, mark, grid, grid.window, (_OUTPUT,), facts, counted=_NEWS)
        file.dates = [Tiles("changes", news, list(grid.window.tiles(_side(options))), sink)]
        write_files([file], 1, scheduler, partial(progress, "Writing"))
    (outcome,) = outcomes_of([file])
    return outcome if file.is_new else replace(outcome, classes=[])


@dataclass(frozen=True)
class _News:
    """A watch's findings, with `_NEWS` for what the dates of the `earlier` output lack."""

    watch: Watch
    grid: Grid
    earlier: Raster | None

    def __call__(self, tile: Window) -> dict[str, NDArray]:
        bands = self.watch.findings(tile)["changes"]
        is_dated, is_provisional = ~np.isnan(bands[0]), ~np.isnan(bands[2])
        classes = is_dated + np.uint8(3) * is_provisional
        if self.earlier and is_dated.any():
            old = resample(self.earlier.read, self.earlier.grid, self.grid, tile, np.float32("nan"))
            classes += is_dated & ~np.isnan(old)
        return {"changes": bands, "classes": classes[None]}


def _lazy(scenes: Source, options: ChangesOptions, scheduler: Scheduler) -> "xarray.Dataset":
    from artex_scale.compute.lazy import lazy_bands

    if options["withdraw"] or options["dry_run"]:
        raise ArtexError("A withdrawal or a dry run needs files: give an output too.")
    reading, _ = SceneOptions(**pick(OneDateOptions, options)).anchored()
    sources = _sources(scenes, None, may_be_empty=False)
    passes = Passes.of(sources, reading, Stamps(None, reading), scheduler)
    for _, failure in passes.failures:
        if failure.kind != "outside":
            raise ArtexError(failure.text)
    watch, asked = None, _question(options)
    for each in sorted(passes.sources):
        watch = with_pass(watch, passes, each, asked)
    if not watch:
        raise _no_scene(passes)
    return lazy_bands("changes", watch.findings, _OUTPUT, watch.grid[watch.area], _side(options))
