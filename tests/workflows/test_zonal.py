"""Classes and areas for each polygon and date."""

import csv

import geopandas
import numpy as np
import pytest
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pyproj import Geod
from rasterio.crs import CRS

import artex_scale as artex
from artex_scale.core.errors import ArtexError
from artex_scale.core.legend import Legend
from artex_scale.core.stage import Output
from artex_scale.geo.georef import AffineGrid
from artex_scale.maps import zones as zones_module
from artex_scale.workflows import zonal as workflow
from tests.support.maps import LEGEND, patches, utm, write

CLASSES = patches((40, 50), 4)
AREAS = [f"{name}_km2" for name in LEGEND.names]
PIXEL_KM2 = 1e-4 / 0.9996**2  # on the central meridian
CONFIDENCE = Output("confidence", ("confidence",), np.dtype(np.uint8), 255, 0.01)


def frame(shapes, **fields):
    """Shapes in columns and rows, as a GeoDataFrame on the map."""
    placed = shapely.transform(shapes, lambda points: points * (10, -10) + (500_000, 5_000_000))
    return geopandas.GeoDataFrame(fields, geometry=list(placed), crs=32633)


@pytest.fixture(scope="module")
def one_map(tmp_path_factory):
    return write(tmp_path_factory.mktemp("zonal") / "a_20240513.tif", CLASSES, utm())


@given(st.integers(0, 10**6), st.sampled_from([0.4, 5, 60]))
def test_areas_are_exact_for_any_polygons_and_tiles(one_map, seed, size):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 40, (4, 1, 2)) + random.uniform(-size, size, (4, 9, 2))
    shapes = shapely.make_valid(shapely.polygons(corners), method="structure")
    shapes[0] = shapely.box(3, 3, 30, 20) - shapely.box(8.5, 8, 12, 12.25)
    rows, columns = np.indices(CLASSES.shape)
    pixels = shapely.box(columns, rows, columns + 1, rows + 1)
    regions = [shapely.union_all(pixels[code == CLASSES]) for code in LEGEND.codes]
    expected = shapely.area(shapely.intersection(shapes[:, None], regions))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zones_module, "_SIDE", 32)
        table = artex.zonal(one_map, frame(shapes), workers=1)
    assert_allclose(table[AREAS] / PIXEL_KM2, expected, rtol=1e-3, atol=0.01 * size)
    assert_allclose(table.mapped_share, expected.sum(axis=1) / shapely.area(shapes), atol=0.01)


@pytest.fixture
def two_days(tmp_path):
    """On the first day two frames overlap, and the right one is more confident."""
    first, second = LEGEND.codes[:2]
    (folder := tmp_path / "maps").mkdir()
    for name, code, x, sure in [
        ("a_20240501", first, 0, 60),
        ("b_20240501", second, 40, 90),
        ("a_20240502", first, 0, 70),
    ]:
        write(folder / f"{name}.tif", np.full((10, 10), code), utm(500_000 + x))
        write(
            folder / f"{name}.confidence.tif", np.full((10, 10), sure), utm(500_000 + x), CONFIDENCE
        )
    return folder


ZONES = frame(
    [shapely.box(0, 0, 14, 10), shapely.box(1, 1, 1.5, 1.5), shapely.box(900, 0, 910, 10)],
    name=["=1+1", "Große Wiese", "far"],
    **{"Class": ["a", "b", None]},
)


def test_a_row_for_each_zone_and_date(two_days):
    table = artex.zonal(two_days, ZONES.to_crs(4326))
    assert list(table)[:6] == ["name", "zone_Class", "date", "class", "confidence", "mapped_share"]
    assert table.crs == "EPSG:4326"
    assert table.date.dt.day.tolist() == [1, 1, 1, 2, 2, 2]
    first, second = LEGEND.names[:2]
    assert table["class"].fillna("").tolist() == [second, first, "", first, first, ""]
    assert_allclose(table.confidence, [0.9, 0.6, np.nan, 0.7, 0.7, np.nan])
    assert_allclose(table.mapped_share, [1, 1, 0, 10 / 14, 1, 0], atol=1e-3)
    assert_allclose(table[AREAS[:2]].values[0] / PIXEL_KM2, [40, 100], rtol=1e-3)


@pytest.mark.parametrize("name", ["out.csv", "out.gpkg", "out.geojson"])
def test_files_are_replaced_only_if_they_are_its_own(two_days, tmp_path, name):
    ZONES.to_file(zones := tmp_path / "zones.gpkg")
    out = tmp_path / name
    for _ in range(2):
        assert artex.zonal(two_days, zones, out) == 6
    if name.endswith("csv"):
        rows = list(csv.DictReader(out.read_text("utf-8-sig").splitlines()))
        assert [row["name"] for row in rows[:2]] == ["'=1+1", "Große Wiese"]
        assert (rows[5]["date"], rows[5]["class"], rows[5]["confidence"]) == ("2024-05-02", "", "")
    else:
        assert_allclose(geopandas.read_file(out).mapped_share[3], 10 / 14, atol=1e-3)
    out.write_text("mine")
    with pytest.raises(ArtexError, match="did not make"):
        artex.zonal(two_days, zones, out)


def test_zones_elsewhere_are_refused_and_nothing_is_written(two_days, tmp_path):
    with pytest.raises(ArtexError, match="No zone of"):
        artex.zonal(two_days, ZONES[2:], tmp_path / "out.csv")
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize("name", ["out.csv", "out.gpkg"])
def test_batches_of_zones_and_days_change_nothing(two_days, tmp_path, monkeypatch, name):
    zones = ZONES.assign(number=np.array([None, 2, 2.5], object))
    artex.zonal(two_days, zones, whole := tmp_path / f"whole-{name}")
    monkeypatch.setattr(workflow, "_MOST_SUMS", 64)  # a zone at a time
    artex.zonal(two_days, zones, tmp_path / name)
    assert geopandas.read_file(tmp_path / name).equals(geopandas.read_file(whole))
    assert artex.zonal(two_days, zones).name.tolist() == [*ZONES.name] * 2


def true_area(shape):
    return abs(Geod(ellps="WGS84").geometry_area_perimeter(shape.segmentize(0.1))[0])


@pytest.mark.parametrize(
    ("zone", "crs", "area"),
    [
        (shapely.box(-180, -90, 180, 90), 4326, 5.100656e14),
        (shapely.box(100, 0, 200, 80), 4326, true_area(shapely.box(100, 0, 200, 80))),
        (shapely.box(-5e6, -5e6, 5e6, 5e6), 6931, 1e14),  # round the pole, and of equal areas
    ],
)
def test_the_mapped_share_is_right_for_a_zone_of_any_size(tmp_path, zone, crs, area):
    pixels = np.ones((200, 300))
    pixels[:100] = 255
    grid = AffineGrid(Affine(0.1, 0, 165, 0, -0.1, 75), CRS.from_epsg(4326))
    path = write(tmp_path / "map.tif", pixels, grid)
    (row,) = artex.zonal(path, geopandas.GeoDataFrame(geometry=[zone], crs=crs)).itertuples()
    mapped = true_area(shapely.box(165, 55, 195, 65))
    assert row.water_km2 == pytest.approx(mapped / 1e6, rel=1e-3)
    assert row.mapped_share == pytest.approx(mapped / area, abs=1e-4)


def test_a_class_that_a_days_model_lacked_has_no_area(tmp_path):
    """Nine days, so that the second table is made of kept sums."""
    for day in range(1, 10):
        legend = Legend.of({1: "dry", 2: "water"} | ({3: "flood"} if day > 4 else {}))
        output = Output("classes", ("classes",), np.dtype(np.uint8), 255, legend=legend)
        write(tmp_path / f"a_2024050{day}.tif", np.ones((8, 8), "u1"), utm(), output)
    for _ in range(2):
        artex.zonal(tmp_path, frame([shapely.box(0, 0, 4, 4)]), tmp_path / "table.csv")
        rows = list(csv.DictReader((tmp_path / "table.csv").read_text("utf-8-sig").splitlines()))
        assert [row["flood_km2"] for row in rows] == [""] * 4 + ["0.0"] * 5
        assert {row["water_km2"] for row in rows} == {"0.0"}
