"""Open GDAL datasets, kept for the next window.

A dataset holds decoded blocks and, in a zip, its place in the stream. It serves one thread at once.
"""

import os
import threading
import warnings
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import rasterio
from rasterio.env import set_gdal_config
from rasterio.errors import NotGeoreferencedWarning

from artex_scale.io.remote import gdal_settings

MOST_IDLE = 16
BLOCK_CACHE_BYTES = 64 << 20

_idle: list[tuple[Hashable, Any]] = []
_lock = threading.Lock()

if hasattr(os, "register_at_fork"):  # a child would share each file's position with its parent
    os.register_at_fork(after_in_child=_idle.clear)


@cache
def _limit_block_cache() -> None:
    """GDAL would fill 5% of the machine's memory with blocks that are not read again."""
    if "GDAL_CACHEMAX" not in os.environ:
        set_gdal_config("GDAL_CACHEMAX", BLOCK_CACHE_BYTES)


def _is_remote(path: str) -> bool:
    return "/vsicurl/" in path or "/vsis3/" in path


def _open(path: str) -> Any:
    _limit_block_cache()
    # Not catch_warnings, which is unsafe among threads. Pictures are ordinary scenes here.
    warnings.filterwarnings("ignore", "Dataset has no geotransform", NotGeoreferencedWarning)
    # Direct reads take only a window's part of each uncompressed strip. Listing the folder would
    # make an archive of n chips cost n².
    with rasterio.Env(GTIFF_DIRECT_IO=not _is_remote(path), GDAL_DISABLE_READDIR_ON_OPEN="TRUE"):
        return rasterio.open(path)


@contextmanager
def borrow(path: str, version: Hashable) -> Iterator[Any]:
    """A dataset for this thread alone. One that fails is not used again."""
    key = path, version
    with _lock:
        places = [place for place, (held, _) in enumerate(_idle) if held == key]
        dataset = _idle.pop(places[-1])[1] if places else None
    with rasterio.Env(**gdal_settings() if _is_remote(path) else {}):
        dataset = _open(path) if dataset is None else dataset
        try:
            yield dataset
        except BaseException:
            dataset.close()
            raise
    with _lock:
        _idle.append((key, dataset))
        surplus = [_idle.pop(0) for _ in _idle[MOST_IDLE:]]
    for _, oldest in surplus:
        oldest.close()
