"""Maps, legends and scores on Matplotlib axes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Polygon
from matplotlib.patheffects import withStroke

from artex_scale.core.arguments import command
from artex_scale.core.errors import ArtexError
from artex_scale.core.legend import Legend, to_hex
from artex_scale.core.locations import Location
from artex_scale.core.window import Window
from artex_scale.geo.georef import AffineGrid
from artex_scale.labels import open_labels
from artex_scale.maps.classmap import open_maps
from artex_scale.read import open_scene
from artex_scale.report import pictures, quicklook
from artex_scale.report.model_facts import ModelFacts
from artex_scale.report.planes import STEPS
from artex_scale.report.wording import percent
from artex_scale.scores.tables import Json

_LONGEST_SIDE = 1600


def add_legend(owner: Axes | Figure, legend: Legend, **placement: Any) -> None:
    patches = [Patch(color=to_hex(colour)) for colour in legend.colours]
    owner.legend(patches, [_as_text(name) for name in legend.names], frameon=False, **placement)


def plot_model(model: ModelFacts, ax: Axes | None = None) -> Axes:
    """The confusion matrix of the labels that were held out in training."""
    if scores := model.scores:
        return plot_confusion(scores, ax)
    raise ArtexError(model.basis)


def plot_confusion(scores: Json, ax: Axes | None = None) -> Axes:
    """Each cell has its percentage of the row."""
    ax = ax or new_axes()
    names = [_as_text(name) for name in scores["confusion"]["names"]]
    counts = np.array(scores["confusion"]["counts"])
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax.imshow(shares, cmap="GnBu", vmin=0, vmax=1)
    for row, column in np.argwhere(shares >= 0.005):
        share = shares[row, column]
        ink, size = "white" if share > 0.6 else "black", min(10, 110 / len(names))
        ax.text(column, row, f"{share:.0%}", ha="center", va="center", color=ink, fontsize=size)
    ax.set_xticks(range(len(names)), names, rotation=40, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(len(names)), names)
    title = f"Balanced error {percent(scores['balanced_error'])}"
    ax.set(xlabel="Mapped as", ylabel="Labelled as", title=title)
    return ax


def _as_text(name: str) -> str:
    """Matplotlib reads what lies between dollar signs as a formula."""
    return name.replace("$", r"\$")


def new_axes() -> Axes:
    from matplotlib import pyplot  # which starts a backend, so only when there is need

    return pyplot.subplots(layout="constrained")[1]


@command
def plot(result: Any, ax: Axes | None = None, *, layer: str = "classes") -> Axes:
    """Draw a map with its legend, or the confusion matrix of a model or an evaluation.

    A map is a path, or what `classify` returned. Its `layer` may also be "confidence" or "novelty".
    """
    if hasattr(result, "legend") and not hasattr(result, "dims"):
        return result.plot(ax)
    maps = open_maps(result)
    if len(maps) > 1:
        raise ArtexError(f"There are {len(maps)} maps here: plot one of them.")
    class_map = maps[0]
    small = quicklook.of_map(class_map, _LONGEST_SIDE)
    if layer not in small.planes:
        raise ArtexError(f"{class_map.source} has no {layer}: ask `classify` for it.")

    ax = ax or new_axes()
    height, width = class_map.shape
    extent, georef = (0.0, float(width), float(height), 0.0), class_map.georef
    if isinstance(georef, AffineGrid) and georef.transform.b == georef.transform.d == 0:
        (left, right), (top, bottom) = georef.to_world([0, width], [0, height])
        extent = left, right, bottom, top
        ax.ticklabel_format(style="plain", useOffset=False)
        ax.locator_params(nbins=5)
    if layer == "classes":
        picture = pictures.class_picture(small.classes, small.legend.colours).convert("RGBA")
        ax.imshow(picture, extent=extent, interpolation="nearest")
        add_legend(ax, small.legend, loc="upper left", bbox_to_anchor=(1.01, 1))
    else:
        values = np.where(small.classes < 0, np.nan, small.planes[layer] / STEPS[layer])
        image = ax.imshow(values, extent=extent, cmap="magma")
        ax.figure.colorbar(image, ax=ax, label=layer)
    return ax


def draw_job(scene: Location, polygons: Location, class_map: Location, accuracy: float) -> Figure:
    """The demo's picture: a small scene with its polygons, beside its map."""
    opened, (mapped,) = open_scene(scene), open_maps(class_map)
    labels = open_labels(polygons, known=mapped.legend)
    whole, colours = Window.whole(opened.shape), labels.legend.colours
    height, width = opened.shape

    figure = Figure((2 * width / 128 + 0.3, height / 128 + 0.85), dpi=128, layout="constrained")
    left, right = figure.subplots(1, 2)
    backscatter = pictures.scene_picture(opened.read_date(whole)[:1], logarithmic=True)
    classes = pictures.class_picture(mapped.read(whole), colours).convert("RGBA")
    outlines = labels.outlines(opened.grid)
    for ax, picture, title in [
        (left, backscatter, f"A speckled scene and {len(outlines)} polygons"),
        (right, classes, f"The map: {accuracy:.1%} of its pixels are right"),
    ]:
        ax.imshow(picture, extent=(0, width, height, 0), interpolation="nearest")
        ax.set_title(title, fontsize=13, loc="left")
        ax.set_axis_off()

    labelled = labels.read(opened.grid, whole).classes
    rim = withStroke(linewidth=2.5, foreground="white")
    for shape in outlines.values():
        inside = shape.representative_point()
        colour = to_hex(colours[labelled[int(inside.y), int(inside.x)]])
        left.add_patch(Polygon(shape.exterior.coords, color=colour, path_effects=[rim]))
    add_legend(figure, labels.legend, loc="outside lower center", ncols=len(colours), fontsize=12)
    return figure
