"""How the classes of several label files, and of an earlier model, become one legend."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from artex_scale.core.legend import Colour, Legend, to_hex
from artex_scale.labels.colours import customary_colours

MAX_CLASSES = 250
MAX_CODE = 65_534  # a colour table ends at 65,535, which is left for nodata

#: What spreadsheets, R and ArcGIS write in an empty cell, in small letters.
MISSING = frozenset({"na", "n/a", "#n/a", "nan", "null", "<null>"})


def tidy(name: str) -> str:
    """A name with composed accents and single spaces."""
    return " ".join(unicodedata.normalize("NFC", name).replace("\0", " ").split())


@dataclass(frozen=True)
class LabelClass:
    """A class as a file gives it: by code, by name or by both."""

    code: int | None = None
    name: str | None = None
    colour: Colour | None = None

    @classmethod
    def of_colour(cls, colour: Colour) -> "LabelClass":
        """A class of a picture. A grey has its level for a code, as in a picture of one band."""
        if len(set(colour)) == 1:
            return cls(colour[0], None, colour)
        return cls(None, to_hex(colour), colour)

    @property
    def is_colour(self) -> bool:
        """Whether its colour is all that is known of it."""
        return self.code is None and self.colour is not None and self.name == to_hex(self.colour)

    @property
    def key(self) -> str | None:
        """What two spellings of one name share."""
        return tidy(self.name).casefold() if self.name else None


def classes_of(legend: Legend) -> list[LabelClass]:
    """A legend's classes. One that is named after its code has no name."""
    return [
        LabelClass(code, None if name == str(code) else name, colour)
        for code, name, colour in zip(legend.codes, legend.names, legend.colours, strict=True)
    ]


def merge(classes: Iterable[LabelClass], known: Legend | None = None) -> Legend:
    """One legend for all of `classes`, in which those of `known` stay as they are.

    Names decide where there are any, and codes otherwise. A new class keeps its code if that is
    free. The rest are numbered after the highest code, in the order of their names.
    """
    merged = classes_of(known) if known else []
    # Codes first, so that a name is never numbered before the file that gives its code is seen.
    for new in sorted(dict.fromkeys(classes), key=lambda new: (new.code is None, new.is_colour)):
        position = find(new, merged)
        if position is not None:
            old = merged[position]
            merged[position] = LabelClass(old.code, old.name or new.name, old.colour or new.colour)
        elif any(old.code == new.code for old in merged):
            merged.append(replace(new, code=None))
        else:
            merged.append(new)

    coded = {entry.code: entry for entry in merged if entry.code is not None}
    waiting = sorted((entry for entry in merged if entry.code is None), key=lambda e: e.key or "")
    coded |= enumerate(waiting, start=max(coded, default=0) + 1)
    names = {code: entry.name or str(code) for code, entry in coded.items()}
    colours = {code: entry.colour for code, entry in coded.items() if entry.colour}
    named = {code: entry.name for code, entry in coded.items() if entry.name}
    return Legend.of(names, customary_colours(named, colours))


def find(wanted: LabelClass, classes: Sequence[LabelClass]) -> int | None:
    """The position of the class with the same name, or else with its bare code or colour."""
    if key := wanted.key:
        for position, other in enumerate(classes):
            if (other.key or str(other.code)) == key:
                return position
    if wanted.is_colour:
        return next((i for i, other in enumerate(classes) if other.colour == wanted.colour), None)
    if wanted.code is not None:
        for position, other in enumerate(classes):
            if other.code == wanted.code and not (wanted.name and other.name):
                return position
    return None
