from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.control import GroundControlPoint
from rio_cogeo import cog_validate

from artex_scale.core.legend import Legend
from artex_scale.core.stage import Output
from artex_scale.core.window import Window
from artex_scale.geo.georef import georef_of
from artex_scale.geo.grid import Grid
from artex_scale.write import blocks, cog
from tests.support.tiles import LEGEND, UTM, Corners, read, run, write_scene

POINTS = [
    GroundControlPoint(row, col, 12 + col / 9000 + row / 40_000, 42 - row / 9000, 30.0)
    for row in (0, 70, 150)
    for col in (0, 90, 200)
]
PLACES = {
    "utm": UTM,
    "rotated": {"crs": "EPSG:3413", "transform": Affine(30, 7, -90_000, 5, 40, 800_000)},
    "lon-lat": {"crs": "EPSG:4326", "transform": Affine(1e-4, 0, 12, 0, -1e-4, 60)},
    "control points": {"crs": "EPSG:4326", "gcps": POINTS},
    "picture": {},
}


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    function = Corners(("confidence", "probabilities"))
    values = write_scene(folder / "scene.tif", (1101, 1537))
    run(folder / "scene.tif", folder / "map.tif", function, chunk=600).require_complete()
    return folder, function.untiled(values)


@pytest.mark.parametrize("product", ["classes", "confidence", "probabilities"])
def test_every_product_is_a_cog_whose_overviews_are_its_own_pixels(large, product):
    folder, expected = large
    path = folder / f"map.{product}.tif".replace(".classes", "")
    assert cog_validate(path, strict=True) == (True, [], [])
    with rasterio.open(path) as dataset:
        assert dataset.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert dataset.overviews(1) == [2, 4]
        assert dataset.nodata == 255
        assert dataset.scales[0] == pytest.approx(1 if product == "classes" else 1 / 250)
        np.testing.assert_array_equal(dataset.read(), expected[product])
    for level, factor in enumerate([2, 4]):
        with rasterio.open(path, overview_level=level) as overview:
            np.testing.assert_array_equal(overview.read(), expected[product][:, ::factor, ::factor])


def test_names_and_colours_reach_gdal_and_qgis(large):
    folder, _ = large
    with rasterio.open(folder / "map.tif") as dataset:
        assert tuple(dataset.tags(1)[f"CLASS_{code}"] for code in LEGEND.codes) == LEGEND.names
        assert tuple(dataset.colormap(1)[code][:3] for code in LEGEND.codes) == LEGEND.colours
    with rasterio.open(folder / "map.probabilities.tif") as dataset:
        assert dataset.descriptions == LEGEND.names
    entries = ElementTree.parse(folder / "map.qml").iter("paletteEntry")
    assert {int(e.get("value")): e.get("label") for e in entries} == {
        1: "lac gelé",
        5: "field & <fen>",
        11: "town",
    }


@pytest.mark.parametrize("chunk", [333, 1024, 2000])
def test_the_file_is_the_same_bytes_for_any_chunk(large, tmp_path, chunk):
    folder, _ = large
    function = Corners(("confidence", "probabilities"))
    run(folder / "scene.tif", tmp_path / "map.tif", function, chunk=chunk)
    for name in ("map.tif", "map.probabilities.tif"):
        assert (tmp_path / name).read_bytes() == (folder / name).read_bytes()


@pytest.mark.parametrize("place", PLACES)
def test_georeferencing_survives(tmp_path, place):
    write_scene(tmp_path / "scene.tif", place=PLACES[place])
    run(tmp_path / "scene.tif", tmp_path / "map.tif").require_complete()
    with (
        rasterio.open(tmp_path / "scene.tif") as scene,
        rasterio.open(tmp_path / "map.tif") as map_,
    ):
        assert georef_of(map_) == georef_of(scene)


def test_a_large_output_is_a_bigtiff(large, tmp_path, monkeypatch):
    folder, expected = large
    monkeypatch.setattr(cog, "CLASSIC_LIMIT", 1_000_000)
    run(folder / "scene.tif", tmp_path / "map.tif")
    assert (tmp_path / "map.tif").read_bytes()[:4] == b"II+\0"
    assert cog_validate(tmp_path / "map.tif", strict=True)[0]
    np.testing.assert_array_equal(read(tmp_path / "map.tif"), expected["classes"])


@pytest.mark.parametrize("largest", [255, 311, 70_000])
def test_codes_of_any_size_are_kept(tmp_path, largest):
    legend = Legend.of({0: "nought", largest: "many"})
    output = Output("classes", ("classes",), legend.dtype, legend.nodata, legend=legend)
    pixels = np.resize(np.array([0, largest, legend.nodata], legend.dtype), (1, 3, 700))
    shapes = blocks.level_shapes((3, 700), overviews=True)
    joined = blocks.join(blocks.cut(pixels, Window(0, 0, 3, 700), output, shapes), output)
    cog.write_cog(tmp_path / "map.tif", joined, output, Grid((3, 700)), {})
    with rasterio.open(tmp_path / "map.tif") as dataset:
        np.testing.assert_array_equal(dataset.read(), pixels)
        assert dataset.nodata == legend.nodata
