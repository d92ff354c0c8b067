"""`artex ingest`."""

from typing import Any

import click

from artex_scale.cli import options
from artex_scale.cli.summary import run_and_summarise


@click.command()
@click.argument("scenes", metavar="SCENE...", nargs=-1, required=True)
@click.option(
    "-o", "--output", required=True, metavar="OUT", help="x.zarr, or a folder for a store a scene."
)
@options.scene_options
@options.run_options
@options.json_option
def ingest(scenes: tuple[str, ...], **settings: Any) -> None:
    """Make a chunked copy of a slow source.

    It pays when a zip or a remote file will be read many times. One run needs no copy.
    """
    from artex_scale.workflows.ingest import ingest

    run_and_summarise(ingest, scenes, **settings)
