"""Which files make one scene, and what it is called. No file is opened here."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypeGuard, Union

from artex_scale.core.locations import absolute, file_name, is_remote, plain, redact
from artex_scale.read.names import POLARISATION, POLARISATIONS, matrix_files, polarisation
from artex_scale.scene.times import UNKNOWN_ORBIT, RelativeOrbit
from artex_scale.storage.side_files import split_layer

if TYPE_CHECKING:
    from xarray import DataArray, Dataset

    from artex_scale.read.multidate.series import Series
    from artex_scale.read.stac import Search, StacObject
    from artex_scale.scene import Scene

#: A path, a URL, `a+b`, an xarray object or a `Scene` that is open already. Commands also take
#: what `find_scenes` does: a folder, a pattern, a STAC search or object, or several of these.
Source: TypeAlias = Union[
    str,
    os.PathLike[str],
    "Stack | DataArray | Dataset | Scene | Series | Search | StacObject",
    Iterable["Source"],
]

NETCDF = (".nc", ".nc4", ".h5")  # of which NetCDF-4 is a kind
TAR = (".tar", ".tar.gz", ".tgz")

_SUFFIX = re.compile(r"(\.safe|\.tar)?\.(zip|safe|data|zarr|[a-z][a-z0-9]{1,3})$", re.IGNORECASE)
_VECTOR = re.compile(
    r"\.(gpkg|gdb|geojsonl?|json|shp|zip|km[lz]|fgb|gml|[ct]sv|txt|xlsx|ods)$", re.IGNORECASE
)
_MEASUREMENT = re.compile(r"([^/\\]+)[/\\]measurement[/\\][^/\\]+$")


@dataclass(frozen=True)
class Stack:
    """Files whose bands make one scene, on the grid of the first.

    `bands` names each file's band, where the file does not. `time` is in ISO form.
    """

    name: str
    files: tuple[str, ...]
    bands: tuple[str, ...] = ()
    time: str | None = None
    orbit: RelativeOrbit = UNKNOWN_ORBIT

    def __str__(self) -> str:
        first, *others = map(redact, self.files)
        brief = (file_name(file) if folder(file) == folder(first) else file for file in others)
        return "+".join([first, *brief])


def is_location(source: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(source, str | os.PathLike)


def is_vector_file(source: object) -> bool:
    """Whether a source is named as a file of polygons or points."""
    return is_location(source) and bool(_VECTOR.search(file_name(split_layer(source)[0])))


def is_vector(source: object) -> bool:
    """Whether a source is such a file, or a frame of pandas or GeoPandas."""
    return hasattr(source, "iloc") or is_vector_file(source)


def as_stack(source: Source) -> Stack:
    """The files of a source that is given by its paths."""
    if isinstance(source, Stack):
        return source
    assert is_location(source)
    files = _split(os.fspath(source))
    names = [_name(file) for file in files]
    if len(files) > 1 and len({_without_polarisation(file) for file in files}) == 1:
        names = [_shared_name(files[0])]
    return Stack("+".join(names), files)


def _split(text: str) -> tuple[str, ...]:
    """`a+b` as two files, unless the plus sign belongs to a name or to a signed URL."""
    if is_remote(text := plain(text)):
        return tuple(re.split(r"\+(?=[a-z][a-z0-9]+://)", text))
    pieces = text.split("+")
    for count in range(len(pieces), 0, -1):
        first, rest = "+".join(pieces[:count]), "+".join(pieces[count:])
        if os.path.exists(first) or (count == 1 and _SUFFIX.search(first)):  # noqa: PTH110
            return (first, *_split(rest)) if rest else (first,)
    return (text,)


def stem(location: str) -> str:
    return _SUFFIX.sub("", file_name(location))


def folder(location: str) -> str:
    """The folder that holds a file. A signed URL keeps its query."""
    if not is_remote(location):
        return str(Path(location).parent)
    path, mark, query = location.partition("?")
    return path.rpartition("/")[0] + mark + query


def source_paths(source: Source) -> tuple[str, ...]:
    """The absolute paths and URLs that a source names."""
    if is_location(source) or isinstance(source, Stack):
        return tuple(map(absolute, as_stack(source).files))
    return getattr(source, "paths", ())


def absolute_source(source: Source) -> Source:
    """The same source, by paths that hold in any working folder."""
    is_on_file = is_location(source) or isinstance(source, Stack)
    return replace(as_stack(source), files=source_paths(source)) if is_on_file else source


def _name(location: str) -> str:
    location = absolute(location)
    return stem(folder(location) if file_name(location).lower() == "manifest.safe" else location)


def _without_polarisation(location: str) -> tuple[str, str]:
    """What the files of one scene share. Sentinel-1 also numbers its polarisations."""
    name = file_name(location)
    if not polarisation(name):
        return location, ""
    name = re.sub(r"(?<=-[0-9a-f]{6})-00\d(?=(-cog)?\.tiff$)", "", name)
    return redact(folder(location)), POLARISATION.sub("/", name)


def _shared_name(location: str) -> str:
    if product := _MEASUREMENT.search(redact(location)):
        return stem(product[1])
    name = re.sub(rf"[-_. ]?{POLARISATION.pattern}", "", stem(location))
    return name.strip("-_. ") or _name(folder(location))


def scene_name(source: Source) -> str:
    """The name that a scene's outputs take."""
    if is_location(source):
        return as_stack(source).name
    return str(getattr(source, "name", None) or "scene")


def group_scenes(sources: Iterable[Source]) -> list[Source]:
    """One source for each scene, in order: files that differ only in a polarisation are joined."""
    groups: dict[object, dict[str | None, Source]] = {}
    for position, source in enumerate(sources):
        if is_location(source) and len(_split(file := os.fspath(source))) == 1:
            band = polarisation(file_name(file))
            group = groups.setdefault(_without_polarisation(file) if band else position, {})
            if band not in group:
                group[band] = source
                continue
        groups[position] = {None: source}
    return [_join(group) for group in groups.values()]


def _join(group: dict[str | None, Source]) -> Source:
    if len(group) == 1:
        return next(iter(group.values()))
    files = tuple(as_stack(group[band]).files[0] for band in POLARISATIONS if band in group)
    return Stack(_shared_name(files[0]), files)


def is_product(name: str, contents: Iterable[str]) -> bool:
    """Whether a folder with this name, holding files with these names, is one scene."""
    held = {item.lower() for item in contents}
    planes = [item[:-4] for item in held if item.endswith(".img")]
    # SNAP and the sea-ice tools write a file for each band, named after the band alone.
    bands = [p for p in planes if re.fullmatch(r"((sigma|gamma|beta)0_)?[hv]{2}(_db)?", p)]
    marks = {"manifest.safe", "measurement", "zarr.json", ".zgroup", ".zarray"}
    is_matrix = matrix_files(held)
    return bool(held & marks or bands or is_matrix or (planes and name.lower().endswith(".data")))
