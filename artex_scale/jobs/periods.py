"""Scenes' maps joined into one map for each day or month, or one for all, on a single grid.

A period is joined from every scene's map that the output holds, whether or not its scene is still
there. So it changes only when one of those maps does, or its grid or its options.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from artex_scale.compute.files import File, Tiles, write_files
from artex_scale.compute.scheduler import Scheduler
from artex_scale.compute.tiles import TileMaker
from artex_scale.core.errors import ArtexError, Failure, guarded
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.locations import redact
from artex_scale.core.options import Period
from artex_scale.core.stage import Progress, silent
from artex_scale.geo.georef import LON_LAT, AffineGrid
from artex_scale.geo.grid import Grid
from artex_scale.geo.mapgrid import bounds_of_points, map_grid, outline
from artex_scale.maps.mosaic import MOSAIC_SIDE, Mosaic, StoredMap
from artex_scale.maps.patches import Sieve
from artex_scale.model.outputs import CONFIDENCE
from artex_scale.read import SceneOptions
from artex_scale.scene.times import days_of_passes, parse_time
from artex_scale.storage.retries import with_retries
from artex_scale.write.ledger import Ledger
from artex_scale.write.record import MosaicGrid, Record, classes_in, content_of
from artex_scale.write.sink import Sink
from artex_scale.write.target import Target, is_tiff, read_record

log = logging.getLogger(__name__)

_NAMES = {"day": r"\d{4}-\d\d-\d\d", "month": r"\d{4}-\d\d"}


@dataclass(frozen=True)
class Periods:
    """How maps are joined. With no `by`, they make one mosaic, and must not overlap in time."""

    by: Period | None = None
    crs: str | None = None
    resolution: float | None = None
    #: West, south, east and north in `crs`; or else `bbox`, as in `SceneOptions`; or else all maps.
    bounds: Sequence[float] | None = None
    bbox: object = None

    @property
    def pattern(self) -> str:
        """What the names of the periods look like."""
        return _NAMES.get(str(self.by), "all")

    def name_of(self, day: str | None) -> str | None:
        found = re.match(self.pattern, day or "") if self.by in _NAMES else ["all"]
        return found[0] if found else None

    def check(self, scenes: Sequence[tuple[Grid, object]]) -> None:
        """Raise if the days of scenes on these grids do not settle what is to be made."""
        if self.by in _NAMES and (undated := [grid for grid, day in scenes if not day]):
            raise ArtexError(
                f"{undated[0].source} has no date, which a map for each day or month needs: put "
                "it in the file's name, as in 20240513, or use --by all."
            )
        placed = [(grid, day) for grid, day in scenes if day and grid.crs]
        if self.by is None and (clash := _overlap_in_time(placed)):
            (first, early), (second, late) = clash
            raise ArtexError(
                f"{first.source} of {early} and {second.source} of {late} overlap, so a mosaic "
                'would mix dates: under [mosaic], give by = "day", "month" or "all".'
            )


def _overlap_in_time(
    scenes: Sequence[tuple[Grid, object]],
) -> tuple[tuple[Grid, object], tuple[Grid, object]] | None:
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


@dataclass(frozen=True)
class Joiner:
    """Joins the maps in the folder of `scenes` into the folder `out`, or into that one GeoTIFF."""

    scenes: Ledger
    out: str
    periods: Periods
    #: That of the present model and options.
    recipe: str
    side_outputs: tuple[str, ...]
    scheduler: Scheduler
    #: In square metres. Smaller patches of a joined map are merged.
    min_area: float | None = None

    def join(
        self, given: Collection[str], *, dry_run: bool = False, progress: Progress = silent
    ) -> list[File]:
        """A file for every period, in order. One GeoTIFF holds that of the `given` maps."""
        maps = self.scenes.maps("classify")
        folder = None if is_tiff(self.out) else Ledger(self.out)
        if folder:
            held = {
                name: record | {"products": folder.outputs_of(name)}
                for name, record in folder.maps("mosaic").items()
                if re.fullmatch(self.periods.pattern, name)
            }
            groups = self._groups(maps, held)
        else:
            groups, held = self._only_period(maps, given)
        names = sorted(groups.keys() | held.keys())
        files = {n: self._unless_joinable(n, groups.get(n, {}), held.get(n, {})) for n in names}
        emptied = [name for name in names if not files[name] and name not in groups]
        joinable = {name: group for name, group in groups.items() if not files[name]}
        files |= self._planned(joinable, held, dry_run)
        planned = [file for file in files.values() if file]
        written = write_files(planned, len(planned), self.scheduler, partial(progress, "Joining"))
        for name in [] if dry_run else emptied:
            self._target(name).remove()
        if folder and not dry_run:
            folder.save()
        return written

    def _target(self, name: str, side_outputs: Collection[str] = ()) -> Target:
        sides = tuple(each for each in self.side_outputs if each in side_outputs)
        return Target(self.out if is_tiff(self.out) else f"{self.out}/{name}.tif", "mosaic", sides)

    def _file(
        self, name: str, side_outputs: Collection[str], result: Record | Failure | None = None
    ) -> File:
        return File(name, redact(self.out), self._target(name, side_outputs), result)

    def _groups(
        self, maps: Mapping[str, Record], held: Mapping[str, Record]
    ) -> dict[str, dict[str, Record]]:
        """The maps of each period. A late frame goes to the day that its pass already has."""
        days = {name: record.get("day") for name, record in maps.items()}
        times = {
            name: parse_time(time) for name, each in maps.items() if (time := each.get("time"))
        }
        placed = {
            m
            for name, record in held.items()
            for m in record.get("made_of", ())
            if (days.get(m) or "").startswith(name)
        }
        days |= days_of_passes(times, days, first=placed)
        groups: dict[str, dict[str, Record]] = defaultdict(dict)
        for name, record in sorted(
            maps.items(), key=lambda each: (each[1].get("time") or "", each[0])
        ):
            if period := self.periods.name_of(days[name]):
                groups[period][name] = record | {"day": days[name]}
        return dict(groups)

    def _only_period(
        self, maps: Mapping[str, Record], given: Collection[str]
    ) -> tuple[dict[str, dict[str, Record]], dict[str, Record]]:
        record, every = read_record(self.out), self._groups(maps, {})
        name = self.periods.name_of(record.get("day")) if "grid" in record else None
        wanted = [each for each, group in every.items() if group.keys() & given]
        wanted = wanted or ([name] if name else [])
        groups = {each: group for each, group in every.items() if each in wanted}
        if len(groups) > 1:
            raise ArtexError(
                f"{redact(self.out)} can hold one map, but there are {len(groups)} periods: "
                "name a folder or x.zarr."
            )
        if not (name and name in wanted):
            return groups, {}
        if not self._target(name, self.side_outputs).finished(record["fingerprint"]):
            record["products"] = ["classes"]
        return groups, {name: record}

    def _unless_joinable(self, name: str, group: Mapping[str, Record], held: Record) -> File | None:
        """The period as it stands, if joining it again would lose something."""
        legends = {str(classes_in(record)) for record in group.values()}
        if not held and len(legends) == 1:
            return None
        if "made_of" in held:
            withdrawn = {mark.partition("_")[0] for mark in self.scenes.withdrawn_marks}
            accounted = self.scenes.withdrawn.union(self.scenes.voided, group)
            is_whole = all(
                each in accounted or content in withdrawn
                for each, content in held["made_of"].items()
            )
            has_news = not _made_of(group).items() <= held["made_of"].items()
            is_same = not has_news and (not is_whole or len(group) == len(held["made_of"]))
        else:
            is_whole = len(group) + len(self.scenes.withdrawn) >= held.get("maps", 0)
            has_news = len(group) > held.get("maps", 0) or any(
                m["format"] > 2 for m in group.values()
            )
            is_same = not has_news and (not is_whole or len(group) == held.get("maps"))
        is_current = all(
            record.get("recipe") == self.recipe
            and {*self.side_outputs} <= {*self.scenes.outputs_of(each)}
            for each, record in group.items()
        )
        if len(legends) > 1:
            why = "some of its scenes were mapped with other classes, and are gone"
        elif not is_whole:
            why = f"the maps of some of its scenes are no longer in {redact(self.scenes.folder)}"
        elif is_same and not is_current:
            why = "not all its scenes could be mapped with the present model and options"
        else:
            return None
        if has_news:
            cause = f"{name} cannot take in its new scenes, since {why}"
            return self._file(name, (), Failure(f"{cause}: give them, or --withdraw them."))
        is_told = "made_of" in held or any("recipe" in record for record in group.values())
        kept = held | {"kept": f"It stays as it was made, since {why}."} if is_told else held
        return self._file(name, held["products"], kept)

    def _planned(
        self, groups: Mapping[str, Mapping[str, Record]], held: Mapping[str, Record], dry_run: bool
    ) -> dict[str, File]:
        """Only periods that have changed are opened, unless the grid has to grow for them."""
        options = fingerprint(self.periods, self.recipe)
        known = options, fingerprint(self.periods)  # as release 0.2.0 had it
        grids = (record["grid"] for record in held.values() if "grid" in record)
        earlier = [*{place_of(each): each for each in grids if each["options"] in known}.values()]
        opened: dict[str, list[StoredMap]] = {}

        def unfinished(grid: MosaicGrid | None) -> list[str]:
            return [
                n for n in groups if not (grid and self._is_finished(groups[n], held.get(n), grid))
            ]

        described = max(earlier, key=lambda each: each["shape"], default=None)
        while names := [name for name in unfinished(described) if name not in opened]:
            opened |= self._opened({name: groups[name] for name in names})
            maps = [each for name in sorted(opened) for each in opened[name]]
            self.periods.check([(each.grid, each.day) for each in maps])
            grid = _grid([each.grid for each in maps], self.periods, earlier)
            described = described_grid(grid, options)
        todo = unfinished(described)
        if described and earlier and place_of(described) not in map(place_of, earlier) and todo[1:]:
            log.info("New scenes lie beyond the grid, so every period grows; --bbox fixes one.")

        files = {n: self._file(n, held[n]["products"], held[n]) for n in groups if n not in todo}
        for name in todo:
            assert described
            file = guarded(self._to_join, name, groups[name], opened[name], described, dry_run)
            files[name] = self._file(name, (), file) if isinstance(file, Failure) else file
        return files

    def _opened(self, groups: Mapping[str, Mapping[str, Record]]) -> dict[str, list[StoredMap]]:
        members = [
            (name, record.get("day"), self.scenes.outputs_of(name))
            for group in groups.values()
            for name, record in group.items()
        ]
        stored = self.scheduler.map("open", partial(open_map, self.scenes.folder), members)
        return {name: list(islice(stored, len(group))) for name, group in groups.items()}

    def _outputs(self, maps: Iterable[str]) -> list[str]:
        """The classes, and the side outputs that are wanted and that all these maps have."""
        held = [self.scenes.outputs_of(name) for name in maps]
        return ["classes", *(n for n in self.side_outputs if all(n in each for each in held))]

    def _is_finished(
        self, group: Mapping[str, Record], held: Record | None, grid: MosaicGrid
    ) -> bool:
        if not (held and "grid" in held and place_of(held["grid"]) == place_of(grid)):
            return False
        if not {*self._outputs(group)} <= {*held["products"]}:
            return False
        if "made_of" not in held:  # release 0.2.0 joined it
            is_old = all(each["format"] == 2 for each in group.values())
            return is_old and held["maps"] == len(group) and not self.min_area
        return held["fingerprint"] == self._fingerprint(group, grid)

    def _fingerprint(self, group: Mapping[str, Record], grid: MosaicGrid) -> str:
        """A map's counts tell if it was made again against another history."""
        maps = [(each["fingerprint"], each.get("day"), each["classes"]) for each in group.values()]
        return fingerprint(maps, place_of(grid), self.min_area or 0)

    def _to_join(
        self,
        name: str,
        group: Mapping[str, Record],
        maps: list[StoredMap],
        described: MosaicGrid,
        dry_run: bool,
    ) -> File:
        file, grid = self._file(name, self._outputs(group)), grid_of(described, name)
        assert file.target
        file.target.require_replaceable()
        if dry_run:
            return file
        days = [each.day for each in maps if each.day]
        day = f"{name}-01"[:10] if self.periods.by in _NAMES else max(days, default=None)
        facts: Record = {
            "made_of": _made_of(group),
            "maps": len(maps),
            "by": self.periods.by,
            "time": day and f"{day}T00:00:00Z",
            "day": day,
            "grid": described,
        }
        if len({record.get("recipe") for record in group.values()}) > 1:
            facts["warnings"] = [
                "Its scenes that are gone were mapped with another model or options."
            ]
        written = tuple(o for o in maps[0].outputs() if o.name in self._outputs(group))
        outputs = written + (CONFIDENCE,) * ("confidence" not in file.target.side_outputs)
        maker: TileMaker = Mosaic(maps, grid, outputs).read
        if self.min_area:
            maker = Sieve(maker, grid, outputs, self.min_area)
        mark = self._fingerprint(group, described)
        sink = Sink(
            file.target, mark, grid, grid.window, written, facts, recounts=bool(self.min_area)
        )
        tiles = Tiles("mosaic", maker, list(grid.window.tiles(MOSAIC_SIDE)), sink)
        return replace(file, pixels=grid.window.size, dates=[tiles])


def _made_of(group: Mapping[str, Record]) -> dict[str, str]:
    return {name: content_of(record) for name, record in group.items()}


def open_map(folder: str, named: tuple[str, str | None, list[str]]) -> StoredMap:
    name, day, outputs = named
    target = Target(f"{folder}/{name}.tif", "classify")
    files = {output: target.place_of(output) for output in outputs}
    return with_retries(partial(StoredMap.open, files, day), [folder])


def described_grid(grid: Grid, options: str) -> MosaicGrid:
    assert isinstance(grid.georef, AffineGrid)
    assert grid.crs
    transform, shape = list(grid.georef.transform[:6]), list(grid.shape)
    return {"options": options, "crs": grid.crs.to_wkt(), "transform": transform, "shape": shape}


def place_of(described: MosaicGrid) -> tuple[object, ...]:
    """What makes it the grid that it is, whatever options chose it."""
    return described["crs"], *described["transform"], *described["shape"]


def grid_of(described: MosaicGrid, source: str = "the earlier grid") -> Grid:
    georef = AffineGrid(Affine(*described["transform"]), CRS.from_wkt(described["crs"]))
    return Grid((described["shape"][0], described["shape"][1]), georef, source)


def _grid(grids: list[Grid], periods: Periods, earlier: Sequence[MosaicGrid]) -> Grid:
    """One that covers the maps. It keeps the pixels of `earlier` ones that had the same options."""
    crs, resolution, bounds = periods.crs, periods.resolution, periods.bounds
    if earlier:
        crs, resolution = earlier[0]["crs"], earlier[0]["transform"][0]
    grid = map_grid([*grids, *map(grid_of, earlier)], crs, resolution, bounds)
    if bounds is not None or periods.bbox is None:
        return grid
    assert grid.crs
    bounds = bounds_of_points(*_bbox_outline(periods.bbox, grids[0]), grid.crs)
    return map_grid(grids, grid.crs, resolution, bounds)


def _bbox_outline(bbox: object, first: Grid) -> tuple[np.ndarray, np.ndarray, CRS | None]:
    from artex_scale.read.extras import box_points
    from artex_scale.read.formats.shapes import read_shapes

    if isinstance(box := SceneOptions(bbox=bbox).bbox, tuple):
        return box_points(first.crs, *box)
    import shapely

    shapes = read_shapes(box)
    x, y = shapely.get_coordinates(shapes.geometries).T
    return x, y, shapes.crs
