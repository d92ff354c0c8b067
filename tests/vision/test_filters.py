import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from artex_scale.core.window import Window
from artex_scale.vision.filters import blur, correlate, gaussian
from artex_scale.vision.resampling import Enlargement, at_pixels, to_pixels

shapes = st.tuples(st.integers(1, 70), st.integers(1, 70))


def noise(shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


@given(shapes, st.sampled_from([1, 2, 3, 4]), st.integers(0, 12), st.integers(0, 12))
def test_correlation_is_scipys_with_mirrored_borders(shape, step, above, before):
    image, down, along = noise(shape), noise(2 * above + step, 1), noise(2 * before + step, 2)
    padded = np.pad(image.astype(float), 40, "symmetric")
    full = ndimage.correlate1d(ndimage.correlate1d(padded, down, axis=0), along, axis=1)
    found = correlate(image, down, along, step=step)
    expected = full[40 + step // 2 :: step, 40 + step // 2 :: step]
    assert found.shape == tuple(-(-length // step) for length in shape)
    np.testing.assert_allclose(found, expected[: len(found), : found.shape[1]], rtol=1e-5)


def test_nodata_takes_no_part_in_a_blur_and_changes_no_bit_beyond_its_reach():
    missing = np.zeros((40, 40), np.float32)
    missing[:, :10] = 1
    flat = blur(7 * (1 - missing), 2.0, missing=missing)
    np.testing.assert_allclose(flat[:, 10:], 7, rtol=1e-5)
    image, far = noise((40, 40)), 10 + len(gaussian(2.0)) // 2
    holed = blur(image * (1 - missing), 2.0, missing=missing)
    assert np.array_equal(holed[:, far:], blur(image, 2.0)[:, far:])


@pytest.mark.parametrize("step", [1, 2, 4])
def test_interpolation_puts_each_cell_at_its_centre(step):
    centres = (np.indices((12, 12), np.float32) + 0.5) * step - 0.5
    window = Window(5, 7, 10, 9)
    rows, columns = np.mgrid[window.slices]
    assert np.array_equal(to_pixels(centres, window, step=step), [rows, columns])
    found = at_pixels(centres, rows.ravel(), columns.ravel(), step=step)
    np.testing.assert_allclose(found.T, [rows.ravel(), columns.ravel()], atol=1e-5)


@given(shapes, st.sampled_from([1, 2, 4]), st.integers(0, 3), st.integers(0, 3))
def test_the_greatest_plane_is_that_of_the_interpolated_pixels(shape, step, top, left):
    planes, labels = blur(noise((5, *shape)), 1.0), np.array([7, 300, 2, 9, 4], np.uint16)
    height, width = (step * side for side in shape)
    window = Window(min(top, height - 1), min(left, width - 1), height, width)
    found = Enlargement.of(planes, window, step=step)
    assert np.array_equal(found.greatest(labels), labels[found.pixels().argmax(axis=0)])
