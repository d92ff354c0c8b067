"""Choosing the reader for a source, and stacking what several of them find."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from artex_scale.errors import ArtexError
from artex_scale.io.remote import file_name, is_remote, redact
from artex_scale.io.scenes import names
from artex_scale.io.scenes.align import align
from artex_scale.io.scenes.arrays import open_xarray, open_zarr
from artex_scale.io.scenes.gdal import open_file
from artex_scale.io.scenes.product import Product
from artex_scale.io.scenes.sources import Source, Stack, as_stack, is_location, is_product, stem
from artex_scale.io.scenes.suitability import check_pixel_size
from artex_scale.scene import Channel


def open_product(source: Source) -> Product:
    """Read headers and annotation, but no pixels."""
    if not is_location(source) and not isinstance(source, Stack):
        return open_xarray(source)
    stack = as_stack(source)
    given = stack.bands or ("",) * len(stack.files)
    parts = [_open(file, band) for file, band in zip(stack.files, given, strict=True)]
    product = _stacked(parts, str(stack))
    return replace(product, time=stack.time or product.time or _time_in(stack.name))


def _open(location: str, band: str = "") -> Product:
    product = _read_header(location)
    if len(product.channels) > 1:
        return product
    # A file of one band is usually named for it.
    (channel,), name = product.channels, stem(location)
    own = "" if names.is_unnamed(channel.name) else channel.name
    told = names.polarisation(own) or band or names.polarisation(name) or own
    told = told or (name if names.layer_name(name) else "")
    units = channel.units or (names.stated_units(name) if name.lower().endswith("_db") else None)
    return replace(product, channels=(replace(channel, name=told, units=units),))


def _read_header(location: str) -> Product:
    name, path = file_name(location).lower(), Path(location)
    if not is_remote(location) and not path.exists():
        raise ArtexError(f"{location} does not exist; check the path.")
    held = [] if is_remote(location) or not path.is_dir() else [p.name for p in path.iterdir()]
    if name.endswith(".zarr") or {"zarr.json", ".zgroup"} & set(held):
        return open_zarr(location)
    is_safe = name.endswith((".safe", ".zip")) or "manifest.safe" in held
    if is_safe or (is_remote(location) and re.fullmatch(r"s1[a-z]_\w+", name)):
        from artex_scale.io.scenes.sentinel1 import open_sentinel1

        return open_sentinel1(location)
    if is_remote(location):
        return open_file(location)
    if name.endswith(".dim") or (name.endswith(".data") and path.with_suffix(".dim").exists()):
        from artex_scale.io.scenes.snap import open_dimap

        return open_dimap(path.with_suffix(".dim") if path.is_dir() else path)
    if path.is_dir():
        if not is_product(name, held):
            raise ArtexError(f"{location} is a folder but not one product; name a scene inside it.")
        return _stacked([_open(str(file)) for file in sorted(path.glob("*.img"))], location)
    if name.endswith(".hdr") and path.with_suffix(".img").exists():
        return open_file(str(path.with_suffix(".img")))
    return open_file(location)


def _stacked(parts: Sequence[Product], source: str) -> Product:
    first = parts[0]
    if len(parts) == 1:
        return first
    channels: list[Channel] = []
    for number, part in enumerate(parts):
        is_layer = all(names.layer_name(channel.name) for channel in part.channels)
        if part.georef != first.georef and not is_layer:
            size = first.georef.pixel_size(first.shape)
            check_pixel_size(part.source, part.georef.pixel_size(part.shape), size, first.source)
        # A file of several bands is taken to be a whole acquisition.
        date = number + 1 if len(part.channels) > 1 else 0
        channels += (replace(c, date=date) for c in align(part, first, smooth=is_layer))
    return replace(
        first,
        source=redact(source),
        channels=tuple(channels),
        files=tuple(file for part in parts for file in part.files),
        reads_slowly=any(part.reads_slowly for part in parts),
        sequential=any(part.sequential for part in parts),
    )


def _time_in(name: str) -> str | None:
    form = r"(20\d\d)(0[1-9]|1[0-2])([0-2]\d|3[01])T([01]\d|2[0-3])([0-5]\d)([0-5]\d)"
    found = re.search(form, name, re.IGNORECASE)
    return "{}-{}-{}T{}:{}:{}Z".format(*found.groups()) if found else None
