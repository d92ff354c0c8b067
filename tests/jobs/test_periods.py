"""`classify --by`, on scenes that are all one class, so that each map's pixels can be counted."""

import shutil

import numpy as np
import pytest
import rasterio
import xarray
from affine import Affine

import artex_scale as artex
from artex_scale import ArtexError
from artex_scale.simulate import SHADOW, TREES
from artex_scale.storage.files import zarr_store
from tests.support.s3 import s3, s3_port  # noqa: F401
from tests.support.tiles import read

MODEL = "tests/stored/format-1/default.artex"
SIDE = 64


@pytest.fixture(scope="module")
def model(request):
    return artex.load_model(request.config.rootpath / MODEL)


@pytest.fixture
def add(tmp_path, model):
    """Writes a scene of one class, `east` pixels from the first."""
    (tmp_path / "in").mkdir()

    def add(name, code, east=0, crs="EPSG:32633", corner=(500_000, 5_000_000)):
        decibels = {SHADOW: [-23, -28], TREES: [-10, -16]}[code][: len(model.expects.bands)]
        speckle = np.random.default_rng(0).gamma(4, 0.25, (len(decibels), SIDE, SIDE))
        transform = Affine(10, 0, corner[0] + 10 * east, 0, -10, corner[1])
        path, shape = tmp_path / "in" / f"{name}.tif", (SIDE, SIDE, len(decibels))
        with rasterio.open(path, "w", "GTiff", *shape, crs, transform, "float32") as raster:
            raster.write((10 ** (np.array(decibels) / 10))[:, None, None] * speckle)

    add("a_20240501T051100", SHADOW)
    add("b_20240501T051125", SHADOW, east=40)
    add("a_20240513T051100", TREES)
    return add


def by(period, model, tmp_path, out="out", **options):
    out = out if "://" in out else tmp_path / out
    return artex.classify(model, tmp_path / "in", out, by=period, workers=1, **options)


def statuses(summary):
    return {each.name: each.status for each in summary.periods}


def test_each_day_has_a_map_on_one_grid_in_which_overlaps_count_once(add, model, tmp_path):
    first, second = by("day", model, tmp_path).periods
    visible = sorted(path.name for path in (tmp_path / "out").glob("*.tif"))
    assert visible == ["2024-05-01.tif", "2024-05-13.tif"]
    assert (read(first.files["classes"]) == SHADOW).all()
    assert first.classes[0]["area_km2"] == pytest.approx(SIDE * (SIDE + 40) * 1e-4)
    later = read(second.files["classes"])[0]
    assert later.shape == (SIDE, SIDE + 40)
    assert ((later[:, :SIDE] == TREES).mean() > 0.95, (later[:, SIDE:] == 255).all()) == (
        True,
        True,
    )


def test_a_rerun_adds_the_new_day_and_touches_no_other(add, model, tmp_path):
    by("day", model, tmp_path)
    before = {path: path.stat().st_mtime_ns for path in (tmp_path / "out").glob("*.tif")}
    add("a_20240525T051100", SHADOW)
    for old in (tmp_path / "in").glob("*20240501*"):
        old.unlink()
    assert statuses(by("day", model, tmp_path)) == {"2024-05-13": "skipped", "2024-05-25": "made"}
    assert {path: path.stat().st_mtime_ns for path in before} == before
    assert read(tmp_path / "out/2024-05-25.tif").shape == (1, SIDE, SIDE + 40)


def test_days_vote_within_a_month_and_a_day_has_one_vote(add, model, tmp_path):
    add("a_20240525T051100", TREES)
    add("a_20240606T051100", SHADOW)
    assert list(statuses(by("month", model, tmp_path, confidence=True))) == ["2024-05", "2024-06"]
    may = read(tmp_path / "out/2024-05.tif")[0]
    assert (may[:, :SIDE] == TREES).mean() > 0.95
    assert (may[:, SIDE:] == SHADOW).all()
    assert read(tmp_path / "out/2024-05.confidence.tif").max() <= 250
    assert statuses(by("all", model, tmp_path, "all.tif")) == {"all": "made"}


def test_a_box_fixes_the_grid_and_other_zones_are_warped_to_it(add, model, tmp_path):
    add("c_20240513T051125", SHADOW, crs="EPSG:32634", corner=(29_400, 5_017_500))
    box = (499_000, 4_998_000, 503_000, 5_001_000, "EPSG:32633")
    by("day", model, tmp_path, bbox=box)
    with rasterio.open(tmp_path / "out/2024-05-13.tif") as day:
        assert (day.crs, tuple(day.bounds)) == ("EPSG:32633", box[:4])
        assert (day.read() != 255).sum() == pytest.approx(2 * SIDE**2, rel=0.01)


@pytest.mark.parametrize("where", ["disk", "bucket"])
def test_a_cube_grows_in_place_and_keeps_days_whose_scenes_are_gone(
    add, model, tmp_path, where, request
):
    out = f"{request.getfixturevalue('s3') if where == 'bucket' else tmp_path}/maps.zarr"

    def classes():
        return xarray.open_zarr(zarr_store(out), mask_and_scale=False).classes.load()

    by("day", model, tmp_path, out)
    before = classes()
    assert (before.dims, before.time.dt.day.values.tolist()) == (("time", "y", "x"), [1, 13])
    for old in (tmp_path / "in").glob("*20240501*"):
        old.unlink()
    add("b_20240513T051125", SHADOW, east=40)
    add("a_20240525T051100", SHADOW)
    by("day", model, tmp_path, out)
    after = classes()
    assert after.time.dt.day.values.tolist() == [1, 13, 25]
    np.testing.assert_array_equal(after[0], before[0])
    assert (after[1, :, SIDE:] == SHADOW).all()
    assert (after[2, :, :SIDE] == SHADOW).all()
    assert set(statuses(by("day", model, tmp_path, out)).values()) == {"skipped"}

    add("a_20240420T051100", TREES)
    opened_before = xarray.open_zarr(zarr_store(out), mask_and_scale=False, chunks=None).classes
    assert statuses(by("day", model, tmp_path, out))["2024-04-20"] == "made"
    assert classes().time.dt.day.values.tolist() == [20, 1, 13, 25]
    np.testing.assert_array_equal(classes()[1:], after)
    assert (
        opened_before.values == 255
    ).all()  # and not the pixels of the dates that took their places


def test_an_undated_scene_is_refused_before_any_work(add, model, tmp_path):
    add("undated", TREES)
    with pytest.raises(ArtexError, match=r"undated\.tif has no date"):
        by("day", model, tmp_path)
    assert not (tmp_path / "out").exists()


def test_a_mosaic_of_overlapping_dates_asks_before_any_work(add, tmp_path, request):
    shutil.copy(request.config.rootpath / MODEL, tmp_path / "m.artex")
    job = 'scenes = "in"\nmodel = "m.artex"\n[output]\nfolder = "out"\nstac = true\n[mosaic]\n'
    (tmp_path / "job.toml").write_text(job)
    with pytest.raises(ArtexError, match='give by = "day"'):
        artex.run(tmp_path / "job.toml")
    assert not (tmp_path / "out").exists()

    (tmp_path / "job.toml").write_text(job + 'by = "day"\n[polygons]\nof = "mosaic"')
    artex.run(tmp_path / "job.toml")
    for made in ("mosaic/2024-05-13.tif", "polygons/2024-05-13.gpkg", "stac/items/2024-05-13.json"):
        assert (tmp_path / "out" / made).exists()
