import gc
import logging
import os
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import dask
import distributed
import numpy as np
import psutil
import pytest
import xarray

from artex_scale import ArtexError
from artex_scale.compute.scheduler import open_scheduler
from artex_scale.jobs.job import lazy_map
from artex_scale.read import SceneOptions, open_scene
from artex_scale.storage.files import filesystem
from tests.support.cluster import ROOT, Cluster, wait_until
from tests.support.s3 import SECRET, s3, s3_port  # noqa: F401
from tests.support.tiles import Corners, everything_in, read, run, tiles_started, write_scene


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        with distributed.Client(cluster.address, set_as_default=False) as client:
            client.wait_for_workers(2)
        yield cluster


@pytest.fixture
def scene(tmp_path):
    path = tmp_path / "in" / "scene.tif"
    return path, Corners().untiled(write_scene(path))["classes"]


def test_a_cluster_writes_the_same_bytes_as_threads(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_scene("scene.tif", (600, 700))
    write_scene("mask.tif", (600, 700), seed=1)
    settings = {"function": Corners(("probabilities",)), "options": SceneOptions(mask="mask.tif=7")}
    run("scene.tif", "threads", **settings)
    run("scene.tif", "cluster", **settings, chunk=200, scheduler=cluster.address).require_complete()
    assert everything_in("cluster") == everything_in("threads")
    for name in everything_in("threads"):
        assert (tmp_path / "cluster" / name).read_bytes() == (
            tmp_path / "threads" / name
        ).read_bytes()


def test_the_model_reaches_each_worker_once_and_no_pixel_the_client(cluster, tmp_path, monkeypatch):
    @dataclass(frozen=True)
    class Counted(Corners):
        def __setstate__(self, state):
            self.__dict__.update(state)
            with (tmp_path / "arrivals").open("a") as file:
                print(os.getpid(), file=file)

    paths = [tmp_path / "in" / f"{number}.tif" for number in range(6)]
    for path in paths:
        write_scene(path)
    monkeypatch.delattr("artex_scale.read.formats.gdal.RasterFile.read")
    monkeypatch.delattr("artex_scale.write.blocks.join")
    run(paths, tmp_path / "out", Counted(), chunk=64, scheduler=cluster.address).require_complete()
    arrivals = (tmp_path / "arrivals").read_text().split()
    assert [arrivals.count(str(worker.pid)) for worker in cluster.workers] == [1, 1]
    with distributed.Client(cluster.address, set_as_default=False) as client:
        wait_until(
            lambda: not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
        )


def test_python_functions_use_the_callers_client(cluster, scene):
    with distributed.Client(cluster.address), open_scheduler() as scheduler:
        pids = set(scheduler.map("test", lambda _: os.getpid(), range(4)))
        lazy = lazy_map("test", open_scene(scene[0]), Corners(), 64).classes.compute()
    assert pids <= {worker.pid for worker in cluster.workers}
    np.testing.assert_array_equal(lazy, scene[1][0])


def test_a_slow_source_is_decoded_by_one_worker(cluster, tmp_path):
    slow, diary = [], tmp_path / "diary"
    for name in "ab":
        write_scene(tmp_path / f"{name}.tif")
        slow.append(replace(open_scene(tmp_path / f"{name}.tif"), reads_slowly=True))
    diary.mkdir()
    run(slow, tmp_path / "out", Corners(diary=diary), chunk=50, scheduler=cluster.address)
    tiles = Counter(path.name.partition("-")[0] for path in diary.iterdir())  # by process
    assert sorted(tiles.values()) in ([24], [12, 12])


def test_a_run_on_threads_listens_nowhere(scene, tmp_path):
    def listening():
        return {c.laddr for c in psutil.Process().net_connections() if c.status == "LISTEN"}

    before, during = listening(), set()
    run(scene[0], tmp_path / "map.tif", progress=lambda *_: during.update(listening()))
    assert during <= before


def test_a_killed_worker_or_scheduler_loses_only_the_tiles_in_flight(scene, tmp_path):
    path, expected = scene
    with ThreadPoolExecutor() as pool, Cluster(tmp_path / "cluster") as cluster:

        def start(out, diary):
            diary.mkdir()
            (diary / "hold").touch()
            function = Corners(diary=diary, allowed=5)
            future = pool.submit(run, path, out, function, chunk=50, scheduler=cluster.address)
            wait_until(lambda: tiles_started(diary) >= 7 or future.done())
            return future

        survivor = start(tmp_path / "first.tif", tmp_path / "first")
        cluster.workers[0].kill()
        cluster.add_worker()  # it joins late, so it must be sent the function too
        (tmp_path / "first" / "hold").unlink()
        survivor.result().require_complete()
        np.testing.assert_array_equal(read(tmp_path / "first.tif"), expected)
        assert tiles_started(tmp_path / "first") == 12 + 1

        with dask.config.set({"distributed.comm.timeouts.connect": "3s"}):
            doomed = start(tmp_path / "second.tif", tmp_path / "second")
            cluster.scheduler.kill()
            with pytest.raises(ArtexError, match="was lost: run the command again"):
                doomed.result()
    assert not (tmp_path / "second.tif").exists()
    run(path, tmp_path / "second.tif", Corners(diary=tmp_path), chunk=50).require_complete()
    assert tiles_started(tmp_path) <= 12 - 4
    np.testing.assert_array_equal(read(tmp_path / "second.tif"), expected)


def test_a_worker_of_another_version_is_refused_whenever_it_joins(scene, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    with ThreadPoolExecutor() as pool, Cluster(tmp_path / "cluster", workers=0) as cluster:
        waiting = pool.submit(run, scene[0], tmp_path / "map.tif", scheduler=cluster.address)
        wait_until(lambda: "Waiting for workers" in caplog.text)
        cluster.add_worker("--preload", "import artex_scale; artex_scale.__version__ = '0.0.1'")
        with pytest.raises(ArtexError, match=r"has artex-scale 0\.0\.1: install"):
            waiting.result()
        with pytest.raises(ArtexError, match=r"has artex-scale 0\.0\.1: install"):
            run(scene[0], tmp_path / "map.tif", scheduler=cluster.address)
    assert not (tmp_path / "map.tif").exists()


def test_workers_that_share_only_a_bucket_over_tls(s3, scene, tmp_path, caplog):  # noqa: F811
    (path, expected), keys = scene, tmp_path / "keys"
    subprocess.run([ROOT / "deploy/make-certificates.sh", keys], check=True, capture_output=True)
    files, bucket = filesystem(s3)
    names = [f"scene-{number}" for number in range(10)]  # enough for some to be one task each
    for name in names:
        files.put_file(str(path), f"{bucket}/in/{name}.tif")
    path.unlink()
    tls = {
        "ca-file": keys / "ca.crt",
        "client.cert": keys / "tls.crt",
        "client.key": keys / "tls.key",
    }
    sources = [f"{s3}/in/{name}.tif" for name in names]
    with Cluster(tmp_path / "cluster", tls=keys) as cluster:
        settings = {"chunk": 100, "scheduler": cluster.address}
        with pytest.raises(ArtexError, match="certificate"):
            run(sources, f"{s3}/maps", **settings)
        gc.collect()  # a client that never connected can stall the thread that collects it
        with dask.config.set({f"distributed.comm.tls.{k}": str(v) for k, v in tls.items()}):
            summary = run(sources, f"{s3}/maps", **settings).require_complete()
    made = [f"{bucket}/maps/{name}.{suffix}" for name in names for suffix in ("qml", "tif")]
    assert files.find(f"{bucket}/maps") == made
    for place in made[1::2]:
        files.get_file(place, str(path))
        np.testing.assert_array_equal(read(path), expected)
    assert SECRET not in cluster.logs() + caplog.text + str(summary.to_json())


def test_a_persisted_array_is_mapped_where_it_lies(cluster, scene, tmp_path):
    values, options = read(scene[0])[0], SceneOptions(units="amplitude")
    with distributed.Client(cluster.address):
        persisted = xarray.DataArray(values, dims=("y", "x")).chunk(70).persist()
        lazy = lazy_map("test", open_scene(persisted, options), Corners(), 64).classes.compute()
        run(persisted, tmp_path / "map.tif", options=options, chunk=64).require_complete()
    np.testing.assert_array_equal(lazy, scene[1][0])
    np.testing.assert_array_equal(read(tmp_path / "map.tif"), scene[1])


def test_a_warp_runs_on_the_workers_and_gives_the_same_bytes(cluster, scene, tmp_path, monkeypatch):
    run(scene[0], tmp_path / "threads.tif", crs="EPSG:3035")
    monkeypatch.delattr("artex_scale.maps.mosaic.warp")
    run(scene[0], tmp_path / "cluster.tif", crs="EPSG:3035", chunk=64, scheduler=cluster.address)
    assert (tmp_path / "cluster.tif").read_bytes() == (tmp_path / "threads.tif").read_bytes()


def test_a_worker_that_pauses_for_lack_of_memory_ends_the_run(scene, tmp_path, monkeypatch):
    monkeypatch.setattr("artex_scale.compute.cluster.STALLED_SECONDS", 1)
    with Cluster(tmp_path / "cluster", workers=0) as small:
        small.add_worker("--memory-limit=30MB")
        with pytest.raises(ArtexError, match="paused for lack of memory, at its limit of 30 MB"):
            run(scene[0], tmp_path / "map.tif", scheduler=small.address)


def test_a_scene_that_kills_its_workers_stops_no_other(scene, tmp_path, monkeypatch):
    class Fatal(Corners):
        def __call__(self, block, keep):
            return os._exit(1) if keep.shape == (30, 30) else super().__call__(block, keep)

    write_scene(tmp_path / "fatal.tif", (30, 30))
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")
    monkeypatch.setattr("artex_scale.compute.files.MOST_TASKS", 1)
    monkeypatch.setattr("artex_scale.compute.files._TASKS_A_THREAD", 0)
    with Cluster(tmp_path / "cluster") as own:
        scenes = [tmp_path / "fatal.tif", scene[0]]
        fatal, other = run(scenes, tmp_path / "maps", Fatal(), scheduler=own.address).scenes
    assert ("workers died" in fatal.error, other.status) == (True, "made")


def test_a_straggler_holds_up_no_later_batch(cluster, tmp_path):
    @dataclass(frozen=True)
    class Straggling(Corners):
        def __call__(self, block, keep):
            if keep.shape == (30, 30):
                wait_until(lambda: any((tmp_path / "maps").glob("7?.tif")))
            return super().__call__(block, keep)

    paths = [tmp_path / f"{number}.tif" for number in range(80)]
    for number, path in enumerate(paths):
        write_scene(path, (40, 40) if number else (30, 30))
    summary = run(paths, tmp_path / "maps", Straggling(), scheduler=cluster.address)
    assert [(s.name, s.status) for s in summary.scenes] == [(p.stem, "made") for p in paths]


def test_an_interrupted_archive_leaves_no_task_behind(cluster, tmp_path):
    def interrupt(task, done, total):
        if done:
            raise KeyboardInterrupt

    paths = [tmp_path / f"{number}.tif" for number in range(150)]
    write_scene(paths[0], (40, 40))
    for path in paths[1:]:
        path.hardlink_to(paths[0])
    with distributed.Client(cluster.address, set_as_default=False) as client:
        with pytest.raises(KeyboardInterrupt):
            run(paths, tmp_path / "maps", scheduler=client, progress=interrupt)
        wait_until(
            lambda: not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
        )
    assert len(list(tmp_path.glob("maps/*.tif"))) < len(paths)
