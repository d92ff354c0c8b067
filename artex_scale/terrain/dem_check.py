"""A user's DEM against the heights of a product's control points, which lie on a coarse one."""

import logging
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.errors import ArtexError
from artex_scale.core.window import Window
from artex_scale.scene import Guess, read_channels
from artex_scale.scene.units import as_stored
from artex_scale.terrain.dem import LOWEST, DemTile, PixelGrid
from artex_scale.terrain.geoid import undulation

log = logging.getLogger(__name__)

FOOT = 0.3048

_FEWEST_POINTS = 4
_CLOSE, _FAR = 12, 40  # metres between two DEMs of level ground


def check_heights(tiles: Sequence[DemTile], points: NDArray, *, is_stated: bool) -> Guess:
    """Refuse tiles that `points` of longitude, latitude and height contradict, and tell the datum.

    If the user has stated what the heights are, that is only a warning.
    """
    # At sea they have a height of 0, and early products give all of a line its mean height.
    points = points[:, abs(points[2]) > 1]
    if points.shape[1] > 15 * len(np.unique(points[2].round(1))):
        points = points[:, :0]
    found = {tile: _heights_at(tile, *points[:2]) for tile in tiles}
    kinds: dict[tuple[bool, str], list[DemTile]] = {}
    for tile in tiles:
        kinds.setdefault((tile.ellipsoidal, tile.channel.dtype), []).append(tile)
    for group in (*([tile] for tile in tiles), *kinds.values()):  # a small tile holds few points
        if doubt := _doubt(group[0], np.fmax.reduce([found[tile] for tile in group]), points):
            datum, name = _above(group[0].ellipsoidal), group[0].channel.name
            if not is_stated:
                raise ArtexError(f"The DEM {name} {doubt}. If it is right, say ={datum}.")
            log.warning("The DEM %s does not fit the product's own heights.", name)
            break
    count = np.isfinite(list(found.values())).any(axis=0).sum()
    how = "as given" if is_stated else "by its CRS or name, or else by custom"
    check = f"checked at {count}" if count >= _FEWEST_POINTS else "not checked, for want of"
    datums = " and the ".join(sorted({_above(tile.ellipsoidal) for tile in tiles}))
    return Guess(f"its DEM's heights are above the {datums}", f"{how}; {check} control points")


def _above(is_ellipsoidal: bool) -> str:
    return "ellipsoid" if is_ellipsoidal else "geoid"


def _heights_at(tile: DemTile, lon: NDArray, lat: NDArray) -> NDArray:
    """A tile's own heights at some places, or NaN where it has none or shows the sea."""
    grid, band = PixelGrid(tile.transform, tile.crs, tile.transform[2] + 179), tile.channel
    places, stored = np.round(grid.locate(lon, lat)).T, np.full(len(lon), np.nan, np.float32)
    for i in np.flatnonzero(((places >= 0) & (places < tile.shape)).all(axis=1)):
        row, col = map(int, places[i])
        stored[i] = read_channels([band], Window(row, col, row + 1, col + 1)).item()
    heights = stored * band.scale + band.offset
    is_land = (stored != as_stored(band.nodata)) & (heights != 0) & (heights > LOWEST)
    return np.where(is_land & (heights < 32767), heights, np.nan)


def _doubt(tile: DemTile, own: NDArray, points: NDArray) -> str:
    """What seems to be wrong with a DEM that has its `own` heights at the points, if anything."""
    geoid, heights, known = undulation(*points[:2]), points[2], np.isfinite(own)
    taken, other = (0, geoid) if tile.ellipsoidal else (geoid, 0)
    miss = in_feet = on_other = far = np.nan
    if known.sum() >= _FEWEST_POINTS:
        readings = np.array([own + taken, own * FOOT + taken, own + other])
        # The geometry takes the points' heights as above the ellipsoid. But whole metres were
        # copied from a DEM, and ESA's are above sea level.
        is_copied = np.median(abs(heights - heights.round())) < 0.1
        meanings = [heights, heights + geoid] if is_copied else [heights]
        misses = [np.median(abs(readings - each)[:, known], axis=1) for each in meanings]
        miss, in_feet, on_other = np.min(misses, axis=0)
        far = _FAR + (heights.std() + own[known].std()) / 2
    off, datum = f"is {miss:.0f} m off the product's own heights", _above(not tile.ellipsoidal)
    rules = (
        (
            tile.channel.dtype == "uint8" and not miss < _CLOSE,
            "has 8 bits, as a picture does; give --dem a raster of heights",
        ),
        (
            miss > max(3 * on_other, _CLOSE) and on_other <= in_feet,
            f"{off}, but fits if it is above the {datum}: say ={datum} after its name",
        ),
        (
            miss > max(3 * in_feet, _CLOSE),
            f"{off}, but fits if it is in feet: say =feet after its name",
        ),
        (miss > far, f"{off}; give --dem a raster of heights in metres"),
    )
    return next((doubt for applies, doubt in rules if applies), "")
