"""Which attribute of a vector file holds the class, and what its values mean."""

import re
from collections.abc import Mapping, Sequence
from datetime import date
from itertools import permutations
from typing import NamedTuple

from artex_scale.core.errors import ArtexError
from artex_scale.labels.classes import MAX_CODE, MISSING, LabelClass, tidy
from artex_scale.labels.colours import parse_colour, rgb_columns, styled_colours
from artex_scale.labels.label_dates import date_fields
from artex_scale.read.formats.shapes import FOLDER

#: A field's values, with `None` for the empty ones.
Column = Sequence[object]
Codes = Sequence[int | str | None]

_COLOUR_FIELDS = ("colour", "color", "fill", "marker-color", "rgb")
_ROW_NUMBERS = re.compile(
    r"(id|fid|ogc_fid|gml_id|object_?id|oid|gid|uuid|globalid|(system:)?index)(_\d+)?"
    r"|unnamed: 0|no?r?\.?|#|(point|plot|site|sample)[ _]?(id|no)"
)
# What KML, ArcGIS, geojson.io and survey apps add to every feature.
_BOOKKEEPING = re.compile(
    r"descriptio(n)?|timestamp|begin|end|altitudemode|tessellate|extrude|visibility|draworder|icon"
    r"|snippet|styleurl|shape_(area|leng(th)?)|(stroke|fill|marker)(-.*)?|red|green|blue|count"
    r"|_(id|uuid|index|status|notes|tags|_version__|(submi|valid).*)|.*[-_:](altitude|precision)"
)
_NAME_OR_CODE = re.compile(r"class|label|name|code|value|id$", re.IGNORECASE)
_CLASS_WORD = re.compile(r"class|label|name|code|value|cover|^m?c_id$", re.IGNORECASE)
_UNTITLED = re.compile("untitled|pol[iíy]gon")  # in most of Google Earth's languages
_REMARKS = re.compile(r"(remark|note|comment)s?", re.IGNORECASE)
_CLASS_FIELDS = ("class", "classname")  # the second is ArcGIS's
_WHOLE_NUMBER = re.compile(r"([-+]?[0-9]{1,18})([.,]0*)?")
_FRACTION = re.compile(r"[-+]?[0-9]*[.,][0-9]+([eE][-+]?[0-9]+)?")
_GEOPOINT = re.compile(r"(-?[\d.]+ ){3}[\d.]+")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].*)?")


class NoClassFieldError(ArtexError):
    """No field of a file could hold a class."""


class ClassFields(NamedTuple):
    """The fields that hold a class's name, its code and its colour, as far as there are any."""

    name: str | None
    code: str | None = None
    colour: str | None = None


def class_fields(columns: Mapping[str, Column], field: str | None, source: str) -> ClassFields:
    """Where a file keeps its classes. A class field that is still empty is one for names."""
    usable, chosen, partner = _choose(columns, field, source)
    is_text = any(isinstance(v, str | date) for v in (usable if partner else columns)[chosen])
    name, code = (chosen, partner) if is_text or chosen not in usable else (partner, chosen)
    return ClassFields(name, code, _colour_field(columns))


def _choose(
    columns: Mapping[str, Column], field: str | None, source: str
) -> tuple[dict[str, Codes], str, str | None]:
    """The fields that can be read as classes, the one that is, and any with its codes or names."""
    usable = {name: values for name in columns if (values := _as_classes(columns[name]))}
    chosen = _named(field, columns, source) if field else _only_candidate(usable, columns, source)
    others = filter(_NAME_OR_CODE.search, _candidates(usable) if chosen in usable else ())
    twins = [name for name in others if _are_twins(chosen, name, usable)]
    if len(twins) > 1:  # ArcGIS Pro has a Classcode too, but its maps hold the Classvalue
        twins = [name for name in twins if name.lower() == "classvalue"]
    return usable, chosen, next(iter(twins), None)


def _colour_field(columns: Mapping[str, Column]) -> str | None:
    return next((name for name in columns if name.lower() in _COLOUR_FIELDS), None)


def classes_of_features(
    columns: Mapping[str, Column], field: str | None, source: str, file: str = ""
) -> list[LabelClass | None]:
    """Each feature's class, with its code, name and colour as far as fields or a style tell."""
    usable, chosen, partner = _choose(columns, field, source)
    if chosen not in usable:
        if any(value is not None and tidy(str(value)) for value in columns[chosen]):
            fault = "holds fractions or lists: fill it with class names or whole numbers"
        else:
            fault = "is empty: fill in the classes first, with `artex label` or in a GIS"
        raise ArtexError(f"The field '{chosen}' of {source} {fault}.")
    values = usable[chosen]
    if garbled := next((value for value in values if "\ufffd" in str(value)), None):
        raise ArtexError(
            f"{source} has the class {garbled!r}, which is not UTF-8: save it as UTF-8, or for a "
            "shapefile name its encoding (such as 1252) in a .cpg file beside it."
        )
    colour_field = _colour_field(columns)
    colours = columns[colour_field] if colour_field else rgb_columns(columns)
    colours = colours or (file and styled_colours(file, columns)) or [None] * len(values)

    rows = list(zip(values, usable[partner or chosen], map(str, colours), strict=True))
    classes = {row: _class_of(*row) for row in set(rows)}
    return [classes[row] for row in rows]


def _class_of(value: int | str | None, partner: int | str | None, colour: str) -> LabelClass | None:
    code = next((each for each in (value, partner) if isinstance(each, int)), None)
    name = next((each for each in (value, partner) if isinstance(each, str)), None)
    missing = value is None or (code is not None and code < 0)
    return None if missing else LabelClass(code, name, parse_colour(colour))


def _as_classes(column: Column) -> Codes | None:
    """A field as codes or as names, or `None` if it can be neither."""
    if any(isinstance(value, float) and not value.is_integer() for value in column):
        return None
    if any(isinstance(value, list | dict) for value in column):
        return None
    texts = [None if value is None else tidy(str(value)) or None for value in column]
    if not any(texts):
        return None
    filled = [text for text in texts if text and text.lower() not in MISSING]
    numbers = {text: _WHOLE_NUMBER.fullmatch(text) for text in filled}
    if filled and all(numbers.values()):
        return [int(number[1]) if (number := numbers.get(text or "")) else None for text in texts]
    return texts


def _is_measurement(values: Column) -> bool:
    """Whether text, as all of a table is, holds only fractions, dates or places."""
    texts = {value for value in values if isinstance(value, str) and value.lower() not in MISSING}
    forms = (_FRACTION, _WHOLE_NUMBER, _ISO_DATE, _GEOPOINT)
    return bool(texts) and all(any(form.fullmatch(text) for form in forms) for text in texts)


def _named(field: str, columns: Mapping[str, Column], source: str) -> str:
    alike = (name for name in columns if tidy(name).casefold() == tidy(field).casefold())
    if name := (field if field in columns else next(alike, None)):
        return name
    raise ArtexError(
        f"{source} has no field '{field}': give --field one of {', '.join(columns) or 'none'}."
    )


def _candidates(usable: Mapping[str, Column]) -> dict[str, Column]:
    """The fields that could hold a class, without those that only number, date or style rows."""

    def is_bookkeeping(name: str, values: Column) -> bool:
        numbers_rows = _ROW_NUMBERS.fullmatch(name) and len(set(values)) == len(values)
        return bool(numbers_rows or _BOOKKEEPING.fullmatch(name) or name in _COLOUR_FIELDS)

    dates = date_fields(usable).values()
    return {
        name: values
        for name, values in usable.items()
        if not (name in dates or is_bookkeeping(name.lower(), values) or _is_measurement(values))
    }


def _only_candidate(
    usable: Mapping[str, Column], columns: Mapping[str, Column], source: str
) -> str:
    for usual in _CLASS_FIELDS:
        if name := next((name for name in columns if name.strip().lower() == usual), None):
            return name
    names = list(_candidates(usable))
    names = [name for name in names if not _REMARKS.fullmatch(name)] or names
    if FOLDER in names and len(names) > 1:
        names = _folder_or_other(names, usable)
    if len(names) == 1:
        return names[0]
    for name, other in permutations(names, 2) if len(names) == 2 else ():
        if _NAME_OR_CODE.search(other) and _are_twins(name, other, usable):
            return name
    if names:
        raise ArtexError(
            f"{source} has several fields that could hold the class ({', '.join(names)}): "
            "choose one with --field."
        )
    raise NoClassFieldError(
        f"{source} has no field that looks like a class (it has {', '.join(columns) or 'none'}): "
        "add one called 'class', or name one with --field."
    )


def _folder_or_other(names: list[str], usable: Mapping[str, Column]) -> list[str]:
    """KML's folders are the classes if its shapes are untitled, or named after them."""
    others = [name for name in names if name != FOLDER]
    rows = list(zip(usable[FOLDER], usable[others[0]], strict=True))
    texts = [(str(folder).casefold(), str(name or "").casefold()) for folder, name in rows]
    words = [(folder, re.sub(r"(?<=\D)\W*\d+$", "", name)) for folder, name in texts]
    idle = sum(word in (folder, "") or bool(_UNTITLED.search(word)) for folder, word in words)
    if others == ["Name"] and (len({word for _, word in words}) == 1 or 2 * idle >= len(rows)):
        return [FOLDER]
    is_class = len(set(rows)) < len(rows) or len(rows) == len(set(usable[FOLDER]))
    return others if is_class or others != ["Name"] else names


def _are_twins(first: str, second: str, usable: Mapping[str, Column]) -> bool:
    """Whether one field holds the codes and the other the names of the very same classes."""
    pairs = [
        (one.casefold(), other) if isinstance(one, str) else (other, one)
        for one, other in zip(usable[first], usable[second], strict=True)
        if (one, other) != (None, None)
    ]
    if not all(isinstance(name, str) and isinstance(code, int) for name, code in pairs):
        return False
    distinct = {(str(name).casefold(), code) for name, code in pairs}
    names, codes = {name for name, _ in distinct}, {code for _, code in distinct}
    # With one feature for each class any two fields agree, so their names must show it.
    shown = len(distinct) < len(pairs) or all(map(_CLASS_WORD.search, (first, second)))
    one_to_one = shown and len(names) == len(codes) == len(distinct)
    return one_to_one and all(isinstance(code, int) and 0 <= code <= MAX_CODE for code in codes)
