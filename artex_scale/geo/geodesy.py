"""The arithmetic behind georeferencing: the ellipsoid, splines and smooth fields."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.window import Window

Pair = tuple[NDArray, NDArray]

_EQUATORIAL_RADIUS, _ECCENTRICITY_SQUARED = 6378137.0, 6.69437999014e-3  # WGS 84


def vertical(lon: NDArray, lat: NDArray) -> NDArray:
    """The unit vector that points up from the ellipsoid, along a new last axis."""
    lon, lat = np.radians(lon), np.radians(lat)
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)


def earth_centred(lon: NDArray, lat: NDArray) -> NDArray:
    """Places on the ellipsoid in metres from the Earth's centre, along a new last axis."""
    with np.errstate(invalid="ignore"):
        up = vertical(lon, lat)
    radius = _EQUATORIAL_RADIUS / np.sqrt(1 - _ECCENTRICITY_SQUARED * up[..., 2:] ** 2)
    return radius * up * (1, 1, 1 - _ECCENTRICITY_SQUARED)


def geodetic(place: NDArray) -> Pair:
    """The longitude and latitude of places on the ellipsoid: the inverse of `earth_centred`."""
    x, y, z = np.moveaxis(place, -1, 0).copy()
    from_axis = np.hypot(x, y) * (1 - _ECCENTRICITY_SQUARED)
    return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, from_axis))


@dataclass(frozen=True, eq=False)
class TangentPlane:
    """A stereographic projection about any place. `axes` are east, north and up there."""

    axes: NDArray

    @classmethod
    def amid(cls, lon: NDArray, lat: NDArray) -> "TangentPlane":
        up = vertical(lon, lat).mean(axis=0)
        up /= np.linalg.norm(up)
        meridian = np.arctan2(up[1], up[0])
        east = np.array([-np.sin(meridian), np.cos(meridian), 0])
        return cls(np.array([east, np.cross(up, east), up]))

    def from_globe(self, lon: NDArray, lat: NDArray) -> Pair:
        east, north, up = np.einsum("...j,ij->i...", vertical(lon, lat), self.axes)
        return east / (1 + up), north / (1 + up)

    def to_globe(self, u: NDArray, v: NDArray) -> Pair:
        x, y, z = np.einsum("i...,ij->j...", [2 * u, 2 * v, 1 - u * u - v * v], self.axes)
        return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))


class Spline:
    """The thin-plate spline that takes each source point to its target."""

    MOST_KNOTS = 1500  # the fit is cubic in their number
    _BATCH = 256

    def __init__(self, sources: Pair, targets: Pair) -> None:
        knots, kept = np.unique(np.column_stack(sources), axis=0, return_index=True)
        some = np.random.default_rng(0).permutation(len(knots))[: self.MOST_KNOTS]
        knots, values = knots[some], np.column_stack(targets)[kept[some]]
        self._centre, self._spread = knots.mean(axis=0), knots.std(axis=0).max() or 1.0
        self._knots = (knots - self._centre) / self._spread
        basis = self._basis(self._knots)
        system = np.vstack([basis, np.hstack([basis[:, -3:].T, np.zeros((3, 3))])])
        system[np.diag_indices(len(system))] += 1e-12  # points on one line still have a solution
        self._weights = np.linalg.solve(system, np.vstack([values, np.zeros((3, 2))])).T.copy()

    def _basis(self, points: NDArray) -> NDArray:
        x, y = points[:, :1], points[:, 1:]
        r2 = (x - self._knots[:, 0]) ** 2 + (y - self._knots[:, 1]) ** 2
        return np.hstack([r2 * np.log(r2 + 1e-300), x, y, np.ones_like(x)])

    def __call__(self, x: NDArray, y: NDArray) -> Pair:
        points = (np.column_stack([np.ravel(x), np.ravel(y)]) - self._centre) / self._spread
        values = np.empty_like(points)
        for start in range(0, len(points), self._BATCH):
            batch = slice(start, start + self._BATCH)
            # Not BLAS, whose rounding depends on where in the batch a point stands.
            values[batch] = np.einsum("pk,ck->pc", self._basis(points[batch]), self._weights)
        return values[:, 0].reshape(np.shape(x)), values[:, 1].reshape(np.shape(x))


def lattice(window: Window, step: int) -> Pair:
    """The columns and rows of the centres of every `step`-th pixel of a scene, around a window."""
    rows, cols = (
        np.arange(start // step, (stop - 1) // step + 2) * step + 0.5
        for start, stop in [(window.top, window.bottom), (window.left, window.right)]
    )
    across, down = np.meshgrid(cols, rows)
    return across, down


def smooth_field(
    function: Callable[[NDArray, NDArray], NDArray], window: Window, *, step: int
) -> NDArray:
    """A slowly varying `function(cols, rows)` at the window's pixel centres.

    It is computed every `step` pixels from the scene's origin and interpolated, so a pixel's value
    does not depend on the window. A constant comes back with both axes of length 1.
    """
    field = np.asarray(function(*lattice(window, step)))
    if (field == field[..., :1, :1]).all():
        return field[..., :1, :1]
    cell, part = np.divmod(np.arange(window.left, window.right) - window.left // step * step, step)
    with np.errstate(invalid="ignore"):
        field = field.take(cell, -1) + np.diff(field, axis=-1).take(cell, -1) * (part / step)
        cell, part = np.divmod(
            np.arange(window.top, window.bottom) - window.top // step * step, step
        )
        result = np.diff(field, axis=-2).take(cell, -2)
        result *= (part / step)[:, None]
        result += field.take(cell, -2)
    return result
