"""The ground that maps share, which belongs to the first of them so that it is counted once."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.window import Window
from artex_scale.geo.geodesy import earth_centred
from artex_scale.geo.georef import LON_LAT
from artex_scale.geo.grid import Grid
from artex_scale.geo.resample import resample
from artex_scale.maps.classmap import ClassMap, coverage

Mask = NDArray[np.bool_]


def covered_by(
    maps: Iterable[tuple[Callable[[Window], Mask], Grid]], grid: Grid, window: Window, among: Mask
) -> Mask:
    """Which of some pixels of a window are on any of `maps`, each given by where it has data."""
    left = among.copy()
    for has_data, theirs in maps:
        if not left.any():
            break
        left &= ~resample(has_data, theirs, grid, window, np.False_)
    return among & ~left


@dataclass(frozen=True, eq=False)
class OwnGround:
    """A map without what the `earlier` ones cover."""

    map: ClassMap
    earlier: Sequence[ClassMap]

    def shared(self, window: Window, among: Mask) -> Mask:
        """Which of some pixels of a window have a class on an earlier map."""
        others = ((each.has_data, each.grid) for each in self.earlier)
        return covered_by(others, self.map.grid, window, among)

    def read(self, window: Window) -> NDArray[np.int16]:
        classes = self.map.read(window)
        return np.where(self.shared(window, classes >= 0), np.int16(-1), classes)

    def coverages(self, window: Window) -> NDArray:
        """The `coverage` of its own ground in a window, and that of the whole map there."""
        both = (self.read, self.map.read) if self.earlier else (self.map.read,)
        found = [
            coverage(read(window), len(self.map.legend), self.map.grid, window) for read in both
        ]
        return np.array([found[0], found[-1]])


def own_ground(maps: Sequence[ClassMap]) -> list[OwnGround]:
    """Maps that are not on the Earth are taken to be of different places."""
    probes = np.full((len(maps), 25, 3), np.nan)
    for each, places in zip(maps, probes, strict=True):
        if each.grid.pixel_size and len(maps) > 1:
            rows, columns = np.reshape(np.meshgrid(*np.linspace(0, each.shape, 5).T), (2, -1))
            places[:] = earth_centred(*each.georef.to_world(columns, rows, LON_LAT))
    middles = probes[:, 12]
    radii = np.fmax.reduce(np.linalg.norm(probes - middles[:, None], axis=2), axis=1)

    def near(position: int) -> list[ClassMap]:
        gaps = np.linalg.norm(middles[:position] - middles[position], axis=1) - radii[:position]
        return [maps[i] for i in np.argsort(gaps) if gaps[i] < radii[position]]

    return [OwnGround(each, near(position)) for position, each in enumerate(maps)]
