"""The patches of class maps as polygons."""

from collections.abc import Sequence
from functools import partial
from typing import Unpack

import numpy as np

from artex_scale.core.arguments import command
from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import Location, absolute, file_name, redact
from artex_scale.core.options import PolygonsOptions, checked
from artex_scale.core.stage import Progress, silent
from artex_scale.jobs.summary import Status
from artex_scale.maps.classmap import MapSources
from artex_scale.maps.days import DatedMaps, Day, dated_maps, open_days, record_of, shared_grid
from artex_scale.maps.polygons import POLYGONS, write_polygons
from artex_scale.storage.publish import check_outputs, publishing
from artex_scale.write.ledger import make_noted
from artex_scale.write.record import Record


@command
def polygons(
    maps: MapSources,
    output: Location,
    *,
    progress: Progress = silent,
    **given: Unpack[PolygonsOptions],
) -> Status:
    """Write a polygon for each patch of `maps` to `output`, a GeoPackage.

    The maps of one day are joined first, so that no ground is in two of its polygons. The result is
    "made", or "skipped" if the file is up to date, or in a dry run "pending".
    """
    options = checked(PolygonsOptions, given)
    if not file_name(output).lower().endswith(".gpkg"):
        raise ArtexError(f"{redact(output)} cannot hold the polygons: end it in .gpkg.")
    return trace_days(dated_maps(maps), absolute(output), options, progress)


def polygons_record(days: Sequence[DatedMaps], options: PolygonsOptions) -> Record:
    return record_of(days, options["classes"], options["min_area"] or 0)


def trace_days(
    days: Sequence[DatedMaps], location: str, options: PolygonsOptions, progress: Progress = silent
) -> Status:
    def write(location: str) -> None:
        groups, classes = open_days(days), options["classes"]
        wanted = groups[0][0].legend.among(classes, groups[0][0].source) | np.bool_(not classes)
        placed = [Day.on(shared_grid(group), group) for group in groups]
        with publishing(location, POLYGONS) as draft:
            tell = partial(progress, "Tracing polygons")
            write_polygons(placed, draft, wanted, options["min_area"] or 0, tell)

    check_outputs([(location, POLYGONS)], [file for day in days for file in day.files])
    return make_noted(location, polygons_record(days, options), write, dry_run=options["dry_run"])
