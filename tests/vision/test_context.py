import numpy as np

from artex_scale.vision.context import Context
from artex_scale.vision.diffusion import Diffusion, Gates

SHAPE = (48, 48)
OPEN = Gates(np.ones(SHAPE, np.float32), np.ones(SHAPE, np.float32))
LOCAL = Diffusion(decay=1, openness=1, sweeps=4)


def certain(classes):
    return np.ascontiguousarray(np.eye(3, dtype=np.float32)[classes].transpose(2, 0, 1))


def test_a_region_removes_a_known_confusion_and_spares_a_distinct_patch():
    classes = np.zeros(SHAPE, int)
    classes[10:15, 10:15], classes[30:35, 30:35] = 1, 2
    confusion = np.array([[0.7, 0.3, 1e-6], [0.3, 0.7, 1e-6], [1e-6, 1e-6, 1]], np.float32)
    local = Context(LOCAL)(certain(classes), OPEN, confusion).argmax(axis=0)
    regional = Context(LOCAL, region=7)(certain(classes), OPEN, confusion).argmax(axis=0)
    assert (local[12, 12], local[32, 32]) == (1, 2)
    assert (regional[12, 12], regional[32, 32]) == (0, 2)


def test_closed_gates_keep_a_line_that_open_ones_wash_away():
    classes = np.zeros(SHAPE, int)
    classes[:, 20] = 1
    east = OPEN.east.copy()
    east[:, 19:21] = 1e-4
    context = Context(Diffusion(decay=0.05, openness=1, sweeps=14), rounds=1)
    assert not context(certain(classes), OPEN).argmax(axis=0).any()
    belief = context(certain(classes), Gates(east, OPEN.south))
    assert np.array_equal(belief.argmax(axis=0), classes)
    np.testing.assert_allclose(belief.sum(axis=0), 1, rtol=1e-5)
