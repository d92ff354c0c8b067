"""Smooth fields that are solved at a few nodes, and interpolated inside the kernels."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.stage import Planes
from artex_scale.core.window import Shape, Window
from artex_scale.geo.geodesy import Pair

Fields = Callable[[NDArray, NDArray], Sequence[NDArray]]


class Lattice(NamedTuple):
    """Fields over a window. Row `i` of field `f` is `starts[cell[i], f] + part[i] * steps[...]`.

    The nodes are counted from the grid's origin, so no value depends on the window.
    """

    starts: NDArray[np.float64]
    steps: NDArray[np.float64]
    cell: NDArray[np.intp]
    part: NDArray[np.float64]

    @classmethod
    def over(cls, window: Window, fields: Fields, step: Shape) -> "Lattice":
        """`fields(rows, columns)` is called once, for nodes `step` rows and columns apart."""
        rows, cell, part = _nodes(window.top, window.bottom, step[0])
        cols, across, share = _nodes(window.left, window.right, step[1])
        nodes = np.stack(fields(*np.meshgrid(rows, cols, indexing="ij")), axis=1)
        starts = np.diff(nodes, axis=2).take(across, axis=2)
        starts *= share
        starts += nodes.take(across, axis=2)
        return cls(starts, np.diff(starts, axis=0), cell, part)

    def plane(self, field: int) -> Planes:
        """One field at every pixel, in single precision."""
        values = self.steps[:, field].astype(np.float32)[self.cell]
        values *= self.part.astype(np.float32)[:, None]
        values += self.starts[:, field].astype(np.float32)[self.cell]
        return values

    def outline(self) -> Pair:
        """The first two fields at every pixel along the window's edges."""
        starts, steps, part = self.starts[:, :2], self.steps[:, :2], self.part[:, None, None]
        ends = starts[self.cell[[0, -1]]] + part[[0, -1]] * steps[self.cell[[0, -1]]]
        sides = starts[..., [0, -1]][self.cell] + part * steps[..., [0, -1]][self.cell]
        first, second = np.hstack([*ends, *sides.T])
        return first, second


def around(rows: NDArray, cols: NDArray, border: int) -> Window:
    """The pixels up to `border` from some places, of which any that are not finite are ignored."""
    known = np.isfinite(rows) & np.isfinite(cols)
    if not known.all():
        rows, cols = rows[known], cols[known]
    if not rows.size:
        return Window(0, 0, 0, 0)
    top, left, bottom, right = np.floor([rows.min(), cols.min(), rows.max(), cols.max()])
    return Window(int(top), int(left), int(bottom) + 1, int(right) + 1).grown(border)


def _nodes(start: int, stop: int, step: int) -> tuple[NDArray, NDArray, NDArray]:
    """The nodes along one axis, the one before each pixel, and how far on the pixel lies."""
    nodes = np.arange(start // step, (stop - 1) // step + 2) * step
    cell, offset = np.divmod(np.arange(start, stop) - nodes[0], step)
    return nodes.astype(np.float64), cell, offset / step
