"""A raster on another grid, seen through a scene's pixels: its values there, by coordinates."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from artex_scale.core.errors import ArtexError
from artex_scale.core.jit import inline, kernel
from artex_scale.core.window import Window
from artex_scale.geo.geodesy import lattice
from artex_scale.geo.georef import AffineGrid, Unreferenced
from artex_scale.geo.grid import Grid

_TILE = 512
_PROBES = 33
_MOST_READ = 1 << 25  # bytes of a much finer raster that are read at once
_TIE = 1e-6  # a centre on the line between two pixels takes the second, whatever the rounding


def resample(
    read: Callable[[Window], NDArray],
    raster: Grid,
    scene: Grid,
    window: Window,
    fill: np.generic,
    *,
    step: int = 16,
    bilinear: bool = False,
) -> NDArray:
    """What `read` gives for windows of `raster`, in a window of `scene`; `fill` outside it.

    Places are worked out `step` pixels apart, and interpolated between. Values are the nearest, or
    for float32 may be `bilinear`, though beside NaN the nearest stands.
    """
    values = np.full(window.shape, fill)
    if (extent := same_grid(raster, scene)) is not None:
        shared = window.intersection(extent)
        if shared.size:
            values[shared.relative_to(window).slices] = read(shared.relative_to(extent))
        return values

    if not window.size:
        return values
    nodes, turn = _places(raster, scene, *lattice(window, step)), columns_in_a_turn(raster)
    tiles = list(window.tiles(_TILE))
    while tiles:
        tile = tiles.pop()
        first, last = (row // step - window.top // step for row in (tile.top, tile.bottom - 1))
        left = tile.left - window.left // step * step
        edges = _along_rows(
            np.ascontiguousarray(nodes[:, first : last + 2]), step, left, tile.shape[1]
        )
        places = _Places(edges, step, tile.top % step, tile.shape[0], turn, *raster.shape)
        needed = Window(*_bounds(places))
        if not needed.size:
            continue
        if bilinear:
            needed = needed.grown(1).intersection(raster.window)
        if needed.size * values.itemsize > _MOST_READ:
            tiles += tile.tiles((max(tile.shape) + 1) // 2)
            continue
        source, out = read(needed), values[tile.relative_to(window).slices]
        if bilinear:
            _interpolate(source, needed.top, needed.left, places, out)
        else:
            choices = np.empty(source.size + 1, values.dtype)
            choices[:-1], choices[-1] = source.ravel(), fill
            out[:] = choices.take(_flat_indexes(places, *needed), mode="clip")
    return values


class _Places(NamedTuple):
    """Where the pixels of a tile lie in a raster of `height` and `width`."""

    #: The raster's column and row under each of the tile's columns, every `step` rows.
    edges: NDArray[np.float64]
    step: int
    #: How far the tile starts below the first edge, and how many rows it has.
    top: int
    rows: int
    turn: float
    height: int
    width: int


@kernel
def _along_rows(nodes: NDArray, step: int, left: int, size: int) -> NDArray:
    edges = np.empty((2, nodes.shape[1], size))
    for j in range(size):
        cell, part = divmod(left + j, step)
        for axis in range(2):
            for i in range(nodes.shape[1]):
                first, second = nodes[axis, i, cell], nodes[axis, i, cell + 1]
                edges[axis, i, j] = first + (second - first) * (part / step) + _TIE
    return edges


@inline
def _place_row(places: _Places, row: int, xs: NDArray, ys: NDArray) -> None:
    """The raster's column and row under each pixel of a row. Outside it, the row is -1."""
    cell, part = divmod(places.top + row, places.step)
    x0, x1 = places.edges[0, cell], places.edges[0, cell + 1]
    y0, y1 = places.edges[1, cell], places.edges[1, cell + 1]
    share, turn, height, width = part / places.step, places.turn, places.height, places.width
    for j in range(len(xs)):
        xs[j] = x0[j] + (x1[j] - x0[j]) * share
    for j in range(len(xs) if turn else 0):
        xs[j] -= turn * np.floor(xs[j] / turn)
    for j in range(len(xs)):
        x, y = xs[j], y0[j] + (y1[j] - y0[j]) * share
        inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        xs[j], ys[j] = (x if inside else -1.0), (y if inside else -1.0)


@kernel
def _bounds(places: _Places) -> tuple[int, int, int, int]:
    """A window of the raster that holds the places. Between edges they lie on straight lines."""
    edges, step = places.edges, places.step
    low, high = np.full(2, np.inf), np.full(2, -np.inf)
    for row in range(places.rows):
        cell, part = divmod(places.top + row, step)
        for axis in range(2 if row in (0, places.rows - 1) or part in (0, step - 1) else 0):
            least, most = low[axis], high[axis]
            for first, second in zip(edges[axis, cell], edges[axis, cell + 1]):  # noqa: B905
                place = first + (second - first) * (part / step)
                least, most = (place if place < least else least), (place if place > most else most)
            low[axis], high[axis] = least, most
    (west, north), (east, south) = low - _TIE / 2, high + _TIE / 2
    if places.turn and west <= east:
        turns = places.turn * np.floor(west / places.turn)
        west, east = (west - turns, east - turns) if east - turns < places.turn else (0.0, np.inf)
    height, width = float(places.height), float(places.width)
    return (
        int(min(max(north, 0.0), height)),
        int(min(max(west, 0.0), width)),
        int(min(max(south + 1, 0.0), height)),
        int(min(max(east + 1, 0.0), width)),
    )


@kernel
def _flat_indexes(places: _Places, top: int, left: int, bottom: int, right: int) -> NDArray:
    """Where each pixel is in a flattened window. One outside the raster is just past its end."""
    size, width = places.edges.shape[2], np.int32(right - left)
    indexes, end = np.empty((places.rows, size), np.intp), (bottom - top) * width
    xs, ys, start = np.empty(size), np.empty(size), top * width + left
    for row in range(places.rows):
        _place_row(places, row, xs, ys)
        out = indexes[row]
        for j in range(size):
            out[j] = np.int32(ys[j]) * width + np.int32(xs[j]) - start if ys[j] >= 0 else end
    return indexes


@kernel
def _interpolate(source: NDArray, top: int, left: int, places: _Places, out: NDArray) -> None:
    height, width = source.shape
    xs, ys = np.empty(out.shape[1]), np.empty(out.shape[1])
    for i in range(out.shape[0]):
        _place_row(places, i, xs, ys)
        for j in range(out.shape[1]):
            x, y = xs[j], ys[j]
            if y < 0:
                continue
            x0, y0 = np.floor(x - 0.5), np.floor(y - 0.5)
            west, east = max(int(x0) - left, 0), min(int(x0) - left + 1, width - 1)
            north, south = max(int(y0) - top, 0), min(int(y0) - top + 1, height - 1)
            a, b = source[north, west], source[north, east]
            c, d = source[south, west], source[south, east]
            upper, lower = a + (b - a) * (x - 0.5 - x0), c + (d - c) * (x - 0.5 - x0)
            usable = abs(a) + abs(b) + abs(c) + abs(d) < 1e30
            nearest = source[int(y) - top, int(x) - left]
            out[i, j] = upper + (lower - upper) * (y - 0.5 - y0) if usable else nearest


def extent_on(scene: Grid, raster: Grid) -> Window:
    """A part of `scene` outside which `raster` has no pixel."""
    if (extent := same_grid(raster, scene)) is not None:
        return scene.window.intersection(extent)
    # Go from the scene to the raster, since a spline cannot be trusted far from its scene.
    rows, columns = (np.linspace(0, length, _PROBES) for length in scene.shape)
    places = _places(raster, scene, *np.meshgrid(columns, rows))
    quads = sliding_window_view(places, (2, 2), axis=(1, 2))
    low, high = quads.min(axis=(-2, -1)), quads.max(axis=(-2, -1))
    with np.errstate(invalid="ignore"):
        slack = (high - low).max(axis=0)
        low, high = low - slack, high + slack
        if turn := columns_in_a_turn(raster):
            low[0], high[0] = low[0] - high[0] // turn * turn, high[0] % turn
        size = np.reshape(raster.shape[::-1], (2, 1, 1))
        down, across = np.nonzero(((high > 0) & (low < size)).all(axis=0))
    if not down.size:
        return Window(0, 0, 0, 0)
    ends = rows[down.max() + 1] + 1, columns[across.max() + 1] + 1
    starts = rows[down.min()], columns[across.min()]
    return scene.window.intersection(Window(*map(int, (*starts, *ends))))


def columns_in_a_turn(grid: Grid) -> float:
    """After how many columns a grid of longitudes starts again. For any other grid, 0."""
    if not (isinstance(grid.georef, AffineGrid) and grid.crs and grid.crs.is_geographic):
        return 0.0
    return float(360 / np.hypot(grid.georef.transform.a, grid.georef.transform.b))


def same_grid(raster: Grid, scene: Grid) -> Window | None:
    """Where `raster` lies in `scene`, if its pixels are the scene's own."""
    ours, theirs = raster.georef, scene.georef
    if isinstance(ours, Unreferenced):
        if raster.shape != scene.shape:
            raise ArtexError(
                f"{raster.source} has no georeferencing and is not the size of {scene.source} "
                f"({_size(raster)} against {_size(scene)}): georeference it, or match the size."
            )
        return raster.window
    if ours == theirs:
        return raster.window
    if isinstance(theirs, Unreferenced) or (ours.crs is None) != (theirs.crs is None):
        lacking, other = (scene, raster) if theirs.crs is None else (raster, scene)
        raise ArtexError(
            f"{lacking.source} has no CRS, so it cannot be aligned with {other.source}: "
            "georeference both or neither."
        )
    if not (isinstance(ours, AffineGrid) and isinstance(theirs, AffineGrid)):
        return None
    if ours.crs != theirs.crs:
        return None
    height, width = raster.shape
    corners = np.array([[0, width, 0], [0, 0, height]])
    shifts = np.array(theirs.to_pixels(*ours.to_world(*corners))) - corners
    left, top = whole = np.round(shifts[:, 0]).astype(int)
    if abs(shifts - whole[:, None]).max() > 1e-3:
        return None
    return Window(int(top), int(left), int(top) + height, int(left) + width)


def _size(grid: Grid) -> str:
    return f"{grid.shape[0]} × {grid.shape[1]}"


def _places(raster: Grid, scene: Grid, columns: NDArray, rows: NDArray) -> NDArray:
    """The raster's column and row under these of the scene."""

    def exactly(columns: NDArray, rows: NDArray) -> NDArray:
        return np.array(raster.georef.to_pixels(*scene.georef.to_world(columns, rows), scene.crs))

    places = exactly(columns, rows)
    if turn := columns_in_a_turn(raster):
        # Columns jump by a turn of the globe somewhere. Put that far from the scene.
        seam = np.floor(exactly(*np.array(scene.shape[::-1]) / 2)[0] - turn / 2)
        places[0] -= turn * np.floor((places[0] - seam) / turn)
    return places
