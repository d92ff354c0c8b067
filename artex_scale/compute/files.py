"""The tasks that make a file: some for its tiles, and one that publishes it."""

import logging
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any, Generic, Literal, TypeVar

from dask.task_spec import TaskRef
from dask.typing import Key
from numpy.typing import NDArray

from artex_scale.compute.graph import Graph
from artex_scale.compute.overlap import ahead, aside
from artex_scale.core.errors import (
    EXPECTED,
    LostWorkError,
    RunStoppedError,
    UnreachableError,
    sentence,
)
from artex_scale.core.locations import is_remote, redact
from artex_scale.core.stage import Output
from artex_scale.core.window import Window
from artex_scale.read import OutsideAreaError
from artex_scale.write.record import Record
from artex_scale.write.sink import CubeSink, Sink
from artex_scale.write.target import Target

log = logging.getLogger(__name__)

Source = TypeVar("Source")
Result = TypeVar("Result")

Read = Callable[[Any, Window], tuple[Any, Window]]
Make = Callable[[Any, Window], Mapping[str, NDArray]]
Waiting = Callable[[], AbstractContextManager[None]]

#: Tiles that a task reads ahead, so that it need not wait for a server.
_TILES_AHEAD = 2


@dataclass(frozen=True)
class Failure:
    """What a task gives in place of raising, so that the rest of its graph goes on."""

    text: str
    kind: Literal["failed", "outside", "lost"] = "failed"
    #: For an error that is the program's own fault.
    traceback: str = ""


def guarded(function: Callable[..., Result], *arguments: object) -> Result | Failure:
    """The result of `function`, or its failure, or that of the first argument that is one."""
    for argument in arguments:
        if isinstance(argument, Failure):
            return argument
    try:
        return function(*arguments)
    except (RunStoppedError, UnreachableError):
        raise
    except OutsideAreaError as error:
        return Failure(sentence(error), "outside")
    except EXPECTED as error:
        return Failure(sentence(error), "lost" if isinstance(error, LostWorkError) else "failed")
    except Exception as error:
        return Failure(redact(repr(error)), traceback=redact(traceback.format_exc()))


def _unread(source: Source, window: Window) -> tuple[Source, Window]:
    return source, window


@dataclass(frozen=True)
class Tiles(Generic[Source]):
    """How one date of a file is computed: `make(*read(source, window))` for each, into `sink`.

    `make` and the sources may be shared in the graph. No tile starts before the task `after` has
    ended, and if that gives a record, its figures are the file's.
    """

    #: What the dashboard calls the tasks.
    name: str
    make: Make
    sources: Mapping[Window, Source]
    sink: Sink
    after: TaskRef | Record | None = None
    #: The part that may wait for a server, and so is done ahead. By default `make` does it all.
    read: Read = _unread
    #: Whether all the tiles are to be one task, because their source is best read from end to end.
    is_one_task: bool = False


class FileGraph(Graph):
    """A graph that ends in files. A task takes one tile, or as many as hold `task_pixels`."""

    def __init__(self, task_pixels: int = 0) -> None:
        super().__init__()
        self.task_pixels = task_pixels
        #: The work of each task, for the progress bar.
        self.pixels: dict[Key, int] = {}

    def add_file(self, tiles: Tiles, *, is_output: bool = True) -> TaskRef:
        """The task that gives the file's record once it is published.

        One that is no output is an input to further tasks.
        """
        waiting = _waiting_for(tiles.sink.target) if is_output else nullcontext
        (window, source), *others = tiles.sources.items()
        if not others:
            arguments = tiles.read, tiles.make, source, tiles.sink, waiting, tiles.after
            task = self.add(tiles.name, guarded, _make_whole, *arguments)
            self.pixels[task.key] = window.size
            return task
        windows, earlier = list(tiles.sources), (tiles.after, *self._add_tiles(tiles))
        return self.add("publish", guarded, _finish, tiles.sink, windows, waiting, *earlier)

    def add_cube(self, cube: CubeSink, dates: Sequence[Tiles | Record]) -> TaskRef:
        """As `add_file`, for a store of several dates. Those given as records are there already."""
        new = [date for date in dates if isinstance(date, Tiles)]
        written = [task for tiles in new for task in self._add_tiles(tiles)]
        planned = [(d.sink, list(d.sources)) if isinstance(d, Tiles) else d for d in dates]
        earlier = (date.after if isinstance(date, Tiles) else None for date in dates)
        return self.add("publish", guarded, _finish_cube, cube, planned, *earlier, *written)

    def _add_tiles(self, tiles: Tiles) -> list[TaskRef]:
        done, tasks = tiles.sink.left_over() & tiles.sources.keys(), []
        if done:
            name = redact(tiles.sink.grid.source)
            log.info("%s: %d of %d tiles were done already.", name, len(done), len(tiles.sources))
        missing = (window for window in tiles.sources if window not in done)
        for _, alike in groupby(missing, lambda window: id(tiles.sources[window])):
            windows = list(alike)
            count = -(-sum(window.size for window in windows) // max(self.task_pixels, 1))
            length = len(windows) if tiles.is_one_task else -(-len(windows) // count)
            for run in (windows[i : i + length] for i in range(0, len(windows), length)):
                source = tiles.sources[run[0]]
                arguments = tiles.read, tiles.make, source, tiles.sink, run, tiles.after
                tasks.append(self.add(tiles.name, guarded, _make_tiles, *arguments))
                self.pixels[tasks[-1].key] = sum(window.size for window in run)
        return tasks


def _waiting_for(target: Target) -> Waiting:
    return aside if is_remote(target.location) else nullcontext


def _make_tiles(
    read: Read, make: Make, source: object, sink: Sink, windows: list[Window], after: object
) -> None:
    # Dask repeats a task if its worker dies, even one that had ended.
    done = sink.done() if len(windows) > 1 else set(filter(sink.holds, windows))
    todo = [window for window in windows if window not in done]
    if len(todo) < 2 or not any(map(is_remote, [sink.target.location, sink.grid.source])):
        for window in todo:
            sink.save(window, sink.encode(window, make(*read(source, window))))
        return
    with ahead(partial(read, source), todo, _TILES_AHEAD) as blocks:
        made = ((window, sink.encode(window, make(*next(blocks)))) for window in todo)
        with ahead(lambda tile: sink.save(*tile), made, threads=1) as saved:
            list(saved)


def overlap_bytes(planes: int, outputs: Sequence[Output]) -> int:
    """For each pixel of a tile, the most that a task holds of others that are on their way."""
    return _TILES_AHEAD * 4 * planes + 2 * sum(o.dtype.itemsize * len(o.bands) for o in outputs)


def _make_whole(
    read: Read, make: Make, source: object, sink: Sink, waiting: Waiting, after: Record | None
) -> Record:
    tile = sink.encode(sink.area, make(*read(source, sink.area)))
    with waiting():
        return _following(sink, after).finish_with(tile)


def _finish(
    sink: Sink, windows: list[Window], waiting: Waiting, after: Record | None, *written: None
) -> Record:
    with waiting():
        return _following(sink, after).finish(windows)


def _finish_cube(cube: CubeSink, dates: list, *after: Record | None) -> Record:
    settled = (
        (_following(date[0], earlier), date[1]) if isinstance(date, tuple) else date
        for date, earlier in zip(dates, after, strict=False)
    )
    return replace(cube, dates=tuple(settled)).finish()


def _following(sink: Sink, earlier: Record | None) -> Sink:
    return replace(sink, facts=earlier) if earlier else sink
