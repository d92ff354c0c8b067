"""One sitting at the page: its scenes, labels and model, as the JSON that the page asks for."""

import json
import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from itertools import groupby
from typing import Protocol

import numpy as np
import shapely

from artex_scale.compute.scheduler import Scheduler
from artex_scale.core.errors import EXPECTED, ArtexError, sentence
from artex_scale.core.legend import to_hex
from artex_scale.core.locations import file_name
from artex_scale.core.stage import Progress
from artex_scale.label_page.document import Document
from artex_scale.label_page.imagery import View
from artex_scale.label_page.learner import Learned, Learner
from artex_scale.label_page.views import Drawn, Views
from artex_scale.labels import day_of
from artex_scale.labels.requests import outside
from artex_scale.model import Model
from artex_scale.report.planes import place_lattice
from artex_scale.report.wording import percent
from artex_scale.scene import Scene
from artex_scale.scores.tables import Json
from artex_scale.workflows.suggest import TILE, SearchArea, find_places

log = logging.getLogger(__name__)

_SEARCHED_TILES = 12
_SUGGESTIONS, _SQUARE = 10, 16


class Train(Protocol):
    """Runs `train` on the label file: to keep its model, or only to show it."""

    def __call__(self, scheduler: Scheduler, *, progress: Progress, save: bool) -> Model: ...


class Session:
    """`saved_as` is where the model goes, and `command` is what then maps the scenes with it."""

    def __init__(
        self,
        scenes: Sequence[Scene],
        document: Document,
        train: Train,
        scheduler: Scheduler,
        *,
        seed: int,
        saved_as: str,
        command: str,
    ) -> None:
        self.scenes, self.document = scenes, document
        self._train, self._scheduler = train, scheduler
        self._saved_as, self._command, self._saved_revision = saved_as, command, -1
        self._news, self._tick, self._progress = threading.Condition(), 0, ""
        self._saving, self._searches = threading.Lock(), 0
        self.views, self._first = Views(scenes, scheduler), document.first_scene()
        self.views.prepare(self._first)  # while the browser starts
        to_show = partial(train, progress=self._note_progress, save=False)
        self._learner = Learner(document, scenes, to_show, seed, scheduler, self._announce)

    def close(self) -> None:
        self.views.close()
        self._learner.close()

    def _announce(self) -> None:
        with self._news:
            self._tick += 1
            self._news.notify_all()

    def _note_progress(self, task: str, done: int, total: int) -> None:
        self._progress = f"{task}, {done / total:.0%}" if done < total else ""

    def state(self, number: int, after: int, seconds: float) -> Json:
        """All that changes while a scene is shown, once there is news since the tick `after`."""
        with self._news:
            self._news.wait_for(lambda: self._tick != after, seconds)
            tick = self._tick
        learner = self._learner
        try:
            labels, problem = learner.follow(), learner.problem
        except EXPECTED as error:  # another program may be half way through saving the file
            return {"tick": tick, "unreadable": sentence(error)}
        return {
            "tick": tick,
            "revision": labels.revision,
            "classes": [
                {
                    "name": each.name,
                    "colour": each.colour and to_hex(each.colour),
                    "count": labels.names.count(each.name),
                }
                for each in self.document.classes()
            ],
            "canUndo": self.document.can_undo,
            "canRedo": self.document.can_redo,
            "model": learner.learned and _describe(learner.learned),
            "training": (self._progress or "Training") if learner.is_training else None,
            "problem": self.views.failures.get(number) or problem or labels.problem,
            "read": self.views.share_read(number),
            "isSaved": self._saved_revision == labels.revision,
        }

    def outline(self) -> Json:
        """What never changes: the files, and each date that can be shown."""
        frames = [
            {"scene": number, **frame}
            for number, scene in sorted(enumerate(self.scenes), key=lambda each: str(each[1].time))
            for frame in _frames(scene)
        ]
        return {
            "labels": file_name(self.document.location),
            "model": self._saved_as,
            "command": self._command,
            "frames": frames,
            "start": [frame["scene"] for frame in frames].index(self._first),
        }

    def scene(self, number: int) -> Json:
        scene = self.scenes[number]
        return {
            "area": scene.area,
            "lattice": place_lattice(scene.grid, scene.area),
            "pixelSize": scene.grid.pixel_size,
            "bands": scene.bands,
        }

    def same_place(self, number: int, other: int, row: float, column: float) -> Json:
        """Where a pixel of the `other` scene lies in this one, if it does."""
        grid, theirs = self.scenes[number].grid, self.scenes[other].grid
        if grid != theirs:
            world = theirs.georef.to_world(column, row, theirs.crs)
            column, row = map(float, grid.georef.to_pixels(*world, theirs.crs))
        top, left, bottom, right = self.scenes[number].area
        is_inside = top <= row < bottom and left <= column < right
        return {"isSameGrid": grid == theirs, "place": [row, column] if is_inside else None}

    def features(self, number: int) -> Json:
        labels = self._learner.follow()
        outlines = labels.outlines(number, self.scenes[number].grid)
        return {
            "revision": labels.revision,
            "features": [
                {
                    "key": labels.keys[position],
                    "id": int(labels.shapes.ids[position]),
                    "name": labels.names[position],
                    "geometry": json.loads(shapely.to_geojson(outline)),
                }
                for position, outline in outlines.items()
            ],
        }

    def edit(self, action: Callable[[], str | None]) -> Json:
        """Run one of the document's edits, and start learning from it."""
        try:
            result = action()
        finally:
            self._announce()
        return {"result": result, "tick": self._tick, "revision": self._learner.follow().revision}

    def map(self, number: int, view: View, *, refine: bool) -> tuple[Drawn, Json]:
        """The latest model's map of a view, and the facts of that model."""
        learned = self._learned()
        return self.views.map(number, learned.model, view, refine=refine), _describe(learned)

    def suggestions(self, number: int) -> list[Json]:
        """Unlabelled places that would teach most. Of a large scene, each call searches a part."""
        scene, learned = self.scenes[number], self._learned()
        tiles, self._searches = list(scene.area.tiles(TILE)), self._searches + 1
        drawn = np.random.default_rng(self._searches).permutation(len(tiles))[:_SEARCHED_TILES]
        labelled = self._learner.follow().labels.get(number)
        region = outside(labelled.file.outlines(scene.grid).values() if labelled else [])
        search = SearchArea(scene, [tiles[index] for index in sorted(drawn)], [region])
        found = find_places(learned.model, [search], _SUGGESTIONS, _SQUARE, self._scheduler)
        return [asdict(place) for _, place in found]

    def disputes(self) -> list[Json]:
        """The labels that held-out models dispute, each with its scene and key."""
        learned, found = self._learned(), []
        for dispute in learned.model.facts.disputes:
            point = shapely.Point(dispute.column + 0.5, dispute.row + 0.5)
            for number, labels in learned.labels.labels.items():
                scene = self.scenes[number]
                outlines = labels.file.outlines(scene.grid) if scene.name == dispute.scene else {}
                if near := [p for p in outlines if learned.labels.names[p] == dispute.labelled_as]:
                    position = near[shapely.distance([outlines[p] for p in near], point).argmin()]
                    key = learned.labels.keys[position]
                    found.append(asdict(dispute) | {"scene": number, "key": key})
                    break
        return found

    def save(self) -> None:
        """Train on the file just as `artex train` would, and write the model."""
        with self._saving:
            labels = self._learner.follow()
            model = self._train(self._scheduler, progress=self._note_progress, save=True)
            if self._learner.follow().revision == labels.revision:
                self._saved_revision = labels.revision
                self._learner.offer(model, labels)
            log.info("Saved %s. To map the scenes: %s", self._saved_as, self._command)

    def _learned(self) -> Learned:
        if learned := self._learner.learned:
            return learned
        raise ArtexError("There is no model yet: draw polygons of two classes.")


def _describe(learned: Learned) -> Json:
    facts = learned.model.facts
    scores = facts.scores
    return {
        "number": learned.number,
        "revision": learned.labels.revision,
        "isDraft": learned.is_draft,
        "classes": facts.legend.names,
        "limit": facts.novelty_limit,
        "accuracy": scores and percent(1 - scores["balanced_error"]),
        "disputes": len(facts.disputes),
    }


def _frames(scene: Scene) -> list[Json]:
    """A scene's dates, each with the bands that it has. A stack or a series has several."""
    dates = groupby(range(len(scene.bands)), key=lambda band: scene.channels[band].date)
    frames = [list(bands) for _, bands in dates]

    def title(bands: list[int]) -> str:
        overpass = scene.channels[bands[0]].overpass
        day = f"{overpass.time:%Y-%m-%d}" if overpass and overpass.time else day_of(scene)
        named = ", ".join(scene.bands[band] for band in bands)
        is_told = len(frames) == 1 or overpass
        return " · ".join(map(str, filter(None, [day, not is_told and named, scene.name])))

    return [{"title": title(bands), "bands": bands} for bands in frames]
