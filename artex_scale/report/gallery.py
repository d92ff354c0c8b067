"""The scenes of a run as a gallery, from the rows of its summary."""

import math
from collections.abc import Sequence

from artex_scale.core.legend import Legend, to_hex
from artex_scale.labels.raster import to_indices
from artex_scale.read.formats.rasters import open_bands
from artex_scale.report import pictures
from artex_scale.scores.tables import Json

MOST_THUMBNAILS = 2000

_SIDE = 320
_ALL_BYTES = 4_000_000


def gallery(outcomes: Sequence[Json], most: int | None = None) -> list[Json]:
    """The outcomes, the doubtful ones first, with thumbnails that together fit a page.

    Each gains a `title`, its `position` among `outcomes`, and its `band` in its map's file.
    """
    bands: dict[str | None, list[int]] = {}  # the dates of a cube share a file
    for position, outcome in enumerate(outcomes):
        bands.setdefault(outcome["files"].get("classes"), []).append(position)
    rows: list[Json] = [
        outcomes[position] | {"position": position, "band": band, "thumbnail": None, "shares": None}
        for positions in bands.values()
        for band, position in enumerate(positions)
    ]
    rows = sorted(rows, key=lambda row: (*_doubt(row), -row["position"]), reverse=True)[:most]
    for row in rows:
        name, day = row["name"], row["date"] or ""
        row["title"] = name if day in name or day.startswith(name) else f"{name} · {day}"
    pictured = [row for row in rows if "classes" in row["files"]][:MOST_THUMBNAILS]
    for row in pictured:
        row |= _pictured(row, _ALL_BYTES // len(pictured))
    return rows


def _doubt(outcome: Json) -> tuple[bool, bool, float]:
    unsure = 1 - (outcome["mean_confidence"] or 1) + (outcome["unfamiliar_share"] or 0)
    return (
        outcome["status"] == "failed",
        bool(outcome["warnings"]),
        outcome.get("distrust") or unsure,
    )


def _pictured(row: Json, most_bytes: int) -> Json:
    raster = open_bands(row["files"]["classes"])[row["band"]]
    legend = Legend.of({each["code"]: each["name"] for each in row["classes"]}, raster.colours)
    codes = raster.overview(math.ceil(max(raster.shape) / _SIDE))
    classes = to_indices(codes, {code: index for index, code in enumerate(legend.codes)})
    colour_of = dict(zip(legend.codes, map(to_hex, legend.colours), strict=True))
    present = [each for each in row["classes"] if each["pixels"]]
    total = sum(each["pixels"] for each in present)
    return {
        "thumbnail": pictures.data_url(pictures.class_picture(classes, legend.colours), most_bytes),
        "shares": [(colour_of[each["code"]], 100 * each["pixels"] / total) for each in present],
    }
