"""How often, since when and for how long."""

from dataclasses import replace
from datetime import date
from itertools import groupby
from unittest.mock import Mock

import numpy as np
import pytest
import rasterio
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import artex_scale as artex
from artex_scale.core.errors import ArtexError
from artex_scale.core.legend import Legend
from artex_scale.maps import classmap
from tests.support.maps import CLASSES, LEGEND, utm, write

NAN, (WET, DRY) = np.nan, LEGEND.codes[:2]
DAYS = ["2024-05-01", "2024-05-07", "2024-05-11", "2024-05-21"]
FIRST = (date(2024, 5, 1) - date(1970, 1, 1)).days
#: A row for each day, and a column for each pixel.
HISTORY = [
    [WET, DRY, DRY, 0, 0],
    [WET, WET, DRY, WET, 0],
    [WET, 0, DRY, DRY, 0],
    [WET, DRY, DRY, WET, 0],
]
EXPECTED = {
    "frequency": [1, 1 / 3, 0, 2 / 3, NAN],
    "observations": [4, 3, 4, 3, 0],
    "first": FIRST + np.array([0, 6, NAN, 6, NAN]),
    "last": FIRST + np.array([20, 6, NAN, 20, NAN]),
    "days": [21, 3 + 7, 0, 0.5 + 2 + 5 + 0.5, NAN],
}


@pytest.fixture
def maps(tmp_path):
    (folder := tmp_path / "maps").mkdir()
    for day, row in zip(DAYS, HISTORY, strict=True):
        write(folder / f"{day}.tif", [row, row], utm())
    return folder


def bands_of(path):
    with rasterio.open(path) as file:
        return dict(zip(file.descriptions, file.read()[:, 0], strict=True))


def assert_expected(bands):
    assert list(bands) == list(EXPECTED)
    for name, values in EXPECTED.items():
        assert_array_equal(bands[name], np.float32(values), name)


def test_a_folder_of_days(maps):
    out = maps / "summary.tif"
    artex.summarise(maps, LEGEND.names[0].upper(), out, chunk=2)
    assert_expected(bands_of(out))
    assert artex.summarise(maps, WET, out).scenes[0].status == "skipped"
    write(maps / "late.tif", [[WET] * 5] * 2, utm(), day="2024-06-01")
    artex.summarise(maps, WET, out)
    assert_array_equal(bands_of(out)["observations"], [5, 4, 5, 4, 1])


def test_a_cube_gives_the_same_lazily_and_is_listed_once(tmp_path, monkeypatch):
    values = np.uint8(HISTORY)[:, None].repeat(2, axis=1)
    attributes = {"flag_values": list(LEGEND.codes), "class_names": list(LEGEND.names)}
    coords = {"time": np.array(DAYS, "M8[ns]")}
    cube = xr.DataArray(values, coords, ("time", "y", "x"), "classes", attributes)
    cube.to_zarr(tmp_path / "a.zarr", zarr_format=2, consolidated=False)
    monkeypatch.setattr(classmap, "store_identity", listing := Mock(wraps=classmap.store_identity))
    for source in (cube, tmp_path / "a.zarr"):
        lazy = artex.summarise(source, WET, chunk=2)
        assert lazy.frequency.chunks
        assert_expected({name: lazy[name].values[0] for name in lazy.data_vars})
    assert listing.call_count == 1


def test_frames_of_one_day_count_once_on_a_grid_that_covers_them(tmp_path):
    write(tmp_path / "a_20240501.tif", [[WET] * 4], utm())
    write(tmp_path / "b_20240501.tif", [[WET] * 4], utm(x=500_020))
    write(tmp_path / "b_20240502.tif", [[DRY] * 4], utm(x=500_020))
    summary = artex.summarise(tmp_path, [WET, LEGEND.codes[2]])
    assert_array_equal(summary.observations, [[1, 1, 2, 2, 2, 2]])
    assert_array_equal(summary.frequency, [[1, 1, 0.5, 0.5, 0.5, 0.5]])


@pytest.mark.parametrize(("classes", "frequency"), [(0, [1, 0]), (np.array([0, 1]), [1, 1])])
def test_classes_may_be_the_code_0_or_an_array(tmp_path, classes, frequency):
    output = replace(CLASSES, legend=Legend.of({0: "dry", 1: "wet"}))
    path = write(tmp_path / "20240501.tif", [[0, 1]], utm(), output)
    artex.summarise(path, classes, tmp_path / "out.tif")
    assert_array_equal(bands_of(tmp_path / "out.tif")["frequency"], frequency)
    assert_array_equal(artex.summarise(path, classes).frequency[0], frequency)


def test_what_is_refused(maps):
    with pytest.raises(ArtexError, match="No class is to be counted"):
        artex.summarise(maps, [])
    with pytest.raises(ArtexError, match=f"no class 'lava': choose among {LEGEND.names[0]}"):
        artex.summarise(maps, "lava")
    with pytest.raises(ArtexError, match="is also an input"):
        artex.summarise(maps, WET, maps / "2024-05-01.tif")
    write(maps / "other.tif", [[WET] * 5] * 2, utm())
    with pytest.raises(ArtexError, match=r"other\.tif has no date"):
        artex.summarise(maps, WET)


@given(st.lists(st.sampled_from([WET, 5, 255]), min_size=6, max_size=6), st.integers(1, 3))
def test_a_window_and_a_confirmation(tmp_path_factory, codes, confirm):
    folder = tmp_path_factory.mktemp("days")
    for day, code in enumerate(codes, 1):
        write(folder / f"{day}.tif", [[code, 5]], utm(), day=f"1970-01-0{day + 1}")
    seen = [(day, code) for day, code in enumerate(codes, 1) if code != 255]
    runs = [list(run) for code, run in groupby(seen, lambda each: each[1]) if code == WET]
    hits = [day for run in runs if len(run) >= confirm for day, _ in run if 2 <= day <= 5]
    options = {"from": "1970-01-03", "to": "1970-01-06", "confirm": confirm}
    found = artex.summarise(folder, WET, **options).isel(y=0, x=0).compute()
    assert found.observations == sum(2 <= day <= 5 for day, _ in seen)
    assert_array_equal([found["first"], found["last"]], [hits[0], hits[-1]] if hits else np.nan)
