"""How far each task's error moves when a number that steers training's choices moves by a quarter.

python -m benchmarks.steadiness DATA
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from artex_scale.training import selection
from benchmarks.experiments.display import show
from benchmarks.rivals import BEST_RIVAL
from benchmarks.tasks import Task

CONSTANTS = "NEAR_MISS", "LEAST_ERROR", "GAIN", "RISK", "FEWEST_CATEGORIES", "MOST_ADAPTED_TERMS"
OF_REGIMES = "texture_margin", "margin"


def moved(name: str, factor: float):
    if name in CONSTANTS:
        value = getattr(selection, name)
        return patch.object(selection, name, type(value)(value * factor))
    regimes = {
        key: replace(regime, **{name: factor * getattr(regime, name)})
        for key, regime in selection.REGIMES.items()
    }
    return patch.object(selection, "REGIMES", regimes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds tasks/")
    data, scored, rows = parser.parse_args().data, {}, []

    def error(name: str) -> float:
        model = (task := Task.load(data, name)).learn()
        if model.fingerprint not in scored:
            with TemporaryDirectory() as folder:
                scored[model.fingerprint] = task.score(model, Path(folder))["error"]
        return scored[model.fingerprint]

    usual = {name: error(name) for name in BEST_RIVAL}
    for number in (*CONSTANTS, *OF_REGIMES):
        rows.append([number])
        for factor in 0.75, 1.25:
            with moved(number, factor):
                changes = {name: error(name) / usual[name] - 1 for name in usual}
            worst = max(changes, key=lambda name: abs(changes[name]))
            rows[-1].append(f"{changes[worst]:+.0%}, {worst}" if changes[worst] else "None")
    show("The largest change of any task's error", ["", "× 0.75", "× 1.25"], rows)


if __name__ == "__main__":
    main()
