"""Fill that no tag marks, the fringe beside it, and the dark or bright ground that is neither."""

import numpy as np
import pytest
import xarray
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import binary_dilation, gaussian_filter

from artex_scale import ingest
from artex_scale.core.errors import ArtexError
from artex_scale.core.window import Window
from tests.support.scenes import in_tiles, opened, read, speckle, whole, write
from tests.support.tiles import Corners, run
from tests.support.tiles import read as read_map

SHAPE = (200, 260)
POWER = speckle(2, SHAPE)
FORMS = {"power": POWER, "amplitude": np.sqrt(POWER), "db": 10 * np.log10(POWER)}
ROW, COLUMN = np.indices(SHAPE)
#: A wedge with a long thin tip, a strip, and a corner.
BORDER = (5 * ROW + COLUMN < 110) | (ROW >= 197) | (ROW - COLUMN > 186)
EDGE = np.random.default_rng(1).integers(5, 30, (SHAPE[0], 1))
NAMES = ["VV", "VH"]


def gaps(path, **options):
    return np.isnan(read(path, **options)[0])


@pytest.mark.parametrize("bands", [[0, 1], [1]], ids=["both", "one"])
@pytest.mark.parametrize(
    ("units", "fill"),
    [("db", fill) for fill in (0, -50, -99, -100, -999, -32768, 255, 9999, 1e20)]
    + [("power", fill) for fill in (-1, -99, -32768, 1, 1e-10, 255, 65535)]
    + [("amplitude", fill) for fill in (-1, -9999, 32767)],
)
def test_a_constant_border_is_nodata_and_has_no_say_in_the_units(tmp_path, units, fill, bands):
    values = FORMS[units].copy()
    for band in bands:
        values[band, BORDER] = fill
    given = {"units": units} if units == "amplitude" else {}
    planes = read(write(tmp_path / "a.tif", values, names=NAMES), **given)
    assert_allclose(planes, np.where(BORDER, np.nan, FORMS["amplitude"]), rtol=1e-5)


@pytest.mark.parametrize(
    ("units", "fill"), [("power", -32768), ("power", -7), ("db", 0), ("db", 77)]
)
def test_a_scene_that_is_mostly_fill_keeps_its_units(tmp_path, units, fill):
    scene = opened(write(tmp_path / "a.tif", np.where(COLUMN > 60, np.float32(fill), FORMS[units])))
    assert scene.units == units
    assert_array_equal(np.isnan(whole(scene)[0]), COLUMN > 60)


def test_a_usual_fill_value_is_nodata_even_in_one_pixel(tmp_path):
    values = FORMS["db"].copy()
    values[0, 70, 70], values[1, 90, 90] = -32768, -99
    assert gaps(write(tmp_path / "a.tif", values, nodata=-9999)).sum() == 2


@pytest.mark.parametrize("fill", [1, 65535])
def test_the_extremes_of_raw_numbers_are_fill_only_in_patches(tmp_path, fill):
    numbers = (500 * FORMS["amplitude"]).astype("u2")
    numbers[:, BORDER], numbers[:, 100:103, 100:104] = fill, fill
    assert_array_equal(gaps(write(tmp_path / "a.tif", numbers)), BORDER)


@pytest.mark.parametrize("names", [None, ["before", "before x", "after", "after x"]])
def test_the_zero_border_of_one_date_is_nodata_whatever_the_bands_are_called(tmp_path, names):
    dates = np.concatenate([POWER, np.where(COLUMN < 40, 0, speckle(2, SHAPE, seed=1))])
    assert_array_equal(gaps(write(tmp_path / "a.tif", dates, names=names)), COLUMN < 40)


@pytest.mark.parametrize("units", ["power", "db"])
@pytest.mark.parametrize(("width", "factor"), [(3, 1e-5), (25, 1e-4), (90, 1e-6)])
def test_the_fringe_of_a_border_goes_with_it(tmp_path, units, width, factor):
    power = np.where(EDGE + width > COLUMN, np.float32(factor) * POWER, POWER)
    values = np.where(COLUMN < EDGE, 0, power if units == "power" else 10 * np.log10(power))
    scene = opened(write(tmp_path / "a.tif", values))
    masked, fill = np.isnan(whole(scene)[0]), EDGE + width > COLUMN
    assert not (masked & ~fill).any()
    assert (fill & ~masked).sum() < 3  # one or two stray pixels pass for speckle
    assert_array_equal(in_tiles(scene, 23), whole(scene))


def test_a_large_window_finds_the_patches_that_cross_each_of_its_sides(tmp_path):
    values, window = 10 * np.log10(speckle(2, (1000, 1000))), Window(100, 110, 900, 890)
    values[:, :, :20] = 0
    for row, column in (95, 500), (899, 500), (500, 105), (500, 889):
        values[:, row : row + 6, column : column + 6] = 0
    scene = opened(write(tmp_path / "a.tif", values))
    planes = scene.read_date(window)
    assert np.isnan(planes[0]).sum() == 4 * 6
    assert_array_equal(planes, whole(scene)[:, *window.slices])


def test_fill_does_not_depend_on_the_chunks_of_a_dask_array(tmp_path):
    values = np.where(BORDER | (abs(ROW - 128) + abs(COLUMN - 128) < 5), 0, FORMS["db"])
    array = xarray.DataArray(values, dims=("band", "y", "x"))
    for name, source in {"whole": array, "chunked": array.chunk(50)}.items():
        run(source, tmp_path / f"{name}.tif", Corners(), chunk=64).require_complete()
    assert_array_equal(read_map(tmp_path / "whole.tif"), read_map(tmp_path / "chunked.tif"))


def lakes():
    random = np.random.default_rng(2)
    noisy = random.gamma(4, 1 / 4, POWER.shape).astype("f4")
    yield "calm", noisy * 3e-4
    yield "single look", random.exponential(2e-3, POWER.shape).astype("f4")
    yield "noise removed", (noisy - 1) * 2e-3
    yield "at a floor", np.maximum((noisy - [[[0.2]], [[1.3]]]) * 2e-3, 1e-5).astype("f4")
    yield "0 in one band", noisy * np.float32([[[3e-3]], [[0]]])


@pytest.mark.parametrize("lake", dict(lakes()).values(), ids=dict(lakes()))
def test_a_lake_that_meets_the_border_is_ground(tmp_path, lake):
    values = np.where(COLUMN < EDGE, 0, np.where(COLUMN < 100, lake, POWER))
    assert_array_equal(gaps(write(tmp_path / "a.tif", values)), COLUMN < EDGE)


def test_decibels_that_were_clipped_or_rounded_have_no_fill(tmp_path):
    town = FORMS["db"] + 16 * (abs(ROW - 100) < 30) * (abs(COLUMN - 130) < 30) + 5
    for name, values in {"clipped": town.clip(-25, 0), "rounded": town.round()}.items():
        assert not gaps(write(tmp_path / f"{name}.tif", values.astype("f4"))).any()


def test_a_border_at_the_ceiling_of_clipped_decibels_is_ambiguous(tmp_path):
    path = write(tmp_path / "a.tif", np.where(COLUMN < 9, 0, (FORMS["db"] + 7).clip(-25, 0)))
    with pytest.raises(ArtexError, match=r"clipped at 0 dB.*--nodata 0"):
        opened(path)
    assert gaps(path, nodata=0)[:, :9].all()
    assert not gaps(path, nodata="none").any()


def test_flat_shapes_are_no_fill(tmp_path):
    assert not gaps(write(tmp_path / "a.tif", np.where(BORDER, 1, 0.01).astype("f4"))).any()


@pytest.mark.parametrize("name", ["copy.tif", "copy.zarr"])
def test_a_copy_is_not_searched_for_fill_again(tmp_path, name):
    ingest(write(tmp_path / "a.tif", np.where(BORDER, 1, POWER)), tmp_path / name, nodata="none")
    assert not gaps(tmp_path / name).any()


@pytest.mark.parametrize("fill", [0, -32768, -99])
@pytest.mark.parametrize("date", [0, 2])
def test_fill_on_one_date_of_a_cube_is_nodata_on_that_date_alone(fill, date):
    values = np.stack([FORMS["db"]] * 3)
    values[date, :, BORDER] = fill
    times = np.array(["2024-05-01", "2024-05-13", "2024-05-25"], "datetime64[ns]")
    cube = xarray.DataArray(values, {"time": times, "band": NAMES}, ("time", "band", "y", "x"))
    scene = opened(cube)
    assert_array_equal(
        np.isnan(scene.read(scene.area)[:, 0]), [BORDER & (i == date) for i in range(3)]
    )


def good_scene(random, bands, water, town, treatment):
    """Power of land with calm water, a town and ships, as some processor leaves it."""
    shape = tuple(random.integers(150, 420, 2))
    row, column = np.indices(shape) / np.reshape(shape, (2, 1, 1))
    lake = np.hypot(row - random.random(), column - random.random()) < water
    level = np.where(lake, [[[random.uniform(-28, -20)]], [[-34]]], [[[-9]], [[-16]]])
    level += town * (np.hypot(row - random.random(), column - random.random()) < 0.15) * ~lake
    for top, left in random.integers(10, 120, (3, 2)):
        level[:, top : top + 4 + top % 12, left : left + 4 + left % 12] = 28
    looks, blur = random.choice([1, 4, 9]), random.choice([0, 0.8])
    waves = gaussian_filter(random.normal(size=(2 * looks, 2, *shape)), (0, 0, blur, blur))
    grain, noise = (waves**2).mean(axis=0) / waves.var(), 10**-2.4 * (treatment[0] == "denoised")
    power = ((10 ** (level / 10) + noise) * grain - noise)[bands]
    return power.clip(*(10 ** (np.array(limit) / 10) for limit in treatment[1:]))


#: What is done to the power, and the decibels at which it is then clipped below and above.
TREATMENTS = [("denoised", floor, 99) for floor in (-np.inf, -100, -60, -50)] + [
    ("clipped", *limits)
    for limits in [(-99, 0), (-25, 0), (-30, 5), (-99, 20), (-np.inf, 99), (-35, 99)]
]
#: How power is stored, with the file's tags, and the values that tools fill such files with.
STORAGE = {
    "power": (lambda p: p.astype("f4"), {}, [0, -9999, np.nan]),
    "amplitude": (lambda p: np.sqrt(p).astype("f4"), {"units": "amplitude"}, [0, -32768]),
    "numbers": (lambda p: (np.sqrt(p) * 4000).round().clip(0, 65535).astype("u2"), {}, [0]),
    "dB": (lambda p: (10 * np.log10(p)).astype("f4"), {}, [-np.inf, 0, -9999, 255]),
    "whole dB": (lambda p: (10 * np.log10(p)).round().astype("f4"), {}, [-np.inf, -999]),
    "packed dB": (lambda p: (1000 * np.log10(p + 1e-10)).astype("i2"), {"scale": 0.01}, [-32768]),
}


@settings(max_examples=50)
@given(
    seed=st.integers(0, 10**6),
    bands=st.sampled_from([[0], [1], [0, 1]]),
    water=st.sampled_from([0, 0.3, 0.6, 0.9]),
    town=st.sampled_from([0, 8, 12]),
    treatment=st.sampled_from(TREATMENTS),
    storage=st.sampled_from(list(STORAGE)),
)
def test_good_ground_is_never_masked_and_its_fill_is_still_found(
    tmp_path_factory, seed, bands, water, town, treatment, storage
):
    random, (store, tags, fills) = np.random.default_rng(seed), STORAGE[storage]
    with np.errstate(divide="ignore"):
        values = store(good_scene(random, bands, water, town, treatment))
    path, names = tmp_path_factory.mktemp("good") / "a.tif", [NAMES[band] for band in bands]
    scene = opened(write(path, values, names=names, **tags))
    zero = (values == scene.channels[0].zero).all(axis=0)
    stray = zero & (zero.sum() < 10)  # too few for the sample to tell them from nodata
    assert not np.isnan(whole(scene)[0, ~stray]).any()
    assert scene.channels[0].scale == tags.get("scale", 1)

    row, column = np.indices(values.shape[1:])
    border, fill = (
        column + row * random.uniform(0, 0.3) < random.uniform(20, 70),
        fills[seed % len(fills)],
    )
    if fill == 0 and storage == "dB" and treatment[2] == 0:
        return  # a border at the ceiling is ambiguous
    scene = opened(
        write(path, np.where(border, values.dtype.type(fill), values), names=names, **tags)
    )
    masked = np.isnan(whole(scene)[0])
    # Where fill meets water that is as dark, the line between them blurs.
    shore = binary_dilation(border, iterations=16) & binary_dilation(~border, iterations=16)
    assert_array_equal(masked[~shore & ~stray], border[~shore & ~stray])
    assert (masked != border).mean() < 0.01
    assert_array_equal(in_tiles(scene, 101), whole(scene))


@pytest.mark.parametrize(
    "form", [np.asarray, lambda power: 10 * np.log10(power)], ids=["power", "dB"]
)
@pytest.mark.parametrize("floor", [0, 1e-10, 1e-5])
def test_water_that_is_all_floor_in_one_band_is_ground(tmp_path, form, floor):
    power = np.where(COLUMN < 100, [POWER[0] / 20, np.full(SHAPE, floor, "f4")], POWER)
    with np.errstate(divide="ignore"):
        assert not gaps(write(tmp_path / "a.tif", form(power), names=NAMES)).any()


def test_a_town_that_is_all_ceiling_in_one_band_is_ground(tmp_path):
    town = np.where(COLUMN < 100, [FORMS["db"][0] * 0, FORMS["db"][1] + 14], FORMS["db"] - 5)
    assert not gaps(write(tmp_path / "a.tif", town, names=NAMES)).any()


@pytest.mark.parametrize(("units", "zero"), [("power", 0), ("db", -np.inf)])
def test_zeros_that_are_strewn_over_plain_speckle_are_nodata(tmp_path, units, zero):
    strewn = np.random.default_rng(3).random(SHAPE) < 0.02
    assert_array_equal(
        gaps(write(tmp_path / "a.tif", np.where(strewn, zero, FORMS[units]))), strewn
    )


@pytest.mark.parametrize(("storage", "zero"), [("power", 0), ("dB", -np.inf)])
def test_a_tag_of_no_return_takes_solid_areas_but_not_noise_subtracted_water(
    tmp_path, storage, zero
):
    power = good_scene(np.random.default_rng(1), [0, 1], 0.6, 0, ("denoised", -np.inf, 99))
    power[1, :20] = 0
    with np.errstate(divide="ignore"):
        path = write(tmp_path / "a.tif", STORAGE[storage][0](power), names=NAMES, nodata=zero)
    assert (power[1, 40:] == 0).mean() > 0.05
    assert gaps(path)[:20].all()
    assert not gaps(path)[40:].any()
    assert_array_equal(gaps(path, nodata=zero), (power == 0).any(axis=0))
