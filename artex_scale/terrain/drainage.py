"""How high the ground lies above its drainage, and how steep it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.geo.georef import LON_LAT, Georef
from artex_scale.terrain.dem import HIGHEST, Dem
from artex_scale.terrain.lattice import Lattice, around
from artex_scale.vision.filters import blur

#: Metres to the farthest drainage, and the σ of the surroundings that make a place a hollow.
_REACH, _SURROUNDINGS = 1500, 300
#: Metres: the least depth of a hollow, and the most that the level of a lake may vary.
_DEPTH, _LEVEL = 2, 0.02


@dataclass(frozen=True)
class Drainage:
    """The `Pixels`, on a scene's grid, of the height above drainage and of the slope in degrees.

    Routing flow would take the whole catchment, so drainage is the lowest ground within reach.
    Hollows and lakes are drainage wherever they lie. Both planes are 0 where the DEM has no height.
    """

    dem: Dem
    #: The metres between the DEM's rows, and between its columns.
    sides: tuple[float, float]
    georef: Georef

    def read(self, indexes: Sequence[int], window: Window, out: Planes) -> None:
        def places(rows: np.ndarray, columns: np.ndarray) -> Sequence[np.ndarray]:
            return self.dem.grid.locate(*self.georef.to_world(columns + 0.5, rows + 0.5, LON_LAT))

        lattice = Lattice.over(window, places, (64, 64))
        reach = [round(_REACH / side) + 4 for side in self.sides]
        cells = around(*lattice.outline(), border=max(reach) + 1)
        rows, columns = (np.rint(lattice.plane(i)).astype(np.int32) - cells[i] for i in (0, 1))
        planes, nearest = self._planes(self.dem.read(cells), reach), rows * cells.shape[1] + columns
        for plane, index in zip(out, indexes, strict=True):
            planes[index].take(nearest, out=plane, mode="clip")

    def _planes(self, heights: Planes, reach: Sequence[int]) -> tuple[Planes, Planes]:
        from scipy import ndimage

        is_void = np.isnan(heights)
        mean = partial(blur, np.nan_to_num(heights), missing=is_void.astype(np.float32))
        heights[is_void] = HIGHEST
        # Trees and banks spill into a river's cells, so each takes the best of its neighbours.
        low, size = ndimage.minimum_filter(heights, 3), [2 * cells + 1 for cells in reach]
        gradient = ndimage.minimum_filter(np.hypot(*np.gradient(heights, *self.sides)), 3)
        is_hollow = mean(_SURROUNDINGS / max(self.sides)) > mean(1.0) + _DEPTH
        is_lake = ndimage.maximum_filter(ndimage.maximum_filter(heights, 3) - low < _LEVEL, 5)
        is_lake &= (
            ndimage.maximum_filter(heights * ~is_void, size) > heights + _DEPTH
        )  # a summit is no lake
        above = low - ndimage.minimum_filter(heights, size)
        return above * ~(is_hollow | is_lake | is_void), np.degrees(np.arctan(gradient))
