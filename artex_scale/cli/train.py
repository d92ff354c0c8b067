"""`artex train`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

import artex_scale
from artex_scale.cli.console import computing
from artex_scale.cli.flags import flags, labels_flag, output_flag, scenes_argument
from artex_scale.core.locations import redact
from artex_scale.core.options import TrainOptions
from artex_scale.core.settings import SETTINGS
from artex_scale.report.wording import held_out_score, percent

if TYPE_CHECKING:
    from artex_scale.model import Model


def _show_settings(context: click.Context, _: click.Parameter, is_asked: bool) -> None:
    if is_asked:
        about = "The method's settings. One that you give stays fixed, in later updates too."
        page = click.command(help=about, add_help_option=False)(flags(SETTINGS)(lambda: None))
        click.echo(page.get_help(context))
        context.exit()


@click.command()
@scenes_argument
@labels_flag("Polygons, points or a raster of classes: once, or once for each scene.")
@output_flag("The model file to write.", "MODEL")
@flags(TrainOptions)
@flags(SETTINGS, hidden=True)
@click.option(
    "--help-settings",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_settings,
    help="Show the method's settings, which few need, and exit.",
)
def train(scenes: tuple[str, ...], labels: tuple[str, ...], output: str, **given: Any) -> None:
    """Learn a model from scenes and labels.

    The default preset chooses its own settings by mapping held-out labels.
    """
    with computing() as progress:
        model = artex_scale.train(scenes, labels, output, progress=progress, **given)
    click.echo("\n".join(describe(model, redact(output))))


def describe(model: "Model", path: str) -> Iterator[str]:
    """The lines that tell what training found."""
    import numpy as np

    from artex_scale.scores.accuracy import Confusion

    yield f"{path}: {len(model.legend)} classes ({', '.join(model.legend.names)})."
    facts = model.describe()
    if unused := facts.get("unused_bands"):
        yield f"Left out {', '.join(unused)}, which add nothing to the other bands."
    if facts["preset"] == "default":
        yield f"The vote is {'; '.join(facts['committee'])}."
        if choices := [f"{name} {_shown(facts['settings'][name])}" for name in facts["chosen"]]:
            yield f"Chose {'; '.join(choices)}."
        if "invariant" in facts["chosen"]:
            yield "Texture's direction counts, so map only scenes that are turned as these are."
    yield held_out_score(assessment := model.assessment)
    if assessment is None:
        return
    scores = Confusion(np.array(assessment["confusion"]))
    if not assessment["covers_boundaries"]:
        yield "Polygons avoid boundaries, so expect the map to err somewhat more."
    for name, accuracy in zip(model.legend.names, scores.producers_accuracy, strict=True):
        yield f"  {name}: {'too few polygons' if np.isnan(accuracy) else percent(accuracy)}"


def _shown(setting: tuple[int, ...] | float) -> str:
    if isinstance(setting, tuple):
        return ",".join(map(str, setting)) or "none"
    return ("no", "yes")[setting] if isinstance(setting, bool) else f"{setting:g}"
