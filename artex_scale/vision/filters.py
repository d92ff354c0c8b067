"""Separable filters with mirrored borders. Every linear filter in the package is made of these."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from artex_scale.jit import f32, inline, kernel
from artex_scale.stages import Planes

Taps = NDArray[np.float32]

_GROUP = 4  # taps are applied this many at a time, or twice as many


def radius(sigma: float, truncate: float = 3.0) -> int:
    """How far a Gaussian filter reaches, in pixels of its input."""
    return math.ceil(truncate * sigma)


@cache
def gaussian(sigma: float, *, step: int = 1, truncate: float = 3.0) -> Taps:
    """Taps that sum to one, centred on a cell of `step` pixels."""
    count = 2 * radius(sigma, truncate) + step % 2
    taps = np.exp(-0.5 * ((np.arange(count) - (count - 1) / 2) / sigma) ** 2)
    return (taps / taps.sum()).astype(np.float32)


@inline
def mirror(index: int, length: int) -> int:
    """Where an index lands when the edge pixel is repeated: d c b a | a b c d."""
    if 0 <= index < length:
        return index
    index %= 2 * length
    return index if index < length else 2 * length - 1 - index


@inline
def _weighted_sum(source: NDArray, starts: NDArray, taps: Taps, out: NDArray) -> None:
    """out[i] = Σ taps[t] · source[starts[t] + i], for unsigned starts, so that it vectorises."""
    count = np.uint64(out.size)
    for i in range(count):
        out[i] = 0
    t = 0
    while t + 2 * _GROUP <= taps.size:
        a, b, c, d = starts[t], starts[t + 1], starts[t + 2], starts[t + 3]
        e, f, g, h = starts[t + 4], starts[t + 5], starts[t + 6], starts[t + 7]
        wa, wb, wc, wd = taps[t], taps[t + 1], taps[t + 2], taps[t + 3]
        we, wf, wg, wh = taps[t + 4], taps[t + 5], taps[t + 6], taps[t + 7]
        for i in range(count):
            near = out[i] + wa * source[a + i] + wb * source[b + i] + wc * source[c + i]
            far = wd * source[d + i] + we * source[e + i] + wf * source[f + i]
            out[i] = near + wg * source[g + i] + (far + wh * source[h + i])
        t += 2 * _GROUP
    if t < taps.size:
        a, b, c, d = starts[t], starts[t + 1], starts[t + 2], starts[t + 3]
        wa, wb, wc, wd = taps[t], taps[t + 1], taps[t + 2], taps[t + 3]
        for i in range(count):
            near = out[i] + wa * source[a + i] + wb * source[b + i]
            out[i] = near + wc * source[c + i] + wd * source[d + i]


@inline
def _padded(taps: Taps) -> Taps:
    padded = np.zeros(-(-taps.size // _GROUP) * _GROUP, np.float32)
    for t in range(taps.size):
        padded[t] = taps[t]
    return padded


@kernel
def _correlate(image: Planes, down: Taps, along: Taps, step: int, out: Planes) -> None:
    height, width = image.shape
    above, before = (down.size - step) // 2, (along.size - step) // 2
    down_taps, along_taps = _padded(down), _padded(along)
    # Striding along a row does not vectorise, so the row is dealt into `step` phases first.
    phase_length = out.shape[1] + along.size // step + 1
    line = np.empty(phase_length * step + before, np.float32)
    phases = np.empty(phase_length * step, np.float32) if step > 1 else line
    rows, columns = np.empty(down_taps.size, np.uint64), np.zeros(along_taps.size, np.uint64)
    for t in range(along.size):
        columns[t] = t % step * phase_length + t // step
    pixels, inside = image.ravel(), line[before : before + width]
    for row in range(out.shape[0]):
        for t in range(rows.size):
            rows[t] = mirror(row * step - above + min(t, down.size - 1), height) * width
        _weighted_sum(pixels, rows, down_taps, inside)
        for i in range(before):
            line[i] = inside[mirror(i - before, width)]
        for i in range(before + width, line.size):
            line[i] = inside[mirror(i - before, width)]
        if step == 2:
            odd = phases[phase_length:]
            for i in range(phase_length):
                phases[i], odd[i] = line[2 * i], line[2 * i + 1]
        elif step > 2:
            for phase in range(step):
                for i in range(phase_length):
                    phases[phase * phase_length + i] = line[i * step + phase]
        _weighted_sum(phases, columns, along_taps, out[row])


def coarse_shape(shape: tuple[int, ...], step: int) -> tuple[int, ...]:
    return (*shape[:-2], -(-shape[-2] // step), -(-shape[-1] // step))


def correlate(
    image: Planes, down: Taps, along: Taps, *, step: int = 1, out: Planes | None = None
) -> Planes:
    """Filter finite planes down their columns, then along their rows.

    One value is kept for each cell of `step` × `step` pixels, at the cell's centre. So the taps
    are odd in number for an odd step, and even for an even one.
    """
    if out is None:
        out = np.empty(coarse_shape(image.shape, step), np.float32)
    for plane in np.ndindex(image.shape[:-2]):
        _correlate(image[plane], down, along, step, out[plane])
    return out


@kernel
def _restore_weight(blurred: NDArray, lost: NDArray) -> None:
    for i in range(blurred.size):
        blurred[i] /= max(f32(1.0) - lost[i], f32(1e-4))


def smooth(
    image: Planes,
    taps: Taps,
    *,
    missing: Planes | None = None,
    step: int = 1,
    out: Planes | None = None,
) -> Planes:
    """A weighted mean of the pixels that have data.

    `missing` is each pixel's share of nodata, and the image must already be scaled by the rest:
    0 where all is missing. Beyond the taps' reach of nodata, the bits equal those of a plain blur.
    """
    out = correlate(image, taps, taps, step=step, out=out)
    if missing is not None:
        lost = correlate(missing, taps, taps, step=step).ravel()
        for plane in np.ndindex(out.shape[:-2]):
            _restore_weight(out[plane].ravel(), lost)
    return out


def blur(
    image: Planes,
    sigma: float,
    *,
    missing: Planes | None = None,
    step: int = 1,
    truncate: float = 3.0,
    out: Planes | None = None,
) -> Planes:
    """`smooth` with a Gaussian; it reaches `radius(sigma, truncate)` pixels."""
    taps = gaussian(sigma, step=step, truncate=truncate)
    return smooth(image, taps, missing=missing, step=step, out=out)
