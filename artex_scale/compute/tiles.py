"""A stage on one window of a scene, and how large those windows should be."""

import math
from collections.abc import Callable, Iterator
from functools import partial

from numpy.typing import NDArray

from artex_scale.compute.scheduler import Scheduler
from artex_scale.core.stage import BlockScan, Planes, Result, Stage
from artex_scale.core.window import Window, round_up
from artex_scale.scene import Scene
from artex_scale.storage.retries import with_retries

#: A scan's blocks, which no setting may change: sums over other blocks would round otherwise.
SCAN_SIDE = 1024

#: Working memory for a tile. More would save little halo, and scenes of all sizes need alike.
_AMPLE_BYTES = 300 << 20
#: A tile up to this side decodes most blocks of a compressed file twice, and so may have more.
_NARROW_SIDE, _NARROW_BYTES = 1536, 480 << 20
_SMALL_BYTES = 64 << 20  # which any machine that runs Python can spare
SIDES = range(4096, 0, -256)


def read_block(scene: Scene, block: Window) -> Planes:
    """`Scene.read_date`, tried again if a disk or server fails for a moment."""
    return with_retries(partial(scene.read_date, block), scene.paths)


def run_tile(scene: Scene, stage: Stage, window: Window) -> dict[str, NDArray]:
    """A stage's outputs for `window`, computed from a block that holds its halo."""
    return _on_block(stage, stage.halo, scene, window)


def _on_block(
    function: Callable[[Planes, Window], Result], halo: int, scene: Scene, window: Window
) -> Result:
    return function(*read_tile(halo, scene, window))


def read_tile(halo: int, scene: Scene, window: Window) -> tuple[Planes, Window]:
    """A block that holds `window` with its halo, and where the window lies in it."""
    block = window.with_halo(halo, scene.shape)
    return read_block(scene, block), window.relative_to(block)


def scan_of(scene: Scene, scheduler: Scheduler) -> BlockScan:
    """Runs a function over fixed blocks of the scene's area, and yields its results in order."""

    def scan(function: Callable[[Planes, Window], Result], *, halo: int) -> Iterator[Result]:
        tiles = scene.area.tiles(SCAN_SIDE)
        blocks = ((scene, tile.with_halo(halo, scene.shape), tile) for tile in tiles)
        return scheduler.map_windows("scan", partial(_on_block, function, halo), blocks)

    return scan


def tile_bytes(stage: Stage, side: int) -> int:
    """The peak memory of one tile in the middle of a scene."""
    return (side + 2 * round_up(stage.halo)) ** 2 * stage.bytes_per_pixel


def tile_side(
    stage: Stage, area: Window, scheduler: Scheduler, *, scenes: int = 1, held: int = 0
) -> int:
    """The side of the fewest tiles that suit a thread and, among `scenes`, leave none idle.

    The thread also has `held` bytes for each pixel of a tile, of others that are read or written.
    """
    if area.size * stage.bytes_per_pixel <= _SMALL_BYTES and max(area.shape) <= 1024:
        return 1024
    threads, memory = math.ceil(scheduler.threads / scenes), scheduler.memory_per_thread
    memory = memory * stage.bytes_per_pixel // (stage.bytes_per_pixel + held)
    fair_share = max(math.isqrt(area.size // threads), 1024) if threads > 1 else math.inf

    def suits(side: int) -> bool:
        mostly_halo = side <= 3 * stage.halo  # then more memory saves a great deal of work
        ample = _NARROW_BYTES if side <= _NARROW_SIDE else _AMPLE_BYTES
        budget = memory // 2 if mostly_halo else min(memory // 2, ample)
        return side <= fair_share and tile_bytes(stage, side) <= budget

    def count(side: int) -> int:
        return math.prod(-(-length // side) for length in area.shape)

    fewest = count(next(filter(suits, SIDES), SIDES[-1]))
    return min(side for side in SIDES if count(side) == fewest)
