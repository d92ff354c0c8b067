"""Times and orbits, as metadata and names spell them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from artex_scale.scene.times import RelativeOrbit, parse_time, time_in_name, without_time

# Keys are compared in lower case, as their letters alone.
ACQUIRED = re.compile(
    r"(zerodopplerstarttime|(acquisition|sensing)(start)?(date|time|datetime)?"
    r"|(start)?datetime|starttime|firstlinetime|timecoveragestart|systemtimestart"
    r"|productscenerasterstarttime|collectstarttimestamp|firstacquisi?tiondate)"
)
#: These may as well say when the file was made, so a name comes first.
DATED = re.compile(r"date|time|timestamp|startdate")
_TRACK = re.compile(r"(track|rsppath)number|(sat)?rel(ative)?orbit(number(start)?)?")
_DIRECTION = re.compile(r"((sat)?orbit(state|properties)?)?(pass)?(direction)?")

_SENTINEL_1 = re.compile(
    r"(S1[A-D])[_-].*?\d{8}T\d{6}[_-]\d{8}T\d{6}[_-](\d{6})[_-][0-9A-F]{6}", re.IGNORECASE
)
#: An absolute orbit of each satellite that flew track 1 of the 175. S1C moved after orbit 8018.
_FIRST_TRACK = {"S1A": (73, 73), "S1B": (27, 27), "S1C": (172, 99), "S1D": (42, 42)}
#: As OPERA's bursts and NISAR's products name it.
_NAMED_TRACK = re.compile(
    r"(?<![a-z0-9])T(\d{3})[-_]\d{6}[-_]IW\d|_GCOV_\d{3}_(\d{3})_", re.IGNORECASE
)
_JAXA = re.compile(r"ALOS2\d{9}-(\d{6})|[NS]\d\d[EW]\d{3}_(?:19|20)?(\d\d)_(sl|MOS|[HV]{2})")
_NAMED_DIRECTION = re.compile(
    r"(?<![a-z])(?:(asc)(?:ending)?|(desc)(?:ending)?|(d)sc)(?![a-z])|^S1[A-Z]__\w\w___([AD])_"
    r"|_GCOV_\d{3}_\d{3}_([AD])_",
    re.IGNORECASE,
)


def without_date(name: str) -> str:
    """A band's name as it would be in a scene of one date: `VV` for `20240513_VV`."""
    if not time_in_name(name):
        return name
    # Earth Engine puts a whole product's name before that of each band.
    last = re.split(r"[\W_]+", name)[-1]
    if _SENTINEL_1.search(name) and not last.isdigit():
        return last
    # R puts an X before a leading digit, and SNAP numbers the scenes of a stack.
    name = re.sub(r"^X(?=\d)|_(mst|ref|(slv|sec)\d+)(?=_)", "", name)
    return re.sub(r"[-_. ]{2,}", "_", without_time(name)).strip("-_. ")


def jaxa_day(name: str) -> datetime | None:
    """JAXA gives a scene's day without its century, and a mosaic only its year."""
    day = (found := _JAXA.search(name)) and (found[1] or f"{found[2]}0101")
    return time_in_name(f"{19 if day[0] == '9' else 20}{day}") if day else None


def orbit_in(metadata: Mapping[str, object]) -> RelativeOrbit:
    """The orbit that a file's tags, an array's attributes or a STAC item's properties name."""
    numbers = (text for text in _values(metadata, _TRACK) if re.fullmatch(r"\d{1,4}(\.0)?", text))
    directions = (text.lower() for text in _values(metadata, _DIRECTION))
    return RelativeOrbit(
        next((int(float(number)) for number in numbers), None),
        next((text for text in directions if text in ("ascending", "descending")), None),
    )


def merged(orbits: Sequence[RelativeOrbit]) -> RelativeOrbit:
    """The first number and the first direction that any of them has."""
    return RelativeOrbit(
        next((orbit.number for orbit in orbits if orbit.number), None),
        next((orbit.direction for orbit in orbits if orbit.direction), None),
    )


def orbit_in_name(name: str) -> RelativeOrbit:
    number = direction = None
    if found := _SENTINEL_1.search(name):
        orbit = int(found[2])
        number = (orbit - _FIRST_TRACK[found[1].upper()][orbit > 8018]) % 175 + 1
    elif found := _NAMED_TRACK.search(name):
        number = int(found[1] or found[2])
    if found := _NAMED_DIRECTION.search(name):
        direction = "ascending" if found[found.lastindex or 0][0] in "aA" else "descending"
    return RelativeOrbit(number, direction)


def _values(metadata: Mapping[str, object], keys: re.Pattern[str]) -> Iterator[str]:
    for item in metadata.items():
        key, _, value = "=".join(map(str, item)).rpartition("=")  # GDAL splits a key at its colon
        if keys.fullmatch(re.sub("[^a-z]", "", key.lower()).removeprefix("ncglobal")):
            yield value.strip()


def tagged_time(metadata: Mapping[str, object], keys: re.Pattern[str]) -> datetime | None:
    return next(filter(None, map(as_time, _values(metadata, keys))), None)


def as_time(text: str) -> datetime | None:
    """A time as metadata spells it: in ISO 8601, as SNAP does, or in milliseconds since 1970."""
    if re.fullmatch(r"1\d{12}(\.0)?", text):
        return datetime.fromtimestamp(float(text) / 1000, UTC)
    with suppress(ValueError, OverflowError):
        return parse_time(text)
    return time_in_name(text.replace("/", "-"))
