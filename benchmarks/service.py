"""What a service pays for each day: full zips, an archive with a baseline, and a whole year.

    python -m benchmarks.service DATA [zips] [archive] [year]

`zips` needs 25 GB of temporary space.
"""

import argparse
import shutil
import time
import zipfile
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio

import artex_scale
from artex_scale.simulate import GRID, Simulation, simulate
from benchmarks import sentinel1
from benchmarks.experiments.display import show
from benchmarks.jobs import artex, cost_of, measure
from benchmarks.terrain import write_mountains

ROME_DAY = date(2021, 12, 23)
COLUMNS = ["", "CPU s", "Wall s", "Peak MB", "CPU ÷ the first"]
RECIPE = """
model = '{model}'
scenes = 'downloads'
[read]
baseline = 'downloads'
{reading}
[output]
folder = 'flood'
[mosaic]
by = 'day'
[polygons]
of = 'mosaic'
classes = '{water}'
min_area = 2000
[summarise]
class = '{water}'
"""


def write_pass(ground: Simulation, folder: Path, day: date, side: int, **layout: object) -> Path:
    """The ground as power, repeated to fill a square, under speckle of that day's own."""
    at = np.arange(side) % ground.truth.shape[0]
    power = ground.amplitude[:, at[:, None], at] ** 2
    power *= np.random.default_rng(day.toordinal()).gamma(20, 1 / 20, power.shape)
    folder.mkdir(exist_ok=True, parents=True)
    path, place = folder / f"{day}.tif", {"crs": GRID.crs, "transform": GRID.transform}
    with rasterio.open(
        path, "w", "GTiff", side, side, 2, dtype="float32", tiled=True, **place, **layout
    ) as file:
        file.descriptions, file.units = ("VV", "VH"), ["power"] * 2
        file.write(power.astype("f4"))
    return path


def train_both(ground: Simulation, folder: Path) -> tuple[Path, Path]:
    """Models without and with a baseline."""
    days = (date(2020, 1, 1 + 12 * n) for n in range(3))
    *_, last = (write_pass(ground, folder / "chips", day, len(ground.truth)) for day in days)
    labels = ground.write_polygons(folder / "labels.geojson")
    artex_scale.train(last, labels, folder / "plain.artex")
    artex_scale.train(last, labels, folder / "usual.artex", baseline=last.parent)
    return folder / "plain.artex", folder / "usual.artex"


def later_zip(first: Path, day: date, folder: Path) -> Path:
    """The same product, as if its track had been flown on another day."""
    path = folder / first.name.replace(f"{ROME_DAY:%Y%m%d}", f"{day:%Y%m%d}")
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(shutil.copyfile(first, path), "a") as archive:
        for entry in [e for e in archive.infolist() if not e.filename.endswith(".tiff")]:
            text = archive.read(entry).replace(str(ROME_DAY).encode(), str(day).encode())
            archive.filelist.remove(entry)
            del archive.NameToInfo[entry.filename]
            archive.writestr(entry.filename, text)
    return path


def zips(data: Path, folder: Path) -> None:
    """The flood recipe on full VV+VH zips of one track, over mountains, on two threads."""
    ground = simulate((1024, 1024), bands=2)
    (safe,) = data.glob("products/s1-safe-grd-rome/*.SAFE")
    product = sentinel1.write_zip(safe, sentinel1.digital_numbers(ground.amplitude), folder)
    dem, (plain, usual) = write_mountains(folder / "dem"), train_both(ground, folder)
    measure(plain, product, "--dem", dem, "--bbox=13,42,13.1,42.1", "-o", folder / "compiled.tif")
    costs = {
        name: measure(plain, product, "--dem", choice, "--workers=2", "-o", folder / f"{name}.tif")
        for name, choice in {"The plain zip": "none", "With --dem": dem}.items()
    }
    recipe = RECIPE.format(model=usual, reading=f"dem = '{dem}'", water=ground.legend.names[0])
    (pipeline := folder / "flood.toml").write_text(recipe)
    later_zip(product, ROME_DAY, folder / "downloads")
    for number in (1, 2):
        later_zip(product, ROME_DAY + timedelta(12 * number), folder / "downloads")
        costs["A new day of the recipe"] = cost_of(artex("run", pipeline, "--workers=2"))
    first = costs["The plain zip"].cpu
    show("A full zip", COLUMNS, [[name, *cost, cost.cpu / first] for name, cost in costs.items()])


def archive(folder: Path) -> None:
    """14 deflated dates of 3072², with and without a baseline."""
    ground = simulate((1024, 1024), bands=2)
    (plain, usual), dates = train_both(ground, folder), folder / "dates"
    days = (date(2024, 1, 1) + timedelta(12 * n) for n in range(14))
    *_, last = (write_pass(ground, dates, day, 3072, compress="deflate") for day in days)
    measure(usual, folder / "chips", "--baseline", folder / "chips", "-o", folder / "compiled")
    train = artex("train", last, "--labels", folder / "labels.geojson", "-o", folder / "x.artex")
    jobs = {
        "Mapping": (
            artex("classify", plain, dates, "-o", folder / "plain"),
            artex("classify", usual, dates, "--baseline", dates, "-o", folder / "usual"),
        ),
        "Training": (train, [*train, "--baseline", dates]),
    }
    costs = {name: [cost_of(each).cpu for each in pair] for name, pair in jobs.items()}
    rows = [[name, *pair, pair[1] / pair[0]] for name, pair in costs.items()]
    show("CPU seconds", ["", "Plain", "With --baseline", "Ratio"], rows)


def year(folder: Path, days: int) -> None:
    """A daily service that keeps its last three downloads, beside one that is given them all."""
    ground = simulate((256, 256), bands=2)
    _, model = train_both(ground, folder)
    recipe = RECIPE.format(model=model, reading="", water=ground.legend.names[0])
    recipe = recipe.replace("[output]", "[output]\nstac = true")
    recipe += f"[zonal]\nzones = '{folder / 'labels.geojson'}'"
    for name in ("pruned", "whole"):
        (folder / name).mkdir()
        (folder / name / "flood.toml").write_text(recipe)
    seconds = []
    for number in range(days):
        amplitude = np.roll(ground.amplitude, 8 * (number % 40 > 30), axis=2)  # floods come and go
        seen = Simulation(amplitude, ground.truth, ground.truth < 0, ground.legend)
        path = write_pass(
            seen, folder / "whole/downloads", date(2024, 1, 1) + timedelta(number), 256
        )
        (downloads := folder / "pruned/downloads").mkdir(exist_ok=True)
        shutil.copy(path, downloads)
        for old in sorted(downloads.iterdir())[:-3]:
            old.unlink()
        if number:
            began = time.process_time()
            artex_scale.run(folder / "pruned/flood.toml", workers=1)
            seconds.append(time.process_time() - began)
    artex_scale.run(folder / "whole/flood.toml", workers=1)
    pruned, whole = (contents(folder / name / "flood") for name in ("pruned", "whole"))
    differing = [name for name in pruned | whole if pruned.get(name) != whole.get(name)]
    print(f"\n{len(whole)} maps, summaries and tables, of which these differ: {differing}")
    quarters = [np.median(part) for part in np.array_split(seconds, 4)]
    show("CPU seconds for a day", [f"Quarter {n}" for n in range(1, 5)], [quarters])


def contents(out: Path) -> dict[str, bytes]:
    def pixels(path: Path) -> bytes:
        with rasterio.open(path) as raster:
            return raster.read().tobytes()

    rasters = {
        str(p.relative_to(out)): pixels(p) for p in out.glob("**/[!.]*.tif") if "/." not in str(p)
    }
    return rasters | {"zonal.csv": (out / "zonal.csv").read_bytes()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["zips", "archive", "year"])
    parser.add_argument("--days", type=int, default=365)
    given = parser.parse_args()
    parts = {
        "zips": lambda folder: zips(given.data, folder),
        "archive": archive,
        "year": lambda folder: year(folder, given.days),
    }
    for name in given.parts:
        with TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
