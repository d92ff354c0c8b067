"""Small class maps in awkward places, written as the product writes them."""

from pathlib import Path

import numpy as np
from affine import Affine
from pyproj import Transformer
from rasterio.crs import CRS

from artex_scale.core.legend import Legend
from artex_scale.core.stage import Output
from artex_scale.geo.georef import AffineGrid, ControlPoint, ControlPoints
from artex_scale.geo.grid import Grid
from artex_scale.write import blocks
from artex_scale.write.cog import write_cog

LEGEND = Legend.of({1: "water", 5: "forêt", 11: "town"}, {1: (0, 0, 255)})
CLASSES = Output("classes", ("classes",), LEGEND.dtype, LEGEND.nodata, legend=LEGEND)
CONFIDENCE = Output("confidence", ("confidence",), np.dtype("uint8"), 255, 1 / 250)
RECORD = {
    "version": "1",
    "fingerprint": "abc",
    "products": ["classes"],
    "classes": [
        {"code": code, "name": name, "pixels": 1, "area_km2": 1.0}
        for code, name in zip(LEGEND.codes, LEGEND.names, strict=True)
    ],
}

PLACES = {"Alps": (9, 46), "Fiji": (179.99, -17), "Svalbard": (20, 84.5), "pole": (40, 89.99)}


def utm(x=500_000, y=5_000_000, size=10):
    return AffineGrid(Affine(size, 0, x, 0, -size, y), CRS.from_epsg(32633))


def swath(lon, lat, shape, size=100):
    """A turned and bent grid about a place: its control points, and its true `(cols, rows)` map."""
    plane = Transformer.from_crs(f"+proj=laea +lon_0={lon} +lat_0={lat}", 4326, always_xy=True)

    def to_lon_lat(cols, rows):
        across, along = cols - shape[1] / 2, shape[0] / 2 - rows
        across = across + 20 * (2 * along / shape[0]) ** 2
        return plane.transform(
            size * (0.8 * across - 0.6 * along), size * (0.6 * across + 0.8 * along)
        )

    cols, rows = np.meshgrid(np.linspace(0, shape[1], 15), np.linspace(0, shape[0], 15))
    points = np.reshape([rows, cols, *to_lon_lat(cols, rows)], (4, -1)).T.tolist()
    return ControlPoints(tuple(ControlPoint(*point) for point in points)), to_lon_lat


def write(path, pixels, georef, output=CLASSES, **record):
    pixels = np.asarray(pixels, output.dtype).reshape(-1, *np.shape(pixels)[-2:])
    grid = Grid(pixels.shape[1:], georef)
    pieces = blocks.cut(
        pixels, grid.window, output, blocks.level_shapes(grid.shape, overviews=True)
    )
    write_cog(Path(path), blocks.join(pieces, output), output, grid, RECORD | record)
    return str(path)


def patches(shape, side, seed=0):
    """Random squares of the legend's classes."""
    coarse = np.random.default_rng(seed).choice(LEGEND.codes, [-(-n // side) for n in shape])
    return coarse.repeat(side, 0).repeat(side, 1)[: shape[0], : shape[1]].astype(np.uint8)
