"""Choosing the reader for a source, and stacking what several of them find."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import file_name, is_remote, redact
from artex_scale.read import names
from artex_scale.read.align import align
from artex_scale.read.dates import merged
from artex_scale.read.formats.arrays import open_stored, open_xarray
from artex_scale.read.formats.containers import ProductFile, members_of
from artex_scale.read.formats.gdal import RasterFile, open_file
from artex_scale.read.infer.naming import as_named, dated, with_band_name
from artex_scale.read.product import Product, layer_of
from artex_scale.read.products.nisar import open_gcov
from artex_scale.read.products.polarimetry import with_matrix_bands
from artex_scale.read.products.polsarpro import open_matrix_folder
from artex_scale.read.products.providers import described, member_beside, recognise
from artex_scale.read.products.snap import open_dimap, with_snap_bands
from artex_scale.read.sentinel1.safe import folder_members, open_safe
from artex_scale.read.sources import (
    NETCDF,
    TAR,
    Source,
    Stack,
    as_stack,
    folder,
    group_scenes,
    is_location,
    is_product,
    scene_name,
)
from artex_scale.read.suitability import check_pixel_size
from artex_scale.scene import Channel
from artex_scale.scene.times import parse_time, time_in_name


def open_product(
    source: Source, correct: Callable[[list[Product]], list[Product]] = list
) -> Product:
    """Read headers and annotation, but no pixels. `correct` is given the files before they join."""
    if not is_location(source) and not isinstance(source, Stack):
        return with_matrix_bands(correct([dated(open_xarray(source))])[0])
    stack = as_stack(source)
    given = stack.bands or ("",) * len(stack.files)
    parts = [
        as_named(_open(file), file, band) for file, band in zip(stack.files, given, strict=True)
    ]
    product = with_matrix_bands(_stacked(correct(parts), str(stack)))
    timed = (part for part in parts if part.time and not all(map(layer_of, part.channels)))
    last = max(timed, key=lambda part: part.time or 0, default=parts[0])
    time = parse_time(stack.time) if stack.time else last.time
    if time is None and stack.name not in ("+".join(map(scene_name, stack.files)), ""):
        time = time_in_name(stack.name)  # which is that of the folder, for `VV.tif` and `VH.tif`
    return replace(product, time=time, orbit=merged([stack.orbit, last.orbit]))


def _open(location: str) -> Product:
    name = file_name(location).lower()
    if not is_remote(location) and not Path(location).exists():
        raise ArtexError(f"{location} does not exist; check the path.")
    if name == "manifest.safe":
        return open_safe(redact(folder(location)), folder_members(folder(location)))
    if name.endswith(".h5") and (gcov := open_gcov(RasterFile.at(location))):
        return described(gcov, file_name(location), partial(member_beside, location))
    if name.endswith((".zarr", *NETCDF)):
        return open_stored(location)
    if name.endswith((".zip", *TAR)):
        return _open_archive(location)
    if not is_remote(location) and Path(location).is_dir():
        return _open_folder(Path(location))
    if is_remote(location) and (name.endswith(".safe") or re.fullmatch(r"s1[a-z]_\w+", name)):
        return open_safe(redact(location), folder_members(location))
    return described(_open_raster(location), file_name(location), partial(member_beside, location))


def _open_raster(location: str) -> Product:
    path = Path(location)
    suffix = "" if is_remote(location) else path.suffix.lower()
    if suffix == ".dim":
        return open_dimap(path)
    if suffix == ".hdr" and path.with_suffix(".img").exists():
        return open_file(str(path.with_suffix(".img")))
    product = open_file(location)
    return with_snap_bands(product, ProductFile(location, product.files[0]))


def _open_folder(path: Path) -> Product:
    held = {entry.name for entry in path.iterdir()}
    if held & {"zarr.json", ".zgroup"}:
        return open_stored(str(path))
    if names.matrix_files(held) and not path.with_suffix(".dim").exists():
        return open_matrix_folder(path)
    if "measurement" in held and (bands := _provided(map(str, path.glob("measurement/*")))):
        return replace(open_product(group_scenes(bands)[0]), source=str(path))
    if "measurement" in held and not held & {"manifest.safe", "annotation"}:
        scenes = group_scenes(sorted(path.glob("measurement/*.tif*")))
        if len(scenes) == 1:
            warning = f"{path} lacks its annotation, so its raw values are read uncalibrated."
            return replace(open_product(scenes[0]), source=str(path), warnings=(warning,))
    if held & {"manifest.safe", "measurement"} or path.suffix.lower() == ".safe":
        return open_safe(str(path), folder_members(str(path)))
    if path.suffix == ".data" and path.with_suffix(".dim").exists():
        return open_dimap(path.with_suffix(".dim"))
    if not is_product(path.name, held):
        raise ArtexError(f"{path} is a folder but not one product; name a scene inside it.")
    images = sorted(map(str, path.glob("*.img")))
    return _stacked([with_band_name(open_file(image), image) for image in images], str(path))


def _open_archive(location: str) -> Product:
    source, members = redact(location), members_of(location)
    roots = [
        name.removesuffix("manifest.safe") for name in members if name.endswith("manifest.safe")
    ]
    if len(roots) == 1:
        return open_safe(source, {name.removeprefix(roots[0]): m for name, m in members.items()})
    tiffs = [name for name in members if name.lower().endswith((".tif", ".tiff"))]
    polarised = [name for name in tiffs if names.polarisation(file_name(name))]
    scenes = group_scenes(_provided(tiffs) or polarised or tiffs)
    if len(scenes) != 1 or roots:
        raise ArtexError(
            f"{source} holds neither one Sentinel-1 product nor the GeoTIFFs of one scene; "
            "unpack it and name the scene."
        )

    def part(file: str) -> Product:
        def beside(name: str) -> ProductFile | None:
            return members.get(file.removesuffix(file_name(file)) + name)

        raster = with_snap_bands(members[file].raster(), members[file])
        return with_band_name(described(raster, file_name(file), beside), file)

    return _stacked([part(file) for file in as_stack(scenes[0]).files], source)


def _provided(locations: Iterable[str]) -> list[str]:
    """Those that hold the backscatter of a provider's product."""
    files = ((location, recognise(file_name(location))) for location in sorted(locations))
    return [location for location, file in files if file and not file.is_side_file]


def _stacked(parts: Sequence[Product], source: str) -> Product:
    """All the parts' planes, on the grid of the first that holds backscatter."""
    if len(parts) == 1:
        return parts[0]
    first = next((part for part in parts if not all(map(layer_of, part.channels))), parts[0])
    channels: list[Channel] = []
    for number, part in enumerate(parts, 1):
        bands = sum(not layer_of(channel) for channel in part.channels)
        if bands and part.georef != first.georef:
            check_pixel_size(part.source, part.grid.pixel_size, first.grid.pixel_size, first.source)
        date = number if bands > 1 else 0  # a file of several bands is a whole acquisition
        channels += (replace(c, date=date) for c in align(part, first, smooth=not bands))
    return replace(
        first,
        source=source,
        channels=tuple(channels),
        files=tuple(file for part in parts for file in part.files),
        reads_slowly=any(part.reads_slowly for part in parts),
        zipped=any(part.zipped for part in parts),
        calibration=first.calibration if all(part.calibration for part in parts) else "",
        guesses=tuple(dict.fromkeys(guess for part in parts for guess in part.guesses)),
        warnings=tuple(warning for part in parts for warning in part.warnings),
    )
