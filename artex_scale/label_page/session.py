"""One sitting at the page: its scenes, labels and model, as the JSON that the page asks for."""

import hashlib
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
from artex_scale.core.errors import ArtexError
from artex_scale.core.legend import to_hex
from artex_scale.core.locations import file_name
from artex_scale.core.stage import Progress
from artex_scale.core.window import Window
from artex_scale.label_page.document import Document, Snapshot, UnavailableError
from artex_scale.label_page.learner import Learned, Learner
from artex_scale.label_page.start import Start
from artex_scale.label_page.views import Drawn, View, Views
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
_MOST_ANSWERS = 1000

#: A row and a column.
Place = tuple[float, float]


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
        start: Start | None,
        seed: int,
        saved_as: str,
        command: str,
    ) -> None:
        self.scenes, self.document = scenes, document
        self._train, self._scheduler, self._start = train, scheduler, start
        self._saved_as, self._command, self._saved_revision = saved_as, command, -1
        self._news, self._tick, self._progress = threading.Condition(), 0, ""
        self._saving, self._searches = threading.Lock(), 0
        self._editing, self._answers = threading.Lock(), dict[str | None, Json]()
        self._is_sample = document.current().is_sample
        by_time = sorted(enumerate(scenes), key=lambda each: str(each[1].time))
        self._frames = [{"scene": n, **frame} for n, scene in by_time for frame in _frames(scene)]
        self.views, self._first = Views(scenes, scheduler), document.first_scene()
        self.views.prepare(self._first)  # while the browser starts
        to_show = partial(train, progress=self._note_progress, save=False)
        self._learner = Learner(document, scenes, to_show, seed, scheduler, self._announce)

    def close(self) -> None:
        self.views.close()
        if self._start:
            self._start.views.close()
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
        except UnavailableError as error:
            return {"tick": tick, "unreadable": str(error)}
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
            "start": self._start and (None if learner.learned else _describe_start(self._start)),
            "disputes": self._disputes(labels),
            "training": (self._progress or "Training") if learner.is_training else None,
            "problem": self.views.failures.get(number) or problem or labels.problem,
            "read": self.views.share_read(number),
            "isSaved": self._saved_revision == labels.revision,
        }

    def outline(self) -> Json:
        """What never changes: the files, and each date that can be shown."""
        return {
            "labels": file_name(self.document.location),
            "isSample": self._is_sample,
            "model": file_name(self._saved_as),
            "command": self._command,
            "frames": self._frames,
            "start": [frame["scene"] for frame in self._frames].index(self._first),
        }

    def scene(self, number: int) -> Json:
        scene = self.scenes[number]
        return {
            "area": scene.area,
            "lattice": place_lattice(scene.grid, scene.area),
            "pixelSize": scene.grid.pixel_size,
            "bands": scene.bands,
        }

    def same_place(self, number: int, other: int, row: float, column: float) -> Place | None:
        """Where a pixel of the `other` scene lies in this one, if it does."""
        grid, theirs = self.scenes[number].grid, self.scenes[other].grid
        if grid != theirs:
            world = theirs.georef.to_world(column, row, theirs.crs)
            column, row = map(float, grid.georef.to_pixels(*world, theirs.crs))
        top, left, bottom, right = self.scenes[number].area
        return (row, column) if top <= row < bottom and left <= column < right else None

    def next_frame(self, index: int, by: int, row: float, column: float) -> int:
        """The frame of the next day that shows a pixel of this one. `by` is 1 or -1."""
        frames, shown = self._frames, self._frames[index]["scene"]
        ahead = range(index + by, len(frames) if by > 0 else -1, by)
        if ahead and frames[index]["day"] and frames[ahead[0]]["scene"] != shown:
            for day, same in groupby(ahead, lambda each: frames[each]["day"]):
                places = {i: self.same_place(frames[i]["scene"], shown, row, column) for i in same}
                covering = [(frames[i]["scene"], place, i) for i, place in places.items() if place]
                if covering and day != frames[index]["day"]:
                    return max(covering, key=lambda each: self._has_data(*each[:2]))[2]
        return next((i for i in ahead if frames[i]["day"] != frames[index]["day"]), index + by)

    def _has_data(self, number: int, place: Place) -> bool:
        row, column = map(int, place)
        return bool(self.scenes[number].has_data(Window(row, column, row + 1, column + 1)).any())

    def where(self, key: str, shown: int, labels: Snapshot | None = None) -> Json:
        """The scene on which to see a feature, and its place there. The one `shown` comes first."""
        labels, found = labels or self._learner.follow(), dict[str, object](scene=None)
        days, position = list(map(day_of, self.scenes)), labels.position(key)
        for number in sorted(range(len(days)), key=lambda n: (n != shown, days[n] != days[shown])):
            if outline := labels.outlines(number, self.scenes[number].grid).get(position):
                column, row = shapely.get_coordinates(outline.representative_point())[0]
                if place := self.same_place(number, number, row, column):
                    here: Json = {"key": key, "scene": number, "place": place}
                    if self._has_data(number, place):
                        return here
                    found = here if found["scene"] is None else found
        return found

    def features(self, number: int) -> Json:
        """The labels to show on a scene, or all the `points` of a sample.

        Those are in an order that only their places decide, and their ids are left out, since a
        sample may have been written stratum by stratum.
        """
        labels = self._learner.follow()
        rows = [{"key": k, "name": name} for k, name in zip(labels.keys, labels.names, strict=True)]
        if self._is_sample:
            places = shapely.to_wkb(labels.shapes.geometries)
            lots = [hashlib.sha256(place or b"").digest() for place in places]
            points = [rows[i] for i in sorted(range(len(rows)), key=lots.__getitem__)]
            return {"revision": labels.revision, "features": [], "points": points}
        features = [
            rows[position]
            | {
                "title": labels.shapes.title(position),
                "geometry": shapely.geometry.mapping(outline),
            }
            for position, outline in labels.outlines(number, self.scenes[number].grid).items()
        ]
        return {"revision": labels.revision, "features": features, "points": []}

    def problems(self, number: int) -> Json:
        labels = self._learner.follow()
        return {labels.keys[p]: t for p, t in labels.problems(number, self.scenes[number]).items()}

    def edit(self, name: str | None, action: Callable[[], Json]) -> Json:
        """Run an edit and start learning from it, but only once for a `name` that comes again."""
        with self._editing:
            try:
                result = self._answers[name] if name in self._answers else action()
            finally:
                self._announce()
            if name:
                self._answers = dict([*self._answers.items(), (name, result)][-_MOST_ANSWERS:])
        return result | {"tick": self._tick, "revision": self._learner.follow().revision}

    def revert(self, shown: int, *, redo: bool) -> Json:
        """Undo or redo, and tell of the class that it renames, or where its feature is."""
        renamed, before, after = self.document.revert(redo=redo)
        for labels, other in () if renamed else [(after, before), (before, after)]:
            for key in set(labels.keys) - set(other.keys):
                return self.where(key, shown, labels)
        return {"renamed": renamed}

    def map(self, number: int, view: View, *, refine: bool) -> tuple[Drawn, Json]:
        """The latest model's map of a view, and the facts of that model."""
        if (start := self._start) and not self._learner.learned:
            drawn = start.views.map(number, start.models[number], view, refine=refine)
            return drawn, _describe_start(start)
        learned = self._learned()
        return self.views.map(number, learned.model, view, refine=refine), _describe(learned)

    def adopt(self, number: int) -> Json:
        """Add labels from the built-in map of a scene, for the user's own to correct."""
        squares = list(self._start.squares(number)) if self._start else []
        if not squares:
            raise ArtexError("There is no built-in map of this scene to take labels from.")
        boxes = [(shapely.box(w.left, w.top, w.right, w.bottom), name) for name, w in squares]
        self.document.add(number, boxes)
        return {}

    def suggestions(self, number: int) -> list[Json]:
        """Unlabelled places that would teach most. Of a large scene, each call searches a part."""
        scene, learned = self.scenes[number], self._learned()
        tiles, self._searches = list(scene.area.tiles(TILE)), self._searches + 1
        drawn = np.random.default_rng(self._searches).permutation(len(tiles))[:_SEARCHED_TILES]
        labelled = self._learner.follow().labels.get(number)
        region = outside(labelled.outlines(scene.grid).values() if labelled else [])
        search = SearchArea(scene, [tiles[index] for index in sorted(drawn)], [region])
        found = find_places(learned.model, [search], _SUGGESTIONS, _SQUARE, self._scheduler)
        return [asdict(place) for _, place in found]

    def _disputes(self, labels: Snapshot) -> list[Json]:
        """The labels that held-out models dispute, and that have not been changed since."""
        found: dict[str, Json] = {}
        if learned := self._learner.learned:
            for each in learned.model.facts.disputes:
                key = learned.labels.keys[each["number"]]
                found.setdefault(key, each | {"key": key})
        return [each for key, each in found.items() if key in labels.keys]

    def save(self) -> None:
        """Train on the file just as `artex train` would, and write the model."""
        with self._saving:
            labels = self._learner.follow()
            model = self._train(self._scheduler, progress=self._note_progress, save=True)
            if self._learner.follow().revision == labels.revision:
                self._saved_revision = labels.revision
                self._learner.offer(model, labels)
            self._announce()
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
    }


def _describe_start(start: Start) -> Json:
    names, colours = start.legend.names, map(to_hex, start.legend.colours)
    return {
        "number": 0,
        "classes": names,
        "colours": dict(zip(names, colours, strict=True)),
        "limit": start.models[0].facts.novelty_limit,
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

    day = day_of(scene)
    return [{"title": title(bands), "bands": bands, "day": day and str(day)} for bands in frames]
