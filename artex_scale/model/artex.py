"""The model of the default and paper presets."""

import logging
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.settings import Settings
from artex_scale.core.stage import MapOutputs
from artex_scale.core.window import Window
from artex_scale.feature.base import FeatureBlock, Features
from artex_scale.feature.presets import features_for, sampled_features
from artex_scale.feature.radiometry import Radiometry
from artex_scale.model.adaptation import Adaptation
from artex_scale.model.base import Model
from artex_scale.model.classifier import Committee, Member
from artex_scale.model.courses import refit_courses
from artex_scale.model.detail import Detail
from artex_scale.model.gaussians import Gaussians
from artex_scale.model.mapper import Mapper, Refinement
from artex_scale.model.novelty import Novelty
from artex_scale.model.training_set import TrainingSet
from artex_scale.scene import Scene
from artex_scale.scene.season import MOST_LACKING
from artex_scale.scores.tables import Json

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, repr=False)
class ArtexModel(Model):
    """Features, a committee of Gaussian ARTMAP classifiers, and the refinement of their votes."""

    settings: Settings
    radiometry: Radiometry
    classifier: Committee
    confusion: NDArray[np.float32] | None
    adaptation: Adaptation | None
    detail: Detail | None
    novelty: Novelty
    #: The error that is expected for each unit of doubt.
    distrust_scale: float = 1.0
    courses: Gaussians | None = None
    #: What an update needs, and a map does not.
    training: TrainingSet | None = field(default=None, compare=False)
    #: The names of the settings that the user gave, and of those that training changed.
    fixed: tuple[str, ...] = field(default=(), compare=False)
    chosen: tuple[str, ...] = field(default=(), compare=False)

    kind = "artex"

    def _is_whole(self) -> bool:
        training, radiometry = self.training, self.radiometry
        n_classes, n_bands = len(self.legend), len(radiometry.used)
        sampled = sampled_features(self.settings, radiometry)
        return (
            (radiometry.bands, radiometry.layers) == (self.expects.bands, self.expects.layers)
            and (training is None or training.fits(sampled, radiometry, n_classes))
            and self.classifier.fits(len(self.features.planes), n_classes)
            and 0 < self.distrust_scale < 100
            and self.novelty.fits(len(self.features.planes))
            and (self.confusion is None or self.confusion.shape == (n_classes, n_classes))
            and all(
                part.fits(n_bands, n_classes)
                for part in (self.adaptation, self.detail, self.courses)
                if part
            )
        )

    @cached_property
    def features(self) -> Features:
        return features_for(self.settings, self.radiometry)

    def stage(self, outputs: MapOutputs) -> Mapper:
        parts = self.confusion, self.adaptation, self.detail
        refinement = Refinement(self.features, self.settings, *parts, self.radiometry.is_legacy)
        scales = self.sharpness, self.distrust_scale
        return Mapper(self.classifier, refinement, self.novelty, self.legend, outputs, *scales)

    def suited_to(self, scene: Scene) -> Self:
        if not (self.courses and scene.ground):
            return self
        days, sees = np.array(self.radiometry.steps), self.classifier.members[0].sees
        if sees and sees.levels == "peak" and np.mean(scene.ground.held) >= 1 - MOST_LACKING:
            return self  # which depends on neither the timing nor the other steps
        held = np.flatnonzero(np.repeat(scene.ground.held, len(self.radiometry.bands) // len(days)))
        blocks = (self.features(each, Window.whole(each.shape)) for each in scene.ground.patches())
        ground = np.vstack([_cells_with_data(block) for block in blocks])
        courses, shift = refit_courses(self.courses, ground, days, held)
        if shift:
            finding = f"{abs(shift)} days {'later' if shift > 0 else 'earlier'}"
            log.info("%s: its season runs %s than the training's, it seems.", scene.name, finding)
        view = np.eye(len(self.features.planes), dtype=np.float32)[held]
        member = Member(courses.classifier(view, self.classifier.priors))
        return replace(self, classifier=replace(self.classifier, members=(member,)), courses=None)

    def without_samples(self) -> Self:
        return replace(super().without_samples(), training=None)

    def describe(self) -> Json:
        radiometry = self.radiometry
        return {
            "preset": self.settings.preset,
            "classes": dict(zip(self.legend.codes, self.legend.names, strict=True)),
            "labelled_pixels": self.pixels and list(self.pixels),
            "scenes": list(self.training.scenes if self.training else ()),
            "samples": len(self.training.samples) if self.training else 0,
            "features": len(self.features.planes),
            "unused_bands": [n for i, n in enumerate(radiometry.bands) if i not in radiometry.used],
            "committee": [
                f"{m.weight:.0%} {m.sees.name}" for m in self.classifier.members if m.sees
            ],
            "categories": [len(voter) for voter in self.classifier.voters],
            "settings": asdict(self.settings),
            "chosen": list(self.chosen),
            "novelty_limit": round(self.novelty.limit, 3),
            "reach": self.stage(MapOutputs()).halo,
        }


def _cells_with_data(block: FeatureBlock) -> NDArray[np.float32]:
    """`(n, F)` features."""
    cells = block.values.reshape(len(block.values), -1).T
    return cells if block.valid is None else cells[block.valid.ravel()]
