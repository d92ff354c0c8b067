"""Scenes from STAC: an item, a static catalogue, or a search of an API.

An item only says which files make a scene, and when it was taken. Grid, units and nodata are
read from the files, so an item that contradicts them does no harm.
"""

import json
import logging
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NotRequired, TypeAlias, TypedDict, cast
from urllib.parse import parse_qsl, unquote, urljoin, urlsplit

import numpy as np

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import file_name, is_http, is_remote, plain, redact
from artex_scale.geo.mapgrid import Bounds
from artex_scale.read.dates import orbit_in
from artex_scale.read.infer.naming import side_files_among
from artex_scale.read.names import POLARISATIONS, layer_name, polarisation
from artex_scale.read.sources import Stack
from artex_scale.scene.times import iso, parse_time
from artex_scale.storage.files import read_bytes
from artex_scale.storage.retries import with_retries

if TYPE_CHECKING:
    import pystac
    import pystac_client
    import requests

log = logging.getLogger(__name__)

StacObject: TypeAlias = (
    "pystac.Item | pystac.ItemCollection | pystac.Catalog | pystac_client.ItemSearch | Item"
)

_RASTER_TYPE = re.compile(r"image/|application/(zip|(x-)?netcdf|x-hdf5?|vnd[.+]zarr)")
_NO_RASTER = re.compile(r".*\.(xml|json|md5|txt|log|html?|km[lz]|pdf)", re.IGNORECASE)
_NOT_DATA = {"thumbnail", "overview", "browse", "visual", "metadata"}
_ITEM_URL = re.compile(r"/collections/[^/]+/items/[^/]+(?<!\.tif)(?<!\.tiff)/?$")
#: What keeps a search from taking all that an API holds, besides the fields of `Search`.
_NARROWING = {"ids", "intersects"}
_BUSY = (429, 500, 502, 503, 504)


class Asset(TypedDict):
    href: str
    type: NotRequired[str]
    roles: NotRequired[list[str]]


class Item(TypedDict):
    """What is read of an item."""

    id: str
    properties: dict[str, object]
    assets: dict[str, Asset]
    collection: NotRequired[str]
    bbox: NotRequired[list[float]]
    links: NotRequired[list[dict[str, str]]]


#: An item, and the place that its links start from.
Placed = tuple[Item, str]


@dataclass(frozen=True)
class Search:
    """The items at `url` that lie in `bbox` (lon/lat) and `datetime` ("2024-05/2024-06-15").

    `url` is a `.json` file, or else an API. Items must have the given `properties`. `assets` are
    the keys of the files to stack, which are by default those of the polarisations.
    """

    url: str = field(repr=False)
    collections: Sequence[str] = ()
    bbox: Sequence[float] | None = None
    datetime: str | None = None
    properties: Mapping[str, object] = field(default_factory=dict)
    assets: Sequence[str] = ()
    limit: int | None = None

    @classmethod
    def from_url(cls, url: str) -> "Search":
        """A file, or a search spelt as in a browser: `.../search?collections=a&bbox=w,s,e,n`."""
        if _is_static(url):
            return cls(url)
        base, _, query = url.partition("?")
        asked = dict(parse_qsl(query))
        collections = tuple(filter(None, asked.pop("collections", "").split(",")))
        bbox, datetime, limit = asked.pop("bbox", ""), asked.pop("datetime", None), None
        try:
            box = [float(edge) for edge in bbox.split(",") if bbox]
        except ValueError:
            box = [0]
        if len(box) not in (0, 4):
            raise ArtexError(f"The bbox of {redact(url)} must be west,south,east,north.")
        # By itself, a limit can only mean that. Beside an area or dates it is the size of a page.
        if asked.get("limit", "").isdigit() and not (box or datetime or _NARROWING & {*asked}):
            limit = int(asked.pop("limit"))
        others = "&".join(part for part in query.split("&") if part.partition("=")[0] in asked)
        return cls(f"{base}?{others}".rstrip("?"), collections, box or None, datetime, limit=limit)

    def admits(self, item: Item) -> bool:
        properties = item["properties"]
        return (
            (not self.collections or item.get("collection") in self.collections)
            and all(properties.get(key) == value for key, value in self.properties.items())
            and (not self.datetime or _is_during(item, self.datetime))
            and (
                not self.bbox or not item.get("bbox") or _flat(self.bbox).meets(_flat(item["bbox"]))
            )
        )


def is_stac(source: object) -> bool:
    """Whether it is a search, a document, an item as a dict, or an object of pystac's."""
    if isinstance(source, str):
        return _is_static(source) or (is_http(source) and file_name(source) == "search")
    if isinstance(source, dict):
        return "assets" in source
    is_theirs = any(kind.__module__.startswith("pystac") for kind in type(source).__mro__)
    return is_theirs or isinstance(source, Search)


def scenes_in(source: object) -> list[Stack]:
    """One source for each item of what `is_stac`, in order of time and name."""
    search = Search.from_url(source) if isinstance(source, str) else source
    if not isinstance(search, Search):
        items = _items_of(cast(StacObject, source))
        placed = ((item, _own_location(item) or "item.json") for item in items)
        return _scenes(placed, Search(""), f"the {type(source).__name__}")
    if search.datetime:
        _interval(search.datetime)  # which refuses a wrong one before anything is asked
    url = plain(search.url)
    if _is_static(url):
        return _scenes(_walk(url, set()), search, redact(url))
    # An API may know a collection by other names than the one in its items.
    return _scenes(_ask_api(search), replace(search, collections=()), redact(url))


def _items_of(source: StacObject) -> Iterable[Item]:
    if isinstance(source, dict):
        return [source]
    if hasattr(source, "items_as_dicts"):
        return _answers(cast("pystac_client.ItemSearch", source))
    import pystac

    if isinstance(source, pystac.Catalog):
        source = pystac.ItemCollection(source.get_items(recursive=True))
    objects = [source] if isinstance(source, pystac.Item) else source
    return (cast("Item", each.to_dict(transform_hrefs=False)) for each in objects)


def _scenes(items: Iterable[Placed], search: Search, name: str) -> list[Stack]:
    try:
        admitted = islice((placed for placed in items if search.admits(placed[0])), search.limit)
        scenes = {_stack(item, base, search.assets) for item, base in admitted}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ArtexError(
            f"{name} is not valid STAC ({redact(repr(error))}): give an item, a catalogue "
            "or an API."
        ) from None
    if not scenes:
        raise ArtexError(f"No item of {name} matches: widen the area or the dates.")
    return sorted(scenes, key=lambda s: (parse_time(s.time or "0001-01-01"), s.name, s.files))


def _is_static(location: str) -> bool:
    if file_name(location).lower().endswith((".json", ".geojson")):
        return True
    return is_http(location) and bool(_ITEM_URL.search(urlsplit(location).path))


def _walk(location: str, seen: set[str]) -> Iterator[Placed]:
    """Each item under a static document."""
    seen.add(location)
    try:
        document = json.loads(with_retries(partial(read_bytes, location), [location]))
    except (ValueError, RecursionError) as error:
        raise ArtexError(f"{redact(location)} is not JSON ({error}): mend it.") from None
    if document["type"] in ("Feature", "FeatureCollection"):
        for item in document.get("features", [document]):
            yield item, location
        return
    for href in (link["href"] for link in document["links"] if link["rel"] in ("child", "item")):
        if (child := _resolve(href, location)) not in seen:
            yield from _walk(child, seen)


def _ask_api(search: Search) -> Iterator[Placed]:
    try:
        from pystac_client import ItemSearch
        from pystac_client.stac_api_io import StacApiIO
        from urllib3 import Retry
    except ImportError:
        raise ArtexError("A STAC search needs pystac-client: install artex-scale[cloud].") from None

    base, _, query = search.url.partition("?")
    endpoint, asked = base.rstrip("/").removesuffix("/search") + "/search", dict(parse_qsl(query))
    if not (search.bbox or search.datetime or search.limit or _NARROWING & {*asked}):
        raise ArtexError(
            f"A search of {redact(base)} would take all that it holds: give a bbox, a "
            "datetime, ids or a limit."
        )
    retry = Retry(7, connect=2, backoff_factor=0.5, status_forcelist=_BUSY, raise_on_status=False)
    ids = asked.pop("ids", None)

    def with_the_rest(sent: "requests.Request") -> None:
        """A link to the next page may hold the whole search already, or lack even its key."""
        held = dict(parse_qsl(urlsplit(str(sent.url)).query))
        sent.params = {k: v for k, v in (asked | cast(dict, sent.params)).items() if k not in held}

    request = ItemSearch(
        endpoint,
        method="GET",
        stac_io=StacApiIO(request_modifier=with_the_rest, timeout=60, max_retries=retry),
        ids=ids,
        collections=list(search.collections) or None,
        bbox=list(search.bbox) if search.bbox else None,
        datetime=search.datetime and _for_api(search.datetime),
        limit=100,
    )
    for item in _answers(request):
        if ids is None or item["id"] in ids.split(","):
            yield item, _own_location(item) or endpoint


def _answers(request: "pystac_client.ItemSearch") -> Iterator[Item]:
    from pystac_client.exceptions import APIError

    seen: set[tuple[object, object]] = set()
    try:
        for page in request.pages_as_dicts():
            keys = {(item.get("collection"), item["id"]) for item in page["features"]}
            if keys <= seen:
                log.warning("%s repeats a page, so it may hold more items.", redact(request.url))
                return
            seen |= keys
            yield from page["features"]
    except APIError as error:
        # The server's words may quote the request, and with it a key.
        status = getattr(error, "status_code", None)
        cause = f"answered with status {status}" if status else "could not be reached"
        remedy = "try again later" if status in _BUSY else "check its address and the search"
        raise ArtexError(f"{redact(request.url)} {cause}: {remedy}.") from None


def _own_location(item: Item) -> str | None:
    return next((link["href"] for link in item.get("links", ()) if link["rel"] == "self"), None)


def _resolve(href: str, base: str) -> str:
    if is_remote(href):
        return plain(href)
    if is_http(base):  # a signature on a catalogue is meant for the files beside it too
        url, own = urljoin(base, href), urlsplit(base)
        is_beside = urlsplit(url).netloc == own.netloc and "?" not in url
        return f"{url}?{own.query}" if own.query and is_beside else url
    scheme, mark, path = plain(base).replace(os.sep, "/").rpartition("://")
    literal, unescaped = (
        scheme + mark + posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
        for name in (href, unquote(href))
    )
    # A link is a URL, but many catalogues on disks hold plain paths.
    return literal if not mark and Path(literal).exists() else unescaped


def _stack(item: Item, base: str, keys: Sequence[str]) -> Stack:
    assets = item["assets"]
    keys = keys or _backscatter(assets)
    if not keys or not set(keys) <= set(assets):
        raise ArtexError(
            f"It is not clear which files make the item {item['id']} of {redact(base)}: "
            "give the files themselves, or in a pipeline's [search] choose its assets from "
            f"{', '.join(assets) or 'none'}."
        )
    files = tuple(_resolve(assets[key]["href"], base) for key in keys)
    bands = tuple(_polarisation(key, assets[key]) or layer_name(key) or key for key in keys)
    name = re.sub(r'^\.|[\x00-\x1f/\\:*?"<>|]', "_", item["id"])  # it will name a file
    named = len(keys) > 1 or bands[0] in POLARISATIONS
    time, orbit = _time(item, "datetime", "start_datetime"), orbit_in(item["properties"])
    return Stack(name, files, bands if named else (), iso(time) if time else None, orbit)


def _backscatter(assets: Mapping[str, Asset]) -> list[str]:
    """The keys of the assets that make the scene, or none if there is a choice."""
    names = {key: file_name(asset["href"]) for key, asset in assets.items()}
    # NASA lists each file again at s3://, where only machines in its own region may read it.
    on_the_web = {names[key] for key, asset in assets.items() if is_http(asset["href"])}
    side_files = side_files_among(list(names.values()), by_name_alone=False)
    rasters = {
        key: _polarisation(key, asset)
        for key, asset in assets.items()
        if _RASTER_TYPE.match(asset.get("type") or "image/")
        and not _NO_RASTER.fullmatch(names[key])
        and not _NOT_DATA & {key, *asset.get("roles", ())}
        and not layer_name(key)
        and names[key] not in side_files
        and (is_http(asset["href"]) or names[key] not in on_the_web)
    }
    # A GRD's TIFFs hold raw counts, and its manifest leads to their calibration.
    for key, name in names.items():
        is_manifest = name.lower() == "manifest.safe"
        if is_manifest and any("/measurement/" in assets[each]["href"] for each in rasters):
            return [key]
    bands = [key for band in POLARISATIONS for key in rasters if rasters[key] == band]
    if bands:
        return bands if len({rasters[key] for key in bands}) == len(bands) else []
    # An HDF5 file is the product if it is alone, and otherwise holds its metadata.
    keys = [key for key in rasters if not names[key].lower().endswith(".h5")] or list(rasters)
    return keys if len(keys) == 1 else []


def _polarisation(key: str, asset: Asset) -> str | None:
    return polarisation(file_name(asset["href"])) or polarisation(key)


def _time(item: Item, *keys: str) -> datetime | None:
    """The first of these properties that an item has."""
    text = next(filter(None, map(item["properties"].get, keys)), None)
    return parse_time(str(text).upper()) if text else None


def _is_during(item: Item, interval: str) -> bool:
    """An item that has a range, as a year's mosaic does, is of all of it."""
    first, (start, end) = _time(item, "start_datetime", "datetime"), _interval(interval)
    last = _time(item, "end_datetime", "datetime", "start_datetime")
    return bool(first and last and (not start or start <= last) and (not end or first <= end))


def _interval(text: str) -> tuple[datetime | None, datetime | None]:
    """The first and last instants of `START/END` or of one time. Either end may be open."""
    ends = [end.strip(". ") for end in text.upper().split("/")]
    try:
        if len(ends) <= 2:
            return _bounds(ends[0])[0], _bounds(ends[-1])[1]
    except (ValueError, OverflowError):
        pass
    raise ArtexError(
        f"The search's datetime is {text!r}: write it like 2024-05, 2024-05-01/2024-06-15 or "
        "2024-05-13T05:00:00Z/..."
    )


def _bounds(text: str) -> tuple[datetime | None, datetime | None]:
    """A year, a month or a day stands for all of it, in UTC."""
    if not text:
        return None, None
    if re.fullmatch(r"\d{4}(-\d\d){0,2}", text):
        start, end = (np.datetime64(text) + np.arange(2)).astype("M8[us]").tolist()
        return start.replace(tzinfo=UTC), end.replace(tzinfo=UTC) - timedelta(microseconds=1)
    time = parse_time(re.sub(r"(?<=:\d\d) (?=\d\d:\d\d$)", "+", text))  # in a URL, + is a space
    return time, time


def _for_api(interval: str) -> str:
    ends = (iso(end.replace(microsecond=0)) if end else ".." for end in _interval(interval))
    return "/".join(ends)


def _flat(box: Sequence[float]) -> Bounds:
    """Without any heights."""
    return Bounds(*box[:2], *box[len(box) // 2 :][:2])
