import numpy as np
import pytest
from scipy import ndimage

from artex_scale.core.window import Window
from artex_scale.feature.radar import RadarFeatures
from artex_scale.feature.radiometry import Radiometry
from artex_scale.vision.energy import invariants, oriented_energy

FEATURES = RadarFeatures(
    Radiometry(("VV",), (), (0.2,), typical_step=0.005, background="quantiles"), relative=True
)
NAMES = [plane.name for plane in FEATURES.planes]


def features_of(bands):
    return FEATURES(bands, Window.whole(bands.shape))


def speckle(shape, seed=0):
    return np.sqrt(np.random.default_rng(seed).gamma(4, 1 / 4, shape)).astype(np.float32)


def grating(sigma, k, side=128):
    rows, columns = np.indices((side, side))
    distance = columns * np.cos(k * np.pi / 4) + rows * np.sin(k * np.pi / 4)
    return np.sin(0.75 * np.pi / sigma * distance).astype(np.float32)


@pytest.mark.parametrize("k", range(4))
def test_energy_is_the_modulus_of_a_complex_gabor_filter(k):
    image, offsets = speckle((48, 48)).astype(float), np.arange(-6, 7)
    envelope = np.exp(-(offsets**2) / 8) / np.exp(-(offsets**2) / 8).sum()
    for axis, part in enumerate([np.sin(k * np.pi / 4), np.cos(k * np.pi / 4)]):
        wave = np.exp(0.375j * np.pi * part * offsets)
        taps = envelope * (wave - (envelope @ wave if abs(part) > 0.1 else 0))
        image = ndimage.convolve1d(image, taps, axis)
    found = oriented_energy(speckle((48, 48)), 2.0, step=1)[k]
    np.testing.assert_allclose(found, abs(image), atol=1e-6)


@pytest.mark.parametrize("sigma", [1, 2, 4, 8])
@pytest.mark.parametrize("k", range(4))
def test_a_grating_excites_the_plane_of_its_scale_and_direction(sigma, k):
    features = features_of(np.exp(grating(sigma, k))[None]).values[:, 16, 16]
    oriented = {name: value for name, value in zip(NAMES, features, strict=True) if "_k" in name}
    assert max(oriented, key=oriented.get) == f"sigma{sigma}_k{k}"


def test_invariants_ignore_a_turn():
    energies = speckle((4, 5, 5))
    for turn in 1, 2, 3:
        turned = invariants(np.roll(energies, turn, axis=0))
        np.testing.assert_allclose(turned, invariants(energies), atol=1e-6)


def test_filling_in_smooths_speckle_and_keeps_an_edge():
    bands = speckle((1, 128, 128)) * np.where(np.arange(128) < 64, 1, 4).astype(np.float32)
    planes = dict(zip(NAMES, features_of(bands).values, strict=True))
    step = {name: (plane[:, 16] - plane[:, 15]).mean() for name, plane in planes.items()}
    assert planes["VV_filled"][:, :12].std() < 0.5 * planes["VV_fine"][:, :12].std()
    assert step["VV_filled"] > 0.75 * np.log(4) > 1.5 * step["VV_broad"]


def test_the_edge_of_nodata_is_neither_dark_nor_textured():
    bands = 30 * speckle((1, 1024, 160))
    whole = features_of(bands).values[:, :, 20].mean(axis=1)
    bands[:, :, :79] = np.nan
    found = features_of(bands)
    assert np.array_equal(found.valid[0], np.arange(40) >= 19)
    changes = dict(zip(NAMES, abs(found.values[:, :, 20].mean(axis=1) - whole), strict=True))
    assert (
        max(changes[f"VV_{kind}"] for kind in ("fine", "broad", "filled", "background_median"))
        < 0.02
    )
    assert max(changes[f"sigma{scale}_energy"] for scale in (1, 2, 4, 8)) < 0.15
