"""An S3 server on loopback, with dummy keys. Import the `s3` fixture to use it."""

import socket
import subprocess
import sys
import time
import uuid

import pytest

from artex_scale.storage.files import filesystem

SECRET = "dummy-secret-that-must-not-be-logged"


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_for_port(port, process, host="127.0.0.1"):
    while process.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex((host, port)) == 0:
                return
        time.sleep(0.05)
    raise RuntimeError(f"{process.args} ended before it listened")


@pytest.fixture(scope="session")
def s3_port():
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for_port(port, server)
            yield port
        finally:
            server.kill()


@pytest.fixture
def s3(s3_port, monkeypatch):
    """The URL of a new, empty bucket. The environment leads child processes there too."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{s3_port}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    for inherited in ("AWS_ENDPOINT_URL_S3", "AWS_S3_ENDPOINT", "AWS_SESSION_TOKEN", "AWS_PROFILE"):
        monkeypatch.delenv(inherited, raising=False)
    url = f"s3://test-{uuid.uuid4().hex[:12]}"
    files, bucket = filesystem(url)
    files.mkdir(bucket)
    return url
