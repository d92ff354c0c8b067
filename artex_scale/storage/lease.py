"""A lock that works on a disk and in a bucket, and that a killed holder does not keep."""

import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

import psutil

from artex_scale.core.errors import LostWorkError
from artex_scale.storage.files import read_bytes
from artex_scale.storage.outputs import ConditionalWriteError, Storage

#: The holder rewrites the lock this often. A waiter takes one that stays the same for `ABANDONED`.
RENEWAL_SECONDS = 1.0
ABANDONED_SECONDS = 10.0

_RELEASED = b"released"  # stands in a lock that the bucket would not delete
_SETTLING_SECONDS = 0.5
_MOST_TRIES = 3
_HOST = socket.gethostname()

Result = TypeVar("Result")


@contextmanager
def lease(storage: Storage, path: str) -> Iterator[Callable[[], None]]:
    """Wait until no other process holds `path`, and hold it for the block.

    A holder that is paused for long loses the lock. It is given a function that raises if it has.
    """
    holder, released = f"{_HOST} {os.getpid()} {uuid.uuid4()} ".encode(), threading.Event()

    def is_held() -> bool:
        return _content(path).startswith(holder)

    def confirm() -> None:
        if not is_held():
            raise LostWorkError(path)

    def renew() -> None:
        while not released.wait(RENEWAL_SECONDS):
            with suppress(OSError):  # the holder's own work will meet the failure and report it
                if not is_held():
                    return
                storage.write(path, [holder, uuid.uuid4().bytes])

    _acquire(storage, path, holder)
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield confirm
    finally:
        released.set()
        renewer.join()
        if is_held():
            try:
                storage.remove(path)
            except PermissionError:
                storage.write(path, [_RELEASED])


def exclusively(path: str, action: Callable[[], Result]) -> Result:
    """The result of `action`, done under a lease. If that was lost meanwhile, it is done again."""
    for _ in range(_MOST_TRIES):
        with suppress(LostWorkError), lease(Storage(path), path) as confirm:
            result = action()
            confirm()
            return result
    raise LostWorkError(path)


def is_abandoned(storage: Storage, path: str) -> bool:
    """Whether a lock stands that its holder may have left behind."""
    return storage.size(path) not in (None, len(_RELEASED))


def _content(path: str) -> bytes:
    with suppress(FileNotFoundError):
        return read_bytes(path)
    return b""


def _is_dead(holder: bytes) -> bool:
    """Whether it was a process on this machine that has ended."""
    host, process, *_ = f"{holder.decode(errors='replace')}  ".split(" ")
    return host == _HOST and process.isdigit() and not psutil.pid_exists(int(process))


def _acquire(storage: Storage, path: str, holder: bytes) -> None:
    # Only changes of content count, because the clocks of two machines may disagree.
    seen, since = None, time.monotonic()
    while True:
        if not (content := _content(path)):  # s3fs takes seconds to give up creating
            try:
                return storage.create(path, holder)
            except FileExistsError:
                pass
            except ConditionalWriteError:
                content = _RELEASED
        if content != seen:
            seen, since = content, time.monotonic()
        if (
            content == _RELEASED
            or _is_dead(content)
            or time.monotonic() - since > ABANDONED_SECONDS
        ):
            # Written over, since it may be undeletable. Of two takers, the later one stays.
            storage.write(path, [holder])
            time.sleep(_SETTLING_SECONDS)
            if _content(path) == holder:
                return None
        time.sleep(0.1)
