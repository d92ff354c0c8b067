"""Scenes whose pixels are in chunks: Zarr stores, and xarray objects that Dask backs.

A function of such a scene is mapped over its chunks with `map_overlap`. Each call is given the
scene with the haloed blocks in place of its arrays, and so reads it as it would read a file.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from dask.task_spec import Task, TaskRef
from numpy.typing import NDArray

from artex_scale.compute.graph import Graph
from artex_scale.core.nested import parts_of, rebuilt
from artex_scale.core.stage import Planes
from artex_scale.core.window import ALIGNMENT, Window, round_up
from artex_scale.read.formats.arrays import ArrayPixels
from artex_scale.scene import Channel, Scene
from artex_scale.storage.retries import with_retries

if TYPE_CHECKING:
    import dask.array

Result = TypeVar("Result")

_MOST_LOADED = 1 << 25  # values of all the arrays for one task, but for its halo
_TILES_A_PART, _LEAST_PART = 2, 4096


def overlap_tasks(
    graph: Graph,
    name: str,
    function: Callable[[Scene, list[Window]], object],
    scene: Scene,
    tiles: Sequence[Window],
    halo: int,
) -> list[tuple[TaskRef, list[Window]]]:
    """Map `function(scene, tiles)` over the scene's chunks. Gives each task with its tiles.

    A chunk stays in memory until its neighbours are read. So a large scene is taken in parts of a
    few tiles a side, or whole rows of chunks would be held.
    """
    side = max(_TILES_A_PART * max(tiles[0].shape), _LEAST_PART)
    parts: dict[tuple[int, int], list[Window]] = {}
    for tile in tiles:
        parts.setdefault((tile.top // side, tile.left // side), []).append(tile)
    overlap = partial(_map_overlap, graph, name, function, scene, halo)
    return [task for part in parts.values() for task in overlap(part)]


def _map_overlap(
    graph: Graph,
    name: str,
    function: Callable[[Scene, list[Window]], object],
    scene: Scene,
    halo: int,
    tiles: Sequence[Window],
) -> list[tuple[TaskRef, list[Window]]]:
    """A chunk is one tile, or several if they are smaller than the overlap."""
    import dask.array

    arrays, halo = chunked_arrays(scene), halo + scene.margin
    tops, lefts, bottoms, rights = zip(*tiles, strict=True)
    extent = Window(min(tops), min(lefts), max(bottoms), max(rights)).with_halo(halo, scene.shape)
    # Chunks are aligned and tiles need not be, so a tile may pass its chunk's far edge.
    passing = (edge % ALIGNMENT for edge in bottoms + rights if edge not in scene.shape)
    depth = round_up(halo + max((*passing, *(edge % ALIGNMENT for edge in tops + lefts))))
    rows = _cuts(extent.top, tops + bottoms, extent.bottom, depth)
    columns = _cuts(extent.left, lefts + rights, extent.right, depth)
    chunks: dict[tuple[int, int], tuple[Window, list[Window]]] = {}
    for tile in tiles:
        row, column = bisect_right(rows, tile.top) - 1, bisect_right(columns, tile.left) - 1
        chunk = Window(rows[row], columns[column], rows[row + 1], columns[column + 1])
        chunks.setdefault((row, column), (chunk.grown(depth).intersection(extent), []))[1].append(
            tile
        )
    depths = {0: 0, 1: depth * (len(rows) > 2), 2: depth * (len(columns) > 2)}
    mapped = dask.array.map_overlap(
        partial(_on_chunk, function, _unloaded(scene, arrays), chunks),
        *(each.in_chunks(graph, rows, columns) for each in arrays),
        depth=[depths if each.on_grid else 0 for each in arrays],
        boundary="none",
        trim=False,  # the function keeps only its tiles, and spares the work for the rest
        align_arrays=False,
        allow_rechunk=False,
        meta=np.empty((0, 0, 0), object),
        name=graph.array_name(name),
    )
    return [(graph.chunk(mapped, 0, *index), own) for index, (_, own) in chunks.items()]


def _cuts(start: int, edges: Sequence[int], end: int, depth: int) -> list[int]:
    """The edges of chunks along one axis. `map_overlap` needs each to be as long as the depth."""
    cuts = [start]
    for cut in sorted({edge - edge % ALIGNMENT for edge in edges if edge < end}):
        if min(cut - cuts[-1], end - cut) >= max(depth, 1):
            cuts.append(cut)
    return [*cuts, end]


def _on_chunk(
    function: Callable[[Scene, list[Window]], Result],
    scene: Scene,
    chunks: dict[tuple[int, int], tuple[Window, list[Window]]],
    *blocks: NDArray,
    block_id: tuple[int, int, int] = (0, 0, 0),
) -> Result:
    held, tiles = chunks[block_id[1:]]
    return function(_loaded(scene, held, *blocks), tiles)


def scene_argument(graph: Graph, scene: Scene, window: Window | None = None) -> object:
    """What stands for a scene among the arguments of a task that reads only `window` of it.

    A description of files is small, and travels with each task. Arrays in memory travel once, and
    of a Dask array only that window is computed.
    """
    if window and (arrays := [each for each in chunked_arrays(scene) if each.pixels.is_lazy]):
        top, left, bottom, right = window = window.with_halo(scene.margin, scene.shape)
        parts = (each.in_chunks(graph, [top, bottom], [left, right]) for each in arrays)
        blocks = (graph.chunk(part, 0, 0, 0) for part in parts)
        return Task(None, _loaded, _unloaded(scene, arrays), window, *blocks)
    holds_arrays = any(isinstance(part, ArrayPixels) for part in parts_of(scene))
    return graph.share("scene", scene) if holds_arrays else scene


def side_in_chunks(scene: Scene, side: int) -> int:
    """About `side`, but in whole chunks of the scene's own, so that few are held at once."""
    if not (arrays := chunked_arrays(scene)):
        return side
    # A task is given every date of a series at once.
    side = min(side, math.isqrt(_MOST_LOADED // sum(len(each.indexes) for each in arrays)))
    return round_up(side - side % arrays[0].pixels.chunk_side or side)


@dataclass(frozen=True)
class _Chunked:
    """The planes of one array that a scene uses. One on another grid is needed whole."""

    pixels: ArrayPixels
    indexes: tuple[int, ...]
    on_grid: bool

    def in_chunks(self, graph: Graph, rows: list[int], columns: list[int]) -> "dask.array.Array":
        """`(planes, rows, columns)`, cut at these edges."""
        import dask.array

        chunks = (len(self.indexes),), *(tuple(np.diff(cuts).tolist()) for cuts in (rows, columns))
        if not self.pixels.is_lazy:
            read, meta = partial(self._read, rows, columns), np.empty((0, 0, 0), np.float32)
            return dask.array.map_blocks(
                read, chunks=chunks, meta=meta, name=graph.array_name("read")
            )
        array = dask.array.asarray(getattr(self.pixels.array, "data", self.pixels.array))
        if self.on_grid:
            array = array[..., rows[0] : rows[-1], columns[0] : columns[-1]]
        places = list(np.ndindex(array.shape[:-2]))
        if array.ndim != 3 or len(self.indexes) < len(places):  # stacking copies each chunk
            array = dask.array.stack([array[places[index]] for index in self.indexes])
        return array.rechunk(chunks if self.on_grid else -1)

    def _read(self, rows: list[int], columns: list[int], block_id: tuple[int, ...]) -> Planes:
        _, row, column = block_id
        window = Window(rows[row], columns[column], rows[row + 1], columns[column + 1])
        planes = np.empty((len(self.indexes), *window.shape), np.float32)
        with_retries(partial(self.pixels.read, self.indexes, window, planes), [self.pixels.source])
        return planes


def chunked_arrays(scene: Scene) -> list[_Chunked]:
    """Every Dask array that a scene of one date reads, and the stores that hold its own planes.

    The stores behind a series or a baseline are left out. They are read a date at a time.
    """
    parts = list(parts_of(scene))
    own = [channel.pixels for channel in scene.channels]
    arrays = [
        part
        for part in parts
        if isinstance(part, ArrayPixels) and (part.is_lazy or (part.in_store and part in own))
    ]
    if not arrays:
        return []
    moved = (p for p in parts if hasattr(p, "pixels") and hasattr(p, "grid"))
    others = (p for p in parts if isinstance(p, Scene) and p.grid != scene.grid)
    elsewhere = {id(part) for part in parts_of((*moved, *others))}
    found = []
    for pixels in dict.fromkeys(arrays):
        indexes = [p.index for p in parts if isinstance(p, Channel) and p.pixels is pixels]
        if len(indexes) < arrays.count(pixels):  # something else reads it, at any index
            indexes = list(range(math.prod(pixels.array.shape[:-2])))
        on_grid = pixels.array.shape[-2:] == scene.shape and id(pixels) not in elsewhere
        found.append(_Chunked(pixels, tuple(sorted(set(indexes))), on_grid))
    return found


@dataclass(frozen=True, eq=False)
class _Awaited:
    """Stands in a scene for the array whose block a task will be given in this position."""

    position: int
    indexes: tuple[int, ...]
    on_grid: bool


@dataclass(frozen=True, eq=False)
class _Block:
    """The `Pixels` of one window of an array."""

    planes: NDArray
    indexes: tuple[int, ...]
    window: Window

    def read(self, indexes: Sequence[int], window: Window, out: Planes) -> None:
        assert window == window.intersection(self.window), "a task read outside its halo"
        own = [self.indexes.index(index) for index in indexes]
        ArrayPixels(self.planes).read(own, window.relative_to(self.window), out)


def _unloaded(scene: Scene, arrays: Sequence[_Chunked]) -> Scene:
    """The scene without its arrays, so that no task carries a copy of them."""
    awaited = (_Awaited(position, a.indexes, a.on_grid) for position, a in enumerate(arrays))
    return rebuilt(scene, {id(a.pixels): each for a, each in zip(arrays, awaited, strict=True)})


def _loaded(scene: Scene, window: Window, *blocks: NDArray) -> Scene:
    """An `_unloaded` scene that can be read in `window`."""
    changes: dict[int, object] = {}
    for part in parts_of(scene):
        if isinstance(part, _Awaited):
            planes = blocks[part.position]
            held = window if part.on_grid else Window.whole(planes.shape)
            changes[id(part)] = _Block(planes, part.indexes, held)
    return rebuilt(scene, changes)
