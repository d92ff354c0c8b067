"""Guesses about planes whose names say little: what they are, their order and their units."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from artex_scale import info
from artex_scale.core.errors import ArtexError
from artex_scale.read import names
from artex_scale.scene.expectation import Expectation, LayerLevel
from tests.support.scenes import opened, read, speckle, vrt, whole, write

POWER = speckle()
AMPLITUDE, DB = np.sqrt(POWER), 10 * np.log10(POWER)
ROW, COLUMN = np.indices(POWER.shape[1:], "f4")
ANGLE = 35 + COLUMN / 100
LEVELS = ((0.05, 0.4), (0.02, 0.2))


SPELLINGS = """VV 0_VV Sigma0VV sigma0vv_db gammaVV VVdB VVVV V/V vv-pol VV_1 VV_masked
S1A_IW_GRDH_1SDV_20200101T000000_VV Gamma0_IW1_VV_mst_01Jan2020"""


@pytest.mark.parametrize("name", SPELLINGS.split())
def test_a_polarisation_however_it_is_spelled(name):
    assert (names.polarisation(name), names.layer_in(name)) == ("VV", None)


def test_a_name_that_ends_in_db_speaks_for_every_band_that_may_be_so(tmp_path):
    bright = read(write(tmp_path / "a_db.tif", [*(DB + 50), ANGLE], names=["VV", "VH", "angle"]))
    assert_allclose(bright, AMPLITUDE * 10**2.5, rtol=2e-3)
    mixed = read(write(tmp_path / "b_db.tif", [*DB, POWER[0]]))
    assert_allclose(mixed, [*AMPLITUDE, AMPLITUDE[0]], rtol=2e-3)


@pytest.mark.parametrize("name", ["savvy", "VV/VH", "VVVH", "HHHV", "1SDV", "rh", "lv_theta"])
def test_what_is_no_polarisation(name):
    assert names.polarisation(name) is None


@pytest.mark.parametrize(
    ("name", "layer"),
    [(name, "incidence") for name in ("0_angle", "angle_1", "S1A_20200101_angle", "IncAngle")]
    + [(name, "incidence") for name in ("incidenceAngleFromEllipsoid", "VV_angle", "theta_deg")]
    + [("projectedLocalIncidenceAngle", "local_incidence"), ("2020_linci", "local_incidence")]
    + [(name, name.lower()) for name in ("dataMask", "0_qa", "numberOfLooks", "look_angle")]
    + [(name, None) for name in ("before", "ratio", "triangle", "angle_corrected_VV", "B4")],
)
def test_a_layer_under_any_prefix_or_ending(name, layer):
    assert names.layer_in(name) == layer


@pytest.mark.parametrize(
    "backscatter", [DB, POWER, (AMPLITUDE * 500).round()], ids=["db", "power", "dn"]
)
@pytest.mark.parametrize(
    ("plane", "layer"),
    [
        (ANGLE, "incidence"),
        (ANGLE.round(), "incidence"),
        (np.radians(ANGLE), "incidence"),
        (35 + 15 * np.sin(ROW / 6) * np.cos(COLUMN / 7), "incidence"),
        ((ROW > 20).astype("f4"), "mask"),
        (ROW * 0 + 255, "mask"),
        (900 + 3 * ROW + COLUMN, "band2"),
        (0.3 + 0.5 * np.sin(ROW / 6), "band2"),
    ],
)
def test_a_nameless_plane_without_speckle_is_a_layer(tmp_path, backscatter, plane, layer):
    alone = opened(write(tmp_path / "alone.tif", backscatter))
    path = write(tmp_path / "a.tif", [backscatter[0], plane, backscatter[1]])
    assert (opened(path).bands, opened(path).spare_layers) == (("band 1", "band 2"), (layer,))
    in_degrees = ANGLE if layer == "incidence" and plane.max() < 2 else plane
    assert_allclose(read(path, layers=layer), [*whole(alone), in_degrees], rtol=1e-6)


@pytest.mark.parametrize("third", [DB[0] - DB[1], DB[0] / DB[1], DB.mean(axis=0)])
def test_a_ratio_of_the_others_stays_a_band(tmp_path, third):
    scene = opened(write(tmp_path / "a.tif", [*DB, third]))
    assert [band.units for band in scene.channels] == ["db"] * 3


def test_a_model_that_took_an_angle_for_a_band_still_gets_it(tmp_path):
    for labels in (None, ["0_VV", "0_angle"]):
        path = write(tmp_path / "a.tif", [DB[0], ANGLE], names=labels, units="dB")
        wanted = ("VV", "0_angle") if labels else ("band 1", "band 2")
        assert_allclose(read(path, Expectation(wanted, (), "db"))[1], 10 ** (ANGLE / 20), rtol=1e-5)


def test_polarisations_in_different_units(tmp_path):
    for values in ([DB[0], POWER[1]], [POWER[0], DB[1]]):
        for labels in (None, ["VV", "VH"]):
            assert_allclose(read(write(tmp_path / "a.tif", values, names=labels)), AMPLITUDE, 1e-5)


@pytest.mark.parametrize("bands", [("VV", "VH"), ("band 1", "band 2")])
@pytest.mark.parametrize("values", [POWER, DB])
def test_nameless_bands_are_put_in_order_by_their_levels(tmp_path, bands, values):
    expects = Expectation(bands, (), "power", None, LEVELS)
    for order in ([0, 1], [1, 0]):
        scene = opened(write(tmp_path / "a.tif", values[order]), expects)
        assert_allclose(whole(scene), AMPLITUDE, rtol=1e-5)
        assert bool(scene.guesses) == (order == [1, 0])


def test_the_order_of_two_dates_is_never_changed(tmp_path):
    expects = Expectation(("band 1", "band 2"), (), "power", None, ((0.2, 0.4), (0.03, 0.4)))
    assert_array_equal(read(write(tmp_path / "a.tif", POWER[::-1]), expects), AMPLITUDE[::-1])


def test_an_order_that_levels_cannot_settle_is_refused(tmp_path):
    quad = np.concatenate([POWER, speckle(seed=1)])
    expects = Expectation(("HH", "HV", "VV", "VH"), (), "power")
    with pytest.raises(ArtexError, match=r"another order.*name the bands"):
        opened(write(tmp_path / "a.tif", quad[[0, 2, 1, 3]]), expects)
    first = Expectation.of(opened(write(tmp_path / "first.tif", POWER)))
    with pytest.raises(ArtexError, match="another order"):
        opened(write(tmp_path / "second.tif", POWER[::-1]), first)


def test_a_vrt_names_its_bands_after_their_files(tmp_path):
    for name, plane in {"VH": POWER[1], "VV": POWER[0], "angle": ANGLE}.items():
        write(tmp_path / f"x_{name}.tif", plane)
    scene = opened(vrt(tmp_path / "a.vrt", ["x_VH.tif", "x_VV.tif", "x_angle.tif"]))
    assert (scene.bands, scene.spare_layers) == (("VH", "VV"), ("incidence",))


def test_raw_numbers_do_not_join_calibrated_scenes_in_training(tmp_path):
    first = Expectation.of(opened(write(tmp_path / "a.tif", POWER)))
    assert opened(write(tmp_path / "sea.tif", POWER / 100), first)
    with pytest.raises(ArtexError, match="in the first scene; calibrate"):
        opened(write(tmp_path / "b.tif", (AMPLITUDE * 500).astype("u2")), first)


def with_layer(folder, name, values, expects=None, unit=None):
    layer = write(folder / f"{len(list(folder.iterdir()))}.tif", values, units=unit)
    return opened(write(folder / "a.tif", POWER), expects, layers={name: layer})


@pytest.mark.parametrize(
    ("name", "trained", "given", "unit"),
    [
        ("incidence", ANGLE, np.radians(ANGLE), None),
        ("incidence", ANGLE, (ANGLE * 100).round().astype("u2"), None),
        ("height", 100 + ROW, (100 + ROW) / 0.3048, "ft"),
    ],
)
def test_a_layer_is_brought_to_the_units_of_training(tmp_path, name, trained, given, unit):
    expects = Expectation.of(with_layer(tmp_path, name, trained))
    assert_allclose(whole(with_layer(tmp_path, name, given, expects, unit))[2], trained, 1e-5)
    already_open = with_layer(tmp_path, name, given, None, unit)
    assert_allclose(read(already_open, expects)[2], trained, 1e-5)
    older = replace(expects, layer_levels=())
    assert_array_equal(whole(with_layer(tmp_path, name, given, older))[2], given)


def test_a_layer_on_another_scale_is_refused_and_other_terrain_is_not(tmp_path):
    expects = Expectation.of(with_layer(tmp_path, "ndvi", ROW / 100))
    with pytest.raises(ArtexError, match=r"ndvi layer that reaches.*units differ"):
        with_layer(tmp_path, "ndvi", ROW * 100, expects)
    expects = Expectation.of(with_layer(tmp_path, "height", ROW / 10))
    assert with_layer(tmp_path, "height", 3000 + ROW, expects).layers == ("height",)


def test_info_gives_each_guess_with_its_reason(tmp_path):
    facts = info(write(tmp_path / "a.tif", [np.where(COLUMN < 9, 0, DB[0]), ANGLE]))
    assert [tuple(guess.values()) for guess in facts["guesses"]] == [
        ("band 2 is the layer incidence", "it has no speckle, and lies between 35 and 35.9"),
        ("0 dB is fill in band 1", "it is constant along the edge"),
    ]


@pytest.mark.parametrize("unit", [np.radians(1), 1, 10, 100])
def test_an_angle_is_in_degrees_from_the_start_but_for_a_model_of_other_units(tmp_path, unit):
    scene = with_layer(tmp_path, "incidence", ANGLE * np.float32(unit))
    assert_allclose(whole(scene)[2], ANGLE, 1e-5)
    of_radians = replace(Expectation.of(scene), layer_levels=(LayerLevel("incidence", 0.62),))
    again = with_layer(tmp_path, "incidence", ANGLE * np.float32(unit), of_radians)
    assert_allclose(whole(again)[2], np.radians(ANGLE), 1e-5)


@pytest.mark.parametrize("radar", [["VV", "VH"], ["before", "after"]])
def test_bands_that_are_no_radar_are_left_out_with_a_word(tmp_path, caplog, radar):
    others = {"NDVI": POWER[0] - 0.3, "B8" if "VV" in radar else "nir": 9000 * POWER[0]}
    path = write(tmp_path / "a.tif", [*DB, *others.values()], names=[*radar, *others])
    assert_allclose(read(path), AMPLITUDE, 1e-5)
    assert f"{', '.join(others)} left out" in caplog.text
    assert_allclose(read(path, layers="ndvi"), [*AMPLITUDE, others["NDVI"]], 1e-5)
    stack = f"{write(tmp_path / 'b.tif', DB)}+{write(tmp_path / 'ndvi.tif', others['NDVI'])}"
    assert opened(stack).spare_layers == ("ndvi",)


def test_a_file_of_nothing_but_such_values_keeps_its_bands(tmp_path):
    assert len(opened(write(tmp_path / "a.tif", np.tanh(DB / 10 + 1.3))).bands) == 2
