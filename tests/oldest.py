"""Run by `python dev.py oldest`, under the oldest release that each dependency's bound allows."""

import subprocess
import sys

import numpy as np
import rasterio.shutil
import xarray
from distributed import LocalCluster

import artex_scale as ax


def test_the_demo_gives_the_same_map_and_sound_scores_by_every_route(tmp_path):
    subprocess.run([sys.executable, "-m", "artex_scale", "demo", tmp_path], check=True)
    scores = ax.evaluate(tmp_path / "map.tif", tmp_path / "truth.tif").to_json()
    assert scores["error"] < 0.05
    assert scores["calibration_error"] < 0.1

    model, scene, store = (tmp_path / name for name in ("model.artex", "scene.tif", "map.zarr"))
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=2, **loopback) as cluster:
        ax.classify(model, scene, store, scheduler=cluster)
    stored = xarray.open_zarr(store, mask_and_scale=False).classes
    np.testing.assert_array_equal(stored, ax.classify(model, scene))

    ax.ingest(scene, copy := tmp_path / "scene.zarr")
    np.testing.assert_array_equal(stored, ax.classify(model, copy))
    rasterio.shutil.copy(scene, tmp_path / "scene.nc", driver="netCDF", FORMAT="NC4")
    np.testing.assert_array_equal(stored, ax.classify(model, tmp_path / "scene.nc"))
