"""What some servers ask of their readers: signed URLs, a login, or few connections."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, urlsplit

from artex_scale.core.locations import scheme_of
from artex_scale.storage.buckets import Options, s3_server

if TYPE_CHECKING:
    from aiohttp import ClientSession

_AZURE_BLOBS = ".blob.core.windows.net"
_RENEWAL = timedelta(minutes=5)
_DATA_SPACE = ".dataspace.copernicus.eu"

#: By container and signature, whether a URL is to be signed by the Planetary Computer.
_needs_token: dict[tuple[str, str, str], bool] = {}
_data_space_connections = threading.BoundedSemaphore(4)
_thread = threading.local()


def signed(url: str) -> str:
    """The URL with a current token, if it is one of the Planetary Computer's.

    Its files lie in Azure's storage like anyone's. They are known by being refused as they are,
    and by its service having a token for them.
    """
    parts = urlsplit(url)
    if scheme_of(url) != "http" or not (parts.hostname or "").endswith(_AZURE_BLOBS):
        return url
    container = parts.path.lstrip("/").partition("/")[0]
    question = parts.netloc, container, parts.query + str(is_due := _is_due(parts.query))
    if question not in _needs_token:
        _needs_token[question] = is_due or _is_refused(url)
    if _needs_token[question]:
        if token := _token(parts.netloc.partition(".")[0], container):
            return parts._replace(query=token).geturl()
        _needs_token[question] = False
    return url


def _is_due(query: str) -> bool:
    """Whether a shared access signature has expired, or soon will."""
    with suppress(KeyError, ValueError):
        expiry = datetime.fromisoformat(parse_qs(query)["se"][0]).replace(tzinfo=UTC)
        return expiry < datetime.now(UTC) + _RENEWAL
    return False


def _is_refused(url: str) -> bool:
    import requests

    status = requests.head(url, timeout=60).status_code
    if status == 429 or status >= 500:
        raise ConnectionError(f"The server answered with status {status}")
    return status >= 400  # Azure says 404 or 409 to a stranger


def _token(account: str, container: str) -> str | None:
    """The SDK keeps each token, and renews it in its last minute."""
    from planetary_computer.sas import get_token
    from requests import HTTPError

    try:
        return get_token(account, container, retry_total=4).token
    except HTTPError:
        return None


def http_options(url: str) -> Options:
    return {"get_client": _session, "encoded": "?" in url}


async def _session(**options: object) -> "ClientSession":
    """One that follows the proxy variables and `.netrc`, and keeps the cookie of any host."""
    from aiohttp import ClientSession, CookieJar

    return ClientSession(trust_env=True, cookie_jar=CookieJar(unsafe=True))


def is_rationed(urls: Iterable[str]) -> bool:
    """Whether any is in the Copernicus Data Space, which allows an account four connections."""
    servers = (s3_server() if scheme_of(url) == "s3" else url for url in urls)
    return any((urlsplit(server).hostname or "").endswith(_DATA_SPACE) for server in servers)


@contextmanager
def connection_to(urls: Iterable[str]) -> Iterator[None]:
    """Wait for a turn, if the server allows only a few requests at once."""
    if getattr(_thread, "has_turn", False) or not is_rationed(urls):
        yield
        return
    with _data_space_connections:
        _thread.has_turn = True
        try:
            yield
        finally:
            _thread.has_turn = False
