"""What the names and tags of files suggest: which are no scenes, and what each one holds."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from artex_scale.core.locations import file_name, redact
from artex_scale.core.stage import SIDE_OUTPUTS
from artex_scale.read import dates, names
from artex_scale.read.product import Product
from artex_scale.read.products.providers import PICTURES, recognise
from artex_scale.read.sources import TAR, scene_name, stem
from artex_scale.scene import Correction
from artex_scale.scene.times import Overpass, iso, time_in_name

_SIDE_OUTPUT = re.compile(rf".*\.({'|'.join(SIDE_OUTPUTS)})", re.IGNORECASE)
_LAYER = re.compile(
    r".+_(mask|dem|inc_map|ls_map|rgb|browse)|.*local_inciden(ce|t)_angle|.+\.shp"
    r"|(_?(dem|slope|aspect))+",
    re.IGNORECASE,
)
_PREVIEW = re.compile(r"(rgb|browse|quick.?look|thumb(nail)?|preview|overview).*", re.IGNORECASE)


def side_files_among(locations: Sequence[str], *, by_name_alone: bool = True) -> dict[str, str]:
    """Those that are no scenes, each with the reason, or "" if that goes without saying.

    Without `by_name_alone`, a file is one only beside the scene that it belongs to.
    """
    places = {f: (redact(f).replace(os.sep, "/").rpartition("/")[0], stem(f)) for f in locations}
    known = {location: recognise(file_name(location)) for location in locations}
    products = {file.product for file in known.values() if file and not file.is_side_file}
    rasters = {places[f] for f in locations if not f.lower().endswith((*PICTURES, *TAR, ".data"))}
    bases = {  # what comes before the polarisation
        (folder, name[: band.start()].rstrip("-_. "))
        for folder, name in rasters
        if (band := names.POLARISATION.search(name))
    }
    found = {}
    for location, (folder, name) in places.items():
        file, is_picture = known[location], file_name(location).lower().endswith(PICTURES)
        ends = (mark.start() for mark in re.finditer(r"^|[-_. ]", name))
        rests = [name[end:].lstrip("-_. ") for end in ends if (folder, name[:end]) in bases]
        is_added = any(names.layer_in(rest) or _PREVIEW.fullmatch(rest) for rest in rests)
        has_twin = by_name_alone and (folder, name) in rasters
        is_listed = file and file.is_side_file and (by_name_alone or file.product in products)
        rules = (
            (by_name_alone and _SIDE_OUTPUT.fullmatch(name), ""),
            (has_twin and location.endswith(".data"), ""),
            (is_listed, "is a side file"),
            (is_picture and (has_twin or (folder, name) in bases), "is a picture of a scene"),
            (by_name_alone and rasters and location.endswith(TAR), "is packed, unlike the rest"),
            (is_added, "is named as a layer or a preview of a scene"),
            (by_name_alone and _LAYER.fullmatch(name), "is named as a layer"),
        )
        if reasons := [reason for applies, reason in rules if applies]:
            found[location] = reasons[0]
    return found


def as_named(product: Product, location: str, band: str = "") -> Product:
    """One file's product with all that its names and tags tell. A catalogue may name its `band`."""
    product = dated(product, scene_name(location))
    return with_band_name(_with_backscatter(product, location), location, band)


def dated(product: Product, name: str = "") -> Product:
    """The product of one file or array with its time and orbit, or those of each of its planes."""
    product = _with_dated_bands(product, name)
    passes = {channel.overpass for channel in product.channels if channel.overpass}
    if len(passes) == 1 and name:  # a file of one date is an ordinary scene
        channels = tuple(replace(channel, overpass=None) for channel in product.channels)
        product = replace(product, channels=channels)
    rules = (
        (max((each.time for each in passes if each.time), default=product.time), ""),
        (dates.tagged_time(product.tags, dates.ACQUIRED), ""),
        (time_in_name(name), "its name has that date"),
        (dates.jaxa_day(name), "it is named so by JAXA, and lacks its XML"),
        (dates.tagged_time(product.tags, dates.DATED), "it has no other date than that of a tag"),
    )
    time, reason = next((rule for rule in rules if rule[0]), (None, ""))
    if time and reason:
        product = product.guessing(f"it is of {iso(time).removesuffix('T00:00:00Z')}", reason)
    told = [each.orbit for each in passes] if len(passes) == 1 else []
    orbits = [product.orbit, *told, dates.orbit_in(product.tags), dates.orbit_in_name(name)]
    return replace(product, time=time, orbit=dates.merged(orbits))


def _with_dated_bands(product: Product, scene: str) -> Product:
    """Planes get the dates in their names, if every band has one."""
    radar = [band for band in product.backscatter() if not names.is_no_radar(band.name)]
    if not radar or any(band.overpass or not time_in_name(band.name) for band in radar):
        return product
    polarisation, channels = names.polarisation(scene), []
    for channel in product.channels:
        name, time = channel.name, time_in_name(channel.name)
        if time and polarisation and not dates.without_date(name):
            name = f"{polarisation}_{name}"
        overpass = Overpass(time, dates.orbit_in_name(name)) if time else None
        channels.append(replace(channel, name=name, overpass=overpass))
    return replace(product, channels=tuple(channels))


def _with_backscatter(product: Product, location: str) -> Product:
    """With the coefficient that its names tell. Earth Engine's sigma0 comes with an `angle`."""
    labels = [channel.name for channel in product.channels]
    kinds = {names.stated_backscatter(name) for name in (*labels, file_name(location))} - {None}
    if not kinds and "angle" in labels:
        kinds = {"sigma0"}
    if product.correction.backscatter or product.calibration or len(kinds) != 1:
        return product
    product = replace(product, correction=Correction(kind := kinds.pop()))
    return product.guessing(f"it holds {kind}", "its bands or its file are named so")


def with_band_name(product: Product, location: str, band: str = "") -> Product:
    """With the units that a file's name tells. One of a single band is usually named for that."""
    name, channels = stem(location), product.channels
    if name.lower().endswith("_db") and not any(channel.units for channel in channels):
        bands = set(map(id, product.backscatter()))
        channels = tuple(replace(c, units="db") if id(c) in bands else c for c in channels)
    if len(channels) > 1:
        return replace(product, channels=channels)
    (channel,) = channels
    own = "" if names.is_unnamed(channel.name) else channel.name
    told = own if names.polarisation(own) else band or names.polarisation(name) or own
    is_telling = names.layer_name(name) or names.is_matrix_term(name) or names.is_index(name)
    told = told or (name if is_telling else "")
    if told not in ("", own, band, name):
        product = product.guessing(f"{file_name(location)} holds {told}", "it is named so")
    return replace(product, channels=(replace(channel, name=told),))
