"""A radar image on a map grid, worked out for each window as it is read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.jit import f32, inline, kernel
from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.geo.georef import LON_LAT, AffineGrid
from artex_scale.scene import Pixels
from artex_scale.terrain.dem import Dem, multilook
from artex_scale.terrain.flattening import (
    LAYERS,
    LAYOVER,
    NO_HEIGHT,
    SHADOW,
    Profiles,
    lattice_step,
    visible,
)
from artex_scale.terrain.lattice import Lattice
from artex_scale.terrain.orbit import place_at
from artex_scale.terrain.swath import Swath

#: The flag of a place that the image does not show, beside those of `flattening`.
OUTSIDE = 8

_PIECE = 3328  # the side of the most that is worked on at once, at about 40 bytes a pixel
_STRIP = 1024  # columns of the map whose slanting path through the image stays in the cache


@dataclass(frozen=True, eq=False)
class Geocoded:
    """The `Pixels` of `bands` on a map, and then of `flattening.LAYERS`.

    If `flatten`, the bands hold β⁰ and are interpolated and flattened to γ⁰. Otherwise each place
    takes its nearest pixel as it is. Layover and shadow are NaN either way.
    """

    swath: Swath = field(compare=False)  # the bands name the annotation that it comes from
    dem: Dem
    georef: AffineGrid
    bands: tuple[Pixels, ...]
    flatten: bool
    #: A pixel of the map is the mean of a square of this side, so that no part of it is skipped.
    looks: int = 1

    def read(self, indexes: Sequence[int], window: Window, out: Planes) -> None:
        if self.looks == 1 and max(window.shape) <= _PIECE:
            return self._geocode(indexes, window, out)
        for piece in _even_tiles(window, max(_PIECE // self.looks, 1)):
            fine = piece.refined(self.looks)
            planes = np.empty((len(indexes), *fine.shape), np.float32)
            self._geocode(indexes, fine, planes)
            for target, plane in zip(out, planes, strict=True):
                target[piece.relative_to(window).slices] = multilook(plane, (self.looks,) * 2)
        return None

    def _geocode(self, indexes: Sequence[int], window: Window, out: Planes) -> None:
        step = lattice_step(self.swath)
        places = Lattice.over(window, self._places, (step, step))
        profiles = Profiles.trace(self.swath, self.dem, *places.outline())
        if profiles is None or min(profiles.shown.shape) < 2:
            out[:] = np.nan
            return
        origin, shown = profiles.window[:2], profiles.shown
        bands = {i: index for i, index in enumerate(indexes) if index < len(self.bands)}
        for i in set(range(len(indexes))) - set(bands):
            layer = profiles.layer(LAYERS[indexes[i] - len(self.bands)])
            _layer_on_map(layer, origin, places, out[i])
        if bands:
            image = np.empty((len(bands), *shown.shape), np.float32)
            for plane, index in zip(image, bands.values(), strict=True):
                self.bands[index].read([0], shown, plane[None])
            ground = profiles.heights, profiles.pixels, profiles.lit_area()[0]
            targets = np.array(list(bands))
            _bands_on_map(image, shown[:2], ground, origin, places, self.flatten, targets, out)

    def flags(self, rows: NDArray, cols: NDArray, stride: int) -> NDArray[np.uint8]:
        """Why some pixels of the map are NaN, or 0, as every `stride`th line shows it."""
        centre = (self.looks - 1) / 2
        row, col, line, _ = self._places(rows * self.looks + centre, cols * self.looks + centre)
        flags, (height, width) = np.full(rows.shape, OUTSIDE, np.uint8), self.swath.shape
        near = (
            (line >= 0) & (line < height - 1) & (col >= 0) & (col < visible(self.swath).right - 1)
        )
        row, col = np.round([row[near] / stride, col[near]]).astype(np.intp)
        if (profiles := Profiles.trace(self.swath, self.dem, row, col, stride)) is None:
            return flags
        row -= profiles.window.top
        pixel = profiles.pixels[row, col - profiles.window.left]
        found = np.where(np.isnan(pixel), NO_HEIGHT, OUTSIDE)
        if (shown := (pixel >= 0) & (pixel < width - 1)).any():
            row, pixel = row[shown], pixel[shown].astype(np.intp) - profiles.shown.left
            _, marks = profiles.lit_area()
            found[shown] = (marks[row, pixel] | marks[row, pixel + 1]) & (SHADOW | LAYOVER)
        flags[near] = found
        return flags

    def _places(self, rows: NDArray, cols: NDArray) -> list[NDArray]:
        """The ground grid's row and column, the line at height 0, and how it moves with height."""
        swath, looks = self.swath, self.looks
        lon, lat = self.georef.to_world((cols + 0.5) / looks, (rows + 0.5) / looks, LON_LAT)
        heights = np.reshape([0, 1000], (2,) + (1,) * lon.ndim)
        places = place_at(lon, lat, heights)
        time, slant_range = swath.orbit.closest_approach(places)
        column = swath.column_of(slant_range[0], swath.orbit.side(time[0], places[0]))
        low, high = swath.line(time, slant_range)
        return [time[0] / swath.interval, column, low, (high - low) / 1000]


def _even_tiles(window: Window, most: int) -> Iterator[Window]:
    longest = max(window.shape)
    return window.tiles(-(-longest // -(-longest // most)))


@inline
def _cell(
    y: float, x: float, origin: tuple[int, int], shape: tuple[int, int]
) -> tuple[np.uint32, f32, f32]:
    """The flat index of the pixel before a place, and the rest of the way, which is NaN outside."""
    north, west = np.floor(y) - origin[0], np.floor(x) - origin[1]
    inside = (north >= 0) & (north < shape[0] - 1) & (west >= 0) & (west < shape[1] - 1)
    index = np.uint32(np.int32(north * shape[1] + west if inside else 0.0))
    return index, f32(y - np.floor(y) if inside else np.nan), f32(x - np.floor(x))


@inline
def _gather(plane: Planes, index: NDArray, corners: Planes) -> None:
    """The pairs of pixels at each flat index and below it, into the two rows of `corners`."""
    flat, width, one = plane.ravel(), np.uint64(plane.shape[1]), np.uint64(1)
    for i in range(len(index)):
        at = np.uint64(index[i])
        corners[0, 2 * i], corners[0, 2 * i + 1] = flat[at], flat[at + one]
        corners[1, 2 * i], corners[1, 2 * i + 1] = flat[at + width], flat[at + width + one]


@inline
def _bilinear(corners: Planes, i: int, down: f32, across: f32) -> f32:
    """By weights, not by differences, which could turn a dark pixel beside a bright one to 0."""
    up, back = f32(1) - down, f32(1) - across
    upper = back * corners[0, 2 * i] + across * corners[0, 2 * i + 1]
    return up * upper + down * (back * corners[1, 2 * i] + across * corners[1, 2 * i + 1])


@inline
def _on_row(places: Lattice, row: int, left: int, out: NDArray) -> None:
    """A lattice's fields along part of one row."""
    cell, part = places.cell[row], places.part[row]
    for f in range(len(out)):
        starts = places.starts[cell, f, left : left + out.shape[1]]
        steps = places.steps[cell, f, left:]
        for i in range(len(starts)):
            out[f, i] = starts[i] + part * steps[i]


@kernel
def _layer_on_map(layer: Planes, origin: tuple[int, int], places: Lattice, out: Planes) -> None:
    count = out.shape[1]
    fields, corners = np.empty((2, count)), np.empty((2, 2 * count), f32)
    index, down, across = np.empty(count, np.uint32), np.empty(count, f32), np.empty(count, f32)
    for row in range(len(out)):
        _on_row(places, row, 0, fields)
        for i in range(count):
            index[i], down[i], across[i] = _cell(fields[0, i], fields[1, i], origin, layer.shape)
        _gather(layer, index, corners)
        for i in range(count):
            out[row, i] = _bilinear(corners, i, down[i], across[i])


@kernel
def _bands_on_map(
    image: Planes,
    image_origin: tuple[int, int],
    ground: tuple[Planes, Planes, Planes],
    origin: tuple[int, int],
    places: Lattice,
    flatten: bool,
    targets: NDArray,
    out: Planes,
) -> None:
    """The look-ups have passes of their own, so that the arithmetic is vectorised."""
    heights, pixels, area = ground
    area_origin, image_shape = (origin[0], image_origin[1]), (image.shape[1], image.shape[2])
    for left in range(0, out.shape[2], _STRIP):
        count = min(_STRIP, out.shape[2] - left)
        fields, corners = np.empty((4, count)), np.empty((2, 2 * count), f32)
        index, down, across = np.empty(count, np.uint32), np.empty(count, f32), np.empty(count, f32)
        pixel, height, gain = np.empty(count, f32), np.empty(count, f32), np.empty(count, f32)
        ys, xs, lines, drifts = fields[0], fields[1], fields[2], fields[3]
        for row in range(out.shape[1]):
            _on_row(places, row, left, fields)
            for i in range(count):
                index[i], down[i], across[i] = _cell(ys[i], xs[i], origin, pixels.shape)
            _gather(pixels, index, corners)
            flat = heights.ravel()
            for i in range(count):
                height[i] = flat[index[i]]
            for i in range(count):
                pixel[i] = _bilinear(corners, i, down[i], across[i])

            for i in range(count):
                index[i], down[i], across[i] = _cell(ys[i], pixel[i], area_origin, area.shape)
            _gather(area, index, corners)
            for i in range(count):
                lit = _bilinear(corners, i, down[i], across[i])
                gain[i] = f32(1) / lit if flatten else f32(1) + f32(0) * lit

            for i in range(count):
                line = lines[i] + drifts[i] * height[i]
                index[i], y, x = _cell(line, pixel[i], image_origin, image_shape)
                down[i], across[i] = (y, x) if flatten else (np.rint(y), np.rint(x))
            for band in range(len(image)):
                _gather(image[band], index, corners)
                values = out[targets[band], row, left:]
                for i in range(count):
                    filled = (corners[0, 2 * i] > 0) & (corners[0, 2 * i + 1] > 0)  # 0 is fill
                    filled &= (corners[1, 2 * i] > 0) & (corners[1, 2 * i + 1] > 0)
                    value = _bilinear(corners, i, down[i], across[i]) * gain[i]
                    values[i] = value if filled else np.nan
