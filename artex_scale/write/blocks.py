"""Rasters as the compressed blocks of a GeoTIFF.

Whoever computes a tile also cuts and compresses it, overviews included. Writing the file is then
mostly copying: only blocks that several tiles share are decoded and joined.
"""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from artex_scale.core.stage import Output
from artex_scale.core.window import Shape, Window

BLOCK = 512


class Block(NamedTuple):
    """A square of one band. Level 0 is the raster itself, and each overview is half as wide."""

    level: int
    row: int
    column: int
    band: int

    @property
    def window(self) -> Window:
        top, left = self.row * BLOCK, self.column * BLOCK
        return Window(top, left, top + BLOCK, left + BLOCK)


class Piece(NamedTuple):
    """What one tile has of a block. `content` is the bytes, or says where they are."""

    block: Block
    window: Window
    content: Any


#: Each output's whole blocks, in the order that `join` gives them.
Contents = Mapping[Output, Iterable[tuple[Block, bytes]]]
#: Turns the content of a piece into its bytes.
Fetch = Callable[[Any], bytes]


def level_shapes(shape: Shape, *, overviews: bool) -> list[Shape]:
    """The raster's shape, then that of each overview down to a single block."""
    shapes = [shape]
    while overviews and max(shapes[-1]) > BLOCK:
        shapes.append(_halved(Window.whole(shapes[-1])).shape)
    return shapes


def _halved(window: Window) -> Window:
    return Window(*((edge + 1) // 2 for edge in window))


def cut(pixels: NDArray, window: Window, output: Output, shapes: list[Shape]) -> Iterator[Piece]:
    """Compress the `(bands, rows, columns)` that fill `window`, at every level.

    An overview takes every second pixel of the level above, so it invents no value.
    """
    for level, shape in enumerate(shapes):
        if not window.size:
            return
        for square in squares(window):
            part = square.intersection(window)
            whole = part == square.intersection(Window.whole(shape))
            for band, plane in enumerate(pixels[:, *part.relative_to(window).slices]):
                block = Block(level, square.top // BLOCK, square.left // BLOCK, band)
                stored = _padded(plane, output) if whole else plane
                yield Piece(block, part, _compress(stored, output))
        if level + 1 < len(shapes):
            pixels = np.ascontiguousarray(pixels[:, window.top % 2 :: 2, window.left % 2 :: 2])
            window = _halved(window)


def squares(window: Window) -> Iterator[Window]:
    """The blocks that a window touches."""
    for top in range(window.top // BLOCK * BLOCK, window.bottom, BLOCK):
        for left in range(window.left // BLOCK * BLOCK, window.right, BLOCK):
            yield Window(top, left, top + BLOCK, left + BLOCK)


def join(
    pieces: Iterable[Piece], output: Output, fetch: Fetch = bytes
) -> Iterator[tuple[Block, bytes]]:
    """Whole blocks in the order of a Cloud-Optimised GeoTIFF: smallest overview first, by rows."""
    by_block: dict[Block, list[Piece]] = defaultdict(list)
    for piece in pieces:
        by_block[piece.block].append(piece)
    order = sorted(by_block, key=lambda block: (-block.level, block))
    contents = (fetch(piece.content) for block in order for piece in by_block[block])
    for block in order:
        if len(by_block[block]) == 1:
            yield block, next(contents)
            continue
        joined = _empty(output)
        for piece in by_block[block]:
            pixels = np.frombuffer(isal_zlib.decompress(next(contents)), output.dtype)
            place = piece.window.relative_to(block.window)
            joined[place.slices] = pixels.reshape(place.shape)
        yield block, _compress(joined, output)


def decode(content: bytes, output: Output) -> NDArray:
    """The pixels of a whole block."""
    return np.frombuffer(isal_zlib.decompress(content), output.dtype).reshape(BLOCK, BLOCK)


def _empty(output: Output) -> NDArray:
    return np.full((BLOCK, BLOCK), output.nodata, output.dtype)


def _padded(plane: NDArray, output: Output) -> NDArray:
    if plane.shape == (BLOCK, BLOCK):
        return plane
    padded = _empty(output)
    padded[Window.whole(plane.shape).slices] = plane
    return padded


def _compress(plane: NDArray, output: Output) -> bytes:
    """ISA-L writes ordinary deflate streams, four times as fast as zlib and about as small."""
    pixels = np.ascontiguousarray(plane, output.dtype)
    if output.dtype.itemsize > 1 and _is_noise(pixels[len(pixels) // 2 :][:4]):
        return zlib.compress(pixels.data, 0)  # stored as it is, it also reads far faster
    return isal_zlib.compress(pixels.data, 2)


def _is_noise(rows: NDArray) -> bool:
    """Whether deflate would save too little to be worth its time."""
    return len(isal_zlib.compress(rows.data, 2)) > 0.6 * rows.nbytes
