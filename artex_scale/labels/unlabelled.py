"""Which codes, colours and names mean "no label"."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from artex_scale.core.errors import ArtexError
from artex_scale.core.legend import Legend
from artex_scale.labels.base import LabelFile
from artex_scale.labels.classes import MISSING, LabelClass, classes_of, find
from artex_scale.labels.colours import parse_colour

log = logging.getLogger(__name__)

#: What means "no label": codes, colours such as `#ffffff` or class names, in a list or with commas
#: between. `"none"` makes every code a class, and `None` goes by the file.
Unlabelled: TypeAlias = float | str | Sequence[float | str] | None

FILL_CODES = (99, 127, 254, 255, 999, 9999, 32767)
_FILL_NAMES = (
    MISSING
    | {"nodata", "no data", "no_data", "ignore", "void"}
    | {"unlabelled", "unlabeled", "no label", "unclassified"}
)


@dataclass(frozen=True)
class NoLabel:
    """The values and the names that the user gave as `--unlabelled`."""

    values: frozenset[float] = frozenset()
    names: frozenset[str] = frozenset()

    @classmethod
    def of(cls, unlabelled: Unlabelled) -> "NoLabel | None":
        if unlabelled is None:
            return None
        items = unlabelled if isinstance(unlabelled, list | tuple) else str(unlabelled).split(",")
        values, names = set(), set()
        for item in (str(item).strip() for item in items):
            colour = parse_colour(item) if item.startswith("#") else None
            entry = LabelClass.of_colour(colour) if colour else LabelClass(name=item)
            try:
                values.add(float(item if entry.code is None else entry.code))
            except ValueError:
                names.add(entry.key or "none")
        return cls(frozenset(values), frozenset(names - {"none"}))

    def __contains__(self, entry: LabelClass) -> bool:
        return entry.code in self.values or entry.key in self.names


def is_fill_name(entry: LabelClass) -> bool:
    return entry.key in _FILL_NAMES


def without_unlabelled(
    files: Sequence[LabelFile], given: NoLabel | None, known: Legend | None
) -> list[LabelFile]:
    """The files without those classes that only stand for "no label". Asks, if in doubt."""
    classes = {entry for file in files for entry in file.classes}
    if given is not None and (unused := given.names - {entry.key for entry in classes}):
        raise ArtexError(
            f"{files[0].source} has no class {min(unused)!r}: give --unlabelled a code, a colour "
            "or a class name that it has, or none."
        )
    blank = {entry for entry in classes if given and entry in given}
    if given != NoLabel():
        earlier = classes_of(known) if known else []
        blank |= {
            entry for entry in classes if is_fill_name(entry) and find(entry, earlier) is None
        }
    if given is None:
        blank |= _unexplained(files, blank, known)
    return [file.without(blank) for file in files]


def _unexplained(
    files: Sequence[LabelFile], blank: set[LabelClass], known: Legend | None
) -> set[LabelClass]:
    """Of the codes that masks use for "no label" without saying so, those that surely mean it."""
    classes = {entry for file in files for entry in file.classes} - blank
    kinds = {entry.key if entry.code is None else entry.code for entry in classes}
    *lower, highest = sorted({0, *(kind for kind in kinds if isinstance(kind, int))})
    stands_out = highest in FILL_CODES and highest > 2 * max(lower, default=0) and len(kinds) > 2

    def holders(code: int) -> list[LabelFile]:
        return [file for file in files if any(entry.code == code for entry in file.classes)]

    suspects = [
        code
        for code in ((0, highest) if stands_out else (0,))
        if code in kinds and all(file.leaves_unexplained(code) for file in holders(code))
    ]
    if not suspects or (known is None and len(kinds) == 2):  # without 0, a mask has one class
        return set()
    source = holders(suspects[0])[0].source
    if known is not None:
        foreign = [code for code in suspects if code not in known.codes]
        others = (entry for entry in classes if entry.code not in foreign)
        # Beside a new class, 0 may be just what surrounds it.
        if suspects == foreign or all(find(e, classes_of(known)) is not None for e in others):
            for code in suspects:
                meaning = "unlabelled, since no" if code in foreign else "a class, since a known"
                log.info("%s: %d is taken as %s class has that code.", source, code, meaning)
            return {entry for entry in classes if entry.code in foreign}
    in_colour = any(entry.is_colour for entry in classes)
    shown = [{0: "0 (black)", 255: "255 (white)"}.get(c, c) if in_colour else c for c in suspects]
    choices = [*suspects, *([",".join(map(str, suspects))] if len(suspects) > 1 else [])]
    raise ArtexError(
        f"{source} does not say whether {' and '.join(map(str, shown))} "
        f"{'are classes' if len(suspects) > 1 else 'is a class'} or no label: pass "
        f"{', '.join(f'--unlabelled {choice}' for choice in choices)} or --unlabelled none."
    )
