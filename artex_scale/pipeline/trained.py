"""A pipeline's model, which is trained again only when what it was trained from has changed."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from artex_scale.core.errors import ArtexError
from artex_scale.core.options import PairingOptions, pick
from artex_scale.jobs.summary import Status
from artex_scale.labels import label_files
from artex_scale.model import load_model
from artex_scale.pipeline.file import TrainTable
from artex_scale.pipeline.products import inputs_fingerprint, make_noted, note_of, read_json
from artex_scale.read import SceneOptions, Source, source_fingerprint, with_baseline_read
from artex_scale.storage.outputs import Storage
from artex_scale.training.labelled import labelled_sources
from artex_scale.workflows.train import train


def make_model(
    location: str,
    sources: Sequence[Source],
    table: TrainTable,
    reading: dict[str, Any],
    dry_run: bool,
    **running: Any,
) -> Status:
    """Train into `location`, unless the model there came from the same labels and scenes.

    Scenes that no label serves do not count, so the archive may grow.
    """
    if Storage(location).size(location) is not None and not read_json(note_of(location)):
        raise ArtexError(
            f"{location} was not trained by a pipeline, and would be replaced: move it, or "
            "name it as model in place of [train]."
        )
    settings = table.given("labels", "scenes", "settings") | table.settings.given()
    known = load_model(settings["update"]).legend if "update" in settings else None
    labels = list(table.labels)
    options, pairing = with_baseline_read(SceneOptions(**reading)), pick(PairingOptions, settings)
    series = bool(settings.get("series"))
    served = labelled_sources(sources, labels, options, known=known, series=series, **pairing)
    scenes = [source_fingerprint(source, options) for source in served]
    files = label_files(labels) + ([settings["update"]] if "update" in settings else [])
    # The URL of the model to update may be signed anew.
    inputs = inputs_fingerprint(files, scenes, settings | {"update": None})
    make = partial(train, list(sources), labels, location, **settings, **reading, **running)
    return make_noted(location, inputs, make, dry_run=dry_run)
