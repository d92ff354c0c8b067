import numpy as np
import pytest
import rasterio
import rioxarray
from affine import Affine
from rasterio.crs import CRS

from artex_scale import ArtexError
from artex_scale.core.legend import Legend
from artex_scale.core.window import Window
from artex_scale.geo.georef import LON_LAT, AffineGrid, ControlPoint, ControlPoints, Unreferenced
from artex_scale.labels import open_labels
from tests.support.labels import UTM, codes_on, small_grid, write_raster


def stripes(*codes, dtype="uint8"):
    return np.resize(np.repeat(np.array(codes, dtype), 400), small_grid().shape)


@pytest.mark.parametrize(
    ("blank", "dtype", "nodata"),
    [(9, "uint16", 9), (-1, "int16", None), (np.nan, "float32", None), (-99999, "float32", -99999)],
)
def test_codes_survive_beside_each_way_to_say_unlabelled(tmp_path, blank, dtype, nodata):
    path = write_raster(tmp_path / "a.tif", stripes(0, 255, 311, blank, dtype=dtype), nodata=nodata)
    labels = open_labels(path)
    assert labels.legend.codes == (0, 255, 311)
    np.testing.assert_array_equal(codes_on(labels), stripes(0, 255, 311, -1, dtype=int))


def test_a_mask_band_means_unlabelled(tmp_path):
    path = write_raster(tmp_path / "a.tif", stripes(0, 1, 2))
    with rasterio.open(path, "r+") as file:
        file.write_mask(stripes(255, 255, 0))
    np.testing.assert_array_equal(codes_on(open_labels(path)), stripes(0, 1, -1, dtype=int))


def test_an_unexplained_zero_is_asked_about(tmp_path):
    path = write_raster(tmp_path / "a.tif", stripes(0, 1, 2))
    with pytest.raises(ArtexError, match="--unlabelled 0 or --unlabelled none"):
        open_labels(path)
    assert open_labels(path, unlabelled=0).legend.codes == (1, 2)
    assert open_labels(path, unlabelled="none").legend.codes == (0, 1, 2)


def test_a_zero_that_can_only_be_one_thing_is_not(tmp_path):
    assert open_labels(write_raster(tmp_path / "mask.tif", stripes(0, 1))).legend.codes == (0, 1)
    path = write_raster(tmp_path / "a.tif", stripes(0, 1, 2))
    for codes, zero in [((1, 2), -1), ((0, 1, 2), 0)]:
        labels = open_labels(path, known=Legend.of({c: str(c) for c in codes}))
        np.testing.assert_array_equal(codes_on(labels), stripes(zero, 1, 2, dtype=int))


def test_codes_that_may_count_the_known_classes_from_0_are_asked_about(tmp_path):
    path = write_raster(tmp_path / "a.tif", stripes(0, 1, 2))
    known = Legend.of({1: "ice", 2: "land", 3: "sea"})
    with pytest.raises(ArtexError, match="--class-names 0=ice,1=land,2=sea"):
        open_labels(path, known=known)
    labels = open_labels(path, known=known, unlabelled=0)
    np.testing.assert_array_equal(codes_on(labels), stripes(-1, 1, 2, dtype=int))


@pytest.mark.parametrize(("fill", "dtype"), [(255, "uint8"), (99, "uint8"), (9999, "int16")])
def test_a_code_far_above_the_rest_is_asked_about(tmp_path, fill, dtype):
    path = write_raster(tmp_path / "a.tif", stripes(1, 2, fill, dtype=dtype))
    with pytest.raises(ArtexError, match=f"--unlabelled {fill} or --unlabelled none"):
        open_labels(path)
    assert open_labels(path, unlabelled=fill).legend.codes == (1, 2)
    assert open_labels(path, unlabelled="none").legend.codes == (1, 2, fill)
    assert open_labels(path, known=Legend.of({1: "a", 2: "b"})).legend.codes == (1, 2)


def test_several_codes_can_mean_no_label(tmp_path):
    path = write_raster(tmp_path / "a.tif", stripes(0, 1, 2, 255))
    with pytest.raises(ArtexError, match="--unlabelled 0,255"):
        open_labels(path)
    for given in ("0, 255", [0, 255.0]):
        assert open_labels(path, unlabelled=given).legend.codes == (1, 2)


def test_a_fill_too_large_for_a_code_needs_no_tag(tmp_path):
    path = write_raster(tmp_path / "a.tif", stripes(0, 1, 2, 65535, dtype="uint16"))
    assert open_labels(path).legend.codes == (0, 1, 2)


def test_a_class_that_is_tagged_as_nodata_is_not_lost(tmp_path):
    path = write_raster(tmp_path / "a.tif", stripes(0, 1, 2), nodata=0)
    assert open_labels(path).legend.codes == (1, 2)
    assert open_labels(path, unlabelled="none").legend.codes == (0, 1, 2)
    write_raster(path, stripes(0, 1, 2), nodata=0, names={0: "water"})
    with pytest.raises(ArtexError, match="calls 0 'water'"):
        open_labels(path)


def test_one_band_of_several_is_found_by_its_name_or_chosen(tmp_path):
    bands = np.stack([stripes(0.5, 0.2, dtype="float32"), stripes(3, 4), stripes(5, 6)])
    path = write_raster(tmp_path / "a.tif", bands)
    with pytest.raises(ArtexError, match=r"3 bands.*\(1, 2, 3\).*--field"):
        open_labels(path)
    assert open_labels(path, field="3").legend.codes == (5, 6)
    with rasterio.open(path, "r+") as file:
        file.descriptions = "water", "label", "2021"
    assert open_labels(path).legend.codes == (3, 4)
    assert open_labels(path, field="2021").legend.codes == (5, 6)
    with rioxarray.open_rasterio(path) as array:
        assert open_labels(array.load(), field="2").legend.codes == (3, 4)


def test_three_bands_of_codes_are_not_taken_for_colours(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.stack([stripes(1, 2), stripes(2, 3), stripes(1)]))
    with pytest.raises(ArtexError, match="--field"):
        open_labels(path)


def test_names_and_colours_are_read_and_names_outrank_codes(tmp_path):
    names, colours = {1: "mer", 2: "forêt"}, {1: (0, 0, 200), 2: (0, 90, 0)}
    path = write_raster(tmp_path / "a.tif", stripes(1, 2), names=names, colours=colours)
    assert open_labels(path).legend == Legend.of(names, colours)
    labels = open_labels(path, known=Legend.of({1: "Forêt", 5: "ice"}))
    assert labels.legend.names == ("Forêt", "ice", "mer")
    np.testing.assert_array_equal(codes_on(labels), stripes(6, 1))


BENT = ControlPoints(
    tuple(
        ControlPoint(row, col, *map(float, UTM.to_world(col + row**2 / 9000, row, LON_LAT)))
        for row in range(0, 61, 15)
        for col in range(0, 81, 20)
    )
)


@pytest.mark.parametrize(
    ("scene", "georef"),
    [
        (UTM, UTM.crop(Window(-7, 13, 0, 0))),
        (UTM, UTM.coarsen(3)),
        (UTM.coarsen(2), UTM),
        (UTM, AffineGrid(Affine(7, 3, 500_100, 3, -7, 4_999_900), UTM.crs)),
        (UTM, AffineGrid(Affine(2e-4, 0, 15.002, 0, -1e-4, 45.153), LON_LAT)),
        (BENT, UTM.coarsen(2)),
    ],
    ids=["shifted", "coarser", "finer", "rotated", "lon-lat", "control points"],
)
def test_another_grid_is_aligned_by_coordinates(tmp_path, scene, georef):
    values = np.random.default_rng(0).choice(np.array([1, 5, 11], "uint8"), (40, 50))
    labels, scene = (
        open_labels(write_raster(tmp_path / "a.tif", values, georef)),
        small_grid(georef=scene),
    )
    rows, columns = np.indices(scene.shape) + 0.5
    places = georef.to_pixels(*scene.georef.to_world(columns, rows), scene.georef.crs)
    across, down = np.floor(np.add(places, 1e-6)).astype(int)
    inside = (down >= 0) & (down < 40) & (across >= 0) & (across < 50)
    expected = np.where(inside, values[down % 40, across % 50].astype(int), -1)

    codes = codes_on(labels, scene)
    assert inside.mean() > 0.1
    assert (codes == expected).mean() > 0.99  # places are interpolated, to well under a pixel
    pieced = np.full(scene.shape, -1)
    for window in labels.cells(scene, 23):
        pieced[window.slices] = np.array([1, 5, 11, -1])[labels.read(scene, window).classes]
    np.testing.assert_array_equal(pieced, codes)


def test_a_map_of_the_world_joins_up_across_180(tmp_path):
    world = AffineGrid(Affine(90, 0, -180, 0, -90, 90), LON_LAT)
    path = write_raster(tmp_path / "a.tif", np.array([[1, 2, 3, 4], [5, 6, 7, 8]], "uint8"), world)
    scene = small_grid(georef=AffineGrid(Affine(1e3, 0, 8e5, 0, -1e3, 3e4), CRS.from_epsg(32660)))
    expected = np.repeat(np.repeat([[4, 1], [8, 5]], 30, axis=0), [34, 46], axis=1)
    np.testing.assert_array_equal(codes_on(open_labels(path), scene), expected)


def test_a_raster_elsewhere_has_no_windows(tmp_path):
    path = write_raster(
        tmp_path / "a.tif", stripes(1, 2), UTM.coarsen(3).crop(Window(900, 0, 0, 0))
    )
    assert open_labels(path).cells(small_grid(), 32) == []


def test_pictures_line_up_only_at_one_size(tmp_path):
    labels = open_labels(write_raster(tmp_path / "a.tif", stripes(1, 2), Unreferenced()))
    np.testing.assert_array_equal(
        codes_on(labels, small_grid(georef=Unreferenced())), stripes(1, 2)
    )
    with pytest.raises(ArtexError, match="60 × 80 against 61 × 80"):
        codes_on(labels, small_grid((61, 80), Unreferenced()))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.arange(4800, dtype="uint16").reshape(60, 80), "more than 250 different values"),
        (stripes(1, 2.5, dtype="float32"), "the value 2.5"),
        (stripes(-1, dtype="int8"), "no labelled pixel"),
    ],
)
def test_a_raster_that_is_not_labels_is_refused(tmp_path, values, cause):
    with pytest.raises(ArtexError, match=cause):
        open_labels(write_raster(tmp_path / "a.tif", values))


def test_an_xarray_object_is_read_by_its_dimensions_names(tmp_path):
    path = write_raster(tmp_path / "a.tif", stripes(1, 2, 0), nodata=0)
    with rioxarray.open_rasterio(path) as array:
        labels = open_labels(array.transpose("x", "y", "band").load())
    np.testing.assert_array_equal(codes_on(labels), stripes(1, 2, -1, dtype=int))
