"""The commands that only parse, call a workflow, and print its result."""

import json
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Unpack

import click

import artex_scale
from artex_scale.cli.console import computing, progress_bars
from artex_scale.cli.evaluate import describe
from artex_scale.cli.flags import flags, json_flag, maps_argument, output_flag, scenes_argument
from artex_scale.core import options
from artex_scale.core.locations import command_line, redact
from artex_scale.report.wording import counted

if TYPE_CHECKING:
    from artex_scale.jobs.summary import Outcome, Summary

_RASTERS = "x.tif, x.zarr, or a folder for one GeoTIFF a scene; on a disk or in a bucket."


@click.command()
@click.argument("model")
@scenes_argument
@output_flag(_RASTERS)
@flags(options.ClassifyOptions)
@json_flag
def classify(model: str, scenes: tuple[str, ...], as_json: bool, **given: object) -> None:
    """Map a model's classes over scenes.

    MODEL is a file, or `water` for the built-in model of water and floods. A SCENE is a file, a
    product, a folder, a pattern, a URL or a STAC catalogue. Running the command again finishes
    what was interrupted, and skips what is done.
    """
    summarised(artex_scale.classify, model, scenes, as_json=as_json, **given)


@click.command()
@scenes_argument
@output_flag("x.tif or x.zarr.")
@flags(options.ChangesOptions)
@json_flag
def changes(scenes: tuple[str, ...], as_json: bool, **given: object) -> None:
    """Date lasting changes in a series, with no labels.

    The bands are date, confirmed and provisional (days since 1970), and change_db. Running the
    command again reads only the new scenes, and says what is newly confirmed.
    """
    summarised(artex_scale.changes, scenes, as_json=as_json, **given)


@click.command()
@click.argument("pipeline", metavar="PIPELINE.toml")
@flags(options.RunOptions)
@json_flag
def run(pipeline: str, as_json: bool, **given: object) -> None:
    """Run a whole job from one file.

    It trains, maps, and makes a mosaic, polygons and a STAC catalogue, as the file asks. Running it
    again does only what is missing or out of date.
    """
    summarised(artex_scale.run, pipeline, as_json=as_json, **given)


@click.command()
@scenes_argument
@output_flag(_RASTERS)
@flags(options.DiscoverOptions)
@json_flag
def discover(scenes: tuple[str, ...], as_json: bool, **given: object) -> None:
    """Map a scene's texture categories, with no labels.

    SCENE is one scene, which may be a file for each polarisation.
    """
    summarised(artex_scale.discover, scenes, as_json=as_json, **given)


@click.command()
@scenes_argument
@output_flag(_RASTERS)
@flags(options.FeaturesOptions)
@json_flag
def features(scenes: tuple[str, ...], as_json: bool, **given: object) -> None:
    """Write the planes that a classifier sees.

    They take four bytes a pixel each, so on a full scene consider --bbox or --step.
    """
    summarised(artex_scale.features, scenes, as_json=as_json, **given)


@click.command()
@scenes_argument
@output_flag("x.tif, x.zarr, or a folder for a store a scene.")
@flags(options.IngestOptions)
@json_flag
def ingest(scenes: tuple[str, ...], as_json: bool, **given: object) -> None:
    """Write scenes' calibrated backscatter, corrected for terrain with --dem.

    Such a copy pays when a zip or a remote file will be read many times. One run needs none.
    """
    summarised(artex_scale.ingest, scenes, as_json=as_json, **given)


def summarised(
    workflow: Callable[..., "Summary"], *arguments: object, as_json: bool, **given: object
) -> None:
    """Run a workflow with progress bars, and print what became of each scene, even if some fail."""
    from artex_scale.jobs.summary import IncompleteError

    def show(summary: "Summary") -> None:
        click.echo(json.dumps(summary.to_json(), indent=2) if as_json else repr(summary))

    try:
        with computing() as progress:
            summary = workflow(*arguments, progress=progress, **given)
    except IncompleteError as error:
        if as_json or len(error.summary.scenes) > 1:
            show(error.summary)
        raise
    show(summary)


@click.command()
@maps_argument
@click.option(
    "--class",
    "classes",
    metavar="NAME",
    multiple=True,
    required=True,
    help="The class to follow. Several count as one.",
)
@output_flag("x.tif or x.zarr.")
@flags(options.SummariseOptions)
def summarise(
    maps: tuple[str, ...], classes: tuple[str, ...], output: str, **given: object
) -> None:
    """Map how often and how long a class was there.

    A MAP is a file, a folder or a Zarr cube. The bands are frequency (0 to 1), observations, first
    and last (days since 1970), and days.
    """
    with computing() as progress:
        summary = artex_scale.summarise(maps, classes, output, progress=progress, **given)  # type: ignore[call-overload]
    was_made = summary.scenes[0].status == "made"
    click.echo(f"Wrote {redact(output)}." if was_made else f"{redact(output)} is up to date.")


@click.command()
@maps_argument
@click.option("--zones", metavar="FILE", required=True, help="Polygons, such as parcels.")
@output_flag("x.csv, x.gpkg or x.geojson.")
@flags(options.SchedulerOptions)
def zonal(maps: tuple[str, ...], zones: str, output: str, **given: object) -> None:
    """Give each polygon's class and areas, by date.

    A MAP is a file, a folder or a Zarr cube. Each row has the zone's own fields, the date, the
    prevailing class, the share that is mapped, and the area of each class.
    """
    with computing() as progress:
        rows = artex_scale.zonal(maps, zones, output, progress=progress, **given)  # type: ignore[call-overload]
    click.echo(f"Wrote {counted(rows, 'row')} to {redact(output)}.")


@click.command()
@maps_argument
@output_flag("x.gpkg.")
@flags(options.PolygonsOptions)
def polygons(maps: tuple[str, ...], output: str, **given: Unpack[options.PolygonsOptions]) -> None:
    """Turn maps into polygons.

    A MAP is a file, a folder or a Zarr cube. Each patch gets its class, its true area and its date.
    """
    with computing() as progress:
        status = artex_scale.polygons(maps, output, progress=progress, **given)
    words = {"made": "Wrote {}.", "skipped": "{} is up to date.", "pending": "{} is to be made."}
    click.echo(words[status].format(redact(output)))


@click.command()
@click.argument("model")
@scenes_argument
@output_flag("x.gpkg or x.geojson.", "FILE")
@flags(options.SuggestOptions)
def suggest(
    model: str, scenes: tuple[str, ...], output: str, **given: Unpack[options.SuggestOptions]
) -> None:
    """Find the most useful places to label next.

    Fill in the `class` field of those you can tell, and train with this file as one more --labels.
    A further round into the same file keeps your answers.
    """
    with computing() as progress:
        places = artex_scale.suggest(model, scenes, output, progress=progress, **given)
    for scene in dict.fromkeys(place.scene for place in places):
        click.echo(scene)
        for rank, place in enumerate(places, 1):
            if place.scene == scene:
                top, left, _, _ = place.window
                click.echo(f"{rank:4}. row {top}, column {left}: {place.reason}")
    click.echo(
        f"Fill in the class field of {redact(output)}, reshaping or skipping any square that "
        "covers two classes. Then give it to `artex train` as one more --labels."
    )


@click.command()
@scenes_argument
@click.option(
    "--labels",
    metavar="FILE",
    required=True,
    help="The x.gpkg or x.geojson to draw in. It is created if it is missing.",
)
@click.option(
    "-o",
    "--output",
    metavar="MODEL",
    help="Where the model is saved; by default beside the labels.",
)
@flags(options.LabellingOptions)
def label(
    scenes: tuple[str, ...],
    labels: str,
    output: str | None,
    **given: Unpack[options.LabellingOptions],
) -> None:
    """Draw labels in a browser, and see the map follow.

    Every edit is saved in the label file at once. A button on the page saves the model.
    """
    # Rasterio silences this round each call, which fails when threads overlap.
    warnings.filterwarnings("ignore", "Dataset has no geotransform")
    with progress_bars() as progress:
        page = artex_scale.label(scenes, labels, output, wait=False, progress=progress, **given)
    page.wait()


@click.command()
@click.argument("folder", metavar="[DIR]", default="artex-demo")
@flags(options.SeedOption)
def demo(folder: str, seed: int) -> None:
    """Map and score a simulated scene, a flood and a forest."""
    with computing() as progress:
        made = artex_scale.demo(folder, seed=seed, progress=progress)
    click.echo("\n".join(describe(made.evaluation.to_json())))
    click.echo(f"\nLook at {made.picture}, or explore {made.report}. The same job, step by step:")
    for words in [
        ("train", made.scene, "--labels", made.labels, "-o", made.model),
        ("classify", made.model, made.scene, "-o", made.map, "--confidence"),
        ("evaluate", made.map, "--labels", made.truth),
    ]:
        click.echo(f"  artex {command_line(words)}")

    click.echo("\nA flood, told from the river and from sand by the earlier dates:")
    for period, accuracy in zip(made.flood.periods, made.flood_accuracy.values(), strict=True):
        click.echo(f"{_flooded(period)}, {accuracy:.1%} of pixels right")
    report, pipeline = made.pipeline.parent / "maps/report.html", command_line([made.pipeline])
    click.echo(f"Explore {report}. To run it again: artex run {pipeline}")

    scenes, water = made.pipeline.with_name("scenes"), made.pipeline.with_name("water")
    words = "classify", "water", scenes, "--baseline", scenes, "--by", "day", "-o", water
    click.echo(f"\nThe same flood with no labels: artex {command_line(words)}")
    for period in made.water.periods:
        click.echo(_flooded(period))
    words = "changes", made.changes.with_name("scenes"), "-o", made.changes
    click.echo(f"\nA forest's clearings, with no labels: artex {command_line(words)}")
    click.echo(
        f"  {made.dated:.1%} are dated within 24 days, and {made.false_alarms:.1%} of the other "
        "ground has a date"
    )


def _flooded(period: "Outcome") -> str:
    area = next(each["area_km2"] for each in period.classes if each["name"] == "flood")
    return f"  {period.name}  {area:5.1f} km² of flood"
