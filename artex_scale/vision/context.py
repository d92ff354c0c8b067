"""Probability diffusion (equations 23 to 25), with feedback at two ranges."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.jit import f32, inline, kernel
from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.vision.diffusion import Diffusion, Gates
from artex_scale.vision.edges import soften
from artex_scale.vision.filters import blur, radius
from artex_scale.vision.resampling import enlarge, halve

_DOUBT = 3e-3  # no single cell rules a class out
_EXCEPTION = 0.08  # the prior that a class keeps inside another's region
_LEAST = 1e-30  # the solver can overshoot below 0
_TRUNCATE = 2.5


@dataclass(frozen=True)
class Context:
    """What its surroundings say of a cell's class.

    First a Gaussian of `region` cells finds which class prevails. Where a cell's evidence is of a
    kind that this class is known to give by mistake, it is credited to this class. Other evidence
    stands, so a wide region removes confusions without erasing small and distinct things.

    Then probabilities diffuse within the boundaries, which a `softness` above 1 opens further. For
    each of `rounds` the result becomes the prior, and they diffuse again.
    """

    diffusion: Diffusion
    rounds: int = 0
    softness: float = 1.0
    region: float = 0.0

    @property
    def halo(self) -> int:
        """In cells."""
        regional = 4 * radius(self.region / 2, _TRUNCATE) + 4 if self.region else 0
        return regional + (self.rounds + 1) * self.diffusion.sweeps

    def __call__(
        self,
        evidence: Planes,
        gates: Gates,
        confusion: NDArray | None = None,
        valid: NDArray | None = None,
    ) -> Planes:
        """`(K, rows, columns)` positive values that sum to 1 in each cell.

        `confusion[k, j]` is the mean evidence for class j where the truth is class k.
        """
        if self.region and confusion is not None:
            prevailing = self._prevailing(evidence if valid is None else evidence * valid)
            evidence = _reinterpreted(evidence, prevailing, confusion)
        gates = soften(gates, self.softness)
        belief = self.diffusion(evidence, gates)
        for _ in range(self.rounds):
            _weigh_by_prior(evidence.reshape(-1), belief.reshape(-1))
            belief = self.diffusion(normalise(belief), gates)
        return normalise(belief)

    def _prevailing(self, evidence: Planes) -> Planes:
        coarse = halve(evidence)
        present = coarse.sum(axis=0)
        belief = normalise(blur(coarse, self.region / 2, truncate=_TRUNCATE))
        _weigh_by_prior(coarse.reshape(-1), belief.reshape(-1))
        belief = blur(normalise(belief) * present, self.region / 2, truncate=_TRUNCATE)
        return enlarge(normalise(belief), Window.whole(evidence.shape))


@inline
def _as_prior(belief: np.float32) -> np.float32:
    """A belief sums up many cells, so it counts for four."""
    square = max(belief, f32(1e-3)) * max(belief, f32(1e-3))
    return square * square


@kernel
def _weigh_by_prior(evidence: NDArray, belief: NDArray) -> None:
    for i in range(belief.size):
        belief[i] = (evidence[i] + f32(_DOUBT)) * _as_prior(belief[i])


@kernel
def _reinterpreted(evidence: Planes, prevailing: Planes, confusion: NDArray) -> Planes:
    """Σ over j of evidence[j] × P(class | evidence for j), by Bayes; it replaces `prevailing`."""
    n_classes, height, width = evidence.shape
    priors = np.empty((n_classes, width), np.float32)
    ratios = np.empty_like(priors)
    total = np.empty(width, np.float32)
    for row in range(height):
        total[:] = 0
        for k in range(n_classes):
            for i in range(width):
                priors[k, i] = _as_prior(prevailing[k, row, i])
                total[i] += priors[k, i]
        for k in range(n_classes):
            for i in range(width):
                priors[k, i] = priors[k, i] / total[i] + f32(_EXCEPTION)
        for j in range(n_classes):
            _mix(priors, confusion[:, j], total)
            for i in range(width):
                ratios[j, i] = evidence[j, row, i] / total[i]
        for k in range(n_classes):
            _mix(ratios, confusion[k], total)
            for i in range(width):
                prevailing[k, row, i] = priors[k, i] * total[i]
    return prevailing


@inline
def _mix(lines: NDArray, weights: NDArray, out: NDArray) -> None:
    out[:] = _LEAST
    grouped = len(lines) // 4 * 4
    for k in range(0, grouped, 4):
        a, b, c, d = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        for i in range(out.size):
            near = out[i] + a * lines[k, i] + b * lines[k + 1, i]
            out[i] = near + c * lines[k + 2, i] + d * lines[k + 3, i]
    for k in range(grouped, len(lines)):
        weight = weights[k]
        for i in range(out.size):
            out[i] += weight * lines[k, i]


def normalise(planes: Planes) -> Planes:
    """Equation 25, in place."""
    _normalise(planes)
    return planes


@kernel
def _normalise(planes: Planes) -> None:
    total = np.empty(planes.shape[2], np.float32)
    for row in range(planes.shape[1]):
        total[:] = 0
        for k in range(len(planes)):
            line = planes[k, row]
            for i in range(total.size):
                total[i] += max(line[i], f32(_LEAST))
        for i in range(total.size):
            total[i] = f32(1) / total[i]
        for k in range(len(planes)):
            line = planes[k, row]
            for i in range(total.size):
                line[i] = max(line[i], f32(_LEAST)) * total[i]
