"""Caelli's model: a settled network, and a minimum-distance classifier of its activities.

The network adapts to the training scenes and is then kept. Settling it afresh on each new scene
would move the activities away from the centroids that were learned.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from artex_scale.artmap.metric import Metric
from artex_scale.core.stage import MapOutputs, Output, Planes
from artex_scale.core.window import Window
from artex_scale.feature.caelli import CaelliFeatures
from artex_scale.model.base import Model
from artex_scale.model.classifier import Classifier, one_for_each_class
from artex_scale.model.novelty import Novelty
from artex_scale.model.outputs import add_novelty, class_outputs, finish
from artex_scale.scores.tables import Json
from artex_scale.vision.caelli import DETECTORS, Equilibrium
from artex_scale.vision.resampling import Enlargement

_STRIP = 32  # rows that are classified at a time


@dataclass(frozen=True, eq=False)
class Centroids:
    """Equation 13's classifier for any number of classes, with distances in units of `spreads`.

    The nearest centroid is the likeliest of equal Gaussians, so ARTMAP's kernel finds it.
    """

    means: NDArray[np.float32]  # (K, F)
    spreads: NDArray[np.float32]  # (F,)
    temperature: float

    @cached_property
    def classifier(self) -> Classifier:
        metric = Metric(np.diag(1 / self.spreads), self.means.mean(axis=0))
        centres, equal = metric(self.means.T).T, np.ones(len(self.means))
        return Classifier(metric, one_for_each_class(centres), equal, temperature=self.temperature)

    def novelty(self, limit: float) -> Novelty:
        metric, (categories,) = self.classifier.metric, self.classifier.voters
        identity = np.eye(len(self.spreads), dtype=np.float32)
        return Novelty(metric, tuple(Metric(identity, mean) for mean in categories.means), limit)


@dataclass(frozen=True, eq=False, repr=False)
class CaelliModel(Model):
    """`strengths` holds equation 14 for each pair of classes. Above `novelty_limit` a pixel is
    unfamiliar.
    """

    equilibrium: Equilibrium
    centroids: Centroids
    weighted: bool
    strengths: NDArray[np.float64]
    novelty_limit: float

    kind = "caelli"

    def _is_whole(self) -> bool:
        n_classes, n_bands, centroids = len(self.legend), len(self.expects.bands), self.centroids
        agree = [
            self.equilibrium.network.bands == n_bands,
            centroids.means.shape == (n_classes, n_bands * DETECTORS),
            centroids.spreads.shape == (n_bands * DETECTORS,),
            np.isfinite(centroids.means).all() and (centroids.spreads > 0).all(),
            centroids.temperature > 0,
            self.strengths.shape == (n_classes, n_classes),
            len(self.equilibrium.changes) == len(self.equilibrium.network.iterations) > 0,
            self.equilibrium.eigenvalues.shape == (n_bands, DETECTORS),
        ]
        return all(agree)

    @property
    def features(self) -> CaelliFeatures:
        return CaelliFeatures(self.equilibrium.network, self.expects.bands)

    @cached_property
    def novelty(self) -> Novelty:
        return self.centroids.novelty(self.novelty_limit)

    def stage(self, outputs: MapOutputs) -> "Segmenter":
        return Segmenter(self, outputs)

    def describe(self) -> Json:
        names, network = self.legend.names, self.equilibrium.network
        pairs = zip(*np.triu_indices(len(names), 1), strict=True)
        return {
            "preset": "caelli",
            "classes": dict(zip(self.legend.codes, names, strict=True)),
            "labelled_pixels": self.pixels and list(self.pixels),
            "features": len(self.centroids.spreads),
            "settings": {
                "coupling": network.coupling,
                "window": network.window,
                "power": network.power,
                "weighted": self.weighted,
            },
            "iterations": len(network.iterations),
            "last_change": round(self.equilibrium.changes[-1], 4),
            "eigenvalues": [e[e > 0.01].round(2).tolist() for e in self.equilibrium.eigenvalues],
            "segmentation_strengths": [
                f"{names[i]} / {names[j]}: {self.strengths[i, j]:.1f}" for i, j in pairs
            ],
            "novelty_limit": round(self.novelty_limit, 3),
            "reach": network.halo,
        }


@dataclass(frozen=True, eq=False)
class Segmenter:
    """The stage of a `CaelliModel`."""

    model: CaelliModel
    wanted: MapOutputs

    @property
    def halo(self) -> int:
        return self.model.features.halo

    @property
    def outputs(self) -> tuple[Output, ...]:
        return class_outputs(self.model.legend, self.wanted)

    @property
    def bytes_per_pixel(self) -> int:
        return self.model.features.bytes_per_pixel + 2 * len(self.model.legend)

    def __call__(self, block: Planes, keep: Window) -> dict[str, NDArray]:
        activities = self.model.equilibrium.network(block)[:, *keep.slices]
        strips = [
            self._classify(activities[:, top : top + _STRIP])
            for top in range(0, keep.shape[0], _STRIP)
        ]
        rasters = (output.name for output in self.outputs)
        results = {name: np.concatenate([s[name] for s in strips], axis=1) for name in rasters}
        return results | {
            n: np.sum([s[n] for s in strips], axis=0) for n in strips[0].keys() - results
        }

    def _classify(self, activities: Planes) -> dict[str, NDArray]:
        model, wanted, valid = self.model, self.wanted, ~np.isnan(activities[0])
        belief = Enlargement(model.centroids.classifier(activities), Window.whole(valid.shape))
        results = finish(belief, valid, model.legend, wanted, sharpness=model.sharpness)
        novelty = model.novelty.mismatches(activities).min(axis=0, keepdims=True)
        add_novelty(results, novelty, model.novelty_limit, valid, model.legend, wanted)
        return results
