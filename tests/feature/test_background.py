import numpy as np
import pytest

from artex_scale.core.window import Window
from artex_scale.feature.background import QUANTILES, Overview
from artex_scale.feature.radiometry import Radiometry

PICTURE = Radiometry(("grey",), (), None, white=2.55)  # whose levels are its values


@pytest.fixture(scope="module")
def block():
    rows, columns = np.indices((900, 1000))
    values = np.random.default_rng(0).random((1, 900, 1000)) + (rows + 2 * columns) / 300
    values[:, 200:420, 100:333] = np.nan
    return values.astype(np.float32)


def test_a_nodes_quantiles_are_those_of_the_samples_within_its_reach(block):
    squares = np.pad(block[0], ((0, 12), (0, 8)), constant_values=np.nan).reshape(57, 16, 63, 16)
    samples = np.ma.masked_invalid(squares[:, 3:13:2, :, 3:13]).mean(axis=(1, 3))
    found = Overview.of(PICTURE, block, Window.whole(block.shape)).quantiles
    for row, column in (0, 0), (6, 7), (15, 16):
        near = samples[
            max(4 * row - 20, 0) : 4 * row + 20, max(4 * column - 20, 0) : 4 * column + 20
        ]
        expected = np.quantile(near.compressed(), list(QUANTILES.values()), method="nearest")
        np.testing.assert_allclose(found[:, row, column], expected, atol=1e-4)


def test_values_at_the_nodes_are_interpolated_to_the_middles_of_the_cells(block):
    window = Window(80, 208, 300, 400)
    overview = Overview.of(PICTURE, block, window)
    places = 64 * (np.indices(overview.quantiles.shape[1:]) + np.array([1, 3])[:, None, None])
    found = overview.at_cells(places.astype(np.float32), (55, 48), 4)
    np.testing.assert_allclose(found, 4 * np.indices((55, 48)) + np.array([82, 210])[:, None, None])
