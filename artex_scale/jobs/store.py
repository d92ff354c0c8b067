"""A Zarr store of periods. It is a copy of their GeoTIFFs, which are kept in a hidden folder.

So a store can always be made again.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import get_args

from artex_scale.compute.files import File, Tiles, write_files
from artex_scale.compute.scheduler import Scheduler
from artex_scale.core.errors import ArtexError, Failure
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.locations import redact
from artex_scale.core.options import Period
from artex_scale.core.stage import SIDE_OUTPUTS, Progress
from artex_scale.geo.mapgrid import map_grid
from artex_scale.jobs.periods import Periods, described_grid, grid_of, open_map, place_of
from artex_scale.maps.mosaic import MOSAIC_SIDE, Mosaic, StoredMap
from artex_scale.write import zarr_store
from artex_scale.write.ledger import Ledger
from artex_scale.write.record import MosaicGrid, Record, classes_in
from artex_scale.write.sink import CubeSink, Sink
from artex_scale.write.target import Target, read_record


def period_of(store: Record, like: Periods) -> Period | None:
    """A store's `by`. One of release 0.2.0 has it only in a digest, with the other options."""
    dates, digest = store["dates"], store["grid"]["options"]
    is_daily = len(dates) > 1 and any(not str(date["day"]).endswith("-01") for date in dates)
    fitting = (by for by in get_args(Period) if fingerprint(replace(like, by=by)) == digest)
    return dates[0].get("by") or next(fitting, "day" if is_daily else like.by)


def copy_out(store: str, folder: Ledger, periods: Periods, scheduler: Scheduler) -> None:
    """Give `folder` the dates that only the store has, as one of release 0.2.0 does."""
    record, files = read_record(store), []
    dates = record.get("dates", []) if "grid" in record else []
    for index, date in enumerate(dates):
        name = Periods(period_of(record, periods)).name_of(date.get("day"))
        if name and f"{name}.tif" not in folder.records and date["fingerprint"]:
            outputs, grid = zarr_store.outputs_of(store), grid_of(record["grid"], name)
            target = Target(
                folder.place(f"{name}.tif"), "mosaic", tuple(o.name for o in outputs[1:])
            )
            facts = date | {"grid": record["grid"]}
            sink = Sink(target, date["fingerprint"], grid, grid.window, outputs, facts)
            read = partial(zarr_store.read_date, store, outputs, index)
            tiles = Tiles("copy", read, list(grid.window.tiles(MOSAIC_SIDE)), sink)
            files.append(File(name, redact(store), target, dates=[tiles]))
    for file in write_files(files, len(files), scheduler):
        if isinstance(file.result, Failure):
            raise ArtexError(file.result.text)


def copy_in(
    store: str, folder: Ledger, periods: Periods, scheduler: Scheduler, progress: Progress
) -> tuple[Record | Failure | None, Collection[str]]:
    """Bring the store into step with `folder`. Gives its record, and the periods that are news."""
    maps = {
        n: each for n, each in folder.maps("mosaic").items() if re.fullmatch(periods.pattern, n)
    }
    if not maps:
        Target(store, "mosaic").storage.remove(store)
        return None, ()
    if len({str(classes_in(record)) for record in maps.values()}) > 1:
        return Failure(other_classes(store)), ()
    held, grid = read_record(store), _covering([each["grid"] for each in maps.values()])
    sides = tuple(s for s in SIDE_OUTPUTS if any(s in folder.outputs_of(name) for name in maps))
    marks = {
        name: record["fingerprint"]
        if place_of(record["grid"]) == place_of(grid)
        else fingerprint(record["fingerprint"], place_of(grid))
        for name, record in maps.items()
    }
    had = {date["fingerprint"] for date in held.get("dates", ())}
    news = [name for name in maps if marks[name] not in had]
    is_in_place = (
        "grid" in held
        and place_of(held["grid"]) == place_of(grid)
        and held["products"] == ["classes", *sides]
        and classes_in(held["dates"][0]) == classes_in(next(iter(maps.values())))
        and [date["day"] for date in held["dates"]]
        == [each["day"] for each in maps.values()][: len(held["dates"])]
    )
    if is_in_place and not news and held["fingerprint"]:
        return held, ()
    target = Target(store, "mosaic", sides)
    target.require_replaceable()
    # With no news, the last run was killed just before its end.
    written = (news or list(maps)[-1:]) if is_in_place else list(maps)

    def opened(name: str) -> StoredMap:
        return open_map(folder.folder, (name, None, folder.outputs_of(name)))

    # Each output is described as the first map that has it describes it.
    examples = {s: next(n for n in maps if s in folder.outputs_of(n)) for s in ("classes", *sides)}
    outputs = tuple(o for s, n in examples.items() for o in opened(n).outputs() if o.name == s)
    dates: list[Tiles | Record] = []
    for index, (name, record) in enumerate(maps.items()):
        if name in written:
            place = grid_of(grid, name)
            sink = Sink(target, marks[name], place, place.window, outputs, record)
            copy = Mosaic([opened(name)], place, outputs)
            dates.append(Tiles("copy", copy.read, list(place.window.tiles(MOSAIC_SIDE)), sink))
        else:
            dates.append(held["dates"][index])
    mark = fingerprint(list(marks.values()))
    cube = CubeSink(target, mark, {"grid": grid}, follows=held.get("fingerprint"))
    file = File("store", redact(store), target, dates=dates, cube=cube)
    return write_files([file], 1, scheduler, partial(progress, "Storing"))[0].result, news


def other_classes(store: str) -> str:
    return (
        f"{redact(store)} holds dates with other classes, and not all their scenes are there to be "
        "mapped again: give those too, or choose another name."
    )


def _covering(grids: Sequence[MosaicGrid]) -> MosaicGrid:
    """The periods' grid. If some were kept on another, the finest grows to hold them all."""
    distinct = list({place_of(grid): grid for grid in grids}.values())
    if len(distinct) == 1:
        return distinct[0]
    like = min(reversed(distinct), key=lambda grid: abs(grid["transform"][0]))
    grid = map_grid(list(map(grid_of, distinct)), like["crs"], like["transform"][0])
    return described_grid(grid, like["options"])
