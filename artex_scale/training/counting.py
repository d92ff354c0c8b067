"""The first pass over an archive: count the labels, and choose where to learn from."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from artex_scale.compute.scheduler import Scheduler
from artex_scale.compute.tiles import read_block
from artex_scale.core.errors import ArtexError
from artex_scale.core.stage import Progress, silent
from artex_scale.core.window import Window
from artex_scale.labels import Labels
from artex_scale.scene import Scene

SIDE = 256  # of the fixed grid whose cells are chosen or left
_SITES = 384  # the most that are visited, which bounds the time of all later passes
_EXHAUSTIVE = 0.4  # the share of labelled pixels above which areas are taken as priors


def hash_keys(*keys: ArrayLike) -> NDArray[np.uint64]:
    """A hash of whole numbers, element by element (SplitMix64's finaliser)."""
    state = np.zeros(1, np.uint64)
    for key in keys:
        state = state + np.asarray(key).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> 27)) * np.uint64(0x94D049BB133111EB)
        state ^= state >> 31
    return state


class Site(NamedTuple):
    """The least window round the labels in one cell of one scene."""

    scene: int
    window: Window


class _Count(NamedTuple):
    site: Site
    pixels: NDArray[np.int64]  # (K,)
    roots: NDArray[np.float64]  # (K, B): sums of the amplitudes' square roots


@dataclass(frozen=True)
class LabelCounts:
    """`sites` come in turns for the classes, so that any leading part of them serves all."""

    sites: list[Site]
    pixels: NDArray[np.int64]
    levels: NDArray[np.float64]
    #: In each band, the typical amplitude of the brightest class of any scene.
    brightest: NDArray[np.float64]
    exhaustive: bool


def count_labels(
    scenes: Sequence[Scene],
    labels: Sequence[Labels],
    seed: int,
    scheduler: Scheduler,
    progress: Progress = silent,
) -> LabelCounts:
    """Count each class's labelled pixels, and draw its sites in proportion to its pixels there."""
    n_classes = len(labels[0].legend)
    quota = max(_SITES // n_classes, 16)
    reservoirs: list[list[tuple[float, Site]]] = [[] for _ in range(n_classes)]
    pixels = np.zeros((len(scenes), n_classes), np.int64)
    roots = np.zeros((*pixels.shape, len(scenes[0].bands)))

    cells = (
        (scene, window, Site(index, window))
        for index, (scene, own) in enumerate(zip(scenes, labels, strict=True))
        for cell in own.cells(scene.grid, SIDE)
        if (window := cell.intersection(scene.area)).size
    )
    counted = scheduler.map_windows("count-labels", partial(_count, labels), cells)
    for site, found, sums in filter(None, counted):
        pixels[site.scene] += found
        roots[site.scene] += sums
        cell = site.window.top // SIDE, site.window.left // SIDE
        # Weighted reservoir sampling: the largest of log(uniform) / weight are kept.
        log_uniform = np.log((hash_keys(seed, site.scene, *cell)[0] + 1.0) / 2.0**64)
        for c in np.flatnonzero(found):
            push = heapq.heappush if len(reservoirs[c]) < quota else heapq.heappushpop
            push(reservoirs[c], (log_uniform / found[c], site))
        progress("Reading labels", site.scene, len(scenes))

    _require_one_calibration(scenes, labels[0].legend.names, pixels, roots)
    turns = (enumerate(sorted(reservoir, reverse=True)) for reservoir in reservoirs)
    sites = dict.fromkeys(site for _, (_, site) in sorted(e for turn in turns for e in turn))
    totals = pixels.sum(axis=0)
    mixed = np.count_nonzero(pixels, axis=1) > 1  # a chip of one class says nothing of shares
    area = sum(scene.area.size for scene, used in zip(scenes, pixels, strict=True) if used.any())
    # Between the geometric mean, which zeros upset, and the plain one, which bright targets do.
    levels = (roots.sum(axis=0) / np.maximum(totals, 1)[:, None]) ** 2
    brightest = (roots / np.maximum(pixels, 1)[..., None]).max(axis=(0, 1)) ** 2
    is_exhaustive = bool(mixed.any() and totals.sum() > _EXHAUSTIVE * area)
    return LabelCounts(list(sites), totals, levels, brightest, is_exhaustive)


def _require_one_calibration(
    scenes: Sequence[Scene], names: Sequence[str], pixels: NDArray, roots: NDArray
) -> None:
    """No surface changes this much from scene to scene, so their units must differ."""
    grey = scenes[0].units == "grey"
    for c, name in enumerate(names):
        present = np.flatnonzero(pixels[:, c])
        levels = (roots[present, c].max(axis=1) / pixels[present, c]) ** 2 + grey  # 0 is black
        if present.size and levels.max() > levels.min() * (60 if grey else 25):
            dark, bright = (scenes[present[pick(levels)]].source for pick in (np.argmin, np.argmax))
            raise ArtexError(
                f"The class {name!r} is {levels.max() / levels.min():.0f} times as bright in "
                f"{bright} as in {dark}: calibrate the scenes alike, or correct --units."
            )


def _count(labels: Sequence[Labels], scene: Scene, cell: Site) -> _Count | None:
    own = labels[cell.scene]
    classes = own.read(scene.grid, cell.window).classes
    if not (inner := Window.bounding(classes >= 0)).size:
        return None
    extent = inner.moved(cell.window.top, cell.window.left)
    bands = read_block(scene, extent)[: len(scene.bands)]
    # Bin 0 takes the pixels that have no label or no data.
    bins = np.where(np.isnan(bands[0]), 0, classes[inner.slices] + 1)
    bins, size = bins.ravel().astype(np.intp), len(own.legend) + 1
    sums = [np.bincount(bins, np.sqrt(abs(band)).ravel(), size)[1:] for band in bands]
    pixels = np.bincount(bins, None, size)[1:]
    return _Count(Site(cell.scene, extent), pixels, np.array(sums, float).T)
