import numpy as np
import pytest
import rasterio
from rio_cogeo import cog_validate

from artex_scale import ArtexError, ingest
from artex_scale.read import SceneOptions, open_scene
from artex_scale.read.find import find_scenes
from artex_scale.scene import Correction
from artex_scale.scene.times import RelativeOrbit
from tests.support.terrain import Pass, hills, write_dem
from tests.support.tiles import write_scene
from tests.write.test_cog import PLACES


@pytest.mark.parametrize("files", [["x.tif"], ["x_VV.tif", "x_VH.tif"]])
@pytest.mark.parametrize("place", ["rotated", "control points"])
def test_a_copy_reads_as_its_source_does(tmp_path, files, place):
    for seed, name in enumerate([*files, "dem.tif"]):
        write_scene(tmp_path / name, seed=seed, place=PLACES[place])
    source = "+".join(str(tmp_path / name) for name in files)
    settings = {"units": "power", "layers": {"height": tmp_path / "dem.tif"}}
    ingest(source, tmp_path / "copy.zarr", chunk=90, **settings)
    original = open_scene(source, SceneOptions(**settings))
    copy = open_scene(tmp_path / "copy.zarr", SceneOptions(layers="height"))
    assert (copy.bands, copy.layers, copy.georef) == (original.bands, ("height",), original.georef)
    np.testing.assert_array_equal(copy.read(copy.area), original.read(original.area))


def test_several_scenes_make_a_folder_of_stores(tmp_path):
    for name in "ab":
        write_scene(tmp_path / "in" / f"{name}.tif")
    ingest(tmp_path / "in", tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["a.zarr", "b.zarr"]
    with pytest.raises(ArtexError, match="is also an input"):
        ingest(tmp_path / "out" / "a.zarr", tmp_path / "out" / "a.zarr")


@pytest.fixture(scope="module")
def hilly(tmp_path_factory):
    """A zipped product of two polarisations, and its DEM."""
    folder = tmp_path_factory.mktemp("hilly")
    beta0 = Pass().image(hills(), lambda east, _: np.array([0.1 + 0 * east, 0.02 + 0 * east]))
    return Pass().write(folder, beta0, hills(), zipped=True), write_dem(folder / "dem.tif", hills())


@pytest.mark.parametrize("name", ["rtc.tif", "rtc.zarr"])
def test_a_corrected_copy_reads_as_its_source_does(tmp_path, hilly, name):
    product, dem = hilly
    ingest(product, tmp_path / name, dem=dem, layers=["slope", "height"], chunk=200)
    original = open_scene(product, SceneOptions(dem=dem, layers=["slope", "height"]))
    (found,) = find_scenes(tmp_path)
    copy = open_scene(found, SceneOptions(layers=["slope", "height"]))
    assert (copy.bands, copy.grid, copy.time) == (("VV", "VH"), original.grid, original.time)
    assert copy.orbit == original.orbit == RelativeOrbit(18, "descending")
    assert copy.correction == Correction("gamma0", str(dem))
    np.testing.assert_array_equal(copy.read(copy.area), original.read(original.area))
    assert open_scene(found).bands == ("VV", "VH")


def test_a_geotiff_holds_gamma0_as_power_on_the_grid_that_was_asked_for(tmp_path, hilly):
    product, dem = hilly
    ingest(product, tmp_path / "rtc.tif", dem=dem, crs="EPSG:3035", resolution=30)
    assert cog_validate(tmp_path / "rtc.tif")[0]
    with rasterio.open(tmp_path / "rtc.tif") as raster:
        assert (raster.crs, raster.res, raster.units) == ("EPSG:3035", (30, 30), ("power", "power"))
        values = raster.read()
    np.testing.assert_allclose(values[:, np.isfinite(values[0])].T / (0.1, 0.02), 1, rtol=0.03)


def test_a_scene_that_is_on_a_map_already_is_warped(tmp_path):
    write_scene(tmp_path / "a.tif")
    ingest(tmp_path / "a.tif", tmp_path / "b.tif", crs="EPSG:3035")
    assert open_scene(tmp_path / "b.tif").grid.crs == "EPSG:3035"


@pytest.mark.parametrize("name", ["copy.tif", "copy.zarr"])
@pytest.mark.parametrize("unit", ["ft", "dB", ""])
def test_a_layer_keeps_its_unit(tmp_path, name, unit):
    for seed, file in enumerate(["x.tif", "dem.tif"]):
        write_scene(tmp_path / file, seed=seed)
    with rasterio.open(tmp_path / "dem.tif", "r+") as dem:
        dem.units = [unit]
    settings = {"units": "power", "layers": {"height": tmp_path / "dem.tif"}}
    ingest(tmp_path / "x.tif", tmp_path / name, **settings)
    original = open_scene(tmp_path / "x.tif", SceneOptions(**settings))
    copy = open_scene(tmp_path / name, SceneOptions(layers="height"))
    np.testing.assert_array_equal(copy.read(copy.area), original.read(original.area))
    assert unit == "dB" or copy.channels[-1].unit == unit
