"""Which file each scene's outputs go to, so that none takes the place of another scene's."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from artex_scale.core.errors import ArtexError
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.locations import Location, absolute, file_name, is_remote, redact
from artex_scale.core.stage import SIDE_OUTPUTS
from artex_scale.read import Series, Source, Stack, scene_name, source_paths
from artex_scale.read.sources import absolute_source, is_location
from artex_scale.storage.publish import refuse_inputs
from artex_scale.storage.retries import with_retries
from artex_scale.write.record import Record
from artex_scale.write.target import Target, is_raster, read_record

_SAMPLES, _SAMPLE_BYTES = 8, 1024


def raster_target(output: Location, command: str) -> Target:
    """For a command that writes one raster, and never a folder of them."""
    target = Target(absolute(output), command)
    if not is_raster(target.location):
        raise ArtexError(f"{redact(output)} cannot hold a raster: end it in .tif or .zarr.")
    return target


def files_of(source: Source) -> tuple[str, ...]:
    opened_from = getattr(source, "encoding", {}).get("source")  # as xarray notes it
    return (opened_from,) if opened_from else source_paths(source)


def label_of(source: Source) -> str:
    """A scene's files as a summary shows them, or its name if it has none."""
    files = list(map(redact, files_of(source)))
    if isinstance(source, Series) and len(files) > 1:
        return f"{files[0]} and {len(files) - 1} more"
    return "+".join(files) or _as_file_name(scene_name(source))


def by_label(sources: Iterable[Source]) -> dict[str, Source]:
    """Sources by what `Outcome.source` calls them."""
    return {label_of(source): source for source in sources}


def is_on_file(source: Source) -> bool:
    return is_location(source) or isinstance(source, Stack)


def without_repeats(sources: Iterable[Source]) -> list[Source]:
    """A scene that is named twice, as by a folder and a pattern, is mapped once."""
    unique: dict[object, Source] = {}
    for source in sources:
        key = tuple(map(absolute, files_of(source))) if is_on_file(source) else id(source)
        unique.setdefault(key, source)
    return list(unique.values())


@dataclass(frozen=True)
class Destination:
    """A scene, by absolute paths, and the places open to its outputs.

    In a folder it takes `name`, unless another scene's output has that. It then takes the next free
    one of `other_names`, and it keeps any of them that it took in an earlier run.
    """

    source: Source
    name: str
    #: The file that the user named, or else the one in the folder under `name`.
    target: Target
    #: None if the user named the file.
    other_names: tuple[str, ...] | None = None
    #: The outputs that were last found to be of the scene at this path.
    known_as: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        """Arrays of one name are told apart by their outputs' names."""
        return label_of(self.source) if files_of(self.source) else self.name

    @property
    def locations(self) -> list[str]:
        return [self.target.location, *files_of(self.source)]

    def marks(self) -> list[str]:
        """What a record says of the scene: a digest of its path, then one of its content."""
        return [self._path_mark(), *self._sample_mark()]

    def choose(
        self, made_of: Mapping[str, str], ending: str, day: str | None
    ) -> tuple[str, Target, Record]:
        """The name, target and any record of its output, or with an `ending`, of one date's.

        With a `day`, the map of another day is another scene's, even if it came from the same path.
        """
        if self.other_names is None:
            return self.name, self.target, read_record(self.target.location)
        folder, suffix = self.target.location.rpartition("/")[0], Path(self.target.location).suffix
        free, dated = [], [f"{self.name}_{day}"] * bool(day)
        for name in (f"{name}{ending}" for name in (self.name, *dated, *self.other_names)):
            target = replace(self.target, location=f"{folder}/{name}{suffix}")
            record = read_record(target.location)
            shares_scenes = not made_of.items().isdisjoint(record.get("made_of", {}).items())
            is_own = shares_scenes or self._is_own(record, name, ending)
            if is_own and day in (None, record.get("day")):
                return name, target, record
            if not record:
                free.append((name, target, record))
        if not free:
            raise ArtexError(f"Other scenes have every name for {self.label} in {redact(folder)}.")
        return free[0]

    def _is_own(self, record: Record, name: str, ending: str) -> bool:
        """Whether a record is of this scene, by its path or else by its content."""
        if (marks := record.get("scene")) is None or name in self.known_as:
            return bool(record) and name in (self.name + ending, *self.known_as)
        if isinstance(self.source, Series):  # 0.2.0 knew it by the first of its paths then
            paths = (self._path_mark(), *(fingerprint(path)[:16] for path in self.source.paths))
            return any(path in marks for path in paths)
        return self._path_mark() in marks or any(mark in marks for mark in self._sample_mark())

    def _path_mark(self) -> str:
        if isinstance(self.source, Series):  # which is the same as its scenes come and go
            return fingerprint(self.source.folder)[:16]
        return fingerprint(files_of(self.source) if is_on_file(self.source) else ())[:16]

    def _sample_mark(self) -> Iterator[str]:
        """A few samples tell one scene from another, which is all that is asked."""
        files = files_of(self.source)
        if is_on_file(self.source) and not is_remote(files[0]):
            with suppress(OSError), Path(files[0]).open("rb", buffering=0) as file:
                size, samples = file.seek(0, 2), []
                for number in range(_SAMPLES):
                    file.seek(size * number // _SAMPLES)
                    samples.append(file.read(_SAMPLE_BYTES))
                yield fingerprint(size, samples, file_name(files[0]))[:16]


def destinations_for(
    sources: Sequence[Source], out: Location, like: Target, suffix: str
) -> list[Destination]:
    """For each source in order, where it goes under `out`. `like` says what is written there."""
    place = absolute(out)
    sources = list(map(absolute_source, sources))
    if is_raster(place):
        if len(sources) != 1:
            raise ArtexError(
                f"{redact(out)} can hold one scene, but there are {len(sources)}: name a folder."
            )
        return [Destination(sources[0], scene_name(sources[0]), replace(like, location=place))]
    if not is_remote(place) and Path(place).is_file():
        raise ArtexError(f"{out} is a file, not a folder: name a folder, x.tif or x.zarr.")
    names = distinct_names(sources)
    others = [[n for n in _names(s) if n != name] for s, name in zip(sources, names, strict=True)]
    taken = {name.casefold() for name in names}
    wanted = Counter(name.casefold() for each in others for name in each)

    def open_to(source: Source, spare: list[str]) -> tuple[str, ...]:
        # Of namesakes, one may have had the plain name first. It is last, so no other takes it.
        plain = _as_file_name(scene_name(source))
        own = [name for name in spare if wanted[name.casefold()] == 1 and name != plain]
        return tuple(n for n in [*own, *{plain} & set(spare)] if n.casefold() not in taken)

    return [
        Destination(
            source, name, replace(like, location=f"{place}/{name}{suffix}"), open_to(source, spare)
        )
        for source, name, spare in zip(sources, names, others, strict=True)
    ]


def check_destinations(destinations: Sequence[Destination], protected: Iterable[object]) -> None:
    """Raise before any work if nothing can be written, or an output would replace an input."""
    inputs = [*protected, *(file for each in destinations for file in files_of(each.source))]
    refuse_inputs(inputs, (place for each in destinations for place in each.target.places))
    if not destinations:
        return
    first = destinations[0].target
    with_retries(partial(first.storage.require_writable, first.location), [first.location])
    if destinations[0].other_names is None:
        with_retries(first.require_replaceable, [first.location])


def _names(source: Source) -> list[str]:
    """The scene's own name, then with its folder's, with two folders', and with a digest."""
    name = scene_name(source)
    if isinstance(source, Series) and source.paths:
        return [_as_file_name(name), _as_file_name(f"{name}_{_digest(source.sources[0], 0)}")]
    if not is_on_file(source):
        return [_as_file_name(name)]
    prefixes = (_folders(source, 1), _folders(source, 2), _digest(source, 0))
    return list(dict.fromkeys(map(_as_file_name, [name, *(f"{p}_{name}" for p in prefixes)])))


def distinct_names(sources: Sequence[Source]) -> list[str]:
    """Scenes of one name take as many of their folders' names as tell them apart."""
    names = [_as_file_name(scene_name(source)) for source in sources]
    namesakes: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        namesakes.setdefault(name.casefold(), []).append(index)  # some file systems ignore case
    for indexes in namesakes.values():
        if len(indexes) > 1:
            prefixes = _prefixes([sources[index] for index in indexes])
            for index, prefix in zip(indexes, prefixes, strict=True):
                names[index] = _as_file_name(f"{prefix}_{names[index]}")
    taken: set[str] = set()
    for index, source in enumerate(sources):
        if names[index].casefold() in taken:
            names[index] += f"_{_digest(source, index)}"
        taken.add(names[index].casefold())
    return names


def _prefixes(sources: list[Source]) -> list[str]:
    for depth in range(1, max(_path(source).count("/") for source in sources) + 1):
        prefixes = [_folders(source, depth) for source in sources]
        if len({prefix.casefold() for prefix in prefixes}) == len(sources):
            return prefixes
    return [_digest(source, index) for index, source in enumerate(sources)]


def _path(source: Source) -> str:
    return redact(absolute(next(iter(files_of(source)), "")))


def _folders(source: Source, depth: int) -> str:
    return "_".join(filter(None, _path(source).split("/")[:-1][-depth:]))


def _digest(source: Source, position: int) -> str:
    return fingerprint([absolute(file) for file in files_of(source)] or position)[:6]


def _as_file_name(name: str) -> str:
    """A catalogue's id may hold slashes, and `x.novelty` must not take the place of x's novelty."""
    name = name.translate(dict.fromkeys(map(ord, "/\\:*?\0"), "_"))
    stem, dot, last = name.rpartition(".")
    return f"{stem}_{last}" if dot and last.lower() in SIDE_OUTPUTS else name
