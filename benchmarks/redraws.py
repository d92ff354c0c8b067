"""The default and both forests on new training squares, new splits and new mosaics.

    python -m benchmarks.redraws DATA [--seed N]

It also sets the score that `train` prints beside the class-balanced score on the test.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from artex_scale.scores.confusion import Confusion
from benchmarks.experiments.display import show
from benchmarks.rivals import forest_error, gabor_features, skimage_features
from benchmarks.tasks import Task, geometric_mean, mosaic

#: The side of the squares, and their number for each class.
DRAWS = {
    "city-1band": ((20, 6), (12, 10), (28, 3), (16, 4)),
    "city-3band": ((20, 6), (12, 10), (28, 3), (16, 4)),
    "crops": ((8, 5), (6, 8), (12, 3), (10, 4)),
}


def tasks(data: Path, folder: Path, seed: int) -> Iterator[tuple[str, Task]]:
    for name, draws in DRAWS.items():
        for i, (side, count) in enumerate(draws):
            yield name, Task.load(data, name).redrawn(folder, side=side, count=count, seed=seed + i)
    for i in range(4):
        yield "floods", Task.load(data, "floods").reshuffled(seed + i)
    for i, classes in enumerate((4, 7, 10, 14)):
        yield "mosaics", mosaic(data, folder, classes=classes, seed=seed + i)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds tasks/ and brodatz/")
    parser.add_argument("--seed", type=int, default=300)
    arguments, results = parser.parse_args(), {}
    with TemporaryDirectory() as name:
        for family, task in tasks(arguments.data, Path(name), arguments.seed):
            model = task.learn()
            scores = task.score(model, Path(name))
            forests = [forest_error(task, f) for f in (skimage_features, gabor_features)]
            printed = Confusion(np.array(model.assessment["confusion"])).balanced_error
            row = [*forests, scores["error"], printed, scores["balanced_error"]]
            results.setdefault(family, []).append([*row, scores["calibration_error"]])
            print(task.name, *(f"{100 * value:.1f}" for value in row), sep="  ", flush=True)

    rows, every_ratio = [], []
    for family, draws in results.items():
        values = np.array(draws)
        ratios = values[:, 2] / values[:, :2].min(axis=1)
        every_ratio += list(ratios)
        means = [f"{100 * mean:.1f}" for mean in values.mean(axis=0)[:5]]
        spread = [f"{geometric_mean(ratios):.2f}", f"{ratios.max():.2f}"]
        rows.append([family, *means[:3], *spread, *means[3:], f"{values[:, 5].mean():.3f}"])
    header = ["", "scikit-image + forest", "Gabor + forest", "Default", "÷ better forest", "Worst"]
    header += ["Printed by train", "Balanced test error", "Calibration error"]
    show("Mean error in %, over four draws", header, rows)
    print(f"Geometric mean of default ÷ better forest: {geometric_mean(every_ratio):.3f}")


if __name__ == "__main__":
    main()
