from itertools import combinations

import numpy as np
import pytest

from artex_scale.core.errors import ArtexError
from artex_scale.core.legend import Legend


def test_fifteen_classes_get_colours_that_are_far_apart():
    given = {3: (43, 108, 184)}
    colours = Legend.of(dict.fromkeys(range(15), ""), given).colours
    assert colours[3] == given[3]
    assert min(np.linalg.norm(np.subtract(a, b)) for a, b in combinations(colours, 2)) > 50


def test_no_two_of_the_most_classes_share_a_colour():
    assert len(set(Legend.of(dict.fromkeys(range(250), "")).colours)) == 250


def test_classes_are_found_by_name_or_else_by_code():
    legend = Legend.of({1: "Forêt", 2: "1", 7: "town"})
    assert legend.among([" fore\u0302t", 7], "a.tif").tolist() == [True, False, True]
    assert legend.among(1, "a.tif").tolist() == [False, True, False]
    with pytest.raises(ArtexError, match=r"a\.tif has no class 'sea': choose among Forêt, 1, town"):
        legend.among("sea", "a.tif")
