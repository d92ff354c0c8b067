import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from artex_scale.core.window import Window
from artex_scale.storage.spill import Spill

PLANE = np.random.default_rng(0).random((1200, 1200), np.float32)
EDGES = st.lists(st.integers(0, 1200), min_size=2, max_size=2, unique=True).map(sorted)
WINDOWS = st.builds(lambda rows, cols: Window(rows[0], cols[0], rows[1], cols[1]), EDGES, EDGES)


@given(st.lists(WINDOWS, max_size=4), WINDOWS)
def test_a_window_is_recalled_just_if_all_of_it_was_kept(kept, wanted):
    spill, is_kept = Spill(1 << 30), np.zeros(PLANE.shape, bool)
    for window in kept:
        assert spill.keep("a", window, PLANE[window.slices])
        spill.keep("b", window, -PLANE[window.slices])
        is_kept[window.slices] = True
    for window in [wanted, *kept]:
        out = np.zeros(window.shape, np.float32)
        assert spill.recall("a", window, out) == is_kept[window.slices].all()
        np.testing.assert_array_equal(out, PLANE[window.slices] * is_kept[window.slices].all())


def test_what_does_not_fit_is_not_kept_until_room_is_made():
    spill, small, out = Spill(1 << 20), Window(0, 0, 9, 9), np.empty_like(PLANE)
    assert not spill.keep("a", Window.whole(PLANE.shape), PLANE)
    assert not spill.recall("a", Window.whole(PLANE.shape), out)
    assert not spill.keep("b", small, PLANE[small.slices])
    spill.clear()
    assert spill.keep("b", small, PLANE[small.slices])
    assert not spill.recall("a", small, out[small.slices])
