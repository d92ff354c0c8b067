"""Small scenes for the readers' tests."""

import warnings

import numpy as np
import rasterio
from affine import Affine
from rasterio.crs import CRS

from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.window import Window
from artex_scale.geo.georef import AffineGrid, Unreferenced
from artex_scale.geo.grid import Grid
from artex_scale.read import SceneOptions, open_scene
from artex_scale.read.formats.arrays import ArrayPixels
from artex_scale.read.names import unnamed
from artex_scale.scene import Acquisition, Channel, Scene
from artex_scale.scene.units import WORDS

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


def scene_from_array(
    amplitude, *, units="amplitude", georef=None, bands=None, layers=None, name="scene"
):
    """A scene in memory, from `(rows, columns)` or `(bands, rows, columns)` values in `units`."""
    values = np.array(amplitude, copy=None, ndmin=3)
    pixels, shape = ArrayPixels(values), (values.shape[1], values.shape[2])
    bands = bands or tuple(map(unnamed, range(len(values))))
    channels = [Channel(band, pixels, i, values.dtype.name, units) for i, band in enumerate(bands)]
    extra = {name: np.broadcast_to(layer, shape) for name, layer in (layers or {}).items()}
    channels += [Channel(name, ArrayPixels(layer)) for name, layer in extra.items()]
    return Scene(
        name=name,
        paths=(),
        grid=Grid(shape, georef or Unreferenced(), name),
        area=Window.whole(shape),
        dates=(Acquisition(tuple(channels)),),
        fingerprint=fingerprint(values, units, georef, bands, list(extra.items())),
        reading=f"{WORDS[units]} (as given)",
    )
