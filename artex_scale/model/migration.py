"""Bringing the contents of an older model file up to the present format."""

from dataclasses import replace

import numpy as np

from artex_scale.artmap.metric import class_moments
from artex_scale.feature.base import Role, columns_of
from artex_scale.feature.presets import sampled_features
from artex_scale.model.artex import ArtexModel
from artex_scale.model.classifier import Committee, texture_limits
from artex_scale.model.schema import Arrays
from artex_scale.scores.tables import Json

_TAIL = 1e-12  # so slight that only pixels far from every category change


def from_format_1(model: Json, arrays: Arrays) -> Json:
    """The header of format 2 for one of format 1. What it needs is added to `arrays`."""
    model = dict(model)
    if model["kind"] == "caelli":
        equilibrium = model["equilibrium"]
        return model | {"equilibrium": equilibrium | {"network": equilibrium["features"]}}

    is_default = model["settings"]["preset"] == "default"
    classifier, evidence = model["classifier"], model.pop("evidence")
    arrays["unknown_files"] = np.full_like(arrays[evidence["samples"]["numbers"]], -1)
    arrays["unknown_ids"] = arrays["unknown_files"].astype(np.int64)
    arrays["unknown_signatures"] = np.empty((len(evidence["scenes"]), 0), np.float32)
    if is_default and not model["settings"]["invariant"]:
        _make_room_for_invariants(model, arrays)
    training = evidence | {
        "radiometry": model["adaptation"],
        "background": "mean" if is_default else None,
        "samples": evidence["samples"] | {"files": "unknown_files", "ids": "unknown_ids"},
        "signatures": "unknown_signatures",
        "label_files": [],
    }
    return model | {
        "classifier": {"members": [{"classifier": classifier}]},
        "confusion": classifier["confusion"],
        "adaptation": None,
        "training": training,
    }


def from_format_2(model: Json, arrays: Arrays) -> Json:
    """The header of format 3, in which the training set holds nothing that a map needs."""
    model = model | {"first_format": 2}
    if model["kind"] == "caelli":
        return model
    training = model["training"]
    if adaptation := model["adaptation"]:  # until `mended` has worked the means out
        model["adaptation"] = adaptation | {"means": adaptation["levels"]}
    return model | {
        "radiometry": training["radiometry"] | {"background": training["background"]},
        "pixels": arrays[training["pixels"]].tolist(),
    }


def mended(model: ArtexModel) -> ArtexModel:
    """A default model of format 1 or 2, with what its samples say against three wrong maps.

    Its adaptation erased rivers, land raised its background, and it extrapolated from its layers.
    A model with none of these parts stays as it was, and so keeps its fingerprint.
    """
    assert model.training
    sampled, samples = sampled_features(model.settings, model.radiometry), model.training.samples
    levels, quantiles = (
        samples.features[:, columns_of(sampled.planes, role)]
        for role in (Role.FILLED, Role.BACKGROUND)
    )
    if model.adaptation:
        adaptation = model.adaptation.remembering(levels, quantiles, samples.classes)
        model = replace(model, adaptation=adaptation)
    if model.settings.background and model.radiometry.background == "quantiles":
        brightest = np.zeros(len(model.radiometry.bands))
        groups = samples.scenes * len(model.legend) + samples.classes
        brightest[list(model.radiometry.used)] = class_moments(levels, groups)[0].max(axis=0)
        model = replace(model, radiometry=model.radiometry.under(brightest))
    layers = columns_of(model.features.planes, Role.LAYER)
    if layers and model.classifier.limits is not None:
        limits, seen = model.classifier.limits.copy(), samples.seen_by(model.features, sampled)
        limits[:, layers] = np.quantile(seen.features[:, layers], [0, 1], axis=0)
        model = replace(model, classifier=replace(model.classifier, limits=limits))
    return model


def with_extrapolation(model: ArtexModel) -> ArtexModel:
    """A default model of format 1, mended for what lies far outside its training data.

    As it was stored, it gives a lake darker than any that it has seen to its broadest class.
    """
    assert model.training
    (member,), sampled = (
        model.classifier.members,
        sampled_features(model.settings, model.radiometry),
    )
    samples = model.training.samples.seen_by(model.features, sampled)
    member = replace(member, classifier=replace(member.classifier, tail=_TAIL))
    limits = texture_limits(samples.features, model.features.planes)
    if detail := model.detail:
        detail = replace(detail, classifier=replace(detail.classifier, tail=_TAIL))
    return replace(model, classifier=Committee((member,), limits), detail=detail)


def _make_room_for_invariants(model: Json, arrays: Arrays) -> None:
    """Three invariant planes now follow the four oriented ones of each scale. They get weight 0."""
    n_scales, n_layers = len(model["settings"]["scales"]), len(model["expects"]["layers"])
    for metric in model["classifier"]["metric"], model["novelty"]["summary"]:
        for name in metric.values():
            ends = arrays[name].shape[-1] - n_layers - 4 * np.arange(n_scales)
            arrays[name] = np.insert(arrays[name], np.repeat(ends, 3), 0, axis=-1)
