"""Products of known terrain, made by code of their own, come back as the ground that they show."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import Transformer
from rasterio.crs import CRS
from scipy import ndimage

from artex_scale.core.window import Window
from artex_scale.geo.georef import AffineGrid
from artex_scale.read.sentinel1.annotation import read_swath
from artex_scale.scene.expectation import Expectation
from tests.support.scenes import in_tiles, opened, whole, write
from tests.support.sentinel1 import with_pixels
from tests.support.terrain import (
    ASCENDING,
    DESCENDING,
    Pass,
    Site,
    hills,
    level,
    space,
    unit,
    write_dem,
)

MOUNTAINS = hills(250, 1200)
LAYERS = ["height", "slope", "local_incidence", "incidence"]


def even(east, north):
    return np.full(east.shape, 0.1)


def waves(east, north):
    return 10 ** (-1 + 0.3 * np.sin(east / 37) * np.cos(north / 29))


def decibels(scene):
    return 20 * np.log10(whole(scene)[0])


def corrected(folder, terrain, gamma0, overpass=Pass(), expects=None, **options):  # noqa: B008
    product = overpass.write(folder, overpass.image(terrain, gamma0), terrain)
    reach = 3000 + max(overpass.shape) * overpass.spacing
    dem = write_dem(folder / "dem.tif", terrain, overpass.site, reach=reach)
    return opened(product, expects, dem=dem, **options)


@pytest.fixture(scope="module")
def mountains(tmp_path_factory):
    return corrected(tmp_path_factory.mktemp("mountains"), MOUNTAINS, even, layers=LAYERS)


def test_flat_ground_has_its_level_and_no_stripes(tmp_path):
    overpass = Pass()
    edges = np.array([overpass.find(80, pixel, level(300))[:2] for pixel in (0, 199)]).T
    beta0 = 0.1 / np.tan(np.radians(np.linspace(*overpass.incidence(*edges), 200)))
    product = overpass.write(tmp_path, np.broadcast_to(beta0, (1, 160, 200)))
    scene = opened(product, dem=write_dem(tmp_path / "dem.tif", level(300)))
    values = decibels(scene)
    assert (scene.georef.crs, scene.georef.transform.a) == ("EPSG:32633", 10)
    assert np.isfinite(values).sum() == pytest.approx(160 * 200, rel=0.02)
    assert np.nanmax(abs(values + 10)) < 0.015  # the rounding of the digital numbers
    assert (scene.correction.layover, scene.correction.shadow) == (0, 0)


@pytest.mark.parametrize(
    ("overpass", "crs"),
    [
        (Pass(heading=ASCENDING), 32633),
        (Pass(heading=DESCENDING), 32633),
        (Pass(Site(179.999, -17), ASCENDING), 32760),
        (Pass(Site(-40, 85), 250), 32661),
        (Pass(mode="S3", offset=330_000), 32633),
    ],
    ids=["ascending", "descending", "antimeridian", "polar", "stripmap"],
)
def test_a_pattern_on_hills_comes_back_in_its_place(tmp_path, overpass, crs):
    scene = corrected(tmp_path, hills(90), waves, overpass)
    east, north = overpass.site.pixel_centres(scene.grid)
    values = decibels(scene)
    known = np.isfinite(values)
    assert scene.georef.crs.to_epsg() == crs
    assert known.sum() > 25_000

    def misfit(dx, dy):
        return np.std((values - 10 * np.log10(waves(east + dx, north + dy)))[known])

    assert abs(np.mean((values - 10 * np.log10(waves(east, north)))[known])) < 0.05
    assert misfit(0, 0) < 0.2
    assert misfit(0, 0) < min(misfit(*metres) for metres in [(1, 0), (-1, 0), (0, 1), (0, -1)])


def test_extra_wide_swath_keeps_its_own_spacing(tmp_path):
    overpass = Pass(shape=(80, 100), mode="EW", spacing=40, offset=280_000)
    scene = corrected(tmp_path, hills(120, 4000), even, overpass)
    assert scene.georef.transform.a == 40
    assert np.nanmax(abs(decibels(scene) + 10)) < 0.4


def hidden_by_brute_force(overpass, terrain, east, north):
    """Whether places are in layover and in shadow, by walking out from each along its line."""
    turn, steps = np.radians(overpass.heading), np.arange(-1500, 1500, 5.0)
    east, north = east[:, None] + steps * np.cos(turn), north[:, None] - steps * np.sin(turn)
    places = space(*overpass.site.lon_lat(east, north), terrain(east, north))
    _, pixel, back = overpass.see(places)
    here, nearer = steps == 0, steps < 0
    overlaid = np.where(nearer, pixel > pixel[:, here], pixel < pixel[:, here]).any(axis=1)
    up = places[:, here] / np.linalg.norm(places[:, here], axis=-1, keepdims=True)
    across = up - back[:, here] * (up * back[:, here]).sum(-1, keepdims=True)
    above_the_ray = ((places - places[:, here]) * across).sum(-1) > 0
    inside = (pixel[:, here] > 2) & (pixel[:, here] < overpass.shape[1] - 3)
    return overlaid, (above_the_ray & nearer).any(axis=1), inside[:, 0]


def test_layover_and_shadow_are_nodata_and_their_shares_are_given(mountains):
    values = decibels(mountains)
    assert np.nanpercentile(abs(values + 10), 99) < 0.3
    assert np.nanmax(abs(values + 10)) < 2

    east, north = (plane[::7, ::7] for plane in Site().pixel_centres(mountains.grid))
    line = Pass().see(space(*Site().lon_lat(east, north), MOUNTAINS(east, north)))[0]
    seen = (line > 2) & (line < 157)
    layover, shadow, inside = hidden_by_brute_force(Pass(), MOUNTAINS, east[seen], north[seen])
    valid = np.isfinite(values[::7, ::7][seen])
    assert not (valid & (layover | shadow)).any()
    assert valid[inside & ~layover & ~shadow].mean() > 0.85
    assert (
        0.1 < layover[inside].mean() < mountains.correction.layover < layover[inside].mean() + 0.1
    )
    assert 0.01 < (shadow & ~layover)[inside].mean() < mountains.correction.shadow < 0.06


def test_a_peak_outside_the_area_still_shades_it(tmp_path):
    def peak(east, north):
        return 300 + 2500 * np.exp(-(((east - 2000) / 250) ** 2))

    overpass = Pass(heading=180)
    product = overpass.write(tmp_path, np.full((1, 160, 200), 0.1))
    dem = write_dem(tmp_path / "dem.tif", peak, reach=6000)
    scene = opened(product, dem=dem)
    east, _ = Site().pixel_centres(scene.grid)
    assert np.isnan(in_tiles(scene, 100)[0][east > 100]).all()


def test_the_layers_describe_the_terrain(mountains):
    _, height, slope, local, incidence = whole(mountains)
    east, north = Site().pixel_centres(mountains.grid)
    known = np.isfinite(height)
    rises = [
        (MOUNTAINS(east + x, north + y) - MOUNTAINS(east - x, north - y)) / 2 for x, y in np.eye(2)
    ]
    assert_allclose(height[known], MOUNTAINS(east, north)[known] - 45.9, atol=0.5)  # the geoid
    assert_allclose(slope[known], np.degrees(np.arctan(np.hypot(*rises)))[known], atol=1.2)
    assert_allclose(
        incidence[known], Pass().incidence(*Site().lon_lat(east, north))[known], atol=0.1
    )

    places = space(*Site().lon_lat(east, north), MOUNTAINS(east, north))
    normals = np.cross(np.gradient(places, axis=0), np.gradient(places, axis=1))
    cosine = (normals * Pass().see(places)[2]).sum(-1) / np.linalg.norm(normals, axis=-1)
    assert_allclose(local[known], np.degrees(np.arccos(cosine))[known], atol=0.6)


@given(
    top=st.integers(0, 250),
    left=st.integers(0, 500),
    rows=st.integers(1, 90),
    cols=st.integers(1, 200),
)
def test_no_bit_depends_on_the_window(mountains, top, left, rows, cols):
    window = Window(top, left, top + rows, left + cols).intersection(mountains.grid.window)
    assert_array_equal(mountains.read_date(window), whole(mountains)[:, *window.slices])


def test_a_scene_survives_the_journey_to_a_worker(mountains):
    assert_array_equal(in_tiles(pickle.loads(pickle.dumps(mountains)), 130), whole(mountains))


@pytest.mark.parametrize(("crs", "size"), [(None, 30), ("EPSG:4326", 3e-4), ("EPSG:3035", 5)])
def test_other_grids_average_and_do_not_merely_sample(tmp_path, crs, size):
    overpass = Pass()
    beta0 = overpass.image(hills(), even) * np.random.default_rng(0).gamma(4, 1 / 4, (160, 200))
    product, dem = (
        overpass.write(tmp_path, beta0, hills()),
        write_dem(tmp_path / "dem.tif", hills()),
    )
    scene = opened(product, dem=dem, crs=crs, resolution=size)
    assert (scene.georef.crs, scene.georef.transform.a) == (crs or "EPSG:32633", size)
    power = whole(scene)[0] ** 2
    assert np.nanmean(power) == pytest.approx(0.1, rel=0.02)
    assert np.nanstd(power) < (0.036 if size == 5 else 0.018)
    assert_array_equal(in_tiles(scene, 41 if size != 5 else 400), whole(scene))


def test_the_other_side_of_the_track_shows_no_mirror_image(mountains):
    geocoded = mountains.channels[0].pixels
    up, ahead = Pass().state(0.1)
    right, place = unit(np.cross(ahead, up)), space(Site().lon, Site().lat, 300)
    mirrored = place - 2 * (place @ right) * right
    lon, lat, _ = Transformer.from_crs(4978, 4979, always_xy=True).transform(*mirrored)
    left, top = map(int, mountains.georef.to_pixels(lon, lat, "EPSG:4326"))
    planes = np.empty((1, 100, 100), np.float32)
    geocoded.read([0], Window(top - 50, left - 50, top + 50, left + 50), planes)
    assert np.isnan(planes).all()


def test_fill_stays_nodata_and_does_not_darken_its_neighbours(tmp_path):
    overpass = Pass()
    beta0 = overpass.image(hills(), even)
    beta0[:, :, :30] = beta0[:, 70:75] = np.nan
    product = overpass.write(tmp_path, beta0, hills())
    values = decibels(opened(product, dem=write_dem(tmp_path / "dem.tif", hills())))
    assert np.nanmax(abs(values + 10)) < 0.2
    assert ndimage.label(np.isfinite(values))[1] == 2


def test_a_model_of_sigma0_gets_the_products_own_pixels_in_their_true_places(tmp_path):
    expects = Expectation(("VV",), (), "power")
    scene = corrected(tmp_path, hills(), waves, expects=expects)
    uncorrected = opened(next(tmp_path.glob("*.SAFE")), expects, dem="none")
    values, east, north = whole(scene)[0], *Site().pixel_centres(scene.grid)
    known = np.isfinite(values)
    line, pixel, _ = Pass().see(space(*Site().lon_lat(east, north), hills()(east, north))[known])
    nearest = whole(uncorrected)[0][line.round().astype(int), pixel.round().astype(int)]
    assert np.mean(values[known] == nearest) > 0.99
    assert scene.correction.backscatter == "sigma0"
    flattened = opened(
        next(tmp_path.glob("*.SAFE")), replace(expects, backscatter=None), dem=tmp_path / "dem.tif"
    )
    assert flattened.correction.backscatter == "gamma0"


@pytest.mark.parametrize("name", ["s1-safe-grd-rome/*.SAFE", "s1-safe-stactools/*_EW_*"])
def test_real_geometry_over_the_ellipsoid_gives_the_products_own_gamma0(data, tmp_path, name):
    product = with_pixels(next(data.glob(f"products/{name}")), tmp_path, number=30_000)
    gamma0 = Expectation(("HH" if "EW" in name else "VV",), (), "power", backscatter="gamma0")
    radar = opened(product, gamma0, dem="none")
    globe = AffineGrid(Affine(1, 0, -180, 0, -1, 90), CRS.from_epsg(4979))
    dem = write(tmp_path / "ellipsoid.tif", np.zeros((180, 360), "f4"), globe)
    swath = read_swath(radar.channels[0].pixels.annotation)
    for share in (0.03, 0.97):
        lon, lat = radar.georef.to_world(radar.shape[1] * share, 3000)
        scene = opened(
            product, gamma0, dem=dem, bbox=(lon - 0.02, lat - 0.01, lon + 0.02, lat + 0.01)
        )
        rows, cols = np.indices(scene.area.shape) + 0.5
        _, pixel = swath.to_image(
            *scene.grid[scene.area].georef.to_world(cols, rows, "EPSG:4326"), 0
        )
        tabled = radar.read_date(Window(3000, 0, 3001, radar.shape[1]))[0, 0]
        ratio = scene.read_date(scene.area)[0] / np.interp(pixel, np.arange(len(tabled)), tabled)
        assert abs(20 * np.log10(ratio)).max() < 0.1  # the table is for the mean terrain
        assert np.std(20 * np.log10(ratio)) < 0.005
