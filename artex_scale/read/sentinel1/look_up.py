"""The coarse look-up tables of the annotation, interpolated over a window."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.window import Window


class Rows(NamedTuple):
    """A table over a window. Row `i` is `starts[cell[i]] + part[i] * steps[cell[i]]`."""

    starts: NDArray[np.float32]
    steps: NDArray[np.float32]
    cell: NDArray[np.intp]
    part: NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class LookUpTable:
    """Values along some lines of the image. Each line may have columns of its own."""

    lines: NDArray
    columns: tuple[NDArray, ...]
    values: tuple[NDArray, ...]

    @classmethod
    def of(cls, vectors: Iterable[tuple[float, NDArray, NDArray]]) -> "LookUpTable":
        by_line = {round(line): rest for line, *rest in vectors}
        lines = sorted(by_line)
        columns, values = zip(*(by_line[line] for line in lines), strict=True)
        return cls(np.array(lines), columns, values)

    def over(self, window: Window) -> Rows:
        """Bilinear between the lines and columns, and level beyond them."""
        rows, cols = np.arange(window.top, window.bottom), np.arange(window.left, window.right)
        cell, part = np.divmod(np.interp(rows, self.lines, np.arange(len(self.lines))), 1)
        first, last = int(cell[0]), len(self.lines) - 1
        needed = np.minimum(np.arange(first, int(cell[-1]) + 2), last)
        across = np.array([np.interp(cols, self.columns[i], self.values[i]) for i in needed], "f4")
        return Rows(
            across, np.diff(across, axis=0), cell.astype(np.intp) - first, part.astype("f4")
        )

    def typical(self) -> float:
        """The median of the positive values, or 0 if there are none."""
        values = np.concatenate(self.values)
        return float(np.median(values[values > 0])) if values.max() > 0 else 0.0


@dataclass(frozen=True, eq=False)
class AzimuthBlock:
    """How the noise of part of one subswath rises and falls with each burst."""

    extent: Window
    lines: NDArray
    gains: NDArray


def azimuth_gains(blocks: Iterable[AzimuthBlock], window: Window) -> tuple[NDArray, NDArray]:
    """Where the blocks lie in the window, and each one's gain on every row of it."""
    near = [block for block in blocks if block.extent.intersection(window).size]
    extents = [block.extent.intersection(window).relative_to(window) for block in near]
    rows = np.arange(window.top, window.bottom)
    gains = [np.interp(rows, block.lines, block.gains) for block in near]
    return np.array(extents, np.intp).reshape(-1, 4), np.array(gains, "f4").reshape(-1, len(rows))
