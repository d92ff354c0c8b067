"""A finished class map, read back with its legend and the layers that stand beside it."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import cache, cached_property
from itertools import zip_longest
from typing import TYPE_CHECKING, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.errors import ArtexError
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.legend import Legend
from artex_scale.core.locations import absolute, file_name, is_http
from artex_scale.core.stage import SIDE_OUTPUTS, Planes
from artex_scale.core.window import Shape, Window
from artex_scale.geo.areas import area_unit, count_classes
from artex_scale.geo.georef import Georef
from artex_scale.geo.grid import Grid
from artex_scale.labels.classes import LabelClass, classes_of, find, merge
from artex_scale.labels.raster import LabelRaster, name_of, to_indices
from artex_scale.read import Stack
from artex_scale.read.find import find_rasters
from artex_scale.read.formats.arrays import store_identity
from artex_scale.read.formats.rasters import (
    MissingVariableError,
    Raster,
    RasterSource,
    open_bands,
    open_raster,
)
from artex_scale.scene.times import has_clock, solar_day, time_in_name
from artex_scale.storage.files import identity
from artex_scale.write.record import Record
from artex_scale.write.target import read_record

if TYPE_CHECKING:
    import xarray

MapSources: TypeAlias = "RasterSource | Iterable[RasterSource] | Mapping[str, RasterSource]"

#: The periods that a map may be of, from the shortest.
SPANS = ("day", "month", "all")


@dataclass(frozen=True, eq=False)
class ClassMap:
    """`index_of` gives the place in `legend` of each code that the raster uses."""

    raster: Raster
    legend: Legend
    index_of: dict[int, int]
    confidence: Raster | None
    novelty: Raster | None
    #: The absolute path or URL that it was opened from, or else the xarray object.
    origin: "str | xarray.DataArray | xarray.Dataset" = field(repr=False)
    #: Whether it is one of several dates there.
    in_cube: bool = False
    #: Which of the `SPANS` it is a map of.
    span: str = "day"

    @property
    def grid(self) -> Grid:
        return self.raster.grid

    @property
    def shape(self) -> Shape:
        return self.raster.shape

    @property
    def georef(self) -> Georef:
        return self.raster.georef

    @property
    def source(self) -> str:
        return f"{self.raster.source} of {self.day}" if self.in_cube else self.raster.source

    @property
    def files(self) -> tuple[str, ...]:
        """Those that it is read from."""
        beside = (each.location for each in (self.confidence, self.novelty) if each)
        return tuple(file for file in (self.origin, *beside) if isinstance(file, str))

    @property
    def time(self) -> datetime | None:
        """When its scene was acquired, as the map says, or else its name."""
        named = file_name(self.origin) if isinstance(self.origin, str) else ""
        return self.raster.time or time_in_name(named)

    @property
    def is_series(self) -> bool:
        return self.raster.is_series

    @cached_property
    def day(self) -> date | None:
        return self.time and solar_day(self.time, self.grid)

    def read(self, window: Window) -> NDArray[np.int16]:
        """Indices in the legend, with -1 for nodata."""
        return to_indices(self.raster.read(window), self.index_of)

    def read_confidence(self, window: Window) -> Planes:
        """From 0 to 1, or NaN if the map has none."""
        if self.confidence is None:
            return np.full(window.shape, np.nan, np.float32)
        return np.multiply(self.confidence.read(window), self.confidence.scale, dtype=np.float32)

    def on(self, legend: Legend) -> "ClassMap":
        """The same map, with indices in a legend that has every code of its own."""
        places = [legend.codes.index(code) for code in self.legend.codes]
        index_of = {code: places[index] for code, index in self.index_of.items()}
        return replace(self, legend=legend, index_of=index_of)

    def has_data(self, window: Window) -> NDArray[np.bool_]:
        return self.read(window) >= 0


def coverage(classes: NDArray[np.int16], n_classes: int, grid: Grid, window: Window) -> NDArray:
    """Each class's pixels in a window, and in a second row its square metres, or NaN."""
    unit = area_unit(grid)
    pixels, units = count_classes(classes, range(n_classes), grid, window, unit)
    return np.array([pixels, np.multiply(units, unit or np.nan)])


def listed(sources: MapSources) -> list[RasterSource]:
    """One source or several as a list. A mapping is what `classify` gives for several scenes."""
    if isinstance(sources, str | os.PathLike) or hasattr(sources, "dims"):
        return [cast(RasterSource, sources)]
    several = sources.values() if isinstance(sources, Mapping) else sources
    found = list(several) if isinstance(several, Iterable) else [several]
    for each in found:
        if not (isinstance(each, str | os.PathLike) or hasattr(each, "dims")):
            raise ArtexError(f"A {type(each).__name__} is no map: give paths or xarray objects.")
    return found


def open_maps(sources: MapSources) -> list[ClassMap]:
    """Maps on one legend, from GeoTIFFs, Zarr stores, folders, patterns or xarray objects.

    Each date of a cube is a map. An xarray object in a dict takes its key for a name.
    """
    found = [(source, dates) for source, dates in _find_maps(sources) if dates]
    if not found:
        raise ArtexError("No class map was given: name one that `artex classify` wrote.")
    classes = {raster: _classes(raster) for _, dates in found for raster in dates}
    legend = merge(entry for each in classes.values() for entry in each)
    merged, maps = classes_of(legend), []
    for source, dates in found:
        in_cube, span = len(dates) > 1, _span(source, dates[0])
        sides = (_beside(source, dates, name) for name in ("confidence", "novelty"))
        for raster, confidence, novelty in zip(dates, *sides, strict=True):
            index_of = {entry.code or 0: find(entry, merged) or 0 for entry in classes[raster]}
            maps.append(
                ClassMap(raster, legend, index_of, confidence, novelty, source, in_cube, span)
            )
    return maps


def span_of(name: str, record: Record) -> str:
    """The period of a map with this file name. The records of 0.2.0 did not say."""
    if by := record.get("by"):
        return by
    if re.fullmatch(r"\d{4}-\d\d\.tif", name):
        return "month"
    return "all" if name in ("all.tif", "mosaic.tif") else "day"


def _span(source: object, first: Raster) -> str:
    if not isinstance(source, str) or is_http(source) or not first.time or has_clock(first.time):
        return "day"
    record = read_record(absolute(source))
    return span_of(file_name(source), record.get("dates", [record])[0])


def marks_of(days: Sequence[Sequence[ClassMap]]) -> list[str]:
    """For the maps of each day, what changes when any of them does.

    All the dates of a cube share one listing of its store, or one digest of its pixels.
    """
    version = cache(lambda file: (store_identity if _is_store(file) else identity)(file))
    arrays = {id(each.origin): each.origin for maps in days for each in maps if not each.files}
    digests = {key: fingerprint(array) for key, array in arrays.items()}

    def mark(maps: Sequence[ClassMap]) -> str:
        files = dict.fromkeys(file for each in maps for file in each.files)
        held = [digests[id(each.origin)] for each in maps if not each.files]
        return fingerprint([*map(version, files), *held], maps[0].day)

    return list(map(mark, days))


def _find_maps(
    sources: MapSources,
) -> Iterator[tuple["str | xarray.DataArray | xarray.Dataset", list[Raster]]]:
    """Each file, store or xarray object, with its `_dates`."""
    seen: set[str] = set()
    keys = sources if isinstance(sources, dict) else ()  # a Dataset is a Mapping too
    for spec, key in zip_longest(listed(sources), keys):
        if not isinstance(spec, str | os.PathLike):
            # Windows of a lazy result would each work out their chunks afresh.
            held = spec.drop_vars("probabilities", errors="ignore").compute()
            yield held, [replace(each, source=str(key or each.source)) for each in _dates(held)]
        elif file_name(spec).rpartition(".")[0].rpartition(".")[2] not in SIDE_OUTPUTS:
            for found in find_rasters([spec]):
                for file in found.files if isinstance(found, Stack) else [str(found)]:
                    if absolute(file) not in seen:
                        seen.add(absolute(file))
                        location = absolute(file) if _is_store(file) else file
                        yield location, _dates(location)


def _is_store(location: str) -> bool:
    return file_name(location).lower().endswith(".zarr")


def _dates(source: RasterSource) -> list[Raster]:
    """The one map of a source, or one for each date. A summary of maps has none."""
    bands = open_bands(source, "classes")
    if len(bands) > 1 and bands[0].name == "frequency":
        return []
    is_cube = all(
        band.time and band.name in ("", "classes") and not band.location for band in bands
    )
    is_plain = len(bands) == 1 or (is_cube and len({band.name for band in bands}) == 1)
    return bands if is_plain else [open_raster(source)]  # which says what is wrong


def _classes(raster: Raster) -> Iterable[LabelClass]:
    """Those that the map names, or if it names none, those that it holds."""
    if raster.names:
        return [LabelClass(c, name_of(raster, c), raster.colours.get(c)) for c in raster.names]
    if classes := LabelRaster.of([raster]).classes:
        return classes
    raise ArtexError(f"{raster.source} holds no class: give a map that is not all nodata.")


def _beside(source: RasterSource, dates: list[Raster], output: str) -> Sequence[Raster | None]:
    """A variable of the same dataset, or `x.confidence.tif` beside `x.tif`, for each date."""
    try:
        if isinstance(source, str) and not _is_store(source):
            path, mark, query = source.partition("?") if is_http(source) else (source, "", "")
            stem, suffix = os.path.splitext(path)  # noqa: PTH122
            source = f"{stem}.{output}{suffix}{mark}{query}"
            identity(source)
        elif hasattr(source, "dims") and not hasattr(source, "data_vars"):
            return [None] * len(dates)
        rasters = open_bands(source, output, required=True)
    except (FileNotFoundError, PermissionError, MissingVariableError):
        return [None] * len(dates)
    if [raster.shape for raster in rasters] != [date.shape for date in dates]:
        raise ArtexError(
            f"{rasters[0].source} is not the size of {dates[0].source}: remove or remake it."
        )
    return rasters
