"""Georeferencing to and from xarray objects, in the CF form that rioxarray and GDAL read."""

import json
from collections.abc import Hashable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from affine import Affine
from rasterio.crs import CRS
from rasterio.errors import CRSError

from artex_scale.core.errors import ArtexError
from artex_scale.core.window import Shape
from artex_scale.geo.georef import (
    LON_LAT,
    AffineGrid,
    ControlPoint,
    ControlPoints,
    Georef,
    Unreferenced,
    control_lines,
)

if TYPE_CHECKING:
    from xarray import DataArray, Dataset, Variable

GRID_MAPPING = "spatial_ref"

_ROWS = ("y", "lat", "latitude", "northing", "row", "rows", "line", "azimuth_time", "azimuth")
_ACROSS_TRACK = ("pixel", "sample", "ground_range", "range")
_COLUMNS = ("x", "lon", "longitude", "easting", "col", "cols", "column", *_ACROSS_TRACK)
_BANDS = ("band", "bands", "channel", "polarization", "polarisation", "pol", "variable", "time")


def coordinates(georef: Georef, shape: Shape) -> tuple[dict[str, Any], dict[str, Any]]:
    """The coordinates of a raster with dimensions y and x, and the attributes of its variables."""
    if isinstance(georef, Unreferenced):
        return {}, {}
    coords: dict[str, Any] = {}
    mapping = dict(_grid_mapping(georef.crs.to_wkt())) if georef.crs else {}
    if isinstance(georef, ControlPoints):
        mapping["gcps"] = json.dumps(_as_features(georef.points))
    else:
        t = georef.transform
        mapping["GeoTransform"] = " ".join(repr(float(term)) for term in t.to_gdal())
        if t.b == t.d == 0:
            y, x = _axis_attributes(georef.crs)
            coords["y"] = "y", t.f + t.e * (np.arange(shape[0]) + 0.5), y | {"axis": "Y"}
            coords["x"] = "x", t.c + t.a * (np.arange(shape[1]) + 0.5), x | {"axis": "X"}
    return coords | {GRID_MAPPING: ((), 0, mapping)}, {"grid_mapping": GRID_MAPPING}


@lru_cache(maxsize=16)
def _grid_mapping(wkt: str) -> dict[str, object]:
    """With the projection's name and parameters, for readers that know only CF."""
    import pyproj

    return pyproj.CRS(wkt).to_cf() | {"crs_wkt": wkt, "spatial_ref": wkt}


def _axis_attributes(crs: CRS | None) -> tuple[dict[str, str], dict[str, str]]:
    if crs and crs.is_geographic:
        return (
            {"standard_name": "latitude", "units": "degrees_north"},
            {"standard_name": "longitude", "units": "degrees_east"},
        )
    units = {"units": crs.linear_units} if crs else {}
    return (
        {"standard_name": "projection_y_coordinate", **units},
        {"standard_name": "projection_x_coordinate", **units},
    )


def _as_features(points: tuple[ControlPoint, ...]) -> dict[str, Any]:
    features = [
        {
            "type": "Feature",
            "properties": {"id": str(number), "info": "", "row": p.row, "col": p.col},
            "geometry": {"type": "Point", "coordinates": [p.x, p.y, p.z]},
        }
        for number, p in enumerate(points, 1)
    ]
    return {"type": "FeatureCollection", "features": features}


def _from_features(features: str | dict[str, Any]) -> tuple[ControlPoint, ...]:
    collection = json.loads(features) if isinstance(features, str) else features
    return tuple(
        ControlPoint(
            f["properties"]["row"],
            f["properties"]["col"],
            *(value or 0.0 for value in f["geometry"]["coordinates"]),
        )
        for f in collection["features"]
    )


def spatial_dimensions(array: "DataArray | Dataset") -> tuple[Hashable, Hashable]:
    """The dimensions of rows and of columns: by name, or else the two longest, in their order."""

    def find(names: tuple[str, ...], axis: str) -> Hashable | None:
        for dimension in array.dims:
            marked = dimension in array.coords and array[dimension].attrs.get("axis") == axis
            if marked or str(dimension).lower() in names:
                return dimension
        return None

    rows, columns = find(_ROWS, "Y"), find(_COLUMNS, "X")
    if rows is not None and columns is not None:
        return rows, columns
    ranked = sorted(array.dims, key=lambda d: (str(d).lower() not in _BANDS, array.sizes[d]))
    first, second = (dimension for dimension in array.dims if dimension in ranked[-2:])
    return first, second


def georef_from(
    data: "DataArray | Dataset", grid: tuple[Hashable, Hashable], source: str = "the array"
) -> Georef:
    """The georeferencing of a DataArray or Dataset whose rows and columns are `grid`."""
    variables = data.variables if hasattr(data, "data_vars") else data.coords.variables
    marks = {"crs_wkt", "spatial_ref", "GeoTransform", "gcps", "grid_mapping_name"}
    mapping: dict = next((v.attrs for v in variables.values() if marks & set(v.attrs)), {})
    is_stackstac = not mapping and "epsg" in variables and variables["epsg"].ndim == 0
    attrs = next((v.attrs for v in variables.values() if "crs" in v.attrs), {}) | data.attrs
    attrs = {"crs": f"EPSG:{variables['epsg'].values}"} | attrs if is_stackstac else attrs
    crs = _crs(mapping, attrs, grid, source)
    if "gcps" in mapping:
        return ControlPoints(_from_features(mapping["gcps"]), crs)
    transform = stored = _stored_transform(mapping, attrs)
    numeric = all(d in variables and variables[d].dtype.kind in "iuf" for d in grid)
    # Slicing changes the coordinates and leaves the stored transform stale, so they come first.
    if numeric and not (stored and (stored.b or stored.d)):
        known, strict = stored or Affine(*[np.nan] * 6), crs is not None
        e, f = _spacing(variables[grid[0]].values, (known.e, known.f), source, strict=strict)
        a, c = _spacing(variables[grid[1]].values, (known.a, known.c), source, strict=strict)
        transform = Affine(a, 0, c, 0, e, f)
        if is_stackstac or (stored and not mapping):
            transform = _from_corners(transform, stored or Affine.scale(a, e))
    if transform is None or np.isnan(transform[:6]).any():
        return _from_lon_lat(variables, grid) or Unreferenced()
    if crs is None:
        is_bare = transform.a == transform.e == 1  # mere numbers of rows and columns
        return _from_lon_lat(variables, grid) or (
            Unreferenced() if is_bare else AffineGrid(transform)
        )
    return AffineGrid(transform, crs)


def _stored_transform(mapping: dict, attrs: dict) -> Affine | None:
    if "GeoTransform" in mapping:
        terms = mapping["GeoTransform"]
        return Affine.from_gdal(*map(float, terms.split() if isinstance(terms, str) else terms))
    terms = attrs.get("spatial:transform", attrs.get("transform", ()))
    terms = () if isinstance(terms, str) else tuple(terms)
    return Affine(*terms[:6]) if len(terms) in (6, 9) else None


def _from_corners(found: Affine, own: Affine) -> Affine:
    """Moved by half a pixel if the coordinates lie on the lines of `own`, as stackstac's do."""
    x, y = found.c + found.a / 2, found.f + found.e / 2
    lines = np.array([(x - own.c) / own.a, (y - own.f) / own.e])
    same_size = np.allclose([found.a, found.e], [own.a, own.e], rtol=1e-6, atol=0)
    if same_size and np.abs(lines - lines.round()).max() < 1e-3:
        return Affine(own.a, 0, x, 0, own.e, y)
    return found


def _from_lon_lat(variables: Mapping, grid: tuple[Hashable, Hashable]) -> ControlPoints | None:
    """Control points from a longitude and a latitude for each pixel, as swaths have."""
    planes = {str(name).lower()[:3]: v for name, v in variables.items() if _is_place(name, v, grid)}
    if set(planes) != {"lon", "lat"}:
        return None
    rows, cols = (control_lines(planes["lon"].sizes[dimension]) for dimension in grid)
    lon, lat = (planes[name].transpose(*grid)[rows, cols].values for name in ("lon", "lat"))
    return ControlPoints.of(rows[:, None] + 0.5, cols + 0.5, lon, lat)


def _is_place(name: Hashable, variable: "Variable", grid: tuple[Hashable, Hashable]) -> bool:
    is_named = str(name).lower() in ("lon", "lat", "longitude", "latitude")
    return is_named and set(variable.dims) == set(grid)


def _crs(mapping: dict, attrs: dict, grid: tuple[Hashable, Hashable], source: str) -> CRS | None:
    stated = [mapping.get("crs_wkt"), mapping.get("spatial_ref")]
    stated += [attrs.get(key) for key in ("crs", "proj:code", "proj:wkt2")]
    if "grid_mapping_name" in mapping and not any(stated):
        import pyproj

        try:
            stated = [pyproj.CRS.from_cf(mapping).to_wkt()]
        except (pyproj.exceptions.CRSError, KeyError) as error:
            raise ArtexError(
                f"{source} has a grid mapping that is unknown or incomplete ({error}); correct it."
            ) from None
    if text := next(filter(None, stated), None):
        try:
            return CRS.from_user_input(text.item() if isinstance(text, np.generic) else text)
        except CRSError:
            raise ArtexError(f"{source} has an unknown CRS, {text!r}; correct it.") from None
    return LON_LAT if str(grid[0]).lower() in ("lat", "latitude") else None


def _spacing(
    centres: np.ndarray, known: tuple[float, float], source: str, *, strict: bool
) -> tuple[float, float]:
    """The step along one axis and its first edge: `known`, to the last digit, if that fits."""
    rounding = 2 * float(np.spacing(np.abs(centres).max()))
    centres = centres.astype(np.float64)
    step = (centres[-1] - centres[0]) / (len(centres) - 1) if len(centres) > 1 else known[0]
    found = float(step), float(centres[0] - step / 2)
    for (step, edge), slack in [(known, 1e-6), (found, 0.05)]:
        error = np.abs(edge + step * (np.arange(len(centres)) + 0.5) - centres).max()
        if step and error <= slack * abs(step) + rounding:
            return step, edge
    if strict:
        raise ArtexError(f"{source} has uneven coordinates; resample it to a regular grid.")
    return np.nan, np.nan
