"""Sources with several dates."""

import json
from dataclasses import replace
from datetime import date

import dask
import numpy as np
import pytest
import rasterio.shutil
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from artex_scale.core.errors import ArtexError
from artex_scale.core.window import Window
from artex_scale.geo.cf import coordinates
from artex_scale.scene.expectation import Expectation
from tests.support.scenes import UTM, opened, speckle, write

DAYS = [date(2024, 5, 1), date(2024, 5, 13), date(2024, 5, 25)]
POWER = np.stack([speckle(seed=seed) for seed in range(3)])
POWER[0], POWER[1, 0, :20] = np.nan, np.nan  # a date that misses the area, and a partial one
DECIBELS = 10 * np.log10(POWER)


def cube(values=DECIBELS):
    coords, attrs = coordinates(UTM, values.shape[2:])
    coords |= {"time": np.array(DAYS, "M8[ns]"), "band": ["VV", "VH"]}
    return xr.DataArray(values, coords, ("time", "band", "y", "x"), "s", attrs)


def as_zarr(folder):
    cube().to_dataset("band").to_zarr(folder / "a.zarr", zarr_format=2, consolidated=False)
    return folder / "a.zarr"


def with_dated_bands(folder, form="{day:%Y%m%d}_{band}"):
    names = [form.format(day=day, band=band) for day in DAYS for band in ("VV", "VH")]
    return write(folder / "a.tif", DECIBELS.reshape(6, 70, 90), names=names)


def as_netcdf(folder):
    files = []
    for band, name in enumerate(("VV", "VH")):
        with rasterio.open(path := write(folder / "a.tif", DECIBELS[:, band]), "r+") as file:
            axis = {"NETCDF_DIM_time_DEF": "{3,6}", "NETCDF_DIM_time_VALUES": "{0,12,24}"}
            units = {"time#units": "days since 2024-05-01"}
            file.update_tags(NETCDF_DIM_EXTRA="{time}", **axis, **units)
            for index in file.indexes:
                file.update_tags(index, NETCDF_VARNAME=name)
        files.append(str(folder / f"a_{name}.nc"))
        rasterio.shutil.copy(path, files[-1], driver="netCDF")
    return "+".join(files)


def as_file_for_each_band(folder):
    names = list(map(str, DAYS))
    files = (
        write(folder / f"{n}.tif", DECIBELS[:, i], names=names) for i, n in enumerate(["VV", "VH"])
    )
    return "+".join(map(str, files))


def as_snap_stacks_them(folder):
    roles = zip(DAYS, ("mst", "slv1", "slv2"), strict=True)
    names = [
        f"Sigma0_{band}_db_{role}_{day:%d%b%Y}" for day, role in roles for band in ("VV", "VH")
    ]
    return write(folder / "a.tif", DECIBELS.reshape(6, 70, 90), names=names)


def as_terra_writes_it(folder, *, in_tags=False):
    days = [str(day) for day in DAYS for _ in range(2)]
    names = [f"{band}.{number}" for number in range(3) for band in ("VV", "VH")]
    with rasterio.open(
        write(folder / "a.tif", DECIBELS.reshape(6, 70, 90), names=names), "r+"
    ) as f:
        for index, day in enumerate(days * in_tags, 1):
            f.update_tags(index, DATE_TIME=day)
    if not in_tags:
        (folder / "a.tif.aux.json").write_text(json.dumps({"time": days, "timestep": "days"}))
    return folder / "a.tif"


SOURCES = {
    "SNAP": as_snap_stacks_them,
    "R's names": lambda folder: with_dated_bands(folder, "X{day:%Y.%m.%d}_{band}"),
    "R's side file": as_terra_writes_it,
    "tags": lambda folder: as_terra_writes_it(folder, in_tags=True),
    "array": lambda _: cube(),
    "unsorted dataset": lambda _: cube().isel(time=[2, 0, 1]).to_dataset("band"),
    "bands first": lambda _: cube().transpose("band", "y", "x", "time"),
    "dask": lambda _: cube().chunk(time=1, x=32),
    "zarr": as_zarr,
    "netcdf": as_netcdf,
    "date first": with_dated_bands,
    "band first": lambda folder: with_dated_bands(folder, "{band}_{day}"),
    "a file for each band": as_file_for_each_band,
}


@pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)
def test_each_date_is_valid_by_itself(tmp_path, make):
    scene = opened(make(tmp_path), Expectation(("VH", "VV"), (), "power"))
    assert (scene.is_cube, scene.bands, scene.units) == (True, ("VH", "VV"), "db")
    assert [scene.on(i).day for i in range(3)] == DAYS
    expected = np.sqrt(POWER[:, ::-1])
    expected[1, :, :20] = np.nan
    assert_allclose(scene.read(scene.area), expected, rtol=1e-4)


def test_a_model_of_stacked_dates_still_takes_them_as_bands(tmp_path):
    expects = Expectation(("VV", "VH", "VV_2", "VH_2"), (), "db")
    scene = opened(cube().isel(time=[1, 2]), expects)
    assert (scene.is_cube, scene.bands, scene.day) == (False, expects.bands, DAYS[2])
    assert_allclose(scene.read_date(Window(20, 0, 70, 90))[2], np.sqrt(POWER[2, 0, 20:]), 1e-4)
    with pytest.raises(ArtexError, match="6 bands on 3 dates"):
        opened(cube(), expects)
    assert len(opened(cube(), replace(expects, bands=("VV",))).dates) == 3


def test_layers_and_masks_follow_the_dates():
    data = cube(POWER[[2, 2, 2]]).to_dataset("band")
    data["mask"] = ("time", "y", "x"), np.zeros((3, 70, 90), "u1")
    data["mask"][1, :5] = 1
    data["incidence"] = data.VV * 0 + xr.DataArray([30, 35, 40], dims="time")
    data["height"] = ("y", "x"), np.full((70, 90), 200.0)
    scene = opened(data, mask="mask", layers=["incidence", "height"])
    planes = scene.read(scene.area)
    assert_array_equal(planes[:, 2:, 9, 9], [[30, 200], [35, 200], [40, 200]])
    assert_array_equal(np.isnan(planes[:, 0]).sum(axis=(1, 2)), [0, 450, 0])


def test_orbits_and_repeated_times_come_from_the_coordinates():
    data = cube().isel(time=[1, 1, 2]).assign_coords({"sat:relative_orbit": ("time", [7, 7, 95])})
    assert [each.orbit.number for each in opened(data).dates] == [7, 7, 95]


def test_opening_computes_a_few_chunks_of_one_date_in_one_call():
    calls, chunks = [], []

    def scheduler(graph, keys, **options):
        calls.append(keys)
        return dask.get(graph, keys)

    def note(block, block_id=None):
        chunks.append(block_id)
        return block

    data = cube(np.tile(POWER[[2, 2, 2]], (1, 1, 16, 12))).chunk(time=1, x=128, y=128)
    data.data = data.data.map_blocks(note, meta=data.data._meta)
    with dask.config.set(scheduler=scheduler):
        opened(data)
    assert len(calls) == 1
    assert len(set(chunks)) == len(chunks) < data.data.npartitions / 15
