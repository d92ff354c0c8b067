"""Floors under the accuracy on real imagery. The benchmarks give the figures."""

import numpy as np
import pytest

from benchmarks import hazards
from benchmarks.suggest import Analyst
from benchmarks.tasks import Task

#: The error that the default must stay under. Each is well below the best rival's.
FLOORS = {
    "oil-scenes": 0.034,
    "floods-elsewhere": 0.07,
    "few-water-events-1": 0.048,
    "few-flood-pairs-1": 0.2,
    "city-1band": 0.09,
    "crops": 0.05,
    "polsar-crops": 0.03,
    "mosaic-5": 0.0235,
    "series-crops": 0.27,
    "series-rapeseed": 0.037,
}


@pytest.mark.parametrize("name", FLOORS)
def test_the_default_makes_fewer_errors_than_the_best_rival(data, tmp_path, name):
    task = Task.load(data, name)
    assert task.score(task.learn(), tmp_path)["error"] < FLOORS[name]


def test_classes_with_two_squares_do_not_cost_the_others_their_texture(data):
    analyst, random = Analyst.load(data, "city-1band"), np.random.default_rng(103)
    squares = analyst.even(10, [], random)
    squares += analyst.random(40, squares, random)
    assert analyst.errors([analyst.train(squares)], squares)[0] < 10


@pytest.mark.parametrize("name", ["floods", "few-water-events-1"])
def test_thin_water_is_found_wherever_it_lies(data, name):
    found = hazards.thin_water(data, name)
    assert min(found["Rivers of 16 px"]) > 0.75
    assert min(found["Rivers of 6 px"] + found["Ponds of 10 px"]) > 0.2
    assert np.mean(found["Rivers of 6 px"]) > 0.68


@pytest.mark.parametrize("name", ["oil-scenes", "few-oil-scenes-1"])
def test_land_turns_no_sea_into_oil(data, name):
    assert max(hazards.shores(data, name)) < 0.01


@pytest.mark.parametrize("name", ["series-crops", "city-3band"])
def test_a_layer_that_says_nothing_does_no_harm(data, tmp_path, name):
    without, worst = hazards.useless_layer(data, name, tmp_path)
    assert worst < 1.1 * without
