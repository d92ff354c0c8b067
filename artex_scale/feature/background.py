"""Brightness over hundreds of pixels, from a coarse grid that is anchored to the scene.

A slick is dark only against its own sea, and a picture that was stretched on its own has no fixed
scale at all. An overview samples each band's level every 16 pixels. Every 64 pixels stands a node,
whose neighbourhood is the square round it. What is worked out at the nodes is interpolated to
the cells between them. So the far part of a block is only sampled, and never filtered.
"""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.jit import f32, inline, kernel
from artex_scale.core.stage import Planes
from artex_scale.core.window import ALIGNMENT, Window
from artex_scale.feature.radiometry import RADIUS, Radiometry

SPACING = 16  # pixels between an overview's samples
NODE = ALIGNMENT  # pixels between nodes
STRIDE = NODE // SPACING  # the same, in samples

#: The dark, the typical and the bright background. A mean would be dragged down by a slick.
QUANTILES = {"low": 0.1, "median": 0.5, "high": 0.85}

_SAMPLE = slice(3, 13)  # the rows and columns of its square that a sample averages
_BUCKET = 128  # ranks that are counted together


@dataclass(frozen=True, eq=False)
class Overview:
    """The neighbourhoods of the nodes round a window, which starts `top` and `left` pixels from
    the first node. `levels` is `(B, rows, columns)`, and NaN where there is no data.
    """

    levels: NDArray[np.float32]
    top: int
    left: int
    radius: int = RADIUS
    #: Each band's level where a neighbourhood has no sample.
    typical: tuple[float, ...] = ()

    @classmethod
    def of(cls, radiometry: Radiometry, block: Planes, window: Window) -> "Overview":
        radius = radiometry.radius
        top, left = (edge // NODE * NODE - radius for edge in window[:2])
        bottom, right = ((edge - 1) // NODE * NODE + NODE + radius for edge in window[2:])
        wanted = Window(top, left, bottom, right).grown(SPACING)
        there = wanted.intersection(Window.whole(block.shape))
        used = list(radiometry.used)
        levels = np.full((len(used), *wanted.coarsened(SPACING).shape), np.nan, np.float32)
        samples = levels[:, *there.relative_to(wanted).coarsened(SPACING).slices]
        _sample(radiometry, block[:, *there.slices], samples)
        inner, typical = levels[:, 1:-1, 1:-1].copy(), ()
        if radiometry.ceilings and radiometry.amplitudes:
            # Land is no part of a sea's background, and nor is the shore beside it.
            bright = np.logical_or.reduce(
                levels > np.take(radiometry.ceilings, used)[:, None, None]
            )
            bright = bright[:-2] | bright[1:-1] | bright[2:]
            inner[:, bright[:, :-2] | bright[:, 1:-1] | bright[:, 2:]] = np.nan
            typical = tuple(np.log(np.take(radiometry.amplitudes, used)).tolist())
        return cls(inner, window.top % NODE, window.left % NODE, radius, typical)

    @property
    def side(self) -> int:
        """That of a neighbourhood, in samples."""
        return 2 * self.radius // SPACING

    @property
    def nodes(self) -> tuple[int, int]:
        """How many there are, down and across."""
        rows, columns = ((length - self.side) // STRIDE + 1 for length in self.levels.shape[1:])
        return rows, columns

    @cached_property
    def quantiles(self) -> NDArray[np.float32]:
        """`(3 × B, node rows, node columns)`: the `QUANTILES` of each neighbourhood."""
        shares = np.array(list(QUANTILES.values()))
        out = np.empty((len(self.levels), len(shares), *self.nodes), np.float32)
        out[:] = np.reshape(self.typical or 0.0, (-1, 1, 1, 1))
        for band, plane in enumerate(self.levels):
            values = plane.ravel()
            present = np.flatnonzero(values == values)
            order = present[np.argsort(values[present])]
            ranks = np.full(plane.shape, len(order), np.uint32)
            ranks.ravel()[order] = np.arange(len(order))
            _sliding_quantiles(ranks, values[order], shares, self.side, out[band])
        return out.swapaxes(0, 1).reshape(-1, *self.nodes)

    def samples(self, relative: float) -> NDArray[np.float32]:
        """`(n, B)` levels that have data, less that share of the bright background."""
        bright = self.quantiles[-len(self.levels) :].mean(axis=(1, 2))
        return self.levels[:, ~np.isnan(self.levels[0])].T - relative * bright

    def at_cells(self, nodes: Planes, shape: tuple[int, ...], cell: int) -> Planes:
        """Values at the nodes, interpolated to the window's grid of cells."""
        out = np.empty((len(nodes), *shape[-2:]), np.float32)
        _interpolate(nodes, self.top // cell, self.left // cell, NODE // cell, out)
        return out

    def covers(self, n_bands: int, shape: tuple[int, int]) -> bool:
        """Whether this is an overview of a window of that shape, as a file's might not be."""
        sides = (start + side for start, side in zip((self.top, self.left), shape, strict=True))
        needed = (-(-side // NODE) * NODE + 2 * self.radius for side in sides)
        is_sound = min(self.top, self.left, self.radius - RADIUS) >= 0
        is_sound &= len(self.typical) in (0, n_bands)
        return is_sound and self.levels.shape == (n_bands, *(side // SPACING for side in needed))


def _sample(radiometry: Radiometry, block: Planes, out: Planes) -> None:
    """Fill `out` with the mean level of the pixels with data in the middle of each square."""
    rows, width = out.shape[1], block.shape[2]
    sums = np.zeros((len(out) + 1, rows, out.shape[2] * SPACING), np.float32)
    level = np.empty((rows, width), np.float32)
    for offset in range(_SAMPLE.start, _SAMPLE.stop, 2):
        lines = block[:, offset::SPACING]
        totals = sums[:, : lines.shape[1], :width]
        totals[-1] += ~np.isnan(lines[0])
        for total, band in zip(totals, radiometry.used, strict=False):
            total += radiometry.level(lines, band, level[: lines.shape[1]])
    sums = reduce(np.add, (sums[..., i::SPACING] for i in range(_SAMPLE.start, _SAMPLE.stop)))
    np.divide(sums[:-1], sums[-1], out=out, where=sums[-1] > 0)


@kernel
def _sliding_quantiles(
    ranks: NDArray, ordered: NDArray, shares: NDArray, side: int, out: NDArray
) -> None:
    """Neighbours share most of their samples, so a tally of ranks slides along each row of nodes.

    Nodata has the rank after the last.
    """
    rows, columns = out.shape[1:]
    held = np.zeros(len(ordered) + _BUCKET, np.int32)
    counts = np.zeros(len(ordered) // _BUCKET + 1, np.int32)
    for row in range(rows):
        band, total = ranks[row * STRIDE : row * STRIDE + side], 0
        held[:], counts[:] = 0, 0
        for column in range(columns):
            left = column * STRIDE
            if column:
                total += _tally(band, left - STRIDE, left, -1, held, counts)
            total += _tally(
                band, left + side - STRIDE if column else 0, left + side, 1, held, counts
            )
            last, bucket, below = total - held[len(ordered)] - 1, 0, 0
            for q in range(len(shares) if last >= 0 else 0):
                wanted = int(np.rint(last * shares[q]))
                while below + counts[bucket] <= wanted:
                    below, bucket = below + counts[bucket], bucket + 1
                rank, passed = bucket * _BUCKET, below + held[bucket * _BUCKET]
                while passed <= wanted:
                    rank, passed = rank + 1, passed + held[rank + 1]
                out[q, row, column] = ordered[rank]


@inline
def _tally(band: NDArray, left: int, right: int, sign: int, held: NDArray, counts: NDArray) -> int:
    for column in range(np.uint64(left), np.uint64(right)):
        for row in range(len(band)):
            rank = band[row, column]
            held[rank] += sign
            counts[rank // np.uint32(_BUCKET)] += sign
    return sign * len(band) * (right - left)


@kernel
def _interpolate(nodes: Planes, top: int, left: int, spacing: int, out: Planes) -> None:
    shares = (np.arange(spacing).astype(np.float32) + f32(0.5)) / f32(spacing)
    lines = np.empty((nodes.shape[1], (nodes.shape[2] - 1) * spacing), np.float32)
    for k in range(len(nodes)):
        for row in range(len(lines)):
            for node in range(nodes.shape[2] - 1):
                first, step = nodes[k, row, node], nodes[k, row, node + 1] - nodes[k, row, node]
                for i in range(spacing):
                    lines[row, node * spacing + i] = first + shares[i] * step
        for row in range(out.shape[1]):
            node, share = (top + row) // spacing, shares[(top + row) % spacing]
            above, below, line = lines[node, left:], lines[node + 1, left:], out[k, row]
            for i in range(line.size):
                line[i] = above[i] + share * (below[i] - above[i])
