"""From a source and the user's options to a `Scene`: first its headers, then a sample."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from artex_scale.core.errors import ArtexError
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.stage import Planes, Progress, silent
from artex_scale.read import c_band, names
from artex_scale.read.extras import Extras, RasterMask
from artex_scale.read.formats.containers import side_by_side
from artex_scale.read.infer import conformed, infer
from artex_scale.read.infer.sample import sample, sample_of
from artex_scale.read.multidate.baseline import (
    SERIES_HAS_NONE,
    Baseline,
    NoBaselineError,
    against_baseline,
    one_date_of,
)
from artex_scale.read.multidate.cubes import open_cube, split_dates
from artex_scale.read.multidate.series import Series, as_series, series_headers
from artex_scale.read.product import Headers, Identity, Product
from artex_scale.read.readers import open_product
from artex_scale.read.scene_options import SceneOptions
from artex_scale.read.sentinel1.correction import TerrainOptions, check_terrain
from artex_scale.read.sources import Source, absolute_source
from artex_scale.read.suitability import check_suitability, speckle_of
from artex_scale.scene import Acquisition, Scene
from artex_scale.scene.expectation import USUAL, CBand, Expectation
from artex_scale.scene.times import Overpass, time_in_name

log = logging.getLogger(__name__)

_DEFAULTS = SceneOptions()
_ENOUGH = 20_000  # pixels of a sample, to judge its level and speckle by


def read_headers(
    source: Source, options: SceneOptions = _DEFAULTS, *, expects: Expectation | None = None
) -> Headers:
    """The first half of `open_scene`, which is enough to tell whether a map is up to date."""
    if isinstance(source, Scene) and (source.season or Expectation.of(source).has_baseline):
        return _own_headers(source, options, expects)
    if isinstance(source, Series) or (expects and expects.season):
        if options.baseline:
            raise ArtexError(SERIES_HAS_NONE)
        series = source if isinstance(source, Series) else Series((source,))
        return _series_headers(series, options, expects)
    if not options.baseline:
        return _own_headers(source, options, expects)
    of_date, bare = one_date_of(expects), replace(options, layers=())
    return against_baseline(
        source,
        _own_headers(source, options, of_date),
        _baseline(options),
        of_date,
        lambda each, alike: _own_headers(each, bare, alike),
    )


def _series_headers(series: Series, options: SceneOptions, expects: Expectation | None) -> Headers:
    members: dict[int, Headers] = {}

    def read(source: Source, alike: Expectation | None) -> Headers:
        members[id(source)] = _own_headers(source, options, alike)
        return members[id(source)]

    headers, files = series_headers(series, expects, read), dict[str, tuple[Identity, ...]]()
    for each in members.values():
        for name, own in each.files.items():
            is_dated = time_in_name(name) or len(each.dates) > 1
            dated = name if is_dated else f"{name}_{each.dates[0].time:%Y%m%dT%H%M%S}"
            files[dated] = files.get(dated, ()) + own
    extra = dict.fromkeys(file for each in members.values() for file in each.extra_files)
    return headers._replace(files=dict(sorted(files.items())), extra_files=tuple(extra))


def with_baseline_read(options: SceneOptions) -> SceneOptions:
    """The options with the headers of their baseline read, which many scenes can then share."""
    return replace(options, baseline=(_baseline(options),)) if options.baseline else options


def _baseline(options: SceneOptions) -> Baseline:
    if isinstance(first := options.baseline[0], Baseline):
        return first
    from artex_scale.read.find import find_scenes

    sources = [absolute_source(each) for each in find_scenes(options.baseline)]
    return Baseline.of(sources, lambda source: _own_headers(source, _DEFAULTS, None))


def _own_headers(source: Source, options: SceneOptions, expects: Expectation | None) -> Headers:
    """The headers of one scene or cube by itself."""
    held: Scene | Product
    if isinstance(source, Scene):
        held, read = source, partial(_scene_headers, source)
    else:
        held = open_product(source, TerrainOptions.of(options, expects).apply)
        read = partial(_product_headers, source, held, options)
    if isinstance(expects, CBand):
        return c_band.headers_of(held, read, expects, options.dem)
    return read(expects)


def _scene_headers(scene: Scene, expects: Expectation | None) -> Headers:
    return Headers(
        fingerprint(scene, expects),
        partial(_conformed, scene, expects),
        scene.grid,
        tuple(Overpass(date.time, date.orbit) for date in scene.dates),
        {scene.name: (("", 0, scene.fingerprint),)},
        polarisations=names.polarisations(scene.bands),
    )


def _product_headers(
    source: Source, product: Product, options: SceneOptions, expects: Expectation | None
) -> Headers:
    if expects and expects.has_baseline and not any(USUAL in c.name for c in product.channels):
        raise ArtexError(
            "The model sees each scene against earlier ones of the same ground: give those with "
            "--baseline, which may be the folder of the scenes themselves."
        )
    dates = split_dates(product, expects)
    extras = Extras.of(source, dates[0] if dates else product, options, expects)
    # What these options name is in `extras`, however its path was spelled.
    plain = replace(options, bbox=None, mask=(), layers=(), dem=None, baseline=())
    digest = fingerprint(extras, plain, expects, dates)

    def open_date(date: Product) -> Scene:
        own = extras if date is extras.product else Extras.of(source, date, options, expects)
        return _open(own, options, expects, digest)

    opener = partial(open_cube, dates, open_date) if dates else partial(open_date, product)
    passes = tuple(Overpass(date.time, date.orbit) for date in dates or [product])
    files = {extras.name: product.files}
    headers = Headers(digest, opener, product.grid, passes, files, tuple(extras.files), extras.area)
    bands = (*product.backscatter(), *product.alternatives)
    return headers._replace(polarisations=names.polarisations(band.name for band in bands))


def open_scene(
    source: Source, options: SceneOptions = _DEFAULTS, *, expects: Expectation | None = None
) -> Scene:
    """Read a scene's headers and a small sample of its pixels.

    With `expects`, the scene gets the model's bands and layers in the model's order, or is refused.
    A `Scene` keeps the options that it was opened with.
    """
    return read_headers(source, options, expects=expects).open()


def open_scenes(
    sources: Sequence[Source],
    options: SceneOptions = _DEFAULTS,
    *,
    series: bool = False,
    expects: Expectation | None = None,
    progress: Progress = silent,
) -> list[Scene]:
    """The scenes as a model sees them: one for each date, or for a series one for them all.

    With a baseline, a scene that has no earlier one among it is left out.
    """
    if series or (expects and expects.season):
        sources = as_series(sources)
    options, scenes, passed_over = with_baseline_read(options), list[Scene](), []
    for done, source in enumerate(sources):
        progress("Opening", done, len(sources))
        try:
            scenes += open_scene(source, options, expects=expects).each_date()
        except NoBaselineError as error:
            passed_over.append(error)
    if not scenes:
        raise passed_over[0]
    return scenes


def _open(extras: Extras, options: SceneOptions, expects: Expectation | None, digest: str) -> Scene:
    product = extras.product
    for warning in product.warnings:
        log.warning("%s", warning)
    scene = Scene(
        name=extras.name,
        paths=tuple(dict.fromkeys(name for name, _, _ in (*product.files, *extras.files) if name)),
        grid=product.grid,
        area=extras.area,
        dates=(Acquisition((), product.time, product.orbit),),
        fingerprint=digest,
        masks=tuple(extras.masks),
        own_masks=tuple(extras.own_masks),
        reads_slowly=product.reads_slowly,
        zero_is_nodata=options.nodata != "none",
        correction=product.correction,
    )
    scene, stored = infer(scene, product, extras.layers, options, expects)
    scene = check_terrain(scene, product)
    _warn_of_inverted_masks(scene)
    if expects:
        check_suitability(scene, _amplitude(scene, stored), expects)
    return side_by_side(scene) if product.zipped else scene


def expectation_of(scene: Scene) -> Expectation:
    """What a model that is trained on a scene expects of others, but for the classes' levels."""
    return replace(Expectation.of(scene), speckle=speckle_of(_amplitude(scene)))


def _amplitude(scene: Scene, stored: Planes | None = None) -> Planes:
    """What a sample of the first date's bands alone reads as."""
    bands = scene.channels[: len(scene.bands)]
    stored = sample_of(scene, bands) if stored is None else stored
    rows = stored[:, :: 1 + stored[0].size // _ENOUGH].copy()
    return replace(scene.on(0).with_channels(bands), masks=()).interpret(rows)


def _warn_of_inverted_masks(scene: Scene) -> None:
    for mask in scene.masks:
        if isinstance(mask.pixels, RasterMask) and not mask.pixels.values:
            share = np.isnan(sample([mask], scene.grid.window, widen=False)).mean()
            if share > 0.5:
                log.warning(
                    f"The mask leaves out {share:.0%} of {scene.source}; if it marks what to keep, "
                    "write it as --mask FILE=0."
                )


def _conformed(scene: Scene, expects: Expectation | None) -> Scene:
    """An open scene with a model's bands and layers, in its order."""
    if not expects:
        return scene
    if (suited := conformed(scene, expects)).dates != scene.dates:
        scene = replace(suited, fingerprint=fingerprint(scene, expects))
    check_suitability(scene, _amplitude(scene), expects)
    return scene
