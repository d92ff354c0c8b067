"""A remote file as a stream, of which a long read fetches many parts at once."""

import io
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_FIRST_PART, _LARGEST_PART, _MOST_AHEAD = 1 << 18, 1 << 22, 8


class RangeReader(io.RawIOBase):
    """`size` bytes that `fetch(start, end)` gives. The further a read has run, the more is ahead.

    So a header costs one small request, and a zip's member does not wait for each part in turn.
    """

    def __init__(self, fetch: Callable[[int, int], bytes], size: int) -> None:
        self._fetch, self._size = fetch, size
        self._pool = ThreadPoolExecutor(_MOST_AHEAD, thread_name_prefix="artex-ranges")
        self._position = self._run_start = 0
        #: Consecutive parts, each with its start and end.
        self._parts: list[tuple[int, int, Future[bytes]]] = []

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("Seek before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if self._position >= self._size:
            return 0
        self._request()
        start, _, part = self._parts[0]
        out = memoryview(buffer).cast("B")
        content = memoryview(part.result())[self._position - start :][: len(out)]
        out[: len(content)] = content
        self._position += len(content)
        return len(content)

    def _request(self) -> None:
        """Make the first part the one that holds the position, with enough others on their way."""
        position, parts = self._position, self._parts
        if not parts or not parts[0][0] <= position <= parts[-1][1]:
            self._run_start = position
            parts.clear()
        parts[:] = [part for part in parts if part[1] > position]
        run, start = position - self._run_start, parts[-1][1] if parts else position
        while start < self._size and len(parts) < _MOST_AHEAD and start - position <= run:
            end = min(start + min(max(run, _FIRST_PART), _LARGEST_PART), self._size)
            parts.append((start, end, self._pool.submit(self._fetch, start, end)))
            start = end

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        super().close()
