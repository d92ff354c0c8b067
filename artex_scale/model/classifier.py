"""Gaussian ARTMAP networks that vote, and committees of them that see different features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from artex_scale.artmap.categories import Categories
from artex_scale.artmap.metric import Metric, no_limits
from artex_scale.artmap.prediction import Ensemble
from artex_scale.feature.base import FeatureSet, Plane, Role, columns_of

_BATCH = 1 << 14  # places whose features stay in the cache from the metric to the votes


def one_for_each_class(means: NDArray, variances: NDArray | float = 1.0) -> tuple[Categories]:
    """The `voters` of a classifier whose classes are single Gaussians, at `(K, M)` means."""
    spread, classes = np.full(means.shape, variances, "f4"), np.arange(len(means), dtype=np.int32)
    return (Categories(means.astype("f4"), spread, np.ones(len(means)), classes),)


@dataclass(frozen=True, eq=False)
class Classifier:
    """Voters that share a metric. From `priors` on, the fields are `Ensemble.of`'s options."""

    metric: Metric
    voters: tuple[Categories, ...]
    priors: NDArray[np.float64]
    variance_floor: float = 0.0
    temperature: float = 1.0
    xi: float = 0.0
    tail: float = 0.0

    @cached_property
    def ensemble(self) -> Ensemble:
        return Ensemble.of(
            self.voters,
            len(self.priors),
            variance_floor=self.variance_floor,
            priors=self.priors,
            temperature=self.temperature,
            xi=self.xi,
            tail=self.tail,
        )

    def __call__(self, features: NDArray) -> NDArray[np.float32]:
        """`(K, ...)` probabilities from `(F, ...)` features."""
        return Committee.of(self)(features)

    def fits(self, n_features: int, n_classes: int) -> bool:
        """Whether the arrays have the right shapes and sound values, as a file's might not."""
        return (
            self.metric.takes(n_features)
            and self.priors.shape == (n_classes,)
            and bool((self.priors > 0).all())
            and 0 < self.temperature < 100
            and min(self.xi, self.variance_floor) >= 0
            and 0 <= self.tail < 1
            and len(self.voters) > 0
            and all(
                v.means.shape == v.variances.shape == (len(v), len(self.metric.directions))
                and v.counts.shape == v.classes.shape
                and set(v.classes.tolist()) == set(range(n_classes))
                and np.isfinite(v.means).all()
                and (v.variances > 0).all()
                and (v.counts > 0).all()
                for v in self.voters
            )
        )


@dataclass(frozen=True, eq=False)
class Member:
    """One classifier of a committee, with its share of the vote and the planes that it looks at."""

    classifier: Classifier
    weight: float = 1.0
    sees: FeatureSet | None = None


@dataclass(frozen=True, eq=False)
class LayerOdds:
    """What one layer, such as height, says of the classes: how likely each is to have a value.

    That is known at the `values`, and interpolated. Beyond them the layer says nothing.
    """

    column: int
    values: NDArray[np.float32]  # (n,), rising
    likelihoods: NDArray[np.float32]  # (K, n)

    def __call__(self, features: NDArray) -> NDArray[np.float32]:
        """`(K, ...)` factors for the classes' probabilities, from `(F, ...)` features."""
        layer = features[self.column]
        return np.array(
            [np.interp(layer, self.values, own, 1, 1) for own in self.likelihoods], "f4"
        )

    def fits(self, n_features: int, n_classes: int) -> bool:
        """Whether the arrays have the right shapes and sound values, as a file's might not."""
        shaped = self.likelihoods.shape == (n_classes, *self.values.shape) and self.values.ndim == 1
        sound = self.values.size and 0 <= self.column < n_features and (self.likelihoods > 0).all()
        return shaped and bool(sound)


def with_layers(votes: NDArray, features: NDArray, layers: Sequence[LayerOdds]) -> NDArray:
    """`(K, ...)` probabilities, after what the layers say."""
    for layer in layers:
        votes = votes * layer(features)
        votes /= votes.sum(axis=0)
    return votes


@dataclass(frozen=True, eq=False)
class Committee:
    """The weighted mean of its members' probabilities, and then what the `layers` say."""

    members: tuple[Member, ...]
    #: `(2, F)`: the least and the greatest value of each feature that the members are shown.
    limits: NDArray[np.float32] | None = None
    layers: tuple[LayerOdds, ...] = ()

    @classmethod
    def of(cls, classifier: Classifier) -> "Committee":
        """A committee of one."""
        return cls((Member(classifier),))

    @property
    def priors(self) -> NDArray[np.float64]:
        return self.members[0].classifier.priors

    @property
    def voters(self) -> list[Categories]:
        return [voter for member in self.members for voter in member.classifier.voters]

    def __call__(self, features: NDArray) -> NDArray[np.float32]:
        """`(K, ...)` probabilities from `(F, ...)` features."""
        columns = features.reshape(len(features), -1)
        out = np.zeros((len(self.priors), columns.shape[1]), np.float32)
        for start in range(0, columns.shape[1], _BATCH):
            batch = columns[:, start : start + _BATCH]
            for member in self.members:
                projected = member.classifier.metric(batch, self.limits)
                member.classifier.ensemble.add_votes(projected, member.weight, out, start)
        return with_layers(out, columns, self.layers).reshape(len(out), *features.shape[1:])

    def fits(self, n_features: int, n_classes: int) -> bool:
        """Whether the arrays have the right shapes and sound values, as a file's might not."""
        return (
            len(self.members) > 0
            and all(0 < m.weight <= 1 for m in self.members)
            and all(m.classifier.fits(n_features, n_classes) for m in self.members)
            and all(layer.fits(n_features, n_classes) for layer in self.layers)
            and (self.limits is None or self.limits.shape == (2, n_features))
        )


def texture_limits(features: NDArray, planes: Sequence[Plane]) -> NDArray[np.float32]:
    """`Committee.limits` that keep a flat area, such as a fill, from seeming a class of its own."""
    limits = no_limits(len(planes))
    energies = columns_of(planes, Role.ENERGY, Role.ORIENTED)
    limits[0, energies] = features[:, energies].min(axis=0)
    return limits
