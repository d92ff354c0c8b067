"""The features of a series: each band's level at each step of the season, and its peak.

Fields are small, so cells are 2 × 2 pixels. All dates together show the fields' edges far better
than any one does, and each step's level is averaged within those.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.jit import f32, kernel
from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.feature.base import FeatureBlock, Plane, Role, cells_around
from artex_scale.feature.radiometry import Radiometry
from artex_scale.vision.diffusion import Diffusion, Gates
from artex_scale.vision.edges import gates_of, resistances, shut_out, squared_steps
from artex_scale.vision.filters import coarse_shape
from artex_scale.vision.resampling import halve

_WIDTH = 0.6  # of a cell, as a σ in pixels
_STEEPNESS = 6  # of a field's gates: over many planes, speckle's steps vary little


@dataclass(frozen=True)
class SeriesFeatures:
    """A block holds all the bands of each of the radiometry's `steps` in turn."""

    radiometry: Radiometry

    cell: ClassVar[int] = 2

    @property
    def halo(self) -> int:
        return self.cell * (self._filling.sweeps + 1)

    @property
    def _filling(self) -> Diffusion:
        return Diffusion.over(self.radiometry.filling / self.cell, reach=2)

    @property
    def bytes_per_pixel(self) -> int:
        return (
            4 * (len(self.radiometry.bands) + len(self.radiometry.layers))
            + 2 * len(self.planes)
            + 24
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
        levels = self._levels(block, Window.whole(block.shape))
        return squared_steps(levels, [1.0] * len(levels))

    def __call__(self, block: Planes, window: Window) -> FeatureBlock:
        near = cells_around(window, self.halo, block.shape) if self.radiometry.filling else window
        levels, cells = self._levels(block, near), window.relative_to(near).coarsened(2).slices
        steps, typical = squared_steps(levels, [1.0] * len(levels)), self.radiometry.typical_step
        ratios = np.minimum(steps / np.float32(typical), 100)
        fields = Gates(*1 / (1 + reduce(np.multiply, [ratios] * _STEEPNESS)))
        gates, valid = gates_of(resistances(steps, typical)), None
        if (nodata := np.isnan(block[0][near.slices])).any():
            valid = halve(nodata.astype(np.float32)) < 1
            shut_out(gates, ~valid)
            shut_out(fields, ~valid)
        levels = self._filling(levels, fields)[:, *cells]
        peaks = levels.reshape(len(self.radiometry.steps), -1, *levels.shape[1:]).max(axis=0)
        gates = Gates(*(gate[cells].copy() for gate in gates))
        return FeatureBlock(
            np.vstack([levels, peaks]), gates, None if valid is None else valid[cells]
        )

    def _levels(self, block: Planes, window: Window) -> Planes:
        cells = np.empty((len(block), *coarse_shape(window.shape, self.cell)), np.float32)
        _cell_means(block, *window, cells)
        levels = np.empty((len(self.radiometry.bands), *cells.shape[1:]), np.float32)
        for band, out in enumerate(levels):
            self.radiometry.level(cells, band, out)
        return levels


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
