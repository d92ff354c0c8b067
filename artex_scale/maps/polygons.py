"""A class map as polygons in a GeoPackage."""

from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.crs import CRS

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import redact
from artex_scale.geo.geodesy import Pair
from artex_scale.geo.georef import ControlPoints
from artex_scale.geo.grid import Grid
from artex_scale.geo.mapgrid import local_crs
from artex_scale.maps.tracing import trace
from artex_scale.read.formats.rasters import Raster
from artex_scale.storage import ogr
from artex_scale.storage.publish import Purpose

_FINGERPRINT = "ARTEX_FINGERPRINT"
_LAYER = "classes"
_STRAIGHT = 32  # pixels over which radar geometry does not bend


def write_polygons(
    raster: Raster,
    path: Path,
    *,
    classes: Collection[str] = (),
    min_area: float = 0,
    day: str | None = None,
    fingerprint: str = "",
) -> None:
    """Write the layer `classes`, with each patch's code, class name, true `area_m2` and `day`.

    A map in radar geometry is traced on its own pixels, and placed in its UTM zone.
    """
    georef = raster.georef
    if georef.pixel_size(raster.shape) is None:
        raise ArtexError(f"{raster.source} has no place on a map: georeference its scene first.")
    curved = isinstance(georef, ControlPoints)
    crs = local_crs(raster.grid) if curved else georef.crs
    assert crs is not None
    place = _interpolating(raster.grid, crs) if curved else georef.to_world
    wanted = np.array(codes_named(classes, raster.names, raster.source), np.int32)
    names = np.array([raster.names[code] for code in wanted], object)

    def batches() -> Iterator[tuple[NDArray, ogr.Columns]]:
        longest = 2 * _STRAIGHT if curved else max(raster.shape)
        for found in trace(raster, wanted.tolist(), longest=longest):
            points, kept = np.column_stack(place(*found.points.T)), found.areas >= min_area
            shapes = shapely.from_ragged_array(
                shapely.GeometryType.POLYGON, points, (found.rings, found.polygons)
            )
            kinds = found.classes[kept]
            columns = {"code": wanted[kinds], "class": names[kinds], "area_m2": found.areas[kept]}
            if day:
                columns["date"] = np.full(len(kinds), day, "M8[D]")
            yield shapely.orient_polygons(shapes[kept]), columns

    ogr.write_layer(path, batches(), layer=_LAYER, crs=crs, metadata={_FINGERPRINT: fingerprint})


def _interpolating(grid: Grid, crs: CRS) -> Callable[[NDArray, NDArray], Pair]:
    """From columns and rows to `crs`, at a small part of the cost of a spline for each point."""
    from scipy.ndimage import map_coordinates

    rows, columns = (np.arange(length // _STRAIGHT + 2) * _STRAIGHT for length in grid.shape)
    x, y = grid.georef.to_world(*np.meshgrid(columns, rows), crs)

    def place(columns: NDArray, rows: NDArray) -> Pair:
        nodes = np.array([rows, columns]) / _STRAIGHT
        return map_coordinates(x, nodes, order=1), map_coordinates(y, nodes, order=1)

    return place


def fingerprint_of(location: str) -> str | None:
    """What a GeoPackage was written under, or None if it is damaged or foreign."""
    return ogr.layer_metadata(location, _LAYER).get(_FINGERPRINT)


POLYGONS = Purpose("a file of polygons", lambda location: fingerprint_of(location) is not None)


def codes_named(classes: Collection[str], names: Mapping[int, str], source: str) -> list[int]:
    """The codes of these classes, in any letter case. With none, all codes."""
    codes = {name.casefold(): code for code, name in names.items()}
    if unknown := [name for name in classes if name.casefold() not in codes]:
        raise ArtexError(
            f"{redact(source)} has no class '{unknown[0]}': choose from "
            f"{', '.join(sorted(names.values()))}."
        )
    return sorted({codes[name.casefold()] for name in classes} or names)
