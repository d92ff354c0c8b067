"""From the files, folders, globs, buckets and catalogues that users name, to scenes."""

import logging
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import cast

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import file_name, is_remote, plain, redact
from artex_scale.read import names, stac
from artex_scale.read.formats.tiff_tags import COPY_TAG, GDAL_METADATA, RECORD_TAG, text_tag
from artex_scale.read.infer.naming import side_files_among
from artex_scale.read.sources import Source, group_scenes, is_location, is_product
from artex_scale.storage.files import open_file
from artex_scale.storage.listing import contents, expand, is_pattern

log = logging.getLogger(__name__)

#: Most HDF5 files are metadata, and JAXA's older mosaics are ENVI files with no suffix.
_SCENE = re.compile(
    r".*\.(tiff?|png|jpe?g|jp2|img|nc4?|dim|vrt|zip|tar|tar\.gz|tgz|safe|zarr)"
    r"|NISAR_.*_GCOV_.*\.h5|\w+_sl_[HV]{2}\w*",
    re.IGNORECASE,
)
_MOST_METADATA = 1 << 20


def find_scenes(
    specs: Source, *, output: object = None, may_be_empty: bool = False
) -> list[Source]:
    """Every scene that `specs` stand for, in a fixed order. No raster is opened.

    A folder gives the scenes in it, and `folder/**` those below it too, though never those under
    `output`. A name that is no pattern is passed on as it is, so that a missing scene fails alone.
    Maps are left out, and so are the side files of products.
    """
    found = find_rasters(specs, output=output, may_be_empty=may_be_empty)
    scenes = [source for source in found if not _is_map(source, output)]
    if found and not scenes:
        raise ArtexError(f"{redact(found[0])} is a map that artex made; name the scenes instead.")
    return scenes


def find_rasters(
    specs: Source, *, output: object = None, may_be_empty: bool = False
) -> list[Source]:
    """As `find_scenes`, but with the maps."""
    is_several = isinstance(specs, list | tuple | Iterator)
    several = cast(Iterable[Source], specs) if is_several else [specs]
    found = [source for spec in several for source in _expand(spec, output, may_be_empty)]
    if not (found or may_be_empty):
        raise ArtexError("No scene was given: name a file, a folder or a STAC catalogue.")
    # A shell may have expanded the pattern.
    paths = [os.fspath(source) for source in found if is_location(source)]
    beside, matrices = side_files_among(paths, by_name_alone=False), _matrix_folders(paths)
    others = beside | matrices
    kept = [s for s in found if not (is_location(s) and os.fspath(s) in others)]
    return group_scenes([*kept, *dict.fromkeys(matrices.values())])


def _matrix_folders(paths: Sequence[str]) -> dict[str, str]:
    """The folder that stands for each term of a whole matrix, as `T3/*.bin` names them."""
    terms = {Path(path): path for path in paths if names.is_matrix_term(Path(path).stem)}
    folders: dict[str, str] = {}
    for folder in dict.fromkeys(path.parent for path in terms):
        matrix = [folder / name for name in names.matrix_files(contents(str(folder)) or ())]
        if len(matrix) >= 4 and set(matrix) <= set(terms):
            folders |= {terms[path]: str(folder) for path in matrix}
    return folders


def _expand(spec: Source, output: object, may_be_empty: bool) -> Sequence[Source]:
    if not is_location(spec):
        return stac.scenes_in(spec) if stac.is_stac(spec) else [spec]
    if stac.is_stac(text := plain(spec)) and not is_pattern(text):
        return stac.scenes_in(text)
    if (found := expand(text, _is_scene)) is None:
        return [text if is_remote(spec) else spec]
    found = [location for location in found if not _is_result(location, text, output)]
    others = side_files_among(found)
    if len(others) == len(found) and is_pattern(text) and not text.endswith("*"):
        others = {}  # the pattern asks for just those
    if len(others) == len(found) and not may_be_empty:
        advice = (
            "check the pattern" if is_pattern(text) else "end it with /** to look in its folders"
        )
        raise ArtexError(f"There is no scene in {redact(text)}: {advice}.")
    for reason, example in {reason: file for file, reason in others.items() if reason}.items():
        log.info("Not taken for scenes: files such as %s, which %s.", example, reason)
    kept = (location for location in found if location not in others)
    return [each for f in kept for each in (stac.scenes_in(f) if stac.is_stac(f) else [f])]


def _is_scene(name: str, held: Collection[str]) -> bool:
    return bool(_SCENE.fullmatch(name)) or (bool(held) and is_product(name, held))


def _is_map(source: Source, output: object) -> bool:
    """Whether it is a raster that this program made. Remote ones are looked at only in `output`."""
    if not is_location(source):
        return False
    location, name = plain(source), file_name(source).lower()
    is_local = not is_remote(location)
    if name.endswith(".zarr"):  # a copy from `ingest` is a scene
        return is_local and any(Path(location, made).is_dir() for made in ("classes", "features"))
    in_output = output is not None and location.startswith(str(output).rstrip("/"))
    if name.endswith((".tif", ".tiff")) and (is_local or in_output):
        with suppress(OSError), open_file(location) as file:  # or it fails by itself, later
            metadata = text_tag(file, GDAL_METADATA, _MOST_METADATA)
            return RECORD_TAG.encode() in metadata and COPY_TAG.encode() not in metadata
    return False


def _is_result(location: str, spec: str, output: object) -> bool:
    """Whether a search that began outside the output has wandered into it."""
    if not is_location(output):
        return False
    inside, began, out = (Path(os.path.realpath(each)) for each in (location, spec, output))
    return inside.is_relative_to(out) and not began.is_relative_to(out)
