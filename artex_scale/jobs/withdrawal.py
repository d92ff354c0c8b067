"""`--withdraw`: which scene a name means, and taking its maps out of a folder for good."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import redact
from artex_scale.jobs.lessons import Lesson, is_among, learned_for, names_of
from artex_scale.jobs.summary import Outcome
from artex_scale.read import scene_name
from artex_scale.write.ledger import Ledger, mark_withdrawn
from artex_scale.write.record import Record, content_of, sighting_mark


def scene_called(
    asked: str, held: Collection[tuple[str, Sequence[str]]], others: Iterable[str], folder: str
) -> str:
    """The name of the one scene that the user means by a name or a path.

    Each of `held` is a digest of a scene and its names. `others` are known by name alone.
    """
    known = {*others, *(name for _, names in held for name in names)}
    name = asked if asked in known else scene_name(asked)
    if name not in known:
        raise ArtexError(
            f"There is no scene {name} to withdraw, among those given or in "
            f"{redact(folder)}: name it as the summary does."
        )
    called = {content: {*names} for content, names in held if name in names}
    if len(called) > 1:
        uses = Counter(each for names in called.values() for each in names)
        example = max((each for each in uses if uses[each] == 1), default=None)
        remedy = f"name one, as in {example}" if example else "rename one, and withdraw that"
        raise ArtexError(f"Several scenes were called {name}: {remedy}.")
    return name


def withdraw_maps(
    scenes: Ledger, asked: Sequence[str], others: Collection[str], *, dry_run: bool
) -> dict[str, list[Lesson]]:
    """Remove the maps of these scenes, and keep them from being made again.

    Gives the new names, each with what the usual state has learned from that scene.
    """
    maps, learned = scenes.maps("classify"), learned_for(scenes.folder)
    names = {each: [each, *_names_of_scene(record)] for each, record in maps.items()}
    marks = {each: sighting_mark(content_of(r), r.get("day")) for each, r in maps.items()}
    held = [(content_of(maps[each]), names[each]) for each in maps]
    # The first scene of a baseline has no map. A replaced file is one scene.
    mapped = {name for own in names.values() for name in own}
    unmapped = {each.names[-1]: each for each in learned if each.names[-1] not in mapped}
    held += [(each.content, each.names) for each in unmapped.values()]
    known = scenes.withdrawn.union(others, *(each.get("made_of", ()) for each in maps.values()))

    news = {}
    for name in [scene_called(name, held, known, scenes.folder) for name in asked]:
        own = {marks[each] for each in maps if name in names[each]}
        if not own and name in scenes.withdrawn:
            continue
        news[name] = [each for each in learned if is_among(each, {name, *own})]
        if not dry_run:
            own |= {each.sighting for each in news[name]}
            mark_withdrawn(scenes.folder, name, own, news[name])
            for each in maps:
                if marks[each] in own:  # as is that of a copy under another name
                    scenes.remove(f"{each}.tif")
    return news


def _names_of_scene(record: Record) -> list[str]:
    scenes = list(record.get("made_of", ()))
    return names_of(scenes[0], record.get("day")) if len(scenes) == 1 else []


def withdrawal_rows(
    names: Iterable[str], lingering: Collection[str] = (), *, dry_run: bool
) -> tuple[Outcome, ...]:
    """`lingering` are those that the usual state could not be rid of."""
    warning = (
        "The usual state still holds it, since other scenes of that state are gone: give those "
        "again, or delete the hidden .usual to start from the scenes that are there."
    )
    return tuple(
        Outcome(
            name,
            "",
            "pending" if dry_run else "withdrawn",
            warnings=[warning] * (name in lingering),
        )
        for name in names
    )
