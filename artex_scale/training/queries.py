"""Which squares of a scene would teach a model most if they were labelled.

A square is worth asking about if the model is torn between two classes all over it, or finds it
unlike any class. One across a boundary is worth less: there the model is sure on either side, and
no one class could be given. Each choice then lowers the worth of the squares that look like it or
lie near it, so that one answer is not asked for twice.
"""

from dataclasses import dataclass, fields
from functools import reduce

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from artex_scale.core.stage import Planes
from artex_scale.core.window import Window

_CELLS = 4  # along the side of a square; squares start at every cell
_NOVELTY_WEIGHT = 1.5
_FAMILIAR, _STRANGE = 1.0, 3.0  # novelty from which it counts, and at which it counts in full
_SPLIT = 0.1  # how far its parts may disagree before a square's worth is halved
_ALIKE = 0.05  # the share of the candidates that one answer is taken to speak for
_NEAR = 3  # in sides of a square


@dataclass(frozen=True, eq=False)
class Squares:
    """Candidates, along the first axis of every field."""

    scenes: NDArray[np.intp]
    corners: NDArray[np.intp]  # top and left
    probabilities: NDArray[np.float32]
    doubt: NDArray[np.float32]
    strangeness: NDArray[np.float32]
    appearance: NDArray[np.float32]  # each band's brightness, and the roughness of their mean

    @property
    def worth(self) -> NDArray:
        return self.doubt + _NOVELTY_WEIGHT * self.strangeness

    def best(self, count: int, others: "Squares | None" = None) -> "Squares":
        parts = [self] if others is None else [others, self]
        order = np.argsort(-np.concatenate([part.worth for part in parts]), kind="stable")[:count]
        return Squares(
            *(np.concatenate([getattr(p, f.name) for p in parts])[order] for f in fields(self))
        )


def find_squares(
    amplitude: Planes,
    probabilities: NDArray,
    novelty: NDArray,
    allowed: NDArray[np.bool_],
    *,
    size: int,
    scene: int,
    window: Window,
) -> Squares:
    """The squares of a window that lie wholly on `allowed` pixels and beat their neighbours."""
    cell = max(size // _CELLS, 1)
    span = size // cell
    rows, columns = ((length - size) // cell + 1 for length in window.shape)

    def over_squares(cells: NDArray) -> NDArray:
        return _box_means(cells, span, stride=1)[..., :rows, :columns]

    middles = (..., slice(cell // 2, None, cell), slice(cell // 2, None, cell))
    belief = probabilities[middles].astype(np.float32)
    belief /= np.maximum(belief.sum(axis=0), 1e-6)
    second, first = np.sort(belief, axis=0)[-2:]
    strangeness = np.clip((novelty[middles] - _FAMILIAR) / (_STRANGE - _FAMILIAR), 0, 1)

    logs = np.log(np.fmax(amplitude, np.float32(1e-6)))
    grey = logs.mean(axis=0)
    *brightness, power = over_squares(_box_means(np.array([*logs, grey**2]), cell, stride=cell))
    roughness = np.sqrt(np.maximum(power - np.mean(brightness, axis=0) ** 2, 0))

    inside = allowed if allowed.all() else ndimage.minimum_filter(allowed, size)
    fits = inside[size // 2 :: cell, size // 2 :: cell]
    overall = over_squares(belief)
    split = over_squares(first) - overall.max(axis=0)  # 0 if one class leads all over the square
    whole = 1 / (1 + (split / _SPLIT) ** 2)
    doubt, strangeness = (whole * over_squares(each) for each in (1 - first + second, strangeness))
    worth = np.where(fits[:rows, :columns], doubt + _NOVELTY_WEIGHT * strangeness, -1)
    chosen = (worth >= 0) & (worth == ndimage.maximum_filter(worth, span + 1))
    return Squares(
        np.full(chosen.sum(), scene),
        np.argwhere(chosen) * cell + (window.top, window.left),
        overall[:, chosen].T,
        doubt[chosen],
        strangeness[chosen],
        np.array([*brightness, roughness])[:, chosen].T,
    )


def _box_means(planes: NDArray, side: int, *, stride: int) -> NDArray:
    """The means of squares of `side` that start `stride` apart."""
    for _ in range(2):
        starts = planes.shape[-2] - side + 1
        total = reduce(np.add, (planes[..., i : i + starts : stride, :] for i in range(side)))
        planes = total.swapaxes(-1, -2) / np.float32(side)
    return planes


def choose_squares(squares: Squares, count: int, size: int) -> list[int]:
    """Up to `count` squares that differ and do not touch, the most useful first."""
    if not len(squares.worth):
        return []
    worth = squares.worth + 1e-6
    looks = squares.appearance / (squares.appearance.std(axis=0) + 1e-6)
    chosen: list[int] = []
    while len(chosen) < count and worth.max(initial=0) > 0:
        best = int(worth.argmax())
        chosen.append(best)
        unlike = ((looks - looks[best]) ** 2).sum(axis=1)
        apart = abs(squares.corners - squares.corners[best]).max(axis=1) / size
        apart[squares.scenes != squares.scenes[best]] = np.inf
        worth = worth * (1.001 - np.exp(-unlike / (np.quantile(unlike, _ALIKE) + 1e-6)))
        worth *= (apart > 1) * (1 - np.exp(-((apart / _NEAR) ** 2)))
    return chosen
