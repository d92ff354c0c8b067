"""Caelli's preset and Gaussian ART on the six labelled tasks."""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score

from artex_scale import discover
from benchmarks.experiments.display import show
from benchmarks.tasks import NAMES, Task, read


def agreement(task, scene, labels):
    """The adjusted Rand index of `discover`, told only how many classes there are."""
    (truth,) = read(labels)
    found = discover(scene, clusters=len(np.unique(truth[truth > 0])), units=task.units).values
    return adjusted_rand_score(truth[truth > 0], found[truth > 0])


def real_tasks(run):
    rows = []
    for name in NAMES:
        task, errors = Task.load(run.data, name), []
        for coupling in "adaptive", "none":
            with tempfile.TemporaryDirectory() as folder:
                model = task.learn(preset="caelli", coupling=coupling)
                errors.append(100 * task.score(model, Path(folder))["error"])
        rows.append(
            [name, *errors, f"{np.mean([agreement(task, *pair) for pair in task.test]):.2f}"]
        )
    header = ["Task", "Caelli, % wrong", "Without coupling", "discover, adjusted Rand index"]
    show("Real scenes", header, rows)
