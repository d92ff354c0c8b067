"""The state of `changes`, kept beside its output so that a rerun reads only the new scenes.

Those move the state on. A scene that is late, replaced or withdrawn has it made again, if all the
others are still given. One that is merely gone changes nothing.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from artex_scale.compute.files import File, Tiles, write_files
from artex_scale.compute.scheduler import Scheduler
from artex_scale.core.errors import ArtexError, Failure, guarded
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.locations import redact
from artex_scale.core.stage import Output, Progress
from artex_scale.core.window import Window
from artex_scale.geo.grid import Grid
from artex_scale.jobs.lessons import is_among
from artex_scale.jobs.passes import Pass, Passes
from artex_scale.read.formats.rasters import open_bands
from artex_scale.read.multidate.watch import Track, Watch
from artex_scale.scene.times import Overpass, RelativeOrbit, day_number, iso, parse_time
from artex_scale.vision.changes import CELL, Question, plane_count
from artex_scale.write.ledger import Ledger
from artex_scale.write.record import REVISION, KeptWatch, Record
from artex_scale.write.sink import Sink
from artex_scale.write.target import Target

log = logging.getLogger(__name__)

#: The state is saved after so many scenes, or so many pixels of those that must be unpacked.
_MOST_SCENES, _MOST_UNPACKED = 64, 1 << 28


def with_pass(watch: Watch | None, passes: Passes, new: Pass, asked: Question) -> Watch:
    scene = passes.open(new)
    return (watch or Watch.of(scene, asked)).then(scene)


@dataclass(frozen=True)
class Watching:
    """The states in a folder, which are numbered as they are made. Only the last is kept."""

    ledger: Ledger
    passes: Passes
    asked: Question
    #: Names and sightings.
    withdrawn: frozenset[str] = frozenset()

    def without(self, withdrawn: frozenset[str]) -> "Watching":
        return replace(self, passes=self.passes.without(withdrawn), withdrawn=withdrawn)

    @property
    def _number(self) -> int:
        return max(map(int, self.ledger.maps("watch")), default=0)

    @property
    def record(self) -> Record:
        return self.ledger.records.get(f"{self._number}.tif", {})

    @property
    def held(self) -> list[Pass]:
        return [Pass(*each) for each in self.record["watch"]["passes"]] if self.record else []

    def _recipe(self, last_day: int) -> str:
        """An end that no scene has passed yet has had no effect, so it may move."""
        asked = self.asked._replace(end=min(self.asked.end, float(last_day)))
        return fingerprint(REVISION, tuple(asked), self.passes.reading.as_given())

    def plan(self) -> tuple[list[Pass], list[Pass]]:
        """The passes whose state stands, and those to be taken in after them."""
        held, given = self.held, sorted(self.passes.sources)
        had, has = ({(p.time, p.mark) for p in each} for each in (held, given))
        new = [each for each in given if (each.time, each.mark) not in had]
        wanted = [each for each in held if not is_among(each, self.withdrawn)]
        gone = [each for each in wanted if (each.time, each.mark) not in has]
        missing = sorted({each[:2] for each in gone} - {each[:2] for each in given})
        is_other = held and self.record["recipe"] != self._recipe(self.record["watch"]["last_day"])
        if is_other and missing:
            raise ArtexError(
                f"Other options would take all the earlier scenes, but {len(missing)}, such as "
                f"{missing[0][1]}, are no longer given: give them too, or delete "
                f"{redact(self.ledger.folder)} to start again without them."
            )
        is_late = new and held and new[0] < max(held)
        is_stale = is_other or is_late or gone or wanted != held
        return ([], given) if is_stale and not missing else (held, new)

    def bring_up_to_date(self, side: int, scheduler: Scheduler, progress: Progress) -> None:
        """A scene that proves to be damaged is left out, and the others go on."""
        done = 0
        while (plan := self.plan())[1]:
            (held, todo), taken = plan, list[Pass]()
            watch = self.kept() if held else None
            for each in todo:
                then = guarded(with_pass, watch, self.passes, each, self.asked)
                if isinstance(then, Failure):
                    self._leave_out(each, then)
                    break
                watch, taken = then, [*taken, each]
                unpacked = sum(p.extent.size for p, _ in watch.scenes if p.scene.reads_slowly)
                if each == todo[-1] or len(taken) == _MOST_SCENES or unpacked > _MOST_UNPACKED:
                    report = partial(_report, progress, done, len(taken), done + len(todo))
                    done += self._save(watch, held, taken, side, scheduler, report)
                    break

    def _leave_out(self, failed: Pass | None, failure: Failure) -> None:
        """A server that is away is no damage, and must not put its scene out of order."""
        if failure.traceback:
            raise RuntimeError(failure.traceback)
        if not (failed and failure.is_lasting):
            raise ArtexError(failure.text)
        self.passes.leave_out(failed, failure)

    def _save(
        self,
        watch: Watch,
        held: list[Pass],
        taken: list[Pass],
        side: int,
        scheduler: Scheduler,
        report: Callable[[int, int], None],
    ) -> int:
        """Make the next state, and say how many passes it took in."""
        scenes = [placed.scene for placed, _ in watch.scenes]
        days = [day_number(scene.day) for scene in scenes if scene.day]
        last_day = max(days + ([self.record["watch"]["last_day"]] if held else []))
        kept: KeptWatch = {
            "passes": [*held, *taken],
            "last_day": last_day,
            "tracks": [
                (iso(seen.time), seen.orbit.number, seen.orbit.direction, bands)
                for seen, bands in watch.tracks
                if seen.time
            ],
            "area": watch.area,
            "extent": watch.extent,
        }
        facts: Record = {"recipe": self._recipe(last_day), "watch": kept}
        # It has the georeferencing of the watch's own grid, from which its windows count.
        grid = Grid(watch.cells.shape, watch.grid.georef, scenes[-1].source)
        planes = tuple(map(str, range(plane_count(len(watch.tracks)))))
        output = Output("state", planes, np.dtype(np.float32), np.nan, is_working=True)
        target = Target(self.ledger.place(f"{self._number + 1}.tif"), "watch")
        sink = Sink(target, fingerprint(facts), grid, grid.window, (output,), facts)
        tiles = Tiles("changes", watch.state, list(grid.window.tiles(side // CELL)), sink)
        file = File("state", grid.source, target, dates=[tiles])
        write_files([file], 1, scheduler, report)
        if isinstance(failure := file.result, Failure):
            pairs = zip(taken, scenes, strict=True)
            self._leave_out(next((p for p, s in pairs if s.source in failure.text), None), failure)
            return 0
        if held and (late := [each for each in taken if each.day < max(held).day]):
            log.warning(
                "%d scenes, such as %s, count only where no later one was seen, since the scenes "
                "that were read before are not all there.",
                *(len(late), late[0].name),
            )
        with suppress(PermissionError):  # a bucket may refuse deletes
            self.ledger.keep_only(())  # it does not know of the new state yet
        self.ledger.refresh()
        return len(taken)

    def kept(self) -> Watch:
        kept, planes = self.record["watch"], open_bands(self.ledger.place(f"{self._number}.tif"))
        tracks = tuple(
            Track(Overpass(parse_time(time), RelativeOrbit(number, direction)), bands)
            for time, number, direction, bands in kept["tracks"]
        )
        area, extent = Window(*kept["area"]), Window(*kept["extent"])
        grid = Grid(extent.shape, planes[0].georef, "the earlier scenes")
        watch = Watch(self.asked, grid, area, extent, tracks, tuple(planes))
        return replace(watch, kept_cells=watch.cells)


def _report(progress: Progress, before: int, count: int, whole: int, done: int, total: int) -> None:
    progress("Reading scenes", before + count * done // max(total, 1), whole)
