"""`artex evaluate`."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, Unpack

import click

from artex_scale.cli.console import progress_bars
from artex_scale.cli.flags import flags, json_flag
from artex_scale.core.options import EvaluateOptions
from artex_scale.report.wording import area, headlines, percent, score


@click.command()
@click.argument("maps", metavar="MAP...", nargs=-1, required=True)
@click.option(
    "--labels",
    metavar="FILE",
    multiple=True,
    required=True,
    help="Polygons, points or a raster that training never saw: once, or once for each map.",
)
@flags(EvaluateOptions)
@json_flag
def evaluate(
    maps: tuple[str, ...],
    labels: tuple[str, ...],
    as_json: bool,
    **options: Unpack[EvaluateOptions],
) -> None:
    """Score maps against labels.

    Several maps are pooled. Labels that are points also give each class's area with a 95% interval.
    """
    from artex_scale.workflows.evaluate import evaluate

    with progress_bars() as progress:
        scores = evaluate(maps, labels, progress=progress, **options).to_json()
    click.echo(json.dumps(scores, indent=2) if as_json else "\n".join(describe(scores)))


def describe(scores: dict[str, Any]) -> Iterator[str]:
    """The lines that tell an evaluation."""
    yield from _table([[line.name, line.value] for line in headlines(scores)])
    yield f"\nOf {scores['pixels']:,} labelled pixels. Rows are the labels, and columns the map."
    if scores["labelled_on_nodata"]:
        yield f"Another {scores['labelled_on_nodata']:,} lie on nodata and are left out."
    names, counts = scores["confusion"]["names"], scores["confusion"]["counts"]
    rows = ([name, *(f"{n:,}" for n in row)] for name, row in zip(names, counts, strict=True))
    yield from ["", *_table([["labelled \\ mapped", *names], *rows]), ""]
    rows = (
        [
            c["name"],
            percent(c["users_accuracy"]),
            percent(c["producers_accuracy"]),
            score(c["f1"]),
            score(c["iou"]),
        ]
        for c in scores["classes"]
    )
    yield from _table([["", "user's", "producer's", "F1", "IoU"], *rows])
    if len(scores["maps"]) > 1:
        rows = ([m["map"], f"{m['pixels']:,}", percent(m["error"])] for m in scores["maps"])
        yield from ["", *_table([["", "pixels", "error"], *rows])]
    if estimates := scores["area_estimates"]:
        yield "\nIf the points are a probability sample, the true areas are, with 95% intervals:"
        rows = (
            [c["name"], area(c["area"]), "±", area(c["area_margin"]), estimates["unit"]]
            for c in estimates["classes"]
        )
        yield from _table(list(rows))
        margin = percent(estimates["accuracy_margin"])
        yield f"The map is right on {percent(estimates['accuracy'])} ± {margin} of its area."


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        yield "  ".join([name.ljust(first), *map(str.rjust, cells, others)])
