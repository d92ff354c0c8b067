"""Three ways to a wrong map: thin water, land beside the sea, and a layer that says nothing.

python -m benchmarks.hazards DATA
"""

import argparse
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import xarray
from scipy import ndimage

import artex_scale as artex
from benchmarks.experiments.display import show
from benchmarks.tasks import Task, read, write

ROWS, COLUMNS = np.indices((512, 512)) - 256
OFFSETS = 0, 3, 6, 9, 13, 18, 23, 28  # within two of the overview's samples
SHORES = {
    "An island of 260 px": (abs(ROWS) < 130) & (abs(COLUMNS) < 130),
    "A coast": ROWS > 0.4 * COLUMNS - 60,
    "A strait of 100 px": abs(ROWS - 0.3 * COLUMNS) > 50,
    "Skerries of 24 px": (ROWS % 56 < 24) & (COLUMNS % 56 < 24),
}


def classes(model, amplitudes: np.ndarray, task: Task) -> np.ndarray:
    scene = xarray.DataArray(amplitudes, {"band": list(model.expects.bands)}, ("band", "y", "x"))
    return artex.classify(
        model, scene, units="grey" if task.units == "grey" else "amplitude"
    ).values


def ground(task: Task, code: int) -> np.ndarray:
    """The 32 px that lie deepest in a class of the training scenes, repeated to fill a chip."""
    depths = [
        ndimage.distance_transform_edt(np.pad(read(labels)[0] == code, 1))[1:-1, 1:-1]
        for _, labels in task.train
    ]
    scene, row, column = np.unravel_index(np.argmax(depths), np.shape(depths))
    amplitudes = task.amplitudes(task.train[scene][0])
    return np.tile(amplitudes[:, row - 16 : row + 16, column - 16 : column + 16], (1, 16, 16))


def waters() -> Iterator[tuple[str, np.ndarray]]:
    for width, offset, degrees in product((6, 16), OFFSETS, (0, 30, 45, 90)):
        across = ROWS * np.cos(np.radians(degrees)) + COLUMNS * np.sin(np.radians(degrees))
        yield f"Rivers of {width} px", abs(across - offset - 0.49) < width / 2
    for offset in OFFSETS:
        rows, columns = ((axis - offset) % 128 - 63.5 for axis in (ROWS, COLUMNS))
        yield "Ponds of 10 px", np.hypot(rows, columns) < 5


def thin_water(data: Path, name: str) -> dict[str, list[float]]:
    """The shares that are found of real water, pasted into real dry land."""
    floods, model = Task.load(data, "floods"), Task.load(data, name).learn()
    dry, wet = floods.amplitudes(data / "tasks/floods/Ghana_53713.tif"), ground(floods, 2)
    found: dict[str, list[float]] = {}
    for kind, water in waters():
        mapped = classes(model, np.where(water, wet, dry), floods)
        found.setdefault(kind, []).append((mapped[water] == 2).mean())
    return found


def shores(data: Path, name: str) -> list[float]:
    """The shares of oil in real clean sea, with real land pasted into it."""
    task, floods = Task.load(data, name), Task.load(data, "floods")
    model, sea = task.learn(), ground(Task.load(data, "oil-scenes"), 1)
    land = floods.amplitudes(data / "tasks/floods/Ghana_53713.tif")
    oil = (classes(model, np.where(each, land, sea), task)[~each] == 2 for each in SHORES.values())
    return [each.mean() for each in oil]


def useless_layer(data: Path, name: str, folder: Path) -> list[float]:
    """The errors without and with random hills, which lie 200 m higher under the test."""
    task, errors = Task.load(data, name), []
    for seed in range(4):
        layers, random = [], np.random.default_rng(seed)
        for height, (_, labels) in (300, task.train[0]), (500, task.test[0]):
            hills = ndimage.gaussian_filter(random.normal(size=read(labels).shape), 25)
            hills = (height + 15 * hills / hills.std()).astype(np.float32)
            layers.append({"height": write(folder / f"{height}.tif", hills, like=labels)})
        errors.append(task.score(task.learn(layers=layers[0]), folder, layers=layers[1])["error"])
    return [task.score(task.learn(), folder)["error"], max(errors)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds tasks/")
    data = parser.parse_args().data
    names = "floods", "water-events", "few-floods-elsewhere-1", "few-water-events-1"
    rows = [
        [name, *(f"{np.mean(x):.0%} ({min(x):.0%})" for x in thin_water(data, name).values())]
        for name in names
    ]
    show("Found: mean (least)", ["Trained on", *dict(waters())], rows)
    names = "oil-scenes", "few-oil-scenes-1", "few-oil-scenes-2"
    rows = [[name, *(f"{x:.2%}" for x in shores(data, name))] for name in names]
    show("Clean sea that is mapped as oil", ["Trained on", *SHORES], rows)
    with TemporaryDirectory() as folder:
        names = "series-crops", "series-rapeseed", "crops", "city-3band"
        rows = [[n, *(f"{x:.2%}" for x in useless_layer(data, n, Path(folder)))] for n in names]
    show("Error", ["Task", "No layer", "The worst of four useless layers"], rows)


if __name__ == "__main__":
    main()
