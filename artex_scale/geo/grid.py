"""A raster's size and its place on the Earth, without its pixels."""

from dataclasses import dataclass, field, replace

from rasterio.crs import CRS

from artex_scale.core.window import Shape, Window
from artex_scale.geo.georef import Georef, Unreferenced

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
        return replace(
            self, shape=self.window.coarsened(step).shape, georef=self.georef.coarsen(step)
        )
