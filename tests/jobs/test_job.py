import json
import logging
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import pytest
import rasterio
from affine import Affine
from pyproj import Geod

from artex_scale import ArtexError
from artex_scale.geo.coarsen import coarsen
from artex_scale.jobs.summary import IncompleteError
from artex_scale.read import SceneOptions
from artex_scale.read.formats.gdal import RasterFile
from artex_scale.write.target import read_record
from tests.support.tiles import (
    LEGEND,
    OUTPUTS,
    Corners,
    everything_in,
    read,
    run,
    tiles_started,
    write_scene,
)


@pytest.fixture
def scene(tmp_path):
    path = tmp_path / "in" / "scene.tif"
    return path, Corners().untiled(write_scene(path))["classes"]


@dataclass(frozen=True)
class Failing(Corners):
    """Fails once it has made `allowed` tiles."""

    made: list = field(default_factory=list)

    def __call__(self, block, keep):
        if len(self.made) == self.allowed:
            raise ArtexError("Enough.")
        self.made.append(keep)
        return super().__call__(block, keep)


def test_the_summary_gives_pixels_areas_and_confidence(scene, tmp_path):
    path, expected = scene
    summary = run(path, tmp_path / "map.tif", Corners(("confidence",)), chunk=64)
    (outcome,) = json.loads(json.dumps(summary.to_json()))["scenes"]
    counts = [int((expected == code).sum()) for code in LEGEND.codes]
    assert [c["pixels"] for c in outcome["classes"]] == counts
    assert [c["area_km2"] for c in outcome["classes"]] == pytest.approx(np.multiply(counts, 1e-4))
    confidence = read(outcome["files"]["confidence"])
    assert outcome["mean_confidence"] == pytest.approx(
        confidence[expected != 255].mean() / 250, 1e-5
    )
    assert f"lac gelé: {counts[0] * 1e-4:.3g} km²" in repr(summary)


def test_areas_on_a_lon_lat_grid_are_true_areas(tmp_path):
    place = {"crs": "EPSG:4326", "transform": Affine(0.01, 0, 10, 0, -0.01, 71)}
    values = write_scene(tmp_path / "scene.tif", (203, 100), place=place)
    (outcome,) = run(tmp_path / "scene.tif", tmp_path / "map.tif", chunk=70).scenes
    rows = [
        Geod(ellps="WGS84").polygon_area_perimeter([0, 0, 0.01, 0.01], [n, n - 0.01, n - 0.01, n])[
            0
        ]
        for n in 71 - 0.01 * np.arange(203)
    ]
    true = (values > 0).sum(axis=1) @ rows / 1e6
    assert sum(c["area_km2"] for c in outcome.classes) == pytest.approx(true, rel=1e-4)


def test_a_bbox_and_a_step_give_a_coarse_crop_in_the_right_place(scene, tmp_path):
    path, expected = scene
    options = SceneOptions(bbox=(500_230, 4_598_690, 501_900, 4_599_890, "EPSG:32633"))
    run(path, tmp_path / "map.tif", options=options, step=8, chunk=50).require_complete()
    with rasterio.open(tmp_path / "map.tif") as dataset:
        assert dataset.transform == Affine(80, 0, 500_230, 0, -80, 4_599_890)
        crop = coarsen(expected[:, 11:131, 23:190], OUTPUTS["classes"], 8)
        np.testing.assert_array_equal(dataset.read(), crop)


def test_a_warped_map_keeps_its_classes_and_is_not_made_twice(scene, tmp_path):
    settings = {"crs": "EPSG:3035", "resolution": 20}
    run(scene[0], tmp_path / "map.tif", **settings).require_complete()
    with rasterio.open(tmp_path / "map.tif") as dataset:
        assert (dataset.crs, dataset.res) == ("EPSG:3035", (20, 20))
        assert set(np.unique(dataset.read())) == {*LEGEND.codes, 255}
    assert run(scene[0], tmp_path / "map.tif", **settings).scenes[0].status == "skipped"


def test_a_rerun_reads_no_pixels_and_reports_the_same(scene, tmp_path, monkeypatch):
    (first,) = run(scene[0], tmp_path / "out").scenes
    monkeypatch.delattr(RasterFile, "read")
    (second,) = run(scene[0], tmp_path / "out").scenes
    assert (second.status, second.classes, second.files) == ("skipped", first.classes, first.files)


@pytest.mark.parametrize("change", ["scene", "model", "units", "removed", "cut short"])
def test_a_map_is_made_again_when_anything_changes(scene, tmp_path, change):
    path, out, function = scene[0], tmp_path / "map.tif", Corners(("confidence",))
    run(path, out, function)
    settings = {"model": {"identity": "new"}, "units": {"options": SceneOptions(units="power")}}
    if change == "scene":
        write_scene(path, seed=1)
    elif change == "removed":
        (tmp_path / "map.confidence.tif").unlink()
    elif change == "cut short":
        os.truncate(out, out.stat().st_size - 100)
    assert run(path, out, function, **settings.get(change, {})).scenes[0].status == "made"


def test_side_files_of_a_replaced_map_go_with_it(scene, tmp_path):
    out = tmp_path / "out" / "map.tif"
    run(scene[0], out, Corners(("confidence",)))
    assert run(scene[0], out).scenes[0].status == "skipped"
    assert "map.confidence.tif" in everything_in(out.parent)
    (out.parent / "map.tif.aux.xml").write_text("<PAMDataset/>")
    write_scene(out.parent / "map.novelty.tif")  # not one of ours
    run(scene[0], out, identity="new")
    assert everything_in(out.parent) == ["map.novelty.tif", "map.qml", "map.tif"]


def test_an_interrupted_scene_resumes_at_the_tile(scene, tmp_path):
    (path, expected), out = scene, tmp_path / "out" / "map.tif"
    assert run(path, out, Failing(allowed=5), chunk=50, workers=1).failed
    assert not out.exists()
    run(path, out, Corners(diary=tmp_path), chunk=50).require_complete()
    assert tiles_started(tmp_path) == 12 - 5
    np.testing.assert_array_equal(read(out), expected)
    assert everything_in(out.parent) == ["map.qml", "map.tif"]


def test_a_resumed_scene_keeps_its_tiles_on_other_workers(tmp_path):
    write_scene(tmp_path / "scene.tif", (1100, 3100))
    arguments = tmp_path / "scene.tif", tmp_path / "map.tif"
    run(*arguments, Failing(allowed=5), chunk=768, workers=1)
    run(*arguments, Corners(diary=tmp_path), workers=3).require_complete()
    assert tiles_started(tmp_path) == 10 - 5


def test_tiles_of_other_settings_are_never_mixed_in(scene, tmp_path):
    (path, expected), out = scene, tmp_path / "out" / "map.tif"
    run(path, out, Failing(halo=3, allowed=5), identity="old", chunk=50, workers=1)
    run(path, out, chunk=50).require_complete()
    np.testing.assert_array_equal(read(out), expected)
    assert everything_in(out.parent) == ["map.qml", "map.tif"]


@pytest.mark.parametrize("kept", [0, 0.05, 0.9])
def test_tiles_torn_by_a_power_cut_are_made_again(scene, tmp_path, kept):
    (path, expected), out = scene, tmp_path / "out" / "map.tif"
    run(path, out, Failing(allowed=5), chunk=50, workers=1)
    for tile in sorted(out.parent.rglob("*.tile"))[:3]:
        os.truncate(tile, int(tile.stat().st_size * kept))
    run(path, out, chunk=50).require_complete()
    np.testing.assert_array_equal(read(out), expected)


@pytest.mark.parametrize("reaches", [(20, 20), (20, 3)])
def test_two_runs_at_once_leave_the_whole_work_of_one(scene, tmp_path, reaches):
    functions = [Corners(("confidence",), halo) for halo in reaches]
    wholes = [function.untiled(read(scene[0])[0]) for function in functions]
    for attempt in range(4):
        out = tmp_path / str(attempt) / "map.tif"
        with ThreadPoolExecutor() as pool:
            runs = [
                pool.submit(run, scene[0], out, f, identity=str(f), chunk=64) for f in functions
            ]
        assert not any(future.result().failed for future in runs)
        classes, confidence = read(out), read(out.with_suffix(".confidence.tif"))
        assert any(
            (classes == whole["classes"]).all() and (confidence == whole["confidence"]).all()
            for whole in wholes
        )


def test_bad_scenes_do_not_stop_the_rest(tmp_path):
    paths = [tmp_path / f"{name}.tif" for name in ("cut", "good", "missing", "text", "last")]
    for path in paths[0], paths[1], paths[4]:
        write_scene(path, (600, 600))
    os.truncate(paths[0], 500_000)
    paths[3].write_text("not a raster")
    summary = run(paths, tmp_path / "out", chunk=300)
    assert [s.status for s in summary.scenes] == ["failed", "made", "failed", "failed", "made"]
    assert all(f"{scene.name}.tif" in scene.error for scene in summary.failed)
    assert {path.name for path in (tmp_path / "out").glob("*.tif")} == {"good.tif", "last.tif"}
    with pytest.raises(IncompleteError, match="3 of 5 scenes failed"):
        summary.require_complete()


def test_scenes_outside_the_bbox_are_passed_over_unless_all_are(scene, tmp_path):
    far = {"crs": "EPSG:32633", "transform": Affine(10, 0, 600_000, 0, -10, 4_600_000)}
    write_scene(tmp_path / "far.tif", place=far)
    options = SceneOptions(bbox=(500_200, 4_599_000, 501_000, 4_599_800, "EPSG:32633"))
    summary = run([scene[0], tmp_path / "far.tif"], tmp_path / "out", options=options)
    assert [s.status for s in summary.require_complete().scenes] == ["made", "outside"]
    with pytest.raises(ArtexError, match=r"far\.tif"):
        run(tmp_path / "far.tif", tmp_path / "out", options=options)


def test_progress_counts_pixels_up_to_the_whole_archive(tmp_path):
    paths = [tmp_path / f"{number}.tif" for number in range(7)]
    for number, path in enumerate(paths):
        write_scene(path, (100, 100 + number))
    seen = []
    run(paths, tmp_path / "out", chunk=64, progress=lambda task, *counts: seen.append(counts))
    assert [done for done, _ in seen] == sorted(done for done, _ in seen)
    assert seen[-1] == (72_100, 72_100)


def test_a_dry_run_writes_nothing(scene, tmp_path):
    (outcome,) = run(scene[0], tmp_path / "out", dry_run=True).scenes
    assert (outcome.status, outcome.pixels) == ("pending", 150 * 200)
    assert not (tmp_path / "out").exists()


def test_class_areas_do_not_depend_on_the_chunk(tmp_path):
    place = {"crs": "EPSG:3857", "transform": Affine(900, 300, 0, 300, -900, 9e6)}
    write_scene(tmp_path / "scene.tif", (300, 700), place=place)
    chunks = 61, 200, 1000
    for chunk in chunks:
        run(tmp_path / "scene.tif", tmp_path / f"{chunk}.tif", chunk=chunk).require_complete()
    assert len({repr(read_record(f"{tmp_path}/{chunk}.tif")["classes"]) for chunk in chunks}) == 1


def test_an_interrupted_warp_resumes_without_mapping_the_scene_again(scene, tmp_path, monkeypatch):
    def killed(*arguments):
        raise ArtexError("Enough.")

    settings = {"crs": "EPSG:3035", "chunk": 100}
    with monkeypatch.context() as patch:
        patch.setattr("artex_scale.maps.mosaic.warp", killed)
        assert run(scene[0], tmp_path / "map.tif", **settings).failed
    run(scene[0], tmp_path / "map.tif", Corners(diary=tmp_path), **settings).require_complete()
    assert tiles_started(tmp_path) == 0


@pytest.mark.filterwarnings("error")
def test_a_rerun_raises_no_warning(scene, tmp_path):
    for status in ("made", "skipped"):
        assert run(scene[0], tmp_path / "out").scenes[0].status == status


def test_how_scenes_were_read_is_told_once(tmp_path, caplog):
    paths = [tmp_path / f"{number}.tif" for number in range(4)]
    for path in paths:
        write_scene(path)
    with caplog.at_level(logging.INFO):
        run(paths, tmp_path / "out")
    assert caplog.text.count("read as") == 1
