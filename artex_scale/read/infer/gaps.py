"""Which values of a band are fill, though no tag says so. `scene.fill` then finds them."""

from dataclasses import replace

import numpy as np

from artex_scale.core.errors import ArtexError
from artex_scale.core.stage import Planes
from artex_scale.read import names
from artex_scale.read.infer.sample import Case, Sampled
from artex_scale.scene import Channel
from artex_scale.scene.fill import PATCH, USUAL_FILL, Fill
from artex_scale.scene.units import Units, from_decibels, to_decibels

# All in decibels: first for calibrated values, and then against the band's own median.
_ORDINARY = -15  # stands in for the median of an empty sample
_BRIGHT, _ABOVE = 10, 25  # a constant patch beyond both is no ground
_FAINT, _BELOW = -33, 20  # nor is a fringe
_BLANK, _FAR_BELOW = -52, 35  # nor any square; a floor for noise is at -50 or more
_UNCALIBRATED_BELOW = 40
_DARK_BORDER = -39.9


def with_nodata(channel: Channel, nodata: float | str | None = None) -> Channel:
    """The channel with the user's nodata value, or else its own, or else its type's usual fill."""
    if nodata is not None:
        return replace(channel, nodata=np.nan if isinstance(nodata, str) else nodata)
    usual = {"float32": -9999.0, "float64": -9999.0, "int16": -32768.0}.get(channel.dtype, np.nan)
    return replace(channel, nodata=usual) if np.isnan(channel.nodata) else channel


def with_fill(case: Case, planes: list[Sampled]) -> list[Channel]:
    """The bands, each with its `Fill`."""
    bands, next_date = [], max(plane.channel.date for plane in planes) + 1
    for number, plane in enumerate(planes):
        band = plane.channel
        if band.units and band.units != "grey" and band.scale > 0:
            band = replace(band, fill=_fill(case, plane, band.units))
        # Zeros are nodata in all the bands of a date, so such a band needs a date of its own.
        is_loose = band.units in ("power", "amplitude") and not names.polarisation(band.name)
        if is_loose and (twin := next((p for p in planes if _covers_zeros(p, plane)), None)):
            reason = f"it is 0 over whole patches, where {twin.channel.name} has data"
            case.guess(f"0 is nodata in {band.name}", reason)
            band = replace(band, date=next_date + number)
        bands.append(band)
    return bands


def _fill(case: Case, plane: Sampled, units: Units) -> Fill:
    band = plane.channel

    def stored(true: float) -> float:
        return (true - band.offset) / band.scale

    level = _ORDINARY if band.level is None else band.level
    is_calibrated = level < 0
    high = stored(from_decibels(max(_BRIGHT, level + _ABOVE), units))
    # Noise removal leaves power negative, but never by as much as the scene's own level.
    least = stored(-500 if units == "db" else -max(0.5, 2 * from_decibels(level, units)))
    bottom = stored(-90) if units == "db" else least
    among_fractions = not plane.are_whole  # where a whole number is no accident
    codes = tuple(c for c in USUAL_FILL if c < bottom or (among_fractions and not 0 < c <= high))
    if band.level is None and not band.dtype.startswith("float"):  # their scale is unknown
        return Fill(tuple(code for code in codes if code < 0))
    if not plane.vary:
        return Fill(codes, least)

    low = stored({"db": -200, "amplitude": 0}.get(units, -np.inf))
    if (constant := plane.constant) is not None and plane.fills_a_corner(constant):
        decibels = to_decibels(constant * band.scale + band.offset, units)
        darkest = min(_DARK_BORDER, level - 10) if is_calibrated else level - _FAR_BELOW
        if decibels < darkest and not plane.lies_alone(constant):
            case.guess(f"{constant:g} is fill in {band.name}", "it is constant along the edge")
            low = float(np.nextafter(np.float32(constant), np.float32(np.inf)))
    unity = stored(from_decibels(0, units)) if is_calibrated or units == "db" else np.nan
    faint, blank = (_FAINT, _BLANK) if is_calibrated else (np.inf, level - _UNCALIBRATED_BELOW)
    return Fill(
        codes,
        least,
        (low, high),
        _unless_ceiling(case, plane, unity),
        faint=from_decibels(min(faint, level - _BELOW), "amplitude"),
        blank=from_decibels(min(blank, level - _FAR_BELOW), "amplitude"),
    )


def _unless_ceiling(case: Case, plane: Sampled, unity: float) -> float:
    """The stored value of 0 dB, or NaN if bright ground was clipped to it and it is no fill."""
    name = plane.channel.name
    is_border = plane.fills_a_corner(unity)
    if not _is_clipped_at_0_db(plane, unity):
        if is_border:
            case.guess(f"patches of exactly 0 dB are fill in {name}", "the rest is speckled")
        return unity
    if is_border and case.options.nodata is None and _is_solid_edge(plane.stored, unity):
        raise ArtexError(
            f"{case.source} is clipped at 0 dB and has a border of 0 dB too, so fill "
            f"cannot be told from bright ground; pass --nodata {unity:g} to leave out both, "
            "or --nodata none to map both."
        )
    case.guess(f"0 dB is bright ground in {name}", "its values are clipped there")
    return np.nan


def _covers_zeros(other: Sampled, plane: Sampled) -> bool:
    """Whether `other` has the level of `plane`, and keeps it where that is solid 0."""
    first, second, units = plane.channel.level, other.channel.level, other.channel.units
    if first is None or second is None or units is None or abs(first - second) > 3:
        return False
    there = other.stored[(plane.stored == 0) & (other.stored != 0)]
    there = there[np.isfinite(there)]
    if there.size < 2 * PATCH or plane.lies_alone(0):
        return False
    true = np.median(there) * other.channel.scale + other.channel.offset
    return to_decibels(true, units) > second - 15


def _is_clipped_at_0_db(plane: Sampled, unity: float) -> bool:
    """Whether no value passes it, though many come close or some lone pixels reach it."""
    band, stored = plane.channel, plane.stored
    if not band.units or not (stored == unity).any() or (stored[stored < 99] > unity).any():
        return False
    close = (from_decibels(-0.5, band.units) - band.offset) / band.scale
    return plane.lies_alone(unity) or int(((stored > close) & (stored < unity)).sum()) > 20


def _is_solid_edge(stored: Planes, value: float) -> bool:
    """Whether a value fills a whole row or column of a sample's patch, as no town would."""
    held, side = stored == value, stored.shape[1]
    patches = held[len(held) % side :].reshape(-1, side, side)
    return bool(held.all(axis=1).any() or patches.all(axis=1).any())
