"""From label files to `Labels` on one legend."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from artex_scale.core.errors import ArtexError
from artex_scale.core.legend import Legend
from artex_scale.core.locations import command_line
from artex_scale.labels.base import LabelFile, Labels, LabelSource, LabelSources
from artex_scale.labels.classes import MAX_CLASSES, LabelClass, merge
from artex_scale.labels.finding import find_labels, source_name
from artex_scale.labels.raster import LabelRaster
from artex_scale.labels.unlabelled import FILL_CODES, NoLabel, Unlabelled, without_unlabelled
from artex_scale.read.formats.rasters import open_bands
from artex_scale.read.sources import is_vector

_WORD = re.compile(r"[^\W\d_]+")


def open_labels(
    sources: LabelSources,
    *,
    field: str | None = None,
    unlabelled: Unlabelled = None,
    known: Legend | None = None,
) -> Labels:
    """All the labels of one or several sources, whatever their dates.

    The classes of `known` keep their codes, and new ones join them.
    """
    found = find_labels(sources).sources
    files, legend = open_files(found, field, unlabelled, known, by_class=len(found) > 1)
    return Labels(tuple(files), legend)


def open_files(
    sources: Sequence[LabelSource],
    field: str | None,
    unlabelled: Unlabelled,
    known: Legend | None,
    homes: Sequence[str] = (),
    names: Mapping[int, str] | None = None,
    *,
    by_class: bool,
) -> tuple[list[LabelFile], Legend]:
    """The files, and a legend for them all.

    With `by_class`, a vector file without a class field is one class, named after the file. So may
    masks be, then or if they are named after scenes, which are their `homes`. `names` go by code,
    and outrank the files' own.
    """
    given = NoLabel.of(unlabelled)
    files: list[LabelFile] = []
    for source in sources:
        if is_vector(source):
            from artex_scale.labels.vector import LabelShapes  # OGR and GEOS are slow to import

            files.append(LabelShapes.of(source, field, may_name_class=by_class))
        else:
            files.append(LabelRaster.of(open_bands(source, field), field, given))
    if names:
        files = [_with_names(file, names) for file in files]
    if by_class or any(homes):
        files = _one_class_each(files, homes or [""] * len(files))
    files = _on_one_palette(files)
    if known:
        _require_same_numbering(files, given, known)
    files = without_unlabelled(files, given, known)
    if not any(file.classes for file in files):
        raise ArtexError(f"{files[0].source} has no labelled pixel or feature: add some labels.")
    legend = merge((entry for file in files for entry in file.classes), known)
    if len(legend) > MAX_CLASSES:
        raise ArtexError(f"The labels have {len(legend)} classes: merge them to {MAX_CLASSES}.")
    return files, legend


def _with_names(file: LabelFile, names: Mapping[int, str]) -> LabelFile:
    classes = (
        entry if entry.code is None else replace(entry, name=names.get(entry.code, entry.name))
        for entry in file.classes
    )
    return replace(file, classes=tuple(classes))


def _require_same_numbering(
    files: Sequence[LabelFile], given: NoLabel | None, known: Legend
) -> None:
    """Codes without names are matched to the `known` ones, which count from 1 as a rule.

    But the 1 of a mask only means "yes", and other labels may count the same classes from 0.
    Classes that have no names themselves came from such codes.
    """
    if known.codes[0] != 1 or known.names[0] == "1" or len(known) < 2:
        return
    bare = {
        entry.code: file
        for file in files
        for entry in file.classes
        if entry.code is not None and not (entry.name or entry in (given or ()))
    }
    codes = sorted(bare.keys() - FILL_CODES)
    if codes in ([1], [0, 1], list(range(len(known)))):
        example = ",".join(f"{code}={known.names[code]}" for code in codes)
        raise ArtexError(
            f"{bare[1].source} has no class names, and its codes ({', '.join(map(str, codes))}) "
            f"may not be those of the map or model, whose 1 is {known.names[0]!r}: say what they "
            f"mean, as in {command_line(['--class-names', example])}"
            f"{', or give --unlabelled 0' if len(codes) > 2 else ''}."
        )


def _one_class_each(files: list[LabelFile], homes: Sequence[str]) -> list[LabelFile]:
    """Masks that mark different pixels of one scene are a class each, if their names tell which."""
    masks = [file for file in files if isinstance(file, LabelRaster)]
    marks = {e.name or e.code for m in masks for e in m.classes if e.name or e.code in m.codes}
    if len(masks) < len(files) or list(map(type, marks)) != [int] or len({*homes}) == len(files):
        return files
    words = [_WORD.findall(source_name(mask.source)) for mask in masks]
    shared = set(words[0]).intersection(*words).union(*map(_WORD.findall, homes))
    names = [" ".join(word for word in own if word not in shared) for own in words]
    scenes = ([m for m, own in zip(masks, homes, strict=True) if own == home] for home in {*homes})
    if not all(names) or not all(map(_are_apart, scenes)):
        return files
    masks = [mask.without([e for e in mask.classes if e.code == 0]) for mask in masks]
    pairs = zip(masks, names, strict=True)
    return [replace(m, classes=(LabelClass(name=name),) * len(m.values)) for m, name in pairs]


def _are_apart(masks: Sequence[LabelRaster]) -> bool:
    if len({(mask.raster.shape, mask.raster.georef) for mask in masks}) > 1:
        return False
    step = 1 + max(masks[0].raster.shape) // 1024
    count = sum(np.isin(mask.raster.overview(step), mask.codes) for mask in masks)
    return bool(10 * np.sum(count > 1) <= np.sum(count > 0))


def _on_one_palette(files: list[LabelFile]) -> list[LabelFile]:
    """Paint programs number each picture's palette afresh. Then the colours are the classes."""
    rasters = (file for file in files if isinstance(file, LabelRaster))
    painted = [file for file in rasters if all(e.colour and not e.name for e in file.classes)]
    pairs = {(entry.colour, entry.code) for file in painted for entry in file.classes}
    if len(pairs) not in (len(set(each)) for each in zip(*pairs, strict=True)):
        for file in painted:
            classes = tuple(LabelClass.of_colour(e.colour) for e in file.classes if e.colour)
            files[files.index(file)] = replace(file, classes=classes)
    return files
