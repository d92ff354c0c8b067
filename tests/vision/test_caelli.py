from typing import get_args

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from artex_scale.core.errors import ArtexError
from artex_scale.core.window import Window
from artex_scale.vision.caelli import MAX_ITERATIONS, PROFILES, Coupling, Network, settle
from tests.reference import caelli as twin


def two_textures(shape, bands=1):
    rows, columns = np.indices(shape)
    stripes = 50 * np.sin(np.where(columns < shape[1] // 2, rows, rows + columns))
    return np.float32(128 + stripes + np.random.default_rng(0).normal(0, 20, (bands, *shape)))


def settled(image, side=10_000, **options):
    def scan(function, *, halo):
        for keep in Window.whole(image.shape).tiles(side):
            block = keep.with_halo(halo, image.shape)
            yield function(image[:, *block.slices], keep.relative_to(block))

    return settle(Network(len(image), **options), [scan])


def test_detectors_sum_to_zero_and_are_odd_and_even_pairs_tuned_15_degrees_apart():
    assert PROFILES.shape == (24, 7, 7)
    assert_allclose(PROFILES.sum(axis=(1, 2)), 0, atol=1e-12)
    assert_allclose(PROFILES[0::2, ::-1, ::-1], -PROFILES[0::2], atol=1e-12)
    assert_allclose(PROFILES[1::2, ::-1, ::-1], PROFILES[1::2], atol=1e-12)
    y, x = np.mgrid[-3:4, -3:4]
    for k, angle in enumerate(np.radians(range(0, 180, 15))):
        grating = np.sin(np.pi / 2 * (x * np.cos(angle) + y * np.sin(angle)))
        assert np.abs(np.tensordot(PROFILES, grating)).argmax() == 2 * k


@pytest.mark.parametrize("coupling", get_args(Coupling))
def test_a_network_settled_in_blocks_matches_the_equations_on_the_whole_image(coupling):
    image = two_textures((40, 90))
    equilibrium = settled(image, side=32, coupling=coupling)
    expected, changes = twin.settle(image[0], PROFILES, coupling, 7, 8, MAX_ITERATIONS)
    assert_allclose(equilibrium.changes, changes, rtol=1e-3)
    assert_allclose(equilibrium.network(image), expected, atol=1e-2)
    coupling_matrix = np.corrcoef(expected.reshape(24, -1)) ** 8
    assert_allclose(
        equilibrium.eigenvalues[0], np.linalg.eigvalsh(coupling_matrix)[::-1], atol=1e-3
    )


def test_any_block_gives_the_same_bits():
    image = two_textures((50, 230), bands=2).clip(0)
    image[1, 5:20, 3:9] = image[0, 30, 120] = np.nan
    features = settled(image, amplitudes=(100.0, 90.0)).network
    whole = features(image)
    for keep in Window(3, 101, 50, 140), Window(0, 200, 1, 230):
        block = keep.with_halo(features.halo, image.shape)
        planes = features(image[:, *block.slices])
        assert_array_equal(planes[:, *keep.relative_to(block).slices], whole[:, *keep.slices])


def test_nodata_neither_grows_nor_looks_like_an_edge():
    image = np.full((1, 40, 40), 200, np.float32)
    image[0, 10:30, 15:] = np.nan
    planes = settled(image).network(image)
    assert (np.isnan(planes) == np.isnan(image)).all()
    assert np.nanmax(np.abs(planes)) < 0.01


def test_nodata_is_left_out_of_the_statistics():
    image = two_textures((120, 120))
    padded = np.pad(image, ((0, 0), (0, 0), (0, 200)), constant_values=np.nan)
    assert_allclose(settled(padded).eigenvalues, settled(image).eigenvalues, atol=0.1)


def test_a_scene_without_data_settles_at_once():
    assert settled(np.full((1, 8, 8), np.nan, np.float32)).changes == (0,)


def test_only_coupling_changes_the_profiles():
    image = two_textures((40, 60))
    assert_allclose(settled(image, coupling="none").network.profiles()[0], PROFILES)
    assert np.abs(settled(image).network.profiles()[0] - PROFILES).max() > 0.01


@pytest.mark.parametrize("options", [{"window": 4}, {"power": 3}], ids=str)
def test_impossible_settings_are_refused(options):
    with pytest.raises(ArtexError):
        Network(1, **options)
