"""Scenes' maps joined into one map for each day or month, or one for all, on a single grid."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from itertools import groupby

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from artex_scale import __version__
from artex_scale.compute.files import File, Tiles, write_files
from artex_scale.compute.scheduler import Scheduler
from artex_scale.core.errors import ArtexError, Failure, guarded
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.locations import Location, absolute, hidden_beside, redact
from artex_scale.core.options import Period
from artex_scale.core.stage import Output, Progress, silent
from artex_scale.geo.georef import LON_LAT, AffineGrid
from artex_scale.geo.grid import Grid
from artex_scale.geo.mapgrid import bounds_of_points, map_grid, outline
from artex_scale.jobs.destinations import RASTER_SUFFIXES, is_on_file
from artex_scale.jobs.summary import Outcome, outcomes_of
from artex_scale.maps.mosaic import MOSAIC_SIDE, Mosaic, StoredMap
from artex_scale.read import SceneOptions, Source
from artex_scale.read.readers import open_product
from artex_scale.scene.times import solar_day
from artex_scale.storage.files import identity
from artex_scale.storage.retries import with_retries
from artex_scale.write.record import Record
from artex_scale.write.sink import CubeSink, Sink
from artex_scale.write.target import Target, read_record

log = logging.getLogger(__name__)

_NAME_LENGTHS = {"day": len("2024-05-13"), "month": len("2024-05")}


@dataclass(frozen=True)
class Periods:
    """How maps are joined. With no `by`, they make one mosaic, and must not overlap in time."""

    by: Period | None = None
    crs: str | None = None
    resolution: float | None = None
    #: West, south, east and north in `crs`; or else `bbox`, as in `SceneOptions`; or else all maps.
    bounds: Sequence[float] | None = None
    bbox: object = None

    def name_of(self, day: str | None) -> str:
        return (day or "")[: _NAME_LENGTHS[self.by]] if self.by in _NAME_LENGTHS else "all"


def scene_folder(out: Location) -> str:
    """Where the scenes' own maps are kept, so that a rerun need map only new scenes."""
    place = absolute(out)
    is_file = place.lower().endswith(RASTER_SUFFIXES)
    return hidden_beside(place, "scenes") if is_file else f"{place}/.scenes"


def check_periods(periods: Periods, sources: Sequence[Source], scheduler: Scheduler) -> None:
    """Raise, having read only headers, if the scenes' dates do not settle what is to be made."""
    if periods.by == "all":
        return
    on_file = [source for source in sources if is_on_file(source)]
    found = scheduler.map("open", partial(guarded, _place_and_day), on_file)
    scenes = [each for each in found if not isinstance(each, Failure)]  # those fail later, alone
    if periods.by is not None:
        _require_dates((grid.source, day) for grid, day in scenes if day is None)
    elif clash := _overlap_in_time([(grid, day) for grid, day in scenes if day and grid.crs]):
        (first, early), (second, late) = clash
        raise ArtexError(
            f"{first.source} of {early} and {second.source} of {late} overlap, so a mosaic would "
            'mix dates: under [mosaic], give by = "day", "month" or "all".'
        )


def _place_and_day(source: Source) -> tuple[Grid, date | None]:
    product = open_product(source)
    return product.grid, product.time and solar_day(product.time, product.grid)


def _require_dates(scenes: Iterable[tuple[str, object]]) -> None:
    for source, day in scenes:
        if day is None:
            raise ArtexError(
                f"{source} has no date, which a map for each day or month needs: put it in the "
                "file's name, as in 20240513, or use --by all."
            )


def _overlap_in_time(
    scenes: Sequence[tuple[Grid, date]],
) -> tuple[tuple[Grid, date], tuple[Grid, date]] | None:
    """Two scenes of different days that share more than an edge, if there are such."""
    import shapely

    if len({day for _, day in scenes}) < 2:
        return None
    rings = [np.column_stack(outline(grid, LON_LAT)) for grid, _ in scenes]
    footprints = shapely.make_valid(shapely.polygons(list(map(shapely.linearrings, rings))))
    tree = shapely.STRtree(footprints)
    for first, footprint in enumerate(footprints):
        for turn in (0, 360):  # longitudes run on past 180°
            moved = shapely.transform(footprint, partial(np.add, (turn, 0)))
            for second in tree.query(moved, "intersects").tolist():
                is_other_day = scenes[first][1] != scenes[second][1]
                if is_other_day and (moved & footprints[second]).area > 1e-3 * moved.area:
                    return scenes[first], scenes[second]
    return None


def write_periods(
    maps: Sequence[Outcome],
    out: Location,
    periods: Periods,
    scheduler: Scheduler,
    *,
    side_outputs: tuple[str, ...] = (),
    dry_run: bool = False,
    progress: Progress = silent,
) -> list[Outcome]:
    """Join finished `maps`, which have confidence, into files under `out` or into one Zarr cube.

    A period is made again only when one of its maps, or the grid, has changed.
    """
    if periods.by in _NAME_LENGTHS:
        _require_dates((each.source, each.date) for each in maps)
    ordered = sorted(maps, key=lambda each: periods.name_of(each.date))
    opened = list(scheduler.map("open", partial(_open, side_outputs), ordered))
    groups = {
        name: list(members)
        for name, members in groupby(opened, lambda each: periods.name_of(each[0].day))
    }
    place = absolute(out)
    is_folder = not place.lower().endswith(RASTER_SUFFIXES)
    is_cube = place.lower().endswith(".zarr") and periods.by is not None
    if not is_folder and not is_cube and len(groups) > 1:
        raise ArtexError(
            f"{redact(out)} can hold one map, but there are {len(groups)} periods: "
            "name a folder or x.zarr."
        )
    targets = {
        name: Target(f"{place}/{name}.tif" if is_folder else place, "mosaic", side_outputs)
        for name in groups
    }
    grid = _grid([stored.grid for stored, _ in opened], periods, targets.values())
    outputs = opened[0][0].outputs()
    parts = {
        name: _Period.of(name, members, targets[name], grid, outputs, periods)
        for name, members in groups.items()
    }

    items = [list(parts.values())] if is_cube else [[part] for part in parts.values()]
    planned = (_planned(each, redact(out), is_cube, dry_run) for each in items)
    files = write_files(planned, len(items), scheduler, partial(progress, "Joining"))
    return [
        replace(each, name=periods.name_of(each.date) or each.name) for each in outcomes_of(files)
    ]


def _planned(parts: "list[_Period]", source: str, is_cube: bool, dry_run: bool) -> File:
    file = guarded(_cube if is_cube else _file, parts, dry_run)
    if isinstance(file, Failure):
        return File(parts[0].name, source, result=file)
    return replace(file, source=source)


def _open(side_outputs: tuple[str, ...], outcome: Outcome) -> tuple[StoredMap, object]:
    """A map, with what changes when it is made again."""
    names = dict.fromkeys(["classes", "confidence", *side_outputs])
    files = {name: outcome.files[name] for name in names}

    def attempt() -> tuple[StoredMap, object]:
        return StoredMap.open(files, outcome.date), identity(files["classes"])

    return with_retries(attempt, files.values())


def _grid(grids: list[Grid], periods: Periods, targets: Iterable[Target]) -> Grid:
    """The grid of the earlier run, if it had the same options and still holds every map."""
    records = (read_record(place) for place in dict.fromkeys(t.location for t in targets))
    described = (record["grid"] for record in records if "grid" in record)
    earlier = next((each for each in described if each["options"] == fingerprint(periods)), None)
    crs, resolution = periods.crs, periods.resolution
    if earlier:
        crs, resolution = earlier["crs"], earlier["transform"][0]
    grid = map_grid(grids, crs, resolution, periods.bounds)
    if periods.bounds is not None:
        return grid
    if periods.bbox is not None:
        assert grid.crs
        bounds = bounds_of_points(*_bbox_outline(periods.bbox, grids[0]), grid.crs)
        return map_grid(grids, grid.crs, resolution, bounds)
    if not earlier:
        return grid
    georef = AffineGrid(Affine(*earlier["transform"]), CRS.from_wkt(earlier["crs"]))
    old = Grid((earlier["shape"][0], earlier["shape"][1]), georef)
    grid = map_grid([*grids, old], crs, resolution)
    if grid.shape != old.shape:
        log.info(
            "New scenes lie beyond the earlier maps, so all are joined anew; --bbox fixes a grid."
        )
    return grid


def _bbox_outline(bbox: object, first: Grid) -> tuple[np.ndarray, np.ndarray, CRS | None]:
    from artex_scale.read.extras import box_points
    from artex_scale.read.formats.shapes import read_shapes

    if isinstance(box := SceneOptions(bbox=bbox).bbox, tuple):
        return box_points(first.crs, *box)
    import shapely

    shapes = read_shapes(box)
    x, y = shapely.get_coordinates(shapes.geometries).T
    return x, y, shapes.crs


@dataclass(frozen=True)
class _Period:
    name: str
    mosaic: Mosaic
    sink: Sink

    @classmethod
    def of(
        cls,
        name: str,
        members: list[tuple[StoredMap, object]],
        target: Target,
        grid: Grid,
        outputs: tuple[Output, ...],
        periods: Periods,
    ) -> "_Period":
        maps, versions = zip(*members, strict=True)
        days = [each.day for each in maps if each.day]
        day = f"{name}-01"[:10] if periods.by in _NAME_LENGTHS else max(days, default=None)
        assert isinstance(grid.georef, AffineGrid)
        assert grid.crs
        facts: Record = {
            "maps": len(maps),
            "time": day and f"{day}T00:00:00Z",
            "day": day,
            "grid": {
                "options": fingerprint(periods),
                "crs": grid.crs.to_wkt(),
                "transform": list(grid.georef.transform[:6]),
                "shape": list(grid.shape),
            },
        }
        mark = fingerprint(__version__, versions, facts)
        written = tuple(o for o in outputs if o.name in ("classes", *target.side_outputs))
        sink = Sink(target, mark, replace(grid, source=name), grid.window, written, facts)
        return cls(name, Mosaic(maps, grid, outputs), sink)

    @property
    def tiles(self) -> Tiles:
        return Tiles("mosaic", self.mosaic.read, list(self.sink.area.tiles(MOSAIC_SIDE)), self.sink)


def _file(parts: list[_Period], dry_run: bool) -> File:
    (part,) = parts
    file = _unless_finished(part.name, part.sink.target, part.sink.fingerprint, dry_run)
    if file.result or dry_run:
        return file
    return replace(file, pixels=part.sink.area.size, dates=[part.tiles])


def _unless_finished(name: str, target: Target, mark: str, dry_run: bool) -> File:
    if (record := target.finished(mark)) and not dry_run:
        target.tidy(mark)
    elif not record:
        target.require_replaceable()
    return File(name, "", target, record)


def _cube(parts: list[_Period], dry_run: bool) -> File:
    """A store keeps every date that it holds, since the scenes of those may have been deleted."""
    first = parts[0].sink
    target, held = first.target, read_record(first.target.location)
    dates = _merged(held, parts)
    marks = [d.sink.fingerprint if isinstance(d, _Period) else d["fingerprint"] for d in dates]
    file = _unless_finished(parts[0].name, target, fingerprint(marks), dry_run)
    if file.result or dry_run:
        return file
    if not any(isinstance(each, _Period) for each in dates):  # it was killed just before the end
        dates[-1] = parts[-1]
    return replace(
        file,
        pixels=first.area.size * sum(isinstance(d, _Period) for d in dates),
        dates=[d.tiles if isinstance(d, _Period) else d for d in dates],
        cube=CubeSink(target, fingerprint(marks), {"grid": first.facts["grid"]}),
    )


def _merged(held: Record, parts: list[_Period]) -> list[_Period | Record]:
    """The dates of the store to be: a record for each that may stay where and as it is."""
    first = parts[0].sink
    if "dates" not in held:
        return list(parts)
    by_all = parts[0].name == "all"
    old = {"" if by_all else record["day"] or "": record for record in held["dates"]}
    new = {"" if by_all else part.sink.facts["day"] or "": part for part in parts}
    days, legend = sorted(old.keys() | new.keys()), first.outputs[0].legend
    assert legend
    classes = [(each["code"], each["name"]) for each in held["dates"][0].get("classes", ())]
    can_stay = (
        held.get("grid") == first.facts["grid"]
        and held["products"] == [output.name for output in first.outputs]
        and classes == list(zip(legend.codes, legend.names, strict=True))
        and days[: len(old)] == list(old)
    )
    if can_stay:
        return [
            new[day]
            if day in new and new[day].sink.fingerprint != old.get(day, {}).get("fingerprint")
            else old[day]
            for day in days
        ]
    same_periods = "grid" in held and held["grid"]["options"] == first.facts["grid"]["options"]
    if (lost := old.keys() - new.keys()) and (same_periods or len(parts) < len(old)):
        raise ArtexError(
            f"{redact(first.target.location)} must be made anew, and would lose "
            f"{min(lost)}, whose scenes are not given: give them too, or choose another name."
        )
    return list(parts)
