"""Everything that decides what is learned from a training set."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.settings import SETTINGS, Settings
from artex_scale.feature.base import RELATIVE_SHARE, FeatureSet, Levels
from artex_scale.feature.radiometry import Radiometry
from artex_scale.model import ArtexModel
from artex_scale.model.training_set import TrainingSet


@dataclass(frozen=True)
class Recipe:
    """Settings, the members of the committee, and the classes' priors."""

    settings: Settings
    radiometry: Radiometry
    members: tuple[FeatureSet, ...]
    priors: tuple[float, ...]
    seed: int
    #: The names of the settings that the user gave, and "priors" if they gave those.
    fixed: tuple[str, ...] = ()
    #: The layers that get a say, apart from the incidence angle.
    layers: tuple[str, ...] = ()
    #: The names of the settings that `choose_recipe` changed.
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
        given = tuple(name for name in SETTINGS if name in fixed) + ("priors",) * bool(priors)
        weights = np.array(priors) if priors else training.class_shares
        levels: Levels | None = "absolute" if settings.brightness else None
        member = FeatureSet(levels, settings.scales, settings.invariant)
        shares = tuple((weights / weights.sum()).tolist())
        return cls(settings, radiometry, (member,), shares, seed, given)

    @classmethod
    def of_model(cls, model: ArtexModel, training: TrainingSet, *, seed: int = 0) -> Self:
        """The recipe that a model was learned by, for these labels."""
        priors = model.classifier.priors.tolist() if "priors" in model.fixed else None
        recipe = cls.of(
            training, model.settings, model.radiometry, fixed=model.fixed, priors=priors, seed=seed
        )
        members = tuple(each.sees for each in model.classifier.members if each.sees)
        layers = tuple(model.features.planes[each.column].name for each in model.classifier.layers)
        return replace(
            recipe, members=members or recipe.members, layers=layers, chosen=model.chosen
        )

    def changed(self, changes: Mapping[str, object]) -> Self:
        """With these settings changed, except those that the user fixed."""
        free = {name: value for name, value in changes.items() if name not in self.fixed}
        return replace(self, settings=self.settings.changed(free))

    def with_members(self, members: Sequence[FeatureSet]) -> Self:
        """With this committee, and the settings that give it its features."""
        settings = replace(
            self.settings,
            scales=tuple({scale for member in members for scale in member.scales}),
            invariant=all(member.invariant for member in members),
            background=members[0].levels in (*RELATIVE_SHARE, "both"),
        )
        return replace(self, settings=settings, members=tuple(members))

    @property
    def class_weights(self) -> NDArray[np.float64]:
        """The priors that the classifiers get. Those that the user gave are used as they are."""
        strength = 1.0 if "priors" in self.fixed else self.settings.prior_strength
        weights = np.array(self.priors) ** strength
        return weights / weights.sum()
