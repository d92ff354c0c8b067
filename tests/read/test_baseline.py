"""Scenes against the usual state of their ground."""

from datetime import date

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import artex_scale as artex
from artex_scale.core.errors import ArtexError
from artex_scale.simulate import Flood
from tests.support import tiles as maps
from tests.support.maps import utm
from tests.support.scenes import opened, whole, write
from tests.support.seasons import as_cube, every


def put(folder, name, amplitudes, x=0):
    power = np.float32(amplitudes).reshape(1, 1, -1) ** 2 / 100
    return write(folder / f"{name}.tif", power, utm(500_000 + x), names=["VV"])


def test_the_mean_of_earlier_scenes_of_the_track_or_else_of_others(tmp_path, caplog):
    put(tmp_path, "20240401_asc", [2, 2, np.nan, np.nan])
    put(tmp_path, "20240413_asc", [2.2, np.nan, np.nan, np.nan])
    put(tmp_path, "20240413_asc_again", [2.2, np.nan, np.nan, np.nan])
    put(tmp_path, "20240425_asc", [2.7, 3, np.nan, np.nan])
    put(tmp_path, "20240419_desc", [5, 5], x=10)
    put(tmp_path, "20240420_asc", [7] * 4, x=90_000)
    today = put(tmp_path, "20240507_asc", [3] * 4)
    put(tmp_path, "20240507_asc_next_frame", [8] * 4)
    (tmp_path / "20240430_asc.tif").write_bytes(b"cut off")

    scene = opened(today, baseline=tmp_path)
    assert scene.bands == ("VV", "VV_usual")
    assert_allclose(10 * whole(scene)[1, 0], [2.3, 2.5, 5, np.nan], rtol=0.005)
    assert "Left out of the baseline" in caplog.text


def usual_on_each_day(decibels):
    """The mean usual level in dB, from the second day on, of ground that has these levels."""
    days = every(12, date(2024, 1, 1), len(decibels))
    speckle = np.random.default_rng(0).gamma(4.4, 1 / 4.4, (len(days), 2, 16, 16))
    cube = as_cube((speckle.T * 10 ** (np.array(decibels) / 10)).T.astype("f4"), days)
    scene = opened(cube, baseline=cube, units="power")
    assert [each.day for each in scene.each_date()] == days[1:]
    return 20 * np.log10(scene.read(scene.area)[:, 2:].mean(axis=(1, 2, 3)))


@pytest.mark.parametrize(
    ("decibels", "last"),
    [
        pytest.param([-10] * 5 + [-20] * 30, -10, id="a flood that lasts"),
        pytest.param([-10] * 3 + [15, -10, -10], -10, id="a scene of rubbish"),
        pytest.param([-20] * 3 + [-10] * 6, -10, id="an archive that begins in a flood"),
        pytest.param([-12] + [-22] * 6, -22, id="wind on a lake in the first scene"),
        pytest.param([-22] * 9 + [-12] * 7 + [-22], -22, id="a winter's ice"),
        pytest.param([-10] * 2 + [-20] * 15, -20, id="a new reservoir"),
        pytest.param([-10] * 6 + [-12] * 24, -12, id="a slow season"),
    ],
)
def test_what_becomes_usual(decibels, last):
    assert usual_on_each_day(decibels)[-1] == pytest.approx(last - 0.25, abs=0.4)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder, flood = tmp_path_factory.mktemp("baseline"), Flood()
    for day in flood.days[:5]:
        flood.write_frames(folder / "scenes", day)
    labels = flood.on(flood.days[3]).write_polygons(folder / "labels.geojson", side=8)
    scenes = folder / "scenes"
    return scenes, artex.train(scenes, labels, baseline=scenes, label_date=flood.days[3])


def test_flood_river_and_dry_dark_ground_are_told_apart_in_another_valley(archive, tmp_path):
    valley = Flood(seed=1)
    for day in valley.days[:4]:
        valley.write_frames(tmp_path / "scenes", day)
    scenes, truth = tmp_path / "scenes", valley.on(day).write_truth(tmp_path / "truth.tif")
    summary = artex.classify(archive[1], scenes, tmp_path / "maps", by="day", baseline=scenes)
    assert [each.status for each in summary.scenes] == ["outside"] * 2 + ["made"] * 6
    scores = artex.evaluate(tmp_path / "maps", truth, label_date=day)
    assert scores.confusion.producers_accuracy.min() > 0.95


def test_tiles_change_nothing(archive):
    scenes, model = archive
    last = max(scenes.iterdir())
    tiled = artex.classify(model, last, baseline=scenes, chunk=128)
    assert_array_equal(tiled, artex.classify(model, last, baseline=scenes))


def test_what_is_refused(archive):
    scenes, model = archive
    first, *_, last = sorted(scenes.iterdir())
    with pytest.raises(ArtexError, match="give those with --baseline"):
        artex.classify(model, last)
    with pytest.raises(ArtexError, match="on an earlier date"):
        artex.classify(model, first, baseline=last)


def test_a_kept_state_gives_the_map_that_the_scenes_give(archive, tmp_path):
    scenes, model = archive
    west = sorted(scenes.glob("*west*"))
    summary = artex.classify(model, west, tmp_path, baseline=west, chunk=100, confidence=True)
    for scene, outcome in zip(west[1:], summary.scenes[1:], strict=True):
        lazy = artex.classify(model, scene, baseline=west)
        assert_array_equal(maps.read(outcome.files["classes"])[0], lazy)
