"""Where the ground appears in an image of ground range, such as a Sentinel-1 GRD.

Lines and pixels index centres, so the first pixel reaches from -0.5 to 0.5. Heights are above
the WGS 84 ellipsoid, and times count from the first line.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import NDArray

from artex_scale.core.window import Shape
from artex_scale.geo.geodesy import Pair
from artex_scale.terrain.orbit import Orbit, length, place_at

_LIGHT = 299_792_458.0  # metres a second
DEGREE = 12  # follows the widest swath to a fortieth of a pixel


@dataclass(frozen=True, eq=False)
class RangeConversion:
    """From slant range to pixel: a polynomial for each of some times, and a line between them.

    The polynomials take the range scaled to run from -1 at `near` to 1 at `far`. They would turn
    back beyond the swath, so there the pixel grows by `slope` for each unit instead.
    """

    times: NDArray
    polynomials: NDArray
    near: float
    far: float
    slope: float

    @classmethod
    def through(cls, times: NDArray, ranges: NDArray, pixels: NDArray) -> "RangeConversion":
        """Fit the `pixels`, as `(times, ranges)`. Raises ValueError if they are out of order."""
        if not ((np.diff(times) > 0).all() and (np.diff(pixels) > 0).all()):
            raise ValueError("its ground ranges do not grow with slant range")
        scaled = np.interp(ranges, ranges[[0, -1]], [-1, 1])
        fitted = polynomial.polyfit(scaled, pixels.T, DEGREE).T
        return cls(times, fitted, ranges[0], ranges[-1], np.ptp(pixels[0]) / 2)

    def at(self, time: NDArray) -> NDArray:
        """The polynomial of each time, along a new last axis."""
        if len(self.times) == 1:
            return np.tile(self.polynomials[0], (*np.shape(time), 1))
        first = np.clip(np.searchsorted(self.times, time) - 1, 0, len(self.times) - 2)
        # Early products end most of a second after their last polynomial.
        part = np.clip((time - self.times[first]) / np.diff(self.times)[first], -1, 2)
        return self.polynomials[first] + part[..., None] * np.diff(self.polynomials, axis=0)[first]

    def pixel(self, time: NDArray, slant_range: NDArray) -> NDArray:
        scaled = (2 * slant_range - self.near - self.far) / (self.far - self.near)
        within, terms = np.clip(scaled, -1, 1), np.moveaxis(self.at(time), -1, 0)
        return polynomial.polyval(within, terms, tensor=False) + (scaled - within) * self.slope


@dataclass(frozen=True, eq=False)
class Swath:
    """The geometry of one image.

    It also defines the *ground grid*: the ellipsoid, ruled with a row under each line and a column
    for about each pixel. A row is what one pulse sees, so layover and shadow happen within it.
    """

    shape: Shape
    orbit: Orbit
    conversion: RangeConversion
    #: Seconds from one line to the next.
    interval: float
    #: Metres of ground from one pixel to the next.
    spacing: float
    #: Lines to add, for the part of the bistatic delay that the annotation does not state.
    line_offset: float = 0.0

    def to_image(self, lon: NDArray, lat: NDArray, height: NDArray | float) -> Pair:
        """The line and pixel that show a place."""
        time, slant_range = self.orbit.closest_approach(place_at(lon, lat, height))
        return self.line(time, slant_range), self.conversion.pixel(time, slant_range)

    def line(self, time: NDArray, slant_range: NDArray) -> NDArray:
        """The satellite moves on while an echo returns, which is allowed for at mid-swath only."""
        delay = (slant_range - (self.conversion.near + self.conversion.far) / 2) / _LIGHT
        return (time - delay) / self.interval + self.line_offset

    def footprint(self, height: float) -> Pair:
        """Longitudes and latitudes on an even grid over the image, if all of it lay at a height."""
        times = np.linspace(-1, self.shape[0], 9) * self.interval
        ranges = np.linspace(self.conversion.near, self.conversion.far, 65)
        pixels = self.conversion.pixel(*np.meshgrid(times, ranges, indexing="ij"))
        across = np.linspace(-1, self.shape[1], 9)
        slant_range = np.array([np.interp(across, row, ranges) for row in pixels])
        return self.orbit.ground(np.broadcast_to(times[:, None], (9, 9)), slant_range, height)

    def range_of(self, column: NDArray) -> NDArray:
        """The slant range of the ellipsoid in columns of the ground grid."""
        orbit, earth = self._radii
        angle = self._angle(np.array(self.conversion.near)) + column * self.spacing / earth
        return np.sqrt(orbit**2 + earth**2 - 2 * orbit * earth * np.cos(angle))

    def column_of(self, slant_range: NDArray, side: NDArray | float = 1) -> NDArray:
        """The inverse of `range_of`. Each range recurs on the other `side` of the track."""
        angle = side * self._angle(slant_range) - self._angle(np.array(self.conversion.near))
        return angle * self._radii[1] / self.spacing

    def _angle(self, slant_range: NDArray) -> NDArray:
        """The angle at the Earth's centre between the satellite and the ground."""
        orbit, earth = self._radii
        return np.arccos(
            np.minimum((orbit**2 + earth**2 - slant_range**2) / (2 * orbit * earth), 1)
        )

    @cached_property
    def _radii(self) -> tuple[float, float]:
        """How far the satellite and the ground are from the Earth's centre, amid the image."""
        time = np.array(self.shape[0] * self.interval / 2)
        ground = place_at(*self.orbit.ground(time, np.array(self.conversion.near)), 0)
        return float(length(self.orbit.position(time))), float(length(ground))
