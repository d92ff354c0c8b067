"""The stage of a model: from backscatter to classes, with nothing stored in between."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.legend import Legend
from artex_scale.core.settings import Settings
from artex_scale.core.stage import MapOutputs, Output, Planes
from artex_scale.core.window import Window
from artex_scale.feature.base import FeatureBlock, Features, Role, cells_around, columns_of
from artex_scale.model.adaptation import Adaptation
from artex_scale.model.classifier import Committee
from artex_scale.model.detail import OPENING, SURROUND_HALO, Detail, surround
from artex_scale.model.novelty import Novelty
from artex_scale.model.outputs import add_novelty, calibrate, class_outputs, doubt, finish
from artex_scale.vision.context import Context
from artex_scale.vision.diffusion import Diffusion
from artex_scale.vision.paper import PROBABILITY_DIFFUSION
from artex_scale.vision.resampling import Enlargement, under

_STRIP = 1 << 21  # pixels × classes that are refined at a time, and so stay in the cache
_LATTICE = 16  # pixels between those that count towards a scene's confidence and distrust


@dataclass(frozen=True, eq=False)
class Refinement:
    """From a classifier's votes on cells to the probabilities of pixels: adaptation, context and
    detail. Training scores its held-out labels through this too, so it sees the map that users get.
    """

    features: Features
    settings: Settings
    #: The mean vote for each class (columns) on held-out samples of each class (rows).
    confusion: NDArray[np.float32] | None = None
    adaptation: Adaptation | None = None
    detail: Detail | None = None
    is_legacy: bool = False

    @property
    def context(self) -> Context:
        s, cell = self.settings, self.features.cell
        is_paper = s.preset == "paper"
        if s.diffusion is None:
            diffusion = PROBABILITY_DIFFUSION
        else:
            openness = PROBABILITY_DIFFUSION.openness if is_paper else 1.0
            reach = 3 if is_paper or self.is_legacy else 2
            diffusion = Diffusion.over(s.diffusion / cell, openness, reach=reach)
        softness = 1.0 if is_paper else s.softness
        return Context(diffusion, s.rounds, softness, s.region / cell)

    @property
    def halo(self) -> int:
        return max((self.context.halo + 2) * self.features.cell, SURROUND_HALO)

    def adapted(self, votes: Planes, block: FeatureBlock) -> Planes:
        """The evidence that diffusion starts from: the votes, after any adaptation."""
        if not (self.adaptation and block.overview):
            return votes
        levels = block.values[columns_of(self.features.planes, Role.FILLED)]
        return self.adaptation(votes, levels, block.overview, self.features.cell)

    def __call__(
        self, evidence: Planes, block: FeatureBlock, keep: Window
    ) -> Iterator[tuple[Window, Enlargement]]:
        """Strips that cover `keep`, each with its pixels' probabilities, not yet calibrated."""
        belief = self.context(evidence, block.gates, self.confusion, block.valid)
        if block.valid is not None:
            belief *= block.valid  # nodata takes no part when pixels are interpolated
        strips = keep.strips(max(_STRIP // (len(belief) * keep.shape[1]), 32))
        if not self.detail or block.fine is None:
            for strip in strips:
                yield strip, Enlargement.of(belief, strip, step=self.features.cell)
            return
        around = surround(block)
        belief += np.float32(OPENING)
        for strip in strips:
            halves = under(strip, block.fine.shape)
            pixels = Enlargement.of(belief, strip, step=self.features.cell, halves=halves)
            self.detail(pixels.planes, block.fine, around, halves)
            if block.fine_missing is not None:
                pixels.planes[:] *= block.fine_missing[halves.slices] < 1
            yield strip, pixels


@dataclass(frozen=True, eq=False)
class Mapper:
    """Features, Gaussian ARTMAP, refinement and novelty."""

    classifier: Committee
    refinement: Refinement
    novelty: Novelty
    legend: Legend
    wanted: MapOutputs
    #: The power that calibrates probabilities, and the error for each unit of doubt.
    sharpness: float = 1.0
    distrust_scale: float = 1.0

    @property
    def features(self) -> Features:
        return self.refinement.features

    @property
    def halo(self) -> int:
        return self.features.halo + self._margin

    @property
    def _margin(self) -> int:
        """How far round a window features are needed."""
        diffusion = self.refinement.context.diffusion
        return max(self.refinement.halo, Novelty.halo(diffusion) * self.features.cell)

    @property
    def outputs(self) -> tuple[Output, ...]:
        return class_outputs(self.legend, self.wanted)

    @property
    def bytes_per_pixel(self) -> int:
        results = sum(len(output.bands) * output.dtype.itemsize for output in self.outputs)
        beliefs = 4 * (3 * len(self.legend) + 10) // self.features.cell**2
        return self.features.bytes_per_pixel + beliefs + results

    def __call__(self, block: Planes, keep: Window) -> dict[str, NDArray]:
        results = {output.name: output.blank(keep.shape) for output in self.outputs}
        pixels = block[0][keep.slices]
        window = cells_around(keep, self._margin, block.shape)
        features, keep = self.features(block, window), keep.relative_to(window)

        votes = self.classifier(features.values)
        evidence = self.refinement.adapted(votes, features)
        novelty = self.novelty(features, self.refinement.context.diffusion, self.features.cell)
        figures = []
        for strip, belief in self.refinement(evidence, features, keep):
            rows, is_whole = strip.relative_to(keep).slices[0], features.valid is None
            valid = np.ones(strip.shape, bool) if is_whole else ~np.isnan(pixels[rows])
            found = self._figures(belief, votes, evidence, valid, strip)
            found |= finish(belief, valid, self.legend, self.wanted, sharpness=self.sharpness)
            add_novelty(found, novelty(strip), self.novelty.limit, valid, self.legend, self.wanted)
            for name, values in results.items():
                values[:, rows] = found.pop(name)
            figures.append(found)
        return results | {name: np.sum([f[name] for f in figures], axis=0) for name in figures[0]}

    def _figures(
        self, belief: Enlargement, votes: Planes, evidence: Planes, valid: NDArray, strip: Window
    ) -> dict[str, NDArray]:
        """Sums and counts of confidence and distrust, on a lattice that is fixed to the scene."""
        top, left = -strip.top % _LATTICE, -strip.left % _LATTICE
        rows, columns = np.nonzero(valid[top::_LATTICE, left::_LATTICE])
        rows, columns = top + _LATTICE * rows, left + _LATTICE * columns
        probabilities, cell = belief.at(rows, columns).T.copy(), self.features.cell
        cells = slice(None), (strip.top + rows) // cell, (strip.left + columns) // cell
        mapped = probabilities.argmax(axis=0)
        against = self.distrust_scale * doubt(votes[cells], evidence[cells], mapped)
        confidence = calibrate(probabilities, self.sharpness).max(axis=0)
        # Multiples of 1/1024 add up exactly, whatever the tiles.
        return {
            name: np.array([np.rint(1024 * values).sum(dtype=float) / 1024, len(values)])
            for name, values in {
                "mean_confidence": confidence,
                "distrust": against.clip(0, 1),
            }.items()
        }
