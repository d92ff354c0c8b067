"""Products that hold several dates, which open as one scene with an acquisition for each."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.errors import ArtexError
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.nested import rebuilt
from artex_scale.core.window import Window
from artex_scale.read.dates import merged, without_date
from artex_scale.read.formats.arrays import ArrayPixels
from artex_scale.read.infer.sample import sample
from artex_scale.read.names import polarisation
from artex_scale.read.product import Product
from artex_scale.scene import Acquisition, Channel, Pixels, Scene
from artex_scale.scene.expectation import Expectation
from artex_scale.scene.times import Overpass


@dataclass(frozen=True)
class _Selection:
    """Some planes of other `Pixels`, counted afresh, so that every date has the same indexes."""

    pixels: Pixels
    indexes: tuple[int, ...]

    def read(self, indexes: Sequence[int], window: Window, out: NDArray) -> None:
        self.pixels.read([self.indexes[index] for index in indexes], window, out)


def split_dates(product: Product, expects: Expectation | None) -> list[Product]:
    """A product for each date of a cube, from the earliest.

    There are none if it is no cube, or if the model takes its dates as the bands of one scene.
    """
    static = [channel for channel in product.channels if not channel.overpass]
    planes: dict[Overpass, list[Channel]] = {}
    for channel in product.channels:
        if channel.overpass:
            planes.setdefault(channel.overpass, []).append(channel)
    dates = [
        replace(
            product,
            channels=_of_one_date([*own, *static], product.channels),
            time=overpass.time,
            orbit=merged([overpass.orbit, product.orbit]),
        )
        for overpass, own in planes.items()
    ]
    if dates and expects and _compares_dates(expects, dates[0]):
        if (bands := len(product.backscatter())) > len(expects.bands):
            raise ArtexError(
                f"{product.source} has {bands} bands on {len(dates)} dates, but the model takes "
                f"{len(expects.bands)} as one stack; give it as many dates as it was trained on, "
                "or train a model with --series."
            )
        return []
    return sorted(dates, key=lambda date: date.time.timestamp() if date.time else 0)


def _of_one_date(channels: Sequence[Channel], order: Sequence[Channel]) -> tuple[Channel, ...]:
    """The channels in the product's `order`, as a product of that date alone would have them."""
    mine = set(map(id, channels))
    channels = [channel for channel in order if id(channel) in mine]
    selections = {
        id(c.pixels): _Selection(c.pixels, tuple(d.index for d in channels if d.pixels is c.pixels))
        for c in channels
        if c.overpass and not isinstance(c.pixels, ArrayPixels)  # an array is cut by date already
    }

    def alone(channel: Channel) -> Channel:
        if selection := selections.get(id(channel.pixels)):
            index = selection.indexes.index(channel.index)
            channel = replace(channel, pixels=selection, index=index)
        if not channel.overpass:
            return channel
        return replace(channel, name=without_date(channel.name), overpass=None, date=0)

    return tuple(map(alone, channels))


def _compares_dates(expects: Expectation, date: Product) -> bool:
    """Whether a model has more bands, or more of one polarisation, than a date can give."""
    held = [band.name for band in (*date.backscatter(), *date.alternatives)]
    wanted, given = (Counter(filter(None, map(polarisation, n))) for n in (expects.bands, held))
    repeats = any(count > max(given[name], 1) for name, count in wanted.items())
    return repeats or len(expects.bands) > len(held)


def open_cube(dates: Sequence[Product], open_date: Callable[[Product], Scene]) -> Scene:
    """The scene of all the dates. Of those that are stored alike, only one is sampled."""
    layouts: dict[str, list[Product]] = {}
    for date in dates:
        layout = fingerprint([replace(c, pixels=None) for c in date.channels])  # type: ignore[arg-type]
        layouts.setdefault(layout, []).append(date)
    scenes: dict[int, Scene] = {}
    for alike in layouts.values():
        sampled = next(filter(_has_data, alike), alike[0])
        scene = open_date(sampled)
        for date in alike:
            pairs = zip(sampled.channels, date.channels, strict=True)
            own = rebuilt(scene, {id(old.pixels): new.pixels for old, new in pairs})
            scenes[id(date)] = own
    first = scenes[id(dates[0])]
    acquisitions = [_acquisition(date, scenes[id(date)], first) for date in dates]
    return replace(first, dates=tuple(acquisitions), masks=(), is_cube=True)


def _has_data(date: Product) -> bool:
    """A date may miss the area altogether, and then its values say nothing of their units."""
    planes = sample(date.backscatter(), date.grid.window)
    return all(np.unique(stored[np.isfinite(stored)]).size > 2 for stored in planes)


def _acquisition(date: Product, scene: Scene, first: Scene) -> Acquisition:
    held, wanted = ([channel.name for channel in each.channels] for each in (scene, first))
    if sorted(held) != sorted(wanted):
        raise ArtexError(
            f"{date.source} has {', '.join(held)} on {date.time:%Y-%m-%d}, but {', '.join(wanted)} "
            "on its first date; give every date the same bands."
        )
    channels = tuple(scene.channels[held.index(name)] for name in wanted)
    return Acquisition(channels, date.time, date.orbit, scene.masks)
