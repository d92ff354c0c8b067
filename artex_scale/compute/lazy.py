"""A stage over a scene as lazy arrays: the graph of a file, with no sink at its end."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise

import dask.array
import numpy as np
import xarray
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task
from dask.typing import Key
from numpy.typing import NDArray

from artex_scale.compute.graph import Graph, Tiling, scene_tiles
from artex_scale.compute.tiles import run_tile
from artex_scale.core.stage import Output, Stage
from artex_scale.geo.coarsen import coarsen
from artex_scale.scene import Scene
from artex_scale.write.layout import as_dataset


def map_scene(name: str, scene: Scene, stage: Stage, side: int, *, step: int = 1) -> xarray.Dataset:
    """A lazy variable for each output. Classes keep their type; quantised values become floats."""
    graph = Graph(tokenize(scene, scene.area, stage, side, step))
    tiling = Tiling.over(scene, side, halo=stage.halo, step=step)
    shared, columns = graph.share("model", stage), len(tiling.columns) - 1
    tiles = {
        (date, 0, *divmod(number, columns)): graph.add(name, run_tile, source, shared, window)
        for date in range(len(scene.dates))
        for number, (window, source) in enumerate(
            scene_tiles(graph, scene.on(date), tiling).items()
        )
    }
    upstream = graph.layers()
    chunks = [
        tuple(-((start - end) // step) for start, end in pairwise(edges))
        for edges in (tiling.rows, tiling.columns)
    ]

    def array_of(output: Output) -> dask.array.Array:
        label, decode = f"{output.name}-{graph.token}", partial(_decoded, output, step)
        layer: dict[Key, Task] = {
            (label, *at): Task((label, *at), decode, tile) for at, tile in tiles.items()
        }
        return dask.array.Array(
            HighLevelGraph(
                {**upstream.layers, label: layer}, {**upstream.dependencies, label: {graph.token}}
            ),
            label,
            ((1,) * len(scene.dates), (len(output.bands),), *chunks),
            meta=np.empty((0, 0, 0, 0), output.dtype if output.scale == 1 else np.float32),
        )

    dataset = as_dataset(
        {output: array_of(output) for output in stage.outputs},
        scene.grid[scene.area].coarsen(step),
        [date.time for date in scene.dates],
        is_series=scene.season is not None,
        time_axis=scene.is_cube or len(scene.dates) > 1,
    )
    for variable in dataset.data_vars.values():
        if variable.attrs.pop("scale_factor", None):
            del variable.attrs["_FillValue"]
    return dataset


def _decoded(output: Output, step: int, results: Mapping[str, NDArray]) -> NDArray:
    stored = coarsen(results[output.name], output, step)[None]
    if output.scale == 1:
        return stored
    return np.where(stored == output.nodata, np.float32("nan"), stored * np.float32(output.scale))
