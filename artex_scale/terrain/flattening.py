"""Profiles of the terrain under a radar's lines: their place in the image, and their lit area.

Flattening divides β⁰ by the lit area that falls in each pixel, seen along the line of sight
(Small, IEEE TGRS 49(8), 2011). Between two lines the ground is a strip of even width, so that area
is a sum along one profile. Each facet is shared among the pixels that it covers, exactly, and so
flat ground has no stripes.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from artex_scale.core.jit import f32, inline, kernel
from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.geo.geodesy import vertical
from artex_scale.terrain.dem import HIGHEST, Dem
from artex_scale.terrain.geoid import undulation
from artex_scale.terrain.lattice import Lattice, around
from artex_scale.terrain.orbit import dot, length, place_at
from artex_scale.terrain.swath import DEGREE, Swath

#: Why a pixel has no lit area, as bits. The first two are OPERA's codes.
SHADOW, LAYOVER, NO_HEIGHT = 1, 2, 4

#: Planes that `Profiles.layer` gives: degrees, but for the metres above the geoid.
LAYERS = ("incidence", "local_incidence", "height", "slope")

_LEAST_AREA = 0.05  # of flat ground's; with less, a pixel holds little but noise
_BLUR = f32(1)  # pixels over which the radar spreads an echo, and so also layover and shadow
_MOST_RELIEF = 6000.0  # metres that any slope steep enough to lay over or to shade can span
_OVERSHOOT = 1.3  # the cubic surface rises and falls a little beyond its samples
_DRIFT = 8  # the most lines between a place's row of the ground grid and its line in the image
_FAR = f32(1e7)  # beyond any pixel
_BORDER = 3  # samples round the wanted ground, for interpolation and for slopes
_COS, _SIN, _LOOK = 2, 3, 4  # fields of the lattice, after the DEM's row and column


def lattice_step(swath: Swath) -> int:
    """Pixels over which the geometry is straight to a few centimetres."""
    return 64 if swath.spacing < 20 else 32


def visible(swath: Swath, stride: int = 1) -> Window:
    """The part of the ground grid that the image could show, counting every `stride`th row."""
    last = swath.column_of(np.array(swath.conversion.far + HIGHEST))
    return Window(-_DRIFT, 0, swath.shape[0] // stride + _DRIFT, int(last))


@dataclass(frozen=True, eq=False)
class Profiles:
    """The terrain in a `window` of the ground grid."""

    swath: Swath
    window: Window
    geometry: Lattice
    heights: Planes
    #: Where each sample appears along its line.
    pixels: Planes
    #: The columns at which each row starts and stops. Beyond them the planes hold NaN.
    spans: NDArray
    #: The part of the image that shows the wanted ground.
    shown: Window

    @classmethod
    def trace(
        cls, swath: Swath, dem: Dem, rows: NDArray, cols: NDArray, stride: int = 1
    ) -> "Profiles | None":
        """Profiles through the ground between some places, and all that can hide it.

        There are none if the image cannot show that ground, whatever its height.
        """
        wanted = around(rows, cols, _BORDER).intersection(visible(swath, stride))
        if not wanted.size:
            return None
        margin = _margin(swath, dem, wanted, stride)
        window = wanted._replace(left=wanted.left - margin, right=wanted.right + margin)
        spans = _spans(wanted, rows, cols) + np.array([0, 2 * margin])
        step = lattice_step(swath)
        fields = partial(_geometry, swath, dem, stride)
        geometry = Lattice.over(window, fields, (max(step // stride, 1), step))
        heights, conversion = dem.sample(geometry, spans), swath.conversion
        pixels = np.full(window.shape, np.nan, np.float32)
        first, last = _pixels(
            heights,
            geometry,
            swath.range_of(np.arange(window.left, window.right)),
            conversion.at(np.arange(window.top, window.bottom) * stride * swath.interval),
            (conversion.near, conversion.far, conversion.slope),
            spans,
            margin,
            pixels,
        )
        lines = window.top * stride - _DRIFT, window.bottom * stride + _DRIFT
        shown = Window(lines[0], first, lines[1], last + 2).intersection(Window.whole(swath.shape))
        return cls(swath, window, geometry, heights, pixels, spans, shown)

    def lit_area(self) -> tuple[Planes, NDArray[np.uint8]]:
        """For each row and each column of `shown`: β⁰ ÷ γ⁰, and why that is NaN."""
        area = np.empty((len(self.heights), self.shown.shape[1]), np.float32)
        flags = np.empty(area.shape, np.uint8)
        ranges = self.swath.range_of(np.arange(self.window.left, self.window.right))
        ground = self.heights, self.pixels
        _lit_area(*ground, self.geometry, ranges, self.spans, self.shown.left, area, flags)
        return area, flags

    def layer(self, name: str) -> Planes:
        """One of `LAYERS`, over the window."""
        cos = self.geometry.plane(_COS)
        if name == "incidence":
            return np.degrees(np.arccos(cos))
        step = lattice_step(self.swath)
        surface = Lattice.over(self.window, partial(_surface, self.swath), (step, step))
        if name == "height":
            return self.heights - surface.plane(2)
        along, away = (
            np.gradient(self.heights, axis=axis) / surface.plane(axis) for axis in (0, 1)
        )
        steepness = along**2 + away**2
        if name == "slope":
            return np.degrees(np.arctan(np.sqrt(steepness)))
        facing = (cos + np.sqrt(1 - cos**2) * away) / np.sqrt(1 + steepness)
        return np.degrees(np.arccos(np.minimum(facing, 1)))


def _geometry(swath: Swath, dem: Dem, stride: int, rows: NDArray, cols: NDArray) -> list[NDArray]:
    """The DEM's row and column, the incidence (cos and sin) and the look angle, at height 0."""
    time, slant_range = rows * stride * swath.interval, swath.range_of(cols)
    lon, lat = swath.orbit.ground(time, slant_range)
    satellite = swath.orbit.position(time)
    back = (satellite - place_at(lon, lat, 0)) / slant_range[..., None]
    look = np.arccos(dot(back, satellite) / length(satellite))
    cos = dot(back, vertical(lon, lat))
    return [*dem.grid.locate(lon, lat), cos, np.sqrt(1 - cos**2), look]


def _surface(swath: Swath, rows: NDArray, cols: NDArray) -> list[NDArray]:
    """The metres to the next row and to the next column, and the height of the geoid."""
    rows, cols = np.array([rows, rows + 1, rows]), np.array([cols, cols, cols + 1])
    lon, lat = swath.orbit.ground(rows * swath.interval, swath.range_of(cols))
    here, *next_ones = place_at(lon, lat, 0)
    return [*(length(place - here) for place in next_ones), undulation(lon[0], lat[0])]


def _spans(window: Window, rows: NDArray, cols: NDArray) -> NDArray:
    """The columns of a window at which each row enters and leaves the hull of some places."""
    (height, width), reach = window.shape, 2 * _BORDER
    rows = np.clip(np.nan_to_num(rows) - window.top, 0, height - 1).astype(np.intp) + _BORDER
    first, last = np.full(height + reach, np.inf), np.full(height + reach, -np.inf)
    np.fmin.at(first, rows, cols - window.left - _BORDER)
    np.fmax.at(last, rows, cols - window.left + _BORDER + 1)
    first = np.clip(sliding_window_view(first, reach + 1).min(axis=1), 0, width)
    last = np.clip(sliding_window_view(last, reach + 1).max(axis=1), first, width)
    return np.column_stack([first, last]).astype(np.intp)


def _margin(swath: Swath, dem: Dem, window: Window, stride: int) -> int:
    """How many columns away the ground can be that lays over or shades any in a window."""

    def probed(margin: int) -> list[NDArray]:
        ends = (window.top, window.left - margin), (window.bottom, window.right + margin)
        return _geometry(swath, dem, stride, *np.meshgrid(*np.linspace(*ends, 5).T))

    cos, sin = probed(0)[_COS:_LOOK]
    columns_per_metre = np.max([sin / cos, cos / sin]) / swath.spacing
    margin = int(_MOST_RELIEF * columns_per_metre)
    for _ in range(2):  # a narrower margin holds less relief, and so can be narrowed again
        rows, cols = probed(margin)[:2]
        relief = dem.relief(around(rows, cols, border=3))
        margin = min(margin, 8 + int(relief * _OVERSHOOT * columns_per_metre))
    return margin


@inline
def _slant_range(level: float, cos: float, height: float) -> float:
    """The range of a place at a height above one whose range is `level`."""
    return np.sqrt(level * level + height * (height - 2 * level * cos))


@inline
def _field(lattice: Lattice, field: int, row: int, start: int, out: NDArray) -> None:
    """One row of a lattice's field, from the column `start`."""
    cell, part = lattice.cell[row], lattice.part[row]
    starts, steps = lattice.starts[cell, field, start:], lattice.steps[cell, field, start:]
    for i in range(len(out)):
        out[i] = starts[i] + part * steps[i]


@kernel
def _pixels(
    heights: Planes,
    geometry: Lattice,
    ranges: NDArray,
    polynomials: NDArray,
    limits: tuple[float, float, float],
    spans: NDArray,
    margin: int,
    pixels: Planes,
) -> tuple[int, int]:
    """`RangeConversion.pixel` of each sample. Gives the first and last, but for the margins."""
    near, far, slope = limits
    middle, scale = (near + far) / 2, 2 / (far - near)
    cos, first, last = np.empty(len(ranges)), np.int32(_FAR), np.int32(-_FAR)
    for row in range(len(heights)):
        start, stop = spans[row]
        profile, levels, out = heights[row, start:stop], ranges[start:], pixels[row, start:stop]
        terms = polynomials[row]
        _field(geometry, _COS, row, start, cos[: len(profile)])
        for i in range(len(profile)):
            scaled = (_slant_range(levels[i], cos[i], np.float64(profile[i])) - middle) * scale
            within, pixel = min(max(scaled, -1.0), 1.0), 0.0
            for power in range(DEGREE, -1, -1):
                pixel = pixel * within + terms[power]
            out[i] = pixel + (scaled - within) * slope
        wanted = out[margin : len(out) - margin]
        for i in range(len(wanted)):
            first = min(first, np.int32(wanted[i] if wanted[i] < _FAR else _FAR))
            last = max(last, np.int32(wanted[i] if wanted[i] > -_FAR else -_FAR))
    return int(first), int(last)


@kernel
def _lit_area(
    heights: Planes,
    pixels: Planes,
    geometry: Lattice,
    ranges: NDArray,
    spans: NDArray,
    first: int,
    area: Planes,
    flags: NDArray,
) -> None:
    most, width = len(ranges), area.shape[1]
    cos, sin, look, slant = np.empty(most), np.empty(most), np.empty(most), np.empty(most)
    ratios = np.empty(most, np.float32)
    # A row of the image, with room at each end for what falls outside it.
    sums, marks = np.empty(width + 6, np.float32), np.empty(width + 6, np.uint8)
    for row in range(len(heights)):
        start, stop = spans[row]
        profile, levels = heights[row, start:stop], ranges[start:]
        count = len(profile)
        _field(geometry, _COS, row, start, cos[:count])
        _field(geometry, _SIN, row, start, sin[:count])
        _field(geometry, _LOOK, row, start, look[:count])
        for i in range(count):
            slant[i] = _slant_range(levels[i], cos[i], np.float64(profile[i]))
            look[i] += profile[i] * sin[i] / slant[i]  # at 0.01 radians, as good as its arcsine
        for i in range(count - 1):
            across, along = slant[i] * (look[i + 1] - look[i]), slant[i + 1] - slant[i]
            lit = across * sin[i] > _LEAST_AREA * along * cos[i]
            ratios[i] = (across / along if lit else 0.0) if along > 0 else -1.0

        sums[:], marks[:] = np.nan, 0
        _share(ratios, pixels[row, start:stop], first - 3, sums)
        _mark(ratios, look, pixels[row, start:stop], first - 3, marks)
        for i in range(width):
            flags[row, i] = marks[i + 3]
            area[row, i] = sums[i + 3] if (marks[i + 3] == 0) & (sums[i + 3] > 0) else np.nan


@inline
def _index(place: f32, first: int, count: int) -> np.int32:
    """The pixel that holds a place, counted from `first` and kept within `count`. NaN gives 0."""
    index = np.floor(place + f32(0.5)) - f32(first)
    return np.int32(min(index, f32(count - 1)) if index > 0 else f32(0))


@kernel
def _share(ratios: Planes, places: Planes, first: int, sums: Planes) -> None:
    """Give each pixel the ratios of the facets in it, in proportion to what they cover of it.

    A facet's ratio is what it spans across the line of sight for each metre along it. Each also
    writes to the two pixels ahead, for later facets to overwrite, which spares a branch that could
    not be predicted.
    """
    count = len(places) - 1
    index = np.empty(count + 1, np.uint32)
    head, tail, stays = np.empty(count, f32), np.empty(count, f32), np.empty(count, f32)
    for i in range(count + 1):
        index[i] = _index(places[i], first, len(sums) - 2)
    for i in range(count):
        start, end = places[i] + f32(0.5), places[i + 1] + f32(0.5)
        head[i] = (min(end, np.floor(start) + f32(1)) - start) * ratios[i]
        tail[i] = (end - max(start, np.floor(end))) * ratios[i]
        stays[i] = np.floor(start) == np.floor(end)
    total, one, two = f32(0), np.uint64(1), np.uint64(2)
    for i in range(count):
        at = np.uint64(index[i])
        sums[at], sums[at + one], sums[at + two] = total + head[i], ratios[i], ratios[i]
        if index[i + 1] > at + two + one and ratios[i] > 0:
            sums[at + one : index[i + 1]] = ratios[i]
        total = total + tail[i] if stays[i] else tail[i]


@kernel
def _mark(ratios: Planes, look: NDArray, places: Planes, first: int, marks: NDArray) -> None:
    """Flag the pixels under facets that run backwards, or lie below the horizon of nearer ones."""
    horizon = -np.inf
    for i in range(len(places) - 1):
        horizon = look[i] if look[i] > horizon else horizon
        if ratios[i] > 0 and look[i] == horizon:
            continue
        start, end = places[i], places[i + 1]
        if np.isnan(start + end):
            marks[_index(end if np.isnan(start) else start, first, len(marks))] |= NO_HEIGHT
        else:
            low = _index(min(start, end) - _BLUR, first, len(marks))
            for pixel in range(low, _index(max(start, end) + _BLUR, first, len(marks)) + 1):
                marks[pixel] |= LAYOVER if ratios[i] < 0 else SHADOW
