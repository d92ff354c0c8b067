"""The tiles of a digital elevation model, as one surface of heights above the ellipsoid."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from rasterio.crs import CRS

from artex_scale.core.jit import f32, inline, kernel
from artex_scale.core.stage import Planes
from artex_scale.core.window import Shape, Window
from artex_scale.geo.geodesy import Pair, smooth_field
from artex_scale.geo.georef import LON_LAT, reproject
from artex_scale.geo.mapgrid import Bounds
from artex_scale.scene import Channel, read_channels
from artex_scale.storage.spill import Spill
from artex_scale.terrain.geoid import undulation
from artex_scale.terrain.lattice import Lattice, around

#: Values beyond these heights are fill, whether or not the file says so.
LOWEST, HIGHEST = -500.0, 9000.0

_BLOCK = 512
_RIM = 4  # pixels by which heights are carried into a void, so that its edge can be interpolated
_MOST_READ = 1 << 23  # pixels of a fine DEM that are read at once

#: The heights under a scene are read for its survey, and again for each tile and its halo.
_kept = Spill(1 << 30)

#: The six terms of an affine transform, as plain numbers: `Affine` is slow to take apart.
Transform = tuple[float, float, float, float, float, float]


@dataclass(frozen=True)
class DemTile:
    """One file. Its channel gives metres above the ellipsoid, or else above the geoid."""

    channel: Channel
    shape: Shape
    transform: Transform
    crs: CRS
    ellipsoidal: bool = False


class DemTiles(Protocol):
    @property
    def rest_is_sea(self) -> bool:
        """Whether a place without a tile lies on the geoid, or has no known height."""

    def near(self, box: Bounds) -> Sequence[DemTile]:
        """At least the tiles that meet a box of degrees."""


def box_round(lon: NDArray, lat: NDArray, border: float = 0) -> Bounds:
    """The degrees that hold some places, with a `border` that is in degrees of latitude."""
    lon = (lon - lon.flat[0] + 180) % 360 - 180 + lon.flat[0]
    wide = border / np.cos(np.radians(min(abs(lat).max(), 89)))
    return Bounds(lon.min() - wide, lat.min() - border, lon.max() + wide, lat.max() + border)


@dataclass(frozen=True)
class PixelGrid:
    """A grid without bounds, whose rows and columns index the centres of pixels.

    Longitudes are taken within half a turn of `meridian`, so 180° is no special case.
    """

    transform: Transform
    crs: CRS
    meridian: float

    def locate(self, lon: NDArray, lat: NDArray) -> Pair:
        """Rows and columns."""
        x, y = reproject(lon, lat, LON_LAT, self.crs)
        with np.errstate(invalid="ignore"):
            if self.crs.is_geographic:
                x = (x - self.meridian + 180) % 360 - 180 + self.meridian
            cols, rows = _backward(self.transform, x, y)
        return rows - 0.5, cols - 0.5

    def to_globe(self, rows: NDArray, cols: NDArray) -> Pair:
        return reproject(*_forward(self.transform, cols + 0.5, rows + 0.5), self.crs, LON_LAT)

    def coarsened(self, looks: Shape) -> "PixelGrid":
        (a, b, c, d, e, f), (rows, cols) = self.transform, looks
        return replace(self, transform=(a * cols, b * rows, c, d * cols, e * rows, f))

    def places_of(self, tile: DemTile) -> list[Window]:
        """Where a tile lies, on each turn of the globe, if its pixels are this grid's own."""
        places, (height, width) = [], tile.shape
        corners = np.array([[0, width, 0], [0, 0, height]])
        x, y = _forward(tile.transform, *corners)
        for turn in (-360, 0, 360) if self.crs.is_geographic else (0,):
            shifts = _backward(self.transform, x + turn, y) - corners
            left, top = map(round, shifts[:, 0])
            if abs(shifts.T - (left, top)).max() < 0.01 and tile.crs == self.crs:
                places.append(Window(top, left, top + height, left + width))
        return places


def _forward(transform: Transform, cols: NDArray, rows: NDArray) -> Pair:
    a, b, c, d, e, f = transform
    return a * cols + b * rows + c, d * cols + e * rows + f


def _backward(transform: Transform, x: NDArray, y: NDArray) -> Pair:
    a, b, c, d, e, f = transform
    area = a * e - b * d
    return (e * (x - c) - b * (y - f)) / area, (a * (y - f) - d * (x - c)) / area


@dataclass(frozen=True)
class Dem:
    """Heights on one grid, that of the finest tiles."""

    tiles: DemTiles = field(compare=False)
    #: The tiles' own grid, of which `looks` rows and columns are averaged into each pixel.
    native: PixelGrid = field(compare=False)
    looks: Shape
    #: What its blocks are cached under, in any process.
    key: Hashable

    @cached_property
    def grid(self) -> PixelGrid:
        return self.native.coarsened(self.looks)

    def read(self, window: Window) -> Planes:
        """Heights above the ellipsoid, NaN where there are none."""
        heights = np.empty(window.shape, np.float32)
        for block in self._blocks_under(window):
            part = block.intersection(window)
            _read_part(self, block, part, heights[part.relative_to(window).slices])
        return heights

    def relief(self, window: Window) -> float:
        """The metres from the lowest to the highest ground in a window."""
        ends = [_extremes(self, b, b.intersection(window)) for b in self._blocks_under(window)]
        known = [height for pair in ends for height in pair if not np.isnan(height)]
        return max(known, default=0) - min(known, default=0)

    def _blocks_under(self, window: Window) -> Iterator[Window]:
        side = max(_BLOCK // max(self.looks), 64)
        aligned = window._replace(top=window.top // side * side, left=window.left // side * side)
        return (p._replace(bottom=p.top + side, right=p.left + side) for p in aligned.tiles(side))

    def covers(self, lon: NDArray, lat: NDArray) -> NDArray[np.bool_]:
        """Whether each of some places, which lie close together, has a height."""
        rows, cols = np.round(self.grid.locate(lon, lat))
        window, covered = around(rows, cols, border=0), np.isfinite(rows + cols)
        rows, cols = (at[covered].astype(np.intp) for at in (rows - window.top, cols - window.left))
        covered[covered.copy()] = ~np.isnan(self.read(window)[rows, cols])
        return covered

    def sample(self, places: Lattice, spans: NDArray) -> Planes:
        """Heights at the rows and columns of this DEM that are a lattice's first two fields.

        They are NaN outside `spans`, which holds the columns at which each row starts and stops.
        """
        window = around(*places.outline(), border=3)
        return _interpolated(self.read(window), window, places, spans)


def _read_part(dem: Dem, block: Window, part: Window, out: Planes) -> None:
    if not _kept.recall((dem.key, block), part, out):
        heights = _block(dem, block)
        out[:] = heights[part.relative_to(block).slices]
        if not _kept.keep((dem.key, block), block, heights):
            _kept.clear()


@lru_cache(maxsize=4096)
def _extremes(dem: Dem, block: Window, part: Window) -> tuple[float, float]:
    _read_part(dem, block, part, heights := np.empty(part.shape, np.float32))
    low, high = (f.reduce(heights, None, initial=np.nan) for f in (np.fmin, np.fmax))
    return float(low), float(high)


def _block(dem: Dem, block: Window) -> Planes:
    grid, window = dem.grid, block.grown(_RIM)
    rows, cols = np.linspace(window[:2], window[2:], 5).T
    tiles = dem.tiles.near(box_round(*grid.to_globe(*np.meshgrid(rows, cols))))
    if not tiles and not dem.tiles.rest_is_sea:
        return np.broadcast_to(f32(np.nan), block.shape)

    @cache
    def geoid() -> Planes:
        def exactly(cols: NDArray, rows: NDArray) -> NDArray:
            return undulation(*grid.to_globe(rows - 0.5, cols - 0.5))

        return smooth_field(exactly, window, step=64).astype(np.float32)

    heights = np.full(window.shape, np.nan, np.float32)
    for native, members in _mosaics(dem.native, tiles):
        if native is dem.native:
            values = _averaged(native, members, window, dem.looks)
        else:
            values = _resampled(native, members, grid, window)
        if not members[0].ellipsoidal:
            values += geoid()
        np.copyto(heights, values, where=np.isnan(heights))
        if not np.isnan(heights).any():
            break
    heights = _with_rim(heights)
    if dem.tiles.rest_is_sea and np.isnan(heights).any():
        np.copyto(heights, geoid(), where=np.isnan(heights))
    return heights[_RIM:-_RIM, _RIM:-_RIM]


def _mosaics(first: PixelGrid, tiles: Iterable[DemTile]) -> list[tuple[PixelGrid, list[DemTile]]]:
    """The tiles in groups that share a grid and a datum, with those on `first` first."""
    groups: dict[tuple[PixelGrid, bool], list[DemTile]] = {(first, False): [], (first, True): []}
    for tile in tiles:
        own = PixelGrid(tile.transform, tile.crs, first.meridian)
        grid = next((grid for grid, _ in groups if grid.places_of(tile)), own)
        groups.setdefault((grid, tile.ellipsoidal), []).append(tile)
    return [(grid, members) for (grid, _), members in groups.items() if members]


def _pasted(grid: PixelGrid, tiles: Iterable[DemTile], window: Window) -> Planes:
    """Where tiles overlap, the first that has a value gives it."""
    heights = np.full(window.shape, np.nan, np.float32)
    for tile in tiles:
        for place in grid.places_of(tile):
            if (shared := place.intersection(window)).size:
                channel = tile.channel
                (stored,) = read_channels([channel], shared.relative_to(place))
                with np.errstate(over="ignore", invalid="ignore"):
                    values = stored * f32(channel.scale) + f32(channel.offset)
                    usable = (stored != f32(channel.nodata)) & (values > LOWEST)
                target = heights[shared.relative_to(window).slices]
                np.copyto(target, values, where=usable & (values < HIGHEST) & np.isnan(target))
    return heights


def _averaged(grid: PixelGrid, tiles: list[DemTile], window: Window, looks: Shape) -> Planes:
    """A window of the grid that is coarser by `looks`. Mere samples would give false slopes."""
    heights = np.empty(window.shape, np.float32)
    for part in window.tiles(max(int(_MOST_READ**0.5) // max(looks), 1)):
        fine = _pasted(
            grid, tiles, Window(*(edge * n for edge, n in zip(part, looks * 2, strict=True)))
        )
        heights[part.relative_to(window).slices] = multilook(fine, looks)
    return heights


def _resampled(grid: PixelGrid, tiles: list[DemTile], onto: PixelGrid, window: Window) -> Planes:
    places = Lattice.over(window, lambda *place: grid.locate(*onto.to_globe(*place)), (16, 16))
    source = around(*places.outline(), border=3 + _RIM)
    if not source.size:
        return np.full(window.shape, np.nan, np.float32)
    heights, spans = (
        _pasted(grid, tiles, source),
        np.tile([0, window.shape[1]], (window.shape[0], 1)),
    )
    values = _interpolated(_with_rim(heights), source, places, spans)
    # The rim served the interpolation. The ground under it may belong to another tile.
    rows, cols = (
        np.nan_to_num(places.plane(axis) - source[axis], posinf=0, neginf=0).round().astype(np.intp)
        for axis in (0, 1)
    )
    return np.where(np.isnan(heights[rows, cols]), f32(np.nan), values)


def _with_rim(heights: Planes) -> Planes:
    """Heights carried `_RIM` pixels into each void, as the mean of the neighbours that have one."""
    for _ in range(_RIM):
        void = np.isnan(heights)
        if void.all() or not void.any():
            break
        heights = _fill_one_pixel(heights)
    return heights


@kernel
def _fill_one_pixel(heights: Planes) -> Planes:
    (height, width), filled = heights.shape, np.empty_like(heights)
    totals, counts = np.empty(width + 2, f32), np.empty(width + 2, f32)
    for row in range(height):
        totals[:], counts[:] = 0, 0
        for near in heights[max(row - 1, 0) : row + 2]:
            for i in range(width):
                totals[i + 1] += f32(0) if np.isnan(near[i]) else near[i]
                counts[i + 1] += f32(0) if np.isnan(near[i]) else f32(1)
        own, out = heights[row], filled[row]
        for i in range(width):
            total = totals[i] + totals[i + 1] + totals[i + 2]
            mean = total / (counts[i] + counts[i + 1] + counts[i + 2])
            out[i] = mean if np.isnan(own[i]) else own[i]
    return filled


def multilook(plane: Planes, looks: Shape) -> Planes:
    """The mean of each block of `looks` rows and columns, or NaN if over half of it is NaN."""
    return plane if looks == (1, 1) else _multilook(plane, *looks)


@kernel
def _multilook(plane: Planes, rows: int, cols: int) -> Planes:
    means = np.empty((plane.shape[0] // rows, plane.shape[1] // cols), np.float32)
    for row in range(means.shape[0]):
        for col in range(means.shape[1]):
            total, count = 0.0, 0
            for i in range(row * rows, (row + 1) * rows):
                for j in range(col * cols, (col + 1) * cols):
                    if not np.isnan(plane[i, j]):
                        total, count = total + plane[i, j], count + 1
            means[row, col] = total / count if 2 * count >= rows * cols else np.nan
    return means


def _interpolated(heights: Planes, window: Window, places: Lattice, spans: NDArray) -> Planes:
    """Cubic convolution, since a bilinear surface would print the DEM's cells on the image."""
    values = np.full((len(places.cell), places.starts.shape[2]), np.nan, np.float32)
    if window.size:
        _cubic(heights, window.top, window.left, places, spans, values)
    return values


@kernel
def _cubic(
    heights: Planes, top: int, left: int, places: Lattice, spans: NDArray, out: Planes
) -> None:
    """The look-ups have a pass of their own, so that the arithmetic is vectorised."""
    (height, width), flat, most = heights.shape, heights.ravel(), out.shape[1]
    corners, taps = np.empty(most, np.uint32), np.empty((4, 4 * most), np.float32)
    down, across = np.empty(most, np.float32), np.empty(most, np.float32)
    for row in range(len(out)):
        start, stop = spans[row]
        cell, part, values = places.cell[row], places.part[row], out[row, start:stop]
        ys, y_steps = places.starts[cell, 0, start:stop], places.steps[cell, 0, start:stop]
        xs, x_steps = places.starts[cell, 1, start:stop], places.steps[cell, 1, start:stop]
        for i in range(len(values)):
            y, x = ys[i] + part * y_steps[i], xs[i] + part * x_steps[i]
            north, west = np.floor(y) - (top + 1), np.floor(x) - (left + 1)
            inside = (north >= 0) & (north <= height - 4) & (west >= 0) & (west <= width - 4)
            corners[i] = np.int32(north * width + west if inside else 0.0)
            down[i], across[i] = y - np.floor(y) if inside else np.nan, x - np.floor(x)
        for i in range(len(values)):
            for k in range(4):
                four = _four(flat, np.uint64(corners[i]) + np.uint64(k * width))
                taps[k, 4 * i], taps[k, 4 * i + 1], taps[k, 4 * i + 2], taps[k, 4 * i + 3] = four
        for i in range(len(values)):
            at, t = np.uint64(4 * i), across[i]
            a, b = _keys(_four(taps[0], at), t), _keys(_four(taps[1], at), t)
            c, d = _keys(_four(taps[2], at), t), _keys(_four(taps[3], at), t)
            values[i] = _keys((a, b, c, d), down[i])


@inline
def _four(values: Planes, at: np.uint64) -> tuple[f32, f32, f32, f32]:
    one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
    return values[at], values[at + one], values[at + two], values[at + three]


@inline
def _keys(samples: tuple[f32, f32, f32, f32], t: f32) -> f32:
    """Keys's cubic through four samples, at `t` past the second. It keeps level ground level."""
    a, b, c, d = samples
    s, half, rise = f32(1) - t, f32(0.5), c - b
    return b + t * (rise + half * s * (s * (b - a - rise) + t * (rise - (d - c))))
