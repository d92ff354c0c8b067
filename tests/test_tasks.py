"""Floors under the accuracy on real imagery. The benchmarks give the figures."""

import json

import pytest

from artex_scale import classify, evaluate, train

BEST_RIVAL = {"city-1band": 0.193, "city-3band": 0.141, "crops": 0.226, "mosaic-16": 0.252}


@pytest.mark.parametrize("name", BEST_RIVAL)
def test_the_default_makes_under_half_the_best_rivals_errors(data, tmp_path, name):
    folder = data / "tasks" / name
    task = json.loads((folder / "task.json").read_text())
    scenes, labels = ([folder / pair[i] for pair in task["train"]] for i in (0, 1))
    ((scene, truth),) = task["test"]
    classify(train(scenes, labels, units=task["units"]), folder / scene, tmp_path / "map.tif")
    assert evaluate(tmp_path / "map.tif", folder / truth).error < 0.5 * BEST_RIVAL[name]
