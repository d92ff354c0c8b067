"""What a pipeline makes of each of its maps: a file of polygons, and a STAC item."""

import json
import posixpath
from collections.abc import Collection, Mapping, Sequence
from functools import partial

from artex_scale.compute.scheduler import Scheduler
from artex_scale.core.errors import ArtexError, Failure, guarded
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.options import PolygonsOptions
from artex_scale.core.stage import Progress
from artex_scale.jobs.summary import Status
from artex_scale.maps.days import DatedMaps
from artex_scale.read.formats.rasters import open_raster
from artex_scale.storage.publish import Purpose, publishing
from artex_scale.storage.retries import with_retries
from artex_scale.workflows.polygons import polygons_record, trace_days
from artex_scale.write import catalogue
from artex_scale.write.ledger import Ledger, make_noted, read_json
from artex_scale.write.record import Record
from artex_scale.write.target import read_record


def overall(statuses: Sequence[Status]) -> Status:
    """The status of something that has several files."""
    return min(statuses, key=["failed", "pending", "made", "skipped"].index, default="skipped")


def make_polygons(
    maps: Mapping[str, DatedMaps],
    held: Collection[str],
    folder: str,
    options: PolygonsOptions,
    scheduler: Scheduler,
    progress: Progress,
) -> Status:
    """Write `NAME.gpkg` for each map, as one task each. One that fails does not stop the others.

    `held` names every map that the output holds.
    """
    ledger = Ledger(folder)
    todo = [
        (ledger.place(f"{name}.gpkg"), each)
        for name, each in maps.items()
        if not ledger.is_done(f"{name}.gpkg", polygons_record([each], options))
    ]
    results: list[Status | Failure] = []
    for result in scheduler.map("polygons", partial(guarded, _trace, options), todo):
        results.append(result)
        progress("Tracing polygons", len(results), len(todo))
    if not options["dry_run"]:
        _keep_only(ledger, {f"{name}.gpkg" for name in held})
    for result in results:
        if isinstance(result, Failure):
            raise ArtexError(result.text)
    return overall([result for result in results if not isinstance(result, Failure)])


def _trace(options: PolygonsOptions, task: tuple[str, DatedMaps]) -> Status:
    location, day = task
    return with_retries(partial(trace_days, [day], location, options), [location])


def _keep_only(ledger: Ledger, names: set[str]) -> None:
    """Remove what was made from maps that are no longer there, as after a withdrawal."""
    ledger.refresh()
    for name in ledger.records.keys() - names:
        ledger.remove(name)
    ledger.refresh()
    ledger.save()


def make_catalogue(
    maps: Mapping[str, tuple[DatedMaps, Mapping[str, str]]],
    location: str,
    *,
    name: str,
    dry_run: bool,
) -> Status:
    """Write `catalog.json`, after an item for each map. `maps` has each one's files, by name."""
    items, statuses = Ledger(f"{posixpath.dirname(location)}/items"), list[Status]()
    for scene, (dated, files) in maps.items():
        assets = {key: posixpath.relpath(file, items.folder) for key, file in files.items()}
        record: Record = {"fingerprint": fingerprint(dated.mark, assets)}
        if not items.is_done(f"{scene}.json", record):
            write = partial(_write_item, scene, files["classes"], assets, record["fingerprint"])
            statuses.append(
                make_noted(items.place(f"{scene}.json"), record, write, dry_run=dry_run)
            )
    root = catalogue.catalogue(name, (f"./items/{scene}.json" for scene in maps))
    if read_json(location) != root:
        statuses.append("pending" if dry_run else "made")
        if not dry_run:
            write_json(location, root, catalogue.CATALOGUE)
    if not dry_run:
        _keep_only(items, {f"{scene}.json" for scene in maps})
    return overall(statuses)


def _write_item(name: str, classes: str, assets: Mapping[str, str], mark: str, place: str) -> None:
    item = catalogue.item(name, open_raster(classes), read_record(classes), assets, mark)
    write_json(place, item, catalogue.ITEM)


def write_json(location: str, document: Mapping[str, object], purpose: Purpose) -> None:
    with publishing(location, purpose) as path:
        text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
        path.write_text(text, encoding="utf-8", errors="backslashreplace")
