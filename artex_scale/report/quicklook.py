"""A scene, its map and its labels at a size that a page or a plot can show."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from artex_scale.compute.scheduler import Scheduler
from artex_scale.compute.tiles import Made, Mapped, map_tiles, read_block
from artex_scale.core.legend import Legend
from artex_scale.core.stage import MapOutputs, Output, Progress, Stage, silent
from artex_scale.core.window import Window
from artex_scale.geo.coarsen import coarsen
from artex_scale.geo.grid import Grid
from artex_scale.geo.resample import resample
from artex_scale.labels import Labels
from artex_scale.labels.raster import to_indices
from artex_scale.maps.classmap import ClassMap, coverage
from artex_scale.model import Model
from artex_scale.model.training_set import rank_in_class
from artex_scale.read.formats.rasters import Raster
from artex_scale.report.planes import STEPS, Bytes, class_plane, middles, stage_planes, value_plane
from artex_scale.scene import Scene

LONGEST_SIDE = 3072
#: How many patches of each kind of error are marked. Points all are.
MOST_PATCHES = 60

_TILE = 1536


@dataclass(frozen=True, eq=False)
class Quicklook:
    """Every `step`-th pixel of an `area` of a map, as the planes of `report.planes`."""

    grid: Grid
    area: Window
    step: int
    legend: Legend
    #: Always "classes", and perhaps "confidence", "novelty" and "labels".
    planes: dict[str, Bytes]

    @property
    def classes(self) -> NDArray[np.int16]:
        """Indices in the legend, with -1 for nodata."""
        return self.planes["classes"].astype(np.int16) - 1

    @property
    def coarse_grid(self) -> Grid:
        return self.grid.coarsen(self.step)

    def has_data(self, cells: Window) -> NDArray[np.bool_]:
        return self.planes["classes"][cells.slices] > 0

    def halved(self) -> "Quicklook":
        planes = {name: middles(plane, 2) for name, plane in self.planes.items()}
        return replace(self, step=2 * self.step, planes=planes)


def step_for(area: Window, longest: int = LONGEST_SIDE) -> int:
    return math.ceil(max(area.shape) / longest)


def of_map(
    class_map: ClassMap, longest: int = LONGEST_SIDE, area: Window | None = None
) -> Quicklook:
    """All of a map, or every pixel of a small `area`."""
    step = 1 if area else step_for(class_map.grid.window, longest)

    def read(raster: Raster) -> NDArray:
        return raster.read(area) if area else raster.overview(step)

    planes = {"classes": class_plane(to_indices(read(class_map.raster), class_map.index_of))}
    for name, raster in (("confidence", class_map.confidence), ("novelty", class_map.novelty)):
        if raster:
            planes[name] = value_plane(name, read(raster), raster.scale)
    return Quicklook(class_map.grid, area or class_map.grid.window, step, class_map.legend, planes)


def against(
    class_map: ClassMap, labels: Labels, longest: int, area: Window | None, scheduler: Scheduler
) -> tuple[Quicklook, NDArray, list[list[int]]]:
    """A map with its labels, its `coverage`, and its errors as `Panel` has them.

    All are from the map's own pixels, since an overview's need not be those that are labelled.
    """
    small = of_map(class_map, longest, area)
    tiles = _tiles(small.area, small.step)
    compare = partial(_compared, class_map, labels, small.step)
    parts, covered, found = zip(*scheduler.map("compare", compare, tiles), strict=True)
    small.planes.update(zip(("classes", "labels"), _assemble(tiles, parts), strict=True))
    errors = np.vstack(found)
    errors = errors[np.argsort(-errors[:, 4], kind="stable"), :4]
    if not labels.are_points:
        errors = errors[rank_in_class(errors[:, 2] * 256 + errors[:, 3]) < MOST_PATCHES]
    return small, np.sum(covered, axis=0), errors.tolist()


def of_model(
    model: Model, scene: Scene, labels: Labels, scheduler: Scheduler, progress: Progress = silent
) -> tuple[Quicklook, NDArray]:
    """The map that a model makes of a scene's area, with its labels, and its `coverage`."""
    stage = model.suited_to(scene).stage(MapOutputs(confidence=True, novelty=True))
    area, step = scene.area, step_for(scene.area)
    tiles, parts, covered, done = _tiles(area, step), [], 0, 0
    finish = partial(_shown, stage, model.legend, labels, step, scene.grid)
    mapped = map_tiles("classify", Mapped(scene, stage), tiles, finish, scheduler)
    for tile, (part, tile_coverage) in zip(tiles, mapped, strict=True):
        parts.append(part)
        covered, done = covered + tile_coverage, done + tile.size
        progress("Drawing the report", done, area.size)
    planes = dict(zip(("classes", *STEPS, "labels"), _assemble(tiles, parts), strict=True))
    return Quicklook(scene.grid, area, step, model.legend, planes), np.asarray(covered)


def backscatter(scene: Scene, scheduler: Scheduler, longest: int = LONGEST_SIDE) -> NDArray:
    """The means of up to three bands over squares of pixels, which also calms the speckle."""
    step = step_for(scene.area, longest)
    tiles = _tiles(scene.area, step)
    parts = scheduler.map_windows(
        "average", partial(_average, step), ((scene, t, t) for t in tiles)
    )
    return _assemble(tiles, parts)


def backscatter_under(quicklook: Quicklook, scene: Scene, scheduler: Scheduler) -> NDArray:
    """`backscatter` on the grid of a map of the scene, which may have been warped."""
    longest = max(quicklook.planes["classes"].shape)
    planes, ours = backscatter(scene, scheduler, longest), scene.grid[scene.area]
    if ours.crs is None or ours.georef == quicklook.grid.georef:
        return planes
    ours, theirs = ours.coarsen(step_for(scene.area, longest)), quicklook.coarse_grid

    def warp(plane: NDArray) -> NDArray:
        blank = np.float32("nan")
        return resample(lambda window: plane[window.slices], ours, theirs, theirs.window, blank)

    return np.array([warp(plane) for plane in planes])


def _tiles(area: Window, step: int) -> list[Window]:
    return list(area.tiles(max(_TILE // step, 1) * step))


def _assemble(tiles: list[Window], parts: Iterable[NDArray]) -> NDArray:
    rows: dict[int, list[NDArray]] = {}
    for tile, part in zip(tiles, parts, strict=True):
        rows.setdefault(tile.top, []).append(part)
    return np.block(list(rows.values()))


def _shown(
    stage: Stage, legend: Legend, labels: Labels, step: int, grid: Grid, tile: Window, made: Made
) -> tuple[Bytes, NDArray]:
    classes = to_indices(made["classes"][0], legend.index_of)
    labelled = class_plane(middles(labels.read(grid, tile).classes, step))
    planes = np.array([*stage_planes(stage, made, step), labelled])
    return planes, coverage(classes, len(legend), grid, tile)


def _compared(
    class_map: ClassMap, labels: Labels, step: int, tile: Window
) -> tuple[Bytes, NDArray, NDArray]:
    """A tile's planes and coverage, and one pixel of each patch of each error, with its size."""
    mapped, labelled = class_map.read(tile), labels.read(class_map.grid, tile).classes
    wrong = (mapped != labelled) & (mapped >= 0) & (labelled >= 0)
    patches = np.arange(wrong.sum()) if labels.are_points else ndimage.label(wrong)[0][wrong]
    keys = (patches.astype(np.int64) * 256 + labelled[wrong]) * 256 + mapped[wrong]
    sizes = np.unique(keys, return_counts=True)[1]
    chosen = np.argsort(keys, kind="stable")[sizes.cumsum() - (sizes + 1) // 2]  # the middle ones
    errors = np.column_stack([np.argwhere(wrong) + tile[:2], labelled[wrong], mapped[wrong]])
    return (
        class_plane(middles(np.array([mapped, labelled]), step)),
        coverage(mapped, len(class_map.legend), class_map.grid, tile),
        np.column_stack([errors[chosen], sizes]),
    )


def _average(step: int, scene: Scene, tile: Window) -> NDArray:
    bands = Output("backscatter", scene.bands[:3], np.dtype(np.float32), np.nan)
    return coarsen(read_block(scene, tile)[: len(bands.bands)], bands, step)
