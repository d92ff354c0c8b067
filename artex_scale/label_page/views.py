"""The backscatter and the map of any view of the scenes, with what is kept between views.

A close view is mapped as `classify` would map it. A wide one has too many pixels for that, so it
first gets a preview, made from a thinned copy of the scene, and then the true map block by block.
"""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from artex_scale.compute.scheduler import Scheduler
from artex_scale.compute.tiles import Made, Mapped, map_tiles
from artex_scale.core.errors import sentence
from artex_scale.core.stage import MapOutputs, Stage
from artex_scale.core.window import Window
from artex_scale.label_page import imagery
from artex_scale.label_page.drafts import for_thinned
from artex_scale.label_page.imagery import COARSEST, Pyramid, View, thinned
from artex_scale.model import Model
from artex_scale.report.planes import Bytes, middles, stage_planes
from artex_scale.scene import Scene

_PYRAMIDS = 2  # so that the user can step to and fro between two dates

_OUTPUTS = MapOutputs(confidence=True, novelty=True)
_STRIP_BYTES = 300 << 20  # of a thread's working memory, besides that of the halo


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
        self._stretch = lru_cache(256)(lambda n, bands: imagery.stretch_of(scenes[n], bands))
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
            amplitude = imagery.read_view(scene, bands, view, self._scheduler)
        jpeg = imagery.as_jpeg(stretch, amplitude, despeckle=despeckle and view.step <= 2)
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
            area, stage = (
                self.pyramid.scene.area,
                for_thinned(self.model, view.step).stage(_OUTPUTS),
            )
            keep, whole = view.cells(area), View(area, view.step).cells(area)
            block, skip = keep.with_halo(stage.halo, whole.shape), view.step // self.pyramid.step
            planes = thinned(self.pyramid.pixels, skip, block).astype(np.float32)
            made = stage_planes(stage, stage(planes, keep.relative_to(block)))
            self._preview = preview = view, progress, made
        return preview[2]
