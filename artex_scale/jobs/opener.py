"""The first step for each scene: which files it has, and which of them are still to be made."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from artex_scale.core.errors import ArtexError, Failure, guarded
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.locations import redact
from artex_scale.core.stage import Stage
from artex_scale.jobs.destinations import Destination
from artex_scale.read import SceneOptions, read_headers
from artex_scale.scene import Scene
from artex_scale.scene.expectation import Expectation
from artex_scale.scene.times import iso
from artex_scale.storage.publish import refuse_inputs
from artex_scale.storage.retries import with_retries
from artex_scale.write.record import Record
from artex_scale.write.sink import Sink
from artex_scale.write.target import Target


@dataclass(frozen=True)
class Opened:
    """A file whose `scene` is still to do, or else its `result`: its record, or why it failed."""

    name: str
    source: str
    target: Target
    fingerprint: str = ""
    result: Record | Failure | None = None
    scene: Scene | None = None
    facts: Record = field(default_factory=Record)
    may_resume: bool = True

    @property
    def pixels(self) -> int:
        return self.scene.area.size * len(self.scene.dates) if self.scene else 0

    def sink(self, date: Scene, stage: Stage, step: int) -> Sink:
        assert self.scene
        in_cube = len(self.scene.dates) > 1
        mark = f"{self.fingerprint}-{fingerprint(date)[:8]}" if in_cube else self.fingerprint
        when: Record = {
            "time": iso(date.time) if date.time else None,
            "day": str(date.day) if date.day else None,
        }
        if date.season:
            when["is_series"] = True
        if (terrain := date.correction).on_reading:
            when |= {"layover_share": terrain.layover, "shadow_share": terrain.shadow}
        place, facts = (date.grid, date.area), self.facts | when
        return Sink(self.target, mark, *place, stage.outputs, facts, step, self.may_resume)


@dataclass(frozen=True)
class Opener:
    """It reads no pixels of a scene whose outputs are finished."""

    reading: SceneOptions
    expects: Expectation | None
    job_fingerprint: str
    tidy: bool

    def __call__(self, destination: Destination) -> list[Opened]:
        opened = guarded(with_retries, partial(self._open, destination), destination.locations)
        if isinstance(opened, Failure):
            return [Opened(destination.name, destination.label, destination.target, result=opened)]
        return opened

    def _open(self, destination: Destination) -> list[Opened]:
        headers = read_headers(destination.source, self.reading, expects=self.expects)
        mark = fingerprint(self.job_fingerprint, headers.fingerprint)
        whole = self._look(destination, "", mark)
        if whole.result:
            return [whole]
        with _logged_warnings() as warnings:
            scene = headers.open()
        if whole.target.is_zarr or (len(scene.dates) == 1 and not scene.is_cube):
            files = [(whole, scene)]
        elif len(scene.dates) == 1 and destination.other_names is None:
            files = [(whole, scene.on(0))]
        elif destination.other_names is None:
            raise ArtexError(
                f"{redact(whole.target.location)} can hold one date, but {scene.source} has "
                f"{len(scene.dates)}: name a folder or x.zarr."
            )
        else:
            files = [
                (self._look(destination, f"_{ending}", fingerprint(mark, date)), scene.on(date))
                for date, ending in enumerate(_date_names(scene))
            ]
        for file, _ in files:
            refuse_inputs(scene.paths, file.target.places)
            file.target.require_replaceable()
        facts: Record = {"scene": destination.marks(), "warnings": warnings}
        return [f if f.result else replace(f, scene=own, facts=facts) for f, own in files]

    def _look(self, destination: Destination, ending: str, mark: str) -> Opened:
        name, target, held = destination.choose(ending)
        if (record := target.finished(mark, held)) and self.tidy:
            target.tidy(mark)
        may_resume = not record and bool(target.storage.names(target.work))
        return Opened(name, destination.label, target, mark, record, may_resume=may_resume)


def _date_names(scene: Scene) -> list[str]:
    """Each date's day, or its time if two share a day, or else its number."""
    dates = [scene.on(date) for date in range(len(scene.dates))]
    days = [str(date.day or "") for date in dates]
    times = [f"{date.time:%Y-%m-%dT%H%M%S}" if date.time else "" for date in dates]
    numbers = [str(number) for number in range(1, len(dates) + 1)]
    return next(names for names in (days, times, numbers) if len({"", *names}) > len(dates))


@contextmanager
def _logged_warnings() -> Iterator[list[str]]:
    """The warnings that this thread logs, for the closing table."""
    warnings: list[str] = []
    thread = threading.get_ident()

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.thread == thread:
                warnings.append(redact(record.getMessage()))

    logger, collector = logging.getLogger("artex_scale"), Collector(logging.WARNING)
    logger.addHandler(collector)
    try:
        yield warnings
    finally:
        logger.removeHandler(collector)
