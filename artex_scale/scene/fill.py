"""Finding the fill that a file does not tag as nodata, and the near-zero fringe beside it.

Whether a pixel is fill depends only on those within `MARGIN` of it, and so never on the tiling.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.jit import f32, kernel
from artex_scale.core.stage import Planes
from artex_scale.scene.units import DARK, as_stored

#: What tools write for nodata when they leave no tag.
USUAL_FILL = (-32768.0, -32767.0, -9999.0, -999.0, -99.0, 9999.0, 32767.0, 65535.0, 99999.0, 1e20)
#: So many touching pixels are no accident of speckle, and no ship.
PATCH = 26
WIDEST_FRINGE = 32

_SQUARE = 5  # the side of the least area that is blank by itself
_INLAND = 4  # the pixels past a fringe that it is compared with
_CONTRAST = 30  # how many times its power they must have
#: Clipped ground is mottled: near each of its pixels, others lie enclosed by the clipped value.
_ENCLOSED, _NEAR = 6, 16
_MOTTLED = _ENCLOSED + _NEAR
_SOLID = 5  # the radius of a square that noise never fills with zeros
MARGIN = 64
assert max(PATCH, _MOTTLED) + WIDEST_FRINGE + _INLAND <= MARGIN

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Fill:
    """What tells one plane's fill from its data. `read.infer` chooses the values."""

    #: Stored values that are fill wherever they stand, as are all below `least`.
    codes: tuple[float, ...] = ()
    least: float = -np.inf
    #: A stored value that is fill in any patch.
    border: float = np.nan
    #: One outside this range, or `unity`, is fill in a patch that is no target and no clipped town.
    usual: tuple[float, float] = (-np.inf, np.inf)
    #: The stored value of exactly 0 dB.
    unity: float = np.nan
    #: The stored value at which noise removal has left what fell below the noise, if it has.
    floor: float = np.nan
    #: An amplitude below which a pixel beside nodata may be fringe.
    faint: float = 0.0
    #: An amplitude below which a whole square is fill, wherever it lies.
    blank: float = 0.0


def mask_constants(plane: Planes, fill: Fill, nodata: float, zero: float) -> bool:
    """Put NaN where stored values are fill. True if pixels beyond the plane could change that.

    The floor becomes `zero`, which is the stored value of no return.
    """
    if np.isfinite(fill.floor) and fill.floor != zero:
        plane[plane == fill.floor] = zero
    # The range that needs no closer look.
    low = max(fill.least, fill.usual[0], *(code + 0.5 for code in fill.codes if code < 0))
    high = min(np.inf, fill.usual[1], *(code - 0.5 for code in fill.codes if code > 0))
    limits = low, high, *fill.usual, fill.least, fill.unity, fill.border, as_stored(nodata)
    flat, count, at_edge = _sort_out(plane, np.array(fill.codes, f32), np.array(limits, f32))
    if count < PATCH:
        return at_edge
    unsure = _patches(flat & (plane != fill.border))
    if unsure.any():  # no target is as long as a patch, or runs to the edge
        wide, run = np.pad(unsure, PATCH, constant_values=True), PATCH // 2
        is_long = (_opened(wide, run, 0) | _opened(wide, 0, run))[PATCH:-PATCH, PATCH:-PATCH]
        unsure &= is_long & ~_is_mottled(flat)
    plane[unsure | _patches(flat & (plane == fill.border))] = np.nan
    return at_edge


@kernel
def _sort_out(plane: Planes, codes: NDArray, limits: NDArray) -> tuple[NDArray, int, bool]:
    """Mask the codes, and mark and count the unusual values that equal a neighbour."""
    low, high, lowest, highest, least, unity, border, nodata = limits
    height, width = plane.shape
    flat, count, at_edge = np.zeros((0, 0), np.bool_), 0, False  # most planes never need it
    for row in range(height):
        values, unusual = plane[row], np.int32(0)
        for col in range(width):
            v = values[col]
            is_odd = (v < low) | (v > high) | (v == unity) | (v == border)
            unusual |= np.int32(is_odd & (v != nodata) & (v > -np.inf))
        if not unusual:
            continue
        if not flat.size:
            flat = np.zeros((height, width), np.bool_)
        for col in range(width):
            v = values[col]
            is_constant = (v == unity) | (v == border)
            if not (v < low or v > high or is_constant) or v == nodata or v == -np.inf:
                continue
            coded = v < least
            for code in codes:
                coded |= v == code
            if coded:
                values[col] = np.nan
            elif v < lowest or v > highest or is_constant:
                depth = min(row, col, height - 1 - row, width - 1 - col)
                at_edge |= depth <= _INLAND
                if (
                    (col > 0 and values[col - 1] == v)
                    or (col < width - 1 and values[col + 1] == v)
                    or (row > 0 and plane[row - 1, col] == v)
                    or (row < height - 1 and plane[row + 1, col] == v)
                ):
                    flat[row, col] = True
                    count, at_edge = count + 1, at_edge or depth <= _MOTTLED
    return flat, count, at_edge


def spare_floor(bands: Planes, fills: list[Fill]) -> bool:
    """Make dark, and so valid, the pixels of one acquisition that noise removal has left all 0.

    Fill is told from them by being solid, or by a clean outline. True if pixels beyond the planes
    could change that.
    """
    if all(np.isnan(fill.floor) for fill in fills) or bands.all():
        return False
    zero = np.asarray(~bands.any(axis=0))
    is_fill = _patches(zero)
    if is_fill.any():
        is_fill &= _opened(zero, _SOLID, _SOLID) | ~_is_mottled(zero)
    bands[:, zero & ~is_fill] = DARK
    return zero.sum() > zero[_MOTTLED:-_MOTTLED, _MOTTLED:-_MOTTLED].sum()


def mask_fringe(bands: Planes, fills: list[Fill]) -> bool:
    """Put NaN where the amplitudes of one acquisition are next to nothing, and not by nature.

    True if pixels beyond the planes could change that.
    """
    if not all(fill.faint for fill in fills):
        return False
    levels = np.array([(fill.faint, fill.blank) for fill in fills], np.float32)
    (faint, blank), faints, blanks, at_edge = _find_faint(bands, levels)
    if blanks >= _SQUARE**2:
        middles = ~_dilated(~np.pad(blank, 1), _SQUARE // 2, _SQUARE // 2)[1:-1, 1:-1]
        squares = blank & _dilated(middles, _SQUARE, _SQUARE)  # with ragged edges
        np.copyto(bands, np.nan, where=squares)
        faint &= ~squares
    if faints:
        rows, cols = np.divmod(np.flatnonzero(faint), faint.shape[1])
        is_fringe = _fringe(bands, faint, rows, cols, levels[0, 0])
        bands[:, rows[is_fringe], cols[is_fringe]] = np.nan
    return at_edge


@kernel
def _find_faint(bands: Planes, levels: NDArray) -> tuple[NDArray, int, int, bool]:
    """Mark the pixels that are so low in every band. What fell below the noise is dark instead."""
    count, height, width = bands.shape
    marks, faints, blanks, at_edge = np.zeros((2, 0, 0), np.bool_), 0, 0, False
    for row in range(height):
        values, limit, found = bands[0, row], levels[0, 0], np.int32(0)
        for col in range(width):
            found |= np.int32((values[col] < limit) & (values[col] > f32(DARK)))
        if not found:
            continue
        if not marks.size:
            marks = np.zeros((2, height, width), np.bool_)
        for col in range(width):
            if not f32(DARK) < values[col] < limit:
                continue
            is_faint = is_blank = True
            for band in range(count):
                value = bands[band, row, col]
                is_faint &= value < levels[band, 0] and value != f32(DARK)
                is_blank &= value < levels[band, 1]
            if is_faint:
                marks[0, row, col], marks[1, row, col] = True, is_blank
                faints, blanks = faints + 1, blanks + is_blank
                at_edge |= min(row, col, height - 1 - row, width - 1 - col) <= _INLAND
    return marks, faints, blanks, at_edge


@kernel
def _fringe(bands: Planes, faint: NDArray, rows: NDArray, cols: NDArray, limit: f32) -> NDArray:
    """Which of the faint pixels lie in a straight run from a gap to far brighter ground."""
    height, width = faint.shape
    fringe = np.zeros((height, width), np.bool_)
    for start in range(len(rows)):
        row, col = rows[start], cols[start]
        for down, right in ((0, 1), (0, -1), (1, 0), (-1, 0)):
            if not _is_gap(bands, row - down, col - right):
                continue
            r, c, length, power = row, col, 0, 0.0
            while 0 <= r < height and 0 <= c < width and faint[r, c] and length <= WIDEST_FRINGE:
                power += bands[0, r, c] ** 2
                r, c, length = r + down, c + right, length + 1
            inland = 0.0
            for step in range(_INLAND):
                y, x = r + step * down, c + step * right
                if 0 <= y < height and 0 <= x < width and bands[0, y, x] > 0:
                    inland += bands[0, y, x] ** 2 / _INLAND
            if _is_gap(bands, r, c):
                inland = 3 * float(limit) ** 2  # so only the very faint are fringe between two gaps
            ends = inland > _CONTRAST * power / length
            for step in range(length if ends and length <= WIDEST_FRINGE else 0):
                fringe[row + step * down, col + step * right] = True
    # A fringe runs along its gap. One or two such pixels are speckle.
    kept = np.zeros(len(rows), np.bool_)
    for start in range(len(rows)):
        row, col, around = rows[start], cols[start], 0
        for r in range(max(row - 2, 0), min(row + 3, height)):
            for c in range(max(col - 2, 0), min(col + 3, width)):
                around += fringe[r, c]
        kept[start] = fringe[row, col] and around > 2
    return kept


@kernel
def _is_gap(bands: Planes, row: int, col: int) -> bool:
    """Whether a pixel is inside the planes, and NaN in any or 0 in all."""
    if not (0 <= row < bands.shape[1] and 0 <= col < bands.shape[2]):
        return False
    total = f32(0)
    for band in range(len(bands)):
        total += bands[band, row, col]
    return not total > 0


def _spread(mask: Mask, shifts: range, axis: int) -> Mask:
    """The union of the mask moved by each of `shifts`. SciPy's filters take many times as long."""
    spread, length = np.zeros_like(mask), mask.shape[axis]
    source, target = mask.swapaxes(0, axis), spread.swapaxes(0, axis)
    for shift in (shift for shift in shifts if abs(shift) < length):
        before, after = max(shift, 0), max(-shift, 0)
        target[before : length - after] |= source[after : length - before]
    return spread


def _dilated(mask: Mask, rows: int, cols: int) -> Mask:
    return _spread(_spread(mask, range(-rows, rows + 1), 0), range(-cols, cols + 1), 1)


def _opened(mask: Mask, rows: int, cols: int) -> Mask:
    """The parts that hold a whole rectangle of these radii. It may reach beyond the edges."""
    return _dilated(~_dilated(~mask, rows, cols), rows, cols)


def _is_mottled(held: Mask) -> Mask:
    enclosed = ~held
    for shifts, axis in product((range(1, _ENCLOSED + 1), range(-_ENCLOSED, 0)), (0, 1)):
        enclosed &= _spread(held, shifts, axis)
    return _dilated(enclosed, _NEAR, _NEAR)


def _patches(marked: Mask) -> Mask:
    """The marked pixels that touch one another in groups of at least `PATCH`."""
    patches = np.zeros(marked.shape, bool)
    _flood(marked.copy(), np.flatnonzero(marked), patches)
    return patches


@kernel
def _flood(unseen: Mask, starts: NDArray, patches: Mask) -> None:
    """Marks are mostly few, so this is far quicker than labelling the whole plane."""
    (height, width), group = unseen.shape, np.empty((len(starts), 2), np.int32)
    for start in starts:
        row, col = divmod(start, width)
        if not unseen[row, col]:
            continue
        group[0, 0], group[0, 1], unseen[row, col], size, done = row, col, False, 1, 0
        while done < size:
            row, col, done = group[done, 0], group[done, 1], done + 1
            for r in range(max(row - 1, 0), min(row + 2, height)):
                for c in range(max(col - 1, 0), min(col + 2, width)):
                    if unseen[r, c]:
                        group[size, 0], group[size, 1], unseen[r, c], size = r, c, False, size + 1
        for member in range(size if size >= PATCH else 0):
            patches[group[member, 0], group[member, 1]] = True
