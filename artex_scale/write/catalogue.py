"""STAC documents that describe finished maps. Their links are relative, so a folder can move."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pystac
import shapely
from pystac import MediaType
from shapely.affinity import translate

from artex_scale.core.legend import to_hex
from artex_scale.geo.georef import LON_LAT, AffineGrid
from artex_scale.geo.mapgrid import outline
from artex_scale.read.formats.rasters import Raster
from artex_scale.scene.times import iso, parse_time
from artex_scale.storage.publish import Purpose
from artex_scale.write.record import RATIOS, Record

Document = dict[str, Any]

FINGERPRINT = "artex:fingerprint"

_DESCRIPTION = "Class maps made from radar scenes by artex-scale."
CATALOGUE = Purpose.marked("a catalogue", _DESCRIPTION.encode())
ITEM = Purpose.marked("a STAC item", b'"artex:version"')

#: What would end or change a link's path. Spaces and accents stay, since pystac decodes nothing.
_ESCAPES = str.maketrans({mark: f"%{ord(mark):02X}" for mark in "%#?"})
_PROJECTION = "https://stac-extensions.github.io/projection/v2.0.0/schema.json"
_CLASSIFICATION = "https://stac-extensions.github.io/classification/v2.0.0/schema.json"
_MEDIA_TYPES = {"tif": MediaType.COG, "gpkg": MediaType.GEOPACKAGE}


def catalogue(name: str, items: Iterable[str]) -> Document:
    """The content of `catalog.json`, given the relative paths of its items."""
    root = pystac.Catalog(name, _DESCRIPTION)
    root.clear_links()
    root.add_link(_link("root", "./catalog.json"))
    root.add_links([_link("item", path, MediaType.GEOJSON) for path in items])
    return root.to_dict(include_self_link=False, transform_hrefs=False)


def item(
    name: str, raster: Raster, record: Record, assets: Mapping[str, str], fingerprint: str
) -> Document:
    """The item of a map, for a folder beside `catalog.json`. `record` says how it was made.

    STAC requires a time. Where the scene's is unknown, the present stands in and is marked so.
    """
    now, taken = datetime.now(UTC).replace(microsecond=0), record.get("time")
    figures = {f"artex:{key}": value for key, value in record.items() if key in RATIOS}
    properties = {
        "created": iso(now),
        **_grid(raster),
        "artex:datetime_is": "acquisition" if taken else "creation",
        "artex:version": record["version"],
        FINGERPRINT: fingerprint,
        **figures,
    }
    footprint, bbox = _place(raster)
    described = pystac.Item(
        name,
        footprint,
        bbox,
        parse_time(taken) if taken else now,
        properties,
        stac_extensions=[_CLASSIFICATION, _PROJECTION],
    )
    for key, path in assets.items():
        media_type = _MEDIA_TYPES[path.rpartition(".")[2]]
        asset = pystac.Asset(path.translate(_ESCAPES), media_type=media_type, roles=["data"])
        described.add_asset(key, asset)
    described.assets["classes"].extra_fields = {
        "data_type": raster.dtype.name,
        "nodata": int(raster.nodata or 0),
        "classification:classes": [_class(figures, raster) for figures in record["classes"]],
    }
    described.add_links([_link(rel, "../catalog.json") for rel in ("root", "parent")])
    return described.to_dict(include_self_link=False, transform_hrefs=False)


def _link(rel: str, path: str, media_type: str = MediaType.JSON) -> pystac.Link:
    return pystac.Link(rel, path.translate(_ESCAPES), media_type)


def _class(figures: Mapping[str, Any], raster: Raster) -> Document:
    """The extension allows a `name` few characters, so the true name is the `title`."""
    code, title = figures["code"], figures["name"]
    plain = "".join(c if c.isascii() and c.isalnum() else "_" for c in title)
    entry = {
        "value": code,
        "name": title if plain == title else f"{plain}_{code}",
        "title": title,
        "count": figures["pixels"],
        "artex:area_km2": figures["area_km2"],
    }
    colour = raster.colours.get(code)
    return entry | ({"color_hint": to_hex(colour)[1:].upper()} if colour else {})


def _grid(raster: Raster) -> Document:
    """A map in radar geometry has a shape, but no CRS or transform."""
    grid: Document = {"proj:code": None, "proj:shape": list(raster.shape)}
    if isinstance(raster.georef, AffineGrid) and (crs := raster.georef.crs):
        authority = crs.to_authority(confidence_threshold=100)
        grid |= {"proj:code": ":".join(authority)} if authority else {"proj:wkt2": crs.to_wkt()}
        grid["proj:transform"] = list(raster.georef.transform[:6])
    return grid


def _place(raster: Raster) -> tuple[Document | None, list[float] | None]:
    """The footprint, cut in two if it crosses 180° as GeoJSON wants it, and its box."""
    if raster.georef.pixel_size(raster.shape) is None:
        return None, None
    ring = shapely.Polygon(np.column_stack(outline(raster.grid, LON_LAT)))
    ring = shapely.make_valid(ring.simplify(ring.length / 1e4), method="structure")
    west, south, east, north = ring.bounds
    world = shapely.box(-180, -90, 180, 90)
    parts = shapely.get_parts([world & translate(ring, -turn) for turn in (0, 360)])
    footprint = shapely.set_precision(shapely.union_all(parts[shapely.area(parts) > 0]), 1e-6)
    if east - west > 359.999:
        west, east = -180, 180
    bbox = west, south, east - 360 * (east > 180), north
    geometry = shapely.geometry.mapping(shapely.orient_polygons(footprint))
    return geometry, [round(edge, 6) for edge in bbox]
