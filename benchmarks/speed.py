"""`artex` beside the fastest rivals that run on a CPU, in one run.

    python -m benchmarks.speed DATA [classify] [orfeo]

Ours is the whole process, from a tiled GeoTIFF of 8192² to a COG. The rivals are timed in memory,
and their costs for each pixel hardly depend on size, so they run on 1024², which is kinder to the
cache. Orfeo needs its `otbcli_` programs and GNU time on the PATH, and runs only if it is named.
"""

import argparse
import time
import timeit
from collections.abc import Callable
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import rasterio
import torch
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits
from torch import nn

from benchmarks.experiments.display import show
from benchmarks.jobs import Cost, measure
from benchmarks.rivals import orfeo, skimage_features
from benchmarks.tasks import OTHER_SCENES, SAME_SCENE, Task, mirrored, read, write

SIDE = 8192
RUNS = 4  # of each; the least counts
TIMED = ("city-1band", "floods", "crops")


def skimage_planes(bands: np.ndarray) -> np.ndarray:
    return np.concatenate([skimage_features(b, edges=False, workers=1) for b in bands], axis=-1)


def opencv_planes(bands: np.ndarray) -> np.ndarray:
    """Local means and variances at four scales, on every second row and column."""
    planes = []
    for band in bands:
        for side in (3, 7, 15, 31):
            mean, square = (cv2.blur(each, (side, side))[::2, ::2] for each in (band, band * band))
            planes += [mean, square - mean * mean]
    return np.stack(planes, axis=-1)


def rival(task: Task, planes_of, learner) -> Callable[[], float]:
    """What measures the CPU nanoseconds a pixel of features and prediction, in memory."""

    def bands(scene: Path) -> np.ndarray:
        return np.nan_to_num(read(scene).astype(np.float32), posinf=0, neginf=0)

    features, classes = [], []
    for scene, labels in task.train[:16]:
        planes, codes = planes_of(bands(scene)), read(labels)[0]
        step = round(len(codes) / len(planes))
        labelled = codes[::step, ::step] > 0
        features.append(planes[labelled])
        classes.append(codes[::step, ::step][labelled])
    features, classes = np.concatenate(features), np.concatenate(classes)
    some = np.random.default_rng(0).permutation(len(classes))[:10_000]
    learner.fit(features[some], classes[some])
    scene = np.ascontiguousarray(mirrored(bands(task.test[0][0])[:, :1024, :1024], 1024))

    def predict() -> None:
        planes = planes_of(scene)
        learner.predict(planes.reshape(-1, planes.shape[-1]))

    return lambda: cpu_ns(predict) / scene[0].size


def cpu_ns(function) -> float:
    return 1e9 * timeit.timeit(function, timer=time.process_time, number=1)


class UNet(nn.Module):
    """Four levels of 16 to 128 channels, as it would be deployed: batch norms folded away."""

    def __init__(self, bands: int, classes: int) -> None:
        super().__init__()

        def level(inputs: int, outputs: int) -> nn.Module:
            first, second = (nn.Conv2d(n, outputs, 3, padding=1) for n in (inputs, outputs))
            return nn.Sequential(first, nn.ReLU(inplace=True), second, nn.ReLU(inplace=True))

        self.down = nn.ModuleList(map(level, (bands, 16, 32, 64), (16, 32, 64, 128)))
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * n, n, 2, 2) for n in (64, 32, 16))
        self.merge = nn.ModuleList(level(2 * n, n) for n in (64, 32, 16))
        self.head = nn.Conv2d(16, classes, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips = []
        for down in self.down:
            skips.append(x := down(nn.functional.max_pool2d(x, 2) if skips else x))
        for up, merge, skip in zip(self.up, self.merge, skips[-2::-1], strict=True):
            x = merge(torch.cat([up(x), skip], dim=1))
        return self.head(x).argmax(dim=1)


def unet(bands: int, classes: int) -> Callable[[], float]:
    """As `rival`, with no halos. Untrained weights cost what trained ones do.

    bfloat16 is used where the processor has it, and float32 is faster elsewhere.
    """
    torch.set_num_threads(1)
    form = {"memory_format": torch.channels_last}
    form["dtype"] = torch.bfloat16 if torch.ops.mkldnn._is_mkldnn_bf16_supported() else torch.float
    network, chip = UNet(bands, classes).to(**form), torch.rand(1, bands, 256, 256).to(**form)
    predict = torch.inference_mode()(lambda: network(chip))
    return lambda: min(cpu_ns(predict) for _ in range(3)) / 256**2


def orfeo_stages(data: Path, task: Task, folder: Path) -> list:
    """On the training scenes side by side, since the chain takes a single image."""
    scenes, labels = (np.concatenate([read(pair[i]) for pair in task.train], -1) for i in (0, 1))
    values = np.sqrt(scenes.clip(0)) if task.units == "power" else scenes
    scene, labels = write(folder / "all.tif", values), write(folder / "y.tif", labels, nodata=0)
    stages = orfeo(data, scene, labels, scene, folder, db=task.units == "db")
    return [(*stage, values[0].size) for stage in stages]


def our_job(task: Task, folder: Path) -> tuple[str, Callable[[], Cost]]:
    """Its name, and what runs it once."""
    model, scene = task.learn(), task.test[0][0]
    model.save(folder / "model")
    big = write(folder / "big.tif", mirrored(read(scene), SIDE), like=scene, tiled=True)
    with rasterio.open(scene) as small, rasterio.open(big, "r+") as copy:
        copy.scales, copy.offsets, copy.nodata = small.scales, small.offsets, small.nodata
    options = "--units", task.units, "-o"
    measure(folder / "model", scene, *options, folder / f"{task.name}-compiled.tif")
    maps = (folder / f"{task.name}-{run}.tif" for run in count())
    name = f"{task.name}: {len(model.expects.bands)}-band, {len(model.legend)} classes"
    return name, lambda: measure(folder / "model", big, *options, next(maps))


def classify(data: Path, folder: Path) -> None:
    cv2.setNumThreads(1)
    rows = []
    for task in (Task.load(data, name) for name in OTHER_SCENES + SAME_SCENE):
        job, run = our_job(task, folder)
        forest = RandomForestClassifier(50, max_depth=10, max_samples=0.05, random_state=0)
        boosted = LGBMClassifier(n_estimators=50, num_leaves=15, n_jobs=1, verbose=-1)
        with threadpool_limits(1):
            runners = (
                run,
                rival(task, skimage_planes, forest),
                rival(task, opencv_planes, boosted),
                unet(len(read(task.test[0][0])), len(boosted.classes_)),
            )
            # They take turns, so that a shared machine's slow spells fall on all alike.
            rounds = [[each() for each in runners] for _ in range(RUNS)]
        cost, *rivals = map(min, zip(*rounds, strict=True))
        ours = 1e9 * cost.cpu / SIDE**2
        ratios = [f"{theirs:,.0f} ({theirs / ours:.1f}×)" for theirs in rivals]
        rows.append([job, round(ours), cost.wall, round(cost.megabytes), *ratios])
    header = ["", "artex", "Wall, s", "Peak MB", "scikit-image + forest", "OpenCV + LightGBM"]
    show("CPU ns a pixel", [*header, "U-Net"], rows)


def orfeo_toolbox(data: Path, folder: Path) -> None:
    rows = []
    for task in (Task.load(data, name) for name in TIMED):
        job, run = our_job(task, folder)
        cost = min(run() for _ in range(RUNS))
        steps = [step for step in orfeo_stages(data, task, folder) if step[0] != "Train"]
        ours = 1e9 * cost.cpu / SIDE**2
        theirs = sum(1e9 * cpu / pixels for _, _, cpu, _, pixels in steps)
        rows.append([job, round(ours), f"{theirs:,.0f} ({theirs / ours:.0f}×)"])
    show("CPU ns a pixel", ["", "artex", "Orfeo ToolBox"], rows)


def main() -> None:
    parts = {"classify": classify, "orfeo": orfeo_toolbox}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds tasks/ and peers/")
    parser.add_argument("parts", nargs="*", help="classify, unless some are named")
    arguments = parser.parse_args()
    for name in arguments.parts or ["classify"]:
        with TemporaryDirectory() as folder:
            parts[name](arguments.data, Path(folder))


if __name__ == "__main__":
    main()
