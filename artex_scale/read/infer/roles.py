"""What each plane is, where its name does not say: a layer, or which band of a model's."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np

from artex_scale.core.errors import ArtexError
from artex_scale.read import names
from artex_scale.read.infer.sample import Case, Sampled
from artex_scale.read.product import named_bands
from artex_scale.scene import Channel
from artex_scale.scene.expectation import Expectation, LayerLevel
from artex_scale.scene.fill import USUAL_FILL, Fill
from artex_scale.scene.units import is_nodata, to_decibels

log = logging.getLogger(__name__)

_ANGLES = ("incidence", "local_incidence")
_METRES = {"m": 1, "metre": 1, "meter": 1, "cm": 0.01, "ft": 0.3048, "foot": 0.3048, "feet": 0.3048}


def without_layers(case: Case, planes: list[Sampled]) -> tuple[list[Sampled], dict[str, Channel]]:
    """Set aside the planes that are no backscatter, by their names or else by their values."""
    if case.options.units == "grey" or all(p.channel.dtype == "uint8" for p in planes):
        return planes, {}
    held = [plane.channel.name for plane in planes]
    has_radar = any(map(names.polarisation, held))
    foreign = [name for name in held if names.is_no_radar(name, beside_radar=has_radar)]
    bands, layers = [], {}
    if 0 < len(foreign) < len(held):
        finding = f"{', '.join(foreign)} left out"
        log.warning("%s: %s as no radar. --layer NAME uses one as a value.", case.source, finding)
        case.guess(finding, "not named as radar")
        layers = {p.channel.name.lower(): p.channel for p in planes if p.channel.name in foreign}
        planes = [plane for plane in planes if plane.channel.name not in foreign]
    for plane in planes:
        others = [other for other in planes if other is not plane]
        if names.is_backscatter(plane.channel.name) or not (found := _layer_by(plane, others)):
            bands.append(plane)
            continue
        name, reason = found
        name = name if name and name not in layers else plane.channel.name.replace(" ", "")
        layers[name.lower()] = plane.channel
        case.guess(f"{plane.channel.name} is the layer {name}", reason)
    if not bands:  # so they are values on some other scale
        return planes, {}
    renamed = named_bands([plane.channel for plane in bands])
    return [replace(plane, channel=c) for c, plane in zip(renamed, bands, strict=True)], layers


def _roughness(plane: Sampled) -> float:
    """The usual step between neighbours as a share of their value. Speckle gives about a half."""
    share = plane.step * np.log(10) / 10 if plane.median < 0 else plane.step / plane.median
    return float(np.nan_to_num(share))


def _layer_by(plane: Sampled, others: Sequence[Sampled]) -> tuple[str, str] | None:
    """The usual name of the layer that a plane is, or "" if it has none, and why it is no band."""
    roughness, roughest = _roughness(plane), max(map(_roughness, others), default=0)
    low, median, high = map(plane.quantile, (0.01, 0.5, 0.99))
    flat = plane.stored if not roughness and roughest > 0.03 else np.empty(0, np.float32)
    codes = np.unique(flat[~is_nodata(flat, plane.channel.nodata)])
    is_coded = 0 < len(codes) <= 6 and set(codes) <= set(range(256))
    is_smooth = roughest > 0.1 and roughness < roughest / 5
    beside_calibrated = any(other.median < 1 and _roughness(other) > 0 for other in others)
    is_apart = median > 15 and (is_smooth or (roughness < 0.1 and beside_calibrated))
    # A plane that the user has named, or stacked, may be meant as a band all the same.
    in_one_file = any(other.channel.pixels is plane.channel.pixels for other in others)
    is_spare = in_one_file and names.is_unnamed(plane.channel.name)
    beside_decibels = any(other.median < -1 for other in others)
    is_index = low >= -1 and high <= 1 and (low < -0.05 or (beside_decibels and roughness < 0.15))
    in_radians = is_smooth and roughness < 0.02 and 0.25 < median < 1.15 and 0 < low <= high < 1.75
    few = "it holds only a few whole numbers"
    smooth = f"it has no speckle, and lies between {low:.3g} and {high:.3g}"
    rules = (
        (is_coded and 15 < codes[codes > 0].min(initial=99) <= codes[-1] < 65, "incidence", few),
        (is_coded, "mask", few),
        (in_radians or (is_apart and median < 65 and low > 0 and high < 100), "incidence", smooth),
        (is_spare and (is_apart or is_index), "", smooth),
    )
    return next(((name, reason) for applies, name, reason in rules if applies), None)


def as_layer(case: Case, name: str, plane: Sampled) -> Channel:
    """A layer with its size and its fill, in the units that the model had it in."""
    size = max(-plane.quantile(0.05), plane.quantile(0.95))
    layer = replace(plane.channel, name=name, units=None, level=size if size > 0 else None)
    if size > 0 and name in (*_ANGLES, "height"):
        codes = tuple(code for code in USUAL_FILL if abs(code) > max(9000, 2 * size))
        layer = replace(layer, fill=Fill(codes))
    return in_trained_units(case, layer)


def in_trained_units(case: Case, layer: Channel) -> Channel:
    """A layer in the units of the model's. It is refused if they differ by an unknown factor.

    With no model yet, an angle is in degrees.
    """
    levels = case.expects.layer_levels if case.expects else ()
    trained = next((level for level in levels if level.name == layer.name), None)
    if not case.expects and layer.name in _ANGLES and layer.level:
        trained = LayerLevel(layer.name, 45, "degrees") if _degrees_in_a_unit(layer.level) else None
    if not trained or not (size := layer.level):
        return layer
    degrees = _degrees_in_a_unit(size), _degrees_in_a_unit(trained.size)
    metres = [_METRES.get(unit.lower().removesuffix("s")) for unit in (layer.unit, trained.unit)]
    factor, reason = 1.0, f"reaches {size:.3g}, against {trained.size:.3g} in training"
    if layer.name in _ANGLES and all(degrees):
        factor, reason = degrees[0] / degrees[1], f"is an angle that reaches {size:.3g}"
    elif all(metres) or (any(metres) and layer.name == "height"):
        factor, reason = (metres[0] or 1) / (metres[1] or 1), "is in other units, by its tag"
    elif _are_on_other_scales(layer.name, *sorted([size, trained.size])):
        raise ArtexError(
            f"{case.source} has a {layer.name} layer that {reason}, so its units differ; "
            "give a --layer in the same units."
        )
    if factor == 1:
        return layer
    case.guess(f"{layer.name} is multiplied by {factor:.4g}", f"it {reason}")
    return replace(layer.times(factor), level=size * factor, unit=trained.unit)


def _degrees_in_a_unit(largest: float) -> float:
    """For an incidence angle in radians, degrees, tenths or hundredths; otherwise 0."""
    fitting = (unit for unit in (1, 180 / np.pi, 0.1, 0.01) if 10 < largest * unit <= 150)
    return next(fitting, 0)


def _are_on_other_scales(name: str, smaller: float, larger: float) -> bool:
    """Terrain differs a hundredfold from one scene to another, so only these are sure."""
    if name == "height":
        return smaller <= 9000 < larger
    return (smaller <= 1 and larger >= 50) or larger > 1000 * smaller


def band_order(case: Case, bands: Sequence[Channel], expects: Expectation) -> list[int]:
    """The position of each of the model's bands among these.

    Like-polarised returns are brighter than cross-polarised ones on nearly any ground, so a pair
    that is the other way round is swapped. Any other disorder is refused.
    """
    order, wanted = list(range(len(bands))), [names.polarisation(name) for name in expects.bands]
    is_named = all(wanted) and all(names.polarisation(band.name) for band in bands)
    if is_named or "grey" in (expects.units, bands[0].units):
        return order
    if not (pairs := _reversed_pairs(bands, expects)):
        return order
    for i, j in pairs:
        if i // 2 == j // 2 and len(bands) % 2 == 0:
            order[i], order[j] = order[j], order[i]
    brighter, darker = (expects.bands[k] for k in pairs[0])
    reason = f"{brighter} should be brighter than {darker}, and was the darker"
    is_sure = all(wanted) or expects.level_range  # one other scene alone may be a flood's
    if not is_sure or _reversed_pairs([bands[i] for i in order], expects):
        raise ArtexError(
            f"{case.source} seems to have its bands in another order than the training scenes "
            f"({reason}); name the bands in all of them, or give a file for each polarisation."
        )
    case.guess(f"its bands are in the order {', '.join(str(i + 1) for i in order)}", reason)
    return order


def _reversed_pairs(bands: Sequence[Channel], expects: Expectation) -> list[tuple[int, int]]:
    """Each pair of which the first should be the brighter, and is much the darker."""
    wanted = [names.polarisation(name) for name in expects.bands]
    levels = [np.nan if band.level is None else band.level for band in bands]
    # Beyond one acquisition, a flood can make one date's VV darker than another's VH.
    is_one_date = len(bands) <= 3 or len(set(wanted) - {None}) == len(bands)
    return [
        (i, j)
        for i, j in permutations(range(len(bands)), 2)
        if (is_one_date or i // 2 == j // 2)
        and levels[j] - levels[i] > _lead_that_contradicts(expects, wanted, i, j)
    ]


def _lead_that_contradicts(
    expects: Expectation, polarisations: Sequence[str | None], i: int, j: int
) -> float:
    """By how many decibels band `j` must outshine band `i` to be in the wrong place."""
    first, second = polarisations[i], polarisations[j]
    if first and second:
        return 2 if first in ("HH", "VV") and second in ("HV", "VH") else np.inf
    if expects.level_range:  # brighter in the darkest class and in the brightest alike
        ratios = np.divide(expects.level_range[i], np.maximum(expects.level_range[j], 1e-30))
        gap = to_decibels(ratios.min(), "amplitude")
        return (3 if len(polarisations) % 2 == 0 else 5) if gap > 3 else np.inf
    levels = expects.medians_of(len(polarisations))
    return 5 if levels and levels[i] - levels[j] > 5 else np.inf
