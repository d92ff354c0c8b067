"""Value layers, such as height or the incidence angle, as further planes of any features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.feature.base import FeatureBlock, Features, Plane, Role
from artex_scale.feature.radiometry import INCIDENCE
from artex_scale.vision.filters import smooth
from artex_scale.vision.paper import split_nodata


@dataclass(frozen=True)
class WithLayers:
    """The planes of `features`, then each cell's mean of the last planes of a block."""

    features: Features
    layers: tuple[str, ...]

    @property
    def cell(self) -> int:
        return self.features.cell

    @property
    def halo(self) -> int:
        return self.features.halo

    @property
    def bytes_per_pixel(self) -> int:
        return self.features.bytes_per_pixel + 8 * len(self.layers)

    @cached_property
    def planes(self) -> tuple[Plane, ...]:
        roles = (Role.INCIDENCE if name == INCIDENCE else Role.LAYER for name in self.layers)
        return (*self.features.planes, *map(Plane, self.layers, roles))

    def __call__(self, block: Planes, window: Window) -> FeatureBlock:
        found = self.features(block, window)
        values, missing = split_nodata(block[-len(self.layers) :, *window.slices])
        box = np.full(self.cell, 1 / self.cell, np.float32)
        cells = smooth(values, box, missing=missing, step=self.cell)
        return found._replace(values=np.concatenate([found.values, cells]))
