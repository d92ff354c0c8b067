"""Scenes against the usual state of their ground."""

from datetime import date

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import artex_scale as artex
from artex_scale.core.errors import ArtexError
from artex_scale.read import SceneOptions, source_fingerprint
from artex_scale.read.multidate.baseline import MOST_DAYS
from artex_scale.simulate import Flood
from tests.support.maps import utm
from tests.support.scenes import opened, whole, write
from tests.support.seasons import as_cube, every


def put(folder, name, amplitudes, x=0):
    power = np.float32(amplitudes).reshape(1, 1, -1) ** 2 / 100
    return write(folder / f"{name}.tif", power, utm(500_000 + x), names=["VV"])


def test_the_median_of_earlier_scenes_of_the_orbit_or_else_of_others(tmp_path):
    put(tmp_path, "20240401_asc", [1, 1, np.nan, np.nan])
    put(tmp_path, "20240413_asc", [2, np.nan, np.nan, np.nan])
    put(tmp_path, "20240425_asc", [9, 2, np.nan, np.nan])
    put(tmp_path, "20240419_desc", [5, 5], x=10)
    put(tmp_path, "20240420_asc", [7] * 4, x=90_000)
    today = put(tmp_path, "20240507_asc", [3] * 4)
    before = source_fingerprint(today, SceneOptions(baseline=tmp_path))
    put(tmp_path, "20240507_asc_next_frame", [8] * 4)
    (tmp_path / "20240519_asc.tif").write_bytes(b"still downloading")

    scene = opened(today, baseline=tmp_path)
    assert scene.bands == ("VV", "VV_usual")
    assert_allclose(10 * whole(scene)[1, 0], [2, 1.5, 5, np.nan], rtol=1e-6)
    assert scene.fingerprint == before
    put(tmp_path, "20240501_asc", [8] * 4)
    assert opened(today, baseline=tmp_path).fingerprint != before


def test_each_date_of_a_cube_has_the_latest_days_before_it():
    days = every(12, date(2024, 1, 1), 20)
    amplitude = np.random.default_rng(0).uniform(0.1, 0.5, (20, 2, 8, 8)).astype("f4")
    cube = as_cube(amplitude**2, days).chunk(time=1)
    scene = opened(cube, baseline=cube)
    assert [each.day for each in scene.each_date()] == days[1:]
    usual = [np.median(amplitude[max(n - MOST_DAYS, 0) : n], axis=0) for n in range(1, 20)]
    assert_allclose(scene.read(scene.area)[:, 2:], usual, rtol=1e-6)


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
