"""The whole job on a simulated scene, and on a flood of several dates, with nothing to download."""

import logging
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import cast

from artex_scale.core.arguments import command
from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import Location
from artex_scale.core.stage import Progress, silent
from artex_scale.pipeline.run import RunSummary, run
from artex_scale.report.plots import draw_job
from artex_scale.simulate import Flood, simulate
from artex_scale.workflows.classify import classify
from artex_scale.workflows.evaluate import Evaluation, evaluate
from artex_scale.workflows.train import train

log = logging.getLogger(__name__)

_SHAPE = (640, 768)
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


@command
def demo(folder: Location = "artex-demo", *, seed: int = 0, progress: Progress = silent) -> Demo:
    """Simulate a scene and a few polygons in `folder`, then train, classify and score.

    Then do the same, as a pipeline, for a flood that two orbits see on several dates.
    """
    *paths, flood_folder = _claim(Path(folder))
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
    return Demo(evaluation, *files, *_flood(flood_folder, seed, progress))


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


def _claim(folder: Path) -> list[Path]:
    """The demo's paths. It replaces its own files, and never anyone else's of the same name."""
    paths = [folder / name for name in _FILES]
    if not (folder / _MARKER).exists() and (taken := next(filter(Path.exists, paths), None)):
        raise ArtexError(f"The demo would replace {taken}: give it a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()
    return paths
