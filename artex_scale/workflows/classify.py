"""Apply a model to scenes."""

import time
from dataclasses import replace
from typing import Unpack, overload

from artex_scale.compute.scheduler import open_scheduler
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
    check_classes,
    check_dates,
    map_scenes,
    reported,
    scene_folder,
    write_periods,
)
from artex_scale.jobs.destinations import RASTER_SUFFIXES, by_label, files_of, without_repeats
from artex_scale.jobs.job import Job, Lazy, lazy_maps
from artex_scale.jobs.periods import Joiner, Periods
from artex_scale.jobs.summary import Summary
from artex_scale.model import Model, load_model
from artex_scale.read import SceneOptions, Source
from artex_scale.read.find import find_scenes
from artex_scale.storage.publish import check_outputs
from artex_scale.write.ledger import Ledger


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
    if output is None and (by or report):
        raise ArtexError(f"{'by' if by else 'A report'} needs files: give an output too.")
    trained = load_model(model)
    sources = without_repeats(find_scenes(scenes, output=output))
    reading = SceneOptions(**pick(ReadOptions, options))
    if report is not None:
        from artex_scale.report.html import REPORT

        inputs = [model, output, *reading.anchored()[1], *(f for s in sources for f in files_of(s))]
        check_outputs([(report, REPORT)], inputs)

    options["confidence"] |= report is not None
    job = classify_job(trained, options, is_joined=bool(by))
    if output is None:
        with open_scheduler(options["workers"], options["scheduler"]) as scheduler:
            return lazy_maps(job, sources, scheduler, chunk=options["chunk"])

    with open_scheduler(options["workers"], options["scheduler"]) as scheduler:
        crs = str(options["crs"]) if options["crs"] else None
        periods = Periods(by, crs, options["resolution"], bbox=reading.bbox)
        folder = scene_folder(output) if by else absolute(output)
        is_archive = (by or reading.baseline) and not folder.lower().endswith(RASTER_SUFFIXES)
        ledger = Ledger(folder) if is_archive else None
        if ledger and by:
            check_dates(periods, job.items(sources), ledger, scheduler)
            check_classes(job, sources, ledger, absolute(output))
        summary = map_scenes(job, sources, ledger or folder, scheduler, options, [model], progress)
        if ledger and by and not summary.pending:
            sides = _side_outputs(MapOutputs(**pick(OutputOptions, options)))
            joiner = Joiner(
                ledger, absolute(output), periods, job.recipe, sides, scheduler, options["min_area"]
            )
            given_maps = [each.name for each in summary.mapped]
            joined = write_periods(joiner, given_maps, dry_run=dry_run, progress=progress)
            summary = replace(summary, periods=reported(joined, summary.scenes))
        if report is not None and not dry_run:
            from artex_scale.report.archive import report_maps

            report_maps(report, summary, by_label(job.items(sources)), reading, trained, scheduler)
    return replace(summary, seconds=round(time.monotonic() - began, 3)).require_complete()


def classify_job(model: Model, options: ClassifyOptions, *, is_joined: bool = False) -> Job:
    """What `classify` makes of each scene. Maps that are to be joined stay on their own grids."""
    outputs = MapOutputs(**pick(OutputOptions, options))
    outputs = replace(outputs, confidence=outputs.confidence or is_joined)  # it settles overlaps
    min_area = 0 if is_joined else options["min_area"] or 0
    return Job(
        "classify",
        (model.fingerprint, outputs.unknown),
        model.stage(outputs),
        SceneOptions(**pick(ReadOptions, options)),
        GridOptions(step=options["step"]) if is_joined else pick(GridOptions, options),
        model.expects,
        _side_outputs(outputs),
        adopts=model.first_format <= 2 and not min_area,
        min_area=min_area,
    )


def _side_outputs(outputs: MapOutputs) -> tuple[str, ...]:
    return tuple(name for name in SIDE_OUTPUTS if getattr(outputs, name))
