import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from artex_scale.artmap.learning import learn
from artex_scale.artmap.prediction import Ensemble
from tests.reference.artmap import Network
from tests.support.tables import blobs


@pytest.mark.parametrize(
    ("dimensions", "n_classes", "gamma", "vigilance"),
    [(1, 2, 1, 0), (4, 3, 1, 0), (17, 6, 4, 0), (3, 4, 0.5, 0.01), (5, 1, 1, 1e-3)],
)
def test_small_problems_grow_the_categories_of_the_equations(
    dimensions, n_classes, gamma, vigilance
):
    samples, classes = blobs(300, dimensions, n_classes)
    ours = learn(samples, classes, gamma=gamma, vigilance=vigilance)
    twin = Network(dimensions, gamma=gamma, vigilance=vigilance).learn(samples, classes)
    order = np.argsort(twin.classes, kind="stable")
    assert len(ours) > n_classes
    assert_array_equal(ours.classes, twin.classes[order])
    assert_allclose(ours.means, twin.means[order], atol=1e-3)
    assert_allclose(ours.variances, twin.variances[order], rtol=1e-3)
    assert_allclose(ours.counts, twin.counts[order], rtol=1e-3)


def test_a_large_problem_reaches_the_accuracy_of_the_equations():
    samples, classes = blobs(14_000, 8, 5)
    train, test = slice(10_000), slice(10_000, None)
    ours = learn(samples[train], classes[train], gamma=2)
    twin = Network(8, gamma=2).learn(samples[train], classes[train])
    our_answers = Ensemble.of([ours], 5).probabilities(samples[test].T).argmax(axis=0)
    twins_answers = np.array([twin.probabilities(x, 5).argmax() for x in samples[test]])
    assert np.mean(our_answers == classes[test]) == pytest.approx(
        np.mean(twins_answers == classes[test]), abs=0.005
    )
    assert len(ours) == pytest.approx(len(twin.counts), rel=0.1)


def test_learning_continues_from_a_start_and_leaves_it_unchanged():
    samples, classes = blobs(400, 3, 3)
    start = learn(samples[:200], classes[:200], gamma=1)
    before = start.means.copy()
    continued = learn(samples[200:], classes[200:], gamma=1, start=start)
    assert_allclose(continued.means, learn(samples, classes, gamma=1).means, atol=1e-4)
    assert_array_equal(start.means, before)


@pytest.mark.parametrize(("limit", "size"), [(2, 4), (10, 10)])
def test_the_limit_keeps_room_for_a_class_that_arrives_last(limit, size):
    samples, classes = blobs(1000, 2, 3)
    classes[-1] = 3
    categories = learn(samples, classes, gamma=1, max_categories=limit)
    assert len(categories) == size
    assert_allclose(np.bincount(categories.classes, categories.counts), np.bincount(classes))


def test_hundreds_of_dimensions_do_not_underflow():
    samples, classes = blobs(200, 600, 3)
    categories = learn(samples, classes, gamma=4)
    answers = Ensemble.of([categories], 3).probabilities(samples.T).argmax(axis=0)
    assert_array_equal(answers, classes)


@pytest.mark.parametrize(
    ("samples", "classes", "gamma"),
    [([[np.nan]], [0], 1), ([[0]], [-1], 1), ([[0]], [0, 1], 1), ([[0]], [0], 0)],
)
def test_bad_arguments_are_refused(samples, classes, gamma):
    with pytest.raises(ValueError, match="must"):
        learn(samples, classes, gamma=gamma)
