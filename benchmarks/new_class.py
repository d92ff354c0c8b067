"""Leave each class out of training in turn: does novelty find it, and does `--update` learn it?

python -m benchmarks.new_class DATA
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.metrics import roc_auc_score

import artex_scale as artex
from benchmarks.experiments.display import show
from benchmarks.tasks import Task, read, write


def left_out(task: Task, code: int, folder: Path) -> tuple[float, float]:
    """The AUROC of novelty for the class, and the error once an update has added it."""
    (scene, path), truth = task.train[0], read(task.test[0][1])[0]
    labels = read(path)
    others = write(folder / "others.tif", labels * (labels != code), like=scene, nodata=0)
    alone = write(folder / "alone.tif", labels * (labels == code), like=scene, nodata=0)
    model = artex.train(scene, others, units=task.units)
    novelty = artex.classify(model, scene, novelty=True)["novelty"].values
    updated = artex.train(scene, alone, update=model)
    auroc = roc_auc_score(truth[truth > 0] == code, novelty[truth > 0])
    return auroc, task.score(updated, folder)["error"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds tasks/")
    rows = []
    for name in "city-3band", "crops":
        task = Task.load(parser.parse_args().data, name)
        with TemporaryDirectory() as folder:
            afresh = task.score(task.learn(), Path(folder))["error"]
            codes = np.unique(task.truth)[1:]
            aurocs, errors = np.array([left_out(task, code, Path(folder)) for code in codes]).T
        print(name, aurocs.round(2), (100 * errors).round(1))
        shares = afresh, errors.mean(), errors.max()
        rows.append([name, f"{aurocs.mean():.3f}", *(f"{100 * share:.1f}" for share in shares)])
    show("A new class", ["", "Mean AUROC", "Error afresh, %", "Updated, mean", "Worst"], rows)


if __name__ == "__main__":
    main()
