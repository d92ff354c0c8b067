"""The minimum mapping unit."""

import numpy as np
import pytest
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from rasterio.crs import CRS
from scipy import ndimage

from artex_scale.core.errors import ArtexError
from artex_scale.geo.georef import AffineGrid
from artex_scale.geo.grid import Grid
from artex_scale.maps.patches import Sieve, sieve
from tests.support.maps import CLASSES, CONFIDENCE, PLACES, swath, utm


def sieved(classes, min_area, side=None, georef=None):
    classes, result = np.asarray(classes, np.int16), np.empty(np.shape(classes), np.int16)
    grid = Grid(classes.shape, georef or utm())
    for tile in grid.window.tiles(side or max(grid.shape)):
        result[tile.slices] = sieve(lambda block: classes[block.slices], grid, min_area, tile)
    return result


def small_patches(classes, pixels):
    """A mask of each patch of fewer pixels that has a neighbour."""
    for kind in np.unique(classes[classes >= 0]):
        labels, _ = ndimage.label(classes == kind)
        for label in np.flatnonzero(np.bincount(labels.ravel())[1:] < pixels) + 1:
            patch = labels == label
            if (classes[ndimage.binary_dilation(patch) & ~patch] >= 0).any():
                yield patch


def noise(seed, shape, grain, nodata):
    random = np.random.default_rng(seed)
    classes = ndimage.gaussian_filter(random.random((4, *shape)), (0, grain, grain)).argmax(axis=0)
    return np.where(random.random(shape) < nodata, -1, classes)


@given(
    st.integers(0, 999),
    st.sampled_from([0, 0.7, 2]),
    st.sampled_from([0, 0.1, 0.45]),
    st.sampled_from([2, 9, 40, 300]),
)
def test_no_small_patch_is_left_whatever_the_tiles(seed, grain, nodata, pixels):
    classes = noise(seed, (70, 300), grain, nodata)
    whole = sieved(classes, 100 * pixels)

    assert_array_equal(sieved(classes, 100 * pixels, side=23), whole)
    assert not any(True for _ in small_patches(whole, pixels))
    assert_array_equal(whole < 0, classes < 0)
    for kind in range(4):
        labels, _ = ndimage.label(classes == kind)
        assert (whole[(labels > 0) & (np.bincount(labels.ravel())[labels] >= pixels)] == kind).all()


@pytest.mark.parametrize(("length", "stays"), [(399, False), (400, True)])
def test_a_thin_patch_is_measured_far_beyond_the_first_halo(length, stays):
    classes = np.zeros((5, 600))
    classes[2, 100 : 100 + length] = 1
    assert_array_equal(sieved(classes, 40_000, side=50), classes * stays)


def test_a_patch_joins_the_class_with_the_longest_border_and_the_smallest_goes_first():
    classes = np.array([[0] * 6, [0] * 6, [0, 1, 2, 2, 1, 0], [0, 1, 1, 1, 1, 0], [0] * 6])
    assert_array_equal(sieved(classes, 800), classes > 0)
    assert_array_equal(sieved(classes, 801), classes * 0)


def test_an_island_in_nodata_becomes_one_patch_and_stays():
    classes = np.pad([[1, 1, 2]], 2, constant_values=-1)
    assert_array_equal(sieved(classes, 10_000), classes.clip(max=1))


def test_areas_are_true_on_a_lon_lat_grid():
    classes = np.zeros((700, 9))
    classes[10:14, 2:6] = classes[690:694, 2:6] = 1  # 16 pixels of 45 km² at 69°, and of 123 at 1°
    georef = AffineGrid(Affine(0.1, 0, 179.5, 0, -0.1, 70), CRS.from_epsg(4326))
    assert sieved(classes, 1.2e9, 64, georef)[[10, 690], 3].tolist() == [0, 1]


def test_tiles_do_not_show_in_radar_geometry():
    classes, (georef, _) = noise(0, (90, 600), 1, 0.02), swath(*PLACES["Fiji"], (90, 600))
    whole = sieved(classes, 205_000, georef=georef)
    assert_array_equal(sieved(classes, 205_000, 70, georef), whole)
    assert not any(True for _ in small_patches(whole, 20))
    assert any(True for _ in small_patches(whole, 30))


def test_a_merged_pixel_is_no_surer_than_its_new_class_can_have_been():
    made = {
        "classes": np.array([[[1, 1, 1, 5, 11, 255]]], np.uint8),
        "confidence": np.array([[[240, 240, 240, 200, 100, 255]]], np.uint8),
    }
    grid, outputs = Grid((1, 6), utm()), (CLASSES, CONFIDENCE)
    merged = Sieve(lambda block: made, grid, outputs, 300)(grid.window)
    assert merged["classes"].ravel().tolist() == [1, 1, 1, 1, 1, 255]
    assert merged["confidence"].ravel().tolist() == [240, 240, 240, 50, 100, 255]


def test_a_picture_has_no_square_metres():
    with pytest.raises(ArtexError, match="no place on a map"):
        Sieve(dict, Grid((9, 9)), (CLASSES,), 300)
