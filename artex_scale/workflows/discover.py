"""A first look at a scene: its texture categories, with no labels."""

from functools import partial
from typing import Unpack, overload

from artex_scale.core.arguments import command
from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import Location
from artex_scale.core.options import DiscoverOptions, GridOptions, ReadOptions, checked, pick
from artex_scale.core.stage import MapOutputs, Progress, silent
from artex_scale.jobs.job import Job, Lazy, run_job
from artex_scale.jobs.summary import Summary
from artex_scale.read import SceneOptions, Source
from artex_scale.read.find import find_scenes
from artex_scale.training.discovery import discover_categories

CLUSTERS = 8


@overload
def discover(
    scene: Source,
    output: None = None,
    *,
    progress: Progress = silent,
    **given: Unpack[DiscoverOptions],
) -> Lazy: ...
@overload
def discover(
    scene: Source,
    output: Location,
    *,
    progress: Progress = silent,
    **given: Unpack[DiscoverOptions],
) -> Summary: ...
@command
def discover(
    scene: Source,
    output: Location | None = None,
    *,
    progress: Progress = silent,
    **given: Unpack[DiscoverOptions],
) -> "Summary | Lazy":
    """Map the categories that Gaussian ART finds in one scene, numbered from 1, commonest first.

    Give their number as `clusters` (8 by default), or a `vigilance` from 0 to 1, where higher makes
    more and finer ones. The result is as for `classify`.
    """
    options = checked(DiscoverOptions, given)
    vigilance, clusters, seed = options["vigilance"], options["clusters"], options["seed"]
    if vigilance is not None and clusters is not None:
        raise ArtexError("--clusters chooses the vigilance itself: give one or the other.")
    if vigilance is None and clusters is None:
        clusters = CLUSTERS
    sources = find_scenes(scene, output=output)
    if len(sources) > 1:
        raise ArtexError(
            f"These are {len(sources)} scenes, whose categories would not match: "
            "discover one at a time."
        )
    make_stage = partial(
        discover_categories,
        vigilance=vigilance,
        clusters=clusters,
        wanted=MapOutputs(options["confidence"]),
        seed=seed,
    )
    job = Job(
        "discover",
        (vigilance, clusters, seed),
        make_stage,
        SceneOptions(**pick(ReadOptions, options)),
        pick(GridOptions, options),
        side_outputs=("confidence",) if options["confidence"] else (),
    )
    return run_job(job, sources, output, options, progress)
