"""The caelli preset's features: the activities of a settled network, at every pixel."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.settings import CaelliSettings
from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.feature.base import FeatureBlock, Plane, Role
from artex_scale.feature.radiometry import Radiometry
from artex_scale.vision.caelli import NAMES, Network
from artex_scale.vision.diffusion import Gates


@dataclass(frozen=True)
class CaelliFeatures:
    network: Network
    bands: tuple[str, ...]

    cell: ClassVar[int] = 1

    @property
    def halo(self) -> int:
        return self.network.halo

    @property
    def bytes_per_pixel(self) -> int:
        return self.network.bytes_per_pixel + 4 * len(self.planes)

    @cached_property
    def planes(self) -> tuple[Plane, ...]:
        return tuple(
            Plane(f"{name}_{detector}", Role.CONTRAST, self.network.window / 2, band)
            for band, name in enumerate(self.bands)
            for detector in NAMES
        )

    def profiles(self) -> NDArray[np.float64]:
        """What each detector has become, as `(bands, 24, 7, 7)`."""
        return self.network.profiles()

    def __call__(self, block: Planes, window: Window) -> FeatureBlock:
        values = np.ascontiguousarray(self.network(block)[:, *window.slices])
        valid, shut = ~np.isnan(values[0]), np.zeros(window.shape, np.float32)
        np.copyto(values, 0, where=~valid)
        return FeatureBlock(values, Gates(shut, shut), valid)  # nothing diffuses in this model


def unsettled_network(radiometry: Radiometry, settings: CaelliSettings) -> Network:
    """Caelli's network for such imagery, before it has adapted to any."""
    return Network(
        len(radiometry.bands),
        radiometry.amplitudes,
        settings.coupling,
        settings.window,
        settings.power,
        white=radiometry.white,
    )
