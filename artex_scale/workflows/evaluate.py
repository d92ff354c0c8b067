"""Score class maps against labels, a window at a time."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray

from artex_scale.compute.scheduler import Scheduler, open_scheduler
from artex_scale.core.arguments import command
from artex_scale.core.errors import ArtexError
from artex_scale.core.legend import Legend
from artex_scale.core.options import EvaluateOptions, PairingOptions, checked, pick
from artex_scale.core.stage import Progress, silent
from artex_scale.core.window import Window
from artex_scale.labels import Labels, LabelSources, label_files, pair_scenes, report_problems
from artex_scale.maps.classmap import ClassMap, MapSources, coverage_of, open_maps
from artex_scale.report.html import REPORT
from artex_scale.scores.accuracy import HALO, Confusion, Reliability, near_boundary
from artex_scale.scores.estimates import AreaEstimates, estimate_areas, undersampled
from artex_scale.scores.tables import describe_scores, overall_scores, plain, rows_of, to_csv
from artex_scale.storage.publish import Purpose, check_outputs, publishing

log = logging.getLogger(__name__)

_SIDE = 1024
_MOST_DISAGREEMENTS = 20
_SCORES = Purpose.marked("a table of scores", b'"labelled","mapped","users_accuracy"')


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
        from artex_scale.report.plots import plot_confusion

        return plot_confusion(self.to_json(), ax)

    def __repr__(self) -> str:
        return (
            f"<Evaluation of {self.confusion.counts.sum():,} pixels: error {self.error:.1%}, "
            f"balanced error {self.balanced_error:.1%}, mean IoU {self.mean_iou:.3f}>"
        )

    def _repr_html_(self) -> str:
        from artex_scale.report.notebook import scores_html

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


@command
def evaluate(
    maps: MapSources,
    labels: LabelSources,
    *,
    progress: Progress = silent,
    **given: Unpack[EvaluateOptions],
) -> Evaluation:
    """Compare maps with labels that played no part in making them.

    `maps` is a GeoTIFF, a Zarr store, a folder, an xarray result or a list of them, whose pixels
    are pooled. `labels` pair with them as with the scenes of `train`, by name, order, place and
    date. Classes are matched by name, or by code where either side has no names.
    """
    options = checked(EvaluateOptions, given)
    csv, report = options["csv"], options["report"]
    found = open_maps(maps)
    # A map that holds no sample point still counts towards each class's area.
    opened, paired = pair_scenes(
        found, labels, known=found[0].legend, keep_bare=True, **pick(PairingOptions, options)
    )
    inputs = [file for each in found for file in each.files] + label_files(labels)
    check_outputs([(csv, _SCORES), (report, REPORT)], inputs)
    report_problems(opened, paired)
    with open_scheduler(options["workers"], options["scheduler"]) as scheduler:
        evaluation = _evaluate(opened, paired, scheduler, progress)
        if report is not None:
            from artex_scale.report.evaluation import report_evaluation

            confusions = [confusion.counts for _, confusion in evaluation.maps]
            report_evaluation(report, evaluation.to_json(), confusions, opened, paired, scheduler)
    if csv is not None:
        with publishing(csv, _SCORES) as draft:
            draft.write_bytes(evaluation.to_csv())
    return evaluation


@dataclass
class _Tally:
    """Sums over the labelled pixels of one map."""

    #: By nearness to a boundary, labelled class and mapped class. Nodata is the first of those.
    counts: NDArray
    reliability: NDArray | None
    #: Pixels by feature number, labelled class and mapped class.
    features: Counter[tuple[int, int, int]]

    def add(self, other: "_Tally") -> None:
        self.counts += other.counts
        if self.reliability is not None and other.reliability is not None:
            self.reliability += other.reliability
        self.features.update(other.features)


def _evaluate(
    maps: Sequence[ClassMap], labels: Sequence[Labels], scheduler: Scheduler, progress: Progress
) -> Evaluation:
    legend = labels[0].legend
    tallies = _tally_maps(maps, labels, scheduler, progress)
    counts = np.sum([tally.counts for tally in tallies], axis=0)
    confusion = Confusion(counts.sum(axis=0)[:, 1:])
    _check_overlap(confusion, maps, labels)

    sums = [tally.reliability for tally in tallies if tally.reliability is not None]
    areas = area_unit = None
    if all(each.file.are_points for each in labels):
        areas, area_unit = _estimate_areas(confusion, maps, legend, scheduler)
    return Evaluation(
        legend,
        confusion,
        boundary=Confusion(counts[1, :, 1:]),
        reliability=Reliability(np.sum(sums, axis=0)) if len(sums) == len(maps) else None,
        on_nodata=int(counts[..., 0].sum()),
        maps=tuple(
            (each.source, Confusion(tally.counts.sum(axis=0)[:, 1:]))
            for each, tally in zip(maps, tallies, strict=True)
        ),
        disagreements=_worst_features(maps, labels, tallies),
        areas=areas,
        area_unit=area_unit,
    )


def _tally_maps(
    maps: Sequence[ClassMap], labels: Sequence[Labels], scheduler: Scheduler, progress: Progress
) -> list[_Tally]:
    cells = [(i, cell) for i, each in enumerate(maps) for cell in labels[i].cells(each.grid, _SIDE)]
    count_cell = partial(_count, maps, labels)
    tallies = [_empty_tally(each, len(labels[0].legend)) for each in maps]
    done, total = 0, sum(cell.size for _, cell in cells)
    for (position, cell), tally in zip(
        cells, scheduler.map("score", count_cell, cells), strict=True
    ):
        tallies[position].add(tally)
        done += cell.size
        progress("Scoring", done, total)
    return tallies


def _empty_tally(class_map: ClassMap, n_classes: int) -> _Tally:
    nothing = Reliability.of(np.empty(0), np.empty(0)).sums.astype(float)
    counts = np.zeros((2, n_classes, n_classes + 1), np.int64)
    return _Tally(counts, nothing if class_map.confidence else None, Counter())


def _count(maps: Sequence[ClassMap], labels: Sequence[Labels], task: tuple[int, Window]) -> _Tally:
    position, cell = task
    class_map, n_classes = maps[position], len(labels[position].legend)
    tally = _empty_tally(class_map, n_classes)
    around = cell.with_halo(HALO, class_map.shape)
    block, inner = labels[position].read(class_map.grid, around), cell.relative_to(around).slices
    labelled = block.classes[inner]
    if labelled.max() < 0:
        return tally

    # Counting every pixel, with -1 as one more class, is faster than picking out the labelled.
    mapped, side = class_map.on(labels[position].legend).read(cell), n_classes + 1
    keys = (near_boundary(block.classes)[inner] * np.int32(side) + labelled + 1) * side + mapped + 1
    tally.counts = np.bincount(keys.ravel(), minlength=2 * side**2).reshape(2, side, side)[:, 1:]

    scored = (labelled >= 0) & (mapped >= 0)
    if class_map.confidence:
        stored, scale = class_map.confidence.read(cell), class_map.confidence.scale
        tally.reliability = _reliability(stored[scored], scale, (labelled == mapped)[scored])
    if block.groups is not None:
        shape = (int(block.groups.max()) + 1, n_classes, n_classes)
        triples = block.groups[inner][scored], labelled[scored], mapped[scored]
        found, pixels = np.unique(np.ravel_multi_index(triples, shape), return_counts=True)
        triples = np.transpose(np.unravel_index(found, shape)).tolist()
        tally.features.update(dict(zip(map(tuple, triples), pixels.tolist(), strict=True)))
    return tally


def _reliability(stored: NDArray, scale: float, correct: NDArray[np.bool_]) -> NDArray:
    if stored.dtype != np.uint8:
        return Reliability.of(np.nan_to_num(stored * scale), correct).sums
    # Count the pixels at each level first, which is much faster than summing floats.
    pixels = np.bincount(stored * np.uint16(2) + correct, minlength=512)
    levels, right = np.divmod(np.arange(512), 2)
    return Reliability.of(levels * scale, right, pixels).sums


def _check_overlap(
    confusion: Confusion, maps: Sequence[ClassMap], labels: Sequence[Labels]
) -> None:
    source, legend = labels[0].source, labels[0].legend
    if not confusion.counts.any():
        raise ArtexError(
            f"No label of {source} lies on a mapped pixel of {maps[0].source}: check that they "
            "cover the same place, and the labels' CRS."
        )
    used = np.flatnonzero(confusion.labelled)
    foreign = [legend.names[i] for i in used if legend.codes[i] not in maps[0].legend.codes]
    if len(foreign) == len(used):
        raise ArtexError(
            f"{source} ({_some(foreign)}) shares no class with {maps[0].source} "
            f"({_some(maps[0].legend.names)}): use the map's names or codes, or another --field."
        )
    if foreign:
        log.warning("The map has no class %s, so those labels count as errors.", _some(foreign))


def _some(names: Sequence[str]) -> str:
    return ", ".join([*names[:6], "…"] if len(names) > 6 else names)


def _estimate_areas(
    points: Confusion, maps: Iterable[ClassMap], legend: Legend, scheduler: Scheduler
) -> tuple[AreaEstimates | None, str | None]:
    pixels, square_metres = np.sum(
        [coverage_of(m.on(legend), partial(scheduler.map, "count")) for m in maps], axis=0
    )
    area, unit = (
        (pixels, "pixels") if np.isnan(square_metres).any() else (square_metres / 1e4, "ha")
    )
    if lacking := [legend.names[i] for i in np.flatnonzero(undersampled(points, area))]:
        log.warning(
            "Areas are not estimated: fewer than two points are mapped as %s.", _some(lacking)
        )
        return None, None
    return estimate_areas(points, area), unit


def _worst_features(
    maps: Sequence[ClassMap], labels: Sequence[Labels], tallies: Sequence[_Tally]
) -> tuple[Disagreement, ...]:
    found, legend = [], labels[0].legend
    for class_map, own, tally in zip(maps, labels, tallies, strict=True):
        by_feature: dict[tuple[int, int], Counter[int]] = {}
        for (number, labelled, mapped), pixels in tally.features.items():
            by_feature.setdefault((number, labelled), Counter())[mapped] = pixels
        for (number, labelled), votes in by_feature.items():
            pixels, right = votes.total(), votes.pop(labelled, 0)
            if votes:
                names = legend.names[labelled], legend.names[votes.most_common(1)[0][0]]
                figures = 1 - right / pixels, pixels
                found.append(
                    Disagreement(
                        class_map.source, number + 1, *names, *figures, *own.origin(number)
                    )
                )
    found.sort(key=lambda feature: (-feature.share, -feature.pixels, feature.number))
    return tuple(found[:_MOST_DISAGREEMENTS])
