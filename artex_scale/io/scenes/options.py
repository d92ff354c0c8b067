"""What a user can say about how scenes are to be read."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from artex_scale.errors import ArtexError
from artex_scale.units import UNITS


@dataclass(frozen=True)
class SceneOptions:
    """Each field takes the text of its command-line option, or the Python value for it.

    - `units`: db, power, amplitude or grey.
    - `nodata`: a value that replaces the file's own, or "none".
    - `bbox`: west, south, east and north, with a CRS as an optional fifth item; or a polygon file.
    - `mask`: one or more of `FILE` (polygons, or a raster that is not 0 where the scene is to be
      left out) and `FILE=VALUE,...`.
    - `layers`: one or more of `NAME`, `NAME=FILE` and `NAME=BAND`, or a dict by name.

    In a file's name, `{folder}` and `{name}` stand for the folder and name of each scene.
    """

    units: Any = None
    nodata: Any = None
    bbox: Any = None
    mask: Any = ()
    layers: Any = ()

    def __post_init__(self) -> None:
        tidy = {
            "units": _units(self.units),
            "nodata": _nodata(self.nodata),
            "bbox": _bbox(self.bbox),
            "mask": _several(self.mask),
            "layers": _several(self.layers),
        }
        for name, value in tidy.items():
            object.__setattr__(self, name, value)


def _units(units: str | None) -> str | None:
    if units is not None and str(units).lower() not in UNITS:
        raise ArtexError(f"--units is {units!r}; it must be one of {', '.join(UNITS)}.")
    return units and units.lower()


def _nodata(nodata: Any) -> float | str | None:
    if nodata is None:
        return None
    try:
        return "none" if str(nodata).lower() == "none" else float(nodata)
    except (TypeError, ValueError):
        raise ArtexError(f"--nodata is {nodata!r}; it must be a number or 'none'.") from None


def _bbox(bbox: Any) -> tuple | str | None:
    if isinstance(bbox, os.PathLike):
        return os.fspath(bbox)
    if bbox is None or len(bbox) == 0:
        return None
    items = bbox.replace(",", " ").split(maxsplit=4) if isinstance(bbox, str) else list(bbox)
    try:
        west, south, east, north = map(float, items[:4])
    except ValueError:
        if isinstance(bbox, str) and any(map(str.isalpha, bbox)):
            return bbox
        raise ArtexError(
            f"--bbox is {bbox!r}; give west,south,east,north or a file of polygons."
        ) from None
    if not (south < north and abs(east - west) > 0):
        raise ArtexError(f"--bbox {bbox} has no area; the order is west,south,east,north.")
    return (west, south, east, north, *map(str, items[4:5]))


def _several(value: Any) -> tuple:
    if isinstance(value, Mapping):
        return tuple(value.items())
    items = value if isinstance(value, list | tuple) else () if value is None else (value,)
    return tuple(os.fspath(item) if isinstance(item, os.PathLike) else item for item in items)
