"""A trained model: all that is needed to repeat the processing, and to learn more later."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from artex_scale.caelli import CaelliModel
from artex_scale.classifier import Classifier
from artex_scale.detail import Detail
from artex_scale.errors import ArtexError
from artex_scale.evidence import Evidence
from artex_scale.expectation import Expectation
from artex_scale.io.modelfile import read_model_file, write_model_file
from artex_scale.io.remote import Location, redact
from artex_scale.legend import Legend
from artex_scale.mapping import Mapper
from artex_scale.novelty import Novelty
from artex_scale.records import flatten, restore
from artex_scale.retina import Adaptation, Retina
from artex_scale.settings import Settings
from artex_scale.stages import Products, Survey


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """`fixed` names the settings that the user gave, and `chosen` those that training chose.

    `assessment` has the held-out scores, as JSON, or is None if no labels could be held out.
    """

    legend: Legend
    expects: Expectation
    settings: Settings
    adaptation: Adaptation
    classifier: Classifier
    detail: Detail | None
    novelty: Novelty
    sharpness: float
    evidence: Evidence
    fixed: tuple[str, ...] = ()
    chosen: tuple[str, ...] = ()
    assessment: dict[str, Any] | None = field(default=None)

    def __post_init__(self) -> None:
        """Kernels trust their arrays' shapes, so a file's are checked before any is used."""
        n_classes, n_bands = len(self.legend), len(self.adaptation.bands)
        agree = [
            _fits(self.classifier, len(self.retina.features), n_classes),
            all(0 <= code < 2**32 - 2 for code in self.legend.codes),
            all(0 <= part < 256 for colour in self.legend.colours for part in colour),
            0 < self.sharpness < 100,
            self.settings.preset in ("default", "paper"),
            len(self.novelty.matches) > 0,
            self.evidence.is_whole(self.retina, n_classes),
            self.adaptation.bands == self.expects.bands,
            self.adaptation.layers == self.expects.layers,
            len(self.adaptation.amplitudes or self.adaptation.bands) == n_bands,
            self.adaptation.typical_step > 0,
            _takes(self.novelty.summary, len(self.retina.features)),
            all(_takes(m, len(self.novelty.summary.directions)) for m in self.novelty.matches),
        ]
        if detail := self.detail:
            agree += [
                _fits(detail.classifier, n_bands, n_classes),
                detail.contrasts.shape * 2 == detail.odds.shape == (n_classes, n_classes),
            ]
        if not all(agree):
            raise ValueError("its parts do not fit together")

    @cached_property
    def retina(self) -> Retina:
        return Retina(self.adaptation, self.settings)

    def tile_function(self, products: Products, survey: Survey | None = None) -> Mapper:
        parts = self.retina, self.classifier, self.detail, self.novelty
        return Mapper(*parts, self.sharpness, self.legend, products)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for models that give equal maps of the same scenes."""
        arrays: dict[str, NDArray] = {}
        header = flatten((self.expects, self.tile_function(Products())), arrays)
        digest = hashlib.sha256(json.dumps(header).encode())
        for array in arrays.values():
            digest.update(array.tobytes())
        return digest.hexdigest()

    def describe(self) -> dict[str, Any]:
        """The facts that `artex info` and the reports show, as JSON."""
        return {
            "preset": self.settings.preset,
            "classes": dict(zip(self.legend.codes, self.legend.names, strict=True)),
            "labelled_pixels": self.evidence.pixels.tolist(),
            "scenes": list(self.evidence.scenes),
            "features": len(self.retina.features),
            "categories": [len(voter) for voter in self.classifier.voters],
            "settings": asdict(self.settings),
            "chosen": list(self.chosen),
            "reach": self.tile_function(Products()).reach,
        }

    def save(self, path: Location) -> None:
        arrays: dict[str, NDArray] = {}
        write_model_file(path, {"kind": "artex"} | flatten(self, arrays), arrays)

    def plot(self, ax: Any = None) -> Any:
        from artex_scale.report.plots import plot_model

        return plot_model(self, ax)

    def __repr__(self) -> str:
        return f"<Model, {self.settings.preset} preset: {', '.join(self.legend.names)}>"

    def _repr_html_(self) -> str:
        from artex_scale.report.notebook import model_html

        return model_html(self)


def _takes(metric: Any, n_features: int) -> bool:
    directions, centre = metric.directions, metric.centre
    shaped = directions.shape[1:] == centre.shape == (n_features,) and len(directions) > 0
    return shaped and bool(np.isfinite(directions).all() and np.isfinite(centre).all())


def _fits(classifier: Classifier, n_features: int, n_classes: int) -> bool:
    dimensions = len(classifier.metric.directions)
    return (
        _takes(classifier.metric, n_features)
        and classifier.priors.shape == (n_classes,)
        and (classifier.confusion is None or classifier.confusion.shape == (n_classes, n_classes))
        and bool((classifier.priors > 0).all())
        and classifier.temperature > 0
        and len(classifier.voters) > 0
        and all(
            voter.means.shape == voter.variances.shape == (len(voter), dimensions)
            and voter.counts.shape == voter.classes.shape
            and set(voter.classes.tolist()) == set(range(n_classes))
            and np.isfinite(voter.means).all()
            and (voter.variances > 0).all()
            and (voter.counts > 0).all()
            for voter in classifier.voters
        )
    )


_KINDS = {"artex": Model, "caelli": CaelliModel}


def load_model(source: "Location | Model") -> Model:
    """Open a model file, from a disk or a URL. Nothing in it is ever run."""
    if hasattr(source, "tile_function"):
        return source  # type: ignore[return-value]
    header, arrays = read_model_file(source)
    try:
        if header["kind"] not in _KINDS:
            raise ValueError("it is of an unknown kind")
        return restore(_KINDS[header["kind"]], header, arrays)
    except (ArtexError, LookupError, TypeError, ValueError) as error:
        raise ArtexError(
            f"The model {redact(source)} is damaged ({str(error).rstrip('.')}): "
            "copy it again or train it anew."
        ) from None
