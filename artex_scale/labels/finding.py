"""The label files that a folder or a pattern stands for, and the scenes they are named after."""

import os
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple, cast

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import plain, redact
from artex_scale.labels.base import LabelSource, LabelSources
from artex_scale.read.sources import is_location, is_vector_file, stem
from artex_scale.storage.listing import expand
from artex_scale.storage.side_files import split_layer, with_side_files

Words = tuple[str, ...]

_RASTER = re.compile(r".*\.(tiff?|png|bmp|gif|jpe?g|jp2|webp|img|asc|nc|vrt|zarr)", re.IGNORECASE)


class Found(NamedTuple):
    """Single sources of labels. They were `searched` for if a folder or a pattern led to them."""

    sources: list[LabelSource]
    searched: bool


def find_labels(sources: LabelSources, scene_files: Collection[str] = ()) -> Found:
    """The sources with each folder and pattern replaced by its files, less any `scene_files`."""
    is_several = isinstance(sources, list | tuple)
    given = cast("Sequence[LabelSource]", sources if is_several else [sources])
    if not given:
        raise ArtexError("No labels were given: name a file of polygons, points or classes.")
    scenes = {os.path.realpath(file) for file in scene_files}
    found: list[LabelSource] = []
    searched = False
    for source in given:
        files = expand(plain(source), _is_label_file) if is_location(source) else None
        if files is None:
            found.append(plain(source) if is_location(source) else source)
        elif files := [file for file in files if os.path.realpath(file) not in scenes]:
            found, searched = [*found, *files], True
        else:
            raise ArtexError(f"There is no label file in {redact(source)}: check its path.")
    return Found(found, searched)


def label_files(sources: LabelSources) -> list[str]:
    """Every file that the sources stand for, with its side files."""
    locations = filter(is_location, find_labels(sources).sources)
    return [file for location in locations for file in with_side_files(str(location))]


def source_name(source: LabelSource) -> str:
    """A file's name without its suffix, or the name of its layer. Other sources have none."""
    if not isinstance(source, str | os.PathLike):
        return ""
    path, layer = split_layer(source)
    return layer or stem(path).removesuffix(".shp")


def _is_label_file(name: str, held: Collection[str]) -> bool:
    is_note = name.lower().endswith(".txt")
    return not is_note and (is_vector_file(name) or bool(_RASTER.fullmatch(name)))


def namesakes(scenes: Sequence[str], labels: Sequence[str]) -> list[list[int]]:
    """For each scene's name, the positions of the labels that are named after it.

    Words that only tell the two kinds apart do not count, so `img_07` goes with `mask_07`.
    A scene without such a namesake takes those that add words to its name, like `a_water` for `a`.
    """
    ours, theirs = [_words(name) for name in scenes], [_words(name) for name in labels]
    by_key: dict[Words, list[int]] = {}
    for position, key in enumerate(_without_roles(theirs, ours)):
        by_key.setdefault(key, []).append(position)
    exact = [by_key.get(key, []) if key else [] for key in _without_roles(ours, theirs)]
    spare = sorted(set(range(len(labels))).difference(*exact))
    return [
        found or [i for i in spare if _adds_words(theirs[i], words)]
        for words, found in zip(ours, exact, strict=True)
    ]


def _words(name: str) -> Words:
    """Also parts `img07`, but not `S1Hand`."""
    return tuple(re.findall(r"[^\W\d_]+(?=\d+(?![^\W_]))|[^\W_]+", name.casefold()))


def _without_roles(names: Sequence[Words], others: Sequence[Words]) -> list[Words]:
    """Without the words that all of `names` have, and none of the `others`."""
    roles = set(names[0]).intersection(*names).difference(*others)
    return [tuple(word for word in words if word not in roles) for words in names]


def _adds_words(longer: Words, name: Words) -> bool:
    ends = (longer[len(name) :], longer[: len(name)]), (longer[: -len(name)], longer[-len(name) :])
    return any(part == name and all(map(str.isalpha, added)) for added, part in ends if name)
