"""The XML files of a GRD product: its manifest, geometry, calibration and noise."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple, TypeVar
from xml.etree.ElementTree import Element

import numpy as np
from numpy.polynomial.polynomial import polyder, polyval
from numpy.typing import NDArray

from artex_scale.core.errors import ArtexError
from artex_scale.core.window import Shape, Window
from artex_scale.geo.georef import ControlPoint, ControlPoints
from artex_scale.read.dates import orbit_in
from artex_scale.read.formats.containers import ProductFile
from artex_scale.read.formats.gdal import LONGEST_SIDE
from artex_scale.read.formats.markup import LARGEST_XML, number, numbers, parse, text
from artex_scale.scene.times import RelativeOrbit, parse_time
from artex_scale.terrain.orbit import Orbit, place_at
from artex_scale.terrain.swath import RangeConversion, Swath

MOST_VECTORS = 2000
MOST_GRID_POINTS = 20_000
MOST_TERMS = 16

_PLACE = 2 * LONGEST_SIDE  # tables run a little past the image
_PAST_THE_EDGE = 1000  # metres of slant range over which the conversions are still used

Parsed = TypeVar("Parsed")


class Rows(NamedTuple):
    """A table over a window. Row `i` is `starts[cell[i]] + part[i] * steps[cell[i]]`."""

    starts: NDArray[np.float32]
    steps: NDArray[np.float32]
    cell: NDArray[np.intp]
    part: NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class LookUpTable:
    """Values along some lines of the image. Each line may have columns of its own."""

    lines: NDArray
    columns: tuple[NDArray, ...]
    values: tuple[NDArray, ...]

    @classmethod
    def of(cls, vectors: Iterable[tuple[float, NDArray, NDArray]]) -> "LookUpTable":
        by_line = {round(line): rest for line, *rest in vectors}
        lines = sorted(by_line)
        columns, values = zip(*(by_line[line] for line in lines), strict=True)
        return cls(np.array(lines), columns, values)

    def over(self, window: Window) -> Rows:
        """Bilinear between the lines and columns, and level beyond them."""
        rows, cols = np.arange(window.top, window.bottom), np.arange(window.left, window.right)
        cell, part = np.divmod(np.interp(rows, self.lines, np.arange(len(self.lines))), 1)
        first, last = int(cell[0]), len(self.lines) - 1
        needed = np.minimum(np.arange(first, int(cell[-1]) + 2), last)
        across = np.array([np.interp(cols, self.columns[i], self.values[i]) for i in needed], "f4")
        return Rows(
            across, np.diff(across, axis=0), cell.astype(np.intp) - first, part.astype("f4")
        )

    def typical(self) -> float:
        """The median of the positive values, or 0 if there are none."""
        values = np.concatenate(self.values)
        return float(np.median(values[values > 0])) if values.max() > 0 else 0.0


@dataclass(frozen=True, eq=False)
class AzimuthBlock:
    """How the noise of part of one subswath rises and falls with each burst."""

    extent: Window
    lines: NDArray
    gains: NDArray


def azimuth_gains(blocks: Iterable[AzimuthBlock], window: Window) -> tuple[NDArray, NDArray]:
    """Where the blocks lie in the window, and each one's gain on every row of it."""
    near = [block for block in blocks if block.extent.intersection(window).size]
    extents = [block.extent.intersection(window).relative_to(window) for block in near]
    rows = np.arange(window.top, window.bottom)
    gains = [np.interp(rows, block.lines, block.gains) for block in near]
    return np.array(extents, np.intp).reshape(-1, 4), np.array(gains, "f4").reshape(-1, len(rows))


def _reader(interpret: Callable[[Element], Parsed]) -> Callable[[ProductFile], Parsed]:
    """Parse each file once in a process, and name it in any failure."""

    @lru_cache(maxsize=16)
    def read(member: ProductFile) -> Parsed:
        try:
            return interpret(parse(member.head(LARGEST_XML + 1)))
        except ValueError as error:
            raise ArtexError(f"{member} is damaged ({error}); download it again.") from None

    return read


@dataclass(frozen=True)
class Manifest:
    product_type: str
    #: The version of ESA's processor, such as 2.9 for "002.90".
    processor: float
    files: tuple[str, ...]
    orbit: RelativeOrbit


@_reader
def read_manifest(root: Element) -> Manifest:
    # Other programs are listed too, such as the one that makes the COG variant.
    programs = (s for s in root.iterfind(".//{*}software") if "IPF" in s.get("name", "IPF"))
    versions = (software.get("version", "") for software in programs)
    version = next((v for v in versions if re.fullmatch(r"[0-9]{1,3}\.[0-9]{1,3}", v)), "inf")
    files = (place.get("href", "").removeprefix("./") for place in root.iter("fileLocation"))
    tags = "productType", "relativeOrbitNumber", "pass"
    items = {tag: (root.findtext(f".//{{*}}{tag}") or "").strip() for tag in tags}
    return Manifest(items["productType"] or "GRD", float(version), (*files,), orbit_in(items))


@dataclass(frozen=True)
class Geometry:
    shape: Shape
    georef: ControlPoints
    incidence: LookUpTable
    #: The incidence at each control point.
    angles: tuple[float, ...]
    mode: str
    time: datetime
    denoised: bool


def _geometry(root: Element) -> Geometry:
    height = int(number(root, ".//numberOfLines", limit=LONGEST_SIDE))
    width = int(number(root, ".//numberOfSamples", limit=LONGEST_SIDE))
    if min(height, width) < 1:
        raise ValueError("its image has no size")
    limits = {"line": _PLACE, "pixel": _PLACE, "longitude": 360, "latitude": 90, "height": 1e5}
    limits["incidenceAngle"] = 90
    grid = sorted(
        tuple(number(point, name, limit=limit) for name, limit in limits.items())
        for point in _some(root, "geolocationGridPoint", least=4, most=MOST_GRID_POINTS)
    )
    rows = [(line, np.array(list(points))) for line, points in groupby(grid, key=lambda p: p[0])]
    return Geometry(
        (height, width),
        # Lines and pixels index centres, and control points count from the corner.
        ControlPoints(tuple(ControlPoint(p[0] + 0.5, p[1] + 0.5, *p[2:5]) for p in grid)),
        LookUpTable.of((line, points[:, 1], points[:, 5]) for line, points in rows[:MOST_VECTORS]),
        tuple(point[5] for point in grid),
        text(root, "adsHeader/mode"),
        parse_time(text(root, "adsHeader/startTime")),
        (root.findtext(".//thermalNoiseCorrectionPerformed") or "").strip().lower() == "true",
    )


read_geometry = _reader(_geometry)


@_reader
def read_swath(root: Element) -> Swath:
    """The geometry for terrain correction, checked against the geolocation grid."""
    geometry = _geometry(root)
    start = parse_time(text(root, ".//productFirstLineUtcTime"))

    def seconds(elements: list[Element], tag: str) -> NDArray:
        return np.array([(parse_time(text(e, tag)) - start).total_seconds() for e in elements])

    states = _some(root, "orbit", least=4)
    vectors = (
        np.array([[number(s, f"{name}/{axis}", limit=1e8) for axis in "xyz"] for s in states])
        for name in ("position", "velocity")
    )
    records = _some(root, "coordinateConversionList/coordinateConversion", least=1)
    interval = number(root, ".//azimuthTimeInterval", limit=1)
    spacing = number(root, ".//rangePixelSpacing", limit=1000)
    if interval < 1e-5 or spacing < 1:
        raise ValueError("its pixels have no size")

    rows, cols, lon, lat, heights = np.array(geometry.georef.points).T
    with np.errstate(all="ignore"):
        orbit = Orbit.through(seconds(states, "time"), *vectors)
        _, seen = orbit.closest_approach(place_at(lon, lat, heights))
        if not ((seen > 6e5) & (seen < 1.3e6)).all():
            raise ValueError("its orbit does not pass its geolocation grid")
        ranges = np.linspace(seen.min() - _PAST_THE_EDGE, seen.max() + _PAST_THE_EDGE, 129)
        pixels = np.array([_ground_ranges(record, ranges, spacing) for record in records]) / spacing
        conversion = RangeConversion.through(seconds(records, "azimuthTime"), ranges, pixels)
        swath = Swath(geometry.shape, orbit, conversion, interval, spacing)
        lines, pixels = swath.to_image(lon, lat, heights)
        late, aside = rows - 0.5 - lines, cols - 0.5 - pixels
        covered = np.ptp(rows) > geometry.shape[0] / 2 and np.ptp(cols) > geometry.shape[1] / 2
        if not (covered and np.median(abs(late)) < 10 and np.median(abs(aside)) * spacing < 2000):
            raise ValueError("its orbit and its geolocation grid disagree")
        if not np.isfinite(swath.footprint(0)).all():
            raise ValueError("its orbit does not pass its geolocation grid")
    # Early products round the times of their state vectors to the millisecond, and a product
    # that has been cut no longer has its mid-swath in the middle. The grid shows both.
    return replace(swath, line_offset=float(np.clip(np.median(late), -0.5, 0.5)))


def _ground_ranges(record: Element, slant_ranges: NDArray, spacing: float) -> NDArray:
    """The image was made with the polynomial from ground to slant range, so that is inverted.

    The listed inverse is only a start. In early products it is four pixels out at far range.
    """
    ground = polyval(slant_ranges - number(record, "sr0"), _terms(record, "srgrCoefficients"))
    if record.find("grsrCoefficients") is None:
        return ground
    terms, offset = _terms(record, "grsrCoefficients"), ground - number(record, "gr0")
    step = (slant_ranges - polyval(offset, terms)) / polyval(offset, polyder(terms))
    return ground + step if abs(step).max() < 10 * spacing else ground


def _terms(record: Element, name: str) -> NDArray:
    terms = numbers(record, name)
    if len(terms) > MOST_TERMS:
        raise ValueError(f"its {name} are over the limit of {MOST_TERMS}")
    return terms


@dataclass(frozen=True)
class Calibration:
    """Each of `gains` is the stored amplitude of a target that is 1 in that table's quantity."""

    gains: dict[str, LookUpTable]
    #: The table of plain digital numbers, by which the earliest noise tables were divided.
    dn: float


@_reader
def read_calibration(root: Element) -> Calibration:
    vectors = _some(root, "calibrationVector", least=1)
    others = [name for name in ("betaNought", "gamma") if vectors[0].find(name) is not None]
    gains = {name: _table(vectors, name) for name in ("sigmaNought", *others)}
    for name, gain in gains.items():
        if min(values.min() for values in gain.values) < 1e-3:
            raise ValueError(f"its {name} is not positive")
    has_dn = vectors[0].find("dn") is not None
    return Calibration(gains, number(vectors[0], "dn", limit=1e6) if has_dn else 1.0)


@dataclass(frozen=True)
class Noise:
    """Thermal noise in squared digital numbers: the range table times the azimuth blocks' gains."""

    range: LookUpTable
    azimuth: tuple[AzimuthBlock, ...]


@_reader
def read_noise(root: Element) -> Noise:
    if root.find("noiseVectorList") is not None:  # before processor 2.90, of March 2018
        return Noise(_table(_some(root, "noiseVector", least=1), "noiseLut"), ())
    blocks = _some(root, "noiseAzimuthVector", least=0)
    return Noise(
        _table(_some(root, "noiseRangeVector", least=1), "noiseRangeLut"),
        tuple(_block(block) for block in blocks if (block.findtext("line") or "").strip()),
    )


def _some(root: Element, tag: str, *, least: int, most: int = MOST_VECTORS) -> list[Element]:
    found = root.findall(f".//{tag}")
    if not least <= len(found) <= most:
        raise ValueError(f"it has {len(found):,} of {tag}, and the limits are {least} to {most:,}")
    return found


def _curve(vector: Element, along: str, name: str) -> tuple[NDArray, NDArray]:
    places, values = numbers(vector, along, limit=_PLACE), numbers(vector, name)
    if len(places) != len(values) or (np.diff(places) < 0).any():
        raise ValueError(f"its {name} does not have a value for each {along}, in order")
    return places, values


def _table(vectors: Iterable[Element], name: str) -> LookUpTable:
    return LookUpTable.of(
        (number(v, "line", limit=_PLACE), *_curve(v, "pixel", name)) for v in vectors
    )


def _block(vector: Element) -> AzimuthBlock:
    names = "firstAzimuthLine", "firstRangeSample", "lastAzimuthLine", "lastRangeSample"
    top, left, bottom, right = (int(number(vector, name, limit=_PLACE)) for name in names)
    extent = Window(top, left, bottom + 1, right + 1)
    return AzimuthBlock(extent, *_curve(vector, "line", "noiseAzimuthLut"))
