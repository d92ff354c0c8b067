"""Each way in which GDAL or xarray places a raster."""

import numpy as np
import pytest
import rasterio
import xarray
from affine import Affine
from numpy.testing import assert_allclose
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.rpc import RPC

from artex_scale.core.errors import ArtexError
from artex_scale.core.window import Window
from artex_scale.geo.georef import LON_LAT, AffineGrid, Unreferenced, georef_of
from artex_scale.geo.grid import Grid
from artex_scale.geo.mapgrid import map_grid
from artex_scale.read.formats.rasters import open_raster
from artex_scale.scene.expectation import Expectation
from tests.support.scenes import UTM, opened, speckle, write
from tests.support.tiles import run

POWER = speckle(1)
ROW, COLUMN = np.indices(POWER.shape[1:]) + 0.5
LON, LAT = 15 + COLUMN * 1e-4 + ROW * 2e-5 + COLUMN**2 * 1e-8, 42 - ROW * 1e-4


def with_polynomials(path):
    def terms(**chosen):
        return [chosen.get(name, 0) for name in ("one", "lon", "lat")] + [0] * 17

    origins = {"long_off": 15, "lat_off": 42, "height_off": 300, "line_off": 0, "samp_off": 0}
    scales = dict.fromkeys(("long_scale", "lat_scale"), 0.01) | {"height_scale": 500}
    scales |= dict.fromkeys(("line_scale", "samp_scale"), 100)
    rpcs = RPC(
        **origins,
        **scales,
        line_num_coeff=terms(lat=-1),
        samp_num_coeff=terms(lon=1, lat=0.2),
        line_den_coeff=terms(one=1),
        samp_den_coeff=terms(one=1),
    )
    write(path, POWER, Unreferenced(), rpcs=rpcs)
    rows, columns = ROW - 0.5, COLUMN - 0.5  # the polynomials count from the first pixel's centre
    return 15 + (columns + 0.2 * rows) * 1e-4, 42 - rows * 1e-4


def with_geolocation(path):
    arrays = write(path.with_name("places.tif"), [LON[::2, ::2], LAT[::2, ::2]], Unreferenced())
    with rasterio.open(write(path, POWER, Unreferenced()), "r+") as raster:
        tags = {"X_DATASET": arrays, "Y_DATASET": arrays, "X_BAND": 1, "Y_BAND": 2, "SRS": LON_LAT}
        tags |= {"PIXEL_OFFSET": 0.5, "LINE_OFFSET": 0.5, "PIXEL_STEP": 2, "LINE_STEP": 2}
        raster.update_tags(ns="GEOLOCATION", **tags)
    return LON, LAT


def with_world_file(path):
    write(path, POWER, Unreferenced())
    path.with_suffix(".tfw").write_text("10\n0\n0\n-10\n500005\n4649995\n")
    path.with_suffix(".prj").write_text(UTM.crs.to_wkt(version="WKT1_ESRI"))
    return UTM.to_world(COLUMN, ROW, LON_LAT)


@pytest.mark.parametrize("place", [with_polynomials, with_geolocation, with_world_file])
def test_the_map_lies_where_the_scene_does(tmp_path, place):
    places = place(path := tmp_path / "a.tif")
    run(path, tmp_path / "map.tif").require_complete()
    with rasterio.open(tmp_path / "map.tif") as made:
        assert_allclose(georef_of(made).to_world(COLUMN, ROW, LON_LAT), places, atol=2e-6, rtol=0)
    assert open_raster(path).georef == opened(path).georef


def test_a_swath_in_xarray_is_placed_by_its_longitudes_and_latitudes():
    coords = {"longitude": (("line", "pixel"), LON), "latitude": (("line", "pixel"), LAT)}
    scene = opened(xarray.DataArray(POWER[0], coords, ("line", "pixel")))
    assert_allclose(scene.georef.to_world(COLUMN, ROW), (LON, LAT), atol=2e-6, rtol=0)


@pytest.mark.parametrize("keeps_attributes", [True, False])
@pytest.mark.parametrize("shift", [0, 5], ids=["corners", "centres"])
def test_a_stackstac_cube_is_placed_by_its_own_grid(keeps_attributes, shift):
    x, y = 500_000 + shift + 10.0 * np.arange(90), 4_650_000 - shift - 10.0 * np.arange(70)
    attrs = {"crs": "epsg:32633", "transform": UTM.transform} if keeps_attributes else {}
    cube = xarray.DataArray(POWER, {"x": x, "y": y, "epsg": 32633}, ("band", "y", "x"), attrs=attrs)
    assert opened(cube).georef == UTM
    assert opened(cube[:, 3:, 7:]).georef == UTM.crop(Window(3, 7, 70, 90))


def test_georeferencing_that_cannot_be_used_is_refused(tmp_path):
    two = [GroundControlPoint(0, 0, 15, 42), GroundControlPoint(70, 90, 15.1, 41.9)]
    with pytest.raises(ArtexError, match="only 2 control point"):
        opened(write(tmp_path / "a.tif", POWER, Unreferenced(), gcps=two, crs=LON_LAT))
    with_world_file(tmp_path / "b.tif")
    (tmp_path / "b.prj").write_text("PROJCS[")
    with pytest.raises(ArtexError, match=r"b\.tif has georeferencing that.*\.prj"):
        opened(tmp_path / "b.tif")


def test_each_side_of_a_pixel_is_checked(tmp_path):
    def scene(width, height, expects=None):
        grid = AffineGrid(Affine(width, 0, 500_000, 0, -height, 4_650_000), UTM.crs)
        return opened(write(tmp_path / "a.tif", POWER, grid), expects)

    square, oblong = Expectation.of(scene(10, 10)), Expectation.of(scene(5, 20))
    assert scene(7, 14, square).shape == scene(5, 20, oblong).shape
    with pytest.raises(ArtexError, match="pixel size of 5 × 20 m against 10 m"):
        scene(5, 20, square)
    with pytest.raises(ArtexError, match="20 × 5 m against 5 × 20 m"):
        scene(20, 5, oblong)


def test_a_warp_that_a_pole_would_blow_up_is_refused_with_a_crs_that_suits():
    def near_the_pole(kilometres):
        transform = Affine(40, 0, 1000 * kilometres - 2e5, 0, -40, 2e5)
        return Grid((10_000, 10_000), AffineGrid(transform, CRS.from_epsg(3413)), "a.tif")

    with pytest.raises(ArtexError, match=r"a\.tif would be stretched.*--crs EPSG:32661"):
        map_grid([near_the_pole(0)], "EPSG:4326")
    assert map_grid([near_the_pole(0)], "EPSG:4326", 0.05).shape[1] >= 7200
    assert map_grid([near_the_pole(1200)], "EPSG:4326").crs == LON_LAT
