"""Decoding a compressed file about once, though the windows that are read from it overlap.

A tiled file is decoded in columns of blocks, and the latest stay in memory for the next window.
Zips, PNGs and compressed strips can be decoded only in whole rows, which memory could not hold.
Their stripes go to temporary files that have no name, and so vanish however the process ends.
"""

import errno
import os
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from artex_scale.errors import ArtexError
from artex_scale.grid import Shape, Window, round_up

STRIPE_BYTES = 16 << 20
MOST_STRIPES = 160
COLUMN_BYTES = 80 << 20

_PANEL = 256  # a stripe is stored in panels this wide, so that a window reads only its own


@dataclass
class _Slot:
    weight: int
    lock: threading.Lock = field(default_factory=threading.Lock)
    value: Any = None

    def __del__(self) -> None:
        if hasattr(self.value, "close"):
            self.value.close()


class _Recent:
    """Values up to a total weight, the least recently used going first. Each is made only once."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._lock = capacity, threading.Lock()
        self._slots: OrderedDict[Hashable, _Slot] = OrderedDict()
        if hasattr(os, "register_at_fork"):  # a child would share the files' positions
            os.register_at_fork(after_in_child=self._slots.clear)

    @contextmanager
    def hold(self, key: Hashable, weight: int, make: Callable[[], Any]) -> Iterator[Any]:
        with self._lock:
            self._slots[key] = slot = self._slots.pop(key, None) or _Slot(weight)
            while sum(held.weight for held in self._slots.values()) > self._capacity:
                self._slots.popitem(last=False)
        with slot.lock:
            if slot.value is None:
                slot.value = make()
            yield slot.value


_columns, _stripes, _streams = _Recent(COLUMN_BYTES), _Recent(MOST_STRIPES), _Recent(64)


@dataclass(frozen=True)
class Decoder:
    """`decode(window)` gives `count` planes of `dtype`, and `key` says of what."""

    key: Hashable
    decode: Callable[[Window], NDArray]
    count: int
    dtype: np.dtype
    shape: Shape
    block: Shape
    #: Names a stream, at which threads take turns: a second reader would start from the top.
    stream: str | None = None

    def read_by_columns(self, window: Window, out: NDArray) -> None:
        step = round_up(_PANEL, self.block[1])
        for left in range(window.left // step * step, window.right, step):
            column = window._replace(left=left, right=min(left + step, self.shape[1]))
            weight = self.count * column.size * self.dtype.itemsize
            with _columns.hold((self.key, column), weight, partial(self.decode, column)) as values:
                _paste(values, column, out, window)

    def read_by_stripes(self, window: Window, out: NDArray) -> None:
        height, width = self.shape
        rows = round_up(
            STRIPE_BYTES // (self.count * width * self.dtype.itemsize) or 1, self.block[0]
        )
        for top in range(window.top // rows * rows, window.bottom, rows):
            stripe = Window(top, 0, min(top + rows, height), width)
            with _stripes.hold((self.key, top), 1, partial(self._store, stripe)) as file:
                self._load(file, stripe, window, out)

    def _store(self, stripe: Window) -> IO[bytes]:
        with _streams.hold(self.stream, 1, object) if self.stream else nullcontext():
            values = self.decode(stripe)
        try:
            file = tempfile.TemporaryFile(prefix="artex-")  # noqa: SIM115
            for left in range(0, stripe.right, _PANEL):
                file.write(np.ascontiguousarray(values[..., left : left + _PANEL]).data)
            file.flush()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise ArtexError(
                f"{tempfile.gettempdir()} has no room to unpack the scene; "
                "free some, or set TMPDIR to a larger disk."
            ) from None
        return file

    def _load(self, file: Any, stripe: Window, window: Window, out: NDArray) -> None:
        first = window.left // _PANEL * _PANEL
        file.seek(self.count * stripe.shape[0] * first * self.dtype.itemsize)
        for left in range(first, window.right, _PANEL):
            panel = stripe._replace(left=left, right=min(left + _PANEL, stripe.right))
            values = np.empty((self.count, *panel.shape), self.dtype)
            file.readinto(values)
            _paste(values, panel, out, window)


def _paste(values: NDArray, place: Window, out: NDArray, window: Window) -> None:
    shared = place.intersection(window)
    out[:, *shared.relative_to(window).slices] = values[:, *shared.relative_to(place).slices]
