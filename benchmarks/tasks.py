"""Labelled tasks: the public ones, and others made from them by drawing again."""

import json
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import rasterio
from PIL import Image
from scipy import ndimage

import artex_scale as artex
from artex_scale.simulate import squares_inside

NAMES = ("city-1band", "city-3band", "crops", "floods", "mosaic-5", "mosaic-16")
#: The tasks whose training and test share no image, with every pixel labelled or a few squares.
OTHER_SCENES = [
    "floods",
    "floods-elsewhere",
    "oil-scenes",
    "oil-palsar",
    "flood-pairs",
    "water-events",
]
FEW_SQUARES = [f"few-{name}-{draw}" for name in OTHER_SCENES[1:] for draw in (1, 2)]
SAME_SCENE = ["city-1band", "city-3band", "crops", "mosaic-5", "mosaic-16", "change-ottawa"]
MANY_BANDS = ["polsar-crops", "series-rapeseed", "series-crops"]
_GUARD = 8  # pixels round a training square that are left out of the test

warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)


def read(path: Path) -> np.ndarray:
    with rasterio.open(path) as raster:
        return raster.read()


def write(path: Path, planes: np.ndarray, *, like: Path | None = None, **options) -> Path:
    if like:
        with rasterio.open(like) as model:
            options = {"crs": model.crs, "transform": model.transform} | options
    count, height, width = planes.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, dtype=planes.dtype, **options
    ) as out:
        out.write(planes)
    return path


def mirrored(planes: np.ndarray, side: int) -> np.ndarray:
    """Real pixels, reflected until they fill a square."""
    padding = [(0, 0), *((0, side - length) for length in planes.shape[1:])]
    return np.pad(planes, padding, "symmetric")


@dataclass(frozen=True)
class Task:
    """Pairs of a scene and its labels, in which 0 is unlabelled."""

    name: str
    units: str
    train: list[tuple[Path, Path]]
    test: list[tuple[Path, Path]]

    @classmethod
    def load(cls, data: Path, name: str) -> "Task":
        folder = data / "tasks" / name
        facts = json.loads((folder / "task.json").read_text())
        parts = ([(folder / a, folder / b) for a, b in facts[part]] for part in ("train", "test"))
        return cls(name, facts["units"], *parts)

    @property
    def is_series(self) -> bool:
        return self.name.startswith("series-")

    @property
    def truth(self) -> np.ndarray:
        """All the labels of a task that has one scene."""
        return np.maximum(read(self.train[0][1]), read(self.test[0][1]))[0]

    def amplitudes(self, scene: Path) -> np.ndarray:
        with rasterio.open(scene) as raster:
            stored = raster.read(masked=True).astype(np.float32).filled(np.nan)
            scales, offsets = np.float32([raster.scales, raster.offsets])[..., None, None]
        values = stored * scales + offsets
        if self.units == "db":
            return 10 ** (values / 20)
        return np.sqrt(values.clip(0)) if self.units == "power" else values

    def redrawn(self, folder: Path, *, side: int, count: int, seed: int) -> "Task":
        """New training squares, smaller for a class in which none of that side fits."""
        random, truth, scene = np.random.default_rng(seed), self.truth, self.train[0][0]
        labels = np.zeros_like(truth)
        for code in np.unique(truth[truth > 0]):
            draws = (squares_inside(truth == code, count, s, random) for s in range(side, 1, -2))
            for square in next(filter(None, draws)):
                labels[square.slices] = code
        far = truth * ~ndimage.maximum_filter(labels > 0, 2 * _GUARD + 1)
        train, test = (
            [(scene, write(folder / f"{part}.tif", values[None], like=scene, nodata=0))]
            for part, values in (("train", labels), ("test", far))
        )
        return replace(self, name=f"{self.name}, {count} × {side} px", train=train, test=test)

    def reshuffled(self, seed: int) -> "Task":
        """The same whole scenes, split afresh between training and test."""
        pairs = self.train + self.test
        order = [pairs[i] for i in np.random.default_rng(seed).permutation(len(pairs))]
        train, test = order[: len(self.train)], order[len(self.train) :]
        return replace(self, name=f"{self.name}, other chips", train=train, test=test)

    def from_squares(self, folder: Path, seed: int) -> "Task":
        """With three squares of 12 px a class, in four of the training scenes that have room."""
        random, train = np.random.default_rng(seed), []
        for index in random.permutation(len(self.train)):
            scene, path = self.train[index]
            truth = read(path)[0]
            labels = np.zeros_like(truth)
            for code in np.unique(truth[truth > 0]):
                for square in squares_inside(truth == code, 3, 12, random):
                    labels[square.slices] = code
            if len(np.unique(labels)) > 2:
                name = folder / f"squares-{len(train)}.tif"
                train.append((scene, write(name, labels[None], like=scene, nodata=0)))
            if len(train) == 4:
                break
        return replace(self, name=f"few-{self.name}", train=train)

    def with_bands(self, folder: Path, kind: str, seed: int) -> "Task":
        """With six more bands: of pure "speckle", or "copies" of its own under more of it."""
        scene = self.train[0][0]
        bands = read(scene).astype(np.float32)
        noise = np.random.default_rng(seed).gamma(4, 1 / 4, (6, *bands.shape[1:]))
        noise = noise if self.units == "power" else np.sqrt(noise)
        more = noise * (np.nanmean(bands) if kind == "speckle" else np.resize(bands, noise.shape))
        path = write(folder / "more.tif", np.vstack([bands, more], dtype=np.float32), like=scene)
        train, test = ([(path, labels) for _, labels in part] for part in (self.train, self.test))
        return replace(self, train=train, test=test)

    def learn(self, **settings):
        scenes, labels = map(list, zip(*self.train, strict=True))
        return artex.train(scenes, labels, units=self.units, series=self.is_series, **settings)

    def score(self, model, folder: Path, **options) -> dict:
        scenes, labels = map(list, zip(*self.test, strict=True))
        maps = [folder / f"map-{number}.tif" for number in range(len(scenes))]
        for scene, path in zip(scenes, maps, strict=True):
            artex.classify(model, scene, path, units=self.units, confidence=True, **options)
        return artex.evaluate(maps, labels).to_json()


def mosaic(data: Path, folder: Path, *, classes: int, seed: int, side: int = 384) -> Task:
    """Random Brodatz plates in random Voronoi cells. Training has another part of each plate."""
    random = np.random.default_rng(seed)
    files = random.choice(sorted((data / "brodatz").glob("*.png")), classes, replace=False)
    plates = np.array([Image.open(file).convert("L") for file in files])
    offsets = np.indices((side, side))[None] - random.uniform(0, side, (classes, 2, 1, 1))
    cells = np.square(offsets).sum(axis=1).argmin(axis=0)[None]

    def pair(name: str, image: np.ndarray, labels: np.ndarray) -> tuple[Path, Path]:
        codes = labels.astype(np.uint8) + 1
        return write(folder / f"{name}.tif", image), write(
            folder / f"{name}-y.tif", codes, nodata=0
        )

    crops = plates[:, None, :256, :256]
    train = [pair(f"crop-{k}", crop, np.full(crop.shape, k)) for k, crop in enumerate(crops)]
    image = np.take_along_axis(plates[:, -side:, -side:], cells, axis=0)
    return Task(f"new mosaic of {classes}", "grey", train, [pair("mosaic", image, cells)])


def geometric_mean(values) -> float:
    return float(np.exp(np.mean(np.log(list(values)))))
