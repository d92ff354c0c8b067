"""Planes from another grid, brought to a scene's own by their coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from artex_scale.core.errors import ArtexError
from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.geo.georef import Unreferenced
from artex_scale.geo.grid import Grid
from artex_scale.geo.resample import extent_on, resample
from artex_scale.read.product import Product
from artex_scale.scene import Channel, Pixels
from artex_scale.scene.fill import USUAL_FILL
from artex_scale.scene.units import is_nodata


@dataclass(frozen=True)
class Resampled:
    """`Pixels` on `grid` as seen from `scene`, and NaN beyond them.

    Only a `smooth` layer is interpolated, since that would change the speckle of a band.
    """

    pixels: Pixels
    grid: Grid
    scene: Grid
    smooth: bool
    nodata: float

    def read(self, indexes: Sequence[int], window: Window, out: Planes) -> None:
        fill, step = out.dtype.type(np.nan), 64 if self.smooth else 16
        for plane, index in zip(out, indexes, strict=True):
            read = partial(self._read, index, out.dtype)
            plane[:] = resample(
                read, self.grid, self.scene, window, fill, step=step, bilinear=self.smooth
            )

    def _read(self, index: int, dtype: np.dtype, window: Window) -> Planes:
        planes = np.empty((1, *window.shape), dtype)
        self.pixels.read([index], window, planes)
        if self.smooth:  # fill must not be mixed into its neighbours
            codes = [code for code in USUAL_FILL if code <= -9999]
            planes[is_nodata(planes, self.nodata) | np.isin(planes, codes)] = np.nan
        return planes[0]


def align(product: Product, scene: Product, *, smooth: bool = False) -> tuple[Channel, ...]:
    """The channels of `product` on the grid of `scene`."""
    bare = isinstance(product.georef, Unreferenced) or isinstance(scene.georef, Unreferenced)
    if product.shape == scene.shape and (bare or product.georef == scene.georef):
        return product.channels
    if extent_on(scene.grid, product.grid).size == 0:
        raise ArtexError(f"{product.source} does not overlap {scene.source}; give one that does.")
    return tuple(
        replace(c, pixels=Resampled(c.pixels, product.grid, scene.grid, smooth, c.nodata))
        for c in product.channels
    )
