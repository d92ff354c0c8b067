"""The built-in map of water, which the page shows until the labels give a model of their own."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest

import numpy as np

from artex_scale.compute.scheduler import Scheduler
from artex_scale.core.errors import ArtexError
from artex_scale.core.window import Window
from artex_scale.label_page.views import View, Views, map_view
from artex_scale.model import Model, load_model
from artex_scale.model.water import FILE
from artex_scale.read import SceneOptions, Source, open_scenes
from artex_scale.scene import Scene
from artex_scale.simulate import squares_inside

#: So many squares of each class are drawn, from so many tiles, with this much of it round each.
_SQUARES, _SIDE, _MARGIN = 8, 10, 2
_TILES, _TILE = 12, 1024


class Start:
    """The page's scenes as the built-in model reads them."""

    def __init__(self, model: Model, scenes: Sequence[Scene], scheduler: Scheduler) -> None:
        self._scenes, self._scheduler = scenes, scheduler
        self.models = [model.suited_to(scene) for scene in scenes]
        self.legend, self.views = model.legend, Views(scenes, scheduler)

    @classmethod
    def of(
        cls,
        sources: Sequence[Source],
        reading: SceneOptions,
        shown: Sequence[Scene],
        scheduler: Scheduler,
    ) -> "Start | None":
        """None unless the model takes every scene that is `shown`."""
        model = load_model(FILE, baseline=bool(reading.baseline))
        try:
            scenes = open_scenes(sources, reading, expects=model.expects)
        except ArtexError:
            return None
        ours, theirs = ([(s.grid, s.area) for s in each] for each in (scenes, shown))
        return cls(model, scenes, scheduler) if ours == theirs else None

    def squares(self, number: int) -> Iterator[tuple[str, Window]]:
        """Squares well inside each class of a scene's map, by the name of that."""
        scene, random = self._scenes[number], np.random.default_rng(0)
        tiles = list(scene.area.tiles(_TILE))
        maps = {
            tile: map_view(scene, self.models[number], View(tile, 1), self._scheduler)[0]
            for tile in (tiles[index] for index in random.permutation(len(tiles))[:_TILES])
        }
        for index, name in enumerate(self.legend.names, 1):
            found = (
                [
                    square.grown(-_MARGIN).moved(tile.top, tile.left)
                    for square in squares_inside(
                        classes == index, _SQUARES, _SIDE + 2 * _MARGIN, random
                    )
                ]
                for tile, classes in maps.items()
            )
            in_turn = filter(None, chain.from_iterable(zip_longest(*found)))
            yield from ((name, square) for square in islice(in_turn, _SQUARES))
