"""Which labels go with which scene: by name, order, place and date."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import cache
from typing import TypeVar, Unpack

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.errors import ArtexError
from artex_scale.core.legend import Legend
from artex_scale.core.options import PairingOptions
from artex_scale.geo.georef import Unreferenced
from artex_scale.geo.grid import Grid
from artex_scale.labels.base import Coverage, Header, LabelFile, Labels, LabelSources
from artex_scale.labels.files import on_legend, open_files
from artex_scale.labels.finding import Found, find_labels, name_of, namesakes
from artex_scale.labels.label_dates import ALWAYS, LabelDate, Period, Validity, parse_label_date
from artex_scale.labels.likeness import find_difference
from artex_scale.labels.raster import LabelRaster
from artex_scale.labels.unlabelled import Unlabelled
from artex_scale.scene.times import solar_day, time_in_name

log = logging.getLogger(__name__)

Covered = TypeVar("Covered", bound=Coverage)
Known = TypeVar("Known", bound=Header)

#: Which features of a file are meant. A raster is one feature.
Chosen = NDArray[np.bool_]

_CELL = 1 << 20  # so that a whole scene is one


def pair_scenes(
    scenes: Sequence[Covered],
    sources: LabelSources,
    *,
    known: Legend | None = None,
    keep_bare: bool = False,
    **options: Unpack[PairingOptions],
) -> tuple[list[Covered], list[Labels]]:
    """`pair_headers` and `require_alike` for scenes or maps that are open."""
    served, labels = pair_headers(scenes, sources, known=known, keep_bare=keep_bare, **options)
    require_alike(served, labels)
    return served, labels


def pair_headers(
    scenes: Sequence[Known],
    sources: LabelSources,
    *,
    field: str | None = None,
    unlabelled: Unlabelled = None,
    label_date: LabelDate = None,
    known: Legend | None = None,
    keep_bare: bool = False,
) -> tuple[list[Known], list[Labels]]:
    """The scenes or maps that some label serves, and the labels of each, on one legend.

    Files pair with the scenes that they are named after, or in order if there is one for each.
    Otherwise they serve every scene that they fall on. A label with a date serves only the scenes
    of that date. One without takes `label_date`, or else serves every date.

    The classes of `known` keep their codes. `keep_bare` keeps the scenes of the labels' dates on
    which none falls.
    """
    period = parse_label_date(label_date)
    paths = [path for scene in scenes for path in getattr(scene, "paths", ())]
    found, named = _by_name(scenes, find_labels(sources, paths))
    count = len(found.sources)
    may_name_class = count > 1 and count != len(scenes) and not any(named)
    files, legend = open_files(
        found.sources, field, unlabelled, known, may_name_class=may_name_class
    )
    given = [period] * count if period else _periods_in_names(found, scenes)
    by_date = not period and all(f.has_dates or p for f, p in zip(files, given, strict=True))
    homes = _by_order_or_place(scenes, files, named, listed=not found.searched, by_date=by_date)

    # For each scene, the position of each file that serves it, and the features that do.
    shares: list[list[tuple[int, bytes]]] = [[] for _ in scenes]
    timely: set[int] = set()
    dates: set[Period] = set()
    undated: dict[int, LabelFile] = {}
    for position, (file, home) in enumerate(zip(files, homes, strict=True)):
        own = [scenes[i] for i in home]
        _require_one_crs(file, own)
        periods = _periods(file, own, given[position])
        dates.update(periods.distinct())
        if not periods.dated.all():
            undated[position] = file.only(~periods.dated)
        for i, chosen in zip(home, _by_date(periods, own), strict=True):
            timely.update([i] if chosen.any() else [])
            if chosen.any() and any(file.only(chosen).cells(scenes[i].grid, _CELL)):
                shares[i].append((position, chosen.tobytes()))
                _warn_if_laid_on(file, scenes[i].grid)
    if not timely:
        raise _no_scene_of(sorted(dates), files[0].source, scenes)
    if not any(shares):  # the caller finds no labelled pixel, and says what to check
        return [scenes[i] for i in sorted(timely)], [on_legend(files[:1], legend)] * len(timely)

    @cache
    def labels_of(*parts: tuple[int, bytes]) -> Labels:
        chosen = [files[i].only(np.frombuffer(features, bool)) for i, features in parts]
        doubtful = tuple(undated[i] for i, _ in parts if i in undated)
        return replace(on_legend(chosen, legend), undated=doubtful)

    kept = [i for i in sorted(timely) if shares[i] or keep_bare]
    if len(kept) < len(scenes):
        log.info("The labels serve %d of the %d rasters.", len(kept), len(scenes))
    for position in sorted(set(range(count)) - {i for parts in shares for i, _ in parts}):
        if files[position].classes:
            log.warning("No label of %s falls on a raster of its date.", files[position].source)
    return [scenes[i] for i in kept], [labels_of(*shares[i]) for i in kept]


def require_alike(scenes: Sequence[Coverage], labels: Sequence[Labels]) -> None:
    """Raise if labels without a date fall on several dates, and do not look alike on all."""
    served: dict[LabelFile, list[tuple[Coverage, date]]] = {}
    for scene, each in zip(scenes, labels, strict=True):
        if day := day_of(scene):
            for file in each.undated:
                served.setdefault(file, []).append((scene, day))
    for file, dated in served.items():
        if len({day for _, day in dated}) < 2:
            continue
        if found := find_difference(on_legend([file], labels[0].legend), *zip(*dated, strict=True)):
            raise ArtexError(
                f"{file.source} has labels without a date, and {found.share:.0%} of those of "
                f"{found.name!r} do not look the same on {found.days[0]} and {found.days[1]}: pass "
                "--label-date with the day that they were drawn for, or --label-date all if they "
                "hold on every day. To learn from the dates together, train with --series."
            )


def scenes_of_date(scenes: Sequence[Known], label_date: LabelDate) -> list[Known]:
    """The scenes that labels of this date would serve: all of them, if it is `None` or `all`."""
    period = parse_label_date(label_date) or ALWAYS
    served = _by_date(Validity.of([period]), scenes)
    if chosen := [scene for scene, features in zip(scenes, served, strict=True) if features.any()]:
        return chosen
    raise _no_scene_of([period], "--label-date", scenes)


def day_of(scene: Header) -> date | None:
    """The date that labels drawn on a scene or map should have. A series has none."""
    time = None if _is_series(scene) else getattr(scene, "time", None)
    return time and solar_day(time, scene.grid)


def _is_series(scene: Header) -> bool:
    return bool(getattr(scene, "season", None) or getattr(scene, "is_series", False))


def _by_name(scenes: Sequence[Header], found: Found) -> tuple[Found, list[list[int]]]:
    """The sources that are needed, and for each the scenes that it is named after, if any."""
    count = len(found.sources)
    named: list[list[int]] = [[] for _ in range(count)]
    if count == 1 and not found.searched:
        return found, named
    names = [getattr(s, "name", None) or name_of(s.grid.source) for s in scenes]
    matches = namesakes(names, [name_of(source) for source in found.sources])
    one_each = all(len(each) == 1 for each in matches) and len({*map(tuple, matches)}) == count
    if count == len(scenes) and not found.searched and not one_each:
        return found, named
    for scene, positions in enumerate(matches):
        for position in positions:
            named[position].append(scene)
    if not found.searched or not any(named):
        return found, named
    # The rest of the folder is for scenes that were not given.
    needed = [source for source, homes in zip(found.sources, named, strict=True) if homes]
    if len(needed) < count:
        log.info("%d label files are named after no raster, and left out.", count - len(needed))
    return Found(needed, searched=True), [homes for homes in named if homes]


def _by_order_or_place(
    scenes: Sequence[Header],
    files: Sequence[LabelFile],
    named: list[list[int]],
    *,
    listed: bool,
    by_date: bool,
) -> list[list[int]]:
    """The scenes that each file may serve."""
    everywhere = list(range(len(scenes)))
    nameless = [file for file, homes in zip(files, named, strict=True) if not homes]
    unplaced = any(not file.is_on_earth for file in nameless)
    if len(files) == 1 or not nameless or (len(scenes) == 1 and (listed or not unplaced)):
        return [homes or everywhere for homes in named]

    classes = {entry for file in files for entry in file.classes}
    by_class = len(classes) == len(files) and all(len(file.classes) == 1 for file in files)
    by_date = by_date and all(map(day_of, scenes))
    if listed and len(files) == len(scenes) and (unplaced or not (by_date or by_class)):
        return [[position] for position in everywhere]
    if unplaced or (_share_a_grid(scenes) and not by_class):
        raise ArtexError(
            f"There are {len(files)} label files for {len(scenes)} rasters, and nothing says which "
            f"{nameless[0].source} is for: name each after its raster, or give --labels once for "
            "each in the same order."
        )
    return [homes or everywhere for homes in named]


def _share_a_grid(scenes: Sequence[Header]) -> bool:
    """Whether two scenes differ in neither place nor date, as far as they tell."""
    grids = [scene.grid for scene in scenes if day_of(scene) is None]
    return len(set(grids)) < len(grids)


def _require_one_crs(file: LabelFile, scenes: Sequence[Header]) -> None:
    if file.takes_scene_crs and len({scene.grid.crs for scene in scenes}) > 1:
        raise ArtexError(
            f"{file.source} names no CRS, and the rasters have several: add a column named crs "
            "that holds its own, such as EPSG:32633."
        )


def _periods_in_names(found: Found, scenes: Sequence[Header]) -> list[Period | None]:
    """The days in the files' names, if any is a scene's. Otherwise they may be days of saving."""
    times = [time_in_name(name_of(source)) for source in found.sources]
    periods = [Period(time.date(), time.date()) if time else None for time in times]
    days = {day for scene in scenes for day in _days(scene)}
    return periods if any(p and p.start in days for p in periods) else [None] * len(periods)


def _periods(file: LabelFile, scenes: Sequence[Header], given: Period | None) -> Validity:
    """When each feature holds: as it says, or else as is `given` for its file."""
    days = {day for scene in scenes for day in _days(scene)}
    if not days:
        if file.has_dates and given != ALWAYS and not any(map(_is_series, scenes)):
            _check_undated_scenes(file, scenes)
        return Validity.undated(len(file)).filled(ALWAYS)
    try:
        periods = file.periods(days)
    except ArtexError:
        if given != ALWAYS:
            raise
        periods = Validity.undated(len(file))
    if given == ALWAYS and periods.dated.all():
        periods = Validity.undated(len(file))
    return periods.filled(given) if given else periods


def _days(scene: Header) -> tuple[date, ...]:
    """A scene's solar day, and its day in UTC, which is the one in its name."""
    day, time = day_of(scene), getattr(scene, "time", None)
    return (day, time.date()) if day and time else ()


def _check_undated_scenes(file: LabelFile, scenes: Sequence[Header]) -> None:
    several = False
    with suppress(ArtexError):
        several = len(file.periods(()).distinct()) > 1
    if several and _share_a_grid(scenes):
        raise ArtexError(
            f"The labels of {file.source} have several dates, and {scenes[0].grid.source} has "
            "none: put each raster's date in its name, as in 20240513, or pass --label-date all."
        )
    if several:
        log.warning("%s has no date, so labels of every date serve it.", scenes[0].grid.source)


def _by_date(periods: Validity, scenes: Sequence[Header]) -> list[Chosen]:
    """The features that hold on each scene's day."""
    periods, days = periods.filled(ALWAYS), [_days(scene) for scene in scenes]
    if not any(days):
        return [periods.dated] * len(scenes)
    always = periods.hold(date.min) & periods.hold(date.max)
    solar = [periods.hold(each[0]) if each else always for each in days]
    unserved = ~np.any(solar, axis=0)
    return [
        chosen | (unserved & periods.hold(each[1])) if each else chosen
        for chosen, each in zip(solar, days, strict=True)
    ]


def _no_scene_of(periods: Sequence[Period], source: str, scenes: Sequence[Header]) -> ArtexError:
    days = sorted({day for scene in scenes if (day := day_of(scene))})
    nearest = sorted(sorted(days, key=lambda day: abs(day - periods[0].start))[:3])
    return ArtexError(
        f"No raster has the date of {source} ({', '.join(map(str, periods[:3]))}); the nearest "
        f"are of {', '.join(map(str, nearest))}: add one of that date, correct the date, or pass "
        "--label-date all if the labels hold on every day."
    )


def _warn_if_laid_on(file: LabelFile, scene: Grid) -> None:
    is_picture = isinstance(file, LabelRaster) and isinstance(file.raster.georef, Unreferenced)
    if is_picture and not isinstance(scene.georef, Unreferenced):
        log.warning(
            "%s has no georeferencing, so it is laid on %s pixel for pixel.",
            file.source,
            scene.source,
        )
