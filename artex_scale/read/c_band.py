"""Scenes for a model that goes by physics: calibrated C-band as σ⁰, with the lie of the ground."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from artex_scale.core.errors import ArtexError
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.locations import file_name
from artex_scale.read.names import is_unnamed, polarisation
from artex_scale.read.product import Headers, Product
from artex_scale.scene import Channel, Scene
from artex_scale.scene.expectation import CROSS_POLARISED, CBand
from artex_scale.scene.units import from_decibels

_OTHER_SATELLITES = re.compile(
    r"(?<![a-z])(alos|palsar|jers|nisar|saocom|uavsar|novasar|iceye|capella|umbra|strix"
    r"|terrasar|tandem-x|t[sd]x1|paz1|cosmo|csks|csg_ssar)(?![a-z])",
    re.IGNORECASE,
)
_BAND_TAG = re.compile(r"(radar|frequency)_band$", re.IGNORECASE)
#: σ⁰ less γ⁰ in decibels, on level ground in the middle of a swath, at 38°.
_TO_SIGMA0 = -1.0
#: A scene's like-polarised median in dB. The lower limit is for units that the file does not state,
#: since amplitude that is taken for power has half its decibels. Cross-polarised ones are 5 lower.
_BRIGHTEST, _BRIGHTEST_ASSUMED, _DARKEST = 5, -5.5, -50
_OR_TRAIN = "or train a model of your own with `artex label`"


def _settled(product: Product | Scene, expects: CBand) -> CBand:
    """The expectation with a product's own polarisations. Other wavelengths are refused."""
    if isinstance(product, Scene):
        bands, tags = list(product.channels[: len(product.bands)]), {}
    else:
        bands, tags = product.backscatter(), dict(product.tags)
    names = [file_name(product.source), *(b.convention.product for b in bands if b.convention)]
    names += (text for key, text in tags.items() if re.search("mission|platform", key.lower()))
    others = [found[0] for name in names if (found := _OTHER_SATELLITES.search(name))]
    stated = (band for key, band in tags.items() if _BAND_TAG.search(key))
    others += (f"{band}-band" for band in stated if band.upper()[:1] != "C")
    if others:
        raise ArtexError(
            f"{product.source} is of another wavelength ({others[0]}) than the C-band that the "
            f"water model knows: give a Sentinel-1 or RADARSAT scene, {_OR_TRAIN}."
        )
    held = [polarisation(band.name) for band in bands]
    if not any(held) and (len(held) == 1 or not all(is_unnamed(band.name) for band in bands)):
        raise ArtexError(
            f"{product.source} does not say which polarisation it holds: put VV, VH, HH or HV in "
            f"the name of its file or band, {_OR_TRAIN}."
        )
    return replace(expects.for_bands(held), layers=())


def headers_of(
    product: Product | Scene, read: Callable[[CBand], Headers], expects: CBand, dem: str | None
) -> Headers:
    """What `read` gives, checked and made σ⁰, and with a `dem` the layers that are expected."""
    own = _settled(product, expects)
    headers, bands = read(own), own.bands
    layers, files = tuple[Channel, ...](), headers.extra_files
    if expects.layers and dem and dem != "none":
        from artex_scale.read.sentinel1.dems import open_drainage

        drainage, tiles = open_drainage(dem, headers.grid)
        layers = tuple(Channel(name, drainage, index) for index, name in enumerate(CBand.layers))
        files += tiles
    mark = fingerprint(headers.fingerprint, files)

    def open_scene() -> Scene:
        scene = headers.open()
        _require_calibrated(scene, bands)
        as_sigma0 = partial(_named, _TO_SIGMA0 * (scene.correction.backscatter == "gamma0"))
        dates = (
            replace(date, channels=(*map(as_sigma0, date.channels, bands), *layers))
            for date in scene.dates
        )
        correction = replace(scene.correction, backscatter="sigma0")
        return replace(scene, dates=tuple(dates), correction=correction, fingerprint=mark)

    return headers._replace(open=open_scene, fingerprint=mark, extra_files=files)


def _named(gain: float, band: Channel, name: str) -> Channel:
    """The band under the model's name for it, and brighter by so many decibels."""
    assert band.units
    if band.units == "db":
        return replace(band, name=name, offset=band.offset + gain)
    return replace(band.times(from_decibels(gain, band.units)), name=name)


def _require_calibrated(scene: Scene, names: tuple[str, ...]) -> None:
    brightest = _BRIGHTEST_ASSUMED if scene.units_assumed else _BRIGHTEST
    levels = {
        band.level + 5 * (name in CROSS_POLARISED): band.level
        for band, name in zip(scene.channels, names, strict=True)
        if band.level is not None
    }
    # A calm sea may be lost in the noise of one band, but not of all.
    if levels and not (min(levels) < brightest and max(levels) > _DARKEST):
        raise ArtexError(
            f"{scene.source}, read as {scene.reading}, has a median of "
            f"{max(levels.values()):.0f} dB, which is no calibrated backscatter: give the "
            f"provider's whole product, or correct --units, {_OR_TRAIN}."
        )
