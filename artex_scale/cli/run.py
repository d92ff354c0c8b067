"""`artex run`."""

from typing import Any

import click

from artex_scale.cli import options


@click.command()
@click.argument("pipeline", metavar="PIPELINE.toml")
@click.option("--dry-run", is_flag=True, help="Show what is done and what is left; write nothing.")
@options.run_options
@options.json_option
def run(pipeline: str, **settings: Any) -> None:
    """Run a whole job from one file.

    It trains, maps, and makes a mosaic, polygons and a STAC catalogue, as the file asks. Running it
    again does only what is missing or out of date.
    """
    from artex_scale.cli.summary import run_and_summarise
    from artex_scale.workflows.run import run

    run_and_summarise(run, pipeline, **settings)
