"""Many files, a bounded graph at a time. Finished tiles are kept, and a failure stops one file."""

import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from dask.task_spec import TaskRef
from dask.typing import Key

from artex_scale.compute.files import Failure, FileGraph, guarded
from artex_scale.compute.scheduler import WORKERS_DIED, Scheduler, WithinTask
from artex_scale.core.errors import UnreachableError, sentence
from artex_scale.storage.retries import origin_of
from artex_scale.write.record import Record
from artex_scale.write.target import Target

Item = TypeVar("Item")

#: A graph takes no further file once it has this many tasks, or this many for each thread.
MOST_TASKS, _TASKS_A_THREAD = 4096, 32

#: A task costs a cluster's scheduler milliseconds, so it takes up to a whole scene's tiles, as long
#: as each thread still has several tasks.
_MOST_TASK_PIXELS, _FEWEST_TASKS_A_THREAD = 1 << 29, 8
#: On threads a task costs little, but an interrupted run waits for it.
_MOST_THREAD_PIXELS = 1 << 23

#: The last items of a run are always cut up, so that all threads end together.
_LAST_ITEMS, _LAST_ITEMS_A_THREAD = 8, 2


@dataclass(eq=False)
class File:
    """One output of a run, with a `result` already, or tasks to `add`, or in a dry run neither."""

    name: str
    target: Target | None = None
    result: Record | Failure | None = None
    add: Callable[[FileGraph], TaskRef] | None = field(default=None, repr=False)
    pixels: int = 0
    #: In a dry run, the bytes that one thread would need.
    memory: int | None = None
    is_new: bool = False
    #: From when it was taken up until it was published.
    seconds: float = 0.0


#: Gives each item's files.
Plan = Callable[[list[Item]], list[list[File]]]
#: A plan whose tasks go on to make files of up to so many pixels. It reports each as it is made.
EagerPlan = Callable[[list[Item], int, Callable[[File], object]], list[list[File]]]


def make_files(
    items: Sequence[Item],
    plan: Plan[Item],
    scheduler: Scheduler,
    *,
    locations: Callable[[Item], Sequence[str]],
    progress: Callable[[int, int], object],
    eager_plan: EagerPlan[Item] | None = None,
) -> Generator[tuple[Item, list[File] | Failure]]:
    """Each item with the files that `plan` gives for it, once they are made or have failed.

    While there are items enough for all threads, `eager_plan` stands in for it.

    An item whose unfinished work was lost is done once more. When a server at one of its
    `locations` stops answering, it fails at once, and so does every later item that needs it.
    """
    away: dict[str, Failure] = {}
    meter = _Meter(len(items), progress)

    def planning(batch: list[Item], *, is_last: bool) -> list[list[File]]:
        if is_last or not eager_plan:
            return plan(batch)
        most = _MOST_THREAD_PIXELS if scheduler.is_local else _MOST_TASK_PIXELS
        return eager_plan(batch, most, meter.made)

    def settle(places: range) -> list[tuple[Item, list[File] | Failure]]:
        settled: dict[int, list[File] | Failure] = {}
        retried: set[int] = set()
        began = time.monotonic()
        while len(settled) < len(places):
            known = dict(away)
            for i in places if known else ():
                for origin in known.keys() & map(origin_of, locations(items[i])):
                    settled.setdefault(i, known[origin])
            todo = [i for i in places if i not in settled]
            planned: list[list[File]] = []
            try:
                if todo:
                    planned = planning([items[i] for i in todo], is_last=places.stop == len(items))
                meter.planned(places, planned)
                _run([file for files in planned for file in files], scheduler, meter, began)
            except UnreachableError as error:
                if error.args[0] in known:  # so nothing here says which items need it
                    raise
                away[error.args[0]] = Failure(sentence(error))
            for i, files in zip(todo, planned, strict=False):
                if any(_is_lost(file) for file in files) and i not in retried:
                    retried.add(i)
                elif not any(file.add for file in files):
                    settled[i] = files
        return [(items[i], settled[i]) for i in places]

    with scheduler.in_turn(settle, _batches(len(items), scheduler)) as batches:
        for batch in batches:
            yield from batch


def _batches(count: int, scheduler: Scheduler) -> Iterator[range]:
    """Runs of about equal length, which bounds the size of a graph, and then the last few items."""
    start = 0
    while start < count:
        threads = scheduler.threads
        left = count - start - max(_LAST_ITEMS, _LAST_ITEMS_A_THREAD * threads)
        length = max(min(_TASKS_A_THREAD * threads, 256), _FEWEST_TASKS_A_THREAD * threads)
        stop = start + left // -(-left // length) if left > 0 else count
        yield range(start, stop)
        start = stop


def make_here(file: File, scheduler: WithinTask) -> File:
    """Make a file from start to end, inside the task that has planned it."""
    _run([file], scheduler, _Meter(1, lambda done, total: None), time.monotonic())
    return file


def _is_lost(file: File) -> bool:
    return isinstance(file.result, Failure) and file.result.kind == "lost"


def _run(files: list[File], scheduler: Scheduler, meter: "_Meter", began: float) -> None:
    todo = [file for file in reversed(files) if file.add]
    share = sum(file.pixels for file in todo) // (_FEWEST_TASKS_A_THREAD * scheduler.threads)
    task_pixels = 0 if scheduler.is_local else min(share, _MOST_TASK_PIXELS)
    if isinstance(scheduler, WithinTask):
        task_pixels = sys.maxsize
    while todo:
        graph, ends = FileGraph(task_pixels), {}
        while todo and len(graph.tasks) < max(MOST_TASKS, _TASKS_A_THREAD * scheduler.threads):
            file = todo.pop()
            assert file.add
            if isinstance(end := guarded(file.add, graph), Failure):
                file.result, file.add = end, None
            else:
                ends[end.key] = file
        meter.correct(sum(graph.pixels.values()) - sum(file.pixels for file in ends.values()))
        wanted = [TaskRef(key) for key in graph.pixels.keys() | ends.keys()]
        note = partial(_note, ends, graph.pixels, meter, began)
        scheduler.run(graph, wanted, note, Failure(WORKERS_DIED))


def _note(
    ends: Mapping[Key, File],
    pixels: Mapping[Key, int],
    meter: "_Meter",
    began: float,
    key: Key,
    result: Any,
) -> None:
    meter.advance(pixels.get(key, 0))
    if file := ends.get(key):
        file.result, file.add, file.is_new = result, None, True
        file.seconds = time.monotonic() - began


class _Meter:
    """Pixels computed and to compute. Items not yet planned are taken to be like the others."""

    def __init__(self, items: int, progress: Callable[[int, int], object]) -> None:
        self._items, self._progress, self._lock = items, progress, threading.RLock()
        self._planned: set[range] = set()
        self._taken = self._done = self._expected = 0

    def made(self, file: File) -> None:
        """Count an item that was planned and made in one task."""
        with self._lock:
            self._taken += 1
            self._expected += file.pixels
            self.advance(file.pixels)

    def planned(self, places: range, planned: list[list[File]]) -> None:
        with self._lock:
            if places not in self._planned:
                self._planned.add(places)
                self._taken += sum(not any(file.is_new for file in files) for files in planned)
            self._expected += sum(file.pixels for files in planned for file in files if file.add)

    def correct(self, pixels: int) -> None:
        """A graph has less work than its files if it resumes them, and more if it warps them."""
        with self._lock:
            self._expected += pixels
            self.advance(0)

    def advance(self, pixels: int) -> None:
        with self._lock:
            self._done += pixels
            share = min(max(self._taken, 1), self._items)
            self._progress(self._done, self._expected * self._items // share)
