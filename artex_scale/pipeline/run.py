"""A whole job from a pipeline file: the model, the maps, and what is made of them."""

import logging
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from artex_scale.compute.scheduler import Scheduler, open_scheduler
from artex_scale.core.arguments import command
from artex_scale.core.errors import EXPECTED, ArtexError, sentence
from artex_scale.core.locations import Location, absolute, is_remote, redact
from artex_scale.core.options import (
    ClassifyOptions,
    RunOptions,
    checked,
)
from artex_scale.core.stage import Progress, silent
from artex_scale.feature.featuremap import feature_function
from artex_scale.geo.mapgrid import parse_crs
from artex_scale.jobs.archive import (
    check_dates,
    check_store,
    map_scenes,
    reported,
    scenes_for,
)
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
from artex_scale.storage.lease import exclusively
from artex_scale.storage.outputs import Storage
from artex_scale.storage.publish import Purpose, check_outputs
from artex_scale.workflows.classify import classify_job
from artex_scale.write.ledger import Ledger, read_note

log = logging.getLogger(__name__)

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
    for table in (job.output, job.mosaic):
        if table and (crs := table.given().get("crs")) and crs.lower() != "utm":
            parse_crs(crs)  # now, and not after hours of mapping
    summary_file = f"{absolute(job.output.folder)}/summary.json"
    check_outputs([(summary_file, _SUMMARY)])
    own = job.cluster.given()
    where = options if options["workers"] or options["scheduler"] else own
    search = [Search(**job.search.given())] if job.search else []
    sources = scenes_for([*job.scenes, *search], job.output.folder)

    with open_scheduler(where.get("workers"), where.get("scheduler")) as scheduler:
        chunk, dry_run = options["chunk"] or own.get("chunk"), options["dry_run"]
        steps = _Steps(job, scheduler, chunk, dry_run, progress)
        if job.mosaic and not _maps_a_series(job):
            check_dates(steps.periods, sources, steps.scenes, scheduler)
        model = steps.model(sources)
        is_trained = job.train and model.status != "pending"
        score = held_out_score(load_model(model.location).assessment) if is_trained else ""
        maps = steps.maps(model, sources)
        done = job, Path(pipeline).stem, steps.scenes, maps, sources, model.location
        products = Products(*done, steps.joiner(), scheduler, chunk, dry_run, progress)
        made = products.make() if dry_run else exclusively(steps.place(".deriving"), products.make)
    seconds, periods = round(time.monotonic() - began, 3), reported(products.periods, maps.scenes)
    summary = RunSummary(maps.scenes, seconds, periods, (*[model] * bool(job.train), *made), score)
    if not dry_run:
        write_json(summary_file, summary.to_json(), _SUMMARY)
    return summary.require_complete()


def _maps_a_series(job: Pipeline) -> bool:
    given = job.train.given() if job.train else {}
    model = given.get("update") or job.model
    return bool(given.get("series") or (model and load_model(model).expects.season))


def _is_there(source: Source) -> bool:
    return all(is_remote(path) or Path(path).exists() for path in source_paths(source))


class _Steps:
    """The model and the maps."""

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
        trained = load_model(model.location, baseline=bool(options["baseline"]))
        mapping = classify_job(trained, options)
        legend = with_unknown(trained.legend) if options["unknown"] else trained.legend
        for table in filter(None, (job.polygons, job.summarise)):
            legend.among(table.given().get("classes", ()), redact(model.location))
        self.recipe = mapping.recipe
        if joiner := self.joiner():
            check_store(mapping, sources, joiner)
        running = self.scheduler, options, [model.location], self.progress
        return map_scenes(mapping, sources, self.scenes, *running, joiner.out if joiner else None)

    def joiner(self) -> Joiner | None:
        if not self.job.mosaic:
            return None
        made = self.scenes, self.mosaic_place, self.periods, self.recipe, ("confidence",)
        return Joiner(*made, self.scheduler, self.job.output.given().get("min_area"))
