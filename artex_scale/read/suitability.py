"""Whether a scene suits a model."""

from collections.abc import Sequence

import numpy as np

from artex_scale.core.errors import ArtexError
from artex_scale.core.stage import Planes
from artex_scale.geo.georef import pixel_sides
from artex_scale.read.names import is_unnamed, polarisation
from artex_scale.scene import Channel, Scene
from artex_scale.scene.expectation import Expectation
from artex_scale.scene.units import DARK

MOST_SIZE_RATIO = 1.5
MOST_DECIBELS = 15

Sides = float | tuple[float, float] | None

_LEEWAY = 1.3
_CALM_WATER = 10 ** (-36 / 20)
_ORDINARY_AMPLITUDE = 10 ** (-15 / 20)


def by_name(
    bands: Sequence[Channel], alternatives: Sequence[Channel], wanted: Sequence[str]
) -> list[Channel] | None:
    """The bands that a model wants, if the scene has all their names."""
    held = {band.name.casefold(): band for band in (*alternatives, *bands)}
    found = [held.get(name.casefold()) or held.get(_plain(name)) for name in wanted]
    if any(map(is_unnamed, wanted)) or len({id(band) for band in found if band}) < len(wanted):
        return None
    return [band for band in found if band]


def _plain(name: str) -> str:
    return (polarisation(name) or name).casefold()


def check_positions(source: str, bands: Sequence[Channel], expects: Expectation) -> None:
    """Refuse bands that cannot stand for a model's one by one, by their number or their names."""
    held, wanted = [band.name for band in bands], expects.bands
    places = {name.casefold(): place for place, name in enumerate(held) if not is_unnamed(name)}
    misplaced = any(places.get(name.casefold(), i) != i for i, name in enumerate(wanted))
    if len(held) != len(wanted) or misplaced or any(map(_conflict, held, wanted)):
        if expects.medians and not expects.level_range:  # there is no model yet
            raise ArtexError(
                f"{source} has {_listed(held)}, but another scene has {_listed(wanted)}; "
                "give scenes of one sensor and mode."
            )
        raise ArtexError(
            f"{source} has {_listed(held)}, but the model was trained on {_listed(wanted)}; "
            "give a scene with those bands, or train a model on these."
        )


def missing_layer(source: str, name: str) -> ArtexError:
    return ArtexError(
        f"{source} has no {name} layer; give one with --layer {name}=FILE, "
        f"or with --layer {name}=NUMBER if it is one of the bands."
    )


def _conflict(held: str, wanted: str) -> bool:
    first, second = polarisation(held), polarisation(wanted)
    return bool(first and second and first != second)


def _listed(bands: Sequence[str]) -> str:
    count = f"{len(bands)} band{'s' * (len(bands) != 1)}"
    return count if all(map(is_unnamed, bands)) else f"{count} ({', '.join(bands)})"


def check_pixel_size(source: str, size: Sides, wanted: Sides, whose: str) -> None:
    """Each is in metres: one number, or a pixel's height and width."""
    if (
        size
        and wanted
        and abs(np.log(np.divide(size, wanted))).max() > np.log(MOST_SIZE_RATIO * 1.01)
    ):
        held, other = (
            " × ".join(dict.fromkeys(f"{m:.3g}" for m in np.ravel(each)[::-1]))
            for each in (size, wanted)
        )
        raise ArtexError(
            f"{source} has a pixel size of {held} m against {other} m in {whose}, so its textures "
            "are at another scale; resample it to that size in a projected CRS (gdalwarp -tr)."
        )


def suits_sigma0(expects: Expectation | None) -> bool:
    """Whether a model's classes lie near the level of ordinary calibrated ground."""
    ranges = (expects and expects.level_range) or ()
    return all(_is_near(_ORDINARY_AMPLITUDE, levels) for levels in ranges)


def _is_near(amplitude: float, levels: tuple[float, float]) -> bool:
    slack = 10 ** (MOST_DECIBELS / 20)
    return levels[0] / slack <= amplitude <= levels[1] * slack


def check_suitability(scene: Scene, amplitude: Planes, expects: Expectation) -> None:
    """Refuse a scene whose map would be wrong. `amplitude` is a sample of what it reads as."""
    if (scene.units == "grey") != (expects.units == "grey"):
        raise ArtexError(
            f"{scene.source} was read as {scene.reading}, but the model was trained on "
            f"{expects.units} scenes, and grey levels do not convert to radar units; "
            "correct --units, or train a model on scenes like this one."
        )
    # Older models know only the area of a pixel.
    size = pixel_sides(scene.georef, scene.shape) if expects.pixel_sides else scene.grid.pixel_size
    trained = expects.pixel_sides or expects.pixel_size
    check_pixel_size(scene.source, size, trained, "the model's training scenes")
    if not expects.level_range:
        _check_like_the_first(scene, expects)
    elif not np.isfinite(amplitude).any():
        return
    elif scene.units == "grey":
        _check_range_of_grey(scene, amplitude, np.max(expects.level_range))
    else:
        _check_levels(scene, amplitude, expects)
        _check_not_mistaken(scene, amplitude, expects)


def _check_levels(scene: Scene, amplitude: Planes, expects: Expectation) -> None:
    for band, plane, levels in zip(scene.bands, amplitude, expects.level_range or (), strict=False):
        # Pixels lost in the noise say nothing of the scale, and a calm sea may be mostly those.
        if not (values := plane[plane > 2 * DARK]).size:
            continue
        level = np.median(values)
        if not scene.units_assumed and suits_sigma0(expects) and level > _CALM_WATER:
            level = max(level, levels[0])  # calm water is dark by nature
        if not _is_near(level, levels):
            median, low, high = 20 * np.log10(np.maximum([level, *levels], DARK))
            raise ArtexError(
                f"{scene.source}, read as {scene.reading}, has a median of {median:.0f} dB in "
                f"{band}, far outside the training classes' {low:.0f} to {high:.0f} dB; "
                "calibrate it as the training scenes were, or correct --units."
            )


def _check_like_the_first(scene: Scene, expects: Expectation) -> None:
    """In training, where the classes' levels are not yet known. Sea and town are 20 dB apart."""
    for band, first in zip(scene.channels, expects.medians_of(len(scene.bands)), strict=False):
        if scene.units != "grey" and band.level and abs(band.level - first) > 2 * MOST_DECIBELS:
            raise ArtexError(
                f"{scene.source}, read as {scene.reading}, has a median of {band.level:.0f} dB in "
                f"{band.name}, against {first:.0f} dB in the first scene; calibrate them alike, "
                "or correct --units."
            )


def speckle_of(amplitude: Planes) -> float | None:
    """The median step in log amplitude between pixels two apart, which a sensor keeps steady."""
    levels = np.log(np.where(amplitude > 2 * DARK, amplitude, np.nan))
    steps = abs(levels[..., 2:] - levels[..., :-2])
    steps = steps[steps > 0]
    return float(f"{np.median(steps):.2g}") if steps.size else None


def _check_range_of_grey(scene: Scene, levels: Planes, brightest: float) -> None:
    """A picture may be all black, but not on another scale than 0 to 1, 255 or 65,535."""
    values = levels[np.isfinite(levels)]
    dark_bytes = 1 < brightest <= 255 and (values % 1 == 0).all()
    if np.median(values) > 8 * brightest or (0 < values.max() < brightest / 40 and not dark_bytes):
        raise ArtexError(
            f"{scene.source}, read as {scene.reading}, has values up to {values.max():.3g}, but "
            f"the brightest training class is at {brightest:.3g}; "
            "scale it as the training pictures were."
        )


def _check_not_mistaken(scene: Scene, amplitude: Planes, expects: Expectation) -> None:
    """Amplitude that is taken for power has half its decibels, and the reverse has twice them.

    The level alone could be that of other ground, so the speckle must be off by as much.
    """
    if not (scene.units_assumed and expects.speckle and (speckle := speckle_of(amplitude))):
        return
    if scene.units == "db":
        if scene.channels[0].scale != 1 and not 0.6 < speckle / expects.speckle < 1.6:
            raise ArtexError(
                f"{scene.source} holds decibels times some factor, which its speckle does not "
                "bear out; set the file's scale tag (gdal_edit -scale)."
            )
        return
    exponent = 2.0 if scene.units == "power" else 0.5
    if not 1 / _LEEWAY < speckle * exponent / expects.speckle < _LEEWAY:
        return
    otherwise = np.nanmedian(amplitude, axis=(1, 2)) ** exponent
    low, high = np.transpose(expects.level_range or ())
    fits = (low / _LEEWAY <= otherwise) & (otherwise <= high * _LEEWAY)
    if fits.all():
        raise ArtexError(
            f"{scene.source} would be read as {scene.reading}, but its level and speckle are those "
            f"of {'amplitude' if exponent > 1 else 'power'}; say which it is with --units."
        )
