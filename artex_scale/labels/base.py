"""Labels of any kind, as the pixels of a scene have them."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.legend import Legend
from artex_scale.core.locations import Location
from artex_scale.core.window import Window
from artex_scale.geo.grid import Grid
from artex_scale.labels.classes import classes_of, find

if TYPE_CHECKING:
    import pandas
    import xarray
    from shapely import Geometry

    from artex_scale.labels.raster import LabelRaster
    from artex_scale.labels.vector import LabelShapes

#: A file, a folder, a pattern, a GeoDataFrame or an xarray object.
LabelSource: TypeAlias = "Location | pandas.DataFrame | xarray.DataArray | xarray.Dataset"
LabelSources: TypeAlias = "LabelSource | Sequence[LabelSource]"
#: Its length is the number of its features, and a raster is one.
LabelFile: TypeAlias = "LabelRaster | LabelShapes"

#: What one file gives for a pixel that it has in two classes, so that no other file settles it.
DISPUTED = -2


class Header(Protocol):
    """A scene or a map, of which only the grid is needed. It may have a `name` and a `time`."""

    @property
    def grid(self) -> Grid: ...


class Coverage(Header, Protocol):
    """A scene or a map, not all of whose pixels have data."""

    def read(self, window: Window) -> NDArray: ...

    def has_data(self, window: Window) -> NDArray[np.bool_]: ...


class LabelBlock(NamedTuple):
    """Each pixel's index in the legend, and the number of its polygon or point; -1 for none.

    A label raster has no `groups`.
    """

    classes: NDArray[np.int16]
    groups: NDArray[np.int32] | None


@dataclass(frozen=True, eq=False)
class Labels:
    """The labels of one file or several, on a legend that has all their classes.

    Features are numbered on from file to file. A pixel on whose class two labels disagree has none.
    """

    files: tuple[LabelFile, ...]
    legend: Legend
    #: The parts of its files that nothing dates. Other scenes' labels hold the same objects.
    undated: tuple[LabelFile, ...] = field(default=(), repr=False)
    #: Why each of its `files` serves the scene that it was paired with.
    reasons: tuple[str, ...] = ()

    @property
    def source(self) -> str:
        more = len(self.files) - 3
        names = ", ".join(file.source for file in self.files[:3])
        return f"{names} and {more} more" if more > 0 else names

    @property
    def are_points(self) -> bool:
        return all(file.are_points for file in self.files)

    @cached_property
    def indices(self) -> list[NDArray[np.int16]]:
        """For each file, the index in the legend of each of its classes."""
        merged = classes_of(self.legend)
        return [np.array([find(e, merged) for e in file.classes], np.int16) for file in self.files]

    @cached_property
    def firsts(self) -> list[int]:
        """The number of each file's first feature."""
        return [0, *accumulate(map(len, self.files))][:-1]

    def feature(self, number: int) -> tuple[LabelFile, int]:
        """The file of the feature that `LabelBlock.groups` calls `number`, and its place there."""
        position = bisect_right(self.firsts, number) - 1
        return self.files[position], number - self.firsts[position]

    def origin(self, number: int) -> tuple[str, int | None]:
        """The name of a feature's file, and its id there. A raster's pixels have none."""
        if number < 0:
            return self.source, None
        file, place = self.feature(number)
        return file.source, file.id_of(place)

    def read(self, scene: Grid, window: Window) -> LabelBlock:
        """The labels of a window. A pixel's label is the same in every window that holds it."""
        if not self.files:
            return LabelBlock(np.full(window.shape, -1, np.int16), None)
        classes, groups = self.files[0].read(scene, window, self.indices[0])
        for file, indices, first in [*zip(self.files, self.indices, self.firsts, strict=True)][1:]:
            block = file.read(scene, window, indices)
            labelled = block.classes != -1
            differs = labelled & (classes != -1) & (classes != block.classes)
            np.copyto(classes, block.classes, where=labelled)
            classes[differs] = DISPUTED
            if groups is None or block.groups is None:
                groups = None
            else:
                np.copyto(groups, block.groups + np.int32(first), where=labelled)
        disputed = classes == DISPUTED
        classes[disputed] = -1
        if groups is not None:
            groups[disputed] = -1
        return LabelBlock(classes, groups)

    def cells(self, scene: Grid, side: int) -> list[Window]:
        """Windows, one at most in each cell of the grid, outside which there are no labels."""
        by_cell: dict[tuple[int, int], list[Window]] = {}
        for window in (window for file in self.files for window in file.cells(scene, side)):
            by_cell.setdefault((window.top // side, window.left // side), []).append(window)
        return [Window.holding(windows) for _, windows in sorted(by_cell.items())]

    def outlines(self, scene: Grid) -> "dict[int, Geometry]":
        """The features on a scene by their numbers, in its columns and rows."""
        return {
            first + number: shape
            for file, first in zip(self.files, self.firsts, strict=True)
            for number, shape in file.outlines(scene).items()
        }


def grid_cells(extent: Window, side: int) -> Iterator[Window]:
    """The parts of `extent` in each cell of the grid that starts at the scene's corner."""
    if extent.size:
        yield from (cell.intersection(extent) for cell in extent.aligned(side).tiles(side))
