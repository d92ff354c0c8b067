"""The units of a scene's bands, and the factor that calibrates them."""

import logging
from dataclasses import replace

import numpy as np

from artex_scale.core.errors import ArtexError
from artex_scale.read import names
from artex_scale.read.infer.sample import Case, Sampled
from artex_scale.scene.units import WORDS, Units, to_decibels

log = logging.getLogger(__name__)


def with_units(case: Case, planes: list[Sampled]) -> tuple[list[Sampled], str, bool]:
    """The bands with units and levels, those in words, and whether only custom speaks for them.

    Each file is judged as a whole, since one of its bands may be a ratio of the others.
    """
    settled, words, is_assumed = [], [], False
    for plane in planes:
        kind = id(plane.channel.pixels), plane.channel.units
        alike = (p.ordered for p in planes if (id(p.channel.pixels), p.channel.units) == kind)
        units, reason = _units(case, plane, peers := np.concatenate(list(alike)))
        times = _packing_of_decibels(case, plane, peers) if units == "db" else 1
        if (factor := _gain(case, plane, units) / times) != 1:
            plane = Sampled.of(plane.channel.times(factor), plane.stored)
        if units in ("power", "amplitude") and -60 < plane.median < -1:
            raise ArtexError(
                f"{case.source} is said to be {units} ({reason}), but its median is "
                f"{plane.median:.3g}; if it is in decibels, pass --units db."
            )
        level = to_decibels(plane.median, units)
        band = replace(plane.channel, units=units, level=level if np.isfinite(level) else None)
        settled.append(replace(plane, channel=band))
        words.append(f"{WORDS[units]} ({reason})")
        is_assumed |= reason.startswith(("assumed", "as in training")) or times != 1
    if len({plane.channel.units == "grey" for plane in settled}) > 1:
        raise ArtexError(
            f"{case.source} mixes an 8-bit picture with radar values; "
            "stack files of one kind, or say what they all hold with --units."
        )
    return settled, " and ".join(dict.fromkeys(words)), is_assumed


def _units(case: Case, plane: Sampled, peers: np.ndarray) -> tuple[Units, str]:
    """By the first rule that applies, from the firmest to the weakest, with its reason."""
    band, convention = plane.channel, plane.channel.convention
    usual, as_in = (convention.units, f"as in {convention.product}") if convention else (None, "")
    is_unchanged = convention and (convention.gain == 1 or _is_raw(plane))
    trained = case.expects.units if case.expects and not is_unchanged else None
    # Noise removal can leave most of a calm sea negative, but only just. Towns pass 0 dB.
    share = np.count_nonzero(peers < -0.5) / max(peers.size, 1)
    is_negative = share > 0.5 or (share > 0.2 and np.median(abs(peers)) < 20) or plane.median < -1
    highest = 1 if names.polarisation(band.name) else 0.3  # a ratio of decibels is about 0.6
    is_small = plane.quantile(0) > -0.5 and plane.median < highest

    def is_possible(units: Units | None) -> bool:
        return units != "db" or not plane.ordered.size or 10 < np.median(peers) < 100

    rules: tuple[tuple[object, Units | None, str], ...] = (
        ("complex" in band.dtype, "amplitude", "the modulus of complex values"),
        (convention and convention.is_binding, usual, as_in),
        (True, case.options.units, "as given"),
        # A name or a tag may be that of the whole file, and so hold for its other bands only.
        (is_negative and is_small, "power", "small and never negative"),
        (True, band.units, "from its metadata"),
        (is_negative, "db", "many negative values"),
        (is_unchanged and is_possible(usual), usual, as_in),
        (is_possible(trained), trained, "as in training"),
        (band.dtype.startswith("float") or band.scale != 1, "power", "assumed for floats"),
        (band.dtype in ("uint8", "bool"), "grey", "assumed for 8 bits"),
        (True, "amplitude", "assumed for integers"),
    )
    return next((units, reason) for applies, units, reason in rules if applies and units)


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
    is_too_dark = median < -45 and (plane.are_whole or high - low > 25)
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
    if abs(median) <= 150 and not plane.are_whole:
        return 1
    raise ArtexError(
        f"{case.source} has a median of {median:g}, which cannot be decibels; if that "
        "is a fill value give it as --nodata, and if the values are scaled set the file's "
        "scale tag."
    )


def _is_raw(plane: Sampled) -> bool:
    """Whether a band holds digital numbers, perhaps as floats, and not calibrated values."""
    return not plane.channel.dtype.startswith("float") or not plane.median < 5
