"""Dask arrays that users bring, and scenes with a time axis."""

import pickle
import threading
from dataclasses import replace
from datetime import UTC, datetime

import dask
import dask.array
import numpy as np
import pytest
import xarray
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import artex_scale as artex
from artex_scale import ArtexError
from artex_scale.cli import artex as cli
from artex_scale.compute.arrays import side_in_chunks
from artex_scale.compute.graph import Graph
from artex_scale.compute.scheduler import open_scheduler
from artex_scale.compute.tiles import Mapped, add_tiles
from artex_scale.core.window import ALIGNMENT, Window
from artex_scale.geo.coarsen import coarsen
from artex_scale.jobs.job import lazy_map
from artex_scale.model.mapper import Mapper
from artex_scale.read import SceneOptions, open_scene
from artex_scale.scene import Acquisition
from artex_scale.scene.fill import MARGIN
from artex_scale.simulate import simulate
from tests.compute.test_lazy import tilings
from tests.support.maps import utm
from tests.support.scenes import scene_from_array
from tests.support.tiles import OUTPUTS, Corners, everything_in, read, run
from tests.support.trained import trained  # noqa: F401

AMPLITUDE = SceneOptions(units="amplitude")


def values_of(shape, seed=0):
    return np.random.default_rng(seed).integers(1, 1000, shape).astype(np.float32)


def chunked(values, chunks=37):
    return xarray.DataArray(dask.array.from_array(values, chunks), dims=("y", "x"))


@given(tilings(), st.sampled_from([0, 20, 47]), st.sampled_from([1, 3]))
def test_a_dask_array_gives_the_untiled_result(tiling, halo, step):
    (shape, area, chunk), stage = tiling, Corners((), halo)
    values = values_of(shape)
    scene = replace(open_scene(chunked(values, 90), AMPLITUDE), area=area)
    expected = coarsen(stage.untiled(values)["classes"][:, *area.slices], OUTPUTS["classes"], step)
    lazy = lazy_map("test", scene, stage, chunk, step=step).classes
    np.testing.assert_array_equal(lazy.compute(scheduler="synchronous"), expected[0], strict=True)


def test_a_dask_array_joins_the_graph_and_each_chunk_is_computed_once():
    values, calls = values_of((300, 300)), []

    def count(block):
        calls.append(block.shape)
        return block

    source = chunked(values, 100)
    source = source.copy(data=source.data.map_blocks(count, meta=values[:0, :0]))
    lazy = lazy_map("test", open_scene(source, AMPLITUDE), Corners(), 128).classes
    assert set(source.data.dask) <= set(lazy.data.dask)
    assert any("overlap" in name for name in lazy.data.dask.layers)
    calls.clear()
    classes, total = dask.compute(lazy.data, source.data.sum(), optimize_graph=False)
    assert len(calls) == 9
    assert total == pytest.approx(values.sum())
    np.testing.assert_array_equal(classes, Corners().untiled(values)["classes"][0])


@pytest.mark.parametrize("wrap", [chunked, lambda values: chunked(values).compute()])
def test_no_task_carries_a_copy_of_the_scene(wrap):
    values, graph = values_of((1000, 1000)), Graph()
    scene = open_scene(wrap(values), AMPLITUDE)
    tasks = add_tiles(graph, "test", print, Mapped(scene, Corners()), list(scene.area.tiles(256)))
    graph.wanted = [task.key for task, _ in tasks]
    sizes = [len(pickle.dumps(task)) for task in graph.needed().values()]
    assert len(tasks) == 16
    assert sum(sizes) < 1.5 * values.nbytes


def test_windows_of_a_dask_array_and_of_its_mask_are_read_in_the_graph():
    values, hidden = values_of((200, 200)), values_of((200, 200), seed=1) > 900
    options = SceneOptions(units="amplitude", mask=chunked(hidden.astype("u1"), 64))
    scene, windows = (
        open_scene(chunked(values), options),
        [Window(3, 5, 60, 70), Window(150, 0, 200, 9)],
    )
    with open_scheduler(2) as scheduler:
        items = ((scene, window, window) for window in windows)
        blocks = list(scheduler.map_windows("test", lambda s, w: s.read_date(w)[0], items))
    for window, block in zip(windows, blocks, strict=True):
        np.testing.assert_array_equal(block, np.where(hidden, np.nan, values)[window.slices])


def test_a_dask_array_is_written_like_a_file(tmp_path):
    values = values_of((300, 280))
    run(chunked(values), tmp_path / "map.tif", options=AMPLITUDE, chunk=100).require_complete()
    np.testing.assert_array_equal(read(tmp_path / "map.tif"), Corners().untiled(values)["classes"])


@pytest.fixture
def cube():
    """Three dates, of which the second lacks a corner, with their right maps."""
    values = values_of((3, 600, 90))
    values[1, :20, :20] = 0
    scenes = [scene_from_array(each, georef=utm(), name="cube") for each in values]
    times = [datetime(2024, 5, day, 5, 11, tzinfo=UTC) for day in (1, 13, 25)]
    dates = tuple(Acquisition(s.channels, time) for s, time in zip(scenes, times, strict=True))
    expected = np.array([Corners().untiled(each)["classes"][0] for each in values])
    return replace(scenes[0], dates=dates, is_cube=True), expected


def test_a_cube_gives_a_lazy_map_for_each_date(cube):
    scene, expected = cube
    assert scene.read(Window(0, 0, 30, 40)).shape == (3, 1, 30, 40)
    classes = lazy_map("test", scene, Corners(), 256).classes
    assert classes.dims == ("time", "y", "x")
    assert classes.time.dt.day.values.tolist() == [1, 13, 25]
    np.testing.assert_array_equal(classes, expected)


@pytest.mark.parametrize("grid", [{}, {"crs": "EPSG:32633"}])
def test_a_cube_is_written_with_its_time_axis(cube, tmp_path, grid):
    (scene, expected), stage = cube, Corners(("probabilities",))
    runs = [run(scene, tmp_path / "map.zarr", stage, chunk=200, **grid) for _ in range(2)]
    assert [[(s.status, s.date[-2:]) for s in each.scenes] for each in runs] == [
        [(status, day) for day in ("01", "13", "25")] for status in ("made", "skipped")
    ]
    store = xarray.open_zarr(tmp_path / "map.zarr", mask_and_scale=False)
    assert str(store.time.values[1]).startswith("2024-05-13T05:11")
    assert store.probabilities.dims == ("time", "band", "y", "x")
    np.testing.assert_array_equal(store.classes, expected)
    assert [path.name for path in tmp_path.iterdir()] == ["map.zarr"]


def test_a_cube_gives_a_file_for_each_date_and_never_only_the_first(cube, tmp_path):
    scene, expected = cube
    run(scene, tmp_path / "maps").require_complete()
    names = [name for name in everything_in(tmp_path / "maps") if name.endswith(".tif")]
    assert names == [f"cube_2024-05-{day}.tif" for day in ("01", "13", "25")]
    np.testing.assert_array_equal([read(tmp_path / "maps" / name)[0] for name in names], expected)
    assert {each.status for each in run(scene, tmp_path / "maps").scenes} == {"skipped"}
    with pytest.raises(ArtexError, match="has 3: name a folder"):
        run(scene, tmp_path / "map.tif").require_complete()


def test_tiles_hold_whole_chunks_so_that_few_are_kept_at_once():
    scene = open_scene(chunked(values_of((750, 750)), (64, 96)), AMPLITUDE)
    assert side_in_chunks(scene, 256) == 192


def test_chosen_bands_are_cut_from_uneven_chunks():
    values = values_of((3, 90, 80))
    array = dask.array.from_array(values, ((1, 2), (7, 60, 23), (50, 1, 29)))
    scene = open_scene(xarray.DataArray(array, dims=("band", "y", "x")), AMPLITUDE)
    scene, window = scene.with_channels(scene.channels[::-2]), Window(5, 40, 70, 60)
    with open_scheduler(2) as scheduler:
        (block,) = scheduler.map_windows("test", type(scene).read_date, [(scene, window, window)])
    np.testing.assert_array_equal(block, values[::-2, *window.slices])


@given(tilings(), st.sampled_from([0, 20, 47]))
def test_a_store_gives_the_untiled_result(tmp_path_factory, tiling, halo):
    (shape, area, chunk), stage = tiling, Corners((), halo)
    values, store = values_of(shape), tmp_path_factory.mktemp("store") / "a.zarr"
    chunked(values, 50).to_dataset(name="VV").to_zarr(store, zarr_format=2)
    scene = replace(open_scene(store, AMPLITUDE), area=area)
    expected = stage.untiled(values)["classes"][0][area.slices]
    np.testing.assert_array_equal(lazy_map("test", scene, stage, chunk).classes, expected)


def test_the_command_runs_the_model_on_a_store_inside_map_overlap(trained, tmp_path, monkeypatch):  # noqa: F811
    folder, depths, inside, calls = trained[0], [], threading.local(), []
    map_overlap, mapper = dask.array.map_overlap, Mapper.__call__

    def watched(function, *arrays, depth, **options):
        def marked(*blocks, block_id=None):
            inside.shape = blocks[0].shape
            try:
                return function(*blocks, block_id=block_id)
            finally:
                del inside.shape

        depths.append(depth[0])
        return map_overlap(marked, *arrays, depth=depth, **options)

    def noted(self, block, keep):
        calls.append((self.halo, getattr(inside, "shape", None)))
        return mapper(self, block, keep)

    scene = simulate((1000, 900), seed=2).write_scene(tmp_path / "scene.tif")
    artex.ingest(scene, tmp_path / "scene.zarr")
    artex.classify(folder / "default.artex", scene, tmp_path / "tiff.tif", confidence=True)
    monkeypatch.setattr(dask.array, "map_overlap", watched)
    monkeypatch.setattr(Mapper, "__call__", noted)
    words = folder / "default.artex", tmp_path / "scene.zarr", "-o", tmp_path / "zarr.tif"
    done = CliRunner().invoke(cli, ["classify", *map(str, words), "--confidence", "--chunk=512"])
    assert done.exit_code == 0, done.output
    (depth,), (halo,) = depths, {halo for halo, _ in calls}
    assert halo <= depth[1] == depth[2] < halo + ALIGNMENT + MARGIN
    assert len(calls) == 4
    assert all(shape and max(shape) < 1000 for _, shape in calls)
    for name in ("{}.tif", "{}.confidence.tif"):
        maps = (read(tmp_path / name.format(kind)) for kind in ("zarr", "tiff"))
        np.testing.assert_array_equal(*maps)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_damaged_store_stops_no_other_scene(tmp_path, workers):
    values, stores = values_of((1000, 1000)), [tmp_path / f"{name}.zarr" for name in "abc"]
    for store in stores:
        chunked(values, 100).to_dataset(name="VV").to_zarr(store, zarr_format=2)
    (stores[1] / "VV" / "3.7").write_bytes(b"cut")
    summary = run(stores, tmp_path / "maps", options=AMPLITUDE, chunk=256, workers=workers)
    assert [scene.status for scene in summary.scenes] == ["made", "failed", "made"]
    assert "b.zarr is cut short or damaged" in summary.scenes[1].error
