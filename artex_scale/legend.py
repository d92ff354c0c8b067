"""The classes of a map: their codes, names and colours."""

import colorsys
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

Colour = tuple[int, int, int]


def to_hex(colour: Colour) -> str:
    return f"#{bytes(colour).hex()}"


def from_hex(text: str) -> Colour:
    red, green, blue = bytes.fromhex(text.removeprefix("#"))
    return red, green, blue


def _automatic_colour(position: int) -> Colour:
    """Hues a golden angle apart, starting from blue, so that neighbours in a legend differ."""
    lightness = (0.45, 0.62, 0.35)[position % 3]
    red, green, blue = colorsys.hls_to_rgb((0.58 + 0.382 * position) % 1, lightness, 0.6)
    return round(255 * red), round(255 * green), round(255 * blue)


@dataclass(frozen=True)
class Legend:
    """Classes in order of code. A class's index is its position here."""

    codes: tuple[int, ...]
    names: tuple[str, ...]
    colours: tuple[Colour, ...]

    def __post_init__(self) -> None:
        if not len(self.codes) == len(self.names) == len(self.colours):
            raise ValueError("each class needs one code, one name and one colour")

    @classmethod
    def of(cls, names: Mapping[int, str], colours: Mapping[int, Colour] | None = None) -> "Legend":
        codes = tuple(sorted(names))
        given = colours or {}
        return cls(
            codes,
            tuple(names[code] for code in codes),
            tuple(given.get(code) or _automatic_colour(i) for i, code in enumerate(codes)),
        )

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def dtype(self) -> np.dtype:
        """The smallest type that holds every code and leaves its largest value for nodata."""
        return np.min_scalar_type(max(self.codes) + 1)

    @property
    def nodata(self) -> int:
        return int(np.iinfo(self.dtype).max)
