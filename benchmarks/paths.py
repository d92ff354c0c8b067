"""Every command and Python function, on inputs of two sizes that are ten times apart.

    python -m benchmarks.paths [--data DATA] [--megapixels 100] [--only PATTERN]

The pixels are Sentinel-1 chips of floods from DATA, or else simulated, repeated as often as it
takes. Each figure is that of a whole process. It needs 6 GB of temporary space.
"""

import argparse
import re
import shutil
import sys
import uuid
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio
import shapely
from affine import Affine

from artex_scale.core import jit
from artex_scale.core.legend import Legend
from artex_scale.simulate import GRID, Simulation, simulate
from artex_scale.storage import ogr
from benchmarks.experiments.display import show
from benchmarks.jobs import Cost, artex, cost_of
from benchmarks.tasks import Task, read, write

SIDE = 1024
DATES = 10
LIBRARIES = "import click, dask, numba, numpy, rasterio"
#: What the command does for itself, since it has its process to itself.
TUNING = "import gc, sys; gc.disable(); sys.modules['boto3'] = None; {}; gc.freeze()"

Command = list[object]


def flood_chips(data: Path) -> Simulation:
    task = Task.load(data, "floods")
    scenes, labels = zip(*task.test, strict=True)
    amplitude, truth = (
        np.block([chips[:2], chips[2:]])
        for chips in (list(map(task.amplitudes, scenes)), list(map(read, labels)))
    )
    return Simulation(amplitude, truth[0], truth[0] < 0, Legend.of({1: "land", 2: "water"}))


def python(code: str, *arguments: object) -> Command:
    start = "import artex_scale as artex, sys; given = sys.argv[1:]"
    return [sys.executable, "-c", f"{start}\n{code}", *arguments]


@dataclass
class Inputs:
    """Files that each hold about so many `pixels` in all. They are made when first asked for."""

    ground: Simulation
    model: Path
    folder: Path
    pixels: int

    def new(self, suffix: str = "") -> Path:
        (self.folder / "new").mkdir(exist_ok=True)
        return self.folder / "new" / f"x{uuid.uuid4().hex}{suffix}"

    def _shape(self, parts: int = 1) -> tuple[int, int]:
        height = round((0.75 * self.pixels / parts) ** 0.5)
        return height, self.pixels // parts // height

    def _scene(
        self, name: str, shape: tuple[int, int], corner: tuple[int, int] = (0, 0), roll: int = 0
    ) -> Path:
        (height, width), path = shape, self.folder / name
        power = np.roll(self.ground.amplitude**2, (roll - corner[0], roll - corner[1]), (1, 2))
        stripe = power[:, :, np.arange(width) % SIDE]
        place = {"crs": GRID.crs, "transform": GRID.transform * Affine.translation(*corner[::-1])}
        path.parent.mkdir(exist_ok=True)
        with rasterio.open(
            path, "w", "GTiff", width, height, 2, dtype="float32", tiled=True, **place
        ) as file:
            file.descriptions, file.units = ("VV", "VH"), ["power"] * 2
            for top in range(0, height, SIDE):
                rows = stripe[:, : height - top]
                file.write(rows, window=((top, top + rows.shape[1]), (0, width)))
        return path

    def _made(self, name: str, *arguments: object) -> Path:
        cost_of(artex(*arguments, "-o", self.folder / name))
        return self.folder / name

    @cached_property
    def scene(self) -> Path:
        return self._scene("scene.tif", self._shape())

    @cached_property
    def store(self) -> Path:
        return self._made("scene.zarr", "ingest", self.scene)

    @cached_property
    def frames(self) -> Path:
        """Four scenes of one day, which overlap by a tenth."""
        shape = self._shape(4)
        for number, place in enumerate(np.ndindex(2, 2)):
            corner = np.multiply(place, shape) * 9 // 10
            path = self._scene(f"frames/{number}_20240501.tif", shape, tuple(corner))
        return path.parent

    @cached_property
    def dates(self) -> Path:
        for number in range(DATES):
            day = date(2024, 5, 1) + timedelta(12 * number)
            path = self._scene(f"dates/{day}.tif", self._shape(DATES), roll=3 * number)
        return path.parent

    @cached_property
    def years(self) -> Path:
        """More dates of one small place, where `dates` has as many of a larger one."""
        for number in range(self.pixels // 512**2):
            day = date(2015, 1, 1) + timedelta(6 * number)
            path = self._scene(f"years/{day}.tif", (512, 512), roll=number % 3)
        return path.parent

    @cached_property
    def chips(self) -> Path:
        for number in range(self.pixels // 512**2):
            path = self._scene(f"chips/{number}.tif", (512, 512), (0, 512 * (number % 2)))
        return path.parent

    @cached_property
    def truth(self) -> Path:
        rows, columns = (np.arange(length) % SIDE for length in self._shape())
        codes = self.ground.truth[None, rows[:, None], columns]
        options = {"nodata": 0, "tiled": True, "compress": "deflate"}
        return write(self.folder / "truth.tif", codes, like=self.scene, **options)

    @cached_property
    def labels(self) -> Path:
        return self.ground.write_polygons(self.folder / "labels.geojson")

    @cached_property
    def parcels(self) -> Path:
        """Discs with the class at their middle: one for each 10,000 pixels."""
        random, count = np.random.default_rng(0), self.pixels // 10_000
        rows, columns = (random.integers(0, length, count) for length in self._shape(DATES))
        codes = self.ground.truth[rows % SIDE, columns % SIDE].clip(1)
        discs = shapely.buffer(shapely.points(*GRID.to_world(columns, rows)), 40, quad_segs=2)
        path = self.folder / "parcels.gpkg"
        ogr.write_layer(path, [(discs, {"code": codes})], layer="parcels", crs=GRID.crs)
        return path

    @cached_property
    def map(self) -> Path:
        return self._made("map.tif", "classify", self.model, self.scene, "--confidence")

    @cached_property
    def maps(self) -> Path:
        return self._made("maps", "classify", self.model, self.dates, "--confidence")

    @cached_property
    def series_model(self) -> Path:
        return self._made("series.artex", "train", self.dates, "--series", "--labels", self.labels)

    @cached_property
    def samples(self) -> Path:
        """Decibels and classes: a row for each 100 pixels."""
        decibels = 20 * np.log10(self.ground.amplitude.clip(1e-4))
        table = np.vstack([decibels, self.ground.truth[None]]).reshape(3, -1).T
        usable = table[np.isfinite(table).all(axis=1)]
        np.save(self.folder / "x.npy", np.random.default_rng(0).choice(usable, self.pixels // 100))
        return self.folder / "x.npy"

    def classify(self, *options: object, scene: Path | None = None, to: str = ".tif") -> Command:
        return artex("classify", self.model, scene or self.scene, *options, "-o", self.new(to))

    def flood(self, scenes: Path, *options: object) -> Command:
        return artex("classify", "water", scenes, "--baseline", scenes, *options, "-o", self.new())

    def train(self, scene: Path, labels: Path, *options: object) -> Command:
        return artex("train", scene, "--labels", labels, *options, "-o", self.new(".artex"))

    def pipeline(self, scenes: Path, sections: str, out: Path | None = None) -> Command:
        sources = f"model = '{self.model}'\nscenes = '{scenes}'"
        output = f"[output]\nfolder = '{out or self.new()}'"
        (path := self.new(".toml")).write_text(f"{sources}\n{output}\n{sections}")
        return artex("run", path)

    def step(self, scenes: Path, section: str) -> Command:
        """One step of a pipeline whose maps are made already."""
        if not (out := self.folder / f"maps-{zlib.crc32(section.encode())}").exists():
            cost_of(self.pipeline(scenes, section, out))
        for earlier in (*out.glob("mosaic.tif"), *out.glob("mosaic/*"), *out.glob("polygons/*")):
            earlier.unlink()
        return self.pipeline(scenes, section, out)


_FROM_DASK = "import xarray; artex.classify(given[0], xarray.open_zarr(given[1])).compute()"
_LABEL = "artex.label(*given, wait=False, no_browser=True, port=0).close()"
_SAMPLES = "import numpy; table = numpy.load(given[0]); x, y = table[:, :2], table[:, 2]\n"
_EVERYTHING = "stac = true\nreport = true\n[mosaic]\nby = 'month'\n[polygons]\nof = 'mosaic'"

JOBS: dict[str, Callable[[Inputs], Command]] = {
    "classify": lambda i: i.classify(),
    "classify from Zarr": lambda i: i.classify(scene=i.store),
    "classify in Python": lambda i: python("artex.classify(*given)", i.model, i.scene, i.new()),
    "classify lazily": lambda i: python("artex.classify(*given).compute()", i.model, i.scene),
    "classify a Dask array": lambda i: python(_FROM_DASK, i.model, i.store),
    "classify to Zarr": lambda i: i.classify(to=".zarr"),
    "classify, all outputs": lambda i: i.classify("--confidence", "--probabilities", "--novelty"),
    "classify --crs": lambda i: i.classify("--crs", "EPSG:3035"),
    "classify --min-area of 0.5 ha": lambda i: i.classify("--min-area", 5000),
    "classify --min-area of 25 ha": lambda i: i.classify("--min-area", 250_000),
    "classify --report": lambda i: i.classify("--report", i.new(".html")),
    "classify chips of 512²": lambda i: i.classify(scene=i.chips, to=""),
    "classify a series": lambda i: artex("classify", i.series_model, i.dates, "-o", i.new(".tif")),
    "classify water": lambda i: artex("classify", "water", i.scene, "-o", i.new(".tif")),
    "classify water lazily": lambda i: python("artex.classify('water', *given).compute()", i.scene),
    "classify water --baseline": lambda i: i.flood(i.dates),
    "the same, on more dates": lambda i: i.flood(i.years),
    "classify --by day, on more dates": lambda i: i.classify("--by=day", scene=i.years, to=""),
    "the same, into a store": lambda i: i.classify("--by=day", scene=i.years, to=".zarr"),
    "changes": lambda i: artex("changes", i.dates, "-o", i.new(".tif")),
    "changes, on more dates": lambda i: artex("changes", i.years, "-o", i.new(".tif")),
    "changes in Python": lambda i: python("artex.changes(*given)", i.dates, i.new(".tif")),
    "warp alone": lambda i: i.step(i.scene, "[mosaic]\ncrs = 'EPSG:3035'"),
    "mosaic alone": lambda i: i.step(i.frames, "[mosaic]"),
    "vote of dates alone": lambda i: i.step(i.dates, "[mosaic]\nby = 'all'"),
    "polygons alone": lambda i: i.step(i.scene, "[polygons]"),
    "polygons": lambda i: artex("polygons", i.map, "-o", i.new(".gpkg")),
    "polygons --min-area": lambda i: artex(
        "polygons", i.map, "--min-area", 5000, "-o", i.new(".gpkg")
    ),
    "sample": lambda i: artex("sample", i.map, "-o", i.new(".gpkg")),
    "sample in Python": lambda i: python("artex.sample(*given)", i.map, i.new(".gpkg")),
    "polygons in Python": lambda i: python("artex.polygons(*given)", i.map, i.new(".gpkg")),
    "run, every step": lambda i: i.pipeline(i.dates, _EVERYTHING),
    "train, a few polygons": lambda i: i.train(i.scene, i.labels, "--report", i.new(".html")),
    "train, many polygons": lambda i: i.train(i.scene, i.parcels),
    "train, every pixel": lambda i: i.train(i.scene, i.truth),
    "train --baseline": lambda i: i.train(max(i.dates.iterdir()), i.labels, "--baseline", i.dates),
    "evaluate": lambda i: artex("evaluate", i.map, "--labels", i.truth, "--report", i.new(".html")),
    "suggest": lambda i: artex("suggest", i.model, i.scene, "-o", i.new(".gpkg")),
    "summarise": lambda i: artex("summarise", i.maps, "--class", 1, "-o", i.new(".tif")),
    "zonal": lambda i: artex("zonal", i.maps, "--zones", i.parcels, "-o", i.new(".csv")),
    "discover": lambda i: artex("discover", i.scene, "-o", i.new(".tif")),
    "features --step 4": lambda i: artex("features", i.scene, "--step", 4, "-o", i.new(".tif")),
    "ingest": lambda i: artex("ingest", i.scene, "-o", i.new(".zarr")),
    "info": lambda i: artex("info", i.scene, i.parcels, i.model),
    "label, until it serves": lambda i: python(_LABEL, i.scene, i.new(".gpkg")),
    "plot": lambda i: python("artex.plot(given[0]).figure.savefig(given[1])", i.map, i.new(".png")),
    "GaussianARTMAP": lambda i: python(
        f"{_SAMPLES}artex.GaussianARTMAP().fit(x, y).predict(x)", i.samples
    ),
    "GaussianART": lambda i: python(f"{_SAMPLES}artex.GaussianART().fit(x).predict(x)", i.samples),
}
#: What has no input that could grow, with the times to run it. The least counts.
FIXED: dict[str, tuple[Callable[[Inputs], Command], int]] = {
    "chip: classify one of 512²": (lambda i: i.classify(scene=i.chips / "0.tif"), 5),
    "chip: import its libraries": (lambda i: [sys.executable, "-c", LIBRARIES], 5),
    "chip: the same, tuned": (lambda i: [sys.executable, "-c", TUNING.format(LIBRARIES)], 5),
    "load_model": (lambda i: python("artex.load_model(*given)", i.model), 2),
    "demo": (lambda i: artex("demo", i.new()), 2),
}


def measured(job: Callable[[Inputs], Command], inputs: Inputs, times: int = 1) -> Cost:
    def last_compiled() -> float:
        return max(
            (file.stat().st_mtime for file in Path(jit.__file__).parents[1].rglob("*.nbc")),
            default=0,
        )

    before = last_compiled()
    costs = [cost_of(job(inputs)) for _ in range(times)]
    if last_compiled() != before:
        costs.append(cost_of(job(inputs)))
    shutil.rmtree(inputs.folder / "new", ignore_errors=True)
    return min(costs)


def growth(names: list[str], small: Inputs, large: Inputs) -> None:
    rows, first = [], None
    for name in names:
        few, many = (measured(JOBS[name], inputs) for inputs in (small, large))
        further = 1e9 * (many.cpu - few.cpu) / (large.pixels - small.pixels)
        first = (many.cpu, further) if name == "classify" else first
        sizes = (f"{cost.cpu:.1f} s, {cost.megabytes:.0f} MB" for cost in (few, many))
        shares = f"{many.cpu / first[0]:.2f}, {further / first[1]:.2f}" if first else ""
        rows.append([name, *sizes, many.cpu / few.cpu, further, shares])
        print(*rows[-1][:3], sep=" | ", file=sys.stderr)  # the table takes minutes
    sizes = (f"{inputs.pixels / 1e6:g} Mpx" for inputs in (small, large))
    header = ["", *sizes, "Growth", "ns a further pixel", "÷ classify: whole, further"]
    show("CPU time and peak memory, for two bands", header, rows)


def fixed(names: list[str], inputs: Inputs) -> None:
    costs = {name: measured(FIXED[name][0], inputs, FIXED[name][1]) for name in names}
    rows = [[name, f"{cost.cpu:.2f}", f"{cost.wall:.2f}"] for name, cost in costs.items()]
    show("Of one size", ["", "CPU, s", "Wall, s"], rows)
    if len(chip := [cost.cpu for name, cost in costs.items() if name.startswith("chip")]) == 3:
        print(f"\nA chip ÷ the imports: {chip[0] / chip[1]:.2f}, or tuned {chip[0] / chip[2]:.2f}")


def trained(ground: Simulation, folder: Path, name: str, pixels: int) -> Inputs:
    """Inputs in a folder of their own, with a model of a few polygons."""
    (folder / name).mkdir()
    inputs = Inputs(ground, folder / "model.artex", folder / name, pixels)
    if not inputs.model.exists():
        cost_of(artex("train", inputs.scene, "--labels", inputs.labels, "-o", inputs.model))
    return inputs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds tasks/")
    parser.add_argument("--megapixels", type=int, default=100, help="of the larger inputs")
    parser.add_argument("--only", default="", help="a regular expression for the rows' names")
    given = parser.parse_args()
    ground = flood_chips(given.data) if given.data else simulate((SIDE, SIDE), bands=2, seed=1)
    growing, others = ([n for n in jobs if re.search(given.only, n)] for jobs in (JOBS, FIXED))
    with TemporaryDirectory() as folder:
        small = trained(ground, Path(folder), "small", given.megapixels * 10**5)
        if growing:
            growth(growing, small, trained(ground, Path(folder), "large", 10 * small.pixels))
        if others:
            fixed(others, small)


if __name__ == "__main__":
    main()
