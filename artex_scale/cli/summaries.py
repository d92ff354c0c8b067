"""The commands that turn finished maps into answers: `artex summarise` and `artex zonal`."""

import click

import artex_scale
from artex_scale.cli.console import computing
from artex_scale.cli.options import flags, output_flag
from artex_scale.options import ComputeOptions, SchedulerOptions

_maps_argument = click.argument("maps", metavar="MAP...", nargs=-1, required=True)


@click.command()
@_maps_argument
@click.option(
    "--class",
    "classes",
    metavar="NAME",
    multiple=True,
    required=True,
    help="The class to follow. Several count as one.",
)
@output_flag("x.tif or x.zarr.")
@flags(ComputeOptions)
def summarise(
    maps: tuple[str, ...], classes: tuple[str, ...], output: str, **given: object
) -> None:
    """Map how often and how long a class was there.

    A MAP is a file, a folder or a Zarr cube. The bands are frequency (0 to 1), observations, first
    and last (days since 1970), and days.
    """
    from artex_scale.remote.locations import redact

    with computing() as progress:
        summary = artex_scale.summarise(maps, classes, output, progress=progress, **given)  # type: ignore[call-overload]
    was_made = summary.scenes[0].status == "made"
    click.echo(f"Wrote {redact(output)}." if was_made else f"{redact(output)} is up to date.")


@click.command()
@_maps_argument
@click.option("--zones", metavar="FILE", required=True, help="Polygons, such as parcels.")
@output_flag("x.csv, x.gpkg or x.geojson.")
@flags(SchedulerOptions)
def zonal(maps: tuple[str, ...], zones: str, output: str, **given: object) -> None:
    """Give each polygon's class and areas, by date.

    A MAP is a file, a folder or a Zarr cube. Each row has the zone's own fields, the date, the
    prevailing class, the share that is mapped, and the area of each class.
    """
    from artex_scale.remote.locations import redact

    with computing() as progress:
        rows = artex_scale.zonal(maps, zones, output, progress=progress, **given)  # type: ignore[call-overload]
    click.echo(f"Wrote {rows:,} row{'s' * (rows != 1)} to {redact(output)}.")
