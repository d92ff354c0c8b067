import json
import shutil
from datetime import date, timedelta

import numpy as np
import pytest
import rasterio
from click.testing import CliRunner
from numpy.testing import assert_array_equal

import artex_scale as artex
from artex_scale import ArtexError, changes
from artex_scale.cli import artex as command
from artex_scale.core.window import Window
from artex_scale.jobs import passes, watching
from artex_scale.jobs.summary import IncompleteError
from artex_scale.scene.times import day_number
from artex_scale.simulate import Forest, speckled
from artex_scale.write.target import read_record
from tests.support.cluster import Cluster
from tests.support.scenes import UTM, write
from tests.support.seasons import FarmedForest

DAYS = [date(2023, 1, 5) + timedelta(12 * number) for number in range(30)]
PLOT, INSIDE = np.s_[20:44, 20:44], np.s_[23:41, 23:41]


def series(folder, *events, shape=(64, 96), days=DAYS, place=lambda number: None, **options):
    """Even woods. An event is a place, a slice of the dates, and what it adds in dB."""
    decibels = np.zeros((len(days), *shape))
    for where, when, added in events:
        decibels[when, *where] += added
    paths = []
    for number, (day, plane) in enumerate(zip(days, decibels, strict=True)):
        random = np.random.default_rng(day.toordinal())
        power = speckled(np.add.outer([-7, -13], plane), 4.4, random) ** 2
        part = place(number) or Window.whole(shape)
        path = folder / f"s1_{day}.tif"
        paths.append(write(path, power[:, *part.slices], UTM.crop(part), names=BANDS, **options))
    return paths


BANDS = ("VV", "VH")


def read(path):
    with rasterio.open(path) as file:
        assert file.descriptions == ("date", "confirmed", "provisional", "change_db")
        return file.read()


def found(scenes, **options):
    return changes(scenes, **options).to_dataarray().values


def share(band, number):
    return (band[INSIDE] == day_number(DAYS[number])).mean()


def pixels(summary):
    return {each["name"]: each["pixels"] for each in summary.periods[0].classes}


@pytest.fixture(scope="module")
def cleared(tmp_path_factory):
    """A plot that is cleared on the date numbered 20, and the bands that say so."""
    scenes = series(tmp_path_factory.mktemp("cleared"), (PLOT, np.s_[20:], -3))
    return scenes, found(scenes)


@pytest.fixture
def scenes(cleared, tmp_path):
    (tmp_path / "scenes").mkdir()
    return [tmp_path / shutil.copy(scene, tmp_path / "scenes") for scene in cleared[0]]


def test_a_clearing_has_its_dates_its_size_and_its_edges(cleared):
    dates, confirmed, provisional, size = cleared[1]
    assert share(dates, 20) > 0.85
    assert share(confirmed, 22) > 0.85
    assert np.median(size[INSIDE]) == pytest.approx(-3, abs=0.4)
    assert np.isfinite(dates).sum() == pytest.approx(24 * 24, rel=0.1)
    assert np.isfinite(provisional).mean() < 0.005


def test_a_rise_has_its_sign(tmp_path):
    dates, *_, size = found(series(tmp_path, (PLOT, np.s_[20:], 4)))
    assert share(dates, 20) > 0.85
    assert np.median(size[INSIDE]) == pytest.approx(4, abs=0.5)


def test_rain_and_a_brief_flood_are_no_change(tmp_path):
    rain, flood = (np.s_[:, :], np.s_[12:18], 3), (PLOT, np.s_[21:23], -8)
    assert np.isfinite(found(series(tmp_path, rain, flood))).mean() < 0.01


@pytest.mark.parametrize("confirm", [1, 2, 5])
def test_a_change_is_provisional_until_so_many_passes_show_it(cleared, confirm):
    scenes = cleared[0]
    assert share(found(scenes[: 20 + confirm], confirm=confirm)[1], 19 + confirm) > 0.7
    if confirm > 1:
        dates, _, provisional, _ = found(scenes[: 19 + confirm], confirm=confirm)
        assert np.isfinite(dates[INSIDE]).mean() < 0.1
        assert share(provisional, 20) > 0.7


def test_only_a_change_that_begins_in_the_window_counts(cleared):
    scenes = cleared[0]
    assert share(found(scenes, from_=DAYS[20], to=DAYS[20])[0], 20) > 0.85
    assert np.isfinite(found(scenes, from_=DAYS[21])[0]).mean() < 0.005
    assert np.isfinite(found(scenes, to=DAYS[17])).mean() < 0.005
    with pytest.raises(ArtexError, match="after --to"):
        changes(scenes, from_=DAYS[5], to=DAYS[4])


@pytest.mark.parametrize("kind", [Forest, FarmedForest])
def test_fields_and_two_orbits_leave_the_clearings_plain(tmp_path, kind):
    forest = kind((10, 10), seed=5)
    dates = found(forest.write_dates(tmp_path, days := forest.days(140)), from_=days[61])[0]
    is_stable = np.isnan(forest.cleared)
    assert np.isfinite(dates[is_stable]).mean() < 0.02
    assert (abs(dates - forest.cleared) <= 24)[~is_stable].mean() > 0.85


def test_scenes_may_come_one_at_a_time_and_be_deleted(cleared, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    out, news = tmp_path / "changes.tif", []
    changes(cleared[0][:18], out, to=DAYS[17])
    for day, scene in zip(DAYS[18:], cleared[0][18:], strict=True):
        copy = inbox / shutil.copy(scene, inbox)
        summary = changes(inbox, out, to=day)
        assert summary.to_json()["new"]["scenes"] == [scene.stem]
        news.append(pixels(summary)["newly confirmed"])
        copy.unlink()
    assert_array_equal(read(out), cleared[1])
    assert np.argmax(news) == 22 - 18
    assert sum(news) == np.isfinite(cleared[1][0]).sum()
    assert repr(changes(inbox, out)).startswith("Nothing to do")


def test_a_rerun_opens_only_the_new_scene(scenes, cleared, tmp_path, monkeypatch):
    changes(scenes[:-1], out := tmp_path / "changes.tif")
    opened, read_headers = [], passes.read_headers
    monkeypatch.setattr(passes, "read_headers", lambda s, o: opened.append(s) or read_headers(s, o))
    words = ["changes", str(tmp_path / "scenes"), "-o", str(out), "--json"]
    summary = json.loads(CliRunner().invoke(command, words, catch_exceptions=False).stdout)
    assert [source.name for source in opened] == [scenes[-1].stem]
    assert summary["new"]["scenes"] == [scenes[-1].stem]
    assert_array_equal(read(out), cleared[1])


def test_a_late_replaced_or_withdrawn_scene_has_it_made_again(scenes, cleared, tmp_path):
    changes(scenes[:20] + scenes[21:], out := tmp_path / "changes.tif")
    without = read(out)
    shutil.copy(scenes[3], scenes[20])
    changes(scenes, out)
    shutil.copy(cleared[0][20], scenes[20])
    changes(scenes, out)
    assert_array_equal(read(out), cleared[1])
    changes(scenes, out, withdraw=scenes[20].stem)
    assert changes(scenes, out).periods[0].status == "skipped"
    assert_array_equal(read(out), without)


def test_a_withdrawal_is_of_one_scene_under_all_its_names(scenes, tmp_path):
    """Every date's file has one name, and one of them is renamed after it was read."""
    paths, out = [], tmp_path / "changes.tif"
    for day, scene in zip(DAYS[:6], scenes, strict=False):
        with rasterio.open(scene, "r+") as file:
            file.update_tags(ACQUISITION_DATE=str(day))
        (tmp_path / scene.stem).mkdir()
        paths.append(scene.rename(tmp_path / scene.stem / "latest.tif"))
    changes(paths, out)
    for asked, refusal in [(paths[0], f"as in latest_{DAYS[5]}"), ("typo", "no scene typo")]:
        with pytest.raises(ArtexError, match=refusal):
            changes(paths, out, withdraw=str(asked))
    paths[1] = paths[1].rename(paths[1].with_name("renamed.tif"))
    asked = [f"latest_{DAYS[0]}", "renamed"]
    assert [row.name for row in changes(paths, out, withdraw=asked, dry_run=True).pending] == asked
    changes(paths, out, withdraw=asked)
    paths[1] = paths[1].rename(paths[1].with_name("again.tif"))
    assert len(changes(paths, out).scenes) == 4
    assert len(read_record(str(next(tmp_path.glob(".*.state/*.tif"))))["watch"]["passes"]) == 4


def test_each_failure_is_told(scenes, tmp_path, caplog):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "vv.tif").write_bytes(b"damaged")
    with pytest.raises(IncompleteError, match="2 of 4 scenes failed"):
        changes([*scenes[:2], tmp_path / "a/vv.tif", tmp_path / "b/vv.tif"], tmp_path / "c.tif")
    assert "b/vv.tif" in caplog.text


def test_what_needs_scenes_that_are_gone_loses_nothing(scenes, tmp_path, caplog):
    changes(scenes[:5] + scenes[6:], out := tmp_path / "changes.tif")
    before = read(out)
    for options in ({"confirm": 5}, {"to": DAYS[10]}):
        with pytest.raises(ArtexError, match="no longer given"):
            changes(scenes[2:], out, **options)
    changes(scenes[2:], out)
    assert "count only where no later one was seen" in caplog.text
    assert_array_equal(read(out), before)


@pytest.mark.parametrize("damage", ["header", "pixels"])
def test_a_damaged_scene_stops_no_other(tmp_path, damage):
    options = {"compress": "deflate", "tiled": True, "blockxsize": 64, "blockysize": 64}
    scenes = series(tmp_path, shape=(640, 640), days=DAYS[:4], **options)
    with rasterio.open(scenes[1]) as file:
        place = int(file.get_tag_item("BLOCK_OFFSET_0_0", "TIFF", 1)) * (damage == "pixels")
    with scenes[1].open("r+b") as file:
        file.seek(place)
        file.write(bytes(200))
    with pytest.raises(IncompleteError) as raised:
        changes(scenes, tmp_path / "out/changes.tif")
    summary = raised.value.summary
    assert [each.name for each in summary.failed] == [scenes[1].stem]
    assert len(summary.to_json()["new"]["scenes"]) == 3
    assert "only teach" in summary.periods[0].warnings[0]


def test_no_bit_depends_on_chunks_workers_batches_or_the_route(tmp_path, monkeypatch):
    """Frames shift by odd pixels, so the ground grows on every side, past a block's edge."""

    def place(number):
        return Window(9 - number % 10, 15 - number, 41 + number, 1101 + 3 * number)

    event = np.s_[12:36, 1020:1060], np.s_[10:], -4
    scenes = series(tmp_path, event, shape=(64, 1200), days=DAYS[:14], place=place)
    expected = found(scenes)
    assert np.isfinite(expected[0, 14:34, 1020:1056]).mean() > 0.7
    with Cluster(tmp_path, workers=1) as cluster:
        changes(scenes, tmp_path / "out/a.tif", scheduler=cluster.address)
    monkeypatch.setattr(watching, "_MOST_SCENES", 3)
    changes(scenes, tmp_path / "out/b.tif", chunk=2048, workers=1)
    for name in "ab":
        assert_array_equal(read(tmp_path / f"out/{name}.tif"), expected)
    assert len(list(tmp_path.glob("out/.b.tif.state/*.tif"))) == 1


def test_a_box_is_a_part_of_the_whole(cleared):
    (west, east), (north, south) = UTM.to_world([21, 43], [21, 43])
    part = found(cleared[0], bbox=[west, south, east, north, str(UTM.crs)])
    assert_array_equal(part, cleared[1][:, 21:43, 21:43])


def test_each_set_of_polarisations_is_a_track_of_its_own(scenes):
    for scene in scenes[1:18:4]:
        with rasterio.open(scene) as file:
            like = file.read(1)
        write(scene, like, names=BANDS[:1])
    dates = found(scenes)[0]
    assert share(dates, 20) > 0.8
    assert np.isfinite(dates).sum() < 1.2 * 24 * 24


def test_a_scene_with_no_date_fails_and_no_input_is_replaced(scenes, tmp_path):
    with pytest.raises(ArtexError, match="has no date"):
        changes(scenes[0].rename(tmp_path / "scene.tif"), tmp_path / "changes.tif")
    with pytest.raises(ArtexError, match="also an input"):
        changes(scenes[1:], scenes[1])


def test_myanmar_is_scored_from_its_files_as_they_are(data, tmp_path):
    folder, out = data / "products/s1-series-myanmar", tmp_path / "changes.zarr"
    changes(folder, out, from_="2015-12-01", to="2018-02-28")
    scores = artex.evaluate(out, folder / "reference_points.csv")
    assert scores.false_alarms <= 6
    assert scores.within(90) >= 90


def test_a_withdrawal_waits_for_scenes_that_are_gone_and_stops_nothing(scenes, tmp_path, caplog):
    changes(scenes[:25], out := tmp_path / "changes.tif")
    for last in (26, 27):
        summary = changes(scenes[2:last], out, withdraw=scenes[20].stem)
        assert summary.to_json()["new"]["scenes"] == [scenes[last - 1].stem]
    assert caplog.text.count("still counts in the changes") == 1
    changes(scenes, out)
    assert_array_equal(read(out), found(scenes[:20] + scenes[21:]))


def test_a_run_that_finds_nothing_tells_its_dates_and_warns_of_nothing(scenes, tmp_path):
    summary = changes(scenes[:8], tmp_path / "changes.tif")
    (period,) = summary.periods
    assert (period.name, period.warnings) == (f"{DAYS[0]}/{DAYS[7]}", [])
    assert not any(pixels(summary).values())
    assert [each.date for each in summary.scenes] == list(map(str, DAYS[:8]))
