"""An output that a service adds to for years: its scenes' maps, and the periods joined from them.

A scene that goes missing is no retraction. Its map stays, in `scene_folder`, until it is withdrawn.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import date
from functools import partial

from artex_scale.compute.files import File
from artex_scale.compute.scheduler import Scheduler
from artex_scale.core.errors import ArtexError, Failure, guarded
from artex_scale.core.locations import Location, absolute, hidden_beside, redact
from artex_scale.core.options import ClassifyOptions
from artex_scale.core.stage import Progress, silent
from artex_scale.geo.grid import Grid
from artex_scale.geo.mapgrid import parse_crs
from artex_scale.jobs.destinations import distinct_names, is_on_file, without_repeats
from artex_scale.jobs.job import Job, write_maps
from artex_scale.jobs.lessons import learned_for, shown_folder
from artex_scale.jobs.periods import Joiner, Periods
from artex_scale.jobs.store import copy_in, copy_out, other_classes, period_of
from artex_scale.jobs.summary import Outcome, Summary, outcomes_of
from artex_scale.jobs.withdrawal import withdraw_maps, withdrawal_rows
from artex_scale.read import Source, scene_name
from artex_scale.read.find import find_scenes
from artex_scale.read.readers import open_product
from artex_scale.scene.times import solar_day
from artex_scale.storage.lease import exclusively
from artex_scale.storage.outputs import Storage
from artex_scale.write.ledger import Ledger, withdrawn_in
from artex_scale.write.record import Record, classes_in
from artex_scale.write.target import Target, is_raster, is_zarr, read_record


def scene_folder(out: Location) -> str:
    """Where the scenes' own maps are kept, beside an output of periods."""
    place = absolute(out)
    return hidden_beside(place, "scenes") if is_raster(place) else f"{place}/.scenes"


def period_folder(out: str) -> str:
    """Where the periods' GeoTIFFs are. Those of a store are hidden."""
    return f"{scene_folder(out)}/.periods" if is_zarr(out) else out


def scenes_for(specs: Source, out: Location | None, *, is_joined: bool = False) -> list[Source]:
    """The scenes to map. A folder of downloads may be empty, once `out` holds what it gave."""
    folder = out and (scene_folder(out) if is_joined else absolute(out))
    may_be_empty = bool(folder) and Ledger.is_kept_in(str(folder))
    return without_repeats(find_scenes(specs, output=out, may_be_empty=may_be_empty))


def map_scenes(
    job: Job,
    sources: Sequence[Source],
    out: Joiner | Ledger | str,
    scheduler: Scheduler,
    options: ClassifyOptions,
    protect: Sequence[object],
    progress: Progress,
) -> Summary:
    """`write_maps`, after any withdrawals. Maps that are to be joined go to the joiner's folder."""
    joined, dry_run = None, options["dry_run"]
    if isinstance(out, Joiner):
        _check_store(job, sources, out)
        joined, out = out.out, out.scenes
    elif isinstance(out, str) and job.reading.baseline and not is_raster(out):
        out = Ledger(out)  # which keeps the usual state
    place = out.folder if isinstance(out, Ledger) else out
    folder = scene_folder(place) if is_raster(place) else place

    news = {}
    if options["withdraw"]:
        if is_raster(place) and not (job.expects and job.expects.season):
            raise ArtexError(
                f"{redact(place)} is the map of one scene, so delete it to withdraw that."
            )
        periods = _periods_in(joined) if joined else []
        known = {*map(scene_name, sources), *(n for p in periods for n in p.get("made_of", ()))}
        news = withdraw_maps(Ledger(folder), options["withdraw"], known, dry_run=dry_run)
    names, marks = withdrawn_in(Storage(folder).names(folder))

    write = partial(
        write_maps,
        job,
        sources,
        out,
        scheduler,
        chunk=options["chunk"],
        protect=protect,
        withdrawn=names.union(marks, news),
        dry_run=dry_run,
        progress=progress,
    )
    # Runs that move a usual state on take turns.
    has_state = isinstance(out, Ledger) and job.reading.baseline and not dry_run
    summary = exclusively(f"{shown_folder(place)}/.mapping", write) if has_state else write()
    learned = {*learned_for(folder)} if news and has_state else set()
    lingering = [name for name, lessons in news.items() if learned.intersection(lessons)]
    rows = withdrawal_rows(news, lingering, dry_run=dry_run)
    return replace(summary, scenes=summary.scenes + rows)


def _periods_in(out: str) -> list[Record]:
    if not is_raster(out):
        return list(Ledger(out).maps("mosaic").values())
    record = read_record(out)
    return record.get("dates", [record])


def check_crs(crs: object) -> None:
    """Raise now, and not after hours of mapping."""
    if crs and str(crs).lower() != "utm":
        parse_crs(str(crs))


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


def _check_store(job: Job, sources: Sequence[Source], joiner: Joiner) -> None:
    """Raise before any work if a store would be left with two sets of classes, or lose a date."""
    scenes, out = joiner.scenes, joiner.out
    record = read_record(out) if is_zarr(out) else Record()
    if not (dates := record.get("dates")):
        return
    mapped = scenes.maps("classify")
    accounted = len(mapped) + len(scenes.withdrawn) + len(scenes.voided)
    is_lost = sum(date.get("maps", 0) for date in dates) > accounted
    if is_lost and "grid" in record and period_of(record, joiner.periods) != joiner.periods.by:
        raise ArtexError(
            f"{redact(out)} holds other periods, and their scenes' maps are gone from "
            f"{redact(scenes.folder)}: choose another name."
        )
    legend = job.outline.outputs[0].legend if job.outline else None
    if legend and classes_in(dates[0]) != [*zip(legend.codes, legend.names, strict=True)]:
        names = tuple(distinct_names(job.items(sources)))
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
    for file in files:
        file.source = redact(store)
        file.target = file.target and replace(file.target, location=store)
    if dry_run:
        is_there = Target(store, "mosaic").exists()
        return files if is_there else [replace(file, result=None) for file in files]
    stored, news = copy_in(store, Ledger(folder), periods, scheduler, progress)
    for file in files:
        file.is_new = file.name in news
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
