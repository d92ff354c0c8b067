"""Moving between a grid and one twice as fine. A coarse cell covers 2 × 2 fine ones."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.jit import f32, inline, kernel
from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.vision.filters import PAIR, restore_weight, smooth


def halve(planes: Planes, *, missing: Planes | None = None) -> Planes:
    """The mean of each 2 × 2 cell; `missing` is as `filters.smooth` takes it."""
    return smooth(planes, PAIR, missing=missing, step=2)


def under(window: Window, shape: tuple[int, ...]) -> Window:
    """The cells of a coarse grid of `shape` that `enlarge` reads for a window of the fine one."""
    top, left, bottom, right = window
    cells = Window((top - 1) // 2, (left - 1) // 2, bottom // 2 + 1, right // 2 + 1)
    return cells.intersection(Window.whole(shape))


def enlarge(planes: Planes, window: Window) -> Planes:
    """A window of the grid twice as fine as `(n, rows, columns)` planes, bilinearly."""
    out = np.empty((len(planes), *window.shape), np.float32)
    if window.size:
        _enlarge(planes, window.top, window.left, out)
    return out


def to_pixels(planes: Planes, window: Window, *, step: int, valid: NDArray | None = None) -> Planes:
    """A window of pixels, from planes that have a cell for each `step` of them; a power of 2.

    Cells that are not `valid` take no part.
    """
    if valid is None and step == 2:
        return enlarge(planes, window)
    if valid is None or step == 1:
        return Enlargement.of(planes, window, step=step).pixels()
    cells = window.coarsened(step).grown(2).intersection(Window.whole(valid.shape))
    planes, valid = planes[:, *cells.slices], valid[cells.slices]
    window = window.relative_to(cells.refined(step))
    values = to_pixels(planes * valid, window, step=step)
    if not valid.all():
        restore_weight(values, to_pixels((~valid[None]).astype(np.float32), window, step=step))
    return values


@inline
def _quarter_way(near: np.float32, far: np.float32) -> np.float32:
    return near + f32(0.25) * (far - near)


@inline
def _beside(fine: int, length: int) -> tuple[int, int]:
    """The coarse cell that holds a fine one, and the next nearest."""
    cell = fine // 2
    return cell, min(cell + 1, length - 1) if fine % 2 else max(cell - 1, 0)


@kernel
def _enlarge(planes: Planes, top: int, left: int, out: Planes) -> None:
    height, width = planes.shape[1:]
    # Each two neighbouring cells have two pixels between them. The edge cells are repeated.
    between, odd = np.empty(width + 2, np.float32), (left + 1) % 2
    pairs, cells = (out.shape[2] - odd) // 2, between[(left + 2) // 2 :]
    for k in range(len(planes)):
        for row in range(out.shape[1]):
            cell, neighbour = _beside(top + row, height)
            near, far, line = planes[k, cell], planes[k, neighbour], out[k, row, odd:]
            for i in range(width):
                between[i + 1] = _quarter_way(near[i], far[i])
            between[0], between[width + 1] = between[1], between[width]
            if odd:
                out[k, row, 0] = _quarter_way(cells[0], between[left // 2])
            for i in range(pairs):
                line[2 * i] = _quarter_way(cells[i], cells[i + 1])
                line[2 * i + 1] = _quarter_way(cells[i + 1], cells[i])
            if line.size % 2:
                line[-1] = _quarter_way(cells[pairs], cells[pairs + 1])


class Enlargement(NamedTuple):
    """A window of pixels, from planes with a cell for each `step` of them: 1 or 2.

    Few callers need every plane at every pixel, so that is worked out only on request.
    """

    planes: Planes
    window: Window
    step: int = 1

    @classmethod
    def of(
        cls, planes: Planes, window: Window, *, step: int, halves: Window | None = None
    ) -> "Enlargement":
        """As `to_pixels` takes them. `halves` are the cells of 2 pixels that lie `under` it."""
        if step == 1:
            return cls(planes[:, *window.slices].copy(), Window.whole(window.shape))
        halves = halves or under(window, tuple(length * step // 2 for length in planes.shape))
        inner = window.relative_to(halves.refined(2))
        return cls(to_pixels(planes, halves, step=step // 2), inner, 2)

    def pixels(self) -> Planes:
        return self.planes if self.step == 1 else enlarge(self.planes, self.window)

    def at(self, rows: NDArray, columns: NDArray) -> NDArray[np.float32]:
        """`(n, planes)` values at some pixels of the window."""
        places = rows + self.window.top, columns + self.window.left
        return at_pixels(self.planes, *places, step=self.step)

    def greatest(self, labels: NDArray) -> NDArray:
        """For each pixel, the label of the plane that is greatest there."""
        winners = np.empty(self.planes.shape[1:], labels.dtype)
        _greatest(self.planes, labels, winners)
        if self.step == 1:
            return winners
        out = np.empty(self.window.shape, labels.dtype)
        _enlarge_winners(self.planes, labels, winners, self.window.top, self.window.left, out)
        return out


@kernel
def _greatest(planes: Planes, labels: NDArray, out: NDArray) -> None:
    width = planes.shape[2]
    best, winner = np.empty(width, np.float32), np.empty(width, np.uint32)
    for row in range(planes.shape[1]):
        best[:], winner[:] = -np.inf, labels[0]
        for k in range(len(planes)):
            line, label = planes[k, row], np.uint32(labels[k])
            for i in range(width):
                winner[i] = label if line[i] > best[i] else winner[i]
                best[i] = max(best[i], line[i])
        for i in range(width):
            out[row, i] = winner[i]


@kernel
def _enlarge_winners(
    planes: Planes, labels: NDArray, winners: NDArray, top: int, left: int, out: NDArray
) -> None:
    """A plane that wins in four cells wins between them, so only boundaries are interpolated."""
    height, width = winners.shape
    doubled, differs = np.empty(2 * width, winners.dtype), np.zeros((width + 7) // 8 * 8, np.uint8)
    words, wanted = differs.view(np.uint64), doubled[left : left + out.shape[1]]
    for row in range(len(out)):
        cell, neighbour = _beside(top + row, height)
        near, far = winners[cell], winners[neighbour]
        for i in range(width):
            doubled[2 * i] = doubled[2 * i + 1] = near[i]
        for i in range(width - 1):
            differs[i] = (near[i] != near[i + 1]) | (near[i] != far[i]) | (near[i] != far[i + 1])
        for word in range(words.size):
            for i in range(8 * word, 8 * word + 8 if words[word] else 0):
                if differs[i]:
                    pair = _winners_between(planes, cell, neighbour, i, i + 1)
                    doubled[2 * i + 1], doubled[2 * i + 2] = labels[pair[0]], labels[pair[1]]
        for edge, column in (0, 0), (2 * width - 1, width - 1):
            doubled[edge] = labels[_winners_between(planes, cell, neighbour, column, column)[0]]
        for i in range(wanted.size):
            out[row, i] = wanted[i]


@inline
def _winners_between(planes: Planes, near: int, far: int, left: int, right: int) -> tuple[int, int]:
    """The greatest plane at each of the two pixels of a row that lie between two columns."""
    y0, y1, x0, x1 = np.uint64(near), np.uint64(far), np.uint64(left), np.uint64(right)
    first, second, best_first, best_second = 0, 0, f32(-np.inf), f32(-np.inf)
    for k in range(len(planes)):
        a = _quarter_way(planes[k, y0, x0], planes[k, y1, x0])
        b = _quarter_way(planes[k, y0, x1], planes[k, y1, x1])
        one, other = _quarter_way(a, b), _quarter_way(b, a)
        first, second = k if one > best_first else first, k if other > best_second else second
        best_first, best_second = max(best_first, one), max(best_second, other)
    return first, second


def at_pixels(
    planes: NDArray, rows: NDArray, columns: NDArray, *, step: int, valid: NDArray | None = None
) -> NDArray[np.float32]:
    """`(pixels, n)` bilinear values of planes that have a cell for each `step` × `step` pixels.

    Cells that are not `valid` take no part.
    """
    if step == 1:
        return planes[:, rows, columns].T.astype(np.float32)
    out = np.zeros((len(rows), len(planes)), np.float32)
    _interpolate(
        planes,
        np.ones(planes.shape[1:], bool) if valid is None else valid,
        (rows + 0.5) / step - 0.5,
        (columns + 0.5) / step - 0.5,
        out,
    )
    return out


@kernel
def _interpolate(planes: Planes, valid: NDArray, ys: NDArray, xs: NDArray, out: NDArray) -> None:
    height, width = valid.shape
    for p in range(len(ys)):
        top, left, total = int(np.floor(ys[p])), int(np.floor(xs[p])), 0.0
        for y in range(max(top, 0), min(top + 2, height)):
            for x in range(max(left, 0), min(left + 2, width)):
                if valid[y, x]:
                    weight = (1 - abs(ys[p] - y)) * (1 - abs(xs[p] - x))
                    total += weight
                    for k in range(len(planes)):
                        out[p, k] += weight * planes[k, y, x]
        for k in range(len(planes)):
            out[p, k] /= total
