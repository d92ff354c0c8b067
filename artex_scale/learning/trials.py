"""What a model with given settings makes of labels that it has not learned from."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from artex_scale.classifier import Classifier
from artex_scale.evidence import Evidence
from artex_scale.learning.census import Map, scramble
from artex_scale.learning.fitting import fit_classifier
from artex_scale.learning.folds import FOLDS, make_folds
from artex_scale.retina import Retina
from artex_scale.settings import Settings
from artex_scale.stages import Planes
from artex_scale.vision.diffusion import Gates
from artex_scale.vision.resampling import at_pixels

_SAMPLES = 3000  # that each fold learns from, over all classes
_LEAST_PER_CLASS = 300


class Trials:
    """Cross-validation on the evidence, whose features are those of `retina`."""

    def __init__(self, evidence: Evidence, retina: Retina, priors: NDArray, seed: int) -> None:
        self.evidence, self.retina, self.priors, self.seed = evidence, retina, priors, seed
        self.split = make_folds(evidence)
        #: The samples that are held out in their turn.
        self.held = np.flatnonzero(self.split.folds >= 0)
        self.samples, self.folds = evidence.samples[self.held], self.split.folds[self.held]
        counts = np.bincount(self.samples.classes, minlength=len(priors))
        shares = (priors / np.maximum(counts, 1))[self.samples.classes]
        #: Of the held samples, so that each class counts as the priors say. They sum to 1.
        self.weights = shares / max(shares.sum(), 1e-30)
        self._valid = [~np.isnan(patch.features[0]) for patch in evidence.patches]
        self._features = [np.nan_to_num(p.features.astype(np.float32)) for p in evidence.patches]
        self._gates = [Gates(*patch.gates.astype(np.float32)) for patch in evidence.patches]
        self._votes: dict[tuple[Settings, int], tuple[NDArray, dict[int, Planes]]] = {}

    def columns(self, settings: Settings) -> list[int]:
        """Where the features of a model with these settings are among the evidence's."""
        return [self.retina.names.index(n) for n in Retina(self.retina.adaptation, settings).names]

    def probabilities(self, settings: Settings, map_: Map = map) -> NDArray[np.float32]:  # type: ignore[assignment]
        """`(held, K)`: for each sample, from a model that did not see its fold."""
        out = np.empty((len(self.held), len(self.priors)), np.float32)
        folds = [fold for fold in range(FOLDS) if (self.folds == fold).any()]
        for fold, values in zip(folds, map_(lambda f: self._fold(settings, f), folds), strict=True):
            out[self.folds == fold] = values
        return out

    def _fold(self, settings: Settings, fold: int) -> NDArray[np.float32]:
        retina = Retina(self.retina.adaptation, settings)
        within = self.folds == fold
        patches, rows, columns = (
            values[within]
            for values in (self.samples.patches, self.samples.rows, self.samples.columns)
        )
        unsmoothed, planes = self._classified(settings, fold)
        out = unsmoothed.copy()
        if (bare := patches < 0).any():
            # With no patch to diffuse on, the mean over a block of the polygon stands in.
            side = max(round(settings.diffusion or 0), 8)
            keys = scramble(self.split.units[self.held[within]], rows // side, columns // side)
            out[bare] = _group_means(out[bare], keys[bare])
        for index, votes in planes.items():
            patch, here = self.evidence.patches[index], patches == index
            out[here] = at_pixels(
                retina.context(votes, self._gates[index]),
                rows[here] - patch.top,
                columns[here] - patch.left,
                step=retina.step,
                valid=self._valid[index],
            )
        return out / out.sum(axis=1, keepdims=True)

    def _classified(self, settings: Settings, fold: int) -> tuple[NDArray, dict[int, Planes]]:
        """The votes on the fold's samples and on its patches. Diffusion does not change them."""
        key = replace(settings, diffusion=0, softness=1, rounds=0), fold
        if key not in self._votes:
            columns, within = self.columns(settings), self.folds == fold
            classifier = self._classifier(settings, fold)
            patches = np.setdiff1d(self.samples.patches[within], -1)
            self._votes[key] = (
                classifier(self.samples.features[within][:, columns].T).T,
                {int(i): classifier(self._features[i][columns]) for i in patches},
            )
        return self._votes[key]

    def _classifier(self, settings: Settings, fold: int) -> Classifier:
        samples, rest = self.evidence.samples, self.split.folds != fold
        return fit_classifier(
            Retina(self.retina.adaptation, settings),
            samples.features[rest][:, self.columns(settings)],
            samples.classes[rest],
            self.priors,
            per_class=max(_SAMPLES // len(self.priors), _LEAST_PER_CLASS),
            seed=self.seed,
        )


def _group_means(values: NDArray, keys: NDArray) -> NDArray:
    _, groups, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    return (np.array([np.bincount(groups, column) for column in values.T]) / sizes).T[groups]
