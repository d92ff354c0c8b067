"""A full-size Sentinel-1 zip to COG, against the same pixels as a plain GeoTIFF.

    python -m benchmarks.sentinel1 --data FOLDER

The product has real annotation and simulated VV and VH pixels. It needs 9 GB of temporary space.
The GeoTIFF is timed again without the search for untagged fill, which a zip does not need.
"""

import argparse
import zipfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio

from artex_scale.core.window import Window
from artex_scale.read import SceneOptions, open_scene
from artex_scale.simulate import simulate
from benchmarks.jobs import artex, cost_of, measure

SIDE = 1024
UNCORRECTED = SceneOptions(dem="none")
GAIN, NOISE = 600, 1200  # typical of the annotation, in digital numbers and their squares


def digital_numbers(amplitude: np.ndarray) -> np.ndarray:
    return np.sqrt((amplitude * GAIN) ** 2 + NOISE).round().astype("u2")


def write_zip(safe: Path, numbers: np.ndarray, folder: Path) -> Path:
    """The product as ESA ships it: uncompressed strips of one row, in a deflated zip."""
    height, width = open_scene(safe, UNCORRECTED).shape
    tiff, path = folder / "measurement.tiff", folder / f"{safe.stem}.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.write(safe / "manifest.safe", f"{safe.name}/manifest.safe")
        for band, plane in zip(["-vv-", "-vh-"], numbers, strict=True):
            # Rows that repeated within deflate's 32 kB would inflate faster than real ones.
            shifts = np.random.default_rng(0).permutation(SIDE)[: -(-width // SIDE)]
            stripe = np.hstack([np.roll(plane, shift, axis=0) for shift in shifts])[:, :width]
            with rasterio.open(tiff, "w", "GTiff", width, height, 1, dtype="uint16") as raster:
                for top in range(0, height, SIDE):
                    rows = stripe[: height - top]
                    raster.write(rows, 1, window=((top, top + len(rows)), (0, width)))
            for file in sorted(safe.glob("*/**/*-vv-*")):
                name = file.relative_to(safe.parent).as_posix().replace("-vv-", band)
                archive.write(tiff if file.suffix == ".tiff" else file, name)
    tiff.unlink()
    return path


def write_plain(source: Path, path: Path) -> Path:
    """The calibrated pixels as an uncompressed, tiled GeoTIFF: the cheapest form to read."""
    scene = open_scene(source, UNCORRECTED)
    height, width = scene.shape
    profile = scene.georef.profile() | {"tiled": True, "interleave": "band", "dtype": "float32"}
    with rasterio.open(path, "w", "GTiff", width, height, len(scene.bands), **profile) as raster:
        raster.descriptions, raster.units = scene.bands, ["amplitude"] * len(scene.bands)
        for top in range(0, height, 256):
            rows = Window(top, 0, min(top + 256, height), width)
            raster.write(scene.read_date(rows), window=((top, rows.bottom), (0, width)))
    return path


def prepare(data: Path, folder: Path) -> None:
    simulation = simulate((SIDE, SIDE), bands=2)
    safe = next(data.glob("products/s1-safe-grd-rome/*.SAFE"))
    write_plain(
        write_zip(safe, digital_numbers(simulation.amplitude), folder), folder / "plain.tif"
    )
    simulation.write_scene(folder / "chip.tif")
    simulation.write_polygons(folder / "labels.geojson")


def checksum(path: Path) -> int:
    with rasterio.open(path) as raster:
        return raster.checksum(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        # In a process of its own, whose memory and temporary files end with it.
        with ProcessPoolExecutor(1, get_context("spawn")) as other:
            other.submit(prepare, data, folder).result()
        model, product = folder / "model.artex", next(folder.glob("*.zip"))
        cost_of(
            artex("train", folder / "chip.tif", "--labels", folder / "labels.geojson", "-o", model)
        )
        classify = partial(measure, model, "--dem=none", "--workers=2")
        plain, box = folder / "plain.tif", "--bbox=15.2,42.2,15.6,42.5"
        sources = {"zip": [product], "GeoTIFF": [plain], "no fill search": [plain, "--nodata=none"]}
        runs = {}
        for name, source in sources.items():
            classify(*source, box, "-o", folder / f"{name}.warm.tif")
            runs[name] = classify(*source, "-o", folder / f"{name}.map.tif")
        same = len({checksum(folder / f"{name}.map.tif") for name in runs}) == 1
    for name, cost in runs.items():
        cpu, wall, memory = np.divide(runs["zip"], cost)
        print(f"{name:15}{cost}; the zip takes {cpu:.2f}, {wall:.2f} and {memory:.2f} times that")
    print("The maps are the same." if same else "The maps DIFFER.")


if __name__ == "__main__":
    main()
