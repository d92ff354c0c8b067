"""A stratified random sample of a map's pixels.

Each class is a stratum. What the map misses of a rare class lies mostly beside what it finds, and
there one point of a large stratum would stand for far too much. So the ground of each other class
that is near a rare one is a stratum of its own.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.errors import ArtexError
from artex_scale.core.window import Window
from artex_scale.geo.areas import CELL_COLUMNS, CELL_ROWS, area_unit, cell_areas
from artex_scale.geo.grid import Grid
from artex_scale.maps.classmap import coverage
from artex_scale.maps.patches import ClassReader
from artex_scale.scores.accuracy import HALO, near_boundary

#: Those of a sample's file. A stratum has its class's name, and perhaps this ending.
SAMPLE_FIELDS, NEAR_RARE = ["class", "stratum", "weight"], " near a rare class"

#: Other tiles would give a seed other points, so no setting changes this.
_SIDE = 1024
_USUAL_COUNT, _USUAL_A_STRATUM, _FEWEST_A_STRATUM = 500, 50, 2


class Drawn(NamedTuple):
    """Pixels in random order."""

    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    #: The index of its class, plus the number of classes if it is near a rare one.
    stratum: NDArray[np.intp]
    #: In hectares, or in pixels if the map is not on the Earth.
    weight: NDArray[np.float64]


def draw(
    read: ClassReader,
    grid: Grid,
    n_classes: int,
    count: int | None,
    seed: int,
    apply: Callable[..., Iterable[NDArray]] = map,
) -> Drawn:
    """`count` pixels, none twice. `apply` may be a `map` that runs in parallel."""
    tiles, strata = list(grid.window.tiles(_SIDE)), _Strata(read, grid, np.zeros(n_classes, bool))
    counts = np.array(list(apply(strata.coverage, tiles)))
    if not (pixels := counts[:, 0, :n_classes].sum(axis=0)).any():
        raise ArtexError(f"{grid.source} holds no class: give a map that is not all nodata.")
    # Rare is under half of an even share.
    if (is_rare := (pixels > 0) & (2 * np.count_nonzero(pixels) * pixels < pixels.sum())).any():
        strata = _Strata(read, grid, is_rare)
        counts = np.array(list(apply(strata.coverage, tiles)))
    ends = counts[:, 0].astype(int).cumsum(axis=0)
    areas = counts[:, 1].sum(axis=0) / 1e4 if grid.pixel_size else ends[-1]

    # A pixel is drawn by its rank in its stratum, which tells its tile and its rank there.
    random, shares = np.random.default_rng(seed), _allocate(ends[-1], areas, count, grid.source)
    stratum = np.repeat(range(len(shares)), shares)
    ranks = [random.choice(*pair, replace=False) for pair in zip(ends[-1], shares, strict=True)]
    tile = np.concatenate(
        [np.searchsorted(*pair, "right") for pair in zip(ends.T, ranks, strict=True)]
    )
    rank = np.concatenate(ranks) - (ends - counts[:, 0].astype(int))[tile, stratum]
    tasks = ((tiles[i], stratum[tile == i], rank[tile == i]) for i in np.unique(tile))
    found = np.hstack(list(apply(strata.pixels, tasks)))
    rows, columns, stratum, size = random.permutation(found, axis=1)
    return Drawn(
        rows, columns, stratum, areas[stratum] * size / np.bincount(stratum, size)[stratum]
    )


def _allocate(pixels: NDArray, areas: NDArray, count: int | None, source: str) -> NDArray[np.intp]:
    """Half of the points go to the strata evenly and half by area, as far as they have pixels."""
    present, shares = int(np.count_nonzero(pixels)), np.minimum(pixels, _FEWEST_A_STRATUM)
    count = count or max(_USUAL_COUNT, _USUAL_A_STRATUM * present)
    if count < shares.sum():
        raise ArtexError(
            f"{source} has {present} strata: give a --count of {shares.sum()} or more."
        )
    claims = 1 / present + areas / areas.sum()
    for _ in range(min(count, pixels.sum()) - shares.sum()):
        shares[np.argmax(claims / (shares + 0.5) * (shares < pixels))] += 1
    return shares


@dataclass(frozen=True, eq=False)
class _Strata:
    classes: ClassReader
    grid: Grid
    is_rare: NDArray[np.bool_]

    def read(self, window: Window) -> NDArray[np.int16]:
        if not self.is_rare.any():
            return self.classes(window)
        block = window.grown(HALO).intersection(self.grid.window)
        classes = self.classes(block)
        rare = np.append(self.is_rare, -1).astype(np.int16).take(classes)
        classes += (near_boundary(rare) & (rare == 0)) * np.int16(len(self.is_rare))
        return classes[window.relative_to(block).slices]

    def coverage(self, window: Window) -> NDArray:
        return coverage(self.read(window), 2 * len(self.is_rare), self.grid, window)

    def pixels(self, task: tuple[Window, NDArray, NDArray]) -> NDArray:
        """The rows, columns, strata and relative areas of pixels, given by stratum and rank."""
        window, stratum, rank = task
        strata, places = self.read(window), np.empty_like(rank)
        for each in np.unique(stratum):
            places[stratum == each] = np.flatnonzero(strata == each)[rank[stratum == each]]
        rows, columns = np.divmod(places, window.shape[1])
        sizes = cell_areas(self.grid, window, area_unit(self.grid)).clip(1)
        size = sizes[rows // CELL_ROWS, columns // CELL_COLUMNS]
        return np.array([rows + window.top, columns + window.left, stratum, size])
