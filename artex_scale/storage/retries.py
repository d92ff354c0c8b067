"""Trying again when a disk or a server fails for a moment."""

import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from artex_scale.core.errors import DISK_FULL, ArtexError, UnreachableError
from artex_scale.core.locations import is_remote, redact
from artex_scale.storage.files import identity

Result = TypeVar("Result")

#: Seconds to wait before each new attempt. A disk that fails twice will not mend, but a server may.
LOCAL_WAITS = (0.2,)
REMOTE_WAITS = (0.5, 1, 2, 4, 8, 16)

#: No new attempt starts after this long, since each may hold a library's own retries.
_LONGEST_SECONDS = 35

#: Servers that were found to be away. For a while, all that needs one fails without that wait.
_lost_until: dict[str, float] = {}
forget_lost_servers = _lost_until.clear


def origin_of(location: object) -> str:
    """The `scheme://host` of a URL."""
    return "/".join(redact(location).split("/")[:3])


def with_retries(action: Callable[[], Result], locations: Iterable[object]) -> Result:
    """The result of `action`, which uses `locations` and is safe to repeat.

    If the attempts run out because a whole server is away, this raises `UnreachableError`.
    """
    origins = dict.fromkeys(origin_of(each) for each in locations if is_remote(each))
    for origin in origins:
        if time.monotonic() < _lost_until.get(origin, 0):
            raise UnreachableError(origin)
    waits, began = iter(REMOTE_WAITS if origins else LOCAL_WAITS), time.monotonic()
    while True:
        try:
            return action()
        except Exception as error:
            if not _may_pass(error):
                raise
            if (wait := next(waits, None)) is None or time.monotonic() - began > _LONGEST_SECONDS:
                for origin in filter(_is_away, origins):
                    _lost_until[origin] = time.monotonic() + _LONGEST_SECONDS
                    raise UnreachableError(origin) from None
                raise
        time.sleep(wait)


def _is_away(origin: str) -> bool:
    """A server that is there says that this file is missing, or that it may not be read."""
    try:
        identity(f"{origin}/.artex")
    except OSError as error:
        return _may_pass(error)
    except ArtexError:  # a plain install cannot ask
        pass
    return False


def _may_pass(error: BaseException | None) -> bool:
    """Whether an input or output error lies behind this one, of a kind that waiting can cure."""
    while error is not None:
        if isinstance(error, FileNotFoundError | PermissionError | UnreachableError):
            return False
        if isinstance(error, OSError):
            return error.errno not in DISK_FULL
        error = error.__cause__ or error.__context__
    return False
