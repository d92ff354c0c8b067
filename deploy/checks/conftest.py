import subprocess
from contextlib import ExitStack

import psutil
import pytest

from artex_scale.simulate import simulate


def pytest_collection_modifyitems():
    if [name for name, state in psutil.net_if_stats().items() if state.isup] != ["lo"]:
        pytest.exit("Run deploy/check, which keeps these servers off the network.", returncode=2)


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """Start a server that lasts until the module's checks are done."""
    logs = tmp_path_factory.mktemp("logs")
    with ExitStack() as servers:

        def start(*command, **options):
            log = servers.enter_context((logs / f"{command[0]}.log").open("a"))
            server = subprocess.Popen(command, stdout=log, stderr=log, **options)
            servers.enter_context(server)
            servers.callback(server.terminate)

        yield start


@pytest.fixture
def job(tmp_path):
    """A pipeline file with two small scenes and their labels."""
    for seed in range(2):
        simulation = simulate((700, 900), seed=seed)
        simulation.write_scene(tmp_path / f"scene-{seed}.tif")
    simulation.write_polygons(tmp_path / "labels.geojson")
    (tmp_path / "pipeline.toml").write_text("""
        scenes = "scene-*.tif"
        train = { scenes = "scene-1.tif", labels = "labels.geojson" }
        output = { folder = "maps" }
        polygons = { classes = "road" }
        cluster = { chunk = 256 }
    """)
    return tmp_path / "pipeline.toml"
