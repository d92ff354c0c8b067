"""Planes from another grid, brought to a scene's own by their coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from artex_scale.errors import ArtexError
from artex_scale.geometry import smooth_field
from artex_scale.georef import AffineGrid, Georef, Unreferenced
from artex_scale.grid import Shape, Window
from artex_scale.io.scenes.product import Product
from artex_scale.jit import kernel
from artex_scale.scene import Channel, Pixels
from artex_scale.stages import Planes

_PIECE = 512
_MOST_PIXELS = 1 << 23  # read at once from a source that is much finer than the scene


@dataclass(frozen=True)
class Aligned:
    """The `Pixels` of `shape` and `georef`, seen on the grid `target`, with NaN beyond them.

    Backscatter takes the nearest pixel, since averaging would change its speckle. A `smooth`
    layer is interpolated, except beside its `nodata`.
    """

    pixels: Pixels
    shape: Shape
    georef: Georef
    target: Georef
    smooth: bool = False
    nodata: float = np.nan

    def locate(self, cols: NDArray, rows: NDArray) -> NDArray:
        crs = self.georef.crs if self.target.crs else None
        return np.array(self.georef.to_pixels(*self.target.to_world(cols, rows, crs), crs))

    def read(self, indexes: Sequence[int], window: Window, out: Planes) -> None:
        places = smooth_field(self.locate, window, step=64)
        for piece in Window.whole(window.shape).tiles(_PIECE):
            self._fill(indexes, places[:, *piece.slices], out[:, *piece.slices])

    def _fill(self, indexes: Sequence[int], places: NDArray, out: Planes) -> None:
        cols, rows = places = np.ascontiguousarray(places)
        inside = (cols >= 0) & (cols < self.shape[1]) & (rows >= 0) & (rows < self.shape[0])
        if not inside.any():
            out[:] = np.nan
            return
        left, top = places.min(axis=(1, 2), where=inside, initial=np.inf).astype(int)
        right, bottom = places.max(axis=(1, 2), where=inside, initial=0).astype(int)
        needed = Window(top - 1, left - 1, bottom + 2, right + 2)
        needed = Window(*map(int, needed)).intersection(Window.whole(self.shape))
        if needed.size > _MOST_PIXELS:
            for part in Window.whole(cols.shape).tiles(-(-max(cols.shape) // 2)):
                self._fill(indexes, places[:, *part.slices], out[:, *part.slices])
            return
        source = np.empty((len(indexes), *needed.shape), np.float32)
        self.pixels.read(indexes, needed, source)
        result = np.empty(cols.shape, np.float32)
        nodata = np.float32(np.clip(self.nodata, -3e38, 3e38))
        for plane, target in zip(source, out, strict=True):
            _pick(plane, needed.top, needed.left, places, inside, self.smooth, nodata, result)
            target[:] = result


@kernel
def _pick(
    source: Planes,
    top: int,
    left: int,
    places: NDArray,
    inside: NDArray,
    smooth: bool,
    nodata: np.float32,
    out: Planes,
) -> None:
    last_row, last_col = source.shape[0] - 1, source.shape[1] - 1
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            if not inside[i, j]:
                out[i, j] = np.nan
                continue
            x, y = places[0, i, j], places[1, i, j]
            out[i, j] = source[int(y) - top, int(x) - left]
            if smooth:
                x0, y0 = np.floor(x - 0.5), np.floor(y - 0.5)
                west, east = max(int(x0) - left, 0), min(int(x0) - left + 1, last_col)
                north, south = max(int(y0) - top, 0), min(int(y0) - top + 1, last_row)
                a, b = source[north, west], source[north, east]
                c, d = source[south, west], source[south, east]
                usable = abs(a) + abs(b) + abs(c) + abs(d) < 1e30
                if usable and a != nodata and b != nodata and c != nodata and d != nodata:
                    upper, lower = a + (b - a) * (x - 0.5 - x0), c + (d - c) * (x - 0.5 - x0)
                    out[i, j] = upper + (lower - upper) * (y - 0.5 - y0)


def align(product: Product, scene: Product, *, smooth: bool = False) -> tuple[Channel, ...]:
    """The channels of `product` on the grid of `scene`."""
    bare = isinstance(product.georef, Unreferenced) or isinstance(scene.georef, Unreferenced)
    if product.shape == scene.shape and (bare or _same_grid(product.georef, scene.georef)):
        return product.channels
    if bare:
        raise ArtexError(
            f"{product.source} is {product.shape[0]} × {product.shape[1]} pixels and {scene.source} "
            f"is {scene.shape[0]} × {scene.shape[1]}, and they cannot be aligned unless both are "
            "georeferenced; give rasters of one size."
        )
    views: dict[int, Aligned] = {}
    for c in product.channels:
        view = Aligned(c.pixels, product.shape, product.georef, scene.georef, smooth, c.nodata)
        views.setdefault(id(c.pixels), view)
    backward = replace(view, georef=scene.georef, target=product.georef, shape=scene.shape)
    if not (_reaches(view, scene.shape) or _reaches(backward, product.shape)):
        raise ArtexError(f"{product.source} does not overlap {scene.source}; give one that does.")
    return tuple(replace(c, pixels=views[id(c.pixels)]) for c in product.channels)


def _same_grid(first: Georef, second: Georef) -> bool:
    if isinstance(first, AffineGrid) and isinstance(second, AffineGrid):
        alike = not first.crs or not second.crs or first.crs == second.crs
        return alike and first.transform == second.transform
    return first == second


def _reaches(view: Aligned, shape: Shape) -> bool:
    """Whether any of a lattice of points over a grid of `shape` falls on the view's source."""
    cols, rows = view.locate(*np.meshgrid(*(np.linspace(0.5, n - 0.5, 33) for n in shape[::-1])))
    return bool(((cols > 0) & (cols < view.shape[1]) & (rows > 0) & (rows < view.shape[0])).any())
