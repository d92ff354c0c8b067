import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.datasets import load_iris, make_blobs
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from artex_scale import GaussianART, GaussianARTMAP


@pytest.fixture(scope="module")
def five_blobs():
    return make_blobs(3000, n_features=6, centers=5, random_state=0)


@parametrize_with_checks([GaussianARTMAP(), GaussianART()])
def test_scikit_learns_conventions(estimator, check):
    check(estimator)


def test_a_search_tunes_the_classifier_inside_a_pipeline():
    pipeline = make_pipeline(PCA(3), GaussianARTMAP(epochs=2))
    search = GridSearchCV(pipeline, {"gaussianartmap__gamma": [1, 1000]}).fit(
        *load_iris(return_X_y=True)
    )
    assert search.best_params_ == {"gaussianartmap__gamma": 1}
    assert search.best_score_ > 0.9


def test_the_units_of_a_feature_do_not_matter():
    X, y = load_iris(return_X_y=True)
    stretched = X * [1e-9, 1, 1e6, 1] + [0, 1e8, 0, 0]
    assert_allclose(
        GaussianARTMAP().fit(stretched, y).predict_proba(stretched),
        GaussianARTMAP().fit(X, y).predict_proba(X),
        atol=1e-3,
    )


def test_a_class_can_arrive_late_without_the_others_being_forgotten(five_blobs):
    X, codes = five_blobs
    y = np.array(["b", "d", "e", "f", "a"])[codes]
    classifier = GaussianARTMAP().partial_fit(X[y != "a"], y[y != "a"], classes=["c"])
    classifier.partial_fit(X[y == "a"], y[y == "a"])
    assert classifier.classes_.tolist() == list("abcdef")
    assert classifier.score(X, y) > 0.99


@pytest.mark.parametrize("estimator", [GaussianARTMAP, GaussianART])
@pytest.mark.parametrize("name", ["gamma", "epochs", "vigilance", "max_categories"])
def test_bad_parameters_are_named(estimator, name, five_blobs):
    with pytest.raises(ValueError, match=name):
        estimator(**{name: -1}).fit(*five_blobs)


def test_a_wanted_number_of_clusters_is_found(five_blobs):
    X, y = five_blobs
    assert adjusted_rand_score(y, GaussianART(n_clusters=5).fit_predict(X)) > 0.95
    for count in 1, 2, 9:
        assert len(set(GaussianART(n_clusters=count).fit_predict(X))) == count


def test_vigilance_makes_clusters_finer(five_blobs):
    sizes = [len(GaussianART(vigilance=v).fit(five_blobs[0]).categories_) for v in (0, 0.1, 0.6)]
    assert 1 == sizes[0] < sizes[1] < sizes[2]


def test_clusters_keep_their_numbers_as_more_are_learned(five_blobs):
    X, y = five_blobs
    clusterer = GaussianART().fit(X[y < 4])
    before = clusterer.labels_
    clusterer.partial_fit(X[y == 4])
    assert clusterer.labels_.min() > before.max()
    assert_array_equal(clusterer.predict(X[y < 4]), before)


def test_the_clusterers_score_is_a_log_likelihood_that_a_search_can_use(five_blobs):
    X = np.random.default_rng(0).normal(5, 3, (5000, 2))
    expected = norm(5, 3).logpdf(X).sum(axis=1).mean()
    assert GaussianART(vigilance=0).fit(X).score(X) == pytest.approx(expected, abs=0.01)
    search = GridSearchCV(GaussianART(), {"vigilance": [0, 0.1]}).fit(five_blobs[0])
    assert search.best_params_ == {"vigilance": 0.1}
