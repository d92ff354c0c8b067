"""Choosing what to learn. The kind of labels gives a start, and held-out maps may change it.

A few labels say little of other ground, so each question has a usual answer, which stands unless
another makes clearly better maps.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from artex_scale.core.settings import SCALES
from artex_scale.feature.base import FeatureSet, Levels, Role, columns_of
from artex_scale.training.recipe import Recipe
from artex_scale.training.validation import CrossValidation, HeldOutMaps

Changes = Mapping[str, object]

_NONE: Changes = {"region": 0, "diffusion": 0, "rounds": 0}
_SHORT: Changes = {"region": 0, "diffusion": 8, "softness": 2.5}
_LONG: Changes = {"region": 0, "diffusion": 22, "softness": 1}
_WIDE: Changes = {"region": 26, "diffusion": 12, "softness": 2.5}

NEAR_MISS = 0.1  # a margin of probability this small counts as a quarter of an error
LEAST_ERROR = 0.01  # which the best of held-out maps is taken to have
GAIN = 1.1  # times its error is what any other choice must beat
RISK = 2.0  # times its error is what a choice must beat, if labels cannot show how it fails
FEWEST_CATEGORIES = 6
MOST_ADAPTED_TERMS = 32  # classes × (bands + 1)


@dataclass(frozen=True)
class Regime:
    """How training goes for one kind of labels."""

    #: The settings that it starts from, and those that it adds if texture gets a vote.
    start: Changes
    textured: Changes
    #: By how many standard errors texture, and then any other answer, must make better maps.
    #: In one scene, texture gains more than it risks, so it may even lose a little.
    texture_margin: float
    margin: float


_PLATES = {**_WIDE, "softness": 100, "joins": 2, "detail": False}
REGIMES = {
    "polygons in one scene": Regime(_LONG, {**_WIDE, "scales": SCALES}, -1, 2),
    "polygons in several scenes": Regime({**_SHORT, "adapt": True}, {}, 2, 2),
    "whole scenes": Regime({**_SHORT, "adapt": True, "joins": 0}, {}, 1, 1),
    "swatches": Regime(_PLATES, {"scales": SCALES, "invariant": False}, 0, 2),
    "a series": Regime({**_NONE, "scales": (), "detail": False, "joins": 0}, {}, 0, 1),
}


def _regime_of(validation: CrossValidation, recipe: Recipe) -> Regime:
    training = validation.training
    if recipe.radiometry.steps:
        return REGIMES["a series"]
    if training.exhaustive:
        return REGIMES["whole scenes"]
    if not (training.has_mixed_scenes or recipe.radiometry.amplitudes):
        return REGIMES["swatches"]  # pictures of one texture each, as in the paper
    is_several = validation.held_out.kind == "scenes" and training.has_mixed_scenes
    return REGIMES["polygons in several scenes" if is_several else "polygons in one scene"]


def choose_recipe(
    validation: CrossValidation, given: Recipe, *, without: int | None = None
) -> Recipe:
    """The recipe for these labels, as judged `without` one fold. What the user fixed stays."""
    if given.settings.preset == "paper":
        return given
    regime = _regime_of(validation, given)
    judge, views = _Judge(validation, without, regime.margin), _views(validation, given, regime)
    scales = () if views[0] else given.settings.scales
    start = recipe = _started(given, regime).with_members([FeatureSet(views[0], scales)])

    # A background fails where one class is all around, which labelled scenes seldom show.
    for view in views[1:]:
        other = start.with_members([FeatureSet(view, ())])
        recipe = judge.better(recipe, [other], is_risky="relative" in (view or ""))
    if not given.radiometry.steps:
        recipe = _with_texture(recipe, given, regime, judge)
    for layer in columns_of(validation.features.planes, Role.LAYER):
        name = validation.features.planes[layer].name
        recipe = judge.better(recipe, [replace(recipe, layers=(*recipe.layers, name))])
    recipe = judge.better(recipe, [recipe.changed({"adapt": False})])
    if not given.radiometry.steps:
        recipe = judge.better(recipe, list(map(recipe.changed, (_NONE, _SHORT, _LONG, _WIDE))))
    recipe = judge.better(recipe, [recipe.changed({"detail": False})])
    before, after = vars(given.settings), vars(recipe.settings)
    changed = (name for name in before if before[name] != after[name] and judge.has_labels)
    return replace(recipe, chosen=tuple(changed))


def map_impartially(validation: CrossValidation, given: Recipe) -> HeldOutMaps:
    """Each fold's maps by the recipe that the other folds choose, so that no score picks itself."""
    folds = validation.held_out.folds
    probabilities = np.empty((len(folds), len(given.priors)), np.float32)
    doubt = np.empty(len(folds), np.float32)
    for fold in np.unique(folds).tolist():
        mapped = validation.mapped(choose_recipe(validation, given, without=fold))
        rows = folds == fold
        probabilities[rows], doubt[rows] = mapped.probabilities[rows], mapped.doubt[rows]
    return HeldOutMaps(probabilities, doubt)


def _started(given: Recipe, regime: Regime) -> Recipe:
    radiometry, n_classes = given.radiometry, len(given.priors)
    can_adapt = radiometry.background == "quantiles" and given.settings.brightness
    can_adapt &= n_classes * (len(radiometry.used) + 1) <= MOST_ADAPTED_TERMS
    # A class needs about one category for each other that it could border, and each costs time.
    categories = min(given.settings.categories, max(n_classes, FEWEST_CATEGORIES))
    adapt = can_adapt and "adapt" in regime.start
    return given.changed({**regime.start, "categories": categories, "adapt": adapt})


def _views(validation: CrossValidation, given: Recipe, regime: Regime) -> list[Levels | None]:
    """The ways of seeing brightness that may be chosen, the usual one first."""
    settings, radiometry = given.settings, given.radiometry
    if not settings.brightness:
        return [None]
    if radiometry.steps:
        return ["peak", "absolute"]
    if radiometry.is_legacy:
        return ["both" if settings.background else "absolute"]
    # A picture may have been stretched on its own, or not.
    relative: Levels = "relative" if radiometry.amplitudes else "partly relative"
    if "background" in given.fixed:
        return [relative if settings.background else "absolute"]
    if not (radiometry.background and "adapt" in regime.start):
        return ["absolute"]
    if not radiometry.amplitudes or radiometry.is_of_sea(validation.training.levels):
        return [relative, "absolute"]
    return ["absolute", relative]


def _with_texture(plain: Recipe, given: Recipe, regime: Regime, judge: "_Judge") -> Recipe:
    """Texture gets half of the vote, if it does better than brightness alone."""
    (bright,) = plain.members
    textured = plain.changed({"scales": given.settings.scales, **regime.textured})
    texture = FeatureSet(bright.levels, textured.settings.scales, textured.settings.invariant)
    usual = alone = textured.with_members([texture])
    is_needed = "scales" in given.fixed or not bright.levels or regime is REGIMES["swatches"]
    if judge.has_labels and not is_needed:
        # Adaptation goes by brightness, and so can drown what texture says.
        others = [alone, alone.changed({"adapt": False})]
        usual = replace(judge, margin=regime.texture_margin).better(plain, others)
    if texture.scales and "invariant" not in given.fixed:  # direction fails from another heading
        oriented = alone.with_members([replace(texture, invariant=False)])
        usual = judge.better(usual, [oriented], is_risky=True)
    return usual if is_needed or usual == plain else usual.with_members([bright, *usual.members])


@dataclass(frozen=True)
class _Judge:
    """Compares recipes by their maps of the held-out labels, except those of a fold."""

    validation: CrossValidation
    without: int | None
    margin: float

    @property
    def has_labels(self) -> bool:
        return len(self._units) >= 2

    @property
    def _units(self) -> NDArray:
        held_out = self.validation.held_out
        return np.unique(held_out.units[held_out.folds != self.without])

    def better(self, usual: Recipe, others: Sequence[Recipe], *, is_risky: bool = False) -> Recipe:
        """The best of the `others` that wins by the margin, if any."""
        risk = RISK if is_risky else GAIN

        def worst_change(other: Recipe) -> float:
            gaps = risk * self._errors(other) - self._errors(usual)
            return gaps.sum() + self.margin * math.sqrt(len(gaps)) * gaps.std(ddof=1)

        changes = {each: worst_change(each) for each in others if each != usual and self.has_labels}
        return min([usual, *changes], key=lambda each: changes.get(each, 0))

    def _errors(self, recipe: Recipe) -> NDArray:
        """Each unit's part in the error, softened so that near misses count too."""
        held_out = self.validation.held_out
        others = self.validation.mapped(recipe).probabilities.copy()
        truth = np.arange(len(others)), held_out.samples.classes
        own, others[truth] = others[truth], 0
        errors = expit((others.max(axis=1) - own) / NEAR_MISS) + LEAST_ERROR
        return np.bincount(held_out.units, held_out.weights(recipe) * errors)[self._units]
