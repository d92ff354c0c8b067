"""How often a bucket is asked, since each request may take a twentieth of a second."""

import io

import numpy as np
import pytest

from artex_scale.read import open_scene
from artex_scale.storage.files import filesystem
from artex_scale.storage.ranges import RangeReader
from tests.support.relay import relay
from tests.support.s3 import free_port, s3, s3_port  # noqa: F401
from tests.support.tiles import run, write_scene

# ruff: noqa: F811


@pytest.fixture
def requests(s3, s3_port, tmp_path, monkeypatch):
    """Gives the method and path of each request so far."""
    path, port = tmp_path / "requests", free_port()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
    with path.open("w") as log, relay(port, s3_port, log=log):
        yield lambda: path.read_text().splitlines()


def test_no_side_file_is_asked_for_and_no_tile_is_fetched_twice(s3, requests, tmp_path):
    write_scene(tmp_path / "scene.tif", (1100, 1100), tiled=True, compress="deflate")
    filesystem(s3)[0].put_file(str(tmp_path / "scene.tif"), f"{s3}/in/scene.tif")
    run(f"{s3}/in/scene.tif", f"{s3}/out", chunk=600).require_complete()
    sources = {request.rpartition("/")[2] for request in requests() if "/in/" in request}
    assert sources == {"scene.tif"}
    tiles = [request.split()[0] for request in requests() if request.endswith(".tile")]
    assert tiles.count("GET") == tiles.count("PUT") == 4


def test_a_side_file_in_a_bucket_is_read_from_when_it_appears(s3, tmp_path):
    write_scene(tmp_path / "scene.tif")
    files, _ = filesystem(s3)
    files.put_file(str(tmp_path / "scene.tif"), url := f"{s3}/scene.tif")
    assert open_scene(url).bands != ("HH",)
    band = '<PAMRasterBand band="1"><Description>HH</Description></PAMRasterBand>'
    files.pipe_file(f"{url}.aux.xml", f"<PAMDataset>{band}</PAMDataset>".encode())
    assert open_scene(url).bands == ("HH",)


def test_a_stream_gives_the_files_bytes_and_fetches_little_for_a_header():
    random, fetched = np.random.default_rng(0), []
    content = random.bytes(20_000_000)

    def fetch(starts, ends):
        fetched.append(ends[-1] - starts[0])
        return [content[start:end] for start, end in zip(starts, ends, strict=True)]

    with io.BufferedReader(RangeReader(fetch, len(content))) as file:
        assert file.read(100) == content[:100]
        assert len(fetched) == 1
        assert b"".join(iter(lambda: file.read(300_000), b"")) == content[100:]
        assert sum(fetched) == len(content)
        for start, length in random.integers(0, [len(content), 2_000_000], (20, 2)).tolist():
            file.seek(start - len(content), io.SEEK_END)
            assert file.read(length) == content[start : start + length]
            assert file.tell() == min(start + length, len(content))
