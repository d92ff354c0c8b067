"""Apply a model to scenes."""

import time
from dataclasses import replace
from itertools import chain
from typing import Unpack, overload

from artex_scale.compute.scheduler import Scheduler, open_scheduler
from artex_scale.core.arguments import command
from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import Location, absolute
from artex_scale.core.options import (
    ClassifyOptions,
    GridOptions,
    OutputOptions,
    ReadOptions,
    checked,
    pick,
)
from artex_scale.core.stage import SIDE_OUTPUTS, MapOutputs, Progress, silent
from artex_scale.jobs.archive import (
    check_crs,
    check_dates,
    map_scenes,
    reported,
    scene_folder,
    scenes_for,
    write_periods,
)
from artex_scale.jobs.destinations import by_label, files_of
from artex_scale.jobs.job import Job, Lazy, lazy_maps
from artex_scale.jobs.periods import Joiner, Periods
from artex_scale.jobs.summary import Summary
from artex_scale.model import Model, load_model
from artex_scale.read import SceneOptions, Source
from artex_scale.storage.publish import check_outputs
from artex_scale.write.ledger import Ledger
from artex_scale.write.target import Target, is_raster


@overload
def classify(
    model: Location | Model,
    scenes: Source,
    output: None = None,
    *,
    progress: Progress = silent,
    **given: Unpack[ClassifyOptions],
) -> Lazy: ...
@overload
def classify(
    model: Location | Model,
    scenes: Source,
    output: Location,
    *,
    progress: Progress = silent,
    **given: Unpack[ClassifyOptions],
) -> Summary: ...
@command
def classify(
    model: Location | Model,
    scenes: Source,
    output: Location | None = None,
    *,
    progress: Progress = silent,
    **given: Unpack[ClassifyOptions],
) -> "Summary | Lazy":
    """Map the classes of `model`, a path or a trained model, over one or more `scenes`.

    A scene is a path, folder, pattern, URL, catalogue or xarray object. With `output`, this writes
    files and returns a `Summary`. If a scene fails it finishes the others, then raises an
    `IncompleteError` that holds the summary.

    Without `output` it returns a lazy DataArray of class codes, or a Dataset if other outputs are
    wanted too. For several scenes it returns a dict of those by name.
    """
    began, options = time.monotonic(), checked(ClassifyOptions, given)
    by, report, dry_run = options["by"], options["report"], options["dry_run"]
    for name in ("by", "report", "withdraw"):
        if output is None and options.get(name):
            raise ArtexError(f"{name} needs files: give an output too.")

    # 1. Say what is to be made of each scene, and find the scenes.
    options["confidence"] |= report is not None
    trained = load_model(model, baseline=bool(SceneOptions(baseline=options["baseline"]).baseline))
    job = classify_job(trained, options, is_joined=bool(by))
    sources = scenes_for(scenes, output, is_joined=bool(by))
    if report is not None:
        from artex_scale.report.html import REPORT

        inputs = [model, output, *job.reading.anchored()[1], *chain(*map(files_of, sources))]
        check_outputs([(report, REPORT)], inputs)

    with open_scheduler(options["workers"], options["scheduler"]) as scheduler:
        if output is None:
            return lazy_maps(job, sources, scheduler, chunk=options["chunk"])

        # 2. Map the scenes that are not finished. With `by`, their maps go to a hidden folder.
        joiner = _joiner(job, absolute(output), options, scheduler) if by else None
        if joiner:
            check_dates(joiner.periods, job.items(sources), joiner.scenes, scheduler)
        out = joiner or absolute(output)
        summary = map_scenes(job, sources, out, scheduler, options, [model], progress)

        # 3. Join the periods that have changed.
        if joiner and not summary.pending:
            mapped = [each.name for each in summary.mapped]
            joined = write_periods(joiner, mapped, dry_run=dry_run, progress=progress)
            summary = replace(summary, periods=reported(joined, summary.scenes))

        # 4. Show them.
        if report is not None and summary.scenes and not dry_run:
            from artex_scale.report.archive import report_maps

            named = by_label(job.items(sources))
            report_maps(report, summary, named, job.reading, trained, scheduler)
    return replace(summary, seconds=round(time.monotonic() - began, 3)).require_complete()


def _joiner(job: Job, out: str, options: ClassifyOptions, scheduler: Scheduler) -> Joiner:
    check_crs(options["crs"])
    if is_raster(out):
        Target(out, "mosaic").require_replaceable()
    crs = str(options["crs"]) if options["crs"] else None
    periods = Periods(options["by"], crs, options["resolution"], bbox=job.reading.bbox)
    scenes = Ledger(scene_folder(out))
    sides = _side_outputs(MapOutputs(**pick(OutputOptions, options)))
    return Joiner(scenes, out, periods, job.recipe, sides, scheduler, options["min_area"])


def classify_job(model: Model, options: ClassifyOptions, *, is_joined: bool = False) -> Job:
    """What `classify` makes of each scene. Maps that are to be joined stay on their own grids."""
    outputs = MapOutputs(**pick(OutputOptions, options))
    outputs = replace(outputs, confidence=outputs.confidence or is_joined)  # it settles overlaps
    min_area = 0 if is_joined else options["min_area"] or 0
    return Job(
        "classify",
        (model.fingerprint, outputs.unknown),
        lambda scene, _: model.suited_to(scene).stage(outputs),
        SceneOptions(**pick(ReadOptions, options)),
        GridOptions(step=options["step"]) if is_joined else pick(GridOptions, options),
        model.expects,
        _side_outputs(outputs),
        adopts=model.first_format <= 2 and not min_area,
        min_area=min_area,
        outline=model.stage(outputs),
    )


def _side_outputs(outputs: MapOutputs) -> tuple[str, ...]:
    return tuple(name for name in SIDE_OUTPUTS if getattr(outputs, name))
