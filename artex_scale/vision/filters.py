"""Separable filters with mirrored borders. Every linear filter in the package is made of these."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.jit import f32, inline, kernel
from artex_scale.core.stage import Planes

Taps = NDArray[np.float32]

#: The mean of two neighbours.
PAIR = np.array([0.5, 0.5], np.float32)

_GROUP = 6  # taps that are summed in registers between visits to memory
_ONE_FILTER = np.array([0, 1])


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
def _weighted_sums(source: NDArray, starts: NDArray, bank: Taps, out: NDArray, count: int) -> None:
    """out[f, i] = Σ bank[f, t] · source[starts[t] + i]. Loads are the limit, so filters pair up."""
    paired = len(bank) // 2 * 2 if bank.shape[1] % _GROUP == 0 else 0
    for f in range(0, paired, 2):
        for t in range(0, bank.shape[1], _GROUP):
            places, first, second = _six(starts, t), _six(bank[f], t), _six(bank[f + 1], t)
            one, other = out[f], out[f + 1]
            for i in range(np.uint64(count)):
                values = _gather(source, places, i)
                one[i] = _add_products(one[i] if t else f32(0), first, values)
                other[i] = _add_products(other[i] if t else f32(0), second, values)
    for f in range(paired, len(bank)):
        line, grouped = out[f], bank.shape[1] // _GROUP * _GROUP
        for t in range(0, grouped, _GROUP):
            places, taps = _six(starts, t), _six(bank[f], t)
            for i in range(np.uint64(count)):
                line[i] = _add_products(line[i] if t else f32(0), taps, _gather(source, places, i))
        for t in range(grouped, bank.shape[1], 2):
            a, b, wa, wb = starts[t], starts[t + 1], bank[f, t], bank[f, t + 1]
            for i in range(np.uint64(count)):
                line[i] = (line[i] if t else f32(0)) + wa * source[a + i] + wb * source[b + i]


@inline
def _six(values: NDArray, t: int) -> tuple:
    return values[t], values[t + 1], values[t + 2], values[t + 3], values[t + 4], values[t + 5]


@inline
def _gather(source: NDArray, places: tuple, i: int) -> tuple:
    """The places are unsigned, which spares the test for wrap-around that stops vectorisation."""
    a, b, c, d, e, f = places
    return source[a + i], source[b + i], source[c + i], source[d + i], source[e + i], source[f + i]


@inline
def _add_products(total: np.float32, w: tuple, x: tuple) -> np.float32:
    return total + w[0] * x[0] + w[1] * x[1] + w[2] * x[2] + w[3] * x[3] + w[4] * x[4] + w[5] * x[5]


@inline
def _padded(bank: Taps) -> Taps:
    """With zeros up to a whole group, or up to a last two taps."""
    count = bank.shape[1]
    unit = 2 if count % _GROUP <= 2 else _GROUP
    padded = np.zeros((len(bank), -(-count // unit) * unit), np.float32)
    for f in range(len(bank)):
        for t in range(count):
            padded[f, t] = bank[f, t]
    return padded


@inline
def _deal(line: NDArray, step: int, phases: NDArray) -> None:
    """Striding along a row does not vectorise, so the row is dealt into `step` phases."""
    length = np.uint64(line.size // step)
    if step == 2:
        for i in range(length):
            phases[i], phases[length + i] = line[2 * i], line[2 * i + 1]
    elif step == 4:
        third, fourth = length + length, length + length + length
        for i in range(length):
            phases[i], phases[length + i] = line[4 * i], line[4 * i + 1]
            phases[third + i], phases[fourth + i] = line[4 * i + 2], line[4 * i + 3]
    elif step > 1:
        for i in range(line.size):
            phases[i % step * (line.size // step) + i // step] = line[i]


@kernel
def _correlate(
    image: Planes, down: Taps, along: Taps, bounds: NDArray, step: int, top: int, out: Planes
) -> None:
    """`out` is `(rows, filters, columns)`."""
    height, width = image.shape
    above, before = (down.shape[1] - step) // 2, (along.shape[1] - step) // 2
    down_taps, along_taps = _padded(down), _padded(along)
    phase_length = out.shape[2] + along.shape[1] // step + 1
    # Each line has room for its mirrored ends, and `insides[d, :width]` is the rest of it.
    length = phase_length * step
    memory, phases = np.empty(len(down) * length + before, np.float32), np.empty(length, np.float32)
    lines = memory[: len(down) * length].reshape(len(down), length)
    insides, pixels = memory[before:].reshape(len(down), length), image.ravel()
    rows = np.empty(down_taps.shape[1], np.uint64)
    columns = np.zeros(along_taps.shape[1], np.uint64)
    for t in range(along.shape[1]):
        columns[t] = t % step * phase_length + t // step
    for row in range(len(out)):
        for t in range(rows.size):
            rows[t] = mirror((top + row) * step - above + min(t, down.shape[1] - 1), height) * width
        _weighted_sums(pixels, rows, down_taps, insides, width)
        for d in range(len(down)):
            line, inside = lines[d], insides[d]
            for i in range(before):
                line[i] = inside[mirror(i - before, width)]
            for i in range(before + width, length):
                line[i] = inside[mirror(i - before, width)]
            _deal(line, step, phases)
            taps, results = along_taps[bounds[d] : bounds[d + 1]], out[row, bounds[d] :]
            _weighted_sums(phases if step > 1 else line, columns, taps, results, out.shape[2])


def coarse_shape(shape: tuple[int, ...], step: int) -> tuple[int, ...]:
    return (*shape[:-2], -(-shape[-2] // step), -(-shape[-1] // step))


def correlate(
    image: Planes,
    down: Taps,
    along: Taps,
    *,
    step: int = 1,
    top: int = 0,
    out: Planes | None = None,
) -> Planes:
    """Filter finite planes down their columns, then along their rows.

    One value is kept for each cell of `step` × `step` pixels, at the cell's centre. So the taps
    are odd in number for an odd step, and even for an even one. `out` may hold just some rows of
    cells, from `top` on.
    """
    if out is None:
        out = np.empty(coarse_shape(image.shape, step), np.float32)
    for plane in np.ndindex(image.shape[:-2]):
        rows = out[plane].reshape(out.shape[-2], 1, out.shape[-1])
        _correlate(image[plane], down[None], along[None], _ONE_FILTER, step, top, rows)
    return out


def correlate_bank(
    image: Planes, down: Taps, along: Taps, bounds: NDArray, *, step: int, rows: range
) -> Planes:
    """`correlate` one plane with several filters, for `(rows, filters, columns)` of its cells.

    The filters `along[bounds[d] : bounds[d + 1]]` share the pass down the columns with `down[d]`.
    """
    out = np.empty((len(rows), len(along), -(-image.shape[1] // step)), np.float32)
    _correlate(image, down, along, bounds, step, rows.start, out)
    return out


def restore_weight(blurred: Planes, lost: Planes) -> None:
    """Make up, in place, for the share of each mean's weight that fell on nodata."""
    for plane in np.ndindex(blurred.shape[:-2]):
        _restore_weight(blurred[plane].ravel(), lost.ravel())


@kernel
def _restore_weight(blurred: NDArray, lost: NDArray) -> None:
    for i in range(blurred.size):
        blurred[i] /= max(f32(1.0) - lost[i], f32(1e-4))


def add_scaled(plane: Planes, weight: float, total: Planes) -> None:
    """Add `weight` × `plane` to `total`, with no array in between."""
    _add_scaled(plane.reshape(-1), np.float32(weight), total.reshape(-1))


@kernel
def _add_scaled(values: NDArray, weight: np.float32, total: NDArray) -> None:
    for i in range(total.size):
        total[i] += weight * values[i]


def split_nodata(bands: Planes) -> tuple[Planes, Planes | None]:
    """The bands with 0 for nodata, and a plane that is 1 there, or None if there is none."""
    missing = np.isnan(bands).any(axis=0)
    if not missing.any():
        return np.ascontiguousarray(bands), None
    return np.where(missing, np.float32(0), bands), np.asarray(missing, np.float32)


def without_nodata(planes: Planes, missing: Planes | None) -> Planes:
    """Set finite planes to 0 at nodata, in place, as `smooth` wants them."""
    if missing is not None:
        planes *= 1 - missing
    return planes


def weighed(planes: Planes, missing: Planes | None) -> Planes:
    """Each cell times its share of data, as `smooth` wants it."""
    return planes if missing is None else planes * (1 - missing)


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
        restore_weight(out, correlate(missing, taps, taps, step=step))
    return out


def blur(
    image: Planes,
    sigma: float,
    *,
    missing: Planes | None = None,
    step: int = 1,
    truncate: float = 3.0,
) -> Planes:
    """`smooth` with a Gaussian; it reaches `radius(sigma, truncate)` pixels."""
    taps = gaussian(sigma, step=step, truncate=truncate)
    return smooth(image, taps, missing=missing, step=step)
