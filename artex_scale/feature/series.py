"""The features of a series: each band's level at each step of the season, and its peak.

Many dates leave little speckle, and fields are small, so cells are 2 × 2 pixels and not blurred.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.jit import f32, kernel
from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.feature.base import FeatureBlock, Plane, Role
from artex_scale.feature.radiometry import Radiometry
from artex_scale.vision.edges import gates_of, resistances, shut_out, squared_steps
from artex_scale.vision.filters import coarse_shape
from artex_scale.vision.resampling import halve

_WIDTH = 0.6  # of a cell, as a σ in pixels


@dataclass(frozen=True)
class SeriesFeatures:
    """A block holds all the bands of each of the radiometry's `steps` in turn."""

    radiometry: Radiometry

    cell: ClassVar[int] = 2
    halo: ClassVar[int] = 2

    @property
    def bytes_per_pixel(self) -> int:
        return (
            4 * (len(self.radiometry.bands) + len(self.radiometry.layers)) + len(self.planes) + 24
        )

    @cached_property
    def planes(self) -> tuple[Plane, ...]:
        names = self.radiometry.bands
        levels = [Plane(name, Role.FILLED, _WIDTH, band) for band, name in enumerate(names)]
        first = enumerate(names[: len(names) // len(self.radiometry.steps)])
        peaks = [
            Plane(f"{n.rpartition('_')[0]}_peak", Role.PEAK, _WIDTH, band) for band, n in first
        ]
        return (*levels, *peaks)

    def squared_steps(self, block: Planes) -> Planes:
        """The squared steps between cells, as `resistances` wants them."""
        return self._steps(self._values(block, Window.whole(block.shape)))

    def __call__(self, block: Planes, window: Window) -> FeatureBlock:
        values = self._values(block, window)
        gates = gates_of(resistances(self._steps(values), self.radiometry.typical_step))
        nodata = np.isnan(block[0][window.slices])
        if not nodata.any():
            return FeatureBlock(values, gates)
        valid = halve(nodata.astype(np.float32)) < 1
        shut_out(gates, ~valid)
        return FeatureBlock(values, gates, valid)

    def _steps(self, values: Planes) -> Planes:
        count = len(self.radiometry.bands)
        return squared_steps(values[:count], [1.0] * count)

    def _values(self, block: Planes, window: Window) -> Planes:
        count, shape = len(self.radiometry.bands), coarse_shape(window.shape, self.cell)
        cells = np.empty((len(block), *shape), np.float32)
        _cell_means(block, *window, cells)
        values = np.empty((len(self.planes), *shape), np.float32)
        for band in range(count):
            self.radiometry.level(cells, band, values[band])
        by_step = values[:count].reshape(len(self.radiometry.steps), -1, *shape)
        by_step.max(axis=0, out=values[count:])
        return values


@kernel
def _cell_means(block: Planes, top: int, left: int, bottom: int, right: int, out: NDArray) -> None:
    """The mean of the pixels with data in each 2 × 2 cell of a window, or NaN if there are none."""
    width = right - left
    sums, counts = np.zeros(width + 1, np.float32), np.zeros(width + 1, np.float32)
    for plane in range(len(block)):
        for row in range(out.shape[1]):
            upper = block[plane, top + 2 * row, left:right]
            lower = block[plane, min(top + 2 * row + 1, bottom - 1), left:right]
            for i in range(width):
                a, b = upper[i], lower[i]
                sums[i] = (a if a == a else f32(0)) + (b if b == b else f32(0))
                counts[i] = f32(a == a) + f32(b == b)
            means = out[plane, row]
            for i in range(means.size):
                means[i] = (sums[2 * i] + sums[2 * i + 1]) / (counts[2 * i] + counts[2 * i + 1])
