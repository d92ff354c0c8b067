"""Markdown tables and pictures."""

import numpy as np
from matplotlib.figure import Figure


def show(title, header, rows):
    def cell(value):
        return f"{value:.1f}" if isinstance(value, float | np.floating) else str(value)

    print(f"\n### {title}\n")
    for row in [header, ["---"] + ["--:"] * (len(header) - 1), *rows]:
        print("| " + " | ".join(map(cell, row)) + " |", flush=True)


def panels(rows, columns, side=3.0):
    figure = Figure(figsize=(side * columns, side * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False).ravel()


def gallery(path, images, columns, side=3.0):
    """Save (title, image, options for imshow) triples in a grid."""
    figure, axes = panels(-(-len(images) // columns), columns, side)
    for axis in axes:
        axis.set_axis_off()
    for axis, (title, image, options) in zip(axes, images, strict=False):
        axis.imshow(image, **{"cmap": "gray", "interpolation": "nearest"} | options)
        axis.set_title(title, fontsize=9)
    figure.savefig(path)
