"""What ESA's SNAP exports: BEAM-DIMAP, and GeoTIFFs that carry the same XML in a private tag."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import is_remote
from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.geo.georef import AffineGrid, ControlPoints, Georef, Unreferenced
from artex_scale.read.align import align
from artex_scale.read.formats.containers import ProductFile
from artex_scale.read.formats.gdal import open_file
from artex_scale.read.formats.markup import number, numbers, parse, text
from artex_scale.read.formats.tiff_tags import SNAP_DIMAP, text_tag
from artex_scale.read.names import stated_units
from artex_scale.read.product import Product
from artex_scale.scene import Channel, read_channels
from artex_scale.storage.files import identity, read_bytes

LARGEST_DIMAP = 256 << 20

_PIXELS = AffineGrid(Affine.identity())


def _document(content: bytes) -> Element:
    """Without the processing history, which is nearly all of it."""
    head, found, rest = content.partition(b"<Dataset_Sources>")
    return parse(head + rest.rpartition(b"</Dataset_Sources>")[2] if found else content)


def _described(channel: Channel, info: Element) -> Channel:
    name = text(info, "BAND_NAME")
    units = stated_units(info.findtext("PHYSICAL_UNIT")) or stated_units(name)
    has_nodata = info.findtext("NO_DATA_VALUE_USED") == "true"
    nodata = float(text(info, "NO_DATA_VALUE")) if has_nodata else np.nan
    if nodata == 0 and units != "db":  # SNAP also writes 0 for what its noise removal leaves dark
        nodata = np.nan
    scale, offset = number(info, "SCALING_FACTOR"), number(info, "SCALING_OFFSET")
    return replace(channel, name=name, units=units, scale=scale, offset=offset, nodata=nodata)


def open_dimap(path: Path) -> Product:
    try:
        root = _document(read_bytes(path, LARGEST_DIMAP))
        infos = {text(info, "BAND_INDEX"): info for info in root.iter("Spectral_Band_Info")}
        parts = [
            (_image(path, entry, "DATA_FILE_PATH"), infos[text(entry, "BAND_INDEX")])
            for entry in root.iter("Data_File")
        ]
        if len({part.shape for part, _ in parts}) != 1:
            raise ValueError("it does not list bands of one size")
        grids = _tie_point_grids(path, root)
        product = replace(
            parts[0][0],
            source=str(path),
            georef=_georef(root, grids),
            channels=_complex_bands([_described(part.channels[0], info) for part, info in parts]),
            files=(identity(path), *(file for part, _ in parts for file in part.files)),
        )
    except (ValueError, KeyError, IndexError) as error:
        raise ArtexError(f"{path} is damaged ({error}); export it from SNAP again.") from None
    if "incident_angle" not in grids:
        return product
    (angle,) = align(grids["incident_angle"], replace(product, georef=_PIXELS), smooth=True)
    return replace(product, channels=(*product.channels, replace(angle, name="incidence")))


def _image(dim: Path, entry: Element, tag: str) -> Product:
    link = entry.find(tag)
    named = Path("" if link is None else link.get("href", ""))
    inside = named.with_suffix(".img").parts[1:]
    # The folder has the name that the XML gives it, unless both were renamed together.
    for folder in (dim.with_suffix(".data"), dim.parent / named.parts[0]):
        if (image := folder.joinpath(*inside)).is_file():
            return open_file(str(image))
    raise ArtexError(f"{dim} lacks {named.with_suffix('.img')}; copy its .data folder beside it.")


def _tie_point_grids(dim: Path, root: Element) -> dict[str, Product]:
    """The coarse grids that radar geometry needs, each placed on the scene's columns and rows."""
    entries = {text(e, "TIE_POINT_GRID_INDEX"): e for e in root.iter("Tie_Point_Grid_File")}
    grids = {}
    for info in root.iter("Tie_Point_Grid_Info"):
        name = text(info, "TIE_POINT_GRID_NAME")
        if name in ("latitude", "longitude", "incident_angle"):
            entry = entries[text(info, "TIE_POINT_GRID_INDEX")]
            x, y, dx, dy = (number(info, f"{a}_{b}") for a in ("OFFSET", "STEP") for b in "XY")
            if min(dx, dy) <= 0:
                raise ValueError(f"its {name} has no spacing")
            place = AffineGrid(Affine(dx, 0, x - dx / 2, 0, dy, y - dy / 2))
            grids[name] = replace(_image(dim, entry, "TIE_POINT_GRID_FILE_PATH"), georef=place)
    return grids


def _georef(root: Element, grids: dict[str, Product]) -> Georef:
    """The XML has the whole transform. The ENVI headers assume square pixels."""
    if root.find("Geoposition/IMAGE_TO_MODEL_TRANSFORM") is not None:
        a, d, b, e, c, f = numbers(root, "Geoposition/IMAGE_TO_MODEL_TRANSFORM").tolist()
        crs = CRS.from_wkt(text(root, "Coordinate_Reference_System/WKT"))
        return AffineGrid(Affine(a, b, c, d, e, f), crs)
    if "latitude" not in grids or "longitude" not in grids:
        return Unreferenced()
    grid = grids["latitude"]
    channels = grids["longitude"].channels + grid.channels
    lon, lat = read_channels(channels, Window.whole(grid.shape))
    cols, rows = grid.georef.to_world(*np.indices(grid.shape)[::-1] + 0.5)
    return ControlPoints.of(rows, cols, lon, lat)


@dataclass(frozen=True)
class ComplexParts:
    """The `Pixels` of a complex band whose parts are stored apart."""

    parts: tuple[Channel, Channel]

    def read(self, indexes: Sequence[int], window: Window, out: Planes) -> None:
        real, imaginary = read_channels(self.parts, window)
        if out.dtype.kind == "c":
            out[0].real, out[0].imag = real, imaginary
        else:
            np.sqrt(real * real + imaginary * imaginary, out=out[0])


def _complex_bands(channels: Sequence[Channel]) -> tuple[Channel, ...]:
    """Each pair such as i_VV and q_VV, as one band."""
    named = {channel.name: channel for channel in channels}
    for name, real in list(named.items()):
        if name.partition("_")[0] == "i" and (imaginary := named.pop("q" + name[1:], None)):
            pixels = ComplexParts((real, imaginary))
            named[name] = Channel(name[2:], pixels, dtype="complex64", scale=real.scale)
    return tuple(named.values())


def with_snap_bands(product: Product, file: ProductFile) -> Product:
    """A raster with the band names and units that SNAP put in it, if it is a GeoTIFF of SNAP's."""
    # Where looking costs requests or unpacking, go by the description that SNAP also writes.
    is_costly = bool(file.inner) or is_remote(file.location)
    is_named = any(channel.name for channel in product.channels)
    if is_named or (is_costly and "TIFFTAG_IMAGEDESCRIPTION" not in product.tags):
        return product
    with file.opened() as tiff:
        content = text_tag(tiff, SNAP_DIMAP, LARGEST_DIMAP)
    with suppress(ValueError):
        infos = _document(content).iter("Spectral_Band_Info")
        stored = [info for info in infos if info.findtext("VIRTUAL_BAND") != "true"]
        pairs = zip(product.channels, stored, strict=True)
        return replace(product, channels=_complex_bands([_described(*pair) for pair in pairs]))
    return product
