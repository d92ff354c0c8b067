"""Finding a GRD product's files in a SAFE folder, its zip, its COG variant or the AWS layout."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import is_remote, join
from artex_scale.read.formats.containers import ProductFile
from artex_scale.read.names import POLARISATIONS, polarisation
from artex_scale.read.product import Product
from artex_scale.read.sentinel1 import annotation
from artex_scale.read.sentinel1.calibration import Calibrated, Incidence
from artex_scale.scene import Channel, Correction

_ROLES = {
    "measurement": r"measurement/[^/.][^/]*\.tiff?",
    "annotation": r"annotation/[^/.][^/]*\.xml",
    "calibration": r"annotation/calibration/calibration-[^/]*\.xml",
    "noise": r"annotation/calibration/noise-[^/]*\.xml",
}
_WHOLE = "download the whole product, or name its measurement TIFFs to classify their raw values"
#: What ESA says to multiply the noise tables of its earliest processors by, for each mode.
_EARLY_NOISE = {"IW": 75088.7, "EW": 56065.87}


def folder_members(location: str) -> dict[str, ProductFile]:
    """A product folder's files by name. A remote one cannot be listed, but its manifest can."""
    if not is_remote(location):
        root = Path(location)
        paths = [*root.glob("*"), *root.glob("measurement/*"), *root.glob("annotation/**/*")]
        return {
            p.relative_to(root).as_posix(): ProductFile.at(str(p)) for p in paths if p.is_file()
        }
    members = {"manifest.safe": ProductFile.at(join(location, "manifest.safe"))}
    listed = annotation.read_manifest(members["manifest.safe"]).files
    wanted = [name for name in listed if any(re.fullmatch(f, name) for f in _ROLES.values())]
    for name in wanted[: len(_ROLES) * len(POLARISATIONS)]:
        on_aws = re.sub(r"s1[a-z]-(\w\w)-grd-(\w\w)-[^.]*", r"\1-\2", name)
        for spelling in (name, on_aws):
            with suppress(FileNotFoundError, PermissionError):  # S3 hides what is absent
                members[spelling] = ProductFile.at(join(location, spelling))
                break
    return members


def open_safe(source: str, members: Mapping[str, ProductFile]) -> Product:
    """`members` are named from the folder that holds manifest.safe."""
    if "manifest.safe" not in members:
        raise ArtexError(f"{source} lacks manifest.safe and so cannot be calibrated; {_WHOLE}.")
    manifest = annotation.read_manifest(members["manifest.safe"])
    if manifest.product_type != "GRD":
        raise ArtexError(
            f"{source} is a product of type {manifest.product_type[:20]!r}; "
            "download the Sentinel-1 GRD of this scene, or make backscatter from it in SNAP."
        )
    found = {band: _files_of(band, members) for band in POLARISATIONS}
    held = {band: files for band, files in found.items() if "measurement" in files}
    if not held:
        raise ArtexError(
            f"{source} lacks its measurement TIFFs, which hold the pixels; "
            "download the whole product."
        )
    parts = [_calibrated(source, band, files, manifest) for band, files in held.items()]
    if len({part.shape for part in parts}) > 1:
        raise ArtexError(f"{source} has polarisations of different sizes; download it again.")
    incidence = Channel("incidence", Incidence(next(iter(held.values()))["annotation"]))
    listed = {polarisation(name) for name in manifest.files}
    absent = [band for band in POLARISATIONS if band in listed and band not in held]
    return replace(
        parts[0],
        channels=(*(part.channels[0] for part in parts), incidence),
        files=tuple(dict.fromkeys(file for part in parts for file in part.files)),
        warnings=tuple(f"{source} lacks its {band} measurement TIFF." for band in absent),
    )


def _files_of(band: str, members: Mapping[str, ProductFile]) -> dict[str, ProductFile]:
    return {
        role: member
        for role, form in _ROLES.items()
        for name, member in sorted(members.items())
        if re.fullmatch(form, name, re.IGNORECASE) and polarisation(name) == band
    }


def _calibrated(
    source: str, band: str, files: Mapping[str, ProductFile], manifest: annotation.Manifest
) -> Product:
    if missing := [role for role in _ROLES if role not in files]:
        raise ArtexError(f"{source} lacks the {' and '.join(missing)} XML for {band}; {_WHOLE}.")
    geometry = annotation.read_geometry(files["annotation"])
    raw = files["measurement"].plane(geometry.shape)
    dn = annotation.read_calibration(files["calibration"]).dn
    noise = annotation.read_noise(files["noise"]).range.typical()
    scale = 0.0 if geometry.denoised else 1.0
    if manifest.processor < 2.5 and noise < 1:
        scale *= _EARLY_NOISE.get(geometry.mode, 0) * dn ** (1 if manifest.processor < 2.34 else 2)
    pixels = Calibrated(
        raw.channels[0].pixels,
        raw.shape,
        files["annotation"],
        files["calibration"],
        files["noise"],
        noise_scale=scale,
        has_border_noise=manifest.processor < 2.9,
    )
    denoised = geometry.denoised or noise * scale > 0
    return replace(
        raw,
        source=source,
        georef=geometry.georef,
        channels=(Channel(band, pixels, units="power"),),
        files=tuple(member.version for member in files.values()),
        calibration=f"sigma0 ({'thermal noise removed' if denoised else 'it has no noise table'})",
        time=geometry.time,
        orbit=manifest.orbit,
        correction=Correction("sigma0"),
    )
