"""A whole job from a pipeline file: the model, the maps, and what is made of them."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from artex_scale.compute.scheduler import Scheduler, open_scheduler
from artex_scale.core.arguments import command
from artex_scale.core.errors import EXPECTED, ArtexError, sentence
from artex_scale.core.locations import Location, absolute, file_name, is_remote, redact
from artex_scale.core.options import (
    ClassifyOptions,
    PolygonsOptions,
    RunOptions,
    SummariseOptions,
    checked,
)
from artex_scale.core.stage import Progress, silent
from artex_scale.feature.featuremap import feature_function
from artex_scale.geo.mapgrid import parse_crs
from artex_scale.jobs.archive import (
    check_classes,
    check_dates,
    map_scenes,
    period_folder,
    reported,
    write_periods,
)
from artex_scale.jobs.destinations import by_label, without_repeats
from artex_scale.jobs.job import Job, write_maps
from artex_scale.jobs.periods import Joiner, Periods
from artex_scale.jobs.summary import IncompleteError, Outcome, Status, Summary, outcomes_of
from artex_scale.maps.days import DatedMaps, dated_maps, days_in, open_days, record_of
from artex_scale.model import load_model
from artex_scale.model.outputs import with_unknown
from artex_scale.pipeline import products
from artex_scale.pipeline.file import Pipeline, read_pipeline
from artex_scale.pipeline.trained import make_model
from artex_scale.read import SceneOptions, Source, as_series, source_paths
from artex_scale.read.find import find_scenes
from artex_scale.read.stac import Search
from artex_scale.report.wording import held_out_score
from artex_scale.storage.contents import content_mark
from artex_scale.storage.files import identity
from artex_scale.storage.lease import exclusively
from artex_scale.storage.outputs import Storage
from artex_scale.storage.publish import Purpose, check_outputs
from artex_scale.storage.retries import with_retries
from artex_scale.storage.side_files import with_side_files
from artex_scale.workflows.classify import classify_job
from artex_scale.workflows.summarise import write_summary
from artex_scale.write.ledger import Ledger, make_noted, read_note
from artex_scale.write.target import Target

log = logging.getLogger(__name__)

_SUMMARY = Purpose.marked("a summary", b'"version": 1,\n  "seconds"')


@dataclass(frozen=True)
class Derived:
    """What became of the model, mosaic, report or another product of a pipeline."""

    kind: str
    location: str
    status: Status
    error: str | None = None


@dataclass(frozen=True, repr=False)
class RunSummary(Summary):
    products: tuple[Derived, ...] = ()
    #: What training found of the model's accuracy, in a sentence, if the pipeline trains it.
    training_score: str = ""

    def require_complete(self) -> "RunSummary":
        if any(scene.status == "failed" for scene in self.scenes):
            raise IncompleteError(self)
        if any(product.error for product in self.products):
            raise IncompleteRunError(self)
        return self

    def to_json(self) -> dict[str, Any]:
        products = list(map(asdict, self.products))
        whole: dict[str, Any] = super().to_json() | {
            "products": products,
            "training_score": self.training_score,
        }
        whole["new"]["products"] = [each.kind for each in self.products if each.status == "made"]
        return whole

    def __repr__(self) -> str:
        news = [each for each in self.products if each.status != "skipped"]
        rows = [f"{each.kind:<10} {each.status:<8} {each.location}" for each in news]
        is_trained = any(each.kind == "model" and each.status == "made" for each in news)
        maps = super().__repr__().removeprefix("Nothing to do. " * bool(news))
        parts = maps, "\n".join(rows), self.training_score * is_trained, self._left_to_do()
        return "\n\n".join(filter(None, parts))

    def _left_to_do(self) -> str:
        if not (pending := self.pending):
            return ""
        return (
            f"To map: {len(pending):,} of {len(self.scenes):,} scenes, "
            f"{sum(scene.pixels for scene in pending) / 1e6:,.1f} Mpx, in about "
            f"{max(scene.memory or 0 for scene in pending) / 1e6:,.0f} MB for each thread."
        )


class IncompleteRunError(IncompleteError):
    """Every map is finished, but not all that was to be made of them."""

    summary: RunSummary

    def __str__(self) -> str:
        return next(product.error for product in self.summary.products if product.error)


@command
def run(
    pipeline: Location, *, progress: Progress = silent, **given: Unpack[RunOptions]
) -> RunSummary:
    """Do whatever is left of the job in a pipeline file. A dry run writes nothing.

    `chunk`, `workers` and `scheduler` override the file's `[cluster]`. If anything fails, the rest
    is finished, and then an `IncompleteError` is raised that holds the summary.
    """
    began, options = time.monotonic(), checked(RunOptions, given)
    job = read_pipeline(Path(pipeline))
    for table in (job.output, job.mosaic):
        if table and (crs := table.given().get("crs")) and crs.lower() != "utm":
            parse_crs(crs)  # now, and not after hours of mapping
    summary_file = f"{absolute(job.output.folder)}/summary.json"
    check_outputs([(summary_file, _SUMMARY)])
    own = job.cluster.given()
    where = options if options["workers"] or options["scheduler"] else own
    search = [Search(**job.search.given())] if job.search else []
    sources = without_repeats(find_scenes([*job.scenes, *search], output=job.output.folder))

    with open_scheduler(where.get("workers"), where.get("scheduler")) as scheduler:
        chunk = options["chunk"] or own.get("chunk")
        steps = _Steps(job, scheduler, chunk, options["dry_run"], progress)
        if job.mosaic and not _maps_a_series(job):
            check_dates(steps.periods, sources, steps.scenes, scheduler)
        model = steps.model(sources)
        is_trained = job.train and model.status != "pending"
        score = held_out_score(load_model(model.location).assessment) if is_trained else ""
        maps, joined = steps.maps(model, sources), list[Outcome]()
        derive = partial(steps.derived, maps, sources, model, Path(pipeline).stem, joined)
        made = derive() if options["dry_run"] else exclusively(steps.place(".deriving"), derive)
        maps, made = (
            replace(maps, periods=reported(joined, maps.scenes)),
            [model] * bool(job.train) + made,
        )
    seconds = round(time.monotonic() - began, 3)
    summary = RunSummary(maps.scenes, seconds, maps.periods, tuple(made), score)
    if not options["dry_run"]:
        products.write_json(summary_file, summary.to_json(), _SUMMARY)
    return summary.require_complete()


def _maps_a_series(job: Pipeline) -> bool:
    given = job.train.given() if job.train else {}
    model = given.get("update") or job.model
    return bool(given.get("series") or (model and load_model(model).expects.season))


def _is_there(source: Source) -> bool:
    return all(is_remote(path) or Path(path).exists() for path in source_paths(source))


class _Maps(NamedTuple):
    """Some of the maps in a folder, by their names."""

    ledger: Ledger
    names: list[str]

    def each(self) -> dict[str, DatedMaps]:
        return {name: days_in(self.ledger, [f"{name}.tif"])[0] for name in self.names}

    def days(self, *, apart: bool = False) -> list[DatedMaps]:
        days = days_in(self.ledger, [f"{name}.tif" for name in self.names])
        return (
            days if days[0].day else dated_maps([f for day in days for f in day.files], apart=apart)
        )


class _Steps:
    def __init__(
        self,
        job: Pipeline,
        scheduler: Scheduler,
        chunk: int | None,
        dry_run: bool,
        progress: Progress,
    ) -> None:
        self.job, self.scheduler, self.chunk = job, scheduler, chunk
        self.dry_run, self.progress = dry_run, progress
        #: The folder of the scenes' maps, and what they are made with.
        self.scenes, self.recipe = Ledger(absolute(job.output.folder)), ""

    def place(self, name: str) -> str:
        return self.scenes.place(name)

    @property
    def periods(self) -> Periods:
        assert self.job.mosaic
        periods = Periods(**self.job.mosaic.given("cube"))
        return replace(periods, bbox=self.job.read.given().get("bbox")) if periods.by else periods

    @property
    def mosaic_place(self) -> str:
        assert self.job.mosaic
        name = "/mosaic.zarr" if self.job.mosaic.cube else "" if self.periods.by else "/mosaic.tif"
        return self.place(f"mosaic{name}")

    @property
    def _running(self) -> dict[str, Any]:
        return {"scheduler": self.scheduler, "chunk": self.chunk, "progress": self.progress}

    def model(self, sources: list[Source]) -> Derived:
        """If it cannot be trained again, the model that is there goes on mapping."""
        job, location = self.job, self.place("model.artex")
        if job.train is None:
            return Derived("model", str(job.model), "skipped")
        has_one = "recipe" in read_note(location) and Storage(location).size(location)
        if job.train.scenes:
            sources = []
            with suppress(*[ArtexError] * bool(has_one)):  # they may be gone
                found = find_scenes(job.train.scenes, output=job.output.folder)
                sources = [s for s in found if not has_one or _is_there(s)]
        # The labels may lie outside the area to map, unless a DEM covers no more than that.
        has_own_dem = str(job.read.given().get("dem")).lower() not in ("copernicus", "none")
        reading = job.read.given() if has_own_dem else job.read.given("bbox")
        make = partial(
            make_model, location, sources, job.train, reading, self.dry_run, **self._running
        )
        try:
            status = make() if self.dry_run else exclusively(self.place(".training"), make)
        except EXPECTED as error:
            if not has_one:
                raise
            return Derived("model", location, "failed", sentence(error))
        return Derived("model", location, status)

    def maps(self, model: Derived, sources: list[Source]) -> Summary:
        job = self.job
        if job.train and model.status == "pending":
            # With no model yet, its features stand in for it: they take most of the memory.
            features = partial(feature_function, job.train.given().get("preset") or "default")
            untrained = Job("classify", None, features, SceneOptions(**job.read.given()))
            sources = as_series(sources) if _maps_a_series(job) else sources
            return write_maps(untrained, sources, self.place(""), dry_run=True, **self._running)
        given = job.read.given() | job.output.given("folder", "stac", "report")
        options = checked(ClassifyOptions, given | {"chunk": self.chunk, "dry_run": self.dry_run})
        options["confidence"] |= bool(job.output.report or job.mosaic or job.summarise or job.zonal)
        mapping = classify_job(trained := load_model(model.location), options)
        legend = with_unknown(trained.legend) if options["unknown"] else trained.legend
        for table in filter(None, (job.polygons, job.summarise)):
            legend.among(table.given().get("classes", ()), redact(model.location))
        if job.mosaic:
            check_classes(mapping, sources, self.scenes, self.mosaic_place)
        self.recipe = mapping.recipe
        return map_scenes(
            mapping, sources, self.scenes, self.scheduler, options, [model.location], self.progress
        )

    def derived(
        self, maps: Summary, sources: list[Source], model: Derived, name: str, joined: list[Outcome]
    ) -> list[Derived]:
        """All that is made of the maps that the output holds. `joined` gets its periods."""
        job, made, waits = self.job, [], bool(maps.pending)
        self.scenes.refresh()
        scenes = dated = _Maps(self.scenes, list(self.scenes.maps("classify")))
        periods, waits_for_periods = _Maps(self.scenes, []), waits
        if job.mosaic:
            join = partial(self._join, maps, joined)
            made.append(self._derive("mosaic", self.mosaic_place, join, waits))
            waits_for_periods = made[-1].status == "pending" or not any(
                each.files for each in joined
            )
            folder = (
                period_folder(self.mosaic_place)
                if self.periods.by or job.mosaic.cube
                else self.place("mosaic")
            )
            periods = dated = _Maps(
                ledger := Ledger(folder),
                [e.name for e in joined if f"{e.name}.tif" in ledger.records],
            )
        traced = periods if job.polygons and job.polygons.of == "mosaic" else scenes
        steps: list[tuple[str, str, Callable[[str], Status], bool]] = []
        if job.polygons:
            options = checked(PolygonsOptions, job.polygons.given("of") | {"dry_run": self.dry_run})
            held = {*scenes.names, *periods.names}
            trace = partial(
                products.make_polygons,
                traced.each(),
                held,
                options=options,
                scheduler=self.scheduler,
                progress=self.progress,
            )
            steps.append(
                ("polygons", "polygons", trace, waits_for_periods if traced is periods else waits)
            )
        if job.summarise:
            steps.append(
                (
                    "summary",
                    "summary/summary.tif",
                    partial(self._summarise, dated),
                    waits_for_periods,
                )
            )
        if job.zonal:
            steps.append(
                (
                    "zonal",
                    f"zonal.{job.zonal.format}",
                    partial(self._zonal, dated),
                    waits_for_periods,
                )
            )
        if job.sample:
            steps.append(("sample", "sample.gpkg", partial(self._sample, dated), waits_for_periods))
        if job.output.stac:
            listed = (
                [scenes, periods]
                if job.mosaic and self.periods.by and not job.mosaic.cube
                else [scenes]
            )
            steps.append(
                (
                    "catalogue",
                    "stac/catalog.json",
                    partial(self._catalogue, listed, traced, name),
                    waits,
                )
            )
        if waits or scenes.names:
            made += (
                self._derive(kind, self.place(file), make, late) for kind, file, make, late in steps
            )
        if job.output.report:
            report = partial(
                self._report,
                replace(maps, periods=tuple(joined)),
                sources,
                model,
                [scenes, periods],
            )
            made.append(self._derive("report", self.place("report.html"), report, waits))
        return made

    def _join(self, maps: Summary, joined: list[Outcome], location: str) -> Status:
        joiner = Joiner(
            self.scenes,
            location,
            self.periods,
            self.recipe,
            ("confidence",),
            self.scheduler,
            self.job.output.given().get("min_area"),
        )
        given = self.scenes.maps("classify")
        joined[:] = write_periods(joiner, given, dry_run=self.dry_run, progress=self.progress)
        if location.endswith(".tif"):
            joined[:] = [replace(each, name="mosaic") for each in joined]
        for each in joined:
            if each.error:
                raise ArtexError(each.error)
        return products.overall([each.status for each in joined])

    def _summarise(self, maps: "_Maps", location: str) -> Status:
        table = self.job.summarise
        assert table
        options = checked(SummariseOptions, table.given("classes") | {"chunk": self.chunk})
        days = maps.days(apart=True)
        file = write_summary(
            days,
            table.classes,
            location,
            options,
            self.scheduler,
            self.progress,
            dry_run=self.dry_run,
        )
        (outcome,) = Summary(outcomes_of([file]), 0).require_complete().scenes
        return outcome.status

    def _zonal(self, maps: "_Maps", location: str) -> Status:
        from artex_scale.workflows.zonal import write_table

        assert self.job.zonal
        days, zones = maps.days(), self.job.zonal.zones
        record = record_of(
            days, file_name(zones), content_mark(map(identity, with_side_files(zones)))
        )
        write = partial(write_table, days, zones, scheduler=self.scheduler, progress=self.progress)
        return make_noted(location, record, write, dry_run=self.dry_run)

    def _sample(self, maps: "_Maps", location: str) -> Status:
        """Points are drawn once, since they serve later maps too and may hold answers by now."""
        from artex_scale.workflows.sample import draw_sample

        assert self.job.sample
        if Storage(location).size(location):
            return "skipped"
        if self.dry_run:
            return "pending"
        (latest,) = open_days(maps.days()[-1:])
        draw_sample(latest, location, self.scheduler, self.progress, **self.job.sample.given())
        return "made"

    def _catalogue(
        self, listed: list["_Maps"], traced: "_Maps", name: str, location: str
    ) -> Status:
        items: dict[str, tuple[DatedMaps, dict[str, str]]] = {}
        polygons = Ledger(self.place("polygons"))
        for maps in listed:
            for each, dated in maps.each().items():
                target = Target(dated.files[0], "classify")
                files = {output: target.place_of(output) for output in maps.ledger.outputs_of(each)}
                if self.job.polygons and maps is traced and f"{each}.gpkg" in polygons.records:
                    files["polygons"] = polygons.place(f"{each}.gpkg")
                items.setdefault(each, (dated, files))
        return products.make_catalogue(items, location, name=name, dry_run=self.dry_run)

    def _report(
        self,
        summary: Summary,
        sources: list[Source],
        model: Derived,
        shown: list["_Maps"],
        location: str,
    ) -> Status:
        def write(location: str) -> None:
            from artex_scale.report.archive import report_maps

            options, trained = SceneOptions(**self.job.read.given()), load_model(model.location)
            scenes = by_label(as_series(sources) if trained.expects.season else sources)
            report_maps(location, summary, scenes, options, trained, self.scheduler)

        days = [day for maps in shown for day in maps.each().values()]
        record = record_of(days, [scene.error for scene in summary.failed])
        return make_noted(
            location, {"fingerprint": record["fingerprint"]}, write, dry_run=self.dry_run
        )

    def _derive(
        self, kind: str, location: str, make: Callable[[str], Status], waits: bool
    ) -> Derived:
        """One that fails does not stop the next. One that `waits` lacks its inputs."""
        try:
            status = "pending" if waits else with_retries(partial(make, location), [location])
        except EXPECTED as error:
            return Derived(kind, location, "failed", sentence(error))
        return Derived(kind, location, status)
