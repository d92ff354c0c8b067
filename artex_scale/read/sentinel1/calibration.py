"""Backscatter and incidence angle, worked out for each window as it is read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from artex_scale.errors import ArtexError
from artex_scale.jit import f32, kernel
from artex_scale.read.containers import ProductFile
from artex_scale.read.product import Product
from artex_scale.read.sentinel1.annotation import read_calibration, read_geometry, read_noise
from artex_scale.read.sentinel1.borders import mask_border_noise
from artex_scale.read.sentinel1.tables import Rows, azimuth_gains
from artex_scale.scene import Backscatter, Pixels
from artex_scale.stage import Planes
from artex_scale.units import DARK
from artex_scale.window import Shape, Window

_LEAST_POWER = DARK**2
_QUIETEST = 10**-2.7  # the noise floor in sigma0 that stands in for a table of zeros


@dataclass(frozen=True)
class Calibrated:
    """The `Pixels` of one polarisation: (DN² − noise) / gain², as power.

    A digital number of 0 stays 0. What falls below the noise is dark, and never nodata.
    """

    numbers: Pixels
    shape: Shape
    annotation: ProductFile
    calibration: ProductFile
    noise: ProductFile
    #: 0 if the processor has removed the noise already.
    noise_scale: float
    has_border_noise: bool
    #: The calibration table that gives the gain.
    table: str = "sigmaNought"

    def read(self, indexes: Sequence[int], window: Window, out: Planes) -> None:
        gain, noise = read_calibration(self.calibration).gains[self.table], read_noise(self.noise)
        self.numbers.read([0], window, out)
        if self.has_border_noise:
            floor = noise.range.typical() * self.noise_scale or _QUIETEST * gain.typical() ** 2
            mask_border_noise(self.numbers, self.shape, window, out[0], noise_floor=floor)
        extents, gains = azimuth_gains(noise.azimuth, window)
        scale = f32(self.noise_scale)
        _calibrate(out[0], gain.over(window), noise.range.over(window), scale, extents, gains)


def recalibrated(product: Product, table: str, backscatter: Backscatter) -> Product:
    """A product of sigma0 with its bands calibrated by another table, towards `backscatter`."""
    channels = list(product.channels)
    for i, channel in enumerate(channels):
        if isinstance(channel.pixels, Calibrated):
            if table not in read_calibration(member := channel.pixels.calibration).gains:
                raise ArtexError(f"{member} is damaged (it has no {table}); download it again.")
            channels[i] = replace(channel, pixels=replace(channel.pixels, table=table))
    return replace(
        product,
        channels=tuple(channels),
        calibration=product.calibration.replace("sigma0", backscatter),
        correction=replace(product.correction, backscatter=backscatter),
    )


@kernel
def _calibrate(
    plane: Planes, gain: Rows, noise: Rows, scale: f32, extents: NDArray, gains: NDArray
) -> None:
    height, width = plane.shape
    azimuth = np.empty(width, np.float32)
    for row in range(height):
        azimuth[:] = scale
        for block in range(len(extents)):
            if extents[block, 0] <= row < extents[block, 2]:
                azimuth[extents[block, 1] : extents[block, 3]] = scale * gains[block, row]
        a, a_step = gain.starts[gain.cell[row]], gain.steps[gain.cell[row]]
        n, n_step = noise.starts[noise.cell[row]], noise.steps[noise.cell[row]]
        a_part, n_part, values = gain.part[row], noise.part[row], plane[row]
        for col in range(width):
            number, unit = values[col], a[col] + a_part * a_step[col]
            thermal = max((n[col] + n_part * n_step[col]) * azimuth[col], f32(0))
            power = max((number * number - thermal) / (unit * unit), f32(_LEAST_POWER))
            values[col] = power if number > 0 else number


@dataclass(frozen=True)
class Incidence:
    """The `Pixels` of the incidence angle on the ellipsoid, in degrees."""

    annotation: ProductFile

    def read(self, indexes: Sequence[int], window: Window, out: Planes) -> None:
        angles = read_geometry(self.annotation).incidence.over(window)
        np.multiply(angles.steps[angles.cell], angles.part[:, None], out=out[0])
        out[0] += angles.starts[angles.cell]
