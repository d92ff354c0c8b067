"""Seasons of simulated crops, as files and as cubes."""

from datetime import timedelta

import numpy as np
import shapely
import xarray as xr

from artex_scale.geo.cf import coordinates
from artex_scale.simulate import CROP_LEGEND, GRID
from tests.support.labels import write_shapes


def every(step, first, count):
    return [first + timedelta(step * number) for number in range(count)]


def write_fields(path, crops, *, margin=0):
    """Every field, less a margin, with its crop."""
    rows, columns = crops.side * np.indices(crops.fields).reshape(2, -1)
    far = crops.side - margin
    boxes = shapely.box(columns + margin, rows + margin, columns + far, rows + far)
    names = [CROP_LEGEND.names[code - 1] for code in crops.truth[rows, columns]]
    return write_shapes(path, boxes, "EPSG:4326", GRID, **{"class": names})


def as_cube(power, days, georef=GRID):
    """From `(time, band, y, x)` values."""
    coords, attrs = coordinates(georef, power.shape[2:])
    coords |= {"time": np.array(days, "M8[ns]"), "band": ["VV", "VH"][: power.shape[1]]}
    return xr.DataArray(power, coords, ("time", "band", "y", "x"), "cube", attrs)


def cube_of(crops, days):
    return as_cube(np.stack([crops.on(day).amplitude ** 2 for day in days]), days)
