"""A whole job from a pipeline file: the model, the maps, and what is made of them."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from artex_scale.compute.scheduler import Scheduler, open_scheduler
from artex_scale.core.arguments import command
from artex_scale.core.errors import EXPECTED, ArtexError, sentence
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.locations import Location, absolute, redact
from artex_scale.core.options import RunOptions, checked
from artex_scale.core.stage import Progress, silent
from artex_scale.feature.featuremap import feature_function
from artex_scale.geo.mapgrid import parse_crs
from artex_scale.jobs.destinations import by_label, without_repeats
from artex_scale.jobs.job import Job, write_maps
from artex_scale.jobs.periods import Periods, check_periods, write_periods
from artex_scale.jobs.summary import IncompleteError, Outcome, Status, Summary
from artex_scale.maps.classmap import open_maps, versions_of
from artex_scale.maps.days import by_day
from artex_scale.model import load_model
from artex_scale.model.outputs import with_unknown
from artex_scale.pipeline import products
from artex_scale.pipeline.file import Pipeline, read_pipeline
from artex_scale.read import SceneOptions, Source, as_series
from artex_scale.read.find import find_scenes
from artex_scale.read.stac import Search
from artex_scale.report.wording import held_out_score
from artex_scale.storage.outputs import Storage
from artex_scale.storage.publish import Purpose, check_outputs
from artex_scale.storage.retries import with_retries
from artex_scale.storage.side_files import with_side_files
from artex_scale.workflows.classify import classify
from artex_scale.workflows.summarise import summarise

log = logging.getLogger(__name__)

_SUMMARY = Purpose.marked("a summary", b'"version": 1,\n  "seconds"')
_PERIOD_NAMES = {"day": "????-??-??", "month": "????-??"}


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
        return super().to_json() | {"products": products, "training_score": self.training_score}

    def __repr__(self) -> str:
        rows = [f"{each.kind:<10} {each.status:<8} {each.location}" for each in self.products]
        parts = super().__repr__(), "\n".join(rows), self.training_score, self._left_to_do()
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
        scenes, sources = sources, as_series(sources) if _maps_a_series(job) else sources
        if job.mosaic:
            check_periods(steps.periods, sources, scheduler)
        model = steps.model(scenes)
        is_trained = job.train and model.status != "pending"
        score = held_out_score(load_model(model.location).assessment) if is_trained else ""
        maps = steps.maps(model, sources)
        made = [model] if job.train else []
        if maps.pending or maps.mapped:
            made += steps.derived(maps, Path(pipeline).stem)
            maps = replace(maps, periods=tuple(steps.joined))
        if job.output.report:
            made.append(steps.report(maps, sources, model))
    seconds = round(time.monotonic() - began, 3)
    summary = RunSummary(maps.scenes, seconds, maps.periods, tuple(made), score)
    if not options["dry_run"]:
        products.write_json(summary_file, summary.to_json(), _SUMMARY)
    return summary.require_complete()


def _maps_a_series(job: Pipeline) -> bool:
    given = job.train.given() if job.train else {}
    model = given.get("update") or job.model
    return bool(given.get("series") or (model and load_model(model).expects.season))


@dataclass(frozen=True)
class _Steps:
    job: Pipeline
    scheduler: Scheduler
    chunk: int | None
    dry_run: bool
    progress: Progress
    #: The mosaic's maps, once it is made.
    joined: list[Outcome] = field(default_factory=list)

    def place(self, name: str) -> str:
        return f"{absolute(self.job.output.folder)}/{name}"

    @property
    def periods(self) -> Periods:
        assert self.job.mosaic
        periods = Periods(**self.job.mosaic.given("cube"))
        return replace(periods, bbox=self.job.read.given().get("bbox")) if periods.by else periods

    @property
    def _running(self) -> dict[str, Any]:
        return {"scheduler": self.scheduler, "chunk": self.chunk, "progress": self.progress}

    def model(self, sources: list[Source]) -> Derived:
        job, location = self.job, self.place("model.artex")
        if job.train is None:
            return Derived("model", str(job.model), "skipped")
        from artex_scale.pipeline.trained import make_model

        if job.train.scenes:
            sources = find_scenes(job.train.scenes, output=job.output.folder)
        # The labels may lie outside the area to map, unless a DEM covers no more than that.
        has_own_dem = str(job.read.given().get("dem")).lower() not in ("copernicus", "none")
        reading = job.read.given() if has_own_dem else job.read.given("bbox")
        status = make_model(location, sources, job.train, reading, self.dry_run, **self._running)
        return Derived("model", location, status)

    def maps(self, model: Derived, sources: list[Source]) -> Summary:
        job = self.job
        if job.train and model.status == "pending":
            # With no model yet, its features stand in for it: they take most of the memory.
            features = partial(feature_function, job.train.given().get("preset") or "default")
            untrained = Job("classify", None, features, SceneOptions(**job.read.given()))
            return write_maps(untrained, sources, self.place(""), dry_run=True, **self._running)
        trained = load_model(model.location)
        options = job.read.given() | job.output.given("folder", "stac", "report") | self._running
        legend = with_unknown(trained.legend) if options.get("unknown") else trained.legend
        for table in filter(None, (job.polygons, job.summarise)):
            legend.among(table.given().get("classes", ()), redact(model.location))
        if job.output.report or job.mosaic or job.summarise or job.zonal:
            options["confidence"] = True
        try:
            return classify(trained, sources, self.place(""), dry_run=self.dry_run, **options)
        except IncompleteError as error:
            return error.summary

    def derived(self, maps: Summary, name: str) -> Iterator[Derived]:
        job = self.job
        traced: Sequence[Outcome] = maps.mapped
        waits = tracing_waits = bool(maps.pending)
        if job.mosaic:
            yield (mosaic := self._mosaic(maps))
            if job.polygons and job.polygons.of == "mosaic":
                traced, tracing_waits = self.joined, mosaic.status in ("pending", "failed")
        files = {each.name: dict(each.files) for each in maps.mapped}
        if job.mosaic and self.periods.by and not job.mosaic.cube:
            files |= {e.name: dict(e.files) for e in self.joined if e.files and e.name not in files}
        if job.polygons:
            make = partial(
                products.make_polygons,
                traced,
                scheduler=self.scheduler,
                **job.polygons.given("of"),
                dry_run=self.dry_run,
                progress=self.progress,
            )
            yield (polygons := self._derive("polygons", "polygons", make, tracing_waits))
            for each in traced if polygons.status != "failed" else ():
                if files.get(each.name) == each.files:
                    files[each.name]["polygons"] = f"{polygons.location}/{each.name}.gpkg"
        waits_for_days = waits or bool(job.mosaic and mosaic.status in ("pending", "failed"))
        if job.summarise:
            make = partial(self._summarise, maps)
            yield self._derive("summary", "summary/summary.tif", make, waits_for_days)
        if job.zonal:
            make = partial(self._zonal, maps)
            yield self._derive("zonal", f"zonal.{job.zonal.format}", make, waits_for_days)
        if job.sample:
            yield self._derive("sample", "sample.gpkg", partial(self._sample, maps), waits_for_days)
        if job.output.stac:
            make = partial(products.make_catalogue, files, name=name, dry_run=self.dry_run)
            yield self._derive("catalogue", "stac/catalog.json", make, waits)

    def _dated_maps(self, maps: Summary) -> list[str]:
        """The mosaic's periods, with those whose scenes are no longer given, or else the maps."""
        if self.job.mosaic and not self.job.mosaic.cube and self.periods.by in _PERIOD_NAMES:
            return [self.place(f"mosaic/{_PERIOD_NAMES[self.periods.by]}.tif")]
        return list(dict.fromkeys(each.files["classes"] for each in self.joined or maps.mapped))

    def _summarise(self, maps: Summary, location: str) -> Status:
        assert self.job.summarise
        dated, classes = self._dated_maps(maps), self.job.summarise.classes
        inputs = fingerprint(versions_of(open_maps(dated)), classes)
        make = partial(summarise, dated, classes, location, **self._running)
        return products.make_noted(location, inputs, make, dry_run=self.dry_run)

    def _zonal(self, maps: Summary, location: str) -> Status:
        from artex_scale.workflows.zonal import zonal

        assert self.job.zonal
        dated, zones = self._dated_maps(maps), self.job.zonal.zones
        inputs = products.inputs_fingerprint(
            with_side_files(zones), zones, versions_of(open_maps(dated))
        )
        make = partial(
            zonal, dated, zones, location, scheduler=self.scheduler, progress=self.progress
        )
        return products.make_noted(location, inputs, make, dry_run=self.dry_run)

    def _sample(self, maps: Summary, location: str) -> Status:
        """Points are drawn once, since they serve later maps too and may hold answers by now."""
        from artex_scale.workflows.sample import draw_sample

        assert self.job.sample
        if Storage(location).size(location):
            return "skipped"
        if self.dry_run:
            return "pending"
        latest = by_day(open_maps(self._dated_maps(maps)))[-1]
        draw_sample(latest, location, self.scheduler, self.progress, **self.job.sample.given())
        return "made"

    def _mosaic(self, maps: Summary) -> Derived:
        def make(location: str) -> Status:
            if maps.failed:
                log.warning("The mosaic lacks the scenes that failed.")
            joined = write_periods(
                maps.mapped,
                location,
                periods,
                self.scheduler,
                side_outputs=("confidence",),
                dry_run=self.dry_run,
                progress=self.progress,
            )
            self.joined[:] = joined if periods.by else [replace(joined[0], name="mosaic")]
            for each in joined:
                if each.error:
                    raise ArtexError(each.error)
            return products.overall([each.status for each in joined])

        assert self.job.mosaic
        periods = self.periods
        name = "/mosaic.zarr" if self.job.mosaic.cube else "" if periods.by else "/mosaic.tif"
        return self._derive("mosaic", f"mosaic{name}", make, bool(maps.pending))

    def report(self, maps: Summary, sources: list[Source], model: Derived) -> Derived:
        def make(location: str) -> Status:
            from artex_scale.report.archive import report_maps

            files = [file for each in maps.scenes + maps.periods for file in each.files.values()]
            inputs = products.inputs_fingerprint(files, [scene.error for scene in maps.scenes])
            options, trained = SceneOptions(**self.job.read.given()), load_model(model.location)
            scenes = by_label(sources)
            write = partial(report_maps, location, maps, scenes, options, trained, self.scheduler)
            return products.make_noted(location, inputs, write, dry_run=self.dry_run)

        return self._derive("report", "report.html", make, bool(maps.pending))

    def _derive(self, kind: str, name: str, make: Callable[[str], Status], waits: bool) -> Derived:
        """One that fails does not stop the next. One that `waits` lacks its inputs."""
        location = self.place(name)
        try:
            status = "pending" if waits else with_retries(partial(make, location), [location])
        except EXPECTED as error:
            return Derived(kind, location, "failed", sentence(error))
        return Derived(kind, location, status)
