"""Rasters at a URL, as GDAL reaches them."""

import os
import re
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import Location, is_http, is_remote, plain, redact, scheme_of
from artex_scale.storage.buckets import CLOUDS, Settings
from artex_scale.storage.files import filesystem, identity, names_from, os_errors
from artex_scale.storage.web import connection_to, is_rationed, signed

if TYPE_CHECKING:
    from fsspec.implementations.http import HTTPFileSystem
    from rasterio.session import Session

_URL = re.compile(r'(?<=/vsicurl/)[^}"]+')
_DEFAULTS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",  # look for side files without listing the bucket
    "GDAL_HTTP_MAX_RETRY": "4",
    "GDAL_HTTP_RETRY_DELAY": "0.5",
    "GDAL_HTTP_CONNECTTIMEOUT": "30",
    "GDAL_HTTP_LOW_SPEED_TIME": "60",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
    # Otherwise a failed request, or a file since replaced, is remembered for good.
    "CPL_VSIL_CURL_NON_CACHED": "/vsis3/:/vsigs/:/vsiaz/:/vsicurl/",
    # The main thread's options hold in every thread that sets none, and its header may be a token.
    "GDAL_HTTP_HEADERS": "",
}
_LOGIN_SECONDS = 900
_NO_SIDE_FILES = (".tif", ".tiff", ".json", ".png", ".qml", "/")
_MOST_NAMESAKES = 100

#: By process and host, when its login is next to be made sure of.
_logins: dict[tuple[int, str], float] = {}
_login_lock = threading.Lock()


class GdalAccess(NamedTuple):
    """The name to open. A dataset that was opened under other `credentials` may have expired."""

    path: str
    credentials: int


def gdal_path(location: Location) -> str:
    """The name by which GDAL opens a path or URL, inside `gdal_env`."""
    if is_http(location):
        return f"/vsicurl/{location}"
    if (scheme := scheme_of(location)) in CLOUDS:
        return f"/vsi{scheme}/{str(location).partition('://')[2]}"
    return plain(location)


@contextmanager
def gdal_env(location: str, urls: Collection[str] = (), **options: str) -> Iterator[GdalAccess]:
    """The settings and current credentials with which GDAL reads a path or URL.

    For a name that only GDAL understands, such as a VRT or a file in a zip, give its `urls`.
    """
    import rasterio

    path, urls = gdal_path(location), urls or [location] * is_remote(plain(location))
    defaults = dict(_DEFAULTS) if urls else {}
    credentials: Settings = {}
    for url in urls:
        with os_errors(url):
            if provider := CLOUDS.get(scheme_of(url)):
                credentials |= provider.gdal_settings(filesystem(url)[0], url)
            elif is_http(url):
                defaults["GDAL_HTTP_COOKIEFILE"] = _cookies(next(iter(_URL.findall(path)), url))
                path = _URL.sub(lambda found: signed(found[0]), path)
    if "GDAL_HTTP_HEADERS" in credentials and (others := [u for u in urls if scheme_of(u) != "gs"]):
        raise ArtexError(
            f"A raster in gs:// refers to {redact(others[0])}, which would be sent your Google "
            "token: copy them to one place."
        )
    if is_rationed(urls):
        defaults["GDAL_HTTP_MULTIRANGE"] = "SERIAL"
    settings = {name: os.environ.get(name, value) for name, value in defaults.items()}
    # rasterio takes AWS keys only from a session, and without one it would import boto3.
    keys = {name: credentials[name] for name in credentials if "ACCESS_KEY" in name}
    settings |= {name: value for name, value in credentials.items() if name not in keys}
    with connection_to(urls), rasterio.Env(_session_type()(keys), **settings | options):
        try:
            yield GdalAccess(path, hash(frozenset(credentials.items())))
        except rasterio.errors.RasterioIOError:
            for url in _URL.findall(path):
                _require_access(url)
            raise


def stands_alone(url: str) -> bool:
    """Whether a GeoTIFF is known to have no side file, for which GDAL would ask a dozen times."""
    stem, _, suffix = url.rpartition(".")
    if suffix.lower() not in ("tif", "tiff"):
        return False
    try:
        names = names_from(stem, _MOST_NAMESAKES)
    except OSError:  # keys may read a file and yet not list its folder
        return False
    return bool(names) and all(name.lower().endswith(_NO_SIDE_FILES) for name in names or ())


def _require_access(url: str) -> None:
    """GDAL tells an expired signature no differently from a fault that waiting would cure."""
    try:
        identity(url)
    except PermissionError as refusal:
        raise refusal from None
    except OSError:
        return


def _cookies(url: str) -> str:
    """A file with the cookies that a single sign-on, such as NASA's Earthdata Login, has given.

    It redirects to a host whose password is in `.netrc`, and then back. fsspec does that for GDAL,
    whose libcurl 8.16 loses the password on the way. With no name, libcurl still keeps the cookies
    of one request's redirects.
    """
    names = os.environ.get("NETRC"), "~/.netrc", "~/_netrc"
    if not any(Path(name).expanduser().is_file() for name in names if name):
        return ""
    login = os.getpid(), urlsplit(url).netloc
    jar = Path(_private_folder(login[0]).name, re.sub(r"\W", "_", redact(url).split("/")[2]))
    with _login_lock:
        if time.monotonic() > _logins.get(login, -1):
            from fsspec.asyn import sync

            identity(url)
            files, _ = filesystem(url)
            jar.with_suffix(".new").write_text(sync(files.loop, _netscape_cookies, files), "utf-8")
            jar.with_suffix(".new").replace(jar)
            _logins[login] = time.monotonic() + _LOGIN_SECONDS
    return str(jar)


async def _netscape_cookies(files: "HTTPFileSystem") -> str:
    rows = (
        (c["domain"], "TRUE", c["path"], str(bool(c["secure"])).upper(), "0", c.key, c.value)
        for c in (await files.set_session()).cookie_jar
    )
    return "".join("\t".join(row) + "\n" for row in rows)


@cache
def _private_folder(process: int) -> "TemporaryDirectory[str]":
    """A folder that only this user may read, and that goes when the process ends."""
    return TemporaryDirectory(prefix="artex-cookies-")


@cache
def _session_type() -> "type[Session]":
    from rasterio.session import DummySession

    class Keys(DummySession):
        def __init__(self, keys: Settings) -> None:
            self.credentials = keys

        def get_credential_options(self) -> Settings:
            return self.credentials

    return Keys
