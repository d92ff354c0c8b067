"""However a DEM is stored, the ground has the same heights."""

import logging
import os
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import Mock

import numpy as np
import pytest
import rasterio
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import Transformer
from scipy.interpolate import NearestNDInterpolator

from artex_scale.core.errors import ArtexError
from artex_scale.geo.georef import LON_LAT, AffineGrid
from artex_scale.read import SceneOptions, read_headers
from artex_scale.read.sentinel1 import geocoded
from artex_scale.read.sentinel1.dems import checked, open_dem
from artex_scale.storage import retries
from artex_scale.terrain.geoid import undulation
from tests.support.scenes import in_tiles, opened, whole, write
from tests.support.terrain import (
    Pass,
    Site,
    copernicus,
    hills,
    level,
    write_copernicus_tile,
    write_dem,
    write_heights,
)

SITE, HILLS, GEOID = Site(), hills(), 45.94


def above_geoid(east, north):
    return HILLS(east, north) - GEOID


def blank_product(folder, site=SITE, terrain=HILLS, height=300):
    return Pass(site, height=height).write(folder, np.full((1, 160, 200), 0.1), terrain)


@pytest.fixture(scope="module")
def product(tmp_path_factory):
    return blank_product(tmp_path_factory.mktemp("product"))


def height_errors(product, dem, terrain=HILLS, site=SITE, **options):
    scene = opened(product, dem=dem, layers="height", **options)
    east, north = site.pixel_centres(scene.grid)
    errors = whole(scene)[1] + undulation(*site.lon_lat(east, north)) - terrain(east, north)
    assert np.isfinite(errors).sum() > 29_000
    return errors[np.isfinite(errors)]


def projected(path, terrain, crs, size, *, side=6000, turn=0, **profile):
    x, y = Transformer.from_crs(4326, crs, always_xy=True).transform(SITE.lon, SITE.lat)
    count = int(side / size)
    place = np.array(Affine.translation(x, y)).reshape(3, 3) @ np.array(
        Affine.rotation(turn)
    ).reshape(3, 3)
    place = place @ [[size, 0, -side / 2], [0, -size, side / 2], [0, 0, 1]]
    return write_heights(
        path, terrain, SITE, (count, count), Affine(*place[:2].ravel()), crs, **profile
    )


STORED = {
    "ellipsoid": lambda path: write_dem(path, HILLS),
    "no datum": lambda path: write_dem(path, above_geoid, crs="EPSG:4326"),
    "EGM96": lambda path: write_dem(path, above_geoid, crs="EPSG:9707"),
    "3 seconds": lambda path: write_dem(path, HILLS, seconds=3),
    "UTM": lambda path: projected(path, above_geoid, "EPSG:32633", 25),
    "UTM on the ellipsoid": lambda path: projected(path, HILLS, "EPSG:32633+4979", 25),
    "rotated": lambda path: projected(path, above_geoid, "EPSG:3035", 25, turn=30),
    "feet": lambda path: projected(
        path, lambda *at: above_geoid(*at) / 0.3048, "EPSG:32633+8228", 25
    ),
}


@pytest.mark.parametrize("kind", STORED)
def test_any_crs_datum_and_unit(product, tmp_path, kind):
    assert abs(height_errors(product, STORED[kind](tmp_path / "dem.tif"))).max() < 0.6


def test_scaled_integers_with_a_unit_of_their_own(product, tmp_path):
    def tenths_of_feet(east, north):
        return np.round(above_geoid(east, north) / 0.03048)

    dem = write_dem(tmp_path / "dem.tif", tenths_of_feet, crs="EPSG:4326", dtype="int16")
    with rasterio.open(dem, "r+") as raster:
        raster.scales, raster.units = [0.1], ["ft"]
    assert abs(height_errors(product, dem)).max() < 0.3


def test_a_fine_dem_is_averaged(product, tmp_path):
    def rough(east, north):
        return above_geoid(east, north) + np.random.default_rng(0).normal(0, 2, east.shape)

    errors = height_errors(
        product, projected(tmp_path / "lidar.tif", rough, "EPSG:32633", 3.3, side=3300)
    )
    assert errors.std() < 0.7


def cut_into_tiles(dem, folder, side):
    with rasterio.open(dem) as raster:
        for top, left in np.ndindex(*(-(-np.array(raster.shape) // side))):
            window = rasterio.windows.Window(left * side, top * side, side, side)
            values = raster.read(window=window)
            a, _, c, _, e, f = raster.transform[:6]
            transform = Affine(a, 0, c + a * left * side, 0, e, f + e * top * side)
            write(folder / f"{top}" / f"{left}.tif", values, transform=transform, crs=raster.crs)
    return folder


def test_a_folder_of_tiles_has_no_seams_and_its_masks_are_passed_over(product, tmp_path):
    dem = write_dem(tmp_path / "dem.tif", HILLS)
    folder = cut_into_tiles(dem, tmp_path / "tiles", 100)
    write_dem(folder / "0" / "0_WBM.tif", level(1))
    (folder / "readme.txt").write_text("tiles")
    scene = opened(product, dem=folder)
    assert_allclose(whole(scene), whole(opened(product, dem=dem)), rtol=1e-4)
    assert {os.path.realpath(path) for path in folder.glob("*/?.tif")} <= set(scene.paths)


def test_a_coarser_dem_fills_what_a_finer_one_lacks(product, tmp_path):
    projected(tmp_path / "dems/town.tif", above_geoid, "EPSG:32633", 10, side=700)
    write_dem(tmp_path / "dems/country.tif", HILLS, seconds=2)
    assert abs(height_errors(product, tmp_path / "dems")).max() < 0.3


def test_a_changed_dem_changes_the_fingerprint(product, tmp_path):
    def fingerprint(**options):
        return read_headers(product, SceneOptions(**options)).fingerprint

    dem = write_dem(tmp_path / "dem.tif", HILLS)
    first = fingerprint(dem=dem)
    assert fingerprint(dem=dem) == first
    others = {
        fingerprint(dem="none"),
        fingerprint(dem="copernicus"),
        fingerprint(dem=dem, resolution=20),
    }
    write_dem(dem, level(300))
    assert len({first, fingerprint(dem=dem), *others}) == 5


def with_void(east, north):
    return np.where((east > 400) & (north > 300), -32768, HILLS(east, north))


def test_a_dem_that_misses_part_of_the_area_says_where(product, tmp_path):
    dem = write_dem(tmp_path / "dem.tif", with_void)  # the fill has no tag
    where = r"longitudes 15.01\d and 15.02\d and latitudes 41.99\d and (41.99|42.00)\d"
    with pytest.raises(ArtexError, match=rf"dem.tif has no heights for \d\.\d% .*{where}"):
        opened(product, dem=dem)
    with pytest.raises(ArtexError, match=r"no heights for 100\.0%"):
        opened(product, dem=write_dem(tmp_path / "far.tif", HILLS, Site(20, 50)))

    boxed = opened(product, dem=dem, bbox="15,41.98,15.013,42")
    assert_array_equal(in_tiles(boxed, 70), whole(boxed))
    sea = write_dem(tmp_path / "sea.tif", lambda *at: with_void(*at) < 0, crs="EPSG:4326")
    assert np.isfinite(whole(opened(product, dem=dem, mask=sea))).sum() > 25_000


def test_a_dem_that_ends_with_the_area_serves_all_of_it(product, tmp_path, monkeypatch):
    monkeypatch.setattr(geocoded, "_SURVEY_POINTS", 4)  # as sparse as over a whole product
    dem = write_dem(tmp_path / "dem.tif", HILLS, reach=300)
    with rasterio.open(dem) as raster:
        scene = opened(product, dem=dem, bbox=tuple(raster.bounds))
    assert np.isfinite(scene.read_date(scene.area)).all()


def test_what_is_no_dem_is_refused(product, tmp_path):
    (tmp_path / "empty").mkdir()
    causes = {
        tmp_path / "absent.tif": "does not exist",
        tmp_path / "empty": "holds no tiles",
        write(tmp_path / "bare.tif", np.ones((9, 9), "f4"), crs=None): "not on a map grid",
        write(tmp_path / "shaded.tif", np.ones((3, 9, 9), "u1")): "has 3 bands",
    }
    for dem, cause in causes.items():
        with pytest.raises(ArtexError, match=cause):
            opened(product, dem=dem)


def slope(east, north):
    return 200 + 0.004 * east + 0.002 * north


def on_the_geoid(terrain, site):
    return lambda *at: terrain(*at) + undulation(*site.lon_lat(*at))


def test_copernicus_tiles_of_any_width_are_fetched_once_and_joined(tmp_path, caplog):
    site = Site(0.001, 50.001)
    for (west, south), metres, shape in [
        ((-1, 49), 30, (360, 360)),
        ((0, 49), 90, (120, 120)),
        ((-1, 50), 30, (360, 240)),
        ((0, 50), 30, (360, 240)),
    ]:
        write_copernicus_tile(
            tmp_path / "tiles", slope, site, west, south, metres=metres, shape=shape
        )
    terrain = on_the_geoid(slope, site)
    product = blank_product(tmp_path, site, terrain, 245)
    with copernicus(tmp_path) as server, caplog.at_level(logging.INFO):
        read_headers(product, SceneOptions(dem="copernicus"))
        assert not server.requests
        assert abs(height_errors(product, "copernicus", terrain, site)).max() < 2
        assert len(server.requests) == 5
        assert "Copernicus_DSM_COG_10_N49_00_W001_00_DEM.tif" in caplog.text
        assert "Airbus" in caplog.text
        whole(opened(product, dem="copernicus"))
        assert len(server.requests) == 5


def test_the_sea_has_no_tiles_and_lies_on_the_geoid(tmp_path):
    site = Site(-180, -17.5)
    terrain = on_the_geoid(level(0), site)
    product = blank_product(tmp_path, site, terrain, 50)
    with copernicus(tmp_path) as server:
        assert abs(height_errors(product, "copernicus", terrain, site)).max() < 0.01
        assert {request[-24:-11] for request in server.requests} == {
            "0_S18_00_E179",
            "0_S18_00_W180",
        }


def test_an_address_without_tiles_does_not_turn_land_into_sea(product, tmp_path):
    with copernicus(tmp_path), pytest.raises(ArtexError, match="has no tile for the land"):
        opened(product, dem="copernicus")


@contextmanager
def answering(status, content, length):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(status)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((403, b"", 0), "answered 403"),
        ((503, b"", 0), "does not answer"),
        ((200, b"<html>", 6), "other than a TIFF"),
        ((200, b"II*\0", 999), "cut short"),
    ],
)
def test_a_failed_download_is_an_error_and_is_not_cached(
    product, tmp_path, monkeypatch, answer, cause
):
    monkeypatch.setattr(retries, "REMOTE_WAITS", (0,))
    monkeypatch.setenv("ARTEX_DEM_CACHE", str(tmp_path))
    with answering(*answer) as url:
        monkeypatch.setenv("ARTEX_COPERNICUS_URL", f"{url}?key=secret")
        with pytest.raises(ArtexError, match=cause) as error:
            opened(product, dem="copernicus")
    assert "secret" not in str(error.value)
    assert not list(tmp_path.rglob("*.tif"))


WRONG = {
    "above the ellipsoid": (HILLS, "=ellipsoid"),
    "in feet": (lambda *at: above_geoid(*at) / 0.3048, "=feet"),
}


@pytest.mark.parametrize(("cause", "case"), WRONG.items())
def test_other_units_or_another_datum_are_refused_until_they_are_stated(
    product, tmp_path, cause, case
):
    dem = write_dem(tmp_path / "dem.tif", case[0], crs="EPSG:4326")
    with pytest.raises(ArtexError, match=f"fits if it is {cause}: say {case[1]}"):
        opened(product, dem=dem)
    assert abs(height_errors(product, f"{dem}{case[1]}")).max() < 1


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_a_picture_among_the_tiles_is_passed_over_by_its_name_or_refused(product, tmp_path, dtype):
    write_dem(tmp_path / "dem.tif", above_geoid, crs="EPSG:4326")
    shading = lambda east, north: 100 + 40 * np.cos(east / 300)  # noqa: E731
    path = write_dem(tmp_path / "a_hillshade.tif", shading, crs="EPSG:4326", dtype=dtype)
    assert abs(height_errors(product, tmp_path)).max() < 1
    path.rename(tmp_path / "a.tif")
    with pytest.raises(ArtexError, match=r"a\.tif .*raster of heights"):
        opened(product, dem=tmp_path)


def test_the_datum_is_told_and_the_user_has_the_last_word(product, tmp_path, caplog):
    dem = write_dem(tmp_path / "demLat_N41.dem.wgs84", HILLS, crs="EPSG:4326")
    finding, reason = opened(product, dem=tmp_path).guesses[-1]
    assert finding.endswith("above the ellipsoid")
    assert reason.endswith("checked at 12 control points")
    assert opened(product, dem=f"{dem}=geoid").guesses[-1].finding.endswith("above the geoid")
    assert "does not fit the product's own heights" in caplog.text


def test_a_server_that_is_away_is_not_blamed_on_a_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec.implementations.http", None)
    monkeypatch.setattr(sys.modules["fsspec.registry"], "registry", {})
    monkeypatch.setattr(retries, "REMOTE_WAITS", ())
    with pytest.raises(OSError, match="busy"):
        retries.with_retries(Mock(side_effect=OSError("busy")), ["http://127.0.0.1:9/a.tif"])


def test_real_control_points_are_above_sea_level_and_bear_out_such_a_dem(data, tmp_path):
    """The DEM is made from the points, so it tests only what their heights are taken to mean."""
    (safe,) = data.glob("products/s1-safe-grd-rome/*.SAFE")
    points = np.array(opened(safe, dem="none").georef.points).T[2:]
    lon, lat = np.meshgrid(np.arange(11, 16, 0.01), np.arange(43.5, 40, -0.01))
    place = AffineGrid(Affine(0.01, 0, 10.995, 0, -0.01, 43.505), LON_LAT)
    heights = NearestNDInterpolator(points[:2].T, points[2])(lon, lat).astype("f4")

    def check(name, values):
        dem, _ = open_dem(str(write(tmp_path / name, values, place)), *points[:2], 10)
        return checked(dem, points)[0].reason

    assert check("geoid.tif", heights).endswith("checked at 161 control points")
    with pytest.raises(ArtexError, match="fits if it is above the ellipsoid"):
        check("ellipsoid.tif", heights + undulation(lon, lat))
    with pytest.raises(ArtexError, match="fits if it is in feet"):
        check("feet.tif", heights / 0.3048)
