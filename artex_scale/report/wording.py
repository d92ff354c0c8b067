"""How scores are named and written, the same in the terminal, in reports and in notebooks."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # the command line loads this module, and must start without NumPy
    from artex_scale.scores.tables import Json

UNDEFINED = "–"


def percent(fraction: float | None) -> str:
    if fraction is None:
        return UNDEFINED
    nearly_all_or_none = 0 < min(fraction, 1 - fraction) < 0.001  # which must not round to that
    return f"{fraction:.2%}" if nearly_all_or_none else f"{fraction:.1%}"


def score(value: float | None) -> str:
    return UNDEFINED if value is None else f"{value:.3f}"


def area(value: float | None) -> str:
    if value is None:
        return UNDEFINED
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def count(number: float) -> str:
    return f"{round(number):,}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def class_name(name: str) -> str:
    """A class that has only a code must not be read as one more figure."""
    return f"class {name}" if name.isdecimal() else name


class Headline(NamedTuple):
    name: str
    value: str
    meaning: str


_HEADLINES = (
    ("error", "Error", percent, "labelled pixels mapped wrongly"),
    ("balanced_error", "Balanced error", percent, "with every class weighed alike"),
    ("boundary_error", "Boundary error", percent, "within 5 px of another class"),
    ("mean_iou", "Mean IoU", score, "overlap of map and labels"),
    ("kappa", "Kappa", score, "agreement beyond chance"),
    ("calibration_error", "Calibration error", score, "gap from confidence to accuracy"),
)


def headlines(scores: "Json") -> list[Headline]:
    """The overall scores that are defined."""
    return [
        Headline(name, form(scores[key]), meaning)
        for key, name, form, meaning in _HEADLINES
        if scores.get(key) is not None
    ]


_CAVEATS = {
    "labelled_on_nodata": "Labelled pixels on nodata, which are left out: {:,}.",
    "left_empty": "Points or polygons with an empty class, which are left out: {:,}.",
    "labelled_on_overlap": "Labelled pixels on ground that is scored twice, as maps overlap: {:,}.",
}


def caveats(scores: "Json") -> list[str]:
    """What an evaluation left out or counted twice, and what its figures are of."""
    notes = [note.format(scores[key]) for key, note in _CAVEATS.items() if scores.get(key)]
    if estimates := scores.get("area_estimates"):
        if overlap := estimates["overlap_area"]:
            shared = f"{area(overlap)} {estimates['unit']}"
            notes.append(f"In the areas, the {shared} of overlap count once, for the first map.")
        notes.append("These scores count every point alike. The estimates weigh them by area.")
    return notes


def interval(figures: "Json", key: str, form: Callable[[float | None], str]) -> str:
    """An estimate with the ends of its 95% interval."""
    value, low, high = (form(figures[key + end]) for end in ("", "_low", "_high"))
    return UNDEFINED if figures[key] is None else f"{value} ({low} to {high})"


def held_out_score(assessment: "Json | None") -> str:
    """What training found of its own accuracy, in a sentence."""
    if assessment is None:
        return "There is no score: holding out needs two or more polygons of a class."
    weighing = {"area": "by their areas", "prior": "by their priors", "equal": "equally"}
    return (
        f"Accuracy on held-out {assessment['held_out']}: {percent(assessment['accuracy'])}, "
        f"with classes weighed {weighing[assessment['weighed']]}."
    )


def several(names: Sequence[str], plural: str) -> str:
    """The one name, or how many there are."""
    return names[0] if len(names) == 1 else f"{len(names):,} {plural}"
