"""Both presets on the six tasks, through `artex train`, `classify` and `evaluate`.

python -m benchmarks.accuracy DATA
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.experiments.display import show
from benchmarks.rivals import RECORDED
from benchmarks.tasks import NAMES, Task, geometric_mean


def artex(*arguments) -> str:
    command = [sys.executable, "-m", "artex_scale", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def each_label(pairs) -> list:
    return [part for _, labels in pairs for part in ("--labels", labels)]


def scores(task: Task, preset: str) -> dict:
    with TemporaryDirectory() as name:
        model, maps, units = Path(name, "model.artex"), Path(name, "maps"), ("--units", task.units)
        scenes = [scene for scene, _ in task.train]
        artex("train", *scenes, *each_label(task.train), *units, "--preset", preset, "-o", model)
        scenes = [scene for scene, _ in task.test]
        artex("classify", model, *scenes, *units, "--confidence", "-o", maps)
        maps = [maps / scene.name for scene in scenes]
        return json.loads(artex("evaluate", *maps, *each_label(task.test), "--json"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds tasks/")
    data, rows, ratios = parser.parse_args().data, [], {"default": [], "paper": []}
    for name in NAMES:
        rival = min(RECORDED[name])
        found = {preset: scores(Task.load(data, name), preset) for preset in ratios}
        for preset in ratios:
            ratios[preset].append(found[preset]["error"] / rival)
        ours = found["default"]
        errors = rival, found["paper"]["error"], ours["error"]
        row = [name, *(f"{100 * error:.1f}" for error in errors), f"{ratios['default'][-1]:.2f}"]
        row += [f"{100 * ours['boundary_error']:.1f}", f"{ours['mean_iou']:.2f}"]
        rows.append([*row, f"{ours['calibration_error']:.3f}"])
    header = ["Task", "Best rival", "Paper preset", "Default", "Default ÷ rival"]
    show("Error in %", [*header, "Near boundaries", "Mean IoU", "Calibration error"], rows)
    for preset, values in ratios.items():
        print(f"Geometric mean of {preset} ÷ best rival: {geometric_mean(values):.3f}")


if __name__ == "__main__":
    main()
