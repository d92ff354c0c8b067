"""Series, baselines and `zonal`, each beside its rival.

    python -m benchmarks.series accuracy DATA
    python -m benchmarks.series speed [--side PIXELS]
    python -m benchmarks.series zonal [--parcels N]      (needs exactextract)

The rival of a series is a forest of 100 trees on a 3 px mean, interpolated to the training's days.
"""

import argparse
import sys
import time
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas
import numpy as np
import pandas
import rasterio
import shapely
from scipy import ndimage
from sklearn.ensemble import RandomForestClassifier

import artex_scale as artex
from artex_scale.scene.times import time_in_name
from artex_scale.simulate import FLOOD_LEGEND, GRID, Flood
from benchmarks.jobs import cost_of
from benchmarks.tasks import read, write
from tests.support.seasons import Crops

_STRIP = 256  # rows that the forest maps at a time


def decibels(paths: list[Path], rows: tuple[int, int] | None = None) -> np.ndarray:
    """`(dates, bands, pixels)` of a 3 px mean. Values that are mostly positive are power."""
    dates = []
    for path in paths:
        with rasterio.open(path) as file:
            values = file.read(window=rows and (rows, (0, file.width)), out_dtype="f4")
            values[values == file.nodata] = np.nan
            values *= file.scales[0]
        power = values if np.nanmedian(values[:, ::64, ::64]) > 0 else 10 ** (values / 10)
        if (missing := np.isnan(power)).any():
            sums = ndimage.uniform_filter(
                np.float32([np.nan_to_num(power), ~missing]), (1, 1, 3, 3)
            )
            power = np.where(missing, np.nan, sums[0] / np.maximum(sums[1], 1e-9))
        else:
            power = ndimage.uniform_filter(power, (1, 3, 3))
        dates.append(10 * np.log10(power).reshape(len(power), -1))
    return np.array(dates)


def interpolated(values: np.ndarray, days: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """A row for each pixel, with one matrix product for all pixels that have the same dates."""
    held, features = ~np.isnan(values[:, 0]), np.zeros((len(wanted), *values.shape[1:]), "f4")
    patterns, groups = (
        (held[:, :1], None) if held.all() else np.unique(held, axis=1, return_inverse=True)
    )
    for number, pattern in enumerate(patterns.T):
        weights = [np.interp(wanted, days[pattern], one) for one in np.eye(pattern.sum())]
        pixels = slice(None) if groups is None else groups == number
        own = values if groups is None else values[pattern][..., pixels]
        features[..., pixels] = np.tensordot(np.float32(weights).T, own, 1)
    return features.reshape(-1, features.shape[-1]).T


def days_of(paths: list[Path], since: date | None = None) -> np.ndarray:
    """Counted from `since`, or else from the start of each one's year."""
    dates = [time_in_name(path.name).date() for path in paths]
    return np.array([(day - (since or date(day.year, 1, 1))).days for day in dates])


class Forest:
    def __init__(self, folder: Path, labels: Path) -> None:
        paths, codes = sorted(folder.glob("*.tif")), read(labels).ravel()
        self.days = days_of(paths)
        features = interpolated(decibels(paths)[..., codes > 0], self.days, self.days)
        self.trees = RandomForestClassifier(100, random_state=0).fit(features, codes[codes > 0])

    def map(self, folder: Path) -> np.ndarray:
        paths = sorted(folder.glob("*.tif"))
        with rasterio.open(paths[0]) as file:
            height, width = file.shape
        strips = ((top, min(top + _STRIP, height)) for top in range(0, height, _STRIP))
        features = (
            interpolated(decibels(paths, rows), days_of(paths), self.days) for rows in strips
        )
        return np.concatenate(list(map(self.trees.predict, features))).reshape(height, width)


def compare(name: str, train: Path, labels: Path, test: Path, truth: np.ndarray) -> None:
    maps = (
        artex.classify(artex.train(train, labels, series=True), test),
        Forest(train, labels).map(test),
    )
    ours, theirs = (100 * (np.asarray(each) != truth)[truth > 0].mean() for each in maps)
    print(f"{name:34} {ours:5.1f}%  forest {theirs:5.1f}%  ratio {ours / theirs:.2f}", flush=True)


def season(year: int, step: int, count: int, first: int = 95) -> list[date]:
    return [date(year, 1, 1) + timedelta(first + step * number) for number in range(count)]


def write_training(folder: Path, crops: Crops, days: list[date]) -> tuple[Path, Path]:
    """A season, and the middle 6 px of every other field."""
    scenes = crops.write_dates(folder / "train", days)
    middles = np.kron(np.indices(crops.fields).sum(axis=0) % 2, np.pad(np.ones((6, 6)), 2))
    labels = (crops.truth * middles).astype("u1")[None]
    return folder / "train", write(folder / "labels.tif", labels, like=scenes[0], nodata=0)


def simulated_crops(work: Path) -> None:
    for seed, (step, shift) in enumerate([(6, 0), (6, 14), (6, -25), (12, 0), (12, 21)], 100):
        folder, count = work / f"crops-{seed}", 198 // step
        training = write_training(folder, Crops(seed=seed), season(2023, step, count))
        other = Crops((24, 24), seed=seed + 50, shift=shift, gain=0.7)
        other.write_dates(
            folder / "test", np.delete(season(2024, step, count, 92), [4, 11]).tolist()
        )
        name = f"simulated, every {step} days, {shift:+} late"
        compare(name, *training, folder / "test", other.truth)


def myanmar(folder: Path) -> None:
    """Undisturbed forest, and forest that was disturbed in 2016 or 2017."""
    table, paths = pandas.read_csv(folder / "reference_points.csv"), sorted(folder.glob("S1*.tif"))
    names = table.date.str[:4].fillna("forest").to_numpy(str)
    with rasterio.open(paths[0]) as file:
        rows, columns = np.array(rasterio.transform.rowcol(file.transform, table.x, table.y))
        points = geopandas.GeoDataFrame(
            {"class": names}, geometry=shapely.points(table.x, table.y), crs=file.crs
        )
    days = days_of(paths, date(2014, 1, 1))
    features = interpolated(
        decibels(paths)[..., rows * file.width + columns], days, np.unique(days)
    )
    for title, folds in {
        "Myanmar, blocks of 600 m held out": (rows // 20 + 2 * (columns // 20)) % 5,
        "Myanmar, quadrants held out": 2 * (rows > np.median(rows))
        + (columns > np.median(columns)),
    }.items():
        ours = theirs = 0
        for test in (folds == fold for fold in np.unique(folds)):
            model = artex.train(folder, points[~test], series=True)
            codes = artex.classify(model, folder).values[rows[test], columns[test]]
            legend = dict(zip(model.legend.codes, model.legend.names, strict=True))
            ours += (np.array(list(map(legend.get, codes))) != names[test]).sum() / len(names)
            forest = RandomForestClassifier(100, random_state=0).fit(features[~test], names[~test])
            theirs += (forest.predict(features[test]) != names[test]).sum() / len(names)
        print(
            f"{title:34} {ours:6.1%}  forest {theirs:6.1%}  ratio {ours / theirs:.2f}", flush=True
        )


def baseline(work: Path, dry_dates: int) -> None:
    """Trained on the day of the highest water in one valley, and scored on two days in others."""
    first, *others = (Flood(seed=seed, dry_dates=dry_dates) for seed in range(200, 204))
    *_, rising, highest = days = first.days[: dry_dates + 2]
    for valley in (first, *others):
        for day in days:
            valley.write_frames(work / str(valley.seed), day)
    scenes, labels = work / str(first.seed), work / "labels.geojson"
    first.on(highest).write_polygons(labels, side=8, date=str(highest))
    for uses in (True, False):
        model, right = artex.train(scenes, labels, baseline=[scenes] * uses), []
        for valley in others:
            own, out = work / str(valley.seed), work / f"maps-{uses}-{valley.seed}"
            artex.classify(model, own / "2024051*", out, by="day", baseline=[own] * uses)
            for day in (rising, highest):
                truth = valley.on(day).write_truth(work / "truth.tif")
                scores = artex.evaluate(out / f"{day}.tif", truth)
                right.append(scores.confusion.producers_accuracy)
        figures = zip(FLOOD_LEGEND.names, np.mean(right, 0), np.min(right, 0), strict=True)
        text = ", ".join(f"{name} {mean:.1%} (least {least:.1%})" for name, mean, least in figures)
        print(f"baseline of {dry_dates * uses} dates: {text}", flush=True)


def accuracy(work: Path, data: Path) -> None:
    task = data / "tasks/series-rapeseed"
    compare(
        "rapeseed", task / "train", task / "train.tif", task / "test", read(task / "test.tif")[0]
    )
    myanmar(data / "products/s1-series-myanmar")
    simulated_crops(work)
    for dry_dates in (2, 8):
        baseline(work / f"flood-{dry_dates}", dry_dates)


def speed(work: Path, side: int) -> None:
    """CPU time for each pixel of 30 dates in two bands, from the files to the classes."""
    training = write_training(work, Crops(), season(2023, 6, 30))
    model, forest = artex.train(*training, work / "model.artex", series=True), Forest(*training)
    artex.classify(model, training[0], work / "warm.tif")
    crops = Crops((64, 64), seed=1)
    power = {day: crops.on(day).amplitude ** 2 for day in season(2024, 6, 30)}

    def write_series(name: str, width: int, height: int, **profile: object) -> Path:
        (folder := work / name).mkdir()
        for day, planes in power.items():
            planes = np.pad(planes, [(0, 0), (0, height), (0, width)], "wrap")[:, :height, :width]
            values = np.int16(100 * np.log10(planes)) if profile else planes
            path = write(folder / f"{day}.tif", values, tiled=True, **profile, **GRID.profile())
            with rasterio.open(path, "r+") as file:
                file.descriptions, file.scales = ("VV", "VH"), [0.1 if profile else 1] * 2
        return folder

    def seconds(function, *arguments: object, **options: object) -> float:
        began = time.process_time()
        function(*arguments, **options)
        return time.process_time() - began

    deflated = {"compress": "deflate", "predictor": 2}
    small = int(side / 10**0.5)
    for name, profile in {"float32": {}, "deflated int16": deflated}.items():
        tenth, whole = (write_series(f"{name}-{n}", n, n, **profile) for n in (small, side))
        theirs = seconds(forest.map, tenth) / small**2
        ours = [
            seconds(artex.classify, model, folder, folder.with_suffix(".tif"), workers=1) / n**2
            for folder, n in [(tenth, small), (whole, side)]
        ]
        command = sys.executable, "-m", "artex_scale", "classify", work / "model.artex", whole
        cost = cost_of([*command, "-o", work / f"{name}.tif", "--workers", 2])
        print(
            f"{name}: forest {1e9 * theirs:.0f} ns; ours {1e9 * ours[0]:.0f} ns at {small} px and "
            f"{1e9 * ours[1]:.0f} ns at {side} px, {theirs / ours[1]:.1f}× as fast; "
            f"the command {cost}",
            flush=True,
        )
        for path in whole.iterdir():
            path.unlink()


_EXACT = """
import sys, geopandas, exactextract
zones = geopandas.read_file(sys.argv[2])
statistics = ["majority", "unique", "frac", "count"]
options = {"include_cols": "name", "output": "pandas"}
table = exactextract.exact_extract(sys.argv[1], zones, statistics, **options)
table.to_csv(sys.argv[3])
"""


def zonal(work: Path, most: int) -> None:
    """Whole commands, from a map and a GeoPackage of octagons of 2 ha to a CSV file."""
    for count in (100, most // 10, most):
        across = int(np.ceil(count**0.5))
        crops = Crops((across, across), side=20).truth[None]
        class_map = write(
            work / "map.tif", crops, tiled=True, compress="deflate", nodata=0, **GRID.profile()
        )
        rows, columns = 20 * np.array(np.divmod(np.arange(count), across)) + np.random.default_rng(
            0
        ).uniform(5, 15, (2, count))
        shapes = shapely.buffer(shapely.points(*GRID.to_world(columns, rows)), 85, quad_segs=2)
        zones = work / f"{count}.gpkg"
        geopandas.GeoDataFrame({"name": np.arange(count)}, geometry=shapes, crs=32633).to_file(
            zones
        )
        command = sys.executable, "-m", "artex_scale", "zonal", class_map, "--zones", zones
        ours = cost_of([*command, "-o", work / "ours.csv"])
        theirs = cost_of([sys.executable, "-c", _EXACT, class_map, zones, work / "theirs.csv"])
        a, b = pandas.read_csv(work / "ours.csv"), pandas.read_csv(work / "theirs.csv")
        same = (a["class"].astype(str).str[-1].astype(int) == b.majority).mean()
        print(
            f"{count:>9,} parcels: ours {ours}; exactextract {theirs}; {same:.2%} alike", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["accuracy", "speed", "zonal"])
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--side", type=int, default=4096)
    parser.add_argument("--parcels", type=int, default=100_000)
    given = parser.parse_args()
    with TemporaryDirectory() as work:
        argument = {"accuracy": given.data, "speed": given.side, "zonal": given.parcels}[given.what]
        globals()[given.what](Path(work), argument)


if __name__ == "__main__":
    main()
