"""Files through fsspec, with failures that are safe to show."""

import errno
import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import Location, is_http, is_remote, plain, redact, scheme_of
from artex_scale.storage.buckets import CLOUDS, Options
from artex_scale.storage.ranges import RangeReader
from artex_scale.storage.web import connection_to, http_options, is_rationed, signed

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem
    from zarr.storage import FsspecStore

_REQUESTS_AT_ONCE = 32

#: What each provider calls the mark that changes when a file is replaced, the surest first.
_VERSIONS = ("ETag", "generation", "etag", "Last-Modified", "mtime")
#: Errors of the providers' libraries that mean there are no credentials, or wrong ones.
_NO_ACCESS = (
    *("NoCredentialsError", "PartialCredentialsError", "ProfileNotFound", "ConfigParseError"),
    *("CredentialRetrievalError", "TokenRetrievalError", "UnauthorizedSSOTokenError"),
    *("ClientAuthenticationError", "CredentialUnavailableError", "RefreshError"),
)


def zarr_store(location: Location) -> "str | FsspecStore":
    """What Zarr and xarray open a store by."""
    if not is_remote(location := plain(location)):
        return location
    from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
    from zarr.storage import FsspecStore

    files, path = filesystem(location)
    if scheme_of(location) == "az":  # in Zarr's own event loop, adlfs ends with a traceback
        return FsspecStore(AsyncFileSystemWrapper(files, asynchronous=True), path=path)
    return FsspecStore.from_url(location, _storage_options(location))


def _storage_options(location: Location) -> Options:
    if is_http(location):
        return http_options(str(location))
    provider = CLOUDS.get(scheme_of(location))
    with os_errors(location):
        return provider.options(str(location)) if provider else {}


def filesystem(location: Location) -> tuple["AbstractFileSystem", str]:
    """The file system of a path or URL, and the location's name within it."""
    from fsspec import filesystem

    url = plain(location)
    if named := re.match(r"(?:abfs|wasb|az)s?://([\w$-]+)@(\w+)\.\w+\.core\.([^?]*)", url):
        raise ArtexError(
            f"Azure's account is not taken from a URL: set AZURE_STORAGE_ACCOUNT_NAME={named[2]} "
            f"and give az://{named[1]}/{named[3].partition('/')[2]}."
        )
    if scheme_of(url) not in ("", "http", *CLOUDS):
        raise ArtexError(
            f"{redact(url)} has an unknown scheme: give a path, https://, s3://, gs:// or az://."
        )
    with os_errors(url):
        url = signed(url)
        options = _storage_options(url)
        if scheme_of(url) == "az" and not (options["account_name"] or options["connection_string"]):
            raise ArtexError(
                f"{redact(url)} names no account: set AZURE_STORAGE_ACCOUNT_NAME or "
                "AZURE_STORAGE_CONNECTION_STRING."
            )
        files = filesystem(scheme_of(url) or "file", **options)
        return files, files._strip_protocol(url)


@contextmanager
def os_errors(location: Location) -> Iterator[None]:
    """Turn the failures of a file system into an `OSError` that is safe to show."""
    try:
        yield
    except ImportError as error:
        raise ArtexError(
            f"{redact(location)} needs the cloud extra ({error}): install artex-scale[cloud]."
        ) from None
    except Exception as error:  # each provider's library has a family of its own
        is_safe = isinstance(error, OSError) and error.filename == redact(location)
        if isinstance(error, ArtexError) or (is_safe and not error.__cause__):
            raise
        raise _as_os_error(error, location) from None


def read_bytes(location: Location, limit: int | None = None) -> bytes:
    """The whole of a small file, or the first `limit` bytes of any."""
    if not is_remote(location := plain(location)):
        with Path(location).open("rb") as file:
            return file.read(limit)
    files, path = filesystem(location)
    with connection_to([location]), os_errors(location):
        return files.cat_file(path, start=None if limit is None else 0, end=limit)[:limit]


@contextmanager
def open_file(location: Location) -> Iterator[IO[bytes]]:
    """A file to read parts of. Errors that the caller makes of its content pass as they are."""
    if not is_remote(location := plain(location)):
        with Path(location).open("rb") as file:
            yield file
        return
    files, path = filesystem(location)
    with connection_to([location]):
        if is_http(location) or is_rationed([location]):  # which may not serve many ranges
            with os_errors(location):
                file = files.open(path, block_size=1 << 20)
            file.read = os_errors(location)(file.read)  # type: ignore[method-assign]
        else:
            file = RemoteFile(location)
        with file:
            yield file


class RemoteFile(io.BufferedReader):
    """A file at a URL. It goes to a worker as its name alone, with no credentials."""

    def __init__(self, location: str) -> None:
        super().__init__(RangeReader(partial(_fetch, location), identity(location)[1]))
        self._location = location

    def __reduce_ex__(self, protocol: object) -> tuple[type, tuple[str]]:
        return RemoteFile, (self._location,)


def _fetch(location: str, starts: list[int], ends: list[int]) -> list[bytes]:
    files, path = filesystem(location)
    with connection_to([location]), os_errors(location):
        parts = at_once(files, "cat_file", [path] * len(starts), start=starts, end=ends)
        if sum(map(len, parts)) != ends[-1] - starts[0]:
            raise OSError("The server sent another part of it than was asked for")
    return parts


def at_once(
    files: "AbstractFileSystem",
    method: str,
    *arguments: Iterable[object],
    **named: Iterable[object],
) -> list[Any]:
    """As `map`, for a method of a bucket's file system. The requests wait in fsspec's own loop.

    Its bulk methods would take the brackets in a name for a pattern.
    """
    import asyncio

    from fsspec.asyn import sync

    async def call(room: asyncio.Semaphore, *values: object) -> object:
        keywords = dict(zip(named, values[len(arguments) :], strict=True))
        async with room:
            return await getattr(files, f"_{method}")(*values[: len(arguments)], **keywords)

    async def gather() -> list[object]:
        room = asyncio.Semaphore(_REQUESTS_AT_ONCE)
        rows = zip(*arguments, *named.values(), strict=True)
        return await asyncio.gather(*(call(room, *row) for row in rows))

    return sync(files.loop, gather)


def names_from(start: str, most: int = 1000) -> list[str] | None:
    """The names in a bucket's folder that begin as the URL `start` ends, for a single request.

    None if there are more than `most`, or the provider is not S3. Folders' names end in a slash.
    """
    if scheme_of(start) != "s3":
        return None
    files, _ = filesystem(start)
    bucket, _, prefix = start.partition("://")[2].partition("/")
    query = {"Bucket": bucket, "Prefix": prefix, "Delimiter": "/", "MaxKeys": most}
    with connection_to([start]), os_errors(start):
        page = files.call_s3("list_objects_v2", **query, **files.req_kw)
    keys = [entry["Key"] for entry in page.get("Contents", ())]
    keys += [entry["Prefix"] for entry in page.get("CommonPrefixes", ())]
    return None if page.get("IsTruncated") else [key[prefix.rfind("/") + 1 :] for key in keys]


def identity(location: Location) -> tuple[str, int, str]:
    """The name, size and version of a file, which change when it is replaced. Reads no content."""
    if not is_remote(location := plain(location)):
        status = Path(location).stat()
        return os.path.realpath(location), status.st_size, str(status.st_mtime_ns)
    files, path = filesystem(location)
    with connection_to([location]), os_errors(location):
        info = files.info(path)
    return redact(location), info["size"] or 0, version_of(info)


def version_of(info: Mapping[str, object]) -> str:
    """What changes in fsspec's facts about a file when it is replaced."""
    return next((str(info[key]) for key in _VERSIONS if info.get(key)), "")


def _as_os_error(error: Exception, location: Location) -> OSError:
    cause = error.__cause__ or error  # fsspec calls every HTTP failure a missing file
    statuses = (getattr(cause, name, None) for name in ("status", "status_code", "code"))
    status = next((each for each in statuses if isinstance(each, int)), None)
    name = redact(location)
    if status == 404 or isinstance(cause if is_http(location) else error, FileNotFoundError):
        return FileNotFoundError(errno.ENOENT, "No such file", name)
    if isinstance(error, FileExistsError):
        return FileExistsError(errno.EEXIST, "It exists already", name)
    is_refused = isinstance(error, PermissionError) or str(error).startswith("Forbidden")
    if is_refused or status in (401, 403) or (status == 409 and is_http(location)):
        return PermissionError(errno.EACCES, f"Access was refused: {_remedy(location)}", name)
    reason = " ".join(redact(cause).split())[:300].rstrip(".") or type(cause).__name__
    if type(cause).__name__ in _NO_ACCESS or type(error).__name__ in _NO_ACCESS:
        return PermissionError(errno.EACCES, f"There are no usable credentials ({reason})", name)
    if status is not None and status >= 400:
        reason = f"The server answered with status {status}"
    return OSError(errno.EIO, reason, name)


def _remedy(location: Location) -> str:
    if scheme_of(location) == "s3":
        return (
            "check your credentials for this bucket, or set AWS_NO_SIGN_REQUEST=YES if it is "
            "public, or AWS_REQUEST_PAYER=requester if its readers pay"
        )
    if not is_http(location):
        return "check your credentials for this bucket"
    if "?" in str(location):
        return "its token may have expired, so get a new URL"
    return "if it needs a login, as NASA Earthdata does, put that in ~/.netrc"
