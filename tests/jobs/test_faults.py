"""Killed commands, full disks and buckets that go away. `benchmarks/drills.py` does more."""

import resource
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
import s3fs
import xarray

from artex_scale.core.errors import LostWorkError
from artex_scale.storage import lease
from artex_scale.storage.files import filesystem, read_bytes, zarr_store
from artex_scale.storage.outputs import Storage
from artex_scale.storage.publish import Purpose, publishing
from tests.support.cluster import ROOT, wait_until
from tests.support.relay import relay
from tests.support.s3 import free_port, s3, s3_port  # noqa: F401
from tests.support.tiles import Corners, everything_in, read, run, tiles_started, write_scene

# ruff: noqa: F811


@pytest.fixture
def scene(tmp_path):
    path = tmp_path / "in" / "scene.tif"
    return path, Corners().untiled(write_scene(path))["classes"]


def command(scene, out, function="Corners()", **popen):
    script = f"""
from tests.support.tiles import *
summary = run({str(scene)!r}, {str(out)!r}, {function}, chunk=50, workers=2)
raise SystemExit(summary.scenes[0].error)
"""
    return subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, text=True, **popen)


def test_a_rerun_after_kill_9_repeats_only_the_tiles_in_flight(scene, tmp_path):
    (path, expected), out = scene, tmp_path / "out"
    (tmp_path / "hold").touch()
    with command(path, out, f"Corners(diary=Path({str(tmp_path)!r}), allowed=5)") as process:
        wait_until(
            lambda: tiles_started(tmp_path) >= 6 and len(list(out.rglob("[0-9]*.tile"))) >= 4
        )
        process.kill()
    (tmp_path / "hold").unlink()
    assert not (out / "scene.tif").exists()
    run(path, out, Corners(diary=tmp_path), chunk=50).require_complete()
    assert tiles_started(tmp_path) <= 12 + 2
    np.testing.assert_array_equal(read(out / "scene.tif"), expected)
    assert everything_in(out) == ["scene.qml", "scene.tif"]


def test_a_full_disk_spares_the_earlier_map_and_the_finished_tiles(scene, tmp_path):
    def room_for_tiles_only():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    (path, expected), out = scene, tmp_path / "out" / "map.tif"
    run(path, out, Corners(halo=3), identity="earlier")
    earlier = out.read_bytes()
    with command(path, out, preexec_fn=room_for_tiles_only, stderr=subprocess.PIPE) as process:
        assert f"{out}: File too large: make room" in process.stderr.read()
    assert out.read_bytes() == earlier
    run(path, out, Corners(diary=tmp_path), chunk=50).require_complete()
    assert tiles_started(tmp_path) == 0
    np.testing.assert_array_equal(read(out), expected)


def test_a_run_outlasts_a_bucket_that_goes_away(s3, s3_port, scene, tmp_path, monkeypatch):
    path, expected = scene
    files, bucket = filesystem(s3)
    files.put_file(str(path), f"{bucket}/scene.tif")
    (tmp_path / "hold").touch()
    port, function = free_port(), Corners(diary=tmp_path, allowed=3)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    with ThreadPoolExecutor() as pool:
        with relay(port, s3_port):
            running = pool.submit(run, f"{s3}/scene.tif", f"{s3}/map.tif", function, chunk=50)
            wait_until(lambda: tiles_started(tmp_path) > 3 or running.done())
        (tmp_path / "hold").unlink()
        time.sleep(6)  # longer than s3fs or GDAL would bear alone
        with relay(port, s3_port):
            running.result().require_complete()
    files.get_file(f"{bucket}/map.tif", str(path))
    np.testing.assert_array_equal(read(path), expected)


def test_a_zarr_store_in_a_bucket_is_written_skipped_and_replaced(s3, scene):
    (path, expected), out = scene, f"{s3}/map [1].zarr"
    assert run(path, out, Corners(("confidence",), 3), identity="old").scenes[0].status == "made"
    assert [run(path, out, chunk=100).scenes[0].status for _ in range(2)] == ["made", "skipped"]
    store = xarray.open_zarr(zarr_store(out), mask_and_scale=False)
    np.testing.assert_array_equal(store.classes, expected[0])
    files, bucket = filesystem(s3)
    assert not [key for key in files.find(bucket) if "confidence" in key or "/.map" in key]


def test_a_bucket_that_does_not_exist_is_named(s3, scene):
    with pytest.raises(FileNotFoundError, match=f"bucket does not exist.*{s3}-not"):
        run(scene[0], f"{s3}-not/map.tif")


@pytest.fixture(params=["disk", "bucket"])
def folder(request, tmp_path):
    return request.getfixturevalue("s3") if request.param == "bucket" else str(tmp_path)


def test_a_lease_is_kept_while_held_and_taken_from_the_dead(folder, monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0.02)
    storage, path, events = Storage(folder), f"{folder}/lock", []

    def take():
        with lease.lease(storage, path):
            events.append("taken")

    with ThreadPoolExecutor() as pool, lease.lease(storage, path):
        pool.submit(take)
        seen = set()
        wait_until(lambda: seen.add(read_bytes(path)) or len(seen) > 5)
        events.append("released")
    assert events == ["released", "taken"]
    monkeypatch.setattr(lease, "ABANDONED_SECONDS", 0.2)
    storage.create(path, b"of a killed run")
    take()
    assert storage.names(folder) == set()


def test_a_file_is_published_whole_or_not_at_all(folder):
    storage, path = Storage(folder), f"{folder}/report.html"
    with publishing(path, Purpose.marked("a page", b"first")) as local:
        local.write_bytes(b"first")
    with (  # noqa: PT012
        pytest.raises(KeyboardInterrupt),
        publishing(path, Purpose.marked("a page", b"first")) as local,
    ):
        local.write_bytes(b"half of the sec")
        raise KeyboardInterrupt
    assert (storage.names(folder), read_bytes(path)) == ({"report.html"}, b"first")


def test_a_paused_holder_neither_publishes_nor_removes_its_successors_lock(folder, monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 3600)  # as if it were stopped
    monkeypatch.setattr(lease, "ABANDONED_SECONDS", 0.1)
    storage, path = Storage(folder), f"{folder}/lock"
    with ExitStack() as paused:
        confirm_paused = paused.enter_context(lease.lease(storage, path))
        with lease.lease(storage, path) as confirm:
            with pytest.raises(LostWorkError):
                confirm_paused()
            paused.close()
            confirm()


def test_a_bucket_that_refuses_deletes_blocks_no_later_run(s3, scene, monkeypatch, caplog):
    call = s3fs.S3FileSystem._call_s3

    async def refuse(self, method, *arguments, **options):
        if "delete" in method:
            raise PermissionError("Access Denied")
        return await call(self, method, *arguments, **options)

    monkeypatch.setattr(lease, "ABANDONED_SECONDS", 3600)
    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", refuse)
    for identity in ("first", "second"):
        run(scene[0], f"{s3}/map.tif", identity=identity, chunk=100).require_complete()
    assert "may not be deleted" in caplog.text


def test_a_lost_bucket_costs_one_wait_and_stops_no_other_scene(s3, scene, tmp_path, monkeypatch):
    waits = []
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    monkeypatch.setattr("artex_scale.storage.retries.REMOTE_WAITS", (0.01,))
    monkeypatch.setattr(
        "artex_scale.storage.retries.time",
        SimpleNamespace(sleep=waits.append, monotonic=time.monotonic),
    )
    lost = [f"{s3}/{number}.tif" for number in range(100)]
    summary = run([*lost, scene[0]], tmp_path / "maps", workers=1)
    assert [each.status for each in summary.scenes] == ["failed"] * 100 + ["made"]
    assert summary.failed[-1].error.startswith(f"{s3} does not answer")
    assert 1 <= len(waits) <= 2
