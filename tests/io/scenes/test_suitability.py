"""A scene against what a model expects."""

import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from artex_scale.errors import ArtexError
from artex_scale.expectation import Expectation
from artex_scale.io.scenes import scene_from_array
from tests.support.scenes import UTM, opened, read, speckle, write

POWER = speckle()
MODEL = Expectation(("VV", "VH"), (), "power", 10, ((0.1, 0.4), (0.03, 0.2)))


def test_an_expectation_survives_json(tmp_path):
    scene = opened(write(tmp_path / "a.tif", POWER, names=["VV", "VH"]))
    expects = Expectation.of(scene, np.array(MODEL.level_range))
    assert Expectation.from_json(json.loads(json.dumps(expects.to_json()))) == MODEL


@pytest.mark.parametrize("names", [["VH", "VV"], ["vh", "vv"], ["Gamma0_VH", "Gamma0_VV"]])
def test_bands_are_matched_by_name(tmp_path, names):
    path = write(tmp_path / "a.tif", POWER[::-1], names=names)
    assert_array_equal(read(path, MODEL), np.sqrt(POWER))


def test_bands_without_names_are_matched_by_position(tmp_path):
    assert_array_equal(read(write(tmp_path / "a.tif", POWER), MODEL), np.sqrt(POWER))


def test_a_model_takes_the_bands_that_it_knows(tmp_path):
    path = write(tmp_path / "a.tif", POWER, names=["VV", "VH"])
    assert_array_equal(read(path, Expectation(("VH",), (), "power")), np.sqrt(POWER[1:]))


def test_an_open_scene_is_matched_too():
    scene = scene_from_array(POWER[::-1], units="power", bands=("VH", "VV"))
    assert_array_equal(read(scene, MODEL), np.sqrt(POWER))


@pytest.mark.parametrize(
    ("values", "metadata", "cause"),
    [
        (POWER, {"names": ["HH", "HV"]}, r"\(HH, HV\).*trained on 2 bands \(VV, VH\)"),
        (POWER, {"names": ["VH", "ratio"]}, "trained on"),
        (POWER[:1], {}, "has 1 band, but"),
        (POWER, {"georef": UTM.coarsen(2)}, "20 m against 10 m"),
        ((np.sqrt(POWER) * 600).astype("u2"), {}, "far outside the training classes"),
        (POWER * 1e-4, {}, "-50 dB in band 1"),
        (POWER, {"units": "grey"}, "grey levels do not convert"),
    ],
)
def test_an_unsuitable_scene_is_refused_with_the_cause(tmp_path, values, metadata, cause):
    with pytest.raises(ArtexError, match=rf"a\.tif.*{cause}"):
        opened(write(tmp_path / "a.tif", values, **metadata), MODEL)


@pytest.mark.parametrize("values", [POWER / 100, POWER / 100 - 0.001, POWER * np.nan])
def test_calm_water_and_empty_scenes_are_ordinary(tmp_path, values):
    assert opened(write(tmp_path / "a.tif", values), MODEL).units == "power"


def test_a_pixel_size_a_little_off_is_ordinary(tmp_path):
    assert opened(write(tmp_path / "a.tif", POWER), replace(MODEL, pixel_size=14)).shape == (70, 90)
