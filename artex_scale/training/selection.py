"""Choosing what to learn, by the maps that candidates make of held-out labels.

First each candidate set of features makes its maps, and the best few form a committee, weighted by
how little they erred. Then the committee's refinement is settled, one question at a time.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from artex_scale.core.settings import SCALES
from artex_scale.feature.base import FeatureSet, Levels
from artex_scale.model.training_set import TrainingSet
from artex_scale.training.recipe import Recipe
from artex_scale.training.validation import CrossValidation

Changes = Mapping[str, object]

_NEAR_MISS = 0.2  # a margin of probability this small counts as a quarter of an error
_LEAST_ERROR = 0.001  # so that flawless candidates tie
_SELECTIVITY = 4.0  # a candidate's weight is (the best error ÷ its own) to this power
_MOST_ALIKE, _LEAST_WEIGHT = 2, 0.25  # the latter against the best; each member costs time
_FEWEST_UNITS = 2  # polygons, blocks or scenes that are held out
_FEWEST_CATEGORIES = 6
_MOST_ADAPTED_TERMS = 32  # classes × (bands + 1)

#: Labels that cover their scenes show boundaries, and the classes' spread and shares, as they are.
_EXHAUSTIVE: Changes = {"joins": 0.0, "variance_floor": 0.1}
#: Scenes of one class each show no boundary at all.
_SWATCHES: Changes = {"joins": 2.0}

_NO_SMOOTHING: Changes = {"region": 0, "diffusion": 0, "rounds": 0}
_SHORT: Changes = {"region": 0, "diffusion": 8, "softness": 2.5, "rounds": 1}
_LONG: Changes = {"region": 0, "diffusion": 22, "softness": 1, "rounds": 1}
_WIDE: Changes = {"region": 26, "diffusion": 12, "softness": 2.5, "rounds": 1}
_UNGATED: Changes = {"region": 26, "diffusion": 10, "softness": 100, "rounds": 1}

# Held-out labels cannot show every risk. These are what a risky candidate must make up.
_TEXTURE_RISK = 0.2  # of a polygon's error, added: polygons avoid the boundaries that it blurs
_WIDEST_SCALE_RISK = 1.4  # blurs boundaries, and costs time
_BACKGROUND_RISK = 1.5  # if calibrated: fails where one class, such as a lake, is all around
_POSITION_RISK = 2.0  # in the polygons of one scene, the background may only tell their places
_DIRECTION_RISK = 0.1  # added to its error: fails on a scene from another heading
_RIGIDITY_RISK = 1.5  # of not adapting: one scene cannot show what that loses on others
_UPRIGHT = 0.9  # pictures of one texture each are taken to be upright, as in the paper


def choose(validation: CrossValidation, start: Recipe) -> Recipe:
    """The recipe whose maps of held-out labels are best. What the user fixed in `start` stays."""
    training, held_out = validation.training, validation.held_out
    if start.settings.preset == "paper" or held_out.n_units < _FEWEST_UNITS:
        return start
    by_area = training.exhaustive and "priors" not in start.fixed
    recipe = start.changed(_EXHAUSTIVE) if training.exhaustive else start
    recipe = recipe if training.has_mixed_scenes else recipe.changed(_SWATCHES)
    recipe = recipe.changed({"prior_strength": 2}) if by_area else recipe
    # A class needs about one category for each other that it could border, and each costs time.
    enough = max(len(recipe.priors), _FEWEST_CATEGORIES)
    recipe = recipe.changed({"categories": min(recipe.settings.categories, enough)})
    recipe = recipe.changed({"adapt": _can_adapt(recipe, validation)})
    recipe = _smoothed(recipe.with_members(_committee(validation, recipe)), training)

    better = partial(_better, validation)
    recipe = better(recipe, [{"adapt": False}], 1 if held_out.kind == "scenes" else _RIGIDITY_RISK)
    smoothing = [] if recipe.radiometry.steps else [_SHORT, _LONG, _WIDE]
    recipe = better(recipe, [_NO_SMOOTHING, *smoothing])
    recipe = better(recipe, [{"detail": False}])
    recipe = better(recipe, [{"prior_strength": 1}]) if by_area else recipe
    before, after = vars(start.settings), vars(recipe.settings)
    return replace(recipe, chosen=tuple(n for n in before if before[n] != after[n]))


def _committee(validation: CrossValidation, recipe: Recipe) -> dict[FeatureSet, float]:
    """The best candidates and their weights."""
    errors = {}
    for candidate in _candidates(validation.training, recipe):
        alone = _smoothed(recipe.with_members({candidate: 1}), validation.training)
        # Adaptation can hide a candidate's faults on a few scenes, so it is tried without too.
        trials = {
            replace(alone, settings=alone.settings.changed({"detail": False, "adapt": adapt}))
            for adapt in (False, recipe.settings.adapt)
        }
        error = sum(_errors(validation, trial).sum() for trial in trials) / len(trials)
        errors[candidate] = _with_risks(error, candidate, validation, recipe)
    ranked = sorted(errors, key=errors.__getitem__)
    weights = {each: (errors[ranked[0]] / errors[each]) ** _SELECTIVITY for each in ranked}
    # Candidates that see brightness alike make alike errors, so they share their best one's weight.
    members: dict[FeatureSet, float] = {}
    for levels in dict.fromkeys(each.levels for each in ranked):
        alike = {each: weight for each, weight in weights.items() if each.levels == levels}
        if (best := max(alike.values())) >= _LEAST_WEIGHT:
            kept = [each for each in alike if alike[each] >= _LEAST_WEIGHT * best][:_MOST_ALIKE]
            total = sum(alike[each] for each in kept)
            members |= {each: best * alike[each] / total for each in kept}
    return members


def _candidates(training: TrainingSet, recipe: Recipe) -> Iterator[FeatureSet]:
    """Every set of features that the fixed settings allow, the plainest first."""
    settings, fixed = recipe.settings, recipe.fixed
    if recipe.radiometry.steps:
        yield from (FeatureSet(levels, ()) for levels in ("absolute", "peak"))
        return
    sizes = [settings.scales]
    if "scales" not in fixed:
        sizes = [(), settings.scales, SCALES][not settings.brightness :]
    turns = [settings.invariant] if "invariant" in fixed else [True, False]
    textures = [(scales, turn) for turn in turns for scales in sizes if scales or turn == turns[0]]

    if not (settings.background and settings.brightness):
        levels: Levels | None = "absolute" if settings.brightness else None
        yield from (FeatureSet(levels, *texture) for texture in textures)
    # In a scene of one class, the background would only give the answer away.
    is_fair = (
        recipe.radiometry.background and training.has_mixed_scenes and "background" not in fixed
    )
    if settings.brightness and (settings.background or is_fair):
        yield FeatureSet("both", *textures[0])
        if recipe.radiometry.background == "quantiles":
            yield FeatureSet("relative", *textures[0])


def _with_risks(
    error: float, candidate: FeatureSet, validation: CrossValidation, recipe: Recipe
) -> float:
    training = validation.training
    is_picture = recipe.radiometry.amplitudes is None
    if candidate.scales and not training.exhaustive:
        error += _TEXTURE_RISK / validation.held_out.n_units
    if max(SCALES) in candidate.scales and training.has_mixed_scenes:
        error *= _WIDEST_SCALE_RISK
    if candidate.levels in ("relative", "both"):
        if not _shows_other_ground(validation):
            error *= _POSITION_RISK
        elif not is_picture:
            error *= _BACKGROUND_RISK
    if candidate.scales and not candidate.invariant:
        is_swatch = is_picture and not training.has_mixed_scenes
        error = error * _UPRIGHT if is_swatch else error + _DIRECTION_RISK
    return error


def _smoothed(recipe: Recipe, training: TrainingSet) -> Recipe:
    """With the usual smoothing for such labels and features.

    Polygons avoid boundaries and so stand for whole regions, over which noisy texture is pooled.
    """
    if recipe.radiometry.steps:
        return recipe
    if training.exhaustive:
        return recipe.changed(_SHORT)
    if not training.has_mixed_scenes and recipe.settings.scales:
        return recipe.changed(_UNGATED)
    textured = sum(weight for member, weight in recipe.members if member.scales)
    return recipe.changed(_WIDE if textured > 0.5 else _LONG)


def _shows_other_ground(validation: CrossValidation) -> bool:
    """Whether held-out labels are whole scenes or areas, rather than polygons among the others."""
    return validation.held_out.kind == "scenes" or validation.training.exhaustive


def _can_adapt(recipe: Recipe, validation: CrossValidation) -> bool:
    training = validation.training
    terms = len(recipe.priors) * (len(recipe.radiometry.used) + 1)
    has_overview = recipe.radiometry.background == "quantiles" and recipe.settings.brightness
    is_testable = _shows_other_ground(validation) and training.has_mixed_scenes
    return has_overview and is_testable and terms <= _MOST_ADAPTED_TERMS


def _better(
    validation: CrossValidation, current: Recipe, changes: list[Changes], risk: float = 1
) -> Recipe:
    """The recipe with the best of these changes, if that wins by a standard error at `risk` times
    its own error. Polygons cannot show what a change costs at boundaries, so they need two.
    A series is only offered less smoothing, which costs nothing there, and needs none.
    """
    training = validation.training
    margin = 0 if current.radiometry.steps else 1 if training.exhaustive else 2

    def pessimistic_change(other: Recipe) -> float:
        gaps = (1 if other == current else risk) * _errors(validation, other)
        gaps -= _errors(validation, current)
        return gaps.sum() + margin * math.sqrt(len(gaps)) * gaps.std(ddof=1)

    return min(dict.fromkeys([current, *map(current.changed, changes)]), key=pessimistic_change)


def _errors(validation: CrossValidation, recipe: Recipe) -> NDArray:
    """Each unit's part in the held-out error, softened so that near misses count too.

    Those tell what polygons would otherwise leave as a tie. Exhaustive labels show real misses.
    """
    held_out, others = validation.held_out, validation.mapped(recipe).probabilities.copy()
    truth = np.arange(len(others)), held_out.samples.classes
    margin, others[truth] = others[truth], 0
    near_miss = _NEAR_MISS / 10 if validation.training.exhaustive else _NEAR_MISS
    errors = expit((others.max(axis=1) - margin) / near_miss) + _LEAST_ERROR
    return np.bincount(held_out.units, held_out.weights(recipe) * errors)
