"""Every guess about a scene: what its planes are, their order, their units and their fill.

What a file says of itself comes first. Each question has a table of rules, of which the first that
applies decides, and the guess is kept with its reason for `artex info`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from artex_scale.core.stage import Planes
from artex_scale.read.formats.tiff_tags import COPY_TAG
from artex_scale.read.infer.gaps import with_fill, with_nodata
from artex_scale.read.infer.roles import as_layer, band_order, in_trained_units, without_layers
from artex_scale.read.infer.sample import Case, Sampled, sample
from artex_scale.read.infer.scale import with_units
from artex_scale.read.product import Product, named_bands
from artex_scale.read.scene_options import SceneOptions
from artex_scale.read.suitability import by_name, check_positions, missing_layer, suits_sigma0
from artex_scale.scene import Channel, Scene
from artex_scale.scene.expectation import Expectation

_LARGEST_DEGREES = 46  # of Sentinel-1's incidence


def infer(
    scene: Scene,
    product: Product,
    layers: Mapping[str, Channel | None],
    options: SceneOptions,
    expects: Expectation | None,
) -> tuple[Scene, Planes]:
    """The scene with the bands of `product` and then `layers`, and the bands' sample as stored.

    A layer that is None is still to be found among the planes.
    """
    options = replace(options, units=None) if product.calibration else options
    case = Case(product.source, expects, options, list(product.guesses))
    held = named_bands(product.backscatter(taken=layers.values()))
    named = expects and by_name(held, (*product.channels, *product.alternatives), expects.bands)
    planes = _sampled(case, product, named or held)

    found: dict[str, Channel] = {}
    is_as_trained = named or (expects and len(planes) == len(expects.bands))
    if not (is_copy := COPY_TAG in product.tags) and not is_as_trained:
        planes, found = without_layers(case, planes)
    if expects and not named:
        check_positions(case.source, [plane.channel for plane in planes], expects)

    planes, summary, units_assumed = with_units(case, planes)
    bands = [plane.channel for plane in planes]
    # What this program worked out has all its gaps marked.
    is_matrix = all(band.convention and band.convention.is_binding for band in bands)
    if not (options.nodata == "none" or product.calibration or is_matrix or is_copy):
        bands = with_fill(case, planes)
    order = band_order(case, bands, expects) if expects and not named else range(len(bands))

    values = [_layer(case, product, name, own or found.get(name)) for name, own in layers.items()]
    spare = dict.fromkeys([*product.layers(), *product.side_layers, *found])
    scene = replace(
        scene.with_channels([*(bands[i] for i in order), *values]),
        reading=product.calibration or summary,
        units_assumed=units_assumed,
        spare_layers=tuple(name for name in spare if name not in layers),
        guesses=tuple(case.guesses),
    )
    return scene, np.stack([planes[i].stored for i in order])


def conformed(scene: Scene, expects: Expectation) -> Scene:
    """A scene that is open already, with a model's bands and layers in its order and units."""
    case, count = Case(scene.source, expects, guesses=list(scene.guesses)), len(scene.bands)
    if named := by_name(scene.channels[:count], (), expects.bands):
        order = [scene.bands.index(band.name) for band in named]
    else:
        check_positions(scene.source, scene.channels[:count], expects)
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
        stored = sample(bands, product.grid.window)
    return list(map(Sampled.of, bands, stored))


def _layer(case: Case, product: Product, name: str, channel: Channel | None) -> Channel:
    if channel is None:
        raise missing_layer(case.source, name)
    if product.correction.on_reading and any(channel is own for own in product.channels):
        # A sample would geocode much of the product. Its angles are in degrees.
        size = _LARGEST_DEGREES if name.endswith("incidence") else None
        return in_trained_units(case, replace(channel, name=name, units=None, level=size))
    channel = with_nodata(channel)
    return as_layer(case, name, Sampled.of(channel, sample([channel], product.grid.window)[0]))
