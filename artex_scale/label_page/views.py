"""The backscatter and the map of any view of the scenes, with what is kept between views.

A close view is mapped as `classify` would map it. A wide one has too many pixels for that, so it
first gets a preview, made from a thinned copy of the scene, and then the true map block by block.
"""

import io
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from artex_scale.compute.scheduler import Scheduler
from artex_scale.compute.tiles import Made, Mapped, map_tiles, read_block
from artex_scale.core.errors import sentence
from artex_scale.core.stage import MapOutputs, Planes, Stage
from artex_scale.core.window import Window, round_up
from artex_scale.model import ArtexModel, Model
from artex_scale.report.pictures import Stretch
from artex_scale.report.planes import Bytes, middles, stage_planes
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
_PYRAMIDS = 2  # so that the user can step to and fro between two dates
_OUTPUTS = MapOutputs(confidence=True, novelty=True)
_STRIP_BYTES = 300 << 20  # of a thread's working memory, besides that of the halo


@dataclass(frozen=True)
class View:
    """A window of a scene, with one pixel for each square of `step`, which is a power of two."""

    window: Window
    step: int

    @classmethod
    def of(cls, area: Window, wanted: Window, step: int) -> "View":
        """The part of `wanted` in a scene's `area`, in whole squares from the area's corner."""
        part = wanted.intersection(area).relative_to(area).aligned(step)
        return cls(part.moved(area.top, area.left).intersection(area), step)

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


class Drawn(NamedTuple):
    """The view that was drawn, which may be coarser than the one asked for."""

    view: View
    content: bytes
    #: The share of the scene that had been read, and of the map that is no mere preview.
    read: float = 1
    true: float = 1


class Views:
    """Scenes are named by their positions. Threads may share it."""

    def __init__(self, scenes: Sequence[Scene], scheduler: Scheduler) -> None:
        self._scenes, self._scheduler = scenes, scheduler
        self._stretch = lru_cache(256)(lambda n, bands: stretch_of(scenes[n], bands))
        self._lock, self._reader = threading.Lock(), ThreadPoolExecutor(1, "artex-pyramid")
        self._pyramids: dict[int, Pyramid] = {}
        self._wide: WideMap | None = None
        #: Why a scene could not be read whole.
        self.failures: dict[int, str] = {}

    def close(self) -> None:
        for pyramid in self._pyramids.values():
            pyramid.is_paused = True
        self._reader.shutdown(cancel_futures=True)

    def prepare(self, number: int) -> None:
        """Start reading a large scene for its wide views."""
        if View(self._scenes[number].area, COARSEST).is_coarse:
            self._pyramid(number)

    def share_read(self, number: int) -> float:
        pyramid = self._pyramids.get(number)
        return pyramid.progress if pyramid else 1

    def backscatter(
        self, number: int, bands: tuple[int, ...], view: View, *, despeckle: bool
    ) -> Drawn:
        """A JPEG of some bands."""
        scene, pyramid = self._scenes[number], self._pyramid(number) if view.is_coarse else None
        stretch, read = self._stretch(number, bands), pyramid.progress if pyramid else 1
        amplitude: NDArray
        if pyramid:
            view = pyramid.nearest(view)
            amplitude = pyramid.means[view.step][:, *view.cells(scene.area).slices][list(bands)]
        else:
            amplitude = read_view(scene, bands, view, self._scheduler)
        jpeg = as_jpeg(stretch, amplitude, despeckle=despeckle and view.step <= 2)
        return Drawn(view, jpeg, read)

    def map(self, number: int, model: Model, view: View, *, refine: bool) -> Drawn:
        """The planes of a model's map. With `refine`, more of a wide view is truly mapped first."""
        if not view.is_coarse:
            planes = map_view(self._scenes[number], model, view, self._scheduler)
            return Drawn(view, planes.tobytes())
        pyramid, wide = self._pyramid(number), self._wide
        if wide is None or wide.pyramid is not pyramid or wide.model is not model:
            self._wide = wide = WideMap(pyramid, model)
        view, read = pyramid.nearest(view), pyramid.progress
        if refine:
            wide.refine(view, self._scheduler)
        planes, true = wide.planes(view)
        return Drawn(view, planes.tobytes(), read, true)

    def _pyramid(self, number: int) -> Pyramid:
        """A scene's pyramid, which is filled before any other."""
        with self._lock:
            if next(reversed(self._pyramids), None) != number:
                for other in self._pyramids.values():
                    other.is_paused = True
                pyramid = self._pyramids.pop(number, None) or Pyramid(self._scenes[number])
                self._pyramids = dict([*self._pyramids.items(), (number, pyramid)][-_PYRAMIDS:])
                pyramid.is_paused = False
                self._reader.submit(self._fill, number, pyramid)
            return self._pyramids[number]

    def _fill(self, number: int, pyramid: Pyramid) -> None:
        self.failures.pop(number, None)
        try:
            pyramid.fill(self._scheduler)
        except Exception as error:  # which the executor would keep to itself
            self.failures[number] = sentence(error)


def map_view(scene: Scene, model: Model, view: View, scheduler: Scheduler) -> Bytes:
    """The true map of a view."""
    stage = model.stage(_OUTPUTS)
    strips = view.strips(scheduler.threads, _STRIP_BYTES // stage.bytes_per_pixel)
    return np.dstack(list(_map_windows(scene, stage, strips, view.step, scheduler)))


def _map_windows(
    scene: Scene, stage: Stage, windows: list[Window], step: int, scheduler: Scheduler
) -> Iterator[Bytes]:
    finish = partial(_planes, stage, step)
    return map_tiles("classify", Mapped(scene, stage), windows, finish, scheduler)


def _planes(stage: Stage, step: int, tile: Window, made: Made) -> Bytes:
    return stage_planes(stage, made, step)


class WideMap:
    """One model's map of one scene at a pyramid's step, as far as it has been made."""

    def __init__(self, pyramid: Pyramid, model: Model) -> None:
        self.pyramid, self.model, self._stage = pyramid, model, model.stage(_OUTPUTS)
        self._blocks: dict[Window, Bytes] = {}
        self._preview: tuple[View, float, Bytes] | None = None

    def _under(self, view: View) -> list[Window]:
        """The blocks that a view touches, from its middle outwards."""
        middle = np.reshape(view.window, (2, 2)).sum(axis=0)
        blocks = (b for b in self.pyramid.blocks if b.intersection(view.window).size)
        return sorted(blocks, key=lambda b: np.hypot(*np.reshape(b, (2, 2)).sum(axis=0) - middle))

    def refine(self, view: View, scheduler: Scheduler) -> None:
        """Map one more of a view's blocks on each thread."""
        blocks = [b for b in self._under(view) if b not in self._blocks][: scheduler.threads]
        made = _map_windows(self.pyramid.scene, self._stage, blocks, self.pyramid.step, scheduler)
        self._blocks.update(zip(blocks, made, strict=True))

    def planes(self, view: View) -> tuple[Bytes, float]:
        """A view's map, and the share of it that is the true one."""
        area, blocks = self.pyramid.scene.area, self._under(view)
        cells, done = view.cells(area), [block for block in blocks if block in self._blocks]
        if len(done) < len(blocks):
            planes = self._previewed(view).copy()
        else:
            planes = np.empty((3, *cells.shape), np.uint8)
        for block in done:
            own = View(block, view.step).cells(area)
            shared, true = own.intersection(cells), self._blocks[block]
            true = middles(true, view.step // self.pyramid.step)
            planes[:, *shared.relative_to(cells).slices] = true[:, *shared.relative_to(own).slices]
        return planes, len(done) / len(blocks)

    def _previewed(self, view: View) -> Bytes:
        preview, progress = self._preview, self.pyramid.progress
        if preview is None or preview[:2] != (view, progress):
            area = self.pyramid.scene.area
            stage = _for_thinned(self.model, view.step).stage(_OUTPUTS)
            keep, whole = view.cells(area), View(area, view.step).cells(area)
            block, skip = keep.with_halo(stage.halo, whole.shape), view.step // self.pyramid.step
            planes = thinned(self.pyramid.pixels, skip, block).astype(np.float32)
            made = stage_planes(stage, stage(planes, keep.relative_to(block)))
            self._preview = preview = view, progress, made
        return preview[2]


def _for_thinned(model: Model, step: int) -> Model:
    """A model for a scene with one pixel in `step`, which smooths over the same ground."""
    if not isinstance(model, ArtexModel) or (diffusion := model.settings.diffusion) is None:
        return model
    region = model.settings.region / step
    return replace(
        model, settings=replace(model.settings, region=region, diffusion=diffusion / step)
    )
