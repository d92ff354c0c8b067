"""A scene's fingerprint covers all that decides its pixels, and no cache outlives its file."""

import os
import zipfile

import geopandas
import numpy as np
import pytest
import rasterio.shutil
import shapely
from numpy.testing import assert_array_equal
from rasterio.crs import CRS

from artex_scale.core.errors import ArtexError
from artex_scale.read import SceneOptions, read_headers
from artex_scale.scene.expectation import Expectation
from tests.support.http import serve
from tests.support.scenes import read, speckle, vrt, whole, write

POWER = speckle(1)
BOX = shapely.box(500_100, 4_649_500, 500_600, 4_649_900)


def digest(source, **options):
    return read_headers(source, SceneOptions(**options)).fingerprint


def replace_quietly(path, make):
    """As a restored backup may: the name, the size and the time stay as they were."""
    before = path.stat()
    make(new := path.with_stem("new"))
    os.utime(new, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert new.stat().st_size == before.st_size
    new.replace(path)


def zip_of(path, values):
    with zipfile.ZipFile(path, "w") as archive:
        archive.write(write(path.parent / "in/a.tif", values), "a.tif")


def test_the_spelling_of_a_path_is_no_part_of_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path, mask = write(tmp_path / "a.tif", POWER), write(tmp_path / "m.tif", POWER * 0)
    assert digest(path, mask=mask) == digest("./a.tif", mask="m.tif") != digest(path)


def test_options_and_the_models_needs_are_part_of_it(tmp_path):
    path, area = write(tmp_path / "a.tif", POWER), tmp_path / "area.gpkg"
    geopandas.GeoSeries([BOX], crs=32633).to_file(area)
    options = [{}, {"units": "amplitude"}, {"nodata": 1}, {"bbox": area}, {"mask": area}]
    options += [{"mask": f"{path}=1"}, {"mask": f"{path}=2"}, {"layers": {"height": path}}]
    found = [digest(path, **each) for each in options]
    found.append(read_headers(path, expects=Expectation(("VV",), (), "amplitude")).fingerprint)
    assert len(set(found)) == len(found)


def test_the_scene_is_opened_from_the_same_headers(tmp_path):
    headers = read_headers(write(tmp_path / "a.tif", POWER))
    assert headers.open().fingerprint == headers.fingerprint
    assert_array_equal(whole(headers.open()), np.sqrt(POWER))


@pytest.mark.parametrize("make", [write, zip_of])
def test_a_file_is_read_afresh_though_its_size_and_time_are_the_same(tmp_path, make):
    make(path := tmp_path / ("a.tif" if make is write else "a.zip"), POWER)
    read(path)
    replace_quietly(path, lambda new: make(new, 4 * POWER))
    assert_array_equal(read(path), 2 * np.sqrt(POWER))


@pytest.mark.parametrize("through_vrt", [False, True])
def test_a_replaced_remote_file_is_read_afresh(tmp_path, through_vrt):
    path = write(tmp_path / "a.tif", POWER)
    with serve(tmp_path) as server:
        source = f"{server.url}/a.tif"
        source = vrt(tmp_path / "a.vrt", [f"/vsicurl/{source}"]) if through_vrt else source
        before, _ = digest(source), read(source)
        os.utime(write(path, 4 * POWER, tiled=True), (1, 1))
        assert digest(source) != before
        assert_array_equal(read(source), 2 * np.sqrt(POWER))


@pytest.mark.parametrize("inner", ["a.tif", "a.zip", "a.nc"])
def test_a_file_at_second_hand_is_part_of_it(tmp_path, inner):
    def make(values):
        if inner == "a.zip":
            zip_of(tmp_path / inner, values)
        else:
            driver = "netCDF" if inner == "a.nc" else "GTiff"
            rasterio.shutil.copy(write(tmp_path / "x.tif", values), tmp_path / inner, driver)

    make(POWER)
    name = {"a.zip": f"/vsizip/{tmp_path}/a.zip/a.tif", "a.nc": f'NETCDF:"{tmp_path}/a.nc":Band1'}
    vrt(tmp_path / "inner.vrt", [name.get(inner, inner)])
    before = digest(outer := vrt(tmp_path / "outer.vrt", ["inner.vrt"]))
    assert digest(outer) == before
    os.utime(tmp_path / inner, (1, 1))
    assert digest(outer) != before


def test_a_vrt_that_holds_itself_is_refused(tmp_path):
    with pytest.raises(ArtexError, match=r"a\.vrt"):
        read(vrt(tmp_path / "a.vrt", ["a.vrt"]))


@pytest.mark.parametrize("remote", [False, True])
def test_side_files_are_part_of_it(tmp_path, remote):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        write(tmp_path / "a.tif", POWER, mask=POWER[0] > 0.1)
    with serve(tmp_path) as server:
        source = f"{server.url}/a.tif" if remote else tmp_path / "a.tif"
        first = digest(source)
        with (tmp_path / "a.tif.msk").open("ab") as mask:
            mask.write(b"\0")
        second = digest(source)
        (tmp_path / "a.tif.aux.xml").write_text(
            '<PAMDataset><PAMRasterBand band="1"><Scale>2</Scale></PAMRasterBand></PAMDataset>'
        )
        assert len({first, second, digest(source)}) == 3


def test_a_masks_projection_file_is_part_of_it(tmp_path):
    path, mask = write(tmp_path / "a.tif", POWER), tmp_path / "m.shp"
    geopandas.GeoSeries([BOX], crs=32633).to_file(mask)
    before = digest(path, mask=mask)
    mask.with_suffix(".prj").write_text(CRS.from_epsg(32634).to_wkt())
    assert digest(path, mask=mask) != before
