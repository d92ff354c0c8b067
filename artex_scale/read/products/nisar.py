"""NISAR's geocoded covariance (GCOV), an HDF5 file that GDAL reads but does not place."""

import re
from dataclasses import replace

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from artex_scale.core.errors import ArtexError
from artex_scale.geo.georef import AffineGrid
from artex_scale.read import names
from artex_scale.read.formats.gdal import NO_RASTER, RasterFile, check_size, open_dataset
from artex_scale.read.product import Product

_GRID = re.compile(r"/(science/[LS]SAR/GCOV/grids/frequency[AB])/(\w+)$")
_TERM = re.compile(r"([HVR][HV]){2}")
_LAYERS = ("mask", "numberOfLooks", "rtcGammaToSigmaFactor")


def open_gcov(file: RasterFile) -> Product | None:
    """The terms and layers of the first frequency, or None if the file is no GCOV."""
    with file.opened(NO_RASTER) as dataset:
        found = [match.groups() for path in dataset.subdatasets if (match := _GRID.search(path))]
        tags = dataset.tags()
    if not (group := min((group for group, name in found if _TERM.fullmatch(name)), default="")):
        return None

    def variable(name: str) -> RasterFile:
        return replace(file, path=f'HDF5:"{file.path}"://{group}/{name}')

    held = [name for where, name in found if where == group]
    terms = sorted(filter(_TERM.fullmatch, held), key=names.rank)
    parts = {name: open_dataset(variable(name)) for name in (*terms, *_LAYERS) if name in held}
    first = parts[terms[0]]
    try:
        axes = zip("yx", first.shape, strict=True)
        (dy, top), (dx, left) = (_spacing(variable(f"{x}Coordinates"), n) for x, n in axes)
        crs = CRS.from_epsg(int(tags[f"{group}/projection/epsg_code".replace("/", "_")]))
    except (KeyError, ValueError):
        raise ArtexError(
            f"{file.source} lacks the coordinates or the EPSG code of its grid; download it again."
        ) from None
    channels = tuple(
        replace(part.channels[0], name=name, is_layer=name in _LAYERS)
        for name, part in parts.items()
        if part.shape == first.shape
    )
    georef = AffineGrid(Affine(dx, 0, left, 0, dy, top), crs)
    return replace(first, georef=georef, channels=channels, files=(file.version,), tags={})


def _spacing(file: RasterFile, length: int) -> tuple[float, float]:
    """The step between the centres that a variable lists, and the first edge."""
    with file.opened(NO_RASTER) as dataset:
        check_size(file.source, dataset.shape, 1)
        if dataset.shape != (1, length) or length < 2:
            raise ValueError
        centres = dataset.read(1)[0]
    step = float(centres[-1] - centres[0]) / (length - 1)
    if not (step and np.allclose(np.diff(centres), step, rtol=1e-3, atol=0)):
        raise ValueError
    return step, float(centres[0]) - step / 2
