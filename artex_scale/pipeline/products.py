"""What a pipeline makes beside its rasters: polygons, a STAC catalogue, a model and a report.

Like a map, each records a fingerprint of its inputs, and is made again only when that changes.
"""

import json
import posixpath
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Unpack

from artex_scale import __version__
from artex_scale.compute.scheduler import Scheduler
from artex_scale.core.errors import ArtexError, Failure, guarded
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.locations import hidden_beside
from artex_scale.core.options import PolygonsOptions
from artex_scale.core.stage import Progress, silent
from artex_scale.jobs.summary import Outcome, Status
from artex_scale.read.formats.rasters import open_raster
from artex_scale.storage.files import identity
from artex_scale.storage.outputs import Storage
from artex_scale.storage.publish import Purpose, publishing
from artex_scale.storage.retries import with_retries
from artex_scale.workflows.polygons import polygons
from artex_scale.write import catalogue
from artex_scale.write.target import read_record

_NOTE = Purpose.marked("a note", b'"version": 1')


def inputs_fingerprint(files: Collection[str], *settings: object) -> str:
    return fingerprint(__version__, [identity(file) for file in files], settings)


def note_of(location: str) -> str:
    return hidden_beside(location, "json")


def make_noted(location: str, inputs: str, make: Callable[[], object], *, dry_run: bool) -> Status:
    """Make a file that cannot hold the fingerprint of its `inputs`, and keep that in a note."""

    def note() -> dict[str, object]:
        return {"version": 1, "fingerprint": inputs_fingerprint([location], inputs)}

    if Storage(location).size(location) and read_json(note_of(location)) == note():
        return "skipped"
    if dry_run:
        return "pending"
    write_json(note_of(location), {"version": 1}, _NOTE)  # so the file never lacks a note
    make()
    write_json(note_of(location), note(), _NOTE)
    return "made"


def overall(statuses: Sequence[Status]) -> Status:
    """The status of something that has several files."""
    return min(statuses, key=["failed", "pending", "made", "skipped"].index)


def make_polygons(
    maps: Sequence[Outcome],
    folder: str,
    scheduler: Scheduler,
    *,
    progress: Progress = silent,
    **options: Unpack[PolygonsOptions],
) -> Status:
    """Write `NAME.gpkg` for each map, as one task each. One that fails does not stop the others."""
    results: list[Status | Failure] = []
    for result in scheduler.map("polygons", partial(guarded, _trace, folder, options), maps):
        results.append(result)
        progress("Tracing polygons", len(results), len(maps))
    for result in results:
        if isinstance(result, Failure):
            raise ArtexError(result.text)
    return overall([result for result in results if not isinstance(result, Failure)])


def _trace(folder: str, options: PolygonsOptions, mapped: Outcome) -> Status:
    location = f"{folder}/{mapped.name}.gpkg"
    return with_retries(partial(polygons, mapped.files["classes"], location, **options), [location])


def make_catalogue(
    maps: Mapping[str, Mapping[str, str]], location: str, *, name: str, dry_run: bool = False
) -> Status:
    """Write `catalog.json`, after an item for each map. `maps` has each one's files, by name."""
    folder = posixpath.dirname(location)
    status: Status = "skipped"
    for scene, files in maps.items():
        place = f"{folder}/items/{scene}.json"
        assets = {key: posixpath.relpath(file, f"{folder}/items") for key, file in files.items()}
        mark = inputs_fingerprint([files["classes"]], assets)
        if read_json(place).get("properties", {}).get(catalogue.FINGERPRINT) == mark:
            continue
        if dry_run:
            return "pending"
        raster, record = open_raster(files["classes"]), read_record(files["classes"])
        write_json(place, catalogue.item(scene, raster, record, assets, mark), catalogue.ITEM)
        status = "made"

    root = catalogue.catalogue(name, (f"./items/{scene}.json" for scene in maps))
    if read_json(location) == root:
        return status
    if dry_run:
        return "pending"
    write_json(location, root, catalogue.CATALOGUE)
    return "made"


def write_json(location: str, document: Mapping[str, object], purpose: Purpose) -> None:
    with publishing(location, purpose) as path:
        text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
        path.write_text(text, encoding="utf-8", errors="backslashreplace")


def read_json(location: str) -> dict[str, Any]:
    """Empty if the file is missing or damaged."""
    with suppress(FileNotFoundError, ValueError):
        return json.loads(Storage(location).read(location))
    return {}
