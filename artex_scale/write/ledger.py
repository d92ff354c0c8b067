"""What the files in a folder were made of, which answers "is it done?" for every kind of output.

A raster holds its own record. Any other file has its record in a hidden note beside it. The ledger
is a copy of them all, so that a run need not open each. It is checked against the files whenever it
is read, and is made again if it is deleted.
"""

import json
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal, TypedDict
from urllib.parse import unquote

from artex_scale.core.locations import hidden_beside
from artex_scale.core.stage import SIDE_OUTPUTS
from artex_scale.storage.files import read_bytes
from artex_scale.storage.outputs import Storage
from artex_scale.storage.retries import with_retries
from artex_scale.write.record import FORMAT, Record
from artex_scale.write.target import Target, read_record

_NAME, _VERSION = ".ledger", 2
_WITHDRAWN = re.compile(r"\.(.+)\.([\w-]+)\.withdrawn")
_VOID = ".void"
_SIDES = tuple(f".{name}.tif" for name in SIDE_OUTPUTS)


class Stamped(TypedDict):
    """What was `found` of a scene on a disk, read `how`, when its files stood so."""

    how: str
    paths: list[str]
    standing: str
    found: list[list]


def read_json(location: str) -> dict[str, Any]:
    """Empty if the file is missing or damaged."""
    with suppress(FileNotFoundError, NotADirectoryError, ValueError):
        if isinstance(found := json.loads(read_bytes(location)), dict):
            return found
    return {}


def read_note(location: str) -> Record:
    return read_json(hidden_beside(location, "json"))  # type: ignore[return-value]


def write_note(location: str, record: Record) -> None:
    text = json.dumps({"note": FORMAT, **record})
    Storage(location).write(hidden_beside(location, "json"), [text.encode()])


def with_note(location: str, record: Record) -> Record:
    """The record of a map, with what a later release has noted of it."""
    if record and "made_of" not in record:
        note = read_note(location)
        return record | note if note.get("fingerprint") == record.get("fingerprint") else record
    return record


class Ledger:
    """The records of a folder's files, by their names. Side outputs have none of their own."""

    def __init__(self, folder: str) -> None:
        self.folder, self._storage = folder.rstrip("/"), Storage(folder)
        self._saved = with_retries(partial(read_json, self.place(_NAME)), [folder])
        self._saved = self._saved if self._saved.get("version") == _VERSION else {}
        self._known: dict[str, list] = self._saved.get("files", {})
        #: By each scene's path.
        self.stamps: dict[str, Stamped] = self._saved.get("stamps", {})
        self.refresh()

    @staticmethod
    def is_kept_in(folder: str) -> bool:
        return Storage(folder).size(f"{folder}/{_NAME}") is not None

    def refresh(self) -> None:
        """Read the records of the files that have changed."""
        listing = partial(self._storage.versions, self.folder)
        self.files = with_retries(listing, [self.folder])
        known, self._known = self._known, {}
        #: The names of its GeoTIFFs, whoever made them, but for side outputs.
        self.rasters = {n for n in self.files if n.endswith(".tif") and not n.endswith(_SIDES)}
        for name, (size, version) in sorted(self.files.items()):
            note = self.files.get(f".{name}.json", (0, ""))[1]
            is_map = name in self.rasters
            if (note or is_map) and not name.startswith("."):
                mark = f"{size} {version} {note}"
                if name not in known or known[name][0] != mark:
                    read = partial(self._read, name, size, is_map)
                    known[name] = [mark, with_retries(read, [self.folder])]
                self._known[name] = known[name]
        #: The names of the scenes that are withdrawn, and the `sighting_mark` of each one's maps.
        self.withdrawn, self.withdrawn_marks = withdrawn_in(self.files)
        self.voided = {n[1:].removesuffix(_VOID) for n in self.files if n.endswith(_VOID)}
        self.records: dict[str, Record] = {n: each[1] for n, each in self._known.items() if each[1]}

    def _read(self, name: str, size: int, is_map: bool) -> Record:
        if is_map:
            return with_note(self.place(name), read_record(self.place(name)))
        note = read_note(self.place(name))
        return note if note.get("bytes") == size else {}

    def save(self) -> None:
        """Write it as the folder now stands, and clear up after runs that were killed."""
        self.refresh()
        self._storage.clear_drafts(self.folder, self.files)
        content = {"version": _VERSION, "files": self._known, "stamps": self.stamps}
        if content != self._saved and (self._known or self._saved):
            write = partial(self._storage.write, self.place(_NAME), [json.dumps(content).encode()])
            with_retries(write, [self.folder])
            self._saved = content

    def place(self, name: str) -> str:
        return f"{self.folder}/{name}"

    def maps(self, command: str) -> dict[str, Record]:
        """The records of the rasters that `command` made, by their names less `.tif`."""
        named = self.records.items()
        return {name[:-4]: record for name, record in named if record.get("command") == command}

    def outputs_of(self, name: str) -> list[str]:
        """Which outputs a map has: its classes, and the side outputs that still stand beside it."""
        return ["classes", *(each for each in SIDE_OUTPUTS if f"{name}.{each}.tif" in self.files)]

    def is_done(self, name: str, record: Record) -> bool:
        return self.records.get(name, {}).get("fingerprint") == record["fingerprint"]

    def remove(self, name: str) -> None:
        """Remove an output with all that describes it."""
        if name in self.rasters:
            Target(self.place(name), "").remove()
        for file in {name, f".{name}.json"} & self.files.keys():
            self._storage.remove(self.place(file))

    def void(self, name: str) -> None:
        """Remove a map that rested on withdrawn scenes alone, so that its period does without."""
        text = b"This scene has no map, since those before it are withdrawn.\n"
        self._storage.write(self.place(f".{name}{_VOID}"), [text])
        self.remove(f"{name}.tif")

    def restore(self, name: str) -> None:
        """Undo `void`, for a map that can be made after all."""
        if name in self.voided:
            self._storage.remove(self.place(f".{name}{_VOID}"))

    def keep_only(self, names: Collection[str]) -> None:
        """Remove every other output that it knows of."""
        for name in self.records.keys() - names:
            self.remove(name)


def make_noted(
    location: str,
    record: Record,
    write: Callable[[str], object],
    *,
    dry_run: bool = False,
    always: bool = False,
) -> Literal["skipped", "pending", "made"]:
    """Have `write` make a file that cannot hold its `record`, unless its note has that already."""
    note, storage = read_note(location), Storage(location)
    is_alike = note.get("fingerprint") == record["fingerprint"]
    is_done = is_alike and note.get("bytes") == storage.size(location)
    if (is_done and not always) or dry_run:
        return "skipped" if is_done else "pending"
    write_note(location, note | {"fingerprint": ""})  # in case this is cut short
    write(location)
    write_note(location, record | {"bytes": storage.size(location) or 0})
    return "made"


def withdrawn_in(names: Iterable[str]) -> tuple[frozenset[str], frozenset[str]]:
    """The names and the marks that the files in a folder say are withdrawn."""
    found = [match for match in map(_WITHDRAWN.fullmatch, names) if match]
    return frozenset(unquote(each[1]) for each in found), frozenset(each[2] for each in found)


def mark_withdrawn(
    folder: str, name: str, marks: Collection[str], lessons: Sequence[object] = ()
) -> None:
    """Keep out the scene of this name, and those with one of these marks under any name.

    `lessons` are what a usual state had learned from it.
    """
    name = re.sub(r"[%/\\:*?]", lambda found: f"%{ord(found[0]):02X}", name)  # a catalogue's id
    content = {"undo": "Delete this file to have the scene mapped again.", "lessons": lessons}
    for mark in marks or ["scene"]:
        Storage(folder).write(f"{folder}/.{name}.{mark}.withdrawn", [json.dumps(content).encode()])


def withdrawn_lessons(ledger: Ledger) -> list[list]:
    """All that `mark_withdrawn` has noted in a folder."""
    places = map(ledger.place, filter(_WITHDRAWN.fullmatch, sorted(ledger.files)))
    notes = (with_retries(partial(read_json, place), [place]) for place in places)
    return [lesson for note in notes for lesson in note.get("lessons", ())]
