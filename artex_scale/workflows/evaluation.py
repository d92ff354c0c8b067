"""What `evaluate` finds, and its forms as JSON, CSV and HTML."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from artex_scale.legend import Legend
from artex_scale.scores.areas import AreaEstimates
from artex_scale.scores.confusion import Confusion
from artex_scale.scores.reliability import Reliability
from artex_scale.scores.tables import describe_scores, overall_scores, plain, rows_of, to_csv


class Disagreement(NamedTuple):
    """A polygon or point, counted from 1 in the labels, of which the map disputes a `share`."""

    map: str
    number: int
    labelled_as: str
    mapped_as: str
    share: float
    pixels: int
    #: The file that holds it, and its id there, which is what a GIS shows.
    file: str
    id: int | None


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Scores are fractions, and NaN where they are undefined."""

    legend: Legend
    confusion: Confusion
    #: The same, for the pixels within 5 px of one that is labelled as another class.
    boundary: Confusion
    #: Present if every map has its confidence.
    reliability: Reliability | None
    #: Labelled pixels where the map has no class, which are in no score.
    on_nodata: int
    maps: tuple[tuple[str, Confusion], ...]
    disagreements: tuple[Disagreement, ...]
    #: Present if the labels are points, and sound if those are a probability sample.
    areas: AreaEstimates | None
    area_unit: str | None

    @property
    def error(self) -> float:
        return self.confusion.error

    @property
    def accuracy(self) -> float:
        return 1 - self.confusion.error

    @property
    def balanced_error(self) -> float:
        return self.confusion.balanced_error

    @property
    def mean_iou(self) -> float:
        return self.confusion.mean_iou

    @property
    def kappa(self) -> float:
        return self.confusion.kappa

    @property
    def boundary_error(self) -> float:
        return self.boundary.error

    @property
    def calibration_error(self) -> float:
        return self.reliability.calibration_error if self.reliability else float("nan")

    def to_json(self) -> dict[str, Any]:
        return describe_scores(self.confusion, self.legend, self.reliability) | {
            "boundary_error": plain(self.boundary_error),
            "boundary_pixels": plain(self.boundary.counts.sum()),
            "labelled_on_nodata": self.on_nodata,
            "maps": [{"map": name} | overall_scores(each) for name, each in self.maps],
            "disagreements": [each._asdict() for each in self.disagreements],
            "area_estimates": self.areas and self._describe_areas(self.areas),
        }

    def to_csv(self) -> bytes:
        """A row for each class: its scores, any area estimates, and its row of the matrix."""
        scores = self.to_json()
        rows = scores["classes"]
        if scores["area_estimates"]:
            for row, estimates in zip(rows, scores["area_estimates"]["classes"], strict=True):
                row[f"area_{self.area_unit}"] = estimates["area"]
                row[f"area_margin_{self.area_unit}"] = estimates["area_margin"]
        heading = [*rows[0], *(f"mapped as {name}" for name in self.legend.names)]
        body = zip(rows, scores["confusion"]["counts"], strict=True)
        return to_csv([heading, *([*row.values(), *counts] for row, counts in body)])

    def plot(self, ax: Any = None) -> Any:
        """Draw the confusion matrix, and return the Matplotlib axes."""
        from artex_scale.display.plots import plot_confusion

        return plot_confusion(self.to_json(), ax)

    def __repr__(self) -> str:
        return (
            f"<Evaluation of {self.confusion.counts.sum():,} pixels: error {self.error:.1%}, "
            f"balanced error {self.balanced_error:.1%}, mean IoU {self.mean_iou:.3f}>"
        )

    def _repr_html_(self) -> str:
        from artex_scale.display.notebook import scores_html

        return scores_html(self.to_json())

    def _describe_areas(self, areas: AreaEstimates) -> dict[str, Any]:
        columns: dict[str, Any] = {"name": self.legend.names}
        for name in (field.name for field in fields(areas) if field.name != "accuracy"):
            columns[name], columns[f"{name}_margin"] = getattr(areas, name)
        return {
            "unit": self.area_unit,
            "accuracy": plain(areas.accuracy.value),
            "accuracy_margin": plain(areas.accuracy.margin),
            "classes": rows_of(columns),
        }
