"""The dates of one place as one scene, whose bands are the steps of a season."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from functools import partial
from itertools import groupby, product, takewhile
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.errors import ArtexError, OutsideAreaError
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.jit import f32, kernel
from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.geo.georef import AffineGrid
from artex_scale.geo.grid import MOST_PIXELS, Grid
from artex_scale.geo.mapgrid import map_grid
from artex_scale.geo.resample import extent_on
from artex_scale.read.formats.arrays import prefetch
from artex_scale.read.multidate.composite import (
    STRIP,
    Member,
    Placed,
    ReadHeaders,
    all_paths,
    open_alike,
    place_of,
    worked_out,
)
from artex_scale.read.names import polarisations
from artex_scale.read.product import Headers
from artex_scale.read.sources import Source, scene_name, source_paths
from artex_scale.scene import Acquisition, Channel, Guess, Scene
from artex_scale.scene.expectation import Expectation
from artex_scale.scene.season import MOST_LACKING, Ground, Season
from artex_scale.scene.times import Overpass, has_clock, solar_day

log = logging.getLogger(__name__)

_PATCH, _PATCHES, _CELL = 64, 16, 4  # the sample by which a model is suited to a series


@dataclass(frozen=True, eq=False)
class Series:
    """Scenes and cubes that together are one source."""

    sources: tuple[Source, ...]

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(path for source in self.sources for path in source_paths(source))

    @property
    def name(self) -> str:
        """That of its cube, or of the folder that holds its scenes."""
        if len(self.sources) == 1 or not self.paths:
            return scene_name(self.sources[0])
        return self.folder[-1] if len(self.folder) > 1 else "series"

    @property
    def folder(self) -> list[str]:
        """The parts of the path that its scenes share."""
        parts = zip(*(PurePath(path).parent.parts for path in self.paths), strict=False)
        return [names[0] for names in takewhile(lambda names: len(set(names)) == 1, parts)]

    def __str__(self) -> str:
        return f"the series {self.name}"


def as_series(sources: Sequence[Source]) -> list[Source]:
    """The sources as one series, unless they are series already."""
    if all(
        isinstance(each, Series) or (isinstance(each, Scene) and each.season) for each in sources
    ):
        return list(sources)
    return [Series(tuple(sources))]


def series_of_each_place(sources: Sequence[Source], grids: Sequence[Grid]) -> list[Series]:
    """A series for each group of sources that overlap, the one with the most sources first."""
    places: list[set[Grid]] = []
    for grid in dict.fromkeys(grids):
        near = [place for place in places if any(extent_on(grid, g).size for g in place)]
        places = [place for place in places if place not in near] + [{grid}.union(*near)]
    groups = ([s for s, g in zip(sources, grids, strict=True) if g in place] for place in places)
    return [Series(tuple(group)) for group in sorted(groups, key=len, reverse=True)]


def series_headers(series: Series, expects: Expectation | None, read: ReadHeaders) -> Headers:
    """Read every scene's headers, and refuse a series that misses much of the model's season."""
    of_date = expects and expects.of_one_date()
    members: list[Member] = []
    for source in series.sources:
        with suppress(OutsideAreaError):
            members.append((source, read(source, of_date)))
    if not members:
        read(series.sources[0], of_date)  # which says what it lies outside of
    members.sort(key=lambda member: (days_of(member[1])[0], member[1].grid.source))
    members = _once_each(_with_the_same_bands(members, of_date))
    days = [day for _, headers in members for day in days_of(headers)]
    season = _in_their_year(expects.season, days, series) if expects and expects.season else None
    if len(set(days)) < 2:
        raise ArtexError(f"A series needs two dates or more, but {series} has only {days[0]}.")
    grid = replace(_covering([headers.grid for _, headers in members]), source=str(series))
    digest = fingerprint([headers.fingerprint for _, headers in members], expects)

    def open_series() -> Scene:
        opened = [h.open() for _, h in members] if of_date else open_alike(members, read)
        scenes = [scene for each in opened for scene in each.each_date()]
        return _combined(series.name, scenes, days, grid, season, digest)

    last = max(date.time for _, headers in members for date in headers.dates if date.time)
    return Headers(digest, open_series, grid, (Overpass(last),))


def _with_the_same_bands(members: list[Member], expects: Expectation | None) -> list[Member]:
    """Those with the model's polarisations, or else with the ones that leave the most planes."""
    held = [headers.polarisations for _, headers in members]
    wanted = max(sorted(held, key=sorted), key=lambda own: len(own) * sum(map(own.issubset, held)))
    wanted = polarisations(expects.bands) if expects else wanted
    kept = [m for m, own in zip(members, held, strict=True) if wanted <= own or not own]
    lacking = [h.grid.source for _, h in members if h.polarisations and wanted - h.polarisations]
    if kept and lacking:
        form = "Left out of the series for lack of %s: %d scenes, such as %s."
        log.warning(form, " and ".join(sorted(wanted)), len(lacking), lacking[0])
    return kept or members


def _once_each(members: list[Member]) -> list[Member]:
    """The last delivery of each acquisition. Scenes that share only a bare date may be two."""
    last: dict[object, Member] = {}
    for number, (source, headers) in enumerate(members):
        is_timed = all(each.time and has_clock(each.time) for each in headers.dates)
        last[(headers.dates, headers.grid) if is_timed else number] = source, headers
    return list(last.values())


def days_of(headers: Headers) -> list[date]:
    if not all(date.time for date in headers.dates):
        raise ArtexError(
            f"{headers.grid.source} has no date, which a series needs: put it in the file's name, "
            "as in 20240513, or leave the file out."
        )
    return [solar_day(date.time, headers.grid) for date in headers.dates if date.time]


def _in_their_year(season: Season, days: Sequence[date], series: Series) -> Season:
    def is_covered(season: Season) -> bool:
        return len(season.lacking(days)) <= MOST_LACKING * len(season.days)

    best, *others = season.in_years_of(days)
    so_far = best.so_far(days)
    if len(best.lacking(days)) - (len(best.days) - so_far) > MOST_LACKING * so_far:
        raise ArtexError(
            f"The model's season runs from {best}, but {series} has no scene near "
            f"{_periods(best, best.lacking(days))}: add scenes of those dates."
        )
    for other in filter(is_covered, others):
        if abs((other.start - best.start).days) > best.days[-1]:
            early, late = sorted([best, other], key=lambda season: season.start)
            raise ArtexError(
                f"The model maps one season, but {series} holds both {early} and {late}: "
                "give the scenes of one."
            )
    return best


def _periods(season: Season, lacking: Sequence[date]) -> str:
    """Runs of steps, as `2024-05-01 to 2024-06-12 or 2024-09-18`."""
    runs = (list(run) for lacks, run in groupby(season.dates, lacking.__contains__) if lacks)
    return " or ".join(" to ".join(map(str, sorted({run[0], run[-1]}))) for run in runs)


def _covering(grids: Sequence[Grid]) -> Grid:
    """The first grid, grown to hold the others. Scenes in radar geometry get a map grid."""
    first, *others = dict.fromkeys(grids)
    if others and first.crs and not isinstance(first.georef, AffineGrid):
        return map_grid([first, *others])
    grid = first[Window.holding([place_of(other, first) for other in (first, *others)])]
    if grid.window.size > min(MOST_PIXELS, 1e8 + 100 * sum(each.window.size for each in grids)):
        raise ArtexError(
            f"{first.source} lies far from other scenes of its series, which is to make one map: "
            "give the scenes of one place, or choose it with --bbox."
        )
    return grid


def _combined(
    name: str,
    scenes: Sequence[Scene],
    days: Sequence[date],
    grid: Grid,
    season: Season | None,
    digest: str,
) -> Scene:
    """The scene of a series. With no `season`, it gets the one that its own dates make."""
    dated = sorted(zip(days, scenes, strict=True), key=lambda pair: pair[0])
    days, placed = [day for day, _ in dated], [Placed.on(grid, scene) for _, scene in dated]
    first, guesses = scenes[0], list(scenes[0].guesses)
    areas = (place_of(scene.grid[scene.area], grid) for scene in scenes)
    area = Window.holding(areas).intersection(grid.window)
    patches = _spread(placed, grid, area)
    unmasked = [replace(p, scene=replace(p.scene, masks=())) for p in placed]
    season = season or Season.over(days, first.bands, first.units)
    if season.patterns:
        sample = partial(_at_steps, _cells(unmasked, patches), days)
        if shift := season.best_shift(sample):
            finding = f"its season runs {abs(shift)} days {'later' if shift > 0 else 'earlier'}"
            log.info("%s: %s than the training's, it seems, and is read so.", name, finding)
            guesses.append(Guess(finding, "so it is most like the training series"))
            season = season.moved(shift)
    weights, to_come = season.weights(days), len(season.days) - season.so_far(days)
    if len(lacking := season.lacking(days)) > 2 + to_come:
        log.warning("%s has no scene near %s.", name, _periods(season, lacking))
    if to_come:
        log.warning(
            "%s is an estimate in mid-season, from the dates up to %s: the season runs to %s.",
            *(name, days[-1], season.dates[-1]),
        )
    used = np.flatnonzero(weights.any(axis=1))
    pixels = _Steps(tuple(placed[i] for i in used), weights[used], season, to_come)
    whole = replace(pixels, scenes=tuple(unmasked[i] for i in used))

    count, channels = len(first.bands), list[Channel]()
    for number, day in enumerate(season.dates):
        overpass = Overpass(datetime(day.year, day.month, day.day, tzinfo=UTC))
        for band, own in zip(first.channels[:count], season.bands, strict=True):
            plane = worked_out(band, pixels, len(channels), f"{own}_{number + 1}")
            channels.append(replace(plane, date=number, overpass=overpass))
    layers = enumerate(first.channels[count:], len(channels))
    channels += [worked_out(layer, pixels, index, layer.name) for index, layer in layers]
    return replace(
        first,
        name=name,
        paths=all_paths(scenes),
        grid=grid,
        area=area,
        dates=(Acquisition(tuple(channels), placed[used[-1]].scene.time),),
        fingerprint=digest,
        masks=(),
        reads_slowly=False,
        zero_is_nodata=False,
        guesses=tuple(guesses),
        season=season,
        ground=Ground(partial(whole.patches, patches), tuple(map(bool, weights.sum(axis=0)))),
    )


def _spread(placed: Sequence[Placed], grid: Grid, area: Window) -> list[Window]:
    """Patches that most dates cover. They ignore --bbox, so a box is mapped as a part of all."""
    # A DEM may cover no more than the area of a scene that is corrected as it is read.
    is_limited = any(each.scene.correction.on_reading for each in placed)
    extents = [area] if is_limited else [grid.window, *(each.extent for each in placed)]
    patches = dict.fromkeys(p for extent in dict.fromkeys(extents) for p in _patches(extent))
    ranked = sorted(patches, key=lambda patch: -sum(each.touches(patch) for each in placed))
    return sorted(ranked[:_PATCHES])


def _prefetch(placed: Sequence[Placed], patches: Sequence[Window]) -> None:
    own = (each.scene.channels for each in placed if each.place == each.grid.window)
    prefetch([channel for channels in own for channel in channels], patches)


def _cells(placed: Sequence[Placed], patches: Sequence[Window]) -> Planes:
    """The patches' mean amplitudes, as `(dates, bands, 1, cells)`."""

    def cells(each: Placed, patch: Window) -> Planes:
        planes = each.read(patch)[: len(each.scene.bands)]
        rows, columns = (length // _CELL for length in patch.shape)
        squares = planes[:, : rows * _CELL, : columns * _CELL]
        means = squares.reshape(len(planes), rows, _CELL, columns, _CELL).mean(axis=(2, 4))
        return means.reshape(len(planes), 1, rows * columns)

    _prefetch(placed, patches)
    return np.array([np.dstack([cells(each, patch) for patch in patches]) for each in placed])


def _patches(extent: Window) -> list[Window]:
    """An even spread over an extent. Each patch lies in one block of a tiled file."""
    places = (np.arange(4) + 0.5) / 4
    tops = (extent.top + places * extent.shape[0]).astype(int) // _PATCH * _PATCH
    lefts = (extent.left + places * extent.shape[1]).astype(int) // _PATCH * _PATCH
    corners = product(tops.tolist(), lefts.tolist())
    return [Window(y, x, y + _PATCH, x + _PATCH).intersection(extent) for y, x in corners]


def _at_steps(sample: Planes, days: Sequence[date], season: Season) -> NDArray:
    """A sample's amplitudes as `(cells, steps, bands)`."""
    steps, (bands, _, cells) = len(season.days), sample.shape[1:]
    out = np.empty((steps * bands, cells), np.float32)
    means = _Means(out, 0, cells, season)
    for planes, weights in zip(sample, season.weights(days), strict=True):
        means.add(planes, weights)
    means.finish(0)
    return out.reshape(steps, bands, cells).transpose(2, 0, 1)


@dataclass(frozen=True, eq=False)
class _Steps:
    """The `Pixels` of a series: each step's bands, and then the mean of each layer.

    One date of one strip is in memory at a time, however many there are.
    """

    scenes: tuple[Placed, ...]
    #: How much each scene counts towards each step.
    weights: NDArray[np.float32]
    season: Season
    #: How many of the last steps lie beyond the dates.
    to_come: int

    @property
    def count(self) -> int:
        return len(self.scenes[0].scene.layers) + len(self.season.bands) * len(self.season.days)

    def patches(self, windows: Sequence[Window]) -> list[Planes]:
        _prefetch(self.scenes, windows)
        blocks = [np.empty((self.count, *window.shape), np.float32) for window in windows]
        for window, block in zip(windows, blocks, strict=True):
            self.read(range(self.count), window, block)
        return blocks

    def read(self, indexes: Sequence[int], window: Window, out: NDArray) -> None:
        count = self.count
        is_whole = list(indexes) == list(range(count)) and out.flags.c_contiguous
        planes = out if is_whole else np.empty((count, *window.shape), np.float32)
        for strip in window.strips(STRIP):
            start = (strip.top - window.top) * window.shape[1]
            means = _Means(planes.reshape(count, -1), start, strip.size, self.season)
            for scene, weights in zip(self.scenes, self.weights, strict=True):
                if scene.touches(strip):
                    means.add(scene.read(strip), weights)
            means.finish(self.to_come)
        if not is_whole:
            out[:] = planes[list(indexes)]


class _Means:
    """Weighted means of the dates that each pixel has, made in `size` columns of `out`."""

    def __init__(self, out: Planes, start: int, size: int, season: Season) -> None:
        self._out, self._start, self._bands = out, start, len(season.bands)
        self._days = np.array(season.days, np.float32)
        self._total = np.zeros((len(season.days), size), np.float32)
        out[:, start : start + size] = 0

    def add(self, planes: Planes, weights: NDArray[np.float32]) -> None:
        flat = planes.reshape(len(planes), -1)
        _accumulate(flat, weights, self._bands, self._out, self._start, self._total)

    def finish(self, to_come: int) -> None:
        too_many = (len(self._days) + to_come + 1) // 2  # those to come, and half of the others
        _divide_and_fill(self._out, self._start, self._total, self._bands, self._days, too_many)


_RUN = 2048  # pixels that stay in the nearest cache


@kernel
def _accumulate(
    planes: NDArray, shares: NDArray, bands: int, sums: NDArray, offset: int, total: NDArray
) -> None:
    """Add a date's planes, which are all NaN where any is, to the steps that it has a share in."""
    steps = len(shares)
    for start in range(0, planes.shape[1], _RUN):
        for step in range(steps):
            share = shares[step]
            if share == 0:
                continue
            first, weights = planes[0, start : start + _RUN], total[step, start : start + _RUN]
            for i in range(first.size):
                weights[i] += share if first[i] == first[i] else f32(0)
            for plane in range(len(planes)):
                into = step * bands + plane if plane < bands else (steps - 1) * bands + plane
                values, out = planes[plane, start : start + _RUN], sums[into, offset + start :]
                for i in range(values.size):
                    out[i] += share * values[i] if values[i] == values[i] else f32(0)


@kernel
def _divide_and_fill(
    sums: NDArray, offset: int, total: NDArray, bands: int, days: NDArray, too_many: int
) -> None:
    """Turn sums into means. A step without a date is interpolated, unless `too_many` are so."""
    steps, size = total.shape
    gaps, overall = np.zeros(size, np.int32), np.zeros(size, np.float32)
    for step in range(steps):
        weights = total[step]
        for i in range(size):
            gaps[i] += weights[i] == 0
            overall[i] += weights[i]
    for plane in range(len(sums)):
        values = sums[plane, offset:]
        weights = total[plane // bands] if plane < steps * bands else overall
        for i in range(size):
            values[i] = values[i] / weights[i] if gaps[i] < too_many else f32(np.nan)
    for i in range(size):
        if gaps[i] == 0 or gaps[i] >= too_many:
            continue
        before = -1
        for step in range(steps):
            if total[step, i] > 0:
                before = step
                continue
            after = step
            while after < steps and total[after, i] == 0:
                after += 1
            early, late = before if before >= 0 else after, after if after < steps else before
            part = (days[step] - days[early]) / (days[late] - days[early]) if late > early else 0
            for band in range(bands):
                course = sums[band::bands, offset + i]
                course[step] = course[early] + f32(part) * (course[late] - course[early])
