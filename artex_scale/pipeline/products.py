"""What a pipeline makes of its maps. All of it follows what the output holds, not the scenes."""

import json
import posixpath
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from artex_scale.compute.scheduler import Scheduler
from artex_scale.core.errors import EXPECTED, ArtexError, Failure, guarded, sentence
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.locations import file_name
from artex_scale.core.options import PolygonsOptions, SummariseOptions, checked
from artex_scale.core.stage import Progress
from artex_scale.jobs.archive import period_folder, write_periods
from artex_scale.jobs.destinations import by_label
from artex_scale.jobs.periods import Joiner
from artex_scale.jobs.summary import Outcome, Status, Summary, outcomes_of
from artex_scale.maps.days import DatedMaps, dated_maps, days_in, open_days, record_of
from artex_scale.model import Model
from artex_scale.pipeline.file import Pipeline
from artex_scale.read import SceneOptions, Source, as_series
from artex_scale.read.formats.rasters import open_raster
from artex_scale.storage.contents import content_mark
from artex_scale.storage.files import identity
from artex_scale.storage.outputs import Storage
from artex_scale.storage.publish import Purpose, publishing
from artex_scale.storage.retries import with_retries
from artex_scale.storage.side_files import with_side_files
from artex_scale.workflows.polygons import polygons_record, trace_days
from artex_scale.workflows.summarise import write_summary
from artex_scale.write import catalogue
from artex_scale.write.ledger import Ledger, make_noted, read_json
from artex_scale.write.record import Record
from artex_scale.write.target import Target, read_record


@dataclass(frozen=True)
class Derived:
    """What became of the model, mosaic, report or another product of a pipeline."""

    kind: str
    location: str
    status: Status
    error: str | None = None


class _Maps(NamedTuple):
    """Some of the maps in a folder, by their names. They `wait` if some are still to be made."""

    ledger: Ledger
    names: list[str]
    wait: bool

    @property
    def are_dated(self) -> bool:
        return all(self.ledger.records[f"{name}.tif"].get("day") for name in self.names)

    def each(self) -> dict[str, DatedMaps]:
        return {name: days_in(self.ledger, [f"{name}.tif"])[0] for name in self.names}

    def days(self, *, apart: bool = False) -> list[DatedMaps]:
        days = days_in(self.ledger, [f"{name}.tif" for name in self.names])
        files = [file for day in days for file in day.files]
        return days if days[0].day else dated_maps(files, apart=apart)


@dataclass
class Products:
    """Makes them in the folder of `ledger`, after a run that made `maps` of `sources`."""

    pipeline: Pipeline
    #: What the catalogue is called.
    name: str
    ledger: Ledger
    maps: Summary
    sources: Sequence[Source]
    #: None in a dry run, if it is still to be trained.
    model: Model | None
    joiner: Joiner | None
    scheduler: Scheduler
    chunk: int | None
    dry_run: bool
    progress: Progress
    #: Every period that the output holds, once they are joined.
    periods: tuple[Outcome, ...] = ()

    def make(self) -> list[Derived]:
        """One that fails does not stop the next."""
        self.ledger.refresh()
        scenes = _Maps(self.ledger, list(self.ledger.maps("classify")), bool(self.maps.pending))
        made, joined = [], scenes
        if self.joiner:
            made.append(self._derive("mosaic", self.joiner.out, self._mosaic, scenes))
            joined = self._joined(self.joiner, made[0].status == "pending")
        if scenes.wait or scenes.names:
            made += self._of_maps(scenes, joined)
        elif self.ledger.withdrawn and not self.dry_run:
            self._clear()
        if self.pipeline.output.report and self.maps.scenes:
            report = partial(self._report, joined)
            made.append(self._derive("report", self.ledger.place("report.html"), report, scenes))
        return made

    def _of_maps(self, scenes: _Maps, joined: _Maps) -> Iterator[Derived]:
        job, place = self.pipeline, self.ledger.place
        traced = joined if job.polygons and job.polygons.of == "mosaic" else scenes
        if job.polygons:
            trace = partial(self._polygons, {*scenes.names, *joined.names})
            yield self._derive("polygons", place("polygons"), trace, traced)
        # The vote of all dates has lost them.
        dated = scenes if self.joiner and self.joiner.periods.by == "all" else joined
        if job.summarise:
            yield self._derive("summary", place("summary/summary.tif"), self._summary, dated)
        if job.zonal:
            measured = dated if scenes.are_dated else joined
            yield self._derive("zonal", place(f"zonal.{job.zonal.format}"), self._zonal, measured)
        if job.sample:
            yield self._derive("sample", place("sample.gpkg"), self._sample, joined)
        if job.output.stac:
            has_periods = job.mosaic and job.mosaic.given().get("by") and not job.mosaic.cube
            write = partial(self._catalogue, [joined] if has_periods else [], traced)
            yield self._derive("catalogue", place("stac/catalog.json"), write, scenes)

    def _clear(self) -> None:
        """Remove what was made of maps, once the last of them is withdrawn."""
        for folder in ("polygons", "summary", "stac/items"):
            _keep_only(Ledger(self.ledger.place(folder)), set())
        for table in self.ledger.records.keys() & {"zonal.csv", "zonal.gpkg"}:
            self.ledger.remove(table)
        if read_json(place := self.ledger.place("stac/catalog.json")):
            make_catalogue({}, place, name=self.name, dry_run=False)

    def _derive(
        self, kind: str, location: str, make: Callable[[_Maps, str], Status], maps: _Maps
    ) -> Derived:
        try:
            attempt = partial(make, maps, location)
            status = "pending" if maps.wait else with_retries(attempt, [location])
        except EXPECTED as error:
            return Derived(kind, location, "failed", sentence(error))
        return Derived(kind, location, status)

    def _mosaic(self, scenes: _Maps, location: str) -> Status:
        assert self.joiner
        periods = write_periods(
            self.joiner, scenes.names, dry_run=self.dry_run, progress=self.progress
        )
        is_file = location.endswith(".tif")
        self.periods = tuple(replace(each, name="mosaic") if is_file else each for each in periods)
        for error in filter(None, (each.error for each in periods)):
            raise ArtexError(error)
        return _overall([each.status for each in periods])

    def _joined(self, joiner: Joiner, is_pending: bool) -> _Maps:
        is_file = joiner.out.endswith(".tif")
        ledger = Ledger(posixpath.dirname(joiner.out) if is_file else period_folder(joiner.out))
        names = [each.name for each in self.periods if f"{each.name}.tif" in ledger.records]
        return _Maps(ledger, names, is_pending or not any(each.files for each in self.periods))

    def _polygons(self, held: set[str], maps: _Maps, folder: str) -> Status:
        assert self.pipeline.polygons
        given = self.pipeline.polygons.given("of") | {"dry_run": self.dry_run}
        options = checked(PolygonsOptions, given)
        return make_polygons(maps.each(), held, folder, options, self.scheduler, self.progress)

    def _summary(self, maps: _Maps, location: str) -> Status:
        table = self.pipeline.summarise
        assert table
        options = checked(SummariseOptions, table.given("classes") | {"chunk": self.chunk})
        asked = maps.days(apart=True), table.classes, location, options
        file = write_summary(*asked, self.scheduler, self.progress, dry_run=self.dry_run)
        (outcome,) = Summary(outcomes_of([file]), 0).require_complete().scenes
        return outcome.status

    def _zonal(self, maps: _Maps, location: str) -> Status:
        from artex_scale.workflows.zonal import write_table

        assert self.pipeline.zonal
        days, zones = maps.days(), self.pipeline.zonal.zones
        mark = content_mark(map(identity, with_side_files(zones)))
        write = partial(write_table, days, zones, scheduler=self.scheduler, progress=self.progress)
        record = record_of(days, file_name(zones), mark)
        return make_noted(location, record, write, dry_run=self.dry_run)

    def _sample(self, maps: _Maps, location: str) -> Status:
        """Points are drawn once, since they serve later maps too and may hold answers by now."""
        from artex_scale.workflows.sample import draw_sample

        assert self.pipeline.sample
        if Storage(location).size(location):
            return "skipped"
        if self.dry_run:
            return "pending"
        (latest,) = open_days(maps.days()[-1:])
        draw_sample(latest, location, self.scheduler, self.progress, **self.pipeline.sample.given())
        return "made"

    def _catalogue(self, others: list[_Maps], traced: _Maps, scenes: _Maps, place: str) -> Status:
        polygons = Ledger(self.ledger.place("polygons"))
        items: dict[str, tuple[DatedMaps, dict[str, str]]] = {}
        for maps in (scenes, *others):
            for name, dated in maps.each().items():
                target = Target(dated.files[0], "classify")
                files = {output: target.place_of(output) for output in maps.ledger.outputs_of(name)}
                if self.pipeline.polygons and maps is traced and f"{name}.gpkg" in polygons.records:
                    files["polygons"] = polygons.place(f"{name}.gpkg")
                items.setdefault(name, (dated, files))
        return make_catalogue(items, place, name=self.name, dry_run=self.dry_run)

    def _report(self, joined: _Maps, scenes: _Maps, location: str) -> Status:
        def write(location: str) -> None:
            from artex_scale.report.archive import report_maps

            assert self.model
            options, model = SceneOptions(**self.pipeline.read.given()), self.model
            sources = by_label(as_series(self.sources) if model.expects.season else self.sources)
            summary = replace(self.maps, periods=self.periods)
            report_maps(location, summary, sources, options, model, self.scheduler)

        days = [*scenes.each().values(), *joined.each().values()]
        mark = record_of(days, [scene.error for scene in self.maps.failed])["fingerprint"]
        return make_noted(location, {"fingerprint": mark}, write, dry_run=self.dry_run)


def _overall(statuses: Sequence[Status]) -> Status:
    """The status of something that has several files."""
    return min(statuses, key=["failed", "pending", "made", "skipped"].index, default="skipped")


def make_polygons(
    maps: Mapping[str, DatedMaps],
    held: Collection[str],
    folder: str,
    options: PolygonsOptions,
    scheduler: Scheduler,
    progress: Progress,
) -> Status:
    """Write `NAME.gpkg` for each map, as one task each. One that fails does not stop the others.

    `held` names every map that the output holds.
    """
    ledger = Ledger(folder)
    todo = [
        (ledger.place(f"{name}.gpkg"), each)
        for name, each in maps.items()
        if not ledger.is_done(f"{name}.gpkg", polygons_record([each], options))
    ]
    results: list[Status | Failure] = []
    for result in scheduler.map("polygons", partial(guarded, _trace, options), todo):
        results.append(result)
        progress("Tracing polygons", len(results), len(todo))
    if not options["dry_run"]:
        _keep_only(ledger, {f"{name}.gpkg" for name in held})
    for result in results:
        if isinstance(result, Failure):
            raise ArtexError(result.text)
    return _overall([result for result in results if not isinstance(result, Failure)])


def _trace(options: PolygonsOptions, task: tuple[str, DatedMaps]) -> Status:
    location, day = task
    return with_retries(partial(trace_days, [day], location, options), [location])


def _keep_only(ledger: Ledger, names: set[str]) -> None:
    """Remove what was made from maps that are no longer there, as after a withdrawal."""
    ledger.keep_only(names)
    ledger.save()


def make_catalogue(
    maps: Mapping[str, tuple[DatedMaps, Mapping[str, str]]],
    location: str,
    *,
    name: str,
    dry_run: bool,
) -> Status:
    """Write `catalog.json`, after an item for each map. `maps` has each one's files, by name."""
    items, statuses = Ledger(f"{posixpath.dirname(location)}/items"), list[Status]()
    for scene, (dated, files) in maps.items():
        assets = {key: posixpath.relpath(file, items.folder) for key, file in files.items()}
        record: Record = {"fingerprint": fingerprint(dated.mark, assets)}
        if not items.is_done(f"{scene}.json", record):
            write = partial(_write_item, scene, files["classes"], assets, record["fingerprint"])
            statuses.append(
                make_noted(items.place(f"{scene}.json"), record, write, dry_run=dry_run)
            )
    root = catalogue.catalogue(name, (f"./items/{scene}.json" for scene in maps))
    if read_json(location) != root:
        statuses.append("pending" if dry_run else "made")
        if not dry_run:
            write_json(location, root, catalogue.CATALOGUE)
    if not dry_run:
        _keep_only(items, {f"{scene}.json" for scene in maps})
    return _overall(statuses)


def _write_item(name: str, classes: str, assets: Mapping[str, str], mark: str, place: str) -> None:
    item = catalogue.item(name, open_raster(classes), read_record(classes), assets, mark)
    write_json(place, item, catalogue.ITEM)


def write_json(location: str, document: Mapping[str, object], purpose: Purpose) -> None:
    with publishing(location, purpose) as path:
        text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
        path.write_text(text, encoding="utf-8", errors="backslashreplace")
