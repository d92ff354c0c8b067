"""A scene against what a model expects."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import rioxarray
from numpy.testing import assert_array_equal

from artex_scale.core.errors import ArtexError
from artex_scale.read.opening import expectation_of
from artex_scale.scene.expectation import Expectation
from tests.support.scenes import UTM, opened, read, scene_from_array, speckle, write

POWER = speckle()
MODEL = Expectation(("VV", "VH"), (), "power", 10, ((0.1, 0.4), (0.03, 0.2)))


@pytest.mark.parametrize("names", [["VH", "VV"], ["vh", "vv"], ["Gamma0_VH", "Gamma0_VV"]])
def test_bands_are_matched_by_name(tmp_path, names):
    path = write(tmp_path / "a.tif", POWER[::-1], names=names)
    assert_array_equal(read(path, MODEL), np.sqrt(POWER))


def test_bands_without_names_are_matched_by_position(tmp_path):
    assert_array_equal(read(write(tmp_path / "a.tif", POWER), MODEL), np.sqrt(POWER))


def test_a_model_takes_the_bands_that_it_knows(tmp_path):
    path = write(tmp_path / "a.tif", POWER, names=["VV", "VH"])
    assert_array_equal(read(path, Expectation(("VH",), (), "power")), np.sqrt(POWER[1:]))


def test_a_calm_sea_in_known_units_suits_a_model_of_land(tmp_path):
    land = replace(MODEL, level_range=((0.4, 0.5), (0.4, 0.5)))
    calm = POWER / np.median(POWER) * 10**-2.8
    assert opened(write(tmp_path / "a.tif", calm), land, units="power").units == "power"
    with pytest.raises(ArtexError, match="far outside"):
        opened(write(tmp_path / "a.tif", calm / 100), land, units="power")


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


@pytest.mark.parametrize(("trained", "given"), [("power", "amplitude"), ("amplitude", "power")])
def test_power_and_amplitude_are_not_taken_for_each_other(tmp_path, trained, given):
    power = np.random.default_rng(0).gamma(4, 0.02, (1, 80, 80)).astype("f4")
    stored = {"power": power, "amplitude": np.sqrt(power)}
    scene = opened(write(tmp_path / "a.tif", stored[trained]), units=trained)
    expects = replace(expectation_of(scene), level_range=((0.05, 0.3),))
    with pytest.raises(ArtexError, match=f"those of {given}; say which"):
        read(write(tmp_path / "b.tif", stored[given]), expects)
    assert_array_equal(read(tmp_path / "b.tif", expects, units=given), np.sqrt(power))
    assert opened(write(tmp_path / "brighter.tif", 3 * stored[trained]), expects).units == trained


def test_decibels_that_are_called_power_are_refused(tmp_path):
    with pytest.raises(ArtexError, match="pass --units db"):
        read(write(tmp_path / "a.tif", 10 * np.log10(POWER)), units="power")


@pytest.mark.parametrize(
    ("trained", "level", "suits"),
    [
        (120, 0, True),
        (120, 2, True),
        (120, 255, True),
        (120, 0.4, False),
        (120, 30e3, False),
        (0.5, 120, False),
        (30e3, 120, False),
        (30e3, 9e3, True),
    ],
)
def test_a_picture_must_be_on_the_models_scale_of_grey(tmp_path, trained, level, suits):
    expects = Expectation(("band 1",), (), "grey", None, ((trained / 3, trained),))
    path = write(tmp_path / "a.tif", np.full((1, 40, 40), level, "f4"))
    with nullcontext() if suits else pytest.raises(ArtexError, match="scale it as the training"):
        assert read(path, expects).mean() == level


def test_bands_that_xarray_reordered_keep_their_names(tmp_path):
    path = write(tmp_path / "a.tif", POWER, names=["VV", "VH"])
    with rioxarray.open_rasterio(path) as raster:
        assert_array_equal(read(raster.isel(band=[1, 0]), MODEL), np.sqrt(POWER))
        assert opened(raster.sel(band=2)).bands == ("VH",)
