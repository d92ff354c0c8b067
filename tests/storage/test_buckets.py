import base64
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import fsspec
import numpy as np
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

import artex_scale as ax
from artex_scale import ArtexError
from artex_scale.read import SceneOptions, open_scene
from artex_scale.read.find import find_scenes
from artex_scale.storage.buckets import CLOUDS
from artex_scale.storage.files import filesystem, identity, read_bytes
from artex_scale.storage.gdal_access import gdal_env
from artex_scale.storage.lease import exclusively
from artex_scale.storage.outputs import ConditionalWriteError, Storage
from artex_scale.storage.web import is_rationed
from tests.support import sentinel1
from tests.support.clouds import SECRET

STORED = Path(__file__).parents[1] / "stored/format-1"


@pytest.fixture(autouse=True)
def as_a_new_process():
    for scheme in ("s3", "gs", "az"):
        fsspec.get_filesystem_class(scheme).clear_instance_cache()


def assert_lists_and_reads(cloud, folder, scene_file):
    cloud.put(f"{folder.partition('://')[2]}/a b.tif", scene_file.read_bytes())
    expected = open_scene(scene_file)
    for spec in (folder, f"{folder}/*.tif"):
        (source,) = find_scenes(spec)
        window = expected.grid.window
        np.testing.assert_array_equal(open_scene(source).read(window), expected.read(window))


def aws_keys(kind, cloud, home, monkeypatch):
    """Give the keys and the endpoint in one of the ways that AWS documents."""
    keys = {"AccessKeyId": "right", "SecretAccessKey": SECRET, "Version": 1}
    (home / "keys.py").write_text(f"print({json.dumps(keys)!r})")
    (home / "keys").write_text(f"[work]\naws_access_key_id=right\naws_secret_access_key={SECRET}")
    (home / "config").write_text(
        f"[profile work]\nendpoint_url={cloud.url}/s3\n"
        + f"credential_process={sys.executable} -I {home}/keys.py" * (kind == "process")
    )
    monkeypatch.setenv("AWS_PROFILE", "work")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(home / "config"))
    if kind == "file":
        monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(home / "keys"))
    elif kind == "variables":
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "right")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)


@pytest.mark.parametrize("kind", ["file", "process"])
def test_whatever_keys_list_s3_also_read_it(cloud, scene_file, tmp_path, monkeypatch, kind):
    aws_keys(kind, cloud, tmp_path, monkeypatch)
    assert_lists_and_reads(cloud, "s3://own/in", scene_file)


def test_without_keys_a_public_bucket_is_read_and_a_private_one_says_why_not(
    cloud, scene_file, monkeypatch
):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"{cloud.url}/s3")
    assert_lists_and_reads(cloud, "s3://public/in", scene_file)
    with pytest.raises(PermissionError, match="credentials"):
        find_scenes("s3://own/in")


def test_a_public_source_does_not_unsign_the_users_own_bucket(
    cloud, scene_file, tmp_path, monkeypatch
):
    aws_keys("variables", cloud, tmp_path, monkeypatch)
    monkeypatch.setenv("AWS_NO_SIGN_REQUEST", "YES")
    assert_lists_and_reads(cloud, "s3://public/in", scene_file)
    files, path = filesystem("s3://own/out/map.tif")
    files.pipe_file(path, b"map")
    assert "own/out/map.tif" in cloud["files"]
    assert_lists_and_reads(cloud, "s3://own/in", scene_file)


@pytest.fixture
def google_account(cloud, tmp_path, monkeypatch):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "client_email": "a@b.test", "project_id": "test"}
    account |= {"private_key": key.decode(), "token_uri": f"{cloud.url}/google/token"}
    (tmp_path / "google.json").write_text(json.dumps(account))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "google.json"))


@pytest.fixture
def azure_account(cloud, monkeypatch):
    key = base64.b64encode(SECRET.encode()).decode()
    monkeypatch.setenv(
        "AZURE_STORAGE_CONNECTION_STRING",
        f"DefaultEndpointsProtocol=http;AccountName=azure;AccountKey={key};"
        f"BlobEndpoint={cloud.url}/azure",
    )


@pytest.mark.parametrize(("scheme", "account"), [("gs", "google"), ("az", "azure")])
def test_google_and_azure_are_listed_and_read(cloud, scene_file, request, scheme, account):
    request.getfixturevalue(f"{account}_account")
    assert_lists_and_reads(cloud, f"{scheme}://own/in", scene_file)
    before = identity(f"{scheme}://own/in/a b.tif")
    cloud.put("own/in/a b.tif", scene_file.read_bytes()[::-1])
    assert identity(f"{scheme}://own/in/a b.tif") != before
    with pytest.raises(FileNotFoundError):
        identity(f"{scheme}://own/in/none.tif")


@pytest.mark.parametrize("scheme", ["s3", "gs", "az"])
def test_parts_of_a_file_are_read_from_any_bucket(
    cloud, google_account, azure_account, tmp_path, monkeypatch, scheme
):
    aws_keys("variables", cloud, tmp_path, monkeypatch)
    product = sentinel1.write_safe(tmp_path, sentinel1.digital_numbers(), layout="zip")
    cloud.put("own/product.zip", content := product.read_bytes())
    url = f"{scheme}://own/product.zip"
    assert read_bytes(url, 100) == content[:100]
    here, there = (open_scene(each, SceneOptions(dem="none")) for each in (product, url))
    np.testing.assert_array_equal(there.read(here.area), here.read(here.area))


def test_without_an_account_only_public_buckets_open(cloud, scene_file):
    assert_lists_and_reads(cloud, "gs://public/in", scene_file)
    with pytest.raises(ArtexError, match="AZURE_STORAGE_ACCOUNT_NAME"):
        find_scenes("az://own/in")


@pytest.mark.parametrize(("scheme", "account"), [("gs", "google"), ("az", "azure")])
@pytest.mark.parametrize("name", ["map.tif", "map.zarr"])
def test_maps_go_to_google_and_azure_and_are_not_made_twice(
    cloud, scene_file, request, scheme, account, name
):
    request.getfixturevalue(f"{account}_account")
    model, output = STORED / "default.artex", f"{scheme}://own/{scheme}/{name}"
    runs = (ax.classify(model, STORED / "scene.tif", output, chunk=64) for _ in "12")
    statuses = [summary.scenes[0].status for summary in runs]
    assert statuses == ["made", "skipped"]
    assert ax.evaluate(output, ax.classify(model, STORED / "scene.tif")).error == 0
    assert not [file for file in cloud["files"] if file.startswith(f"own/{scheme}/.")]


def test_a_google_token_goes_to_no_other_server(cloud, google_account):
    urls = ["gs://own/a.vrt", f"{cloud.url}/status/404/a.tif"]
    with pytest.raises(ArtexError, match="Google token"), gdal_env(urls[0], urls):
        pass


def test_a_lease_needs_no_conditional_write(cloud, tmp_path, monkeypatch):
    aws_keys("variables", cloud, tmp_path, monkeypatch)
    path = "s3://plain/lock"
    with pytest.raises(ConditionalWriteError):
        Storage(path).create(path, b"")
    assert exclusively(path, lambda: "plain/lock" in cloud["files"])
    assert "plain/lock" not in cloud["files"]


def test_the_region_variable_counts_for_both_libraries(cloud, tmp_path, monkeypatch):
    aws_keys("variables", cloud, tmp_path, monkeypatch)
    monkeypatch.setenv("AWS_REGION", "af-south-1")
    files, _ = filesystem("s3://own/a.tif")
    assert files.s3.meta.region_name == "af-south-1"
    assert CLOUDS["s3"].gdal_settings(files, "s3://own/a.tif")["AWS_REGION"] == "af-south-1"


@pytest.mark.parametrize("status", [200, 403])
def test_gdal_is_sent_to_the_region_of_a_bucket_at_amazon(cloud, monkeypatch, status):
    """Amazon's answer is put in the place of the request, which is never sent."""
    for name in "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3":
        monkeypatch.delenv(name, raising=False)
    files, _ = filesystem(url := "s3://deafrica/a.tif")
    answer = {
        "Error": {"Code": str(status), "Message": ""},
        "ResponseMetadata": {"HTTPHeaders": {"x-amz-bucket-region": "af-south-1"}},
    }
    reply = SimpleNamespace(status_code=status), answer
    files.s3.meta.events.register_first("before-call.s3", lambda **_: reply)
    settings = CLOUDS["s3"].gdal_settings(files, url)
    assert settings["AWS_S3_ENDPOINT"] == "s3.af-south-1.amazonaws.com"


def test_the_data_space_is_known_in_a_profile_too(cloud, tmp_path, monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL", raising=False)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(config := tmp_path / "config"))
    config.write_text("[default]\nendpoint_url=https://eodata.dataspace.copernicus.eu")
    assert is_rationed(["s3://eodata/a.tif"])


def test_a_refusal_names_requester_pays_and_azures_long_form_its_short_one(cloud, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"{cloud.url}/s3")
    with pytest.raises(PermissionError, match="AWS_REQUEST_PAYER=requester"):
        read_bytes("s3://own/a.tif")
    with pytest.raises(ArtexError, match=r"ACCOUNT_NAME=me and give az://box/in/a\.tif"):
        read_bytes("abfss://box@me.dfs.core.windows.net/in/a.tif")
