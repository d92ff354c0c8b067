import numpy as np

from artex_scale.core.stage import Output
from artex_scale.geo.coarsen import coarsen
from tests.support.tiles import OUTPUTS

N = 255


def test_a_square_takes_its_commonest_class_and_nodata_has_no_vote():
    classes = np.array([[[1, 5, N, N, 11, 5, N], [5, 5, N, 11, 5, 11, N], [11, 11, 1, N, N, N, 5]]])
    coarse = coarsen(classes.astype("u1"), OUTPUTS["classes"], 2)
    assert coarse.tolist() == [[[5, 11, 5, N], [11, 1, N, 5]]]


def test_other_values_are_averaged_over_their_valid_pixels():
    stored = np.array([[[10, 21, N, N], [N, 19, N, N]]], "u1")
    assert coarsen(stored, OUTPUTS["confidence"], 2).tolist() == [[[17, N]]]
    floats = np.where(stored == N, np.nan, -stored.astype("f4"))
    features = Output("features", ("one",), np.dtype("f4"), np.nan)
    np.testing.assert_allclose(coarsen(floats, features, 2), [[[-50 / 3, np.nan]]])
