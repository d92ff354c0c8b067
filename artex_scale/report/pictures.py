"""Arrays as pictures, and pictures as text that a page can hold."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from artex_scale.legend import Colour

#: Ramps run from the ordinary, which is dark, to what needs a look.
DOUBT = ((13, 8, 60), (110, 25, 125), (215, 75, 90), (250, 165, 50), (252, 250, 180))
STRANGENESS = ((12, 22, 48), (28, 80, 125), (35, 155, 145), (150, 215, 90), (253, 245, 130))

_LEVELS = 32  # of a ramp: all that the eye can tell, and far smaller than 256


def class_picture(classes: NDArray, colours: Sequence[Colour]) -> Image.Image:
    """Indices of `colours`, with -1 transparent."""
    picture = Image.fromarray((classes + 1).astype(np.uint8))
    picture.putpalette(bytes(np.array([(0, 0, 0), *colours], np.uint8)))
    picture.info["transparency"] = 0
    return picture


def ramp_picture(values: NDArray, ramp: Sequence[Colour], low: float, high: float) -> Image.Image:
    """Values from `low` to `high` along a ramp, with NaN transparent."""
    levels = np.clip((values - low) / (high - low) * _LEVELS, 0, _LEVELS - 1)
    places = np.linspace(0, len(ramp) - 1, _LEVELS)
    channels = (np.interp(places, range(len(ramp)), channel) for channel in zip(*ramp, strict=True))
    return class_picture(
        np.nan_to_num(levels, nan=-1).astype(int), list(zip(*channels, strict=True))
    )


def scene_picture(planes: NDArray, *, logarithmic: bool) -> Image.Image:
    """One band in grey, three in colour, and two as the first, the second and their ratio."""
    valid = np.isfinite(planes[0])
    planes = np.log(np.maximum(planes, 1e-10)) if logarithmic else planes
    channels = list(planes) if len(planes) != 2 else [*planes, planes[0] - planes[1]]
    shown = [_stretch(channel, valid) for channel in channels]
    if len(planes) == 2:  # the ratio alone is mostly speckle, so it only tints the first band
        shown[2] = ((shown[0] / 255) * (96 + shown[2] * 0.62)).astype(np.uint8)
    return Image.fromarray(np.dstack([*shown * (3 // len(shown)), valid * np.uint8(255)]))


def _stretch(values: NDArray, valid: NDArray[np.bool_]) -> NDArray[np.uint8]:
    sample = values[valid][:: 1 + int(valid.sum()) // 100_000]
    low, high = np.percentile(sample, [2, 99]) if sample.size else (0, 1)
    scaled = (values - np.float32(low)) * np.float32(255 / ((high - low) or 1))
    return np.nan_to_num(scaled.clip(0, 255)).astype(np.uint8)


def data_url(picture: Image.Image, most_bytes: int) -> str:
    """PNG for a picture with a palette, and otherwise WebP. It shrinks until it fits."""
    kind, options = ("png", {}) if picture.mode == "P" else ("webp", {"quality": 75, "method": 2})
    while True:
        content = io.BytesIO()
        picture.save(content, kind, **options)
        encoded = base64.b64encode(content.getbuffer()).decode()
        if len(encoded) <= most_bytes:
            return f"data:image/{kind};base64,{encoded}"
        shrink = min(0.9 * (most_bytes / len(encoded)) ** 0.5, 0.9)
        width, height = (max(round(length * shrink), 1) for length in picture.size)
        picture = picture.resize((width, height))
