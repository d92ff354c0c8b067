"""A pipeline's model, which is trained again only when what it was trained from has changed."""

import glob
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from artex_scale.errors import ArtexError
from artex_scale.io import remote
from artex_scale.io.scenes import SceneOptions, Source, source_fingerprint
from artex_scale.io.storage import storage_of
from artex_scale.workflows.pipeline import TrainTable
from artex_scale.workflows.products import fingerprint, read_json, write_json
from artex_scale.workflows.summary import Status
from artex_scale.workflows.train import train

#: Files beside a label file that hold its classes, CRS, colours or unsaved edits.
_SIDE_FILES = (".dbf", ".prj", ".cpg", ".qml", ".xml", ".hdr", ".gpkg-wal")


def make_model(
    location: str,
    sources: Sequence[Source],
    table: TrainTable,
    reading: dict[str, Any],
    dry_run: bool,
    **running: Any,
) -> Status:
    """Train into `location`. A hidden note beside it ties the file to its inputs."""
    folder, _, name = location.rpartition("/")
    note_place = f"{folder}/.{name}.json"
    files = [file for labels in table.labels for file in _label_files(labels)]
    scenes = [source_fingerprint(source, SceneOptions(**reading)) for source in sources]
    settings = table.model_dump(exclude={"labels", "scenes", "update"})
    inputs = fingerprint([*files, *filter(None, [table.update])], scenes, settings)

    if storage_of(location).size(location) is not None:
        note = read_json(note_place)
        if not note:
            raise ArtexError(
                f"{location} was not trained by a pipeline, and would be replaced: move it, or "
                "name it as model in place of [train]."
            )
        if note.get("fingerprint") == fingerprint([location], inputs):
            return "skipped"
    if dry_run:
        return "pending"
    write_json(note_place, {"version": 1})  # so that a model is never there without a note
    labels = table.labels[0] if len(table.labels) == 1 else list(table.labels)
    options = table.settings | table.given("labels", "scenes", "settings") | reading | running
    train(list(sources), labels, location, **options)
    write_json(note_place, {"version": 1, "fingerprint": fingerprint([location], inputs)})
    return "made"


def _label_files(location: str) -> Iterator[str]:
    yield location
    if not remote.is_remote(location):
        path = Path(location)
        beside = path.parent.glob(f"{glob.escape(path.stem)}.*")
        sides = [file for file in beside if file.suffix.lower() in _SIDE_FILES]
        yield from map(str, sorted([*sides, *path.rglob("*")]))
