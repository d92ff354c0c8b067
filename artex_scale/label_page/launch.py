"""`label`: open the scenes and the label file, and serve the page."""

import logging
import secrets
import threading
import time
import webbrowser
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Self, Unpack

from dask.system import CPU_COUNT

from artex_scale.compute.scheduler import Scheduler, open_scheduler
from artex_scale.core.arguments import command
from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import Location, absolute, command_line, is_remote, redact
from artex_scale.core.options import (
    LabellingOptions,
    PairingOptions,
    ReadOptions,
    TrainOptions,
    checked,
    declared,
    pick,
)
from artex_scale.core.stage import Progress, silent
from artex_scale.label_page.document import Document
from artex_scale.label_page.session import Session
from artex_scale.label_page.start import Start
from artex_scale.labels.requests import check_destination
from artex_scale.model import Model
from artex_scale.model.file import MODEL
from artex_scale.read import SceneOptions, Source, open_scene, open_scenes, read_headers
from artex_scale.read.find import find_scenes
from artex_scale.read.multidate.series import series_of_each_place
from artex_scale.read.sources import is_location
from artex_scale.scene import Scene
from artex_scale.scene.expectation import Expectation
from artex_scale.storage.outputs import Storage
from artex_scale.storage.publish import check_outputs, refuse_inputs
from artex_scale.storage.side_files import split_layer, with_side_files
from artex_scale.workflows.train import train

log = logging.getLogger(__name__)

_REQUEST_THREADS = 12  # most of them wait, for news or for the scheduler


@dataclass(frozen=True)
class LabelPage:
    """A page that is being served. Anyone on this machine who has its `url` can edit the labels."""

    url: str
    _resources: ExitStack

    def wait(self) -> None:
        """Serve until the process is interrupted, and then close."""
        log.info("Open that address. Every edit is saved at once; press Ctrl+C to stop.")
        with self, suppress(KeyboardInterrupt):
            while True:
                time.sleep(3600)

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


@command
def label(
    scenes: Source,
    labels: Location,
    output: Location | None = None,
    *,
    wait: bool = True,
    progress: Progress = silent,
    **given: Unpack[LabellingOptions],
) -> LabelPage:
    """Serve a page on which to draw `labels` over `scenes` and see the map, and print its address.

    `labels` is a GeoPackage or GeoJSON file, which is created if it is missing. The page's button
    saves the model to `output`, or else beside the labels. This returns when it is interrupted, or
    with `wait=False` at once, and then the page is served until it is closed.
    """
    options = checked(LabellingOptions, given)
    if not all(map(find_spec, ("flask", "waitress", "xstatic"))):
        raise ArtexError('The labelling page needs an extra: pip install "artex-scale[label]".')
    name = _editable_file(labels)
    output = output or Path(name).with_suffix(".artex")
    sources = find_scenes(scenes)
    reading = SceneOptions(**pick(ReadOptions, options))
    opened = _open(sources, reading, progress, series=options["series"])
    inputs = [path for scene in opened for path in scene.paths]
    refuse_inputs(inputs, [absolute(name)])
    check_outputs([(output, MODEL)], [*inputs, *with_side_files(name)])
    check_destination(name, [scene.grid for scene in opened])

    def train_on_file(scheduler: Scheduler, *, progress: Progress, save: bool) -> Model:
        # The saved model starts from the sources, so nothing sets it apart from the command's.
        learning = pick(TrainOptions, {**options, "scheduler": scheduler})
        if save:
            return train(sources, labels, output, progress=progress, **learning)
        return train(opened, labels, progress=progress, **learning)

    with ExitStack() as resources:
        document = Document(str(labels), opened, pick(PairingOptions, options))
        scheduler = resources.enter_context(open_scheduler(options["workers"] or CPU_COUNT))
        drawn = document.current()
        is_new = len(drawn.legend) < 2 and not (drawn.is_sample or options["series"])
        session = Session(
            opened,
            document,
            train_on_file,
            scheduler,
            start=Start.of(sources, reading, opened, scheduler) if is_new else None,
            seed=options["seed"],
            saved_as=redact(output),
            command=_classify_command(output, scenes, pick(ReadOptions, options)),
        )
        resources.callback(session.close)
        url = resources.enter_context(_serving(session, options["port"]))
        print(url, flush=True)
        if not options["no_browser"]:
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        page = LabelPage(url, resources.pop_all())
    if wait:
        page.wait()
    return page


def _editable_file(labels: Location) -> str:
    name = split_layer(labels)[0] if is_location(labels) else f"A {type(labels).__name__}"
    if is_remote(name) or not name.lower().endswith((".gpkg", ".geojson", ".json")):
        raise ArtexError(
            f"{redact(name)} cannot be edited here: give a .gpkg or .geojson file on this machine."
        )
    Storage(name).require_writable(absolute(name))
    return name


def _open(
    sources: Sequence[Source], reading: SceneOptions, progress: Progress, *, series: bool
) -> list[Scene]:
    """The scenes as a model sees them, all with the bands of the first."""
    if series:
        places = series_of_each_place(sources, [read_headers(each).grid for each in sources])
        opened = [open_scene(place, reading) for place in places]
    else:
        opened = open_scenes(sources, reading, progress=progress)
    return [opened[0], *(open_scene(s, expects=Expectation.of(opened[0])) for s in opened[1:])]


@contextmanager
def _serving(session: Session, port: int) -> Iterator[str]:
    import waitress

    from artex_scale.label_page.server import create_app

    token = secrets.token_urlsafe(24)
    try:
        server = waitress.create_server(
            create_app(session, token), host="127.0.0.1", port=port, threads=_REQUEST_THREADS
        )
    except OSError as error:
        raise ArtexError(f"Port {port} cannot be used ({error.strerror}): give another.") from None
    thread = threading.Thread(target=server.run, name="artex-page", daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.effective_port}/{token}/"
    finally:
        server.task_dispatcher.shutdown()
        server.trigger.pull_trigger(lambda: waitress.wasyncore.close_all(server._map))
        thread.join()


def _classify_command(model: Location, scenes: Source, reading: Mapping[str, object]) -> str:
    """The command that maps the scenes as they are read here, with a stand-in for any object."""

    def spelled(value: object, unknown: str) -> list[str]:
        if isinstance(value, list | tuple):
            return [word for each in value for word in spelled(each, unknown)]
        if isinstance(value, Mapping):
            return ["=".join([key, *spelled(value[key], unknown)]) for key in value]
        if value is None:
            return []
        return [redact(value) if isinstance(value, str | int | float | Path) else unknown]

    words = ["artex", "classify", redact(model), *spelled(scenes, "SCENE")]
    for name, option in declared(ReadOptions).items():
        if values := spelled(reading[name], "FILE"):
            given = values if option.multiple else [",".join(values)]
            words += [f"{option.spelling(name)}={each}" for each in given]
    return command_line([*words, "-o", "maps", "--report", "maps.html"])
