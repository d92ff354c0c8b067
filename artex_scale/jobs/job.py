"""A job: one stage over any number of scenes, into files or into lazy arrays."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

from artex_scale.compute.files import File, Tiles, write_files
from artex_scale.compute.scheduler import Scheduler, open_scheduler
from artex_scale.compute.tiles import SIDES, Mapped, TileMaker, scan_of, tile_bytes, tile_side
from artex_scale.core.errors import ArtexError, Failure, OutsideAreaError, guarded
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.locations import Location, absolute
from artex_scale.core.options import ComputeOptions, GridOptions
from artex_scale.core.stage import BlockScan, Progress, Stage, silent
from artex_scale.core.window import round_up
from artex_scale.geo.mapgrid import map_grid
from artex_scale.jobs.adoption import Adoption
from artex_scale.jobs.destinations import (
    Destination,
    check_destinations,
    destinations_for,
    distinct_names,
    is_on_file,
    without_repeats,
)
from artex_scale.jobs.earlier import EarlierScenes
from artex_scale.jobs.lessons import lessons_in
from artex_scale.jobs.opener import Opened, Opener, split_finished
from artex_scale.jobs.stamps import Stamps
from artex_scale.jobs.summary import Summary, outcomes_of
from artex_scale.maps.mosaic import MOSAIC_SIDE, Mosaic, StoredMap
from artex_scale.maps.patches import Sieve
from artex_scale.read import (
    SceneOptions,
    Source,
    as_series,
    open_scene,
    scene_name,
    with_baseline_read,
)
from artex_scale.read.multidate.baseline import NoBaselineError, one_date_of
from artex_scale.scene import Scene
from artex_scale.scene.expectation import Expectation
from artex_scale.write.layout import as_dataset
from artex_scale.write.ledger import Ledger, withdrawn_lessons
from artex_scale.write.record import REVISION
from artex_scale.write.sink import CubeSink, Sink
from artex_scale.write.target import Target

if TYPE_CHECKING:
    import xarray

log = logging.getLogger(__name__)

#: One output, or several; for several scenes, each one's by its name.
Lazy: TypeAlias = "xarray.DataArray | xarray.Dataset | dict[str, xarray.DataArray | xarray.Dataset]"


@dataclass(frozen=True)
class Job:
    """What is to be made of each scene."""

    command: str
    #: Whatever decides the stage, such as a model's fingerprint.
    method: object
    #: The stage, or what makes one for each scene.
    stage: Stage | Callable[[Scene, BlockScan], Stage]
    reading: SceneOptions = field(default_factory=SceneOptions)
    grid: GridOptions = field(default_factory=GridOptions)
    expects: Expectation | None = None
    #: The stage's outputs that go beside the first.
    side_outputs: tuple[str, ...] = ()
    #: Whether release 0.2.0 could have made maps with this stage, which may then stand.
    adopts: bool = False
    #: In square metres. Smaller patches are merged, on the grid that is written.
    min_area: float = 0
    #: A stage with the outputs and halo of every scene's, if those are known before any is opened.
    outline: Stage | None = None

    @property
    def recipe(self) -> str:
        """A digest of all that decides the pixels, but for what the files hold."""
        given = {**self.grid, "min_area": self.min_area}
        grid = {k: value for k, value in given.items() if value and (k, value) != ("step", 1)}
        return fingerprint(REVISION, self.command, self.method, grid, self.reading.as_given())

    def stage_for(self, date: Scene, scheduler: Scheduler) -> Stage:
        return (
            self.stage
            if isinstance(self.stage, Stage)
            else self.stage(date, scan_of(date, scheduler))
        )

    @property
    def step(self) -> int:
        return self.grid.get("step", 1)

    def items(self, sources: Sequence[Source]) -> list[Source]:
        """What gets outputs of its own: each source once, or for a series model all as one."""
        unique = without_repeats(sources)
        return as_series(unique) if unique and self.expects and self.expects.season else unique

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
    out: Location | Ledger,
    scheduler: Scheduler,
    *,
    suffix: str = ".tif",
    chunk: int | None = None,
    protect: Iterable[object] = (),
    withdrawn: frozenset[str] = frozenset(),
    dry_run: bool = False,
    progress: Progress = silent,
) -> Summary:
    """Write each scene's outputs under `out`, except those that are there already.

    `suffix` is the format of files in a folder. A folder that is given by its `Ledger` also keeps
    the usual state of a baseline. Neither a source nor a path in `protect` is ever overwritten. A
    scene that fails does not stop the others: see `Summary.require_complete`.
    """
    began, ledger = time.monotonic(), out if isinstance(out, Ledger) else None
    place = out.folder if isinstance(out, Ledger) else absolute(out)
    if ledger:
        ledger.refresh()

    # 1. Name each scene's output.
    reading, named = job.reading.anchored()
    sources = job.items([source for source in sources if scene_name(source) not in withdrawn])
    destinations = destinations_for(
        sources, place, Target("", job.command, job.side_outputs), suffix
    )
    check_destinations(destinations, [*protect, *named])

    # 2. Say how a scene is opened, unless its output is finished. Step 3 draws them as it goes.
    expects = one_date_of(job.expects) if reading.baseline else job.expects
    earlier = None
    if reading.baseline:
        earlier = EarlierScenes.of(reading, expects, sources, withdrawn, place, dry_run=dry_run)
    stage = job.outline
    opener = Opener(
        replace(reading, baseline=()),
        expects,
        job.recipe,
        baseline=earlier.mark if earlier else None,
        dry_run=dry_run,
        withdrawn=withdrawn,
        unlearned=tuple(lessons_in(withdrawn_lessons(ledger))) if ledger and earlier else (),
        is_archive=ledger is not None,
        adoption=Adoption(stage, job.grid, bool(earlier)) if stage and job.adopts else None,
    )
    stamps = Stamps(ledger, (opener.recipe, opener.baseline, opener.reading, *opener.unlearned))
    settled, rest = split_finished(destinations, ledger, stamps) if ledger else ([], destinations)
    opened = _open_each(opener, rest, stamps, scheduler)
    groups: Iterable[Iterable[Opened]] = [opened]
    if earlier:
        mapped = [each.destination.source for each in settled]
        groups = earlier.in_turn(opened, mapped, ledger, stage.halo if stage else 0, scheduler)

    # 3. Plan each one's tiles, then map and publish them. A batch of scenes makes a graph.
    planner = _Planner(job, scheduler, len(rest), chunk, dry_run)
    files = list(map(planner.file, settled))
    for group in groups:
        left = max(len(destinations) - len(files), 1)
        files += write_files(
            map(planner.file, group), left, scheduler, partial(progress, "Mapping")
        )
    if not dry_run:
        stamps.save()

    order = {destination.label: number for number, destination in enumerate(destinations)}
    outcomes = outcomes_of(sorted(files, key=lambda file: (order[file.source], file.name)))
    if (
        outcomes
        and all(each.status == "outside" for each in outcomes)
        and not (ledger and (earlier or ledger.records))
    ):
        raise OutsideAreaError(outcomes[0].error)
    return Summary(outcomes, round(time.monotonic() - began, 3))


def _open_each(
    opener: Opener, destinations: Sequence[Destination], stamps: Stamps, scheduler: Scheduler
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
            if opened.stamp:
                found = opened.name, opened.facts["fingerprint"]
                stamps.note(opened.destination.source, opened.stamp, found)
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
        file = File(
            opened.name,
            opened.destination.label,
            opened.target,
            opened.result,
            pixels=opened.pixels,
        )
        planned = guarded(self._planned, file, opened) if opened.scene else file
        return replace(file, result=planned) if isinstance(planned, Failure) else planned

    def _planned(self, file: File, opened: Opened) -> File:
        assert opened.scene
        dates = opened.scene.each_date()
        stage = self.job.stage_for(dates[0], self.scheduler)
        side = self.chunk or tile_side(stage, dates[0], self.scheduler, scenes=self.scenes)
        if self.dry_run:
            return replace(file, memory=tile_bytes(stage, min(side, max(dates[0].area.shape))))
        if opened.scene.is_cube or len(dates) > 1:
            file = replace(
                file, cube=CubeSink(opened.target, opened.facts["fingerprint"], opened.facts)
            )
        sinks = (opened.sink(number, stage, self.job.step) for number in range(len(dates)))
        tiles = map(partial(self._tiles, stage, side), dates, sinks)
        return replace(file, dates=list(tiles))

    def _tiles(self, stage: Stage, side: int, date: Scene, sink: Sink) -> Tiles:
        """Those of one date. A map that is to be warped or sieved is first made as it is."""
        own = sink
        if self.job.warps(date) or self.job.min_area:
            working = replace(sink.target, location=f"{sink.staging.folder}/unwarped.tif")
            own = replace(sink, target=working)
        side = self.chunk or self._earlier_side(own, stage, side) or side
        windows = list(date.area.tiles(round_up(side, self.job.step)))
        tiles = Tiles(self.job.command, Mapped(date, stage), windows, own)
        return (
            tiles if own is sink else _reworked(tiles, sink, self.job, warps=self.job.warps(date))
        )

    def _earlier_side(self, sink: Sink, stage: Stage, side: int) -> int | None:
        """A resumed scene keeps its tiles, even on other workers, as long as they fit."""
        if side >= max(sink.area.shape):
            return None
        earlier = max((max(window.shape) for window in sink.left_over()), default=0)
        usable = earlier >= SIDES[-1] and earlier % sink.step == 0
        fits = usable and tile_bytes(stage, earlier) <= self.scheduler.memory_per_thread // 2
        return earlier if fits else None


def _reworked(first: Tiles, sink: Sink, job: Job, *, warps: bool) -> Tiles:
    """The tiles of a map that is warped or sieved, which follow the `first`."""
    grid = sink.written_grid
    stored = StoredMap({o.name: first.sink.target.place_of(o.name) for o in sink.outputs}, grid)
    maker: TileMaker = stored.read
    if warps:
        grid = map_grid([grid], job.grid.get("crs"), job.grid.get("resolution"))
        maker = Mosaic([stored], grid, sink.outputs).read
    if job.min_area:
        maker = Sieve(maker, grid, sink.outputs, job.min_area)
    sink = replace(sink, grid=grid, area=grid.window, step=1, recounts=bool(job.min_area))
    windows = list(grid.window.tiles(MOSAIC_SIDE))
    return Tiles("warp" if warps else "sieve", maker, windows, sink, first)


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
            stage = job.stage_for(scene.on(0), scheduler)
            side = chunk or tile_side(stage, scene.on(0), scheduler)
            outputs = lazy_map(
                job.command, scene, stage, side, step=job.step, min_area=job.min_area
            )
            maps[name] = outputs if len(outputs) > 1 else next(iter(outputs.data_vars.values()))
    return maps if len(sources) > 1 else maps[name]


def lazy_map(
    name: str, scene: Scene, stage: Stage, side: int, *, step: int = 1, min_area: float = 0
) -> "xarray.Dataset":
    """A lazy variable for each output. Classes keep their type; quantised values become floats."""
    from dask.base import tokenize

    from artex_scale.compute.lazy import lazy_arrays, sieved

    dates, area = [Mapped(date, stage) for date in scene.each_date()], scene.area
    token = tokenize(scene, area, stage, side, step)
    arrays = lazy_arrays(name, dates, stage.outputs, area, side, step=step, token=token)
    grid = scene.grid[area].coarsen(step)
    dataset = as_dataset(
        sieved(arrays, grid, min_area) if min_area else arrays,
        grid,
        [date.time for date in scene.dates],
        is_series=scene.season is not None,
        time_axis=scene.is_cube or len(scene.dates) > 1,
    )
    for variable in dataset.data_vars.values():
        if variable.attrs.pop("scale_factor", None):
            del variable.attrs["_FillValue"]
    return dataset
