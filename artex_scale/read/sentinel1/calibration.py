"""Backscatter and incidence angle, worked out for each window as it is read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.errors import ArtexError
from artex_scale.core.jit import f32, kernel
from artex_scale.core.stage import Planes
from artex_scale.core.window import Shape, Window
from artex_scale.read.formats.containers import ProductFile
from artex_scale.read.product import Product
from artex_scale.read.sentinel1.annotation import (
    Rows,
    azimuth_gains,
    read_calibration,
    read_geometry,
    read_noise,
)
from artex_scale.scene import Backscatter, Pixels
from artex_scale.scene.units import DARK

_LEAST_POWER = DARK**2
_QUIETEST = 10**-2.7  # the noise floor in sigma0 that stands in for a table of zeros

#: The deepest fringe in rows and in columns. It is never over a tenth of the image.
DEEPEST = (500, 2000)

_RUN = 8  # pixels that vote, against speckle
# A run that never ends counts only where it crosses another, as in a corner of the fringe.
_ENDLESS, _FRINGE = 1, 2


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


def mask_border_noise(
    numbers: Pixels, shape: Shape, window: Window, plane: Planes, *, noise_floor: float
) -> None:
    """Set the fringe in `plane`, which holds the window's digital numbers, to NaN.

    Processors before 2.90 left it round an image in place of zeros. Ground is never darker than the
    receiver's own noise, so it is the run of pixels, from an edge inwards, that stays well below.
    """
    height, width = shape
    rows, columns = (min(most, length // 10) for most, length in zip(DEEPEST, shape, strict=True))
    # Each margin, and how to turn it so that its rows run inwards from the edge.
    margins = [
        (window._replace(left=0, right=columns), lambda a: a),
        (window._replace(left=width - columns, right=width), lambda a: a[:, ::-1]),
        (window._replace(top=0, bottom=rows), lambda a: a.T),
        (window._replace(top=height - rows, bottom=height), lambda a: a[::-1].T),
    ]
    doubt = np.zeros(window.shape, np.uint8)
    for margin, inwards in margins:
        shared = margin.intersection(window)
        if shared.size:
            values = np.empty((1, *margin.shape), np.float32)
            numbers.read([0], margin, values)
            marks = np.zeros(margin.shape, np.uint8)
            inwards(marks)[:] = _marks(np.ascontiguousarray(inwards(values[0])), noise_floor / 4)
            doubt[shared.relative_to(window).slices] += marks[shared.relative_to(margin).slices]
    plane[doubt >= _FRINGE] = np.nan


@kernel
def _marks(numbers: Planes, threshold: float) -> NDArray:
    """Mark each row up to where it first rises above the threshold and stays there."""
    marks = np.zeros(numbers.shape, np.uint8)
    for row, values in enumerate(numbers):
        depth = len(values)
        for start in range(len(values)):
            if values[start] ** 2 > threshold:
                above = 0
                for value in values[start : start + _RUN]:
                    above += value**2 > threshold
                if 2 * above > min(_RUN, len(values) - start):
                    depth = start
                    break
        marks[row, :depth] = _FRINGE if depth < len(values) else _ENDLESS
    return marks
