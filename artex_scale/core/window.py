"""Rectangles of pixels, and how a scene is cut into them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, int]

#: Blocks start on multiples of this, which anchors every coarse grid to the scene's origin.
ALIGNMENT = 64


def round_up(length: int, multiple: int = ALIGNMENT) -> int:
    return -(-length // multiple) * multiple


class Window(NamedTuple):
    """Rows `top` to `bottom` and columns `left` to `right`, the ends excluded."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> "Window":
        """All of an array's last two axes."""
        return cls(0, 0, shape[-2], shape[-1])

    @classmethod
    def bounding(cls, mask: NDArray[np.bool_]) -> "Window":
        """The least window that holds every true pixel."""
        rows, columns = (np.flatnonzero(mask.any(axis)).tolist() for axis in (1, 0))
        return cls(rows[0], columns[0], rows[-1] + 1, columns[-1] + 1) if rows else cls(0, 0, 0, 0)

    @classmethod
    def holding(cls, windows: Iterable["Window"]) -> "Window":
        """The least window that holds them all."""
        tops, lefts, bottoms, rights = zip(*windows, strict=True)
        return cls(min(tops), min(lefts), max(bottoms), max(rights))

    @property
    def shape(self) -> Shape:
        return max(self.bottom - self.top, 0), max(self.right - self.left, 0)

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def intersection(self, other: "Window") -> "Window":
        """The pixels in both; its `size` is 0 if there are none."""
        return Window(
            max(self.top, other.top),
            max(self.left, other.left),
            min(self.bottom, other.bottom),
            min(self.right, other.right),
        )

    def relative_to(self, outer: "Window") -> "Window":
        """The same pixels, counted from the corner of `outer`."""
        return self.moved(-outer.top, -outer.left)

    def moved(self, rows: int, columns: int) -> "Window":
        top, left, bottom, right = self
        return Window(top + rows, left + columns, bottom + rows, right + columns)

    def coarsened(self, side: int) -> "Window":
        """The cells of `side` × `side` pixels that this window touches."""
        top, left, bottom, right = self
        return Window(top // side, left // side, -(-bottom // side), -(-right // side))

    def refined(self, side: int) -> "Window":
        """The pixels of this window of cells, each of `side` × `side`."""
        return Window(*(side * edge for edge in self))

    def aligned(self, side: int) -> "Window":
        """The least window of whole cells of `side` × `side` that holds this one."""
        return self.coarsened(side).refined(side)

    def grown(self, border: int) -> "Window":
        """This window with `border` more pixels on every side."""
        top, left, bottom, right = self
        return Window(top - border, left - border, bottom + border, right + border)

    def strips(self, rows: int) -> Iterator["Window"]:
        """Its parts from the top down, cut at each multiple of `rows`."""
        for top in range(self.top // rows * rows, self.bottom, rows):
            yield self._replace(top=top, bottom=top + rows).intersection(self)

    def rims(self, width: int) -> list["Window"]:
        """The strips along its four sides."""
        return [
            self._replace(bottom=self.top + width),
            self._replace(top=self.bottom - width),
            self._replace(right=self.left + width),
            self._replace(left=self.right - width),
        ]

    def with_halo(self, halo: int, shape: tuple[int, ...]) -> "Window":
        """The aligned block of a scene of `shape` that holds every pixel within `halo`."""
        return self.grown(halo).aligned(ALIGNMENT).intersection(Window.whole(shape))

    def tiles(self, side: int) -> Iterator["Window"]:
        """Squares that cover this window in reading order, cut short at its far edges."""
        for top in range(self.top, self.bottom, side):
            for left in range(self.left, self.right, side):
                yield Window(top, left, top + side, left + side).intersection(self)
