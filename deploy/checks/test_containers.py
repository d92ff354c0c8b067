"""The containers' commands and Dask settings, run as plain processes. No image is built."""

import json
import os
import subprocess
import time
from urllib.request import urlopen

import pytest

from deploy.checks.tools import (
    DEPLOY,
    assert_maps_are_those_of_threads,
    output_of,
    run,
    wait_until,
)


def environment_of_image(folder):
    """The image's Dask settings, with a new set of certificates in place of /tls."""
    output_of(DEPLOY / "make-certificates.sh", folder / "tls")
    settings = (DEPLOY / "dask.yaml").read_text().replace("/tls/", f"{folder}/tls/")
    (folder / "dask.yaml").write_text(settings)
    return os.environ | {"DASK_CONFIG": str(folder / "dask.yaml")}


def ask_scheduler(question):
    """Ask as the operator's autoscaler does."""
    try:
        with urlopen(f"http://127.0.0.1:8787/api/v1/{question}") as answer:
            return json.load(answer)
    except OSError:
        return {}


@pytest.fixture(scope="module")
def commands():
    compose = ["docker-compose", "-f", DEPLOY / "compose.yaml", "config", "--format=json"]
    project = json.loads(output_of(*compose, env=os.environ | {"DATA": "/job", "RUN_AS": "1:1"}))
    return {
        name: [word.replace("//scheduler", "//127.0.0.1") for word in service["command"]]
        for name, service in project["services"].items()
    }


@pytest.fixture(scope="module")
def cluster(start, commands, tmp_path_factory):
    environment = environment_of_image(tmp_path_factory.mktemp("image"))
    start(*commands["scheduler"], "--host=127.0.0.1", env=environment)
    start(*commands["worker"], "--host=127.0.0.1", "--nthreads=1", env=environment)
    wait_until(lambda: ask_scheduler("get_workers").get("num_workers"))
    return environment


def test_a_busy_cluster_asks_for_more_workers_and_makes_the_same_maps(cluster, commands, job):
    wanted = []
    with subprocess.Popen(commands["job"], cwd=job.parent, env=cluster) as running:
        while running.poll() is None:
            wanted.append(ask_scheduler("adaptive_target")["workers"])
            time.sleep(0.1)

    assert running.returncode == 0
    assert max(wanted) > 1
    assert_maps_are_those_of_threads(job.parent)


def test_a_client_with_another_clusters_certificate_is_refused(cluster, commands, job):
    stranger = environment_of_image(job.parent)
    stranger["DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT"] = "3s"
    result = run(*commands["job"], cwd=job.parent, env=stranger)

    assert result.returncode != 0
    assert "Traceback" not in result.stderr
    assert not list(job.parent.glob("maps/*.tif"))
