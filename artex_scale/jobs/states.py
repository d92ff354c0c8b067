"""The usual state of the ground, kept with an output so that old scenes may be deleted.

Each scene of the baseline leaves a file: the state of its track after that pass, on its own grid.
It is made from the scene and from the latest earlier states of the same ground, and a map reads
those same states. Only the last few of each frame are kept. Each lists the scenes that it has
learned from, so that it is made again without one that is withdrawn, unless that would lose others.
"""

import logging
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from functools import cache, partial
from itertools import count, islice

import numpy as np
from numpy.typing import NDArray

from artex_scale.compute.arrays import chunked_arrays
from artex_scale.compute.files import File, Tiles, write_files
from artex_scale.compute.scheduler import Scheduler
from artex_scale.compute.tiles import Mapped
from artex_scale.core.errors import ArtexError, Failure
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.stage import Output, Planes
from artex_scale.core.window import Window, round_up
from artex_scale.geo.georef import Unreferenced
from artex_scale.geo.resample import extent_on
from artex_scale.jobs.lessons import Lesson, is_among, lessons_in
from artex_scale.read import Headers, Source, scene_name
from artex_scale.read.formats.rasters import Raster, open_bands
from artex_scale.read.multidate.baseline import Sighting, are_near, unless_damaged, with_usual
from artex_scale.read.multidate.composite import Placed, spilled
from artex_scale.read.multidate.usual import History, KeptState, StatePlanes
from artex_scale.scene import Acquisition, Channel, Scene
from artex_scale.scene.times import Overpass, RelativeOrbit, iso, parse_time
from artex_scale.storage.contents import content_mark
from artex_scale.storage.spill import Spill
from artex_scale.write.ledger import Ledger
from artex_scale.write.record import Record, content_of
from artex_scale.write.sink import Sink
from artex_scale.write.target import Target

log = logging.getLogger(__name__)

#: The days of each frame whose states are kept, so that a late or mended scene finds its own.
KEPT_DAYS = 3

#: Scenes are of one frame if their middles and sizes differ by less than this share of their size.
_SLACK = 0.1
_MOST_LOOKED_AT = 64
#: The later days that it takes for a bad pass to be outlasted.
_LINGERS = 6
_SIDE = 2048
#: Enough for a full scene of two bands on a map grid, with its corners.
_MOST_SPILLED = 6 << 30


@dataclass(eq=False)
class _State:
    """The state after one scene, which is in its file or else can be made from `headers`."""

    name: str
    seen: Sighting
    #: Of the scene's own area, which its file may pass.
    circle: Sequence[float]
    made_of: dict[str, str]
    #: Its own scene is the last. The others are listed once it is made.
    lessons: Sequence[Lesson]
    #: The first day of its history, and the number of passes in that.
    since: date = date.max
    passes: int = 0
    planes: Sequence[Raster] = ()
    headers: Headers | None = field(default=None, repr=False)
    number: int = 0

    @property
    def day(self) -> date:
        assert self.seen.day
        return self.seen.day

    def follows(self, other: "_State") -> bool:
        """Whether it is a later state of the same frame, and so holds all that the other knew."""
        is_alike = self.seen.overpass.shares_orbit(other.seen.overpass)
        return self.day > other.day and self.is_of_frame(other.circle) and is_alike

    def is_of_frame(self, circle: Sequence[float]) -> bool:
        apart = math.dist(self.circle[:3], circle[:3]) + abs(self.circle[3] - circle[3])
        return apart <= _SLACK * self.circle[3]

    def lingering(self, withdrawn: Collection[str]) -> list[str]:
        """The withdrawn scenes that may still show in it."""
        days = sorted({each.day or "" for each in self.lessons})[-_LINGERS:]
        return [e.name for e in self.lessons if (e.day or "") in days and is_among(e, withdrawn)]

    def replaces(self, other: "_State") -> bool:
        """Whether it is of the same scene, made again or from a file that has been replaced."""
        is_same_scene = self.day == other.day and self.made_of.keys() == other.made_of.keys()
        return self.name == other.name or (is_same_scene and self.made_of != other.made_of)

    def go_on_from(self, earlier: Sequence["_State"]) -> None:
        self.since = min([self.day, *(state.since for state in earlier)])
        self.passes = 1 + max((state.passes for state in earlier), default=0)


class States:
    """The states in a folder. `read` gives a scene's headers, and its state covers `halo` more."""

    def __init__(
        self,
        folder: str,
        read: Callable[[Source], Headers],
        halo: int,
        withdrawn: frozenset[str],
        scheduler: Scheduler,
    ) -> None:
        self._ledger, self._read, self._withdrawn = Ledger(folder), read, withdrawn
        self._halo, self._scheduler = halo, scheduler
        #: A scene is read for its state and then for its map, and is decoded and corrected once.
        self._spill = Spill(_MOST_SPILLED)
        #: Scenes without a date count as earlier than any with one.
        self._long_ago = (datetime(1900, 1, 1, tzinfo=UTC) + timedelta(n) for n in count())
        self._states = [self._stored(*each) for each in self._ledger.maps("baseline").items()]

    def _stored(self, name: str, record: Record) -> _State:
        planes, state = open_bands(self._ledger.place(f"{name}.tif")), record["state"]
        overpass = Overpass(parse_time(str(record["time"])), RelativeOrbit(*state["orbit"]))
        seen, since = Sighting(overpass, planes[0].grid), date.fromisoformat(record["since"])
        scenes = record["made_of"], lessons_in(state.get("lessons", ()))
        return _State(name, seen, state["circle"], *scenes, since, state["passes"], planes)

    def learn_of(
        self, new: Sequence[Source], mapped: Sequence[Source], scenes: Sequence[Sighting]
    ) -> None:
        """Take note of the baseline's scenes, and forget the withdrawn ones.

        Those that were `mapped` in earlier runs are read only if the history must be gone through
        again: for a withdrawal, or since one of the `scenes` that are now to be mapped comes before
        a kept state.
        """
        given = [state for source in new for state in self._given(source)]
        older = cache(lambda: [state for source in mapped for state in self._given(source)])
        names = {*map(scene_name, [*new, *mapped])}
        learned = {each for state in self._states for each in state.lessons}
        withdrawn = [each for each in learned if is_among(each, self._withdrawn)]
        kept_before = len(self._states)
        for lesson in sorted(withdrawn, key=lambda each: (each.day or "", each.content))[::-1]:
            self._forget(lesson, names, lambda: given + older())
        is_late = any(
            kept.seen.is_near(seen) and not kept.seen.precedes(seen) and kept.since != seen.day
            for kept in self._states
            for seen in scenes
            if kept.seen.overpass.shares_orbit(seen.overpass) and kept.day != seen.day
        )
        if is_late or len(self._states) < kept_before:
            given += older()
        else:  # a run that was killed may have left the states short
            known = {each.name for each in _preserved_in(self._states)}
            unknown = (source for source in mapped if scene_name(source) not in known)
            given += [state for source in unknown for state in self._given(source)]
        for state in sorted(given, key=lambda state: state.day):
            earlier = self._before(state.seen, own_track=True)
            if all(each.seen.precedes(state.seen) for each in earlier):  # or it would count twice
                state.go_on_from(earlier)
                self._admit(state)

    def _forget(
        self, lesson: Lesson, names: Collection[str], given: Callable[[], list[_State]]
    ) -> None:
        """Drop the states that hold it, if all else that they hold is given or in other states.

        The `names` of the scenes that are given may settle it without reading any.
        """
        holding = [state for state in self._states if lesson in state.lessons]
        others = [state for state in self._states if state not in holding]
        safe = _preserved_in(others)

        def at_stake(states: Iterable[_State]) -> set[Lesson]:
            learned = {each for state in states for each in state.lessons} - safe
            return {each for each in learned if not is_among(each, self._withdrawn)}

        needed = at_stake(holding)
        there = given() if needed and all(each.name in names for each in needed) else []
        if {(e.name, e.day) for e in needed} <= {(e.name, e.day) for s in there for e in s.lessons}:
            self._states = others
        else:  # an earlier state may still serve in place of the scene's own
            spare = [s for s in holding if s.lessons[-1] == lesson and not at_stake([s])]
            self._states = [state for state in self._states if state not in spare]

    def _given(self, source: Source) -> Iterator[_State]:
        if not (headers := unless_damaged(self._read, source)):
            return
        made_of = {scene_name(source): content_mark(f for fs in headers.files.values() for f in fs)}
        area = self._area(headers.area or headers.grid.window, headers.grid.shape)
        for number, overpass in enumerate(headers.dates):
            time = overpass.time or next(self._long_ago)
            seen = Sighting(replace(overpass, time=time), headers.grid[area])
            name = f"{seen.day}_{fingerprint(list(made_of.values()), number, area)[:12]}"
            day = str(seen.day) if overpass.time else None
            circle = tuple(round(each, 7) for each in seen.circle)
            own = Lesson(scene_name(source), day, content_of({"made_of": made_of}), circle)
            if not is_among(own, self._withdrawn):
                yield _State(
                    name, seen, seen.circle, made_of, [own], headers=headers, number=number
                )

    def _area(self, area: Window, shape: tuple[int, int]) -> Window:
        return area.with_halo(self._halo, shape)

    def _admit(self, given: _State) -> None:
        """A kept state stands, unless an earlier history has come."""
        for state in self._states:
            is_longer = given.since < state.since and given.passes > state.passes
            if state.name == given.name and not is_longer:
                return
        self._states.append(given)

    def _before(self, seen: Sighting, *, own_track: bool, made: bool = False) -> list[_State]:
        """The states that tell what was usual, the best first: the latest of each frame."""
        near = [
            state
            for state in self._states
            if (state.planes or not made)
            and state.seen is not seen
            and state.seen.overpass.shares_orbit(seen.overpass) == own_track
            and state.seen.is_near(seen)
        ]
        near.sort(key=lambda state: (-state.day.toordinal(), -state.passes, state.name))
        latest: list[_State] = []
        for state in islice((s for s in near if s.seen.precedes(seen)), _MOST_LOOKED_AT):
            if not any(later.follows(state) for later in latest) and seen.overlaps(state.seen):
                latest.append(state)
        # Where the earlier scenes are gone, a later state still remembers them.
        assert seen.day
        since = min([seen.day, *(state.since for state in latest)])
        later = (s for s in reversed(near) if s.planes and s.since < since and s not in latest)
        half = seen.grid.window.size / 2
        covering = (s for s in later if extent_on(seen.grid, s.seen.grid).size > half)
        return [*islice(covering, 1), *latest]

    def in_turn(self, scenes: Sequence[Sighting]) -> Iterator[list[int]]:
        """The positions of the `scenes`, in groups by date, each once its states are there.

        States are made as the days pass, and dropped when they have served.
        """
        needed = self._needed(scenes)
        days = sorted(
            {*(state.day for state in needed), *(seen.day or date.min for seen in scenes)}
        )
        waiting: list[int] = []
        for day in days:
            today = [place for place, seen in enumerate(scenes) if seen.day == day]
            self._make([state for state in needed if state.day == day], keeps=bool(today))
            waiting += today
            tiles = sum(scenes[place].grid.window.size / _SIDE**2 + 1 for place in waiting)
            if tiles > self._scheduler.threads or (waiting and day == days[-1]):
                yield waiting
                waiting = []
                self._spill.clear()
            if not waiting:
                self._drop(self._outdated([s for s in self._states if s.planes and s.day <= day]))
        self._drop(self._outdated([state for state in self._states if state.planes]))

    def _needed(self, scenes: Iterable[Sighting]) -> list[_State]:
        """The states to make: the latest of each frame, and all that those and the maps rest on."""
        outdated = set(self._outdated(self._states))
        wanted = [state for state in self._states if state not in outdated]
        wanted += (
            s for seen in scenes for own in (True, False) for s in self._before(seen, own_track=own)
        )
        needed: dict[_State, None] = {}
        while wanted:
            if not (state := wanted.pop()).planes and state not in needed:
                needed[state] = None
                wanted += self._before(state.seen, own_track=True)
        return sorted(needed, key=lambda state: state.name)

    def _outdated(self, states: Sequence[_State]) -> list[_State]:
        kept: list[_State] = []
        outdated: list[_State] = []
        for state in sorted(states, key=lambda state: state.day, reverse=True):
            later = {each.day for each in kept if each.follows(state)}
            (kept if len(later) < KEPT_DAYS else outdated).append(state)
        return outdated

    def _drop(self, states: Sequence[_State]) -> None:
        self._states = [state for state in self._states if state not in states]
        self._ledger.refresh()
        with suppress(PermissionError):  # a bucket may refuse deletes
            self._ledger.keep_only({f"{state.name}.tif" for state in self._states})

    def _make(self, states: Sequence[_State], *, keeps: bool) -> None:
        """A scene that proves to be damaged leaves no state, and the one before it serves."""
        planned = {
            state: unless_damaged(partial(self._file, keeps=keeps), state) for state in states
        }
        files = [file for file in planned.values() if file]
        write_files(files, len(files), self._scheduler)
        for state, file in planned.items():
            self._states = [each for each in self._states if each is not state]
            if file and isinstance(file.result, Failure):
                if not file.result.is_lasting:
                    raise ArtexError(file.result.text)
                log.warning("Left out of the baseline: %s", file.result.text)
            elif file and isinstance(file.result, dict):
                self._states = [each for each in self._states if not state.replaces(each)]
                self._states.append(self._stored(state.name, file.result))

    def _file(self, state: _State, *, keeps: bool) -> File:
        assert state.headers
        scene = self._spilled(state.headers.open().on(state.number), keeps=keeps)
        earlier = self._before(state.seen, own_track=True, made=True)
        state.go_on_from(earlier)
        area = _reaching(scene, self._area(scene.area, scene.shape), filter(state.follows, earlier))
        grid, bands = scene.grid, len(scene.bands)
        if area != area.intersection(grid.window):
            grid, area = grid[area], Window.whole(area.shape)
        kept = tuple(KeptState.on(grid, each.planes) for each in earlier)
        pixels = StatePlanes(History(kept, ((Placed.on(grid, scene),),)), bands)
        output = Output("state", (*scene.bands, "count"), np.dtype(np.uint16), 0, is_working=True)
        planes = tuple(
            Channel(name, pixels, i, units="grey") for i, name in enumerate(output.bands)
        )
        source = replace(scene, grid=grid, area=area, dates=(Acquisition(planes),), masks=())
        assert state.seen.overpass.time
        learned = {each for before in earlier for each in before.lessons}
        lessons = sorted((each for each in learned if are_near(each.circle, state.circle)), key=str)
        facts: Record = {
            "time": iso(state.seen.overpass.time),
            "made_of": state.made_of,
            "since": str(state.since),
            "state": {
                "orbit": (scene.orbit.number, scene.orbit.direction),
                "circle": list(state.circle),
                "passes": state.passes,
                "lessons": [*lessons, *state.lessons],
            },
        }
        target = Target(self._ledger.place(f"{state.name}.tif"), "baseline")
        mark = fingerprint(state.name, [(each.name, each.passes) for each in earlier], lessons)
        sink = Sink(target, mark, grid, area, (output,), facts)
        tiles = Tiles(
            "baseline", Mapped(source, _AsStored((output,))), list(area.tiles(_SIDE)), sink
        )
        return File(state.name, scene.source, target, dates=[tiles])

    def added_to(
        self, scene: Scene, *, is_made: bool
    ) -> tuple[Scene, date | None, str | None] | None:
        """A scene of one date with its usual state, if any is known or, unless `is_made`, will be.

        With it come the first day of that history, or None if a later state stands in for it, and
        the name of a withdrawn scene that may still show in it.
        """
        seen = sighting_of(scene)
        tracks = [self._before(seen, own_track=own, made=is_made) for own in (True, False)]
        if not (states := [state for track in tracks for state in track]):
            return None
        histories = (History(tuple(KeptState.on(scene.grid, s.planes) for s in t)) for t in tracks)
        dated = with_usual(self._spilled(scene, keeps=False).dates[0], histories if is_made else ())
        is_earlier = all(state.seen.precedes(seen) for state in states)
        since = min(state.since for state in states) if is_earlier else None
        lingering = (name for s in tracks[0] or states for name in s.lingering(self._withdrawn))
        return replace(scene, dates=(dated,)), since, min(lingering, default=None)

    def _spilled(self, scene: Scene, *, keeps: bool) -> Scene:
        """On a cluster, a tile's state and its map would seldom be made by one worker."""
        is_on_file = scene.paths and not chunked_arrays(scene) and self._scheduler.is_local
        return spilled(scene, self._spill, keeps=keeps) if is_on_file else scene


def _preserved_in(states: Iterable[_State]) -> set[Lesson]:
    """A state has only the edge of a neighbouring frame's scenes."""
    return {each for state in states for each in state.lessons if state.is_of_frame(each.circle)}


def kept_bands(folder: str) -> list[str]:
    """Those of the states in a folder."""
    ledger = Ledger(folder)
    some = islice(ledger.maps("baseline"), 1)
    return [plane.name for name in some for plane in open_bands(ledger.place(f"{name}.tif"))]


def sighting_of(scene: Scene) -> Sighting:
    is_placed = not isinstance(scene.georef, Unreferenced)
    return Sighting(
        Overpass(scene.time, scene.orbit), scene.grid[scene.area] if is_placed else scene.grid
    )


def _reaching(scene: Scene, area: Window, followed: Iterable[_State]) -> Window:
    """Frames shift from pass to pass. A state also covers those that it follows, within reason."""
    if isinstance(scene.georef, Unreferenced):
        return scene.grid.window
    most = area.grown(round_up(int(_SLACK * max(area.shape))))
    parts = [area.relative_to(most), *(extent_on(scene.grid[most], s.seen.grid) for s in followed)]
    tops, lefts, bottoms, rights = zip(*(part for part in parts if part.size), strict=True)
    # Its corner stays on the scene's own cells.
    top, left = (min(edges) // 64 * 64 for edges in (tops, lefts))
    return Window(
        most.top + top, most.left + left, most.top + max(bottoms), most.left + max(rights)
    )


@dataclass(frozen=True)
class _AsStored:
    """The stage that gives a state's planes as whole numbers."""

    outputs: tuple[Output, ...]
    halo: int = 0
    bytes_per_pixel: int = 32

    def __call__(self, block: Planes, keep: Window) -> dict[str, NDArray]:
        return {"state": block[:, *keep.slices].astype(np.uint16)}
