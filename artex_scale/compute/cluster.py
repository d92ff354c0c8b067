"""Graphs on a Dask cluster. TLS and time-outs come from Dask's own configuration."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from types import NoneType
from typing import Any, TypeVar

import distributed
from dask.task_spec import TaskRef
from dask.typing import Key
from distributed.comm import CommClosedError

import artex_scale
from artex_scale.compute.graph import Graph
from artex_scale.compute.overlap import ahead
from artex_scale.compute.scheduler import WORKERS_DIED, OnResult, Scheduler
from artex_scale.core.errors import ArtexError, RunStoppedError
from artex_scale.core.locations import redact
from artex_scale.core.options import SchedulerSpec

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")

#: A run stops once workers have stood paused for this long, with no task running anywhere.
STALLED_SECONDS = 15.0

_SECONDS_BETWEEN_LOOKS = 2

#: Assumed of workers that set no limit or have yet to start.
_USUAL_MEMORY_PER_THREAD = 2 << 30
#: What a worker holds before its first task: Dask, GDAL and the kernels.
_WORKER_BYTES = 250 << 20


@contextmanager
def connect(scheduler: SchedulerSpec) -> Iterator["Cluster"]:
    """The cluster behind a client, a cluster object, an address or a scheduler file."""
    if isinstance(scheduler, distributed.Client):
        yield Cluster(scheduler)
        return
    is_file = isinstance(scheduler, str | Path) and str(scheduler).endswith(".json")
    if is_file and not Path(str(scheduler)).exists():  # Dask would wait for it for ever
        raise ArtexError(f"{scheduler} does not exist: start the scheduler that writes it.")
    try:
        client = distributed.Client(
            None if is_file else scheduler,
            scheduler_file=str(scheduler) if is_file else None,
            set_as_default=False,
        )
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise ArtexError(
            f"The scheduler at {redact(scheduler)} could not be reached ({redact(error)}): "
            "check its address and, for tls://, Dask's certificate settings."
        ) from None
    with client:
        yield Cluster(client)


class Cluster(Scheduler):
    def __init__(self, client: distributed.Client) -> None:
        self._client, self._address = client, client.scheduler.address
        self._looked = -float("inf")
        #: Set once nobody waits for the graphs that other threads are running.
        self._abandoned = threading.Event()
        for worker, version in client.run(_version_probe()).items():
            if version != artex_scale.__version__:
                has = f"artex-scale {version}" if version else "no artex-scale"
                raise RunStoppedError(
                    f"The worker at {worker} has {has}: install {artex_scale.__version__} there."
                )
        if not self._workers():
            log.info("Waiting for workers to join %s.", self._address)

    def _workers(self) -> list[dict[str, Any]]:
        if time.monotonic() - self._looked > _SECONDS_BETWEEN_LOOKS:
            with self._stopping():
                self._known = list(self._client.scheduler_info(n_workers=-1)["workers"].values())
            self._looked = time.monotonic()
        return self._known

    @property
    def threads(self) -> int:
        return max(sum(worker["nthreads"] for worker in self._workers()), 1)

    @property
    def memory_per_thread(self) -> int:
        limited = (worker for worker in self._workers() if worker["memory_limit"])
        shares = (max(w["memory_limit"] - _WORKER_BYTES, 0) // w["nthreads"] for w in limited)
        return min(shares, default=_USUAL_MEMORY_PER_THREAD)

    @contextmanager
    def in_turn(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Iterator[Result]]:
        """The next graph is waiting as the last tasks of one end, so no worker stands idle."""
        try:
            with ahead(function, items, threads=2) as results:
                try:
                    yield results
                except BaseException:
                    self._abandoned.set()
                    raise
        finally:
            self._abandoned.clear()

    def run(
        self, graph: Graph, wanted: Sequence[TaskRef], on_result: OnResult, killed: object = None
    ) -> None:
        ended: SimpleQueue[distributed.Future] = SimpleQueue()
        with self._stopping():
            keys = [task.key for task in wanted]
            futures = self._client.get(
                graph.needed_for(keys),
                keys,
                sync=False,
                priority=int(graph.is_urgent),
                fifo_timeout="0s",  # or graphs that overlap would share the workers, and end as one
            )
        pending = set(futures)
        try:
            for future in pending:
                future.add_done_callback(ended.put)
            while pending:
                done = self._next_done(ended)
                with self._stopping():
                    results = self._results_of(done, killed)
                for future in done:
                    pending.discard(future)
                    future.release()
                    on_result(future.key, results.get(future.key))
        finally:
            if pending and self._client.status == "running":
                self._client.cancel(list(pending))

    def _results_of(self, done: list[distributed.Future], killed: object) -> dict[Key, object]:
        """Those that are not None. Fetching one costs the scheduler as much as its task did."""
        fatal = {future.key: killed for future in done if killed and _kills_workers(future)}
        wanted = [f for f in done if f.key not in fatal and f.type is not NoneType]
        fetched = self._client.gather(wanted) if wanted else []
        return fatal | {future.key: each for future, each in zip(wanted, fetched, strict=True)}

    def _next_done(self, ended: "SimpleQueue[distributed.Future]") -> list[distributed.Future]:
        """Wait for some tasks, unless they never can end."""
        moving = time.monotonic()
        while True:
            with suppress(Empty):
                first = ended.get(timeout=_SECONDS_BETWEEN_LOOKS)
                return [first, *(ended.get() for _ in range(ended.qsize()))]
            workers = self._workers()
            paused = [worker for worker in workers if worker["status"] == "paused"]
            if not paused or any(w["metrics"]["task_counts"].get("executing") for w in workers):
                moving = time.monotonic()
            elif time.monotonic() - moving > STALLED_SECONDS:
                raise RunStoppedError(
                    f"The worker {paused[0]['name']} has paused for lack of memory, at its limit "
                    f"of {paused[0]['memory_limit'] / 1e6:,.0f} MB: give workers 1 GB a thread, "
                    "then run the command again to resume."
                )

    @contextmanager
    def _stopping(self) -> Iterator[None]:
        """Turn the many signs of a lost scheduler, and those of dying workers, into a sentence."""
        lost = RunStoppedError(
            f"The scheduler at {self._address} was lost: run the command again to resume."
        )
        if self._client.status != "running" or self._abandoned.is_set():
            raise lost
        try:
            yield
        except (CancelledError, CommClosedError, distributed.client.ClosedClientError):
            raise lost from None
        except distributed.KilledWorker:
            raise RunStoppedError(WORKERS_DIED) from None


def _kills_workers(future: distributed.Future) -> bool:
    return future.status == "error" and isinstance(future.exception(), distributed.KilledWorker)


def _version_probe() -> Callable[[], str | None]:
    """A nested function is pickled whole, so it runs on a worker that lacks this package."""

    def version() -> str | None:
        try:
            return __import__("artex_scale").__version__
        except ImportError:
            return None

    return version
