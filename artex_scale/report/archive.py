"""The report of `artex classify` and `artex run`: one map to explore, or a gallery of many."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import partial
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from artex_scale.compute.scheduler import Scheduler
from artex_scale.core.errors import EXPECTED
from artex_scale.core.legend import Legend, to_hex
from artex_scale.core.locations import Location, redact
from artex_scale.jobs.summary import Summary
from artex_scale.maps.classmap import ClassMap
from artex_scale.maps.overlaps import covered_by, own_ground
from artex_scale.model import Model
from artex_scale.read import SceneOptions, Source, open_scene
from artex_scale.read.formats.rasters import Raster, open_bands
from artex_scale.report import panels, pictures, quicklook
from artex_scale.report.html import write_page
from artex_scale.report.panels import Panel
from artex_scale.report.wording import Headline, area, class_name, counted, percent
from artex_scale.scene.times import parse_time, time_in_name
from artex_scale.scores.tables import Json

_MOST_THUMBNAILS, _THUMBNAIL_BYTES = 2000, 4_000_000  # of them all
_DETAILED = 48  # maps that open larger than their thumbnails, and with their confidence
_THUMBNAIL_SIDE, _LEAST_DETAIL = 320, 768
_PIXELS_READ_AGAIN = 100_000_000  # of all the scenes that are shown under their maps
_WHOLE = 0.95  # of the most that was mapped on any date, below which a date is partial
_MOST_DATE_TICKS = 4
_GREY = "#5b6878"


def report_maps(
    path: Location,
    summary: Summary,
    sources: Mapping[str, Source],
    options: SceneOptions,
    model: Model,
    scheduler: Scheduler,
) -> None:
    """`sources` has the scene of each `Outcome.source`, and `options` says how it was opened."""
    facts, whole = model.facts, summary.to_json()
    scenes, periods = gallery(whole["scenes"]), gallery(whole["periods"])
    kinds = [[row for row in rows if row["thumbnail"]] for rows in (periods, scenes)]
    # In turns, so that the worst scenes are shown in detail however many periods there are.
    detailed = set(list(map(id, filter(None, chain(*zip_longest(*kinds)))))[:_DETAILED])
    side = max(quicklook.LONGEST_SIDE // math.isqrt(len(detailed) or 1), _LEAST_DETAIL)
    periods.sort(key=lambda row: row["position"])
    pictured = [row for row in periods + scenes if row["thumbnail"]]
    tasks = [(row, side if id(row) in detailed else 0) for row in pictured]
    shown = list(scheduler.map("quicklook", _panel, tasks))

    budget = math.inf if len(pictured) == 1 else _PIXELS_READ_AGAIN
    alone = replace(options, baseline=())
    expects = model.expects.of_one_date() if options.baseline else model.expects
    for rank, row in enumerate(pictured):
        row["panel"] = rank
        if id(row) in detailed and row["source"] in sources and row["pixels"] <= budget:
            with suppress(*EXPECTED):  # a map outlives its scene
                scene = open_scene(sources[row["source"]], alone, expects=expects)
                scene, budget = scene.on(row["band"]), budget - scene.area.size
                under = quicklook.backscatter_under(shown[rank].quicklook, scene, scheduler)
                shown[rank] = replace(shown[rank], scene=panels.scene_picture(scene, under))

    content: Json = {"cards": [], "panels": [], "classes": []}
    if shown:
        mapped = _areas(_by_date(scenes, periods), scheduler)
        content["cards"], content["panels"] = list(_cards(scenes, mapped)), panels.as_json(shown)
        content["classes"] = list(_classes([each.quicklook.legend for each in shown], mapped))
        content["timeline"] = _timeline(content["classes"], mapped, scenes)
    page = partial(write_page, path, facts=facts.rows, limit=facts.novelty_limit, **content)
    first, statuses = summary.scenes[0], Counter(scene.status for scene in summary.scenes)
    if len(pictured) == len(summary.scenes) == 1:
        lede = f"Mapped from {first.source}" + (f", of {first.date}." if first.date else ".")
        page(kind="Map", title=first.name, lede=lede, warnings=first.warnings)
    else:
        title = counted(len(summary.scenes), "scene")
        lede = ", ".join(f"{n:,} {status}" for status, n in sorted(statuses.items())) + "."
        page(kind="Archive", title=title, lede=lede, scenes=scenes, periods=periods)


def gallery(outcomes: Sequence[Json], most: int | None = None) -> list[Json]:
    """The outcomes, the doubtful ones first, with thumbnails that together fit a page.

    Each gains a `title`, its `position` among `outcomes`, and its `band` among those of
    them that share a file.
    """
    rows, bands = list[Json](), Counter[str | None]()  # the dates of a cube share a file
    for position, row in enumerate(outcomes):
        name, day, file = row["name"], row["date"] or "", row["files"].get("classes")
        title = name if day in name or day.startswith(name) else f"{name} · {day}"
        rows.append(row | {"title": title, "position": position, "band": bands[file]})
        bands[file] += 1
    rows = [row | {"thumbnail": None} for row in sorted(rows, key=_doubt, reverse=True)[:most]]
    pictured = [row for row in rows if "classes" in row["files"]][:_MOST_THUMBNAILS]
    for row in pictured:
        small = quicklook.of_map(_open(row), _THUMBNAIL_SIDE)
        picture = pictures.class_picture(small.classes, small.legend.colours)
        row["thumbnail"] = pictures.data_url(picture, _THUMBNAIL_BYTES // len(pictured))
        pixels = _coverage(row)[0]
        shares = 100 * pixels / max(pixels.sum(), 1)
        row["shares"] = list(zip(map(to_hex, small.legend.colours), shares, strict=True))
    return rows


def _doubt(row: Json) -> tuple[bool, bool, bool, float]:
    is_failed = row["status"] == "failed"
    return is_failed, bool(row["warnings"]), bool(row["files"]), row["distrust"] or 0


def _open(row: Json, *beside: str) -> ClassMap:
    files = {name: row["files"][name] for name in ("classes", *beside) if name in row["files"]}
    rasters = {name: _own_band(row, open_bands(file, name)) for name, file in files.items()}
    names = {each["code"]: each["name"] for each in row["classes"]}
    legend = Legend.of(names, rasters["classes"].colours)
    sides = rasters.get("confidence"), rasters.get("novelty")
    return ClassMap(rasters["classes"], legend, legend.index_of, *sides, files["classes"])


def _own_band(row: Json, bands: Sequence[Raster]) -> Raster:
    """A store of periods also holds those that the run does not list, so the time comes first."""
    time, listed = row["time"] and parse_time(row["time"]), bands[row["band"]]
    return next((band for band in (listed, *bands) if band.time == time), listed)


def _panel(task: tuple[Json, int]) -> Panel:
    row, longest = task
    class_map = _open(row, "confidence", "novelty") if longest else _open(row)
    small = quicklook.of_map(class_map, longest or _THUMBNAIL_SIDE)
    return Panel(row["title"], small, _coverage(row), files=[redact(row["files"]["classes"])])


def _coverage(row: Json) -> NDArray:
    return np.array([[c["pixels"], c["area_km2"]] for c in row["classes"]], float).T * [[1], [1e6]]


def _by_date(scenes: Sequence[Json], periods: Sequence[Json]) -> dict[str, list[Json]]:
    """The map of each period, or else the maps of each day. Those with no date are under ""."""
    days: dict[str, list[Json]] = {}
    for row in sorted(scenes, key=lambda row: (row["date"] or "", row["position"])):
        if row["files"]:
            days.setdefault(row["date"] or "", []).append(row)
    joined = {row["name"]: [row] for row in periods if row["files"]}
    return joined if len(joined) > 1 or (joined and len(days) <= 1) else days


def _ground(rows: Sequence[Json]) -> list[NDArray]:
    """The `coverage` of each map, in which ground that they share counts for the first alone.

    How much of each class is shared is found on reduced maps, so that no archive is read again.
    """
    coverages = list(map(_coverage, rows))
    grounds = own_ground(list(map(_open, rows))) if len(rows) > 1 else []
    for covered, ground in zip(coverages, grounds, strict=False):
        if ground.earlier:
            own = quicklook.of_map(ground.map, _LEAST_DETAIL)
            earlier = (quicklook.of_map(each, _LEAST_DETAIL) for each in ground.earlier)
            others = ((each.has_data, each.coarse_grid) for each in earlier)
            classes, grid = own.classes, own.coarse_grid
            shared = covered_by(others, grid, grid.window, classes >= 0)
            count = partial(np.bincount, minlength=len(own.legend))
            covered *= 1 - count(classes[shared]) / np.maximum(count(classes[classes >= 0]), 1)
    return coverages


class _Areas(NamedTuple):
    """Each class's area on each date."""

    names: list[str]
    dates: list[str]
    areas: NDArray
    unit: str


def _areas(dates: Mapping[str, Sequence[Json]], scheduler: Scheduler) -> _Areas:
    """Classes go by their names, since a map that was kept may have those of an earlier model."""
    names = list(dict.fromkeys(c["name"] for row in chain(*dates.values()) for c in row["classes"]))
    totals = np.zeros((2, len(names), len(dates)))
    grounds = scheduler.map("count", _ground, dates.values())
    for day, (rows, coverages) in enumerate(zip(dates.values(), grounds, strict=True)):
        for row, covered in zip(rows, coverages, strict=True):
            totals[:, [names.index(each["name"]) for each in row["classes"]], day] += covered
    return _Areas(names, list(dates), *panels.class_areas(totals))


def _cards(scenes: Sequence[Json], mapped: _Areas) -> Iterator[Headline]:
    meaning = "the most on one date" if len(mapped.dates) > 1 else "each place counted once"
    yield Headline("Mapped", f"{area(mapped.areas.sum(axis=0).max())} {mapped.unit}", meaning)
    for key, name, meaning in [
        ("mean_confidence", "Mean confidence", "in the class given, over every scene's pixels"),
        ("unfamiliar_share", "Unfamiliar", "of every scene's pixels are unlike every class"),
    ]:
        if known := [(row[key], row["pixels"]) for row in scenes if row[key] is not None]:
            values, weights = np.transpose(known)
            yield Headline(name, percent(np.average(values, weights=weights)), meaning)


def _classes(legends: Sequence[Legend], mapped: _Areas) -> Iterator[Json]:
    """Each class with its area, or with its largest if there are several dates."""
    colours = {
        n: to_hex(c) for each in legends for n, c in zip(each.names, each.colours, strict=True)
    }
    for name, own in zip(mapped.names, mapped.areas, strict=True):
        size, peak = f"{area(own.max())} {mapped.unit}", mapped.dates[own.argmax()] or "no date"
        size = f"at most {size} ({peak})" if len(mapped.dates) > 1 else size
        yield {"name": class_name(name), "colour": colours.get(name, _GREY), "size": size}


def _timeline(classes: Sequence[Json], mapped: _Areas, scenes: Sequence[Json]) -> Json | None:
    """A series for each class and one for all that was mapped. Times run from 0 to 1."""
    dates, areas = list(filter(None, mapped.dates)), mapped.areas[:, np.array(mapped.dates) != ""]
    if len(dates) < 2:
        return None
    ordinals = np.array([date.fromisoformat(f"{day}-01"[:10]).toordinal() for day in dates])
    times, totals = (ordinals - ordinals[0]) / np.ptp(ordinals), areas.sum(axis=0)
    failed = [str(s["date"] or time_in_name(s["name"])) for s in scenes if s["status"] == "failed"]

    def gap(day: str, share: float) -> str:
        if count := sum(each.startswith(day) for each in failed):
            return f"{counted(count, 'scene')} failed"
        return f"{share:.0%} of the most that was mapped" if share < _WHOLE else ""

    ticks = [0]
    for position, time in enumerate(times):
        if min(time - times[ticks[-1]], 1 - time) >= 1 / (_MOST_DATE_TICKS - 1):
            ticks.append(position)
    named = [*classes, {"name": "All that was mapped", "colour": _GREY}]
    return {
        "dates": dates,
        "times": times.tolist(),
        "gaps": list(map(gap, dates, totals / (totals.max() or 1))),
        "ticks": [*ticks, -1],
        "unit": mapped.unit,
        "series": [
            each | {"areas": own.tolist(), "top": _round_up(own.max())}
            for each, own in zip(named, [*areas, totals], strict=True)
        ],
    }


def _round_up(value: float) -> float:
    power = 10.0 ** math.floor(math.log10(value or 1))
    return next(power * n for n in (1, 2, 3, 4, 6, 8, 10) if power * n >= value)
