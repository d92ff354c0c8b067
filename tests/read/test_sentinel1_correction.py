"""What `--dem` does to models and maps, and what happens without it."""

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal

import artex_scale as artex
from artex_scale.core.errors import ArtexError, OutsideAreaError
from artex_scale.core.window import Window
from artex_scale.geo.georef import AffineGrid, georef_of
from artex_scale.geo.grid import Grid
from artex_scale.read.formats.containers import ProductFile
from artex_scale.read.sentinel1.annotation import read_geometry
from artex_scale.read.sentinel1.correction import misplacement
from tests.support.cluster import Cluster
from tests.support.scenes import opened, speckle, whole, write
from tests.support.terrain import (
    ASCENDING,
    DESCENDING,
    Pass,
    Site,
    copernicus,
    field_classes,
    hills,
    level,
    write_copernicus_tile,
    write_dem,
    write_fields,
)

HILLS = hills()


def classes_in(path):
    """A map's classes, and the true ones."""
    with rasterio.open(path) as raster:
        grid, mapped = Grid(raster.shape, georef_of(raster)), raster.read(1, masked=True)
    return mapped, field_classes(*Site().pixel_centres(grid))


def error_of(path):
    mapped, truth = classes_in(path)
    assert mapped.count() > 29_000
    return (mapped != truth).mean()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fields")
    write_dem(folder / "dem.tif", HILLS)
    return folder


@pytest.fixture(scope="module")
def descending(folder):
    return write_fields(folder / "descending", Pass(heading=DESCENDING), HILLS, seed=1, zipped=True)


@pytest.fixture(scope="module")
def ascending(folder):
    return write_fields(folder / "ascending", Pass(heading=ASCENDING), HILLS, seed=2)


@pytest.fixture(scope="module")
def plain(folder):
    return write_fields(folder / "plain", Pass(), level(300), seed=3)


@pytest.fixture(scope="module")
def truth(folder, descending):
    grid = opened(descending, dem=folder / "dem.tif").grid
    codes = field_classes(*Site().pixel_centres(grid)).astype(np.uint8)
    return write(folder / "truth.tif", codes, grid.georef, nodata=0)


@pytest.fixture(scope="module")
def model(folder, descending, truth):
    artex.train(descending, truth, folder / "hills.artex", dem=folder / "dem.tif")
    return folder / "hills.artex"


def test_a_model_takes_its_dem_to_later_scenes_and_other_passes(model, ascending, tmp_path):
    summary = artex.classify(model, ascending, tmp_path / "map.tif")
    assert error_of(tmp_path / "map.tif") < 0.04
    assert (summary.scenes[0].layover_share, summary.scenes[0].shadow_share) == (0, 0)
    artex.classify(model, ascending, tmp_path / "raw.tif", dem="none")
    assert error_of(tmp_path / "raw.tif") > 0.15


def test_the_summary_gives_the_shares_of_layover_and_shadow(model, ascending, tmp_path):
    dem = write_dem(tmp_path / "steep.tif", hills(250, 1200))
    for status in ("made", "skipped"):
        summary = artex.classify(model, ascending, tmp_path / "map.tif", dem=dem)
        (scene,) = summary.scenes
        assert scene.status == status
        assert scene.layover_share > scene.shadow_share > 0.01
        assert (f"{scene.layover_share:.1%}" in repr(summary)) == (status == "made")


def test_a_map_is_made_again_when_the_models_dem_changes(descending, truth, tmp_path):
    dem = write_dem(tmp_path / "dem.tif", HILLS)
    model = artex.train(descending, truth, dem=dem)
    artex.classify(model, descending, tmp_path / "map.tif")
    write_dem(dem, level(300))
    assert artex.classify(model, descending, tmp_path / "map.tif").scenes[0].status == "made"
    with pytest.raises(ArtexError, match=r"dem\.tif"):
        artex.classify(model, descending, dem)
    dem.unlink()
    with pytest.raises(ArtexError, match=r"dem\.tif does not exist; give --dem"):
        artex.classify(model, descending, tmp_path / "map.tif")


def test_relief_is_refused_without_a_choice_and_level_ground_is_not(descending, plain, tmp_path):
    on_a_map = write(tmp_path / "a.tif", speckle())
    with pytest.raises(ArtexError, match=r"--dem copernicus.*--dem FILE.*--dem none"):
        opened(descending)
    assert opened(descending, dem="none").shape == opened(plain).shape == (160, 200)
    with pytest.raises(ArtexError, match="shows relief"):
        opened(f"{on_a_map}+{descending}")
    assert artex.info(descending)["shape"] == [160, 200]


def test_real_control_points_tell_the_open_sea_from_the_coast(data):
    (rome,) = data.glob("products/s1-safe-grd-rome/*/annotation/*.xml")
    geometry = read_geometry(ProductFile.at(str(rome)))

    def doubt(lon, lat):
        col, row = map(int, geometry.georef.to_pixels(lon, lat))
        return misplacement(geometry, Window(row, col, row + 300, col + 300))

    assert doubt(15.1, 42.3) < 1
    assert doubt(12.5, 41.9) > 2
    assert doubt(13.6, 42.0) > 20  # the Fucino plain, among mountains


def test_a_model_of_uncorrected_scenes_keeps_sigma0_and_is_only_placed(
    folder, plain, truth, ascending, tmp_path
):
    model = artex.train(plain, truth)
    assert (model.expects.backscatter, model.expects.dem) == ("sigma0", None)
    with pytest.raises(ArtexError, match="shows relief"):
        artex.classify(model, ascending, tmp_path / "map.tif")
    scene = opened(ascending, model.expects, dem=folder / "dem.tif")
    values = whole(scene)[0]
    assert isinstance(scene.georef, AffineGrid)
    assert np.isin(values[np.isfinite(values)], whole(opened(ascending, dem="none"))).all()


def test_a_model_of_gamma0_gets_it_on_the_ellipsoid_without_a_dem(model, plain):
    expects = artex.load_model(model).expects
    ratio = whole(opened(plain, expects, dem="none")) / whole(opened(plain))
    assert_allclose(ratio**-2, np.cos(np.radians(39.25)), rtol=0.01)


def test_a_model_of_coarser_scenes_gets_its_own_pixel_size(
    folder, descending, ascending, truth, tmp_path
):
    artex.ingest(descending, tmp_path / "rtc.tif", dem=folder / "dem.tif", resolution=20)
    expects = artex.train(tmp_path / "rtc.tif", truth).expects
    assert opened(ascending, expects).georef.transform.a == 20


def test_two_passes_stack_on_one_grid(folder, descending, ascending):
    stack = opened(f"{descending}+{ascending}", dem=folder / "dem.tif")
    assert stack.bands == ("VV", "VV_2")
    first, second = 20 * np.log10(whole(stack))
    truth = field_classes(*Site().pixel_centres(stack.grid))
    for code in (1, 2, 3):
        assert np.nanmean((first - second)[truth == code]) == pytest.approx(0, abs=0.15)


def test_a_dem_leaves_a_map_alone_and_cannot_mend_a_raster_without_an_orbit(
    folder, plain, tmp_path
):
    on_a_map = write(tmp_path / "a.tif", speckle())
    assert_array_equal(whole(opened(on_a_map, dem=folder / "dem.tif")), whole(opened(on_a_map)))
    artex.ingest(plain, tmp_path / "radar.zarr")
    with pytest.raises(ArtexError, match="has no orbit"):
        opened(tmp_path / "radar.zarr", dem=folder / "dem.tif")


def test_a_box_in_the_grids_empty_corner_is_outside(folder, plain):
    west, north = opened(plain, dem=folder / "dem.tif").georef.to_world(0, 0)
    with pytest.raises(OutsideAreaError):
        opened(
            plain, dem=folder / "dem.tif", bbox=(west, north - 99, west + 99, north, "EPSG:32633")
        )


def test_no_bit_depends_on_chunks_or_on_a_cluster_that_fetches_for_itself(
    model, descending, tmp_path
):
    for west in (14, 15):
        for south in (41, 42):
            write_copernicus_tile(tmp_path / "tiles", HILLS, Site(), west, south, shape=(400, 400))
    with copernicus(tmp_path) as server, Cluster(tmp_path / "cluster", workers=2) as cluster:
        options = {"dem": "copernicus", "confidence": True}
        artex.classify(
            model, descending, tmp_path / "a.tif", chunk=192, scheduler=cluster.address, **options
        )
        assert len(server.requests) == len(set(server.requests)) == 4
        artex.classify(model, descending, tmp_path / "b.tif", workers=1, **options)
    for output in ("tif", "confidence.tif"):
        assert_array_equal(*(classes_in(tmp_path / f"{name}.{output}")[0].data for name in "ab"))
