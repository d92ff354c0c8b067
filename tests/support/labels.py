"""Small label files, and grids to lay them on."""

import json
import warnings
from dataclasses import replace

import numpy as np
import pyogrio
import rasterio
import shapely
from affine import Affine
from rasterio.crs import CRS

from artex_scale.core.window import Window
from artex_scale.geo import grid
from artex_scale.geo.georef import AffineGrid
from artex_scale.labels import pair_headers, require_alike
from artex_scale.scene.times import parse_time
from tests.support.scenes import scene_from_array

UTM = AffineGrid(Affine(10, 0, 500_000, 0, -10, 5_000_000), CRS.from_epsg(32633))


def small_grid(shape=(60, 80), georef=UTM):
    return grid.Grid(shape, georef, "scene.tif")


def blank_scene(name="scene", day=None, georef=UTM, amplitude=None):
    """A scene on the small grid, taken at noon of `day`."""
    values = np.ones(small_grid().shape) if amplitude is None else amplitude
    scene = scene_from_array(values, georef=georef, name=name)
    time = day and parse_time(day if "T" in day else f"{day}T12:00")
    return replace(scene, dates=(replace(scene.dates[0], time=time),))


def square(top, left, side=10):
    return shapely.box(left, top, left + side, top + side)


def on_earth(shapes, crs, georef=UTM):
    """Shapes in columns and rows, as they lie in `crs`."""
    return shapely.transform(shapes, lambda p: np.column_stack(georef.to_world(*p.T, crs)))


def write_shapes(path, shapes, crs="EPSG:32633", georef=UTM, layer=None, **fields):
    """Write shapes that are given in columns and rows, in the format that `path` implies."""
    placed = on_earth(np.array(shapes, object), crs and CRS.from_user_input(crs), georef)
    columns = [np.array(v, object if isinstance(v[0], str) else None) for v in fields.values()]
    with warnings.catch_warnings(action="ignore"):
        pyogrio.raw.write(
            path,
            shapely.to_wkb(placed),
            columns,
            list(fields),
            crs=crs,
            layer=layer,
            geometry_type="Unknown",
            driver="KML" if path.suffix == ".kml" else None,
        )
    return path


def write_geojson(path, shapes, properties):
    """Write shapes with the very coordinates given, and no CRS."""
    features = [
        {"type": "Feature", "properties": p, "geometry": s and shapely.geometry.mapping(s)}
        for s, p in zip(shapes, properties, strict=True)
    ]
    text = json.dumps({"type": "FeatureCollection", "features": features}, ensure_ascii=False)
    path.write_text(text, encoding="utf-8")
    return path


def write_raster(path, values, georef=UTM, *, names=None, colours=None, scale=None, **options):
    """One band or several, in the format that `path` implies."""
    count, height, width = (values := np.array(values, ndmin=3)).shape
    profile = georef.profile() | options
    with (
        warnings.catch_warnings(action="ignore"),
        rasterio.open(path, "w", None, width, height, count, dtype=values.dtype, **profile) as file,
    ):
        if colours:
            file.write_colormap(1, colours)
        if scale:
            file.scales = [scale]
        file.update_tags(1, **{f"CLASS_{code}": name for code, name in (names or {}).items()})
        file.write(values)
    return path


def codes_on(labels, scene=None):
    """Every pixel's code, with -1 for no label."""
    scene = scene or small_grid()
    classes = labels.read(scene, Window.whole(scene.shape)).classes
    return np.array([*labels.legend.codes, -1])[classes]


def pair_scenes(scenes, sources, **options):
    """As `train` and `evaluate` pair them."""
    served, labels = pair_headers(scenes, sources, **options)
    require_alike(served, labels)
    return served, labels
