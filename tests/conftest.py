import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from hypothesis import settings

from artex_scale.cli import console
from tests.support.http import serve

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, help="folder of public data; see docs/evidence/data.md")
    parser.addoption("--steps", type=int, default=8, help="of each service in test_service.py")


@pytest.fixture(scope="session", autouse=True)
def no_metadata_services():
    """Keep every look-up of cloud credentials on this machine, where a server refuses it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        os.environ.update(
            AWS_EC2_METADATA_DISABLED="true",
            CPL_AWS_EC2_API_ROOT_URL=f"http://{host}",
            CPL_MACHINE_IS_GCE="NO",
            CPL_GCE_CREDENTIALS_URL=f"http://{host}",
            NO_GCE_CHECK="true",
            GCE_METADATA_HOST=host,
            CPL_AZURE_VM_API_ROOT_URL=f"http://{host}",
            AZURE_POD_IDENTITY_AUTHORITY_HOST=f"http://{host}",
        )
        yield
        server.shutdown()


@pytest.fixture(scope="session", autouse=True)
def no_public_dem(tmp_path_factory):
    """Send `--dem copernicus` to a server on this machine, by which everywhere is at sea level."""
    folder = tmp_path_factory.mktemp("dem")
    with serve(folder) as server:
        os.environ.update(ARTEX_COPERNICUS_URL=server.url, ARTEX_DEM_CACHE=str(folder / "cache"))
        yield


@pytest.fixture(scope="session")
def data(request):
    folder = request.config.getoption("--data")
    if folder is None or not folder.is_dir():
        pytest.skip("needs the public data: pass --data=FOLDER")
    return folder.resolve()


@pytest.fixture(autouse=True)
def no_notice_of_compiling(request, monkeypatch):
    """Whether a test meets it depends on the tests before it."""

    def is_other(record):
        return "compil" in request.node.name or not record.getMessage().startswith("Compiling")

    monkeypatch.setattr(console.log, "filters", [is_other])
