"""Pictures of any part of a scene, at any scale, in the time that a pan allows."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from artex_scale.compute.scheduler import Scheduler
from artex_scale.compute.tiles import read_block
from artex_scale.core.stage import Planes
from artex_scale.core.window import Window, round_up
from artex_scale.report.pictures import Stretch
from artex_scale.scene import Scene

#: A view of no more pixels than this is read and mapped in full, whatever its scale.
FEW_PIXELS = 8_000_000
COARSEST = 512

_BLOCK = 3 * COARSEST  # the side of the blocks in which a whole scene is read
_FEW_PLANES = 8  # with more, blocks are smaller
_FINEST = 4  # the least step of a pyramid
_PYRAMID_BYTES = 256 << 20
_GRAIN = 4  # the side of the squares of neighbouring pixels that thinning keeps
_LEE_WINDOW = 5
_PATCH = 64
_BACKGROUND = (21, 27, 36)


@dataclass(frozen=True)
class View:
    """A window of a scene, with one pixel for each square of `step`, which is a power of two."""

    window: Window
    step: int

    @classmethod
    def of(cls, area: Window, wanted: Window, step: int) -> "View":
        """The part of `wanted` in a scene's `area`, in whole squares from the area's corner."""
        part = wanted.intersection(area).relative_to(area)
        top, left = area.top + part.top // step * step, area.left + part.left // step * step
        far = area.top + round_up(part.bottom, step), area.left + round_up(part.right, step)
        return cls(Window(top, left, *far).intersection(area), step)

    @property
    def is_coarse(self) -> bool:
        """Whether it covers too many pixels to read while the user waits."""
        return self.step >= _FINEST and self.window.size > FEW_PIXELS

    def cells(self, area: Window) -> Window:
        """Its squares among those of the whole `area`."""
        return self.window.relative_to(area).coarsened(self.step)

    def strips(self, least: int, most_pixels: int) -> list[Window]:
        """Parts side by side, for threads to share."""
        top, left, bottom, right = self.window
        count = max(-(-self.window.size // most_pixels), least if self.window.size > 1 << 19 else 1)
        width = round_up(-(-(right - left) // count), self.step)
        return [Window(top, x, bottom, min(x + width, right)) for x in range(left, right, width)]


class Pyramid:
    """A scene at coarse steps: the means of its bands, and all its planes `thinned`.

    `fill` reads the whole scene once, unless it `is_paused`. What it has not reached is NaN.
    """

    def __init__(self, scene: Scene) -> None:
        self.scene, self.step = scene, _FINEST
        bands, planes = len(scene.bands), len(scene.channels)
        while scene.area.size * (3 * bands + 2 * planes) > _PYRAMID_BYTES * self.step**2:
            self.step *= 2
        self.blocks = list(scene.area.tiles(_BLOCK if planes <= _FEW_PLANES else COARSEST))
        self.is_paused = False
        self._done: set[Window] = set()
        steps = [step for step in (2**n for n in range(10)) if self.step <= step <= COARSEST]
        self.means = {step: self._blank(bands, step) for step in steps}
        self.pixels = self._blank(planes, self.step)

    @property
    def progress(self) -> float:
        return len(self._done) / len(self.blocks)

    def nearest(self, view: View) -> View:
        """The view, or a coarser one that covers it if the pyramid has no step so fine."""
        return View.of(self.scene.area, view.window, max(view.step, self.step))

    def _blank(self, count: int, step: int) -> NDArray[np.float16]:
        shape = View(self.scene.area, step).cells(self.scene.area).shape
        return np.full((count, *shape), np.nan, np.float16)

    def fill(self, scheduler: Scheduler) -> None:
        rest = ((self.scene, block, block) for block in self.blocks if block not in self._done)
        list(scheduler.map_windows("reduce", self._add, rest))

    def _add(self, scene: Scene, block: Window) -> None:
        if self.is_paused:
            return
        planes = read_block(scene, block)
        cells = View(block, self.step).cells(scene.area).slices
        self.pixels[:, *cells] = _as_half(thinned(planes, self.step))
        means = _averaged(planes[: len(scene.bands)], self.step)
        for step, level in self.means.items():
            level[:, *View(block, step).cells(scene.area).slices] = _as_half(means)
            means = _averaged(means, 2)
        self._done.add(block)


def thinned(planes: NDArray, step: int, part: Window | None = None) -> NDArray:
    """One pixel in `step` along each side, kept in small squares so that fine texture survives.

    With `part`, only that window of the result is made.
    """
    top, left, bottom, right = part or Window.whole(planes.shape).coarsened(step)

    def kept(start: int, stop: int, length: int) -> NDArray[np.intp]:
        square, inside = np.divmod(np.arange(start, stop), _GRAIN)
        return np.minimum((square * step + step // 2) * _GRAIN + inside, length - 1)

    return planes.take(kept(top, bottom, planes.shape[1]), 1).take(
        kept(left, right, planes.shape[2]), 2
    )


def _as_half(values: NDArray) -> NDArray[np.float16]:
    return values.clip(-6e4, 6e4).astype(np.float16)


def _averaged(planes: Planes, step: int) -> Planes:
    """The means of squares of `step`, which is a power of two."""
    for _ in range(step.bit_length() - 1):
        if planes.shape[1] % 2 or planes.shape[2] % 2:
            planes = np.pad(planes, [(0, 0), *((0, n % 2) for n in planes.shape[1:])], "edge")
        planes = planes[:, ::2] + planes[:, 1::2]
        planes = (planes[:, :, ::2] + planes[:, :, 1::2]) * np.float32(0.25)
    return planes


def _read_bands(bands: Sequence[int], step: int, scene: Scene, window: Window) -> Planes:
    # What a slow file has decoded is kept for the same bands only, and the map will need them all.
    if scene.reads_slowly and len(scene.channels) <= _FEW_PLANES:
        return _averaged(read_block(scene, window)[list(bands)], step)
    only = scene.with_channels([scene.channels[band] for band in bands])
    return _averaged(read_block(only, window), step)


def stretch_of(scene: Scene, bands: Sequence[int]) -> Stretch:
    """One stretch for all views of these bands, from patches spread over the scene."""
    top, left, bottom, right = scene.area
    for across in (5, 16):
        spread = (np.arange(across) + 0.5) / across
        starts = product(top + spread * (bottom - top), left + spread * (right - left))
        corners = {(int(y) // _PATCH * _PATCH, int(x) // _PATCH * _PATCH) for y, x in starts}
        windows = [Window(y, x, y + _PATCH, x + _PATCH) for y, x in sorted(corners)]
        if scene.area.size <= FEW_PIXELS:
            windows = [scene.area]
        patches = (_read_bands(bands, 4, scene, each.intersection(scene.area)) for each in windows)
        values = np.hstack([patch.reshape(len(bands), -1) for patch in patches])
        if np.isfinite(values).any():
            break
    return Stretch.of(values, logarithmic=scene.units != "grey")


def read_view(scene: Scene, bands: Sequence[int], view: View, scheduler: Scheduler) -> Planes:
    """The mean amplitude of some bands over each square of a view."""
    strips = ((scene, strip, strip) for strip in view.strips(scheduler.threads, FEW_PIXELS))
    task = partial(_read_bands, bands, view.step)
    return np.dstack(list(scheduler.map_windows("view", task, strips)))


def despeckled(levels: Planes) -> Planes:
    """Lee's filter for log amplitude: the local mean, except where more than speckle varies."""
    missing = np.isnan(levels[0])
    if missing.all():
        return levels
    for plane in levels:
        plane[missing] = np.nanmedian(plane[~missing][::97])
        mean = ndimage.uniform_filter(plane, _LEE_WINDOW)
        variance = ndimage.uniform_filter(plane * plane, _LEE_WINDOW) - mean * mean
        speckle = max(np.median(variance[~missing][::97]), np.float32(1e-6))
        plane[:] = mean + (plane - mean) * (1 - speckle / np.maximum(variance, speckle))
        plane[missing] = np.nan
    return levels


def as_jpeg(stretch: Stretch, amplitude: NDArray, *, despeckle: bool) -> bytes:
    levels = stretch.levels(amplitude)
    picture = stretch.picture(despeckled(levels) if despeckle else levels, _BACKGROUND)
    # A small picture is shown enlarged, and its flaws with it.
    picture.save(content := io.BytesIO(), "jpeg", quality=88 if picture.width > 512 else 98)
    return content.getvalue()
