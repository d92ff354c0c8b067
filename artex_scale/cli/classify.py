"""`artex classify`."""

from typing import Any

import click

from artex_scale.cli import options
from artex_scale.cli.summary import run_and_summarise


@click.command()
@click.argument("model")
@click.argument("scenes", metavar="SCENE...", nargs=-1, required=True)
@options.output_options
@click.option("--confidence", is_flag=True, help="Also write how likely each pixel's class is.")
@click.option("--probabilities", is_flag=True, help="Also write the probability of every class.")
@click.option("--novelty", is_flag=True, help="Also write how unlike every class each pixel is.")
@click.option("--unknown", is_flag=True, help="Give unfamiliar pixels a class of their own.")
@options.scene_options
@options.run_options
@options.report_option
@options.json_option
def classify(model: str, scenes: tuple[str, ...], **settings: Any) -> None:
    """Map a model's classes over scenes.

    A SCENE is a file, a product, a folder, a pattern, a URL or a STAC catalogue. Running the
    command again finishes what was interrupted, and skips what is done.
    """
    from artex_scale.workflows.classify import classify

    run_and_summarise(classify, model, scenes, **settings)
