"""What full scenes cost the scheduler and the client of a large cluster.

    python -m benchmarks.many_workers [--workers 64] [--ns 30]

The workers are real, and open real headers. Their tasks wait for as long as mapping would take at
`--ns` nanoseconds a pixel, so that one machine can hold them all. For memory they neither wait
nor open any scene but the first, so that 10,000 pass in a few minutes.
"""

import argparse
import asyncio
import copy
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import dask
import distributed
import psutil

from artex_scale.compute import files
from artex_scale.jobs.destinations import Destination
from artex_scale.jobs.opener import Opened, Opener
from artex_scale.write.target import read_record
from benchmarks.jobs import Cost, cpu_seconds, measure, write_model, write_scene
from benchmarks.scaling import FULL_SCENE
from tests.support.cluster import Cluster


def serve(address: str, workers: int, ns: float, like: str) -> None:
    """Workers that give each map the record of the one at `like`."""
    record = read_record(like)

    def pretend(sink, windows, earlier, *saved) -> dict:
        Path(sink.target.location).parent.mkdir(exist_ok=True)
        Path(sink.target.location).touch()
        return copy.deepcopy(record) | {"pixels": sink.area.size}

    def wait(sink, count, maker, windows, earlier=None) -> dict | None:
        time.sleep(1e-9 * ns * sum(window.size for window in windows))
        return pretend(sink, windows, earlier) if len(windows) == count else None

    async def main() -> None:
        options = {"nthreads": 1, "memory_limit": 0, "host": "127.0.0.1"}
        options["dashboard_address"] = "127.0.0.1:0"
        started = [await distributed.Worker(address, **options) for _ in range(workers)]
        await asyncio.gather(*(worker.finished() for worker in started))

    def open_like_the_first(opener: Opener, destination: Destination) -> list[Opened]:
        first[:] = first or open_anew(opener, destination)
        return [replace(first[0], name=destination.name, target=destination.target)]

    files._save, files._publish = wait, pretend
    if not ns:
        first, open_anew, Opener.__call__ = [], Opener.__call__, open_like_the_first
    # With so many in one process, the workers' watch on themselves would take all its time.
    with dask.config.set(
        {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "1s"}
    ):
        asyncio.run(main())


@contextmanager
def waiting_cluster(folder: Path, workers: int, ns: float) -> Iterator[Cluster]:
    with Cluster(folder, workers=0) as cluster:
        options = f"--serve={cluster.address}", f"--workers={workers}", f"--ns={ns}"
        options += (f"--like={folder.parent}/warm.tif",)
        command = sys.executable, "-m", "benchmarks.many_workers", *options
        cluster.processes.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        with distributed.Client(cluster.address, set_as_default=False) as client:
            client.wait_for_workers(workers)
        yield cluster


def link_archive(folder: Path, scene: Path, scenes: int) -> Path:
    folder.mkdir()
    for number in range(scenes):
        (folder / f"{number}.tif").hardlink_to(scene)
    return folder


def run(folder: Path, model: Path, scenes: int, workers: int, ns: float) -> tuple[Cost, Cost]:
    """The costs of the client and of the scheduler."""
    archive = link_archive(folder / f"{scenes}", folder / "full.tif", scenes)
    with waiting_cluster(folder / f"{scenes}-cluster", workers, ns) as cluster:
        before, out = cpu_seconds(cluster.scheduler), folder / f"{scenes}-maps"
        client = measure(model, archive, "-o", out, "--scheduler", cluster.address)
        megabytes = psutil.Process(cluster.scheduler.pid).memory_info().rss / 1e6
        return client, Cost(cpu_seconds(cluster.scheduler) - before, client.wall, megabytes)


def show_cpu(folder: Path, model: Path, scenes: int, workers: int, ns: float) -> None:
    client, scheduler = run(folder, model, scenes, workers, ns)
    work = 1e-9 * ns * scenes * FULL_SCENE[0] * FULL_SCENE[1]
    print(f"{scenes} scenes on {workers} workers, {work / workers / client.wall:.0%} busy")
    for role, cost in [("client", client), ("scheduler", scheduler)]:
        share = cost.cpu / work
        print(f"  {role:10}{cost}  {1e3 * share:.2f} ms a second, or {1 / share:,.0f} cores")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=64)
    parser.add_argument("--ns", type=float, default=30)
    parser.add_argument("--scenes", type=int, default=600, help="for the CPU times; 0 for none")
    parser.add_argument("--sizes", type=int, nargs="*", default=[1000, 10_000], help="for memory")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    parser.add_argument("--like", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.serve:
        serve(given.serve, given.workers, given.ns, given.like)
        return
    os.environ["DASK_DISTRIBUTED__ADMIN__LOW_LEVEL_LOG_LENGTH"] = "0"  # as in deploy/dask.yaml
    with TemporaryDirectory() as name:
        model = write_model(folder := Path(name), bands=2)
        write_scene(folder / "full.tif", FULL_SCENE, bands=2)
        if given.scenes:
            show_cpu(folder, model, given.scenes, given.workers, given.ns)
        for scenes in given.sizes:
            client, scheduler = run(folder, model, scenes, given.workers, 0)
            print(f"{scenes:6} scenes: client {client}; scheduler {scheduler}")


if __name__ == "__main__":
    main()
