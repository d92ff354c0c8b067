"""Graphs on a Dask cluster. TLS and time-outs come from Dask's own configuration."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from types import NoneType
from typing import Any

import distributed
from dask.typing import Key
from distributed.comm import CommClosedError

import artex_scale
from artex_scale.compute.graph import Graph
from artex_scale.compute.scheduler import OnResult, Scheduler
from artex_scale.core.errors import ArtexError, RunStoppedError, WorkersDiedError
from artex_scale.core.locations import redact
from artex_scale.core.options import SchedulerSpec

log = logging.getLogger(__name__)

#: A run stops once workers have stood paused for this long, with no task running anywhere.
STALLED_SECONDS = 15.0

_SECONDS_BETWEEN_LOOKS = 2
#: With fewer tasks left for each thread, the next graph is submitted.
_TASKS_AHEAD = 4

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

    def run(self, graphs: Iterable[Graph], on_result: OnResult, priority: int = 0) -> None:
        """The next graph is submitted before the last has ended, so that no worker stands idle."""
        ended: SimpleQueue[distributed.Future] = SimpleQueue()
        pending: set[distributed.Future] = set()

        def wait_until_left(count: int) -> None:
            while len(pending) > count:
                done = self._next_done(ended)
                pending.difference_update(done)
                for key, result in self._results_of(done).items():
                    on_result(key, result)

        try:
            for graph in graphs:
                for future in self._submit(graph, priority):
                    pending.add(future)
                    future.add_done_callback(ended.put)
                wait_until_left(_TASKS_AHEAD * self.threads)
            wait_until_left(0)
        finally:
            if pending and self._client.status == "running":
                self._client.cancel(list(pending))

    def _submit(self, graph: Graph, priority: int) -> list[distributed.Future]:
        with self._stopping():
            # With no `fifo_timeout`, graphs would share the workers, and all end late.
            return self._client.get(
                graph.needed(), graph.wanted, sync=False, priority=priority, fifo_timeout="0s"
            )

    def _results_of(self, done: list[distributed.Future]) -> dict[Key, object]:
        """None is not fetched, which would cost the scheduler as much as its task did."""
        with self._stopping():
            results = {f.key: _error_of(f) if f.status == "error" else None for f in done}
            wanted = [f for f in done if f.status != "error" and f.type is not NoneType]
            fetched = self._client.gather(wanted) if wanted else []
        for future in done:
            future.release()
        return results | {future.key: each for future, each in zip(wanted, fetched, strict=True)}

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
        if self._client.status != "running":
            raise lost
        try:
            yield
        except (CancelledError, CommClosedError, distributed.client.ClosedClientError):
            raise lost from None


def _error_of(future: distributed.Future) -> object:
    if isinstance(error := future.exception(), distributed.KilledWorker):
        return WorkersDiedError()
    return error


def _version_probe() -> Callable[[], str | None]:
    """A nested function is pickled whole, so it runs on a worker that lacks this package."""

    def version() -> str | None:
        try:
            return __import__("artex_scale").__version__
        except ImportError:
            return None

    return version
