"""Opening what `--dem` names: a file, a folder of tiles, or the Copernicus DEM."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from affine import Affine
from numpy.typing import NDArray
from rasterio.crs import CRS
from rasterio.warp import transform_bounds

from artex_scale.core.errors import ArtexError
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.locations import file_name, is_remote, redact
from artex_scale.geo.geodesy import earth_centred
from artex_scale.geo.georef import LON_LAT, AffineGrid
from artex_scale.geo.grid import Grid
from artex_scale.geo.mapgrid import Bounds
from artex_scale.read.formats.gdal import open_file
from artex_scale.read.product import Identity
from artex_scale.scene import Guess
from artex_scale.storage.contents import content_mark
from artex_scale.storage.listing import expand
from artex_scale.terrain import copernicus
from artex_scale.terrain.dem import Dem, DemTile, DemTiles, PixelGrid, box_round
from artex_scale.terrain.dem_check import FOOT, check_heights
from artex_scale.terrain.drainage import Drainage
from artex_scale.terrain.orbit import length

_RASTER = re.compile(
    r"[^.].*\.(tiff?|hgt|hgt\.zip|dt[012]|dem(\.wgs84)?|img|asc|bil|nc)", re.IGNORECASE
)
# What Copernicus, ASTER and AW3D30 ship beside their heights, and what a GIS makes of them.
_NOT_HEIGHTS = re.compile(
    r"_(EDM|FLM|HEM|WBM|ACM|QL\w*|NUM|MSK|STK|HS)\.|hillshade|(^|[-_])(slope|aspect)\.",
    re.IGNORECASE,
)
#: What a user may say of a DEM after its name, as in `dem.tif=ellipsoid,feet`.
_STATED = re.compile(r"=((?:,?(?:geoid|ellipsoid|metres|feet))+)$")
_FEET = re.compile(r"ft(us)?|f[eo]{2}t|us survey f[eo]{2}t", re.IGNORECASE)
_ABOUT = 1.05  # a projection's 5 m may be a little over half of an image's 10 m
_SLACK = 0.01  # degrees, for a datum's shift and for the bulge of an edge
_REACH = 0.3  # degrees of latitude round an image within which terrain can lay over it or shade it


@dataclass(frozen=True)
class _Files:
    tiles: tuple[DemTile, ...]
    #: Each tile's bounds in degrees.
    boxes: tuple[Bounds, ...]
    rest_is_sea: bool = False
    #: Whether the user has said what its heights are.
    is_stated: bool = False

    def near(self, box: Bounds) -> list[DemTile]:
        return [
            tile for tile, own in zip(self.tiles, self.boxes, strict=True) if own.meets(box, _SLACK)
        ]


@dataclass(frozen=True)
class _Copernicus:
    """Each process fetches what it reads, so the workers of a cluster need share no disk."""

    url: str
    rest_is_sea: bool = True

    def near(self, box: Bounds) -> list[DemTile]:
        paths = (copernicus.fetch(self.url, *cell) for cell in copernicus.cells(box))
        return [_fetched_tile(path) for path in paths if path]


@lru_cache(maxsize=64)
def _fetched_tile(path: Path) -> DemTile:
    return _open_tile(str(path))[0]


def open_dem(
    source: str, lon: NDArray, lat: NDArray, spacing: float
) -> tuple[Dem, tuple[Identity, ...]]:
    """The DEM for an image of these places with pixels of `spacing` metres, and its files.

    Only headers are read, and nothing is fetched.
    """
    middle = lon.flat[lon.size // 2], lat.flat[lat.size // 2]
    native = copernicus.pixel_grid(middle[0], lat.flat[abs(lat).argmin()])
    tiles: DemTiles
    if source == "copernicus":
        tiles = _Copernicus(url := copernicus.address())
        files = [("", 0, redact(url))]
        copernicus.announce(url)
    else:
        tiles, files = _open_files(source, box_round(lon, lat, _REACH), middle)
        native = _grid(tiles.tiles[0], middle[0]) if tiles.tiles else native
    rows, cols = np.maximum(_ABOUT * spacing // _sides(native, *middle), 1).astype(int).tolist()
    heights = [(tile.ellipsoidal, tile.channel.scale) for tile in getattr(tiles, "tiles", ())]
    key = fingerprint(content_mark(files), heights, native, rows, cols)
    return Dem(tiles, native, (rows, cols), key), tuple(files)


def open_drainage(source: str, grid: Grid) -> tuple[Drainage, tuple[Identity, ...]]:
    """The lie of the ground under a scene, from heights about 30 m apart, and their files."""
    if not grid.pixel_size:
        raise ArtexError(f"{grid.source} has no CRS to place a DEM by: leave out --dem.")
    rows, columns = (np.linspace(0, length, 5) for length in grid.shape)
    lon, lat = grid.georef.to_world(*np.meshgrid(columns, rows), LON_LAT)
    dem, files = open_dem(source, lon, lat, 30)
    if isinstance(dem.tiles, _Files) and not dem.tiles.near(box_round(lon, lat)):
        raise ArtexError(
            f"The DEM {redact(source)} has no heights for {grid.source}: give one that covers it."
        )
    return Drainage(dem, tuple(_sides(dem.grid, lon[2, 2], lat[2, 2]).tolist()), grid.georef), files


def checked(dem: Dem, points: NDArray) -> list[Guess]:
    """`check_heights` for a user's own files."""
    if not isinstance(files := dem.tiles, _Files):
        return []
    return [check_heights(files.tiles, points, is_stated=files.is_stated)]


def _open_files(
    source: str, wanted: Bounds, middle: tuple[float, float]
) -> tuple[_Files, list[Identity]]:
    """The tiles that meet a box, the finest first."""
    stated = found[1] if (found := _STATED.search(source)) else ""
    opened = (_open_tile(file, stated) for file in _files_in(_STATED.sub("", source)))
    near = [(tile, files) for tile, files in opened if _box_of(tile).meets(wanted, _SLACK)]
    near.sort(key=lambda each: round(_sides(_grid(each[0], middle[0]), *middle).prod(), 1))
    tiles = tuple(tile for tile, _ in near)
    files = [file for _, files in near for file in files]
    return _Files(tiles, tuple(map(_box_of, tiles)), is_stated=bool(stated)), files


def _files_in(source: str) -> list[str]:
    files = expand(source, _is_tile, deep=True)
    if files is None and (is_remote(source) or Path(source).exists()):
        return [source]
    if not files:
        cause = "does not exist" if files is None else "holds no tiles"
        raise ArtexError(
            f"The DEM {redact(source)} {cause}; give --dem a file, a folder, copernicus or none."
        )
    return files


def _is_tile(name: str, held: Collection[str]) -> bool:
    return bool(_RASTER.fullmatch(name)) and not _NOT_HEIGHTS.search(name)


def _open_tile(location: str, stated: str = "") -> tuple[DemTile, tuple[Identity, ...]]:
    product = open_file(location)
    georef, crs = product.georef, product.georef.crs
    if not (isinstance(georef, AffineGrid) and crs and (crs.is_geographic or crs.is_projected)):
        raise ArtexError(
            f"The DEM {product.source} is not on a map grid with a CRS; georeference it first."
        )
    if len(product.channels) > 1:
        raise ArtexError(
            f"The DEM {product.source} has {len(product.channels)} bands; give a raster of heights."
        )
    horizontal, ellipsoidal, metres = _datum(crs.to_wkt(version="WKT2_2019"))
    (channel,) = product.channels
    metres = metres or (FOOT if _FEET.fullmatch(channel.unit) else 1)
    metres = FOOT if "feet" in stated else 1 if "metres" in stated else metres
    is_isce = file_name(location).lower().endswith(".wgs84")
    ellipsoidal = "ellipsoid" in stated or ((ellipsoidal or is_isce) and "geoid" not in stated)
    channel = replace(channel.times(metres), name=product.source)
    tile = DemTile(channel, product.shape, georef.transform[:6], horizontal, ellipsoidal)
    return tile, product.files


@lru_cache(maxsize=64)
def _datum(wkt: str) -> tuple[CRS, bool, float | None]:
    """A CRS without its heights, whether they are above the ellipsoid, and their unit in metres."""
    import pyproj

    crs = pyproj.CRS(wkt)
    horizontal = CRS.from_wkt(crs.to_2d().to_wkt())
    if len(crs.axis_info) < 3:
        return horizontal, False, None
    up = crs.axis_info[2]
    names = [up.name, *(part.name for part in crs.sub_crs_list[1:])]
    return horizontal, "ellipsoid" in " ".join(names).lower(), up.unit_conversion_factor


def _grid(tile: DemTile, meridian: float) -> PixelGrid:
    return PixelGrid(tile.transform, tile.crs, meridian)


def _sides(grid: PixelGrid, lon: float, lat: float) -> NDArray:
    """The metres from one row to the next, and from one column to the next, at a place."""
    row, col = grid.locate(np.array(lon), np.array(lat))
    here, *next_ones = earth_centred(*grid.to_globe(row + np.r_[0, 1, 0], col + np.r_[0, 0, 1]))
    return length(next_ones - here)


def _box_of(tile: DemTile) -> Bounds:
    """Degrees that hold a tile. They are the whole globe's if its projection cannot say."""
    (height, width), own = tile.shape, AffineGrid(Affine(*tile.transform))
    x, y = own.to_world([0, width, 0, width], [0, 0, height, height])
    box = x.min(), y.min(), x.max(), y.max()
    if not tile.crs.is_geographic:
        box = transform_bounds(tile.crs, LON_LAT, *box)
    return Bounds(*box) if np.isfinite(box).all() else Bounds(-180, -90, 180, 90)
