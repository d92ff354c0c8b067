"""What every kind of label file offers."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.legend import Legend
from artex_scale.core.locations import Location
from artex_scale.core.window import Window
from artex_scale.geo.grid import Grid
from artex_scale.labels.classes import LabelClass
from artex_scale.labels.label_dates import Validity

if TYPE_CHECKING:
    import pandas
    import xarray
    from shapely import Geometry

#: A file, a folder, a pattern, a GeoDataFrame or an xarray object.
LabelSource: TypeAlias = "Location | pandas.DataFrame | xarray.DataArray | xarray.Dataset"
LabelSources: TypeAlias = "LabelSource | Sequence[LabelSource]"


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


class LabelReader(Protocol):
    """Classes, and labels in which `indices[i]` stands for `classes[i]`."""

    @property
    def source(self) -> str: ...

    @property
    def classes(self) -> tuple[LabelClass, ...]: ...

    @property
    def are_points(self) -> bool: ...

    def read(self, scene: Grid, window: Window, indices: NDArray[np.int16]) -> LabelBlock: ...

    def cells(self, scene: Grid, side: int) -> Iterator[Window]:
        """Windows, one at most in each cell of the grid, outside which there are no labels."""

    def outlines(self, scene: Grid) -> "dict[int, Geometry]":
        """The features on a scene by their numbers, in its columns and rows."""

    def origin(self, number: int) -> tuple[str, int | None]:
        """The file that a feature comes from, and its id there. A raster's pixels have none."""


class LabelFile(LabelReader, Protocol):
    """One file of labels. Its length is the number of its features, and a raster is one."""

    @property
    def is_on_earth(self) -> bool: ...

    @property
    def has_dates(self) -> bool: ...

    def __len__(self) -> int: ...

    def periods(self, scene_days: Collection[date]) -> Validity:
        """When each feature holds. The days of the scenes settle a date such as 05/06/2024."""

    def leaves_unexplained(self, code: int) -> bool:
        """Whether nothing in the file tells a class of this code from "no label"."""

    def without(self, classes: Collection[LabelClass]) -> "LabelFile":
        """The file, with these classes taken for "no label"."""

    def only(self, features: NDArray[np.bool_]) -> "LabelFile":
        """Some of the features, under the numbers that they have in the file."""


@dataclass(frozen=True, eq=False)
class Labels:
    """The labels of one file or several, on a legend that they may share with others."""

    file: LabelReader
    legend: Legend
    indices: NDArray[np.int16]
    #: The parts of its files that nothing dates. Other scenes' labels hold the same objects.
    undated: tuple[LabelFile, ...] = field(default=(), repr=False)
    #: Why each of its `files` serves the scene that it was paired with.
    reasons: tuple[str, ...] = ()

    @property
    def source(self) -> str:
        return self.file.source

    @property
    def files(self) -> tuple[LabelFile, ...]:
        """The one file, or each of several."""
        return getattr(self.file, "files", (cast("LabelFile", self.file),))

    def origin(self, number: int) -> tuple[str, int | None]:
        """The file of the feature that `LabelBlock.groups` calls `number`, and its id there."""
        return self.file.origin(number)

    def read(self, scene: Grid, window: Window) -> LabelBlock:
        """The labels of a window. A pixel's label is the same in every window that holds it."""
        return self.file.read(scene, window, self.indices)

    def cells(self, scene: Grid, side: int) -> list[Window]:
        """Like `windows`, but reads nothing, so that some may be loose or empty."""
        return list(self.file.cells(scene, side))

    def windows(self, scene: Grid, side: int) -> list[Window]:
        """The least window round the labels of each cell of a `side` × `side` grid."""
        cells = self.file.cells(scene, side)
        extents = (labelled_extent(self.read(scene, cell).classes, cell) for cell in cells)
        return [extent for extent in extents if extent is not None]


def labelled_extent(classes: NDArray[np.int16], cell: Window) -> Window | None:
    """The least window round the labels among the `classes` of a cell, if it has any."""
    labelled = classes >= 0
    rows, columns = np.flatnonzero(labelled.any(axis=1)), np.flatnonzero(labelled.any(axis=0))
    if not rows.size:
        return None
    top, left = cell.top + int(rows[0]), cell.left + int(columns[0])
    return Window(top, left, cell.top + int(rows[-1]) + 1, cell.left + int(columns[-1]) + 1)


def grid_cells(extent: Window, side: int) -> Iterator[Window]:
    """The parts of `extent` in each cell of the grid that starts at the scene's corner."""
    if extent.size:
        snapped = extent._replace(top=extent.top // side * side, left=extent.left // side * side)
        yield from (cell.intersection(extent) for cell in snapped.tiles(side))
