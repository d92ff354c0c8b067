"""`--baseline` in a job: each scene that is to be mapped gets the usual state of its ground."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import partial

from artex_scale.compute.scheduler import Scheduler
from artex_scale.core.errors import Failure, guarded
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.locations import absolute
from artex_scale.jobs.opener import Opened
from artex_scale.jobs.states import States, sighting_of
from artex_scale.read import Headers, SceneOptions, Source, read_headers, scene_name, source_paths
from artex_scale.read.find import find_scenes
from artex_scale.read.multidate.baseline import (
    Baseline,
    against_baseline,
    bands_only,
    no_baseline,
)
from artex_scale.read.sources import absolute_source, is_location
from artex_scale.scene import Scene
from artex_scale.scene.expectation import CBand, Expectation
from artex_scale.scene.fill import MARGIN
from artex_scale.write.ledger import Ledger


@dataclass(frozen=True)
class EarlierScenes:
    """The scenes that `--baseline` names, less those that are withdrawn."""

    sources: Sequence[Source]
    #: The option as it was given, or None if it names scenes that are mapped too. Such a baseline
    #: is the archive itself, and stays the same as its scenes come and go.
    spelling: object
    #: How a scene of it is read, for a model that `expects` this of one date.
    reading: SceneOptions
    expects: Expectation | None

    @classmethod
    def of(
        cls,
        reading: SceneOptions,
        expects: Expectation | None,
        mapped: Sequence[Source],
        withdrawn: frozenset[str],
    ) -> "EarlierScenes":
        found = list(map(absolute_source, find_scenes(reading.baseline, may_be_empty=not mapped)))
        spelling = [
            absolute(each) if is_location(each) else getattr(each, "files", each)
            for each in reading.baseline
        ]
        is_own = not {*map(_key, found)}.isdisjoint(map(_key, mapped))
        sources = [source for source in found if scene_name(source) not in withdrawn]
        bare = replace(reading, layers=(), baseline=())
        return cls(sources, None if is_own else spelling, bare, expects)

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
        kinds: dict[Expectation | None, list[Opened]] = {}
        for each in todo:  # the water model takes scenes of any polarisations
            assert each.scene
            kinds.setdefault(self.expects and self.expects.for_bands(each.scene.bands), []).append(
                each
            )
        if not kinds and not isinstance(self.expects, CBand):
            kinds[self.expects] = []  # the baseline's own new scenes still move the state on
        for expects, alike in kinds.items():
            yield from self._alike_in_turn(alike, expects, done, ledger, halo, scheduler)

    def _alike_in_turn(
        self,
        todo: list[Opened],
        expects: Expectation | None,
        done: set[object],
        ledger: Ledger | None,
        halo: int,
        scheduler: Scheduler,
    ) -> Iterator[list[Opened]]:
        scenes = [sighting_of(each.scene) for each in todo if each.scene]
        if ledger and expects:
            kind = fingerprint(self.spelling, expects.bands, expects.backscatter)[:8]
            read = partial(self._read, expects=bands_only(expects))
            states = States(ledger.place(f".usual/{kind}"), read, halo + MARGIN, scheduler)
            states.withdraw(ledger.withdrawn)
            new, old = (
                [s for s in self.sources if (_key(s) in done) == was] for was in (False, True)
            )
            if states.learn_of(new, old, scenes):
                for group in states.in_turn(scenes):
                    yield [self._from_states(todo[place], states, ledger) for place in group]
                return
        baseline = Baseline.of(self.sources if todo else [], partial(self._read, expects=None))
        yield [self._from_scenes(each, baseline) for each in todo]

    def _from_states(self, opened: Opened, states: States, ledger: Ledger) -> Opened:
        assert opened.scene
        if found := states.added_to(opened.scene):
            return self._checked(opened, *found, ledger)
        is_first = any(_key(each) == _key(opened.destination.source) for each in self.sources)
        return self._without(
            opened, Failure.of(no_baseline(opened.scene.source, is_first=is_first))
        )

    def _from_scenes(self, opened: Opened, baseline: Baseline) -> Opened:
        assert opened.scene
        own, source = read_headers(opened.scene), opened.destination.source
        found = guarded(against_baseline, source, own, baseline, self.expects, self._read)
        scene = guarded(lambda headers: headers.open(), found)
        if isinstance(scene, Failure):
            return self._without(opened, scene)
        assert isinstance(found, Headers)
        return self._checked(opened, scene, found.since, None)

    def _without(self, opened: Opened, failure: Failure) -> Opened:
        if failure.kind == "outside" and opened.held:
            return opened.kept("the scenes before it are gone")
        return replace(opened, scene=None, result=failure)

    def _checked(
        self, opened: Opened, scene: Scene, since: date | None, ledger: Ledger | None
    ) -> Opened:
        """A finished map is not made again against less history, which could make a flood usual."""
        earlier = opened.held.get("since")
        if opened.held and not earlier and ledger:  # release 0.2.0 did not say
            oldest = min(
                each.get("day") or "9999-12-31" for each in ledger.maps("classify").values()
            )
            earlier = str(date.fromisoformat(oldest) - timedelta(1))
        is_own = self.spelling is None and opened.held.get("day") == str(scene.day)
        if is_own and earlier and since and str(since) > earlier:
            return opened.kept("the scenes before it are gone")
        facts = opened.facts | {"since": str(since)} if since else opened.facts
        return replace(opened, scene=scene, facts=facts)


def _key(source: Source) -> object:
    return source_paths(source) or id(source)
