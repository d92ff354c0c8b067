import os

import pytest

from artex_scale.simulate import simulate
from tests.support.clouds import Cloud


@pytest.fixture(scope="session")
def running_cloud():
    cloud = Cloud()
    yield cloud
    cloud.close()


@pytest.fixture
def cloud(running_cloud, monkeypatch, tmp_path):
    """The imitated providers, for a user who has no credentials yet."""
    for name in list(os.environ):
        is_setting = name.startswith(("AWS_", "AZURE_", "GOOGLE_", "PC_SDK_", "NETRC"))
        stays_on_loopback = name in (
            "AWS_EC2_METADATA_DISABLED",
            "AZURE_POD_IDENTITY_AUTHORITY_HOST",
        )
        if (is_setting and not stays_on_loopback) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("http_proxy", running_cloud.url)
    monkeypatch.setenv("https_proxy", running_cloud.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("PC_SDK_SAS_URL", f"{running_cloud.url}/sas")
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"{running_cloud.url}/google")
    running_cloud.set(requests=[], busy=0, logins=0)
    return running_cloud


@pytest.fixture(scope="session")
def scene_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("scene") / "scene.tif"
    simulate((96, 128), seed=0).write_scene(path)
    return path
