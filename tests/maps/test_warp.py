import numpy as np
import pytest
import rasterio
from pyproj import Transformer
from rasterio.transform import GCPTransformer
from rio_cogeo import cog_validate

from artex_scale.core.errors import ArtexError
from artex_scale.core.stage import Output
from artex_scale.geo.georef import Unreferenced, georef_of
from artex_scale.geo.mapgrid import map_grid
from artex_scale.maps.mosaic import Mosaic, StoredMap
from artex_scale.write.cog import read_record
from tests.support.maps import CLASSES, CONFIDENCE, PLACES, RECORD, patches, swath, utm, write

SHAPE = 400, 500
ADDRESSES = Output("addresses", ("column", "row"), np.dtype("float32"), np.nan)


def warped(tmp_path, pixels, georef, crs, resolution=None, output=CLASSES):
    stored = StoredMap.open({output.name: write(tmp_path / "map.tif", pixels, georef, output)})
    grid = map_grid([stored.grid], crs, resolution)
    values = Mosaic([stored], grid, (output,)).read(grid.window)[output.name]
    return rasterio.open(write(tmp_path / "warped.tif", values, grid.georef, output))


@pytest.mark.parametrize(
    ("place", "crs", "resolution", "tolerance"),
    [
        ("Alps", "EPSG:3035", 70, 100),
        ("Fiji", "EPSG:4326", None, 100),
        ("Fiji", "utm", None, 100),
        ("Svalbard", "utm", 130, 100),
        ("pole", "EPSG:3413", None, 100),
        ("pole", "EPSG:4326", 0.02, 550),
    ],
)
def test_pixels_land_where_control_points_put_them(tmp_path, place, crs, resolution, tolerance):
    """Within a pixel of the scene, or a quarter of a much coarser one of the result."""
    georef, true_place = swath(*PLACES[place], SHAPE)
    addresses = np.mgrid[: SHAPE[0], : SHAPE[1]][::-1] + 0.5
    with warped(tmp_path, addresses, georef, crs, resolution, output=ADDRESSES) as result:
        columns, rows = result.read()
        down, across = np.nonzero(np.isfinite(rows))
        metres = f"+proj=laea +lon_0={PLACES[place][0]} +lat_0={PLACES[place][1]}"
        found = Transformer.from_crs(result.crs, metres, always_xy=True).transform(
            *result.transform @ (across + 0.5, down + 0.5)
        )
    true = Transformer.from_crs(4326, metres, always_xy=True).transform(
        *true_place(columns[down, across].astype(float), rows[down, across].astype(float))
    )
    assert np.hypot(*np.subtract(found, true)).max() < tolerance
    assert max(np.nanmin(rows), np.nanmin(columns)) < 3
    assert np.nanmax(rows) > SHAPE[0] - 3
    assert np.nanmax(columns) > SHAPE[1] - 3


def test_a_real_grd_lands_where_gdals_spline_puts_it(tmp_path, data):
    with rasterio.open(next(data.glob("products/s1-grd-aws-gcps/**/iw-vv.tiff"))) as grd:
        georef, points = georef_of(grd), grd.gcps[0]
        addresses = np.mgrid[: grd.height, : grd.width][::-1] + 0.5
    with warped(tmp_path, addresses, georef, "utm", output=ADDRESSES) as result:
        columns, rows = result.read()[:, ::9, ::9]
        down, across = np.nonzero(np.isfinite(rows))
        places = result.transform @ (9 * across + 0.5, 9 * down + 0.5)
        lon, lat = Transformer.from_crs(result.crs, 4326, always_xy=True).transform(*places)
    with GCPTransformer(points, tps=True) as gdal:
        theirs = gdal.rowcol(lon, lat, op=float)
    assert abs(np.subtract(theirs, (rows[down, across], columns[down, across]))).max() < 1


def test_a_scene_across_180_degrees_gets_a_small_grid(tmp_path):
    georef, _ = swath(*PLACES["Fiji"], SHAPE)
    with warped(tmp_path, patches(SHAPE, 9), georef, "EPSG:4326") as result:
        assert 179 < result.bounds.left < 180 < result.bounds.right < 181


def test_a_map_stays_a_valid_cog_with_its_classes_and_record(tmp_path):
    with warped(tmp_path, patches(SHAPE, 3), utm(), "EPSG:3035", 3) as result:
        assert result.overviews(1)
        assert result.colormap(1)[1] == (0, 0, 255, 255)
        assert result.tags(1)["CLASS_5"] == "forêt"
        assert result.transform.c % 3 == 0
        for step in (1, 2, 4):
            shape = result.height // step, result.width // step
            assert set(np.unique(result.read(1, out_shape=shape))) == {1, 5, 11, result.nodata}
    assert cog_validate(tmp_path / "warped.tif", strict=True)[0]
    assert read_record(str(tmp_path / "warped.tif"), 1 << 30) == RECORD


def test_a_map_that_is_on_the_grid_already_is_unchanged(tmp_path):
    pixels = patches(SHAPE, 1)
    with warped(tmp_path, pixels, utm(), "EPSG:32633", output=CONFIDENCE) as result:
        assert result.transform == utm().transform
        assert result.scales == (CONFIDENCE.scale,)
        np.testing.assert_array_equal(result.read(1), pixels)


@pytest.mark.parametrize(
    ("georef", "crs", "resolution", "cause"),
    [
        (utm(), "EPSG:4326", 10, "degrees"),
        (utm(), "EPSG:3035", 0.0001, "nearer 10"),
        (utm(), "EPSG:99999", None, "not a map's CRS"),
        (Unreferenced(), "utm", None, "no place on a map"),
        (swath(*PLACES["Fiji"], SHAPE)[0], "EPSG:3857", None, "over the edge"),
    ],
)
def test_a_grid_that_makes_no_sense_is_refused(tmp_path, georef, crs, resolution, cause):
    with pytest.raises(ArtexError, match=cause):
        warped(tmp_path, patches(SHAPE, 9), georef, crs, resolution)
    assert not (tmp_path / "warped.tif").exists()
