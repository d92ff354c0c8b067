from functools import cache

import numpy as np
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from artex_scale import train
from artex_scale.core.stage import MapOutputs
from artex_scale.core.window import Window
from artex_scale.model.outputs import FULL, NODATA
from artex_scale.simulate import simulate, squares_inside
from tests.support.scenes import scene_from_array

EVERYTHING = MapOutputs(confidence=True, probabilities=True, novelty=True, unknown=True)
SETTINGS = {
    "widest": {"scales": (1, 2, 4, 8), "invariant": False, "region": 26},
    "brightness": {"scales": (), "region": 0, "diffusion": 22},
    "plain": {"scales": (1,), "background": True, "region": 0, "diffusion": 0, "rounds": 0},
    "coarse": {"scales": (4,), "brightness": False, "region": 9, "diffusion": 3},
    "adapted": {"scales": (1,), "adapt": True, "region": 0, "diffusion": 8},
    "chosen": {},
}


@cache
def model(name):
    simulation, random = simulate((384, 384), seed=1, bands=2), np.random.default_rng(0)
    labels = np.full(simulation.truth.shape, -1, np.int16)
    for code in simulation.legend.codes:
        for square in squares_inside(simulation.truth == code, 5, 10, random):
            labels[square.slices] = code
    scene = scene_from_array(simulation.amplitude)
    return train(scene, xarray.DataArray(labels, dims=("y", "x")), **SETTINGS[name])


@cache
def unseen():
    return simulate((1103, 1090), seed=2, bands=2)


def mapped(name, block, products=EVERYTHING):
    return model(name).stage(products)(block, Window.whole(block.shape))


@cache
def holed(name):
    block = unseen().amplitude.copy()
    block[:, 395:430, 300:411] = block[:, :, :37] = block[:, 700, 700] = np.nan
    return block, mapped(name, block)


@pytest.mark.parametrize("name", SETTINGS)
@given(st.integers(0, 1102), st.integers(0, 1089), st.integers(1, 90), st.integers(1, 90))
def test_any_window_has_the_bits_of_the_whole_map(name, top, left, height, width):
    (pixels, whole), function = holed(name), model(name).stage(EVERYTHING)
    window = Window(top, left, top + height, left + width).intersection(Window.whole(pixels.shape))
    block = window.with_halo(function.halo, pixels.shape)
    part = function(pixels[:, *block.slices].copy(), window.relative_to(block))
    for output in function.outputs:
        assert np.array_equal(part[output.name], whole[output.name][:, *window.slices])


def test_nodata_neither_grows_nor_colours_its_neighbours():
    pixels, results = holed("chosen")
    nodata = np.isnan(pixels[0])
    for name in "classes", "confidence", "probabilities", "novelty":
        assert ((results[name] == NODATA) == nodata).all()
    beside = ndimage.binary_dilation(nodata, iterations=4) & ~nodata
    with_holes, without = (mapped("chosen", p, MapOutputs()) for p in (pixels, unseen().amplitude))
    assert (with_holes["classes"] == without["classes"])[0][beside].mean() > 0.95


def test_probabilities_sum_to_one_and_agree_with_class_and_confidence():
    results = mapped("chosen", unseen().amplitude, MapOutputs(True, True))
    probabilities = results["probabilities"].astype(int)
    assert abs(probabilities.sum(axis=0) - FULL).max() <= 2
    assert np.array_equal(results["confidence"][0], probabilities.max(axis=0))
    of_class = np.take_along_axis(probabilities, results["classes"].astype(int) - 1, axis=0)
    assert np.array_equal(of_class, results["confidence"])
    accuracy = (results["classes"] == unseen().truth).mean()
    assert accuracy > 0.95
    assert results["confidence"].mean() / FULL == pytest.approx(accuracy, abs=0.04)


def test_thin_roads_and_ponds_survive_the_widest_smoothing():
    classes = mapped("widest", unseen().amplitude, MapOutputs())["classes"][0]
    assert (classes == unseen().truth)[unseen().thin].mean() > 0.65


def test_a_bright_target_changes_nothing_beyond_the_reach():
    pixels = unseen().amplitude.copy()
    pixels[:, 20, 20] *= 1000
    before, after = (mapped("widest", block) for block in (unseen().amplitude, pixels))
    rows, columns = np.nonzero((before["probabilities"] != after["probabilities"]).any(axis=0))
    assert 0 < max(rows.max(), columns.max()) - 20 < 200


def test_a_surface_unlike_any_class_is_novel_and_can_be_left_unknown():
    pixels = unseen().amplitude.copy()
    pixels[1, 200:300, 200:300] *= 8
    results, inside = mapped("chosen", pixels), (0, slice(210, 290), slice(210, 290))
    assert results["novelty"][inside].min() > np.quantile(results["novelty"][0, 400:], 0.99)
    assert (results["classes"][inside] == 5).all()
    assert (results["classes"][0, 400:] == 5).mean() < 0.02
    unfamiliar, counted = results["unfamiliar_share"]
    assert unfamiliar / counted == (results["classes"] == 5).mean()
