"""Apply a model to scenes."""

import time
from dataclasses import replace
from typing import Unpack, overload

from artex_scale.compute.scheduler import open_scheduler
from artex_scale.core.arguments import command
from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import Location
from artex_scale.core.options import (
    ClassifyOptions,
    GridOptions,
    OutputOptions,
    ReadOptions,
    checked,
    pick,
)
from artex_scale.core.stage import SIDE_OUTPUTS, MapOutputs, Progress, silent
from artex_scale.jobs.destinations import by_label, files_of, without_repeats
from artex_scale.jobs.job import Job, Lazy, lazy_maps, write_maps
from artex_scale.jobs.periods import Periods, check_periods, scene_folder, write_periods
from artex_scale.jobs.summary import Summary
from artex_scale.model import Model, load_model
from artex_scale.read import SceneOptions, Source
from artex_scale.read.find import find_scenes
from artex_scale.storage.publish import check_outputs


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
    asked = MapOutputs(**pick(OutputOptions, options))
    made = replace(asked, confidence=True) if by else asked  # which settles overlaps
    stage = trained.stage(made)
    job = Job(
        "classify",
        (trained.fingerprint, made.unknown),
        lambda scene, scan: stage,
        reading,
        GridOptions(step=options["step"]) if by else pick(GridOptions, options),
        trained.expects,
        _side_outputs(made),
    )
    sources = job.items(sources)
    crs = options["crs"] and str(options["crs"])
    periods = Periods(by, crs or None, options["resolution"], bbox=reading.bbox)

    with open_scheduler(options["workers"], options["scheduler"]) as scheduler:
        if output is None:
            return lazy_maps(job, sources, scheduler, chunk=options["chunk"])
        if by:
            check_periods(periods, sources, scheduler)
        summary = write_maps(
            job,
            sources,
            scene_folder(output) if by else output,
            scheduler,
            chunk=options["chunk"],
            protect=[model],
            dry_run=dry_run,
            progress=progress,
        )
        if by and summary.mapped and not summary.pending:
            joined = write_periods(
                summary.mapped,
                output,
                periods,
                scheduler,
                side_outputs=_side_outputs(asked),
                dry_run=dry_run,
                progress=progress,
            )
            summary = Summary(summary.scenes, round(time.monotonic() - began, 3), tuple(joined))
        if report is not None and not dry_run:
            from artex_scale.report.archive import report_maps

            report_maps(report, summary, by_label(sources), reading, trained, scheduler)
    return summary.require_complete()


def _side_outputs(outputs: MapOutputs) -> tuple[str, ...]:
    return tuple(name for name in SIDE_OUTPUTS if getattr(outputs, name))
