"""What the viewer of a report shows: panels, each a map of one scene or of a part of one."""

import base64
import json
import math
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image

from artex_scale.core.legend import Legend, to_hex
from artex_scale.core.window import Window
from artex_scale.report import pictures, wording
from artex_scale.report.model_facts import Dispute
from artex_scale.report.planes import MOST_NODES, place_lattice
from artex_scale.report.quicklook import Quicklook
from artex_scale.scene import Scene
from artex_scale.scores.tables import Json, rows_of

#: How many scenes a report of scores shows, besides those with disputed labels.
MOST_PANELS = 24

_ALL_BYTES = 9_000_000
_NODE_BYTES = 24  # of a longitude and a latitude
_SMALLEST_SIDE = 32
_CLOSE_UP = 384  # pixels across


@dataclass(frozen=True, eq=False)
class Panel:
    """The swipe parts the `scene`, or else the labels, from the map. Places are pixels."""

    title: str
    quicklook: Quicklook
    #: Each class's pixels and square metres.
    coverage: NDArray
    scene: Image.Image | None = None
    outlines: Iterable[shapely.Geometry] = ()
    #: The row, column, labelled class and mapped class of pixels that held-out models got wrong.
    errors: list[list[int]] = field(default_factory=list)
    files: Sequence[str] = ()


@dataclass(frozen=True)
class Disputed:
    """A row of the labels to look at again, and where the viewer finds its outline."""

    dispute: Dispute
    panel: int | None = None
    path: str = ""


def scene_picture(scene: Scene, backscatter: NDArray) -> Image.Image:
    return pictures.scene_picture(backscatter, logarithmic=scene.units != "grey")


def close_up(outline: shapely.Geometry, area: Window) -> Window:
    """The surroundings of a label, for an area that is too large to show its pixels."""
    point = outline.representative_point()
    top, left = int(point.y) - _CLOSE_UP // 2, int(point.x) - _CLOSE_UP // 2
    return Window(top, left, top + _CLOSE_UP, left + _CLOSE_UP).intersection(area)


def class_areas(legend: Legend, coverage: NDArray) -> list[Json]:
    """A row of the legend for each class."""
    pixels, square_metres = coverage
    measure = pixels if np.isnan(square_metres).any() else square_metres
    return rows_of(
        {
            "name": map(wording.class_name, legend.names),
            "colour": map(to_hex, legend.colours),
            "pixels": pixels.astype(int),
            "square_km": square_metres / 1e6,
            "share": measure / (measure.sum() or 1),
        }
    )


def as_json(panels: Sequence[Panel]) -> list[Json]:
    """The panels for `viewer.js`, as fine as lets them all fit a page."""
    sizes = np.array([panel.quicklook.planes["classes"].size for panel in panels])
    shares = (sizes / sizes.sum() + 1 / len(panels)) / 2
    return [_panel_json(panel, share) for panel, share in zip(panels, shares, strict=True)]


def _panel_json(panel: Panel, share: float) -> Json:
    quicklook, room = panel.quicklook, int(share * _ALL_BYTES)
    rows = class_areas(quicklook.legend, panel.coverage)
    is_on_earth = rows[0]["square_km"] is not None
    nodes = min(max(math.isqrt(room // (10 * _NODE_BYTES)), 2), MOST_NODES)
    content = {
        "title": panel.title,
        "files": panel.files,
        "area": quicklook.area,
        "lattice": place_lattice(quicklook.grid, quicklook.area, nodes),
        "scene": panel.scene and pictures.data_url(panel.scene, room // 4),
        "unit": "km²" if is_on_earth else "Pixels",
        "classes": [
            {
                "name": row["name"],
                "colour": row["colour"],
                "size": wording.area(row["square_km"]) if is_on_earth else f"{row['pixels']:,}",
                "share": wording.percent(row["share"]),
            }
            for row in rows
        ],
        "outlines": _paths(panel.outlines, quicklook.step, room // 10),
        "errors": panel.errors,
    }
    room -= len(json.dumps(content))
    while True:
        planes = {name: _packed(plane) for name, plane in quicklook.planes.items()}
        height, width = quicklook.planes["classes"].shape
        if sum(map(len, planes.values())) <= room or max(height, width) <= _SMALLEST_SIDE:
            break
        quicklook = quicklook.halved()
    size = {"step": quicklook.step, "width": width, "height": height}
    return content | {"map": size, "planes": planes, "cells": _cells(panel.errors, quicklook)}


def _packed(plane: NDArray) -> str:
    return base64.b64encode(zlib.compress(plane.tobytes(), 4)).decode()


def _cells(errors: list[list[int]], quicklook: Quicklook) -> dict[str, int]:
    """How much there is to see of each cell of the confusion matrix."""
    counts = Counter(f"{labelled},{mapped}" for _, _, labelled, mapped in errors)
    if "labels" in quicklook.planes and not errors:
        labelled, mapped = quicklook.planes["labels"], quicklook.planes["classes"]
        pairs = (labelled.astype(np.intp) << 8 | mapped)[(labelled > 0) & (mapped > 0)]
        for pair, pixels in zip(*np.unique(pairs, return_counts=True), strict=True):
            counts[f"{(pair >> 8) - 1},{(pair & 255) - 1}"] = int(pixels)
    return counts


def _paths(shapes: Iterable[shapely.Geometry], step: int, room: int) -> str:
    """One SVG path of as many shapes as there is room for."""
    paths = []
    for shape in shapes:
        paths.append(svg_path(shape.simplify(step / 2)))
        if (room := room - len(paths[-1])) < 0:
            break
    return "".join(paths)


def svg_path(shape: shapely.Geometry) -> str:
    return "".join(_subpaths(shape))


def _subpaths(shape: shapely.Geometry) -> Iterator[str]:
    if hasattr(shape, "geoms"):
        for part in shape.geoms:
            yield from _subpaths(part)
    elif shape.geom_type == "Polygon":
        yield from _subpaths(shape.boundary)
    elif not shape.is_empty:
        points = "L".join(f"{x:.1f} {y:.1f}" for x, y in shape.coords)
        yield f"M{points}" + ("m-1.5 0h3m-1.5 -1.5v3" if shape.geom_type == "Point" else "")
