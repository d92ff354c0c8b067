"""Draw the points from which a map's true areas and accuracy can be estimated."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Unpack

import numpy as np
import shapely
from numpy.typing import NDArray

from artex_scale.compute.scheduler import Scheduler, open_scheduler
from artex_scale.core.arguments import command
from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import Location
from artex_scale.core.options import SampleOptions, checked
from artex_scale.core.stage import Progress, silent
from artex_scale.labels.requests import crs_for_file
from artex_scale.maps.classmap import ClassMap, MapSources
from artex_scale.maps.days import Day, dated_maps, open_days, shared_grid
from artex_scale.maps.strata import NEAR_RARE, SAMPLE_FIELDS, draw
from artex_scale.read.formats.shapes import read_shapes
from artex_scale.scores.estimates import Points, estimate_areas
from artex_scale.scores.tables import Json, rows_of
from artex_scale.storage import ogr
from artex_scale.storage.publish import Purpose, check_outputs, publishing

_ERROR, _TRIALS = 0.1, 9


def _is_unanswered(location: str) -> bool:
    with suppress(ArtexError):
        columns = read_shapes(location).columns
        is_sample = list(columns) == SAMPLE_FIELDS
        return is_sample and all(value in (None, "") for value in columns["class"])
    return False


_POINTS = Purpose("a sample that has no answers yet", _is_unanswered)


@dataclass(frozen=True)
class Sample:
    """What `sample` drew. Areas are in `unit`, which is "ha", or "pixels" for a map with no CRS."""

    unit: str
    #: The name, area and points of each stratum.
    strata: list[Json]
    #: The name and mapped area of each class, and the margin of 95% to expect for its true area.
    classes: list[Json]


@command
def sample(
    maps: MapSources,
    output: Location,
    *,
    progress: Progress = silent,
    **given: Unpack[SampleOptions],
) -> Sample:
    """Write a stratified random sample of a map, or of one day's maps, for `evaluate`.

    `output` is a GeoPackage or GeoJSON file. Each point has an empty `class`, its `stratum`, and as
    its `weight` the hectares that it stands for. A file that holds answers is never replaced.
    """
    options, days = checked(SampleOptions, given), dated_maps(maps)
    chosen = [each for each in days if options["day"] in (None, each.day)]
    if not chosen and not days[0].day:
        raise ArtexError("The map has no date: leave out --day.")
    if len(chosen) != 1:
        listed = ", ".join(str(each.day) for each in days[-5:])
        raise ArtexError(f"A sample is of one day's map: choose with --day, such as {listed}.")
    (opened,) = open_days(chosen)
    with open_scheduler(options["workers"], options["scheduler"]) as scheduler:
        return draw_sample(opened, output, scheduler, progress, options["count"], options["seed"])


def draw_sample(
    maps: Sequence[ClassMap],
    output: Location,
    scheduler: Scheduler,
    progress: Progress,
    count: int | None = None,
    seed: int = 0,
) -> Sample:
    """`sample` for the open maps of one day."""
    grid, names = shared_grid(maps), maps[0].legend.names
    crs = crs_for_file(output, [grid])
    check_outputs([(output, _POINTS)], [file for each in maps for file in each.files])

    def apply(function: Callable[[object], NDArray], items: Iterable[object]) -> Iterator[NDArray]:
        tasks = list(items)
        for done, result in enumerate(scheduler.map("sample", function, tasks), 1):
            progress("Sampling", done, len(tasks))
            yield result

    read = Day.on(grid, maps).classes
    rows, columns, stratum, weight = draw(read, grid, len(names), count, seed, apply)
    strata = np.array([*names, *(name + NEAR_RARE for name in names)], object)
    points = shapely.points(*grid.georef.to_world(columns + 0.5, rows + 0.5, crs))
    values = np.full(len(points), None), strata[stratum], weight
    fields = dict(zip(SAMPLE_FIELDS, values, strict=True))
    with publishing(output, _POINTS) as draft:
        ogr.write_layer(draft, [(points, fields)], layer="sample", crs=crs, geometry_type="Point")

    mapped = stratum % len(names)
    areas = np.bincount(mapped, weight, len(names))
    margins = _expected_margins(Points(stratum, weight, mapped, mapped), areas)
    by_stratum = {"area": np.bincount(stratum, weight), "points": np.bincount(stratum)}
    return Sample(
        "ha" if grid.pixel_size else "pixels",
        [row for row in rows_of({"name": strata[: stratum.max() + 1]} | by_stratum) if row["area"]],
        rows_of({"name": names, "area": areas, "expected_margin": margins}),
    )


def _expected_margins(points: Points, areas: NDArray) -> NDArray:
    """Those of a typical trial in which a tenth of the ground has any class, by the classes' areas.

    A rare class then has about a tenth of errors, and misses as much, anywhere on the map.
    """
    random, count = np.random.default_rng(0), len(points.mapped)

    def trial() -> NDArray:
        any_class = random.choice(len(areas), count, p=areas / areas.sum())
        labelled = np.where(random.random(count) < _ERROR, any_class, points.mapped)
        return estimate_areas(points._replace(labelled=labelled), areas).area.margin

    return np.median([trial() for _ in range(_TRIALS)], axis=0)
