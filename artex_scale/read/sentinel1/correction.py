"""`--dem`: turning a GRD into a product on a map grid, or refusing one that needs it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast, get_args

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import redact
from artex_scale.core.window import Window
from artex_scale.geo.geodesy import Spline
from artex_scale.geo.georef import ControlPoints
from artex_scale.read.product import Product
from artex_scale.read.scene_options import SceneOptions
from artex_scale.read.sentinel1.annotation import Geometry, read_geometry
from artex_scale.read.sentinel1.calibration import Calibrated, recalibrated
from artex_scale.scene import Backscatter, Correction, Scene
from artex_scale.scene.expectation import Expectation

#: The most pixels by which relief may move the area of a GRD that is read without a DEM.
MOST_MISPLACEMENT = 2

_PROBES = 65
_MOST_NODES = 200  # along a side; real grids have 10 to 30


@dataclass(frozen=True)
class TerrainOptions:
    """What the user and the model ask of a GRD. `dem` is None if neither has made a choice."""

    dem: str | None
    #: What the model was trained on, if that is known.
    backscatter: Backscatter | None = None
    crs: str | None = None
    resolution: float | None = None
    #: The metres of the model's pixels.
    pixel_size: float | None = None

    @classmethod
    def of(cls, options: SceneOptions, expects: Expectation | None) -> "TerrainOptions":
        crs = str(options.crs) if options.crs else None
        if expects is None:
            return cls(options.dem, None, crs, options.resolution)
        dem = options.dem or expects.dem
        return cls(dem, expects.backscatter, crs, options.resolution, expects.pixel_size)

    def apply(self, parts: Sequence[Product]) -> list[Product]:
        """The files of one scene, with each GRD among them corrected, all onto one grid."""
        parts = list(map(self._with_choice, parts))
        if self.dem is None and not _is_grd(parts[0]):
            for part in filter(_is_grd, parts):  # `check_terrain` sees only a scene's first file
                _require_level_ground(part, part.grid.window)
        if self.dem in (None, "none"):
            gamma0 = partial(recalibrated, table="gamma", backscatter="gamma0")
            return [gamma0(p) if self.backscatter == "gamma0" and _is_grd(p) else p for p in parts]

        from artex_scale.read.sentinel1.geocoded import geocode

        corrected, grid = [], None
        for part in parts:
            if _is_grd(part):
                part = geocode(part, self, grid)
                grid = part.grid
            elif isinstance(part.georef, ControlPoints):
                raise ArtexError(
                    f"{part.source} is in radar geometry and has no orbit, so a DEM cannot correct "
                    "it; give the whole Sentinel-1 product, or --dem none."
                )
            corrected.append(part)
        return corrected

    def _with_choice(self, product: Product) -> Product:
        """With what a copy's tags say. A scene that needs no DEM keeps that too, for a model."""
        backscatter, dem = map(product.tags.get, correction_tags(own := product.correction))
        if backscatter in get_args(Backscatter):
            own = Correction(cast(Backscatter, backscatter), dem)
        return replace(
            product, correction=replace(own, dem=redact(self.dem) if self.dem else own.dem)
        )


def correction_tags(correction: Correction) -> dict[str, str | None]:
    """What a copy of a scene says of its correction, so that a model of the copy records it too."""
    return {"ARTEX_BACKSCATTER": correction.backscatter, "ARTEX_DEM": correction.dem}


def _is_grd(product: Product) -> bool:
    return isinstance(product.channels[0].pixels, Calibrated)


def check_terrain(scene: Scene, product: Product) -> Scene:
    """Refuse a scene whose area would be misplaced, and find its layover and shadow."""
    if product.correction.on_reading:
        from artex_scale.read.sentinel1.geocoded import surveyed

        return surveyed(scene, product.channels[0].pixels)
    if product.correction.dem is None and _is_grd(product):
        _require_level_ground(product, scene.area)
    return scene


def _require_level_ground(product: Product, area: Window) -> None:
    annotation = cast(Calibrated, product.channels[0].pixels).annotation
    if (doubt := misplacement(read_geometry(annotation), area)) > MOST_MISPLACEMENT:
        raise ArtexError(
            f"{product.source} shows relief that can misplace its map by {doubt:.0f} pixels; "
            "correct it with --dem copernicus (which downloads heights) or --dem FILE, or "
            "accept that with --dem none."
        )


def misplacement(geometry: Geometry, area: Window) -> float:
    """How many pixels from their true place the control points may put the ground in an area.

    Their spline takes the ground to follow a spline through their heights, but it may as well be
    as high or as low as any of the four points around it.
    """
    rows, cols, _, _, heights = np.array(geometry.georef.points).T
    lines, columns = (
        nodes[:: 1 + len(nodes) // _MOST_NODES] for nodes in map(np.unique, [rows, cols])
    )
    if np.ptp(heights) == 0 or min(len(lines), len(columns)) < 2:
        return 0.0
    spline = Spline((cols, rows), (heights, np.radians(geometry.angles)))
    cells = sliding_window_view(spline(*np.meshgrid(columns, lines))[0], (2, 2))
    y, x = np.linspace(area[:2], area[2:], _PROBES).T
    assumed, incidence = spline(*np.meshgrid(x, y))
    down, across = (np.searchsorted(nodes[1:-1], at) for nodes, at in [(lines, y), (columns, x)])
    doubt = abs(cells[np.ix_(down, across)] - assumed[..., None, None]).max(axis=(2, 3))
    spacing = geometry.georef.pixel_size(geometry.shape) or np.inf
    return float((doubt / np.tan(incidence)).max() / spacing)
