"""A GRD on a map grid, and what its DEM says of the area that is wanted."""

from dataclasses import replace
from math import isqrt
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.errors import ArtexError, OutsideAreaError
from artex_scale.core.locations import redact
from artex_scale.core.window import Window
from artex_scale.geo.georef import LON_LAT, AffineGrid, ControlPoint, ControlPoints
from artex_scale.geo.grid import Grid
from artex_scale.geo.mapgrid import local_crs, map_grid, parse_crs
from artex_scale.read.product import Product
from artex_scale.read.sentinel1.annotation import read_geometry, read_swath
from artex_scale.read.sentinel1.calibration import Calibrated, recalibrated
from artex_scale.read.sentinel1.dems import checked, open_dem
from artex_scale.scene import Channel, Pixels, Scene, read_channels
from artex_scale.terrain import copernicus
from artex_scale.terrain.dem import LOWEST, box_round
from artex_scale.terrain.flattening import LAYERS, LAYOVER, NO_HEIGHT, SHADOW
from artex_scale.terrain.geocoding import Geocoded
from artex_scale.terrain.swath import Swath

if TYPE_CHECKING:
    from artex_scale.read.sentinel1.correction import TerrainOptions

_UNSEEN_RELIEF = 1500  # metres by which the ground may pass the heights of the control points
_SURVEY_POINTS = 1 << 16
_SURVEY_SIDE = 4096
_ABOVE_ANY_SEA = 150  # metres above the ellipsoid
_GRID_SPACING = 20_000  # metres between control points, at most


def geocode(product: Product, options: "TerrainOptions", grid: Grid | None) -> Product:
    """The product with its bands and terrain layers on `grid`, or on a grid that covers it."""
    assert options.dem
    flatten = options.backscatter != "sigma0"
    if flatten:
        product = recalibrated(product, "betaNought", "gamma0")
    bands = [channel for channel in product.channels if channel.units]
    assert isinstance(bands[0].pixels, Calibrated)
    swath = read_swath(bands[0].pixels.annotation)

    # The grid must not depend on the DEM, which may be partial, and is not fetched yet.
    heights = [point.z for point in read_geometry(bands[0].pixels.annotation).georef.points]
    levels = max(min(heights) - _UNSEEN_RELIEF, LOWEST), max(heights) + _UNSEEN_RELIEF
    footprints = [_footprint(swath, level, product.source) for level in levels]
    grid = grid or _grid_over(footprints, product.grid, swath.spacing, options)
    dem, files = open_dem(options.dem, *swath.footprint(sum(levels) / 2), swath.spacing)

    assert isinstance(grid.georef, AffineGrid)
    looks = max(round((grid.pixel_size or 0) / swath.spacing), 1)
    pixels = Geocoded(swath, dem, grid.georef, tuple(b.pixels for b in bands), flatten, looks)
    channels = [replace(band, pixels=pixels, index=i) for i, band in enumerate(bands)]
    channels += [Channel(n, pixels, i, is_layer=True) for i, n in enumerate(LAYERS, len(bands))]
    name = "the Copernicus DEM" if options.dem == "copernicus" else product.correction.dem
    return replace(
        product,
        shape=grid.shape,
        georef=grid.georef,
        channels=tuple(channels),
        files=(*product.files, *files),
        reads_slowly=False,  # a shared copy would leave all the correction to one worker
        calibration=f"{product.calibration}, {'corrected' if flatten else 'placed'} with {name}",
        correction=replace(product.correction, on_reading=True),
    )


def _footprint(swath: Swath, height: float, source: str) -> Grid:
    """The image's own grid, placed as if all its ground lay at one height."""
    lon, lat = swath.footprint(height)
    rows, cols = np.indices(lon.shape) * np.reshape(swath.shape, (2, 1, 1)) / (len(lon) - 1)
    points = map(ControlPoint._make, np.reshape([rows, cols, lon, lat, 0 * lat], (5, -1)).T)
    return Grid(swath.shape, ControlPoints(tuple(points)), source)


def _grid_over(footprints: list[Grid], own: Grid, metres: float, options: "TerrainOptions") -> Grid:
    is_local = options.crs is None or str(options.crs).lower() == "utm"
    crs = local_crs(own) if is_local else parse_crs(options.crs)
    if options.backscatter != "sigma0" and options.pixel_size and options.pixel_size > 1.5 * metres:
        metres = float(f"{options.pixel_size:.2g}")  # a model of coarser scenes, such as OPERA's
    unit = 111_320 if crs.is_geographic else crs.linear_units_factor[1]
    return map_grid(footprints, crs, options.resolution or float(f"{metres / unit:.3g}"))


def surveyed(scene: Scene, geocoded: Pixels) -> Scene:
    """The scene with its shares of layover and shadow, from points spread evenly over its area.

    Refuses it if the DEM has no height for one of them that the image shows and no mask hides.
    """
    if not isinstance(geocoded, Geocoded):
        return scene
    guesses = checked(geocoded.dem, _control_points(geocoded)[2:])
    scene = replace(scene, guesses=(*scene.guesses, *guesses))
    step = isqrt(scene.area.size // _SURVEY_POINTS) + 1
    found, gaps = [], []
    for tile in scene.area.tiles(_SURVEY_SIDE // geocoded.looks // step * step or step):
        rows, cols = np.mgrid[tile.top : tile.bottom : step, tile.left : tile.right : step]
        flags = geocoded.flags(rows, cols, step * geocoded.looks)
        found.append(flags[flags < NO_HEIGHT])
        if (unknown := flags == NO_HEIGHT).any():
            gaps.append(_gaps(scene, geocoded, tile, rows[unknown], cols[unknown]))
    shown = np.concatenate(found)
    if gaps and (places := np.hstack(gaps)).size:
        raise ArtexError(_missing(scene, places, places.shape[1] / (places.shape[1] + shown.size)))
    if not shown.size:
        raise OutsideAreaError(
            f"{scene.source} lies outside --bbox; `artex info` shows the scene's bounds."
        )
    if scene.correction.dem == "copernicus":
        _require_land(scene, geocoded)
    layover, shadow = (float(np.mean(each)) for each in (shown & LAYOVER > 0, shown == SHADOW))
    return replace(scene, correction=replace(scene.correction, layover=layover, shadow=shadow))


def _control_points(geocoded: Geocoded) -> NDArray:
    """The rows, columns, longitudes, latitudes and heights of the product's own."""
    assert isinstance(geocoded.bands[0], Calibrated)
    return np.array(read_geometry(geocoded.bands[0].annotation).georef.points).T


def _gaps(scene: Scene, geocoded: Geocoded, tile: Window, rows: NDArray, cols: NDArray) -> NDArray:
    """The longitudes and latitudes of those pixels that lack a height, unmasked and in the image.

    Without their heights that is uncertain, so a pixel must be in it at any likely one.
    """
    lon, lat = scene.georef.to_world(cols + 0.5, rows + 0.5, LON_LAT)
    heights = _control_points(geocoded)[-1]
    levels = np.array([[heights.min()], [heights.max()]])
    _, pixels = geocoded.swath.to_image(lon, lat, levels)
    kept = ((pixels >= 0) & (pixels < geocoded.swath.shape[1])).all(axis=0)
    kept &= ~geocoded.dem.covers(lon, lat)  # the survey looked along the nearest of its lines
    if scene.masks and kept.any():
        hidden = np.isnan(read_channels(scene.masks, tile)[:, rows - tile.top, cols - tile.left])
        kept &= ~hidden.any(axis=0)
    return np.array([lon[kept], lat[kept]])


def _missing(scene: Scene, places: NDArray, share: float) -> str:
    west, south, east, north = box_round(*places)
    west, east = (np.array([west, east]) + 180) % 360 - 180
    return (
        f"The DEM {scene.correction.dem} has no heights for {max(share, 0.001):.1%} of the area of "
        f"{scene.source}, between longitudes {west:.3f} and {east:.3f} and latitudes "
        f"{south:.3f} and {north:.3f}; give one that covers it or --dem copernicus, or "
        "leave that part out with --bbox or --mask."
    )


def _require_land(scene: Scene, geocoded: Geocoded) -> None:
    """A wrong address has no tiles at all, and must not pass for open sea."""
    _, _, lon, lat, heights = _control_points(geocoded)
    cols, rows = scene.georef.to_pixels(lon, lat, LON_LAT)
    around = scene.area.grown(int(_GRID_SPACING / (scene.grid.pixel_size or 1)))
    is_near = ((np.c_[rows, cols] >= around[:2]) & (np.c_[rows, cols] < around[2:])).all(axis=1)
    land = np.flatnonzero(is_near & (heights > _ABOVE_ANY_SEA))
    if land.size and not any(geocoded.dem.tiles.near(box_round(lon[[i]], lat[[i]])) for i in land):
        raise ArtexError(
            f"{redact(copernicus.address())} has no tile for the land in {scene.source}; "
            "correct ARTEX_COPERNICUS_URL, or give --dem FILE."
        )
