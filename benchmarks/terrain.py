"""Terrain correction: its positions, its agreement with sarsen, its maps of hills, and its cost.

    python -m benchmarks.terrain DATA [grids] [sarsen] [hills] [--sarsen-python PYTHON]

`sarsen` needs that package, in this Python or in another.
"""

import argparse
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio
from affine import Affine
from rasterio.crs import CRS
from rasterio.warp import Resampling, reproject
from scipy import ndimage

import artex_scale as artex
from artex_scale.geo.georef import AffineGrid, georef_of
from artex_scale.geo.grid import Grid
from artex_scale.read import SceneOptions, open_scene
from artex_scale.read.formats.containers import ProductFile, members_of
from artex_scale.read.sentinel1.annotation import read_geometry, read_swath
from benchmarks.experiments.display import show
from benchmarks.jobs import cost_of
from tests.support import terrain as made
from tests.support.scenes import write

UTM = "EPSG:32633"
ROME = 289_500, 4_657_500  # the north-west corner of a square inside the public DEM of Rome
HILLS = made.hills(350, 5200, 500)  # 700 m high, with slopes up to 23°
SARSEN = """
import sys, sarsen
safe, dem, flattening, output = sys.argv[1:]
product = sarsen.Sentinel1SarProduct(safe, measurement_group="IW/VV")
sarsen.terrain_correction(product, dem, output, None, flattening)
"""


def grids(data: Path) -> None:
    """Every real annotation's geolocation grid against the positions from its orbit."""
    members = [ProductFile.at(str(path)) for path in data.glob("products/*/*/annotation/*.xml")]
    for path in data.glob("products/s1-pyrosar/*.zip"):
        members += [m for name, m in members_of(str(path)).items() if "annotation/s1" in name]
    rows = set()
    for member in members:
        geometry, swath = read_geometry(member), read_swath(member)
        lines, pixels, *place = np.array(geometry.georef.points).T
        line, pixel = swath.to_image(*place)
        figures = abs(line + 0.5 - lines).max(), abs(pixel + 0.5 - pixels).max(), swath.line_offset
        rows.add((f"{geometry.time:%Y-%m-%d} {geometry.mode}", *(f"{f:.3f}" for f in figures)))
    show("Geolocation grids", ["Product", "Worst line", "Worst pixel", "Offset"], sorted(rows))


def textured_rome(data: Path, folder: Path) -> Path:
    """The real annotation, over a texture that shows shifts and is far above the noise."""
    (safe,) = data.glob("products/s1-safe-grd-rome/*.SAFE")
    copy = shutil.copytree(safe, folder / safe.name, copy_function=shutil.copyfile)
    (tiff,) = copy.glob("measurement/*")
    noise = np.random.default_rng(0).normal(size=(1024, 1024))
    texture = ndimage.gaussian_filter(noise, 2.5, mode="wrap")
    numbers = (1500 * 10 ** (texture / texture.std() / 10)).astype("u2")
    with rasterio.open(tiff) as blank:
        height, width = blank.shape
    stripe = np.tile(numbers, -(-width // 1024))[:, :width]
    with rasterio.open(tiff, "w", "GTiff", width, height, 1, dtype="uint16") as raster:
        for top in range(0, height, 1024):
            rows = stripe[: height - top]
            raster.write(rows, 1, window=((top, top + len(rows)), (0, width)))
    return copy


def rome_heights(data: Path, grid: AffineGrid, side: int) -> np.ndarray:
    heights = np.empty((side, side), "f4")
    with rasterio.open(data / "products/s1-safe-grd-rome/Rome-30m-DEM.tif") as raster:
        above_ellipsoid = raster.read(1).astype("f4") + 48.5
        source = {"src_transform": raster.transform, "src_crs": "EPSG:4326"}
    target = {"dst_transform": grid.transform, "dst_crs": UTM}
    return reproject(above_ellipsoid, heights, resampling=Resampling.cubic, **source, **target)[0]


def shifts(first: np.ndarray, second: np.ndarray, side: int) -> np.ndarray:
    """The pixels by which one smooth image is moved from another, in each square of `side`."""
    gradients, found = np.gradient((first + second) / 2), []
    for top, left in np.ndindex(*(np.array(first.shape) // side)):
        part = np.s_[top * side : (top + 1) * side, left * side : (left + 1) * side]
        table = np.column_stack([each[part].ravel() for each in (*gradients, first - second)])
        table = table[np.isfinite(table).all(axis=1)]
        found.append(np.linalg.lstsq(table[:, :2], table[:, 2])[0])
    return np.hypot(*np.transpose(found))


def inner_band(path: Path) -> np.ndarray:
    """Without a rim, where sarsen lacks the area from beyond its DEM."""
    with rasterio.open(path) as raster:
        north_up = raster.read(1)[:: -1 if raster.transform.e > 0 else 1]
    return north_up[30:-30, 30:-30].astype(float)


def sarsen(data: Path, folder: Path, python: str) -> None:
    """Both take one polarisation from the product to a GeoTIFF, on one grid of 10 m.

    sarsen's more accurate flattening is compared with, and its faster one is timed.
    """
    product = textured_rome(data, folder)
    grid = AffineGrid(Affine(10, 0, ROME[0], 0, -10, ROME[1]), CRS.from_string(f"{UTM}+4979"))

    def hills(side: int) -> np.ndarray:
        return HILLS(*np.meshgrid(*[np.arange(side) * 10.0] * 2)).astype("f4")

    def both(heights: np.ndarray, flattening: str) -> tuple[list[Path], list[float]]:
        dem, metres = write(folder / "dem.tif", heights, grid, tiled=True), 10 * len(heights)
        box = f"--bbox={ROME[0]},{ROME[1] - metres},{ROME[0] + metres},{ROME[1]},{UTM}"
        paths = [folder / "artex.tif", folder / "sarsen.tif"]
        commands = (
            [sys.executable, "-m", "artex_scale", "ingest", product, "--dem", dem, box, "-o"],
            [python, "-c", SARSEN, product, dem, flattening],
        )
        return paths, [cost_of([*c, path]).cpu for c, path in zip(commands, paths, strict=True)]

    rows = []
    for name, heights in {"Rome": rome_heights(data, grid, 700), "Hills": hills(700)}.items():
        powers = [inner_band(path) for path in both(heights, "gamma_bilinear")[0]]
        means = [ndimage.convolve(power, np.full((5, 5), 1 / 25)) for power in powers]
        moved, error = shifts(*np.log(powers), 128), 10 * np.log10(means[0] / means[1])
        figures = moved.mean(), moved.max(), np.sqrt(np.nanmean(error**2)), np.nanmean(error)
        rows.append([name, *(f"{figure:.3f}" for figure in figures)])
    show("Against sarsen", ["Terrain", "Mean shift, px", "Worst", "RMS, dB", "Mean, dB"], rows)

    costs = [[side**2, *both(hills(side), "gamma_nearest")[1]] for side in (512, 2560)]
    show("CPU seconds", ["Pixels", "artex", "sarsen", "Ratio"], [[*c, c[2] / c[1]] for c in costs])
    pixels, ours, theirs = np.diff(costs, axis=0)[0]
    print(f"\nEach further pixel takes {ours / pixels * 1e9:.0f} CPU ns", end=" ")
    print(f"against sarsen's {theirs / pixels * 1e9:.0f}: {theirs / ours:.0f} times as fast.")


def hills(folder: Path) -> None:
    """Models of the same fields on flat ground and on hills, each tried on other passes."""
    site, box = made.Site(), "497900,4646100,503700,4651900,EPSG:32633"
    grounds = {"flat": made.level(500), "hills": HILLS}
    dems = {
        name: made.write_dem(folder / f"{name}.tif", ground, reach=8000)
        for name, ground in grounds.items()
    }

    def product(ground: str, heading: float, seed: int) -> Path:
        overpass = made.Pass(site, heading, (760, 860), height=500)
        simulating = {"seed": seed, "facets": 2, "reach": 600}
        return made.write_fields(folder / str(seed), overpass, grounds[ground], **simulating)

    def error(model: Path, scene: Path, dem: Path) -> float:
        artex.classify(model, scene, folder / "map.tif", dem=dem, bbox=box)
        with rasterio.open(folder / "map.tif") as raster:
            grid, classes = Grid(raster.shape, georef_of(raster)), raster.read(1)
        return 100 * np.mean(classes != made.field_classes(*site.pixel_centres(grid)))

    headings, rows, seeds = (made.DESCENDING, made.ASCENDING), [], iter(range(99))
    for ground, dem in dems.items():
        training, *tests = (product(ground, h, next(seeds)) for h in (headings[0], *headings))
        scenes = [open_scene(each, SceneOptions(dem=dem, bbox=box)) for each in tests]
        grid = scenes[0].grid[scenes[0].area]
        codes = made.field_classes(*site.pixel_centres(grid)).astype("u1")
        truth = write(folder / "truth.tif", codes, grid.georef, nodata=0)
        artex.train(training, truth, folder / f"{ground}.artex", dem=dem, bbox=box)
        for name in dict.fromkeys([ground, "flat"]):
            model = folder / f"{name}.artex"
            rows.append([ground, name, *(f"{error(model, each, dem):.2f}" for each in tests)])
    show("Wrong pixels, in %", ["Ground", "Trained on", "Descending", "Ascending"], rows)
    passes = [ndimage.gaussian_filter(np.log(s.read_date(s.area)[0]), 2) for s in scenes]
    print(f"\nOn the hills, the two passes lie {shifts(*passes, 290).max():.2f} px apart at most.")


def write_mountains(folder: Path) -> str:
    """Tiles like the Copernicus DEM's under all of the Rome product, with 2,500 m of relief."""
    random, along = np.random.default_rng(0), np.arange(3600) / 3600
    scales = 1.6 ** np.arange(11)[:, None]
    rates = 2 * np.pi * scales * random.uniform((2.1, 2.8), (3.9, 5.2), (11, 2))
    for west, south in np.ndindex(5, 3):
        west, south = west + 11, south + 40
        rows = 700 / scales**1.1 * np.sin(rates[:, :1] * (south + 1 - along) + scales)
        heights = 1300 + rows.T @ np.sin(rates[:, 1:] * (west + along) - scales)
        place = Affine(1 / 3600, 0, west - 0.5 / 3600, 0, -1 / 3600, south + 1 + 0.5 / 3600)
        layout = {"blockxsize": 1024, "blockysize": 1024, "compress": "deflate", "predictor": 3}
        grid, path = AffineGrid(place, CRS.from_epsg(4326)), folder / f"{south}-{west}.tif"
        write(path, heights.astype("f4"), grid, tiled=True, zlevel=1, **layout)
    return f"{folder}=geoid"  # or it is refused, since Rome has no such mountains


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["grids", "sarsen", "hills"])
    parser.add_argument("--sarsen-python", default=sys.executable)
    given = parser.parse_args()
    parts = {
        "grids": lambda _: grids(given.data),
        "sarsen": lambda folder: sarsen(given.data, folder, given.sarsen_python),
        "hills": hills,
    }
    for name in given.parts:
        with TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
