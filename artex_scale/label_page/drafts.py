"""All that the page knows of a model's insides: how to revise one quickly, and to preview it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely
from numpy.typing import NDArray

from artex_scale.compute.scheduler import Scheduler
from artex_scale.core.errors import ArtexError
from artex_scale.core.legend import Legend
from artex_scale.feature.presets import sampled_features
from artex_scale.label_page.document import Snapshot
from artex_scale.labels import Labels
from artex_scale.labels.vector import LabelShapes
from artex_scale.model import ArtexModel, Model
from artex_scale.model.training_set import Samples, TrainingSet
from artex_scale.scene import Scene
from artex_scale.training.counting import count_labels
from artex_scale.training.learning import fit_model
from artex_scale.training.recipe import Recipe
from artex_scale.training.sampling import Sampler, samples_per_class

_AROUND_POINTS = 5  # pixels within which training may have sampled a point's neighbours


def revised(
    model: ArtexModel,
    before: Snapshot,
    after: Snapshot,
    scenes: Sequence[Scene],
    seed: int,
    scheduler: Scheduler,
) -> ArtexModel:
    """A draft for the labels `after`, from a model of the labels `before`.

    It keeps the model's settings, its calibration and its samples of unchanged labels, so only
    the new ones are sampled. It has no scores.
    """
    assert model.training
    legend, training = next(iter(after.labels.values())).legend, model.training
    gone = np.isin(before.keys, after.keys, invert=True)
    new = np.isin(after.keys, before.keys, invert=True)
    kept = np.ones(len(training.samples), bool)
    for number, labels in before.labels.items():
        scene = scenes[number]
        removed = list(_only(labels, gone).file.outlines(scene.grid).values())
        kept &= ~_lie_under(training, scene, removed)
        if removed and number in after.labels:  # what they overlapped has lost samples too
            others = after.labels[number].file.outlines(scene.grid)
            touched = shapely.STRtree(list(others.values())).query(removed, "intersects")[1]
            new[np.array(list(others), int)[touched]] = True
    added = {number: _only(labels, new) for number, labels in after.labels.items()}
    added = {n: each for n, each in added.items() if each.file.outlines(scenes[n].grid)}
    for number, labels in added.items():  # so that no pixel is held twice
        outlines = labels.file.outlines(scenes[number].grid).values()
        kept &= ~_lie_under(training, scenes[number], list(outlines))

    training = _on_legend(training, kept, model.legend, legend)
    if added:
        served, labels_added = [scenes[number] for number in added], list(added.values())
        counts = count_labels(served, labels_added, seed, scheduler)
        if counts.pixels.any():
            sampled = sampled_features(model.settings, model.radiometry)
            sampler = Sampler(served, labels_added, counts, seed, scheduler, old=training)
            training = _joined(training, sampler.sample(sampled))
    if len(np.unique(training.samples.classes)) < max(len(legend), 2):
        raise ArtexError("Some class has no labelled pixel.")  # `train` will say which
    recipe = Recipe.of_model(model, training, seed=seed)
    draft = fit_model(training, recipe, legend, model.expects)
    confusion = model.confusion if legend.names == model.legend.names else draft.confusion
    return replace(draft, sharpness=model.sharpness, confusion=confusion)


def for_thinned(model: Model, step: int) -> Model:
    """A model for a scene with one pixel in `step`, which smooths over the same ground."""
    if not isinstance(model, ArtexModel) or (diffusion := model.settings.diffusion) is None:
        return model
    region = model.settings.region / step
    return replace(
        model, settings=replace(model.settings, region=region, diffusion=diffusion / step)
    )


def _only(labels: Labels, features: NDArray[np.bool_]) -> Labels:
    assert isinstance(labels.file, LabelShapes)
    return replace(labels, file=labels.file.only(features))


def _lie_under(
    training: TrainingSet, scene: Scene, outlines: Sequence[shapely.Geometry]
) -> NDArray[np.bool_]:
    samples = training.samples
    found = np.isin(samples.scenes, [i for i, n in enumerate(training.scenes) if n == scene.name])
    areas = [each if each.area else each.buffer(_AROUND_POINTS) for each in outlines]
    x, y = samples.columns[found] + 0.5, samples.rows[found] + 0.5
    found[found] = shapely.intersects_xy(shapely.union_all(shapely.make_valid(areas)), x, y)
    return found


def _on_legend(
    training: TrainingSet, kept: NDArray[np.bool_], old: Legend, new: Legend
) -> TrainingSet:
    """The `kept` samples, with their classes' places in another legend, and without patches."""
    places = np.array([new.names.index(n) if n in new.names else -1 for n in old.names], np.int32)
    classes = training.samples.classes
    kept = kept & (places[classes] >= 0)
    pixels, levels = np.zeros(len(new), np.int64), np.tile(training.levels[0], (len(new), 1))
    left = training.pixels * np.bincount(classes, kept) / np.bincount(classes)
    pixels[places[places >= 0]] = left[places >= 0]
    levels[places[places >= 0]] = training.levels[places >= 0]
    samples = replace(training.samples, classes=places[classes], patches=np.full_like(classes, -1))
    return replace(training, samples=samples[kept], patches=(), pixels=pixels, levels=levels)


def _joined(old: TrainingSet, new: TrainingSet) -> TrainingSet:
    added = replace(new.samples, patches=np.full_like(new.samples.patches, -1))
    return replace(
        new,
        samples=Samples.joined([old.samples, added], per_class=samples_per_class(len(new.pixels))),
        patches=(),
        pixels=old.pixels + new.pixels,
        levels=np.where(old.pixels[:, None] > 0, old.levels, new.levels),
        exhaustive=old.exhaustive,
    )
