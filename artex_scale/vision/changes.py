"""Lasting changes in a block of ground, found one pass at a time.

For each track, a Kalman filter learns a cell's usual level, its yearly cycle, and how it follows
the rain that the whole block shares. What a pass leaves unexplained is its *departure*, which is
pooled within edges. Departures beyond the cell's own allowance add up in a *run*, as in Page's
CUSUM test. A run that is strong enough is provisional, and one that also lasts is confirmed.

Days are counted from 1970, so 0 is none.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.jit import f32, fast_log, inline, kernel
from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.vision.diffusion import Diffusion
from artex_scale.vision.edges import gates_of, resistances, shut_out, squared_steps
from artex_scale.vision.filters import blur

BANDS = ("date", "confirmed", "provisional", "change_db")
#: The side of a cell, in pixels.
CELL = 2

_FINDING = ("date", "confirmed", "change")
#: A run's first day, its signed allowance, its passes and their summed excess. Its *hits* are the
#: passes that show it: their number, the day of the first, and the sum of their decibels.
_RUN = ("start", "allowance", "run", "score", "hits", "first_hit", "total")
#: The days of the last pass and of the last change, and the passes so far. `drift` is a running
#: mean of departures, and `spread` the mean of its square over passes of this total `weight`.
_HISTORY = ("latest", "renewed", "passes", "drift", "spread", "weight")
_CELLS = np.dtype([(name, f32) for name in _FINDING + _RUN + _HISTORY])
#: The terms of a track's filter, the upper half of their covariance, and its last day.
_TRACKS = np.dtype([("terms", f32, 4), ("covariance", f32, 10), ("last", f32)])
_LEVEL, _COSINE, _SINE, _RAIN = range(4)
_PAIRS = np.array([[0, 1, 2, 3], [1, 4, 5, 6], [2, 5, 7, 8], [3, 6, 8, 9]])

# These variances are in units of one pass's noise.
#: Of each term, before any pass.
_PRIOR = (100.0, 3.0, 3.0, 0.3)
#: Of the level: what it gains in a day, and at a change.
_WANDERING, _RENEWAL = 0.0003, 10.0

# These are in decibels.
#: The step between neighbouring cells at which pooling stops.
_EDGE = 0.5
#: The allowance is so many spreads, and no less than this. Wet ground is bright, so rises get more.
_SPREADS, _LEAST, _RISE = 2.5, 0.4, 2.0
#: The spread before any pass, and the passes that it counts for. Those are not judged.
_FIRST_SPREAD, FIRST_PASSES = 0.3, 4
_POOLING = Diffusion.over(2, reach=2)

#: The scores at which a run stops teaching what is usual, and at which it is a change.
_HELD, _CLEAR = 1.0, 2.5
#: The passes that the spread remembers, and the weight of each in the drift.
_MEMORY, _RECENCY = 60, 0.4
#: The share of a block's rain by which a place may have had less, or more.
_PATCHINESS = 0.25
#: The passes that show one change are within this factor of one another.
_ALIKE = 3.0
#: A cell that is this much less changed than its neighbour lies astride an edge.
_ASTRIDE = 0.65


class Question(NamedTuple):
    """The days on which a change may begin, and what confirms it: so many passes that show it, or
    two that are `span` days apart.
    """

    start: float
    end: float
    confirm: int
    span: float


def plane_count(tracks: int) -> int:
    return (_CELLS.itemsize + tracks * _TRACKS.itemsize) // 4


def cell_levels(amplitude: Planes, weights: tuple[float, ...]) -> Planes:
    """The weighted mean of the first bands in dB, for each whole cell. Nodata is NaN."""
    levels = np.zeros([length // CELL for length in amplitude.shape[1:]], f32)
    for band, weight in zip(amplitude, weights, strict=False):
        _add_levels(band, f32(weight), levels)
    return levels


class Block:
    """The state of some cells, from `plane_count` planes that are 0 at first."""

    def __init__(self, planes: Planes) -> None:
        edges = range(plane_count(0), len(planes), _TRACKS.itemsize // 4)
        parts = (np.ascontiguousarray(np.moveaxis(p, 0, -1)) for p in np.split(planes, edges))
        self._parts = cells, *tracks = list(parts)
        self._tracks: list[NDArray] = [each.view(_TRACKS)[..., 0] for each in tracks]
        self._cells: NDArray = cells.view(_CELLS)[..., 0]

    def planes(self) -> Planes:
        return np.concatenate([np.moveaxis(part, -1, 0) for part in self._parts])

    def see(self, levels: Planes, place: Window, day: int, track: int, asked: Question) -> None:
        """Take in the `cell_levels` of a pass, but not where that or a later one has been seen."""
        cells, own = self._cells, self._tracks[track]
        angle = 2 * math.pi * day / 365.25
        season = f32(1), f32(math.cos(angle)), f32(math.sin(angle))
        factors = (*season, _rain(cells[place.slices], own[place.slices], levels, season))
        departures = np.empty_like(levels)
        _depart(cells, own, levels, place, f32(day), factors, departures)
        _learn(cells, own, levels, place, f32(day), factors, _pooled(departures), asked)

    def findings(self, asked: Question) -> Planes:
        """The `BANDS` of each pixel."""
        cells = self._cells
        date, start, hits = cells["date"], cells["start"], cells["hits"]
        is_open = (cells["score"] >= _CLEAR) & (2 * hits > cells["run"]) & (date == 0)
        is_open &= (asked.start <= start) & (start <= asked.end)
        size = np.where(is_open, cells["total"] / np.maximum(hits, 1), cells["change"])
        bands = np.stack([date, cells["confirmed"], start * is_open, size])
        bands[bands == 0] = np.nan
        bands = bands.repeat(CELL, 1).repeat(CELL, 2)
        _trim(bands, abs(size), np.where(is_open, f32(np.inf), cells["confirmed"]))
        return bands


def _rain(cells: NDArray, track: NDArray, levels: Planes, season: tuple[f32, ...]) -> f32:
    """The median departure of the steadier half of the ground, so that a harvest is no rain."""
    step = math.isqrt(levels.size // 2048) or 1
    cells, track, levels = cells[::step, ::step], track[::step, ::step], levels[::step, ::step]
    is_known = (track["last"] > 0) & ~np.isnan(levels)
    departures = (levels - (track["terms"][..., :_RAIN] * season).sum(axis=-1))[is_known]
    spreads = cells["spread"][is_known]
    return np.median(departures[spreads <= np.median(spreads)]) if spreads.size else f32(0)


def _pooled(departures: Planes) -> Planes:
    departures[is_gap := np.isnan(departures)] = 0
    gates = gates_of(resistances(squared_steps(blur(departures, 1.0)[None], [1]), _EDGE**2))
    if is_gap.any():
        shut_out(gates, is_gap)
    return _POOLING(departures, gates)


def _trim(bands: Planes, size: Planes, since: Planes) -> None:
    """Of a cell astride an edge, only the half towards the more changed neighbour counts.

    A neighbour that was confirmed later takes nothing back.
    """
    for pixels, sizes, days in (bands, size, since), (bands.swapaxes(1, 2), size.T, since.T):
        for far, own, other in [
            (pixels[:, :-CELL:CELL], np.s_[:-1], np.s_[1:]),
            (pixels[:, CELL + 1 :: CELL], np.s_[1:], np.s_[:-1]),
        ]:
            is_astride = (sizes[own] < _ASTRIDE * sizes[other]) & (days[other] <= days[own])
            far[:, (is_astride & (sizes[own] > 0)).repeat(CELL, 1)] = np.nan


@kernel
def _add_levels(band: Planes, weight: f32, levels: Planes) -> None:
    for row in range(len(levels)):
        upper, lower, line = band[2 * row], band[2 * row + 1], levels[row]
        for i in range(line.size):
            a, b, c, d = upper[2 * i], upper[2 * i + 1], lower[2 * i], lower[2 * i + 1]
            power = (a * a + b * b + c * c + d * d) / f32(4)
            # The floor keeps what noise removal has emptied from outweighing its neighbours.
            decibels = f32(10 / np.log(10)) * fast_log(max(power, f32(1e-4)))
            line[i] += weight * decibels if power == power else power


Factors = tuple[f32, f32, f32, f32]


@inline
def _is_new(cell: np.record, track: np.record, level: f32, day: f32) -> bool:
    return level == level and day > track.last and day >= cell.latest


@inline
def _dot(track: np.record, term: int, factors: Factors) -> f32:
    """The covariance of one term with the predicted level."""
    total = f32(0)
    for other in range(4):
        total += track.covariance[_PAIRS[term, other]] * factors[other]
    return total


@inline
def _predict(track: np.record, factors: Factors) -> tuple[f32, f32, Factors]:
    """A pass's expected level, its variance, and its covariance with each term."""
    shared = (
        _dot(track, _LEVEL, factors),
        _dot(track, _COSINE, factors),
        _dot(track, _SINE, factors),
        _dot(track, _RAIN, factors),
    )
    level, variance = factors[_RAIN], f32(1)
    for term in range(4):
        level += track.terms[term] * factors[term]
        variance += shared[term] * factors[term]
    return level, variance, shared


@kernel
def _depart(
    cells: NDArray,
    tracks: NDArray,
    levels: Planes,
    place: Window,
    day: f32,
    factors: Factors,
    out: Planes,
) -> None:
    """Bring the filters up to a day. A departure is shrunk by as much as its filter is unsure."""
    for index in np.ndindex(levels.shape):
        y, x = place.top + index[0], place.left + index[1]
        cell, track, level = cells[y, x], tracks[y, x], f32(levels[index])
        out[index] = np.nan
        if not _is_new(cell, track, level, day):
            continue
        if track.last:
            renewal = f32(_RENEWAL) if track.last <= cell.renewed else f32(0)
            track.covariance[0] += f32(_WANDERING) * (day - track.last) + renewal
            expected, variance, _ = _predict(track, factors)
            out[index] = (level - expected) / np.sqrt(variance)
        else:
            track.terms[_LEVEL] = level - factors[_RAIN]
            for term in range(4):
                track.covariance[_PAIRS[term, term]] = _PRIOR[term]
            cell.spread = cell.spread if cell.passes else _FIRST_SPREAD**2


@kernel
def _learn(
    cells: NDArray,
    tracks: NDArray,
    levels: Planes,
    place: Window,
    day: f32,
    factors: Factors,
    pooled: Planes,
    asked: Question,
) -> None:
    missed = f32(_PATCHINESS) * max(factors[_RAIN], f32(0))
    for index in np.ndindex(levels.shape):
        y, x = place.top + index[0], place.left + index[1]
        cell, track, level = cells[y, x], tracks[y, x], f32(levels[index])
        if not _is_new(cell, track, level, day):
            continue
        (expected, variance, shared), departure = _predict(track, factors), f32(pooled[index])
        is_held = track.last > 0 and _judge(cell, departure, variance, missed, day, asked)
        track.last = cell.latest = day
        trust = f32(0) if is_held else f32(1) / variance
        for term in range(4):
            gain = shared[term] * trust
            track.terms[term] += gain * (level - expected)
            for other in range(term, 4):
                track.covariance[_PAIRS[term, other]] -= gain * shared[other]


@inline
def _judge(
    cell: np.record, departure: f32, variance: f32, missed: f32, day: f32, asked: Question
) -> bool:
    """Move a cell's run and spread on by one pass, and say whether that is to teach nothing."""
    if not cell.run:
        allowance = max(f32(_LEAST), f32(_SPREADS) * np.sqrt(cell.spread))
        cell.start, cell.allowance = day, allowance * f32(_RISE if departure > 0 else -1)
    trust = f32(1) / variance
    cell.passes += 1
    cell.weight = min(cell.weight + trust, f32(_MEMORY))
    cell.drift += f32(_RECENCY) * (departure - cell.drift)
    surprise = cell.drift * cell.drift - cell.spread
    cell.spread += surprise * trust / (cell.weight + f32(FIRST_PASSES))

    excess = departure / (cell.allowance + np.sign(cell.allowance) * missed) - f32(1)
    cell.score += excess
    if cell.score <= 0 or cell.passes <= FIRST_PASSES or cell.run >= 2 * asked.confirm:
        _end_run(cell)
        return False
    cell.run += 1
    is_held = cell.score > _HELD
    if excess > 0 and _is_hit(cell, departure * np.sqrt(variance), day):
        lasts = cell.hits >= asked.confirm or day - cell.first_hit >= asked.span
        if lasts and cell.score >= _CLEAR:
            if not cell.date and asked.start <= cell.start <= asked.end:
                cell.date, cell.confirmed = cell.start, day
                cell.change = cell.total / cell.hits
            cell.renewed = day
            _end_run(cell)
    return is_held


@inline
def _is_hit(cell: np.record, decibels: f32, day: f32) -> bool:
    """Count a pass if it is like the run's other hits, so that noise cannot confirm an outlier."""
    ratio = decibels * cell.hits / cell.total if cell.hits else f32(np.inf)
    if ratio < 1 / _ALIKE:
        return False
    if ratio > _ALIKE:
        cell.hits, cell.total, cell.first_hit = 0, 0, day
    cell.hits += 1
    cell.total += decibels
    return True


@inline
def _end_run(cell: np.record) -> None:
    cell.run = cell.score = cell.hits = cell.total = 0
