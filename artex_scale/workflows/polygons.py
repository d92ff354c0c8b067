"""The patches of class maps as polygons."""

from functools import partial
from typing import Unpack

import numpy as np

from artex_scale import __version__
from artex_scale.core.arguments import command
from artex_scale.core.errors import ArtexError
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.locations import Location, absolute, file_name, redact
from artex_scale.core.options import PolygonsOptions, checked
from artex_scale.core.stage import Progress, silent
from artex_scale.jobs.summary import Status
from artex_scale.maps.classmap import MapSources, open_maps, versions_of
from artex_scale.maps.days import Day, by_day, shared_grid
from artex_scale.maps.polygons import POLYGONS, fingerprint_of, write_polygons
from artex_scale.storage.outputs import Storage
from artex_scale.storage.publish import check_outputs, publishing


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
    options, opened = checked(PolygonsOptions, given), open_maps(maps)
    if not file_name(output).lower().endswith(".gpkg"):
        raise ArtexError(f"{redact(output)} cannot hold the polygons: end it in .gpkg.")
    legend, min_area, place = opened[0].legend, options["min_area"] or 0, absolute(output)
    wanted = legend.among(options["classes"], opened[0].source) | np.bool_(not options["classes"])
    days = [Day.on(shared_grid(group), group) for group in by_day(opened)]
    mark = fingerprint(__version__, versions_of(opened), [d.date for d in days], wanted, min_area)
    if Storage(place).size(place) and fingerprint_of(place) == mark:
        return "skipped"
    if options["dry_run"]:
        return "pending"
    check_outputs([(output, POLYGONS)], [file for each in opened for file in each.files])
    with publishing(output, POLYGONS) as draft:
        write_polygons(days, draft, wanted, min_area, mark, partial(progress, "Tracing polygons"))
    return "made"
