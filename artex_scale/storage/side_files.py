"""The files that lie beside a file of labels or masks, and are part of it."""

import os
from pathlib import Path

from artex_scale.core.locations import Location, file_name, is_http, is_remote
from artex_scale.storage.files import identity

_SHAPEFILE = (".shx", ".dbf", ".prj", ".cpg")
_RASTER = (".aux.xml", ".vat.dbf", ".vat.cpg", ".msk", ".hdr")
_WORLD_FILES = (".wld", ".tfw", ".tifw", ".pgw", ".pngw", ".jgw", ".jpgw", ".bpw", ".gfw")

#: What takes the place of a file's suffix, and what is added after it.
_SIDES = {
    "shp": (_SHAPEFILE, ()),
    "gpkg": ((), ("-wal",)),  # edits that a GIS has not yet merged
    "gml": ((".xsd", ".gfs"), ()),
    **dict.fromkeys(("csv", "tsv", "txt", "xlsx", "ods"), ((".prj",), ())),
    **dict.fromkeys(("geojson", "geojsonl", "json", "kml", "kmz", "fgb", "zip", "dbf"), ((), ())),
}
_RASTER_SIDES = ((".prj", ".hdr", ".clr", ".aux", *_WORLD_FILES), _RASTER)
_LAYERED = (".gpkg", ".gdb", ".zip", ".xlsx", ".ods")


def split_layer(location: Location) -> tuple[str, str | None]:
    """A location without its `#layer`, and that layer."""
    text = os.fspath(location)
    if is_remote(text) or not os.path.lexists(text):
        for mark in reversed([i for i, letter in enumerate(text) if letter == "#"]):
            if file_name(text[:mark]).lower().endswith(_LAYERED):
                return text[:mark], text[mark + 1 :]
    return text, None


def with_side_files(location: Location) -> list[str]:
    """A vector or raster file and those of its side files that exist, or all the files of a folder.

    They hold its fields, CRS, class names and style, so a change to any is a change to the file.
    """
    path = split_layer(location)[0]
    if not is_remote(path) and Path(path).is_dir():
        return sorted(str(file) for file in Path(path).rglob("*") if file.is_file())
    suffix = file_name(path).rpartition(".")[2]
    instead, after = _SIDES.get(suffix.lower(), _RASTER_SIDES)
    sides = [side_file(path, side) for side in (*instead, ".qml")]
    sides += [side_file(path, f".{suffix}{side}") for side in after]
    return [path, *filter(None, sides)]


def side_file(location: str, suffix: str) -> str | None:
    """The file with the same stem and this suffix, in small or capital letters, if there is one."""
    path, mark, query = location.partition("?") if is_http(location) else (location, "", "")
    stem = path.removesuffix(Path(path).suffix)
    for spelling in dict.fromkeys((suffix, suffix.lower(), suffix.upper())):
        try:
            identity(side := stem + spelling + mark + query)
        except (FileNotFoundError, PermissionError):  # a server may hide what it lacks
            continue
        return side
    return None
