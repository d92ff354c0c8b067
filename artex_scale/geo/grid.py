"""A raster's size and its place on the Earth, without its pixels."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from rasterio.crs import CRS

from artex_scale.core.errors import ArtexError
from artex_scale.core.window import Shape, Window
from artex_scale.geo.georef import AffineGrid, ControlPoint, ControlPoints, Georef, Unreferenced

if TYPE_CHECKING:
    from odc.geo.gcp import GCPGeoBox
    from odc.geo.geobox import GeoBox

#: The most pixels that a grid may have, which is far more than any real scene or mosaic.
MOST_PIXELS = 10**11


@dataclass(frozen=True)
class Grid:
    """Two grids are equal if their pixels coincide. `source` is what messages call the raster."""

    shape: Shape
    georef: Georef = field(default=Unreferenced(), repr=False)
    source: str = field(default="the raster", compare=False)

    @property
    def crs(self) -> CRS | None:
        return self.georef.crs

    @property
    def window(self) -> Window:
        """All of the grid."""
        return Window.whole(self.shape)

    @property
    def pixel_size(self) -> float | None:
        """The side in metres of a square as large as the middle pixel, if that is on the Earth."""
        return self.georef.pixel_size(self.shape)

    def __getitem__(self, window: Window) -> "Grid":
        return replace(self, shape=window.shape, georef=self.georef.crop(window))

    def coarsen(self, step: int) -> "Grid":
        """The grid with one pixel for each square of `step`, a part of a square included."""
        rows, columns = (-(-length // step) for length in self.shape)
        return replace(self, shape=(rows, columns), georef=self.georef.coarsen(step))

    @classmethod
    def from_geobox(cls, box: "GeoBox | GCPGeoBox") -> "Grid":
        """The grid that an odc-geo box describes."""
        from odc.geo.gcp import GCPGeoBox

        shape, crs = (box.shape.y, box.shape.x), box.crs and CRS.from_wkt(box.crs.wkt)
        if isinstance(box, GCPGeoBox):
            points = (ControlPoint(p.row, p.col, p.x, p.y) for p in box.gcps())
            return cls(shape, ControlPoints(tuple(points), crs))
        return cls(shape, AffineGrid(box.affine, crs))

    def to_geobox(self) -> "GeoBox":
        """The same grid for odc-geo, whose model of control points is too rough to offer."""
        from odc.geo.geobox import GeoBox

        if not isinstance(self.georef, AffineGrid):
            raise ArtexError(f"{self.source} is not on a map grid: warp it with --crs first.")
        return GeoBox(self.shape, self.georef.transform, self.crs and self.crs.to_wkt())
