"""Tiles into files. Finished tiles are kept for a rerun, and a failure stops only its own file."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from dask.task_spec import TaskRef
from dask.typing import Key

from artex_scale.compute.graph import Graph
from artex_scale.compute.scheduler import Scheduler
from artex_scale.compute.tiles import Mapped, TileMaker, add_tiles
from artex_scale.core.errors import Failure, RunStoppedError, guarded
from artex_scale.core.locations import redact
from artex_scale.core.window import Window
from artex_scale.storage.retries import with_retries
from artex_scale.write.record import Record
from artex_scale.write.sink import CubeSink, Sink
from artex_scale.write.target import Target

log = logging.getLogger(__name__)

#: A graph takes no further file once it has this many tasks, or this many for each thread.
MOST_TASKS, _TASKS_A_THREAD = 4096, 32

#: A task costs a cluster's scheduler milliseconds, so there it takes up to a whole scene's tiles,
#: as long as each thread still has several tasks.
_MOST_TASK_PIXELS, _FEWEST_TASKS_A_THREAD = 1 << 29, 8


@dataclass(frozen=True)
class Tiles:
    """One date of a file: the `windows` that `maker` makes, for `sink`."""

    #: What the dashboard calls the tasks.
    name: str
    maker: TileMaker
    windows: list[Window]
    sink: Sink
    #: A working file that `maker` reads, and whose figures become this one's.
    after: "Tiles | None" = None

    @property
    def pixels(self) -> int:
        return self.sink.area.size + (self.after.pixels if self.after else 0)


@dataclass(eq=False)
class File:
    """One output of a run. It has a `result` already, or `dates` to make, or in a dry run neither.

    A `cube` joins its dates. Those that are given as records are in its store already.
    """

    name: str
    #: What it is made from, as a summary shows that.
    source: str
    target: Target | None = None
    result: Record | Failure | None = None
    dates: Sequence[Tiles | Record] = field(default=(), repr=False)
    cube: CubeSink | None = None
    pixels: int = 0
    #: In a dry run, the bytes that one thread would need.
    memory: int | None = None
    is_new: bool = False
    #: From when its graph was built until it was published.
    seconds: float = 0.0

    @property
    def work(self) -> int:
        return sum(date.pixels for date in self.dates if isinstance(date, Tiles))


def write_files(
    files: Iterable[File],
    count: int,
    scheduler: Scheduler,
    progress: Callable[[int, int], object] = lambda done, total: None,
) -> list[File]:
    """The files, of which there are about `count`, once each has its result.

    They are drawn a batch at a time, so no graph grows with the archive.
    """
    run = _Run(scheduler, count, progress)
    scheduler.run(run.graphs(scheduler.batches(files)), run.note)
    # Another run may have cleared a file's tiles, or another file's error stopped its graph.
    run.is_last_try = True
    scheduler.run(run.graphs([file] for file in list(run.files) if file.dates), run.note)
    return list(run.files)


class _Run:
    """Builds the graphs of files, and notes what becomes of their tasks."""

    def __init__(
        self, scheduler: Scheduler, count: int, progress: Callable[[int, int], object]
    ) -> None:
        self._scheduler, self._count, self._progress = scheduler, count, progress
        #: Each file that has been drawn, with the time of that.
        self.files: dict[File, float] = {}
        self.is_last_try = False
        self._ends: dict[Key, File] = {}
        self._pixels: dict[Key, int] = {}
        self._done = self._expected = 0
        self._sees_files = scheduler.is_local

    def graphs(self, batches: Iterable[list[File]]) -> Iterator[Graph]:
        for batch in batches:
            self.files |= dict.fromkeys(batch, time.monotonic())
            todo, threads = [file for file in batch if file.dates], self._scheduler.threads
            work = sum(file.work for file in todo)
            share = min(work // (_FEWEST_TASKS_A_THREAD * threads), _MOST_TASK_PIXELS)
            self._expected += work
            while todo:
                graph = _FileGraph(None if self._scheduler.is_local else share)
                while todo and len(graph) < max(MOST_TASKS, _TASKS_A_THREAD * threads):
                    self._add(graph, todo.pop(0))
                self._pixels |= graph.pixels
                self._expected += sum(graph.pixels.values())
                graph.wanted = list(dict.fromkeys([*graph.pixels, *graph.wanted]))
                yield graph

    def _add(self, graph: "_FileGraph", file: File) -> None:
        self._expected -= file.work  # its tasks tell better, since they leave out finished tiles
        if isinstance(end := guarded(graph.add_file, file), Failure):
            file.result, file.dates = end, ()
        else:
            self._ends[end.key] = file
            graph.wanted.append(end.key)

    def note(self, key: Key, result: Any) -> None:
        if isinstance(result, RunStoppedError):
            raise result
        self._done += self._pixels.pop(key, 0)
        # Files that are still to be drawn are taken to be like the others.
        self._progress(
            self._done, self._expected * self._count // min(len(self.files), self._count)
        )
        if not (file := self._ends.pop(key, None)):
            return
        was_stopped = isinstance(result, Exception) and self._scheduler.is_local
        if isinstance(result, Exception):
            result = Failure.of(result)
        was_lost = isinstance(result, Failure) and result.kind == "lost"
        if (was_stopped or was_lost) and not self.is_last_try:
            return
        file.result = result
        file.dates, file.cube, file.is_new = (), None, True
        file.seconds = time.monotonic() - self.files[file]
        if file.target and not self._sees_files and not isinstance(file.result, Failure):
            _require_shared(file.target)
            self._sees_files = True


def _require_shared(target: Target) -> None:
    if not with_retries(target.exists, [target.location]):
        raise RunStoppedError(
            f"The workers wrote {target.location} where this machine cannot see it: "
            "write to a disk that all share, or to a bucket."
        )


class _FileGraph(Graph):
    """A graph that ends in files. A task takes a tile, or on a cluster about `task_pixels`."""

    def __init__(self, task_pixels: int | None) -> None:
        super().__init__()
        self._task_pixels = task_pixels
        #: The work of each task, for the progress bar.
        self.pixels: dict[Key, int] = {}

    def add_file(self, file: File) -> TaskRef:
        """The task that gives the file's record once it is published."""
        if not file.cube:
            assert isinstance(file.dates[0], Tiles)
            return self._add_raster(file.dates[0])
        dates, earlier, saved = list[object](), [], []
        for date in file.dates:
            earlier.append(self._earlier(date) if isinstance(date, Tiles) else None)
            dates.append((date.sink, date.windows) if isinstance(date, Tiles) else date)
            if isinstance(date, Tiles):
                saved += self._add_tiles(date, earlier[-1], publishes=False)
        tasks = (task for task, _ in saved)
        return self.add("publish", guarded, _publish_cube, file.cube, dates, *earlier, *tasks)

    def _add_raster(self, tiles: Tiles) -> TaskRef:
        earlier = self._earlier(tiles)
        saved = self._add_tiles(tiles, earlier, publishes=True)
        if len(saved) == 1 and len(saved[0][1]) == len(tiles.windows):
            return saved[0][0]
        tasks = (task for task, _ in saved)
        return self.add("publish", guarded, _publish, tiles.sink, tiles.windows, earlier, *tasks)

    def _earlier(self, tiles: Tiles) -> TaskRef | Record | None:
        """The record of the working file that the tiles come from, or the task that gives it."""
        if not tiles.after:
            return None
        sink = tiles.after.sink
        finished = sink.target.finished(sink.fingerprint) if sink.may_resume else None
        return finished or self._add_raster(tiles.after)

    def _add_tiles(
        self, tiles: Tiles, earlier: TaskRef | Record | None, *, publishes: bool
    ) -> list[tuple[TaskRef, list[Window]]]:
        sink, maker = tiles.sink, tiles.maker
        if done := sink.left_over().intersection(tiles.windows):
            name = redact(sink.grid.source)
            log.info("%s: %d of %d tiles were done already.", name, len(done), len(tiles.windows))
        task_pixels: float = self._task_pixels or 0
        if self._task_pixels is not None and isinstance(maker, Mapped) and maker.scene.reads_slowly:
            task_pixels = math.inf  # or each worker would decode all of it
        save = partial(guarded, _save, sink, len(tiles.windows) * publishes)
        todo, after = [tile for tile in tiles.windows if tile not in done], filter(None, [earlier])
        saved = add_tiles(self, tiles.name, save, maker, todo, *after, task_pixels=task_pixels)
        self.pixels |= {task.key: sum(tile.size for tile in own) for task, own in saved}
        return saved


def _save(
    sink: Sink, count: int, maker: TileMaker, tiles: list[Window], earlier: Record | None = None
) -> Record | None:
    """Make and keep some tiles. A task that has all `count` of a file's publishes it too."""
    if len(tiles) == count == 1:
        return _following(sink, earlier).finish_with(sink.encode(tiles[0], maker(tiles[0])))
    # Dask repeats a task if its worker dies, even one that had ended.
    done = sink.done() if len(tiles) > 1 else set(filter(sink.holds, tiles))
    for tile in tiles:
        if tile not in done:
            sink.save(tile, sink.encode(tile, maker(tile)))
    return _publish(sink, tiles, earlier) if len(tiles) == count else None


def _publish(sink: Sink, tiles: list[Window], earlier: Record | None, *saved: None) -> Record:
    return _following(sink, earlier).finish(tiles)


def _publish_cube(cube: CubeSink, dates: list, *earlier: Record | None) -> Record:
    settled = (
        (_following(date[0], record), date[1]) if isinstance(date, tuple) else date
        for date, record in zip(dates, earlier, strict=False)
    )
    return replace(cube, dates=tuple(settled)).finish()


def _following(sink: Sink, earlier: Record | None) -> Sink:
    return replace(sink, facts=earlier) if earlier else sink
