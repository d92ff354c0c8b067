"""The label file as the page sees and edits it. An edit is saved, and read back, or refused."""

import hashlib
import json
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np
import shapely

from artex_scale.core.errors import EXPECTED, ArtexError, sentence
from artex_scale.core.legend import Legend, to_hex
from artex_scale.core.locations import absolute, hidden_beside
from artex_scale.core.options import PairingOptions
from artex_scale.geo.georef import Unreferenced
from artex_scale.geo.grid import Grid
from artex_scale.labels import Labels, Problem, day_of, pair_headers, scenes_of_date
from artex_scale.labels.classes import (
    MAX_CLASSES,
    MAX_CODE,
    LabelClass,
    classes_of,
    find,
    merge,
    tidy,
)
from artex_scale.labels.colours import parse_colour
from artex_scale.labels.editing import (
    Change,
    ChangedError,
    Stamp,
    Values,
    editing,
    lock_of,
    stamp_of,
)
from artex_scale.labels.fields import ClassFields, class_fields, classes_of_features
from artex_scale.labels.label_dates import ALWAYS, date_fields, parse_label_date
from artex_scale.labels.problems import find_problems
from artex_scale.labels.requests import crs_for_file, to_world
from artex_scale.labels.unlabelled import is_fill_name
from artex_scale.labels.vector import LabelShapes
from artex_scale.maps.strata import NEAR_RARE, SAMPLE_FIELDS
from artex_scale.read.formats.shapes import Shapes, place, read_shapes
from artex_scale.scene import Scene
from artex_scale.storage import ogr
from artex_scale.storage.publish import Purpose, publishing
from artex_scale.storage.side_files import split_layer

_NOTHING = Purpose("a file of labels", lambda location: False)
_MOST_UNDONE = 500


class UnavailableError(ArtexError):
    """The file cannot be read or written for now, so the same edit may succeed later."""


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

    @property
    def is_sample(self) -> bool:
        """Whether these are points that a map will be scored on, which no model may learn."""
        return _is_sample(self.shapes)

    def position(self, key: str) -> int:
        if key not in self.keys:
            raise ChangedError
        return self.keys.index(key)

    def outlines(self, number: int, grid: Grid) -> dict[int, shapely.Geometry]:
        """The features to show on a scene, by position, with their own corners in its pixels."""
        if not len(self.names):
            return {}
        served = self.labels[number].outlines(grid) if number in self.labels else {}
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

    def problems(self, number: int, scene: Scene) -> dict[int, str]:
        """Why features with a class teach less on a scene than they seem to, by position."""
        found: dict[int, str] = {}
        classless = [not n or is_fill_name(LabelClass(name=n)) for n in self.names]
        if labels := self.labels.get(number):
            file = cast(LabelShapes, labels.files[0])
            masks = find_problems(self.shapes, [(scene, file, labels)])
            classless = masks[Problem.NO_CLASS].tolist()
            for problem in (Problem.OVERLAPPING, Problem.UNDER_A_PIXEL, Problem.ON_NODATA):
                found |= dict.fromkeys(np.flatnonzero(masks[problem]).tolist(), str(problem))
        for position, value in enumerate(_class_column(self.shapes, self.fields)):
            if classless[position] and value not in (None, ""):
                found[position] = f"“{value}”, which stands for no label (left out)"
        return found

    def axes(self, grid: Grid) -> tuple[int, int]:
        """QGIS hangs a picture below the origin, so rows are negative unless the file differs."""
        rows = shapely.get_coordinates(self.shapes.geometries)[:, 1]
        hangs = not rows.size or (rows.min() < 0 and rows.max() < grid.shape[0] / 100)
        return (1, -1) if isinstance(grid.georef, Unreferenced) and hangs else (1, 1)


@dataclass
class Step:
    """An edit, and all that it takes to undo it."""

    #: The classes before it.
    named: dict[str, LabelClass]
    changes: Sequence[Change] = ()
    #: The old and the new name of a class that it renamed or recoloured.
    renamed: tuple[str, ...] = ()


class Document:
    """A label file over some scenes, which is created if it is missing. Threads may share it."""

    def __init__(self, location: str, scenes: Sequence[Scene], options: PairingOptions) -> None:
        self.location, self._scenes, self._options = location, scenes, options
        self._lock = threading.RLock()
        self._undo: list[Step] = []
        self._redo: list[Step] = []
        scenes_of_date(scenes, options.get("label_date"))  # which refuses a date that none has
        self._is_new = not stamp_of(location)
        if self._is_new:
            self._create()
        self._snapshot = self._read(0)
        self._snapshot.outlines(0, scenes[0].grid)  # which refuses a file that cannot be placed
        #: The classes by their number keys. One that is not drawn lasts only as long as the page.
        self._named: dict[str, LabelClass] = {}
        self._order = Path(hidden_beside(absolute(location), "order"))
        self.classes()
        for name in _map_classes(self._snapshot.shapes):
            with suppress(ArtexError):
                self._class(name)
        with suppress(OSError, ValueError, TypeError):
            order, named = json.loads(self._order.read_bytes()), self._named
            self._named = {key: named[key] for key in order if key in named} | named

    def current(self) -> Snapshot:
        """The file as it is now, with whatever other programs have done to it."""
        with self._lock:
            if stamp_of(self.location) != self._snapshot.stamp:
                try:
                    self._read_back()
                except EXPECTED as error:  # another program may be half way through saving it
                    raise UnavailableError(sentence(error)) from None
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

    def add(self, number: int, drawn: Sequence[tuple[shapely.Geometry, str]]) -> str:
        """Save polygons in a scene's pixels, each with its class, and return the last one's key.

        If one's edges cross, each part is a feature, as not every layer can hold several in one.
        """
        scene = self._scenes[number]
        with self._step() as (now, step):
            dates = self._date_values(now, scene)
            with editing(self.location, now.stamp) as layer:
                for outline, name in drawn:
                    values = {**self._class_values(now, entry := self._class(name)), **dates}
                    for part in shapely.get_parts(self._on_earth(now, outline, scene.grid)):
                        layer.add(part, values)
            step.changes = layer.changes
            return self._read_back([-1], entry.name).keys[-1]

    def update(
        self, number: int, key: str, outline: shapely.Geometry | None, name: str | None
    ) -> str:
        """Give a feature another outline or class, or with "" no class, and return its new key."""
        with self._step() as (now, step):
            position, grid = now.position(key), self._scenes[number].grid
            geometry = None if outline is None else self._on_earth(now, outline, grid)
            entry = self._class(name) if name else LabelClass()
            values = {} if name is None else self._class_values(now, entry)
            with editing(self.location, now.stamp) as layer:
                layer.update(position, geometry, values)
            step.changes = layer.changes
            return self._read_back([position], entry.name).keys[position]

    def delete(self, key: str) -> str:
        with self._step() as (now, step):
            with editing(self.location, now.stamp) as layer:
                layer.delete([now.position(key)])
            step.changes = layer.changes
            self._read_back()
            return key

    def add_class(self, name: str) -> tuple[str, ...]:
        """Name a class, and return the name as it was given and as it is spelled here."""
        with self._step():
            return name, str(self._class(name).name)

    def change_class(self, name: str, new_name: str, colour: str) -> tuple[str, ...]:
        """Rename or recolour a class in all its features, and return its old and new name.

        A name that is taken merges the two.
        """
        with self._step() as (now, step):
            old = self._class(name)
            new_name = new_name if new_name == old.name else self._checked(new_name)
            was, key = str(old.name).casefold(), new_name.casefold()
            new = replace(old, name=new_name, colour=parse_colour(colour) or old.colour)
            new = new if key == was else self._named.get(key, new)
            self._named = {(key if k == was else k): v for k, v in self._named.items()} | {key: new}
            values = self._class_values(now, new)
            if new.colour != old.colour and new.colour:
                values = {**values, now.fields.colour or "colour": to_hex(new.colour)}
            positions = [i for i, each in enumerate(now.names) if each == old.name]
            with editing(self.location, now.stamp) as layer:
                for position in positions:
                    layer.update(position, None, values)
            step.changes, step.renamed = layer.changes, (str(old.name), str(new.name))
            self._read_back(positions, new.name)
            return step.renamed

    def revert(self, *, redo: bool) -> tuple[tuple[str, ...], Snapshot, Snapshot]:
        """Undo or redo. Returns any class's old and new name, and the file before and after."""
        source, target = (self._redo, self._undo) if redo else (self._undo, self._redo)
        with self._alone() as now:
            if not source:
                return (), now, now
            try:
                with editing(self.location, now.stamp) as layer:
                    layer.revert(source[-1].changes)
            except ChangedError:  # another program has overtaken it, and it would bar the rest
                source.pop()
                raise
            step = source.pop()
            target.append(Step(self._named, layer.changes, step.renamed[::-1]))
            self._named = step.named
            return target[-1].renamed, now, self._read_back()

    @contextmanager
    def _alone(self) -> Iterator[Snapshot]:
        """The file, which no other thread or page changes until the block ends."""
        try:
            with self._lock, lock_of(self.location):
                now = self.current()
                self.classes()
                yield now
                with suppress(OSError):  # only the number keys depend on it
                    self._order.write_text(json.dumps(list(self._named)))
        except OSError as error:
            raise UnavailableError(sentence(error)) from None

    @contextmanager
    def _step(self) -> Iterator[tuple[Snapshot, Step]]:
        """An edit that can be undone, or of which nothing stays if the block fails."""
        with self._alone() as now:
            step = Step(dict(self._named))
            try:
                yield now, step
            except BaseException:
                self._named = step.named
                if step.changes:
                    with editing(self.location, stamp_of(self.location)) as layer:
                        layer.revert(step.changes)
                raise
            if step.changes or step.named != self._named:
                self._undo[:], self._redo[:] = [*self._undo[-_MOST_UNDONE:], step], []

    def _read_back(self, positions: Sequence[int] = (), name: str | None = None) -> Snapshot:
        """The file after an edit, in which the features at `positions` must have that class."""
        old, meant = self._snapshot, LabelClass(name=name)
        new = self._read(old.revision + 1)
        for found in (new.names[position] for position in positions):
            if LabelClass(name=found).key != meant.key and name and not is_fill_name(meant):
                raise ArtexError(f"The file would give {name!r} back as {found!r}: rename it.")
        is_same = (new.shapes.digest(), new.legend) == (old.shapes.digest(), old.legend)
        self._snapshot = replace(old, stamp=new.stamp) if is_same else new
        return self._snapshot

    def _checked(self, name: str) -> str:
        name, fields = tidy(name), self._snapshot.fields
        if not name or not name.isprintable():
            raise ArtexError("A class needs a name that can be printed.")
        (alone,) = classes_of_features({"class": [name]}, None, self.location)
        if not alone or name != (alone.name or str(alone.code)) or (alone.code or 0) > MAX_CODE:
            raise ArtexError(f"{name} would be read as a code: give 0 to {MAX_CODE}, or a word.")
        if fields.name is None and alone.code is None:
            raise ArtexError(f"The field '{fields.code}' holds numbers: give the class a number.")
        return name

    def _class(self, name: str) -> LabelClass:
        """The class of this name, which is added if it is new."""
        if (key := tidy(name).casefold()) not in self._named:
            if len(self._named) >= MAX_CLASSES:
                raise ArtexError(f"There can be only {MAX_CLASSES} classes: merge some.")
            new = LabelClass(name=self._checked(name))
            merged = classes_of(merge([*self._named.values(), new]))
            self._named[key] = replace(merged[find(new, merged) or 0], name=new.name)
        return self._named[key]

    def _class_values(self, now: Snapshot, entry: LabelClass) -> Values:
        """What a feature of this class holds in the file's own fields."""
        fields = now.fields
        values = {
            fields.name: entry.name,
            fields.code: entry.code if fields.name else entry.name and int(entry.name),
            fields.colour: entry.colour and to_hex(entry.colour),
        }
        return {name: value for name, value in values.items() if name}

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
            parts = [part for part in shapely.get_parts(outline) if part.area >= 1]
            if not parts:
                raise ArtexError("That polygon holds no pixel: draw a larger one.")
            outline = shapely.multipolygons(parts) if len(parts) > 1 else parts[0]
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
        crs = crs_for_file(name, [scene.grid for scene in self._scenes])
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        with lock_of(name):
            if not stamp_of(name):  # or else another page has just made it
                with publishing(name, _NOTHING) as draft:
                    ogr.write_layer(draft, [([], columns)], layer=layer or Path(name).stem, crs=crs)

    def _read(self, revision: int) -> Snapshot:
        field = self._options.get("field")
        while True:  # until the file has stood still for both readings
            stamp, shapes = stamp_of(self.location), read_shapes(self.location)
            labels, problem = ({}, None) if _is_sample(shapes) else self._pair()
            if stamp == stamp_of(self.location):
                break
        fields = ClassFields(field or "class", colour="colour")  # a GeoJSON file has none at first
        if shapes.columns:
            fields = class_fields(shapes.columns, field, shapes.source)
        column = _class_column(shapes, fields)
        given: list[LabelClass | None] = [None] * len(shapes.ids)
        if any(value not in (None, "") for value in column):
            file = split_layer(self.location)[0]
            given = classes_of_features(shapes.columns, field, shapes.source, file)
        for position, value in enumerate(column):
            if not given[position] and isinstance(value, str) and tidy(value):
                given[position] = LabelClass(name=tidy(value))  # as NA is, beside names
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


def _class_column(shapes: Shapes, fields: ClassFields) -> list[object]:
    return shapes.columns.get(fields.name or fields.code or "", [])


def _is_sample(shapes: Shapes) -> bool:
    are_points = shapely.get_dimensions(shapes.geometries).max(initial=-1) == 0
    return bool(are_points) and {"stratum", "weight"} <= set(map(str.casefold, shapes.columns))


def _map_classes(shapes: Shapes) -> list[str]:
    """Those of the map that `sample` drew on, so that answers are spelled as they are there."""
    strata = shapes.columns["stratum"] if list(shapes.columns) == SAMPLE_FIELDS else []
    return sorted({str(name).removesuffix(NEAR_RARE) for name in strata if name})
