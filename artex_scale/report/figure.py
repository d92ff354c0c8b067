"""A job in one picture: the scene with its few labels, beside the map."""

from matplotlib.figure import Figure
from matplotlib.patches import Polygon
from matplotlib.patheffects import withStroke

from artex_scale.display import pictures
from artex_scale.display.plots import add_legend
from artex_scale.labels import open_labels
from artex_scale.legend import to_hex
from artex_scale.maps.classmap import open_maps
from artex_scale.read import open_scene
from artex_scale.remote.locations import Location
from artex_scale.window import Window


def draw_job(scene: Location, polygons: Location, class_map: Location, accuracy: float) -> Figure:
    """For a scene small enough to read whole."""
    opened, (mapped,) = open_scene(scene), open_maps(class_map)
    labels = open_labels(polygons, known=mapped.legend)
    whole, colours = Window.whole(opened.shape), labels.legend.colours
    height, width = opened.shape

    figure = Figure((2 * width / 128 + 0.3, height / 128 + 0.85), dpi=128, layout="constrained")
    left, right = figure.subplots(1, 2)
    backscatter = pictures.scene_picture(opened.read_date(whole)[:1], logarithmic=True)
    classes = pictures.class_picture(mapped.read(whole), colours).convert("RGBA")
    outlines = labels.file.outlines(opened.grid)
    for ax, picture, title in [
        (left, backscatter, f"A speckled scene and {len(outlines)} polygons"),
        (right, classes, f"The map: {accuracy:.1%} of its pixels are right"),
    ]:
        ax.imshow(picture, extent=(0, width, height, 0), interpolation="nearest")
        ax.set_title(title, fontsize=13, loc="left")
        ax.set_axis_off()

    labelled, rim = (
        labels.read(opened.grid, whole).classes,
        withStroke(linewidth=2.5, foreground="white"),
    )
    for shape in outlines.values():
        inside = shape.representative_point()
        colour = to_hex(colours[labelled[int(inside.y), int(inside.x)]])
        left.add_patch(Polygon(shape.exterior.coords, color=colour, path_effects=[rim]))
    add_legend(figure, labels.legend, loc="outside lower center", ncols=len(colours), fontsize=12)
    return figure
