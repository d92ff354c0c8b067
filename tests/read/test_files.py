"""Layouts, sizes and damage."""

import struct
import sys
import tempfile
import threading
import warnings
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from rasterio.env import get_gdal_config

from artex_scale.core.errors import ArtexError
from artex_scale.core.window import Window
from artex_scale.geo.georef import Unreferenced
from artex_scale.read.formats import containers, gdal, handles, scratch
from artex_scale.read.formats.scratch import LruCache
from tests.support.http import serve
from tests.support.scenes import opened, read, speckle, whole, write
from tests.support.sentinel1 import digital_numbers, write_safe

NUMBERS = np.random.default_rng(0).integers(1, 999, (2, 600, 1100)).astype("u2")
TILED = {"tiled": True, "blockxsize": 64, "blockysize": 64}
LAYOUTS = {
    "strips": {},
    "strips by band": {"interleave": "band"},
    "big-endian strips": {"endianness": "big"},
    "compressed strips": {"compress": "lzw", "blockysize": 7},
    "tiles": TILED,
    "compressed tiles": TILED | {"compress": "deflate"},
    "envi": {"driver": "ENVI"},
}


@pytest.fixture(autouse=True)
def small_files_count_as_large(monkeypatch):
    monkeypatch.setattr(gdal, "_SMALL", 10_000)
    monkeypatch.setattr(scratch, "STRIPE_BYTES", 200_000)


def zipped(path):
    with zipfile.ZipFile(path.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(path, path.name)
    return path.with_suffix(".zip")


def check_haloed_windows(scene):
    windows = [tile.with_halo(40, scene.shape) for tile in scene.area.tiles(192)]
    with ThreadPoolExecutor(3) as threads:
        for window, planes in zip(windows, threads.map(scene.read_date, windows), strict=True):
            assert_array_equal(planes, NUMBERS[:, *window.slices])


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_overlapping_windows_from_several_threads(tmp_path, layout):
    check_haloed_windows(opened(write(tmp_path / "a.tif", NUMBERS, **layout)))


def test_whole_rows_are_decoded_once(tmp_path, monkeypatch):
    path = write(tmp_path / "a.tif", NUMBERS, compress="lzw")
    decoded, decode = [], gdal.RasterFile._decode

    def counted(self, indexes, window, out):
        decoded.append(window.size)
        decode(self, indexes, window, out)

    monkeypatch.setattr(gdal.RasterFile, "_decode", counted)
    scene = opened(path)
    check_haloed_windows(scene)
    assert scene.reads_slowly
    assert sum(decoded) < 1.1 * NUMBERS[0].size


def test_dropped_stripes_are_decoded_again(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "_stripes", LruCache(2))
    check_haloed_windows(opened(write(tmp_path / "a.tif", NUMBERS, compress="lzw")))


@pytest.mark.skipif(sys.platform != "linux", reason="looks at /proc")
def test_unpacked_files_are_let_go(tmp_path, monkeypatch):
    monkeypatch.setattr(containers, "_unpacked", LruCache(1))
    before = nameless_bytes()
    for name in "abc":
        check_haloed_windows(opened(zipped(write(tmp_path / f"{name}.tif", NUMBERS))))
    assert nameless_bytes() - before < 1.1 * NUMBERS.nbytes


def nameless_bytes():
    files = (link.stat() for link in Path("/proc/self/fd").iterdir() if link.exists())
    return sum({file.st_ino: file.st_size for file in files if file.st_nlink == 0}.values())


@pytest.mark.parametrize("name", ["a.tif", "a.zip"])
def test_a_signed_url_is_read_and_its_secret_is_not_kept(tmp_path, name):
    zipped(write(tmp_path / "a.tif", NUMBERS, **TILED))
    with serve(tmp_path, query="sig=se+cret") as server:
        scene = opened(f"{server.url}/{name}?sig=se+cret")
        assert_array_equal(whole(scene), NUMBERS)
    assert "cret" not in f"{scene!r}"


@pytest.mark.parametrize("mode", ["L", "P"])
def test_a_picture_gets_no_georeferencing(tmp_path, mode):
    levels = np.array([[0, 200, 17], [255, 17, 90]], "u1")
    picture = Image.fromarray(levels)
    (picture.convert("RGB").quantize(5) if mode == "P" else picture).save(tmp_path / "a.png")
    scene = opened(tmp_path / "a.png")
    assert (scene.georef, scene.units) == (Unreferenced(), "grey")
    assert_array_equal(whole(scene), [levels])


def test_one_pixel_and_no_pixels(tmp_path):
    scene = opened(write(tmp_path / "a.tif", np.float32([[4]])))
    assert whole(scene).tolist() == [[[2]]]
    assert scene.read_date(Window(1, 1, 1, 1)).shape == (1, 0, 0)


@pytest.mark.parametrize("layout", [*LAYOUTS.values(), {"driver": "PNG"}], ids=[*LAYOUTS, "png"])
def test_a_truncated_file_is_an_error_and_never_zeros(tmp_path, layout):
    path = write(tmp_path / "a.tif", NUMBERS, **layout)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 19 // 20])
    with pytest.raises(ArtexError, match=r"a\.tif (is cut short|cannot be opened)"):
        read(path)


def test_a_damaged_zip_is_an_error(tmp_path):
    path = zipped(write(tmp_path / "a.tif", NUMBERS))
    content = path.read_bytes()
    middle = len(content) // 2
    for damaged in (content[:middle], content[:middle] + b"\0" + content[middle + 1 :]):
        path.write_bytes(damaged)
        with pytest.raises(ArtexError, match=r"a\.zip.* is cut short or damaged"):
            read(path)


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "does not exist"), (b"", "is an empty"), (b"hello", "cannot be")]
)
def test_what_is_no_scene_is_named(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "a.tif").write_bytes(content)
    with pytest.raises(ArtexError, match=rf"a\.tif {cause}"):
        opened(tmp_path / "a.tif")


def test_a_header_that_claims_an_absurd_size_is_refused(tmp_path):
    path = write(tmp_path / "a.tif", speckle(1, (2, 70_000)), compress="deflate", blockysize=2)
    entry = struct.pack("<HHI", 256, 4, 1)  # ImageWidth
    honest, absurd = (entry + struct.pack("<I", width) for width in (70_000, 200_000_000))
    path.write_bytes(path.read_bytes().replace(honest, absurd))
    with pytest.raises(ArtexError, match="over the limit of 1,000,000 a side"):
        opened(path)


def test_a_zip_that_claims_an_absurd_size_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.tif", b"II*")
        archive.filelist[0].file_size = 1 << 50
    with pytest.raises(ArtexError, match="over the limit of 64 GB"):
        opened(tmp_path / "a.zip")


def test_reading_changes_nothing_global_and_bounds_what_gdal_keeps(tmp_path, monkeypatch):
    monkeypatch.setattr(handles, "MOST_CACHED", NUMBERS.nbytes // 3)
    path = write(tmp_path / "a.tif", NUMBERS, Unreferenced(), **LAYOUTS["compressed tiles"])
    with warnings.catch_warnings(action="error"):
        before = list(warnings.filters), get_gdal_config("GDAL_CACHEMAX")
        check_haloed_windows(opened(path))
        assert (warnings.filters, get_gdal_config("GDAL_CACHEMAX")) == before
    assert sum(idle.decoded for idle in handles._idle) <= handles.MOST_CACHED


def test_a_zip_is_unpacked_to_a_named_file_where_there_is_no_proc(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "_HAS_PROC", False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(containers, "_unpacked", LruCache(1))
    for name in "ab":
        assert_array_equal(read(zipped(write(tmp_path / f"{name}.tif", NUMBERS))), NUMBERS)
    assert len(list(tmp_path.glob("artex-*"))) == 1


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
@pytest.mark.parametrize("claim", [{}, {"CRC": 1}, {"file_size": 1 << 10}, {"compress_size": 99}])
def test_a_member_is_unpacked_only_if_it_is_what_the_zip_claims(tmp_path, method, claim):
    content = NUMBERS.tobytes() + bytes(9 << 20)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method, compresslevel=1) as archive:
        archive.writestr("a", content)
        for name, value in claim.items():
            setattr(archive.getinfo("a"), name, value)
    pieces = containers.members_of(str(tmp_path / "a.zip"))["a"].pieces()
    if claim:
        with pytest.raises(ArtexError, match="cut short or damaged"):
            list(pieces)
    else:
        assert b"".join(pieces) == content


def test_two_threads_unpack_two_polarisations_at_once(tmp_path, monkeypatch):
    numbers = digital_numbers()
    scene = opened(write_safe(tmp_path, numbers, layout="zip"))
    both_began, pieces = threading.Barrier(2, timeout=20), containers.ProductFile.pieces
    monkeypatch.setattr(
        containers.ProductFile, "pieces", lambda m: (both_began.wait(), pieces(m))[1]
    )
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(scene.read_date, [scene.area] * 2)
    assert_array_equal(first, second)
    assert_array_equal(first, read(write_safe(tmp_path / "unzipped", numbers)))
