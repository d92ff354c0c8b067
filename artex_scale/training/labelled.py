"""The scenes that training learns from: those that some label serves, opened alike."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby
from typing import Unpack

from artex_scale.core.errors import EXPECTED, ArtexError
from artex_scale.core.legend import Legend
from artex_scale.core.options import PairingOptions
from artex_scale.geo.grid import Grid
from artex_scale.labels import Labels, LabelSources, pair_headers, require_alike
from artex_scale.read import (
    SceneOptions,
    Source,
    as_series,
    read_headers,
    scene_name,
    source_paths,
    with_baseline_read,
)
from artex_scale.read.multidate.baseline import NoBaselineError
from artex_scale.read.multidate.composite import open_alike
from artex_scale.read.multidate.cubes import split_dates
from artex_scale.read.multidate.series import series_of_each_place
from artex_scale.read.product import Headers
from artex_scale.read.readers import open_product
from artex_scale.scene import Scene
from artex_scale.scene.expectation import Expectation
from artex_scale.scene.times import time_in_name

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Header:
    """What is known of a scene, or of one `date` of a cube, before any pixel is read."""

    source: Source
    grid: Grid
    time: datetime | None
    date: int = 0
    is_series: bool = False

    @property
    def name(self) -> str:
        return scene_name(self.source)

    @property
    def paths(self) -> tuple[str, ...]:
        return source_paths(self.source)


def open_labelled(
    sources: Sequence[Source],
    labels: LabelSources,
    reading: SceneOptions,
    *,
    expects: Expectation | None = None,
    known: Legend | None = None,
    series: bool = False,
    **options: Unpack[PairingOptions],
) -> tuple[list[Scene], list[Labels]]:
    """The scenes that some label serves, with the same bands in one order, and their labels.

    Each date of a cube is a scene. Of the other scenes only the headers are read, so they have no
    effect on the model. An update gives what its model `expects`, and the classes that are `known`.
    """
    if expects and (extra := {name for name, _ in reading.layers} - set(expects.layers)):
        raise ArtexError(f"An update cannot add the layer {min(extra)}: train a new model.")
    if series and expects and not expects.season:
        raise ArtexError("An update cannot make a model one of series: train a new model.")
    reading = with_baseline_read(reading)
    found = _headers(sources, reading, expects, series=series)
    headers, paired = pair_headers(found, labels, known=known, **options)
    groups = [list(group) for _, group in groupby(headers, key=lambda header: id(header.source))]

    def read(source: Source, alike: Expectation | None) -> Headers:
        return read_headers(source, reading, expects=alike)

    members = [(dates[0].source, read(dates[0].source, expects)) for dates in groups]
    opened = [own.open() for _, own in members] if expects else open_alike(members, read)
    scenes = [s.on(each.date) for s, dates in zip(opened, groups, strict=True) for each in dates]
    for how, scene in {scene.reading: scene for scene in reversed(scenes)}.items():
        log.info("%s: %s read as %s.", scene.name, ", ".join((scene.season or scene).bands), how)
    require_alike(scenes, paired)
    return scenes, paired


def labelled_sources(
    sources: Sequence[Source],
    labels: LabelSources,
    reading: SceneOptions,
    *,
    known: Legend | None = None,
    series: bool = False,
    **options: Unpack[PairingOptions],
) -> list[Source]:
    """The sources that some label serves. No pixel of a scene is read."""
    found = _headers(sources, reading, None, series=series)
    headers, _ = pair_headers(found, labels, known=known, **options)
    return list({id(header.source): header.source for header in headers}.values())


def _headers(
    sources: Sequence[Source], reading: SceneOptions, expects: Expectation | None, *, series: bool
) -> list[_Header]:
    """Labels of any date serve a series. A scene that lacks a baseline is left out."""
    if series or (expects and expects.season):
        if len(as_series(sources)) < len(sources) or not isinstance(sources[0], Scene):
            sources = series_of_each_place(sources, [read_headers(s).grid for s in sources])
        return [_Header(s, read_headers(s, reading).grid, None, is_series=True) for s in sources]
    if not reading.baseline:
        return _dated_headers(sources, expects)
    kept = []
    for _, group in groupby(_dated_headers(sources, None), key=lambda header: id(header.source)):
        dates = list(group)
        try:
            times = [date.time for date in read_headers(dates[0].source, reading).dates]
        except NoBaselineError:
            continue
        except EXPECTED:  # which matters only if labels serve it, and then opening it says so
            times = [header.time for header in dates]
        kept += [replace(dates[0], time=time, date=number) for number, time in enumerate(times)]
    if not kept:
        read_headers(sources[0], reading)  # which says that it has no earlier scene
    return kept


def _dated_headers(sources: Sequence[Source], expects: Expectation | None) -> list[_Header]:
    found: list[list[_Header]] = []
    for source in sources:
        try:
            found.append(_dates_of(source, expects))
        except EXPECTED:
            found.append([])
            is_hopeless = len(found) == len(sources) and not any(found)
            if is_hopeless or not time_in_name(scene_name(source)):
                raise
    # A damaged download matters only if the labels serve its date, and then opening it says so.
    grid = next(filter(None, found))[0].grid
    return [
        header
        for source, dates in zip(sources, found, strict=True)
        for header in dates or [_Header(source, grid, time_in_name(scene_name(source)))]
    ]


def _dates_of(source: Source, expects: Expectation | None) -> list[_Header]:
    if isinstance(source, Scene):
        grid, times = source.grid, [date.time for date in source.dates]
    else:
        product = open_product(source)
        grid, times = product.grid, [d.time for d in split_dates(product, expects) or [product]]
    return [_Header(source, grid, time, date) for date, time in enumerate(times)]
