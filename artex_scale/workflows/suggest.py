"""Find the most useful places to label next."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import compress
from typing import NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray

from artex_scale.compute.scheduler import Scheduler, open_scheduler
from artex_scale.compute.tiles import Made, Mapped, map_tiles
from artex_scale.core.arguments import command
from artex_scale.core.errors import ArtexError
from artex_scale.core.legend import Legend
from artex_scale.core.locations import Location
from artex_scale.core.options import ReadOptions, SuggestOptions, checked, pick
from artex_scale.core.stage import MapOutputs, Output, Planes, Progress, Stage, silent
from artex_scale.core.window import Window
from artex_scale.geo.grid import Grid
from artex_scale.labels import day_of, scenes_of_date
from artex_scale.labels.requests import (
    SUGGESTIONS,
    Region,
    check_destination,
    open_region,
    unanswered_region,
    write_requests,
)
from artex_scale.model import Model, load_model
from artex_scale.read import SceneOptions, Source, open_scenes
from artex_scale.read.find import find_scenes
from artex_scale.scene import Scene
from artex_scale.storage.publish import check_outputs
from artex_scale.training.queries import Squares, choose_squares, find_squares

TILE = 1024  # fixed, since no square crosses the edge of a tile
_POOL = 200  # candidates that are kept for each square that is wanted


@dataclass(frozen=True)
class Suggestion:
    """A square of a scene, with the model's likeliest class there and why it is asked about."""

    scene: str
    window: Window
    guess: str
    confidence: float
    reason: str
    #: The solar day of the scene, on which an answer holds.
    date: datetime.date | None = None


class SearchArea(NamedTuple):
    """Tiles of a scene, in which squares must lie within all the `regions`."""

    scene: Scene
    tiles: Sequence[Window]
    regions: Sequence[Region]


@command
def suggest(
    model: Location | Model,
    scenes: Source,
    output: Location | None = None,
    *,
    progress: Progress = silent,
    **given: Unpack[SuggestOptions],
) -> list[Suggestion]:
    """The `count` squares of `size` pixels whose labels would teach `model` most, best first.

    `output` gets them as polygons with an empty `class` field. If it is an earlier round's file,
    its answers stay, and are not asked for again. `within` limits the squares to polygons, or to
    where a raster is not 0. They come from a fixed grid, so `chunk` changes nothing.
    """
    options = checked(SuggestOptions, given)
    count, size, within = options["count"], options["size"], options["within"]
    reading = SceneOptions(**pick(ReadOptions, options))
    trained = load_model(model, baseline=bool(reading.baseline))
    every = open_scenes(find_scenes(scenes), reading, expects=trained.expects)
    opened = scenes_of_date(every, options["label_date"])
    if output is not None:
        inputs = [model, within, *(path for scene in every for path in scene.paths)]
        check_outputs([(output, SUGGESTIONS)], inputs)
        check_destination(output, [scene.grid for scene in opened])
    allowed = [] if within is None else [open_region(within)]
    searches = [
        SearchArea(
            scene,
            list(scene.area.tiles(TILE)),
            allowed + ([unanswered_region(output, scene.grid)] if output else []),
        )
        for scene in opened
    ]
    with open_scheduler(options["workers"], options["scheduler"]) as scheduler:
        found = find_places(trained, searches, count, size, scheduler, progress)
    if not found:
        raise ArtexError(
            f"No square of {size} pixels lies wholly on data in {opened[0].source}: "
            "give a smaller --size or a larger area."
        )

    homes, places = zip(*found, strict=True)
    if output is not None:
        names = ["guess", "confidence", "reason", "scene"]
        names += ["date"] * any(place.date for place in places)
        notes = {name: [getattr(place, name) for place in places] for name in names}
        write_requests(output, [s.grid for s in homes], [place.window for place in places], notes)
    return list(places)


def find_places(
    model: Model,
    searches: Sequence[SearchArea],
    count: int,
    size: int,
    scheduler: Scheduler,
    progress: Progress = silent,
) -> list[tuple[Scene, Suggestion]]:
    """Up to `count` suggestions, best first, each with its scene."""
    pool, done, total = None, 0, sum(tile.size for search in searches for tile in search.tiles)
    for number, (scene, tiles, regions) in enumerate(searches):
        stage = model.suited_to(scene).stage(MapOutputs(probabilities=True, novelty=True))
        if regions:
            is_open = scheduler.map("regions", partial(_has_room, regions, scene.grid), tiles)
            tiles = list(compress(tiles, is_open))
        mapped = Mapped(scene, _WithAmplitude(stage, scene.bands))
        find = partial(_search_tile, number, stage, regions, size, scene.grid)
        for tile, squares in zip(
            tiles, map_tiles("suggest", mapped, tiles, find, scheduler), strict=True
        ):
            pool = pool if squares is None else squares.best(_POOL * count, pool)
            done += tile.size
            progress("Searching", done, total)
    if pool is None:
        return []
    homes = {i: searches[pool.scenes[i]].scene for i in choose_squares(pool, count, size)}
    return [(home, _describe(pool, i, size, home, model.legend)) for i, home in homes.items()]


class _WithAmplitude:
    """A stage that also gives the scene's bands."""

    def __init__(self, stage: Stage, bands: tuple[str, ...]) -> None:
        self.outputs = (*stage.outputs, Output("amplitude", bands, np.dtype(np.float32), np.nan))
        self.halo, self.bytes_per_pixel = stage.halo, stage.bytes_per_pixel
        self._stage, self._bands = stage, len(bands)

    def __call__(self, block: Planes, keep: Window) -> dict[str, NDArray]:
        return {"amplitude": block[: self._bands, *keep.slices].copy()} | self._stage(block, keep)


def _allowed(regions: Sequence[Region], grid: Grid, tile: Window) -> NDArray[np.bool_]:
    return reduce(np.logical_and, (each(grid, tile) for each in regions), np.ones(tile.shape, bool))


def _has_room(regions: Sequence[Region], grid: Grid, tile: Window) -> bool:
    return bool(_allowed(regions, grid, tile).any())


def _search_tile(
    number: int,
    stage: Stage,
    regions: Sequence[Region],
    size: int,
    grid: Grid,
    tile: Window,
    made: Made,
) -> Squares | None:
    if min(tile.shape) < size:
        return None
    amplitude, allowed = made["amplitude"], _allowed(regions, grid, tile)
    scale = next(output.scale for output in stage.outputs if output.name == "novelty")
    return find_squares(
        amplitude,
        made["probabilities"],
        made["novelty"][0] * np.float32(scale),
        allowed & ~np.isnan(amplitude[0]),
        size=size,
        scene=number,
        window=tile,
    )


def _describe(pool: Squares, index: int, size: int, scene: Scene, legend: Legend) -> Suggestion:
    top, left = pool.corners[index].tolist()
    probabilities = pool.probabilities[index]
    second, first = (legend.names[i] for i in np.argsort(probabilities, kind="stable")[-2:])
    is_strange = pool.strangeness[index] > pool.doubt[index]
    return Suggestion(
        scene.name,
        Window(top, left, top + size, left + size),
        guess=first,
        confidence=round(float(probabilities.max()), 2),
        reason="unlike every class" if is_strange else f"torn between {first} and {second}",
        date=day_of(scene),
    )
