import json
import shutil
import subprocess

import numpy as np
import pytest
import rasterio
import rioxarray  # noqa: F401
import xarray

from artex_scale.geo.cf import georef_from
from artex_scale.geo.georef import georef_of
from tests.support.tiles import LEGEND, UTM, Corners, everything_in, run, write_scene
from tests.write.test_cog import PLACES


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zarr")
    function = Corners(("confidence", "probabilities"))
    values = write_scene(folder / "scene.tif", (530, 700))
    run(folder / "scene.tif", folder / "map.zarr", function, chunk=300).require_complete()
    return folder / "map.zarr", function.untiled(values)


def test_xarray_reads_values_names_and_crs(store):
    path, expected = store
    stored = xarray.open_zarr(path, decode_coords="all", mask_and_scale=False)
    assert stored.rio.crs == UTM["crs"]
    assert stored.rio.transform() == UTM["transform"]
    assert stored.classes.rio.nodata == 255
    assert tuple(stored.band.values) == tuple(stored.classes.class_names) == LEGEND.names
    np.testing.assert_array_equal(stored.classes, expected["classes"][0])
    np.testing.assert_array_equal(stored.probabilities, expected["probabilities"])
    confidence = np.where(expected["confidence"] == 255, np.nan, expected["confidence"] / 250)
    np.testing.assert_allclose(xarray.open_zarr(path).confidence, confidence[0])


def test_the_crs_needs_no_special_option(store):
    assert xarray.open_zarr(store[0]).classes.rio.crs == UTM["crs"]


def test_gdal_reads_values_and_crs(store):
    path, expected = store
    with rasterio.open(f'ZARR:"{path}":/classes') as dataset:
        assert (dataset.crs, dataset.transform) == (UTM["crs"], UTM["transform"])
        assert dataset.nodata == 255
        np.testing.assert_array_equal(dataset.read(), expected["classes"])


def test_a_map_alone_opens_in_gdal_by_its_path(tmp_path):
    values = write_scene(tmp_path / "scene.tif")
    run(tmp_path / "scene.tif", tmp_path / "map.zarr")
    with rasterio.open(tmp_path / "map.zarr") as dataset:
        assert dataset.crs == UTM["crs"]
        np.testing.assert_array_equal(dataset.read(), Corners().untiled(values)["classes"])


@pytest.mark.skipif(not shutil.which("gdalinfo"), reason="needs GDAL's command-line tools")
def test_the_systems_gdal_finds_the_crs(store):
    info = json.loads(subprocess.check_output(["gdalinfo", "-json", f'ZARR:"{store[0]}":/classes']))
    assert "UTM zone 33N" in info["coordinateSystem"]["wkt"]
    assert info["geoTransform"] == list(UTM["transform"].to_gdal())


@pytest.mark.parametrize("place", PLACES)
def test_georeferencing_survives(tmp_path, place):
    write_scene(tmp_path / "scene.tif", place=PLACES[place])
    run(tmp_path / "scene.tif", tmp_path / "map.zarr").require_complete()
    with rasterio.open(tmp_path / "scene.tif") as scene:
        assert georef_from(xarray.open_zarr(tmp_path / "map.zarr"), ("y", "x")) == georef_of(scene)


def test_a_store_is_skipped_when_done_and_replaced_whole_when_not(tmp_path):
    write_scene(tmp_path / "scene.tif")
    scene, out = tmp_path / "scene.tif", tmp_path / "out" / "map.zarr"
    assert run(scene, out).scenes[0].status == "made"
    assert run(scene, out, Corners(("confidence",))).scenes[0].status == "made"
    assert run(scene, out).scenes[0].status == "skipped"
    assert run(scene, out, identity="another").scenes[0].status == "made"
    assert not [
        name for name in everything_in(out.parent) if "confidence" in name or name[0] == "."
    ]
