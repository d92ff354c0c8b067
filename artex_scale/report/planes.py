"""A map as the bytes that `planes.js` colours in a browser, and reads under the pointer."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.stage import Stage
from artex_scale.core.window import Window
from artex_scale.geo.georef import LON_LAT
from artex_scale.geo.grid import Grid
from artex_scale.labels.raster import to_indices

#: The stored steps for a true value of 1.
STEPS = {"confidence": 100, "novelty": 10}
MOST_NODES = 33

_NODE_METRES = 8000  # over which a map projection is straight to within a few metres

Bytes = NDArray[np.uint8]


def middles(values: NDArray, step: int) -> NDArray:
    """The middle pixel of each square of `step`, along the last two axes."""
    if step == 1:
        return values
    rows, columns = (
        np.minimum(np.arange(0, n, step) + step // 2, n - 1) for n in values.shape[-2:]
    )
    return values[..., rows, :][..., columns]


def class_plane(indices: NDArray) -> Bytes:
    """Each pixel's position in the legend, counted from 1, with 0 for none."""
    return (indices + 1).astype(np.uint8)


def value_plane(name: str, stored: NDArray, scale: float) -> Bytes:
    """Confidence or novelty in `STEPS`. What lies where the map has no class means nothing."""
    return np.nan_to_num(stored * np.float32(scale * STEPS[name])).round().clip(0, 255).astype("u1")


def stage_planes(stage: Stage, made: Mapping[str, NDArray], step: int = 1) -> Bytes:
    """The classes, confidence and novelty that a model's stage has `made`, one pixel a square."""
    outputs = {output.name: output for output in stage.outputs}
    legend = outputs["classes"].legend
    assert legend
    classes = class_plane(to_indices(middles(made["classes"][0], step), legend.index_of))
    values = (value_plane(n, middles(made[n][0], step), outputs[n].scale) for n in STEPS)
    return np.array([classes, *values])


def place_lattice(
    grid: Grid, area: Window, most: int = MOST_NODES
) -> list[list[list[float]]] | None:
    """The longitudes and the latitudes of an even lattice over `area`, if it is on the Earth."""
    if not (size := grid.pixel_size):
        return None
    nodes = min(2 + round(max(area.shape) * size / _NODE_METRES), most)
    rows = np.linspace(area.top, area.bottom, nodes)
    columns = np.linspace(area.left, area.right, nodes)
    longitudes, latitudes = grid.georef.to_world(*np.meshgrid(columns, rows), LON_LAT)
    longitudes = np.unwrap(np.unwrap(longitudes, period=360), period=360, axis=0)
    lattice = np.array([longitudes, latitudes]).round(6)
    return lattice.tolist() if np.isfinite(lattice).all() else None
