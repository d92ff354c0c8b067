"""A scene beside the usual state of its ground: the median of earlier scenes, as further bands."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property, partial
from itertools import groupby, islice

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.errors import EXPECTED, ArtexError, OutsideAreaError
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.jit import f32, kernel
from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.geo.georef import LON_LAT
from artex_scale.geo.grid import Grid
from artex_scale.geo.resample import extent_on
from artex_scale.read.multidate.composite import Placed, ReadHeaders, all_paths, strips, worked_out
from artex_scale.read.product import Headers
from artex_scale.read.sources import Source, scene_name, source_paths
from artex_scale.scene import Acquisition, Scene
from artex_scale.scene.expectation import USUAL, Expectation
from artex_scale.scene.times import Overpass, solar_day, time_in_name

#: How many of the latest earlier days make the usual state.
MOST_DAYS = 12


class NoBaselineError(OutsideAreaError):
    """A scene is the first of its ground among the baseline's own, so it is passed over."""


@dataclass(frozen=True, eq=False)
class _Entry:
    """One date of a baseline's source. A file that could not be read has no grid."""

    source: Source
    number: int
    overpass: Overpass
    grid: Grid | None

    @cached_property
    def day(self) -> date | None:
        time = self.overpass.time
        return time and (solar_day(time, self.grid) if self.grid else time.date())

    @cached_property
    def circle(self) -> NDArray | None:
        return _circle(self.grid) if self.grid else None


@dataclass(frozen=True, eq=False)
class Baseline:
    """The dates and places of the scenes that `--baseline` names, read once for a whole job."""

    entries: tuple[_Entry, ...] = field(repr=False)

    @classmethod
    def of(cls, sources: Sequence[Source], read: Callable[[Source], Headers]) -> "Baseline":
        """`read` gives a source's headers. A damaged file matters only to scenes that need it."""
        entries = []
        for source in sources:
            try:
                headers = read(source)
                entries += [
                    _Entry(source, *each, headers.grid) for each in enumerate(headers.dates)
                ]
            except EXPECTED:
                if not (time := time_in_name(scene_name(source))):
                    raise
                entries.append(_Entry(source, 0, Overpass(time), None))
        return cls(tuple(sorted(entries, key=lambda entry: entry.day or date.min, reverse=True)))

    def holds(self, source: Source) -> bool:
        return any(_is_same(entry.source, source) for entry in self.entries)

    def before(self, source: Source, grid: Grid, overpass: Overpass) -> list[list[_Entry]]:
        """The latest earlier entries on the same ground: those of its orbit, then the others."""
        day, circle = overpass.time and solar_day(overpass.time, grid), _circle(grid)

        def is_earlier(entry: _Entry) -> bool:
            return entry.day < day if entry.day and day else not _is_same(entry.source, source)

        def overlaps(entry: _Entry) -> bool:
            if circle is not None and entry.circle is not None:
                distance = np.linalg.norm(circle[:3] - entry.circle[:3])
                if distance > circle[3] + entry.circle[3]:
                    return False
            return not entry.grid or extent_on(grid, entry.grid).size > 0

        def latest(same_orbit: bool) -> Iterator[_Entry]:
            of_orbit = (e for e in self.entries if e.overpass.shares_orbit(overpass) == same_orbit)
            days = groupby(filter(overlaps, filter(is_earlier, of_orbit)), lambda entry: entry.day)
            return (entry for _, entries in islice(days, MOST_DAYS) for entry in entries)

        return [group for same_orbit in (True, False) if (group := list(latest(same_orbit)))]


def _is_same(first: Source, second: Source) -> bool:
    paths = source_paths(first)
    return first is second or (bool(paths) and paths == source_paths(second))


def _circle(grid: Grid) -> NDArray | None:
    """The centre and radius of a ball round a grid, on a globe of radius 1."""
    if not grid.pixel_size:
        return None
    rows, columns = (np.linspace(0, length, 3) for length in grid.shape)
    lon, lat = np.radians(grid.georef.to_world(*np.meshgrid(columns, rows), LON_LAT)).reshape(2, 9)
    points = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    return np.append(points[4], 1.1 * np.linalg.norm(points - points[4], axis=1).max())


def against_baseline(
    source: Source, own: Headers, baseline: Baseline, expects: Expectation | None, read: ReadHeaders
) -> Headers:
    """The headers of a scene with its usual state. Only the scenes that make it are in the digest.

    `expects` is what the model needs of one date. A cube keeps the dates that have earlier ones.
    """
    bare = expects and replace(expects, layers=(), layer_levels=())
    found = [baseline.before(source, own.grid, date) for date in own.dates]
    sources = {id(e.source): e.source for groups in found for group in groups for e in group}
    headers = {}
    for key, each in sources.items():
        with suppress(OutsideAreaError):
            headers[key] = read(each, bare)
    inside = ([[e for e in group if id(e.source) in headers] for group in each] for each in found)
    earlier = {number: groups for number, groups in enumerate(inside) if any(groups)}
    if not earlier:
        error = NoBaselineError if baseline.holds(source) else ArtexError
        raise error(
            f"No scene of --baseline shows the ground of {own.grid.source} on an earlier date: "
            "add some that do."
        )
    marks = [
        (number, [[(headers[id(e.source)].fingerprint, e.number) for e in g] for g in groups])
        for number, groups in earlier.items()
    ]
    digest = fingerprint(own.fingerprint, marks)

    def open_scene() -> Scene:
        scene = own.open()
        alike = replace(Expectation.of(scene), layers=(), layer_levels=())
        opened = {k: (h if bare else read(sources[k], alike)).open() for k, h in headers.items()}

        def usual(groups: list[list[_Entry]]) -> _Usual:
            scenes = ([opened[id(e.source)].on(e.number) for e in group] for group in groups)
            return _Usual(tuple(tuple(map(partial(Placed.on, scene.grid), s)) for s in scenes))

        return replace(
            scene,
            dates=tuple(_with_usual(scene.dates[n], usual(g)) for n, g in earlier.items()),
            paths=all_paths([scene, *opened.values()]),
            fingerprint=digest,
        )

    return Headers(digest, open_scene, own.grid, tuple(own.dates[number] for number in earlier))


def _with_usual(date: Acquisition, pixels: "_Usual") -> Acquisition:
    bands = [channel for channel in date.channels if channel.units]
    group = max(band.date for band in bands) + 1
    usual = [
        replace(worked_out(band, pixels, index, band.name + USUAL), date=group)
        for index, band in enumerate(bands)
    ]
    return replace(date, channels=(*bands, *usual, *date.channels[len(bands) :]))


@dataclass(frozen=True)
class _Usual:
    """The `Pixels` of each band's median, over the first of the `groups` that has data there."""

    groups: tuple[tuple[Placed, ...], ...]

    def read(self, indexes: Sequence[int], window: Window, out: NDArray) -> None:
        out[:] = np.nan
        for strip in strips(window):
            usual = out[:, *strip.relative_to(window).slices]
            for group in self.groups:
                lacking = np.isnan(usual[0])
                scenes = [scene for scene in group if scene.touches(strip)]
                if scenes and lacking.any():
                    values = np.stack([scene.read(strip)[list(indexes)] for scene in scenes])
                    medians = _medians(values.reshape(len(values), -1))
                    np.copyto(usual, medians.reshape(usual.shape), where=lacking)


_RUN = 512


@kernel
def _medians(values: Planes) -> Planes:
    """The median of each column's numbers. The columns are sorted in place, many at a time."""
    count, size = values.shape
    medians, held = np.empty(size, np.float32), np.empty(_RUN, np.int32)
    for start in range(0, size, _RUN):
        held[:] = 0
        for row in range(count):
            new = values[row, start : start + _RUN]
            for i in range(new.size):
                held[i] += new[i] == new[i]
                new[i] = new[i] if new[i] == new[i] else f32(np.inf)
            for lower in range(row):  # an insertion sort, without branches
                old = values[lower, start : start + _RUN]
                for i in range(new.size):
                    old[i], new[i] = min(old[i], new[i]), max(old[i], new[i])
        for i in range(min(_RUN, size - start)):
            middle = values[(held[i] - 1) // 2, start + i] + values[held[i] // 2, start + i]
            medians[start + i] = f32(0.5) * middle if held[i] else f32(np.nan)
    return medians
