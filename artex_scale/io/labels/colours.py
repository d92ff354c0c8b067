"""The colours that a vector file's author chose. They are hints: what is unclear is no colour."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from artex_scale.legend import Colour, from_hex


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


@dataclass(frozen=True)
class Style:
    """A categorised QGIS style: a colour for each value of one attribute."""

    attribute: str = ""
    colours: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def beside(cls, path: str) -> "Style":
        try:
            document = ElementTree.parse(Path(path).with_suffix(".qml"))
        except (OSError, ElementTree.ParseError):
            return cls()
        renderer = document.find("renderer-v2[@type='categorizedSymbol']")
        if renderer is None:
            return cls()
        symbols = {
            symbol.get("name"): setting.get("value") or setting.get("v", "")
            for symbol in renderer.iterfind("symbols/symbol")
            for setting in symbol.iter()
            if "color" in (setting.get("name"), setting.get("k"))  # since QGIS 3.26, and before
        }
        colours = {
            category.get("value", ""): symbols.get(category.get("symbol"), "")
            for category in renderer.iterfind("categories/category")
        }
        return cls(renderer.get("attr", ""), colours)

    def colours_of(self, columns: Mapping[str, Sequence[object]], count: int) -> list[str | None]:
        """The colour of each of `count` features."""
        values = columns.get(self.attribute, [None] * count)
        return [self.colours.get(str(value).removesuffix(".0")) for value in values]
