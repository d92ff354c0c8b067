"""Where graphs run: on Dask's threaded scheduler, or on a cluster when one is asked for."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import dask.config
import dask.threaded
from dask.base import get_scheduler
from dask.callbacks import Callback
from dask.system import CPU_COUNT
from dask.typing import Key
from threadpoolctl import threadpool_limits

from artex_scale.compute.arrays import scene_argument
from artex_scale.compute.graph import Graph
from artex_scale.core.options import SchedulerSpec
from artex_scale.core.window import Window
from artex_scale.scene import Scene
from artex_scale.storage.retries import forget_lost_servers

Item = TypeVar("Item")
Result = TypeVar("Result")

#: Is told the key of each wanted task as it ends, with its result or the error that stopped it.
OnResult = Callable[[Key, Any], object]


class Scheduler(ABC):
    """Hands graphs to Dask, which chooses what runs when and where."""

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
    def run(self, graphs: Iterable[Graph], on_result: OnResult, priority: int = 0) -> None:
        """Compute each graph's wanted tasks. A graph is drawn only when there is room for it."""

    def batches(self, items: Iterable[Item]) -> Iterator[list[Item]]:
        """As many items at a time as keep the threads busy, which bounds the size of a graph."""
        rest = iter(items)
        while batch := list(islice(rest, max(min(32 * self.threads, 256), 8 * self.threads))):
            yield batch

    def map(
        self, name: str, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        """`function` of each item, in order. A worker is sent the function once, so it may be big.

        `name` is what the dashboard calls the tasks.
        """
        for batch in self.batches(items):
            graph = Graph()
            shared = graph.share(f"{name}-function", function)
            graph.wanted = [graph.add(name, shared, item).key for item in batch]
            yield from self.results(graph)

    def map_windows(
        self,
        name: str,
        function: Callable[[Scene, Item], Result],
        items: Iterable[tuple[Scene, Window, Item]],
    ) -> Iterator[Result]:
        """`map` for a `function(scene, item)` that reads the scene, and only inside the window."""
        for batch in self.batches(items):
            graph = Graph()
            add = partial(graph.add, name, graph.share(f"{name}-function", function))
            graph.wanted = [
                add(scene_argument(graph, scene, part), item).key for scene, part, item in batch
            ]
            yield from self.results(graph)

    def results(self, graph: Graph) -> list[Any]:
        """Those of its wanted tasks. The caller waits for them, so they go before other work."""
        results: dict[Key, object] = {}

        def keep(key: Key, result: object) -> None:
            if isinstance(result, BaseException):
                raise result
            results[key] = result

        self.run([graph], keep, priority=1)
        return [results[key] for key in graph.wanted]


class Local(Scheduler):
    """Dask's threads, or else its scheduler `get`. Kernels release the GIL."""

    is_local = True

    def __init__(self, threads: int, get: Callable[..., Any] | None = None) -> None:
        self._threads, self._get = threads, get

    @property
    def threads(self) -> int:
        return self._threads

    @property
    def memory_per_thread(self) -> int:
        from distributed.system import MEMORY_LIMIT  # which knows of containers and batch jobs

        return MEMORY_LIMIT // self._threads

    def run(self, graphs: Iterable[Graph], on_result: OnResult, priority: int = 0) -> None:
        for graph in graphs:
            waiting = dict.fromkeys(graph.wanted)
            try:
                self._compute(graph, partial(_tell, waiting, on_result))
            except Exception as error:  # here the first error stops the whole graph
                if not waiting:
                    raise
                for key in waiting:
                    on_result(key, error)

    def _compute(self, graph: Graph, posttask: Callable[..., None]) -> None:
        if self._get:
            for ended in zip(graph.wanted, self._get(graph.needed(), graph.wanted), strict=True):
                posttask(*ended)
            return
        callbacks = [*Callback.active, (None, None, None, posttask, None)]
        with ThreadPoolExecutor(self._threads, thread_name_prefix="artex") as pool:
            dask.threaded.get(graph.needed(), graph.wanted, pool=pool, callbacks=callbacks)


def _tell(
    waiting: dict[Key, None], on_result: OnResult, key: Key, result: object, *state: object
) -> None:
    if key in waiting:
        del waiting[key]
        on_result(key, result)


@contextmanager
def open_scheduler(
    workers: int | None = None, scheduler: SchedulerSpec = None
) -> Iterator[Scheduler]:
    """The cluster at `scheduler`, or `workers` threads, or else the caller's own choice.

    `scheduler` is an address, a scheduler file, a `distributed.Client`, a cluster, or a `Scheduler`
    that is open already. With none of the three, there is a thread for each core.
    """
    if isinstance(scheduler, Scheduler):
        yield scheduler
        return
    forget_lost_servers()
    if scheduler is None and workers is None and (distributed := sys.modules.get("distributed")):
        with suppress(ValueError):  # there is none
            scheduler = distributed.default_client()
    if scheduler is not None:
        from artex_scale.compute.cluster import connect

        with connect(scheduler) as cluster:
            yield cluster
        return
    on_threads = workers or dask.config.get("scheduler", None) in (None, "threads", "threading")
    threads = workers or dask.config.get("num_workers", None) or CPU_COUNT
    with threadpool_limits(1):  # tasks are the parallelism
        yield Local(threads, None if on_threads else get_scheduler())
