"""Paths and URLs as text."""

import os
import re
import shlex
from collections.abc import Iterable
from urllib.parse import unquote, urlsplit

Location = str | os.PathLike[str]

_SCHEME = re.compile(r"([a-z][a-z0-9]+)://", re.IGNORECASE)
_OTHER_SPELLINGS = {"https": "http", "gcs": "gs", "abfs": "az"}

_VALUE = r"""(?:[^\s'"`]*[^\s'"`.,:;)])?"""
_PASSWORD = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(rf"(https?://[^\s?]*)\?{_VALUE}", re.IGNORECASE)
#: GDAL also quotes just the end of a URL, and other libraries quote headers and settings.
_LOOSE_SECRET = re.compile(
    rf"\?[\w%.-]+={_VALUE}|\b(?:sig|[\w-]*signature|accountkey|[\w-]*token)={_VALUE}"
    rf"|\bBearer [\w.~+/=-]{{8,}}",
    re.IGNORECASE,
)


def scheme_of(location: object) -> str:
    """`s3`, `gs`, `az`, `http` or whatever else a URL starts with. A path has none."""
    found = _SCHEME.match(location) if isinstance(location, str) else None
    return _OTHER_SPELLINGS.get(found[1].lower(), found[1].lower()) if found else ""


def is_remote(location: object) -> bool:
    return scheme_of(location) != ""


def is_http(location: Location) -> bool:
    return scheme_of(location) == "http"


def plain(location: Location) -> str:
    """A location as text, with `~` or a `file://` URL as the path that it stands for."""
    if scheme_of(location) != "file":
        return os.path.expanduser(location)  # noqa: PTH111
    from urllib.request import url2pathname

    return url2pathname(re.sub("(?i)^file://(localhost(?=/))?", "", str(location)))


def absolute(location: Location) -> str:
    """A name that means the same to a worker with another working folder."""
    if is_remote(location := plain(location)):
        return location if "?" in location else location.rstrip("/")
    return os.path.abspath(location).replace(os.sep, "/")  # noqa: PTH100


def redact(text: object) -> str:
    """A URL, or a message that quotes some, without passwords, signed queries and tokens."""
    return _LOOSE_SECRET.sub("", _QUERY.sub(r"\1", _PASSWORD.sub("", str(text))))


def file_name(location: Location) -> str:
    """The last part of a path or URL."""
    path = unquote(urlsplit(str(location)).path) if is_http(location) else plain(location)
    return path.replace(os.sep, "/").rstrip("/").rpartition("/")[2]


def join(folder: Location, *names: str) -> str:
    """A path or URL inside `folder`. A signed URL keeps its query."""
    base, mark, query = str(folder).partition("?") if is_http(folder) else (str(folder), "", "")
    return "/".join([base.rstrip("/"), *names]) + mark + query


def hidden_beside(location: str, suffix: str) -> str:
    """`folder/.name.suffix` for `folder/name`."""
    folder, _, name = location.rpartition("/")
    return f"{folder}/.{name}.{suffix}"


def command_line(words: Iterable[object], *, windows: bool = os.name == "nt") -> str:
    """Words as a user would type them. On Windows, only double quotes serve both of its shells."""
    if not windows:
        return shlex.join(map(str, words))
    # A backslash before the closing quote would escape it.
    quoted = ((word, re.sub(r"(\\*)$", r"\1\1", word, count=1)) for word in map(str, words))
    return " ".join(w if re.fullmatch(r"[\w./\\:=-]+", w) else f'"{safe}"' for w, safe in quoted)
