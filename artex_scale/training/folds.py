"""Which labels are held out together. Pixels of one polygon are near copies, so never apart."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from artex_scale.artmap.metric import group_means
from artex_scale.model.training_set import BLOCK, Samples, TrainingSet, rank_in_class
from artex_scale.training.counting import hash_keys
from artex_scale.training.recipe import Recipe

Kind = Literal["polygons", "blocks", "scenes"]

FOLDS = 4
REGION, _EARTH = 250.0, 6371.0  # km: a swath of Sentinel-1, and the radius
_NEAR = 64
_SCORED = 30_000  # samples, over all classes


@dataclass(frozen=True, eq=False)
class Folds:
    """For each sample, its fold and the unit whose errors go together with its own.

    Fold -1 is never held out, since its class would be left with nothing to learn from.
    """

    kind: Kind
    folds: NDArray[np.int64]
    units: NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The samples that are scored in their turn, with each one's fold and unit, counted from 0."""

    kind: Kind
    samples: Samples
    folds: NDArray[np.int64]
    units: NDArray[np.int64]
    #: The fold of every sample of the training set, scored or not.
    all_folds: NDArray[np.int64]
    #: The training set's `class_shares`, and whether its labels are exhaustive.
    shares: NDArray[np.float64]
    exhaustive: bool

    @classmethod
    def of(cls, training: TrainingSet) -> "HeldOut":
        samples, dealt = training.samples, deal_folds(training)
        rows = np.flatnonzero(dealt.folds >= 0)
        mappable = rows[samples.patches[rows] >= 0]
        if training.exhaustive and set(samples.classes[mappable]) == set(samples.classes[rows]):
            rows = mappable  # labels are plenty, so only those that get a real map are scored
        rows = rows[rank_in_class(samples.classes[rows]) < _SCORED // len(training.pixels)]
        units = np.unique(dealt.units[rows], return_inverse=True)[1]
        parts = samples[rows], dealt.folds[rows], units, dealt.folds
        return cls(dealt.kind, *parts, training.class_shares, training.exhaustive)

    @property
    def n_units(self) -> int:
        return int(self.units.max(initial=-1)) + 1

    def weights(self, recipe: Recipe | None = None) -> NDArray[np.float64]:
        """What each sample counts for, so that its class has its share, or the prior that the
        user gave it. They sum to 1.
        """
        shares = np.array(recipe.priors) if recipe and "priors" in recipe.fixed else self.shares
        classes = self.samples.classes
        weights = shares[classes] / np.bincount(classes)[classes]
        return weights / weights.sum()


def deal_folds(training: TrainingSet) -> Folds:
    """Deal the samples into folds: by event or scene if there are several, or else by polygon
    or block.
    """
    samples, n_classes = training.samples, len(training.pixels)
    kind: Kind = "blocks"
    keys = hash_keys(samples.scenes, samples.rows // BLOCK, samples.columns // BLOCK)
    if not training.exhaustive:
        # A class that is all one region is cut into blocks, if it is large enough for that.
        lone = _spread(samples.regions, samples.classes, n_classes) == 1
        cut = (samples.regions == 0) | (lone & (training.pixels > BLOCK**2))[samples.classes]
        kind = "blocks" if cut.mean() > 0.5 else "polygons"
        keys = np.where(cut, keys, _neighbourhoods(samples, n_classes))
    units = together = np.unique(keys, return_inverse=True)[1]

    # A model of several scenes is for others still, unless they are dates of the same polygons.
    repeated = len(np.unique(hash_keys(units, samples.scenes))) > units.max() + 1
    for groups in samples.scenes, _events(training)[samples.scenes]:
        if _spread(groups, samples.classes, n_classes).min() >= 2 and not repeated:
            kind, together = "scenes", np.unique(groups, return_inverse=True)[1]
            units = together if training.exhaustive else units

    sizes = np.zeros((together.max() + 1, n_classes))
    np.add.at(sizes, (together, samples.classes), 1)
    folds = _deal(sizes / sizes.sum(axis=0))[together]
    folds[(_spread(folds, samples.classes, n_classes) == 1)[samples.classes]] = -1
    return Folds(kind, folds, units)


def _events(training: TrainingSet) -> NDArray[np.intp]:
    """Scenes of one day and region share their wind and soil, so they get one number. If only the
    day or only the region is known, that decides.
    """
    if training.whereabouts is None:
        return np.arange(len(training.scenes))
    longitudes, latitudes = np.radians(training.whereabouts.T[:2])
    on_globe = np.cos(latitudes) * [np.cos(longitudes), np.sin(longitudes), np.tan(latitudes)]
    points = np.nan_to_num(np.column_stack([*on_globe, training.whereabouts[:, 2]]), nan=-2)
    unknown = np.isnan(training.whereabouts).all(axis=1)
    points[unknown, -1] -= 1 + np.arange(unknown.sum())
    return _linked(points, REGION / _EARTH)


def _linked(points: NDArray, distance: float) -> NDArray[np.intp]:
    """A number for each group of points that steps of that distance join."""
    near = KDTree(points).query_pairs(distance, output_type="ndarray")
    links = coo_array((np.ones(len(near)), near.T), shape=(len(points), len(points)))
    return connected_components(links, directed=False)[1]


def _neighbourhoods(samples: Samples, n_classes: int) -> NDArray[np.uint64]:
    """Polygons of a class that lie close together are likely in one field, so they go together,
    if that leaves the class enough groups.
    """
    _, first, regions = np.unique(samples.regions, return_index=True, return_inverse=True)
    centres = group_means(np.column_stack([samples.rows, samples.columns]), regions)
    apart = _NEAR * 2 * (samples.scenes[first] * n_classes + samples.classes[first]).astype(float)
    groups = _linked(np.column_stack([centres, apart]), _NEAR)[regions]
    enough = _spread(groups, samples.classes, n_classes) >= 3
    return np.where(enough[samples.classes], hash_keys(groups), samples.regions)


def _spread(keys: NDArray, classes: NDArray, n_classes: int) -> NDArray:
    """How many different keys each class has."""
    return np.array([len(np.unique(keys[classes == c])) for c in range(n_classes)])


def _deal(shares: NDArray) -> NDArray[np.int64]:
    """Give each unit, largest first, to the fold that has least of its classes so far."""
    held = np.zeros((FOLDS, shares.shape[1]))
    folds = np.empty(len(shares), np.int64)
    for unit in np.argsort(-shares.sum(axis=1), kind="stable"):
        folds[unit] = np.argmin(held @ shares[unit] + 1e-9 * held.sum(axis=1))
        held[folds[unit]] += shares[unit]
    return folds
