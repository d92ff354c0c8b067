"""Reference points, and what finished maps say at each: a class, or a date of change."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from artex_scale.core.errors import ArtexError
from artex_scale.core.legend import Legend
from artex_scale.core.window import Window
from artex_scale.geo.grid import Grid
from artex_scale.labels import Labels
from artex_scale.labels.classes import tidy
from artex_scale.labels.label_dates import date_fields, periods_of
from artex_scale.labels.vector import LabelShapes
from artex_scale.maps.overlaps import OwnGround
from artex_scale.read.formats.rasters import Raster, RasterSource, open_bands
from artex_scale.read.formats.shapes import Shapes, place
from artex_scale.scores.dates import DatedPoints
from artex_scale.scores.estimates import Points

log = logging.getLogger(__name__)

#: `map`, or one that runs in parallel.
Apply = Callable[..., Iterable[NDArray]]

_SIDE = 512
_GROUPING = re.compile(r"\s|\.(?=.*,)|,(?=.*\.)")  # as in 1 234,5 and 1,234.5


class NoEstimateError(Exception):
    """The points cannot give areas, for the reason that this holds."""


def _values_at(
    read: Callable[[Window], NDArray], grid: Grid, shapes: Shapes, fill: float, apply: Apply
) -> tuple[NDArray[np.intp], NDArray]:
    """The feature of each point among `shapes`, and the value there, or off the grid `fill`."""
    chosen = np.flatnonzero(shapely.get_dimensions(shapes.geometries) == 0)
    places, owners = shapely.get_coordinates(shapes.geometries[chosen], return_index=True)
    placed = place(replace(shapes, geometries=shapely.points(places)), grid)
    pixels = shapely.get_coordinates(placed.tree.geometries)[:, ::-1].astype(int)
    by_cell = defaultdict(list)
    for point in np.flatnonzero((pixels < grid.shape).all(axis=1)):
        by_cell[*pixels[point] // _SIDE].append(point)
    values = np.full(len(places), fill)
    found = apply(partial(_at, read), (pixels[points] for points in by_cell.values()))
    for points, own in zip(by_cell.values(), found, strict=True):
        values[placed.numbers[points]] = own
    return chosen[owners], values


def _at(read: Callable[[Window], NDArray], pixels: NDArray) -> NDArray:
    first, last = pixels.min(axis=0), pixels.max(axis=0)
    return read(Window(*first.tolist(), *(last + 1).tolist()))[*(pixels - first).T]


def _field(shapes: Shapes, name: str) -> list[str]:
    """A field in any letter case, as text. It is empty throughout if there is none."""
    columns = {key.strip().casefold(): values for key, values in shapes.columns.items()}
    values = columns.get(name.casefold(), [None] * len(shapes.geometries))
    return ["" if value is None else tidy(str(value)) for value in values]


class Answers(NamedTuple):
    """Each point's stratum, its weight or NaN, and its two classes, either of which may be -1."""

    stratum: NDArray[np.str_]
    weight: NDArray[np.float64]
    labelled: NDArray
    mapped: NDArray


def answers_on(grounds: Sequence[OwnGround], labels: Sequence[Labels], apply: Apply) -> Answers:
    """Every point that serves any of the maps, once. Each file has strata of its own."""
    found: dict[Shapes, tuple[LabelShapes, NDArray, NDArray]] = {}
    for ground, own in zip(grounds, labels, strict=True):
        for file in (file for file in own.files if isinstance(file, LabelShapes)):
            features, mapped = _values_at(ground.read, ground.map.grid, file.shapes, -1, apply)
            mapped[~file.chosen[features]] = -2
            before = found[file.shapes][2] if file.shapes in found else mapped
            found[file.shapes] = file, features, np.maximum(mapped, before)

    def tables() -> Iterator[tuple[NDArray, ...]]:
        for shapes, (file, features, mapped) in found.items():
            strata = [name and f"{name!r} of {shapes.source}" for name in _field(shapes, "stratum")]
            labelled = np.append(Labels((file,), labels[0].legend).indices[0], -1)[file.positions]
            columns = np.array(strata), _weights(shapes), labelled
            yield *(each[features[mapped > -2]] for each in columns), mapped[mapped > -2]

    return Answers(*map(np.concatenate, zip(*tables(), strict=True)))


def _weights(shapes: Shapes) -> NDArray[np.float64]:
    weights = np.full(len(shapes.geometries), np.nan)
    for number, text in enumerate(_field(shapes, "weight")):
        with suppress(ValueError):
            weights[number] = float(_GROUPING.sub("", text).replace(",", "."))
        if text and not 0 < weights[number] < np.inf:
            raise ArtexError(
                f"{shapes.source} has {text[:40]!r} for a weight: give the hectares that each "
                "point stands for, or call that field something else."
            )
    return weights


def as_sample(answers: Answers, mapped_area: NDArray, legend: Legend) -> Points:
    """The points that count, each with the area that it stands for.

    Without weights, the strata are the mapped classes. The ground of a point that is left empty
    goes to the others of its stratum.
    """
    names, weight, labelled, mapped = answers
    if not np.isnan(weight).all():
        if lacking := np.isnan(weight).sum():
            log.warning(
                "Points that have no weight, %d in all, play no part in the areas.", lacking
            )
        names, weight, labelled, mapped = Answers._make(each[~np.isnan(weight)] for each in answers)
        names, stratum = np.unique(names, return_inverse=True)
        sizes = np.bincount(stratum, weight * (mapped >= 0))
    else:
        pairs = set(zip(names[mapped >= 0], mapped[mapped >= 0], strict=True))
        if any(names) and {len(set(side)) for side in zip(*pairs, strict=True)} != {len(pairs)}:
            raise NoEstimateError(
                "the points' strata are not this map's classes, so add a field weight with the "
                "hectares that each point stands for"
            )
        names, sizes = np.array(list(map(repr, legend.names))), mapped_area
        labelled, mapped = labelled[mapped >= 0], mapped[mapped >= 0]
        stratum, weight = mapped, np.ones(len(mapped))
    answered = (labelled >= 0) & (mapped >= 0)
    sums = np.bincount(stratum, weight * answered, len(sizes))
    if (bare := (sizes > 0) & (sums == 0)).any() or not answered.any():
        name = names[bare.argmax()] or "that has no name"
        raise NoEstimateError(f"no point of the stratum {name} has a class")
    weight[answered] *= sizes[stratum[answered]] / sums[stratum[answered]]
    kept = answered | (mapped < 0)
    return Points(stratum[kept], weight[kept], np.where(answered, labelled, -1)[kept], mapped[kept])


def date_bands(maps: Sequence[RasterSource]) -> dict[str, Raster]:
    """The bands by name, if this is one raster of dates from `changes` or `summarise`."""
    bands = {}
    if len(maps) == 1:
        with suppress(ArtexError):  # a folder, say, or a fault that `open_maps` will name
            bands = {band.name: band for band in open_bands(maps[0])}
    return bands if bands.keys() & {"date", "first"} else {}


def dated_points(
    bands: dict[str, Raster], shapes: Shapes, field: str | None, apply: Apply
) -> DatedPoints:
    """The points of a file, with their dates from `field` or else from those that hold dates."""
    columns = {"date": _field(shapes, field)} if field else shapes.columns
    named = {name.strip().casefold() for name in shapes.columns}
    if not date_fields(columns) or (field and field.casefold() not in named):
        raise ArtexError(
            f"{shapes.source} has no field {field or 'date'!r}: name with --field the one that "
            "holds each point's day of change, and is empty where there was none."
        )
    if set(shapely.get_dimensions(shapes.geometries[shapes.drawn])) != {0}:
        raise ArtexError(f"{shapes.source} must hold points, and only those, to score dates.")
    if nowhere := np.sum(~shapes.drawn):
        log.warning("Points of %s with no place, %d in all, are left out.", shapes.source, nowhere)
    band = bands.get("date") or bands["first"]
    features, days = _values_at(band.read, band.grid, shapes, np.inf, apply)
    days[days == band.nodata] = np.nan
    if seen := bands.get("observations"):
        days[_values_at(seen.read, seen.grid, shapes, 0.0, apply)[1] == 0] = np.inf
    periods = periods_of(columns, len(shapes.geometries), shapes.source, ())
    starts, ends = periods.starts[features], periods.ends[features]
    return DatedPoints(
        starts, ends, np.where(np.isinf(days), np.nan, days).astype("M8[D]"), ~np.isinf(days)
    )
