"""The one route from a stage and any number of scenes to finished files, or to lazy arrays."""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from dask.task_spec import TaskRef
from dask.typing import Key

from artex_scale import __version__
from artex_scale.compute.batch import File, make_files, make_here
from artex_scale.compute.files import Failure, FileGraph, Tiles, guarded, overlap_bytes
from artex_scale.compute.graph import Graph, Tiling, scene_tiles
from artex_scale.compute.opening import open_scheduler
from artex_scale.compute.overlap import aside
from artex_scale.compute.scheduler import WORKERS_DIED, Scheduler, WithinTask
from artex_scale.compute.tiles import SIDES, read_tile, scan_of, tile_bytes, tile_side
from artex_scale.core.errors import ArtexError, RunStoppedError
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.locations import Location, is_remote
from artex_scale.core.options import ComputeOptions, GridOptions
from artex_scale.core.stage import BlockScan, Progress, Stage, silent
from artex_scale.geo.mapgrid import map_grid
from artex_scale.jobs.destinations import (
    Destination,
    destinations_for,
    distinct_names,
    files_of,
    is_on_file,
    without_repeats,
)
from artex_scale.jobs.opener import Opened, Opener
from artex_scale.jobs.outcomes import outcomes_of
from artex_scale.jobs.summary import Outcome, Summary
from artex_scale.maps.mosaic import MOSAIC_SIDE, Mosaic, StoredMap
from artex_scale.read import (
    OutsideAreaError,
    SceneOptions,
    Source,
    as_series,
    open_scene,
    with_baseline_read,
)
from artex_scale.read.formats.handles import close_idle
from artex_scale.read.multidate.baseline import NoBaselineError
from artex_scale.scene import Scene
from artex_scale.scene.expectation import Expectation
from artex_scale.storage.publish import refuse_inputs
from artex_scale.storage.retries import with_retries
from artex_scale.write.sink import CubeSink, Sink
from artex_scale.write.target import Target

if TYPE_CHECKING:
    import xarray

log = logging.getLogger(__name__)

#: One output, or several; for several scenes, each one's by its name.
Lazy: TypeAlias = "xarray.DataArray | xarray.Dataset | dict[str, xarray.DataArray | xarray.Dataset]"


@dataclass(frozen=True)
class Job:
    """What is to be made of each scene. Its fingerprint covers all that decides the pixels."""

    command: str
    #: Whatever decides the stage, such as a model's fingerprint.
    method: object
    make_stage: Callable[[Scene, BlockScan], Stage] = field(compare=False)
    #: It enters each scene's own fingerprint, with all the files that it names.
    reading: SceneOptions = field(default_factory=SceneOptions, compare=False)
    grid: GridOptions = field(default_factory=GridOptions)
    expects: Expectation | None = None
    #: The stage's outputs that go beside the first. A map is the same with or without them.
    side_outputs: tuple[str, ...] = field(default=(), compare=False)

    @property
    def step(self) -> int:
        return self.grid.get("step", 1)

    def items(self, sources: Sequence[Source]) -> list[Source]:
        """What gets outputs of its own: each source once, or for a series model all as one."""
        unique = without_repeats(sources)
        return as_series(unique) if self.expects and self.expects.season else unique

    @property
    def is_warped(self) -> bool:
        return bool(self.grid.get("crs") or self.grid.get("resolution"))

    def warps(self, scene: Scene) -> bool:
        """A scene that is geocoded as it is read may be on the wanted grid from the start."""
        is_placed = scene.correction.on_reading and (self.reading.crs or self.reading.resolution)
        return self.is_warped and not is_placed


def run_job(
    job: Job,
    sources: Sequence[Source],
    out: Location | None,
    options: ComputeOptions,
    progress: Progress,
    *,
    suffix: str = ".tif",
) -> "Summary | Lazy":
    """Files under `out`, or else lazy arrays. Raises `IncompleteError` if a scene fails."""
    chunk = options["chunk"]
    with open_scheduler(options["workers"], options["scheduler"]) as scheduler:
        if out is None:
            return lazy_maps(job, sources, scheduler, chunk=chunk)
        summary = write_maps(
            job, sources, out, scheduler, suffix=suffix, chunk=chunk, progress=progress
        )
    return summary.require_complete()


def write_maps(
    job: Job,
    sources: Sequence[Source],
    out: Location,
    scheduler: Scheduler,
    *,
    suffix: str = ".tif",
    chunk: int | None = None,
    protect: Iterable[object] = (),
    dry_run: bool = False,
    progress: Progress = silent,
) -> Summary:
    """Write each scene's outputs under `out`, except those that are there already.

    `suffix` is the format of files in a folder. Neither a source nor a path in `protect` is ever
    overwritten. A scene that fails does not stop the others: see `Summary.require_complete`.
    """
    began = time.monotonic()
    reading, named = with_baseline_read(job.reading).anchored()
    like = Target("", job.command, job.side_outputs)
    destinations = destinations_for(job.items(sources), out, like, suffix)
    inputs = [*protect, *named, *(file for each in destinations for file in files_of(each.source))]
    refuse_inputs(inputs, (place for each in destinations for place in each.target.places))
    first = destinations[0].target
    with_retries(partial(first.storage.require_writable, first.location), [first.location])
    if destinations[0].other_names is None:
        with_retries(first.require_replaceable, [first.location])
    opener = Opener(reading, job.expects, fingerprint(__version__, job), tidy=not dry_run)
    planner = _Planner(job, len(destinations), chunk, dry_run)
    told: set[str] = set()
    #: By the id of its destination. What is here outlasts a batch that a lost server cuts short.
    begun: dict[int, list[Opened] | _Made | Failure] = {}

    def tell(reading: _Reading) -> None:
        if reading.how not in told:
            told.add(reading.how)
            log.info("%s: %s.", *reading)

    def files_for(destination: Destination) -> list[File]:
        opened = begun.pop(id(destination), None) or guarded(opener, destination)
        if isinstance(opened, Failure):
            return [File(destination.name, result=opened)]
        if isinstance(opened, _Made):
            return [opened.file]
        for scene in filter(None, (each.scene for each in opened)):
            tell(_Reading.of(scene))
        return [planner.file(each, scheduler) for each in opened]

    def unopened(batch: list[Destination]) -> list[Destination]:
        """Files are opened by the workers. Arrays are the user's, and stay here."""
        return [d for d in batch if is_on_file(d.source) and id(d) not in begun]

    def plan(batch: list[Destination]) -> list[list[File]]:
        todo = unopened(batch)
        opened = scheduler.map("open", partial(_open, opener), todo, is_urgent=True)
        begun.update(zip(map(id, todo), opened, strict=True))
        return list(map(files_for, batch))

    def eager_plan(
        batch: list[Destination], most: int, report: Callable[[File], object]
    ) -> list[list[File]]:
        def note(key: Key, result: list[Opened] | _Made | Failure) -> None:
            begun[id(tasks[key])] = result
            if isinstance(result, _Made):
                tell(result.reading)
                report(result.file)

        graph, maker = Graph(), _Maker(opener, planner, most, WithinTask(scheduler))
        tasks = {
            maker.add(graph, d, apart=_is_far(d) and not scheduler.is_local).key: d
            for d in unopened(batch)
        }
        if tasks:
            scheduler.run(graph, list(map(TaskRef, tasks)), note, Failure(WORKERS_DIED))
        return list(map(files_for, batch))

    made = make_files(
        destinations,
        plan,
        scheduler,
        locations=lambda destination: destination.locations,
        progress=partial(progress, "Mapping"),
        eager_plan=None if dry_run else eager_plan,
    )
    outcomes: list[Outcome] = []
    with closing(made):
        for destination, files in made:
            outcomes += outcomes_of(destination.name, destination.label, files, len(destinations))
            if not scheduler.is_local and destination is destinations[0]:
                _require_shared(files)
    if all(outcome.status == "outside" for outcome in outcomes):
        raise OutsideAreaError(outcomes[0].error)
    return Summary(tuple(outcomes), round(time.monotonic() - began, 3))


def lazy_maps(
    job: Job, sources: Sequence[Source], scheduler: Scheduler, *, chunk: int | None = None
) -> Lazy:
    """The same graph with no sink. It runs wherever the caller computes it.

    `scheduler` sizes the tiles, and serves a stage that scans its scene first.
    """
    from artex_scale.compute.lazy import map_scene

    if job.is_warped:
        raise ArtexError("Only files are warped: give an output too, or use `.rio.reproject`.")

    def lazy(source: Source) -> "xarray.DataArray | xarray.Dataset":
        scene = open_scene(source, reading, expects=job.expects)
        stage = job.make_stage(scene.on(0), scan_of(scene.on(0), scheduler))
        side = chunk or tile_side(stage, scene.area, scheduler)
        outputs = map_scene(job.command, scene, stage, side, step=job.step)
        return outputs if len(outputs) > 1 else next(iter(outputs.data_vars.values()))

    reading, sources = with_baseline_read(job.reading), job.items(sources)
    if len(sources) == 1:
        return lazy(sources[0])
    maps = {}
    for name, source in zip(distinct_names(sources), sources, strict=True):
        with suppress(NoBaselineError):
            maps[name] = lazy(source)
    return maps


class _Reading(NamedTuple):
    """How a scene's values were taken, which is told once for all that are alike."""

    scene: str
    how: str

    @classmethod
    def of(cls, scene: Scene) -> "_Reading":
        return cls(scene.name, f"{', '.join(scene.bands)} read as {scene.reading}")


class _Made(NamedTuple):
    """A file that the task which opened its scene went on to make."""

    file: File
    reading: _Reading


@dataclass(frozen=True)
class _Planner:
    """Turns open scenes, of so many `scenes` in all, into files and their graphs."""

    job: Job
    scenes: int
    chunk: int | None
    dry_run: bool

    def file(self, opened: Opened, scheduler: Scheduler) -> File:
        name, target, scene = opened.name, opened.target, opened.scene
        if scene is None:
            return File(name, target, opened.record)
        stage = guarded(self.job.make_stage, scene.on(0), scan_of(scene.on(0), scheduler))
        if isinstance(stage, Failure):
            return File(name, result=stage)
        is_far = any(map(is_remote, [target.location, *scene.paths]))
        held = overlap_bytes(len(scene.channels), stage.outputs) if is_far else 0
        side = self.chunk or tile_side(stage, scene.area, scheduler, scenes=self.scenes, held=held)
        file = File(name, target, pixels=opened.pixels)
        if self.dry_run:
            return replace(file, memory=tile_bytes(stage, min(side, max(scene.area.shape))))
        return replace(file, add=partial(self._add, opened, stage, side, scheduler))

    def _add(
        self, opened: Opened, stage: Stage, side: int, scheduler: Scheduler, graph: FileGraph
    ) -> TaskRef:
        """The graph of one file: for each date, read a tile, run the stage, warp, and write."""
        assert opened.scene
        job, read, dates = self.job, partial(read_tile, stage.halo), []
        for date in opened.scene.each_date():
            sink = opened.sink(date, stage, job.step)
            unwarped = _unwarped(sink) if job.warps(date) else sink
            kept = None if self.chunk else _earlier_side(unwarped, stage, side, scheduler)
            tiling = Tiling.over(date, kept or side, halo=stage.halo, step=job.step)
            readable, copied, is_one_task = date, None, False
            if date.reads_slowly and not scheduler.is_local and len(tiling.windows) > 1:
                is_one_task = self.scenes >= scheduler.threads or date.area.size < graph.task_pixels
                if not is_one_task:
                    readable, copied = _copied(graph, date, tiling, sink)
            sources = scene_tiles(graph, readable, tiling)
            make = graph.share("model", stage)
            tiles = Tiles(job.command, make, sources, unwarped, copied, read, is_one_task)
            dates.append(_warped(graph, tiles, sink, job.grid) if job.warps(date) else tiles)
        if opened.scene.is_cube or len(dates) > 1:
            return graph.add_cube(CubeSink(opened.target, opened.fingerprint, opened.facts), dates)
        return graph.add_file(dates[0])


def _is_far(destination: Destination) -> bool:
    return any(map(is_remote, destination.locations))


def _open(opener: Opener, destination: Destination) -> list[Opened] | Failure:
    with aside() if _is_far(destination) else nullcontext():
        return guarded(opener, destination)


@dataclass(frozen=True)
class _Maker:
    """Makes a scene's file in one task, if it has just one, of at `most` so many pixels."""

    opener: Opener
    planner: _Planner
    most: int
    within: WithinTask

    def open(self, destination: Destination) -> list[Opened] | Failure:
        return _open(self.opener, destination)

    def make(self, opened: list[Opened]) -> list[Opened] | _Made:
        first, *others = opened
        if others or not first.scene or first.pixels > self.most:
            return opened
        file = make_here(self.planner.file(first, self.within), self.within)
        return _Made(file, _Reading.of(first.scene))

    def open_and_make(self, destination: Destination) -> list[Opened] | _Made:
        made = self.make(self.opener(destination))
        close_idle(lambda name: name.path in files_of(destination.source))  # each holds a buffer
        return made

    def add(self, graph: Graph, destination: Destination, *, apart: bool) -> TaskRef:
        """If the scene is opened `apart`, a worker can wait for several scenes' headers at once."""
        name, shared = self.planner.job.command, graph.share("job", self)
        if not apart:
            return graph.add(name, guarded, _Maker.open_and_make, shared, destination)
        opened = graph.add("open", _Maker.open, shared, destination)
        return graph.add(name, guarded, _Maker.make, shared, opened)


def _earlier_side(sink: Sink, stage: Stage, side: int, scheduler: Scheduler) -> int | None:
    """A resumed scene keeps its tiles, even on other workers, as long as they fit."""
    if side >= max(sink.area.shape):
        return None
    earlier = max((max(window.shape) for window in sink.left_over()), default=0)
    usable = earlier >= SIDES[-1] and earlier % sink.step == 0
    fits = usable and tile_bytes(stage, earlier) <= scheduler.memory_per_thread // 2
    return earlier if fits else None


def _copied(graph: FileGraph, scene: Scene, tiling: Tiling, sink: Sink) -> tuple[Scene, TaskRef]:
    """A copy of a scene that reads slowly, for all workers to share, and the task that makes it."""
    from artex_scale.compute.copy import Copy

    log.info("%s reads slowly in windows, so one worker copies it for all.", scene.name)
    copy, extent = (
        Copy(f"{sink.staging.folder}/scene"),
        scene.area.with_halo(tiling.halo, scene.shape),
    )
    return copy.in_place_of(scene), graph.add("copy", guarded, copy.fill, scene, extent)


def _unwarped(sink: Sink) -> Sink:
    """Where a map waits, on its scene's own grid, to be warped."""
    target = replace(sink.target, location=f"{sink.staging.folder}/unwarped.tif")
    return replace(sink, target=target)


def _warped(graph: FileGraph, tiles: Tiles, sink: Sink, options: GridOptions) -> Tiles:
    """The tiles of a map on a map grid, which follow those on its scene's own."""
    unwarped, own = tiles.sink.target, sink.written_grid
    grid = map_grid([own], options.get("crs"), options.get("resolution"))
    earlier = unwarped.finished(sink.fingerprint) if sink.may_resume else None
    finished = earlier or graph.add_file(tiles, is_output=False)
    stored = StoredMap({o.name: unwarped.place_of(o.name) for o in sink.outputs}, own)
    mosaic = Mosaic([stored], grid, sink.outputs)
    sources = dict.fromkeys(Tiling.of(grid.window, MOSAIC_SIDE).windows, mosaic)
    return Tiles(
        "warp", Mosaic.read, sources, replace(sink, grid=grid, area=grid.window, step=1), finished
    )


def _require_shared(files: list[File] | Failure) -> None:
    for file in () if isinstance(files, Failure) else files:
        target = file.target if file.is_new and not isinstance(file.result, Failure) else None
        if target and not with_retries(target.exists, [target.location]):
            raise RunStoppedError(
                f"The workers wrote {target.location} where this machine cannot see it: "
                "write to a disk that all share, or to a bucket."
            )
