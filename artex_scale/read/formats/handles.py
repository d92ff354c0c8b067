"""Open GDAL datasets, kept for the next window.

A dataset holds its header and its latest blocks. It serves one thread at a time.
"""

import atexit
import math
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio
from rasterio.env import get_gdal_config
from rasterio.errors import RasterioIOError
from rasterio.io import DatasetReader
from rasterio.session import DummySession

from artex_scale.geo.georef import QuietReader
from artex_scale.read.formats.tiff_tags import RECORD_TAG
from artex_scale.storage.gdal_access import gdal_env, gdal_path, stands_alone

MOST_IDLE = 64  # so that a series keeps its dates open
MOST_CACHED = 64 << 20

_SMALL_CACHE = 256 << 20  # which needs no bound of ours
_MOST_CHECKED = 100_000


@dataclass(frozen=True)
class Opening:
    """One look at a file. All that is cached of the file is kept under it, on any worker.

    So a scene that is opened again is read afresh, even if its size and time have not changed.
    """

    token: bytes = field(default_factory=lambda: os.urandom(12), repr=False)

    def __dask_tokenize__(self) -> None:
        """It is no part of a fingerprint."""


@dataclass(frozen=True)
class Name:
    """What a dataset is kept under."""

    path: str
    opening: Opening
    #: The remote files that it reads, which are not all known until it is open.
    urls: frozenset[str] = field(compare=False)
    credentials: int = 0


class _Idle(NamedTuple):
    name: Name
    dataset: DatasetReader
    #: The bytes that it has decoded, and that GDAL may still hold for it.
    decoded: float


_idle: list[_Idle] = []
_lock = threading.RLock()  # the garbage collector may call `close_idle` at any time

if hasattr(os, "register_at_fork"):  # a child would share each file's position with its parent
    os.register_at_fork(after_in_child=_idle.clear)


class CutShortError(RasterioIOError):
    pass


@contextmanager
def borrow(name: Name, decodes: float = 0) -> Iterator[DatasetReader]:
    """A dataset for this thread alone. One that fails is not used again.

    GDAL's cache may take 5% of the machine's memory, and its size is not ours to set. Closing a
    dataset drops its blocks, so that is done once it `decodes` too many bytes. Pass infinity for
    blocks that are not worth keeping.
    """
    if name.urls:  # GDAL remembers the bytes of a URL until a dataset that reads it is closed
        close_idle(lambda other: other.opening != name.opening and bool(other.urls & name.urls))
    with gdal_env(name.path, name.urls, GDAL_DISABLE_READDIR_ON_OPEN=_listing(name)) as access:
        name = replace(name, path=access.path, credentials=access.credentials)
        with _lock:
            entry = next((entry for entry in _idle[::-1] if entry.name == name), None)
            if entry:
                _idle.remove(entry)
        dataset = entry.dataset if entry else _open(name.path)
        try:
            yield dataset
        except BaseException:
            dataset.close()
            raise
    # Windows lets no open file be replaced, and what artex made it may have to make again.
    if decodes == math.inf or (os.name == "nt" and RECORD_TAG in dataset.tags()):
        dataset.close()
        return
    most = MOST_CACHED if decodes and get_gdal_config("GDAL_CACHEMAX") > _SMALL_CACHE else math.inf
    surplus = []
    with _lock:
        _idle.append(_Idle(name, dataset, decodes + (entry.decoded if entry else 0)))
        while len(_idle) > MOST_IDLE or sum(idle.decoded for idle in _idle) > most:
            surplus.append(_idle.pop(0))
    for oldest in surplus:
        oldest.dataset.close()


def _listing(name: Name) -> str:
    """GDAL is never to list a folder, which would make an archive of n chips cost n²."""
    own = (url for url in name.urls if gdal_path(url) == name.path)
    return "EMPTY_DIR" if any(_stands_alone(url, name.opening) for url in own) else "TRUE"


@lru_cache(maxsize=4 * MOST_IDLE)
def _stands_alone(url: str, opening: Opening) -> bool:
    return stands_alone(url)


def close_idle(chosen: Callable[[Name], bool]) -> None:
    """Close the chosen datasets, of those that no thread is using."""
    for entry in [entry for entry in _idle if chosen(entry.name)]:
        with suppress(ValueError):  # another thread has just borrowed it
            with _lock:
                _idle.remove(entry)
            entry.dataset.close()


# Left to the interpreter's teardown, rasterio 1.5 fails in closing them.
atexit.register(close_idle, lambda name: True)


def _open(path: str) -> DatasetReader:
    is_local = not path.startswith("/vsi")
    # Direct reads take only a window's part of each uncompressed strip.
    with rasterio.Env(DummySession(), GTIFF_DIRECT_IO=is_local):
        dataset = QuietReader(path, sharing=False)
    if is_local and not dataset.compression and _is_cut_short(dataset, path):
        dataset.close()
        raise CutShortError("it ends before its last pixel")
    return dataset


def _is_cut_short(dataset: DatasetReader, path: str) -> bool:
    """GDAL does not notice when a direct read, or one of an ENVI file, passes the end."""
    if dataset.driver not in ("GTiff", "ENVI"):
        return False
    size = Path(path).stat().st_size
    depth = np.dtype(dataset.dtypes[0].replace("complex_int16", "int32")).itemsize
    needed = dataset.height * dataset.width * dataset.count * depth
    if dataset.driver == "ENVI":
        header = dataset.tags(ns="ENVI")
        packed = header.get("file_compression") == "1"
        offset = header.get("header_offset", "").strip() or "0"
        return not offset.isdecimal() or (not packed and size < needed + int(offset))

    def end(band: int, row: int, column: int) -> int:
        items = (f"BLOCK_{item}_{column}_{row}" for item in ("OFFSET", "SIZE"))
        return sum(int(dataset.get_tag_item(item, "TIFF", bidx=band) or 0) for item in items)

    rows, columns = -(-np.array(dataset.shape) // dataset.block_shapes[0])
    if end(dataset.count, rows - 1, columns - 1) > size:
        return True
    # A file that is too small for its pixels may be sparse, or have its blocks in another order.
    blocks = product(dataset.indexes, range(rows), range(columns)) if size < needed else ()
    return any(end(*block) > size for block in islice(blocks, _MOST_CHECKED))
