"""The first step for each scene: which files it has, and which of them are still to be made."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from artex_scale.core.errors import ArtexError, Failure, guarded
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.locations import redact
from artex_scale.core.stage import Stage
from artex_scale.jobs.adoption import Adoption
from artex_scale.jobs.destinations import Destination
from artex_scale.jobs.lessons import Lesson
from artex_scale.jobs.stamps import Stamp, Stamps
from artex_scale.read import Headers, SceneOptions, Series, read_headers
from artex_scale.read.multidate.baseline import Sighting
from artex_scale.scene import Scene
from artex_scale.scene.expectation import Expectation
from artex_scale.scene.times import iso, solar_day
from artex_scale.storage.contents import content_mark, stamp_of
from artex_scale.storage.publish import refuse_inputs
from artex_scale.storage.retries import with_retries
from artex_scale.write.ledger import Ledger, with_note, write_note
from artex_scale.write.record import Record, content_of, sighting_mark
from artex_scale.write.sink import Sink
from artex_scale.write.target import Target


@dataclass(frozen=True)
class Opened:
    """A file whose `scene` is still to do, or else its `result`: its record, or why it failed."""

    name: str
    destination: Destination
    target: Target
    result: Record | Failure | None = None
    scene: Scene | None = None
    #: What its record is to say, and what that of the file in its place says.
    facts: Record = field(default_factory=Record)
    held: Record = field(default_factory=Record)
    may_resume: bool = True
    stamp: Stamp | None = None
    #: The withdrawn scenes that it would otherwise be set against.
    unlearned: Sequence[Lesson] = ()

    @property
    def pixels(self) -> int:
        return self.scene.area.size * len(self.scene.dates) if self.scene else 0

    @property
    def mark(self) -> str:
        day = self.scene.day if self.scene else self.held.get("day")
        return sighting_mark(content_of(self.facts), day) if self.facts else ""

    def kept(self, why: str) -> "Opened":
        """The same file, left as it is since making it again would lose what it shows."""
        held = self.held | {"kept": f"It stays as it was made, since {why}."}
        is_whole = self.target.finished(held["fingerprint"], held)
        target = self.target if is_whole else replace(self.target, side_outputs=())
        return replace(self, result=held, scene=None, target=target)

    def sink(self, number: int, stage: Stage, step: int) -> Sink:
        """That of one date of its scene."""
        assert self.scene
        date, mark = self.scene.on(number), self.facts["fingerprint"]
        mark += f"-{number}" * (len(self.scene.dates) > 1)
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
    """Opens scenes. It reads no pixels of one whose outputs are finished."""

    reading: SceneOptions
    expects: Expectation | None
    #: The digest of the model and the options.
    recipe: str
    #: What stands for `--baseline`, which a later step adds to the scenes.
    baseline: str | None = None
    dry_run: bool = False
    #: Names and marks.
    withdrawn: frozenset[str] = frozenset()
    #: What a usual state had learned from those. The maps that rested on it are out of date.
    unlearned: tuple[Lesson, ...] = ()
    #: Whether a file that comes to hold another day is another scene, whose map replaces none.
    is_archive: bool = False
    #: Given if maps that an earlier release made may stand.
    adoption: Adoption | None = None

    def __call__(self, destination: Destination) -> list[Opened]:
        opened = guarded(with_retries, partial(self._open, destination), destination.locations)
        if isinstance(opened, Failure):
            return [Opened(destination.name, destination, destination.target, opened)]
        wanted = [each for each in opened if self.withdrawn.isdisjoint([each.name, each.mark])]
        # A cube that lacks a date is not finished, since the withdrawal may be undone.
        return wanted if len(wanted) == len(opened) else [replace(w, stamp=None) for w in wanted]

    def _open(self, destination: Destination) -> list[Opened]:
        headers = read_headers(destination.source, self.reading, expects=self.expects)
        stamp = Stamp(headers.paths, stamp_of(headers.paths))
        made_of = {name: content_mark(own) for name, own in headers.files.items()}
        dates = [iso(each.time) if each.time else None for each in headers.dates]
        seen = [Sighting(each, headers.grid) for each in headers.dates]
        unlearned = [each for each in self.unlearned if any(map(each.bears_on, seen))]
        mark = fingerprint(
            self.recipe,
            self.baseline,
            [*made_of.values()],
            content_mark(headers.extra_files),
            dates,
            *sorted({each.sighting for each in unlearned}),
        )
        facts: Record = {"fingerprint": mark, "recipe": self.recipe, "made_of": made_of}
        look = partial(self._look, destination, headers, stamp)
        whole = look("", facts)
        if whole.result:
            return [whole]
        if isinstance(destination.source, Series) and (kept := self._unless_whole(whole)):
            return [kept]
        _require_every_date(whole, dates)
        with _logged_warnings() as warnings:
            scene = headers.open()
        if whole.target.is_zarr or (len(scene.dates) == 1 and not scene.is_cube):
            parts = [(whole, scene)]
        elif len(scene.dates) == 1 and destination.other_names is None:
            parts = [(whole, scene.on(0))]
        elif destination.other_names is None:
            raise ArtexError(
                f"{redact(whole.target.location)} can hold one date, but {scene.source} has "
                f"{len(scene.dates)}: name a folder or x.zarr."
            )
        else:
            parts = [
                (look(f"_{name}", facts | {"fingerprint": fingerprint(mark, name)}), date)
                for name, date in zip(_date_names(scene), scene.each_date(), strict=True)
            ]
        for part, _ in parts:
            refuse_inputs(scene.paths, part.target.places)
            part.target.require_replaceable()
        more: Record = {"scene": destination.marks(), "warnings": warnings}
        return [
            part if part.result else self._to_do(replace(part, unlearned=unlearned), own, more)
            for part, own in parts
        ]

    def _look(
        self, destination: Destination, headers: Headers, stamp: Stamp, ending: str, facts: Record
    ) -> Opened:
        time, is_one = headers.dates[0].time, len(headers.files) == len(headers.dates) == 1
        day = str(solar_day(time, headers.grid)) if self.is_archive and time and is_one else None
        name, target, held = destination.choose(facts["made_of"], ending, day)
        held = with_note(target.location, held)
        is_adopted = held.get("adopted") == facts["fingerprint"]
        mark = held["fingerprint"] if is_adopted else facts["fingerprint"]
        if (record := target.finished(mark, held)) and not self.dry_run:
            target.tidy(mark)
        may_resume = not record and bool(target.storage.names(target.work))
        return Opened(name, destination, target, record, None, facts, held, may_resume, stamp)

    def _unless_whole(self, series: Opened) -> Opened | None:
        """A series that has lost scenes keeps its map. One of other scenes altogether is new."""
        had, has = (record.get("made_of", {}) for record in (series.held, series.facts))
        gone = sorted(had.keys() - has.keys() - self.withdrawn)
        if not gone or had.keys().isdisjoint(has):
            return None
        why = f"{len(gone)} of its scenes, such as {gone[0]}, are no longer given"
        if has.items() <= had.items():
            return series.kept(why)
        raise ArtexError(
            f"{redact(series.target.location)} cannot take in its new scenes, since {why}: "
            "give those too, or --withdraw them, or delete the map."
        )

    def _to_do(self, opened: Opened, scene: Scene, more: Record) -> Opened:
        held, target, facts = opened.held, opened.target, opened.facts | more
        if self.adoption and (note := self.adoption.note(held, target, scene, facts)):
            if not self.dry_run:
                write_note(target.location, note)
            return replace(opened, result=held | note)
        return replace(opened, scene=scene, facts=facts)


def split_finished(
    destinations: Sequence[Destination], ledger: Ledger, stamps: Stamps
) -> tuple[list[Opened], list[Destination]]:
    """The files of the scenes that are finished and unchanged, and the scenes to be opened."""

    def is_finished(name: str, mark: str, wanted: Target) -> bool:
        record = ledger.records.get(f"{name}.tif", {})
        has_all = {*wanted.side_outputs} <= {*ledger.outputs_of(name)}
        return has_all and mark == record.get("adopted", record.get("fingerprint"))

    files, rest = [], []
    for each in destinations:
        maps = dict(stamps.recall(each.source))
        if maps and all(is_finished(name, mark, each.target) for name, mark in maps.items()):
            for name in maps:
                target = replace(each.target, location=ledger.place(f"{name}.tif"))
                files.append(Opened(name, each, target, ledger.records[f"{name}.tif"]))
        else:
            rest.append(replace(each, known_as=tuple(dict(stamps.last(each.source)))))
    return files, rest


def _require_every_date(cube: Opened, times: Sequence[str | None]) -> None:
    """A cube's store is made anew, which must not drop the dates that the cube has moved past."""
    had = {date.get("time") for date in cube.held.get("dates", ())}
    if (gone := had - set(times)) and gone != had:
        raise ArtexError(
            f"{redact(cube.target.location)} holds {len(gone)} date(s) that its scene no longer "
            "has: delete it, or name another store and add --by day, which keeps old dates."
        )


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
