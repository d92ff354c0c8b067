"""Outputs as Zarr stores, of format 2 and unsharded, since GDAL before 3.12 opens no other."""

import json
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.legend import Legend
from artex_scale.core.stage import Output
from artex_scale.core.window import Window
from artex_scale.geo.georef import AffineGrid, Georef
from artex_scale.geo.grid import Grid
from artex_scale.read.formats.rasters import open_bands
from artex_scale.scene.times import parse_time
from artex_scale.storage.files import read_bytes, zarr_store
from artex_scale.storage.outputs import Storage
from artex_scale.write.blocks import BLOCK, Block, Contents, decode
from artex_scale.write.layout import ScenePlanes, as_dataset, has_band_axis
from artex_scale.write.record import Record

#: The attribute that says how a store was made.
RECORD_ATTRIBUTE = "artex_record"

_BLOCKS_AT_ONCE = 32
_DATES_A_CHUNK = 4096
_TIME_ENCODING = {"units": "microseconds since 1970-01-01", "dtype": "int64"}
_SPATIAL, _PROJ = "689b58e2-cf7b-45e0-9fff-9cfc0883d6b4", "f17cb550-5864-4468-aeb7-f3180cfb622f"


def create(
    path: Path, outputs: Sequence[Output], grid: Grid, record: Record, separator: str = "."
) -> None:
    """A new local store with an empty array for each output, and a time axis if it has `dates`.

    `separator` stands between the numbers in the names of its chunks.
    """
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
            "chunk_key_encoding": {"name": "v2", "separator": separator},
        }
        if grid.crs:
            variable.attrs["_CRS"] = {"wkt": grid.crs.to_wkt()}  # where older GDAL looks
    if "time" in dataset.coords:
        # Its chunk keeps its size as dates are added, so that the earlier metadata still reads it.
        dataset["time"].encoding = _TIME_ENCODING | {
            "chunks": (_DATES_A_CHUNK,) * ("dates" in record)
        }
    dataset.to_zarr(path, zarr_format=2, consolidated=True, compute=False)


def fill(path: Path, contents: Contents, date: int | None = None) -> None:
    """Write each output's blocks to its array, at a place on the time axis if there is one."""
    import zarr

    group = zarr.open_group(path, mode="r+", use_consolidated=False)
    for output, blocks in contents.items():
        array = group[output.name]
        assert isinstance(array, zarr.Array)
        array = array.with_config({"write_empty_chunks": date is not None})  # to replace others
        for _, some in groupby(blocks, partial(_run_of, len(output.bands))):
            places, compressed = zip(*some, strict=True)
            region = places[0].window._replace(right=places[-1].window.right)
            pixels = np.empty((len(output.bands), *region.shape), output.dtype)
            for block, content in zip(places, compressed, strict=True):
                place = block.window.relative_to(region)
                pixels[block.band][place.slices] = decode(content, output)
            kept = region.intersection(Window.whole(array.shape))
            pixels = pixels[:, *kept.relative_to(region).slices]
            index = (slice(None),) * has_band_axis(output) + kept.slices
            array[index if date is None else (date, *index)] = (
                pixels if has_band_axis(output) else pixels[0]
            )


def _run_of(bands: int, block: tuple[Block, bytes]) -> tuple[int, int]:
    """Neighbours in a row that are written together, which spares Zarr's cost for each call."""
    return block[0].row, block[0].column // max(_BLOCKS_AT_ONCE // bands, 1)


def separator_of(location: str) -> str | None:
    """That of a store's chunks, if there is such a store."""
    with suppress(FileNotFoundError, NotADirectoryError, KeyError, ValueError):
        main = read_record(location, whole=False)["products"][0]
        array = json.loads(read_bytes(f"{location}/{main}/.zarray"))
        return array.get("dimension_separator", ".")
    return None


def update(location: str, draft: Path, dates: Collection[int], confirm: Callable[[], None]) -> None:
    """Lay a draft that holds only some `dates` over a store. A reader never sees a date early."""
    import zarr

    # Until they are whole, the dates being replaced must not pass for finished.
    held, storage = read_record(location), Storage(location)
    for date in set(dates).intersection(range(len(held["dates"]))):
        held["dates"][date]["fingerprint"] = ""
    if not all(date["fingerprint"] for date in held["dates"]):
        group = zarr.open_group(zarr_store(location), mode="r+", use_consolidated=False)
        group.attrs[RECORD_ATTRIBUTE] = json.dumps(held | {"fingerprint": ""})
        zarr.consolidate_metadata(group.store_path, zarr_format=2)
    names = {file.relative_to(draft).as_posix() for file in draft.rglob("*") if file.is_file()}
    chunks = {name for name in names if not Path(name).name.startswith(".")}
    for some in chunks, names - chunks - {".zmetadata"}, [".zmetadata"]:
        confirm()
        storage.lay_over(draft, location, some)


def outputs_of(location: str) -> tuple[Output, ...]:
    """What a store of maps holds."""
    import xarray

    store = xarray.open_zarr(zarr_store(location), mask_and_scale=False)
    classes = open_bands(location)[0]
    return tuple(
        Output(
            name,
            tuple(each.band.values.tolist()) if "band" in each.dims else (name,),
            each.dtype,
            each.attrs["_FillValue"],
            each.attrs.get("scale_factor", 1),
            Legend.of(classes.names, classes.colours) if name == "classes" else None,
        )
        for name in read_record(location)["products"]
        for each in [store[name]]
    )


def read_date(
    location: str, outputs: Sequence[Output], date: int, window: Window
) -> dict[str, NDArray]:
    import zarr

    arrays = (zarr.open_array(zarr_store(location), path=o.name, mode="r") for o in outputs)
    return {
        output.name: np.reshape(array[date, ..., *window.slices], (-1, *window.shape))
        for output, array in zip(outputs, arrays, strict=True)
    }


def read_record(location: str, *, whole: bool = True) -> Record:
    """How a store was made. Consolidated metadata comes last, so it shows that a store is whole."""
    try:
        if whole:
            attributes = json.loads(read_bytes(f"{location}/.zmetadata"))["metadata"][".zattrs"]
        else:
            attributes = json.loads(read_bytes(f"{location}/.zattrs"))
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
