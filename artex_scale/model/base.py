"""What every kind of trained model offers."""

import hashlib
import json
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from artex_scale.core.legend import Legend
from artex_scale.core.locations import Location
from artex_scale.core.stage import MapOutputs, Stage
from artex_scale.model.file import Json, write_model_file
from artex_scale.model.schema import Arrays, flatten
from artex_scale.scene.expectation import Expectation

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from artex_scale.report.model_facts import ModelFacts


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(ABC):
    """Probabilities are raised to the power `sharpness`, which calibrates them.

    `assessment` has the held-out scores, as JSON, or is None if no labels could be held out.
    """

    legend: Legend
    expects: Expectation
    sharpness: float
    assessment: Json | None

    kind: ClassVar[str]

    def __post_init__(self) -> None:
        """Kernels trust their arrays' shapes, so a file's are checked before any is used."""
        sound = (
            all(0 <= code < 2**32 - 2 for code in self.legend.codes)
            and all(0 <= part < 256 for colour in self.legend.colours for part in colour)
            and 0 < self.sharpness < 100
        )
        if not (sound and self._is_whole()):
            raise ValueError("its parts do not fit together")

    @abstractmethod
    def _is_whole(self) -> bool: ...

    @abstractmethod
    def stage(self, outputs: MapOutputs) -> Stage:
        """The function that maps a block of a scene, with these outputs beside the classes."""

    @abstractmethod
    def describe(self) -> Json:
        """The facts that `artex info` and the reports show, as JSON."""

    @cached_property
    def fingerprint(self) -> str:
        """Equal for models that give equal maps of the same scenes."""
        arrays: Arrays = {}
        header = flatten((self.expects, self.stage(MapOutputs())), arrays)
        digest = hashlib.sha256(json.dumps(header).encode())
        for array in arrays.values():
            digest.update(array.tobytes())
        return digest.hexdigest()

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
