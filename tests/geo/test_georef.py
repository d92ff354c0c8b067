import pickle

import numpy as np
import pyproj
import pytest
import rasterio
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.crs import CRS
from rasterio.transform import GCPTransformer

from artex_scale.core.errors import ArtexError
from artex_scale.core.window import Window
from artex_scale.geo.georef import (
    LON_LAT,
    AffineGrid,
    ControlPoint,
    ControlPoints,
    Unreferenced,
    georef_of,
)
from tests.support.scenes import UTM, speckle, write

COLS, ROWS = np.random.default_rng(0).uniform(0, 1000, (2, 50))


def swath(lon, lat):
    """A 400 km scene with a bend in it, and the true place of any of its pixels."""
    plane = pyproj.Proj(proj="aeqd", lon_0=lon, lat_0=lat, ellps="WGS84")

    def place(cols, rows):
        x, y = 400 * (cols - 500), 400 * (500 - rows)
        return plane(x + 5e-8 * y**2, y, inverse=True)

    rows, cols = np.mgrid[0:1001:100, 0:1001:100].reshape(2, -1).astype(float)
    points = np.column_stack([rows, cols, *place(cols, rows)]).tolist()
    return ControlPoints(tuple(ControlPoint(*point) for point in points)), place


@pytest.mark.parametrize("centre", [(15, 42), (180, -17), (40, 89.5)])
def test_control_points_follow_a_bent_swath_anywhere_on_the_globe(centre):
    georef, place = swath(*centre)
    assert_allclose(georef.to_pixels(*place(COLS, ROWS), LON_LAT), [COLS, ROWS], atol=0.1)
    assert_allclose(georef.to_pixels(*georef.to_world(COLS, ROWS)), [COLS, ROWS], atol=1e-4)
    assert georef.pixel_size((1000, 1000)) == pytest.approx(400, rel=1e-3)


def test_the_spline_agrees_with_gdal():
    georef, place = swath(15, 42)
    with GCPTransformer(georef.profile()["gcps"], tps=True) as gdal:
        rows, cols = gdal.rowcol(*place(COLS, ROWS), op=lambda value: value)
    assert_allclose(georef.to_pixels(*place(COLS, ROWS)), [cols, rows], atol=0.5)


GEOREFS = {
    "utm": UTM,
    "rotated": AffineGrid(Affine(8, 6, 500_000, 6, -8, 4_650_000), UTM.crs),
    "south-up and oblong": AffineGrid(Affine(5, 0, 500_000, 0, 20, 4_650_000), UTM.crs),
    "across 180": AffineGrid(Affine(1e-3, 0, 179.5, 0, -1e-3, 60), LON_LAT),
    "control points": swath(15, 42)[0],
}


@pytest.mark.parametrize("georef", GEOREFS.values(), ids=GEOREFS)
class TestEveryKind:
    def test_survives_a_file_and_a_pickle(self, georef, tmp_path):
        with rasterio.open(write(tmp_path / "a.tif", speckle(), georef)) as raster:
            assert pickle.loads(pickle.dumps(georef_of(raster))) == georef

    def test_cropping_and_coarsening_move_no_pixel(self, georef):
        part = georef.crop(Window(100, 40, 900, 900)).coarsen(4)
        moved = part.to_world((COLS - 40) / 4, (ROWS - 100) / 4)
        assert_allclose(moved, georef.to_world(COLS, ROWS), rtol=1e-9)

    def test_another_crs_leads_back_to_the_same_pixels(self, georef):
        there = georef.to_world(COLS, ROWS, CRS.from_epsg(3413))
        assert_allclose(georef.to_pixels(*there, CRS.from_epsg(3413)), [COLS, ROWS], atol=1e-3)

    def test_a_pixel_has_one_area_in_every_window(self, georef):
        large = np.broadcast_to(georef.pixel_area(Window(0, 0, 600, 600)), (600, 600))
        small = np.broadcast_to(georef.pixel_area(Window(250, 300, 290, 550)), (40, 250))
        assert_array_equal(large[250:290, 300:550], small)


@pytest.mark.parametrize(
    "georef",
    [
        AffineGrid(Affine(1e-3, 0, 10, 0, -1e-3, 70), LON_LAT),
        AffineGrid(Affine(30, 0, 1e6, 0, -30, 8.4e6), CRS.from_epsg(3857)),
        AffineGrid(Affine(40, 0, 0, 0, -40, 0), CRS.from_epsg(3413)),
        swath(40, 89.5)[0],
    ],
)
def test_areas_are_true_areas(georef):
    side, ends = np.linspace(0, 300, 31), np.full(31, 300)
    cols, rows = np.r_[side, ends, side[::-1], 0 * side], np.r_[0 * side, side, ends, side[::-1]]
    true, _ = pyproj.Geod(ellps="WGS84").polygon_area_perimeter(
        *georef.to_world(cols, rows, LON_LAT)
    )
    areas = np.broadcast_to(georef.pixel_area(Window(0, 0, 300, 300)), (300, 300))
    assert areas.sum() == pytest.approx(abs(true), rel=1e-3)


def test_utm_is_taken_at_its_word():
    assert UTM.pixel_size((100, 100)) == 10
    assert UTM.pixel_area(Window(0, 0, 500, 500)).tolist() == [[100]]


def test_a_grid_of_the_whole_globe_holds_every_longitude():
    globe = AffineGrid(Affine(1, 0, -180, 0, -1, 90), LON_LAT)
    assert_allclose(globe.to_pixels([-179.5, 0, 179.5], 0, LON_LAT)[0], [0.5, 180, 359.5])


def test_a_picture_is_given_no_place():
    picture = Unreferenced()
    assert picture.profile() == {}
    assert picture.pixel_size((9, 9)) is None
    with pytest.raises(ArtexError, match="no georeferencing"):
        picture.to_pixels(15, 42, LON_LAT)
