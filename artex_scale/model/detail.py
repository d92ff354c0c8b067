"""Fine brightness puts back what broad features and long diffusion smooth away.

A second classifier sees only the bands' brightness, on cells of 2 × 2 pixels. Alone it is poor,
so only the difference between a cell and its surround is used, in two ways:

- It moves a boundary between two regions to where the brightness changes.
- A cell that stands out from its surround far more than its region's class does in training, and
  clearly favours another class, takes that class. This keeps rivers, roads and ponds.

Most cells are too sure for the first and do not stand out, so the classifier never sees them.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.jit import f32, inline, kernel
from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.feature.base import FeatureBlock
from artex_scale.model.classifier import Classifier
from artex_scale.vision.filters import blur, radius, weighed

#: Probabilities are kept as fourth roots, which is the weight that they get beside the context.
TEMPERATURE = 4.0

_SHARPENING = 0.3
_SURROUND = 2.5  # σ, in cells
SURROUND_HALO = 2 * radius(_SURROUND) + 4  # pixels
_UNLIKELY = math.exp(-8 / TEMPERATURE)  # differences between less likely classes are noise
OPENING = 1e-3  # the share that every class has, whatever the context says
_SURE = ((1 + _UNLIKELY) / _UNLIKELY) ** 2  # odds that no move of a boundary can overturn


def surround(block: FeatureBlock) -> Planes:
    """The local mean of fine brightness."""
    fine, missing = block.fine, block.fine_missing
    assert fine is not None
    return blur(weighed(fine, missing), _SURROUND, missing=missing)


def sharpened(fine: NDArray, around: NDArray) -> NDArray:
    """Give a thin thing back the contrast that it lost in the blur."""
    return fine + np.float32(_SHARPENING) * (fine - around)


_sharpened = inline(sharpened)


@dataclass(frozen=True, eq=False)
class Detail:
    """In a region of class c, a cell takes class k if its squared distance from its surround is
    over `contrasts[c]`, and the classifier prefers k by more than `odds[c, k]`.
    """

    classifier: Classifier
    contrasts: NDArray[np.float32]
    odds: NDArray[np.float32]
    #: `(2, B)`: the range of levels that it is shown. Far outside, its broadest class would win.
    limits: NDArray[np.float32] | None = None

    def __call__(self, belief: Planes, fine: Planes, around: Planes, cells: Window) -> None:
        """Refine the context's `(K, rows, columns)` probabilities for a window of cells, in place.

        They must include the `OPENING`.
        """
        metric, ensemble = self.classifier.metric, self.classifier.ensemble
        places, regions, pairs = _in_play(
            belief, fine, around, cells.top, cells.left, metric.directions, self.contrasts
        )
        votes = ensemble.probabilities(metric(pairs, self.limits))
        _refine(belief.reshape(len(belief), -1), places, regions, votes, self.odds)

    def fits(self, n_bands: int, n_classes: int) -> bool:
        """Whether the arrays have the right shapes and sound values, as a file's might not."""
        shaped = self.contrasts.shape * 2 == self.odds.shape == (n_classes, n_classes)
        shaped &= self.limits is None or self.limits.shape == (2, n_bands)
        return shaped and self.classifier.fits(n_bands, n_classes)


@kernel
def _in_play(
    belief: Planes,
    fine: Planes,
    around: Planes,
    top: int,
    left: int,
    directions: NDArray,
    contrasts: NDArray,
) -> tuple[NDArray, NDArray, NDArray]:
    """The cells whose class could change, as flat indices. For each, the class of its region if it
    stands out from it and else -1, and `(B, 2, n)` its own sharpened levels and its surround's.
    """
    (_, height, width), n_bands, count = belief.shape, len(fine), 0
    places = np.empty(height * width + 1, np.uint32)
    regions = np.empty(places.size, np.int32)
    region, states = np.empty(width, np.int32), np.empty(width, np.int32)
    scratch = np.empty((5 + n_bands, width), np.float32)
    first, second, limit, contrast, along = (
        scratch[0],
        scratch[1],
        scratch[2],
        scratch[3],
        scratch[4],
    )
    for row in range(height):
        _two_strongest(belief, row, contrasts, region, first, second, limit)
        for b in range(n_bands):
            at, ring, step = fine[b, top + row, left:], around[b, top + row, left:], scratch[5 + b]
            for i in range(width):
                step[i] = _sharpened(at[i], ring[i]) - ring[i]
        for m in range(len(directions)):
            for b in range(n_bands):
                weight, step = directions[m, b], scratch[5 + b]
                for i in range(width):
                    along[i] = (along[i] if b else f32(0)) + weight * step[i]
            for i in range(width):
                contrast[i] = (contrast[i] if m else f32(0)) + along[i] * along[i]
        for i in range(width):
            is_open = (f32(OPENING) < first[i]) & (first[i] < f32(_SURE) * second[i])
            own, otherwise = region[i], np.int32(-1 if is_open else -2)
            states[i] = own if contrast[i] > limit[i] else otherwise
        for i in range(width):
            places[np.uint64(count)], regions[np.uint64(count)] = row * width + i, states[i]
            count += states[i] > -2

    pairs, row = np.empty((n_bands, 2, count), np.float32), 0
    for n in range(count):
        while places[n] >= (row + 1) * width:
            row += 1
        y, x = np.uint64(top + row), np.uint64(left + places[n] - row * width)
        for b in range(n_bands):
            pairs[b, 0, n] = _sharpened(fine[b, y, x], around[b, y, x])
            pairs[b, 1, n] = around[b, y, x]
    return places[:count], regions[:count], pairs


@inline
def _two_strongest(
    belief: Planes,
    row: int,
    limits: NDArray,
    region: NDArray,
    first: NDArray,
    second: NDArray,
    limit: NDArray,
) -> None:
    """Along a row: the strongest class, its belief, the runner-up's, and the former's limit.

    It selects by arithmetic, since a store that is skipped at times is slow on some processors.
    """
    for k in range(len(belief)):
        line, own = belief[k, row], limits[k]
        if not k:
            for i in range(line.size):
                region[i], first[i], second[i], limit[i] = 0, line[i], 0, own
            continue
        for i in range(line.size):
            wins, old = line[i] > first[i], first[i]
            region[i] += np.int32(wins) * (np.int32(k) - region[i])
            limit[i] = f32(wins) * own + f32(not wins) * limit[i]
            second[i] = np.maximum(second[i], min(old, line[i]))
            first[i] = np.maximum(old, line[i])


@kernel
def _refine(
    belief: NDArray, places: NDArray, regions: NDArray, votes: Planes, odds: NDArray
) -> None:
    """`votes` are `(K, 2, n)`, for the cells and their surrounds. A cell's sum stays as it was."""
    n_classes, count = len(belief), len(places)
    before, after = np.zeros(count, np.float32), np.zeros(count, np.float32)
    for k in range(n_classes):
        line, here, moved = belief[k], votes[k, 0], votes[k, 1]
        for n in range(count):
            moved[n] = (here[n] + f32(_UNLIKELY)) / (moved[n] + f32(_UNLIKELY))
        for n in range(count):
            before[n] += line[places[n]]
            moved[n] *= line[places[n]]
    for n in range(count):
        c, best = regions[n], 0
        if c >= 0:
            for k in range(1, n_classes):
                if votes[k, 0, n] > votes[best, 0, n]:
                    best = k
            excess = votes[best, 0, n] / (odds[c, best] * votes[c, 0, n])
            if excess > 1:
                votes[best, 1, n] = max(votes[best, 1, n], excess * votes[c, 1, n])
    for k in range(n_classes):
        for n in range(count):
            after[n] += votes[k, 1, n]
    for n in range(count):
        before[n] /= after[n]
    for k in range(n_classes):
        line, moved = belief[k], votes[k, 1]
        for n in range(count):
            line[places[n]] = moved[n] * before[n]
