"""Which files make a scene, and how they are stacked."""

import os
import pickle
import tarfile
import zipfile

import numpy as np
import pytest
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal

from artex_scale.core.errors import ArtexError
from artex_scale.core.window import Window
from artex_scale.geo.georef import LON_LAT, AffineGrid
from artex_scale.read import Stack, scene_name
from artex_scale.read.sources import group_scenes
from tests.support.scenes import UTM, in_tiles, opened, read, speckle, vrt, whole, write

POWER = speckle()


@pytest.mark.parametrize(
    ("files", "names"),
    [
        (["a_VH.tif", "b_VV.tif", "a_VV.tif", "c.tif"], ["a", "b_VV", "c"]),
        (["x/a_VV.tif", "y/a_VH.tif"], ["a_VV", "a_VH"]),
        (["a.hh.tif", "a.hv.tif", "savvy.tif", "savhy.tif"], ["a", "savvy", "savhy"]),
        (["rome/VV.tif", "rome/VH.tif"], ["rome"]),
        (["S1A_X/measurement/iw-vh.tiff", "S1A_X/measurement/iw-vv.tiff"], ["S1A_X"]),
        (
            ["s1a-iw-grd-vv-039993-001.tiff", "s1a-iw-grd-vh-039993-002.tiff"],
            ["s1a-iw-grd-039993-001"],
        ),
        (["S1A_X.SAFE", "S1A_Y.SAFE.zip", "S1A_Z.SAFE/manifest.safe"], ["S1A_X", "S1A_Y", "S1A_Z"]),
        (["before.tif+after.tif", "v1.0_a.tif"], ["before+after", "v1.0_a"]),
        (["https://h/a_VV.tif?sig=a+b", "https://h/a_VH.tif?sig=c+d"], ["a"]),
    ],
)
def test_files_that_differ_only_in_polarisation_are_one_scene(files, names):
    assert [scene_name(source) for source in group_scenes(files)] == names


def test_polarisation_files_are_read_in_a_fixed_order(tmp_path):
    files = [write(tmp_path / "a_vh.tif", POWER[1]), write(tmp_path / "a_vv.tif", POWER[0])]
    (scene,) = map(opened, group_scenes(files))
    assert scene.bands == ("VV", "VH")
    assert_array_equal(whole(scene), np.sqrt(POWER))


@pytest.mark.parametrize(
    ("packed", "folder"), [("a.zip", "rtc/"), ("a.zip", "rtc\\"), ("a.tar", "./")]
)
def test_an_archive_of_polarisation_files_is_one_scene(tmp_path, packed, folder):
    with (zipfile.ZipFile if "zip" in packed else tarfile.open)(tmp_path / packed, "w") as archive:
        add = archive.write if "zip" in packed else archive.add
        for name, plane in {"a_VH": POWER[1], "a_VV": POWER[0], "a_dem": POWER[0]}.items():
            add(write(tmp_path / "x.tif", plane), f"{folder}{name}.tif")
    assert_array_equal(read(tmp_path / packed), np.sqrt(POWER))


def test_a_catalogue_names_bands_only_where_the_file_does_not(tmp_path):
    first, second = write(tmp_path / "1.tif", POWER[0]), tmp_path / "2.tif"
    write(second, POWER[1], names=["HV"])
    assert opened(Stack("item", (str(first), str(second)), ("HH", "VH"))).bands == ("HH", "HV")


def test_awkward_paths(tmp_path):
    first, second = (
        write(tmp_path / "é [1] #2 100% a+b!;x?" / name, POWER[0]) for name in ("c+.TIF", "d.tif")
    )
    assert len(opened(first).bands) == 1
    assert len(opened(f"{first}+{second}").bands) == 2


def test_dates_are_aligned_by_their_coordinates(tmp_path):
    before = write(tmp_path / "before.tif", POWER, names=["VV", "VH"])
    later = 10 * np.log10(4 * POWER[:, 5:, 8:])
    after = write(tmp_path / "after.tif", later, UTM.crop(Window(5, 8, 0, 0)), names=["VV", "VH"])
    scene = opened(f"{before}+{after}")
    assert scene.bands == ("VV", "VH", "VV_2", "VH_2")
    planes = whole(scene)
    assert_allclose(planes[2:, 5:, 8:], 2 * planes[:2, 5:, 8:], rtol=1e-5)
    assert np.isfinite(planes).sum() == 4 * 65 * 82


def test_a_date_in_another_crs_is_aligned_whatever_the_window(tmp_path):
    grid = AffineGrid(Affine(1.2e-4, 0, 14.99, 0, -9e-5, 42.01), LON_LAT)
    eastings, _ = grid.to_world(*np.indices((200, 200))[::-1] + 0.5, UTM.crs)
    after = write(tmp_path / "after.tif", (eastings - 499_000).astype("f4"), grid)
    scene = opened(f"{write(tmp_path / 'before.tif', POWER[0])}+{after}", units="amplitude")
    assert_allclose(whole(scene)[1], np.tile(1005 + 10 * np.arange(90), (70, 1)), atol=5.1)
    assert_array_equal(in_tiles(scene, 37), whole(scene))


def test_the_zero_fill_of_one_date_is_nodata(tmp_path):
    filled = POWER.copy()
    filled[:, :, :7] = 0
    planes = read(f"{write(tmp_path / 'a.tif', POWER)}+{write(tmp_path / 'b.tif', filled)}")
    assert_array_equal(np.isnan(planes), np.tile(filled == 0, (2, 1, 1)))


@pytest.mark.parametrize(
    ("georef", "cause"),
    [(UTM.crop(Window(900, 900, 0, 0)), "does not overlap"), (UTM.coarsen(3), "pixel size")],
)
def test_dates_that_do_not_fit_are_refused(tmp_path, georef, cause):
    with pytest.raises(ArtexError, match=cause):
        opened(f"{write(tmp_path / 'a.tif', POWER)}+{write(tmp_path / 'b.tif', POWER, georef)}")


def test_a_scene_pickles_without_its_pixels_and_reads_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "a.tif", POWER).parent)
    scene = opened("a.tif")
    whole(scene)
    monkeypatch.chdir("/")
    assert len(pickle.dumps(scene)) < 4000
    assert_array_equal(whole(pickle.loads(pickle.dumps(scene))), np.sqrt(POWER))


def test_a_name_that_is_not_utf8_is_refused_in_one_sentence(tmp_path):
    path = write(tmp_path / "a.tif", POWER).rename(tmp_path / os.fsdecode(b"caf\xe9.tif"))
    with pytest.raises(ArtexError, match=r"caf.\.tif has a path that is not UTF-8"):
        opened(path)


def test_the_bands_of_a_vrt_may_differ_in_type(tmp_path):
    height = np.full((70, 90), 100, "i2")
    write(tmp_path / "a_VV.tif", POWER[0] * np.complex64(1j))
    write(tmp_path / "a_dem.tif", height)
    path = vrt(tmp_path / "a.vrt", ["a_VV.tif", "a_dem.tif"])
    path.write_text(path.read_text().replace('"Float', '"CFloat', 1).replace('"Float32', '"Int16'))
    assert_array_equal(read(path, layers="height"), [POWER[0], height])


def test_a_tilde_is_the_home_folder_in_any_place(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    write(tmp_path / "a.tif", POWER[0])
    assert read("~/a.tif+~/a.tif", layers="height=~/a.tif").shape == (3, 70, 90)
