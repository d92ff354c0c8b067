"""The label file as the page sees and edits it. Every edit is saved before it is answered."""

import hashlib
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely

from artex_scale.core.errors import ArtexError
from artex_scale.core.legend import Legend, to_hex
from artex_scale.core.options import PairingOptions
from artex_scale.geo.georef import Unreferenced
from artex_scale.geo.grid import Grid
from artex_scale.labels import Labels, day_of, pair_headers, scenes_of_date
from artex_scale.labels.classes import MAX_CLASSES, LabelClass, classes_of, find, merge, tidy
from artex_scale.labels.colours import Style, parse_colour
from artex_scale.labels.editing import (
    Change,
    ChangedError,
    EditedLayer,
    Stamp,
    Values,
    editing,
    stamp_of,
)
from artex_scale.labels.fields import ClassFields, class_fields, classes_of_features
from artex_scale.labels.label_dates import ALWAYS, date_fields, parse_label_date
from artex_scale.labels.requests import crs_for_file, to_world
from artex_scale.read.formats.shapes import Shapes, place, read_shapes
from artex_scale.scene import Scene
from artex_scale.storage import ogr
from artex_scale.storage.publish import Purpose, publishing
from artex_scale.storage.side_files import split_layer

_NOTHING = Purpose("a file of labels", lambda location: False)
_MOST_UNDONE = 500


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The file as it was read once. `revision` rises whenever its features differ."""

    revision: int
    stamp: Stamp
    shapes: Shapes
    fields: ClassFields
    legend: Legend
    #: Each feature's class, by the legend's name for it.
    names: list[str | None]
    #: The labels of each scene that has any, by its position.
    labels: dict[int, Labels]
    #: Why the labels serve no scene, if they do not.
    problem: str | None

    @cached_property
    def keys(self) -> list[str]:
        """What the page calls each feature. A key lasts while its shape, class and date do."""
        dates = [self.shapes.columns[name] for name in date_fields(self.shapes.columns).values()]
        seen, keys = Counter[str](), []
        for facts in zip(shapely.to_wkb(self.shapes.geometries), self.names, *dates, strict=True):
            digest = hashlib.blake2b(repr(facts).encode(), digest_size=8).hexdigest()
            seen[digest] += 1
            keys.append(f"{digest}-{seen[digest]}")
        return keys

    def position(self, key: str) -> int:
        if key not in self.keys:
            raise ChangedError
        return self.keys.index(key)

    def outlines(self, number: int, grid: Grid) -> dict[int, shapely.Geometry]:
        """The features to show on a scene, by position, with their own corners in its pixels."""
        if not len(self.names):
            return {}
        served = self.labels[number].file.outlines(grid) if number in self.labels else {}
        learned = next((labels.legend.names for labels in self.labels.values()), ())
        shown = [
            position
            for position in place(self.shapes, grid).numbers.tolist()
            if position in served or self.names[position] not in learned
        ]
        crs = grid.crs and self.shapes.crs

        def to_pixels(points: np.ndarray) -> np.ndarray:
            x, y = (points * self.axes(grid)).T
            return np.column_stack(grid.georef.to_pixels(x, y, crs))

        return dict(
            zip(shown, shapely.transform(self.shapes.geometries[shown], to_pixels), strict=True)
        )

    def axes(self, grid: Grid) -> tuple[int, int]:
        """QGIS hangs a picture below the origin, so rows are negative unless the file differs."""
        rows = shapely.get_coordinates(self.shapes.geometries)[:, 1]
        hangs = not rows.size or (rows.min() < 0 and rows.max() < grid.shape[0] / 100)
        return (1, -1) if isinstance(grid.georef, Unreferenced) and hangs else (1, 1)


class Document:
    """A label file over some scenes, which is created if it is missing. Threads may share it."""

    def __init__(self, location: str, scenes: Sequence[Scene], options: PairingOptions) -> None:
        self.location, self._scenes, self._options = location, scenes, options
        self._lock = threading.RLock()
        self._undo: list[list[Change]] = []
        self._redo: list[list[Change]] = []
        #: Classes that have been named, and last only as long as the page unless they are drawn.
        self._named: dict[str, LabelClass] = {}
        scenes_of_date(scenes, options.get("label_date"))  # which refuses a date that none has
        self._is_new = not stamp_of(location)
        if self._is_new:
            self._create()
        self._snapshot = self._read(0)
        self._snapshot.outlines(0, scenes[0].grid)  # which refuses a file that cannot be placed

    def current(self) -> Snapshot:
        """The file as it is now, with whatever other programs have done to it."""
        with self._lock:
            old = self._snapshot
            if stamp_of(self.location) != old.stamp:
                new = self._read(old.revision + 1)
                is_same = (new.shapes.digest(), new.legend) == (old.shapes.digest(), old.legend)
                self._snapshot = replace(old, stamp=new.stamp) if is_same else new
            return self._snapshot

    def first_scene(self) -> int:
        """The position of the scene to show first: one with labels, or else one of their date."""
        dated = scenes_of_date(self._scenes, self._options.get("label_date"))[0]
        return min(self._snapshot.labels, default=list(map(id, self._scenes)).index(id(dated)))

    @property
    def can_undo(self) -> bool:
        return bool(self._undo)

    @property
    def can_redo(self) -> bool:
        return bool(self._redo)

    def classes(self) -> list[LabelClass]:
        """Those of the file and those that are only named, in the order in which they came."""
        with self._lock:
            legend = self._snapshot.legend
            for entry in zip(legend.codes, legend.names, legend.colours, strict=True):
                self._named[entry[1].casefold()] = LabelClass(*entry)
            return list(self._named.values())

    def add(self, number: int, outline: shapely.Geometry, name: str) -> str:
        """Save a polygon that was drawn on a scene, in its pixels, and return its key."""
        scene = self._scenes[number]
        with self._editing() as (now, layer):
            values = {**self._class_values(now, name), **self._date_values(now, scene)}
            layer.add(self._on_earth(now, outline, scene.grid), values)
        return self.current().keys[-1]

    def update(
        self, number: int, key: str, outline: shapely.Geometry | None, name: str | None
    ) -> str:
        """Give a feature another outline or class, and return its new key."""
        with self._editing() as (now, layer):
            position, grid = now.position(key), self._scenes[number].grid
            geometry = None if outline is None else self._on_earth(now, outline, grid)
            layer.update(position, geometry, self._class_values(now, name) if name else {})
        return self.current().keys[position]

    def delete(self, key: str) -> None:
        with self._editing() as (now, layer):
            layer.delete([now.position(key)])

    def add_class(self, name: str) -> str:
        """Name a class, and return the name as it is spelled here."""
        with self._lock:
            known, name = self.classes(), self._checked(name)
            if name.casefold() not in self._named:
                if len(known) >= MAX_CLASSES:
                    raise ArtexError(f"There can be only {MAX_CLASSES} classes: merge some.")
                legend = merge([*known, LabelClass(name=name)])
                new = classes_of(legend)[legend.names.index(name)]
                self._named[name.casefold()] = replace(new, name=name)
            return str(self._named[name.casefold()].name)

    def change_class(self, name: str, new_name: str, colour: str) -> str:
        """Rename or recolour a class in all its features. A name that is taken merges the two."""
        with self._lock:
            old, new_name, before = self._class(name), self._checked(new_name), dict(self._named)
            key, new = new_name.casefold(), replace(old, name=new_name, colour=parse_colour(colour))
            if key != name.casefold():
                new = before.get(key, new)
            self._named = {(key if k == name.casefold() else k): v for k, v in before.items()}
            self._named[key] = new
            try:
                with self._editing() as (now, layer):
                    values = self._class_values(now, new_name, new)
                    if new.colour != old.colour and new.colour:
                        values = {**values, now.fields.colour or "colour": to_hex(new.colour)}
                    for position in (i for i, each in enumerate(now.names) if each == old.name):
                        layer.update(position, None, values)
            except BaseException:
                self._named = before
                raise
            self.current()
            return str(new.name)

    def undo(self) -> None:
        self._revert(self._undo, self._redo)

    def redo(self) -> None:
        self._revert(self._redo, self._undo)

    def _revert(self, source: list[list[Change]], target: list[list[Change]]) -> None:
        with self._lock:
            if source:
                with editing(self.location, self.current().stamp) as layer:
                    # Changes that another program has overtaken go too, or they would bar the rest.
                    layer.revert(source.pop())
                target.append(layer.changes)

    @contextmanager
    def _editing(self) -> Iterator[tuple[Snapshot, EditedLayer]]:
        with self._lock:
            now = self.current()
            with editing(self.location, now.stamp) as layer:
                yield now, layer
            if layer.changes:
                self._undo[:], self._redo[:] = [*self._undo[-_MOST_UNDONE:], layer.changes], []

    def _checked(self, name: str) -> str:
        name, fields = tidy(name), self._snapshot.fields
        if not name or not name.isprintable():
            raise ArtexError("A class needs a name that can be printed.")
        if fields.name is None and not name.isdecimal():
            raise ArtexError(f"The field '{fields.code}' holds numbers: give the class a number.")
        return name

    def _class(self, name: str) -> LabelClass:
        return self._named[self.add_class(name).casefold()]

    def _class_values(self, now: Snapshot, name: str, entry: LabelClass | None = None) -> Values:
        """What a feature of this class holds in the file's own fields."""
        entry, fields = entry or self._class(name), now.fields
        values = {
            fields.name: entry.name,
            fields.code: entry.code if fields.name else int(name),
            fields.colour: entry.colour and to_hex(entry.colour),
        }
        return {field: value for field, value in values.items() if field}

    def _date_values(self, now: Snapshot, scene: Scene) -> Values:
        day, fields = day_of(scene), date_fields(now.shapes.columns)
        if day is None or parse_label_date(self._options.get("label_date")) == ALWAYS:
            return {}
        if not fields and (self._is_new or len(set(map(day_of, self._scenes))) > 1):
            return {"date": day}
        return dict.fromkeys(fields.values(), day)

    def _on_earth(self, now: Snapshot, outline: shapely.Geometry, grid: Grid) -> shapely.Geometry:
        if shapely.get_dimensions(outline) == 2:
            outline = shapely.make_valid(outline, method="structure", keep_collapsed=False)
            if outline.area < 1:
                raise ArtexError("That polygon holds no pixel: draw a larger one.")
        if not outline.intersects(shapely.box(0, 0, *grid.shape[::-1])):
            raise ArtexError("That lies outside the scene.")
        placed = to_world(outline, grid, grid.crs and now.shapes.crs)
        return shapely.transform(placed, lambda points: points * now.axes(grid))

    def _create(self) -> None:
        name, layer = split_layer(self.location)
        columns: dict[str, Sequence[object] | np.ndarray] = {
            self._options.get("field") or "class": [],
            "colour": [],
        }
        with publishing(name, _NOTHING) as draft:
            crs = crs_for_file(name, [scene.grid for scene in self._scenes])
            ogr.write_layer(draft, [([], columns)], layer=layer or Path(name).stem, crs=crs)

    def _read(self, revision: int) -> Snapshot:
        field = self._options.get("field")
        while True:  # until the file has stood still for both readings
            stamp, shapes = stamp_of(self.location), read_shapes(self.location)
            labels, problem = self._pair()
            if stamp == stamp_of(self.location):
                break
        fields = ClassFields(field or "class", colour="colour")  # a GeoJSON file has none at first
        if shapes.columns:
            fields = class_fields(shapes.columns, field, shapes.source)
        given: list[LabelClass | None] = [None] * len(shapes.ids)
        if any(
            v not in (None, "") for v in shapes.columns.get(fields.name or fields.code or "", ())
        ):
            style = Style.beside(split_layer(self.location)[0])
            given = classes_of_features(shapes.columns, field, style, shapes.source)
        legend = merge(filter(None, given))
        merged = classes_of(legend)
        name_of = {each: legend.names[find(each, merged) or 0] for each in set(given) if each}
        names = [name_of[each] if each else None for each in given]
        problem = problem if name_of else None
        return Snapshot(revision, stamp, shapes, fields, legend, names, labels, problem)

    def _pair(self) -> tuple[dict[int, Labels], str | None]:
        try:
            served, labels = pair_headers(self._scenes, self.location, **self._options)
        except ArtexError as error:
            return {}, str(error)
        numbers = {id(scene): number for number, scene in enumerate(self._scenes)}
        return {numbers[id(scene)]: own for scene, own in zip(served, labels, strict=True)}, None
