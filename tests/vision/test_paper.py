import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from artex_scale.core.errors import ArtexError
from artex_scale.core.window import Window
from artex_scale.vision.paper import FrontEnd
from tests.reference import vision as twin


def speckle(shape, bands=1):
    """Single-look amplitudes over blocks of different brightness."""
    rows, columns = np.indices(shape)
    levels = 1 + (rows // 37 + 2 * (columns // 53)) % 4
    return (levels * np.random.default_rng(0).rayleigh(size=(bands, *shape))).astype(np.float32)


def worst_error(image, alpha, resolution=1):
    """The largest error of any pixel, as a share of its plane's standard deviation."""
    ours, _ = FrontEnd(alpha, invariant=False, resolution=resolution)(image[None])
    exact, _ = twin.features(image, alpha, resolution)
    return (np.abs(ours - exact).max(axis=(1, 2)) / exact.std(axis=(1, 2))).max()


@pytest.mark.parametrize(("shape", "resolution"), [((150, 170), 1), ((150, 170), 16), ((9, 40), 1)])
def test_features_of_speckle_match_the_equations(shape, resolution):
    assert worst_error(speckle(shape)[0], 2.5, resolution) < 0.02


@pytest.mark.parametrize("plate", ["D9", "D21", "D49"])
def test_features_of_brodatz_plates_match_the_equations(data, plate):
    image = np.asarray(Image.open(data / "brodatz" / f"{plate}.png").convert("L"), np.float32)
    assert worst_error(image[100:356, 100:356], 255) < 0.02


def test_invariant_features_are_the_variant_ones_shifted():
    image = speckle((60, 70))
    variant, invariant = (FrontEnd(2.5, flag)(image)[0] for flag in (False, True))
    for scale in range(4):
        planes = slice(4 * scale, 4 * scale + 4)
        assert_array_equal(invariant[planes], twin.invariant(variant[planes]))
    assert_array_equal(invariant[16], variant[16])


def test_probability_diffusion_matches_the_equations():
    image = speckle((120, 130))
    features = FrontEnd(2.5, invariant=True)
    votes = np.float32([np.digitize(image[0], [2, 4]) == c for c in range(3)])
    votes *= np.random.default_rng(1).uniform(0.01, 1, image.shape)  # as ξ damps them
    diffused = features.diffusion(votes, features(image)[1])
    expected = twin.diffuse_probabilities(votes, twin.features(image[0], 2.5)[1])
    errors = np.abs(diffused / diffused.sum(axis=0) - expected)
    assert errors.mean() < 0.005
    assert errors.max() < 0.04


def test_bands_scales_and_brightness_pick_planes():
    image = speckle((50, 60), bands=2)
    full, some = FrontEnd(2.5, True), FrontEnd(2.5, True, (1, 8), brightness=False)
    of_the_second_band = full(image)[0][17:]
    assert_array_equal(some(image[1:])[0], of_the_second_band[[*range(4), *range(12, 16)]])


@pytest.mark.parametrize(
    "options", [{}, {"brightness": False}, {"scales": (1,), "resolution": 16}], ids=str
)
def test_any_block_or_window_gives_the_same_bits(options):
    image = speckle((70, 620), bands=2)
    image[0, 20:40, 10:30] = image[1, 5, 300] = np.nan
    features = FrontEnd(2.5, True, **options)
    whole, whole_gates = features(image)
    for keep in Window(0, 277, 70, 341), Window(30, 590, 31, 620):
        block = keep.with_halo(features.halo, image.shape)
        planes, gates = features(image[:, *block.slices])
        inside = keep.relative_to(block).slices
        assert_array_equal(planes[:, *inside], whole[:, *keep.slices])
        assert_array_equal(np.array(gates)[:, *inside], np.array(whole_gates)[:, *keep.slices])
        planes, gates = features(image, keep)
        assert_array_equal(planes, whole[:, *keep.slices])
        assert_array_equal(gates, np.array(whole_gates)[:, *keep.slices])


@pytest.mark.parametrize("resolution", [1, 8])
def test_nodata_neither_grows_nor_colours_its_neighbours(resolution):
    flat = np.full((2, 90, 100), 7, np.float32)
    holed = flat.copy()
    holed[0, 10:70, 20:] = holed[1, 80, 3] = np.nan
    valid = np.isfinite(holed).all(axis=0)
    features = FrontEnd(5, False, resolution=resolution)
    planes, gates = features(holed)
    assert np.isnan(planes[:, ~valid]).all()
    assert_allclose(planes[:, valid], features(flat)[0][:, valid], atol=1e-3)
    assert_array_equal(gates.east[:, :-1] > 0, valid[:, :-1] & valid[:, 1:])
    assert_array_equal(gates.south[:-1] > 0, valid[:-1] & valid[1:])


@pytest.mark.parametrize("value", [np.nan, 1.0])
def test_a_single_pixel_runs(value):
    planes, _ = FrontEnd(1, True)(np.full((1, 1, 1), value, np.float32))
    assert (np.isnan(planes) == np.isnan(value)).all()


@pytest.mark.parametrize(
    "options",
    [{"resolution": 5}, {"alpha": 0}],
    ids=str,
)
def test_impossible_settings_are_refused(options):
    with pytest.raises(ArtexError):
        FrontEnd(**{"alpha": 1, "invariant": True} | options)
