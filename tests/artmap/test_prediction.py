import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from artex_scale.artmap.learning import learn
from artex_scale.artmap.prediction import XI, Ensemble
from tests.reference.artmap import Network
from tests.support.tables import blobs


@pytest.fixture(scope="module")
def voter():
    return learn(*blobs(500, 5, 3), gamma=1)


@pytest.mark.parametrize("dimensions", [1, 4, 17])
@pytest.mark.parametrize("xi", [0, XI])
def test_votes_are_the_mean_of_the_equations(dimensions, xi):
    samples, classes = blobs(500, dimensions, 4)
    orders = slice(200), slice(200, 0, -1)
    voters = [learn(samples[order], classes[order], gamma=1) for order in orders]
    twins = [Network(dimensions, gamma=1).learn(samples[order], classes[order]) for order in orders]
    expected = np.mean([[twin.probabilities(x, 4, xi) for x in samples] for twin in twins], axis=0)
    assert_allclose(Ensemble.of(voters, 4, xi=xi).probabilities(samples.T).T, expected, atol=1e-4)


def test_a_pixel_has_the_same_bits_wherever_it_stands(voter):
    planes = np.random.default_rng(0).normal(size=(5, 37, 41))
    ensemble = Ensemble.of([voter], 3, xi=XI)
    whole = ensemble.probabilities(planes)
    assert_array_equal(ensemble.probabilities(planes[:, 3:30, 7:]), whole[:, 3:30, 7:])
    assert_array_equal(ensemble.probabilities(planes[:, 9, 9]), whole[:, 9, 9])


def test_a_pixel_far_from_every_category_keeps_its_likeliest_class(voter):
    far = np.random.default_rng(0).normal(size=(5, 100)) * 1000
    damped = Ensemble.of([voter], 3, xi=XI).probabilities(far)
    assert ((damped.sum(axis=0) > 0) & (damped.sum(axis=0) < 1e-9)).all()
    assert_array_equal(damped.argmax(0), Ensemble.of([voter], 3).probabilities(far).argmax(0))


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_unusable_features_favour_no_learned_class(voter, value):
    probabilities = Ensemble.of([voter], 4).probabilities(np.full(5, value))
    assert_allclose(probabilities, [1 / 3, 1 / 3, 1 / 3, 0], atol=1e-6)


def test_priors_and_temperature_act_on_the_odds(voter):
    planes = blobs(50, 5, 3)[0].T
    priors = np.array([0.2, 0.8, 0.0])
    shares = np.bincount(voter.classes, voter.counts)
    odds = np.sqrt(Ensemble.of([voter], 3).probabilities(planes) * (priors / shares)[:, None])
    changed = Ensemble.of([voter], 3, priors=priors, temperature=2).probabilities(planes)
    assert_allclose(changed, odds / odds.sum(axis=0), atol=1e-4)


def test_the_variance_floor_widens_every_category():
    categories = learn([[0], [2]], [0, 1], gamma=1)
    probabilities = Ensemble.of([categories], 2, variance_floor=3).probabilities([0])
    assert probabilities[1] / probabilities[0] == pytest.approx(np.exp(-0.5), rel=1e-5)
