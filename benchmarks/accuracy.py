"""The default on the public tasks, beside the best rival, through the commands.

python -m benchmarks.accuracy DATA [--preset paper]
"""

import argparse
import json
import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from scipy.stats import spearmanr

from benchmarks.experiments.display import show
from benchmarks.rivals import BEST_RIVAL, lightgbm_error, threshold_error
from benchmarks.tasks import (
    FEW_SQUARES,
    MANY_BANDS,
    OTHER_SCENES,
    SAME_SCENE,
    Task,
    geometric_mean,
    read,
)

GROUPS = {
    "A few squares, then other scenes": FEW_SQUARES,
    "Whole scenes, then others": OTHER_SCENES,
    "The same scene": SAME_SCENE,
    "Polarimetry and series": MANY_BANDS,
}
_RANKED = 20  # the fewest test scenes that are worth ranking


def artex(*arguments) -> str:
    command = [sys.executable, "-m", "artex_scale", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def each_label(pairs) -> list:
    return [part for _, labels in pairs for part in ("--labels", labels)]


def error_of(path: Path, labels: Path) -> float:
    truth = read(labels)
    return (read(path) != truth)[truth > 0].mean()


def scores(task: Task, preset: str) -> dict:
    """What `evaluate` gives, the time to train, and how well distrust ranks the maps."""
    with TemporaryDirectory() as name:
        model, maps, units = Path(name, "model.artex"), Path(name, "maps"), ("--units", task.units)
        scenes, began = [scene for scene, _ in task.train], cpu_seconds()
        options = *units, "--preset", preset, *["--series"] * task.is_series
        artex("train", *scenes, *each_label(task.train), *options, "-o", model)
        found = {"seconds": cpu_seconds() - began, "ranking": None}
        scenes = [scene for scene, _ in task.test]
        summary = artex("classify", model, *scenes, *units, "--confidence", "--json", "-o", maps)
        maps = [maps / f"{scene.stem}.tif" for scene in scenes]
        if len(maps) >= _RANKED:
            distrust = {each["name"]: each["distrust"] for each in json.loads(summary)["scenes"]}
            errors = [error_of(path, pair[1]) for path, pair in zip(maps, task.test, strict=True)]
            found["ranking"] = spearmanr([distrust[path.stem] for path in maps], errors).statistic
        return found | json.loads(artex("evaluate", *maps, *each_label(task.test), "--json"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds tasks/")
    parser.add_argument("--preset", default="default")
    arguments = parser.parse_args()
    header = ["Task", "Threshold", "LightGBM", "Best rival", "artex", "÷ rival"]
    header += ["Calibration error", "Distrust against error", "Training, CPU s"]
    for title, names in GROUPS.items():
        rows, ratios = [], []
        for name in names:
            task = Task.load(arguments.data, name)
            ours = scores(task, arguments.preset)
            is_water = task.units == "db" and not task.is_series
            simple = [threshold_error(task), lightgbm_error(task)] if is_water else [None, None]
            errors = *simple, BEST_RIVAL[name], ours["error"]
            ratios.append(ours["error"] / BEST_RIVAL[name])
            row = [name, *(f"{100 * x:.2f}" if x else "" for x in errors), f"{ratios[-1]:.2f}"]
            row += [f"{ours['calibration_error']:.3f}"]
            row += ["" if ours["ranking"] is None else f"{ours['ranking']:.2f}"]
            rows.append([*row, f"{ours['seconds']:.1f}"])
        show(f"{title}: error in %", header, rows)
        print(f"Geometric mean of error ÷ best rival's: {geometric_mean(ratios):.3f}")


if __name__ == "__main__":
    main()
