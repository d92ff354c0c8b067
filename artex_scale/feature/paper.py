"""The paper preset's features."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.feature.base import FeatureBlock, Plane, Role
from artex_scale.vision.paper import ORIENTATIONS, FrontEnd


@dataclass(frozen=True)
class PaperFeatures:
    """ARTEX's front end, on every band and at every pixel."""

    front_end: FrontEnd
    bands: tuple[str, ...]

    cell: ClassVar[int] = 1

    @property
    def halo(self) -> int:
        return self.front_end.halo

    @property
    def bytes_per_pixel(self) -> int:
        return 6 * len(self.bands) + 5 * len(self.planes) + 48

    @cached_property
    def planes(self) -> tuple[Plane, ...]:
        planes = []
        for band, name in enumerate(self.bands):
            planes += [
                Plane(f"{name}_sigma{scale}_k{k}", Role.CONTRAST, 1.0, band, scale)
                for scale in self.front_end.scales
                for k in range(ORIENTATIONS)
            ]
            if self.front_end.brightness:
                planes.append(Plane(f"{name}_brightness", Role.FILLED, 1.0, band))
        return tuple(planes)

    def __call__(self, block: Planes, window: Window) -> FeatureBlock:
        values, gates = self.front_end(block[: len(self.bands)], window)
        valid = ~np.isnan(values[0])
        if valid.all():
            return FeatureBlock(values, gates)
        np.copyto(values, 0, where=~valid)
        return FeatureBlock(values, gates, valid)
