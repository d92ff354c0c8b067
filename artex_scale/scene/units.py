"""The units that scenes come in, and how each becomes linear amplitude."""

import math
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.jit import f32, fast_exp, kernel
from artex_scale.core.stage import Planes

Units = Literal["db", "power", "amplitude", "grey"]
UNITS: tuple[Units, ...] = get_args(Units)

WORDS: dict[Units, str] = {"db": "dB", "power": "power", "amplitude": "amplitude", "grey": "grey"}

#: The amplitude of a valid pixel with no return. It is not 0, which means nodata.
DARK = 1e-10

_LARGEST = 1e30  # beyond it lie only infinities and the fill values near ±3.4e38
_DB, _POWER, _AMPLITUDE = range(3)


def to_decibels(value: float, units: Units) -> float:
    """One value in decibels, which is NaN for power or amplitude that is not positive."""
    if units == "db":
        return value
    return (10 if units == "power" else 20) * math.log10(value) if value > 0 else math.nan


def from_decibels(decibels: float, units: Units) -> float:
    return decibels if units == "db" else 10 ** (decibels / (10 if units == "power" else 20))


def to_amplitude(
    plane: Planes, units: Units | None, *, scale: float, offset: float, nodata: float
) -> None:
    """Convert stored values in place, with NaN for nodata. Without units they are only scaled."""
    code = UNITS.index(units) if units else -1
    _convert(plane.reshape(-1), code, f32(scale), f32(offset), as_stored(nodata))


def as_stored(nodata: float) -> f32:
    """A tag's value as it is read. One beyond the range of float32 stands for an infinity."""
    return f32(nodata if abs(nodata) < _LARGEST else nodata * np.inf)


def is_nodata(stored: Planes, nodata: float) -> NDArray[np.bool_]:
    """Which stored values are the tag's, NaN, or too large to be data."""
    return (stored == as_stored(nodata)) | ~(np.abs(stored) < _LARGEST)


@kernel
def _convert(values: Planes, code: int, scale: f32, offset: f32, nodata: f32) -> None:
    for i in range(values.size):
        stored = values[i]
        value = stored * scale + offset
        if code == _DB:
            value = max(fast_exp(min(value, f32(300)) * f32(np.log(10) / 20)), f32(DARK))
        elif code == _POWER:
            value = f32(DARK) if value < 0 else np.sqrt(value)
        elif code == _AMPLITUDE:
            value = f32(DARK) if value < 0 else value
        elif code >= 0:
            value = max(value, f32(0))
        value = value if abs(stored) < f32(_LARGEST) else f32(np.nan)
        value = f32(0) if code == _DB and stored == -np.inf else value  # which is a power of 0
        values[i] = value if stored != nodata else f32(np.nan)


@kernel
def share_nodata(planes: Planes, dates: np.ndarray) -> None:
    """Put NaN in every plane where any has it, or where all the bands of one date are 0.

    `dates` numbers each plane's date from 0, with -1 for a plane in which 0 is an ordinary value.
    """
    count, height, width = planes.shape
    gap, total = np.empty(width, np.float32), np.empty(width, np.float32)
    for row in range(height):
        is_odd = np.int32(0)
        for plane in range(count):
            values, has_zero = planes[plane, row], dates[plane] >= 0
            for col in range(width):
                is_odd |= np.int32((values[col] != values[col]) | (has_zero & (values[col] == 0)))
        if not is_odd:
            continue
        gap[:] = 0
        for plane in range(count):
            for col in range(width):
                gap[col] += planes[plane, row, col] * f32(0)
        for date in range(max(dates) + 1):
            total[:] = 0
            for plane in range(count):
                if dates[plane] == date:
                    for col in range(width):
                        total[col] += planes[plane, row, col]
            for col in range(width):
                gap[col] += f32(np.nan) if total[col] == 0 else f32(0)
        for plane in range(count):
            for col in range(width):
                planes[plane, row, col] += gap[col]
