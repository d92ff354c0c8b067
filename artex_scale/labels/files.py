"""From label files to `Labels` on one legend."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.errors import ArtexError
from artex_scale.core.legend import Legend
from artex_scale.core.window import Window
from artex_scale.geo.grid import Grid
from artex_scale.labels.base import LabelBlock, LabelFile, Labels, LabelSource, LabelSources
from artex_scale.labels.classes import MAX_CLASSES, LabelClass, classes_of, find, merge
from artex_scale.labels.finding import find_labels, name_of
from artex_scale.labels.raster import LabelRaster
from artex_scale.labels.unlabelled import NoLabel, Unlabelled, without_unlabelled
from artex_scale.read.formats.rasters import open_bands
from artex_scale.read.sources import is_vector

if TYPE_CHECKING:
    from shapely import Geometry

_WORD = re.compile(r"[^\W\d_]+")


def open_labels(
    sources: LabelSources,
    *,
    field: str | None = None,
    unlabelled: Unlabelled = None,
    known: Legend | None = None,
) -> Labels:
    """All the labels of one or several sources, whatever their dates.

    The classes of `known` keep their codes, and new ones join them.
    """
    found = find_labels(sources).sources
    return on_legend(*open_files(found, field, unlabelled, known, by_class=len(found) > 1))


def open_files(
    sources: Sequence[LabelSource],
    field: str | None,
    unlabelled: Unlabelled,
    known: Legend | None,
    homes: Sequence[str] = (),
    *,
    by_class: bool,
) -> tuple[list[LabelFile], Legend]:
    """The files, and a legend for them all.

    With `by_class`, a vector file without a class field is one class, named after the file. So may
    masks be, then or if they are named after scenes, which are their `homes`.
    """
    given = NoLabel.of(unlabelled)
    files: list[LabelFile] = []
    for source in sources:
        if is_vector(source):
            from artex_scale.labels.vector import LabelShapes  # OGR and GEOS are slow to import

            files.append(LabelShapes.of(source, field, may_name_class=by_class))
        else:
            files.append(LabelRaster.of(open_bands(source, field), field, given))
    if by_class or any(homes):
        files = _one_class_each(files, homes or [""] * len(files))
    files = without_unlabelled(_on_one_palette(files), given, known)
    if not any(file.classes for file in files):
        raise ArtexError(f"{files[0].source} has no labelled pixel or feature: add some labels.")
    legend = merge((entry for file in files for entry in file.classes), known)
    if len(legend) > MAX_CLASSES:
        raise ArtexError(f"The labels have {len(legend)} classes: merge them to {MAX_CLASSES}.")
    return files, legend


def on_legend(files: Sequence[LabelFile], legend: Legend) -> Labels:
    """Files as one set of labels, on a legend that has all their classes."""
    file = files[0] if len(files) == 1 else Combined(tuple(files))
    merged = classes_of(legend)
    return Labels(file, legend, np.array([find(e, merged) for e in file.classes], np.int16))


def _one_class_each(files: list[LabelFile], homes: Sequence[str]) -> list[LabelFile]:
    """Masks that mark different pixels of one scene are a class each, if their names tell which."""
    masks = [file for file in files if isinstance(file, LabelRaster)]
    marks = {e.name or e.code for m in masks for e in m.classes if e.name or e.code in m.codes}
    if len(masks) < len(files) or list(map(type, marks)) != [int] or len({*homes}) == len(files):
        return files
    words = [_WORD.findall(name_of(mask.source)) for mask in masks]
    shared = set(words[0]).intersection(*words).union(*map(_WORD.findall, homes))
    names = [" ".join(word for word in own if word not in shared) for own in words]
    scenes = ([m for m, own in zip(masks, homes, strict=True) if own == home] for home in {*homes})
    if not all(names) or not all(map(_are_apart, scenes)):
        return files
    masks = [mask.without([e for e in mask.classes if e.code == 0]) for mask in masks]
    pairs = zip(masks, names, strict=True)
    return [replace(m, classes=(LabelClass(name=name),) * len(m.values)) for m, name in pairs]


def _are_apart(masks: Sequence[LabelRaster]) -> bool:
    if len({(mask.raster.shape, mask.raster.georef) for mask in masks}) > 1:
        return False
    step = 1 + max(masks[0].raster.shape) // 1024
    count = sum(np.isin(mask.raster.overview(step), mask.codes) for mask in masks)
    return bool(10 * np.sum(count > 1) <= np.sum(count > 0))


def _on_one_palette(files: list[LabelFile]) -> list[LabelFile]:
    """Paint programs number each picture's palette afresh. Then the colours are the classes."""
    rasters = (file for file in files if isinstance(file, LabelRaster))
    painted = [file for file in rasters if all(e.colour and not e.name for e in file.classes)]
    pairs = {(entry.colour, entry.code) for file in painted for entry in file.classes}
    if len(pairs) not in (len(set(each)) for each in zip(*pairs, strict=True)):
        for file in painted:
            classes = tuple(LabelClass.of_colour(e.colour) for e in file.classes if e.colour)
            files[files.index(file)] = replace(file, classes=classes)
    return files


@dataclass(frozen=True, eq=False)
class Combined:
    """Classes and features are numbered on from file to file.

    A pixel on whose class two files disagree has no label.
    """

    files: tuple[LabelFile, ...]

    @property
    def source(self) -> str:
        more = len(self.files) - 3
        names = ", ".join(file.source for file in self.files[:3])
        return f"{names} and {more} more" if more > 0 else names

    @property
    def classes(self) -> tuple[LabelClass, ...]:
        return tuple(entry for file in self.files for entry in file.classes)

    @property
    def are_points(self) -> bool:
        return all(file.are_points for file in self.files)

    def read(self, scene: Grid, window: Window, indices: NDArray[np.int16]) -> LabelBlock:
        classes = np.full(window.shape, -1, np.int16)
        groups: NDArray[np.int32] | None = np.full(window.shape, -1, np.int32)
        disputed = np.zeros(window.shape, bool)
        parts = np.split(indices, [*accumulate(len(file.classes) for file in self.files)])[:-1]
        for file, own, first in zip(self.files, parts, self._first_numbers(), strict=True):
            block = file.read(scene, window, own)
            labelled = block.classes >= 0
            disputed |= labelled & (classes >= 0) & (classes != block.classes)
            np.copyto(classes, block.classes, where=labelled)
            if groups is None or block.groups is None:
                groups = None
            else:
                np.copyto(groups, block.groups + np.int32(first), where=labelled)
        classes[disputed] = -1
        if groups is not None:
            groups[disputed] = -1
        return LabelBlock(classes, groups)

    def cells(self, scene: Grid, side: int) -> Iterator[Window]:
        by_cell: dict[tuple[int, int], list[Window]] = {}
        for window in (window for file in self.files for window in file.cells(scene, side)):
            by_cell.setdefault((window.top // side, window.left // side), []).append(window)
        for _, windows in sorted(by_cell.items()):
            tops, lefts, bottoms, rights = zip(*windows, strict=True)
            yield Window(min(tops), min(lefts), max(bottoms), max(rights))

    def outlines(self, scene: Grid) -> "dict[int, Geometry]":
        return {
            first + number: shape
            for file, first in zip(self.files, self._first_numbers(), strict=True)
            for number, shape in file.outlines(scene).items()
        }

    def origin(self, number: int) -> tuple[str, int | None]:
        if number < 0:
            return self.source, None
        firsts = self._first_numbers()
        position = bisect_right(firsts, number) - 1
        return self.files[position].origin(number - firsts[position])

    def _first_numbers(self) -> list[int]:
        return [0, *accumulate(map(len, self.files))][:-1]
