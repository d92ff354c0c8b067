"""A scene: bands on one grid, read a window at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from artex_scale.georef import Georef
from artex_scale.grid import Shape, Window
from artex_scale.stages import Planes
from artex_scale.units import Units, share_nodata, to_amplitude


class Pixels(Protocol):
    """Planes of stored values: a file, an array, or something worked out from one."""

    def read(self, indexes: Sequence[int], window: Window, out: Planes) -> None:
        """Fill `out` with these planes, counted from 0. Complex values give their modulus."""


@dataclass(frozen=True)
class Channel:
    """One stored plane and what is known of it. The true value is stored × scale + offset."""

    name: str
    pixels: Pixels
    index: int = 0
    dtype: str = "float32"
    units: Units | None = None
    scale: float = 1.0
    offset: float = 0.0
    nodata: float = np.nan
    #: Which acquisition a band belongs to. A pixel that is 0 in all of its bands is nodata.
    date: int = 0
    #: Whether the file says that this is a layer, whatever its name.
    is_layer: bool = False


def read_channels(channels: Sequence[Channel], window: Window) -> Planes:
    """Stored values. Neighbours from one file are read together, so it is decoded once."""
    planes = np.empty((len(channels), *window.shape), np.float32)
    start = 0
    for _, run in groupby(channels, key=lambda channel: id(channel.pixels)):
        indexes = [channel.index for channel in run]
        if window.size:
            channels[start].pixels.read(indexes, window, planes[start : start + len(indexes)])
        start += len(indexes)
    return planes


@dataclass(frozen=True)
class Scene:
    """A description that is cheap to pickle and safe to share between threads.

    Outputs cover only `area`, though their halos may read beyond it. Among the `channels`, bands
    have units and come first; value layers, such as incidence angle or height, have none.
    """

    name: str
    source: str
    paths: tuple[str, ...]
    shape: Shape
    georef: Georef = field(repr=False)
    area: Window
    channels: tuple[Channel, ...] = field(repr=False)
    fingerprint: str
    #: Planes that are NaN wherever the user wants the scene left out.
    masks: tuple[Channel, ...] = field(default=(), repr=False)
    #: Whether windows cost far more than their share, unless one process reads them all.
    reads_slowly: bool = False
    #: Whether a pixel that is 0 in every band is nodata.
    zero_is_nodata: bool = True
    #: How the units were settled, in words.
    reading: str = ""
    #: Layers that the product holds and that were not asked for.
    spare_layers: tuple[str, ...] = ()
    #: When it was acquired, in ISO form.
    time: str | None = None

    @property
    def bands(self) -> tuple[str, ...]:
        return tuple(channel.name for channel in self.channels if channel.units)

    @property
    def layers(self) -> tuple[str, ...]:
        return tuple(channel.name for channel in self.channels if not channel.units)

    @property
    def units(self) -> Units:
        """What the first band is stored as. `read` gives amplitude whatever this is."""
        assert self.channels[0].units
        return self.channels[0].units

    def read(self, window: Window) -> Planes:
        """Bands as linear amplitude (or grey level), then layers, as `(planes, rows, columns)`.

        Every plane is NaN wherever any of them is nodata or masked.
        """
        return self.interpret(read_channels(self.channels + self.masks, window))

    def interpret(self, stored: Planes) -> Planes:
        """Turn the stored values of the channels and masks, in place, into what `read` gives."""
        for plane, c in zip(stored, self.channels, strict=False):
            to_amplitude(plane, c.units, scale=c.scale, offset=c.offset, nodata=c.nodata)
        dates = self._dates()
        if len(stored) > 1 or dates[0] >= 0:
            share_nodata(stored, dates)
        return stored[: len(self.channels)]

    def _dates(self) -> NDArray:
        dates = np.full(len(self.channels) + len(self.masks), -1)
        if self.zero_is_nodata and self.units != "grey":
            bands = [channel.date for channel in self.channels if channel.units]
            dates[: len(bands)] = np.unique(bands, return_inverse=True)[1]
        return dates

    def __dask_tokenize__(self) -> str:
        return self.fingerprint
