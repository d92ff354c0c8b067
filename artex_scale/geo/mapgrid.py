"""North-up grids that cover rasters, wherever on the globe those lie."""

from collections.abc import Callable, Sequence
from math import ceil, floor
from typing import NamedTuple

import numpy as np
import rasterio
from affine import Affine
from numpy.typing import NDArray
from rasterio.crs import CRS
from rasterio.errors import CRSError

from artex_scale.core.errors import ArtexError
from artex_scale.core.window import Window
from artex_scale.geo.geodesy import Pair
from artex_scale.geo.georef import LON_LAT, AffineGrid, reproject
from artex_scale.geo.grid import MOST_PIXELS, Grid
from artex_scale.geo.resample import resample

_STRAIGHT_METRES = 640  # over this distance, even a spline through mountains hardly bends
_MOST_ENLARGEMENT = 20
_MOST_STRETCH = 50  # in area; longitude and latitude reach it within 2° of a pole
_HARMLESS_PIXELS = 10**7
_POINTS_A_SIDE = 64


class Bounds(NamedTuple):
    """In longitudes, `east` passes 180 rather than start again at -180."""

    west: float
    south: float
    east: float
    north: float

    @classmethod
    def of(cls, x: NDArray, y: NDArray) -> "Bounds":
        return cls(float(x.min()), float(y.min()), float(x.max()), float(y.max()))

    def meets(self, other: "Bounds", slack: float = 0) -> bool:
        """For boxes of degrees, of which either may cross 180° in either way of writing that."""
        own, theirs = (box.east - box.west + 360 * (box.east < box.west) for box in (self, other))
        apart = (other.west - self.west) % 360
        across = apart <= own + slack or 360 - apart <= theirs + slack
        return across and self.south <= other.north + slack and other.south <= self.north + slack


def warp(
    read: Callable[[Window], NDArray], raster: Grid, target: Grid, window: Window, fill: np.generic
) -> NDArray:
    """`resample` onto a grid from `map_grid`, with as few exact places as its pixel size allows."""
    pixel = _transform(target).a * _unit(target.crs)[1]
    step = int(np.clip(_STRAIGHT_METRES / pixel, 8, 64))
    return resample(read, raster, target, window, fill, step=step)


def window_of(raster: Grid, target: Grid) -> Window:
    """A part of a grid from `map_grid` outside which `raster` has no pixel."""
    crs, (size, _, left, _, _, top) = target.crs, _transform(target)[:6]
    assert crs is not None
    west, south, east, north = bounds_of(raster, crs)
    slack = 2 + max(east - west, north - south) / size / 100  # the outline may bulge
    windows = [
        Window(
            floor((top - north) / size - slack),
            floor((west + turn - left) / size - slack),
            ceil((top - south) / size + slack),
            ceil((east + turn - left) / size + slack),
        ).intersection(target.window)
        for turn in ((-360, 0, 360) if crs.is_geographic else (0,))
    ]
    met = [window for window in windows if window.size] or [Window(0, 0, 0, 0)]
    return met[0]._replace(right=met[-1].right)


def _transform(grid: Grid) -> Affine:
    assert isinstance(grid.georef, AffineGrid)
    return grid.georef.transform


def map_grid(
    rasters: Sequence[Grid],
    crs: str | CRS | None = None,
    resolution: float | None = None,
    bounds: Sequence[float] | None = None,
) -> Grid:
    """The grid over `rasters`, or over `bounds`, with its lines on multiples of `resolution`.

    `crs` may be "utm", the zone of the first raster. That is also the default, unless all share
    a map grid's CRS. The default resolution is that of the finest raster.
    """
    pixel = min(_pixel_size(raster) for raster in rasters)
    target = _settle_crs(crs, rasters)
    unit, metres = _unit(target)
    natural = float(f"{pixel / metres:.3g}")
    size = resolution or natural

    if bounds is None:
        west, south, east, north = _union([bounds_of(each, target) for each in rasters], target)
    else:
        west, south, east, north = bounds
        east += 360 * (target.is_geographic and east < west)
        if east <= west or north <= south:
            raise ArtexError(f"The bounds {list(bounds)} are empty: give west, south, east, north.")
    if resolution and not natural / _MOST_ENLARGEMENT <= size <= max(east - west, north - south):
        raise ArtexError(
            f"A resolution of {size:g} does not suit {rasters[0].source}: it is counted in the "
            f"units of {target} ({unit}), so give one nearer {natural:g}."
        )

    # Rounding keeps a bound that is on a grid line, give or take an ulp, on that line.
    left, bottom = (floor(round(edge / size, 6)) for edge in (west, south))
    right, top = (ceil(round(edge / size, 6)) for edge in (east, north))
    shape = top - bottom, right - left
    if shape[0] * shape[1] > _HARMLESS_PIXELS:
        for raster in rasters:
            _check_stretch(raster, target)
    if shape[0] * shape[1] > MOST_PIXELS:
        raise ArtexError(
            f"A grid over {rasters[0].source} would have {shape[0]:,} × {shape[1]:,} pixels, over "
            f"the limit of {MOST_PIXELS:,}: give a coarser resolution or smaller bounds."
        )
    transform = Affine(size, 0, left * size, 0, -size, top * size)
    return Grid(shape, AffineGrid(transform, target), f"the grid in {target}")


def _check_stretch(raster: Grid, crs: CRS) -> None:
    """Refuse a CRS in which a raster would take many times its own number of pixels."""
    west, south, east, north = bounds_of(raster, crs)
    longest = max(raster.shape) * _pixel_size(raster)
    stretch = (east - west) * (north - south) * (_unit(crs)[1] / longest) ** 2
    if stretch > _MOST_STRETCH:
        raise ArtexError(
            f"{raster.source} would be stretched to {stretch:,.0f} times its size in "
            f"{crs}: give a CRS that suits its place, such as --crs {local_crs(raster)}."
        )


def parse_crs(text: str | CRS) -> CRS:
    try:
        with rasterio.Env():  # or GDAL prints its own complaint
            crs = CRS.from_user_input(text)
    except (CRSError, ValueError):
        crs = CRS()
    if not (crs.is_geographic or crs.is_projected):
        raise ArtexError(f"'{text}' is not a map's CRS: give one such as EPSG:32633, or utm.")
    return crs


def local_crs(raster: Grid) -> CRS:
    """The UTM zone of a raster's middle, or the polar stereographic one beyond UTM's reach."""
    lon, lat = raster.georef.to_world(raster.shape[1] / 2, raster.shape[0] / 2, LON_LAT)
    zone = int((lon + 180) % 360 // 6) + 1 if -80 <= lat <= 84 else 61
    return CRS.from_epsg((32600 if lat >= 0 else 32700) + zone)


def outline(raster: Grid, crs: CRS) -> Pair:
    """A closed ring round a raster. Longitudes run on without a jump, and go round by a pole."""
    height, width = raster.shape
    along = np.linspace(0, 4, 4 * _POINTS_A_SIDE + 1)
    columns = np.interp(along, range(5), [0, width, width, 0, 0])
    rows = np.interp(along, range(5), [0, 0, height, height, 0])
    x, y = raster.georef.to_world(columns, rows, crs)
    if not np.isfinite([x, y]).all() or (not crs.is_geographic and _is_torn(x)):
        raise ArtexError(
            f"{raster.source} reaches over the edge of {crs}: give another CRS, such as utm."
        )
    if not crs.is_geographic:
        return x, y
    x = np.unwrap(x, period=360)
    x -= 360 * ((x.min() + 180) // 360)
    if abs(x[-1] - x[0]) < 180:
        return x, y
    pole = np.copysign(90, y.mean())
    return np.append(x, [x[-1], x[0], x[0]]), np.append(y, [pole, pole, y[0]])


def bounds_of(raster: Grid, crs: CRS) -> Bounds:
    return Bounds.of(*outline(raster, crs))


def bounds_of_points(x: NDArray, y: NDArray, source: CRS | None, crs: CRS) -> Bounds:
    """The bounds in `crs` of points in `source`."""
    x, y = reproject(x, y, source, crs)
    if not np.isfinite([x, y]).all():
        raise ArtexError(f"The area reaches over the edge of {crs}: give another CRS, or less.")
    return Bounds.of(np.unwrap(x, period=360) if crs.is_geographic else x, y)


def _unit(crs: CRS) -> tuple[str, float]:
    """The name of a CRS's unit, and its length in metres."""
    return ("degrees", 111_320) if crs.is_geographic else crs.linear_units_factor


def _is_torn(x: NDArray) -> bool:
    """Whether a ring jumps from one side of a world map to the other."""
    return abs(np.diff(x)).max() > np.ptp(x) / 2


def _union(all_bounds: Sequence[Bounds], crs: CRS) -> Bounds:
    wests, souths, easts, norths = np.array(all_bounds).T
    if not crs.is_geographic:
        return Bounds(wests.min(), souths.min(), easts.max(), norths.max())
    # Start at whichever raster makes the way east round all of them shortest.
    span, west = min((((wests - west) % 360 + easts - wests).max(), west) for west in wests)
    if span > 180:
        west, span = -180, 360
    return Bounds(west, souths.min(), west + span, norths.max())


def _pixel_size(raster: Grid) -> float:
    if (size := raster.pixel_size) is None:
        raise ArtexError(f"{raster.source} has no place on a map: georeference its scene first.")
    return size


def _settle_crs(crs: str | CRS | None, rasters: Sequence[Grid]) -> CRS:
    own = rasters[0].crs
    if crs is None and all(isinstance(r.georef, AffineGrid) and r.crs == own for r in rasters):
        return own
    return local_crs(rasters[0]) if crs is None or str(crs).lower() == "utm" else parse_crs(crs)
