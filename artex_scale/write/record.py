"""What every raster that artex writes says of itself.

Since a file holds the fingerprint of the job that made it, a map that was replaced or removed is
simply made again.
"""

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.legend import Legend
from artex_scale.core.options import Period
from artex_scale.core.window import Window
from artex_scale.geo.areas import count_classes
from artex_scale.geo.grid import Grid

#: The first form had no `format`, `command`, `scene`, `day` or `dates`; the second no `made_of`.
FORMAT = 3
#: Part of every fingerprint. It is raised only by a release that reads or joins pixels otherwise.
REVISION = 1

#: Results of a stage that are no raster but a pair: a sum, and a count to divide it by.
RATIOS = ("mean_confidence", "unfamiliar_share", "distrust")

#: Sums that add up exactly over tiles, as plain JSON.
Tally = dict[str, list[float]]


class MosaicGrid(TypedDict):
    #: A digest of the options that chose it.
    options: str
    crs: str
    transform: list[float]
    shape: list[int]


class KeptPasses(TypedDict):
    orbit: tuple[int | None, str | None]
    circle: list[float]
    passes: int
    #: The name, day, digest and circle of each scene that it has learned from, its own last.
    lessons: list[tuple[str, str | None, str, tuple[float, ...]]]


class KeptWatch(TypedDict):
    #: The time, name, number, digest and day of each, in the order that they were taken in.
    passes: list[tuple[str, str, int, str, str]]
    last_day: int
    #: The time, orbit, direction and polarisations of the first pass of each.
    tracks: list[tuple[str, int | None, str | None, str]]
    area: tuple[int, int, int, int]
    extent: tuple[int, int, int, int]


class Record(TypedDict, total=False):
    format: int
    #: The release that wrote it.
    version: str
    command: str
    #: A digest of all that decides its content, and one of the model and the options alone.
    fingerprint: str
    recipe: str
    #: A digest of each scene or map that it is made of, by name.
    made_of: dict[str, str]
    #: A digest of what `--baseline` named, and the first day of that.
    baseline: str
    since: str
    #: The names of the outputs that were written together, the main one first.
    products: list[str]
    #: Digests of the path and of the content of its scene, by which it is told from a namesake's.
    scene: list[str]
    #: When its scene was acquired, and the solar day of that.
    time: str | None
    day: str | None
    #: Whether it is of a whole season, of which that is the last date.
    is_series: bool
    warnings: list[str]

    pixels: int
    classes: list[dict[str, Any]]
    mean_confidence: float | None
    unfamiliar_share: float | None
    #: For a scene that was corrected for terrain as it was read.
    layover_share: float | None
    shadow_share: float | None
    distrust: float | None

    #: In a mosaic, the number of maps, and its grid.
    maps: int
    grid: MosaicGrid
    #: In a Zarr store with a time axis, the record of each date.
    dates: list["Record"]
    by: Period | None
    #: In the usual state of a track.
    state: KeptPasses
    #: In the state of `changes`.
    watch: KeptWatch

    #: In a note, the size of its file, or the fingerprint for which a map of 0.2.0 stands.
    bytes: int
    adopted: str
    #: Never stored: why a file that is out of date was left as it is.
    kept: str


def classes_in(record: Record) -> list[tuple[int, str]]:
    return [(each["code"], each["name"]) for each in record.get("classes", ())]


def content_of(record: Record) -> str:
    """A digest of what a map's scenes held. A map of release 0.2.0 says so in another way."""
    is_old = record.get("format", FORMAT) < FORMAT
    return fingerprint(record["scene"][-1] if is_old else [*record["made_of"].values()])[:16]


def sighting_mark(content: str, day: object) -> str:
    """The same for the maps of one content on one day, whatever their names."""
    return f"{content}_{day}"


def tally(
    results: Mapping[str, NDArray],
    legend: Legend | None,
    grid: Grid,
    window: Window,
    unit: float | None,
) -> Tally:
    """The ratios among a tile's `results`, and each class's pixels and area in `unit`s."""
    sums = {name: [float(part) for part in results[name]] for name in RATIOS if name in results}
    if legend is None:
        return sums
    pixels, area = count_classes(results["classes"][0], legend.codes, grid, window, unit)
    return sums | {"pixels": [*pixels], "area": [*area]}


def statistics(
    tallies: Iterable[Tally], legend: Legend | None, unit: float | None
) -> dict[str, Any]:
    """A whole map's figures, to six digits."""
    total: dict[str, NDArray] = {}
    for sums in tallies:
        for name, values in sums.items():
            total[name] = total.get(name, 0) + np.array(values, object)  # which cannot overflow
    figures: dict[str, object] = {
        name: _rounded(total[name][0] / total[name][1])
        for name in RATIOS
        if name in total and total[name][1]
    }
    if legend:
        figures["classes"] = [
            {
                "code": code,
                "name": name,
                "pixels": total["pixels"][index],
                "area_km2": unit and _rounded(total["area"][index] * unit / 1e6),
            }
            for index, (code, name) in enumerate(zip(legend.codes, legend.names, strict=True))
        ]
    return figures


def _rounded(value: float) -> float | None:
    return float(f"{value:.6g}") if np.isfinite(value) else None
