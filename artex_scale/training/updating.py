"""Adding new labels to what a model has learned from. Where they overlap, the newer label wins."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.errors import ArtexError
from artex_scale.core.legend import Legend
from artex_scale.labels import Labels
from artex_scale.model.training_set import Patch, Samples, TrainingSet
from artex_scale.scene import Scene
from artex_scale.training.counting import SIDE
from artex_scale.training.sampling import PATCH_VALUES, Sampler, samples_per_class


def merge(
    old: TrainingSet, old_legend: Legend, new: TrainingSet, sampler: Sampler
) -> tuple[TrainingSet, Legend]:
    """An old training set and the sampler's new one together, and their legend.

    That lacks any class whose labels have all been replaced.
    """
    legend, n_classes = sampler.labels[0].legend, len(new.pixels)
    indices = np.array([legend.codes.index(code) for code in old_legend.codes], np.int32)
    kept = np.ones(len(old.samples), bool)
    for scene, place, own in zip(sampler.scenes, sampler.places, sampler.labels, strict=True):
        members = np.flatnonzero(old.samples.scenes == place)
        kept[members[_is_labelled(old.samples[members], scene, own)]] = False

    classes = old.samples.classes
    remaining = np.rint(old.pixels * np.bincount(classes, kept) / np.bincount(classes)).astype(int)
    pixels, sums = new.pixels.copy(), new.levels * new.pixels[:, None]
    pixels[indices] += remaining
    sums[indices] += old.levels * remaining[:, None]

    patches, (old_places, new_places) = _in_turns(old.patches, new.patches)
    earlier = replace(
        old.samples, classes=indices[classes], patches=old_places[old.samples.patches]
    )
    later = replace(new.samples, patches=new_places[new.samples.patches])
    samples = Samples.joined([earlier[kept], later], per_class=samples_per_class(n_classes))

    left, renumbered = np.unique(samples.classes, return_inverse=True)
    if len(left) < 2:
        raise ArtexError(
            f"The new labels leave only the class {legend.names[left[0]]!r}: "
            "label at least one other."
        )
    pixels = np.maximum(pixels, 1)
    merged = replace(
        new,
        samples=replace(samples, classes=renumbered.astype(np.int32)),
        patches=patches,
        pixels=pixels[left],
        levels=(sums / pixels[:, None])[left],
        exhaustive=new.exhaustive if not kept.any() else old.exhaustive and new.exhaustive,
    )
    entries = list(zip(legend.codes, legend.names, legend.colours, strict=True))
    return merged, Legend(*zip(*(entries[index] for index in left), strict=True))


def _is_labelled(samples: Samples, scene: Scene, labels: Labels) -> NDArray[np.bool_]:
    """Which of a scene's samples lie under any of its new labels."""
    found, rows, columns = np.zeros(len(samples), bool), samples.rows, samples.columns
    for cell in labels.cells(scene.grid, SIDE) if len(samples) else ():
        top, left, bottom, right = cell = cell.intersection(scene.area)
        inside = (top <= rows) & (rows < bottom) & (left <= columns) & (columns < right)
        if inside.any():
            classes = labels.read(scene.grid, cell).classes
            found[inside] = classes[rows[inside] - top, columns[inside] - left] >= 0
    return found


def _in_turns(*sides: Sequence[Patch]) -> tuple[tuple[Patch, ...], list[NDArray[np.int32]]]:
    """Patches from each side in turn, so that neither crowds the other out, and their new numbers.

    Each side's numbers end with -1, which is what the number -1 of a sample with no patch picks.
    """
    places = [np.full(len(side) + 1, -1, np.int32) for side in sides]
    patches: list[Patch] = []
    budget = 2 * PATCH_VALUES
    for index, side in sorted((i, s) for s, each in enumerate(sides) for i in range(len(each))):
        if (budget := budget - sides[side][index].features.size) >= 0:
            places[side][index] = len(patches)
            patches.append(sides[side][index])
    return tuple(patches), places
