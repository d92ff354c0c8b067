"""The report of `artex train`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import shapely

from artex_scale.compute.scheduler import Scheduler
from artex_scale.core.locations import Location, file_name
from artex_scale.core.stage import Progress, silent
from artex_scale.core.window import Window
from artex_scale.labels import Labels
from artex_scale.model import ArtexModel, Model
from artex_scale.report import panels, quicklook
from artex_scale.report.html import write_page
from artex_scale.report.model_facts import Dispute
from artex_scale.report.panels import Disputed, Panel
from artex_scale.report.planes import Bytes
from artex_scale.report.wording import headlines, several
from artex_scale.scene import Scene

_CONCAVITY = 0.3


def report_training(
    path: Location,
    model: Model,
    scenes: Sequence[Scene],
    labels: Sequence[Labels],
    scheduler: Scheduler,
    *,
    progress: Progress = silent,
) -> None:
    """The held-out scores, and the model's maps, beginning where labels are disputed most.

    Of large scenes only the first is mapped whole, and otherwise the disputed labels' surroundings.
    """
    facts = model.facts
    located = [_locate(each, model, scenes, labels) for each in facts.disputes]
    counts = Counter(number for _, number, _ in located)
    order = sorted(range(len(scenes)), key=lambda number: -counts[number])
    small = [number for number in order if quicklook.step_for(scenes[number].area) == 1]
    whole = list(dict.fromkeys([order[0], *small[: panels.MOST_PANELS]]))
    panel_of = partial(_panel, model, scheduler, progress)
    shown = [panel_of(scenes[number], labels[number]) for number in whole]

    rows = []
    for dispute, number, outline in located:
        if number is None:
            rows.append(Disputed(dispute))
            continue
        if number not in small:
            scene = scenes[number]
            near = replace(scene, area=panels.close_up(outline, scene.area))
            title = f"{scene.name}, near row {dispute.row}, column {dispute.column}"
            shown.append(replace(panel_of(near, labels[number]), title=title))
        panel = whole.index(number) if number in small else len(shown) - 1
        rows.append(Disputed(dispute, panel, panels.svg_path(outline)))
    write_page(
        path,
        kind="Training",
        title=several([each.name for each in scenes], "scenes"),
        lede=facts.basis,
        cards=headlines(facts.scores or {}),
        scores=facts.scores,
        held_out=True,
        disputed=rows,
        facts=facts.rows,
        panels=panels.as_json(shown),
        limit=facts.novelty_limit,
    )


def _panel(
    model: Model, scheduler: Scheduler, progress: Progress, scene: Scene, labels: Labels
) -> Panel:
    small, coverage = quicklook.of_model(model, scene, scheduler, progress)
    planes = small.with_labels(labels, scheduler).planes
    planes["labels"] = _on_legend(planes["labels"], labels, model)
    index_of = {code: index for index, code in enumerate(model.legend.codes)}
    top, left, bottom, right = scene.area
    errors = [
        [row, column, index_of[labelled], index_of[mapped]]
        for name, row, column, labelled, mapped in (model.assessment or {}).get("errors", ())
        if name == scene.name and top <= row < bottom and left <= column < right
    ]
    picture = panels.scene_picture(scene, quicklook.backscatter(scene, scheduler))
    outlines = labels.file.outlines(scene.grid).values()
    return Panel(scene.name, replace(small, planes=planes), coverage, picture, outlines, errors)


def _on_legend(plane: Bytes, labels: Labels, model: Model) -> Bytes:
    """An update drops any class whose labels were all replaced."""
    codes = model.legend.codes
    places = [codes.index(code) + 1 if code in codes else 0 for code in labels.legend.codes]
    return np.array([0, *places], np.uint8)[plane]


def _locate(
    dispute: Dispute, model: Model, scenes: Sequence[Scene], labels: Sequence[Labels]
) -> tuple[Dispute, int | None, shapely.Geometry]:
    """A dispute with its scene's position, if that was given, and its outline there.

    A newer label replaces what lay under it, so a disputed pixel that none covers is an old file's.
    """
    pixel = Window(dispute.row, dispute.column, dispute.row + 1, dispute.column + 1)
    named = [number for number, scene in enumerate(scenes) if scene.name == dispute.scene]
    for number in named:
        grid, own = scenes[number].grid, labels[number]
        classes, groups = own.read(grid, pixel)
        if groups is not None and classes.size and (index := classes[0, 0]) >= 0:
            feature = int(groups[0, 0])
            if own.legend.names[index] == dispute.labelled_as:
                source, id = own.origin(feature)
                dispute = replace(dispute, file=file_name(source), id=id)
                return dispute, number, own.file.outlines(grid)[feature]
    inside = (number for number in named if pixel.intersection(scenes[number].area).size)
    return dispute, next(inside, None), _sampled_outline(dispute, model)


def _sampled_outline(dispute: Dispute, model: Model) -> shapely.Geometry:
    """The outline of the pixels that the model keeps of a label, for want of the label itself."""
    rows, columns = np.array([dispute.row]), np.array([dispute.column])
    if isinstance(model, ArtexModel) and model.training:
        samples = model.training.samples
        samples = samples[samples.scenes == model.training.scenes.index(dispute.scene)]
        region = samples.regions[(samples.rows == rows) & (samples.columns == columns)][:1]
        if region.any():
            samples = samples[samples.regions == region]
            rows, columns = samples.rows, samples.columns
    corners = [np.column_stack([columns + x, rows + y]) for x in (0, 1) for y in (0, 1)]
    return shapely.concave_hull(shapely.multipoints(np.vstack(corners)), _CONCAVITY).simplify(0.5)
