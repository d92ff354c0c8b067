"""Tiles as lazy arrays: the graph of a file, with no sink at its end."""

from collections.abc import Sequence
from functools import partial

import dask.array
import numpy as np
import xarray
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task
from dask.typing import Key
from numpy.typing import NDArray

from artex_scale.compute.graph import Graph
from artex_scale.compute.tiles import Made, TileMaker, add_tiles, each_tile
from artex_scale.core.stage import Output
from artex_scale.core.window import Window, round_up
from artex_scale.geo.cf import coordinates
from artex_scale.geo.coarsen import coarsen
from artex_scale.geo.grid import Grid
from artex_scale.maps.patches import Sieve, merged_confidence, pixel_size_of


def lazy_arrays(
    name: str,
    dates: Sequence[TileMaker],
    outputs: Sequence[Output],
    area: Window,
    side: int,
    *,
    step: int = 1,
    token: str | None = None,
) -> dict[Output, dask.array.Array]:
    """A `(time, band, y, x)` array for each output. Quantised values become floats.

    Arrays of one `token` are taken by Dask to be the same.
    """
    graph, side = Graph(token), round_up(side, step)
    tiles, task = list(area.tiles(side)), partial(each_tile, partial(_decoded, outputs, step))
    places = {
        (date, 0, (tile.top - area.top) // side, (tile.left - area.left) // side): (made, tile)
        for date, maker in enumerate(dates)
        for made, own in add_tiles(graph, name, task, maker, tiles)
        for tile in own
    }
    upstream, shape = graph.layers(), [-(-length // step) for length in area.shape]
    beneath = {graph.token, *upstream.dependencies[graph.token]}

    def array_of(output: Output) -> dask.array.Array:
        label = f"{output.name}-{graph.token}"
        layer: dict[Key, Task] = {
            (label, *at): Task((label, *at), _chosen, *place, output.name)
            for at, place in places.items()
        }
        return dask.array.Array(
            HighLevelGraph(
                {**upstream.layers, label: layer}, {**upstream.dependencies, label: beneath}
            ),
            label,
            (1, -1, side // step, side // step),
            shape=(len(dates), len(output.bands), *shape),
            meta=np.empty((0, 0, 0, 0), output.dtype if output.scale == 1 else np.float32),
        )

    return {output: array_of(output) for output in outputs}


def lazy_bands(
    name: str, maker: TileMaker, output: Output, grid: Grid, side: int
) -> xarray.Dataset:
    """A variable for each band of one output."""
    planes = lazy_arrays(name, [maker], [output], grid.window, side)[output][0]
    coords, attrs = coordinates(grid.georef, grid.shape)
    bands = {band: (("y", "x"), planes[index], attrs) for index, band in enumerate(output.bands)}
    return xarray.Dataset(bands, coords)


def sieved(
    arrays: dict[Output, dask.array.Array], grid: Grid, min_area: float
) -> dict[Output, dask.array.Array]:
    """Lazy arrays with small patches merged. No halo settles that, so a task has a whole date."""
    pixel_size_of(grid)  # refuses a grid without one now, and not in a task
    output, before = next(iter(arrays.items()))
    merge = partial(_sieved, output, grid, min_area)
    after = before.rechunk((1, 1, -1, -1)).map_blocks(merge, meta=before).rechunk(before.chunks)
    arrays = arrays | {output: after}
    for each in (each for each in arrays if each.name == "confidence"):
        scale = np.float32(each.scale)
        arrays[each] = (
            merged_confidence(np.rint(arrays[each] / scale), after != before, each) * scale
        )
    return arrays


def _sieved(output: Output, grid: Grid, min_area: float, whole: NDArray) -> NDArray:
    make = Sieve(lambda block: {output.name: whole[0, :, *block.slices]}, grid, (output,), min_area)
    merged = np.empty_like(whole)
    for tile in grid.window.tiles(2048):
        merged[0, :, *tile.slices] = make(tile)[output.name]
    return merged


def _decoded(outputs: Sequence[Output], step: int, tile: Window, made: Made) -> Made:
    def decoded(output: Output) -> NDArray:
        stored = coarsen(made[output.name], output, step)[None]
        if output.scale == 1:
            return stored
        return np.where(
            stored == output.nodata, np.float32("nan"), stored * np.float32(output.scale)
        )

    return {output.name: decoded(output) for output in outputs}


def _chosen(made: dict[Window, Made], tile: Window, output: str) -> NDArray:
    return made[tile][output]
