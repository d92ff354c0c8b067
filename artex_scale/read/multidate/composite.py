"""What a series and a baseline share: reading many scenes on one grid, a strip at a time."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.geo.grid import Grid
from artex_scale.geo.resample import extent_on, resample, same_grid
from artex_scale.read.names import is_unnamed
from artex_scale.read.product import Headers
from artex_scale.read.sources import Source
from artex_scale.scene import Channel, Pixels, Scene
from artex_scale.scene.expectation import Expectation
from artex_scale.storage.spill import Spill

log = logging.getLogger(__name__)

#: The rows of a strip, which are those of most files' blocks.
STRIP = 512

Member = tuple[Source, Headers]
#: Reads the headers of one of the scenes, for a model that expects this of it.
ReadHeaders = Callable[[Source, Expectation | None], Headers]


def open_alike(members: Sequence[Member], read: ReadHeaders) -> list[Scene]:
    """Scenes with the bands of the first, or of one that has fewer polarisations than another."""
    held = [headers.polarisations for _, headers in members]
    fewest = min(filter(None, held), key=len, default=frozenset())
    spare = sorted({band for own in held if own > fewest for band in own - fewest})
    leader = members[held.index(fewest) if spare else 0]
    first, scenes = leader[1].open(), list[Scene]()
    if spare:
        log.warning("%s is left out of all scenes: %s lacks it.", " and ".join(spare), first.source)
    alike = Expectation.of(first)
    for member in members:
        scenes.append(first if member is leader else read(member[0], alike).open())
        if all(map(is_unnamed, alike.bands)):  # the first with names sets the bands' order
            alike = Expectation.of(scenes[-1])
    return scenes


@dataclass(frozen=True)
class Placed:
    """A scene of one date as seen from `grid`, where it has no pixel outside `extent`."""

    scene: Scene
    grid: Grid
    extent: Window

    @classmethod
    def on(cls, grid: Grid, scene: Scene) -> Self:
        return cls(scene, grid, extent_on(grid, scene.grid))

    @property
    def place(self) -> Window | None:
        """Where the scene lies, if its pixels are the grid's own."""
        return same_grid(self.scene.grid, self.grid)

    def touches(self, window: Window) -> bool:
        return window.intersection(self.extent).size > 0

    def read(self, window: Window) -> Planes:
        """`Scene.read_date` of a window of the grid. Each pixel is the scene's nearest."""
        blank = np.full(len(self.scene.channels), np.nan, np.float32)
        return resampled_planes(self.scene.read_date, self.scene.grid, self.grid, window, blank)


def resampled_planes(
    read: Callable[[Window], NDArray], own: Grid, grid: Grid, window: Window, blank: NDArray
) -> NDArray:
    """The planes that `read` gives on their `own` grid, in a window of another, or else `blank`."""
    if (place := same_grid(own, grid)) and (shared := window.intersection(place)).size:
        if shared == window:
            return read(window.relative_to(place))
        planes = np.broadcast_to(blank[:, None, None], (len(blank), *window.shape)).copy()
        planes[:, *shared.relative_to(window).slices] = read(shared.relative_to(place))
        return planes
    nodata = blank.view(f"V{blank.nbytes}")[0]

    def read_pixels(part: Window) -> NDArray:
        """All the planes of a pixel as one value, so that its place is worked out once."""
        return np.ascontiguousarray(np.moveaxis(read(part), 0, -1)).view(nodata.dtype)[..., 0]

    pixels = resample(read_pixels, own, grid, window, nodata)
    return np.ascontiguousarray(np.moveaxis(pixels[..., None].view(blank.dtype), -1, 0))


def worked_out(like: Channel, pixels: Pixels, index: int, name: str) -> Channel:
    """A plane of `pixels` that holds what `like` reads as: amplitude, grey level or a layer."""
    units = like.units and (like.units if like.units == "grey" else "amplitude")
    return replace(Channel(name, pixels, index, units=units), level=like.level, unit=like.unit)


def all_paths(scenes: Sequence[Scene]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(path for scene in scenes for path in scene.paths))


@dataclass(frozen=True)
class Spilled:
    """`Pixels` that two passes read. The first `keeps` them, and the second need not decode."""

    pixels: Pixels
    key: str
    spill: Spill = field(compare=False)
    keeps: bool

    def read(self, indexes: Sequence[int], window: Window, out: Planes) -> None:
        planes = [((self.key, index), plane) for index, plane in zip(indexes, out, strict=True)]
        if self.keeps or not all(self.spill.recall(key, window, plane) for key, plane in planes):
            self.pixels.read(indexes, window, out)
        for key, plane in planes if self.keeps else ():
            self.spill.keep(key, window, plane)


def spilled(scene: Scene, spill: Spill, *, keeps: bool) -> Scene:
    """A scene of one date whose bands go through `spill`."""
    own = {id(band.pixels): band.pixels for band in scene.channels if band.units}
    through = {at: Spilled(each, fingerprint(each), spill, keeps) for at, each in own.items()}
    return scene.with_channels(
        [replace(c, pixels=through[id(c.pixels)]) if c.units else c for c in scene.channels]
    )
