"""The colours of classes. Those in label files are hints: what is unclear is no colour."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from xml.etree import ElementTree

from artex_scale.core.legend import Colour, distinct_colours, from_hex
from artex_scale.storage.files import read_bytes
from artex_scale.storage.side_files import side_file

#: Nobody expects a map on which the land is blue and the water pink.
_CUSTOMARY = {
    "#2b6cb8": ("water", "open water", "sea", "ocean", "lake", "river"),
    "#35c4e8": ("flood", "flooded"),
    "#dccfa8": ("land", "dry", "dry land", "not water"),
    "#2d7846": ("forest", "trees", "woodland"),
    "#a6d070": ("grass", "grassland", "vegetation"),
    "#e8c14a": ("crops", "cropland", "agriculture", "fields"),
    "#cc4b45": ("urban", "town", "built-up", "buildings", "developed"),
    "#a5835f": ("bare", "bare soil", "soil"),
    "#dcebf2": ("ice", "sea ice", "snow"),
}
#: Other blues, greens and reds, which would be taken for those.
_TELLING = ("#242480", "#2448e0", "#7d9be8", "#246b7d", "#8fe8e8", "#24b37d", "#36a124", "#a12424")


def customary_colours(names: Mapping[int, str], given: Mapping[int, Colour]) -> dict[int, Colour]:
    """The given colours, and for other codes their name's customary one, if it has any.

    Other names get colours unlike all of those, which would mislead, or clash with a later class.
    """
    colours = dict(given)
    for code, name in names.items():
        for colour, words in _CUSTOMARY.items():
            if name.casefold() in words and from_hex(colour) not in colours.values():
                colours.setdefault(code, from_hex(colour))
    rest = sorted(names.keys() - colours.keys())
    others = distinct_colours(len(rest), colours.values(), map(from_hex, [*_CUSTOMARY, *_TELLING]))
    return colours | dict(zip(rest, others, strict=True))


def parse_colour(value: object) -> Colour | None:
    """`#rrggbb`, `#rgb` or `r,g,b`, with any opacity ignored."""
    text = str(value).strip().lower()
    if re.fullmatch("#[0-9a-f]{3}", text):
        return from_hex("".join(digit * 2 for digit in text[1:]))
    if match := re.fullmatch("#?([0-9a-f]{6})([0-9a-f]{2})?", text):
        return from_hex(match[1])
    if match := re.match(r"(?:rgba?\()?(\d{1,3}), *(\d{1,3}), *(\d{1,3})", text):
        red, green, blue = (min(int(part), 255) for part in match.groups())
        return red, green, blue
    return None


def rgb_columns(columns: Mapping[str, Sequence[object]]) -> list[str] | None:
    """Each row's colour from fields called red, green and blue, which run to 255 or to 1."""
    by_name = {name.lower(): values for name, values in columns.items()}
    try:
        levels = [[float(str(v or 0)) for v in by_name[name]] for name in ("red", "green", "blue")]
    except (KeyError, ValueError):
        return None
    scale = 255 if all(level <= 1 for each in levels for level in each) else 1
    return [",".join(f"{level * scale:.0f}" for level in row) for row in zip(*levels, strict=True)]


def read_style(location: str) -> ElementTree.Element:
    """The QGIS style that is saved beside a file, which is empty if there is no sound one."""
    with suppress(OSError, ValueError, LookupError, ElementTree.ParseError):
        if style := side_file(location, ".qml"):
            return ElementTree.fromstring(read_bytes(style))
    return ElementTree.Element("qgis")


def styled_colours(location: str, columns: Mapping[str, Sequence[object]]) -> list[str] | None:
    """Each row's colour from a categorised QGIS style that is saved beside a file."""
    renderer = read_style(location).find("renderer-v2[@type='categorizedSymbol']")
    if renderer is None:
        return None
    symbols = {
        symbol.get("name"): setting.get("value") or setting.get("v", "")
        for symbol in renderer.iterfind("symbols/symbol")
        for setting in symbol.iter()
        if "color" in (setting.get("name"), setting.get("k"))  # since QGIS 3.26, and before
    }
    symbol_of = {c.get("value"): c.get("symbol") for c in renderer.iterfind("categories/category")}
    values = (str(value).removesuffix(".0") for value in columns.get(renderer.get("attr", ""), ()))
    return [symbols.get(symbol_of.get(value, ""), "") for value in values]
