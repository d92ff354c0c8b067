"""The report of `artex classify` and `artex run`: one map to explore, or a gallery of many."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial

import numpy as np
from numpy.typing import NDArray

from artex_scale.compute.scheduler import Scheduler
from artex_scale.core.legend import Legend, to_hex
from artex_scale.core.locations import Location, redact
from artex_scale.jobs.summary import Outcome, Summary
from artex_scale.maps.classmap import ClassMap
from artex_scale.model import Model
from artex_scale.read import SceneOptions, Source, open_scene
from artex_scale.read.formats.rasters import open_bands
from artex_scale.report import panels, quicklook, wording
from artex_scale.report.gallery import gallery
from artex_scale.report.html import write_page
from artex_scale.report.panels import Panel
from artex_scale.report.wording import Headline, area, counted, percent
from artex_scale.scores.tables import Json

_DETAILED = 48  # maps that open larger than their thumbnails, and with their confidence
_SMALLEST_SIDE = 320
_PIXELS_READ_AGAIN = 100_000_000  # of all the scenes that are shown under their maps

_MOST_DATE_TICKS = 4


def report_maps(
    path: Location,
    summary: Summary,
    sources: Mapping[str, Source],
    options: SceneOptions,
    model: Model,
    scheduler: Scheduler,
) -> None:
    """`sources` has the scene of each `Outcome.source`, and `options` says how it was opened."""
    facts, whole, legend = model.facts, summary.to_json(), _legend(summary, model)
    rows = {kind: gallery(whole[kind]) for kind in ("periods", "scenes")}
    rows["periods"].sort(key=lambda row: row["position"])
    pictured = [row for kind in rows.values() for row in kind if row["thumbnail"]]
    longest = max(quicklook.LONGEST_SIDE // math.isqrt(min(len(pictured), _DETAILED) or 1), 768)
    tasks = [(row, longest if rank < _DETAILED else None) for rank, row in enumerate(pictured)]
    shown = list(scheduler.map("quicklook", partial(_panel, legend), tasks))

    budget = math.inf if len(pictured) == 1 else _PIXELS_READ_AGAIN
    for rank, row in enumerate(pictured):
        row["panel"] = rank
        if rank < _DETAILED and row["source"] in sources and row["pixels"] <= budget:
            scene = open_scene(sources[row["source"]], options, expects=model.expects)
            scene, budget = scene.on(row["band"]), budget - scene.area.size
            under = quicklook.backscatter_under(shown[rank].quicklook, scene, scheduler)
            shown[rank] = replace(shown[rank], scene=panels.scene_picture(scene, under))

    page = partial(
        write_page,
        path,
        cards=list(_cards(summary.mapped, legend)),
        facts=facts.rows,
        panels=panels.as_json(shown) if shown else [],
        limit=facts.novelty_limit,
    )
    first, statuses = summary.scenes[0], Counter(scene.status for scene in summary.scenes)
    if len(pictured) == len(summary.scenes) == 1:
        lede = f"Mapped from {first.source}" + (f", of {first.date}." if first.date else ".")
        page(kind="Map", title=first.name, lede=lede, warnings=first.warnings)
        return
    dated = [each for each in summary.periods if each.files and each.date]
    by_period = len(dated) > 1
    page(
        kind="Archive",
        title=counted(len(summary.scenes), "scene"),
        lede=", ".join(f"{n:,} {status}" for status, n in sorted(statuses.items())) + ".",
        classes=panels.class_areas(legend, _coverage(summary.mapped, legend)) if shown else [],
        charts=charts(legend, _by_day(dated if by_period else summary.mapped, legend)),
        by_period=by_period,
        **rows,
    )


def _legend(summary: Summary, model: Model) -> Legend:
    """That of the maps, which may have one more class than the model."""
    for scene in summary.mapped[:1]:
        names = {each["code"]: each["name"] for each in scene.classes}
        return Legend.of(names, open_bands(scene.files["classes"])[0].colours)
    return model.legend


def _panel(legend: Legend, task: tuple[Json, int | None]) -> Panel:
    row, longest = task
    classes, confidence, novelty = (
        open_bands(row["files"][name], name)[row["band"]]
        if wanted and name in row["files"]
        else None
        for name, wanted in (("classes", True), ("confidence", longest), ("novelty", longest))
    )
    assert classes
    index_of = {code: index for index, code in enumerate(legend.codes)}
    class_map = ClassMap(classes, legend, index_of, confidence, novelty, row["files"]["classes"])
    return Panel(
        row["title"],
        quicklook.of_map(class_map, longest or _SMALLEST_SIDE),
        _coverage_of(row["classes"], legend),
        files=[redact(row["files"]["classes"])],
    )


def _coverage_of(classes: Iterable[Json], legend: Legend) -> NDArray:
    coverage = np.zeros((2, len(legend)))
    for each in classes:
        square_km = np.nan if each["area_km2"] is None else each["area_km2"]
        coverage[:, legend.codes.index(each["code"])] += each["pixels"], 1e6 * square_km
    return coverage


def _coverage(outcomes: Iterable[Outcome], legend: Legend) -> NDArray:
    return _coverage_of((each for outcome in outcomes for each in outcome.classes), legend)


def _by_day(outcomes: Sequence[Outcome], legend: Legend) -> dict[str, NDArray]:
    days: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        if outcome.date:
            days.setdefault(outcome.date, []).append(outcome)
    return {day: _coverage(own, legend) for day, own in days.items()}


def _cards(scenes: Sequence[Outcome], legend: Legend) -> Iterator[Headline]:
    if not scenes:
        return
    pixels, square_metres = _coverage(scenes, legend).sum(axis=1)
    if np.isfinite(square_metres):
        yield Headline("Mapped", f"{area(square_metres / 1e6)} km²", f"{pixels:,.0f} pixels")
    else:
        yield Headline("Mapped", f"{pixels:,.0f}", "pixels")
    for key, name, meaning in [
        ("mean_confidence", "Mean confidence", "in the class that each pixel is given"),
        ("unfamiliar_share", "Unfamiliar", "pixels unlike every class"),
    ]:
        known = [(getattr(s, key), s.pixels) for s in scenes if getattr(s, key) is not None]
        if known:
            values, weights = np.transpose(known)
            yield Headline(name, percent(np.average(values, weights=weights)), meaning)


@dataclass(frozen=True)
class Chart:
    """Places run from 0 to 1 along each axis."""

    name: str
    colour: str
    unit: str
    #: The place along time, the place along area, the date and the area in words.
    points: list[tuple[float, float, str, str]]
    area_ticks: list[tuple[float, str]]
    date_ticks: list[tuple[float, str]]


def charts(legend: Legend, coverages: dict[str, NDArray]) -> list[Chart]:
    """One for each class and one for all that was mapped, from the `coverage` of each day."""
    days = sorted(coverages)
    if len(days) < 2:
        return []
    pixels, square_metres = np.stack([coverages[day] for day in days], axis=2)
    areas, unit = (pixels, "px") if np.isnan(square_metres).any() else (square_metres / 1e6, "km²")
    ordinals = np.array([date.fromisoformat(day).toordinal() for day in days])
    times = ((ordinals - ordinals[0]) / np.ptp(ordinals)).tolist()
    named = zip(map(wording.class_name, legend.names), map(to_hex, legend.colours), strict=True)
    return [
        _chart(name, colour, unit, series, times, days)
        for (name, colour), series in zip(
            [*named, ("All that was mapped", "#5b6878")], [*areas, areas.sum(axis=0)], strict=True
        )
    ]


def _chart(
    name: str, colour: str, unit: str, areas: NDArray, times: Sequence[float], days: Sequence[str]
) -> Chart:
    power = 10 ** np.floor(np.log10(areas.max() or 1))
    top = float(next(power * n for n in (1, 2, 3, 4, 6, 8, 10) if power * n >= areas.max()))
    points = [
        (time, area / top, day, wording.area(area))
        for time, area, day in zip(times, areas.tolist(), days, strict=True)
    ]
    date_ticks = [(times[0], days[0])]
    for time, day in zip(times, days, strict=True):
        if min(time - date_ticks[-1][0], 1 - time) >= 1 / (_MOST_DATE_TICKS - 1):
            date_ticks.append((time, day))
    area_ticks = [(place, wording.area(place * top)) for place in (0, 0.5, 1)]
    return Chart(name, colour, unit, points, area_ticks, [*date_ticks, (1, days[-1])])
