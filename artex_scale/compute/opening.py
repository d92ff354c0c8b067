"""Opens the scheduler that the caller asked for. Only a cluster imports `distributed`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import dask.config
from dask.system import CPU_COUNT
from threadpoolctl import threadpool_limits

from artex_scale.compute.scheduler import Configured, Scheduler, Threads
from artex_scale.core.options import SchedulerSpec

if TYPE_CHECKING:
    from distributed import Client


@contextmanager
def open_scheduler(
    workers: int | None = None, scheduler: SchedulerSpec = None
) -> Iterator[Scheduler]:
    """The cluster at `scheduler`, or `workers` threads, or else the caller's own choice.

    `scheduler` is an address, a scheduler file, a `distributed.Client`, a cluster, or a `Scheduler`
    that is open already. With none of the three, there is a thread for each core.
    """
    if scheduler is None and workers is None:
        scheduler = _callers_client()
    if isinstance(scheduler, Scheduler):
        yield scheduler
    elif scheduler is not None:
        from artex_scale.compute.cluster import connect

        with connect(scheduler) as cluster:
            yield cluster
    else:
        own = dask.config.get("scheduler", None) in (None, "threads", "threading")
        kind = Threads if own or workers else Configured
        with threadpool_limits(1):  # tasks are the parallelism
            yield kind(workers or dask.config.get("num_workers", None) or CPU_COUNT)


def _callers_client() -> "Client | None":
    if distributed := sys.modules.get("distributed"):  # without the import there is no client
        try:
            return distributed.default_client()
        except ValueError:
            pass
    return None
