"""The date and orbit of a scene."""

from datetime import UTC, date, datetime

import pytest
import rasterio
import xarray

import artex_scale as artex
from artex_scale.scene.times import Overpass, RelativeOrbit, parse_time
from tests.support.scenes import opened, speckle, write

SAFE = "S1A_IW_GRDH_1SDV_20180816T233218_20180816T233243_023278_0287F5_5C01"
OPERA = "OPERA_L2_RTC-S1_T137-292321-IW2_20231109T015914Z_20231110T105731Z_S1A_30_v1.0"


@pytest.mark.parametrize(
    ("name", "time", "orbit"),
    [
        ("s1_20240513", "2024-05-13", ""),
        ("flood-2024-05-13_to_2024-06-01", "2024-05-13", ""),
        ("s1_rtc_03A2_N48E010_2024_05_13", "2024-05-13", ""),
        ("12345678_20240513T051122_desc", "2024-05-13T05:11:22", "descending"),
        ("RS2_20240513051122", "2024-05-13T05:11:22", ""),
        ("S1A__IW___A_20150309T173017", "2015-03-09T17:30:17", "ascending"),
        ("s1_2024.05.13", "2024-05-13", ""),
        ("stack_13May2024", "2024-05-13", ""),
        (SAFE.replace("S1A", "S1C").replace("023278", "001681"), "2018-08-16T23:32:18", "110"),
        (SAFE.replace("S1A", "S1C").replace("023278", "008019"), "2018-08-16T23:32:18", "46"),
        (SAFE.replace("S1A", "S1D").replace("023278", "002389"), "2018-08-16T23:32:18", "73"),
        (
            "NISAR_S2_PR_GCOV_005_172_D_008_20251122T024618",
            "2025-11-22T02:46:18",
            "172, descending",
        ),
        ("ALOS2437590500-220630_WWDR2.2GUA_HH_SLP", "2022-06-30", ""),
        ("N23W161_20_sl_HH_F02DAR", "2020-01-01", ""),
        ("N23W161_1996_sl_HH", "1996-01-01", ""),
        (SAFE, "2018-08-16T23:32:18", "106"),
        (OPERA, "2023-11-09T01:59:14", "137"),
        ("cascade_20241399", None, ""),
    ],
)
def test_from_the_name_of_a_file(tmp_path, name, time, orbit):
    scene = opened(write(tmp_path / f"{name}.tif", speckle()))
    assert (scene.time, str(scene.orbit)) == (time and parse_time(time), orbit)


@pytest.mark.parametrize(
    ("tags", "time", "orbit"),
    [
        ({"ZERO_DOPPLER_START_TIME": "2024-05-13T05:11:22Z"}, "2024-05-13T05:11:22", ""),
        ({"first_line_time": "13-MAY-2024 05:11:22.000000"}, "2024-05-13T05:11:22", ""),
        ({"system:time_start": "1715577082000"}, "2024-05-13T05:11:22", ""),
        ({"ACQUISITION_DATE": "2024/05/13", "TRACK_NUMBER": "95"}, "2024-05-13", "95"),
        ({"TIFFTAG_DATETIME": "2025:01:01 10:00:00", "date": "2025-01-01"}, "2020-02-02", ""),
        ({"sat:relative_orbit": "7", "PASS": "ASCENDING"}, "2020-02-02", "7, ascending"),
    ],
)
def test_metadata_of_the_acquisition_comes_before_the_name(tmp_path, tags, time, orbit):
    with rasterio.open(path := write(tmp_path / "a_20200202.tif", speckle()), "r+") as file:
        file.update_tags(**tags)
    scene = opened(path)
    assert (scene.time, str(scene.orbit)) == (parse_time(time), orbit)


def test_a_pair_carries_its_later_date_in_either_order(tmp_path):
    early = write(tmp_path / "a_asc.tif", speckle(), names=["20240501_VV", "20240501_VH"])
    late = write(tmp_path / "b_20240513_desc.tif", speckle(), names=["VV", "VH"])
    for pair in (f"{early}+{late}", f"{late}+{early}"):
        scene = opened(pair)
        assert (len(scene.dates), len(scene.bands)) == (1, 4)
        assert (scene.day, scene.orbit.direction) == (date(2024, 5, 13), "descending")


def test_info_gives_the_solar_day(tmp_path):
    facts = artex.info(write(tmp_path / f"{SAFE}.tif", speckle()))  # at 15° east
    assert (facts["date"], facts["orbit"]) == ("2018-08-17", 106)


@pytest.mark.parametrize(
    ("value", "units"),
    [
        (1.5, "days since 2024-5-12"),
        (30, "hours since 2024-05-12 6:0:0"),
        (1715601600e9, "nanoseconds since 1970-01-01T00:00:00+00:00"),
        (60, "seconds since 2024-05-13 13:59:00 +02:00"),
    ],
)
def test_cf_times(value, units):
    cube = xarray.DataArray(speckle(1), {"t": ("t", [value], {"units": units})}, ("t", "y", "x"))
    assert opened(cube).time == datetime(2024, 5, 13, 12, tzinfo=UTC)


def test_orbits_without_a_number_are_told_apart_by_the_time_of_day():
    first = Overpass(parse_time("2024-05-01T23:59:30"))
    assert first.shares_orbit(Overpass(parse_time("2024-05-14T00:00:20"), RelativeOrbit(7)))
    assert first.shares_orbit(Overpass(parse_time("2024-05-06")))
    assert not first.shares_orbit(Overpass(parse_time("2024-05-06T23:51:20")))
