"""Where a raster lies: on an affine grid, under control points, or nowhere.

Pixel coordinates count from the outer corner of the first pixel, whose centre is (0.5, 0.5).
World coordinates are x then y, so longitude comes before latitude.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypeGuard

import numpy as np
from affine import Affine
from numpy.typing import ArrayLike, NDArray
from rasterio import warp
from rasterio._err import CPLE_BaseError
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.env import Env
from rasterio.io import DatasetReader
from rasterio.rpc import RPC
from rasterio.session import DummySession
from rasterio.transform import RPCTransformer

from artex_scale.core.errors import ArtexError
from artex_scale.core.window import Shape, Window
from artex_scale.geo.geodesy import Pair, Spline, TangentPlane, earth_centred, smooth_field

LON_LAT = CRS.from_epsg(4326)

#: A projection that distorts areas by less than this, as UTM does, is taken at its word.
_FAITHFUL = 0.005
_CONTROL_LINES = 21


def _pair(x: ArrayLike, y: ArrayLike) -> Pair:
    first, second = np.broadcast_arrays(np.asarray(x, np.float64), np.asarray(y, np.float64))
    return first, second


def reproject(
    x: ArrayLike, y: ArrayLike, source: CRS | str | None, target: CRS | str | None
) -> Pair:
    """Points in another CRS, infinite where it cannot show them. Without two CRSs, as they are."""
    x, y = _pair(x, y)
    if source is None or target is None or source == target or x.size == 0:
        return x, y
    try:
        with Env.from_defaults(DummySession()):  # or each call might start a boto3 session
            moved = warp.transform(source, target, x.ravel(), y.ravel())
    except CPLE_BaseError:  # one point outside the projection fails them all
        from pyproj import Transformer
        from pyproj.exceptions import ProjError

        try:
            moved = Transformer.from_crs(source, target, always_xy=True).transform(x, y)
        except ProjError:
            first, second = (str(crs).partition(",")[0][:60] for crs in (source, target))
            raise ArtexError(
                f"There is no way from the CRS {first} to {second}; correct the file that has it."
            ) from None
    return np.reshape(moved[0], x.shape), np.reshape(moved[1], x.shape)


def _on_earth(crs: CRS | None) -> TypeGuard[CRS]:
    return crs is not None and (crs.is_geographic or crs.is_projected)


def _ground_area(georef: "Georef", cols: NDArray, rows: NDArray) -> NDArray:
    """Square metres of ellipsoid under pixels centred on these places."""
    cols, rows = _pair(cols, rows)
    sides = [cols - 0.5, cols + 0.5, cols, cols], [rows, rows, rows - 0.5, rows + 0.5]
    west, east, north, south = earth_centred(*georef.to_world(*sides, LON_LAT))
    return np.linalg.norm(np.cross(east - west, south - north), axis=-1)


def _pixel_size(georef: "AffineGrid | ControlPoints", shape: Shape) -> float | None:
    """The side of a square as large as the middle pixel."""
    if not _on_earth(georef.crs):
        return None
    area = georef.area_at(np.array(shape[1] / 2), np.array(shape[0] / 2))
    return float(np.sqrt(area)) if 0 < area < np.inf else None


def pixel_sides(georef: "Georef", shape: Shape) -> tuple[float, float] | None:
    """The height and width in metres of the middle pixel, if that is on the Earth."""
    if georef.pixel_size(shape) is None:
        return None
    rows, cols = np.array(shape)[:, None] / 2 + [[-0.5, 0.5, 0, 0], [0, 0, -0.5, 0.5]]
    top, bottom, left, right = earth_centred(*georef.to_world(cols, rows, LON_LAT))
    return float(np.linalg.norm(bottom - top)), float(np.linalg.norm(right - left))


@dataclass(frozen=True)
class AffineGrid:
    """A map grid, which may be rotated, south-up or oblong."""

    transform: Affine
    crs: CRS | None = None

    def to_world(self, cols: ArrayLike, rows: ArrayLike, crs: CRS | str | None = None) -> Pair:
        return reproject(*_apply(self.transform, cols, rows), self.crs, crs)

    def to_pixels(self, x: ArrayLike, y: ArrayLike, crs: CRS | str | None = None) -> Pair:
        x, y = reproject(x, y, crs, self.crs)
        with np.errstate(invalid="ignore"):
            if self.crs is not None and self.crs.is_geographic:
                # A grid may run past 180°, so take the turn of the globe that starts near it.
                x = x - 360 * np.floor((x - self._westmost) / 360)
            return _apply(~self.transform, x, y)

    @property
    def _westmost(self) -> float:
        """Well west of the grid's corner, unless a grid of the whole globe may start there."""
        corner, step = self.transform.c, self.transform.a
        return corner - 1e-9 if -180 - step <= corner <= -180 else corner - 90

    def crop(self, window: Window) -> "AffineGrid":
        a, b, _, d, e, _ = self.transform[:6]
        x, y = self.to_world(window.left, window.top)
        return AffineGrid(Affine(a, b, float(x), d, e, float(y)), self.crs)

    def coarsen(self, step: int) -> "AffineGrid":
        a, b, x, d, e, y = self.transform[:6]
        return AffineGrid(Affine(a * step, b * step, x, d * step, e * step, y), self.crs)

    def profile(self) -> dict[str, object]:
        return {"transform": self.transform, "crs": self.crs}

    def pixel_size(self, shape: Shape) -> float | None:
        return _pixel_size(self, shape)

    def pixel_area(self, window: Window) -> NDArray | None:
        """True square metres, in an array that broadcasts to the window."""
        if not _on_earth(self.crs):
            return None
        if self.crs.is_geographic and self.transform.d == 0:
            return self.area_at(np.array(0.5), np.arange(window.top, window.bottom)[:, None] + 0.5)
        return smooth_field(self.area_at, window, step=256)

    def area_at(self, cols: NDArray, rows: NDArray) -> NDArray:
        assert self.crs is not None
        true = _ground_area(self, cols, rows)
        if self.crs.is_geographic:
            return true
        nominal = abs(self.transform.determinant) * self.crs.linear_units_factor[1] ** 2
        return np.where(abs(true / nominal - 1) > _FAITHFUL, true, nominal)


def _apply(transform: Affine, x: ArrayLike, y: ArrayLike) -> Pair:
    a, b, c, d, e, f = transform[:6]
    x, y = _pair(x, y)
    return a * x + b * y + c, d * x + e * y + f


class ControlPoint(NamedTuple):
    row: float
    col: float
    x: float
    y: float
    z: float = 0.0


@dataclass(frozen=True)
class ControlPoints:
    """Radar geometry: a thin-plate spline runs through the points.

    Longitudes and latitudes are fitted on a plane that touches the globe at the scene, so neither
    a pole nor the 180° meridian is a special case.
    """

    points: tuple[ControlPoint, ...]
    crs: CRS | None = LON_LAT

    @classmethod
    def of(cls, *fields: ArrayLike, crs: CRS | None = LON_LAT) -> "ControlPoints":
        """From an array for each field of a `ControlPoint`, without the points that lie nowhere."""
        table = np.column_stack([np.ravel(f) for f in np.broadcast_arrays(*fields)]).astype(float)
        table = table[(np.abs(table) < 1e15).all(axis=1)]
        if crs and crs.is_geographic:
            table = table[np.abs(table[:, 3]) <= 90]
        if len(table) < 3:
            raise ValueError("fewer than three of its points have coordinates")
        return cls(tuple(ControlPoint(*point) for point in table.tolist()), crs)

    def to_world(self, cols: ArrayLike, rows: ArrayLike, crs: CRS | str | None = None) -> Pair:
        plane, forward, _ = _fit(self)
        x, y = forward(*_pair(cols, rows))
        return reproject(*(plane.to_globe(x, y) if plane else (x, y)), self.crs, crs)

    def to_pixels(self, x: ArrayLike, y: ArrayLike, crs: CRS | str | None = None) -> Pair:
        plane, forward, backward = _fit(self)
        x, y = reproject(x, y, crs, self.crs)
        with np.errstate(invalid="ignore"):
            guess = place = np.array(backward(*(plane.from_globe(x, y) if plane else (x, y))))
            for _ in range(2):  # between the points, the two splines are not quite inverses
                place = place + guess - backward(*forward(*place))
        return place[0], place[1]

    def crop(self, window: Window) -> "ControlPoints":
        moved = (p._replace(row=p.row - window.top, col=p.col - window.left) for p in self.points)
        return ControlPoints(tuple(moved), self.crs)

    def coarsen(self, step: int) -> "ControlPoints":
        moved = (p._replace(row=p.row / step, col=p.col / step) for p in self.points)
        return ControlPoints(tuple(moved), self.crs)

    def profile(self) -> dict[str, object]:
        points = [GroundControlPoint(*p, id=str(i)) for i, p in enumerate(self.points, 1)]
        return {"gcps": points, "crs": self.crs or CRS()}

    def pixel_size(self, shape: Shape) -> float | None:
        return _pixel_size(self, shape)

    def pixel_area(self, window: Window) -> NDArray | None:
        return smooth_field(self.area_at, window, step=256) if _on_earth(self.crs) else None

    def area_at(self, cols: NDArray, rows: NDArray) -> NDArray:
        return _ground_area(self, cols, rows)


@lru_cache(maxsize=16)
def _fit(georef: ControlPoints) -> tuple[TangentPlane | None, Spline, Spline]:
    rows, cols, x, y, _ = np.array(georef.points).T
    plane = TangentPlane.amid(x, y) if georef.crs and georef.crs.is_geographic else None
    world = plane.from_globe(x, y) if plane else (x, y)
    return plane, Spline((cols, rows), world), Spline(world, (cols, rows))


@dataclass(frozen=True)
class Unreferenced:
    """A picture. Its only coordinates are its columns and rows."""

    crs: None = None

    def to_world(self, cols: ArrayLike, rows: ArrayLike, crs: CRS | str | None = None) -> Pair:
        if crs is not None:
            raise ArtexError(
                "The raster has no georeferencing, so map coordinates cannot be placed on it; "
                "georeference it, or give columns and rows with no CRS."
            )
        return _pair(cols, rows)

    def to_pixels(self, x: ArrayLike, y: ArrayLike, crs: CRS | str | None = None) -> Pair:
        return self.to_world(x, y, crs)

    def crop(self, window: Window) -> "Unreferenced":
        return self

    def coarsen(self, step: int) -> "Unreferenced":
        return self

    def profile(self) -> dict[str, object]:
        return {}

    def pixel_size(self, shape: Shape) -> None:
        return None

    def pixel_area(self, window: Window) -> None:
        return None


Georef = AffineGrid | ControlPoints | Unreferenced


def georef_of(dataset: DatasetReader) -> Georef:
    """The georeferencing of an open dataset, by the first of GDAL's four ways that reaches a CRS.

    Rational polynomials and geolocation arrays become control points. Raises `ValueError` for a
    dataset that is placed in a way that cannot be used.
    """
    transform, (gcps, gcp_crs) = dataset.transform, dataset.gcps
    grid = None if transform.is_identity else AffineGrid(transform, dataset.crs or None)
    if grid and (transform.is_degenerate or not np.isfinite(transform[:6]).all()):
        grid, fault = None, "its transform has no area"
    else:
        fault = f"it has only {len(gcps)} control point(s)" if gcps else ""
    if grid and grid.crs:
        return grid
    if len(gcps) >= 3 and (gcp_crs or not grid):
        crs = gcp_crs or (LON_LAT if dataset.driver == "ENVI" else None)  # its "geo points"
        return ControlPoints.of(
            *np.transpose([(p.row, p.col, p.x, p.y, p.z or 0) for p in gcps]), crs=crs
        )
    if dataset.rpcs:
        return _from_polynomials(dataset.rpcs, dataset.shape)
    if not grid and (arrays := dataset.tags(ns="GEOLOCATION")):
        return _from_geolocation(arrays, dataset.name)
    if fault and not grid:
        raise ValueError(fault)
    return grid or Unreferenced()


def control_lines(length: int) -> NDArray[np.intp]:
    """The rows, or columns, of a raster at which to take control points."""
    return np.unique(np.linspace(0, length - 1, _CONTROL_LINES).round()).astype(np.intp)


def _from_polynomials(rpcs: RPC, shape: Shape) -> ControlPoints:
    """The ground is taken to lie at the polynomials' own mean height."""
    rows, cols = (axis.ravel() for axis in np.meshgrid(*(control_lines(n + 1) for n in shape)))
    heights = np.full(rows.shape, rpcs.height_off)
    with RPCTransformer(rpcs, rpc_pixel_error_threshold=0.01) as transformer:
        lon, lat = transformer.xy(rows, cols, heights, offset="ul")
    return ControlPoints.of(rows, cols, lon, lat, heights)


def _from_geolocation(tags: dict[str, str], name: str) -> ControlPoints:
    """From rasters of x and y, each of whose pixels stands for some of the scene's."""
    places = []
    for axis in "YX" if tags.get("SWAP_XY", "").upper() in ("YES", "TRUE") else "XY":
        path = tags[f"{axis}_DATASET"]
        if tags.get(f"{axis}_DATASET_RELATIVE_TO_SOURCE", "").upper() in ("YES", "TRUE"):
            path = f"{name.rpartition('/')[0]}/{path}"
        with QuietReader(path) as array:
            band, rows, cols = int(tags.get(f"{axis}_BAND", 1)), *map(control_lines, array.shape)
            lines = [
                array.read(band, window=((r, r + 1), (0, array.width)), masked=True) for r in rows
            ]
            values = np.ma.concatenate(lines)[:, cols].astype(float).filled(np.nan)
            places.append((values * array.scales[band - 1] + array.offsets[band - 1], rows, cols))
    (x, rows, cols), (y, _, y_cols) = places
    if len(rows) == 1:  # each is a single line, for its own axis
        y, rows = y.T, y_cols
    middle = 0.5 * (tags.get("GEOREFERENCING_CONVENTION") == "PIXEL_CENTER")
    down, across = (
        (along + middle) * float(tags.get(f"{axis}_STEP", 1)) + float(tags.get(f"{axis}_OFFSET", 0))
        for along, axis in [(rows[:, None], "LINE"), (cols, "PIXEL")]
    )
    return ControlPoints.of(down, across, x, y, crs=CRS.from_user_input(tags.get("SRS") or LON_LAT))


class QuietReader(DatasetReader):
    """A dataset that may be a plain picture."""

    def _has_gcps_or_rpcs(self) -> bool:
        """Keeps rasterio from warning of one, which no thread-safe filter could do."""
        return True
