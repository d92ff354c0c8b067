"""What a model makes of labels that it has not learned from, in the map that users would get."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from artex_scale.artmap.metric import group_means
from artex_scale.compute.scheduler import Scheduler
from artex_scale.core.settings import Settings
from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.feature.base import FeatureBlock, FeatureSet
from artex_scale.feature.presets import sampled_features
from artex_scale.model.classifier import with_layers
from artex_scale.model.detail import OPENING, Detail
from artex_scale.model.mapper import Refinement
from artex_scale.model.outputs import doubt
from artex_scale.model.training_set import Samples, TrainingSet
from artex_scale.training.counting import hash_keys
from artex_scale.training.folds import HeldOut
from artex_scale.training.parts import fit_adaptation, fit_classifier, fit_detail, fit_layers
from artex_scale.training.recipe import Recipe

Result = TypeVar("Result")

_SAMPLES = 3000  # that each fold learns from, over all classes
_LEAST_PER_CLASS, _MOST_SAMPLES = 300, 20_000
_VOTES = 8_000_000  # on patches, for all folds of a candidate together; this bounds time and memory
_BLOCK = 24  # pixels

#: The settings on which a candidate's votes do not depend.
_NOT_OF_VOTES: tuple[str, ...] = ("scales", "invariant", "background", "adapt")
_NOT_OF_VOTES += ("region", "diffusion", "softness", "rounds", "detail")


class _Votes(NamedTuple):
    """What one fold's classifier says of the fold's samples, and of the patches that hold them."""

    samples: NDArray[np.float32]
    patches: dict[int, Planes]


class HeldOutMaps(NamedTuple):
    """For each held-out sample, what the map of a model that did not see its fold says there."""

    probabilities: NDArray[np.float32]  # (n, K)
    doubt: NDArray[np.float32]


class CrossValidation:
    """Maps each fold of a training set with a model of the others. Results are remembered."""

    def __init__(self, training: TrainingSet, recipe: Recipe, scheduler: Scheduler) -> None:
        self.training, self.held_out = training, HeldOut.of(training)
        self.features = sampled_features(recipe.settings, recipe.radiometry)
        self._scheduler, self._blocks = scheduler, self._affordable_patches()
        self._votes: dict[tuple[FeatureSet, Recipe], dict[int, _Votes]] = {}
        self._maps: dict[Recipe, HeldOutMaps] = {}
        self._details: dict[int, Detail] = {}

    def mapped(self, recipe: Recipe) -> HeldOutMaps:
        """What a recipe's maps make of the held-out samples."""
        recipe = replace(recipe, chosen=())
        if recipe not in self._maps:
            votes = self._committee_votes(recipe)
            folds = self._each_fold(partial(self._map_fold, recipe, votes)).items()
            parts = ({fold: each[i] for fold, each in folds} for i in range(2))
            self._maps[recipe] = HeldOutMaps(*map(self._in_order, parts))
        return self._maps[recipe]

    def confusion(self, recipe: Recipe) -> NDArray[np.float32]:
        """The mean held-out vote of each class for each class; NaN if it is never held out."""
        return self._confusion(self._committee_votes(recipe), without=None)

    def _confusion(self, votes: dict[int, _Votes], without: int | None) -> NDArray[np.float32]:
        held, n_classes = self.held_out, len(self.training.pixels)
        rows = held.folds != without
        every = self._in_order({fold: each.samples for fold, each in votes.items()})[rows]
        classes = held.samples.classes[rows]
        sums = np.array([np.bincount(classes, column, n_classes) for column in every.T]).T
        counts = np.bincount(classes, None, n_classes)[:, None]
        means = np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)
        return np.maximum(means, 1e-6).astype(np.float32, order="C")

    def _each_fold(self, function: Callable[[int], Result]) -> dict[int, Result]:
        folds = np.unique(self.held_out.folds).tolist()
        return dict(zip(folds, self._scheduler.map("cross-validate", function, folds), strict=True))

    def _in_order(self, by_fold: dict[int, NDArray]) -> NDArray[np.float32]:
        shape = next(iter(by_fold.values())).shape[1:]
        out = np.empty((len(self.held_out.folds), *shape), np.float32)
        for fold, values in by_fold.items():
            out[self.held_out.folds == fold] = values
        return out

    def _affordable_patches(self) -> dict[int, FeatureBlock]:
        """As many of the patches as can be afforded, by their numbers."""
        held, blocks, budget = self.held_out, {}, _VOTES
        for index, patch in enumerate(self.training.patches):
            folds = len(np.unique(held.folds[held.samples.patches == index]))
            if 0 < (cost := folds * patch.gates[0].size * len(self.training.pixels)) <= budget:
                blocks[index], budget = patch.unpacked(), budget - cost
        return blocks

    def _others(self, fold: int) -> Samples:
        return self.training.samples[self.held_out.all_folds != fold]

    def _committee_votes(self, recipe: Recipe) -> dict[int, _Votes]:
        members = [self._member_votes(each, recipe) for each in recipe.members]
        if len(members) == 1 and not recipe.layers:
            return members[0]

        def mixed(fold: int) -> _Votes:
            parts, samples = [each[fold] for each in members], self.held_out.samples
            layers = fit_layers(self._others(fold), self.features.planes, self.training, recipe)
            votes = np.mean([part.samples.T for part in parts], axis=0)
            votes = with_layers(votes, samples.features[self.held_out.folds == fold].T, layers)
            means = {i: np.mean([part.patches[i] for part in parts], 0) for i in parts[0].patches}
            maps = {i: with_layers(v, self._blocks[i].values, layers) for i, v in means.items()}
            return _Votes(votes.T, maps)

        return {fold: mixed(fold) for fold in members[0]}

    def _member_votes(self, candidate: FeatureSet, recipe: Recipe) -> dict[int, _Votes]:
        learning = recipe.settings.changed(
            {name: getattr(Settings, name) for name in _NOT_OF_VOTES}
        )
        key = candidate, replace(recipe, settings=learning, members=(), layers=(), chosen=())
        if key not in self._votes:
            self._votes[key] = self._each_fold(partial(self._vote, *key))
        return self._votes[key]

    def _vote(self, candidate: FeatureSet, recipe: Recipe, fold: int) -> _Votes:
        n_classes = len(recipe.priors)
        per_class = min(max(_SAMPLES // n_classes, _LEAST_PER_CLASS), _MOST_SAMPLES // n_classes)
        parts = self._others(fold), self.features.planes, self.training
        voters = recipe.settings.voters
        classifier = fit_classifier(*parts, candidate, recipe, per_class=per_class, voters=voters)
        samples = self.held_out.samples[self.held_out.folds == fold]
        patches = sorted(self._blocks.keys() & samples.patches.tolist())
        return _Votes(
            classifier(samples.features.T).T,
            {index: classifier(self._blocks[index].values) for index in patches},
        )

    def _refinement(self, recipe: Recipe, votes: dict[int, _Votes], fold: int) -> Refinement:
        settings, n_classes = recipe.settings, len(recipe.priors)
        confusion, adaptation, detail = None, None, None
        if settings.region:
            confusion = self._confusion(votes, without=fold)
            # A class that is never held out is taken to be never mistaken.
            np.copyto(confusion, np.eye(n_classes), where=np.isnan(confusion))
        if settings.adapt:
            planes = self.features.planes
            adaptation = fit_adaptation(self._others(fold), planes, self.training, recipe)
        if has_detail(settings, self.training):
            if fold not in self._details:
                self._details[fold] = fit_detail(self._others(fold), n_classes)
            detail = self._details[fold]
        parts = confusion, adaptation, detail, recipe.radiometry.is_legacy
        return Refinement(self.features, settings, *parts)

    def _map_fold(self, recipe: Recipe, votes: dict[int, _Votes], fold: int) -> HeldOutMaps:
        within, cell = self.held_out.folds == fold, self.features.cell
        samples, refinement = self.held_out.samples[within], self._refinement(recipe, votes, fold)
        # Where there is no patch to make a map of, the mean over a block of the polygon stands in.
        squares = samples.rows // _BLOCK, samples.columns // _BLOCK
        groups = np.unique(hash_keys(self.held_out.units[within], *squares), return_inverse=True)[1]
        out = group_means(votes[fold].samples, groups)[groups].astype(np.float32)
        out += np.float32(OPENING * bool(refinement.detail))
        evidence = votes[fold].samples.copy()
        for index, planes in votes[fold].patches.items():
            patch, here = self.training.patches[index], np.flatnonzero(samples.patches == index)
            rows, columns = samples.rows[here] - patch.top, samples.columns[here] - patch.left
            adapted = refinement.adapted(planes, self._blocks[index])
            evidence[here] = adapted[:, rows // cell, columns // cell].T
            keep = Window(*map(int, (rows.min(), columns.min(), rows.max() + 1, columns.max() + 1)))
            for strip, mapped in refinement(adapted, self._blocks[index], keep):
                inside = (strip.top <= rows) & (rows < strip.bottom)
                down, across = rows[inside] - strip.top, columns[inside] - strip.left
                out[here[inside]] = mapped.at(down, across)
        out = np.maximum(out, 1e-30)
        out /= out.sum(axis=1, keepdims=True)
        return HeldOutMaps(out, doubt(votes[fold].samples.T, evidence.T, out.argmax(axis=1)))


def has_detail(settings: Settings, training: TrainingSet) -> bool:
    """Whether a model with these settings has the detail stage."""
    return settings.detail and settings.brightness and training.samples.fine.size > 0
