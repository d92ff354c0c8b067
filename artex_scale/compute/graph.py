"""The Dask graph of a job: a task for each window of a scene.

A file is read by the tasks themselves, a haloed window each. A Dask array that the user gave is
cut into those windows by `map_overlap`, so its own graph becomes part of this one.
"""

import math
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, pairwise
from typing import TYPE_CHECKING, TypeVar, cast

import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, GraphNode, Task, TaskRef
from dask.typing import Key
from numpy.typing import NDArray

import artex_scale
from artex_scale.core.errors import RunStoppedError
from artex_scale.core.nested import parts_of, rebuilt
from artex_scale.core.stage import Planes
from artex_scale.core.window import ALIGNMENT, Window, round_up
from artex_scale.read.formats.arrays import ArrayPixels
from artex_scale.scene import Channel, Scene

if TYPE_CHECKING:
    import dask.array

Value = TypeVar("Value")

_MOST_LOADED = 1 << 25  # values of Dask arrays for one task, but for its halo


class Graph:
    """Tasks by key. Without a `token` the keys are new, as those of tasks that write must be.

    One that `is_urgent` goes before others on a cluster, because more work waits on its results.
    """

    def __init__(self, token: str | None = None, *, is_urgent: bool = False) -> None:
        self.is_urgent = is_urgent
        self.tasks: dict[Key, GraphNode] = {}
        self.token = token or uuid.uuid4().hex
        self._arrays: list[dask.array.Array] = []
        self._shared: dict[int, tuple[TaskRef, object]] = {}
        # Among equals Dask starts with the greatest key, and files are best read from the top.
        self._numbers = count(10**9 - 1, -1)

    def add(self, name: str, function: Callable[..., object], *arguments: object) -> TaskRef:
        """A task that shows as `name` on the dashboard. Arguments may be the results of others."""
        key = f"{name}-{self.token}", next(self._numbers)
        self.tasks[key] = Task(key, _call, artex_scale.__version__, function, *arguments)
        return TaskRef(key)

    def share(self, name: str, value: Value, *, like: object = None) -> Value:
        """Stands for `value` among the arguments of tasks, so that a worker is sent it once.

        All values that are `like` one object are taken to be the same.
        """
        like = value if like is None else like
        if id(like) not in self._shared:
            key = f"{name}-{self.token}", next(self._numbers)
            self.tasks[key] = DataNode(key, value)
            self._shared[id(like)] = TaskRef(key), like
        return cast(Value, self._shared[id(like)][0])

    def include(self, array: "dask.array.Array") -> None:
        """Let tasks depend on the chunks of a Dask array."""
        self._arrays.append(array)

    def layers(self) -> HighLevelGraph:
        """These tasks as the layer `token`, on top of the arrays that they depend on."""
        return HighLevelGraph.from_collections(self.token, self.tasks, self._arrays)  # type: ignore[arg-type]

    def needed_for(self, keys: list[Key]) -> Mapping[Key, object]:
        return self.layers().cull(keys).to_dict() if self._arrays else self.tasks


def _call(version: str, function: Callable[..., Value], *arguments: object) -> Value:
    if version != artex_scale.__version__:  # a worker may have joined after the run began
        raise RunStoppedError(
            f"A worker has artex-scale {artex_scale.__version__}: install {version} there."
        )
    return function(*arguments)


@dataclass(frozen=True)
class Tiling:
    """The edges of the tiles of an area, along its rows and along its columns."""

    rows: tuple[int, ...]
    columns: tuple[int, ...]
    halo: int = 0

    @classmethod
    def of(cls, area: Window, side: int, *, halo: int = 0, least: int = 1) -> "Tiling":
        """Squares of `side`. A last one that is shorter than `least` joins the one before it."""
        rows, columns = (
            (start, *range(start + side, end - least + 1, side), end)
            for start, end in [(area.top, area.bottom), (area.left, area.right)]
        )
        return cls(rows, columns, halo)

    @classmethod
    def over(cls, scene: Scene, side: int, *, halo: int, step: int = 1) -> "Tiling":
        """Tiles of about `side` over a scene's area, which hold whole squares of `step`."""
        if not (arrays := _dask_pixels(scene)):
            return cls.of(scene.area, round_up(side, step), halo=halo)
        # A task is given every date of a series at once.
        side = min(side, math.isqrt(_MOST_LOADED // sum(len(each.indexes) for each in arrays)))
        # Dask keeps fewer chunks in memory if each lies in one tile.
        chunk = int(max(arrays[0].array.chunksize[-2:]))
        side = side // chunk * chunk or side
        # `map_overlap` needs chunks as long as their overlap.
        depth = _depth(scene.area, halo + scene.margin)
        side = round_up(max(side, depth), math.lcm(ALIGNMENT, step))
        return cls.of(scene.area, side, halo=halo, least=max(depth, 1))

    @property
    def windows(self) -> list[Window]:
        """The tiles, in reading order."""
        return [
            Window(top, left, bottom, right)
            for top, bottom in pairwise(self.rows)
            for left, right in pairwise(self.columns)
        ]


def scene_tiles(graph: Graph, scene: Scene, tiling: Tiling) -> dict[Window, Scene]:
    """For each tile, an argument for its task: the scene, ready to be read in the tile and halo."""
    if not (arrays := _dask_pixels(scene)):
        return dict.fromkeys(tiling.windows, _as_argument(graph, scene))
    tiles = _overlapping(scene, arrays, tiling)
    graph.include(tiles)
    places = (TaskRef((tiles.name, *index)) for index in np.ndindex(tiles.numblocks))
    return dict(zip(tiling.windows, cast(Iterator[Scene], places), strict=True))


def scene_window(graph: Graph, scene: Scene, window: Window) -> Scene:
    """An argument for a task: the scene, ready to be read in `window`."""
    if not (arrays := _dask_pixels(scene)):
        return _as_argument(graph, scene)
    import dask.array

    window = window.with_halo(scene.margin, scene.shape)
    parts = [each.planes(window).rechunk(-1) for each in arrays]
    loaded = dask.array.map_blocks(
        partial(_load, _without_arrays(scene, arrays), [[window]]),
        *parts,
        meta=np.empty((0, 0, 0), object),
        token="read",
    )
    graph.include(loaded)
    return cast(Scene, TaskRef((loaded.name, 0, 0, 0)))


def _as_argument(graph: Graph, scene: Scene) -> Scene:
    """A description of files is small, and travels with each task. Arrays travel once."""
    holds_arrays = any(isinstance(part, ArrayPixels) for part in parts_of(scene))
    return graph.share("scene", scene) if holds_arrays else scene


@dataclass(frozen=True)
class _DaskPixels:
    """The planes of a Dask array that a scene uses. One on another grid is needed whole."""

    pixels: ArrayPixels
    indexes: tuple[int, ...]
    on_grid: bool

    @property
    def array(self) -> "dask.array.Array":
        import dask.array

        return dask.array.asarray(getattr(self.pixels.array, "data", self.pixels.array))

    def planes(self, window: Window) -> "dask.array.Array":
        import dask.array

        array = self.array
        part = array[..., *window.slices] if self.on_grid else array
        places = list(np.ndindex(array.shape[:-2]))
        if len(self.indexes) == len(places) and array.ndim <= 3:  # stacking would copy each chunk
            return part if array.ndim == 3 else part[None]
        return dask.array.stack([part[places[index]] for index in self.indexes])


def _dask_pixels(scene: Scene) -> list[_DaskPixels]:
    parts = list(parts_of(scene))
    arrays = [p for p in parts if isinstance(p, ArrayPixels) and p.is_lazy]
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
        found.append(_DaskPixels(pixels, tuple(sorted(set(indexes))), on_grid))
    return found


@dataclass(frozen=True, eq=False)
class _Chunk:
    """The `Pixels` of one window of a Dask array, once `planes` has been computed."""

    number: int
    indexes: tuple[int, ...]
    on_grid: bool
    planes: NDArray | None = None
    window: Window | None = None

    def read(self, indexes: Sequence[int], window: Window, out: Planes) -> None:
        assert self.window
        assert self.planes is not None
        assert window == window.intersection(self.window), "a task read outside its window"
        own = [self.indexes.index(index) for index in indexes]
        ArrayPixels(self.planes).read(own, window.relative_to(self.window), out)


def _without_arrays(scene: Scene, arrays: list[_DaskPixels]) -> Scene:
    chunks = (_Chunk(number, a.indexes, a.on_grid) for number, a in enumerate(arrays))
    return rebuilt(scene, {id(a.pixels): chunk for a, chunk in zip(arrays, chunks, strict=True)})


def _load(
    scene: Scene, windows: list[list[Window]], *blocks: NDArray, block_id: tuple[int, ...] = ()
) -> Scene:
    window = windows[block_id[1]][block_id[2]]
    loaded: dict[int, object] = {
        id(part): replace(
            part,
            planes=blocks[part.number],
            window=window if part.on_grid else Window.whole(blocks[part.number].shape),
        )
        for part in parts_of(scene)
        if isinstance(part, _Chunk)
    }
    return rebuilt(scene, loaded)


def _depth(area: Window, halo: int) -> int:
    """Chunks are aligned and tiles need not be, so a tile may pass its chunk's far edge."""
    return round_up(halo + max(area.top % ALIGNMENT, area.left % ALIGNMENT))


def _overlapping(scene: Scene, arrays: list[_DaskPixels], tiling: Tiling) -> "dask.array.Array":
    """An array whose chunks are not pixels but scenes, each loaded with one tile and its halo."""
    import dask.array

    halo = tiling.halo + scene.margin
    extent, depth = scene.area.with_halo(halo, scene.shape), _depth(scene.area, halo)
    rows, columns = (
        (start, *(cut - cut % ALIGNMENT for cut in cuts[1:-1]), end)
        for start, cuts, end in [
            (extent.top, tiling.rows, extent.bottom),
            (extent.left, tiling.columns, extent.right),
        ]
    )
    windows = [
        [
            Window(top - depth, left - depth, bottom + depth, right + depth).intersection(extent)
            for left, right in pairwise(columns)
        ]
        for top, bottom in pairwise(rows)
    ]
    chunks = -1, tuple(np.diff(rows).tolist()), tuple(np.diff(columns).tolist())
    depths = {0: 0, 1: depth * (len(rows) > 2), 2: depth * (len(columns) > 2)}
    return dask.array.map_overlap(
        partial(_load, _without_arrays(scene, arrays), windows),
        *(each.planes(extent).rechunk(chunks if each.on_grid else -1) for each in arrays),
        depth=[depths if each.on_grid else 0 for each in arrays],
        boundary="none",
        trim=False,
        align_arrays=False,
        allow_rechunk=False,
        meta=np.empty((0, 0, 0), object),
        token="read",
    )
