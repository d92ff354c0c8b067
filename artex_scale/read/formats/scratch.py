"""Keeping what is slow to decode in temporary files, so that overlapping windows share it."""

import errno
import os
import sys
import tempfile
import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from io import BufferedRandom
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.errors import ArtexError
from artex_scale.core.window import Shape, Window, round_up
from artex_scale.read.formats.handles import close_idle

STRIPE_BYTES = 16 << 20
MOST_STRIPES = 160

_IDLE_SECONDS = 20
_PANEL = 256  # a stripe is stored in panels this wide, so that a window reads only its own
_HAS_PROC = sys.platform == "linux"

Value = TypeVar("Value")


class Scratch:
    """A file that holds `pieces` until it is dropped. GDAL can open it by its `path`.

    On Linux it has no name, so it vanishes however the process ends.
    """

    def __init__(self, pieces: Iterable[bytes | memoryview]) -> None:
        # Windows would not let GDAL open a NamedTemporaryFile that is still open here.
        descriptor, name = tempfile.mkstemp(prefix="artex-")
        self.file = os.fdopen(descriptor, "w+b")
        self.path = f"/proc/self/fd/{descriptor}" if _HAS_PROC else name
        if _HAS_PROC:
            Path(name).unlink()
        weakref.finalize(self, _remove, self.file, self.path, is_named=not _HAS_PROC)
        try:
            self.file.writelines(pieces)
            self.file.flush()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise ArtexError(
                f"{tempfile.gettempdir()} has no room to unpack the scene; "
                "free some, or set TMPDIR to a larger disk."
            ) from None


def _remove(file: BufferedRandom, path: str, *, is_named: bool) -> None:
    close_idle(lambda name: name.path == path)
    with suppress(OSError):  # on a full disk, its last bytes are still unwritten
        file.close()
    if is_named:
        Path(path).unlink(missing_ok=True)


@dataclass
class _Slot(Generic[Value]):
    used: float = 0
    lock: threading.Lock = field(default_factory=threading.Lock)
    value: Value | None = None
    is_claimed: bool = False


class LruCache(Generic[Value]):
    """Up to `capacity` values. Each is made once, however many threads ask for it.

    A newcomer displaces those that have lain idle, and then the least recently used.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity, self._lock = capacity, threading.Lock()
        self._slots: OrderedDict[Hashable, _Slot[Value]] = OrderedDict()
        if hasattr(os, "register_at_fork"):  # a child would share the positions of open files
            os.register_at_fork(after_in_child=self._slots.clear)

    @contextmanager
    def hold(
        self,
        key: Hashable,
        make: Callable[[], Value],
        meanwhile: Callable[[], object] | None = None,
    ) -> Iterator[Value]:
        """The value, for this thread alone. If another is making it, `meanwhile` is done first."""
        with self._lock:
            slot = self._slots.pop(key, None) or self._admit()
            self._slots[key], slot.used = slot, time.monotonic()
            is_being_made, slot.is_claimed = slot.is_claimed and slot.value is None, True
        if is_being_made and meanwhile:
            meanwhile()
        with slot.lock:
            if slot.value is None:
                slot.value = make()
            yield slot.value
            slot.used = time.monotonic()

    def _admit(self) -> _Slot[Value]:
        for key, slot in list(self._slots.items()):
            idle = time.monotonic() - slot.used > _IDLE_SECONDS and not slot.lock.locked()
            if idle or len(self._slots) >= self._capacity:
                del self._slots[key]
        return _Slot()


_stripes: LruCache[Scratch] = LruCache(MOST_STRIPES)
_streams: LruCache[list[Scratch]] = LruCache(64)


@dataclass(frozen=True)
class Stripes:
    """A file that can be decoded only in whole rows, such as compressed strips or a PNG.

    `decode(window)` gives `count` planes of `dtype`, and `key` says of what.
    """

    key: Hashable
    decode: Callable[[Window], NDArray]
    count: int
    dtype: np.dtype
    shape: Shape
    block_rows: int
    #: Whether a row can be reached only by decoding all those above it, which are then kept.
    is_stream: bool = False

    def read(self, window: Window, out: NDArray) -> None:
        rows = STRIPE_BYTES // (self.count * self.shape[1] * self.dtype.itemsize)
        stripes = list(Window.whole(self.shape).strips(round_up(rows or 1, self.block_rows)))
        for number, stripe in enumerate(stripes):
            if stripe.intersection(window).size:
                with self._stored(stripes, number) as stored:
                    self._load(stored.file, stripe, window, out)

    @contextmanager
    def _stored(self, stripes: list[Window], number: int) -> Iterator[Scratch]:
        if not self.is_stream:
            with _stripes.hold((self.key, number), partial(self._store, stripes[number])) as stored:
                yield stored
            return
        with _streams.hold(self.key, list) as above:
            above.extend(map(self._store, stripes[len(above) : number + 1]))
            yield above[number]

    def _store(self, stripe: Window) -> Scratch:
        values = self.decode(stripe)
        panels = (values[..., left : left + _PANEL] for left in range(0, stripe.right, _PANEL))
        return Scratch(np.ascontiguousarray(panel).data for panel in panels)

    def _load(self, file: BufferedRandom, stripe: Window, window: Window, out: NDArray) -> None:
        first = window.left // _PANEL * _PANEL
        file.seek(self.count * stripe.shape[0] * first * self.dtype.itemsize)
        for left in range(first, window.right, _PANEL):
            panel = stripe._replace(left=left, right=min(left + _PANEL, stripe.right))
            values = np.empty((self.count, *panel.shape), self.dtype)
            file.readinto(values.data)
            shared = panel.intersection(window)
            wanted = values[:, *shared.relative_to(panel).slices]
            out[:, *shared.relative_to(window).slices] = wanted
