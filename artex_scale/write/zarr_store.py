"""Outputs as Zarr stores, of format 2 and unsharded, since GDAL before 3.12 opens no other."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from artex_scale.core.stage import Output
from artex_scale.core.window import Window
from artex_scale.geo.georef import AffineGrid, Georef
from artex_scale.geo.grid import Grid
from artex_scale.scene.times import parse_time
from artex_scale.storage.files import zarr_store
from artex_scale.storage.outputs import Storage
from artex_scale.write.blocks import BLOCK, Block, Contents, decode
from artex_scale.write.layout import ScenePlanes, as_dataset, as_datetime64, has_band_axis
from artex_scale.write.record import Record

#: The attribute that says how a store was made.
RECORD_ATTRIBUTE = "artex_record"

_BLOCKS_AT_ONCE = 32
_TIME_ENCODING = {"units": "microseconds since 1970-01-01", "dtype": "int64"}
_SPATIAL, _PROJ = "689b58e2-cf7b-45e0-9fff-9cfc0883d6b4", "f17cb550-5864-4468-aeb7-f3180cfb622f"


def create(path: Path, outputs: Sequence[Output], grid: Grid, record: Record) -> None:
    """A new local store with an empty array for each output, and a time axis if it has `dates`."""
    import dask.array
    import numcodecs

    times = _times(record)
    placeholders = {
        output: dask.array.empty(
            (len(times), len(output.bands), *grid.shape), dtype=output.dtype, chunks=-1
        )
        for output in outputs
    }
    dataset = as_dataset(
        placeholders, grid, times, time_axis="dates" in record, is_series="is_series" in record
    )
    dataset.attrs = {RECORD_ATTRIBUTE: json.dumps(record), **_geozarr(grid.georef)}
    if isinstance(outputs[0], ScenePlanes) and "dates" not in record:
        dataset.attrs |= outputs[0].tags
    for variable in dataset.data_vars.values():
        variable.encoding = {
            "chunks": (1, 1, BLOCK, BLOCK)[-variable.ndim :],
            # Floats are speckle, which hardly compresses.
            "compressors": None if variable.dtype.kind == "f" else [numcodecs.Zlib(1)],
        }
        if grid.crs:
            variable.attrs["_CRS"] = {"wkt": grid.crs.to_wkt()}  # where older GDAL looks
    if "time" in dataset.coords:
        dataset["time"].encoding = dict(_TIME_ENCODING)
    dataset.to_zarr(path, zarr_format=2, consolidated=True, compute=False)


def fill(location: str, contents: Contents, date: int | None = None) -> None:
    """Write each output's blocks to its array, at a place on the time axis if there is one."""
    import zarr

    group = zarr.open_group(zarr_store(location), mode="r+", use_consolidated=False)
    for output, blocks in contents.items():
        array = group[output.name]
        assert isinstance(array, zarr.Array)
        for _, some in groupby(blocks, partial(_run_of, len(output.bands))):
            places, compressed = zip(*some, strict=True)
            region = places[0].window._replace(right=places[-1].window.right)
            pixels = np.empty((len(output.bands), *region.shape), output.dtype)
            for block, content in zip(places, compressed, strict=True):
                pixels[block.band][block.window.relative_to(region).slices] = decode(
                    content, output
                )
            kept = region.intersection(Window.whole(array.shape))
            pixels = pixels[:, *kept.relative_to(region).slices]
            index = (slice(None),) * has_band_axis(output) + kept.slices
            array[index if date is None else (date, *index)] = (
                pixels if has_band_axis(output) else pixels[0]
            )


def _run_of(bands: int, block: tuple[Block, bytes]) -> tuple[int, int]:
    """Neighbours in a row that are written together, which spares Zarr's cost for each call."""
    return block[0].row, block[0].column // max(_BLOCKS_AT_ONCE // bands, 1)


def update(location: str, dates: Mapping[int, Contents], record: Record) -> None:
    """Replace or append some dates of a store, and leave the chunks of the others untouched."""
    import zarr

    group = zarr.open_group(zarr_store(location), mode="r+", use_consolidated=False)

    def declare(new: Record) -> None:
        group.attrs[RECORD_ATTRIBUTE] = json.dumps(new)
        zarr.consolidate_metadata(group.store_path, zarr_format=2)

    # Until they are whole, the dates being replaced must not pass for finished.
    held = read_record(location)
    for date in dates.keys() & range(len(held["dates"])):
        held["dates"][date]["fingerprint"] = ""
    declare(held | {"fingerprint": ""})
    for name, array in group.arrays():
        if name == "time" or name in record["products"]:
            array.resize((len(record["dates"]), *array.shape[1:]))
        if name == "time":
            array[:] = as_datetime64(_times(record)).astype("M8[us]").astype(np.int64)
    for date, contents in dates.items():
        fill(location, contents, date)
    declare(record)


def read_record(location: str, *, whole: bool = True) -> Record:
    """How a store was made. Consolidated metadata comes last, so it shows that a store is whole."""
    storage = Storage(location)
    try:
        if whole:
            attributes = json.loads(storage.read(f"{location}/.zmetadata"))["metadata"][".zattrs"]
        else:
            attributes = json.loads(storage.read(f"{location}/.zattrs"))
        return json.loads(attributes[RECORD_ATTRIBUTE])
    except (FileNotFoundError, NotADirectoryError, KeyError, TypeError, ValueError):
        return {}


def _times(record: Record) -> list[datetime | None]:
    stamps = (date.get("time") for date in record.get("dates", [record]))
    return [parse_time(stamp) if stamp else None for stamp in stamps]


def _geozarr(georef: Georef) -> dict[str, object]:
    if not isinstance(georef, AffineGrid):
        return {}
    return {
        "zarr_conventions": [
            {"uuid": uuid} for uuid in (_SPATIAL, _PROJ)[: 2 if georef.crs else 1]
        ],
        "spatial:dimensions": ["y", "x"],
        "spatial:transform": list(georef.transform[:6]),
        **({"proj:wkt2": georef.crs.to_wkt(version="WKT2_2019")} if georef.crs else {}),
    }
