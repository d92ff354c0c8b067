"""Which labels go with which scene: by name, order, place and date."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from functools import cache
from itertools import chain, compress
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.errors import ArtexError
from artex_scale.core.legend import Legend
from artex_scale.geo.georef import Unreferenced
from artex_scale.geo.grid import Grid
from artex_scale.labels.base import Coverage, Header, LabelFile, Labels, LabelSources
from artex_scale.labels.files import open_files
from artex_scale.labels.finding import Found, find_labels, namesakes, source_name
from artex_scale.labels.label_dates import ALWAYS, LabelDate, Period, Validity, parse_label_date
from artex_scale.labels.likeness import find_change
from artex_scale.labels.raster import LabelRaster
from artex_scale.labels.unlabelled import Unlabelled
from artex_scale.scene.times import ONE_PASS, solar_day, time_in_name

log = logging.getLogger(__name__)

Known = TypeVar("Known", bound=Header)

#: Which features of a file are meant. A raster is one feature.
Chosen = NDArray[np.bool_]
#: The position of a file, and the bytes of its `Chosen`, which can be hashed.
Share = tuple[int, bytes]

_CELL = 1 << 20  # so that a whole scene is one
_IN_ORDER = "there is one file for each raster, in order"


def pair_headers(
    scenes: Sequence[Known],
    sources: LabelSources,
    *,
    field: str | None = None,
    unlabelled: Unlabelled = None,
    label_date: LabelDate = None,
    class_names: Mapping[int, str] | None = None,
    known: Legend | None = None,
    keep_bare: bool = False,
) -> tuple[list[Known], list[Labels]]:
    """The scenes or maps that some label serves, and the labels of each, on one legend.

    `_homes` has the rules for whole files. A label with a date serves only the scenes of that date.
    One without takes `label_date`, or else serves every date. The classes of `known` keep their
    codes. `keep_bare` keeps the scenes of the labels' dates on which none falls.
    """
    period = parse_label_date(label_date)
    paths = [path for scene in scenes for path in getattr(scene, "paths", ())]
    found, named = _by_name(scenes, find_labels(sources, paths))
    by_class = len(named) not in (1, len(scenes)) and not any(named)
    after = [" ".join(_name(scenes[i]) for i in each) for each in named]
    files, legend = open_files(
        found.sources, field, unlabelled, known, after, class_names, by_class=by_class
    )
    given = [period] * len(files) if period else _periods_in_names(found, scenes)
    pairs = zip(files, given, strict=True)
    are_dated = not period and all(each or file.has_dates for file, each in pairs)
    homes, reasons = _homes(scenes, files, named, listed=not found.searched, are_dated=are_dated)

    # By scene: what each file has for its date, and of that what falls on it.
    timely, shares = defaultdict[int, list[Share]](list), defaultdict[int, list[Share]](list)
    dates, undated = set[Period](), dict[int, LabelFile]()
    for position, (file, home) in enumerate(zip(files, homes, strict=True)):
        own = [scenes[i] for i in home]
        periods = _periods(file, own, given[position])
        dates.update(periods.distinct())
        if not periods.dated.all():
            undated[position] = file.only(~periods.dated)
        if periods.distinct() not in ([], [ALWAYS]):
            reasons[position] += ", and its labels' dates choose among them"
        _check_place(file, [scene.grid for scene in own])
        for i, chosen in zip(home, _by_date(periods, own), strict=True):
            if chosen.any():
                timely[i].append(share := (position, chosen.tobytes()))
                if any(file.only(chosen).cells(scenes[i].grid, _CELL)):
                    shares[i].append(share)
    if not timely:
        raise _no_scene_of(sorted(dates), files[0].source, scenes)

    @cache
    def labels_of(*parts: Share) -> Labels:
        chosen = tuple(files[i].only(np.frombuffer(features, bool)) for i, features in parts)
        doubtful = tuple(undated[i] for i, _ in parts if i in undated)
        return Labels(chosen, legend, doubtful, tuple(reasons[i] for i, _ in parts))

    kept = sorted(timely if keep_bare or not shares else shares)
    if not shares:  # the caller finds no labelled pixel, and says what to check
        return [scenes[i] for i in kept], [labels_of(*timely[i]) for i in kept]
    if len(kept) < len(scenes):
        log.info("The labels serve %d of the %d rasters.", len(kept), len(scenes))
    for position in sorted(set(range(len(files))) - {i for i, _ in chain(*shares.values())}):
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
        (own, days), alone = zip(*dated, strict=True), Labels((file,), labels[0].legend)
        if len(set(days)) > 1 and (found := find_change(alone, own, days)):
            name, share, earlier, later = found
            raise ArtexError(
                f"{file.source} has labels without a date, and {share:.0%} of those of "
                f"{name!r} do not look the same on {earlier} and {later}: pass "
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
    return (time := _time(scene)) and solar_day(time, scene.grid)


def _time(scene: Header) -> datetime | None:
    return None if _is_series(scene) else getattr(scene, "time", None)


def _name(scene: Header) -> str:
    return getattr(scene, "name", None) or source_name(scene.grid.source)


def _is_series(scene: Header) -> bool:
    return bool(getattr(scene, "season", None) or getattr(scene, "is_series", False))


def _by_name(scenes: Sequence[Header], found: Found) -> tuple[Found, list[list[int]]]:
    """The sources that are needed, and for each the scenes that it is named after, if any."""
    matches = namesakes(list(map(_name, scenes)), list(map(source_name, found.sources)))
    count = len(found.sources)
    one_each = all(len(each) == 1 for each in matches) and len({*map(tuple, matches)}) == count
    # One file, or one for each scene, need not be named after any, so a likeness may be chance.
    is_chance = not found.searched and (count == 1 or (count == len(scenes) and not one_each))
    named: list[list[int]] = [[] for _ in range(count)]
    for scene, positions in enumerate([] if is_chance else matches):
        for position in positions:
            named[position].append(scene)
    if found.searched and any(named) and not all(named):  # the rest are for other scenes
        log.info("%d label files are named after no raster, and left out.", named.count([]))
        return Found(list(compress(found.sources, named)), searched=True), list(filter(None, named))
    return found, named


def _homes(
    scenes: Sequence[Header],
    files: Sequence[LabelFile],
    named: list[list[int]],
    *,
    listed: bool,
    are_dated: bool,
) -> tuple[list[list[int]], list[str]]:
    """The scenes that each file may serve, and why: those that it is `named` after, or as below."""
    nameless = [file for file, homes in zip(files, named, strict=True) if not homes]
    are_placed = all(file.is_on_earth for file in nameless)
    classes = {entry for file in files for entry in file.classes}
    one_each = len(classes) > 1 and all(len(file.classes) <= 1 for file in files)
    by_class = one_each and len(classes) == len(files)
    by_date = are_dated and all(map(day_of, scenes))
    rules = (
        (len(files) == 1, "it is the only label file"),
        (len(scenes) == 1 and (listed or are_placed or one_each), "there is only one raster"),
        (are_placed and by_class, "each file is one class, wherever it falls"),
        (are_placed and by_date, "each file has dates"),
        (listed and len(files) == len(scenes), _IN_ORDER),
        (are_placed and not _share_a_grid(scenes), "it serves whatever it falls on"),
    )
    reason = next((reason for applies, reason in rules if applies), "")
    if nameless and not reason:
        raise ArtexError(
            f"There are {len(files)} label files for {len(scenes)} rasters, and nothing says which "
            f"{nameless[0].source} is for: name each after its raster, or give --labels once for "
            "each in the same order."
        )
    everywhere = list(range(len(scenes)))
    homes = [own or ([i] if reason is _IN_ORDER else everywhere) for i, own in enumerate(named)]
    return homes, ["it is named after the raster" if own else reason for own in named]


def _share_a_grid(scenes: Sequence[Header]) -> bool:
    """Whether two scenes differ in neither place nor date, as far as they tell."""
    grids = [scene.grid for scene in scenes if day_of(scene) is None]
    return len(set(grids)) < len(grids)


def _check_place(file: LabelFile, grids: Sequence[Grid]) -> None:
    if isinstance(file, LabelRaster):
        placed = [grid.source for grid in grids if not isinstance(grid.georef, Unreferenced)]
        if placed and isinstance(file.raster.georef, Unreferenced):
            form = "%s has no georeferencing, so it is laid on %s pixel for pixel."
            log.warning(form, file.source, placed[0])
    elif file.shapes.crs is None and file.shapes.crs_assumed and len({g.crs for g in grids}) > 1:
        raise ArtexError(
            f"{file.source} names no CRS, and the rasters have several: add a column named crs "
            "that holds its own, such as EPSG:32633."
        )


def _periods_in_names(found: Found, scenes: Sequence[Header]) -> list[Period | None]:
    """The days in the files' names, if any is a scene's. Otherwise they may be days of saving."""
    times = [time_in_name(source_name(source)) for source in found.sources]
    periods = [Period.at(time.date(), time) if time else None for time in times]
    days = {day for scene in scenes for day in _days(scene)}
    return periods if any(p and p.start in days for p in periods) else [None] * len(periods)


def _periods(file: LabelFile, scenes: Sequence[Header], given: Period | None) -> Validity:
    """When each feature holds: as it says, or else as is `given` for its file."""
    days = {day for scene in scenes for day in _days(scene)}
    if not days:
        if file.has_dates and given != ALWAYS and not any(map(_is_series, scenes)):
            _check_undated_scenes(file, scenes)
        return Validity.of([ALWAYS] * len(file))
    if given != ALWAYS:
        return file.periods(days).filled(given) if given else file.periods(days)
    # With --label-date all, dates are set aside if they are unclear or if every label has one.
    with suppress(ArtexError):
        if not (periods := file.periods(days)).dated.all():
            return periods.filled(ALWAYS)
    return Validity.of([ALWAYS] * len(file))


def _days(scene: Header) -> tuple[date, ...]:
    """A scene's solar day, and its day in UTC, which is the one in its name."""
    day, time = day_of(scene), _time(scene)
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
    """The features that hold for each scene: by their instant, its solar day or its day in UTC.

    Each rule counts only for the features that no scene has by an earlier one.
    """
    periods, days = periods.filled(ALWAYS), [_days(scene) for scene in scenes]
    if not any(days):
        return [periods.dated] * len(scenes)
    always = periods.hold(date.min) & periods.hold(date.max)
    times = ((time := _time(scene)) and time.replace(tzinfo=None) for scene in scenes)
    rules = (
        [abs(periods.instants - np.datetime64(time)) <= np.timedelta64(ONE_PASS) for time in times],
        [periods.hold(each[0]) if each else always for each in days],
        [periods.hold(each[1]) if each else always for each in days],
    )
    chosen = np.zeros_like(rules[0])
    for holds in map(np.array, rules):
        chosen |= holds & ~chosen.any(axis=0)
    return list(chosen)


def _no_scene_of(periods: Sequence[Period], source: str, scenes: Sequence[Header]) -> ArtexError:
    days = sorted({day for scene in scenes if (day := day_of(scene))})
    nearest = sorted(sorted(days, key=lambda day: abs(day - periods[0].start))[:3])
    return ArtexError(
        f"No raster has the date of {source} ({', '.join(map(str, periods[:3]))}); the nearest "
        f"are of {', '.join(map(str, nearest))}: add one of that date, correct the date, or pass "
        "--label-date all if the labels hold on every day."
    )
