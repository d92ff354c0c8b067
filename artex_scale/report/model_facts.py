"""A model's facts and held-out scores, as reports, notebooks and the labelling page tell them."""

from dataclasses import dataclass

import numpy as np

from artex_scale.core.legend import Legend
from artex_scale.scene.expectation import Expectation
from artex_scale.scores.accuracy import Confusion, Reliability
from artex_scale.scores.tables import Json, describe_scores

_MOST_LISTED = 8
_WORTH_A_LOOK = 0.05  # of a polygon's pixels


@dataclass(frozen=True)
class ModelFacts:
    """`described` is what `Model.describe` returns, and `assessment` has the held-out results."""

    legend: Legend
    expects: Expectation
    described: Json
    assessment: Json | None

    @property
    def scores(self) -> Json | None:
        """Training scores as many pixels of each class, so each row is scaled to its true size."""
        if not self.assessment:
            return None
        counts = np.array(self.assessment["confusion"])
        if labelled := self.described.get("labelled_pixels"):
            shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
            counts = np.rint(shares * np.array(labelled)[:, None]).astype(np.int64)
        reliability = Reliability(np.array(self.assessment["reliability"]))
        return describe_scores(Confusion(counts), self.legend, reliability)

    @property
    def basis(self) -> str:
        """What the scores were measured on."""
        if not self.assessment:
            return "There were too few labels to hold any out, so the model has no scores."
        return (
            f"Scores are from held-out {self.assessment['held_out']}: each was mapped by a model "
            "that had never seen it. Each class's sample stands for all its labelled pixels, "
            "on every scene that they fall on."
        )

    @property
    def disputes(self) -> list[Json]:
        """The labels that held-out models dispute, the worst first, once for each of their scenes.

        Each is as in the assessment, with its classes' names and its disputed `share`.
        """
        name_of = dict(zip(self.legend.codes, self.legend.names, strict=True))
        return [
            each
            | {"labelled_as": name_of[each["code"]], "mapped_as": name_of[each["mapped_as"]]}
            | {"share": each["disagreement"]}
            for each in (self.assessment["polygons"] if self.assessment else [])
            if each["disagreement"] >= _WORTH_A_LOOK
        ]

    @property
    def novelty_limit(self) -> float | None:
        return self.described.get("novelty_limit")

    @property
    def rows(self) -> list[tuple[str, str]]:
        """What the model expects, what describes it, and its settings, in a few words each."""
        expects, settings = self.expects, self.described.get("settings", {})
        size = expects.pixel_size and f"{expects.pixel_size:.3g} m"
        facts: Json = {"bands": expects.bands, "layers": expects.layers, "units": expects.units}
        facts |= {"pixel size": size} | self.described
        facts |= {key: value for key, value in settings.items() if key not in facts}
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
