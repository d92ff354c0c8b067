"""Units and nodata."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from artex_scale.core.errors import ArtexError
from artex_scale.read.opening import expectation_of
from artex_scale.scene.expectation import Expectation
from artex_scale.scene.units import DARK
from tests.support.scenes import in_tiles, opened, read, speckle, whole, write

POWER = speckle()
AMPLITUDE, DB = np.sqrt(POWER), 10 * np.log10(POWER)
HOLE = np.zeros(POWER.shape[1:], bool)
HOLE[10:30, 20:25] = HOLE[-1, -1] = True

FORMS = {
    "power": (POWER, {}),
    "power in float64": (POWER.astype("f8"), {}),
    "dB": (DB, {}),
    "amplitude": (AMPLITUDE, {"units": "amplitude"}),
    "complex": ((AMPLITUDE * np.exp(1j * DB)).astype("c8"), {}),
    "scaled dB": ((DB * 500).round().astype("i2"), {"scale": 0.002}),
    "scaled power": ((POWER * 1e8).round().astype("u4"), {"scale": 1e-8}),
    "complex integers": (
        (AMPLITUDE * 2e4 * np.exp(1j * DB)).round().astype("c8"),
        {"dtype": "complex_int16", "scale": 5e-5},
    ),
}


@pytest.mark.parametrize(("values", "metadata"), FORMS.values(), ids=FORMS)
def test_every_form_of_a_scene_reads_alike(tmp_path, values, metadata):
    assert_allclose(read(write(tmp_path / "a.tif", values, **metadata)), AMPLITUDE, rtol=2e-3)


@pytest.mark.parametrize(
    ("values", "metadata", "given", "trained", "units"),
    [
        (POWER, {}, None, None, "power"),
        ((AMPLITUDE * 200).astype("u1"), {}, None, None, "grey"),
        ((AMPLITUDE * 600).astype("u2"), {}, None, None, "amplitude"),
        (AMPLITUDE, {}, None, "amplitude", "amplitude"),
        (DB, {}, None, "power", "db"),
        (DB + 16, {}, None, "power", "db"),
        (POWER, {}, None, "db", "power"),
        (DB + 50, {}, None, "db", "db"),
        (DB + 50, {"units": "dB"}, None, "power", "db"),
        (DB + 50, {"names": ["Sigma0_VV_db", "Sigma0_VH_db"]}, None, None, "db"),
        (POWER, {"units": "dB"}, "amplitude", "power", "amplitude"),
        (POWER * np.nan, {}, None, "db", "db"),
        (POWER / 100 - 0.002, {}, None, None, "power"),
    ],
)
def test_units_go_by_option_metadata_values_and_model_in_turn(
    tmp_path, values, metadata, given, trained, units
):
    expects = trained and Expectation(("band 1", "band 2"), (), trained)
    assert (
        opened(write(tmp_path / "a.tif", values, **metadata), expects, units=given).units == units
    )


def test_units_are_found_in_a_scene_that_is_mostly_empty(tmp_path):
    values = np.full((1, 1500, 1500), np.nan, "f4")
    values[:, :200, -200:] = -12
    assert opened(write(tmp_path / "a.tif", values)).units == "db"


def test_a_bright_tile_of_a_decibel_scene_is_still_in_decibels(tmp_path):
    values = DB.copy()
    values[:, :16, :16] = 6
    scene = opened(write(tmp_path / "a.tif", values))
    assert_allclose(in_tiles(scene, 16)[:, :16, :16], 10**0.3, rtol=1e-5)


@pytest.mark.parametrize("times", [10, 100, 1000])
@pytest.mark.parametrize("shift", [-14, 0, 9])
def test_decibels_that_were_packed_without_their_scale_are_unpacked(tmp_path, times, shift, caplog):
    path = write(tmp_path / "a.tif", ((DB + shift)[1] * times).round().astype("i4"))
    assert_allclose(read(path)[0], AMPLITUDE[1] * 10 ** (shift / 20), rtol=0.006)
    assert f"decibels × {times} and" in caplog.text


def test_packed_floats_are_unpacked_in_every_band_and_a_floor_is_no_packing(tmp_path):
    assert_allclose(read(write(tmp_path / "a.tif", 10 * (DB + 6))), AMPLITUDE * 10**0.3, rtol=1e-4)
    for share in (0.2, 0.7):
        floored = np.where(np.random.default_rng(0).random(HOLE.shape) < share, -100, DB[1])
        assert opened(write(tmp_path / "b.tif", floored)).channels[0].scale == 1


def test_decibels_on_no_usual_scale_are_refused(tmp_path):
    with pytest.raises(ArtexError, match="cannot be decibels"):
        opened(write(tmp_path / "a.tif", (DB * 100 + 5000).astype("u2")), units="db")
    scene = opened(write(tmp_path / "b.tif", DB))
    expects = replace(expectation_of(scene), level_range=((0.05, 0.4),) * 2)
    assert opened(write(tmp_path / "c.tif", (DB * 100).astype("i2")), expects).units == "db"
    with pytest.raises(ArtexError, match="decibels times some factor"):
        opened(write(tmp_path / "d.tif", (DB * 200).astype("i2")), expects)


@pytest.mark.parametrize(
    ("values", "fill", "metadata", "options"),
    [
        (DB, -99, {"nodata": -99}, {}),
        (DB, -99, {}, {"nodata": "-99"}),
        (DB, -9999, {}, {}),
        (DB, np.nan, {}, {}),
        (DB, -np.inf, {}, {}),
        (POWER, np.inf, {}, {}),
        (POWER, -3.4028235e38, {}, {}),
        (POWER.astype("f8"), -1.7976931348623157e308, {"nodata": -1.7976931348623157e308}, {}),
        (POWER, 0, {}, {}),
        (AMPLITUDE, 0, {"units": "amplitude"}, {}),
        (POWER, 5, {"mask": ~HOLE}, {}),
    ],
)
def test_nodata_is_exactly_where_it_is_marked(tmp_path, values, fill, metadata, options):
    holed = np.where(HOLE, values.dtype.type(fill), values)
    planes = read(write(tmp_path / "a.tif", holed, **metadata), **options)
    assert_allclose(planes, np.where(HOLE, np.nan, AMPLITUDE), rtol=1e-5)


def test_nodata_in_one_band_is_nodata_in_both(tmp_path):
    values = POWER.copy()
    values[1, HOLE] = np.nan
    assert_array_equal(np.isnan(read(write(tmp_path / "a.tif", values))), [HOLE, HOLE])


def test_zero_in_one_band_and_negative_power_are_valid_and_dark(tmp_path):
    values = POWER.copy()
    values[1, HOLE], values[:, 50:] = 0, -1e-4
    planes = read(write(tmp_path / "a.tif", values))
    assert not np.isnan(planes).any()
    assert planes[:, 50:].max() == np.float32(DARK)
    assert_allclose(planes[0, :50], AMPLITUDE[0, :50], rtol=1e-6)


def test_zero_is_black_in_a_picture(tmp_path):
    assert read(write(tmp_path / "a.tif", np.where(HOLE, 0, 9).astype("u1")))[0, -1, -1] == 0


def test_nodata_none_overrides_the_tag_and_the_zeros(tmp_path):
    path = write(tmp_path / "a.tif", np.where(HOLE, 0, POWER), nodata=0)
    assert read(path, nodata="none")[:, HOLE].max() == 0


def test_transparency_is_nodata_and_not_a_band(tmp_path):
    rgba = np.stack([*np.full((3, *HOLE.shape), 90), np.where(HOLE, 0, 255)]).astype("u1")
    scene = opened(write(tmp_path / "a.png", rgba, driver="PNG"))
    assert_array_equal(whole(scene), np.where(HOLE, np.nan, rgba[:3]))


def test_bright_targets_change_no_other_pixel(tmp_path):
    planes = read(write(tmp_path / "a.tif", np.where(HOLE, POWER * 1000, POWER)))
    assert_array_equal(planes[:, ~HOLE], read(write(tmp_path / "b.tif", POWER))[:, ~HOLE])
