"""What is wrong with polygons and points, and what becomes of them."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import StrEnum
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.window import Window
from artex_scale.labels.base import Coverage, Labels
from artex_scale.labels.raster import LabelRaster
from artex_scale.storage.retries import with_retries

if TYPE_CHECKING:  # OGR and GEOS are slow to import, and label rasters need neither
    from artex_scale.labels.vector import LabelShapes
    from artex_scale.read.formats.shapes import PlacedShapes, Shapes

log = logging.getLogger(__name__)

_CHECKED_SIDE = 512

#: A scene, the part of a file that serves it, and all its labels.
_Use: TypeAlias = "tuple[Coverage, LabelShapes, Labels]"
#: A scene, a cell of it, and the position of its use with that cell again.
_Task: TypeAlias = tuple[Coverage, Window, tuple[int, Window]]
#: The features that hold a pixel of a cell, a pixel with data, and a disputed one.
_Seen: TypeAlias = list[NDArray[np.intp]]


class Problem(StrEnum):
    NO_CLASS = "without a class (left out)"
    NO_SHAPE = "without a geometry (left out)"
    OTHER_DATE = "on no scene of the same date (left out)"
    OFF_SCENE = "off the scene (left out)"
    UNDER_A_PIXEL = "too small to hold a pixel's centre (left out)"
    ON_NODATA = "wholly on nodata (left out)"
    SELF_CROSSING = "self-crossing (repaired)"
    OVERLAPPING = "overlapping another class (the shared pixels are left out)"


def _in_turn(function: Callable[..., _Seen], items: Iterable[_Task]) -> Iterator[_Seen]:
    return (function(scene, item) for scene, _, item in items)


def report_problems(
    scenes: Sequence[Coverage],
    labels: Sequence[Labels],
    map_windows: Callable[..., Iterable[_Seen]] = _in_turn,
) -> dict[Problem, int]:
    """Count the polygons and points that are at fault, and log a warning about each kind.

    One that lies on any of its file's scenes is not off the scene. `map_windows` may be a
    scheduler's, to read the scenes in parallel.
    """
    uses: dict[Shapes, list[_Use]] = {}
    for scene, each in zip(scenes, labels, strict=True):
        for file in each.files:
            if not isinstance(file, LabelRaster):
                uses.setdefault(file.shapes, []).append((scene, file, each))
    totals: Counter[Problem] = Counter()
    for shapes, own in uses.items():
        for problem, faulty in find_problems(shapes, own, map_windows).items():
            if numbers := np.flatnonzero(faulty).tolist():
                totals[problem] += len(numbers)
                log.warning("%s: %s %s.", shapes.source, _list_features(numbers), problem)
    return dict(totals)


def find_problems(
    shapes: "Shapes", uses: Sequence[_Use], map_windows: Callable[..., Iterable[_Seen]] = _in_turn
) -> dict[Problem, NDArray[np.bool_]]:
    """Which of a file's features have each problem."""
    labelled = uses[0][1].positions >= 0
    drawn = labelled & shapes.drawn
    timely = np.any([file.chosen for _, file, _ in uses], axis=0)
    # Each has a spare last entry, for the -1 of a pixel without a feature.
    touches, holds_pixel, holds_data, disputed = np.zeros((4, len(labelled) + 1), bool)
    for scene, file, _ in uses:
        numbers = file.on(scene.grid).numbers
        touches[numbers] |= file.chosen[numbers]
    tasks = (
        (scene, cell, (position, cell))
        for position, (scene, file, _) in enumerate(uses)
        for cell in file.cells(scene.grid, _CHECKED_SIDE)
    )
    for seen in map_windows(partial(_examine, [use[1:] for use in uses]), tasks):
        for found, numbers in zip((holds_pixel, holds_data, disputed), seen, strict=True):
            found[numbers] = True
    return {
        Problem.NO_CLASS: ~labelled,
        Problem.NO_SHAPE: labelled & ~drawn,
        Problem.OTHER_DATE: drawn & ~timely,
        Problem.OFF_SCENE: drawn & timely & ~touches[:-1],
        Problem.UNDER_A_PIXEL: drawn & (touches & ~holds_pixel)[:-1],
        Problem.ON_NODATA: (holds_pixel & ~holds_data)[:-1],
        Problem.SELF_CROSSING: drawn & shapes.repaired,
        Problem.OVERLAPPING: disputed[:-1],
    }


def _examine(
    uses: "Sequence[tuple[LabelShapes, Labels]]", scene: Coverage, task: tuple[int, Window]
) -> _Seen:
    (file, labels), cell = uses[task[0]], task[1]
    valid = with_retries(partial(scene.has_data, cell), [scene.grid.source])
    blank, placed = labels.read(scene.grid, cell).classes < 0, file.on(scene.grid)
    found = np.zeros((3, len(file) + 1), bool)
    for groups in _layers(placed, file.labelled_near(placed, cell), cell):
        found[0, groups] = found[1, groups[valid]] = found[2, groups[blank]] = True
    return list(map(np.flatnonzero, found))


def _layers(
    placed: "PlacedShapes", near: NDArray[np.intp], window: Window
) -> Iterator[NDArray[np.int32]]:
    """The features burnt from below and from above, and then again those that neither showed."""
    while near.size:
        views = placed.burn(near, window), placed.burn(near[::-1], window)
        yield from views
        hidden = ~np.isin(placed.numbers[near], views, kind="table")
        near = near[:0] if hidden.all() else near[hidden]


def _list_features(numbers: Sequence[int]) -> str:
    first = ", ".join(str(number + 1) for number in numbers[:5])
    if len(numbers) == 1:
        return f"1 feature (number {first}) is"
    return f"{len(numbers)} features (numbers {first}{', …' if len(numbers) > 5 else ''}) are"
