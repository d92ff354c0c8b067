import itertools
from dataclasses import replace
from types import SimpleNamespace

import dask
import numpy as np
import pytest
from dask.callbacks import Callback
from dask.utils import key_split
from PIL import Image

from artex_scale.compute.scheduler import open_scheduler
from artex_scale.compute.tiles import scan_of, tile_bytes, tile_side
from artex_scale.core.window import Window
from artex_scale.read import open_scene
from artex_scale.read.formats.gdal import RasterFile
from tests.support.scenes import scene_from_array
from tests.support.tiles import Corners, run, write_scene

FULL_SCENE = Window(0, 0, 16_705, 26_102)


def scene_of(area):
    return replace(scene_from_array(np.ones((2, 2))), area=area)


def machine(memory, threads=1):
    return SimpleNamespace(memory_per_thread=memory, threads=threads)


def test_results_come_in_order_and_items_are_drawn_only_as_needed():
    items = itertools.count()
    with open_scheduler(workers=3) as scheduler:
        squares = list(itertools.islice(scheduler.map("square", lambda n: n * n, items), 200))
    assert squares == [n * n for n in range(200)]
    assert next(items) < 300


def test_a_tasks_error_reaches_the_caller():
    with open_scheduler(workers=2) as scheduler, pytest.raises(ZeroDivisionError):
        list(scheduler.map("invert", lambda n: 1 / n, [2, 1, 0, 1]))


def test_dask_runs_every_task_under_a_name_that_says_what_it_does(tmp_path):
    write_scene(tmp_path / "scene.tif")
    names = []
    with Callback(pretask=lambda key, *_: names.append(key_split(key))):
        run(tmp_path / "scene.tif", tmp_path / "map.tif", chunk=100, crs="EPSG:3035", workers=1)
    assert names == ["open", *["classify"] * 4, "publish", "warp"]


def test_a_graph_stays_bounded_however_many_scenes_there_are(tmp_path, monkeypatch):
    monkeypatch.setattr("artex_scale.compute.files.MOST_TASKS", 64)
    paths = [tmp_path / f"{number}.tif" for number in range(70)]
    for path in paths:
        write_scene(path, (40, 40))
    sizes = []
    with Callback(start=lambda graph: sizes.append(len(graph))):
        run(paths, tmp_path / "maps", chunk=20, workers=1).require_complete()
    assert 6 * 70 < sum(sizes) < 7 * 70
    assert max(sizes) <= 64 + 5


def test_a_stream_is_decoded_once_from_the_top_down(tmp_path, monkeypatch):
    values = np.random.default_rng(0).integers(1, 255, (600, 600), np.uint8)
    Image.fromarray(values).save(tmp_path / "scene.png")
    monkeypatch.setattr("artex_scale.read.formats.scratch.STRIPE_BYTES", 60_000)
    monkeypatch.setattr("artex_scale.read.formats.gdal._SMALL", 0)
    tops, decode = [], RasterFile._decode

    def noting(self, indexes, window, out):
        tops.append(window.top)
        decode(self, indexes, window, out)

    monkeypatch.setattr(RasterFile, "_decode", noting)
    run(tmp_path / "scene.png", tmp_path / "map.tif", chunk=128, workers=2).require_complete()
    assert tops == list(range(0, 600, 100))


def test_a_scan_sees_every_pixel_once(tmp_path):
    values = write_scene(tmp_path / "scene.tif", (1030, 1100))
    with open_scheduler(workers=2) as scheduler:
        scan = scan_of(open_scene(tmp_path / "scene.tif"), scheduler)
        counts = list(scan(lambda block, keep: (block[0][keep.slices] > 500).sum(), halo=9))
    assert (len(counts), sum(counts)) == (4, (values > 500).sum())


@pytest.mark.parametrize("memory", [100 << 20, 400 << 20, 64 << 30])
def test_tiles_fit_the_memory_at_hand(memory):
    stage = Corners(halo=200)
    side = tile_side(stage, scene_of(FULL_SCENE), machine(memory))
    assert min(memory, 1 << 30) // 8 < tile_bytes(stage, side) <= min(memory // 2, 600 << 20)


def test_one_middling_scene_is_shared_among_the_threads():
    area = Window(0, 0, 3000, 3000)
    assert len(list(area.tiles(tile_side(Corners(), scene_of(area), machine(8 << 30, 8))))) >= 8


def test_the_callers_choice_of_scheduler_is_used(tmp_path):
    graphs = []

    def counting(graph, keys):
        graphs.append(len(graph))
        return dask.get(graph, keys)

    write_scene(tmp_path / "scene.tif")
    with dask.config.set(scheduler=counting):
        run(tmp_path / "scene.tif", tmp_path / "map.tif", chunk=100).require_complete()
    assert graphs == [2, 6]
