"""Scores and calibration from held-out probabilities."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.legend import Legend
from artex_scale.model.outputs import calibrate
from artex_scale.model.training_set import TrainingSet, rank_in_class
from artex_scale.scores.accuracy import Confusion, Reliability
from artex_scale.scores.tables import Json
from artex_scale.training.folds import HeldOut

_SHARPNESSES = np.geomspace(1 / 16, 4, 25)
_LISTED, _ERRORS_OF_A_KIND, _ERRORS = 100, 40, 2000


def fit_sharpness(
    held_out: HeldOut,
    weights: NDArray,
    probabilities: NDArray,
    usual: float = 1.0,
    polygons: float = 0.5,
) -> float:
    """The power of the held-out probabilities that has the best Brier score.

    Polygons are no fair sample of the map, so the `usual` power counts for so many `polygons`.
    """
    truth = held_out.samples.classes, np.arange(len(weights))
    reluctance = 0 if held_out.exhaustive else polygons / held_out.n_units

    def score(sharpness: float) -> float:
        errors = calibrate(probabilities.T.copy(), sharpness)
        errors[truth] -= 1
        return weights @ np.square(errors).sum(axis=0) + reluctance * np.log(sharpness / usual) ** 2

    return float(min(_SHARPNESSES, key=score))


def assess(
    training: TrainingSet,
    held_out: HeldOut,
    weights: NDArray,
    probabilities: NDArray,
    sharpness: float,
    legend: Legend,
    by_prior: bool = False,
) -> Json:
    """The accuracy, the confusion matrix, the reliability, and the labels disputed most."""
    labelled, mapped = held_out.samples.classes, probabilities.argmax(axis=1)
    confidence = calibrate(probabilities.T.copy(), sharpness).max(axis=0)
    counted = (training.pixels / np.maximum(np.bincount(labelled, None, len(legend)), 1))[labelled]
    reliability = Reliability.of(confidence, labelled == mapped, counted)
    disputes = _disputes(training, held_out, probabilities, legend)
    return {
        "held_out": held_out.kind,
        "accuracy": round(float(weights @ (labelled == mapped)), 4),
        "weighed": "prior" if by_prior else "area" if training.exhaustive else "equal",
        "covers_boundaries": training.exhaustive,
        "confusion": Confusion.of(labelled, mapped, len(legend)).counts.tolist(),
        "reliability": reliability.sums.round(3).tolist(),
        "polygons": sorted(disputes, key=lambda each: -each["disagreement"])[:_LISTED],
        "errors": _errors(held_out, mapped, legend),
    }


def _errors(held_out: HeldOut, mapped: NDArray, legend: Legend) -> list[list[int]]:
    """Some of each kind of error, as scene number, row, column, labelled code and mapped code."""
    samples = held_out.samples
    wrong = np.flatnonzero(mapped != samples.classes)
    ranks = rank_in_class(samples.classes[wrong] * len(legend) + mapped[wrong])
    count = min((ranks < _ERRORS_OF_A_KIND).sum(), _ERRORS)
    codes = np.take(legend.codes, [samples.classes, mapped])
    table = np.column_stack([samples.scenes, samples.rows, samples.columns, *codes])
    return table[wrong[np.argsort(ranks, kind="stable")[:count]]].tolist()


def _disputes(
    training: TrainingSet, held_out: HeldOut, probabilities: NDArray, legend: Legend
) -> Iterator[Json]:
    """The least believed come first, which settles the order of those that are wrong all over."""
    samples, mapped = held_out.samples, probabilities.argmax(axis=1)
    belief = probabilities[np.arange(len(mapped)), samples.classes]
    # A polygon is disputed by itself, though it may be held out with its neighbours.
    keys = np.column_stack([held_out.units, samples.scenes, samples.classes, samples.numbers])
    groups = np.unique(keys, axis=0, return_inverse=True)[1]
    order = np.argsort(groups, kind="stable")
    polygons = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    for members in sorted(polygons, key=lambda members: belief[members].mean()):
        wrong = members[mapped[members] != samples.classes[members]]
        if wrong.size:
            first = wrong[0]
            file, number = int(samples.files[first]), int(samples.numbers[first])
            yield {
                "scene": training.scenes[samples.scenes[first]],
                "scene_number": int(samples.scenes[first]),  # since two may have one name
                "file": training.label_files[file] if file >= 0 else None,
                "number": number if number >= 0 else None,
                "id": int(samples.ids[first]) if samples.ids[first] >= 0 else None,
                "row": int(samples.rows[first]),
                "column": int(samples.columns[first]),
                "code": legend.codes[samples.classes[first]],
                "mapped_as": legend.codes[np.bincount(mapped[wrong]).argmax()],
                "disagreement": round(wrong.size / members.size, 4),
                "pixels": members.size,
            }
