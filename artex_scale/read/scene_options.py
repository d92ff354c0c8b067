"""What a user can say about how scenes are to be read."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import absolute, file_name
from artex_scale.read.names import layer_name
from artex_scale.read.sources import is_location, is_vector, stem
from artex_scale.scene.units import UNITS

if TYPE_CHECKING:
    from rasterio.crs import CRS


class MaskOption(NamedTuple):
    #: None turns off the masks that a model remembers.
    source: Any
    #: What a raster holds where the scene is left out. With none, anything but 0.
    values: tuple[float, ...] = ()


class LayerOption(NamedTuple):
    name: str
    #: A raster, a band of the scene, or None for the scene's own layer of this name.
    source: Any = None


@dataclass(frozen=True)
class SceneOptions:
    """Each field takes the text of its option in `core.options`, or the Python value for it.

    `crs` and `resolution` give the map grid of a product that `dem` corrects. In the name of a mask
    or a layer, `{folder}` and `{name}` stand for the folder and name of each scene.
    """

    units: Any = None
    nodata: Any = None
    bbox: Any = None
    mask: Any = ()
    layers: Any = ()
    dem: Any = None
    crs: "str | int | CRS | None" = None
    resolution: float | None = None
    baseline: Any = ()

    def __post_init__(self) -> None:
        tidy = {
            "units": _units(self.units),
            "nodata": _nodata(self.nodata),
            "bbox": _bbox(self.bbox),
            "mask": _masks(self.mask),
            "layers": tuple(map(_layer, _several(self.layers))),
            "dem": _dem(self.dem),
            "baseline": _baseline(self.baseline),
        }
        for name, value in tidy.items():
            object.__setattr__(self, name, value)

    def as_given(self) -> dict[str, object]:
        """The options that are set, with each file by its name alone, and without the baseline."""

        def named(value: object) -> object:
            if isinstance(value, tuple):
                return tuple(map(named, value))
            return file_name(value) if isinstance(value, str) else value

        given = {field.name: named(getattr(self, field.name)) for field in fields(self)}
        return {
            k: v
            for k, v in given.items()
            if k != "baseline" and v is not None and (type(v) is not tuple or v)
        }

    @property
    def holds_arrays(self) -> bool:
        """Whether a mask or a layer is an xarray object."""
        return any(hasattr(each.source, "dims") for each in (*self.mask, *self.layers))

    def anchored(self) -> tuple["SceneOptions", list[str]]:
        """The same options by absolute paths, which hold on any worker, and those paths."""
        files = []

        def anchor(source: Any) -> Any:
            if not isinstance(source, str) or source.startswith("{folder}"):
                return source
            if re.fullmatch(r"[\w ]+", source) and not Path(source).exists():  # a band
                return source
            files.append(absolute(source))
            return files[-1]

        masks = [mask._replace(source=anchor(mask.source)) for mask in self.mask]
        layers = [layer._replace(source=anchor(layer.source)) for layer in self.layers]
        return replace(self, bbox=anchor(self.bbox), mask=masks, layers=layers), files


def _baseline(scenes: object) -> tuple[object, ...]:
    """Not `_several`, which would take a Dataset for a mapping."""
    return tuple(scenes) if isinstance(scenes, list | tuple) else (scenes,) * (scenes is not None)


def _units(units: str | None) -> str | None:
    if units is not None and str(units).lower() not in UNITS:
        raise ArtexError(f"--units is {units!r}; it must be one of {', '.join(UNITS)}.")
    return units and units.lower()


def _dem(dem: object) -> str | None:
    if dem is None:
        return None
    if not isinstance(dem, str | os.PathLike) or dem == "":
        raise ArtexError("--dem must be a file, a folder of tiles, copernicus or none.")
    is_word = isinstance(dem, str) and dem.lower() in ("copernicus", "none")
    return str(dem).lower() if is_word else absolute(os.fspath(dem))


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
    if is_vector(bbox):
        return bbox
    try:
        if bbox is None or len(bbox) == 0:
            return None
        items = bbox.replace(",", " ").split(maxsplit=4) if isinstance(bbox, str) else list(bbox)
        west, south, east, north = map(float, items[:4])
    except (TypeError, ValueError):
        if isinstance(bbox, str) and any(map(str.isalpha, bbox)):
            return bbox
        raise ArtexError(
            f"--bbox is {bbox!r}; give west,south,east,north or a file of polygons."
        ) from None
    if not (south < north and abs(east - west) > 0):
        raise ArtexError(f"--bbox {bbox} has no area; the order is west,south,east,north.")
    return (west, south, east, north, *map(str, items[4:5]))


def _several(value: Any) -> list:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple) and not isinstance(value, MaskOption | LayerOption):
        return list(value)
    return [] if value is None else [value]


def _plain(source: Any) -> Any:
    return os.fspath(source) if isinstance(source, os.PathLike) else source


def _masks(masks: Any) -> tuple[MaskOption, ...]:
    is_xarray = hasattr(masks, "dims")  # a Dataset is also a mapping
    return tuple(map(_mask, [masks] if is_xarray else _several(masks)))


def _mask(mask: Any) -> MaskOption:
    if isinstance(mask, tuple):
        source, held = mask
        return MaskOption(_plain(source), tuple(held) if isinstance(held, Iterable) else (held,))
    if isinstance(mask, str) and mask.lower() == "none":
        return MaskOption(None)
    if isinstance(mask, str) and "=" in mask and "?" not in mask:
        source, _, values = mask.rpartition("=")
        with suppress(ValueError):
            return MaskOption(source, tuple(map(float, values.split(","))))
    return MaskOption(_plain(mask))


def _layer(layer: Any) -> LayerOption:
    if isinstance(layer, tuple):
        name, source = layer
    elif not is_location(layer):
        name, source = str(getattr(layer, "name", None)), layer
    elif given := re.fullmatch(r"([\w-]+)(?:=(.+))?", os.fspath(layer)):
        name, source = given.groups()
    else:
        name, source = stem(os.fspath(layer)), layer
    return LayerOption(layer_name(name) or name.lower(), _plain(source))
