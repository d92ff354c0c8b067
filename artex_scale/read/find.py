"""From the files, folders, globs, buckets and catalogues that users name, to scenes."""

import glob
import logging
import os
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, cast

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import file_name, is_http, is_remote, join, plain, redact
from artex_scale.core.stage import SIDE_OUTPUTS
from artex_scale.read import Source, group_scenes, is_product, names
from artex_scale.read.formats.tiff_tags import COPY_TAG, GDAL_METADATA, RECORD_TAG, text_tag
from artex_scale.read.products.providers import PICTURES, recognise
from artex_scale.read.sources import is_location, stem
from artex_scale.read.stac import Search, is_stac, is_stac_object, scenes_of_object, stac_scenes
from artex_scale.storage.files import filesystem, open_file, os_errors

if TYPE_CHECKING:
    from artex_scale.read.stac import StacObject

log = logging.getLogger(__name__)

_SCENE = re.compile(r".*\.(tiff?|png|jpe?g|jp2|img|nc|dim|vrt|zip|safe|zarr)", re.IGNORECASE)
_SIDE_OUTPUT = re.compile(rf".*\.({'|'.join(SIDE_OUTPUTS)})\.tiff?", re.IGNORECASE)
#: Files that are no scene whatever lies beside them: layers of RTC processors, and shapefiles.
_SIDE_FILE = re.compile(
    r"(.+_(mask|dem|inc_map|ls_map|rgb|browse)|.*local_inciden(ce|t)_angle|.+\.shp)\.\w+",
    re.IGNORECASE,
)
_PREVIEW = re.compile(r"(rgb|browse|quick.?look|thumb(nail)?|preview|overview).*", re.IGNORECASE)
_MOST_METADATA = 1 << 20


def find_scenes(specs: Source, *, output: object = None) -> list[Source]:
    """Every scene that `specs` stand for, in a fixed order. No raster is opened.

    A folder gives the scenes in it, and `folder/**` those below it too, though never those under
    `output`. A name that is no pattern is passed on as it is, so that a missing scene fails alone.
    Maps are left out, and so are the side files of products.
    """
    found = find_rasters(specs, output=output)
    scenes = [source for source in found if not _is_map(source, output)]
    if not scenes:
        raise ArtexError(f"{redact(found[0])} is a map that artex made; name the scenes instead.")
    return scenes


def find_rasters(specs: Source, *, output: object = None) -> list[Source]:
    """As `find_scenes`, but with the maps."""
    is_several = isinstance(specs, list | tuple | Iterator)
    several = cast(Iterable[Source], specs) if is_several else [specs]
    found = [source for spec in several for source in _expand(spec, output)]
    if not found:
        raise ArtexError("No scene was given: name a file, a folder or a STAC catalogue.")
    # A shell may have expanded the pattern.
    beside = _beside_products([os.fspath(source) for source in found if is_location(source)])
    kept = [s for s in found if not (is_location(s) and os.fspath(s) in beside)]
    return group_scenes(_with_matrix_folders(kept))


def _with_matrix_folders(sources: list[Source]) -> Iterator[Source]:
    """The sources, with a folder in place of the terms of a matrix, as `T3/*.bin` names them."""
    paths = (Path(source) for source in sources if is_location(source))
    terms = {path for path in paths if names.is_matrix_term(path.stem) and path.is_file()}
    folders: dict[Path, Path] = {}
    for folder in {path.parent for path in terms}:
        matrix = {folder / name for name in names.matrix_files(_contents(str(folder)) or ())}
        if len(matrix) >= 4 and matrix <= terms:
            folders |= dict.fromkeys(matrix, folder)
    whole = set(folders.values())
    for source in sources:
        if not is_location(source) or Path(source) not in folders:
            yield source
        elif (folder := folders[Path(source)]) in whole:
            whole.remove(folder)
            yield str(folder)


def _expand(spec: Source, output: object) -> Sequence[Source]:
    if isinstance(spec, Search):
        return stac_scenes(spec)
    if not isinstance(spec, str | os.PathLike):
        return scenes_of_object(cast("StacObject", spec)) if is_stac_object(spec) else [spec]
    text = plain(spec)
    is_pattern = glob.has_magic(text) and not is_http(text) and not Path(text).exists()
    if is_pattern:
        found = _matches(text)
    elif is_stac(text):
        return stac_scenes(Search.from_url(text))
    elif (contents := _contents(text)) is None or is_product(file_name(text), contents):
        return [text if is_remote(spec) else spec]
    else:
        found = _scenes_among(text, contents, deep=False)

    kept = _without_side_files([f for f in found if not _is_result(f, text, output)], text)
    if not kept:
        advice = "check the pattern" if is_pattern else "end it with /** to look in its folders too"
        raise ArtexError(f"There is no scene in {redact(text)}: {advice}.")
    return [
        source
        for location in kept
        for source in (stac_scenes(Search(location)) if is_stac(location) else [location])
    ]


def _matches(pattern: str) -> Iterator[str]:
    folder, _, name = pattern.replace(os.sep, "/").rpartition("/")
    if name in ("*", "**") and (contents := _contents(folder or ".")):
        yield from _scenes_among(folder or ".", contents, deep=name == "**")
        return
    for match in sorted(_glob(pattern)):
        # A pattern that ends in a suffix says what is wanted. Others also match side files.
        if not name.endswith("*") or _is_scene(match):
            yield match


def _glob(pattern: str) -> list[str]:
    if is_remote(pattern):
        files, path = filesystem(pattern)
        with os_errors(pattern):
            return [files.unstrip_protocol(match) for match in files.glob(path)]
    # Brackets in the names of folders that exist are no pattern.
    root = next(parent for parent in Path(pattern).parents if parent.is_dir())
    rest = str(Path(pattern).relative_to(root))
    return [str(root / match) for match in glob.glob(rest, root_dir=root, recursive=True)]  # noqa: PTH207


def _contents(location: str) -> dict[str, bool] | None:
    """The names in a folder and whether each is a folder, or None if `location` is not one."""
    if not is_remote(location):
        folder = Path(location)
        return {p.name: p.is_dir() for p in folder.iterdir()} if folder.is_dir() else None
    if is_http(location) or _SCENE.fullmatch(location) or glob.has_magic(location):
        return None
    files, path = filesystem(location)
    with os_errors(location):
        entries = [entry for entry in files.ls(path, detail=True) if entry["name"] != path]
    return {file_name(e["name"]): e["type"] == "directory" for e in entries} or None


def _scenes_among(folder: str, contents: dict[str, bool], *, deep: bool) -> Iterator[str]:
    for name, is_folder in sorted(contents.items()):
        location = join(folder, name)
        if name.startswith(".") or (is_folder and f"{name.removesuffix('.data')}.dim" in contents):
            continue
        if not is_folder:
            if _is_scene_file(name, contents):
                yield location
        elif _is_scene(location):
            yield location
        elif deep:
            yield from _scenes_among(location, _contents(location) or {}, deep=True)


def _is_scene(location: str) -> bool:
    name = file_name(location)
    return _is_scene_file(name) or is_product(name, _contents(location) or ())


def _is_scene_file(name: str, beside: Container[str] = ()) -> bool:
    """Most HDF5 files are metadata, and JAXA's older mosaics are ENVI files with no suffix."""
    if _SCENE.fullmatch(name):
        return True
    is_nisar = name.startswith("NISAR_") and name.endswith(".h5")
    return bool(recognise(name)) and (is_nisar or f"{name}.hdr" in beside)


def _without_side_files(found: list[str], spec: str) -> list[str]:
    """Leave out the files that come beside scenes, unless the pattern asks for just those."""
    asked = file_name(spec)
    if not _SIDE_OUTPUT.fullmatch(asked):
        found = [f for f in found if not _SIDE_OUTPUT.fullmatch(file_name(f))]
    if _SIDE_FILE.fullmatch(asked):
        return found
    others = {f for f in found if _is_side_file(file_name(f))} | _beside_products(found)
    rasters = {_folder_and_stem(f) for f in found if not _is_picture(f)}
    others |= {f for f in found if _is_picture(f) and _folder_and_stem(f) in rasters}
    if len(others) == len(found) and not asked.endswith("*") and glob.has_magic(asked):
        return found
    if others:
        log.info("Not taken for scenes: %d file(s) such as %s.", len(others), min(others))
    return [location for location in found if location not in others]


def _is_side_file(name: str) -> bool:
    if product := recognise(name):
        return product.is_side_file or bool(_SIDE_FILE.fullmatch(name))
    is_terrain = all(word in ("dem", "slope", "aspect") for word in stem(name).lower().split("_"))
    return is_terrain or bool(_SIDE_FILE.fullmatch(name))


def _beside_products(locations: Sequence[str]) -> set[str]:
    """The layers and pictures among these files that are named after a product among them."""
    files = {location: recognise(file_name(location)) for location in locations}
    products = {file.product for file in files.values() if file and not file.is_side_file}
    bases = {  # what comes before the polarisation
        (folder, name[: band.start()].rstrip("-_. "))
        for folder, name in (_folder_and_stem(f) for f in locations if not _is_picture(f))
        if (band := names.POLARISATION.search(name))
    }

    def is_beside(location: str) -> bool:
        if (file := files[location]) and file.is_side_file and file.product in products:
            return True
        folder, name = _folder_and_stem(location)
        ends = (mark.start() for mark in re.finditer(r"^|[-_. ]", name))
        rests = [name[end:].lstrip("-_. ") for end in ends if (folder, name[:end]) in bases]
        is_browse = _is_picture(location) and (folder, name) in bases
        return is_browse or any(names.layer_in(rest) or _PREVIEW.fullmatch(rest) for rest in rests)

    return set(filter(is_beside, locations))


def _is_picture(location: str) -> bool:
    return file_name(location).lower().endswith(PICTURES)


def _folder_and_stem(location: str) -> tuple[str, str]:
    return redact(location).replace(os.sep, "/").rpartition("/")[0], stem(location)


def _is_map(source: Source, output: object) -> bool:
    """Whether it is a raster that this program made. Remote ones are looked at only in `output`."""
    if not is_location(source):
        return False
    location, name = os.fspath(source), file_name(source).lower()
    is_local = not is_remote(location)
    if name.endswith(".zarr"):  # a copy from `ingest` is a scene
        return is_local and Path(location, "classes").is_dir()
    in_output = output is not None and location.startswith(str(output).rstrip("/"))
    if name.endswith((".tif", ".tiff")) and (is_local or in_output):
        with suppress(OSError), open_file(location) as file:  # or it fails by itself, later
            metadata = text_tag(file, GDAL_METADATA, _MOST_METADATA)
            return RECORD_TAG.encode() in metadata and COPY_TAG.encode() not in metadata
    return False


def _is_result(location: str, spec: str, output: object) -> bool:
    """Whether a search that began outside the output has wandered into it."""
    if not isinstance(output, str | os.PathLike):
        return False
    inside, began, out = (Path(os.path.realpath(each)) for each in (location, spec, output))
    return inside.is_relative_to(out) and not began.is_relative_to(out)
