"""`--withdraw`: which scene a name means, and taking its maps out of a folder for good."""

from collections.abc import Collection, Iterable, Sequence

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import redact
from artex_scale.jobs.summary import Outcome
from artex_scale.read import scene_name
from artex_scale.write.ledger import Ledger, mark_withdrawn
from artex_scale.write.record import Record, sighting_mark


def scene_called(
    asked: str, held: Collection[tuple[str, Sequence[str]]], others: Iterable[str], folder: str
) -> str:
    """The name of the one scene that the user means by a name or a path.

    Each of `held` is a digest of a scene and its names, of which the last tells it from its
    namesakes. `others` are scenes of which only the name is known.
    """
    known = {*others, *(name for _, names in held for name in names)}
    name = asked if asked in known else scene_name(asked)
    if name not in known:
        raise ArtexError(
            f"There is no scene {name} to withdraw, among those given or in "
            f"{redact(folder)}: name it as the summary does."
        )
    called = {content: names[-1] for content, names in held if name in names}
    if len(called) > 1:
        example = max(called.values())
        raise ArtexError(f"Several scenes were called {name}: name one, as in {example}.")
    return name


def withdraw_maps(
    scenes: Ledger, asked: Sequence[str], others: Collection[str], *, dry_run: bool
) -> list[str]:
    """Remove the maps of these scenes, and keep them from being made again. Gives the new names."""
    maps = scenes.maps("classify")
    names = {each: [each, *_names_of_scene(record)] for each, record in maps.items()}
    marks = {each: sighting_mark(record, record.get("day")) for each, record in maps.items()}
    held = [(str(maps[each].get("made_of")), names[each]) for each in maps]
    known = scenes.withdrawn.union(others, *(each.get("made_of", ()) for each in maps.values()))
    meant = [scene_called(name, held, known, scenes.folder) for name in asked]
    found = {name: {marks[each] for each in maps if name in names[each]} for name in meant}
    news = [name for name, own in found.items() if own or name not in scenes.withdrawn]
    for name in [] if dry_run else news:
        mark_withdrawn(scenes.folder, name, found[name])
        for each in maps:
            if marks[each] in found[name]:  # as is that of a copy under another name
                scenes.remove(f"{each}.tif")
    return news


def _names_of_scene(record: Record) -> list[str]:
    scenes = list(record.get("made_of", ()))
    return [*scenes, f"{scenes[0]}_{record.get('day')}"] if len(scenes) == 1 else []


def withdrawal_rows(names: Iterable[str], *, dry_run: bool) -> tuple[Outcome, ...]:
    return tuple(Outcome(name, "", "pending" if dry_run else "withdrawn") for name in names)
