import json
import shutil
import subprocess
import sys

import pytest
from click.testing import CliRunner

from artex_scale.cli import artex
from artex_scale.simulate import simulate
from tests.support.s3 import free_port
from tests.support.tiles import everything_in
from tests.support.trained import trained  # noqa: F401


@pytest.fixture(autouse=True)
def here(trained, tmp_path, monkeypatch):  # noqa: F811
    shutil.copy(trained[0] / "default.artex", tmp_path / "model.artex")
    shutil.copy(trained[0] / "scene.tif", tmp_path)
    monkeypatch.chdir(tmp_path)


def classify(words):
    return CliRunner().invoke(artex, ["classify", *words.split()], catch_exceptions=False)


def test_results_go_to_standard_output_and_the_rest_to_standard_error():
    result = classify("model.artex scene.tif -o maps --novelty --report report.html --json")
    (scene,) = json.loads(result.stdout)["scenes"]
    assert (result.exit_code, scene["status"]) == (0, "made")
    assert 0.5 < scene["mean_confidence"] <= 1
    assert scene["unfamiliar_share"] < 0.25
    assert "read as power" in result.stderr
    assert everything_in("maps") == [
        "scene.confidence.tif",
        "scene.novelty.tif",
        "scene.qml",
        "scene.tif",
    ]
    assert "report.html" in everything_in(".")


def test_a_failed_scene_shows_in_the_table_and_the_status():
    result = classify("model.artex scene.tif gone.tif -o maps")
    assert result.exit_code == 1
    assert [line.split()[:2] for line in result.stdout.splitlines()[1:3]] == [
        ["scene", "made"],
        ["gone", "failed"],
    ]
    assert "1 of 2 scenes failed" in result.stderr


@pytest.mark.parametrize(
    ("words", "told"),
    [
        ("model.artex gone.tif -o map.tif", "gone.tif does not exist"),
        ("model.artex two.tif -o map.tif", "two.tif"),
        ("scene.tif model.artex -o map.tif", "scene.tif"),
        ("model.artex scene.tif -o scene.tif", "is also an input"),
        ("model.artex scene.tif -o model.artex", "is a file, not a folder"),
        ("model.artex scene.tif -o model.artex/map.tif", "no folder that you can write in"),
        ("model.artex scene.tif -o map.tif --report model.artex", "is also an input"),
        ("model.artex scene.tif -o map.tif --crs nonsense", "nonsense"),
        (
            "model.artex scene.tif -o map.tif --scheduler cluster.json",
            "cluster.json does not exist",
        ),
        ("model.artex http://me:hunter2@127.0.0.1:{port}/a.tif?key=hunter2 -o map.tif", "answer"),
    ],
)
def test_a_failure_is_one_sentence_and_spares_what_was_there(tmp_path, monkeypatch, words, told):
    monkeypatch.setattr("artex_scale.storage.retries.REMOTE_WAITS", ())
    simulate((64, 64), bands=2).write_scene("two.tif")
    classify("model.artex scene.tif -o map.tif")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = classify(words.format(port=free_port()))
    (error,) = [line for line in result.stderr.splitlines() if "read as" not in line]
    assert (result.exit_code, result.stdout) == (1, "")
    assert told in error
    assert "hunter2" not in error
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_raster_that_is_no_map_of_ours_is_not_replaced(tmp_path):
    before = shutil.copy(tmp_path / "scene.tif", tmp_path / "other.tif").read_bytes()
    result = classify("model.artex scene.tif -o other.tif")
    assert result.exit_code == 1
    assert "artex did not make" in result.stderr
    assert (tmp_path / "other.tif").read_bytes() == before


def imported_by(words):
    command = [sys.executable, "-X", "importtime", "-m", "artex_scale", *words.split()]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_help_imports_no_numerical_library():
    assert not imported_by("--help") & {"numpy", "numba", "rasterio", "dask", "rich"}


def test_a_plain_run_imports_only_what_it_needs():
    imported_by("classify model.artex scene.tif -o warm.tif")  # compiling needs SciPy
    heavy = "xarray pandas dask.array distributed zarr sklearn pyogrio shapely pyproj scipy.ndimage"
    imported = imported_by("classify model.artex scene.tif -o map.tif")
    assert "numba" in imported
    assert sorted(imported & {*heavy.split(), "matplotlib", "pydantic", "pystac", "botocore"}) == []
