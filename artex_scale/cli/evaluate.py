"""`artex sample` and `artex evaluate`."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any, Unpack

import click

import artex_scale
from artex_scale.cli.console import computing
from artex_scale.cli.flags import flags, json_flag, labels_flag, maps_argument, output_flag
from artex_scale.core.options import EvaluateOptions, SampleOptions
from artex_scale.report.wording import area, caveats, headlines, interval, percent, score


@click.command()
@click.argument("maps", metavar="MAP", nargs=-1, required=True)
@output_flag("x.gpkg or x.geojson.", "POINTS")
@flags(SampleOptions)
@json_flag
def sample(
    maps: tuple[str, ...], output: str, as_json: bool, **options: Unpack[SampleOptions]
) -> None:
    """Draw the points to check a map with.

    Once their class is filled in, `artex evaluate` gives each class's true area and accuracy, for
    this map or any other of the same ground.
    """
    with computing() as progress:
        drawn = asdict(artex_scale.sample(maps, output, progress=progress, **options))
    click.echo(json.dumps(drawn, indent=2) if as_json else "\n".join(_describe_sample(drawn)))


def _describe_sample(drawn: dict[str, Any]) -> Iterator[str]:
    rows = ([s["name"], area(s["area"]), f"{s['points']:,}"] for s in drawn["strata"])
    yield from _table([["stratum", drawn["unit"], "points"], *rows])
    yield "\nIf about a tenth of each class is wrong, expect 95% intervals such as these:"
    rows = ([c["name"], area(c["area"]), "±", area(c["expected_margin"])] for c in drawn["classes"])
    yield from _table([[*row, drawn["unit"]] for row in rows])
    yield "\nFill in each point's class with `artex label` or a GIS, then run `artex evaluate`."


@click.command()
@maps_argument
@labels_flag("Polygons, points or a raster that training never saw: once, or once for each map.")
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
    A map of dates is scored against points that have the date of their change, or none.
    """
    with computing() as progress:
        scores = artex_scale.evaluate(maps, labels, progress=progress, **options).to_json()
    lines = _describe_dates(scores) if "false_alarms" in scores else describe(scores)
    click.echo(json.dumps(scores, indent=2) if as_json else "\n".join(lines))


def _describe_dates(scores: dict[str, Any]) -> Iterator[str]:
    stable, changed, lag = scores["stable"], scores["changed"], scores["lag_days"]
    rows = [
        ("False alarms", scores["false_alarms"], stable, scores["false_alarm_share"]),
        ("Changes found", scores["found"], changed, scores["found_share"]),
        *(
            (f"  within {w['days']} days", w["points"], changed, w["share"])
            for w in scores["dated_within"]
        ),
    ]
    yield from _table([[name, f"{n:,} of {of:,}", percent(share)] for name, n, of, share in rows])
    if scores["found"]:
        yield (
            f"\nThe map lags by {lag['median']:+.0f} days at the median, and at half of the "
            f"points by {lag['lower_quartile']:+.0f} to {lag['upper_quartile']:+.0f}."
        )
    yield from caveats(scores)


def describe(scores: dict[str, Any]) -> Iterator[str]:
    """The lines that tell an evaluation."""
    yield from _table([[line.name, line.value] for line in headlines(scores)])
    yield f"\nOf {scores['pixels']:,} labelled pixels. Rows are the labels, and columns the map."
    yield from caveats(scores)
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
        strata = (
            "their own strata and weights"
            if estimates["weighted"]
            else "the mapped classes as strata"
        )
        yield f"\nIf the points are a probability sample, then by {strata}, with 95% intervals:"
        rows = (
            [
                c["name"],
                interval(c, "area", area),
                interval(c, "users_accuracy", percent),
                interval(c, "producers_accuracy", percent),
            ]
            for c in estimates["classes"]
        )
        yield from _table([["", f"true area, {estimates['unit']}", "user's", "producer's"], *rows])
        yield f"The map is right on {interval(estimates, 'accuracy', percent)} of its area."


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        yield "  ".join([name.ljust(first), *map(str.rjust, cells, others)])
