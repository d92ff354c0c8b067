"""Score maps against labels, a window at a time."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray

from artex_scale.compute.scheduler import Scheduler, open_scheduler
from artex_scale.core.arguments import command
from artex_scale.core.errors import ArtexError
from artex_scale.core.legend import Legend
from artex_scale.core.options import EvaluateOptions, PairingOptions, checked, pick
from artex_scale.core.stage import Progress, silent
from artex_scale.core.window import Window
from artex_scale.labels import (
    Labels,
    LabelSources,
    label_files,
    pair_headers,
    report_problems,
    require_alike,
)
from artex_scale.labels.finding import find_labels
from artex_scale.labels.vector import LabelShapes
from artex_scale.maps.classmap import ClassMap, MapSources, listed, open_maps
from artex_scale.maps.overlaps import OwnGround, own_ground
from artex_scale.maps.reference import (
    NoEstimateError,
    answers_on,
    as_sample,
    date_bands,
    dated_points,
)
from artex_scale.read.formats.rasters import Raster
from artex_scale.read.formats.shapes import read_shapes
from artex_scale.report.html import REPORT
from artex_scale.scores.accuracy import BINS, HALO, Confusion, Reliability, near_boundary
from artex_scale.scores.dates import DatedPoints, DateEvaluation
from artex_scale.scores.estimates import AreaEstimates, estimate_areas
from artex_scale.scores.tables import Json, describe_scores, overall_scores, plain, rows_of, to_csv
from artex_scale.storage.publish import Purpose, check_outputs, publishing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

log = logging.getLogger(__name__)

_SIDE = 1024
_MOST_DISAGREEMENTS = 20
_LEEWAY = 0.01  # between the sum of the weights and the map's area
_SCORES = Purpose.marked("a table of scores", b'"labelled","mapped","users_accuracy"')
_DATES = Purpose.marked("a table of dates", b'"mapped","on_map","lag_days"')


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


class Basis(NamedTuple):
    """What estimates of area rest on. Areas are in `unit`."""

    unit: str
    points: int
    strata: int
    #: Whether the points had weights, or else the strata are the mapped classes.
    weighted: bool
    #: The ground that the maps cover, and how much more it would be if overlaps counted twice.
    mapped_area: float
    overlap_area: float


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Scores are fractions, and NaN where they are undefined."""

    legend: Legend
    confusion: Confusion
    #: The same, within 5 px of a label of another class. Points show no boundaries, so it is empty.
    boundary: Confusion
    #: Present if every map has its confidence.
    reliability: Reliability | None
    #: Labelled pixels where the map has no class, which are in no score.
    on_nodata: int
    #: Scored pixels on ground that an earlier one of the maps covers too.
    on_overlap: int
    #: Points or polygons with no class, which are in no score.
    left_empty: int
    maps: tuple[tuple[str, Confusion], ...]
    disagreements: tuple[Disagreement, ...]
    #: Present if the labels are points, and sound if those are a probability sample.
    areas: AreaEstimates | None
    basis: Basis | None

    @property
    def area_unit(self) -> str | None:
        return self.basis.unit if self.basis else None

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

    def to_json(self) -> Json:
        return describe_scores(self.confusion, self.legend, self.reliability) | {
            "boundary_error": plain(self.boundary_error),
            "boundary_pixels": plain(self.boundary.counts.sum()),
            "labelled_on_nodata": self.on_nodata,
            "labelled_on_overlap": self.on_overlap,
            "left_empty": self.left_empty,
            "maps": [{"map": name} | overall_scores(each) for name, each in self.maps],
            "disagreements": [each._asdict() for each in self.disagreements],
            "area_estimates": self._describe_areas(),
        }

    def to_csv(self) -> bytes:
        """A row for each class: its scores, any area estimates, and its row of the matrix."""
        scores = self.to_json()
        rows = scores["classes"]
        if scores["area_estimates"]:
            for row, estimates in zip(rows, scores["area_estimates"]["classes"], strict=True):
                for key in ("area", "area_margin", "area_low", "area_high"):
                    row[f"{key}_{self.area_unit}"] = estimates[key]
        heading = [*rows[0], *(f"mapped as {name}" for name in self.legend.names)]
        body = zip(rows, scores["confusion"]["counts"], strict=True)
        return to_csv([heading, *([*row.values(), *counts] for row, counts in body)])

    def plot(self, ax: "Axes | None" = None) -> "Axes":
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

    def _describe_areas(self) -> Json | None:
        if not (self.areas and self.basis):
            return None
        figures = {
            f"{name}_{part}".removesuffix("_value"): values
            for name, estimate in asdict(self.areas).items()
            for part, values in estimate._asdict().items()
        }
        overall = {key: plain(figures.pop(key)) for key in list(figures) if not figures[key].ndim}
        classes = rows_of({"name": self.legend.names} | figures)
        return self.basis._asdict() | overall | {"classes": classes}


@command
def evaluate(
    maps: MapSources,
    labels: LabelSources,
    *,
    progress: Progress = silent,
    **given: Unpack[EvaluateOptions],
) -> Evaluation | DateEvaluation:
    """Compare maps with labels that played no part in making them.

    `maps` is a GeoTIFF, a Zarr store, a folder, an xarray result or a list of them, whose pixels
    are pooled. `labels` pair with them as with the scenes of `train`, by name, order, place and
    date. Classes are matched by name, or by code where either side has no names.

    A raster of dates, from `changes` or `summarise`, is compared with points that have the date of
    their change or else none. That gives a `DateEvaluation`.
    """
    options = checked(EvaluateOptions, given)
    if bands := date_bands(listed(maps)):
        return _evaluate_dates(bands, labels, options)
    csv, report = options["csv"], options["report"]
    found = open_maps(maps)
    # A map that holds no sample point still counts towards each class's area.
    opened, paired = pair_headers(
        found, labels, known=found[0].legend, keep_bare=True, **pick(PairingOptions, options)
    )
    inputs = [file for each in found for file in each.files] + label_files(labels)
    check_outputs([(csv, _SCORES), (report, REPORT)], inputs)
    require_alike(opened, paired)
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


def _evaluate_dates(
    bands: dict[str, Raster], labels: LabelSources, options: EvaluateOptions
) -> DateEvaluation:
    band, csv, sources = next(iter(bands.values())), options["csv"], find_labels(labels).sources
    if options["report"] is not None:
        raise ArtexError(f"{band.source} holds dates, of which there is no report: use --csv.")
    check_outputs([(csv, _DATES)], [band.location, *label_files(labels)])
    with open_scheduler(options["workers"], options["scheduler"]) as scheduler:
        # An xarray object may be lazy, and no task may compute it.
        apply = partial(scheduler.map, "score") if band.location else map
        files = [dated_points(bands, read_shapes(s), options["field"], apply) for s in sources]
    evaluation = DateEvaluation(DatedPoints(*map(np.concatenate, zip(*files, strict=True))))
    if not evaluation.points.on_map.any():
        raise ArtexError(
            f"No point lies on {band.source}: check that they cover the same place, and the "
            "points' CRS."
        )
    if csv is not None:
        with publishing(csv, _DATES) as draft:
            draft.write_bytes(evaluation.to_csv())
    return evaluation


@dataclass
class _Tally:
    """Sums over labelled pixels."""

    #: By nearness to a boundary, labelled class and mapped class. Nodata is the first of those.
    counts: NDArray
    reliability: NDArray = field(default_factory=lambda: np.zeros((3, BINS)))
    #: Pixels by feature number, labelled class and mapped class.
    features: Counter[tuple[int, int, int]] = field(default_factory=Counter)
    on_overlap: int = 0

    @classmethod
    def empty(cls, n_classes: int) -> "_Tally":
        return cls(np.zeros((2, n_classes, n_classes + 1), np.int64))

    @property
    def confusion(self) -> Confusion:
        return Confusion(self.counts.sum(axis=0)[:, 1:])

    def add(self, other: "_Tally") -> None:
        self.counts += other.counts
        self.reliability += other.reliability
        self.features.update(other.features)
        self.on_overlap += other.on_overlap


def _evaluate(
    maps: Sequence[ClassMap], labels: Sequence[Labels], scheduler: Scheduler, progress: Progress
) -> Evaluation:
    legend = labels[0].legend
    grounds = own_ground([each.on(legend) for each in maps])
    tallies = _tally_maps(grounds, labels, scheduler, progress)
    pooled = _Tally.empty(len(legend))
    for tally in tallies:
        pooled.add(tally)
    _require_shared_classes(pooled.confusion, maps, labels)

    are_points, areas, basis = all(each.are_points for each in labels), None, None
    if are_points:
        try:
            areas, basis = _estimate_areas(grounds, labels, scheduler)
        except NoEstimateError as reason:
            log.warning("Areas are not estimated: %s.", reason)
    empty = {
        (file.shapes, number)
        for file in {file for each in labels for file in each.files}
        if isinstance(file, LabelShapes)
        for number in np.flatnonzero(file.chosen & (file.positions < 0))
    }
    return Evaluation(
        legend,
        pooled.confusion,
        boundary=Confusion(pooled.counts[1, :, 1:] * (not are_points)),
        reliability=Reliability(pooled.reliability) if all(m.confidence for m in maps) else None,
        on_nodata=int(pooled.counts[..., 0].sum()),
        on_overlap=pooled.on_overlap,
        left_empty=len(empty),
        maps=tuple((m.source, tally.confusion) for m, tally in zip(maps, tallies, strict=True)),
        disagreements=_worst_features(maps, labels, tallies),
        areas=areas,
        basis=basis,
    )


def _tally_maps(
    grounds: Sequence[OwnGround], labels: Sequence[Labels], scheduler: Scheduler, progress: Progress
) -> list[_Tally]:
    maps = [ground.map for ground in grounds]
    cells = [(i, cell) for i, each in enumerate(maps) for cell in labels[i].cells(each.grid, _SIDE)]
    counted = scheduler.map("score", partial(_count, grounds, labels), cells)
    tallies = [_Tally.empty(len(labels[0].legend)) for _ in maps]
    done, total = 0, sum(cell.size for _, cell in cells)
    for (position, cell), tally in zip(cells, counted, strict=True):
        tallies[position].add(tally)
        done += cell.size
        progress("Scoring", done, total)
    return tallies


def _count(
    grounds: Sequence[OwnGround], labels: Sequence[Labels], task: tuple[int, Window]
) -> _Tally:
    position, cell = task
    class_map, n_classes = grounds[position].map, len(labels[position].legend)
    tally = _Tally.empty(n_classes)
    around = cell.with_halo(HALO, class_map.shape)
    block, inner = labels[position].read(class_map.grid, around), cell.relative_to(around).slices
    labelled = block.classes[inner]
    if labelled.max() < 0:
        return tally

    # Counting every pixel, with -1 as one more class, is faster than picking out the labelled.
    mapped, side = class_map.read(cell), n_classes + 1
    keys = (near_boundary(block.classes)[inner] * np.int32(side) + labelled + 1) * side + mapped + 1
    tally.counts = np.bincount(keys.ravel(), minlength=2 * side**2).reshape(2, side, side)[:, 1:]

    scored = (labelled >= 0) & (mapped >= 0)
    tally.on_overlap = int(np.count_nonzero(grounds[position].shared(cell, scored)))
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


def _require_shared_classes(
    confusion: Confusion, maps: Sequence[ClassMap], labels: Sequence[Labels]
) -> None:
    first = next(position for position, each in enumerate(labels) if each.files)
    class_map, source, legend = maps[first], labels[first].source, labels[first].legend
    if not confusion.counts.any():
        raise ArtexError(
            f"No label of {source} lies on a mapped pixel of {class_map.source}: check that they "
            "cover the same place, and the labels' CRS."
        )
    used = np.flatnonzero(confusion.labelled)
    foreign = [legend.names[i] for i in used if legend.codes[i] not in class_map.legend.codes]
    if len(foreign) == len(used):
        raise ArtexError(
            f"{source} ({_some(foreign)}) shares no class with {class_map.source} "
            f"({_some(class_map.legend.names)}): use the map's names or codes, name the codes with "
            "--class-names, or choose another --field."
        )
    if foreign:
        log.warning("The map has no class %s, so those labels count as errors.", _some(foreign))


def _some(names: Sequence[str]) -> str:
    return ", ".join([*names[:6], "…"] if len(names) > 6 else names)


def _estimate_areas(
    grounds: Sequence[OwnGround], labels: Sequence[Labels], scheduler: Scheduler
) -> tuple[AreaEstimates, Basis]:
    apply = partial(scheduler.map, "count")
    own, whole = np.stack(
        [sum(apply(g.coverages, g.map.grid.window.tiles(2048))) for g in grounds], axis=1
    )
    mostly_shared = 2 * own[:, 0].sum(axis=1) < whole[:, 0].sum(axis=1)
    if mostly_shared.any() and len({ground.map.day for ground in grounds}) > 1:
        raise NoEstimateError("the maps show one place on several days, so give one day at a time")
    unit, row, scale = ("pixels", 0, 1) if np.isnan(own).any() else ("ha", 1, 1e-4)
    area, pixels = own[:, row].sum(axis=0) * scale, own[:, 0].sum()

    answers = answers_on(grounds, labels, apply)
    points = as_sample(answers, area, labels[0].legend)
    claimed = points.weight[points.mapped >= 0].sum()
    if not np.isclose(claimed, area.sum(), _LEEWAY):
        if np.isclose(claimed, pixels, _LEEWAY):
            log.warning("The strata's weights add up to the map's pixels, and are taken for those.")
            points = points._replace(weight=points.weight * area.sum() / pixels)
        else:
            log.warning(
                "The weights add up to %.6g %s, and the areas are of that much ground. The map has "
                "%.6g: check that no stratum is missing or given twice.",
                *(claimed, unit, area.sum()),
            )
    overlap = float((whole - own)[:, row].sum() * scale)
    counts = int(np.sum(points.mapped >= 0)), len(np.unique(points.stratum))
    weighted = not np.isnan(answers.weight).all()
    return estimate_areas(points, area), Basis(unit, *counts, weighted, float(area.sum()), overlap)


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
                share, (file, fid) = 1 - right / pixels, own.origin(number)
                found.append(
                    Disagreement(class_map.source, number + 1, *names, share, pixels, file, fid)
                )
    found.sort(key=lambda feature: (-feature.share, -feature.pixels, feature.number))
    return tuple(found[:_MOST_DISAGREEMENTS])
