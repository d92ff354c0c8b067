"""Polygons, lines and points: reading them, placing them on a scene, and burning them in."""

import hashlib
import json
import logging
import os
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pyogrio
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio import features
from rasterio.crs import CRS

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import Location, redact
from artex_scale.core.window import Shape, Window
from artex_scale.geo.georef import LON_LAT, Georef, Unreferenced
from artex_scale.geo.grid import Grid
from artex_scale.read.formats.tables import from_rows, is_table, read_table
from artex_scale.storage import ogr
from artex_scale.storage.files import read_bytes
from artex_scale.storage.side_files import side_file, split_layer

if TYPE_CHECKING:
    import pandas

log = logging.getLogger(__name__)

#: A vector file, a table of points, a GeoDataFrame, or a DataFrame with columns of coordinates.
ShapeSource: TypeAlias = "Location | pandas.DataFrame | pandas.Series"

#: The field that holds the folder of each feature of a KML file.
FOLDER = "folder"

# Corners are rounded to this part of a pixel. That hides the rounding of a change of CRS, and
# makes the shift to a window's corner exact.
_GRAIN = 2.0**-10
_PROBES = 17
_ID_FIELD = re.compile(r"(.*[ _]|f|object|plot|point|site|sample)?id", re.IGNORECASE)
_ASSUME_LON_LAT = ("GeoJSON", "GeoJSONSeq")  # formats in which no CRS reads as EPSG:4326


@dataclass(frozen=True, eq=False)
class Shapes:
    """The features of a file or a frame, in its order.

    `ids` are what a GIS calls them by: their FIDs, or the lines of a table. `crs_assumed` is set
    if the source names no CRS and its format suggests one: longitude and latitude, or for a table
    with no `crs`, the scene's own.
    """

    source: str
    ids: NDArray[np.int64]
    geometries: ogr.Geometries
    columns: dict[str, list[object]]
    repaired: NDArray[np.bool_]
    crs: CRS | None
    crs_assumed: bool
    #: What kind of number `ids` has.
    numbering: str = "feature id"

    def title(self, number: int) -> str:
        """What its user knows a feature by: an id of their own, or else its number, named."""
        for name in self._id_fields:
            if (value := self.columns[name][number]) not in (None, ""):
                return f"{name} {str(value).removesuffix('.0')}"
        return f"{self.numbering} {self.ids[number]}"

    @cached_property
    def _id_fields(self) -> list[str]:
        """Those named like an id in which no value comes twice, the shortest name first."""
        named = sorted(filter(_ID_FIELD.fullmatch, self.columns), key=len)
        filled = {n: [str(v) for v in self.columns[n] if v not in (None, "")] for n in named}
        return [name for name, values in filled.items() if len(set(values)) == len(values)]

    @property
    def drawn(self) -> NDArray[np.bool_]:
        """Which features have a geometry."""
        return ~(shapely.is_missing(self.geometries) | shapely.is_empty(self.geometries))

    def digest(self) -> str:
        """A text that changes when any geometry, field or the CRS does."""
        content = shapely.to_wkb(self.geometries).tolist(), self.columns, str(self.crs)
        return hashlib.sha256(repr(content).encode(errors="replace")).hexdigest()[:32]


@dataclass(frozen=True, eq=False)
class PlacedShapes:
    """The features on a scene, in its columns and rows, with their `numbers` in the file."""

    numbers: NDArray[np.intp]
    tree: shapely.STRtree

    def near(self, window: Window) -> NDArray[np.intp]:
        """The positions, in file order, of those whose bounds touch a window."""
        box = shapely.box(window.left, window.top, window.right, window.bottom)
        return np.sort(self.tree.query(box))

    def burn(self, positions: NDArray[np.intp], window: Window) -> NDArray[np.int32]:
        """For each pixel, the number of the last of these features that holds its centre, or -1."""
        numbers = np.full(window.shape, -1, np.int32)
        parts, owners = shapely.get_parts(self.tree.geometries[positions], return_index=True)
        if parts.size and numbers.size:
            pairs = zip(parts, self.numbers[positions][owners].tolist(), strict=True)
            # Off by a sliver, so that no centre lies on an edge, where GDAL burns both sides.
            corner = Affine.translation(window.left - _GRAIN / 3, window.top - _GRAIN / 7)
            with ogr.quietly():
                features.rasterize(pairs, out=numbers, transform=corner)
        return numbers


def read_shapes(source: ShapeSource) -> Shapes:
    """The features of a source, with self-crossing ones repaired.

    `file.gpkg#name` picks one layer of several.
    """
    if not isinstance(source, str | os.PathLike):
        name, numbering = f"the {type(source).__name__}", "position"
        layer, assumed = _from_frame(source, name)
    else:
        (path, wanted), name = split_layer(source), redact(source)
        numbering = "line" if is_table(path) else "feature id"
        if is_table(path):
            layer, assumed = _with_assumed_crs(read_table(path, wanted))
        else:
            layer, assumed = _from_file(path, wanted, name)
    geometries = layer.geometries
    if not np.isfinite(shapely.get_coordinates(geometries)).all():
        raise ArtexError(f"{name} has coordinates that are not finite: remove those features.")
    repaired = ~shapely.is_valid(geometries) & ~shapely.is_missing(geometries)
    geometries[repaired] = shapely.make_valid(
        geometries[repaired], method="structure", keep_collapsed=False
    )
    ids, _, columns, crs = layer
    return Shapes(name, ids, geometries, columns, repaired, crs, assumed, numbering)


def _with_assumed_crs(table: ogr.Layer) -> tuple[ogr.Layer, bool]:
    """A table that names no CRS is in degrees if it can be, as for `--bbox`."""
    if table.crs is not None:
        return table, False
    x, y = np.abs(shapely.get_coordinates(table.geometries)).T
    return table._replace(crs=LON_LAT if (x <= 360).all() and (y <= 90).all() else None), True


def _from_frame(frame: "pandas.DataFrame | pandas.Series", name: str) -> tuple[ogr.Layer, bool]:
    table = frame.to_frame("geometry") if frame.ndim == 1 else frame
    values = table.astype(object).where(table.notna(), None)
    columns = {str(field): column.tolist() for field, column in values.items()}
    if not hasattr(table, "crs"):
        cells = (["" if cell is None else str(cell) for cell in row] for row in values.to_numpy())
        return _with_assumed_crs(from_rows([[list(columns), *cells]], name))
    shapes = {str(field) for field, dtype in table.dtypes.items() if dtype.name == "geometry"}
    layer = ogr.Layer(
        np.arange(len(table)),
        shapely.force_2d(np.array(table.geometry.values, object)),
        {field: column for field, column in columns.items() if field not in shapes},
        table.crs and CRS.from_wkt(table.crs.to_wkt()),
    )
    return layer, False


def _from_file(location: str, wanted: str | None, source: str) -> tuple[ogr.Layer, bool]:
    with ogr.reading(location) as path:
        names = _layer_names(path, wanted, source)
        driver = pyogrio.read_info(path, layer=names[0])["driver"]
        if driver == "ESRI Shapefile":
            return _read_shapefile(path, names[0], source), False
        layers = [ogr.read_layer(path, name) for name in names]
        geometries = np.concatenate([layer.geometries for layer in layers])
        if driver == "GeoJSON" and (missing := _listed_features(path) - len(geometries)) > 0:
            raise ArtexError(
                f'{source} has {missing} features without "type": "Feature": add that.'
            )
    columns = {
        field: [v for layer in layers for v in layer.columns.get(field, [None] * len(layer.ids))]
        for field in dict.fromkeys(field for layer in layers for field in layer.columns)
    }
    if len(layers) > 1:
        columns.setdefault(FOLDER, np.repeat(names, [len(layer.ids) for layer in layers]).tolist())
    ids, crs = np.concatenate([layer.ids for layer in layers]), layers[0].crs
    assumed = driver in _ASSUME_LON_LAT and crs is not None and crs.is_geographic
    return ogr.Layer(ids, geometries, columns, crs), assumed


def _read_shapefile(path: Path, name: str, source: str) -> ogr.Layer:
    """Text is in the encoding that the .cpg file or the table's 30th byte names, or else UTF-8."""
    main = str(path / f"{name}.shp" if path.is_dir() else path)
    table = side_file(main, ".dbf")
    if table is None or side_file(main, ".cpg") or any(read_bytes(table, 30)[29:]):
        return ogr.read_layer(path, name)

    def as_utf8(value: object) -> object:
        is_text = isinstance(value, str)
        return str(value).encode("latin-1").decode(errors="replace") if is_text else value

    layer = ogr.read_layer(path, name, encoding="ISO-8859-1")  # which keeps every byte
    columns = {str(as_utf8(k)): list(map(as_utf8, values)) for k, values in layer.columns.items()}
    texts = (value for values in columns.values() for value in values if isinstance(value, str))
    if example := next((text for text in texts if not text.isascii()), None):
        log.warning(
            "%s has no .cpg file to name its encoding, so text such as %r is read as UTF-8.",
            source,
            example,
        )
    return layer._replace(columns=columns)


def _listed_features(path: Path) -> int:
    """How many features a GeoJSON file lists. OGR skips a malformed one without a word."""
    try:
        return len(json.loads(path.read_bytes())["features"])
    except (ValueError, KeyError, TypeError):  # a lone feature, or what only OGR puts up with
        return 0


def _layer_names(path: Path, wanted: str | None, source: str) -> list[str]:
    names = [name for name, kind in pyogrio.list_layers(path) if kind is not None]
    if wanted and wanted in names:
        return [wanted]
    if not names:
        raise ArtexError(f"{source} holds no polygons or points: draw some and save it again.")
    is_kml = path.suffix.lower() in (".kml", ".kmz")  # whose layers are only folders
    if wanted is None and (len(names) == 1 or is_kml):
        return names
    raise ArtexError(
        f"{source} has the layers {', '.join(names)}: save one by itself, or name one as in "
        f"labels.gpkg#{names[0]}."
    )


@lru_cache(maxsize=8)
def place(shapes: Shapes, scene: Grid) -> PlacedShapes:
    """Bring features to a scene's pixels, bending their edges as the scene's geometry does."""
    georef, shape, source = scene.georef, scene.shape, scene.source
    crs = _crs_for(shapes, georef, source)
    geometries = shapes.geometries
    if isinstance(georef, Unreferenced) and shapely.total_bounds(geometries)[3] < shape[0] / 100:
        geometries = _with_rows_downwards(geometries)

    # Far from a scene, a spline or a projection may fold a shape back onto it, so clip first.
    surroundings, spacing = _surroundings(georef, shape, crs)
    numbers = np.flatnonzero(shapely.intersects(surroundings, geometries))
    geometries = geometries[numbers]
    astray = ~shapely.contains(surroundings, geometries)
    geometries[astray] = shapely.intersection(geometries[astray], surroundings)

    def to_pixels(points: NDArray) -> NDArray:
        places = np.column_stack(georef.to_pixels(points[:, 0], points[:, 1], crs))
        return np.round(places / _GRAIN) * _GRAIN

    geometries = shapely.transform(shapely.segmentize(geometries, spacing), to_pixels)
    on_scene = np.isfinite(shapely.bounds(geometries)).all(axis=1)
    scene_box = shapely.box(0, 0, shape[1], shape[0])
    on_scene[on_scene] = shapely.intersects(scene_box, geometries[on_scene])
    return PlacedShapes(numbers[on_scene], shapely.STRtree(geometries[on_scene]))


def _crs_for(shapes: Shapes, georef: Georef, scene: str) -> CRS | None:
    """The features' CRS, or `None` if their coordinates are simply those of a scene without one."""
    if georef.crs is None:
        if shapes.crs is None or shapes.crs_assumed:
            return None
        raise ArtexError(
            f"{scene} has no CRS, so {shapes.source} cannot be placed on it: georeference the "
            "scene, or give the labels in its own coordinates with no CRS."
        )
    if shapes.crs is None and shapes.crs_assumed:
        if georef.crs.is_projected:
            return georef.crs
        raise ArtexError(
            f"{shapes.source} is not in degrees, as {scene} is: add a column named crs that holds "
            "its CRS, such as EPSG:32633."
        )
    if shapes.crs is None:
        raise ArtexError(
            f"{shapes.source} has no CRS, so it cannot be placed on {scene}: assign one in your "
            "GIS, or put its .prj file beside it."
        )
    west, south, east, north = shapely.total_bounds(shapes.geometries)
    if shapes.crs.is_geographic and max(-west / 4, east / 4, -south, north) > 90.001:
        raise ArtexError(
            f"{shapes.source} has no CRS but longitude and latitude, which its coordinates are "
            "not: save it again with its true CRS."
        )
    return shapes.crs


def _with_rows_downwards(geometries: NDArray) -> NDArray:
    """QGIS hangs a picture below the origin, so that what is drawn on it has negative rows."""
    if shapely.total_bounds(geometries)[1] >= 0:
        return geometries
    return shapely.transform(geometries, lambda points: points * (1, -1))


def _surroundings(georef: Georef, shape: Shape, crs: CRS | None) -> tuple[shapely.Geometry, float]:
    """Generous bounds of a scene in `crs`, and a length over which an edge stays straight on it."""
    rows, columns = (np.linspace(0, length, _PROBES) for length in shape)
    x, y = georef.to_world(*np.meshgrid(columns, rows), crs)
    shown = np.isfinite(x) & np.isfinite(y)
    if not shown.any():
        return shapely.Polygon(), 1.0
    x, y, turns, pole = x[shown], y[shown], np.zeros(1), np.inf
    if crs is not None and crs.is_geographic:
        x = (x - x[len(x) // 2] + 180) % 360 + x[len(x) // 2] - 180
        turns, pole = np.array([-360, 0, 360]), 90
    across, up = np.ptp(x), np.ptp(y)
    boxes = shapely.box(
        x.min() - across / 8 + turns,
        max(y.min() - up / 8, -pole),
        x.max() + across / 8 + turns,
        min(y.max() + up / 8, pole),
    )
    surroundings = shapely.union_all(boxes)
    shapely.prepare(surroundings)
    return surroundings, max(min(across, up), max(across, up) / 1000) / 64
