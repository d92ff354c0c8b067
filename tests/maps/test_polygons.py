import geopandas
import numpy as np
import pyogrio.raw
import pytest
import shapely
from affine import Affine
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod
from rasterio import features
from rasterio.crs import CRS
from scipy import ndimage

import artex_scale as artex
from artex_scale.cli import artex as command
from artex_scale.core.errors import ArtexError
from artex_scale.geo.georef import AffineGrid, Unreferenced
from artex_scale.maps import tracing
from artex_scale.maps.classmap import open_maps
from tests.support.maps import LEGEND, PLACES, patches, swath, utm, write


def traced(path, pixels, side, **options):
    (opened,) = open_maps(write(path, pixels, utm()))
    strips = list(tracing.trace(opened.read, opened.grid, rows=side, **options))
    shapes = [shapely.from_ragged_array(3, s.points, (s.rings, s.polygons)) for s in strips]
    areas = np.concatenate([strip.areas for strip in strips])
    np.testing.assert_allclose(areas, 100 * shapely.area(np.concatenate(shapes)))
    classes = np.concatenate([strip.classes for strip in strips])
    return np.array(LEGEND.codes)[classes], np.concatenate(shapes)


def burnt(codes, shapes, shape):
    return features.rasterize(zip(shapes, codes, strict=True), shape, fill=255, dtype="uint8")


def written(tmp_path, pixels, georef, **options):
    artex.polygons(write(tmp_path / "map.tif", pixels, georef), tmp_path / "map.gpkg", **options)
    meta, _, shapes, (codes, names, areas) = pyogrio.raw.read(tmp_path / "map.gpkg")
    return meta["crs"], shapely.from_wkb(shapes), codes, names, areas


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 20), st.integers(0, 999))
def test_each_patch_is_one_valid_polygon_whatever_the_tiles(tmp_path_factory, h, w, side, seed):
    pixels = np.random.default_rng(seed).choice([1, 5, 255], (h, w), p=[0.6, 0.3, 0.1])
    pixels[0, 0] = 1
    codes, shapes = traced(tmp_path_factory.mktemp("map") / "map.tif", pixels, side)

    assert len(shapes) == sum(ndimage.label(pixels == code)[1] for code in LEGEND.codes)
    assert shapely.is_valid(shapes).all()
    assert shapely.area(shapes).sum() == (pixels != 255).sum()
    np.testing.assert_array_equal(burnt(codes, shapes, pixels.shape), pixels)


def test_a_patch_with_too_many_vertices_is_written_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(tracing, "MOST_VERTICES", 200)
    pixels = np.ones((60, 60))
    pixels[1::3, 1::3] = 5
    codes, shapes = traced(tmp_path / "map.tif", pixels, 10)

    assert 1 < (codes == 1).sum() < 36
    assert shapely.get_num_coordinates(shapes).max() < 700
    assert shapely.is_valid(shapes).all()
    np.testing.assert_array_equal(burnt(codes, shapes, pixels.shape), pixels)


@given(st.integers(0, 999), st.integers(1, 9), st.sampled_from([0, 4, 30]))
def test_pieces_are_valid_cover_the_map_and_are_never_too_small(
    tmp_path_factory, seed, rows, least
):
    pixels = np.random.default_rng(seed).choice([1, 5, 255], (80, 200), p=[0.65, 0.3, 0.05])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tracing, "MOST_VERTICES", 30)
        path = tmp_path_factory.mktemp("map") / "map.tif"
        codes, shapes = traced(path, pixels, rows, min_area=100 * least)

    assert shapely.is_valid(shapes).all()
    np.testing.assert_array_equal(burnt(codes, shapes, pixels.shape), pixels)
    sizes = np.concatenate([np.bincount(ndimage.label(pixels == c)[0].ravel())[1:] for c in (1, 5)])
    assert len(shapes) > len(sizes)
    assert (shapely.area(shapes) < least).sum() == (sizes < least).sum()


def test_classes_and_a_least_area_choose_the_polygons(tmp_path):
    pixels = np.ones((20, 2100))
    pixels[2:12, 1000:1050] = pixels[15, 5] = 5
    pixels[5, 1010] = 11  # which must leave no hole
    crs, shapes, codes, names, areas = written(
        tmp_path, pixels, utm(), classes=["FORÊT"], min_area=200
    )

    assert (crs, list(codes), list(names)) == ("EPSG:32633", [5], ["forêt"])
    assert shapes[0].normalize() == shapely.box(510000, 4999880, 510500, 4999980).normalize()
    assert areas == pytest.approx([50_000], rel=1e-3)


def test_areas_on_a_lon_lat_grid_are_true(tmp_path):
    georef = AffineGrid(Affine(0.01, 0, 179, 0, -0.01, 70), CRS.from_epsg(4326))
    _, shapes, *_, areas = written(tmp_path, np.ones((300, 200)), georef)
    true, _ = Geod(ellps="WGS84").geometry_area_perimeter(shapes[0].segmentize(0.01))
    assert areas == pytest.approx([true], rel=1e-4)


@pytest.mark.parametrize(("place", "zone"), [("Fiji", "EPSG:32760"), ("pole", "EPSG:32661")])
def test_a_map_in_radar_geometry_is_placed_in_its_zone(tmp_path, place, zone):
    georef, _ = swath(*PLACES[place], (200, 300))
    crs, shapes, *_, areas = written(tmp_path, patches((200, 300), 25), georef)
    assert crs == zone
    assert shapely.is_valid(shapes).all()
    assert areas.sum() == pytest.approx(200 * 300 * 100**2, rel=5e-3)


def test_a_map_without_the_class_gives_an_empty_layer(tmp_path):
    assert len(written(tmp_path, np.ones((9, 9)), utm(), classes=["town"])[1]) == 0


def test_an_unknown_class_is_refused_with_the_known_ones(tmp_path):
    with pytest.raises(ArtexError, match="water, forêt, town"):
        written(tmp_path, np.ones((9, 9)), utm(), classes=["lake"])


def test_a_picture_and_another_format_are_refused(tmp_path):
    with pytest.raises(ArtexError, match="no place on a map"):
        written(tmp_path, np.ones((9, 9)), Unreferenced())
    with pytest.raises(ArtexError, match=r"end it in \.gpkg"):
        artex.polygons(tmp_path / "map.tif", tmp_path / "map.shp")


def test_the_command_joins_the_maps_of_a_day_and_dates_its_polygons(tmp_path):
    lon_lat = AffineGrid(Affine(1e-4, 0, 15, 0, -1e-4, 45.15), CRS.from_epsg(4326))
    write(tmp_path / "a_20240501.tif", np.ones((10, 10)), utm())
    write(tmp_path / "b_20240501.tif", np.ones((10, 10)), utm(500_040))
    write(tmp_path / "a_20240502.tif", np.full((10, 10), 5), lon_lat)
    out = tmp_path / "out.gpkg"

    def run(*more):
        return (
            CliRunner().invoke(command, ["polygons", str(tmp_path), "-o", str(out), *more]).output
        )

    assert "Wrote" in run()
    table = geopandas.read_file(out)
    assert (table.date.dt.day.tolist(), table["class"].tolist()) == ([1, 2], ["water", "forêt"])
    assert table.area_m2[0] == 14_000
    np.testing.assert_allclose(table.area, table.area_m2, rtol=2e-3)
    assert "up to date" in run()
    assert "Wrote" in run("--class", "5", "--class", "Town")
    assert geopandas.read_file(out).code.tolist() == [5]
    table.to_file(out := tmp_path / "mine.gpkg")
    assert "did not make" in run()
