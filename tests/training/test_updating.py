import numpy as np
import pytest

from artex_scale import train
from tests.support.training import mapped, raster, speckled, squares

TRUTH = 1 + np.indices((128, 256))[1] // 64
LEVELS = np.choose([TRUTH - 1], [-22, -16, -10, -4])


def labels(*codes):
    return raster(squares(np.choose(TRUTH - 1, codes)))


@pytest.mark.parametrize("name", ["first", "renamed"])
def test_a_corrected_label_replaces_the_old_one(name):
    old = train(speckled(LEVELS, name="first"), labels(1, 2, 3, 3), workers=1)
    new = train(speckled(LEVELS, name=name), labels(0, 0, 0, 4), update=old, workers=1)
    assert new.training.pixels.tolist() == [old.training.pixels[0]] * 4
    assert (mapped(new, speckled(LEVELS, 1)) == TRUTH).mean() > 0.98


def test_a_class_whose_labels_are_all_replaced_is_dropped():
    old = train(speckled(LEVELS), labels(1, 2, 3, 4), workers=1)
    new = train(speckled(LEVELS), labels(0, 0, 0, 3), update=old, workers=1)
    assert new.legend.codes == (1, 2, 3)


def test_another_scene_of_the_same_name_replaces_nothing():
    old = train(speckled(LEVELS, name="a"), labels(1, 2, 3, 4), workers=1)
    new = train(speckled(LEVELS, 1, name="a"), labels(1, 2, 3, 4), update=old, workers=1)
    assert new.training.pixels.tolist() == (2 * old.training.pixels).tolist()


def test_priors_are_used_as_given_whatever_strength_the_model_had():
    old = train(speckled(LEVELS), labels(1, 1, 2, 2), prior_strength=0.5, workers=1)
    priors = {"1": 1, "2": 9}
    new = train(speckled(LEVELS, 1), labels(1, 1, 2, 2), update=old, priors=priors, workers=1)
    np.testing.assert_allclose(new.classifier.priors, [0.1, 0.9])
