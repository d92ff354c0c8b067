import json
import traceback
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from planetary_computer import sas

import artex_scale as ax
from artex_scale.core.errors import EXPECTED
from artex_scale.core.window import Window
from artex_scale.read import open_scene
from artex_scale.read.find import find_scenes
from artex_scale.read.formats.handles import close_idle
from tests.support.clouds import SECRET
from tests.support.http import serve
from tests.support.stac import item

STORED = Path(__file__).parents[1] / "stored/format-1"
BLOBS = "http://sentinel1euwestrtc.blob.core.windows.net"
TOP, BOTTOM = Window(0, 0, 8, 128), Window(80, 0, 96, 128)


def assert_reads(scene, scene_file, window=TOP):
    np.testing.assert_array_equal(scene.read(window), open_scene(scene_file).read(window))


@pytest.mark.parametrize("query", ["", "?se=2024-05-13T05%3A00%3A00Z&sp=rl&sig=old", "?sig=old"])
def test_the_planetary_computers_tokens_are_got_and_renewed(cloud, scene_file, query):
    cloud.put("sentinel-1-rtc/a.tif", scene_file.read_bytes())
    scene = open_scene(f"{BLOBS}/sentinel-1-rtc/a.tif{query}")
    assert_reads(scene, scene_file)
    issued = cloud["tokens"]

    for token in sas.TOKEN_CACHE.values():  # 45 minutes pass
        token.expiry = datetime.now(UTC)
    cloud.set(requests=[])
    assert_reads(scene, scene_file, BOTTOM)
    assert cloud["tokens"] == issued + 1
    assert all(f"{SECRET}{issued + 1}" in url for url in cloud["requests"] if "a.tif" in url)
    assert open_scene(f"{BLOBS}/sentinel-1-rtc/a.tif{query}").fingerprint == scene.fingerprint


def test_other_peoples_blobs_are_left_as_they_are(cloud, scene_file):
    for container in ("public", "private"):
        cloud.put(f"{container}/a.tif", scene_file.read_bytes())
    assert_reads(open_scene(f"{BLOBS}/public/a.tif"), scene_file)
    assert not any("/sas/" in url for url in cloud["requests"])
    with pytest.raises(PermissionError, match="expired"):
        open_scene(f"{BLOBS}/private/a.tif?sig=old")


def test_opera_is_found_through_cmr_and_read_through_earthdata_login(cloud, scene_file, tmp_path):
    name = "OPERA_L2_RTC-S1_T001-000001-IW1_20240513T051122Z_20240514T010101Z_S1A_30_v1.0"
    files = {"0": ".h5", "0_VV": "_VV.tif", "0_VH": "_VH.tif", "0_mask": "_mask.tif"}
    found = item(name, "2024-05-13T05:11:22.000Z", [0, 0, 1, 1])
    for key, end in files.items():
        cloud.put(f"RTC/{name}{end}", scene_file.read_bytes())
        for prefix, server in (("", "http://datapool.test/RTC"), ("s3_", "s3://asf-cumulus")):
            found["assets"][prefix + key] = {"href": f"{server}/{name}{end}", "roles": ["data"]}
    cloud.put("search", json.dumps({"features": [found], "links": []}).encode())

    (source,) = find_scenes(f"{cloud.url}/stac/search?ids={name}")
    assert source.files == tuple(f"http://datapool.test/RTC/{name}_{b}.tif" for b in ("VV", "VH"))
    with pytest.raises(PermissionError, match=r"Earthdata.*\.netrc"):
        open_scene(source)

    (tmp_path / ".netrc").write_text(f"machine urs.test login user password {SECRET}\n")
    scene = open_scene(source)
    assert scene.bands == ("VV", "VH")
    np.testing.assert_array_equal(scene.read(TOP)[:, :1], open_scene(scene_file).read(TOP))
    assert cloud["logins"] == 1


def test_a_search_outlasts_a_busy_server(cloud):
    found = item("a", "2024-05-13T05:11:22Z", [0, 0, 1, 1], vv="a.tif")
    cloud.put("search", json.dumps({"features": [found], "links": []}).encode())
    cloud.set(busy=2)
    assert len(find_scenes(f"{cloud.url}/stac/search?datetime=2024-05")) == 1
    assert cloud["busy"] == 0


def test_the_copernicus_data_space_gets_four_requests_at_once(cloud, scene_file):
    urls = [f"http://eodata.dataspace.copernicus.eu/eodata/{i}.tif" for i in range(8)]
    for i in range(8):
        cloud.put(f"eodata/{i}.tif", scene_file.read_bytes())
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda url: open_scene(url).read(TOP), urls))
    assert 2 <= cloud["most_open"] <= 4


@pytest.mark.parametrize("status", [401, 403, 404, 409, 410])
@pytest.mark.parametrize("name", ["a.tif", "a.zip", "a.artex", "a.gpkg", "a.json", "a.zarr", "a"])
def test_no_refusal_shows_a_token(cloud, caplog, status, name):
    with pytest.raises(EXPECTED) as refusal:
        ax.info(f"{cloud.url}/status/{status}/{name}?token={SECRET}")
    assert SECRET not in "".join(traceback.format_exception(refusal.value)) + caplog.text


def test_a_signature_that_expires_in_a_run_is_named_at_once(cloud, scene_file):
    cloud.put("private/a.tif", scene_file.read_bytes())
    scene = open_scene(f"{BLOBS}/private/a.tif?sig={SECRET}{cloud['tokens']}")
    close_idle(lambda name: True)
    cloud.set(tokens=cloud["tokens"] + 1)
    sas.TOKEN_CACHE.clear()
    with pytest.raises(PermissionError, match="expired") as refusal:
        scene.read(BOTTOM)
    assert SECRET not in "".join(traceback.format_exception(refusal.value))


def test_nothing_that_a_pipeline_leaves_holds_a_token(tmp_path, caplog):
    with serve(STORED, query=f"sig={SECRET}") as server:
        scene, labels = (f"{server.url}/{n}?sig={SECRET}" for n in ("scene.tif", "labels.geojson"))
        (tmp_path / "job.toml").write_text(
            f'scenes = "{scene}"\n[train]\nlabels = "{labels}"\n[polygons]\n'
            '[output]\nfolder = "out"\nstac = true\nreport = true\n'
        )
        ax.run(tmp_path / "job.toml")
    files = [file for file in (tmp_path / "out").rglob("*") if file.is_file()]
    assert len(files) > 5
    assert [file.name for file in files if SECRET.encode() in file.read_bytes()] == []
    assert SECRET not in "".join(r.getMessage() for r in caplog.records if "artex" in r.name)
