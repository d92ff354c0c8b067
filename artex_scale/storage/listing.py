"""What a folder or a pattern stands for, on a disk or in a bucket."""

import glob
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from artex_scale.core.locations import file_name, is_http, is_remote, join
from artex_scale.storage.files import filesystem, os_errors
from artex_scale.storage.side_files import split_layer

#: Whether a file or a folder is one of those looked for, by its name and the names that it holds.
IsWanted = Callable[[str, Collection[str]], bool]


def is_pattern(location: str) -> bool:
    """Brackets in a name that exists make none, and nor does the query of a URL."""
    is_magic = glob.has_magic(location) and not is_http(location)
    return is_magic and not Path(split_layer(location)[0]).exists()


def expand(location: str, is_wanted: IsWanted, *, deep: bool = False) -> list[str] | None:
    """What is wanted in a folder or under a pattern, in order, or None for any other location.

    `deep`, or `folder/**`, looks in the folders too, though not in one that is wanted whole.
    A pattern that does not end in `*` says by itself what is wanted.
    """
    name = file_name(location)
    if not is_pattern(location):
        held = None if is_wanted(name, ()) else contents(location)
        if held is None or is_wanted(name, held):
            return None
        return list(_among(location, held, is_wanted, deep))
    folder = location.rstrip("/").removesuffix(name)[:-1] or "."
    if name in ("*", "**") and not is_pattern(folder):
        return list(_among(folder, contents(folder) or {}, is_wanted, name == "**"))
    return [
        match
        for match in sorted(_glob(location))
        if not name.endswith("*")
        or is_wanted(file_name(match), ())
        or is_wanted(file_name(match), contents(match) or ())
    ]


def contents(location: str) -> dict[str, bool] | None:
    """The names in a folder and whether each is a folder, or None if `location` is not one."""
    if not is_remote(location):
        folder = Path(location)
        return {p.name: p.is_dir() for p in folder.iterdir()} if folder.is_dir() else None
    if is_http(location):
        return None
    files, path = filesystem(location)
    with os_errors(location):
        entries = [entry for entry in files.ls(path, detail=True) if entry["name"] != path]
    return {file_name(e["name"]): e["type"] == "directory" for e in entries} or None


def _among(folder: str, held: dict[str, bool], is_wanted: IsWanted, deep: bool) -> Iterator[str]:
    for name, is_folder in sorted(held.items()):
        location = join(folder, name)
        if name.startswith("."):
            continue
        if is_wanted(name, ()) or (
            is_folder and is_wanted(name, inner := contents(location) or {})
        ):
            yield location
        elif is_folder and deep:
            yield from _among(location, inner, is_wanted, deep)


def _glob(pattern: str) -> list[str]:
    if is_remote(pattern):
        (files, path), bucket = filesystem(pattern), "/".join(pattern.split("/")[:3])
        with os_errors(pattern):
            return [join(bucket, match.partition("/")[2]) for match in files.glob(path)]
    root = next(parent for parent in Path(pattern).parents if parent.is_dir())
    rest = str(Path(pattern).relative_to(root))
    return [str(root / match) for match in glob.glob(rest, root_dir=root, recursive=True)]  # noqa: PTH207
