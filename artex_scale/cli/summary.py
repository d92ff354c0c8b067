"""How the commands that write rasters end."""

import json
from collections.abc import Callable
from typing import Any

import click

from artex_scale.cli.console import computing
from artex_scale.workflows.summary import IncompleteError, Summary


def run_and_summarise(
    workflow: Callable[..., Summary], *arguments: Any, as_json: bool, **options: Any
) -> None:
    """Run a workflow with progress bars, and print what became of each scene, even if some fail."""
    try:
        with computing() as progress:
            summary = workflow(*arguments, progress=progress, **options)
    except IncompleteError as error:
        if as_json or len(error.summary.scenes) > 1:
            show(error.summary, as_json=as_json)
        raise
    show(summary, as_json=as_json)


def show(summary: Summary, *, as_json: bool) -> None:
    click.echo(json.dumps(summary.to_json(), indent=2) if as_json else repr(summary))
