"""The dates of a series in order, known by their content, and opened only when they are needed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from artex_scale.compute.scheduler import Scheduler
from artex_scale.core.errors import Failure, guarded
from artex_scale.core.locations import redact
from artex_scale.jobs.destinations import files_of
from artex_scale.jobs.summary import Outcome, Status
from artex_scale.read import SceneOptions, Source, open_scene, read_headers, scene_name
from artex_scale.read.multidate.series import days_of
from artex_scale.scene import Scene
from artex_scale.scene.times import iso
from artex_scale.storage.contents import content_mark, stamp_of


class Pass(NamedTuple):
    """One date of a source. `mark` is a digest of its content."""

    time: str
    name: str
    number: int
    mark: str


@dataclass
class Passes:
    reading: SceneOptions
    sources: dict[Pass, Source] = field(default_factory=dict)
    #: Why each other source is of no use, by its name.
    failures: dict[str, Failure] = field(default_factory=dict)
    #: By a source's paths: its passes, the files that those depend on, and their `stamp_of`.
    stamps: dict[str, Any] = field(default_factory=dict)
    _last: tuple[Source, Scene] | None = None

    @classmethod
    def of(
        cls,
        sources: Sequence[Source],
        reading: SceneOptions,
        stamps: Mapping[str, Any],
        scheduler: Scheduler,
    ) -> "Passes":
        """A source whose files stand as they did in an earlier run's `stamps` is not opened."""
        paths, passes = ["+".join(files_of(source)) for source in sources], cls(reading)
        known = [stamps.get(each) for each in paths]
        known = [each if each and stamp_of(each[1]) == each[2] else None for each in known]
        unknown = (source for source, each in zip(sources, known, strict=True) if not each)
        read = scheduler.map("headers", partial(guarded, _stamped, reading), unknown)
        for source, path, each in zip(sources, paths, known, strict=True):
            if isinstance(found := each or next(read), Failure):
                passes.failures[scene_name(source)] = found
                continue
            passes.sources |= {Pass(*date): source for date in found[0]}
            if path and found[2]:
                passes.stamps[path] = found
        return passes

    def open(self, wanted: Pass) -> Scene:
        """The dates of a cube follow one another, so the last source is kept open."""
        if not self._last or self._last[0] is not self.sources[wanted]:
            self._last = self.sources[wanted], open_scene(self.sources[wanted], self.reading)
        return self._last[1].on(wanted.number)

    def leave_out(self, failed: Pass, failure: Failure) -> None:
        self.failures[failed.name] = failure
        del self.sources[failed]

    def outcomes(self, new: Mapping[Pass, Status]) -> list[Outcome]:
        rows = []
        for each in sorted(self.sources):
            source = redact("+".join(files_of(self.sources[each])))
            rows.append(Outcome(each.name, source, new.get(each, "skipped"), time=each.time))
        for name, failure in self.failures.items():
            row = Outcome(name, name, "failed", error=failure.text)
            rows.append(replace(row, status="outside") if failure.kind == "outside" else row)
        return rows


def _stamped(reading: SceneOptions, source: Source) -> list:
    headers = read_headers(source, reading)
    days_of(headers)  # which refuses a scene with no date
    paths, name = headers.paths, scene_name(source)
    stamp, mark = stamp_of(paths), content_mark(headers.all_files)
    passes = [[iso(d.time), name, number, mark] for number, d in enumerate(headers.dates) if d.time]
    return [passes, paths, stamp]
