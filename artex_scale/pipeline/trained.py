"""A pipeline's model, which is trained again only when the user changes what it learns from."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from artex_scale.core.errors import ArtexError
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.locations import file_name, is_remote
from artex_scale.core.options import PairingOptions, pick
from artex_scale.jobs.summary import Status
from artex_scale.labels import label_files
from artex_scale.model import load_model
from artex_scale.pipeline.file import TrainTable
from artex_scale.read import (
    SceneOptions,
    Series,
    Source,
    scene_name,
    source_paths,
    with_baseline_read,
)
from artex_scale.read.readers import open_product
from artex_scale.read.sources import folder
from artex_scale.storage.contents import content_mark
from artex_scale.storage.files import identity
from artex_scale.storage.outputs import Storage
from artex_scale.write.ledger import make_noted, read_note, write_note
from artex_scale.write.record import Record

_COPYING_SECONDS = 60  # by which the files of a folder that was copied may differ in age


def make_model(
    location: str,
    sources: Sequence[Source],
    table: TrainTable,
    reading: dict[str, Any],
    dry_run: bool,
    **running: Any,
) -> Status:
    """Train into `location`, unless the model there came from the same labels and settings.

    A scene that it learned from counts if it is replaced, but not if it goes missing. A new one
    counts only among the table's own `scenes`.
    """
    note, exists = read_note(location), Storage(location).size(location) is not None
    if exists and not note:
        raise ArtexError(
            f"{location} was not trained by a pipeline, and would be replaced: move it, or "
            "name it as model in place of [train]."
        )
    settings = table.given("labels", "scenes", "settings") | table.settings.given()
    labels = label_files(list(table.labels))
    files = labels + ([settings["update"]] if "update" in settings else [])
    options, chosen = SceneOptions(**reading), fingerprint(list(map(file_name, table.scenes)))
    recipe = fingerprint(
        content_mark(map(identity, files)),
        list(map(file_name, labels)),
        settings | {"update": None},  # whose URL may be signed anew
        options.as_given(),
        bool(options.baseline),
        chosen,
    )
    served = partial(_served, sources, table, options)
    if exists and "recipe" not in note and not _are_newer(files, location):  # 0.2.0 trained it
        note = {"fingerprint": recipe, "recipe": chosen, "made_of": {}}
        note["made_of"] = _contents(served()) if table.scenes and sources else {}
        if not dry_run:
            write_note(location, note)

    had = note.get("made_of", {}) if exists else {}
    has = _contents(
        served() if table.scenes and sources else [s for s in sources if _name(s) in had]
    )
    if exists and note.get("fingerprint") == recipe and has.items() <= had.items():
        return "skipped"
    if note.get("recipe") == chosen and (gone := sorted(had.keys() - set(map(_name, sources)))):
        raise ArtexError(
            f"{location} stays as it is, since training it again needs {gone[0]}, which is gone: "
            "bring that back, or delete the model to train without it."
        )
    if dry_run:
        return "pending"
    from artex_scale.workflows.train import train  # which is slow to import

    record: Record = {"fingerprint": recipe, "recipe": chosen, "made_of": _contents(served())}
    learn = partial(train, list(sources), list(table.labels), **settings, **reading, **running)
    return make_noted(location, record, learn, always=True)


def _served(sources: Sequence[Source], table: TrainTable, options: SceneOptions) -> list[Source]:
    from artex_scale.training.labelled import labelled_sources

    given = table.given()
    known = load_model(given["update"]).legend if "update" in given else None
    pairing, series = pick(PairingOptions, given), bool(given.get("series"))
    options = with_baseline_read(options)
    found = labelled_sources(
        sources, list(table.labels), options, known=known, series=series, **pairing
    )
    return [one for each in found for one in (each.sources if isinstance(each, Series) else [each])]


def _name(source: Source) -> str:
    """A scene's name with its folder's, since dates may be told apart by nothing else."""
    return "/".join([*map(file_name, map(folder, source_paths(source)[:1])), scene_name(source)])


def _contents(sources: Sequence[Source]) -> dict[str, str]:
    return {_name(each): content_mark(open_product(each).files) for each in sources}


def _are_newer(files: Sequence[str], model: str) -> bool:
    if is_remote(model) or any(map(is_remote, files)):
        return False
    written = int(identity(model)[2]) + _COPYING_SECONDS * 10**9
    return any(int(identity(file)[2]) > written for file in files)
