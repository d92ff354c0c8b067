"""Windows of files that can be decoded only in whole rows: zips, PNGs and compressed strips.

Such a file is decoded once, a stripe of rows at a time, into temporary files that have no name and
so vanish with the process, however it ends. The stripes used longest ago are dropped first.
"""

import errno
import os
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import IO

import numpy as np
from numpy.typing import NDArray

from artex_scale.errors import ArtexError
from artex_scale.grid import Window

STRIPE_BYTES = 16 << 20
MOST_STRIPES = 160
_COLUMNS = 256  # a stripe is stored in panels this wide, so that a window reads only its own


@dataclass
class _Stripe:
    lock: threading.Lock = field(default_factory=threading.Lock)
    file: IO[bytes] | None = None

    def __del__(self) -> None:
        if self.file:
            self.file.close()


_stripes: OrderedDict[Hashable, _Stripe] = OrderedDict()
_lock = threading.Lock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_stripes.clear)


def _stripe(key: Hashable) -> _Stripe:
    with _lock:
        _stripes[key] = stripe = _stripes.pop(key, None) or _Stripe()
        if len(_stripes) > MOST_STRIPES:
            _stripes.popitem(last=False)
    return stripe


@dataclass(frozen=True)
class Spool:
    """`decode(window)` gives `(planes, rows, columns)` of `dtype`, and `key` says of what."""

    key: Hashable
    decode: Callable[[Window], NDArray]
    shape: tuple[int, int, int]
    dtype: np.dtype
    #: Stripes hold whole blocks of this many rows.
    block_rows: int = 1

    def read(self, window: Window, out: NDArray) -> None:
        count, height, width = self.shape
        blocks = STRIPE_BYTES // (count * width * self.dtype.itemsize * self.block_rows)
        rows = max(blocks, 1) * self.block_rows
        for top in range(window.top // rows * rows, window.bottom, rows):
            extent = Window(top, 0, min(top + rows, height), width)
            stripe = _stripe((self.key, top))
            with stripe.lock:
                stripe.file = stripe.file or _store(self.decode(extent))
                self._copy(stripe.file, extent, window, out)

    def _copy(self, file: IO[bytes], extent: Window, window: Window, out: NDArray) -> None:
        count, rows = self.shape[0], extent.shape[0]
        first = window.left // _COLUMNS * _COLUMNS
        file.seek(count * rows * first * self.dtype.itemsize)
        for left in range(first, window.right, _COLUMNS):
            panel = extent.intersection(extent._replace(left=left, right=left + _COLUMNS))
            values = np.empty((count, *panel.shape), self.dtype)
            file.readinto(values)  # type: ignore[attr-defined]
            part = panel.intersection(window)
            out[:, *part.relative_to(window).slices] = values[:, *part.relative_to(panel).slices]


def _store(values: NDArray) -> IO[bytes]:
    try:
        file = tempfile.TemporaryFile(prefix="artex-")  # noqa: SIM115
        for left in range(0, values.shape[-1], _COLUMNS):
            file.write(np.ascontiguousarray(values[..., left : left + _COLUMNS]).data)
        file.flush()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise ArtexError(
            f"{tempfile.gettempdir()} has no room to unpack the scene; "
            "free some, or set TMPDIR to a larger disk."
        ) from None
    return file
