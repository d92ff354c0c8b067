"""The units of a scene's bands, and the factor that calibrates them."""

import logging
from dataclasses import replace
from enum import Enum
from typing import NamedTuple

import numpy as np

from artex_scale.core.errors import ArtexError
from artex_scale.read import names
from artex_scale.read.infer.case import Case, Sampled
from artex_scale.scene import Channel
from artex_scale.scene.units import WORDS, Units, to_decibels

log = logging.getLogger(__name__)


class Evidence(Enum):
    """Why a band is read in its units, from the firmest reason to the weakest."""

    COMPLEX = "the modulus of complex values"
    GIVEN = "as given"
    METADATA = "from its metadata"
    NEGATIVE = "many negative values"
    PRODUCT = "as in {}"
    POSITIVE = "small and never negative"
    TRAINED = "as in training"
    FLOATS = "assumed for floats"
    BYTES = "assumed for 8 bits"
    INTEGERS = "assumed for integers"


_ASSUMED = (Evidence.TRAINED, Evidence.FLOATS, Evidence.BYTES, Evidence.INTEGERS)


class Scaled(NamedTuple):
    """Bands that have their units, scale and level."""

    planes: list[Sampled]
    #: The units with their evidence, in words.
    summary: str
    #: Whether nothing but custom speaks for the units, or for their scale.
    is_assumed: bool


def with_units(case: Case, planes: list[Sampled]) -> Scaled:
    """Each file is judged as a whole, since one of its bands may be a ratio of the others."""
    settled, words, is_assumed = [], [], False
    for plane in planes:
        band = plane.channel
        peers = np.concatenate([p.values.ordered for p in planes if _alike(p.channel, band)])
        units, evidence = _units(case, plane, peers)
        reason = evidence.value.format(band.convention and band.convention.product)
        times = _packing_of_decibels(case, plane, peers) if units == "db" else 1
        if (factor := _gain(case, plane, units) / times) != 1:
            plane = plane.scaled(factor)
        if units in ("power", "amplitude") and -60 < (median := plane.values.median) < -1:
            raise ArtexError(
                f"{case.source} is said to be {units} ({reason}), but its median is "
                f"{median:.3g}; if it is in decibels, pass --units db."
            )
        level = to_decibels(plane.values.median, units)
        band = replace(plane.channel, units=units, level=level if np.isfinite(level) else None)
        settled.append(replace(plane, channel=band))
        words.append(f"{WORDS[units]} ({reason})")
        is_assumed |= evidence in _ASSUMED or times != 1
    if len({plane.channel.units == "grey" for plane in settled}) > 1:
        raise ArtexError(
            f"{case.source} mixes an 8-bit picture with radar values; "
            "stack files of one kind, or say what they all hold with --units."
        )
    return Scaled(settled, " and ".join(dict.fromkeys(words)), is_assumed)


def _units(case: Case, plane: Sampled, peers: np.ndarray) -> tuple[Units, Evidence]:
    band, values, convention = plane.channel, plane.values, plane.channel.convention
    if "complex" in band.dtype:
        return "amplitude", Evidence.COMPLEX
    if convention and convention.is_binding:
        return convention.units, Evidence.PRODUCT
    if case.options.units:
        return case.options.units, Evidence.GIVEN
    if band.units:
        return band.units, Evidence.METADATA
    if _look_like_decibels(peers) or values.median < -1:
        highest = 1 if names.polarisation(band.name) else 0.3  # a ratio of decibels is about 0.6
        if values.quantile(0) > -0.5 and values.median < highest:
            return "power", Evidence.POSITIVE
        return "db", Evidence.NEGATIVE
    trained = case.expects and case.expects.units
    could_be_decibels = not values.ordered.size or 10 < np.median(peers) < 100
    if convention and (convention.gain == 1 or _is_raw(plane)):
        if convention.units != "db" or could_be_decibels:
            return convention.units, Evidence.PRODUCT
    elif trained and (trained != "db" or could_be_decibels):
        return trained, Evidence.TRAINED
    if band.dtype.startswith("float") or band.scale != 1:
        return "power", Evidence.FLOATS
    if band.dtype in ("uint8", "bool"):
        return "grey", Evidence.BYTES
    return "amplitude", Evidence.INTEGERS


def _gain(case: Case, plane: Sampled, units: Units) -> float:
    """What calibrates the numbers of a provider's product, unless that has been applied."""
    convention = plane.channel.convention
    if not convention or convention.gain == 1 or units != convention.units or not _is_raw(plane):
        return 1
    if convention.gain is None:
        if case.options.units:
            return 1
        raise ArtexError(
            f"{case.source} holds the raw numbers of {convention.product}, but not its "
            "calibration factor, without which scenes cannot be compared; put the product's "
            "metadata file beside it, or pass --units amplitude to use the numbers as they are."
        )
    finding = f"its numbers are calibrated by {to_decibels(convention.gain, units):+.2f} dB"
    case.guess(finding, f"they are those of {convention.product}")
    return convention.gain


def _packing_of_decibels(case: Case, plane: Sampled, peers: np.ndarray) -> int:
    """What decibels were multiplied by to fit integers, if the file's scale leaves that out."""
    if not peers.size:
        return 1
    above_floor = peers[peers > peers.min()]  # noise removal may leave most of a sea at -100 dB
    ordered = np.sort(above_floor if above_floor.size else peers)
    low, median, high = (ordered[int(share * (ordered.size - 1))] for share in (0.05, 0.5, 0.95))
    is_too_dark = median < -45 and (plane.values.are_whole or high - low > 25)
    # A dark fringe widens only the lower half.
    if not (is_too_dark or abs(median) > 150 or (high - low > 60 and high - median > 25)):
        return 1
    for times in (10, 100, 1000):
        if -45 < median / times < -1 and 1 < (high - low) / times < 45:
            finding = f"it holds decibels × {times}"
            if all(guess.finding != finding for guess in case.guesses):
                log.warning("%s has no scale tag, but %s and is read so.", case.source, finding)
            case.guess(finding, f"its median is {median:g}")
            return times
    if abs(median) <= 150 and not plane.values.are_whole:
        return 1
    raise ArtexError(
        f"{case.source} has a median of {median:g}, which cannot be decibels; if that "
        "is a fill value give it as --nodata, and if the values are scaled set the file's "
        "scale tag."
    )


def _alike(first: Channel, second: Channel) -> bool:
    return first.pixels is second.pixels and first.units == second.units


def _look_like_decibels(values: np.ndarray) -> bool:
    """Noise removal can leave most of a calm sea negative, but only just. Towns pass 0 dB."""
    negative = np.count_nonzero(values < -0.5) / max(values.size, 1)
    return bool(negative > 0.5 or (negative > 0.2 and np.median(np.abs(values)) < 20))


def _is_raw(plane: Sampled) -> bool:
    """Whether a band holds digital numbers, perhaps as floats, and not calibrated values."""
    return not plane.channel.dtype.startswith("float") or not plane.values.median < 5
