"""Run by `python dev.py windows`: what differs on Windows, through the command itself."""

import json
import os
import shutil
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest
import rasterio
from numpy.testing import assert_array_equal

import artex_scale as ax
from artex_scale.simulate import simulate
from tests.support import sentinel1

ARTEX = [sys.executable, "-m", "artex_scale"]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}


def artex(*words, status=0):
    done = subprocess.run([*ARTEX, *map(str, words)], encoding="utf-8", **PIPES)
    assert done.returncode == status, done.stdout
    return done.stdout


def pixels(path):
    with rasterio.open(path) as raster:
        return raster.read()


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Its folder, with a space and another alphabet in its name, and what it printed."""
    assert os.name == "nt"
    folder = tmp_path_factory.mktemp("demo") / "мои карты"
    return folder, artex("demo", folder)


def test_a_command_that_the_demo_prints_runs_in_cmd(demo):
    folder, printed = demo
    (line,) = (line for line in printed.splitlines() if line.startswith("  artex evaluate"))
    assert f'"{folder / "map.tif"}"' in line
    line = line.replace("artex", subprocess.list2cmdline(ARTEX), 1)
    assert subprocess.run(line, shell=True, **PIPES).returncode == 0


def test_a_zip_reads_as_its_folder_does_and_leaves_nothing_behind(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    for layout in ("safe", "zip"):
        product = sentinel1.write_safe(
            tmp_path / layout, sentinel1.digital_numbers(), layout=layout
        )
        artex("ingest", product, "--dem", "none", "-o", tmp_path / f"{layout}.tif")
    assert_array_equal(pixels(tmp_path / "zip.tif"), pixels(tmp_path / "safe.tif"))
    assert not list(scratch.iterdir())


def test_a_killed_archive_is_resumed_from_a_pattern(demo, tmp_path):
    model, scene = demo[0] / "model.artex", demo[0] / "scene.tif"
    for day in range(1, 5):
        (folder := tmp_path / f"scenes/{day}").mkdir(parents=True)
        shutil.copy(scene, folder / f"s1_2024050{day}.tif")
        (folder / "notes.log").write_text("no scene")
    words = ["classify", model, tmp_path / "scenes/**", "-o", maps := tmp_path / "maps"]
    with subprocess.Popen([*ARTEX, *words, "--chunk", "128", "--workers", "1"], **PIPES) as run:
        while run.poll() is None and not list(maps.glob("s1_*.tif")):
            time.sleep(0.02)
        run.kill()
    before = {path: path.stat().st_mtime_ns for path in maps.glob("s1_*.tif")}
    assert 0 < len(before) < 4
    artex(*words)
    assert before == {path: path.stat().st_mtime_ns for path in before}
    for day in range(1, 5):
        assert_array_equal(pixels(maps / f"s1_2024050{day}.tif"), pixels(demo[0] / "map.tif"))


def test_a_map_that_another_program_shows_is_kept_and_one_that_we_read_is_not(demo, tmp_path):
    model, scene, path = demo[0] / "model.artex", tmp_path / "a.tif", tmp_path / "map.tif"
    artex("classify", model, shutil.copy(demo[0] / "scene.tif", scene), "-o", path)
    before = pixels(path)
    simulate(before.shape[1:], seed=5, bands=len(pixels(scene))).write_scene(scene)
    with rasterio.open(path):
        assert "open in a program such as QGIS" in artex(
            "classify", model, scene, "-o", path, status=1
        )
    assert_array_equal(pixels(path), before)
    ax.evaluate(path, demo[0] / "truth.tif")
    ax.classify(model, scene, path)
    assert (pixels(path) != before).any()


def test_the_page_saves_a_label_in_a_file_that_is_on_show_and_its_name_survives_a_pipe(
    demo, tmp_path
):
    labels = tmp_path / "labels.gpkg"
    words = ["label", demo[0] / "scene.tif", "--labels", labels, "--no-browser"]
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def draw(name, at):
        ring = [[at, 9], [at + 20, 9], [at + 20, 30], [at, 9]]
        body = {"scene": 0, "name": name, "geometry": {"type": "Polygon", "coordinates": [ring]}}
        browser.open(f"{url}features", json.dumps(body).encode()).close()

    with subprocess.Popen([*ARTEX, *words], text=True, **PIPES) as server:
        try:
            url = next(line for line in server.stdout if line.startswith("http")).strip()
            assert b"<html" in browser.open(url).read()
            assert "javascript" in browser.open(f"{url}static/page.js").headers["Content-Type"]
            draw("лес", 9)
            with Path(labels).open("rb"):
                draw("水", 99)
        finally:
            server.kill()
    assert {"лес", "水"} <= set(artex("info", labels).split())
