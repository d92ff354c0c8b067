"""Labels that were painted: colours as classes, and the blends that brushes and JPEG leave."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.errors import ArtexError
from artex_scale.core.legend import Colour
from artex_scale.labels.classes import LabelClass

log = logging.getLogger(__name__)

_IN_COLOUR = 1 << 24
_MOST_COLOURS = 1 << 18
_MOST_GREYS = 4
_ALIKE = 16  # a distance in RGB within which lossy compression confuses two colours


def pack(red: NDArray, green: NDArray, blue: NDArray) -> NDArray[np.int32]:
    """One number for each colour. A grey is its level, so three equal bands read as one."""
    colours = _IN_COLOUR | red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue
    return np.where((red < 0) | ((red == green) & (green == blue)), red, colours)


def unpack(value: int) -> Colour:
    if value < _IN_COLOUR:
        return value, value, value
    return value >> 16 & 255, value >> 8 & 255, value & 255


def colour_classes(values: Sequence[int]) -> list[LabelClass] | None:
    """A class for each packed colour, or `None` if all are grey."""
    in_colour = any(value >= _IN_COLOUR for value in values)
    return [LabelClass.of_colour(unpack(value)) for value in values] if in_colour else None


def painted_values(
    strips: Iterable[NDArray], source: str, *, lossy: bool, grey: bool
) -> list[int] | None:
    """The levels or packed colours of a picture, without the blends along the edges between them.

    A value that was painted fills areas, and a blend lies in thin lines or specks. The result is
    `None` for a `grey` raster in which so many values fill areas that it is no painting.
    """
    pixels: Counter[int] = Counter()
    inner: Counter[int] = Counter()
    for strip in strips:
        for counter, values in ((pixels, strip), (inner, _inner(strip))):
            found, counts = np.unique(values[values >= 0], return_counts=True)
            counter.update(dict(zip(found.tolist(), counts.tolist(), strict=True)))
        if grey and not lossy and len(inner) > _MOST_GREYS:
            return None
        if len(pixels) > _MOST_COLOURS:
            raise ArtexError(f"{source} looks like a photograph: give a picture of flat colours.")

    solid = [value for value in inner if inner[value] >= pixels[value] / 4 or not lossy]
    thin = sorted(set(pixels) - set(solid))
    if lossy:
        blends = thin
        if _are_confused(solid) or sum(pixels[value] for value in thin) > pixels.total() / 2:
            raise ArtexError(
                f"{source} was saved with lossy compression, which has blurred its classes: save "
                "the original as PNG or GeoTIFF."
            )
    elif any(value >= _IN_COLOUR for value in pixels):
        many = len(solid) > 1 and len(thin) > max(2 * len(solid), 8)
        blends = thin if many else [value for value in thin if _lies_between(value, solid)]
    else:  # a land-cover map also has rare codes in specks, but then it has many that fill areas
        blends = thin if 2 <= len(solid) <= _MOST_GREYS and len(thin) > 4 * len(solid) else []
    if blends:
        log.warning(
            "%s has %d pixels in %d blends of its %d classes, as %s leaves; they are left out.",
            source,
            sum(pixels[value] for value in blends),
            len(blends),
            len(pixels) - len(blends),
            "lossy compression" if lossy else "smoothing",
        )
    return sorted(set(pixels) - set(blends))


def _inner(values: NDArray) -> NDArray:
    """The pixels that equal all eight of their neighbours."""
    across = (values[:, 1:-1] == values[:, :-2]) & (values[:, 1:-1] == values[:, 2:])
    middle = values[1:-1, 1:-1]
    down = (middle == values[:-2, 1:-1]) & (middle == values[2:, 1:-1])
    return middle[down & across[:-2] & across[1:-1] & across[2:]]


def _are_confused(solid: Sequence[int]) -> bool:
    colours = np.array([unpack(value) for value in solid])
    return not solid or any(np.abs(a - b).max() < _ALIKE for a, b in combinations(colours, 2))


def _lies_between(value: int, solid: Sequence[int]) -> bool:
    """Whether a colour is a mixture of two others."""
    colour = np.array(unpack(value))
    for first, second in combinations(map(np.array, map(unpack, solid[:32])), 2):
        along = second - first
        share = np.clip((colour - first) @ along / (along @ along), 0, 1)
        if np.abs(first + share * along - colour).max() < 3:
            return True
    return False
