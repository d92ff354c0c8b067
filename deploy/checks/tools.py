"""What the checks share."""

import subprocess
import time
from pathlib import Path

import numpy as np
import rasterio

import artex_scale

DEPLOY = Path(__file__).parents[1]


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def output_of(*command, **options):
    result = run(*command, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def wait_until(condition):
    for _ in range(600):
        if condition():
            return
        time.sleep(0.2)
    raise TimeoutError("a server did not come up; its log is in pytest's temporary folder")


def assert_maps_are_those_of_threads(folder):
    for name in ("scene-0.tif", "scene-1.tif"):
        expected = artex_scale.classify(folder / "maps/model.artex", folder / name)
        with rasterio.open(folder / "maps" / name) as made:
            np.testing.assert_array_equal(made.read(1), expected)
        assert (folder / "maps/polygons" / name).with_suffix(".gpkg").exists()
