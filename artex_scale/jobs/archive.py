"""An output that a service adds to for years: its scenes' maps, and the periods joined from them.

A scene that goes missing is no retraction. Its map stays, in `scene_folder`, until it is withdrawn.
"""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import date
from functools import partial

from artex_scale.compute.files import File
from artex_scale.compute.scheduler import Scheduler
from artex_scale.core.errors import ArtexError, Failure, guarded
from artex_scale.core.locations import Location, absolute, hidden_beside, redact
from artex_scale.core.options import ClassifyOptions
from artex_scale.core.stage import Progress, Stage, silent
from artex_scale.geo.grid import Grid
from artex_scale.jobs.destinations import (
    RASTER_SUFFIXES,
    distinct_names,
    is_on_file,
    without_repeats,
)
from artex_scale.jobs.job import Job, write_maps
from artex_scale.jobs.periods import Joiner, Periods
from artex_scale.jobs.store import copy_in, copy_out, other_classes
from artex_scale.jobs.summary import Outcome, Summary, outcomes_of
from artex_scale.read import Source, scene_name
from artex_scale.read.find import find_scenes
from artex_scale.read.readers import open_product
from artex_scale.scene.times import solar_day
from artex_scale.storage.lease import exclusively
from artex_scale.write.ledger import Ledger, mark_withdrawn
from artex_scale.write.record import classes_in
from artex_scale.write.target import Target, read_record

log = logging.getLogger(__name__)


def scene_folder(out: Location) -> str:
    """Where the scenes' own maps are kept, beside an output of periods."""
    place = absolute(out)
    is_file = place.lower().endswith(RASTER_SUFFIXES)
    return hidden_beside(place, "scenes") if is_file else f"{place}/.scenes"


def period_folder(out: str) -> str:
    """Where the periods' GeoTIFFs are. Those of a store are hidden."""
    return f"{scene_folder(out)}/.periods" if out.lower().endswith(".zarr") else out


def scenes_for(specs: Source, out: Location | None, *, is_joined: bool = False) -> list[Source]:
    """The scenes to map. A folder of downloads may be empty, once `out` holds what it gave."""
    folder = out and (scene_folder(out) if is_joined else absolute(out))
    may_be_empty = bool(folder) and Ledger.is_kept_in(str(folder))
    return without_repeats(find_scenes(specs, output=out, may_be_empty=may_be_empty))


def map_scenes(
    job: Job,
    sources: Sequence[Source],
    out: Ledger | str,
    scheduler: Scheduler,
    options: ClassifyOptions,
    protect: Sequence[object],
    progress: Progress,
) -> Summary:
    """`write_maps`, after any withdrawals. Runs that move a usual state on take turns."""
    names, dry_run = [scene_name(name) for name in options["withdraw"]], options["dry_run"]
    is_file = isinstance(out, str) and out.lower().endswith(RASTER_SUFFIXES)
    if names and not (dry_run or is_file):
        names = _withdraw(
            out if isinstance(out, Ledger) else Ledger(out), options["withdraw"], sources
        )
    write = partial(
        write_maps,
        job,
        sources,
        out,
        scheduler,
        chunk=options["chunk"],
        protect=protect,
        withdrawn=[*names, *options["withdraw"]],
        dry_run=dry_run,
        progress=progress,
    )
    if isinstance(out, Ledger) and job.reading.baseline and not dry_run:
        return exclusively(out.place(".mapping"), write)
    return write()


def _withdraw(scenes: Ledger, names: Sequence[str], sources: Sequence[Source]) -> list[str]:
    """Remove the maps of these scenes, and keep them from being made again. Gives their names."""
    made_of = {name: [*each.get("made_of", ())] for name, each in scenes.maps("classify").items()}
    known = {*map(scene_name, sources), *scenes.withdrawn, *made_of}.union(*made_of.values())
    names = [name if name in known else scene_name(name) for name in names]  # a path serves too
    for name in set(names) - known:
        raise ArtexError(
            f"There is no scene {name} to withdraw, among those given or in "
            f"{redact(scenes.folder)}: name it as the summary does."
        )
    maps = [
        name
        for name, own in made_of.items()
        if name in names or (len(own) == 1 and own[0] in names)
    ]
    for name in {*names, *maps} - scenes.withdrawn:
        mark_withdrawn(scenes.folder, name)
    for name in maps:
        log.info("%s is withdrawn.", name)
        scenes.remove(f"{name}.tif")
    return names


def check_dates(
    periods: Periods, sources: Sequence[Source], scenes: Ledger, scheduler: Scheduler
) -> None:
    """Raise before any work if the scenes' dates do not settle the periods. Reads only headers."""
    if periods.by != "all":
        known = scenes.withdrawn.union(scenes.maps("classify") if periods.by else ())
        named = zip(distinct_names(sources), sources, strict=True)
        new = [source for name, source in named if is_on_file(source) and name not in known]
        found = scheduler.map("open", partial(guarded, _place_and_day), new)
        periods.check([each for each in found if not isinstance(each, Failure)])  # those fail later


def check_classes(job: Job, sources: Sequence[Source], scenes: Ledger, out: str) -> None:
    """Raise before any work if a store would be left with dates of two sets of classes."""
    dates = read_record(out).get("dates", []) if out.lower().endswith(".zarr") else []
    legend = job.stage.outputs[0].legend if isinstance(job.stage, Stage) else None
    if legend and dates and classes_in(dates[0]) != [*zip(legend.codes, legend.names, strict=True)]:
        names, mapped = tuple(distinct_names(job.items(sources))), scenes.maps("classify")
        is_lost = sum(date.get("maps", 0) for date in dates) > len(mapped) + len(scenes.withdrawn)
        if is_lost or not all(name.startswith(names) for name in mapped):
            raise ArtexError(other_classes(out))


def _place_and_day(source: Source) -> tuple[Grid, date | None]:
    product = open_product(source)
    return product.grid, product.time and solar_day(product.time, product.grid)


def write_periods(
    joiner: Joiner, given: Collection[str], *, dry_run: bool = False, progress: Progress = silent
) -> tuple[Outcome, ...]:
    """Join whatever has changed, one run at a time. Gives every period that the output holds."""
    join = partial(_join, joiner, given, dry_run, progress)
    files = join() if dry_run else exclusively(joiner.scenes.place(".joining"), join)
    return outcomes_of(files)


def _join(joiner: Joiner, given: Collection[str], dry_run: bool, progress: Progress) -> list[File]:
    joiner.scenes.refresh()
    store, periods, scheduler = joiner.out, joiner.periods, joiner.scheduler
    if (folder := period_folder(store)) == store:
        return joiner.join(given, dry_run=dry_run, progress=progress)
    if not dry_run:
        Target(store, "mosaic").require_replaceable()
        copy_out(store, Ledger(folder), periods, scheduler)
    files = replace(joiner, out=folder).join(given, dry_run=dry_run, progress=progress)
    stored, news = (
        (None, ()) if dry_run else copy_in(store, Ledger(folder), periods, scheduler, progress)
    )
    for file in files:
        file.source, file.is_new = redact(store), file.name in news
        file.target = file.target and replace(file.target, location=store)
        if isinstance(stored, Failure) and isinstance(file.result, dict):
            file.result = stored
    return files


def reported(periods: Sequence[Outcome], scenes: Sequence[Outcome]) -> tuple[Outcome, ...]:
    """The periods that a run's summary lists: those of its scenes, and all that have news."""
    days = {scene.date or "" for scene in scenes}
    names = {"all", *days, *(day[: len("2024-05")] for day in days)}
    return tuple(
        each for each in periods if each.name in names or each.status != "skipped" or each.kept
    )
