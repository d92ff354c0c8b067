"""A scene: dates and bands on one grid, read a window at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from itertools import groupby
from operator import attrgetter
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.nested import parts_of
from artex_scale.core.stage import Planes
from artex_scale.core.window import Shape, Window
from artex_scale.geo.georef import Georef
from artex_scale.geo.grid import Grid
from artex_scale.scene.fill import MARGIN, Fill, mask_constants, mask_fringe, spare_floor
from artex_scale.scene.season import Ground, Season
from artex_scale.scene.times import UNKNOWN_ORBIT, Overpass, RelativeOrbit, solar_day
from artex_scale.scene.units import Units, share_nodata, to_amplitude

Backscatter = Literal["sigma0", "gamma0"]


class Pixels(Protocol):
    """Planes of stored values: a file, an array, or something worked out from one."""

    def read(self, indexes: Sequence[int], window: Window, out: NDArray) -> None:
        """Fill `out` with these planes, counted from 0.

        Complex values give their modulus, unless `out` is complex too.
        """


@dataclass(frozen=True)
class Convention:
    """What a kind of product stores, which holds unless the values show that they were changed."""

    product: str
    units: Units
    #: What turns its numbers into calibrated ones, or None if that is needed and missing.
    gain: float | None = 1.0
    #: Whether it holds whatever the values and the options are.
    is_binding: bool = False


class Guess(NamedTuple):
    """Something that a file does not say of itself, and why it is taken to be so."""

    finding: str
    reason: str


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
    #: The unit that the file states, in its own words.
    unit: str = ""
    convention: Convention | None = None
    #: From a sample: a band's median in decibels, or how large a layer's values get.
    level: float | None = None
    fill: Fill | None = None
    #: In a product of several dates, the one that this plane belongs to.
    overpass: Overpass | None = None

    @property
    def zero(self) -> float:
        """The stored value of no return."""
        return -np.inf if self.units == "db" else -self.offset / self.scale

    def times(self, factor: float) -> "Channel":
        """The channel with its true values multiplied."""
        return replace(self, scale=self.scale * factor, offset=self.offset * factor)


@dataclass(frozen=True)
class OwnMask:
    """A mask that comes with each scene: one of its layers, or a file such as `{folder}/land.tif`.

    The scene is left out where that holds one of `values` or, with none given, is not 0.
    """

    source: str
    values: tuple[float, ...] = ()

    def __str__(self) -> str:
        return "=".join(filter(None, [self.source, ",".join(f"{v:g}" for v in self.values)]))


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
class Correction:
    """What was done about terrain, as far as that is known."""

    backscatter: Backscatter | None = None
    #: What `--dem` was for a Sentinel-1 product.
    dem: str | None = None
    #: Whether each window is geocoded as it is read.
    on_reading: bool = False
    #: The shares of the area that are then nodata for each cause.
    layover: float | None = None
    shadow: float | None = None


@dataclass(frozen=True)
class Acquisition:
    """One date of a scene. Bands have units and come first; layers, such as height, have none."""

    channels: tuple[Channel, ...] = field(repr=False)
    time: datetime | None = None
    orbit: RelativeOrbit = UNKNOWN_ORBIT
    #: As `Scene.masks`, for this date alone.
    masks: tuple[Channel, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Scene:
    """Backscatter over (time, band, y, x): a description that is safe to share between threads.

    Every date has the same bands and layers. A model sees one date at a time, so one that compares
    dates is given them as further bands of a single one. Outputs cover only `area`, though their
    halos may read beyond it.
    """

    name: str
    paths: tuple[str, ...]
    grid: Grid
    area: Window
    dates: tuple[Acquisition, ...]
    fingerprint: str
    #: Planes that are NaN wherever the user wants the scene left out.
    masks: tuple[Channel, ...] = field(default=(), repr=False)
    #: Those of them that the scene brought itself, which a model remembers.
    own_masks: tuple[OwnMask, ...] = ()
    #: Whether windows cost far more than their share, unless one process reads them all.
    reads_slowly: bool = False
    #: Whether a pixel that is 0 in every band is nodata.
    zero_is_nodata: bool = True
    #: How the units were settled, in words.
    reading: str = ""
    #: Whether nothing but custom speaks for those units.
    units_assumed: bool = False
    guesses: tuple[Guess, ...] = field(default=(), repr=False)
    #: Layers that the product holds and that were not asked for.
    spare_layers: tuple[str, ...] = ()
    correction: Correction = Correction()
    #: Whether its source has a time axis, which its maps then keep, even for a single date.
    is_cube: bool = False
    #: For a series, which is one date, the steps whose bands follow one another in its own.
    season: Season | None = None
    ground: Ground | None = field(default=None, repr=False, compare=False)

    @property
    def source(self) -> str:
        """What messages call it."""
        return self.grid.source

    @property
    def shape(self) -> Shape:
        return self.grid.shape

    @property
    def georef(self) -> Georef:
        return self.grid.georef

    @property
    def time(self) -> datetime | None:
        """When the last date was acquired."""
        return self.dates[-1].time

    @property
    def orbit(self) -> RelativeOrbit:
        """That of the last date."""
        return self.dates[-1].orbit

    @property
    def day(self) -> date | None:
        """The solar day of `time`."""
        return self.time and solar_day(self.time, self.grid)

    @property
    def channels(self) -> tuple[Channel, ...]:
        """Those of the first date."""
        return self.dates[0].channels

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

    @property
    def margin(self) -> int:
        """How far beyond a pixel `interpret` looks, to tell whether it is fill."""
        channels = (part for part in parts_of(self.dates) if isinstance(part, Channel))
        return MARGIN if any(channel.fill and channel.units for channel in channels) else 0

    def on(self, date: int) -> "Scene":
        """The scene of one date alone."""
        own = self.dates[date]
        return replace(
            self,
            dates=(replace(own, masks=()),),
            fingerprint=f"{self.fingerprint}-{date}" if len(self.dates) > 1 else self.fingerprint,
            masks=self.masks + own.masks,
            is_cube=False,
        )

    def each_date(self) -> list["Scene"]:
        """A scene for each date."""
        return [self.on(date) for date in range(len(self.dates))]

    def with_channels(self, channels: Sequence[Channel]) -> "Scene":
        """A scene of one date, with other channels."""
        (date,) = self.dates
        return replace(self, dates=(replace(date, channels=tuple(channels)),))

    def read(self, window: Window) -> Planes:
        """Every date's `read_date`, as `(time, planes, rows, columns)`."""
        return np.stack([self.read_date(window, date) for date in range(len(self.dates))])

    def read_date(self, window: Window, date: int = 0) -> Planes:
        """Bands as linear amplitude (or grey level), then layers, as `(planes, rows, columns)`.

        Every plane is NaN wherever any of this date's is nodata or masked.
        """
        if self.dates[date].masks:
            return self.on(date).read_date(window)
        channels = self.dates[date].channels + self.masks
        planes, is_unsettled = self._interpret(read_channels(channels, window), date)
        if is_unsettled and window.with_halo(MARGIN, self.shape) != window:
            for rim in window.rims(MARGIN) if min(window.shape) > 12 * MARGIN else [window]:
                wider = rim.with_halo(MARGIN, self.shape)
                settled = self.interpret(read_channels(channels, wider), date)
                planes[:, *rim.relative_to(window).slices] = settled[
                    :, *rim.relative_to(wider).slices
                ]
        return planes

    def has_data(self, window: Window) -> NDArray[np.bool_]:
        """Which pixels are valid on any date."""
        return np.logical_or.reduce(np.isfinite(self.read(window)[:, 0]))

    def interpret(self, stored: Planes, date: int = 0) -> Planes:
        """Turn the stored values of a date's channels and the masks, in place, into amplitude.

        Within `margin` of an edge that is not the scene's own, the result may miss some fill.
        """
        return self._interpret(stored, date)[0]

    def _interpret(self, stored: Planes, date: int) -> tuple[Planes, bool]:
        """The planes, and whether pixels beyond their edges could change them."""
        channels, is_unsettled = self.dates[date].channels, False
        for plane, c in zip(stored, channels, strict=False):
            if c.fill:
                is_unsettled |= mask_constants(plane, c.fill, c.nodata, c.zero)
            to_amplitude(plane, c.units, scale=c.scale, offset=c.offset, nodata=c.nodata)
        start = 0
        for _, run in groupby(filter(attrgetter("units"), channels), key=attrgetter("date")):
            fills = [channel.fill or Fill() for channel in run]
            bands = stored[start : start + len(fills)]
            is_unsettled |= spare_floor(bands, fills) | mask_fringe(bands, fills)
            start += len(fills)
        groups = np.full(len(channels) + len(self.masks), -1)
        if self.zero_is_nodata and self.units != "grey":
            dates = [channel.date for channel in channels if channel.units]
            groups[: len(dates)] = np.unique(dates, return_inverse=True)[1]
        if len(stored) > 1 or groups[0] >= 0:
            share_nodata(stored, groups)
        return stored[: len(channels)], is_unsettled

    def __dask_tokenize__(self) -> str:
        return self.fingerprint
