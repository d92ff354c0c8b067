"""An archive from bucket to bucket, on workers that share nothing but a network.

    python -m benchmarks.buckets [busy] [loss] [--side 8192] [--scenes 12] [--threads 1]
    python -m benchmarks.buckets busy --zip DATA --scenes 3

`benchmarks/network.py` says what this needs. Each scene is a pair of compressed COGs, or a
full-size Sentinel-1 zip, and every request is held back for `--delay` seconds. Every map must have
the bytes of a local run's.

`busy`: one core has the S3 server, the scheduler and the command, and each other has a worker.
Busy is the workers' CPU time over the time from the first request for a scene to the command's end.
`loss`: of three workers, one is killed while the first scenes are half made.
"""

import argparse
import math
import os
import subprocess
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import rasterio
import rasterio.shutil

from artex_scale import train
from artex_scale.simulate import simulate
from artex_scale.storage.files import filesystem
from benchmarks import sentinel1
from benchmarks.jobs import cpu_seconds, measure, start, write_model, write_scene
from benchmarks.network import SCHEDULER, Network, enter_namespace
from benchmarks.scaling import FULL_SCENE
from tests.support.cluster import wait_until

MOST_WORKERS = 4


class Sample(NamedTuple):
    """One scene, of which an archive is many copies, and the arguments that classify it."""

    files: list[Path]
    pixels: int
    job: tuple[object, ...]
    #: A small scene that the same model suits.
    chip: Path


def cog_sample(folder: Path, side: int) -> Sample:
    both, files = write_scene(folder / "both.tif", (side, side), bands=2), []
    for band, name in enumerate(("VV", "VH"), 1):
        files.append(folder / f"scene_{name}.tif")
        options = {"compress": "deflate", "level": 1, "predictor": 2, "overviews": "none"}
        rasterio.shutil.copy(f"vrt://{both}?bands={band}", files[-1], "COG", **options)
    both.unlink()
    return Sample(files, side**2, (write_model(folder, bands=2),), folder / "training.tif")


def zip_sample(folder: Path, data: Path) -> Sample:
    simulation, model = simulate((sentinel1.SIDE,) * 2, bands=2), folder / "model.artex"
    safe = next(data.glob("products/s1-safe-grd-rome/*.SAFE"))
    file = sentinel1.write_zip(safe, sentinel1.digital_numbers(simulation.amplitude), folder)
    simulation.write_scene(chip := folder / "chip.tif")
    train(chip, simulation.write_polygons(folder / "labels.geojson"), model, field="class")
    measure(model, chip, "-o", folder / "warm.tif", "--chunk", 512)
    return Sample([file], math.prod(FULL_SCENE), (model, "--dem=none"), chip)


@dataclass
class Archive:
    network: Network
    folder: Path
    sample: Sample
    scenes: int
    threads: int
    cores: list[int]

    def __post_init__(self) -> None:
        self.source, self.maps = map(self.network.bucket, ("scenes", "maps"))
        self.files, _ = filesystem(self.source)
        for path, number in product(self.sample.files, range(self.scenes)):
            self.files.put_file(str(path), f"{self.source}/all/{number}-{path.name}")

    def on_cluster(self, out: str, *scenes: str) -> subprocess.Popen:
        arguments = *scenes, "-o", f"{self.maps}/{out}", "--scheduler", SCHEDULER
        return start(*self.sample.job, *arguments, settings=self.network.far_s3)

    def busy(self) -> None:
        workers = [self.network.add_worker(core, self.threads) for core in self.cores]
        self.warm_up(len(workers))
        earlier, before = len(self.network.requests()), cpu_seconds(*workers)
        command = self.on_cluster("busy", f"{self.source}/all")
        wait_until(lambda: any("/scenes/all/" in r for r in self.network.requests()[earlier:]))
        began = time.monotonic()
        command.wait()
        wall, cpu = time.monotonic() - began, cpu_seconds(*workers) - before
        requests = Counter(map(_kind, self.network.requests()[earlier:]))
        for worker in workers:
            worker.terminate()
            worker.wait()
        print(f"{len(workers)} worker(s) of {self.threads} thread(s), each on one core:")
        busy, cost = cpu / wall / len(workers), 1e9 * cpu / self.pixels
        print(f"  {busy:.0%} busy for {wall:.1f} s, at {cost:.0f} ns of CPU a pixel")
        print("  requests a scene:", *(f"{n / self.scenes:.0f} {k}," for k, n in requests.items()))
        self.check("busy", command.returncode)

    def warm_up(self, workers: int) -> None:
        """So that importing libraries and loading kernels do not pass for work."""
        for number in range(4 * workers * self.threads):
            self.files.put_file(str(self.sample.chip), f"{self.source}/warm/{number}.tif")
        if self.on_cluster("warm", f"{self.source}/warm").wait():
            raise SystemExit("The workers could not map a chip.")

    def loss(self) -> None:
        workers = [self.network.add_worker(core, 1) for core in (self.cores * 3)[:3]]
        command = self.on_cluster("loss", f"{self.source}/all")
        wait_until(lambda: len(self.files.find(f"{self.maps}/loss")) >= 6)
        workers[0].kill()
        self.check("loss", command.wait())
        for worker in workers:
            worker.kill()
        print("With one of three workers killed, the run ended with the same bytes.")

    def check(self, out: str, status: int) -> None:
        if status:
            raise SystemExit(f"The run `{out}` ended with status {status}.")
        paths = self.files.find(f"{self.maps}/{out}")
        made = {path.rpartition("/")[2]: self.files.cat_file(path) for path in paths}
        if made != self.expected:
            raise SystemExit(f"The run `{out}` differs from a local run: {sorted(made)}")

    @cached_property
    def expected(self) -> dict[str, bytes]:
        """What one thread writes to a disk, from the same scenes with no delay."""
        out = self.folder / "local"
        cost = measure(*self.sample.job, f"{self.source}/all", "-o", out, "--workers=1")
        print(f"  A local run with no delay takes {1e9 * cost.cpu / self.pixels:.0f} ns/px.")
        return {path.name: path.read_bytes() for path in out.iterdir()}

    @property
    def pixels(self) -> int:
        return self.scenes * self.sample.pixels


def _kind(request: str) -> str:
    method, path = request.split()
    return f"{'LIST' if 'prefix=' in path else method} {path.split('/')[1].partition('?')[0]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["busy", "loss"])
    parser.add_argument("--side", type=int, default=8192)
    parser.add_argument("--scenes", type=int, default=12, help="for each worker")
    parser.add_argument("--threads", type=int, default=1, help="of each worker")
    parser.add_argument("--delay", type=float, default=0.05)
    parser.add_argument("--zip", dest="data", type=Path, help="the folder of public data")
    given = parser.parse_args()
    enter_namespace()
    hub, *cores = sorted(os.sched_getaffinity(0))[: MOST_WORKERS + 1]
    os.sched_setaffinity(0, {hub})
    with TemporaryDirectory() as name, ExitStack() as stack:
        network = Network(folder := Path(name), stack)
        stack.enter_context(network.delay(given.delay))
        sample = zip_sample(folder, given.data) if given.data else cog_sample(folder, given.side)
        archive = Archive(network, folder, sample, given.scenes * len(cores), given.threads, cores)
        for part in given.parts:
            getattr(archive, part)()


if __name__ == "__main__":
    main()
