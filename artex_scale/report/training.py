"""The report of `artex train`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import shapely

from artex_scale.compute.scheduler import Scheduler
from artex_scale.core.locations import Location
from artex_scale.core.stage import Progress
from artex_scale.labels import Labels
from artex_scale.model import ArtexModel, Model
from artex_scale.read.formats.tables import is_table
from artex_scale.report import panels, quicklook
from artex_scale.report.html import write_page
from artex_scale.report.panels import Panel
from artex_scale.report.planes import Bytes
from artex_scale.report.wording import headlines, several
from artex_scale.scene import Scene
from artex_scale.scores.tables import Json

_CONCAVITY = 0.3
_MOST_DISPUTES = 12
_AROUND_POINTS = 5  # pixels within which training may have sampled a small label's neighbours


def report_training(
    path: Location,
    model: Model,
    given: Mapping[int, tuple[Scene, Labels]],
    scheduler: Scheduler,
    progress: Progress,
) -> None:
    """The held-out scores, and the model's maps, beginning where labels are disputed most.

    The scenes are `given` by their numbers in the model. Of large ones only the first is mapped
    whole, and otherwise the disputed labels' surroundings.
    """
    facts, located = model.facts, dict[object, Json]()
    names = panels.short_names(file.source for _, own in given.values() for file in own.files)
    for dispute in facts.disputes:
        if len(located) < _MOST_DISPUTES:
            row = _locate(dispute, model, given.get(dispute["scene_number"]), names)
            located.setdefault((row["file"], row["title"]), row)  # once, under however many scenes
    counts = Counter(row["scene_number"] for row in located.values())
    order = sorted(given, key=lambda number: -counts[number])
    small = [number for number in order if quicklook.step_for(given[number][0].area) == 1]
    whole = list(dict.fromkeys([order[0], *small[: panels.MOST_PANELS]]))
    shown = [_panel(model, number, *given[number], scheduler, progress) for number in whole]

    for row in (row for row in located.values() if "path" in row):
        scene, labels = given[number := row["scene_number"]]
        row["panel"] = whole.index(number) if number in small else len(shown)
        if number not in small:
            near = replace(scene, area=panels.close_up(row["middle"], scene.area))
            title = f"{scene.name}, near {row['title']}"
            panel = _panel(model, number, near, labels, scheduler, progress)
            shown.append(replace(panel, title=title))
    write_page(
        path,
        kind="Training",
        title=several([scene.name for scene, _ in given.values()], "scenes"),
        lede=facts.basis,
        cards=headlines(facts.scores or {}),
        scores=facts.scores,
        held_out=True,
        rings="Rings mark some places where held-out models erred. Colour marks where this model, "
        "which learned from those labels, does.",
        disputed=list(located.values()),
        facts=facts.rows,
        panels=panels.as_json(shown),
        limit=facts.novelty_limit,
    )


def _panel(
    model: Model,
    number: int,
    scene: Scene,
    labels: Labels,
    scheduler: Scheduler,
    progress: Progress,
) -> Panel:
    small, coverage = quicklook.of_model(model, scene, labels, scheduler, progress)
    small.planes["labels"] = _on_legend(small.planes["labels"], labels, model)
    index_of, (top, left, bottom, right) = model.legend.index_of, scene.area
    errors = [
        [row, column, index_of[labelled], index_of[mapped]]
        for own, row, column, labelled, mapped in (model.assessment or {}).get("errors", ())
        if own == number and top <= row < bottom and left <= column < right
    ]
    picture = panels.scene_picture(scene, quicklook.backscatter(scene, scheduler))
    outlines = labels.outlines(scene.grid).values()
    return Panel(scene.name, small, coverage, picture, outlines, errors)


def _on_legend(plane: Bytes, labels: Labels, model: Model) -> Bytes:
    """An update drops any class whose labels were all replaced."""
    places = [model.legend.index_of.get(code, -1) + 1 for code in labels.legend.codes]
    return np.array([0, *places], np.uint8)[plane]


def _locate(
    dispute: Json, model: Model, given: tuple[Scene, Labels] | None, names: Mapping[str, str]
) -> Json:
    """A dispute as a row of the table, with its outline if its scene was given.

    A newer label replaces what lay under it, so a disputed pixel that none covers is an old file's.
    """
    kind = "line" if is_table(dispute["file"] or "") else "feature id"
    pixel = f"row {dispute['row']}, column {dispute['column']}"
    row = dispute | {"title": pixel if dispute["id"] is None else f"{kind} {dispute['id']}"}
    if given is None:
        return row
    (scene, labels), middle = given, shapely.Point(dispute["column"] + 0.5, dispute["row"] + 0.5)
    outlines = labels.outlines(scene.grid)
    for number in sorted(outlines, key=lambda number: number != dispute["number"]):
        reach = _AROUND_POINTS if number == dispute["number"] else 0 if outlines[number].area else 1
        if outlines[number].distance(middle) <= reach:
            return row | panels.label_row(labels, number, scene.grid, names)
    return row | panels.outline_row(_sampled_outline(dispute, model), scene.grid)


def _sampled_outline(dispute: Json, model: Model) -> shapely.Geometry:
    """The outline of the pixels that the model keeps of a label, for want of the label itself."""
    rows, columns = np.array([dispute["row"]]), np.array([dispute["column"]])
    if isinstance(model, ArtexModel) and model.training:
        samples = model.training.samples
        samples = samples[samples.scenes == dispute["scene_number"]]
        region = samples.regions[(samples.rows == rows) & (samples.columns == columns)][:1]
        if region.any():
            samples = samples[samples.regions == region]
            rows, columns = samples.rows, samples.columns
    corners = [np.column_stack([columns + x, rows + y]) for x in (0, 1) for y in (0, 1)]
    return shapely.concave_hull(shapely.multipoints(np.vstack(corners)), _CONCAVITY).simplify(0.5)
