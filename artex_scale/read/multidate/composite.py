"""What a series and a baseline share: reading many scenes on one grid, a strip at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.geo.grid import Grid
from artex_scale.geo.resample import extent_on, resample, same_grid
from artex_scale.read.product import Headers
from artex_scale.read.sources import Source
from artex_scale.scene import Channel, Pixels, Scene
from artex_scale.scene.expectation import Expectation

#: The rows of a strip, which are those of most files' blocks.
_STRIP = 512

#: Reads the headers of one of the scenes, for a model that expects this of it.
ReadHeaders = Callable[[Source, Expectation | None], Headers]


@dataclass(frozen=True)
class Placed:
    """A scene of one date as seen from `grid`, where it has no pixel outside `extent`."""

    scene: Scene
    grid: Grid
    extent: Window
    #: Where the scene lies, if its pixels are the grid's own.
    place: Window | None

    @classmethod
    def on(cls, grid: Grid, scene: Scene) -> Self:
        return cls(scene, grid, extent_on(grid, scene.grid), same_grid(scene.grid, grid))

    def touches(self, window: Window) -> bool:
        return window.intersection(self.extent).size > 0

    def read(self, window: Window) -> Planes:
        """`Scene.read_date` of a window of the grid. Each pixel is the scene's nearest."""
        if self.place and window.intersection(self.place) == window:
            return self.scene.read_date(window.relative_to(self.place))
        count = len(self.scene.channels)
        nodata = np.full(count, np.nan, np.float32).view(f"V{4 * count}")[0]
        read = partial(self._read_pixels, nodata.dtype)
        pixels = resample(read, self.scene.grid, self.grid, window, nodata)
        return np.ascontiguousarray(np.moveaxis(pixels[..., None].view(np.float32), -1, 0))

    def _read_pixels(self, pixel: np.dtype, window: Window) -> NDArray:
        """All the planes of a pixel as one value, so that its place is worked out once."""
        planes = np.moveaxis(self.scene.read_date(window), 0, -1)
        return np.ascontiguousarray(planes).view(pixel)[..., 0]


def strips(window: Window) -> Iterator[Window]:
    """The parts of a window, cut along rows that are fixed to the grid."""
    return window.strips(_STRIP)


def worked_out(like: Channel, pixels: Pixels, index: int, name: str) -> Channel:
    """A plane of `pixels` that holds what `like` reads as: amplitude, grey level or a layer."""
    units = like.units and (like.units if like.units == "grey" else "amplitude")
    return replace(Channel(name, pixels, index, units=units), level=like.level, unit=like.unit)


def all_paths(scenes: Sequence[Scene]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(path for scene in scenes for path in scene.paths))
