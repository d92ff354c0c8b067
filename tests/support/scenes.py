"""Small scenes for the readers' tests."""

import warnings

import numpy as np
import rasterio
from affine import Affine
from rasterio.crs import CRS

from artex_scale.core.window import Window
from artex_scale.geo.georef import AffineGrid
from artex_scale.read import SceneOptions, open_scene

UTM = AffineGrid(Affine(10, 0, 500_000, 0, -10, 4_650_000), CRS.from_epsg(32633))


def speckle(bands=2, shape=(70, 90), seed=0):
    """Power near -10 dB, and 7 dB less in each further band."""
    levels = 0.1 * 0.2 ** np.arange(bands)[:, None, None]
    return (levels * np.random.default_rng(seed).gamma(4, 1 / 4, (bands, *shape))).astype("f4")


def write(path, values, georef=UTM, *, names=None, mask=None, scale=None, units=None, **profile):
    values = np.array(values, ndmin=3)
    count, height, width = values.shape
    profile = {"driver": "GTiff", "dtype": values.dtype} | georef.profile() | profile
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        warnings.catch_warnings(action="ignore"),
        rasterio.open(path, "w", count=count, height=height, width=width, **profile) as raster,
    ):
        raster.write(values)
        if names:
            raster.descriptions = names
        if scale:
            raster.scales = [scale] * count
        if units:
            raster.units = [units] * count
        if mask is not None:
            raster.write_mask(mask)
    return path


def whole(scene):
    return scene.read_date(Window.whole(scene.shape))


def opened(source, expects=None, **options):
    return open_scene(source, SceneOptions(**options), expects=expects)


def read(source, expects=None, **options):
    return whole(opened(source, expects, **options))


def in_tiles(scene, side):
    """The whole scene, put together from separate reads."""
    planes = np.empty((len(scene.channels), *scene.shape), np.float32)
    for tile in Window.whole(scene.shape).tiles(side):
        planes[:, *tile.slices] = scene.read_date(tile)
    return planes


def vrt(path, sources, shape=(70, 90)):
    """A VRT on the UTM grid with a nameless band for each source, as gdalbuildvrt -separate has."""
    bands = (
        f'<VRTRasterBand dataType="Float32" band="{number}"><SimpleSource>'
        f'<SourceFilename relativeToVRT="{int("/" not in name)}">{name}</SourceFilename>'
        "</SimpleSource></VRTRasterBand>"
        for number, name in enumerate(sources, 1)
    )
    path.write_text(
        f'<VRTDataset rasterXSize="{shape[1]}" rasterYSize="{shape[0]}"><SRS>{UTM.crs}</SRS>'
        f"<GeoTransform>{str(UTM.transform.to_gdal())[1:-1]}</GeoTransform>"
        f"{''.join(bands)}</VRTDataset>"
    )
    return path
