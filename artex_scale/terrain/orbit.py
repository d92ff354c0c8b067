"""A satellite's path, and the zero-Doppler geometry between it and the ground.

Places are in metres from the Earth's centre and turn with the Earth, along a last axis of three.
Each solver takes a fixed number of steps, so that no result depends on the points beside it.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import NDArray

from artex_scale.geo.geodesy import Pair, earth_centred, geodetic, vertical

_DEGREE = 5
_MOST_MISFIT = 2.0  # in m and m/s; real state vectors fit a hundred times better
_STEPS = 3


def dot(a: NDArray, b: NDArray) -> NDArray:
    return a[..., 0] * b[..., 0] + a[..., 1] * b[..., 1] + a[..., 2] * b[..., 2]


def length(vector: NDArray) -> NDArray:
    return np.sqrt(dot(vector, vector))


def place_at(lon: NDArray, lat: NDArray, height: NDArray | float) -> NDArray:
    """The place at a height above the ellipsoid."""
    return earth_centred(lon, lat) + np.asarray(height)[..., None] * vertical(lon, lat)


@dataclass(frozen=True, eq=False)
class Orbit:
    """Polynomials in the seconds since `middle`, for the position and for the velocity.

    The velocity is not taken from the positions, since the processor used the one that is listed.
    """

    positions: NDArray
    velocities: NDArray
    middle: float

    @classmethod
    def through(cls, times: NDArray, positions: NDArray, velocities: NDArray) -> "Orbit":
        """Fit state vectors. Raises ValueError if they lie on no smooth path."""
        if len(times) < 4 or (np.diff(times) <= 0).any():
            raise ValueError("its orbit does not have four or more state vectors in order")
        middle, degree = float(times.mean()), min(_DEGREE, len(times) - 1)
        states = np.hstack([positions, velocities])
        fitted, _ = polynomial.polyfit(times - middle, states, degree, full=True)
        orbit = cls(fitted[:, :3], fitted[:, 3:], middle)
        moved = orbit._at(times, polynomial.polyder(orbit.positions))
        misfits = orbit.position(times) - positions, moved - velocities
        if not length(np.array(misfits)).max() < _MOST_MISFIT:
            raise ValueError("its state vectors do not lie on one orbit")
        return orbit

    def _at(self, time: NDArray, coefficients: NDArray) -> NDArray:
        return np.moveaxis(polynomial.polyval(time - self.middle, coefficients), 0, -1)

    def position(self, time: NDArray) -> NDArray:
        return self._at(time, self.positions)

    def velocity(self, time: NDArray) -> NDArray:
        return self._at(time, self.velocities)

    def closest_approach(self, place: NDArray) -> Pair:
        """The time at which a place has no Doppler shift, and its slant range then."""
        time, accelerations = np.array(self.middle), polynomial.polyder(self.velocities)
        for _ in range(_STEPS):
            sight, velocity = place - self.position(time), self.velocity(time)
            rate = dot(velocity, velocity) - dot(sight, self._at(time, accelerations))
            time = time + dot(sight, velocity) / rate
        return time, length(place - self.position(time))

    def side(self, time: NDArray, place: NDArray) -> NDArray:
        """1 for a place to the right of the track, where the radar looks, and -1 to the left."""
        return np.sign(dot(place, np.cross(self.velocity(time), self.position(time))))

    def ground(self, time: NDArray, slant_range: NDArray, height: NDArray | float = 0.0) -> Pair:
        """The longitude and latitude, to the right of the track, of a time, range and height."""
        position, velocity = self.position(time), self.velocity(time)
        right = np.cross(velocity, position)
        down = np.cross(velocity, right)
        right, down = (axis / length(axis)[..., None] for axis in (right, down))
        distance = -dot(position, down)
        lon, lat = geodetic(position)
        for _ in range(_STEPS + 2):  # the Earth is taken for a sphere through the last answer
            radius = length(place_at(lon, lat, height))
            below = (dot(position, position) + slant_range**2 - radius**2) / (2 * distance)
            aside = np.sqrt(np.maximum(slant_range**2 - below**2, 0))
            place = position + below[..., None] * down + aside[..., None] * right
            lon, lat = geodetic(place - np.asarray(height)[..., None] * vertical(lon, lat))
        return lon, lat
