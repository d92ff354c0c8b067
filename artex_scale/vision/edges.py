"""Gates that close at steps in brightness, in any band."""

from collections.abc import Sequence

import numpy as np

from artex_scale.core.jit import f32, kernel
from artex_scale.core.stage import Planes
from artex_scale.vision.diffusion import Gates
from artex_scale.vision.filters import PAIR, coarse_shape, correlate

_AJAR = 1e-4  # only nodata shuts a gate
# From the centre of one 2 × 2 cell to the next: half a step, a whole one, and half a step.
_CENTRE_TO_CENTRE = np.array([0, 0.25, 0.5, 0.25], np.float32)


def squared_steps(levels: Planes, weights: Sequence[float]) -> Planes:
    """`(2, rows, columns)`: the weighted squared distance to the right and the lower neighbour."""
    steps = np.zeros((2, *levels.shape[1:]), np.float32)
    for band, weight in zip(levels, weights, strict=True):
        _add_squared_steps(band, np.float32(weight), steps[0], steps[1])
    return steps


@kernel
def _add_squared_steps(band: Planes, weight: np.float32, east: Planes, south: Planes) -> None:
    height, width = band.shape
    for row in range(height):
        here, below = band[row], band[min(row + 1, height - 1)]
        for i in range(width - 1):
            east[row, i] += weight * (here[i + 1] - here[i]) * (here[i + 1] - here[i])
        for i in range(width):
            south[row, i] += weight * (below[i] - here[i]) * (below[i] - here[i])


def resistances(steps: Planes, typical: float) -> Planes:
    """1 + (squared step / typical)², in place of the `squared_steps`."""
    _resistances(steps.reshape(-1), np.float32(1 / typical))
    return steps


def gates_of(resistances: Planes) -> Gates:
    """The permeabilities, in place."""
    return Gates(*np.reciprocal(resistances, out=resistances))


def coarse_gates(resistances: Planes) -> Gates:
    """Those of a grid half as fine. Resistances add along a path, so a thin edge stays closed."""
    coarse = np.empty(coarse_shape(resistances.shape, 2), np.float32)
    correlate(resistances[0], PAIR, _CENTRE_TO_CENTRE, step=2, out=coarse[0])
    correlate(resistances[1], _CENTRE_TO_CENTRE, PAIR, step=2, out=coarse[1])
    return gates_of(coarse)


def shut_out(gates: Gates, cells: np.ndarray) -> None:
    """Close every gate into and out of the cells that are true."""
    east, south = gates
    east[cells] = south[cells] = east[:, :-1][cells[:, 1:]] = south[:-1][cells[1:]] = 0


@kernel
def _resistances(steps: np.ndarray, per_typical: np.float32) -> None:
    for i in range(steps.size):
        relative = steps[i] * per_typical
        steps[i] = min(f32(1) + relative * relative, f32(1 / _AJAR))


def soften(gates: Gates, softness: float) -> Gates:
    """The gates that a typical step `softness` times as large would give."""
    if softness == 1:
        return gates
    squared = np.float32(softness**2)
    return Gates(*(squared * gate / ((squared - 1) * gate + 1) for gate in gates))


def every_other(gates: Gates) -> Gates:
    """The gates between every other cell along each axis: two of the given ones in series."""
    east, south = (np.pad(gate, (0, 1), "edge") for gate in gates)
    pairs = (east[:-1:2, :-1:2], east[:-1:2, 1::2]), (south[:-1:2, :-1:2], south[1::2, :-1:2])
    return Gates(*(2 * a * b / (a + b + np.float32(1e-20)) for a, b in pairs))
