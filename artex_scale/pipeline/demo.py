"""Whole jobs on a simulated scene, a flood and a forest, with nothing to download."""

import logging
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import cast

import numpy as np

from artex_scale.core.arguments import command
from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import Location
from artex_scale.core.stage import Progress, silent
from artex_scale.jobs.summary import Summary
from artex_scale.pipeline.run import RunSummary, run
from artex_scale.read.formats.rasters import open_bands
from artex_scale.report.plots import draw_job
from artex_scale.simulate import Flood, Forest, simulate
from artex_scale.workflows.changes import changes
from artex_scale.workflows.classify import classify
from artex_scale.workflows.evaluate import Evaluation, evaluate
from artex_scale.workflows.train import train

log = logging.getLogger(__name__)

_SHAPE = (640, 768)
_FOREST_DATES = 135
_MARKER = ".artex-demo"
_FILES = (
    "scene.tif",
    "labels.geojson",
    "truth.tif",
    "model.artex",
    "map.tif",
    "report.html",
    "demo.png",
    "flood",
    "forest",
)
_PIPELINE = """\
# Add a day's scenes to scenes/ and run this again: only that day is mapped.
scenes = "scenes"

[read]
baseline = "scenes"  # each is seen against the earlier ones

[train]
labels = "labels.geojson"

[output]
folder = "maps"
report = true

[mosaic]
by = "day"

[summarise]
class = "flood"
"""


@dataclass(frozen=True)
class Demo:
    """The demo's score against the simulated truth, and the files that it made."""

    evaluation: Evaluation
    scene: Path
    labels: Path
    truth: Path
    model: Path
    map: Path
    report: Path
    picture: Path
    #: The pipeline file of the flood, what running it made, and its score on each day.
    pipeline: Path
    flood: RunSummary
    flood_accuracy: dict[date, float]
    #: With no labels: the built-in model's maps of the flood, and the dates of clearings.
    water: Summary
    changes: Path
    #: The share of the cleared ground that is dated within 24 days, and of the rest with a date.
    dated: float
    false_alarms: float


@command
def demo(folder: Location = "artex-demo", *, seed: int = 0, progress: Progress = silent) -> Demo:
    """Simulate a scene and a few polygons in `folder`, then train, classify and score.

    Then do the same, as a pipeline, for a flood that two orbits see on several dates. With no
    labels, map that flood again, and date the clearings in a forest.
    """
    *paths, flood_folder, forest_folder = _claim(Path(folder))
    scene, labels, truth, model, class_map, report, picture = paths

    log.info("Simulating a speckled scene of %d × %d pixels, and five polygons a class.", *_SHAPE)
    simulation = simulate(_SHAPE, seed=seed, bands=2)
    simulation.write_scene(scene)
    simulation.write_truth(truth)
    simulation.write_polygons(labels, per_class=5, side=16, seed=seed)

    train(scene, labels, model, seed=seed, progress=progress)
    classify(model, scene, class_map, novelty=True, report=report, progress=progress)
    evaluation = cast(Evaluation, evaluate(class_map, truth, progress=progress))
    draw_job(scene, labels, class_map, evaluation.accuracy).savefig(picture)
    files = scene, labels, truth, model, class_map, report, picture
    flood, scenes = _flood(flood_folder, seed, progress), flood_folder / "scenes"
    water = classify(
        "water", scenes, flood_folder / "water", baseline=scenes, by="day", progress=progress
    )
    return Demo(evaluation, *files, *flood, water, *_forest(forest_folder, seed, progress))


def _flood(
    folder: Path, seed: int, progress: Progress
) -> tuple[Path, RunSummary, dict[date, float]]:
    flood, pipeline = Flood(seed=seed), folder / "flood.toml"
    days, labelled = flood.days[:-1], flood.days[3]
    log.info("Simulating a flood on %d dates, with polygons of %s alone.", len(days), labelled)
    for day in days:
        flood.write_frames(folder / "scenes", day)
    flood.on(labelled).write_polygons(folder / "labels.geojson", side=8, date=str(labelled))
    pipeline.write_text(_PIPELINE, encoding="utf-8")
    summary = run(pipeline, progress=progress)

    accuracy = {}
    for period in summary.periods:
        day = date.fromisoformat(period.name)
        truth = flood.on(day).write_truth(folder / f"truth_{day}.tif")
        accuracy[day] = cast(Evaluation, evaluate(period.files["classes"], truth)).accuracy
    return pipeline, summary, accuracy


def _forest(folder: Path, seed: int, progress: Progress) -> tuple[Path, float, float]:
    forest, output = Forest((8, 8), seed=seed), folder / "changes.tif"
    log.info("Simulating a forest with fields and clearings, on %d dates.", _FOREST_DATES)
    forest.write_dates(folder / "scenes", forest.days(_FOREST_DATES))
    changes(folder / "scenes", output, progress=progress)
    dates, is_stable = open_bands(output)[0].overview(1), np.isnan(forest.cleared)
    dated = np.mean(abs(dates - forest.cleared)[~is_stable] <= 24)
    return output, float(dated), float(np.mean(dates[is_stable] > 0))


def _claim(folder: Path) -> list[Path]:
    """The demo's paths. It replaces its own files, and never anyone else's of the same name."""
    paths = [folder / name for name in _FILES]
    if not (folder / _MARKER).exists() and (taken := next(filter(Path.exists, paths), None)):
        raise ArtexError(f"The demo would replace {taken}: give it a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()
    return paths
