"""What every kind of trained model offers."""

import hashlib
import json
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Self

from artex_scale.core.legend import Legend
from artex_scale.core.locations import Location
from artex_scale.core.stage import MapOutputs, Stage
from artex_scale.model.file import VERSION, write_model_file
from artex_scale.model.schema import Arrays, flatten
from artex_scale.scene import Scene
from artex_scale.scene.expectation import Expectation
from artex_scale.scores.tables import Json

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from artex_scale.report.model_facts import ModelFacts

#: Raised only when a release changes what a stored model computes, so that its maps are remade.
REVISION = 1


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(ABC):
    """Probabilities are raised to the power `sharpness`, which calibrates them.

    `assessment` has the held-out scores, as JSON, or is None if no labels could be held out.
    """

    legend: Legend
    expects: Expectation
    sharpness: float
    assessment: Json | None = field(default=None, compare=False)
    #: The labelled pixels of each class, where they are known.
    pixels: tuple[int, ...] | None = field(default=None, compare=False)

    #: The format in which it was first saved, by which maps of earlier releases may be its own.
    first_format: int = field(default=VERSION, compare=False)

    kind: ClassVar[str]

    def __post_init__(self) -> None:
        """Kernels trust their arrays' shapes, so a file's are checked before any is used."""
        sound = (
            all(0 <= code < 2**32 - 2 for code in self.legend.codes)
            and all(0 <= part < 256 for colour in self.legend.colours for part in colour)
            and 0 < self.sharpness < 100
            and len(self.pixels or self.legend) == len(self.legend)
        )
        if not (sound and self._is_whole()):
            raise ValueError("its parts do not fit together")

    @abstractmethod
    def _is_whole(self) -> bool: ...

    @abstractmethod
    def stage(self, outputs: MapOutputs) -> Stage:
        """The function that maps a block of a scene, with these outputs beside the classes."""

    def suited_to(self, scene: Scene) -> "Model":
        """The model that maps this scene. That of a series is refitted to the scene's ground."""
        return self

    @abstractmethod
    def describe(self) -> Json:
        """The facts that `artex info` and the reports show, as JSON."""

    @cached_property
    def fingerprint(self) -> str:
        """A digest of what decides the maps. It changes with a release only if the maps do."""
        arrays: Arrays = {}
        content = flatten(self, arrays, decisive=True)
        layouts = {name: (array.dtype.name, array.shape) for name, array in arrays.items()}
        text = json.dumps([REVISION, self.kind, content, layouts], sort_keys=True)
        digest = hashlib.sha256(text.encode())
        for name in sorted(arrays):
            digest.update(arrays[name].tobytes())
        return digest.hexdigest()

    def without_samples(self) -> Self:
        """A small model that makes the same maps, and holds nothing of the training scenes'
        pixels, names or places. It cannot be updated.
        """
        scores = self.assessment and self.assessment | {"polygons": [], "errors": []}
        return replace(self, assessment=scores)

    def save(self, path: Location) -> None:
        """Write the model's file, whole or not at all."""
        arrays: Arrays = {}
        write_model_file(path, {"kind": self.kind} | flatten(self, arrays), arrays)

    @property
    def facts(self) -> "ModelFacts":
        """What reports and notebooks show of the model."""
        from artex_scale.report.model_facts import ModelFacts

        return ModelFacts(self.legend, self.expects, self.describe(), self.assessment)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the held-out scores with Matplotlib."""
        from artex_scale.report.plots import plot_model

        return plot_model(self.facts, ax)

    def __repr__(self) -> str:
        return f"<Model, {self.describe()['preset']} preset: {', '.join(self.legend.names)}>"

    def _repr_html_(self) -> str:
        from artex_scale.report.notebook import model_html

        return model_html(self.facts)
