"""The default and both forests on new splits, new training squares and new mosaics.

    python -m benchmarks.redraws DATA [--seed N] [--only TASK...]

It also sets the error that `train` prints beside the test's, and adds bands of noise.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.experiments.display import show
from benchmarks.rivals import forest_error, forest_features, gabor_features, skimage_features
from benchmarks.tasks import OTHER_SCENES, Task, geometric_mean, mosaic

#: The side of the squares, and their number for each class.
SQUARES = {
    "city-1band": ((20, 6), (12, 10), (28, 3)),
    "city-3band": ((20, 6), (12, 10), (28, 3)),
    "crops": ((8, 5), (6, 8), (12, 3)),
    "change-ottawa": ((6, 5), (4, 8), (8, 3)),
}
GROUPS = {
    "A few squares, then other scenes": [f"few-{name}" for name in OTHER_SCENES],
    "Whole scenes, then others": OTHER_SCENES,
    "The same scene": [*SQUARES, "mosaics"],
}
MOSAICS = 4, 7, 10
SPLITS = 3
WITH_NOISE = "city-3band", "crops"


def draws(data: Path, family: str, folder: Path, seed: int) -> Iterator[Task]:
    if family == "mosaics":
        for i, classes in enumerate(MOSAICS):
            yield mosaic(data, folder, classes=classes, seed=seed + i)
    elif family in SQUARES:
        for i, (side, count) in enumerate(SQUARES[family]):
            yield Task.load(data, family).redrawn(folder, side=side, count=count, seed=seed + i)
    else:
        for i in range(SPLITS):
            task = Task.load(data, family.removeprefix("few-")).reshuffled(seed + i)
            yield task.from_squares(folder, seed + i) if family.startswith("few-") else task


def measured(data: Path, family: str, folder: Path, seed: int) -> np.ndarray:
    """For each draw: the forests' errors, ours, the printed one, our calibration error, and how
    many times our error grows with bands of speckle and with noisy copies.
    """
    rows, features = [], []
    for task in draws(data, family, folder, seed):
        if family == "mosaics" or not features:
            whole = Task.load(data, family[4:]) if family.startswith("few-") else task
            features = [forest_features(whole, kind) for kind in (skimage_features, gabor_features)]
        model = task.learn()
        scores = task.score(model, folder)
        row = [forest_error(task, each) for each in features]
        row += [scores["error"], 1 - model.assessment["accuracy"], scores["calibration_error"]]
        for kind in "speckle", "copies":
            noisy = task.with_bands(folder, kind, seed) if family in WITH_NOISE else None
            row.append(noisy.score(noisy.learn(), folder)["error"] / row[2] if noisy else np.nan)
        print(task.name, *(f"{value:.4f}" for value in row), sep="  ", flush=True)
        rows.append(row)
    return np.array(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds tasks/ and brodatz/")
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--only", nargs="+", help="run these families alone")
    arguments = parser.parse_args()
    header = ["", "scikit-image + forest", "Gabor + forest", "artex", "Printed by train"]
    header += ["÷ better forest", "Worst", "Calibration error", "Worst with noise"]
    for title, families in GROUPS.items():
        rows, every_ratio = [], []
        for family in (each for each in families if each in (arguments.only or families)):
            with TemporaryDirectory() as name:
                values = measured(arguments.data, family, Path(name), arguments.seed)
            ratios, noisy = values[:, 2] / values[:, :2].min(axis=1), values[:, 5:].max()
            every_ratio += list(ratios)
            row = [family, *(f"{100 * mean:.1f}" for mean in values.mean(axis=0)[:4])]
            row += [f"{geometric_mean(ratios):.2f}", f"{ratios.max():.2f}"]
            rows.append(
                [*row, f"{values[:, 4].mean():.3f}", "" if np.isnan(noisy) else f"{noisy:.2f}"]
            )
        if rows:
            show(f"{title}: mean error in %", header, rows)
            print(f"Geometric mean of error ÷ better forest's: {geometric_mean(every_ratio):.3f}")


if __name__ == "__main__":
    main()
