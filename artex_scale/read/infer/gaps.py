"""Which values of a band are fill, though no tag says so. `scene.fill` then finds them."""

from dataclasses import replace
from typing import cast

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.errors import ArtexError
from artex_scale.read import names
from artex_scale.read.infer.sample import Case, Sampled
from artex_scale.scene import Channel
from artex_scale.scene.fill import PATCH, USUAL_FILL, Fill
from artex_scale.scene.units import Units, from_decibels

# All in decibels: first for calibrated values, and then against the band's own median.
_ORDINARY = -15  # stands in for the median of an empty sample
_BRIGHT, _ABOVE = 10, 25  # a constant patch beyond both is no ground
_FAINT, _BELOW = -33, 20  # nor is a fringe
_BLANK, _FAR_BELOW = -52, 35  # nor any square; a floor for noise is at -50 or more
_UNCALIBRATED_BELOW = 40
_DARK_BORDER = -39.9

_CLIPPED = "its values are clipped there"
_EDGE = "it is constant along the edge"
_FOLLOWED = "another band shows dark or bright ground there"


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
        others = [p for p in planes if p is not plane and p.channel.date == band.date]
        if band.units and band.units != "grey" and band.scale > 0:
            is_tagged = band.nodata == band.zero and case.options.nodata is None
            if is_tagged and _is_floored(plane, []) and _is_floored(plane, others):
                # Many tools tag 0 by habit. Solid areas of it are still nodata, in this band alone.
                band, others = replace(band, nodata=np.nan, date=next_date + number), []
            band = replace(band, fill=_fill(case, replace(plane, channel=band), others))
            # Zeros are nodata in all the bands of a date, so such a band needs a date of its own.
            if twin := next((other for other in others if _is_other_date(other, plane)), None):
                reason = f"it is 0 over whole patches, where {twin.channel.name} has data"
                case.guess(f"0 is nodata in {band.name}", reason)
                band = replace(band, date=next_date + number)
        bands.append(band)
    return bands


def _fill(case: Case, plane: Sampled, others: list[Sampled]) -> Fill:
    band, units = plane.channel, cast(Units, plane.channel.units)

    def stored(decibels: float, sign: int = 1) -> float:
        return (sign * from_decibels(decibels, units) - band.offset) / band.scale

    level = _ORDINARY if band.level is None else band.level
    high, is_calibrated = stored(max(_BRIGHT, level + _ABOVE)), level < 0
    # Noise removal leaves power negative, but never by as much as the scene's own level.
    least = stored(-500) if units == "db" else stored(max(-3, level + 6), -1)
    bottom = stored(-90) if units == "db" else least
    among_fractions = not plane.are_whole  # where a whole number is no accident
    codes = tuple(c for c in USUAL_FILL if c < bottom or (among_fractions and not 0 < c <= high))
    if band.level is None and not band.dtype.startswith("float"):  # their scale is unknown
        return Fill(tuple(code for code in codes if code < 0))
    if not plane.vary:
        return Fill(codes, least)

    faint = min(_FAINT if is_calibrated else np.inf, level - _BELOW)
    blank = min(_BLANK, level - _FAR_BELOW) if is_calibrated else level - _UNCALIBRATED_BELOW
    dark = stored(min(_DARK_BORDER, level - 10) if is_calibrated else level - _FAR_BELOW)
    low = {"db": stored(-200), "amplitude": band.zero}.get(units, -np.inf)
    unity = stored(0) if is_calibrated or units == "db" else np.nan
    fill = Fill(codes, least, usual=(low, high), unity=unity)
    fill = replace(fill, faint=10 ** (faint / 20), blank=10 ** (blank / 20))
    if _is_floored(plane, others):
        case.guess(f"0 is dark ground in {band.name}, but for solid areas", _CLIPPED)
        fill = replace(fill, floor=band.zero)
    lowest = (plane.quantile(0) - band.offset) / band.scale
    for value in dict.fromkeys((lowest, *plane.constants, unity)):
        is_dark = band.zero < value < max(dark, stored(faint))
        is_odd = (is_dark or value > high or value == unity) and value != band.nodata
        reason = is_odd and _verdict(case, plane, others, value, is_dark=is_dark)
        if not reason or (reason is _EDGE and is_dark and value >= dark):
            continue
        name = "0 dB" if value == unity else f"{value:g}"
        case.guess(f"{name} is {'fill' if reason is _EDGE else 'ground'} in {band.name}", reason)
        if reason is _EDGE:
            fill = replace(fill, border=value)
        elif is_dark:  # a floor so low is no return, and above a higher one lies no fringe
            fill = replace(fill, floor=value) if value < stored(blank) else replace(fill, faint=0)
        elif value == unity:
            fill = replace(fill, unity=np.nan)
        elif reason is _FOLLOWED:
            fill = replace(fill, usual=(low, np.inf))
    return fill


def _is_floored(plane: Sampled, others: list[Sampled]) -> bool:
    """Whether zeros are strewn through a band by noise removal or rounding, and not by a mask."""
    zero = plane.stored == plane.channel.zero
    if not zero.any() or not plane.is_mottled(plane.channel.zero):
        return False
    if others:  # a mask is the same in every band
        return any(np.isfinite(other.decibels[zero]).any() for other in others)
    lowest = np.unique(plane.decibels[np.isfinite(plane.decibels)])[:100]
    return bool(lowest.size) and lowest[-1] - lowest[lowest.size // 10] > 3.5  # as no speckle does


def _verdict(
    case: Case, plane: Sampled, others: list[Sampled], value: float, *, is_dark: bool
) -> str:
    """Why a stored value that speckle would not repeat is ground or fill, if the sample shows."""
    held = plane.stored == np.float32(value)
    # The darkest pixels of a fringe, or of any speckle, are too few to be a floor.
    if held.sum() < (held.size / 100 if is_dark and value not in plane.constants else 2):
        return ""
    own, rest = plane.decibels[held][0], plane.decibels[~held & (abs(plane.decibels) < 99)]
    short, is_mottled = (rest - own) if is_dark else (own - rest), plane.is_mottled(value)
    is_clipped = (is_mottled or np.count_nonzero(short < 0.5) > 20) and not (short < 0).any()
    # A bright target is constant too, though never for as long.
    is_border = not (is_dark and is_mottled) and plane.borders(value, 8 if is_dark else PATCH + 6)
    if is_clipped and is_border and abs(own) < 1e-4 and case.options.nodata is None:
        _require_no_border(case, [plane, *others], value)
    levels = (_levels(other, held) for other in others)
    rules = (
        (any(a < b - 3 if is_dark else a > max(b + 6, -10) for a, b in levels), _FOLLOWED),
        (is_clipped, _CLIPPED),
        (is_border, _EDGE),
    )
    return next((reason for applies, reason in rules if applies), "")


def _levels(plane: Sampled, held: NDArray[np.bool_]) -> tuple[float, float]:
    """A band's median decibels in some pixels and in the rest, or NaN where it has no speckle."""
    parts = (plane.decibels[part & np.isfinite(plane.decibels)] for part in (held, ~held))
    there, usual = (np.median(p) if np.unique(p[::7][:99]).size > 2 else np.nan for p in parts)
    return float(there), float(usual)


def _is_other_date(other: Sampled, plane: Sampled) -> bool:
    """Whether `other` has the level of a nameless `plane`, and keeps it where that is solid 0."""
    band, level = plane.channel, other.channel.level
    if names.polarisation(band.name) or not (level and band.level and abs(band.level - level) < 3):
        return False
    held = (plane.stored == band.zero) & (other.stored != other.channel.zero)
    is_solid = np.count_nonzero(held) >= 2 * PATCH and not plane.is_mottled(band.zero)
    return bool(is_solid) and _levels(other, held)[0] > level - 15


def _require_no_border(case: Case, planes: list[Sampled], unity: float) -> None:
    """Refuse 0 dB that fills whole rows or columns of a patch in every band, as no town would."""
    held = np.all([plane.stored == unity for plane in planes], axis=0)
    patches = held[len(held) % held.shape[1] :].reshape(-1, held.shape[1], held.shape[1])
    if held.all(axis=1).sum() > 3 or patches.all(axis=1).sum() > 3:
        raise ArtexError(
            f"{case.source} is clipped at 0 dB and has a border of 0 dB too, so fill "
            f"cannot be told from bright ground; pass --nodata {unity:g} to leave out both, "
            "or --nodata none to map both."
        )
