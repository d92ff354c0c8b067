"""Classes and areas for each polygon and date."""

import codecs
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property, partial
from io import BytesIO
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Unpack, overload

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array

from artex_scale import __version__
from artex_scale.compute.scheduler import Scheduler, open_scheduler
from artex_scale.core.arguments import command
from artex_scale.core.errors import ArtexError
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.legend import Legend
from artex_scale.core.locations import Location, absolute, file_name, hidden_beside, redact
from artex_scale.core.options import SchedulerOptions, checked
from artex_scale.core.stage import Progress, silent
from artex_scale.maps.classmap import ClassMap, MapSources
from artex_scale.maps.days import DatedMaps, Day, dated_maps, open_days, shared_grid
from artex_scale.maps.zones import Zones, sums_in
from artex_scale.read.formats.shapes import Shapes, ShapeSource, read_shapes
from artex_scale.read.sources import is_location
from artex_scale.scores.accuracy import ratio
from artex_scale.scores.tables import to_csv
from artex_scale.storage import ogr
from artex_scale.storage.files import read_bytes
from artex_scale.storage.outputs import Storage
from artex_scale.storage.publish import Purpose, check_outputs, publishing
from artex_scale.storage.side_files import with_side_files

if TYPE_CHECKING:
    import pandas

#: Rows by field, and those of one date with the zones that they are for.
Rows = dict[str, Sequence[object] | NDArray]
Table = tuple[slice, Rows]

_LAYER, _MARK = "zones", "ARTEX_ZONAL"
_TABLE = Purpose.marked("a table of zones", codecs.BOM_UTF8, b'"date","class",', b'"mapped_share"')
_GEOJSON = Purpose.marked("a table of zones", b'"name": "zones"', b'"mapped_share"')
_GEOPACKAGE = Purpose("a table of zones", lambda place: _MARK in ogr.layer_metadata(place, _LAYER))
_PURPOSES = {".csv": _TABLE, ".gpkg": _GEOPACKAGE, ".geojson": _GEOJSON}
#: Dates share the work on the zones' edges, as long as they could not have more sums than this.
_DAYS_AT_ONCE, _MOST_SUMS = 8, 1 << 23


@overload
def zonal(
    maps: MapSources,
    zones: ShapeSource,
    output: None = None,
    *,
    progress: Progress = silent,
    **given: Unpack[SchedulerOptions],
) -> "pandas.DataFrame": ...
@overload
def zonal(
    maps: MapSources,
    zones: ShapeSource,
    output: Location,
    *,
    progress: Progress = silent,
    **given: Unpack[SchedulerOptions],
) -> int: ...
@command
def zonal(
    maps: MapSources,
    zones: ShapeSource,
    output: Location | None = None,
    *,
    progress: Progress = silent,
    **given: Unpack[SchedulerOptions],
) -> "pandas.DataFrame | int":
    """Measure the classes of `maps` inside each polygon of `zones`, a file or a GeoDataFrame.

    There is a row for each zone and date: the zone's own fields, `date`, the prevailing `class`,
    its `confidence` if the maps have that, `mapped_share`, and `<class>_km2` for each class. They
    are written to `output` (.csv, .gpkg or .geojson) and counted, or else returned as a DataFrame,
    which is a GeoDataFrame if `zones` is.
    """
    options = checked(SchedulerOptions, given)
    days = dated_maps(maps)
    with open_scheduler(options["workers"], options["scheduler"]) as scheduler:
        if output is None:
            return _as_frame(_tables(days, _zones_in(zones), None, scheduler, progress), zones)
        return write_table(days, zones, absolute(output), scheduler, progress)


def write_table(
    days: Sequence[DatedMaps],
    zones: ShapeSource,
    output: str,
    scheduler: Scheduler,
    progress: Progress,
) -> int:
    """The sums of a long archive's days are kept beside it, so that a new day reads no other."""
    shapes, purpose = _zones_in(zones), _purpose(output)
    inputs = with_side_files(zones) if is_location(zones) else []
    check_outputs([(output, purpose)], inputs + [file for day in days for file in day.files])
    if purpose is not _TABLE:  # a field's type must suit all its values, not only the first batch
        typed = {name: ogr.as_array(values) for name, values in shapes.columns.items()}
        shapes = replace(shapes, columns=typed)  # type: ignore[arg-type]
    kept = hidden_beside(output, "sums") if len(days) > _DAYS_AT_ONCE else None
    with publishing(output, purpose) as draft:
        write = _write_csv if purpose is _TABLE else partial(_write_layer, shapes)
        write(draft, _tables(days, shapes, kept, scheduler, progress))
    return len(days) * len(shapes.geometries)


def _zones_in(zones: ShapeSource) -> Shapes:
    shapes = read_shapes(zones)
    if not (shapely.get_dimensions(shapes.geometries) == 2).any():
        raise ArtexError(f"{shapes.source} holds no polygons: draw the zones as such.")
    return shapes


def _purpose(output: Location) -> Purpose:
    if purpose := _PURPOSES.get(Path(file_name(output)).suffix.lower()):
        return purpose
    raise ArtexError(f"{redact(output)} cannot hold a table: end it in .csv, .gpkg or .geojson.")


class _Sums(NamedTuple):
    """What one day's maps hold in each zone. Only sums that are not 0 are ever kept."""

    values: NDArray
    rows: NDArray
    columns: NDArray
    #: The share of each zone that is on the maps' grid, and the side of its pixels or else 0.
    within: NDArray
    pixel_size: NDArray
    #: For each class, whether the day's maps could show it.
    is_known: NDArray


def _tables(
    days: Sequence[DatedMaps],
    shapes: Shapes,
    kept: str | None,
    scheduler: Scheduler,
    progress: Progress,
) -> Iterator[Table]:
    """The rows of each date, a few zones at a time. Its sums come from `kept`, or go there."""
    storage = Storage(kept or "")
    held = storage.names(kept) if kept else set()
    zones = fingerprint(shapely.to_wkb(shapes.geometries).tolist(), shapes.crs)
    todo = sorted({0, len(days) - 1})
    while True:  # until the classes of the days that are opened call for no more of them
        opened = dict(zip(todo, open_days([days[i] for i in todo]), strict=True))
        legend = opened[0][0].legend
        confidence = any(each.confidence for maps in opened.values() for each in maps)
        names = [
            f"{fingerprint(day.mark, zones, legend, confidence, _Sums._fields)}.npz" for day in days
        ]
        lacking = [i for i, name in enumerate(names) if name not in held]
        if opened.keys() >= set(lacking):
            break
        todo = sorted({*todo, *lacking})

    measure, is_mapped = _Measure(shapes, legend, confidence), False
    fresh = measure.sums([opened[i] for i in lacking], scheduler)
    for done, (day, name) in enumerate(zip(days, names, strict=True), 1):
        if name in held:
            sums = _Sums(**np.load(BytesIO(read_bytes(f"{kept}/{name}"))))
        else:
            sums = next(fresh)
            if kept:
                np.savez(content := BytesIO(), **sums._asdict())
                storage.write(f"{kept}/{name}", [content.getvalue()])
        is_mapped |= bool(sums.values.size)
        yield from measure.tables(day.day, sums)
        progress("Measuring zones", done, len(days))
    for name in held - set(names):
        storage.remove(f"{kept}/{name}")
    if not is_mapped:
        raise ArtexError(
            f"No zone of {shapes.source} lies on {opened[0][0].source}: check that they cover the "
            "same place, and the zones' CRS."
        )


class _Measure:
    """Sums a few days at a time, and turns the sums into rows, for a few zones at a time."""

    def __init__(self, shapes: Shapes, legend: Legend, confidence: bool) -> None:
        self._shapes, self._names, self._confidence = shapes, legend.names, confidence
        self._count, self._width = len(shapes.geometries), 2 * (len(legend) + 1)
        self._zones_at_once = _MOST_SUMS // (self._width * _DAYS_AT_ONCE)

    def sums(self, days: Sequence[list[ClassMap]], scheduler: Scheduler) -> Iterator[_Sums]:
        count, width = self._count, self._width
        at_once = int(np.clip(_MOST_SUMS // (count * width), 1, _DAYS_AT_ONCE))
        for grid, group in groupby(days, shared_grid):
            zones, alike = Zones.on(grid, self._shapes), [Day.on(grid, maps) for maps in group]
            size = np.array(grid.pixel_size or 0)
            for batch in (alike[i : i + at_once] for i in range(0, len(alike), at_once)):
                task = partial(sums_in, batch, self._confidence, count)
                parts = [coo_array((count, len(batch) * width))]
                parts += scheduler.map("zonal", task, zones.tiles(self._zones_at_once))
                triples = ((part.data, part.row, part.col) for part in parts)
                values, rows, columns = map(np.concatenate, zip(*triples, strict=True))
                for number, day in enumerate(batch):
                    own, known = columns // width == number, self._known(day.maps)
                    found = values[own], rows[own], columns[own] % width
                    yield _Sums(*found, zones.within, size, known)

    def _known(self, maps: Sequence[ClassMap]) -> NDArray[np.bool_]:
        """A map that names no classes may have any."""
        named = [index for each in maps for index in each.index_of.values()]
        return np.isin(range(len(self._names)), named) | any(not m.raster.names for m in maps)

    def tables(self, day: date | None, sums: _Sums) -> Iterator[Table]:
        matrix = csr_array((sums.values, (sums.rows, sums.columns)), (self._count, self._width))
        for first in range(0, self._count, self._zones_at_once):
            some = slice(first, first + self._zones_at_once)
            dense = matrix[some].toarray()
            rows: Rows = {name: values[some] for name, values in self._fields.items()}
            rows["date"] = [day] * len(dense)
            yield some, rows | self._figures(dense, sums.within[some], sums)

    def _figures(self, sums: NDArray, within: NDArray, day: _Sums) -> Rows:
        size = float(day.pixel_size)
        areas, confidences, on_grid = sums[:, :-2:2], sums[:, 1:-2:2], sums[:, ::2].sum(axis=1)
        mapped, best = areas.sum(axis=1), (areas / (size or 1) ** 2).round(6).argmax(axis=1)
        names = np.array([*self._names, None], object)
        rows: Rows = {"class": names[np.where(mapped > 0, best, -1)].tolist()}
        if self._confidence:
            rows["confidence"] = ratio(confidences, areas)[np.arange(len(sums)), best].round(3)
        rows["mapped_share"] = np.nan_to_num(ratio(mapped, on_grid) * within).clip(0, 1).round(4)
        square_km = np.where(day.is_known & bool(size), (areas / 1e6).round(9), np.nan)
        return rows | {f"{n}_km2": area for n, area in zip(self._names, square_km.T, strict=True)}

    @cached_property
    def _fields(self) -> Rows:
        """The zones' own. One with the name of a figure, or of a file's field, gets a prefix."""
        taken = {"date", "class", "mapped_share", "fid", "geom", "geometry"}
        taken |= {f"{name}_km2".casefold() for name in self._names}
        if self._confidence:
            taken.add("confidence")
        fields = Rows()
        for name, values in self._shapes.columns.items():
            while name.casefold() in taken:
                name = f"zone_{name}"
            taken.add(name.casefold())
            fields[name] = values
        return fields or {"zone": self._shapes.ids}


def _write_csv(path: Path, tables: Iterable[Table]) -> None:
    with path.open("wb") as file:
        for number, (_, rows) in enumerate(tables):
            if not number:
                file.write(to_csv([list(rows)]))
            cells = zip(*map(_without_nan, rows.values()), strict=True)
            file.write(to_csv(cells).removeprefix(codecs.BOM_UTF8))


def _without_nan(values: Sequence[object] | NDArray) -> Sequence[object]:
    if isinstance(values, np.ndarray):
        return np.where(np.isnan(values), None, values).tolist()  # type: ignore[call-overload]
    return values


def _write_layer(shapes: Shapes, path: Path, tables: Iterable[Table]) -> None:
    kinds = set(shapely.get_type_id(shapes.geometries[shapes.drawn]).tolist())
    kind = shapes.geometries[shapes.drawn][0].geom_type if len(kinds) == 1 else "Unknown"
    batches = ((shapes.geometries[some], rows) for some, rows in tables)
    metadata = {_MARK: __version__}
    ogr.write_layer(
        path, batches, layer=_LAYER, crs=shapes.crs, geometry_type=kind, metadata=metadata
    )


def _as_frame(tables: Iterable[Table], zones: ShapeSource) -> "pandas.DataFrame":
    import pandas

    frames = [pandas.DataFrame(rows) for _, rows in tables]
    frame = pandas.concat(frames, ignore_index=True).infer_objects()
    frame["date"] = pandas.to_datetime(frame["date"])
    if not hasattr(zones, "geometry"):
        return frame
    days = len(frame) // len(zones.geometry)
    return frame.set_geometry(pandas.concat([zones.geometry] * days, ignore_index=True))
