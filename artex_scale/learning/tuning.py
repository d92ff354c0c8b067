"""Choosing settings from the training labels alone."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from numpy.typing import NDArray

from artex_scale.learning.census import Map
from artex_scale.learning.trials import Trials
from artex_scale.settings import Settings

STAGES = (
    ({"scales": ()}, {"invariant": False}, {"invariant": False, "scales": (1, 2, 4, 8)}),
    ({"diffusion": 8.0}, {"diffusion": 36.0}),
)


@dataclass
class Search:
    trials: Trials
    map: Map
    tried: dict[Settings, NDArray] = field(default_factory=dict)

    def held_out(self, settings: Settings) -> NDArray:
        if settings not in self.tried:
            self.tried[settings] = self.trials.probabilities(settings, self.map)
        return self.tried[settings]

    def choose(self, start: Settings, fixed: Collection[str]) -> Settings:
        for stage in STAGES:
            options = [start] + [replace(start, **c) for c in stage if not c.keys() & set(fixed)]
            classes = self.trials.samples.classes
            start = min(options, key=lambda s: (self.held_out(s).argmax(1) != classes).mean())
        return start

    def unbiased(self, start: Settings, fixed: Collection[str]) -> NDArray:
        return self.held_out(self.choose(start, fixed))
