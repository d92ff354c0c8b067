"""A model's facts and held-out scores, as reports and notebooks tell them."""

from typing import TYPE_CHECKING, Any

import numpy as np

from artex_scale.scores import Confusion, Reliability
from artex_scale.scores.tables import describe_scores

if TYPE_CHECKING:
    from artex_scale.model import Model

_MOST_LISTED = 8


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
    """What the model expects, what `describe` tells, and its settings, in a few words each."""
    expects, described = model.expects, model.describe()
    size = expects.pixel_size and f"{expects.pixel_size:.3g} m"
    facts: dict[str, object] = {
        "bands": expects.bands,
        "layers": expects.layers,
        "units": expects.units,
    }
    facts |= {"pixel size": size} | described
    facts |= {
        key: value for key, value in described.get("settings", {}).items() if key not in facts
    }
    return [
        (key.replace("_", " ").capitalize(), text)
        for key, value in facts.items()
        if (text := _in_words(value))
    ]


def _in_words(value: object) -> str:
    if isinstance(value, list | tuple):
        listed = ", ".join(map(_in_words, value[:_MOST_LISTED]))
        return listed if len(value) <= _MOST_LISTED else f"{listed}, … ({len(value):,} in all)"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4g}"
    return str(value) if isinstance(value, str | int) else ""
