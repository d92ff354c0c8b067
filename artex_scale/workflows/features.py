"""The planes that a preset's classifier sees."""

from functools import partial
from typing import Unpack, overload

from artex_scale.core.arguments import command
from artex_scale.core.locations import Location
from artex_scale.core.options import FeaturesOptions, GridOptions, ReadOptions, checked, pick
from artex_scale.core.stage import Progress, silent
from artex_scale.feature.featuremap import feature_function
from artex_scale.jobs.job import Job, Lazy, run_job
from artex_scale.jobs.summary import Summary
from artex_scale.read import SceneOptions, Source
from artex_scale.read.find import find_scenes


@overload
def features(
    scenes: Source,
    output: None = None,
    *,
    progress: Progress = silent,
    **given: Unpack[FeaturesOptions],
) -> Lazy: ...
@overload
def features(
    scenes: Source,
    output: Location,
    *,
    progress: Progress = silent,
    **given: Unpack[FeaturesOptions],
) -> Summary: ...
@command
def features(
    scenes: Source,
    output: Location | None = None,
    *,
    progress: Progress = silent,
    **given: Unpack[FeaturesOptions],
) -> "Summary | Lazy":
    """Compute the float32 planes that a preset's classifier sees, named along `band`.

    The result is as for `classify`: files with an `output`, and otherwise a lazy DataArray.
    """
    options = checked(FeaturesOptions, given)
    preset, reading = options["preset"] or "default", SceneOptions(**pick(ReadOptions, options))
    job = Job(
        "features", preset, partial(feature_function, preset), reading, pick(GridOptions, options)
    )
    return run_job(job, find_scenes(scenes, output=output), output, options, progress)
