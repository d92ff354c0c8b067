"""A model of each preset, trained once on a small simulated scene."""

import pytest

from artex_scale import train
from artex_scale.simulate import simulate


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A folder with scene.tif, default.artex and paper.artex, and the simulation behind them."""
    folder, simulation = tmp_path_factory.mktemp("trained"), simulate((256, 256), seed=1)
    scene = simulation.write_scene(folder / "scene.tif")
    labels = simulation.write_polygons(folder / "labels.geojson", per_class=3, side=8)
    for preset in ("default", "paper"):
        train(scene, labels, folder / f"{preset}.artex", preset=preset, field="class")
    return folder, simulation
