"""Options that several commands share. Each reaches the workflow as a keyword of its own name."""

from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _nodata(ctx: click.Context, option: click.Parameter, text: str | None) -> float | str | None:
    if text is None:
        return None
    if text.lower() == "none":
        return "none"
    try:
        return float(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is neither a number nor 'none'.") from None


#: units, nodata, bbox, mask, layers
scene_options = _together(
    click.option(
        "--units",
        type=click.Choice(["db", "power", "amplitude", "grey"], case_sensitive=False),
        help="What the pixel values are. By default the file and its values decide.",
    ),
    click.option(
        "--nodata",
        metavar="VALUE|none",
        callback=_nodata,
        help="The value that marks missing pixels, in place of the file's own.",
    ),
    click.option(
        "--bbox",
        metavar="W,S,E,N[,CRS]|FILE",
        help="Use only this area: a box, or the polygons of a file.",
    ),
    click.option(
        "--mask",
        metavar="FILE[=VALUES]",
        multiple=True,
        help="Leave out polygons, or where a raster is not 0 or has these values.",
    ),
    click.option(
        "--layer",
        "layers",
        metavar="NAME[=FILE]",
        multiple=True,
        help="A band or file that is a value and not a texture, such as incidence or height.",
    ),
)

#: chunk, workers, scheduler
run_options = _together(
    click.option(
        "--chunk",
        type=click.IntRange(min=1),
        metavar="PIXELS",
        help="The side of a tile. It changes no result, and by default suits the memory at hand.",
    ),
    click.option(
        "--workers",
        type=click.IntRange(min=1),
        metavar="N",
        help="Threads to use on this machine.  [default: one for each core]",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead."),
)

#: field, unlabelled
label_options = _together(
    click.option("--field", metavar="NAME", help="The attribute that holds each polygon's class."),
    click.option(
        "--unlabelled",
        metavar="VALUE|none",
        callback=_nodata,
        help="The value of a label raster that means no label.",
    ),
)

#: output, step, crs, resolution
output_options = _together(
    click.option(
        "-o",
        "--output",
        required=True,
        metavar="OUT",
        help="x.tif, x.zarr, or a folder for one GeoTIFF a scene; on disk or at s3://.",
    ),
    click.option(
        "--step",
        type=click.IntRange(min=1),
        default=1,
        metavar="N",
        help="Write one pixel for each N × N pixels of the scene.",
    ),
    click.option(
        "--crs", metavar="CRS", help="Warp the result to this CRS, or to its own `utm` zone."
    ),
    click.option(
        "--resolution",
        type=click.FloatRange(min=0, min_open=True),
        metavar="SIZE",
        help="The size of a warped pixel, in the units of --crs.",
    ),
)

seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="Seeds every random choice."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
report_option = click.option("--report", metavar="FILE.html", help="Also write a report.")
