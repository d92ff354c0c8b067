"""Probability diffusion (equations 23 to 25), and its feedback to the classifier's evidence."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from artex_scale.jit import f32, kernel
from artex_scale.stages import Planes
from artex_scale.vision.diffusion import Diffusion, Gates
from artex_scale.vision.edges import soften

_DOUBT = 1e-3  # no single cell rules a class out
_LEAST = 1e-20  # the solver can overshoot below 0


@dataclass(frozen=True)
class Context:
    """Diffuse the classes' probabilities, then for each of `rounds` use the result as the prior
    and diffuse again. A region then takes the class that explains all of it, and its boundary
    sharpens. `softness` above 1 lets more through the gates.
    """

    diffusion: Diffusion
    rounds: int = 0
    softness: float = 1.0

    @property
    def reach(self) -> int:
        """In cells."""
        return (self.rounds + 1) * self.diffusion.sweeps

    def __call__(self, evidence: Planes, gates: Gates) -> Planes:
        """`(K, rows, columns)` positive values that sum to 1 in each cell."""
        gates = soften(gates, self.softness)
        belief = self.diffusion(evidence, gates)
        for _ in range(self.rounds):
            _weigh_by_prior(evidence.reshape(-1), belief.reshape(-1))
            belief = self.diffusion(normalise(belief), gates)
        return normalise(belief)


@kernel
def _weigh_by_prior(evidence: NDArray, belief: NDArray) -> None:
    """The cube makes neighbours count for three cells' worth of evidence."""
    for i in range(belief.size):
        prior = max(belief[i], f32(1e-5))
        belief[i] = (evidence[i] + f32(_DOUBT)) * prior * prior * prior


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
                line[i] = max(line[i], f32(_LEAST))
                total[i] += line[i]
        for k in range(len(planes)):
            line = planes[k, row]
            for i in range(total.size):
                line[i] /= total[i]
