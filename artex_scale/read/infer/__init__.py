"""Every guess about a scene: what its planes are, their order, their units and their fill.

What a file says of itself comes first. Each guess is kept with its reason, for `artex info`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from artex_scale.core.stage import Planes
from artex_scale.read.formats.tiff_tags import COPY_TAG
from artex_scale.read.infer.case import Case, Sampled
from artex_scale.read.infer.gaps import with_fill, with_nodata
from artex_scale.read.infer.roles import as_layer, band_order, in_trained_units, without_layers
from artex_scale.read.infer.scale import with_units
from artex_scale.read.product import Product, named_bands
from artex_scale.read.sample import Values, sample
from artex_scale.read.scene_options import SceneOptions
from artex_scale.read.suitability import by_name, check_positions, missing_layer, suits_sigma0
from artex_scale.scene import Channel, Guess, Scene
from artex_scale.scene.expectation import Expectation

_LARGEST_DEGREES = 46  # of Sentinel-1's incidence


@dataclass(frozen=True)
class Reading:
    """How one date of a product is to be read."""

    channels: tuple[Channel, ...]
    #: The sample of the bands, as stored.
    stored: Planes
    #: The units with their evidence, in words.
    summary: str
    #: Whether nothing but custom speaks for the units, or for their scale.
    units_assumed: bool
    #: The layers that the product holds besides.
    spare_layers: tuple[str, ...]
    guesses: tuple[Guess, ...]


def infer(
    product: Product,
    layers: Mapping[str, Channel | None],
    options: SceneOptions,
    expects: Expectation | None,
) -> Reading:
    """Settle the bands of `product`, and then `layers`, in which None is one still to be found."""
    options = replace(options, units=None) if product.calibration else options
    case = Case(product.source, expects, options, list(product.guesses))
    held = named_bands(product.backscatter(taken=layers.values()))
    named = expects and by_name(held, (*product.channels, *product.alternatives), expects.bands)
    planes = _sampled(case, product, named or held)

    found: dict[str, Channel] = {}
    is_as_trained = named or (expects and len(planes) == len(expects.bands))
    if not is_as_trained and COPY_TAG not in product.tags:
        planes, found = without_layers(case, planes)
    if expects and not named:
        check_positions(case.source, [plane.channel for plane in planes], expects.bands)

    planes, summary, units_assumed = with_units(case, planes)
    bands = [plane.channel for plane in planes]
    if options.nodata != "none" and not _has_no_fill(product, bands):
        bands = with_fill(case, planes)
    order = band_order(case, bands, expects) if expects and not named else range(len(bands))

    values = [_layer(case, product, name, own or found.get(name)) for name, own in layers.items()]
    spare = dict.fromkeys([*product.layers(), *product.side_layers, *found])
    return Reading(
        (*(bands[i] for i in order), *values),
        np.stack([planes[i].values.stored for i in order]),
        product.calibration or summary,
        units_assumed,
        tuple(name for name in spare if name not in layers),
        tuple(case.guesses),
    )


def conformed(scene: Scene, expects: Expectation) -> Scene:
    """A scene that is open already, with a model's bands and layers in its order and units."""
    case, count = Case(scene.source, expects, guesses=list(scene.guesses)), len(scene.bands)
    if named := by_name(scene.channels[:count], (), expects.bands):
        order = [scene.bands.index(band.name) for band in named]
    else:
        check_positions(scene.source, scene.channels[:count], expects.bands)
        order = band_order(case, scene.channels[:count], expects)
    if missing := [name for name in expects.layers if name not in scene.layers]:
        raise missing_layer(scene.source, missing[0])
    places = [count + scene.layers.index(name) for name in expects.layers]

    def chosen(channels: Sequence[Channel]) -> tuple[Channel, ...]:
        layers = (in_trained_units(case, channels[place]) for place in places)
        return *(channels[i] for i in order), *layers

    dates = tuple(replace(date, channels=chosen(date.channels)) for date in scene.dates)
    return replace(scene, dates=dates, guesses=tuple(case.guesses))


def _sampled(case: Case, product: Product, bands: Sequence[Channel]) -> list[Sampled]:
    bands = [with_nodata(band, case.options.nodata) for band in bands]
    # A calibrated product has known units and an ordinary level. Do not unpack it to see that.
    is_costly = product.zipped or product.correction.on_reading
    if is_costly and product.calibration and suits_sigma0(case.expects):
        stored = np.empty((len(bands), 0, 1), np.float32)
    else:
        stored = sample(bands, product.shape)
    return [Sampled(band, Values.of(s, band)) for band, s in zip(bands, stored, strict=True)]


def _has_no_fill(product: Product, bands: Sequence[Channel]) -> bool:
    """Whether the values were worked out by this program, which marks all its gaps."""
    is_matrix = all(band.convention and band.convention.is_binding for band in bands)
    return bool(product.calibration) or is_matrix or COPY_TAG in product.tags


def _layer(case: Case, product: Product, name: str, channel: Channel | None) -> Channel:
    if channel is None:
        raise missing_layer(case.source, name)
    if product.correction.on_reading and any(channel is own for own in product.channels):
        # A sample would geocode much of the product. Its angles are in degrees.
        size = _LARGEST_DEGREES if name.endswith("incidence") else None
        return in_trained_units(case, replace(channel, name=name, units=None, level=size))
    channel = with_nodata(channel)
    (stored,) = sample([channel], product.shape)
    return as_layer(case, name, Sampled(channel, Values.of(stored, channel)))
