"""The backscatter and the map of any view of the scenes, with what is kept between views."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import NamedTuple

from numpy.typing import NDArray

from artex_scale.compute.scheduler import Scheduler
from artex_scale.errors import sentence
from artex_scale.labelling import imagery
from artex_scale.labelling.imagery import COARSEST, Pyramid, View
from artex_scale.labelling.mapping import WideMap, map_view
from artex_scale.model import Model
from artex_scale.scene import Scene

_PYRAMIDS = 2  # so that the user can step to and fro between two dates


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
