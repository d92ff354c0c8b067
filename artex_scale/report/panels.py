"""What the viewer of a report shows: panels, each a map of one scene or of a part of one."""

import base64
import json
import math
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image

from artex_scale.core.legend import to_hex
from artex_scale.core.locations import file_name
from artex_scale.core.window import Window
from artex_scale.geo.georef import LON_LAT
from artex_scale.geo.grid import Grid
from artex_scale.labels import Labels
from artex_scale.labels.vector import LabelShapes
from artex_scale.report import pictures, wording
from artex_scale.report.planes import MOST_NODES, place_lattice
from artex_scale.report.quicklook import Quicklook
from artex_scale.scene import Scene
from artex_scale.scores.tables import Json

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
    #: The row, column, labelled class and mapped class of the wrong pixels that get a ring.
    errors: list[list[int]] = field(default_factory=list)
    files: Sequence[str] = ()


def short_names(sources: Iterable[str]) -> dict[str, str]:
    """Each file's name, or its whole path if another has that name too."""
    names = {source: file_name(source) for source in sources}
    counts = Counter(names.values())
    return {source: name if counts[name] == 1 else source for source, name in names.items()}


def label_row(labels: Labels, number: int, grid: Grid, names: Mapping[str, str]) -> Json:
    """What the table of labels to look at again tells of one. `names` are those of the files."""
    outline = labels.outlines(grid)[number]
    file, place = labels.feature(number)
    title = cast(LabelShapes, file).shapes.title(place)
    return {"title": title, "file": names[file.source]} | outline_row(outline, grid)


def outline_row(outline: shapely.Geometry, grid: Grid) -> Json:
    column, row = shapely.get_coordinates(outline.representative_point())[0]
    place = grid.pixel_size and list(map(float, grid.georef.to_world(column, row, LON_LAT)))
    return {"path": svg_path(outline), "middle": (int(row), int(column)), "place": place}


def scene_picture(scene: Scene, backscatter: NDArray) -> Image.Image:
    return pictures.scene_picture(backscatter, logarithmic=scene.units != "grey")


def close_up(pixel: tuple[int, int], area: Window) -> Window:
    """The surroundings of a pixel, for an area that is too large to show them."""
    return Window(*pixel, *pixel).grown(_CLOSE_UP // 2).intersection(area)


def class_areas(coverage: NDArray) -> tuple[NDArray, str]:
    """The area of each class of a `coverage`, in the unit that is returned with them."""
    return (coverage[0], "px") if np.isnan(coverage[1]).any() else (coverage[1] / 1e6, "km²")


def as_json(panels: Sequence[Panel]) -> list[Json]:
    """The panels for `viewer.js`, as fine as lets them all fit a page."""
    sizes = np.array([panel.quicklook.planes["classes"].size for panel in panels])
    shares = (sizes / sizes.sum() + 1 / len(panels)) / 2
    return [_panel_json(panel, share) for panel, share in zip(panels, shares, strict=True)]


def _panel_json(panel: Panel, share: float) -> Json:
    quicklook, room = panel.quicklook, int(share * _ALL_BYTES)
    legend, (areas, unit) = quicklook.legend, class_areas(panel.coverage)
    nodes = min(max(math.isqrt(room // (10 * _NODE_BYTES)), 2), MOST_NODES)
    content = {
        "title": panel.title,
        "files": panel.files,
        "area": quicklook.area,
        "lattice": place_lattice(quicklook.grid, quicklook.area, nodes),
        "scene": panel.scene and pictures.data_url(panel.scene, room // 4),
        "unit": unit,
        "classes": [
            {
                "name": wording.class_name(name),
                "colour": to_hex(colour),
                "size": wording.area(area),
                "share": wording.percent(area / (areas.sum() or 1)),
            }
            for name, colour, area in zip(legend.names, legend.colours, areas, strict=True)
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
    return content | {"map": size, "planes": planes}


def _packed(plane: NDArray) -> str:
    return base64.b64encode(zlib.compress(plane.tobytes(), 4)).decode()


def _paths(shapes: Iterable[shapely.Geometry], step: int, room: int) -> str:
    """One SVG path of as many shapes as there is room for."""
    paths = []
    for shape in shapes:
        paths.append(svg_path(shape.simplify(step / 2)))
        if (room := room - len(paths[-1])) < 0:
            break
    return "".join(paths)


def svg_path(shape: shapely.Geometry) -> str:
    if hasattr(shape, "geoms"):
        return "".join(map(svg_path, shape.geoms))
    if shape.is_empty:
        return ""
    if shape.geom_type == "Polygon":
        return svg_path(shape.boundary)
    points = "L".join(f"{x:.1f} {y:.1f}" for x, y in shape.coords)
    return f"M{points}" + ("m-1.5 0h3m-1.5 -1.5v3" if shape.geom_type == "Point" else "")
