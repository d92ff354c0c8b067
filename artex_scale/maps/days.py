"""Class maps by day, read on one grid. Where those of one day overlap, a pixel counts once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from itertools import combinations, groupby

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.errors import ArtexError
from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.geo.grid import Grid
from artex_scale.geo.mapgrid import map_grid
from artex_scale.geo.resample import extent_on, resample
from artex_scale.maps.classmap import ClassMap
from artex_scale.storage.retries import with_retries


def shared_grid(maps: Sequence[ClassMap]) -> Grid:
    """The maps' own grid if they have only one, and otherwise one that covers them all."""
    first, *others = dict.fromkeys(each.grid for each in maps)
    return map_grid([first, *others]) if others else first


def by_day(maps: Sequence[ClassMap]) -> list[list[ClassMap]]:
    """The maps of each day, from the earliest. Those without a date are taken for one mosaic."""
    undated = [each for each in maps if each.day is None]
    if undated and (len(undated) < len(maps) or _cover_one_another(undated)):
        raise ArtexError(
            f"{undated[0].source} has no date, so it cannot be set among the other maps: put one "
            "in its name, as in 20240513, or give it alone."
        )
    ordered = sorted(maps, key=lambda each: each.day or date.min)
    return [list(group) for _, group in groupby(ordered, lambda each: each.day)]


def _cover_one_another(maps: Sequence[ClassMap]) -> bool:
    return any(
        not (a.grid.crs and b.grid.crs) or 2 * extent_on(a.grid, b.grid).size > a.grid.window.size
        for a, b in combinations(maps, 2)
    )


@dataclass(frozen=True)
class Day:
    """The maps of one day as seen from `grid`, where each has no pixel outside its extent."""

    maps: tuple[ClassMap, ...]
    grid: Grid
    extents: tuple[Window, ...]

    @classmethod
    def on(cls, grid: Grid, maps: Sequence[ClassMap]) -> "Day":
        return cls(tuple(maps), grid, tuple(extent_on(grid, each.grid) for each in maps))

    @property
    def date(self) -> date | None:
        return self.maps[0].day

    def read(
        self, window: Window, *, confidence: bool = False
    ) -> tuple[NDArray[np.int16], Planes | None]:
        """Indices in the legend, with -1 for nodata, and if it is wanted their confidence.

        Of maps that overlap the most confident wins, or else the first. Confidence that a map
        lacks is NaN.
        """
        pairs = zip(self.maps, self.extents, strict=True)
        near = [each for each, extent in pairs if window.intersection(extent).size]
        if len(near) == 1 and not confidence:
            return self._resampled(near[0].read, near[0], window, np.int16(-1)), None
        classes = np.full(window.shape, -1, np.int16)
        best = np.full(window.shape, np.nan, np.float32)
        for each in near:
            own = self._resampled(each.read, each, window, np.int16(-1))
            sure = self._resampled(each.read_confidence, each, window, np.float32(np.nan))
            wins = (own >= 0) & ((classes < 0) | (sure > best))
            np.copyto(classes, own, where=wins)
            np.copyto(best, sure, where=wins)
        return classes, best

    def classes(self, window: Window) -> NDArray[np.int16]:
        return self.read(window)[0]

    def _resampled(
        self, read: Callable[[Window], NDArray], source: ClassMap, window: Window, fill: np.generic
    ) -> NDArray:
        attempt = partial(resample, read, source.grid, self.grid, window, fill)
        return with_retries(attempt, source.files)
