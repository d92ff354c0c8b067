"""From class probabilities to the rasters that users get, for any classifier.

Confidence says little of how wrong a map of another scene is, because adaptation and diffusion
leave a map sure of itself almost everywhere. What tells is how much they had to overrule. A pixel's
*doubt* is the mean of two shares that go against its class: of the classifier's own votes, and of
the evidence that diffusion started from, softened so that a narrow margin shows. A scene's
*distrust* is its mean doubt, on the scale that makes it equal to the error on held-out labels.
"""

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.jit import f32, fast_exp, fast_log, kernel
from artex_scale.core.legend import Legend
from artex_scale.core.stage import MapOutputs, Output, Planes
from artex_scale.model.novelty import Novelty
from artex_scale.vision.resampling import Enlargement

BYTE = np.dtype(np.uint8)
NODATA = 255
FULL = 250  # the byte that stands for a probability of 1

_UNKNOWN_COLOUR = (128, 128, 128)

_OF_VOTES, _OF_EVIDENCE = 2.0, 0.25  # the powers to which they are raised

CONFIDENCE = Output("confidence", ("confidence",), BYTE, NODATA, 1 / FULL)


def with_unknown(legend: Legend) -> Legend:
    """The legend with one more class at its end, for unfamiliar pixels."""
    name = "unknown" if "unknown" not in map(str.casefold, legend.names) else "unfamiliar"
    return Legend(
        (*legend.codes, legend.codes[-1] + 1),
        (*legend.names, name),
        (*legend.colours, _UNKNOWN_COLOUR),
    )


def class_outputs(legend: Legend, wanted: MapOutputs) -> tuple[Output, ...]:
    shown = with_unknown(legend) if wanted.unknown else legend
    outputs = [Output("classes", ("class",), shown.dtype, shown.nodata, legend=shown)]
    if wanted.confidence:
        outputs.append(CONFIDENCE)
    if wanted.probabilities:
        outputs.append(Output("probabilities", legend.names, BYTE, NODATA, 1 / FULL))
    if wanted.novelty:
        outputs.append(Output("novelty", ("novelty",), BYTE, NODATA, Novelty.scale))
    return tuple(outputs)


def finish(
    belief: Enlargement,
    valid: NDArray[np.bool_],
    legend: Legend,
    wanted: MapOutputs,
    *,
    sharpness: float = 1.0,
) -> dict[str, NDArray]:
    """The class map, with confidence and probabilities if they are wanted.

    The `belief` in each class need only be positive; it may be overwritten.
    """
    shown = with_unknown(legend) if wanted.unknown else legend
    classes = belief.greatest(np.array(legend.codes, shown.dtype))
    if not valid.all():
        np.copyto(classes, shown.nodata, where=~valid)
    results = {"classes": classes[None]}
    if not (wanted.confidence or wanted.probabilities):
        return results
    probabilities = calibrate(belief.pixels(), sharpness)
    if wanted.confidence:
        results["confidence"] = to_bytes(probabilities.max(axis=0, keepdims=True), FULL, valid)
    if wanted.probabilities:
        results["probabilities"] = to_bytes(probabilities, FULL, valid)
    return results


def add_novelty(
    results: dict[str, NDArray],
    novelty: Planes,
    limit: float,
    valid: NDArray[np.bool_],
    legend: Legend,
    wanted: MapOutputs,
) -> None:
    """Count the unfamiliar pixels in `results` and, as wanted, add their class and the raster."""
    unfamiliar = (novelty > limit) & valid
    results["unfamiliar_share"] = np.array([np.count_nonzero(each) for each in (unfamiliar, valid)])
    if wanted.novelty:
        results["novelty"] = to_bytes(novelty, 1 / Novelty.scale, valid)
    if wanted.unknown:
        results["classes"][unfamiliar] = legend.codes[-1] + 1


def calibrate(probabilities: NDArray, sharpness: float) -> NDArray:
    """Raise `(K, ...)` values to a power and make them sum to 1, in place. No order changes."""
    _calibrate(
        probabilities.reshape(len(probabilities), probabilities[0].size), np.float32(sharpness)
    )
    return probabilities


def to_bytes(planes: Planes, per_unit: float, valid: NDArray[np.bool_]) -> NDArray[np.uint8]:
    out = np.empty(planes.shape, np.uint8)
    for plane, result in zip(planes, out, strict=True):
        _quantise(plane.reshape(-1), np.float32(per_unit), valid.reshape(-1), result.reshape(-1))
    return out


@kernel
def _calibrate(values: NDArray, sharpness: np.float32) -> None:
    total = np.zeros(values.shape[1], np.float32)
    for k in range(len(values)):
        line = values[k]
        for i in range(total.size):
            line[i] = fast_exp(sharpness * fast_log(max(line[i], f32(1e-30))))
            total[i] += line[i]
    for k in range(len(values)):
        line = values[k]
        for i in range(total.size):
            line[i] /= total[i]


@kernel
def _quantise(values: NDArray, per_unit: np.float32, valid: NDArray, out: NDArray) -> None:
    for i in range(out.size):
        steps = min(max(values[i] * per_unit + f32(0.5), f32(0)), f32(NODATA - 1))
        out[i] = np.int32(steps) if valid[i] else NODATA


def doubt(votes: NDArray, evidence: NDArray, mapped: NDArray) -> NDArray[np.float32]:
    """For `(K, ...)` votes and evidence, how much speaks against the `mapped` class indices."""
    shares = calibrate(np.array(votes, order="C"), _OF_VOTES)
    shares += calibrate(np.array(evidence, order="C"), _OF_EVIDENCE)
    return 1 - np.take_along_axis(shares, mapped[None], axis=0)[0] / np.float32(2)
