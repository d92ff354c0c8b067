"""A job: one stage over any number of scenes, into files or into lazy arrays."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

from artex_scale import __version__
from artex_scale.compute.files import File, Tiles, write_files
from artex_scale.compute.scheduler import Scheduler, open_scheduler
from artex_scale.compute.tiles import SIDES, Mapped, scan_of, tile_bytes, tile_side
from artex_scale.core.errors import ArtexError, Failure, OutsideAreaError, guarded
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.locations import Location
from artex_scale.core.options import ComputeOptions, GridOptions
from artex_scale.core.stage import BlockScan, Progress, Stage, silent
from artex_scale.core.window import round_up
from artex_scale.geo.mapgrid import map_grid
from artex_scale.jobs.destinations import (
    Destination,
    check_destinations,
    destinations_for,
    distinct_names,
    is_on_file,
    without_repeats,
)
from artex_scale.jobs.opener import Opened, Opener
from artex_scale.jobs.summary import Summary, outcomes_of
from artex_scale.maps.mosaic import MOSAIC_SIDE, Mosaic, StoredMap
from artex_scale.read import SceneOptions, Source, as_series, open_scene, with_baseline_read
from artex_scale.read.multidate.baseline import NoBaselineError
from artex_scale.scene import Scene
from artex_scale.scene.expectation import Expectation
from artex_scale.write.layout import as_dataset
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

    # 1. Name each scene's output.
    reading, named = with_baseline_read(job.reading).anchored()
    like = Target("", job.command, job.side_outputs)
    destinations = destinations_for(job.items(sources), out, like, suffix)
    check_destinations(destinations, [*protect, *named])

    # 2. Open each scene, unless its output is finished.
    opener = Opener(reading, job.expects, fingerprint(__version__, job), tidy=not dry_run)
    opened = _open_each(opener, destinations, scheduler)

    # 3. Plan its tiles.
    planner = _Planner(job, scheduler, len(destinations), chunk, dry_run)
    planned = map(planner.file, opened)

    # 4. Map and publish them. This draws on steps 2 and 3, a batch of scenes at a time.
    files = write_files(planned, len(destinations), scheduler, partial(progress, "Mapping"))

    outcomes = outcomes_of(files)
    if all(outcome.status == "outside" for outcome in outcomes):
        raise OutsideAreaError(outcomes[0].error)
    return Summary(outcomes, round(time.monotonic() - began, 3))


def _open_each(
    opener: Opener, destinations: Sequence[Destination], scheduler: Scheduler
) -> Iterator[Opened]:
    """Files are opened by tasks. Arrays are the user's, and stay here."""
    on_file = not opener.reading.holds_arrays and all(is_on_file(d.source) for d in destinations)
    told = set()
    for some in (
        scheduler.map("open", opener, destinations) if on_file else map(opener, destinations)
    ):
        for opened in some:
            if (scene := opened.scene) and (scene.bands, scene.reading) not in told:
                told.add((scene.bands, scene.reading))
                log.info("%s: %s read as %s.", scene.name, ", ".join(scene.bands), scene.reading)
            yield opened


@dataclass(frozen=True)
class _Planner:
    """Decides the tiles of each of so many `scenes`, and where they go."""

    job: Job
    scheduler: Scheduler
    scenes: int
    chunk: int | None
    dry_run: bool

    def file(self, opened: Opened) -> File:
        file = File(opened.name, opened.source, opened.target, opened.result, pixels=opened.pixels)
        planned = guarded(self._planned, file, opened) if opened.scene else file
        return replace(file, result=planned) if isinstance(planned, Failure) else planned

    def _planned(self, file: File, opened: Opened) -> File:
        assert opened.scene
        dates = opened.scene.each_date()
        stage = self.job.make_stage(dates[0], scan_of(dates[0], self.scheduler))
        side = self.chunk or tile_side(stage, dates[0], self.scheduler, scenes=self.scenes)
        if self.dry_run:
            return replace(file, memory=tile_bytes(stage, min(side, max(dates[0].area.shape))))
        if opened.scene.is_cube or len(dates) > 1:
            file = replace(file, cube=CubeSink(opened.target, opened.fingerprint, opened.facts))
        sinks = (opened.sink(date, stage, self.job.step) for date in dates)
        tiles = map(partial(self._tiles, stage, side), dates, sinks)
        return replace(file, dates=list(tiles))

    def _tiles(self, stage: Stage, side: int, date: Scene, sink: Sink) -> Tiles:
        """Those of one date. A map that is to be warped is first made on its scene's own grid."""
        own = sink
        if self.job.warps(date):
            unwarped = replace(sink.target, location=f"{sink.staging.folder}/unwarped.tif")
            own = replace(sink, target=unwarped)
        side = self.chunk or self._earlier_side(own, stage, side) or side
        windows = list(date.area.tiles(round_up(side, self.job.step)))
        tiles = Tiles(self.job.command, Mapped(date, stage), windows, own)
        return tiles if own is sink else _warped(tiles, sink, self.job.grid)

    def _earlier_side(self, sink: Sink, stage: Stage, side: int) -> int | None:
        """A resumed scene keeps its tiles, even on other workers, as long as they fit."""
        if side >= max(sink.area.shape):
            return None
        earlier = max((max(window.shape) for window in sink.left_over()), default=0)
        usable = earlier >= SIDES[-1] and earlier % sink.step == 0
        fits = usable and tile_bytes(stage, earlier) <= self.scheduler.memory_per_thread // 2
        return earlier if fits else None


def _warped(unwarped: Tiles, sink: Sink, options: GridOptions) -> Tiles:
    """The tiles of a map on a map grid, which follow those on its scene's own."""
    own = sink.written_grid
    grid = map_grid([own], options.get("crs"), options.get("resolution"))
    stored = StoredMap({o.name: unwarped.sink.target.place_of(o.name) for o in sink.outputs}, own)
    mosaic, windows = Mosaic([stored], grid, sink.outputs), list(grid.window.tiles(MOSAIC_SIDE))
    sink = replace(sink, grid=grid, area=grid.window, step=1)
    return Tiles("warp", mosaic.read, windows, sink, unwarped)


def lazy_maps(
    job: Job, sources: Sequence[Source], scheduler: Scheduler, *, chunk: int | None = None
) -> Lazy:
    """The same tiles with no sink. They are made wherever the caller computes them.

    `scheduler` sizes the tiles, and serves a stage that scans its scene first.
    """
    if job.is_warped:
        raise ArtexError("Only files are warped: give an output too, or use `.rio.reproject`.")
    reading, sources = with_baseline_read(job.reading), job.items(sources)
    passed_over = (NoBaselineError,) if len(sources) > 1 else ()
    maps = {}
    for name, source in zip(distinct_names(sources), sources, strict=True):
        with suppress(*passed_over):
            scene = open_scene(source, reading, expects=job.expects)
            stage = job.make_stage(scene.on(0), scan_of(scene.on(0), scheduler))
            side = chunk or tile_side(stage, scene.on(0), scheduler)
            outputs = lazy_map(job.command, scene, stage, side, step=job.step)
            maps[name] = outputs if len(outputs) > 1 else next(iter(outputs.data_vars.values()))
    return maps if len(sources) > 1 else maps[name]


def lazy_map(
    name: str, scene: Scene, stage: Stage, side: int, *, step: int = 1
) -> "xarray.Dataset":
    """A lazy variable for each output. Classes keep their type; quantised values become floats."""
    from dask.base import tokenize

    from artex_scale.compute.lazy import lazy_arrays

    dates, area = [Mapped(date, stage) for date in scene.each_date()], scene.area
    token = tokenize(scene, area, stage, side, step)
    dataset = as_dataset(
        lazy_arrays(name, dates, stage.outputs, area, side, step=step, token=token),
        scene.grid[area].coarsen(step),
        [date.time for date in scene.dates],
        is_series=scene.season is not None,
        time_axis=scene.is_cube or len(scene.dates) > 1,
    )
    for variable in dataset.data_vars.values():
        if variable.attrs.pop("scale_factor", None):
            del variable.attrs["_FillValue"]
    return dataset
