"""A whole job from a pipeline file: the model, the maps, and what is made of them."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from artex_scale.compute.scheduler import Scheduler, open_scheduler
from artex_scale.core.arguments import command
from artex_scale.core.errors import EXPECTED, ArtexError, sentence
from artex_scale.core.locations import Location, absolute, is_remote, redact
from artex_scale.core.options import ChangesOptions, ClassifyOptions, RunOptions, checked
from artex_scale.core.stage import Progress, silent
from artex_scale.feature.featuremap import feature_function
from artex_scale.jobs.archive import check_crs, check_dates, map_scenes, reported, scenes_for
from artex_scale.jobs.job import Job, write_maps
from artex_scale.jobs.periods import Joiner, Periods
from artex_scale.jobs.summary import IncompleteError, Summary
from artex_scale.model import load_model
from artex_scale.model.outputs import with_unknown
from artex_scale.pipeline.file import Pipeline, read_pipeline
from artex_scale.pipeline.products import Derived, Products, write_json
from artex_scale.pipeline.trained import make_model
from artex_scale.read import SceneOptions, Source, as_series, source_paths
from artex_scale.read.find import find_scenes
from artex_scale.read.stac import Search
from artex_scale.report.wording import held_out_score
from artex_scale.storage.lease import Result, exclusively
from artex_scale.storage.outputs import Storage
from artex_scale.storage.publish import Purpose, check_outputs
from artex_scale.workflows.changes import write_changes
from artex_scale.workflows.classify import classify_job
from artex_scale.write.ledger import Ledger, read_note

_SUMMARY = Purpose.marked("a summary", b'"version": 1,\n  "seconds"')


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
    for table in filter(None, (job.output, job.mosaic)):
        check_crs(table.given().get("crs"))
    summary_file = f"{absolute(job.output.folder)}/summary.json"
    check_outputs([(summary_file, _SUMMARY)])
    own = job.cluster.given()
    where = options if options["workers"] or options["scheduler"] else own
    search = [Search(**job.search.given())] if job.search else []
    specs: list[Source] = [*job.scenes, *search]
    has_model = job.model or job.train
    sources = scenes_for(specs, job.output.folder) if has_model else []

    with open_scheduler(where.get("workers"), where.get("scheduler")) as scheduler:
        chunk, dry_run = options["chunk"] or own.get("chunk"), options["dry_run"]
        steps = _Steps(
            job, Ledger(absolute(job.output.folder)), scheduler, chunk, dry_run, progress
        )
        summary = steps.mapped(sources, Path(pipeline).stem) if has_model else RunSummary((), 0)
        summary = steps.with_changes(summary, sources or specs) if job.changes else summary
    summary = replace(summary, seconds=round(time.monotonic() - began, 3))
    if not dry_run:
        write_json(summary_file, summary.to_json(), _SUMMARY)
    return summary.require_complete()


def _maps_a_series(job: Pipeline) -> bool:
    given = job.train.given() if job.train else {}
    model = given.get("update") or job.model
    return bool(given.get("series") or (model and load_model(model).expects.season))


def _is_there(source: Source) -> bool:
    return all(is_remote(path) or Path(path).exists() for path in source_paths(source))


@dataclass(frozen=True)
class _Steps:
    """The model, the maps and what is made of them, and the changes."""

    job: Pipeline
    #: The folder of the scenes' maps, which holds all else too.
    scenes: Ledger
    scheduler: Scheduler
    chunk: int | None
    dry_run: bool
    progress: Progress

    @property
    def _running(self) -> dict[str, Any]:
        return {"scheduler": self.scheduler, "chunk": self.chunk, "progress": self.progress}

    def mapped(self, sources: list[Source], name: str) -> RunSummary:
        job = self.job
        if job.mosaic and not _maps_a_series(job):
            check_dates(self.periods, sources, self.scenes, self.scheduler)
        training = self.train(sources)
        if training and training.status == "pending":
            model, joiner, maps = None, self.joiner(recipe=""), self.estimate(sources)
        else:
            location, options = training.location if training else str(job.model), self.options
            model = load_model(location, baseline=bool(options["baseline"]))
            legend = with_unknown(model.legend) if options["unknown"] else model.legend
            for table in filter(None, (job.polygons, job.summarise)):
                legend.among(table.given().get("classes", ()), redact(location))
            mapping = classify_job(model, options)
            joiner = self.joiner(mapping.recipe)
            running = self.scheduler, options, [location], self.progress
            maps = map_scenes(mapping, sources, joiner or self.scenes, *running)
        done = job, name, self.scenes, maps, sources, model, joiner
        products = Products(*done, self.scheduler, self.chunk, self.dry_run, self.progress)
        made = self.in_turn(".deriving", products.make)
        periods = reported(products.periods, maps.scenes)
        score = held_out_score(model.assessment) if training and model else ""
        return RunSummary(maps.scenes, 0, periods, (*filter(None, [training]), *made), score)

    def in_turn(self, lock: str, action: Callable[[], Result]) -> Result:
        return action() if self.dry_run else exclusively(self.scenes.place(lock), action)

    def with_changes(self, summary: RunSummary, scenes: Source) -> RunSummary:
        job, place = self.job, self.scenes.place("changes/changes.tif")
        assert job.changes
        given = job.read.given("baseline") | job.changes.given()
        given["withdraw"] = [*job.output.given().get("withdraw", ()), *given.get("withdraw", ())]
        options = checked(ChangesOptions, given | {"chunk": self.chunk, "dry_run": self.dry_run})
        try:
            mapped = self.scenes.withdrawn.union(each.name for each in summary.scenes)
            found = write_changes(scenes, place, options, self.scheduler, self.progress, mapped)
        except EXPECTED as error:  # the summary must still tell of the new maps
            failed = Derived("changes", place, "failed", sentence(error))
            return replace(summary, products=(*summary.products, failed))
        (period,), rows = found.periods, (each for each in found.scenes if each.status != "pending")
        cause = found.failed[0].error if found.failed else None
        return replace(
            summary,
            scenes=summary.scenes or tuple(rows),
            periods=(*summary.periods, period),
            products=(*summary.products, Derived("changes", place, period.status, cause)),
        )

    def train(self, sources: list[Source]) -> Derived | None:
        """If it cannot be trained again, the model that is there goes on mapping."""
        job, location = self.job, self.scenes.place("model.artex")
        if job.train is None:
            return None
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
            status = self.in_turn(".training", make)
        except EXPECTED as error:
            if not has_one:
                raise
            return Derived("model", location, "failed", sentence(error))
        return Derived("model", location, status)

    def estimate(self, sources: list[Source]) -> Summary:
        """A dry run with no model yet. Its features stand in: they take most of the memory."""
        job = self.job
        assert job.train
        features = partial(feature_function, job.train.given().get("preset") or "default")
        untrained = Job("classify", None, features, SceneOptions(**job.read.given()))
        sources = as_series(sources) if _maps_a_series(job) else sources
        return write_maps(untrained, sources, self.scenes.folder, dry_run=True, **self._running)

    @property
    def options(self) -> ClassifyOptions:
        job = self.job
        given = job.read.given() | job.output.given("folder", "stac", "report")
        options = checked(ClassifyOptions, given | {"chunk": self.chunk, "dry_run": self.dry_run})
        options["confidence"] |= bool(job.output.report or job.mosaic or job.summarise or job.zonal)
        return options

    @property
    def periods(self) -> Periods:
        assert self.job.mosaic
        periods = Periods(**self.job.mosaic.given("cube"))
        return replace(periods, bbox=self.job.read.given().get("bbox")) if periods.by else periods

    def joiner(self, recipe: str) -> Joiner | None:
        job = self.job
        if not job.mosaic:
            return None
        name = "/mosaic.zarr" if job.mosaic.cube else "" if self.periods.by else "/mosaic.tif"
        made = self.scenes, self.scenes.place(f"mosaic{name}"), self.periods, recipe
        return Joiner(*made, ("confidence",), self.scheduler, job.output.given().get("min_area"))
