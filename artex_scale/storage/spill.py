"""Planes that are slow to work out and will be read again, kept in a temporary file."""

import os
import shutil
import tempfile
import threading
import weakref
from collections import defaultdict
from collections.abc import Hashable
from contextlib import suppress

import numpy as np

from artex_scale.core.stage import Planes
from artex_scale.core.window import Window

_SIDE = 512  # of the parts that are kept, so that a halo reads little more than its own


class Spill:
    """Windows of planes, by key. It is only ever a short cut: what does not fit is not kept.

    Its file has no name, so it vanishes with the spill or the process, however that ends.
    """

    def __init__(self, most_bytes: int) -> None:
        self._most, self._lock, self._process = most_bytes, threading.Lock(), 0
        #: Where each window of a key starts in the file.
        self._starts: dict[Hashable, dict[Window, int]] = defaultdict(dict)

    def _begin(self) -> None:
        self._process, self._end = os.getpid(), 0  # a forked child must not share the file
        self._starts.clear()
        self._file = tempfile.TemporaryFile(prefix="artex-", buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._room = min(self._most, shutil.disk_usage(tempfile.gettempdir()).free // 4)

    def clear(self) -> None:
        with self._lock:
            self._starts.clear()
            self._end = 0

    def keep(self, key: Hashable, window: Window, plane: Planes) -> bool:
        """False if there is no room."""
        with self._lock, suppress(OSError):
            if self._process != os.getpid():
                self._begin()
            for part in window.tiles(_SIDE):
                values = np.ascontiguousarray(plane[part.relative_to(window).slices])
                self._file.seek(self._end)
                if self._end > self._room or self._file.write(values.data) != values.nbytes:
                    return False
                self._starts[key][part], self._end = self._end, self._end + values.nbytes
            return True
        return False

    def recall(self, key: Hashable, window: Window, out: Planes) -> bool:
        """Fill `out` with a window of a plane, if all of that was kept."""
        with self._lock:
            kept = self._starts.get(key, {}) if self._process == os.getpid() else {}
            parts = {part: shared for part in kept if (shared := part.intersection(window)).size}
            is_kept = np.zeros(window.shape, bool)
            for shared in parts.values():
                is_kept[shared.relative_to(window).slices] = True
            if not is_kept.all():
                return False
            for part, shared in parts.items():
                rows = np.empty((shared.shape[0], part.shape[1]), np.float32)
                self._file.seek(kept[part] + (shared.top - part.top) * rows[0].nbytes)
                self._file.readinto(rows.data)
                out[shared.relative_to(window).slices] = rows[:, shared.relative_to(part).slices[1]]
        return True
