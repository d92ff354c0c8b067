"""Which scenes a usual state has learned from, so that one of them can be taken out again."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, Protocol

from artex_scale.read.multidate.baseline import Sighting, are_near
from artex_scale.storage.outputs import Storage
from artex_scale.write.ledger import Ledger
from artex_scale.write.record import sighting_mark


class Lesson(NamedTuple):
    """One date of a baseline's scene. `content` is as `content_of` has it for that scene's map."""

    name: str
    day: str | None
    content: str
    #: As `Sighting.circle`.
    circle: tuple[float, ...]

    @property
    def names(self) -> list[str]:
        return names_of(self.name, self.day)

    @property
    def sighting(self) -> str:
        return sighting_mark(self.content, self.day)

    def bears_on(self, seen: Sighting) -> bool:
        """Whether a map of that scene may be set against it."""
        is_earlier = not (self.day and seen.day) or self.day < str(seen.day)
        return is_earlier and are_near(self.circle, seen.circle)


class Withdrawable(Protocol):
    """One date of a scene."""

    @property
    def names(self) -> list[str]: ...

    @property
    def sighting(self) -> str: ...


def is_among(scene: Withdrawable, names_and_sightings: Collection[str]) -> bool:
    return any(each in names_and_sightings for each in (*scene.names, scene.sighting))


def names_of(scene: str, day: str | None) -> list[str]:
    """Those by which a scene may be withdrawn."""
    return [scene, f"{scene}_{day}"] if day else [scene]


def lessons_in(rows: Iterable[Sequence]) -> list[Lesson]:
    """From their JSON."""
    return [Lesson(name, day, content, tuple(circle)) for name, day, content, circle in rows]


def shown_folder(folder: str) -> str:
    """The output that a folder of scenes' maps belongs to, which it is itself without `--by`."""
    return folder.removesuffix("/.scenes")


def usual_folder(scenes: str) -> str:
    """It has a folder of states for each kind of baseline."""
    return f"{shown_folder(scenes)}/.usual"


def state_folders(scenes: str) -> list[str]:
    folder = usual_folder(scenes)
    return [f"{folder}/{kind}" for kind in sorted(Storage(folder).names(folder))]


def learned_for(scenes: str) -> list[Lesson]:
    """What the usual states of a folder of scenes' maps hold, the earliest state's first."""
    kinds = map(Ledger, state_folders(scenes))
    states = (record["state"] for kind in kinds for record in kind.maps("baseline").values())
    return [*dict.fromkeys(each for s in states for each in lessons_in(s.get("lessons", ())))]
