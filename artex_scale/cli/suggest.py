"""`artex suggest`."""

from typing import Any

import click

from artex_scale.cli import options
from artex_scale.cli.console import computing


@click.command()
@click.argument("model")
@click.argument("scenes", metavar="SCENE...", nargs=-1, required=True)
@click.option("-o", "--output", required=True, metavar="FILE", help="x.gpkg or x.geojson.")
@click.option(
    "--count", type=click.IntRange(min=1), default=10, help="How many squares.  [default: 10]"
)
@click.option(
    "--size",
    type=click.IntRange(min=1),
    default=16,
    metavar="PIXELS",
    help="The side of a square.  [default: 16]",
)
@click.option(
    "--within", metavar="FILE", help="Suggest only here: polygons, or a raster that is 0 elsewhere."
)
@options.scene_options
@options.run_options
def suggest(model: str, scenes: tuple[str, ...], output: str, **settings: Any) -> None:
    """Find the most useful places to label next.

    Fill in the `class` field of those you can tell, and give the file to `artex train --update`.
    """
    from artex_scale.workflows.suggest import suggest

    with computing() as progress:
        places = suggest(model, scenes, output, progress=progress, **settings)
    for scene in dict.fromkeys(place.scene for place in places):
        click.echo(scene)
        for rank, place in enumerate(places, 1):
            if place.scene == scene:
                top, left, _, _ = place.window
                click.echo(f"{rank:4}. row {top}, column {left}: {place.reason}")
    click.echo(
        f"Fill in the class field of {output}, reshaping or skipping any square that covers two "
        "classes. Then give it to `artex train --update`."
    )
