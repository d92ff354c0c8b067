"""A model's facts and held-out scores, as reports and notebooks tell them."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from artex_scale.scores import Confusion, Reliability
from artex_scale.scores.tables import describe_scores

if TYPE_CHECKING:
    from artex_scale.model import Model


def held_out_scores(model: "Model") -> dict[str, Any] | None:
    if not model.assessment:
        return None
    confusion = Confusion(np.array(model.assessment["confusion"]))
    reliability = Reliability(np.array(model.assessment["reliability"]))
    return describe_scores(confusion, model.legend, reliability)


def basis_of_scores(model: "Model") -> str:
    if not model.assessment:
        return "There were too few labels to hold any out, so the model has no scores."
    return (
        f"Scores are from held-out {model.assessment['held_out']}: each was mapped by a model that "
        "had never seen it."
    )


def facts_of(model: "Model") -> list[tuple[str, str]]:
    """What `describe` tells in a few words each."""
    return list(_flattened(model.describe()))


def _flattened(facts: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in facts.items():
        values = value if isinstance(value, list | tuple) else [value]
        if isinstance(value, Mapping):
            yield from _flattened(value) if key != "assessment" else ()
        elif values and all(isinstance(each, str | int | float) for each in values):
            yield key.replace("_", " ").capitalize(), ", ".join(map(_in_words, values))


def _in_words(value: str | float) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
