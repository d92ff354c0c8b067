"""Everything that decides what is learned from a training set."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.settings import SETTINGS, Settings
from artex_scale.feature.base import FeatureSet, Levels
from artex_scale.feature.radiometry import Radiometry
from artex_scale.model import ArtexModel
from artex_scale.model.training_set import TrainingSet


@dataclass(frozen=True)
class Recipe:
    """Settings, the members of the committee with their weights, and the classes' priors."""

    settings: Settings
    radiometry: Radiometry
    members: tuple[tuple[FeatureSet, float], ...]
    priors: tuple[float, ...]
    seed: int
    #: The names of the settings that the user gave, and "priors" if they gave those.
    fixed: tuple[str, ...] = ()
    #: The names of the settings that `choose` changed.
    chosen: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        training: TrainingSet,
        settings: Settings,
        radiometry: Radiometry,
        *,
        fixed: Collection[str] = (),
        priors: Sequence[float] | None = None,
        seed: int = 0,
    ) -> Self:
        """The recipe that the settings alone give, with no label held out to choose by."""
        given = tuple(name for name in SETTINGS if name in fixed) + ("priors",) * (
            priors is not None
        )
        # The root, since diffusion counts a prior again in every cell and erases rare classes.
        weights = np.array(priors) if priors else training.pixels ** (0.5 * training.exhaustive)
        levels: Levels = "both" if settings.background else "absolute"
        member = FeatureSet(
            levels if settings.brightness else None, settings.scales, settings.invariant
        )
        shares = tuple((weights / weights.sum()).tolist())
        return cls(settings, radiometry, ((member, 1.0),), shares, seed, given)

    @classmethod
    def of_model(cls, model: ArtexModel, training: TrainingSet, *, seed: int = 0) -> Self:
        """The recipe that a model was learned by, for these labels."""
        priors = model.classifier.priors.tolist() if "priors" in model.fixed else None
        recipe = cls.of(
            training, model.settings, model.radiometry, fixed=model.fixed, priors=priors, seed=seed
        )
        members = tuple((each.sees, each.weight) for each in model.classifier.members if each.sees)
        return replace(recipe, members=members or recipe.members, chosen=model.chosen)

    def changed(self, changes: Mapping[str, object]) -> Self:
        """With these settings changed, except those that the user fixed."""
        free = {name: value for name, value in changes.items() if name not in self.fixed}
        return replace(self, settings=self.settings.changed(free))

    def with_members(self, weights: Mapping[FeatureSet, float]) -> Self:
        """With this committee, and the settings that give it its features."""
        total = sum(weights.values())
        settings = replace(
            self.settings,
            scales=tuple({scale for member in weights for scale in member.scales}),
            invariant=all(member.invariant for member in weights),
            background=self.settings.background
            or any(member.levels in ("relative", "both") for member in weights),
        )
        members = tuple((member, float(weight / total)) for member, weight in weights.items())
        return replace(self, settings=settings, members=members)

    @property
    def class_weights(self) -> NDArray[np.float64]:
        """The priors that the classifiers get."""
        weights = np.array(self.priors) ** self.settings.prior_strength
        return weights / weights.sum()
