"""Labels from polygons, lines and points."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import shapely
from numpy.typing import NDArray

from artex_scale.core.errors import ArtexError
from artex_scale.core.window import Window
from artex_scale.geo.grid import Grid
from artex_scale.labels.base import DISPUTED, LabelBlock, grid_cells
from artex_scale.labels.classes import MAX_CLASSES, MAX_CODE, LabelClass, tidy
from artex_scale.labels.fields import NoClassFieldError, classes_of_features
from artex_scale.labels.finding import source_name
from artex_scale.labels.label_dates import Validity, date_fields, periods_of
from artex_scale.read.formats.shapes import PlacedShapes, Shapes, ShapeSource, place, read_shapes
from artex_scale.storage.side_files import split_layer


@dataclass(frozen=True, eq=False)
class LabelShapes:
    """`positions` has each feature's position in `classes`, or -1. Only the `chosen` are read."""

    shapes: Shapes
    classes: tuple[LabelClass, ...]
    positions: NDArray[np.intp]
    chosen: NDArray[np.bool_]
    #: The fields that may hold dates, which the class field does not.
    date_columns: dict[str, list[object]]

    @classmethod
    def of(
        cls, origin: ShapeSource, field: str | None = None, *, may_name_class: bool = False
    ) -> "LabelShapes":
        """With `may_name_class`, a file without a class field is one class, named after it."""
        shapes, name = read_shapes(origin), source_name(origin)
        source, count = shapes.source, len(shapes.geometries)
        if not count:
            raise ArtexError(f"{source} holds no polygons or points: draw some and save it again.")
        file = split_layer(origin)[0] if name else ""
        try:
            given = classes_of_features(shapes.columns, field, source, file)
        except NoClassFieldError:
            if not (may_name_class and name):
                raise
            given = [LabelClass(name=tidy(name))] * count
        distinct: dict[tuple[int | None, str | None], LabelClass] = {}
        for entry in sorted(filter(None, given), key=lambda entry: entry.colour is None):
            distinct.setdefault((entry.code, entry.key), entry)
        if len(distinct) > MAX_CLASSES:
            raise _not_classes(source, f"over {MAX_CLASSES} classes")
        position_of = {identity: position for position, identity in enumerate(distinct)}
        positions = np.array([position_of[e.code, e.key] if e else -1 for e in given])
        dates = {
            name: shapes.columns[name]
            for name in date_fields(shapes.columns).values()
            if name.casefold() != (field or "").casefold()
        }
        return cls(shapes, tuple(distinct.values()), positions, np.ones(count, bool), dates)

    @property
    def source(self) -> str:
        return self.shapes.source

    @property
    def are_points(self) -> bool:
        geometries = self.shapes.geometries[self.positions >= 0]
        return bool(shapely.get_dimensions(geometries).max(initial=-1) == 0)

    @property
    def is_on_earth(self) -> bool:
        return self.shapes.crs is not None or self.shapes.crs_assumed

    @property
    def has_dates(self) -> bool:
        return any(any(values) for values in self.date_columns.values())

    def __len__(self) -> int:
        return len(self.positions)

    def periods(self, scene_days: Collection[date]) -> Validity:
        """When each feature holds. The days of the scenes settle a date such as 05/06/2024."""
        return periods_of(self.date_columns, len(self), self.source, scene_days)

    def leaves_unexplained(self, code: int) -> bool:
        return False  # somebody drew it

    def without(self, classes: Collection[LabelClass]) -> "LabelShapes":
        kept = np.array([entry not in classes for entry in self.classes], bool)
        left = tuple(entry for entry in self.classes if entry not in classes)
        if any((entry.code or 0) > MAX_CODE for entry in left):
            raise _not_classes(self.source, f"a code over {MAX_CODE:,}")
        moved = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)
        return replace(self, classes=left, positions=moved[self.positions])

    def only(self, features: NDArray[np.bool_]) -> "LabelShapes":
        """Some of the features, under the numbers that they have in the file."""
        return self if features.all() else replace(self, chosen=self.chosen & features)

    def on(self, scene: Grid) -> PlacedShapes:
        """Every feature that lies on a scene, in its columns and rows."""
        return place(self.shapes, scene)

    def read(self, scene: Grid, window: Window, indices: NDArray[np.int16]) -> LabelBlock:
        placed = self.on(scene)
        # The last entry serves the -1 of features without a class and pixels without a feature.
        class_of = np.append(np.append(indices, np.int16(-1))[self.positions], np.int16(-1))
        near = self.labelled_near(placed, window)
        near = near[np.argsort(class_of[placed.numbers[near]], kind="stable")]
        groups = placed.burn(near, window)
        classes = class_of[groups]
        if len(np.unique(class_of[placed.numbers[near]])) > 1:
            classes[class_of[placed.burn(near[::-1], window)] != classes] = DISPUTED
        return LabelBlock(classes, groups)

    def cells(self, scene: Grid, side: int) -> Iterator[Window]:
        placed, cells = self.on(scene), list(grid_cells(scene.window, side))
        top, left, bottom, right = np.transpose(cells)
        touched, _ = placed.tree.query(shapely.box(left, top, right, bottom))
        for cell in map(cells.__getitem__, np.unique(touched)):
            if (near := self.labelled_near(placed, cell)).size:
                part = cell.intersection(_bounds(placed.tree.geometries[near]))
                if part.size:
                    yield part

    def outlines(self, scene: Grid) -> dict[int, shapely.Geometry]:
        placed = self.on(scene)
        near = self.labelled_near(placed, scene.window)
        return dict(zip(placed.numbers[near].tolist(), placed.tree.geometries[near], strict=True))

    def id_of(self, number: int) -> int:
        return int(self.shapes.ids[number])

    def labelled_near(self, placed: PlacedShapes, window: Window) -> NDArray[np.intp]:
        """The positions in `placed` of the chosen features with a class that touch a window."""
        near = placed.near(window)
        numbers = placed.numbers[near]
        return near[(self.positions[numbers] >= 0) & self.chosen[numbers]]


def _not_classes(source: str, content: str) -> ArtexError:
    return ArtexError(
        f"{source} has {content}: choose the field that holds the class with --field."
    )


def _bounds(geometries: NDArray) -> Window:
    left, top, right, bottom = np.floor(shapely.total_bounds(geometries)).astype(int).tolist()
    return Window(top, left, bottom + 1, right + 1)
