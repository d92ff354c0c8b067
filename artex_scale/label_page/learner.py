"""Keeps a model in step with the label file: a draft at once, and `train`'s own in a pause."""

import logging
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import cast

import numpy as np
import shapely
from dask.typing import Key

from artex_scale.compute.graph import Graph
from artex_scale.compute.scheduler import Local, OnResult, Scheduler
from artex_scale.core.errors import EXPECTED, ArtexError, sentence
from artex_scale.core.legend import Legend
from artex_scale.feature.presets import sampled_features
from artex_scale.label_page.document import Document, Snapshot
from artex_scale.labels.vector import LabelShapes
from artex_scale.model import ArtexModel, Model
from artex_scale.scene import Scene
from artex_scale.training.counting import count_labels
from artex_scale.training.fitting import fit_model
from artex_scale.training.recipe import Recipe
from artex_scale.training.sampling import Sampler
from artex_scale.training.updating import merge

log = logging.getLogger(__name__)

_PAUSE = 1.5  # seconds without an edit, after which full training starts


@dataclass(frozen=True, eq=False)
class Learned:
    """A model, and the labels that it is of. Later ones have higher numbers."""

    number: int
    model: Model
    labels: Snapshot
    is_draft: bool


class _OvertakenError(Exception):
    """The labels have changed since training began."""


class _Interruptible(Local):
    """Calls `check`, which may raise, before each graph and after each of its results."""

    def __init__(self, threads: int, check: Callable[[], None]) -> None:
        super().__init__(threads)
        self._check = check

    def run(self, graphs: Iterable[Graph], on_result: OnResult, priority: int = 0) -> None:
        def checked(key: Key, result: object) -> None:
            self._check()
            on_result(key, result)

        self._check()
        super().run(graphs, checked)


class Learner:
    """`train` learns from the file on a given scheduler. `on_change` is called at any news."""

    def __init__(
        self,
        document: Document,
        scenes: Sequence[Scene],
        train: Callable[[Scheduler], Model],
        seed: int,
        scheduler: Scheduler,
        on_change: Callable[[], None],
    ) -> None:
        self._document, self._scenes, self._train, self._seed = document, scenes, train, seed
        self._scheduler, self._on_change = scheduler, on_change
        self._news, self._numbers, self._is_closed = threading.Condition(), count(1), False
        self._labels = document.current()
        #: The revision on which `train` last finished or failed.
        self._settled = -1
        self.learned: Learned | None = None
        #: Why `train` refuses the labels, if it does.
        self.problem: str | None = None
        self._threads = [
            threading.Thread(target=work, name="artex-learner", daemon=True)
            for work in (self._keep_drafting, self._keep_training)
        ]
        for thread in self._threads:
            thread.start()

    @property
    def is_training(self) -> bool:
        return self._settled != self._labels.revision

    def follow(self) -> Snapshot:
        """Look at the label file, start learning if it has changed, and return it."""
        labels = self._document.current()
        with self._news:
            if labels.revision > self._labels.revision:
                self._labels, self.problem = labels, None
                self._news.notify_all()
                self._on_change()
        return labels

    def offer(self, model: Model | None, labels: Snapshot, *, is_draft: bool = False) -> None:
        """Show a model of these labels, or that there is none, unless a better one is shown."""
        with self._news:
            old = self.learned
            if not is_draft:
                self._settled = max(self._settled, labels.revision)
            is_late = is_draft and self._settled >= labels.revision
            if not is_late and (old is None or old.labels.revision <= labels.revision):
                number = next(self._numbers)
                self.learned = Learned(number, model, labels, is_draft) if model else None
            self._news.notify_all()
        self._on_change()

    def close(self) -> None:
        with self._news:
            self._is_closed = True
            self._news.notify_all()
        for thread in self._threads:
            thread.join()

    def _wait(self, until: Callable[[], object], seconds: float | None = None) -> bool:
        """Whether it came true, or the learner was closed, in time."""
        with self._news:
            return bool(self._news.wait_for(lambda: self._is_closed or until(), seconds))

    def _wait_for_edit(self, since: Snapshot, seconds: float | None = None) -> bool:
        return self._wait(lambda: self._labels is not since, seconds)

    def _keep_drafting(self) -> None:
        labels = self._labels
        while self._wait_for_edit(labels) and not self._is_closed:
            labels, base = self._labels, self.learned
            if not (base and isinstance(base.model, ArtexModel) and labels.labels):
                continue
            try:
                self.offer(self._draft(base.model, base.labels, labels), labels, is_draft=True)
            except EXPECTED:
                pass  # `train` will meet it too, and explain
            except Exception:
                log.exception("A draft failed, so the map waits for full training.")

    def _draft(self, model: ArtexModel, before: Snapshot, after: Snapshot) -> ArtexModel:
        """A model with no scores for the labels `after`, from one of the labels `before`.

        It keeps that one's settings, its calibration and its samples of unchanged labels, and is
        updated with the rest.
        """
        legend, old = next(iter(after.labels.values())).legend, model.training
        assert old
        is_new, shapes = np.isin(after.keys, before.keys, invert=True), after.shapes.geometries
        changed = [*before.shapes.geometries[~np.isin(before.keys, after.keys)], *shapes[is_new]]
        # What a changed label overlaps gains or loses pixels too.
        is_new[shapely.STRtree(shapes).query(np.array(changed, object), "intersects")[1]] = True
        positions = {key: place for place, key in enumerate(after.keys) if not is_new[place]}
        numbers = np.array([positions.get(key, -1) for key in before.keys], np.int32)
        samples = replace(old.samples, numbers=numbers[old.samples.numbers])
        samples = samples[samples.numbers >= 0]
        names = [model.legend.names[index] for index in np.unique(samples.classes)]
        kept = Legend.of({legend.codes[legend.names.index(name)]: name for name in names})
        was = np.array([model.legend.names.index(name) for name in kept.names], int)
        classes = (samples.classes[:, None] == was).nonzero()[1].astype(np.int32)
        pixels = old.pixels[was] * np.bincount(classes) // np.bincount(old.samples.classes)[was]
        samples = replace(samples, classes=classes)
        training = replace(old, samples=samples, pixels=pixels, levels=old.levels[was])

        scenes, added = [], []
        for number, own in after.labels.items():
            file = cast(LabelShapes, own.files[0]).only(is_new)
            if file.outlines(self._scenes[number].grid):
                scenes.append(self._scenes[number])
                added.append(replace(own, files=(file,)))
        counts = count_labels(scenes, added, self._seed, self._scheduler) if added else None
        if counts and counts.pixels.any() and names:
            sampler = Sampler(scenes, added, counts, self._seed, self._scheduler, old=training)
            new = sampler.sample(sampled_features(model.settings, model.radiometry))
            training, kept = merge(training, kept, new, sampler)
        if len(kept) < max(len(legend), 2):
            raise ArtexError("Some class has no labelled pixel.")  # `train` will say which
        recipe = Recipe.of_model(model, training, seed=self._seed)
        draft = fit_model(training, recipe, legend, model.expects)
        confusion = model.confusion if legend.names == model.legend.names else draft.confusion
        return replace(draft, sharpness=model.sharpness, confusion=confusion)

    def _keep_training(self) -> None:
        while self._wait(lambda: self.is_training) and not self._is_closed:
            labels = self._labels
            has_drafts = self.learned and isinstance(self.learned.model, ArtexModel)
            if not (has_drafts and self._wait_for_edit(labels, _PAUSE)):
                with suppress(_OvertakenError):
                    self.offer(self._trained(labels), labels)

    def _trained(self, labels: Snapshot) -> Model | None:
        def check() -> None:
            if self._is_closed or self._labels is not labels:
                raise _OvertakenError

        if len(labels.legend) < 2 or labels.is_sample:
            return None
        # Once there is a map, one core is left for looking at it.
        threads = max(self._scheduler.threads - bool(self.learned), 1)
        model, problem = None, None
        try:
            model = self._train(_Interruptible(threads, check))
        except EXPECTED as error:
            problem = sentence(error)
        except _OvertakenError:
            raise
        except Exception as error:  # a fault of ours, which must not leave the page waiting
            log.exception("Training failed.")
            problem = f"Training failed ({error!r}): the terminal has the details."
        with suppress(*EXPECTED):
            self.follow()  # since `train` read the file itself, which may have been a later one
        check()
        self.problem = problem
        return model
