"""Boundary-gated diffusion: filling-in (equations 10 to 12) and its use on probabilities (23)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from artex_scale.jit import f32, inline, kernel
from artex_scale.stages import Planes

_ORDER = 1.5
_DAMPING = 0.9  # a full step would leave a chequerboard oscillating


class Gates(NamedTuple):
    """Each pixel's permeability to its right and lower neighbours, from 0 to `Diffusion.openness`.

    It is 0 into and out of nodata. The last column of `east` and row of `south` are ignored.
    """

    east: Planes
    south: Planes


@dataclass(frozen=True)
class Diffusion:
    """The equilibrium of equation 12, times λ so that a flat input stays as it is.

    Jacobi's iteration with momentum gets there in about the square root of the plain iteration's
    steps. Their number is fixed, so a pixel depends on nothing over `sweeps` away.
    """

    decay: float  # λ
    openness: float  # δ, the permeability where there is no boundary
    sweeps: int

    def __call__(self, sources: Planes, gates: Gates) -> Planes:
        """Diffuse each finite plane of `sources`, with no flux through the borders."""
        shares = _shares(gates.east, gates.south, np.float32(self.decay))
        weights = self._momentum()
        height, width = sources.shape[-2:]
        state = np.zeros((2, height + 2, width + 2), np.float32)
        out = np.empty_like(sources)
        for plane in np.ndindex(sources.shape[:-2]):
            state[:, 1:-1, 1:-1] = sources[plane]
            _relax(sources[plane], shares, weights, state)
            out[plane] = state[self.sweeps % 2, 1:-1, 1:-1]
        return out

    def _momentum(self) -> NDArray[np.float32]:
        """Gegenbauer's weights. Chebyshev's (order 0) would leave speckle as the largest error."""
        slowest = 1 - _DAMPING * self.decay / (self.decay + 4 * self.openness)
        weights = [1.0]
        for k in range(1, self.sweeps):
            ratio = k * (k + 2 * _ORDER - 1) / (4 * (k + _ORDER) * (k + _ORDER - 1))
            weights.append(1 / (1 - slowest**2 * ratio * weights[-1]))
        return np.array(weights, np.float32)


@kernel
def _shares(east: Planes, south: Planes, decay: np.float32) -> Planes:
    """For each row, the weights of a pixel's west, east, north and south neighbours and source."""
    height, width = east.shape
    shares = np.empty((height, 5, width), np.float32)
    sideways, closed = np.zeros(width + 1, np.float32), np.zeros(width, np.float32)
    for row in range(height):
        for i in range(width - 1):
            sideways[i + 1] = east[row, i]
        up = south[row - 1] if row > 0 else closed
        down = south[row] if row < height - 1 else closed
        scale = shares[row, 4]
        for i in range(width):
            scale[i] = f32(1.0) / (decay + sideways[i] + sideways[i + 1] + up[i] + down[i])
        for side, gate in enumerate((sideways[:-1], sideways[1:], up, down)):
            share = shares[row, side]
            for i in range(width):
                share[i] = gate[i] * scale[i]
        for i in range(width):
            scale[i] *= decay
    return shares


@inline
def _relax_row(
    source: NDArray, share: Planes, weight: np.float32, now: Planes, row: int, older: NDArray
) -> None:
    up, level, down = now[row], now[row + 1], now[row + 2]
    for i in range(source.size):
        sideways = share[0, i] * level[i] + share[1, i] * level[i + 2] + share[4, i] * source[i]
        mean = sideways + share[2, i] * up[i + 1] + share[3, i] * down[i + 1]
        damped = level[i + 1] + f32(_DAMPING) * (mean - level[i + 1])
        older[i + 1] += weight * (damped - older[i + 1])


@kernel
def _relax(source: Planes, shares: Planes, weights: NDArray, state: Planes) -> None:
    """All sweeps in one pass down the image, each a row behind the last, to stay in the cache."""
    height, sweeps = source.shape[0], weights.size
    for front in range(height + sweeps - 1):
        for sweep in range(max(front - height + 1, 0), min(front + 1, sweeps)):
            row = front - sweep
            now, older = state[sweep % 2], state[1 - sweep % 2, row + 1]
            _relax_row(source[row], shares[row], weights[sweep], now, row, older)
