"""The one route from a scene to its map: a stage, run on each tile with its halo."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
from dask.task_spec import Task, TaskRef
from numpy.typing import NDArray

from artex_scale.compute.arrays import (
    chunked_arrays,
    overlap_tasks,
    scene_argument,
    side_in_chunks,
)
from artex_scale.compute.graph import Graph
from artex_scale.compute.scheduler import Scheduler
from artex_scale.core.stage import BlockScan, Planes, Stage
from artex_scale.core.window import Window, round_up
from artex_scale.scene import Scene
from artex_scale.storage.retries import with_retries

Result = TypeVar("Result")

#: The `(bands, rows, columns)` of each output in one tile.
Made = Mapping[str, NDArray]
#: Makes any tile of a raster: a `Mapped` scene, or something that reads finished maps.
TileMaker = Callable[[Window], Made]

#: A scan's blocks, which no setting may change: sums over other blocks would round otherwise.
SCAN_SIDE = 1024

#: Working memory for a tile. More would save little halo, and scenes of all sizes need alike.
_AMPLE_BYTES = 300 << 20
#: A tile up to this side decodes most blocks of a compressed file twice, and so may have more.
_NARROW_SIDE, _NARROW_BYTES = 1536, 480 << 20
_SMALL_BYTES = 64 << 20  # which any machine that runs Python can spare
_LARGE_SIDE, _MANY_TILES = 2048, 8
SIDES = range(4096, 0, -256)


@dataclass(frozen=True)
class Mapped:
    """A stage over one date of a scene."""

    scene: Scene
    stage: Stage

    def __call__(self, tile: Window) -> Made:
        return _on_block(self._on_data, self.stage.halo, self.scene, tile)

    def _on_data(self, block: Planes, keep: Window) -> Made:
        """A swath lies aslant on its map, so many tiles have little data or none."""
        pixels = block[0][keep.slices]
        if not np.isnan(pixels[[0, -1], [0, -1]]).any():
            return self.stage(block, keep)
        if (data := Window.bounding(~np.isnan(pixels))).shape == keep.shape:
            return self.stage(block, keep)
        made = {output.name: output.blank(keep.shape) for output in self.stage.outputs}
        if not data.size:
            return made
        wanted = data.moved(keep.top, keep.left)
        near = wanted.with_halo(self.stage.halo, block.shape)
        found = self.stage(block[:, *near.slices].copy(), wanted.relative_to(near))
        for name, values in made.items():
            values[:, *data.slices] = found[name]
        return found | made


def _on_block(
    function: Callable[[Planes, Window], Result], halo: int, scene: Scene, tile: Window
) -> Result:
    block = tile.with_halo(halo, scene.shape)
    return function(read_block(scene, block), tile.relative_to(block))


def read_block(scene: Scene, block: Window) -> Planes:
    """`Scene.read_date`, tried again if a disk or server fails for a moment."""
    return with_retries(partial(scene.read_date, block), scene.paths)


def add_tiles(
    graph: Graph,
    name: str,
    task: Callable[..., object],
    maker: TileMaker,
    tiles: Sequence[Window],
    *after: object,
    task_pixels: float = 0,
) -> list[tuple[TaskRef, list[Window]]]:
    """Tasks that call `task(maker, some_tiles, *after)`, each with its tiles.

    A scene in a Zarr store or a Dask array goes through `map_overlap`, with the stage's halo as the
    depth. Anything else is read by the tasks themselves, which each take about `task_pixels`.
    """
    if not tiles:
        return []
    if isinstance(maker, Mapped) and chunked_arrays(maker.scene):
        on_chunk = partial(_on_chunk, task, maker.stage)
        return overlap_tasks(graph, name, on_chunk, maker.scene, tiles, maker.stage.halo)
    if isinstance(maker, Mapped):
        parts = scene_argument(graph, maker.scene), graph.share("model", maker.stage)
        argument: object = Task(None, Mapped, *parts)
    else:
        argument = graph.share("maps", maker)
    count = math.ceil(sum(tile.size for tile in tiles) / max(task_pixels, 1)) or 1
    length = math.ceil(len(tiles) / count)
    runs = (list(tiles[start : start + length]) for start in range(0, len(tiles), length))
    return [(graph.add(name, task, argument, run, *after), run) for run in runs]


def _on_chunk(
    task: Callable[..., Result], stage: Stage, scene: Scene, tiles: list[Window]
) -> Result:
    return task(Mapped(scene, stage), tiles)


def each_tile(
    finish: Callable[[Window, Made], Result], maker: TileMaker, tiles: list[Window]
) -> dict[Window, Result]:
    """A task for `add_tiles` that gives what `finish` makes of each tile."""
    return {tile: finish(tile, maker(tile)) for tile in tiles}


def map_tiles(
    name: str,
    maker: TileMaker,
    tiles: Sequence[Window],
    finish: Callable[[Window, Made], Result],
    scheduler: Scheduler,
) -> Iterator[Result]:
    """`finish(tile, made)` for each of some tiles of one grid, in order. It runs in the tasks."""
    for batch in scheduler.batches(tiles):
        graph = Graph()
        tasks = add_tiles(graph, name, partial(each_tile, finish), maker, batch)
        graph.wanted = [task.key for task, _ in tasks]
        results = {tile: each for some in scheduler.results(graph) for tile, each in some.items()}
        yield from map(results.__getitem__, batch)


def scan_of(scene: Scene, scheduler: Scheduler) -> BlockScan:
    """Runs a function over fixed blocks of the scene's area, and yields its results in order."""

    def scan(function: Callable[[Planes, Window], Result], *, halo: int) -> Iterator[Result]:
        tiles = scene.area.tiles(SCAN_SIDE)
        blocks = ((scene, tile.with_halo(halo, scene.shape), tile) for tile in tiles)
        return scheduler.map_windows("scan", partial(_on_block, function, halo), blocks)

    return scan


def tile_bytes(stage: Stage, side: int) -> int:
    """The peak memory of one tile in the middle of a scene."""
    return (side + 2 * round_up(stage.halo)) ** 2 * stage.bytes_per_pixel


def tile_side(stage: Stage, scene: Scene, scheduler: Scheduler, *, scenes: int = 1) -> int:
    """The side of the fewest tiles that suit a thread and, among `scenes`, leave none idle."""
    area = scene.area
    if area.size * stage.bytes_per_pixel <= _SMALL_BYTES and max(area.shape) <= 1024:
        return 1024
    threads, memory = math.ceil(scheduler.threads / scenes), scheduler.memory_per_thread
    fair_share = max(math.isqrt(area.size // threads), 1024) if threads > 1 else math.inf
    # Memory is slow to touch for the first time, so large tiles pay only if a thread makes many.
    most = min(fair_share, max(math.isqrt(area.size // (_MANY_TILES * threads)), _LARGE_SIDE))

    def suits(side: int) -> bool:
        mostly_halo = side <= 3 * stage.halo  # then more memory saves a great deal of work
        ample = _NARROW_BYTES if side <= _NARROW_SIDE else _AMPLE_BYTES
        budget = memory // 2 if mostly_halo else min(memory // 2, ample)
        return side <= most and tile_bytes(stage, side) <= budget

    def count(side: int) -> int:
        return math.prod(-(-length // side) for length in area.shape)

    fewest = count(next(filter(suits, SIDES), SIDES[-1]))
    return side_in_chunks(scene, min(side for side in SIDES if count(side) == fewest))
