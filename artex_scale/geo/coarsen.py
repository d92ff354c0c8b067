"""Outputs with one pixel for each square of `step` × `step` pixels."""

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.jit import kernel
from artex_scale.core.stage import Output
from artex_scale.core.window import Window


def coarse_window(window: Window, area: Window, step: int) -> Window:
    """Where a window of the scene lies in an output that covers `area`."""
    return Window(*(-(-edge // step) for edge in window.relative_to(area)))


def coarsen(pixels: NDArray, output: Output, step: int) -> NDArray:
    """The commonest class of each square, with ties to the lowest code, or else its mean value.

    Nodata has no vote, so a square is nodata only if all of it is.
    """
    if step == 1:
        return pixels
    shape = len(pixels), *Window.whole(pixels.shape).coarsened(step).shape
    rounding = 0.0 if output.dtype.kind == "f" else 0.5
    coarse = np.full(shape, output.nodata, output.dtype)
    for plane, result in zip(np.ascontiguousarray(pixels), coarse, strict=True):
        if output.legend:
            _commonest(plane, np.array(output.legend.codes, output.dtype), step, result)
        else:
            _mean(plane, float(output.nodata), rounding, step, result)
    return coarse


@kernel
def _commonest(plane: NDArray, codes: NDArray, step: int, result: NDArray) -> None:
    by_column = np.empty(plane.shape[1], np.int32)
    for row in range(len(result)):
        most = np.zeros(result.shape[1], np.int64)
        for code in codes:
            by_column[:] = 0
            for fine in range(row * step, min((row + 1) * step, len(plane))):
                for column in range(plane.shape[1]):
                    by_column[column] += plane[fine, column] == code
            for cell in range(result.shape[1]):
                votes = 0
                for column in range(cell * step, min((cell + 1) * step, plane.shape[1])):
                    votes += by_column[column]
                if votes > most[cell]:
                    most[cell], result[row, cell] = votes, code


@kernel
def _mean(plane: NDArray, nodata: float, rounding: float, step: int, result: NDArray) -> None:
    sums, counts = np.empty(plane.shape[1]), np.empty(plane.shape[1])
    for row in range(len(result)):
        sums[:], counts[:] = 0, 0
        for fine in range(row * step, min((row + 1) * step, len(plane))):
            for column in range(plane.shape[1]):
                value = np.float64(plane[fine, column])
                valid = value == value and value != nodata
                sums[column] += value if valid else 0.0
                counts[column] += valid
        for cell in range(result.shape[1]):
            total = count = 0.0
            for column in range(cell * step, min((cell + 1) * step, plane.shape[1])):
                total += sums[column]
                count += counts[column]
            if count:
                result[row, cell] = total / count + rounding
