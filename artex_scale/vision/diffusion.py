"""Boundary-gated diffusion: filling-in (equations 10 to 12) and its use on probabilities (23)."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.jit import f32, inline, kernel
from artex_scale.core.stage import Planes
from artex_scale.core.window import round_up

_LINE = 16  # values in a cache line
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

    @classmethod
    def over(cls, length: float, openness: float = 1.0, *, reach: float = 3) -> "Diffusion":
        """The diffusion whose influence falls to 1/e in `length` cells, where nothing stops it,
        and ends at `reach` times that.
        """
        return cls(openness / max(length, 0.25) ** 2, openness, math.ceil(reach * length))

    def coarser(self) -> "Diffusion":
        """The same, on cells twice as wide."""
        return Diffusion(4 * self.decay, self.openness, (self.sweeps + 1) // 2)

    def __call__(self, sources: Planes, gates: Gates) -> Planes:
        """Diffuse each finite plane of `sources`, with no flux through the borders."""
        if not self.sweeps:
            return sources.copy()
        out, (height, width) = np.empty_like(sources), sources.shape[-2:]
        planes, results = (each.reshape(-1, height, width) for each in (sources, out))
        # Rings of the rows at work. Each is whole cache lines, with closed gates in the padding.
        depth, pitch = min(self.sweeps, height) + 2, round_up(width + 1, _LINE)
        shares = _aligned_zeros((depth, 5, pitch))
        state = _aligned_zeros((len(planes), 3, depth + 2, pitch))
        _relax(planes, *gates, np.float32(self.decay), self._momentum(), shares, state, results)
        return out

    def _momentum(self) -> NDArray[np.float32]:
        """Gegenbauer's weights. Chebyshev's (order 0) would leave speckle as the largest error."""
        slowest = 1 - _DAMPING * self.decay / (self.decay + 4 * self.openness)
        weights = [1.0]
        for k in range(1, self.sweeps):
            ratio = k * (k + 2 * _ORDER - 1) / (4 * (k + _ORDER) * (k + _ORDER - 1))
            weights.append(1 / (1 - slowest**2 * ratio * weights[-1]))
        return np.array(weights, np.float32)


def _aligned_zeros(shape: tuple[int, ...]) -> Planes:
    memory = np.zeros(math.prod(shape) + _LINE, np.float32)
    skip = -memory.ctypes.data // memory.itemsize % _LINE
    return memory[skip : skip - _LINE].reshape(shape)


@inline
def _share_out(east: Planes, south: Planes, row: int, decay: np.float32, shares: Planes) -> None:
    """The weights of the west, east, north and south neighbours and of the source, along a row."""
    height, width = east.shape
    left, right, up, down, own = shares[0], shares[1], shares[2], shares[3], shares[4]
    sideways, above, below = east[row], south[max(row - 1, 0)], south[row]
    has_above, has_below = f32(row > 0), f32(row < height - 1)
    left[0] = right[width - 1] = 0
    for i in range(width - 1):
        left[i + 1] = right[i] = sideways[i]
    for i in range(width):
        up[i], down[i] = has_above * above[i], has_below * below[i]
    for i in range(width):
        own[i] = f32(_DAMPING) / (decay + left[i] + right[i] + up[i] + down[i])
    for side in range(4):
        for i in range(width):
            shares[side, i] *= own[i]
    for i in range(width):
        own[i] *= decay


@inline
def _relax_row(
    row: int, shares: NDArray, weight: np.float32, now: NDArray, older: NDArray, fed: NDArray
) -> None:
    # Unsigned indices spare numba's test for wrap-around, which stops vectorisation.
    depth, line, one = len(shares), np.uint64(shares.shape[2]), np.uint64(1)
    middle = row % depth
    above, below = middle - 1 if middle else depth - 1, middle + 1 if middle + 1 < depth else 0
    up, start, down = (
        np.uint64(above + 1) * line,
        np.uint64(middle + 1) * line,
        np.uint64(below + 1) * line,
    )
    weights = shares[middle]
    for i in range(line):
        here = start + i
        value = fed[here] + f32(1 - _DAMPING) * now[here]
        value = value + weights[0, i] * now[here - one] + weights[1, i] * now[here + one]
        value = value + weights[2, i] * now[up + i] + weights[3, i] * now[down + i]
        older[here] += weight * (value - older[here])


@kernel
def _relax(
    sources: Planes,
    east: Planes,
    south: Planes,
    decay: np.float32,
    momentum: NDArray,
    shares: Planes,
    state: Planes,
    out: Planes,
) -> None:
    """All sweeps in one pass down the image, each a row behind the last, to stay in the cache."""
    (count, height, width), depth, sweeps = sources.shape, len(shares), momentum.size
    for front in range(height + sweeps):
        if front < height:
            _share_out(east, south, front, decay, shares[front % depth])
        for plane in range(count):
            rings = state[plane]
            if front < height:
                source, own, slot = (
                    sources[plane, front],
                    shares[front % depth, 4],
                    front % depth + 1,
                )
                first, second, feed = rings[0, slot], rings[1, slot], rings[2, slot]
                for i in range(width):
                    first[i] = second[i] = source[i]
                    feed[i] = own[i] * source[i]
            even, odd, fed = rings[0].ravel(), rings[1].ravel(), rings[2].ravel()
            for sweep in range(max(front - height, 0), min(front, sweeps)):
                if sweep % 2:
                    _relax_row(front - 1 - sweep, shares, momentum[sweep], odd, even, fed)
                else:
                    _relax_row(front - 1 - sweep, shares, momentum[sweep], even, odd, fed)
            if front >= sweeps:
                done, line = (
                    rings[sweeps % 2, (front - sweeps) % depth + 1],
                    out[plane, front - sweeps],
                )
                for i in range(width):
                    line[i] = done[i]
