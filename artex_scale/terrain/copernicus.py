"""The public tiles of the Copernicus DEM, fetched once into a cache on each machine."""

import errno
import hashlib
import logging
import os
import ssl
from functools import cache, partial
from http.client import HTTPException
from itertools import product
from math import floor
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import certifi
from filelock import FileLock
from platformdirs import user_cache_path

from artex_scale.core.errors import ArtexError, sentence
from artex_scale.core.locations import is_http, join, redact
from artex_scale.geo.georef import LON_LAT
from artex_scale.geo.mapgrid import Bounds
from artex_scale.storage.retries import with_retries
from artex_scale.terrain.dem import PixelGrid

log = logging.getLogger(__name__)

#: Where the tiles' folders are. `{metres}` stands for 30 or 90.
PUBLIC_ADDRESS = "https://copernicus-dem-{metres}m.s3.amazonaws.com"
_CREDIT = (
    "Copernicus WorldDEM © DLR e.V. 2010-2014 and © Airbus Defence and Space GmbH 2014-2018, "
    "provided under COPERNICUS by the European Union and ESA"
)

#: Seconds of arc between columns, from each latitude to the next.
_COLUMN_SECONDS = {0: 1, 50: 1.5, 60: 2, 70: 3, 80: 5, 85: 10}
_LARGEST_TILE = 256 << 20
_TIMEOUT = 60


def address() -> str:
    return os.environ.get("ARTEX_COPERNICUS_URL") or PUBLIC_ADDRESS


@cache
def announce(url: str) -> None:
    source = redact(url).replace("{metres}", "30")
    log.info("Heights are fetched from %s as needed, and cached: %s.", source, _CREDIT)


def pixel_grid(lon: float, lat: float) -> PixelGrid:
    """The grid of the 30 m tiles at a place. Their samples lie on whole degrees."""
    width = max(seconds for start, seconds in _COLUMN_SECONDS.items() if abs(lat) >= start) / 3600
    west, north = floor(lon) - width / 2, floor(lat) + 1 + 0.5 / 3600
    return PixelGrid((width, 0, west, 0, -1 / 3600, north), LON_LAT, lon)


def cells(box: Bounds) -> list[tuple[int, int]]:
    """The west and south edges of the tiles that meet a box."""
    wests = range(floor(box.west), floor(box.east) + 1)
    souths = range(floor(box.south), floor(box.north) + 1)
    return [((w + 180) % 360 - 180, s) for w, s in product(wests, souths) if -90 <= s < 90]


def fetch(url: str, west: int, south: int) -> Path | None:
    """The cached file of a cell, or None for open sea. Some countries have tiles only at 90 m."""
    place = f"{'SN'[south >= 0]}{abs(south):02}_00_{'WE'[west >= 0]}{abs(west):03}_00"
    for metres in (30, 90):
        name = f"Copernicus_DSM_COG_{metres // 3}_{place}_DEM"
        source = join(url.replace("{metres}", str(metres)), name, f"{name}.tif")
        if (path := _cached(source, _cache(url) / f"{name}.tif")).stat().st_size:
            return path
    return None


def _cache(url: str) -> Path:
    """A folder for each address, so that a wrong one leaves no false record of sea."""
    root = Path(os.environ.get("ARTEX_DEM_CACHE") or user_cache_path("artex-scale") / "dem")
    return root.absolute() / hashlib.sha256(redact(url).encode()).hexdigest()[:12]


def _cached(url: str, path: Path) -> Path:
    """A copy of the file at `url`, which is empty if the server said that there is none."""
    if path.exists():
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                draft = path.with_suffix(".part")
                draft.write_bytes(with_retries(partial(_download, url), [url]))
                draft.replace(path)
                if size := path.stat().st_size:
                    log.info("Fetched %s (%.0f MB) into %s.", path.name, size / 1e6, path.parent)
    except OSError as error:
        cause = sentence(error).rstrip(".")
    else:
        return path
    raise ArtexError(
        f"A tile of the Copernicus DEM could not be fetched ({cause}); check the network, "
        "ARTEX_COPERNICUS_URL and ARTEX_DEM_CACHE, or give --dem FILE."
    )


def _download(url: str) -> bytes:
    """Only a 404 means that there is no tile. To take any other failure so would flatten land."""
    if not is_http(url):
        raise FileNotFoundError(errno.ENOENT, "Not an http or https address", url)
    trust = ssl.create_default_context()
    trust.load_verify_locations(certifi.where())  # Python on macOS may have none of its own
    try:
        with urlopen(url, timeout=_TIMEOUT, context=trust) as response:
            content = response.read(_LARGEST_TILE)
            if response.length or response.read(1):
                raise OSError("The download was cut short")
    except HTTPError as error:
        if error.code == 404:
            return b""
        lasting = error.code < 500 and error.code not in (408, 429)
        code = errno.EACCES if lasting else errno.EIO
        raise OSError(code, f"The server answered {error.code}", url) from None
    except (OSError, HTTPException) as error:
        raise OSError(errno.EIO, str(getattr(error, "reason", error)), url) from None
    if content[:2] not in (b"II", b"MM"):
        raise PermissionError(errno.EACCES, "The server sent something other than a TIFF", url)
    return content
