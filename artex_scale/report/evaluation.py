"""The report of `artex evaluate`."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from artex_scale.compute.scheduler import Scheduler
from artex_scale.core.locations import Location, file_name
from artex_scale.core.window import Window
from artex_scale.labels import Labels
from artex_scale.maps.classmap import ClassMap, coverage, coverage_of
from artex_scale.report import panels, quicklook
from artex_scale.report.html import write_page
from artex_scale.report.model_facts import Dispute
from artex_scale.report.panels import Disputed, Panel
from artex_scale.report.wording import headlines, several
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
    position_of = {each.source: position for position, each in enumerate(maps)}
    disputed = [position_of[each["map"]] for each in scores["disagreements"]]
    whole = list(dict.fromkeys([*_worst(np.array(confusions)), *disputed]))
    panel_of = partial(_panel, scheduler, quicklook.LONGEST_SIDE // (1 + (len(whole) > 4)))
    shown = [panel_of(maps[position], labels[position]) for position in whole]

    rows = []
    for each, position in zip(scores["disagreements"], disputed, strict=True):
        class_map, panel = maps[position], whole.index(position)
        outline = labels[position].file.outlines(class_map.grid)[each["number"] - 1]
        if shown[panel].quicklook.step > 1:
            near = panels.close_up(outline, class_map.grid.window)
            shown.append(panel_of(class_map, labels[position], near))
            panel = len(shown) - 1
        point = outline.representative_point()
        dispute = Dispute(
            *(file_name(each["map"]), file_name(each["file"]), each["id"]),
            *(int(point.y), int(point.x)),
            *(each["labelled_as"], each["mapped_as"], each["share"], each["pixels"]),
        )
        rows.append(Disputed(dispute, panel, panels.svg_path(outline)))
    sources = dict.fromkeys(file_name(each.source) for each in labels)
    write_page(
        path,
        kind="Evaluation",
        title=several([file_name(each.source) for each in maps], "maps"),
        lede=f"Scored on {scores['pixels']:,} pixels of {several(list(sources), 'label files')}.",
        cards=headlines(scores),
        scores=scores,
        disputed=rows,
        panels=panels.as_json(shown),
    )


def _worst(confusions: NDArray) -> list[int]:
    """The maps with the most wrong pixels, and for each kind of error the one with most of it."""
    errors = confusions * (1 - np.eye(confusions.shape[1], dtype=int))
    order = np.lexsort([-confusions.sum(axis=(1, 2)), -errors.sum(axis=(1, 2))])
    by_cell = errors.argmax(axis=0)[errors.any(axis=0)]
    needed = sorted(order.tolist(), key=lambda position: position not in by_cell)
    return [each for each in order.tolist() if each in needed[: panels.MOST_PANELS]]


def _panel(
    scheduler: Scheduler,
    longest: int,
    class_map: ClassMap,
    labels: Labels,
    area: Window | None = None,
) -> Panel:
    class_map, title = class_map.on(labels.legend), file_name(class_map.source)
    small = quicklook.of_map(class_map, longest, area).with_labels(labels, scheduler)
    if area:
        title += f", from row {area.top}, column {area.left}"
        covered = coverage(small.classes, len(small.legend), small.grid, area)
    else:
        covered = coverage_of(class_map, partial(scheduler.map, "count"))
    return Panel(title, small, covered, outlines=labels.file.outlines(class_map.grid).values())
