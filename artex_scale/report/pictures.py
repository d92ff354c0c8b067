"""Arrays as pictures, and pictures as text that a page can hold."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from artex_scale.core.legend import Colour
from artex_scale.core.stage import Planes

_PERCENTILES = 1, 99.5
_MOST_SAMPLED = 100_000


def class_picture(classes: NDArray, colours: Sequence[Colour]) -> Image.Image:
    """Indices of `colours`, with -1 transparent."""
    picture = Image.fromarray((classes + 1).astype(np.uint8))
    picture.putpalette(bytes(np.array([(0, 0, 0), *colours], np.uint8)))
    picture.info["transparency"] = 0
    return picture


@dataclass(frozen=True)
class Stretch:
    """Shows one band in grey, three in colour, and two as the first, the second and their ratio."""

    logarithmic: bool
    #: The darkest and the brightest level of each channel.
    limits: tuple[tuple[float, float], ...] = ()

    @classmethod
    def of(cls, amplitude: NDArray, *, logarithmic: bool) -> "Stretch":
        """The stretch that suits these `(bands, ...)` values."""
        values = amplitude.reshape(len(amplitude), -1)
        values = values[:, np.isfinite(values).all(axis=0)]
        levels = cls(logarithmic).levels(values[:, :: 1 + values.shape[1] // _MOST_SAMPLED])
        unknown = (-4, 0) if logarithmic else (0, 255)
        limits = (np.percentile(c, _PERCENTILES) if c.size else unknown for c in _channels(levels))
        return cls(logarithmic, tuple((float(low), float(high)) for low, high in limits))

    def levels(self, amplitude: NDArray) -> Planes:
        levels = amplitude.astype(np.float32)
        return np.log(np.maximum(levels, 1e-10), out=levels) if self.logarithmic else levels

    def picture(self, levels: Planes, background: Colour | None = None) -> Image.Image:
        """Nodata is transparent, unless there is a `background`."""
        missing = np.isnan(levels[0])
        shown = [
            np.fmin(np.fmax((channel - low) * (255 / ((high - low) or 1)), 0), 255)
            for channel, (low, high) in zip(_channels(levels), self.limits, strict=True)
        ]
        if len(levels) == 2:  # the ratio alone is mostly speckle, so it only tints the first band
            shown[2] = shown[0] * (0.38 + shown[2] * (0.62 / 255))
        planes = [Image.fromarray(plane.astype(np.uint8)) for plane in shown] * (3 // len(shown))
        picture = Image.merge("RGB", planes)
        if background:
            picture.paste(background, mask=Image.fromarray(missing))
        else:
            picture.putalpha(Image.fromarray(~missing))
        return picture


def _channels(levels: Planes) -> list[Planes]:
    return [*levels, levels[0] - levels[1]] if len(levels) == 2 else list(levels)


def scene_picture(amplitude: NDArray, *, logarithmic: bool) -> Image.Image:
    """Up to three bands, with a stretch of their own."""
    stretch = Stretch.of(amplitude, logarithmic=logarithmic)
    return stretch.picture(stretch.levels(amplitude))


def data_url(picture: Image.Image, most_bytes: int) -> str:
    """PNG for a picture with a palette, and otherwise WebP. It shrinks until it fits."""
    kind, options = ("png", {}) if picture.mode == "P" else ("webp", {"quality": 75, "method": 2})
    while True:
        content = io.BytesIO()
        picture.save(content, kind, **options)
        encoded = base64.b64encode(content.getbuffer()).decode()
        if len(encoded) <= most_bytes or picture.size == (1, 1):
            return f"data:image/{kind};base64,{encoded}"
        shrink = min(0.9 * (most_bytes / len(encoded)) ** 0.5, 0.9)
        width, height = (max(round(length * shrink), 1) for length in picture.size)
        picture = picture.resize((width, height))
