"""What an output keeps through the years: pruned downloads, new options, upgrades and races."""

import json
import os
import shutil
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest
import rasterio
import shapely
import xarray
from affine import Affine
from click.testing import CliRunner

import artex_scale as artex
from artex_scale import ArtexError
from artex_scale.cli import artex as cli
from artex_scale.jobs.summary import Outcome, Summary
from artex_scale.read.formats.gdal import RasterFile
from artex_scale.simulate import Flood
from artex_scale.storage.outputs import Storage
from artex_scale.write.ledger import Ledger, mark_withdrawn
from artex_scale.write.target import read_record
from tests.jobs.test_service import FIRST_DAY, FLOOD, LAND, ROWS, STRIP, Pass, models, read  # noqa: F401
from tests.support.labels import write_shapes
from tests.support.maps import utm
from tests.support.s3 import s3, s3_port  # noqa: F401
from tests.support.seasons import Crops, every

# ruff: noqa: F811

STORED = Path(__file__).parents[1] / "stored"
JOB = """
scenes = "in"
model = "model.artex"
[read]
baseline = "in"
[output]
folder = "out"
stac = true
[mosaic]
by = "day"
[polygons]
of = "mosaic"
[summarise]
class = "3"
confirm = 2
[zonal]
zones = "zones.geojson"
"""


def arrive(folder, number, flooded=(), frame=0):
    (folder / "in").mkdir(parents=True, exist_ok=True)
    seen = Pass(FIRST_DAY + timedelta(6 * number), frame, frozenset(flooded))
    return seen.write(folder / "in" / f"{seen.name()}.tif")


def prune(folder, kept):
    for old in sorted((folder / "in").iterdir())[:-kept]:
        old.unlink()


def visible(folder, pattern="*"):
    files = (f for f in folder.rglob(pattern) if f.is_file() and "/." not in f.as_posix())
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def by_day(model, folder, out="out", **options):
    options |= {"baseline": folder / "in"} if model.expects.has_baseline else {}
    return artex.classify(model, folder / "in", folder / out, by="day", workers=1, **options)


def test_a_pruned_archive_ends_as_one_that_was_mapped_at_once(models, tmp_path):
    """A flood lasts for twelve of the passes, and a day's run opens few maps however old it is."""
    daily, at_once, opened = tmp_path / "daily", tmp_path / "at once", []
    for folder in (daily, at_once):
        folder.mkdir()
        (folder / "job.toml").write_text(JOB)
        models[True][0].save(folder / "model.artex")
        write_shapes(folder / "zones.geojson", [shapely.box(0, 0, 40, ROWS)], "EPSG:4326", utm())
    for number in range(23):
        for folder in (daily, at_once):
            arrive(folder, number, [0] * (5 <= number < 17) + [2] * (number % 5 == 4))
        with pytest.MonkeyPatch.context() as patch:
            files, real = set(), RasterFile.opened
            patch.setattr(RasterFile, "opened", lambda f, *a: files.add(f.path) or real(f, *a))  # noqa: B023
            artex.run(daily / "job.toml", workers=1)
        opened.append(len(files))
        prune(daily, 3)
    artex.run(at_once / "job.toml")

    for pattern in ("2024*.tif", "summary.tif", "zonal.csv"):
        assert visible(daily / "out", pattern) == visible(at_once / "out", pattern) != {}
    assert visible(daily / "out").keys() == visible(at_once / "out").keys()
    with rasterio.open(daily / "out/summary/summary.tif") as summary:
        lasting, _, passing = summary.read(5)[ROWS // 2, STRIP // 2 :: STRIP][:3]
    assert (lasting, passing) == (12 * 6, 0)
    assert opened[-1] < opened[18]
    assert len(list(daily.glob("out/.usual/*/*.tif"))) == 3
    assert repr(artex.run(daily / "job.toml")).count("\n") == 0


@pytest.mark.parametrize("out", ["out", "out.zarr"])
def test_an_empty_folder_of_downloads_is_nothing_to_do(models, tmp_path, out):
    def both():
        days = by_day(models[True][0], tmp_path, out, report=tmp_path / "report.html")
        return days, artex.run(tmp_path / "piped.toml")

    models[True][0].save(tmp_path / "model.artex")
    (tmp_path / "piped.toml").write_text(JOB.partition("[zonal]")[0].replace('"out"', '"piped"'))
    (tmp_path / "in").mkdir()
    with pytest.raises(ArtexError, match="There is no scene in"):
        both()
    downloads = [arrive(tmp_path, number) for number in range(3)]
    both()
    for path in downloads:
        path.unlink()
    assert all(repr(summary).startswith("Nothing to do.") for summary in both())
    arrive(tmp_path, 3, flooded=[0])
    for summary in both():
        assert summary.to_json()["new"]["periods"] == [str(FIRST_DAY + timedelta(18))]


def test_a_day_costs_no_look_at_the_scenes_that_are_finished(models, tmp_path, monkeypatch):
    for number in range(8):
        arrive(tmp_path, number)
    by_day(models[True][0], tmp_path)
    new, files, real = arrive(tmp_path, 8, [1]), set(), RasterFile.opened
    monkeypatch.setattr(RasterFile, "opened", lambda f, *a: files.add(f.path) or real(f, *a))
    summary = by_day(models[True][0], tmp_path).to_json()
    assert summary["new"] == {"scenes": [new.stem], "periods": ["2024-02-20"]}
    first = min(new.parent.iterdir())  # which has no map to show for itself
    assert {file for file in files if "/in/" in file} == {str(first), str(new)}


def test_a_scene_is_decoded_once_for_its_state_and_its_map(models, tmp_path, monkeypatch):
    def reads(out):
        files, decode = [], RasterFile._decode
        with monkeypatch.context() as patch:
            patch.setattr(RasterFile, "_decode", lambda *a: files.append(a[0].source) or decode(*a))
            by_day(models[True][0], tmp_path, out)
        return files.count(str(last))

    *_, last = (arrive(tmp_path, number, [0] * (number == 3)) for number in range(4))
    once = reads("kept")
    monkeypatch.setattr("artex_scale.jobs.states._MOST_SPILLED", -1)
    assert reads("no room") == once + 1
    assert visible(tmp_path / "no room") == visible(tmp_path / "kept")


def test_a_history_that_comes_after_the_flood_counts(models, tmp_path):
    for number in (4, 5):
        arrive(tmp_path, number, [0])
    by_day(models[True][0], tmp_path)
    for number in (0, 1, 2, 3):
        arrive(tmp_path, number)
    arrive(tmp_path, 6, [0])
    last = by_day(models[True][0], tmp_path).periods[-1]
    assert read(last.files["classes"])[ROWS // 2, STRIP // 2] == FLOOD


@pytest.mark.parametrize("state", ["kept", "deleted"])
def test_a_new_model_never_erases_a_flood_whose_history_is_gone(models, tmp_path, state):
    for number in range(9):
        arrive(tmp_path, number, [0] * (number > 3))
    by_day(models[True][0], tmp_path)
    prune(tmp_path, 4)
    if state == "deleted":
        shutil.rmtree(tmp_path / "out/.usual")
    summary = by_day(models[True][1], tmp_path)
    assert len(summary.to_json()["new"]["periods"]) == (2 if state == "kept" else 0)
    assert "Kept 2024-01-09" in repr(summary)
    floods = [read(day)[ROWS // 2, STRIP // 2] for day in sorted(tmp_path.glob("out/*.tif"))]
    assert floods == [LAND] * 3 + [FLOOD] * 5


def test_other_options_drop_no_date_of_a_store(models, tmp_path):
    for number in range(3):
        arrive(tmp_path, number, [number])
    by_day(models[False][0], tmp_path, "days.zarr")
    before = xarray.open_zarr(tmp_path / "days.zarr", mask_and_scale=False).classes.load()
    prune(tmp_path, 1)
    box = 500_000, 4_999_700, 500_300, 5_000_000, "EPSG:32633"
    by_day(models[False][1], tmp_path, "days.zarr", bbox=box, probabilities=True)
    after = xarray.open_zarr(tmp_path / "days.zarr", mask_and_scale=False)
    np.testing.assert_array_equal(after.classes[:2], before[:2])
    assert (after.probabilities[2] != 255).any()

    files = visible(tmp_path)
    with pytest.raises(ArtexError, match="other classes"):
        by_day(models[False][0], tmp_path, "days.zarr", unknown=True)
    assert visible(tmp_path) == files


def test_a_file_that_is_reused_for_each_download_loses_no_day(models, tmp_path):
    for number in range(3):
        path = arrive(tmp_path, number).replace(tmp_path / "in/latest.tif")
        with rasterio.open(path, "r+") as scene:
            scene.update_tags(ACQUISITION_DATE=f"2024-05-0{number + 1}")
        by_day(models[False][0], tmp_path)
    assert len(by_day(models[False][0], tmp_path, resolution=20).to_json()["new"]["periods"]) == 3


def test_moving_or_touching_the_downloads_remakes_nothing(models, tmp_path):
    for number in range(3):
        os.utime(arrive(tmp_path / "a", number), (0, 0))
    by_day(models[True][0], tmp_path / "a")
    shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=shutil.copy)
    assert repr(by_day(models[True][0], tmp_path / "b")).startswith("Nothing to do.")


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_pass_across_180_degrees_is_one_day_whichever_frame_comes_first(models, tmp_path, order):
    for frame in order:
        with rasterio.open(arrive(tmp_path, 0, frame=frame), "r+") as scene:
            scene.crs, left = "EPSG:32760", 818_900 + 700 * frame
            scene.transform = Affine(10, 0, left, 0, -10, 8_140_000)
        summary = by_day(models[False][0], tmp_path)
    assert len({each.date for each in summary.scenes}) == 2
    assert len(list(tmp_path.glob("out/*.tif"))) == 1
    assert artex.summarise(tmp_path / "out/.scenes", 1).observations.max() == 1


def test_months_beside_days_are_not_counted_as_days(models, tmp_path):
    for number in range(3):
        arrive(tmp_path, number)
    for by in ("day", "month", "all"):
        artex.classify(models[False][0], tmp_path / "in", tmp_path / "out", by=by)
    for maps in (tmp_path / "out", sorted(tmp_path.glob("out/*.tif"))):
        assert artex.summarise(maps, 1).observations.max() == 3


def test_a_withdrawn_scene_leaves_everything_and_stays_out(models, tmp_path, monkeypatch):
    *_, last = [arrive(tmp_path, number) for number in range(3)]
    models[True][0].save(tmp_path / "model.artex")
    job = JOB.partition("[zonal]")[0]
    for text in (job, job.replace("stac", f'withdraw = "{last.stem}"\nstac'), job):
        (tmp_path / "job.toml").write_text(text)
        artex.run(tmp_path / "job.toml")
    assert not [name for name in visible(tmp_path / "out") if "0115" in name or "01-15" in name]
    assert "01-15" not in (tmp_path / "out/stac/catalog.json").read_text()
    with pytest.raises(ArtexError, match="no scene typo to withdraw"):
        by_day(models[True][0], tmp_path, withdraw="typo")


def floods(folder):
    """The share of each map in a folder that is flood."""
    return {p.stem: round((read(p) == FLOOD).mean(), 1) for p in folder.glob("*[0-9].tif")}


def news(summary):
    return summary.to_json()["new"]["periods"]


@pytest.mark.parametrize("change", ["model", "report"])
def test_a_lasting_flood_is_not_mapped_again_against_itself(models, tmp_path, change):
    for number in range(18):  # from its thirteenth pass it is usual
        arrive(tmp_path, number, [0] * (number > 1))
    by_day(models[True][0], tmp_path)
    before = floods(tmp_path / "out")
    prune(tmp_path, 15)
    options = {"novelty": True, "report": tmp_path / "report.html"} if change == "report" else {}
    summary = by_day(models[True][change == "model"], tmp_path, **options)
    assert floods(tmp_path / "out") == before
    assert (sum(each.kept is not None for each in summary.scenes), len(news(summary))) == (13, 2)


def moves_its_project(model, folder):
    (folder / "in").rename(folder / "dry")
    arrive(folder, 4, [0])
    artex.classify(model, folder / "in", folder / "out", by="day", baseline=folder / "dry")
    shutil.rmtree(folder / "dry")
    (folder / "dry").mkdir()
    moved = folder.rename(folder.with_name("moved"))
    arrive(moved, 5, [0])
    artex.classify(model, moved / "in", moved / "out", by="day", baseline=moved / "dry")
    moved.rename(folder)


def gains_an_undated_file(model, folder):
    arrive(folder, 4, [0])
    by_day(model, folder)
    prune(folder, 1)
    arrive(folder, 0, frame=9).rename(folder / "in/undated.tif")
    arrive(folder, 5, [0])
    options = {"baseline": folder / "in", "by": "day"}
    artex.classify(model, folder / "in/s_*", folder / "out", **options)


def withdraws_its_last_three(model, folder):
    arrive(folder, 4, [0])
    last = [path.stem for path in sorted((folder / "in").iterdir())[-3:]]
    by_day(model, folder)
    prune(folder, 1)
    by_day(model, folder, withdraw=last)
    arrive(folder, 5, [0])
    by_day(model, folder)


def takes_up_periods(model, folder):
    arrive(folder, 4, [0])
    artex.classify(model, folder / "in", folder / "out", baseline=folder / "in")
    arrive(folder, 5, [0])
    prune(folder, 1)
    by_day(model, folder)


@pytest.mark.parametrize(
    "service",
    [moves_its_project, gains_an_undated_file, withdraws_its_last_three, takes_up_periods],
)
def test_the_usual_state_outlives_a_service_that(models, tmp_path, service):
    for number in range(4):
        arrive(tmp_path / "project", number)
    service(models[True][0], tmp_path / "project")
    assert floods(tmp_path / "project/out")[str(FIRST_DAY + timedelta(30))] == 0.2


def test_a_day_follows_a_map_that_is_made_again_with_more_history(models, tmp_path):
    flooded = [arrive(tmp_path, number, [0]) for number in (4, 5)]
    by_day(models[True][0], tmp_path)
    for number in range(4):
        arrive(tmp_path, number)
    by_day(models[True][0], tmp_path)
    (tmp_path / "out/.scenes" / flooded[1].name).unlink()
    (day,) = news(by_day(models[True][0], tmp_path))
    assert floods(tmp_path / "out")[day] == 0.2


def test_a_project_that_has_moved_still_knows_its_scenes_and_its_box(models, tmp_path):
    def run(folder):
        return by_day(models[False][0], folder, bbox=folder / "box.geojson")

    arrive(tmp_path / "a", 0, [0, 1])
    write_shapes(tmp_path / "a/box.geojson", [shapely.box(0, 0, 40, ROWS)], "EPSG:4326", utm())
    run(tmp_path / "a")
    moved = (tmp_path / "a").rename(tmp_path / "b")
    assert not news(run(moved))
    arrive(moved, 0)
    (day,) = news(run(moved))
    assert np.mean(read(moved / f"out/{day}.tif") == LAND) > 0.9


def test_another_mask_of_the_same_name_has_the_scenes_mapped_again(models, tmp_path):
    with rasterio.open(arrive(tmp_path, 0)) as scene:
        profile = scene.profile | {"dtype": "uint8"}
    mapped = []
    for folder, rows in [("a", ROWS // 4), ("b", ROWS // 2)]:
        (tmp_path / folder).mkdir()
        with rasterio.open(tmp_path / folder / "mask.tif", "w", **profile) as mask:
            mask.write((np.indices(mask.shape)[0] < rows).astype("u1"), 1)
        (day,) = by_day(models[False][0], tmp_path, mask=tmp_path / folder / "mask.tif").periods
        mapped.append((read(day.files["classes"])[:, 0] == LAND).sum())
    assert abs(mapped[0] - mapped[1]) == ROWS // 4


@pytest.mark.parametrize("is_local", [True, False])
def test_a_deleted_maps_side_output_is_not_taken_for_the_next_ones(models, s3, tmp_path, is_local):
    def made(model, **options):
        summary = artex.classify(model, tmp_path / "in", out, by="day", **options)
        return summary.scenes[0].status == "made"

    name, out = arrive(tmp_path, 0).name, f"{tmp_path if is_local else s3}/out"
    made(models[False][0], novelty=True)
    Storage(out).remove(f"{out}/.scenes/{name}")
    assert made(models[False][1])
    assert made(models[False][1], novelty=True)


def test_what_cannot_be_joined_is_refused_before_a_scene_is_mapped(models, tmp_path):
    arrive(tmp_path, 0)
    (tmp_path / "mine.tif").write_text("precious")
    with pytest.raises(ArtexError, match="not a map's CRS"):
        by_day(models[False][0], tmp_path, crs="EPSG:0")
    with pytest.raises(ArtexError, match="did not make"):
        by_day(models[False][0], tmp_path, "mine.tif")
    with pytest.raises(ArtexError, match="withdraw needs files"):
        artex.classify(models[False][0], tmp_path / "in", withdraw="any")
    assert {path.name for path in tmp_path.iterdir()} == {"in", "mine.tif"}


def test_the_drafts_of_a_killed_run_go_and_those_of_a_live_one_stay(models, tmp_path):
    arrive(tmp_path, 0)
    by_day(models[False][0], tmp_path)
    old, new = (tmp_path / f"out/.ledger.{digit * 32}.draft" for digit in "01")
    for draft in (old, new):
        draft.touch()
    os.utime(old, (0, 0))
    by_day(models[False][0], tmp_path)
    assert (old.exists(), new.exists()) == (False, True)


def test_a_catalogues_id_stays_withdrawn_though_it_is_no_name_for_a_file(tmp_path):
    mark_withdrawn(str(tmp_path), "2024/a%20b:1", ())
    assert Ledger(str(tmp_path)).withdrawn == {"2024/a%20b:1"}


def test_a_date_of_a_cube_comes_back_when_its_withdrawal_is_undone(models, tmp_path):
    dates = [xarray.open_dataarray(arrive(tmp_path, n)).squeeze("band", drop=True) for n in (0, 1)]
    cube = xarray.concat(dates, "time").rename("VV")
    cube["time"] = np.array(["2024-05-01", "2024-05-02"], "M8[ns]")
    cube.to_netcdf(tmp_path / "cube.nc")
    given = models[False][0], tmp_path / "cube.nc", tmp_path / "out"
    artex.classify(*given, by="day")
    artex.classify(*given, by="day", withdraw="cube_2024-05-02")
    next(tmp_path.glob("out/.scenes/.*.withdrawn")).unlink()
    assert news(artex.classify(*given, by="day")) == ["2024-05-02"]


def test_periods_take_the_pixel_of_the_present_options(models, tmp_path):
    arrive(tmp_path, 0)
    for step in (4, 1):
        (day,) = news(by_day(models[False][0], tmp_path, step=step))
        assert len(read(tmp_path / f"out/{day}.tif")) == ROWS // step


def test_a_withdrawal_is_of_one_scene_under_all_its_names(models, tmp_path):
    def download(number):
        path = arrive(tmp_path, number).replace(tmp_path / "in/latest.tif")
        with rasterio.open(path, "r+") as file:
            file.update_tags(ACQUISITION_DATE=f"2024-05-0{number}")
        return by_day(model, tmp_path)

    model, days = models[False][0], lambda: sorted(floods(tmp_path / "out"))
    for number in (1, 2, 3):
        download(number)
    with pytest.raises(ArtexError, match="Several scenes were called latest"):
        by_day(model, tmp_path, withdraw="latest")
    assert by_day(model, tmp_path, withdraw="latest_2024-05-01", dry_run=True).pending
    assert len(days()) == 3
    assert "withdrawn" in repr(by_day(model, tmp_path, withdraw="latest_2024-05-01"))

    copy = shutil.copy(tmp_path / "in/latest.tif", tmp_path / "in/copy.tif")
    by_day(model, tmp_path)
    by_day(model, tmp_path, withdraw="copy", report=tmp_path / "report.html")
    copy.rename(tmp_path / "in/renamed.tif")
    download(4)
    assert days() == ["2024-05-02", "2024-05-04"]


def test_a_withdrawal_reaches_one_file_and_all_that_a_pipeline_made(models, tmp_path):
    first, second = (arrive(tmp_path, 0, frame=frame) for frame in (0, 1))
    models[False][0].save(tmp_path / "model.artex")
    job = 'scenes = "in"\nmodel = "model.artex"\n[mosaic]\n[polygons]\n[output]\nfolder = "out"\n'
    for withdrawn, rows in [([], 2 * ROWS), ([first.stem], ROWS), ([second.stem], 0)]:
        (tmp_path / "job.toml").write_text(f"{job}withdraw = {withdrawn}")
        artex.run(tmp_path / "job.toml")
        second.unlink(missing_ok=True)
        if rows:
            assert (read(tmp_path / "out/mosaic/mosaic.tif")[:, 0] == LAND).sum() == rows
    assert [path.name for path in (tmp_path / "out").glob("**/[!.]*.*")] == ["summary.json"]


def test_a_pipelines_changes_follow_its_withdrawals_and_fail_alone(models, tmp_path):
    first, second, _ = (arrive(tmp_path, number) for number in range(3))
    models[False][0].save(tmp_path / "model.artex")
    job = 'scenes = "in"\nmodel = "model.artex"\n[output]\nfolder = "out"\n'
    for withdrawn in ([], [second.stem]):
        (tmp_path / "job.toml").write_text(f"{job}withdraw = {withdrawn}\n[changes]\n")
        artex.run(tmp_path / "job.toml")
    assert len(read_record(str(tmp_path / "out/changes/changes.tif"))["made_of"]) == 2

    first.unlink()
    new = arrive(tmp_path, 3)
    (tmp_path / "job.toml").write_text(f"{job}[changes]\nconfirm = 5\n")
    with pytest.raises(ArtexError, match="no longer given"):
        artex.run(tmp_path / "job.toml")
    assert json.loads((tmp_path / "out/summary.json").read_text())["new"]["scenes"] == [new.stem]


def test_maps_without_confidence_are_joined_when_a_mosaic_is_added(models, tmp_path):
    models[False][0].save(tmp_path / "model.artex")
    job = 'scenes = "in"\nmodel = "model.artex"\n[output]\nfolder = "out"\n'
    for frame, table in enumerate(["", "[mosaic]\nby = 'month'"]):
        path = arrive(tmp_path, frame, frame=frame)
        (tmp_path / "job.toml").write_text(job + table)
        artex.run(tmp_path / "job.toml")
        path.unlink()
    assert (read(tmp_path / "out/mosaic/2024-01.tif")[:, 0] == LAND).sum() == 2 * ROWS


def test_a_store_never_drops_dates_that_cannot_be_made_again(models, tmp_path):
    model, paths = models[False][0], [arrive(tmp_path, number) for number in range(3)]
    cube = xarray.concat(
        [xarray.open_dataarray(p).squeeze("band", drop=True) for p in paths], "time"
    )
    cube["time"] = np.array(["2024-05-01", "2024-05-02", "2024-05-03"], "M8[ns]")
    artex.classify(model, cube[:2], tmp_path / "cube.zarr")
    with pytest.raises(ArtexError, match=r"holds 1 date\(s\) that its scene no longer has"):
        artex.classify(model, cube[1:], tmp_path / "cube.zarr")

    by_day(model, tmp_path, "days.zarr")
    prune(tmp_path, 1)
    shutil.rmtree(tmp_path / ".days.zarr.scenes")
    with pytest.raises(ArtexError, match="holds other periods"):
        artex.classify(model, tmp_path / "in", tmp_path / "days.zarr", by="month")


def test_a_series_keeps_its_name_as_it_grows_and_its_map_as_it_shrinks(tmp_path):
    model, crops = STORED / "format-2/series/model.artex", Crops((5, 5), side=8)
    first, *_ = crops.write_dates(tmp_path / "2024", every(30, date(2024, 4, 5), 6))
    run = lambda **more: artex.classify(model, tmp_path / "2024", tmp_path / "maps", **more)  # noqa: E731
    run()
    crops.on(date(2024, 6, 20)).write_scene(tmp_path / "2024/a_20240620.tif")
    assert [(each.name, each.status) for each in run().scenes] == [("2024", "made")]
    first.unlink()
    assert first.stem in run().scenes[0].kept
    assert run(withdraw=first.stem).scenes[0].status == "made"
    assert run().scenes[0].status == "skipped"


def test_a_pipelines_model_outlives_its_training_scene(tmp_path):
    trained_on = arrive(tmp_path, 0)
    boxes = [shapely.box(x, y, x + 10, y + 10) for x in (10, 102) for y in (4, 30)]
    names = {"class": ["land", "land", "lake", "lake"]}
    write_shapes(tmp_path / "labels.geojson", boxes, "EPSG:4326", utm(), **names)
    job = tmp_path / "job.toml"
    job.write_text('scenes = "in"\n[train]\nlabels = "labels.geojson"\n[output]\nfolder = "out"')
    artex.run(job)
    arrive(tmp_path, 1)
    trained_on.unlink()
    assert [each.status for each in artex.run(job).products] == ["skipped"]

    write_shapes(
        tmp_path / "labels.geojson", boxes[1:], "EPSG:4326", utm(), **{"class": names["class"][1:]}
    )
    last = arrive(tmp_path, 2)
    with pytest.raises(ArtexError, match=f"needs in/{trained_on.stem}, which is gone"):
        artex.run(job)
    assert (tmp_path / "out" / last.name).exists()


def test_a_store_and_its_usual_state_in_a_bucket(models, s3, tmp_path):
    for number in range(5):
        arrive(tmp_path, number, [0] * (number > 2))
        options = {"by": "day", "baseline": tmp_path / "in"}
        artex.classify(models[True][0], tmp_path / "in", f"{s3}/days.zarr", **options)
        prune(tmp_path, 1)
    flooded = artex.summarise(f"{s3}/days.zarr", FLOOD).isel(y=ROWS // 2, x=STRIP // 2)
    assert (flooded.observations, flooded.frequency) == (4, 0.5)


@pytest.mark.parametrize("out", ["days", "days.zarr", "job"])
@pytest.mark.parametrize("pruned", [0, 4])
def test_an_output_of_release_0_2_carries_on(tmp_path, monkeypatch, out, pruned):
    shutil.copytree(STORED / "format-2/flood", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for scene in sorted(Path("scenes").iterdir())[:pruned]:
        scene.unlink()
    pattern = "classes/[0-9]*" if out == "days.zarr" else "2024*.tif"
    before = visible(tmp_path / out, pattern)
    words = f"classify model.artex scenes --baseline scenes --by day -o {out}"
    words = "run job.toml" if out == "job" else words + " --confidence" * (out == "days")
    results = [CliRunner().invoke(cli, [*words.split(), "--json"]) for _ in range(2)]
    assert [result.exit_code for result in results] == [0, 0], results[0].output
    first, second = (json.loads(result.stdout)["new"] for result in results)
    assert first["periods"] == ([] if out == "job" else ["2024-05-25"])
    assert not any(second.values())
    assert before.items() <= visible(tmp_path / out, pattern).items() != {}


def test_a_map_of_release_0_2_stands_only_for_its_own_model(tmp_path):
    shutil.copytree(STORED / "format-2/terrain", tmp_path, dirs_exist_ok=True)
    arguments = tmp_path / "*.zip", tmp_path / "map.tif"
    model, options = artex.load_model(tmp_path / "model.artex"), {"dem": tmp_path / "dem.tif"}
    assert artex.classify(model, *arguments, **options).scenes[0].status == "skipped"
    options["mask"] = xarray.zeros_like(artex.classify(model, arguments[0], **options)).compute()
    assert artex.classify(model, *arguments, **options).scenes[0].status == "made"


def test_a_map_of_release_0_2_stands_only_on_its_own_grid(tmp_path):
    folder = shutil.copytree(STORED / "format-2/terrain", tmp_path / "terrain")
    given = folder / "model.artex", folder / "*.zip", folder / "map.tif"
    assert artex.classify(*given, dem=folder / "dem.tif", step=2).scenes[0].status == "made"


def flood_frames(folder, days):
    return [path for day in days for path in Flood((96, 160)).write_frames(folder, day)]


def darken(path):
    with rasterio.open(path, "r+") as file:
        file.write(file.read() * 0.05)


def water(folder, out="out", **options):
    options = {"baseline": folder / "in", "by": "day", "workers": 1} | options
    return artex.classify("water", folder / "in", folder / out, **options)


def pixels_in(out):
    if out.suffix:
        store = xarray.open_zarr(out, mask_and_scale=False, chunks=None)
        return dict(zip(map(str, store.time.values), store.classes.values, strict=True))
    return {path.name: read(path) for path in out.glob("*.tif")}


@pytest.mark.parametrize(
    ("out", "by", "bad"),
    [
        ("out", "day", [0, 1]),
        ("out.zarr", "day", [0, 1]),
        ("out", "month", [0, 1]),
        ("out", None, [1]),
        ("out", "day", [4]),
        ("out", "day", [11]),
    ],
)
@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_withdrawal_leaves_the_maps_that_a_fresh_output_has(tmp_path, out, by, bad, is_deleted):
    """Two tracks of two frames, which overlap."""
    *days, last = Flood().days
    scenes = flood_frames(tmp_path / "in", days)
    bad = [scenes[number] for number in bad]
    for path in bad:
        darken(path)
    water(tmp_path, out, by=by)
    for path in bad * is_deleted:
        path.unlink()
    options = {"by": by, "withdraw": [path.stem for path in bad]}
    rows = water(tmp_path, out, **options).scenes
    assert [row.warnings for row in rows if row.status == "withdrawn"] == [[]] * len(bad)
    assert repr(water(tmp_path, out, **options)).startswith("Nothing to do.")
    flood_frames(tmp_path / "in", [last])
    water(tmp_path, out, by=by)
    for path in bad:
        path.unlink(missing_ok=True)
    water(tmp_path, f"fresh-{out}", by=by)
    np.testing.assert_equal(pixels_in(tmp_path / out), pixels_in(tmp_path / f"fresh-{out}"))


def test_a_withdrawal_that_would_lose_scenes_says_so_and_waits_for_them(tmp_path):
    def arrive(number):
        west, east = flood_frames(tmp_path / "in", [Flood().days[number]])
        west.unlink()
        return east

    darken(bad := arrive(0))
    second, _ = arrive(2), arrive(4)
    water(tmp_path)
    before = visible(tmp_path / "out")
    bad.unlink()
    second.unlink()
    kept, withdrawn = water(tmp_path, withdraw=bad.stem).scenes
    assert "still holds it" in withdrawn.warnings[0]
    assert bad.stem in kept.kept
    assert visible(tmp_path / "out") == before
    arrive(6)
    assert "may be wrong" in water(tmp_path).scenes[-1].warnings[0]
    assert not news(water(tmp_path))

    arrive(2)
    water(tmp_path)
    water(tmp_path, "fresh")
    np.testing.assert_equal(pixels_in(tmp_path / "out"), pixels_in(tmp_path / "fresh"))


def test_a_withdrawal_spares_other_ground_and_can_be_undone(models, tmp_path):
    first, *_ = [arrive(tmp_path, number, frame=frame) for number in range(6) for frame in (0, 9)]
    by_day(models[True][0], tmp_path)
    before = pixels_in(tmp_path / "out")
    summary = by_day(models[True][0], tmp_path, withdraw=first.stem)
    assert {name[-2:] for name in summary.to_json()["new"]["scenes"]} == {"10"}
    next(tmp_path.glob("out/.scenes/.*.withdrawn")).unlink()
    by_day(models[True][0], tmp_path)
    np.testing.assert_equal(pixels_in(tmp_path / "out"), before)
    assert not list(tmp_path.glob("out/.scenes/.*.void"))


def test_the_last_scene_leaves_the_state_though_nothing_is_to_be_mapped(tmp_path):
    *earlier, last = flood_frames(tmp_path / "in", Flood().days[:3])
    water(tmp_path)
    for path in earlier:
        path.unlink()
    assert not water(tmp_path, withdraw=last.stem).scenes[-1].warnings


def test_undated_namesakes_are_told_apart_by_their_maps(models, tmp_path):
    for number, folder in enumerate(["x", "y"]):
        (tmp_path / folder).mkdir()
        arrive(tmp_path, number).rename(tmp_path / folder / "a.tif")
    given = models[False][0], [tmp_path / "x", tmp_path / "y"], tmp_path / "out"
    artex.classify(*given)
    with pytest.raises(ArtexError, match="as in y_a"):
        artex.classify(*given, withdraw="a")
    artex.classify(*given, withdraw="y_a")
    assert list(pixels_in(tmp_path / "out")) == ["x_a.tif"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"by": None},
        {"by": "month", "out": "out.zarr", "confidence": True, "unknown": True},
        {"by": None, "crs": "EPSG:4326", "min_area": 2000, "probabilities": True, "step": 2},
        {"by": "all", "out": "out.tif", "baseline": ()},
    ],
)
def test_a_dry_run_foretells_the_run_and_writes_nothing(tmp_path, options):
    def statuses(**more):
        rows = water(tmp_path, **options, **more).scenes
        return [row.status.replace("pending", "made") for row in rows]

    for days in (Flood().days[:2], Flood().days[2:3], []):
        flood_frames(tmp_path / "in", days)
        before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
        foretold = statuses(dry_run=True)
        assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before
        assert foretold == statuses()


def test_a_dry_run_of_one_scene_against_a_baseline(tmp_path):
    *_, last = flood_frames(tmp_path / "in", Flood().days[:2])
    options = {"baseline": tmp_path / "in", "dry_run": True}
    assert artex.classify("water", last, tmp_path / "x.tif", **options).pending


def test_a_pipelines_changes_go_on_after_a_withdrawal_among_pruned_scenes(models, tmp_path):
    """The changes never see the first scene, and cannot be rid of the third."""

    def run(text):
        job = 'scenes = "in"\nmodel = "model.artex"\n[output]\nfolder = "out"\n'
        (tmp_path / "job.toml").write_text(job + text)
        return artex.run(tmp_path / "job.toml").to_json()["new"]["products"]

    models[False][0].save(tmp_path / "model.artex")
    first, second, third = (arrive(tmp_path, number) for number in range(3))
    run("")
    first.unlink()
    run("[changes]")
    second.unlink()
    for number in (3, 4):
        arrive(tmp_path, number)
        assert run(f"withdraw = {[first.stem, third.stem]}\n[changes]") == ["changes"]


@pytest.mark.parametrize("mosaic", ['by = "all"', 'by = "day"\ncube = true'])
def test_what_a_pipeline_derives_has_every_date(models, tmp_path, mosaic):
    for number in range(4):
        arrive(tmp_path, number, [0] * (number == 2))
    models[True][0].save(tmp_path / "model.artex")
    write_shapes(tmp_path / "zones.geojson", [shapely.box(0, 0, 40, ROWS)], "EPSG:4326", utm())
    (tmp_path / "job.toml").write_text(JOB.replace('by = "day"', mosaic))
    assert len(artex.run(tmp_path / "job.toml", dry_run=True).pending) == 3
    artex.run(tmp_path / "job.toml")
    with rasterio.open(tmp_path / "out/summary/summary.tif") as summary:
        assert summary.read(2).max() == 3
    assert len((tmp_path / "out/zonal.csv").read_text().splitlines()) == 1 + 3
    assert len(list(tmp_path.glob("out/polygons/*.gpkg"))) == (3 if "cube" in mosaic else 1)
    assert repr(artex.run(tmp_path / "job.toml", dry_run=True)).startswith("Nothing to do.")


def test_a_warning_names_its_scene_once():
    row = Outcome("now", "", "made", warnings=["now is an estimate.", "now: odd.", "It is dark."])
    lines = repr(Summary((row,), 0)).splitlines()
    assert lines[2:] == ["now is an estimate.", "now: odd.", "now: It is dark."]


def test_a_new_models_class_is_summarised_over_many_days_that_lack_it(models, tmp_path):
    for number in range(20):
        arrive(tmp_path, number)
    by_day(models[False][0], tmp_path)
    prune(tmp_path, 1)
    arrive(tmp_path, 20, [0])
    by_day(models[True][0], tmp_path)
    artex.summarise(tmp_path / "out", FLOOD, tmp_path / "summary.tif")
    assert read(tmp_path / "summary.tif")[ROWS // 2, STRIP // 2] == pytest.approx(1 / 21)
