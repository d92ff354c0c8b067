"""Changing some features of a GeoPackage or GeoJSON file, and nothing else in it.

OGR, as pyogrio offers it, can only write a layer anew, which would lose its ids, types and
constraints. So a GeoPackage is edited as the SQLite database that it is, and GeoJSON as JSON.
"""

import json
import os
import shutil
import sqlite3
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import date
from functools import partial
from pathlib import Path
from typing import NamedTuple

import shapely
from filelock import FileLock

from artex_scale.core.errors import ArtexError
from artex_scale.storage import ogr
from artex_scale.storage.publish import Purpose, publishing
from artex_scale.storage.side_files import split_layer

#: A feature just as its file stores it.
Record = dict[str, object]
Value = str | int | float | date | None
Values = Mapping[str, Value]
#: Changes whenever a file does.
Stamp = tuple[tuple[int, int, int], ...]

_LABELS = Purpose("a file of labels", lambda location: True)  # `editing` checks the stamp instead
_WAIT = 10  # seconds, for another writer to finish
_SQL_TYPES = {int: "INTEGER", float: "REAL", date: "DATE"}
_POLYGON_LAYERS = ("GEOMETRY", "POLYGON", "CURVEPOLYGON", "MULTIPOLYGON", "MULTISURFACE")


class ChangedError(ArtexError):
    """Another program has changed what was about to be changed."""

    def __init__(self) -> None:
        super().__init__("Another program or edit has just changed those labels, which was kept.")


class Change(NamedTuple):
    """A feature before and after an edit, each `None` if there was or is none."""

    before: Record | None
    after: Record | None
    position: int | None = None


class EditedLayer(ABC):
    """Features are named by their positions when the layer was opened, so delete last."""

    def __init__(self) -> None:
        self.changes: list[Change] = []

    def add(self, geometry: shapely.Geometry, values: Values) -> None:
        self._do(Change(None, self._edited(None, geometry, values)))

    def update(self, position: int, geometry: shapely.Geometry | None, values: Values) -> None:
        record = self._record(position)
        self._do(Change(record, self._edited(record, geometry, values), position))

    def delete(self, positions: Sequence[int]) -> None:
        for position in sorted(positions, reverse=True):
            self._do(Change(self._record(position), None, position))

    def revert(self, changes: Sequence[Change]) -> None:
        """Take back earlier changes, unless another program has touched their features since."""
        for before, after, position in reversed(changes):
            self._do(Change(after, before, position))

    def _do(self, change: Change) -> None:
        self.changes.append(self._apply(change))

    @abstractmethod
    def _record(self, position: int) -> Record: ...

    @abstractmethod
    def _edited(
        self, record: Record | None, geometry: shapely.Geometry | None, values: Values
    ) -> Record: ...

    @abstractmethod
    def _apply(self, change: Change) -> Change:
        """Make a change, and return it as it was stored."""


def stamp_of(location: str) -> Stamp:
    """A GeoPackage's latest edits may still be in its `-wal` file."""
    path, stamp = Path(split_layer(location)[0]).resolve(), []
    for file in (path, path.with_name(f"{path.name}-wal")):
        with suppress(FileNotFoundError):
            if (status := file.stat()).st_size:
                stamp.append((status.st_ino, status.st_size, status.st_mtime_ns))
    return tuple(stamp)


def lock_of(location: str) -> FileLock:
    """What artex's writers of a local file hold in turn. A thread may take it more than once."""
    path = Path(split_layer(location)[0]).resolve()
    return FileLock(path.with_name(f".{path.name}.lock"), _WAIT, 0o666, is_singleton=True)


@contextmanager
def editing(location: str, stamp: Stamp) -> Iterator[EditedLayer]:
    """A local file's layer, whose changes are all saved when the block ends, or else none is.

    Raises `ChangedError` if the file no longer has the `stamp` that it had when it was read, and
    `OSError` if it cannot be written for now.
    """

    def require_unchanged() -> None:
        if stamp_of(location) != stamp:
            raise ChangedError

    name, layer = split_layer(location)
    path = Path(name).resolve()
    with lock_of(location):
        require_unchanged()
        if not os.access(path, os.W_OK):  # GeoJSON could be replaced, and SQLite would make a file
            raise OSError(f"{name} is gone or read-only, so it cannot take the edit.")
        if ogr.driver_for(name) == "GeoJSON":
            with publishing(path, _LABELS) as draft:
                collection = _read_collection(path)
                yield _GeoJson(collection["features"])
                draft.write_text(_as_text(collection), "utf-8")
                shutil.copymode(path, draft)
                require_unchanged()
            return
        # In place, since a GIS that shows the layer keeps the file open. OGR waits meanwhile: it
        # has an SQLite of its own, whose locks do not hold against this one's within a process.
        try:
            with ogr.quietly(), closing(_connect(path)) as database:
                database.execute("BEGIN IMMEDIATE")  # which waits for any other writer
                require_unchanged()
                yield _GeoPackage(database, layer, name)
                database.commit()
        except sqlite3.Error as error:
            kind = OSError if isinstance(error, sqlite3.OperationalError) else ArtexError
            raise kind(f"{name} cannot take the edit ({error}), and is unchanged.") from None


def _read_collection(path: Path) -> dict[str, list[Record]]:
    with suppress(ValueError, KeyError, TypeError):
        if isinstance((collection := json.loads(path.read_bytes()))["features"], list):
            collection.pop("bbox", None)  # which would be out of date
            return collection
    raise ArtexError(f"{path} is not a plain FeatureCollection: save it again as UTF-8 GeoJSON.")


def _as_text(collection: Mapping[str, list[Record]]) -> str:
    """With a line for each feature, as OGR writes them."""
    dump = partial(json.dumps, ensure_ascii=False)
    members = [f"{dump(k)}: {dump(value)}" for k, value in collection.items() if k != "features"]
    features = ",\n".join(map(dump, collection["features"]))
    return "{\n" + ",\n".join([*members, f'"features": [\n{features}\n]']) + "\n}\n"


def _plain(values: Values) -> Record:
    return {
        name: str(value) if isinstance(value, date) else value for name, value in values.items()
    }


class _GeoJson(EditedLayer):
    def __init__(self, features: list[Record]) -> None:
        super().__init__()
        self._features = features

    def _record(self, position: int) -> Record:
        return self._features[position]

    def _edited(
        self, record: Record | None, geometry: shapely.Geometry | None, values: Values
    ) -> Record:
        record = dict(record or {"type": "Feature"})
        ids = [id for feature in self._features if isinstance(id := feature.get("id"), int)]
        if ids and "geometry" not in record:
            record["id"] = max(ids) + 1
        known = record.get("properties")
        record["properties"] = (known if isinstance(known, dict) else {}) | _plain(values)
        if geometry is not None:
            record.pop("bbox", None)
            record["geometry"] = json.loads(shapely.to_geojson(shapely.orient_polygons(geometry)))
        return record

    def _apply(self, change: Change) -> Change:
        before, after, position = change
        position = len(self._features) if position is None else position
        if before is not None:
            if self._features[position : position + 1] != [before]:
                if before not in self._features:
                    raise ChangedError
                position = self._features.index(before)
            del self._features[position]
        if after is not None:
            self._features.insert(position, after)
        return Change(before, after, position)


def _connect(path: Path) -> sqlite3.Connection:
    """A connection with the functions that a GeoPackage's spatial index calls."""
    connection = sqlite3.connect(path, isolation_level=None)
    connection.row_factory = sqlite3.Row
    connection.create_function("ST_IsEmpty", 1, lambda blob: blob and bool(blob[3] & 0b10000))
    for index, name in enumerate(("ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY")):
        connection.create_function(name, 1, lambda blob, index=index: _envelope(blob)[index])
    return connection


def _envelope(blob: bytes) -> tuple[float, ...]:
    """The least and greatest x, then y, of a stored geometry."""
    if blob[3] & 0b1110:
        return struct.unpack_from("<4d" if blob[3] & 1 else ">4d", blob, 8)
    west, south, east, north = shapely.from_wkb(blob[8:]).bounds
    return west, east, south, north


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class _GeoPackage(EditedLayer):
    def __init__(self, connection: sqlite3.Connection, layer: str | None, source: str) -> None:
        super().__init__()
        self._run, self._source = connection.execute, source
        layers = self._run("SELECT * FROM gpkg_geometry_columns").fetchall()
        self._layer = next(each for each in layers if layer in (None, each["table_name"]))
        self._table = _quoted(self._layer["table_name"])
        self._key = next((column["name"] for column in self._columns() if column["pk"]), "rowid")
        self._ids = [row[0] for row in self._run(f"SELECT rowid FROM {self._table} ORDER BY 1")]
        self._run(  # a reader works out the extent where none is given
            "UPDATE gpkg_contents SET last_change = strftime('%Y-%m-%dT%H:%M:%fZ'), min_x = NULL, "
            "min_y = NULL, max_x = NULL, max_y = NULL WHERE table_name = ?",
            [self._layer["table_name"]],
        )

    def _columns(self) -> list[sqlite3.Row]:
        return self._run(f"PRAGMA table_info({self._table})").fetchall()

    def _row(self, id: object) -> Record:
        """A row without its empty fields, so that a new field leaves it the same."""
        row = self._run(f"SELECT * FROM {self._table} WHERE rowid = ?", [id]).fetchone()
        return {name: value for name, value in dict(row or {}).items() if value is not None}

    def _record(self, position: int) -> Record:
        return self._row(self._ids[position])

    def _edited(
        self, record: Record | None, geometry: shapely.Geometry | None, values: Values
    ) -> Record:
        types = {column["name"]: column["type"].upper() for column in self._columns()}
        record = (record or {}) | _plain(values)
        for name, value in values.items():
            if name not in types:
                kind = _SQL_TYPES.get(type(value), "TEXT")
                self._run(f"ALTER TABLE {self._table} ADD COLUMN {_quoted(name)} {kind}")
            elif isinstance(value, date) and types[name] == "DATETIME":
                record[name] = f"{value}T12:00:00.000Z"
            elif isinstance(value, date) and "INT" in types[name]:
                record[name] = int(f"{value:%Y%m%d}")
            elif isinstance(value, str) and "INT" in types[name] and not value.isdecimal():
                raise ArtexError(
                    f"The field '{name}' of {self._source} holds numbers: give the class a number."
                )
        if geometry is not None:
            record[self._layer["column_name"]] = self._blob(geometry)
        return record

    def _blob(self, geometry: shapely.Geometry) -> bytes:
        """A geometry in the layer's own type."""
        kind = self._layer["geometry_type_name"].upper()
        if shapely.get_dimensions(geometry) == 2:
            if kind not in _POLYGON_LAYERS:
                raise ArtexError(
                    f"The layer of {self._source} cannot hold polygons: give another file to draw "
                    "in, or save this one as GeoJSON."
                )
            parts = shapely.get_parts(geometry)
            if kind.startswith("MULTI"):
                geometry = shapely.multipolygons(parts)
            elif len(parts) == 1:
                geometry = parts[0]
            elif kind != "GEOMETRY":
                raise ArtexError(
                    f"The polygons of {self._source} have one part each: let no edges cross."
                )
        geometry = shapely.force_3d(geometry) if self._layer["z"] == 1 else geometry
        west, south, east, north = geometry.bounds
        header = b"GP", 0, 0b11, self._layer["srs_id"], west, east, south, north
        return struct.pack("<2sBBi4d", *header) + shapely.to_wkb(geometry, flavor="iso")

    def _apply(self, change: Change) -> Change:
        before, after, position = change
        id = (before or after or {}).get(self._key)
        if self._row(id) != (before or {}):
            raise ChangedError
        if after is None:
            self._run(f"DELETE FROM {self._table} WHERE rowid = ?", [id])
            return change
        if before is None:
            names, marks = ", ".join(map(_quoted, after)), ", ".join("?" * len(after))
            insert = f"INSERT INTO {self._table} ({names}) VALUES ({marks})"
            id = self._run(insert, list(after.values())).lastrowid
        elif new := {n: after.get(n) for n in before | after if after.get(n) != before.get(n)}:
            settings = ", ".join(f"{_quoted(name)} = ?" for name in new)
            self._run(f"UPDATE {self._table} SET {settings} WHERE rowid = ?", [*new.values(), id])
        return Change(before, self._row(id), position)
