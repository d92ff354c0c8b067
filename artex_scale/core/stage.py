"""What the engine needs to know of anything that it runs over a scene."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol, TypeVar, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.legend import Legend
from artex_scale.core.window import Shape, Window

#: A C-contiguous float32 array whose last two axes are rows and columns.
Planes = NDArray[np.float32]

Result = TypeVar("Result")

#: Outputs that go into `x.NAME.tif`, beside `x.tif`.
SIDE_OUTPUTS = ("confidence", "probabilities", "novelty")


@dataclass(frozen=True)
class Output:
    """One raster that a stage makes. A stored value times `scale` is the true one."""

    name: str
    bands: tuple[str, ...]
    dtype: np.dtype
    nodata: float
    scale: float = 1.0
    legend: Legend | None = None
    #: Whether only artex reads it, so that it needs no overviews.
    is_working: bool = False

    def blank(self, shape: Shape) -> NDArray:
        """`(bands, rows, columns)` of nodata."""
        return np.full((len(self.bands), *shape), self.nodata, self.dtype)


@runtime_checkable
class Stage(Protocol):
    """A pure function of a block of a scene, which looks no further than `halo` pixels.

    The block is `(planes, rows, columns)`, as `Scene.read_date` gives it, and starts on a multiple
    of `window.ALIGNMENT`. Each side of `keep` is either `halo` inside the block, or nearer only
    because the scene ends there. The result holds a `(bands, *keep.shape)` array for each output,
    with the same bits whichever block it came from, and with nodata wherever the block has.
    """

    @property
    def halo(self) -> int: ...

    @property
    def outputs(self) -> tuple[Output, ...]: ...

    @property
    def bytes_per_pixel(self) -> int:
        """Peak working memory for each pixel of the block."""

    def __call__(self, block: Planes, keep: Window) -> dict[str, NDArray]: ...


class BlockScan(Protocol):
    """Gathers statistics of a whole scene, over blocks and in an order that no setting changes."""

    def __call__(
        self, function: Callable[[Planes, Window], Result], *, halo: int
    ) -> Iterator[Result]: ...


@dataclass(frozen=True)
class MapOutputs:
    """What is wanted beside the class map. `unknown` makes a class of unfamiliar pixels."""

    confidence: bool = False
    probabilities: bool = False
    novelty: bool = False
    unknown: bool = False


class Progress(Protocol):
    """Told of work as it is done. `total` may grow while an archive's scenes are opened."""

    def __call__(self, task: str, done: int, total: int) -> None: ...


def silent(task: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""
