"""`artex discover`."""

from typing import Any

import click

from artex_scale.cli import options
from artex_scale.cli.summary import run_and_summarise


@click.command()
@click.argument("scene", metavar="SCENE...", nargs=-1, required=True)
@options.output_options
@click.option("--clusters", type=int, metavar="N", help="How many categories.  [default: 8]")
@click.option("--vigilance", type=float, help="Or how fine they are: 0.01 is coarse, 0.3 fine.")
@click.option("--confidence", is_flag=True, help="Also write each pixel's confidence.")
@options.scene_options
@options.seed_option
@options.run_options
@options.json_option
def discover(scene: tuple[str, ...], **settings: Any) -> None:
    """Map a scene's texture categories, with no labels.

    SCENE is one scene, which may be a file for each polarisation.
    """
    from artex_scale.workflows.discover import discover

    run_and_summarise(discover, scene, **settings)
