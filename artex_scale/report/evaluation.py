"""The report of `artex evaluate`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from artex_scale.compute.scheduler import Scheduler
from artex_scale.core.locations import Location
from artex_scale.core.window import Window
from artex_scale.labels import Labels
from artex_scale.maps.classmap import ClassMap
from artex_scale.report import panels, quicklook
from artex_scale.report.html import write_page
from artex_scale.report.panels import Panel
from artex_scale.report.wording import caveats, headlines, several
from artex_scale.scores.tables import Json


def report_evaluation(
    path: Location,
    scores: Json,
    confusions: Sequence[NDArray],
    maps: Sequence[ClassMap],
    labels: Sequence[Labels],
    scheduler: Scheduler,
) -> None:
    """The pooled `scores`, and the maps where most is wrong. Each map has one of `confusions`."""
    disputed = [_map_with(each, maps, labels) for each in scores["disagreements"]]
    whole = list(dict.fromkeys([*_worst(np.array(confusions)), *disputed]))
    longest = quicklook.LONGEST_SIDE // (1 + (len(whole) > 4))
    titles = panels.short_names(each.source for each in maps)
    names = panels.short_names(file.source for each in labels for file in each.files)

    def panel_of(position: int, area: Window | None = None) -> Panel:
        own, class_map = labels[position], maps[position].on(labels[position].legend)
        small, covered, errors = quicklook.against(class_map, own, longest, area, scheduler)
        part = f", from row {area.top}, column {area.left}" if area else ""
        outlines = own.outlines(class_map.grid).values()
        return Panel(titles[class_map.source] + part, small, covered, None, outlines, errors)

    shown, rows = [panel_of(position) for position in whole], []
    for each, position in zip(scores["disagreements"], disputed, strict=True):
        grid, panel = maps[position].grid, whole.index(position)
        row = each | panels.label_row(labels[position], each["number"] - 1, grid, names)
        if shown[panel].quicklook.step > 1:
            panel = len(shown)
            shown.append(panel_of(position, panels.close_up(row["middle"], grid.window)))
        rows.append(row | {"scene": titles[each["map"]], "panel": panel})
    files = several(list(names.values()), "label files")
    write_page(
        path,
        kind="Evaluation",
        title=several(list(titles.values()), "maps"),
        lede=" ".join([f"Scored on {scores['pixels']:,} pixels of {files}.", *caveats(scores)]),
        cards=headlines(scores),
        scores=scores,
        rings="Rings mark every such point of this map."
        if all(each.are_points for each in labels)
        else f"Rings mark its patches, up to the {quicklook.MOST_PATCHES} largest.",
        disputed=rows,
        panels=panels.as_json(shown),
    )


def _map_with(dispute: Json, maps: Sequence[ClassMap], labels: Sequence[Labels]) -> int:
    """The position of a disputed label's map. Its name is not enough: xarray objects share one."""
    number = dispute["number"] - 1
    return next(
        position
        for position, (each, own) in enumerate(zip(maps, labels, strict=True))
        if each.source == dispute["map"] and number in own.outlines(each.grid)
        if own.origin(number)[0] == dispute["file"]
    )


def _worst(confusions: NDArray) -> list[int]:
    """The maps with the most wrong pixels, and for each kind of error the one with most of it."""
    errors = confusions * (1 - np.eye(confusions.shape[1], dtype=int))
    order = np.lexsort([-confusions.sum(axis=(1, 2)), -errors.sum(axis=(1, 2))])
    by_cell = errors.argmax(axis=0)[errors.any(axis=0)]
    needed = sorted(order.tolist(), key=lambda position: position not in by_cell)
    return [each for each in order.tolist() if each in needed[: panels.MOST_PANELS]]
