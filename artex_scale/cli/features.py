"""`artex features`."""

from typing import Any

import click

from artex_scale.cli import options
from artex_scale.cli.summary import run_and_summarise


@click.command()
@click.argument("scenes", metavar="SCENE...", nargs=-1, required=True)
@options.output_options
@click.option(
    "--preset",
    type=click.Choice(["default", "paper", "caelli"], case_sensitive=False),
    default="default",
    help="Whose features to write.",
)
@options.scene_options
@options.run_options
@options.json_option
def features(scenes: tuple[str, ...], **settings: Any) -> None:
    """Write the planes that a classifier sees.

    They take four bytes a pixel each, so on a full scene consider --bbox or --step.
    """
    from artex_scale.workflows.features import features

    run_and_summarise(features, scenes, **settings)
