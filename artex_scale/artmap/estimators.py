"""Gaussian ARTMAP and Gaussian ART as scikit-learn estimators, for any table of numbers."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral, Real
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, ClusterMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from artex_scale.artmap.categories import Categories
from artex_scale.artmap.clustering import cluster, find_clusters, log_density
from artex_scale.artmap.learning import MAX_CATEGORIES, teach
from artex_scale.artmap.prediction import Ensemble
from artex_scale.core.jit import kernel

_FLOATS = (np.float64, np.float32)
_PER_CLASS = 64  # categories, unless more are asked for
_BATCH = 4096  # rows at a time, so that labelling a long table holds few probabilities


class _StandardisingNetwork(BaseEstimator):
    """Scales each feature to a unit standard deviation, so that γ means the same in all.

    The first data fix the scaling: to change it later would move the categories.
    """

    gamma: float
    epochs: int
    random_state: int | np.random.RandomState | None
    _ensemble: Ensemble

    def _begin(self, X: NDArray) -> None:
        check_scalar(self.gamma, "gamma", Real, min_val=0, include_boundaries="neither")
        check_scalar(self.epochs, "epochs", Integral, min_val=1)
        self.mean_ = X.mean(axis=0, dtype=float)
        spread = X.std(axis=0, dtype=float, mean=self.mean_)
        self.scale_ = np.where(spread > 1e-12 * abs(self.mean_), spread, 1)  # 1 for a constant
        self._random = np.random.default_rng(check_random_state(self.random_state).randint(2**31))

    def _standardise(self, X: NDArray, order: Literal["C", "F"] = "C") -> NDArray[np.float32]:
        out = np.empty(X.shape, np.float32, order)
        _shift_and_scale(X, self.mean_, 1 / self.scale_, out)
        return out

    def _probabilities(self, X: ArrayLike) -> Iterator[NDArray]:
        check_is_fitted(self)
        table = validate_data(self, X, dtype=_FLOATS, reset=False)
        for start in range(0, len(table), _BATCH):
            planes = self._standardise(table[start : start + _BATCH], order="F").T
            yield self._ensemble.probabilities(planes).T

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """The probability of each class or cluster, for each row of `X`."""
        probabilities = np.concatenate(list(self._probabilities(X)), dtype=np.float64)
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def _winners(self, X: ArrayLike) -> NDArray[np.intp]:
        return np.concatenate([batch.argmax(axis=1) for batch in self._probabilities(X)])


class GaussianARTMAP(ClassifierMixin, _StandardisingNetwork):
    """A classifier that grows a mixture of Gaussians for each class, one sample at a time.

    Parameters
    ----------
    gamma : float
        A new category's standard deviation, in those of the data. Larger values learn more
        slowly and make fewer categories.
    voters : int
        Networks that learn in different orders, and whose probabilities are averaged.
    epochs : int
        Passes over the data in `fit`. `partial_fit` makes one.
    vigilance : float
        The least match, from 0 to 1, with which a category may learn a sample.
    max_categories : int or None
        The most that a voter grows, though every class gets one. None allows 64 times the number
        of classes. Where classes overlap, categories grow with the samples until they reach
        this, and each one adds to the time that a sample takes.
    random_state : int, RandomState or None
        Sets the orders of the samples.

    Attributes
    ----------
    classes_ : ndarray
    voters_ : list of Categories
        In standardised units, with classes as indices into `classes_`.
    mean_, scale_ : ndarray
        The standardisation, from `fit` or the first `partial_fit`.
    """

    def __init__(
        self,
        *,
        gamma: float = 1.0,
        voters: int = 5,
        epochs: int = 1,
        vigilance: float = 0.0,
        max_categories: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.gamma = gamma
        self.voters = voters
        self.epochs = epochs
        self.vigilance = vigilance
        self.max_categories = max_categories
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        return self._learn(X, y, None, epochs=self.epochs, afresh=True)

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn more. A new class may appear at any time, so `classes` is optional."""
        return self._learn(X, y, classes, epochs=1, afresh=not hasattr(self, "voters_"))

    def predict(self, X: ArrayLike) -> NDArray:
        winners = self._winners(X)
        return self.classes_[winners]

    def _learn(
        self, X: ArrayLike, y: ArrayLike, announced: ArrayLike | None, *, epochs: int, afresh: bool
    ) -> Self:
        table, labels = validate_data(self, X, y, dtype=_FLOATS, reset=afresh)
        check_classification_targets(labels)
        if afresh:
            check_scalar(self.voters, "voters", Integral, min_val=1)
            if self.max_categories is not None:
                check_scalar(self.max_categories, "max_categories", Integral, min_val=1)
            self._begin(table)
            self.classes_ = labels[:0]
            self.voters_ = [Categories.empty(table.shape[1])] * self.voters
        classes = np.unique(labels)
        for others in self.classes_, announced:
            if others is not None and np.size(others):
                classes = unique_labels(classes, others)
        moved = np.searchsorted(classes, self.classes_).astype(np.int32)
        self.voters_ = teach(
            [replace(voter, classes=moved[voter.classes]) for voter in self.voters_],
            self._standardise(table),
            np.searchsorted(classes, labels),
            self._random,
            gamma=self.gamma,
            epochs=epochs,
            vigilance=self.vigilance,
            max_categories=self.max_categories or min(_PER_CLASS * len(classes), MAX_CATEGORIES),
        )
        self.classes_ = classes
        self._ensemble = Ensemble.of(self.voters_, len(classes))
        return self


class GaussianART(ClusterMixin, _StandardisingNetwork):
    """A clusterer that starts a new Gaussian wherever a sample matches none that it has.

    Parameters
    ----------
    vigilance : float
        From 0 to 1; higher makes more and finer clusters. It is the least match for each feature:
        the paper's ρ is this to the power of their number.
    n_clusters : int or None
        If given, `fit` raises the vigilance until there are categories to spare, and merges them
        down to this many.
    gamma, epochs, max_categories, random_state
        As for `GaussianARTMAP`.

    Attributes
    ----------
    labels_ : ndarray
        The cluster of each sample that was last learned.
    categories_ : Categories
        One for each cluster, in standardised units. `partial_fit` only adds to their end.
    mean_, scale_ : ndarray
        The standardisation, from `fit` or the first `partial_fit`.
    """

    def __init__(
        self,
        *,
        vigilance: float = 0.05,
        n_clusters: int | None = None,
        gamma: float = 0.5,
        epochs: int = 1,
        max_categories: int = MAX_CATEGORIES,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.vigilance = vigilance
        self.n_clusters = n_clusters
        self.gamma = gamma
        self.epochs = epochs
        self.max_categories = max_categories
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        table = validate_data(self, X, dtype=_FLOATS)
        check_scalar(self.vigilance, "vigilance", Real, min_val=0, max_val=1)
        check_scalar(self.max_categories, "max_categories", Integral, min_val=1)
        if self.n_clusters is not None:
            check_scalar(self.n_clusters, "n_clusters", Integral, min_val=1)
        self._begin(table)
        orders = [self._random.permutation(len(table)) for _ in range(self.epochs)]
        self.categories_ = find_clusters(
            self._standardise(table)[np.concatenate(orders)],
            gamma=self.gamma,
            vigilance=self.vigilance,
            count=self.n_clusters,
            max_categories=self.max_categories,
        )
        return self._label(X)

    def partial_fit(self, X: ArrayLike, y: None = None) -> Self:
        """Learn more. With `n_clusters` the clusters move, and otherwise new ones may start too."""
        if not hasattr(self, "categories_"):
            return self.fit(X)
        table = validate_data(self, X, dtype=_FLOATS, reset=False)
        self.categories_ = cluster(
            self._random.permutation(self._standardise(table)),
            gamma=self.gamma,
            vigilance=0 if self.n_clusters else self.vigilance,
            max_categories=self.max_categories,
            start=self.categories_,
        )
        return self._label(X)

    def predict(self, X: ArrayLike) -> NDArray[np.intp]:
        return self._winners(X)

    def score(self, X: ArrayLike, y: None = None) -> float:
        """The mean log-likelihood of `X` under the mixture, by which a search can compare."""
        check_is_fitted(self)
        samples = self._standardise(validate_data(self, X, dtype=_FLOATS, reset=False))
        return float(log_density(self.categories_, samples).mean() - np.log(self.scale_).sum())

    def _label(self, X: ArrayLike) -> Self:
        self._ensemble = Ensemble.of([self.categories_], len(self.categories_))
        self.labels_ = self.predict(X)
        return self


@kernel
def _shift_and_scale(table: NDArray, means: NDArray, factors: NDArray, out: NDArray) -> None:
    for first in range(0, len(table), 16):  # a cache line of `out` at a time, in either order
        rows, target = table[first : first + 16], out[first : first + 16]
        for i in range(len(means)):
            for row in range(len(rows)):
                target[row, i] = (rows[row, i] - means[i]) * factors[i]
