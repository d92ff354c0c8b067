"""`--baseline` in a job: each scene that is to be mapped gets the usual state of its ground."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import partial

from artex_scale.compute.scheduler import Scheduler
from artex_scale.core.errors import Failure, guarded
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.locations import absolute, is_remote
from artex_scale.jobs.lessons import shown_folder, state_folders, usual_folder
from artex_scale.jobs.opener import Opened
from artex_scale.jobs.states import States, kept_bands, sighting_of
from artex_scale.read import Headers, SceneOptions, Source, read_headers, scene_name, source_paths
from artex_scale.read.find import find_scenes
from artex_scale.read.multidate.baseline import (
    Baseline,
    against_baseline,
    bands_only,
    no_baseline,
    with_usual,
)
from artex_scale.read.sources import absolute_source, is_location
from artex_scale.scene import Scene
from artex_scale.scene.expectation import Expectation
from artex_scale.scene.fill import MARGIN
from artex_scale.write.ledger import Ledger

_GONE = "the scenes before it are gone"


@dataclass(frozen=True)
class EarlierScenes:
    """The scenes that `--baseline` names, less those that are withdrawn."""

    sources: Sequence[Source]
    #: The option's paths as seen from the output, or None if it names scenes that are mapped too.
    #: Such a baseline is the archive itself, and stays the same as its scenes come and go.
    spelling: object
    #: How a scene of it is read, for a model that `expects` this of one date.
    reading: SceneOptions
    expects: Expectation | None
    #: Names and marks.
    withdrawn: frozenset[str]
    #: Then nothing is written, and a scene's usual state is blank.
    dry_run: bool

    @classmethod
    def of(
        cls,
        reading: SceneOptions,
        expects: Expectation | None,
        mapped: Sequence[Source],
        withdrawn: frozenset[str],
        out: str,
        *,
        dry_run: bool,
    ) -> "EarlierScenes":
        may_be_empty = not mapped or Ledger.is_kept_in(out)
        found = list(map(absolute_source, find_scenes(reading.baseline, may_be_empty=may_be_empty)))
        spelling = [
            _seen_from(out, absolute(each)) if is_location(each) else getattr(each, "files", each)
            for each in reading.baseline
        ]
        sources = [source for source in found if scene_name(source) not in withdrawn]
        is_own = not (sources or mapped) or not {*map(_key, found)}.isdisjoint(map(_key, mapped))
        bare = replace(reading, layers=(), baseline=())
        return cls(sources, None if is_own else spelling, bare, expects, withdrawn, dry_run)

    @property
    def mark(self) -> str:
        return fingerprint(self.spelling)

    def _read(self, source: Source, expects: Expectation | None) -> Headers:
        return read_headers(source, self.reading, expects=expects)

    def in_turn(
        self,
        opened: Iterable[Opened],
        settled: Iterable[Source],
        ledger: Ledger | None,
        halo: int,
        scheduler: Scheduler,
    ) -> Iterator[list[Opened]]:
        """The files in groups, each of which must be made before the next is drawn.

        With a `ledger`, the state is kept in its folder. `settled` scenes were mapped earlier.
        """
        files = list(opened)
        todo, done = [each for each in files if each.scene], {*map(_key, settled)}
        yield [each for each in files if not each.scene]
        if ledger and self.expects:
            # The baseline's new scenes move the state on even when there is nothing to map.
            kinds = {self.expects: list[Opened]()} if self.expects.is_settled else {}
            if self.withdrawn and not kinds:
                held = filter(None, map(kept_bands, state_folders(ledger.folder)))
                kinds = {self.expects.for_bands(bands): [] for bands in held}
            for each in todo:
                if each.scene and each.scene.day:
                    kinds.setdefault(self.expects.for_bands(each.scene.bands), []).append(each)
            for expects, dated in kinds.items():
                states = self._states(expects, ledger, halo, scheduler)
                new = [source for source in self.sources if _key(source) not in done]
                scenes = [sighting_of(each.scene) for each in dated if each.scene]
                states.learn_of(new, [s for s in self.sources if _key(s) in done], scenes)
                for group in [range(len(dated))] if self.dry_run else states.in_turn(scenes):
                    yield [self._from_states(dated[place], states, ledger) for place in group]
            todo = [each for each in todo if each.scene and not each.scene.day]
        baseline = Baseline.of(self.sources if todo else [], partial(self._read, expects=None))
        yield [self._from_scenes(each, baseline) for each in todo]

    def _states(
        self, expects: Expectation, ledger: Ledger, halo: int, scheduler: Scheduler
    ) -> States:
        kind = fingerprint(self.spelling, expects.bands, expects.backscatter)[:8]
        read = partial(self._read, expects=bands_only(expects))
        folder = f"{usual_folder(ledger.folder)}/{kind}"
        return States(folder, read, halo + MARGIN, self.withdrawn, scheduler)

    def _from_states(self, opened: Opened, states: States, ledger: Ledger) -> Opened:
        assert opened.scene
        held, facts = opened.held, opened.facts
        if not (found := states.added_to(opened.scene, is_made=not self.dry_run)):
            is_first = any(_key(each) == _key(opened.destination.source) for each in self.sources)
            refusal = Failure.of(no_baseline(opened.scene.source, is_first=is_first))
            if not _began_with_withdrawn(opened):
                return self._without(opened, refusal)
            if not self.dry_run:
                ledger.void(opened.name)
            return replace(opened, scene=None, result=refusal)
        scene, since, lingering = found
        # A later state may have come to take its flood for usual.
        is_replaced = held.get("made_of") not in (None, facts["made_of"])
        if not since and held and not is_replaced:
            return opened.kept(_GONE)
        if lingering:
            why = f"its usual state still holds {lingering}, which is withdrawn"
            is_whole = held and opened.target.finished(held["fingerprint"], held)
            if is_whole and held.get("recipe") == facts["recipe"] and not is_replaced:
                return opened.kept(why)
            # It stays out of date, so that it is made again once the state is.
            mark = fingerprint(facts["fingerprint"], lingering)
            warnings = [*facts["warnings"], f"It may be wrong, since {why}."]
            opened = replace(opened, facts=facts | {"fingerprint": mark, "warnings": warnings})
        if not self.dry_run:
            ledger.restore(opened.name)
        return self._checked(opened, scene, since, ledger)

    def _from_scenes(self, opened: Opened, baseline: Baseline) -> Opened:
        assert opened.scene
        own, source = read_headers(opened.scene), opened.destination.source
        found = guarded(against_baseline, source, own, baseline, self.expects, self._read)
        blank = replace(opened.scene, dates=tuple(with_usual(d, ()) for d in opened.scene.dates))
        scene = guarded(lambda headers: blank if self.dry_run else headers.open(), found)
        if isinstance(scene, Failure):
            return self._without(opened, scene)
        assert isinstance(found, Headers)
        return self._checked(opened, scene, found.since, None)

    def _without(self, opened: Opened, failure: Failure) -> Opened:
        if failure.kind == "outside" and opened.held:
            return opened.kept(_GONE)
        return replace(opened, scene=None, result=failure)

    def _checked(
        self, opened: Opened, scene: Scene, since: date | None, ledger: Ledger | None
    ) -> Opened:
        """A finished map is not made again against less history, which could make a flood usual."""
        held, had_since = opened.held, opened.held.get("since")
        if held.get("format") == 2 and ledger:  # it did not say, but its first scene had no map
            oldest = min(m.get("day") or "9999-12-31" for m in ledger.maps("classify").values())
            had_since = str(date.fromisoformat(oldest) - timedelta(1))
        is_alike = held.get("baseline", fingerprint(None)) == self.mark
        is_shorter = since and had_since and str(since) > had_since
        is_shorter = is_shorter and not _began_with_withdrawn(opened)
        if is_alike and is_shorter and held.get("day") == str(scene.day):
            return opened.kept(_GONE)
        facts = opened.facts | {"baseline": self.mark}
        return replace(opened, scene=scene, facts=facts | {"since": str(since)} if since else facts)


def _began_with_withdrawn(opened: Opened) -> bool:
    """Whether the history of its finished map did, so that a shorter one is no loss."""
    return opened.held.get("since", "") in [each.day for each in opened.unlearned]


def _seen_from(out: str, location: str) -> str:
    """So that a project may move as a whole."""
    is_apart = is_remote(out) or is_remote(location)
    return location if is_apart else posixpath.relpath(location, shown_folder(out))


def _key(source: Source) -> object:
    return source_paths(source) or id(source)
