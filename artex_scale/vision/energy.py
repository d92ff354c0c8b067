"""Texture as the local energy of quadrature Gabor pairs, at the paper's four orientations."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.jit import f32, fast_log, inline, kernel
from artex_scale.core.stage import Planes
from artex_scale.vision.filters import Taps, coarse_shape, correlate_bank, gaussian
from artex_scale.vision.paper import FREQUENCY

_LEAST_ENERGY = 0.002  # far below speckle; it keeps the logarithm of a flat area finite
_BOUNDS = np.array([0, 2, 4, 5, 6, 8])
_STRIP = 1 << 14  # cells whose responses stay in the cache


@cache
def _quadrature(sigma: float, frequency: float, step: int) -> tuple[Taps, Taps]:
    """An even and an odd filter, neither of which responds to a flat image."""
    envelope = gaussian(sigma, step=step)
    phase = frequency / sigma * (np.arange(len(envelope)) - (len(envelope) - 1) / 2)
    even = envelope * (np.cos(phase) - envelope @ np.cos(phase))
    return even.astype(np.float32), (envelope * np.sin(phase)).astype(np.float32)


def oriented_energy(image: Planes, sigma: float, *, step: int) -> Planes:
    """`(4, rows, columns)` magnitudes, one for each `step`; it reaches `radius(sigma)`."""
    envelope = gaussian(sigma, step=step)
    even, odd = _quadrature(sigma, FREQUENCY, step)
    even_45, odd_45 = _quadrature(sigma, FREQUENCY * math.sqrt(0.5), step)
    down = np.array([even_45, odd_45, even, odd, envelope])
    along = np.array([even_45, odd_45, even_45, odd_45, envelope, envelope, even, odd])
    out = np.empty((4, *coarse_shape(image.shape, step)), np.float32)
    height = max(_STRIP // out.shape[2], 1)
    for top in range(0, out.shape[1], height):
        rows = range(top, min(top + height, out.shape[1]))
        _magnitudes(correlate_bank(image, down, along, _BOUNDS, step=step, rows=rows), top, out)
    return out


@kernel
def _magnitudes(responses: Planes, top: int, out: Planes) -> None:
    """The diagonals follow from cos(x ± y) and sin(x ± y)."""
    for row in range(len(responses)):
        r = responses[row]
        k0, k1, k2, k3 = out[0, top + row], out[1, top + row], out[2, top + row], out[3, top + row]
        for i in range(k0.size):
            k0[i] = _modulus(r[6, i], r[7, i])
        for i in range(k0.size):
            k2[i] = _modulus(r[4, i], r[5, i])
        for i in range(k0.size):
            k1[i] = _modulus(r[0, i] - r[3, i], r[1, i] + r[2, i])
        for i in range(k0.size):
            k3[i] = _modulus(r[0, i] + r[3, i], r[1, i] - r[2, i])


@inline
def _modulus(real: np.float32, imaginary: np.float32) -> float:
    return math.sqrt(real * real + imaginary * imaginary)


def take_logarithm(energies: Planes) -> Planes:
    """In place. A logarithm makes the spread of every texture's energy much the same."""
    _logarithm(energies.reshape(-1))
    return energies


@kernel
def _logarithm(values: NDArray) -> None:
    for i in range(values.size):
        values[i] = fast_log(values[i] + f32(_LEAST_ENERGY))


def invariants(oriented: Planes) -> Planes:
    """What stays the same as a texture turns: the size of its first three circular harmonics."""
    out = np.empty((3, *oriented.shape[1:]), np.float32)
    _harmonics(*oriented.reshape(4, -1), *out.reshape(3, -1))
    return out


@kernel
def _harmonics(
    k0: NDArray,
    k1: NDArray,
    k2: NDArray,
    k3: NDArray,
    energy: NDArray,
    grain: NDArray,
    weave: NDArray,
) -> None:
    for i in range(k0.size):
        energy[i] = f32(0.25) * (k0[i] + k1[i] + k2[i] + k3[i])
    for i in range(k0.size):
        upright, slanted = k0[i] - k2[i], k1[i] - k3[i]
        grain[i] = math.sqrt(upright * upright + slanted * slanted)
    for i in range(k0.size):
        weave[i] = abs(k0[i] + k2[i] - k1[i] - k3[i])
