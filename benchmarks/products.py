"""CPU time and peak memory of warping, mosaicking and tracing, at two sizes of map.

python -m benchmarks.products
"""

import argparse
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import artex_scale as artex
from artex_scale.compute.scheduler import open_scheduler
from artex_scale.core.stage import Output
from artex_scale.geo.georef import ControlPoint, ControlPoints
from artex_scale.geo.grid import Grid
from artex_scale.jobs.archive import write_periods
from artex_scale.jobs.periods import Joiner, Periods
from artex_scale.simulate import LEGEND, simulate
from artex_scale.write import blocks
from artex_scale.write.cog import write_cog
from artex_scale.write.ledger import Ledger

TILE = 1024
OUTPUTS = {
    Output("classes", ("classes",), LEGEND.dtype, LEGEND.nodata, legend=LEGEND): "tif",
    Output("confidence", ("confidence",), np.dtype("u1"), 255, 1 / 250): "confidence.tif",
}
RECORD = {"format": 3, "command": "classify", "fingerprint": "", "made_of": {}}


def write_maps(folder: Path, side: int) -> None:
    """Two maps that overlap by half, turned like a GRD and with its 210 control points."""
    truth = simulate((TILE, TILE)).truth[None]
    layers = [truth, np.random.default_rng(0).integers(200, 250, truth.shape, "u1")]
    for name, shift in [("a", 0), ("b", side / 2)]:
        points = tuple(
            ControlPoint(
                row, col, 15 + 1.2e-4 * (col + shift) - 2e-5 * row, 42 - 9e-5 * row - 1.5e-5 * col
            )
            for row in np.linspace(0, side, 10)
            for col in np.linspace(0, side, 21)
        )
        grid = Grid((side, side), ControlPoints(points))
        shapes = blocks.level_shapes(grid.shape, overviews=True)
        for (output, suffix), layer in zip(OUTPUTS.items(), layers, strict=True):
            tiles = grid.window.tiles(TILE)
            pieces = [piece for tile in tiles for piece in blocks.cut(layer, tile, output, shapes)]
            write_cog(
                folder / f"{name}.{suffix}", blocks.join(pieces, output), output, grid, RECORD
            )


def join(folder: Path, names: str) -> int:
    for name in names:
        for suffix in OUTPUTS.values():
            (folder / names).mkdir(exist_ok=True)
            (folder / names / f"{name}.{suffix}").hardlink_to(folder / f"{name}.{suffix}")
    with open_scheduler(2) as scheduler:
        scenes, out = Ledger(f"{folder}/{names}"), f"{folder}/{names}-joined.tif"
        joiner = Joiner(scenes, out, Periods(resolution=10), "", ("confidence",), scheduler)
        (made,) = write_periods(joiner, names)
    if made.error:
        raise SystemExit(made.error)
    return len(names)


def warp(folder: Path) -> int:
    return join(folder, "a")


def mosaic(folder: Path) -> int:
    return join(folder, "ab")


def polygons(folder: Path) -> int:
    artex.polygons(folder / "a.tif", folder / "a.gpkg")
    return 1


def measure(step, folder: Path) -> tuple[float, float]:
    """CPU seconds for each map, and this process's peak megabytes."""
    began = time.process_time()
    maps = step(folder)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return (time.process_time() - began) / maps, peak / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiles", type=int, nargs="+", default=[5, 16], help="a map's side")
    print(f"{'Step':<10}{'Mpx':>6}{'ns/px':>8}{'MB':>6}")
    for side in (TILE * tiles for tiles in parser.parse_args().tiles):
        with TemporaryDirectory() as folder:
            write_maps(Path(folder), side)
            for step in (warp, mosaic, polygons):
                with ProcessPoolExecutor(1, get_context("spawn")) as process:
                    seconds, peak = process.submit(measure, step, Path(folder)).result()
                megapixels = side * side / 1e6
                cost = 1e3 * seconds / megapixels
                print(f"{step.__name__:<10}{megapixels:>6.0f}{cost:>8.0f}{peak:>6.0f}")


if __name__ == "__main__":
    main()
