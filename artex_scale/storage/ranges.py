"""A remote file as a stream, of which a long read fetches many parts at once."""

import io
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_FIRST_PART, _LARGEST_PART, _MOST_PARTS = 1 << 18, 1 << 22, 16


class RangeReader(io.RawIOBase):
    """`size` bytes that `fetch(starts, ends)` gives. The further a read has run, the more it asks.

    So a header costs one small request, and a zip's member does not wait for each part in turn.
    """

    def __init__(self, fetch: Callable[[list[int], list[int]], list[bytes]], size: int) -> None:
        self._fetch, self._size = fetch, size
        self._position = self._run_start = 0
        #: Consecutive parts, by where they start.
        self._parts: dict[int, bytes] = {}

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("Seek before the start of the file")
        if position != self._position:
            self._position = self._run_start = position
        return position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        position = self._position
        if position >= self._size:
            return 0
        held = (start for start, part in self._parts.items() if 0 <= position - start < len(part))
        if (start := next(held, None)) is None:
            ahead = min(max(position - self._run_start, _FIRST_PART), _MOST_PARTS * _LARGEST_PART)
            start, end = position, min(position + ahead, self._size)
            starts = list(range(start, end, _LARGEST_PART))
            self._parts.clear()
            self._parts.update(zip(starts, self._fetch(starts, [*starts[1:], end]), strict=True))
        out = memoryview(buffer).cast("B")
        content = memoryview(self._parts[start])[position - start :][: len(out)]
        out[: len(content)] = content
        self._position += len(content)
        return len(content)
