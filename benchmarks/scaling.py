"""How `artex classify` scales with threads, processes, the size of a scene and their number.

    python -m benchmarks.scaling [threads] [memory] [archive]

Each part takes a minute or two on two cores. `threads` and `memory` need 2 GB of temporary space.
"""

import argparse
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.jobs import cpu_seconds, measure, two_workers, write_model, write_scene

FULL_SCENE = (16_705, 26_102)


def threads(folder: Path) -> None:
    model = write_model(folder, bands=2)
    full = write_scene(folder / "full.tif", FULL_SCENE, bands=2)
    one, two = (measure(model, full, "-o", folder / f"{n}.tif", "--workers", n) for n in (1, 2))
    print(f"A full scene, one thread   {one}")
    print(f"  two threads              {two}  {one.wall / two.wall:.2f} times as fast")
    with two_workers(folder / "cluster") as cluster:
        before, where = cpu_seconds(*cluster.processes), ("--scheduler", cluster.address)
        client = measure(model, full, "-o", folder / "cluster.tif", *where)
        cost = client._replace(cpu=client.cpu + cpu_seconds(*cluster.processes) - before)
    more = f"{cost.cpu / two.cpu - 1:+.0%} CPU, {cost.wall / two.wall - 1:+.0%} wall"
    print(f"  two worker processes     {cost}  {more}")
    full.unlink()

    several = [
        write_scene(folder / "several" / f"{n}.tif", (6000, 6000), bands=2) for n in range(8)
    ]
    one, two = (measure(model, *several, "-o", folder / f"by-{n}", "--workers", n) for n in (1, 2))
    print(f"Eight scenes, one thread   {one}")
    print(f"  two threads              {two}  {one.wall / two.wall:.2f} times as fast")


def memory(folder: Path) -> None:
    model = write_model(folder, bands=2)
    for tiled in (True, False):
        for shape in (5000, 5000), (10_000, 25_000), FULL_SCENE:
            scene = write_scene(folder / "scene.tif", shape, bands=2, tiled=tiled)
            cost = measure(model, scene, "-o", folder / "map.tif", "--workers", 2)
            pixels, layout = shape[0] * shape[1], "tiled" if tiled else "striped"
            print(f"{pixels / 1e6:3.0f} Mpx {layout:7} {cost}  {1e9 * cost.cpu / pixels:.0f} ns/px")


def archive(folder: Path) -> None:
    model, chip = write_model(folder), write_scene(folder / "chip.tif", (512, 512))
    print(f"One chip of 512 × 512       {measure(model, chip, '-o', folder / 'map.tif')}")
    for count in (100, 1000):
        scenes = folder / f"{count}-scenes"
        scenes.mkdir()
        for number in range(count):
            shutil.copy(chip, scenes / f"{number}.tif")
        job = model, scenes, "-o", folder / f"{count}-maps", "--workers", 2
        print(f"{count:4} chips on two threads   {measure(*job)}")
        print(f"     again, all finished    {measure(*job)}")
        with two_workers(folder / f"{count}-cluster") as cluster:
            before, where = cpu_seconds(cluster.scheduler), ("--scheduler", cluster.address)
            client = measure(model, scenes, "-o", folder / f"{count}-cluster-maps", *where)
            cpu = cpu_seconds(cluster.scheduler) - before
            megabytes = psutil.Process(cluster.scheduler.pid).memory_info().rss / 1e6
        print(
            f"     on a cluster: client   {client}; scheduler {cpu:.2f} s CPU, {megabytes:.0f} MB"
        )
        shutil.rmtree(scenes)

    # Small tiles, so that the scheduler is busy and its idling counts for little.
    scene, tiles = write_scene(folder / "scene.tif", (2560, 2560)), (2560 // 64) ** 2
    with two_workers(folder / "cluster") as cluster:
        before, where = cpu_seconds(cluster.scheduler), ("--scheduler", cluster.address)
        client = measure(model, scene, "-o", folder / "map.tif", "--chunk", 64, *where)
        scheduler = cpu_seconds(cluster.scheduler) - before
    print(f"A tile costs the scheduler {1e3 * scheduler / tiles:.1f} ms of CPU,", end=" ")
    print(f"and the client {1e3 * client.cpu / tiles:.1f} ms with its start-up.")


def main() -> None:
    parts = {part.__name__: part for part in (threads, memory, archive)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    for name in parser.parse_args().parts:
        with TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
