"""Layers, masks and areas of interest."""

import json
import pickle

import geopandas
import numpy as np
import pytest
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal

from artex_scale.core.errors import ArtexError, OutsideAreaError
from artex_scale.core.window import Window
from artex_scale.geo.georef import LON_LAT, AffineGrid, Unreferenced
from artex_scale.read import SceneOptions, open_scene
from artex_scale.scene.expectation import Expectation
from tests.support.scenes import UTM, in_tiles, opened, read, speckle, whole, write

POWER = speckle()
ROWS, COLS = np.indices(POWER.shape[1:])
ANGLE = (30 + 0.1 * COLS).astype("f4")
BOX = Window(10, 20, 40, 60)
IN_BOX = (ROWS >= 10) & (ROWS < 40) & (COLS >= 20) & (COLS < 60)


@pytest.fixture
def path(tmp_path):
    return write(tmp_path / "a.tif", POWER)


@pytest.fixture
def polygon(tmp_path):
    ring = np.transpose(UTM.to_world([20, 60, 60, 20, 20], [10, 10, 40, 40, 10], LON_LAT))
    geometry = {"type": "Polygon", "coordinates": [ring.tolist()]}
    (tmp_path / "box.geojson").write_text(json.dumps(geometry))
    return tmp_path / "box.geojson"


def test_an_angle_band_is_a_layer_and_only_when_wanted(tmp_path):
    export = np.stack([*10 * np.log10(POWER), ANGLE])
    path = write(tmp_path / "a.tif", export, names=["VV", "VH", "angle"])
    plain = opened(path)
    assert (plain.bands, plain.layers, plain.spare_layers) == (("VV", "VH"), (), ("incidence",))
    assert_array_equal(read(path, layers="incidence")[2], ANGLE)
    assert_array_equal(read(path, Expectation(("VV", "VH"), ("incidence",), "db"))[2], ANGLE)


def test_a_layer_can_be_taken_by_number_and_keeps_zeros_and_signs(tmp_path):
    height = (COLS - 9).astype("f4")
    scene = opened(write(tmp_path / "a.tif", [height, *POWER]), layers=["height=1"])
    assert scene.bands == ("band 1", "band 2")
    assert_array_equal(whole(scene), [*np.sqrt(POWER), height])


def test_each_scene_can_have_its_own_layer_file(tmp_path, path):
    write(tmp_path / "a.angle.tif", ANGLE)
    assert_array_equal(read(path, layers="incidence={folder}/{name}.angle.tif")[2], ANGLE)


def test_a_coarse_layer_in_another_crs_is_interpolated(tmp_path, path):
    grid = AffineGrid(Affine(1e-3, 0, 14.99, 0, -1e-3, 42.01), LON_LAT)
    eastings, _ = grid.to_world(*np.indices((30, 30))[::-1] + 0.5, UTM.crs)
    scene = opened(path, layers=write(tmp_path / "dem.tif", eastings - 500_000, grid))
    assert scene.layers == ("height",)
    assert_allclose(whole(scene)[2], 10 * COLS + 5, atol=0.01)
    assert_array_equal(in_tiles(scene, 37), whole(scene))


@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [("i2", -32768), ("i4", 1 - 2**31), ("u4", 2**32 - 1), ("f8", np.finfo("f8").min)],
)
def test_voids_do_not_leak_from_a_layer_and_are_no_part_of_a_mask(tmp_path, path, dtype, nodata):
    dem = np.where(IN_BOX[::10, ::10], nodata, 100).astype(dtype)
    dem = write(tmp_path / "dem.tif", dem, UTM.coarsen(10), nodata=nodata)
    assert_array_equal(read(path, layers={"height": dem})[2], np.where(IN_BOX, np.nan, 100))
    assert_array_equal(read(path, mask=dem), np.where(IN_BOX, np.sqrt(POWER), np.nan))


def test_a_missing_layer_is_named(path):
    with pytest.raises(ArtexError, match=r"a\.tif has no incidence layer.*--layer incidence=FILE"):
        opened(path, Expectation(("band 1", "band 2"), ("incidence",), "power"))


@pytest.mark.parametrize(
    ("inside", "outside", "suffix"), [(2, 0, ""), (0, 1, "=0"), (3, 1, "=2,3")]
)
def test_a_raster_mask(tmp_path, path, inside, outside, suffix):
    values = np.where(IN_BOX, inside, outside).astype("u1")[::5, ::5]
    mask = write(tmp_path / "land.tif", values, UTM.coarsen(5), nodata=0)
    assert_array_equal(read(path, mask=f"{mask}{suffix}"), np.where(IN_BOX, np.nan, np.sqrt(POWER)))


def test_a_polygon_mask(path, polygon):
    scene = pickle.loads(pickle.dumps(opened(path, mask=polygon)))
    assert_array_equal(in_tiles(scene, 32), np.where(IN_BOX, np.nan, np.sqrt(POWER)))


def test_a_polygon_as_the_area(path, polygon):
    scene = opened(path, bbox=polygon)
    assert scene.area == BOX
    assert_array_equal(whole(scene), np.where(IN_BOX, np.sqrt(POWER), np.nan))


@pytest.mark.parametrize(
    "bbox", ["500200,4649600,500600,4649900", (500200, 4649600, 500600, 4649900, "EPSG:32633")]
)
def test_a_box_in_metres(path, bbox):
    assert opened(path, bbox=bbox).area == BOX


def test_a_box_in_degrees_across_180_and_in_pixels(tmp_path, path):
    (west, east), (north, south) = UTM.to_world([20.5, 59.5], [10.5, 39.5], LON_LAT)
    assert opened(path, bbox=(west, south, east, north)).area == BOX
    fiji = write(
        tmp_path / "b.tif", POWER, AffineGrid(Affine(0.01, 0, 179.6, 0, -0.01, -16), LON_LAT)
    )
    assert opened(fiji, bbox="179.8,-16.4,-179.8,-16.1").area == BOX
    picture = write(tmp_path / "c.tif", POWER, Unreferenced())
    assert opened(picture, bbox="20,10,60,40").area == BOX


def test_a_box_that_misses_is_refused(path):
    with pytest.raises(OutsideAreaError, match=r"a\.tif lies outside"):
        opened(path, bbox="41,14,43,16")


def in_degrees(tmp_path, west):
    grid = AffineGrid(Affine(0.01, 0, west, 0, -0.01, 10), LON_LAT)
    return write(tmp_path / "degrees.tif", POWER, grid)


def test_a_box_a_quarter_of_the_globe_away_is_no_part_of_a_scene(tmp_path):
    path = in_degrees(tmp_path, 15)
    with pytest.raises(OutsideAreaError):
        opened(path, bbox="-76,9,-74,11")
    assert opened(path, bbox="-170,9,15.6,11").area == Window(0, 0, 70, 60)
    assert opened(path, bbox="-180,-90,180,90").area == Window(0, 0, 70, 90)


@pytest.mark.parametrize("west", [-120, -60, -0.9, 100])
def test_a_layer_from_0_to_360_degrees_serves_a_scene_anywhere(tmp_path, west):
    globe = AffineGrid(Affine(1, 0, -0.5, 0, -1, 90), LON_LAT)
    wind = write(tmp_path / "wind.tif", np.full((180, 360), 7, "f4"), globe)
    assert (read(in_degrees(tmp_path, west), layers=wind)[2] == 7).all()


def test_anchoring_makes_files_absolute_and_leaves_bands_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    masks, layers = ["valid=0", "a.tif=1,2", "{folder}/b.tif"], ["angle=3", "angle", "dem.tif"]
    options, files = SceneOptions(bbox="c.gpkg", mask=masks, layers=layers).anchored()
    assert files == [str(tmp_path / name) for name in ("a.tif", "dem.tif", "c.gpkg")]
    assert options.mask == (("valid", (0,)), (files[0], (1, 2)), ("{folder}/b.tif", ()))
    assert options.layers == (("incidence", "3"), ("incidence", None), ("height", files[1]))


@pytest.mark.parametrize(
    "options",
    [{"bbox": "1,2,3"}, {"bbox": "1,5,2,4"}, {"bbox": 5}, {"units": "volts"}, {"nodata": "some"}],
)
def test_a_mistyped_option_is_named(options):
    with pytest.raises(ArtexError, match=f"--{next(iter(options))}"):
        SceneOptions(**options)


def test_a_mask_s_one_value_needs_no_list():
    assert SceneOptions(mask={"a.tif": 0}) == SceneOptions(mask="a.tif=0")


def test_a_bare_array_is_no_layer(path):
    with pytest.raises(ArtexError, match="is not a raster"):
        opened(path, layers=ANGLE)


def test_a_geodataframe_is_a_mask_or_an_area_as_its_file_is(path, polygon):
    frame = geopandas.read_file(polygon)
    for option in ("mask", "bbox"):
        from_file, from_frame = (opened(path, **{option: each}) for each in (polygon, frame))
        assert from_frame.area == from_file.area
        assert_array_equal(whole(from_frame), whole(from_file))


@pytest.mark.parametrize("mask", ["landmask=1", "{folder}/{name}_land.tif"])
def test_a_model_remembers_the_masks_that_scenes_bring(tmp_path, path, polygon, mask):
    def with_land(name, land):
        write(tmp_path / f"{name}_land.tif", land[None].astype("u1"))
        planes = np.stack([*POWER, land.astype("f4")])
        return write(tmp_path / f"{name}.tif", planes, names=["VV", "VH", "landmask"])

    def hidden(source, **options):
        return np.isnan(whole(open_scene(source, SceneOptions(**options), expects=expects))[0])

    expects = Expectation.of(opened(with_land("may", ROWS < 5), mask=[mask, polygon]))
    assert list(map(str, expects.masks)) == [mask]
    june = with_land("june", COLS < 9)
    assert_array_equal(hidden(june), COLS < 9)
    assert_array_equal(hidden(june, mask=polygon), (COLS < 9) | IN_BOX)
    assert not hidden(june, mask="none").any()
    with pytest.raises(ArtexError, match=r"a\.tif lacks.*--mask none"):
        hidden(path)
    assert_array_equal(hidden(path, mask=polygon), IN_BOX)
