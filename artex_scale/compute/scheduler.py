"""Where graphs run: on Dask's threaded scheduler, or on a cluster when one is asked for."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import dask.core
from dask.base import get_scheduler
from dask.callbacks import Callback
from dask.local import get_async
from dask.task_spec import TaskRef
from dask.typing import Key

from artex_scale.compute.graph import Graph, scene_window
from artex_scale.compute.memory import memory_limit
from artex_scale.core.window import Window
from artex_scale.scene import Scene

Item = TypeVar("Item")
Result = TypeVar("Result")

#: Is told the key and the result of a task as soon as it ends.
OnResult = Callable[[Key, Any], object]

WORKERS_DIED = "Several workers died on one task: give them more memory or a smaller --chunk."

_ITEMS_A_THREAD = 32  # so that little time is lost while the last tasks of a graph end
_MOST_ITEMS = 1000


class Scheduler(ABC):
    """Runs graphs. Nothing here chooses which task runs when: that is left to Dask."""

    #: Whether every task runs in this process.
    is_local = False

    @property
    @abstractmethod
    def threads(self) -> int:
        """How many tasks can run at once. A cluster's answer changes as it scales."""

    @property
    @abstractmethod
    def memory_per_thread(self) -> int:
        """The bytes that a task may use."""

    @abstractmethod
    def run(
        self, graph: Graph, wanted: Sequence[TaskRef], on_result: OnResult, killed: object = None
    ) -> None:
        """Compute the `wanted` tasks. The first that raises ends the run with its error.

        So does one that keeps killing its workers, unless `killed` is there to stand as its result.
        """

    def in_turn(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> AbstractContextManager[Iterator[Result]]:
        """The builtin `map`, for a `function` that runs graphs. On a cluster, calls overlap."""
        return nullcontext(map(function, items))

    def batches(self, items: Iterable[Item]) -> Iterator[list[Item]]:
        """As many items at a time as keep the threads busy, which bounds the size of a graph."""
        rest = iter(items)
        while batch := list(islice(rest, min(_ITEMS_A_THREAD * self.threads, _MOST_ITEMS))):
            yield batch

    def map(
        self,
        name: str,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        *,
        is_urgent: bool = False,
    ) -> Iterator[Result]:
        """`function` of each item, in order. A worker is sent the function once, so it may be big.

        `name` is what the dashboard calls the tasks.
        """
        for batch in self.batches(items):
            graph = Graph(is_urgent=is_urgent)
            shared = graph.share(f"{name}-function", function)
            yield from self._results(graph, [graph.add(name, shared, item) for item in batch])

    def map_windows(
        self,
        name: str,
        function: Callable[[Scene, Item], Result],
        items: Iterable[tuple[Scene, Window, Item]],
    ) -> Iterator[Result]:
        """`map` for a `function(scene, item)` that reads the scene, and only inside the window.

        No task carries a copy of a scene's pixels, and a Dask array is computed in the same graph.
        """
        for batch in self.batches(items):
            graph = Graph()
            add = partial(graph.add, name, graph.share(f"{name}-function", function))
            tasks = [add(scene_window(graph, scene, part), item) for scene, part, item in batch]
            yield from self._results(graph, tasks)

    def _results(self, graph: Graph, wanted: Sequence[TaskRef]) -> list[Any]:
        results: dict[Key, object] = {}
        self.run(graph, wanted, results.__setitem__)
        return [results[task.key] for task in wanted]


class Threads(Scheduler):
    """Dask's threaded scheduler. Kernels release the GIL, and nothing is pickled or copied."""

    is_local = True

    def __init__(self, threads: int) -> None:
        self._threads = threads

    @property
    def threads(self) -> int:
        return self._threads

    @property
    def memory_per_thread(self) -> int:
        return memory_limit() // self._threads

    def run(
        self, graph: Graph, wanted: Sequence[TaskRef], on_result: OnResult, killed: object = None
    ) -> None:
        keys = {task.key for task in wanted}

        def posttask(key: Key, result: object, *state: object) -> None:
            if key in keys:
                on_result(key, result)

        callbacks = [*Callback.active, (None, None, None, posttask, None)]
        tasks = graph.needed_for(list(keys))
        pool = ThreadPoolExecutor(self._threads, thread_name_prefix="artex")
        try:
            # With a task waiting for each thread, none stands idle while Dask picks the next.
            get_async(pool.submit, 2 * self._threads, tasks, list(keys), callbacks=callbacks)
        finally:
            pool.shutdown(cancel_futures=True)


class Configured(Threads):
    """Whatever the caller has set as Dask's `scheduler`, such as the synchronous one."""

    def run(
        self, graph: Graph, wanted: Sequence[TaskRef], on_result: OnResult, killed: object = None
    ) -> None:
        keys = [task.key for task in wanted]
        for key, result in zip(keys, self._get(graph.needed_for(keys), keys), strict=True):
            on_result(key, result)

    def _get(self, tasks: Mapping[Key, object], keys: list[Key]) -> Sequence[object]:
        return get_scheduler()(tasks, keys)


class WithinTask(Configured):
    """Runs a graph inside a task of another scheduler, on that task's thread and in its memory."""

    def __init__(self, outer: Scheduler) -> None:
        super().__init__(1)
        self._memory = outer.memory_per_thread

    @property
    def memory_per_thread(self) -> int:
        return self._memory

    def _get(self, tasks: Mapping[Key, object], keys: list[Key]) -> Sequence[object]:
        return dask.core.get(tasks, keys)
