"""The dates of a series in order, known by their content, and opened only when they are needed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from artex_scale.compute.scheduler import Scheduler
from artex_scale.core.errors import Failure, guarded
from artex_scale.jobs.destinations import label_of
from artex_scale.jobs.lessons import is_among, names_of
from artex_scale.jobs.stamps import Stamp, Stamps
from artex_scale.jobs.summary import Outcome, Status, failed_row
from artex_scale.read import SceneOptions, Source, open_scene, read_headers, scene_name
from artex_scale.read.multidate.series import days_of
from artex_scale.scene import Scene
from artex_scale.scene.times import iso
from artex_scale.storage.contents import content_mark, stamp_of
from artex_scale.write.record import sighting_mark


class Pass(NamedTuple):
    """One date of a source. `mark` is a digest of its content."""

    time: str
    name: str
    number: int
    mark: str
    day: str

    @property
    def names(self) -> list[str]:
        return names_of(self.name, self.day)

    @property
    def sighting(self) -> str:
        return sighting_mark(self.mark, self.day)


@dataclass
class Passes:
    reading: SceneOptions
    sources: dict[Pass, Source] = field(default_factory=dict)
    #: The other sources, and why each is of no use.
    failures: list[tuple[Source, Failure]] = field(default_factory=list)
    _last: tuple[Source, Scene] | None = None

    @classmethod
    def of(
        cls, sources: Sequence[Source], reading: SceneOptions, stamps: Stamps, scheduler: Scheduler
    ) -> "Passes":
        passes, unknown = cls(reading), []
        for source in sources:
            if known := stamps.recall(source):
                passes.sources |= {Pass(*each): source for each in known}
            else:
                unknown.append(source)
        read = scheduler.map("headers", partial(guarded, _passes_in, reading), unknown)
        for source, found in zip(unknown, read, strict=True):
            if isinstance(found, Failure):
                passes.failures.append((source, found))
                continue
            stamp, dates = found
            for each in dates:
                passes.sources[each] = source
                stamps.note(source, stamp, each)
        return passes

    def without(self, withdrawn: Collection[str]) -> "Passes":
        sources = {each: s for each, s in self.sources.items() if not is_among(each, withdrawn)}
        failures = [each for each in self.failures if scene_name(each[0]) not in withdrawn]
        return Passes(self.reading, sources, failures)

    def open(self, wanted: Pass) -> Scene:
        """The dates of a cube follow one another, so the last source is kept open."""
        if not self._last or self._last[0] is not self.sources[wanted]:
            self._last = self.sources[wanted], open_scene(self.sources[wanted], self.reading)
        return self._last[1].on(wanted.number)

    def leave_out(self, failed: Pass, failure: Failure) -> None:
        self.failures.append((self.sources.pop(failed), failure))

    def outcomes(self, new: Mapping[Pass, Status]) -> list[Outcome]:
        rows = [
            Outcome(
                each.name, label_of(source), new.get(each, "skipped"), time=each.time, date=each.day
            )
            for each, source in sorted(self.sources.items())
        ]
        among = len(self.sources) + len(self.failures)
        for source, failure in self.failures:
            blank = Outcome(scene_name(source), label_of(source), "pending")
            rows.append(failed_row(blank, failure, among))
        return rows


def _passes_in(reading: SceneOptions, source: Source) -> tuple[Stamp, list[Pass]]:
    headers = read_headers(source, reading)
    days = days_of(headers)  # which refuses a scene with no date
    stamp = Stamp(headers.paths, stamp_of(headers.paths))
    name, mark = scene_name(source), content_mark(headers.all_files)
    dates = enumerate(zip(headers.dates, days, strict=True))
    return stamp, [Pass(iso(d.time), name, n, mark, str(day)) for n, (d, day) in dates if d.time]
