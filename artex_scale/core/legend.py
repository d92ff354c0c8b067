"""The classes of a map: their codes, names and colours."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.errors import ArtexError

Colour = tuple[int, int, int]
#: One class or several, each by its name or its code.
Classes = str | int | Iterable[str | int]

_FIRST_COLOURS = (46, 118, 184), (232, 143, 54)  # the second if blue is avoided
_ALIKE = 0.12  # the distance in Oklab within which two colours may be confused


def to_hex(colour: Colour) -> str:
    return f"#{bytes(colour).hex()}"


def from_hex(text: str) -> Colour:
    red, green, blue = bytes.fromhex(text.removeprefix("#"))
    return red, green, blue


def distinct_colours(
    count: int, taken: Iterable[Colour] = (), avoided: Iterable[Colour] = ()
) -> list[Colour]:
    """Colours that each look as unlike the `taken` ones, and those before it, as can be.

    Those that could be mistaken for an `avoided` one come last.
    """
    levels = np.linspace(36, 232, 12).round().astype(int)
    choices = np.array([*_FIRST_COLOURS, *product(levels, repeat=3)])
    looks = _oklab(choices)
    chroma = np.hypot(looks[:, 1], looks[:, 2])
    is_clear = (looks[:, 0] > 0.38) & (chroma > 0.04) & (chroma < 0.17)  # neither dull nor glaring
    choices, looks = choices[is_clear], looks[is_clear]
    apart = np.linalg.norm(looks[:, None] - _oklab(np.reshape(list(avoided), (-1, 3))), axis=2)
    gaps = apart.min(axis=1, where=apart < _ALIKE, initial=np.inf)
    for look in _oklab(np.reshape(list(taken), (-1, 3))):
        gaps = np.minimum(gaps, np.linalg.norm(looks - look, axis=1))
    chosen: list[Colour] = []
    for _ in range(count):
        best = gaps.argmax()
        chosen.append(tuple(choices[best].tolist()))
        gaps = np.minimum(gaps, np.linalg.norm(looks - looks[best], axis=1))
    return chosen


def _oklab(colours: NDArray) -> NDArray:
    """Coordinates in which distance is how different colours look (Ottosson's Oklab)."""
    cones = [[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.6300]]
    axes = [[0.2105, 0.7936, -0.0041], [1.9780, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]]
    return np.cbrt((colours / 255) ** 2.2 @ np.transpose(cones)) @ np.transpose(axes)


def _spelling(name: str | int) -> str:
    return unicodedata.normalize("NFC", str(name)).strip().casefold()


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
        given = {code: colour for code in codes if (colour := (colours or {}).get(code))}
        bare = [code for code in codes if code not in given]
        given |= zip(bare, distinct_colours(len(bare), given.values()), strict=True)
        return cls(codes, tuple(names[c] for c in codes), tuple(given[c] for c in codes))

    def __len__(self) -> int:
        return len(self.codes)

    def among(self, classes: Classes, source: str) -> NDArray[np.bool_]:
        """Whether each class is one of these: by its name in any letter case, or else its code."""
        indices = {str(code): index for index, code in enumerate(self.codes)}
        indices |= {_spelling(name): index for index, name in enumerate(self.names)}
        chosen = np.zeros(len(self), bool)
        for name in [classes] if isinstance(classes, str | int | np.integer) else classes:
            if (index := indices.get(_spelling(name))) is None:
                raise ArtexError(
                    f"{source} has no class {name!r}: choose among {', '.join(self.names)}."
                )
            chosen[index] = True
        return chosen

    @property
    def index_of(self) -> dict[int, int]:
        """The index of each code."""
        return {code: index for index, code in enumerate(self.codes)}

    @property
    def dtype(self) -> np.dtype:
        """The smallest type that holds every code and leaves its largest value for nodata."""
        return np.min_scalar_type(max(self.codes) + 1)

    @property
    def nodata(self) -> int:
        return int(np.iinfo(self.dtype).max)
