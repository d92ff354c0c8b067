"""The dates of one place as one scene, and models that learn from such scenes."""

import json
import tracemalloc
from dataclasses import replace
from datetime import date

import numpy as np
import pytest
import rasterio
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import artex_scale as artex
from artex_scale import cli
from artex_scale.core.errors import ArtexError
from artex_scale.read import SceneOptions, Series, open_scene
from artex_scale.training.labelled import open_labelled
from tests.support.maps import utm
from tests.support.scenes import speckle, whole, write
from tests.support.seasons import CROP_LEGEND, Crops, as_cube, cube_of, every, write_fields

SPRING = every(6, date(2023, 4, 5), 33)
NEXT = Crops((12, 12), seed=1)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder, crops = tmp_path_factory.mktemp("series"), Crops((14, 14))
    fields = write_fields(folder / "fields.geojson", crops, margin=2)
    artex.train(cube_of(crops, SPRING), fields, folder / "crops.artex", series=True)
    return folder / "crops.artex"


def accuracy(model, crops, source):
    classes = artex.classify(model, source)
    names = dict(zip(classes.attrs["flag_values"], classes.attrs["class_names"], strict=True))
    codes = [0, *(CROP_LEGEND.names.index(names[code]) + 1 for code in sorted(names))]
    return (np.take(codes, classes.values) == crops.truth).mean()


def test_each_pixel_gets_regular_steps_from_the_dates_that_it_has():
    days = every(14, date(2024, 5, 1), 5)
    amplitude = np.float32([1, 2, 4, 5, 7])[:, None, None, None] * np.full((1, 1, 4), 0.1, "f4")
    amplitude[2, ..., 1] = amplitude[0, ..., 2] = amplitude[1:4, ..., 3] = np.nan
    scene = open_scene(Series((as_cube(amplitude**2, days),)))
    assert (scene.bands[:2], scene.season.dates, scene.day) == (("VV_1", "VV_2"), days, days[-1])
    expected = [[1, 2, 4, 5, 7], [1, 2, 3.5, 5, 7], [2, 2, 4, 5, 7], [np.nan] * 5]
    assert_allclose(10 * whole(scene)[:, 0].T, expected, rtol=1e-6)


def test_frames_on_other_grids_join_one_that_covers_them(tmp_path):
    for day, x, size in [("0501", 0, 10), ("0501b", 30, 10), ("0520", 3, 10.01), ("0520b", 30, 10)]:
        write(tmp_path / f"2024{day}.tif", np.full((1, 2, 3), 0.04, "f4"), utm(5e5 + x, size=size))
    scene = open_scene(Series(tuple(tmp_path.iterdir())))
    assert (scene.name, scene.georef, scene.shape[1]) == (tmp_path.name, utm(), 6)
    assert_allclose(whole(scene)[:, :2], 0.2)


@pytest.mark.parametrize("shift", [-21, 0, 24])
def test_a_model_maps_another_year_whose_season_and_dates_differ(model, shift):
    crops = replace(NEXT, shift=shift, gain=0.7)
    days = np.delete(every(6, date(2025, 3, 27), 36), [4, 11, 12, 20]).tolist()
    cube = cube_of(crops, days)
    cube[7, :, :50] = cube[15, :, :, 70:] = np.nan
    assert accuracy(model, crops, cube) > 0.75


def test_files_and_cubes_give_one_map_whatever_the_tiles(model, tmp_path):
    cube = cube_of(NEXT, SPRING)
    NEXT.write_dates(tmp_path / "2023", SPRING)
    (outcome,) = artex.classify(model, tmp_path / "2023", tmp_path / "maps", chunk=64).scenes
    with rasterio.open(tmp_path / "maps/2023.tif") as file:
        assert_array_equal(artex.classify(model, cube), file.read(1))
        assert_array_equal(artex.classify(model, cube.chunk(time=1, x=50), chunk=64), file.read(1))
        box = rasterio.windows.bounds(((20, 90), (30, 100)), file.transform)
        assert_array_equal(artex.classify(model, cube, bbox=box), file.read(1)[20:90, 30:100])
    assert outcome.date == str(SPRING[-1])


def test_a_season_does_not_replace_its_namesake(model, tmp_path):
    for place in ("north", "south", "north"):
        if not (folder := tmp_path / place / "scenes").exists():
            Crops((2, 2), seed=int(place == "south")).write_dates(folder, SPRING[::3])
        (outcome,) = artex.classify(model, folder, tmp_path / "maps").scenes
    assert (outcome.status, len(list(tmp_path.glob("maps/*.tif")))) == ("skipped", 2)


@pytest.mark.parametrize(
    ("days", "message"),
    [
        (every(12, date(2024, 7, 22), 8), "no scene near 2024-04-04 to 2024-07-02: add"),
        (every(12, date(2023, 4, 5), 48), "holds both 2023-04-05 to 2023-10-14 and 2024"),
    ],
)
def test_a_series_that_is_not_one_season_is_refused(model, days, message):
    with pytest.raises(ArtexError, match=message):
        artex.classify(model, cube_of(Crops((2, 2)), days))


def test_a_season_that_is_not_over_gets_an_estimate_that_says_so(model, tmp_path):
    cube = cube_of(NEXT, every(12, date(2024, 4, 5), 9))
    (outcome,) = artex.classify(model, cube, tmp_path / "map.tif").scenes
    assert "an estimate in mid-season, from the dates up to 2024-07-10" in outcome.warnings[0]
    assert accuracy(model, NEXT, cube) > 0.7


def test_a_file_without_a_date_is_named(model, tmp_path):
    Crops((2, 2)).write_dates(tmp_path, SPRING[::3])[0].rename(tmp_path / "extra.tif")
    with pytest.raises(ArtexError, match=r"extra\.tif has no date"):
        artex.classify(model, tmp_path)


def test_memory_does_not_grow_with_the_dates():
    def peak(step):
        days = every(step, date(2024, 1, 1), 120 // step + 1)
        scene = open_scene(Series((as_cube(np.full((len(days), 2, 200, 200), 0.1, "f4"), days),)))
        tracemalloc.start()
        whole(scene)
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    assert peak(2)[0] < 1.05 * peak(12)[0]


def test_info_tells_of_the_season(model, tmp_path):
    Crops((2, 2)).write_dates(tmp_path, SPRING[::3])
    result = CliRunner().invoke(cli.artex, ["info", str(model), str(tmp_path), "--json"])
    of_model, of_series = json.loads(result.stdout)
    assert (of_model["expects"]["bands"], len(of_model["expects"]["season"])) == (["VV", "VH"], 14)
    assert of_series["suits_model"]


def test_an_update_adds_another_year(model, tmp_path):
    fields = write_fields(tmp_path / "fields.geojson", NEXT, margin=2)
    new = artex.train(cube_of(NEXT, every(12, date(2024, 4, 1), 17)), fields, update=model)
    assert new.expects.season == artex.load_model(model).expects.season
    assert new.training.pixels.sum() == 36 * (14 * 14 + 12 * 12)


@pytest.mark.parametrize("lacking", [0, 2, 4])
def test_a_date_that_lacks_a_polarisation_is_left_out_wherever_it_falls(tmp_path, caplog, lacking):
    files = []
    for number, day in enumerate(every(12, date(2024, 5, 1), 5)):
        bands = ["VV"] if number == lacking else ["VV", "VH"]
        files.append(write(tmp_path / f"{day}.tif", speckle(len(bands), seed=number), names=bands))
    scene = open_scene(Series(tuple(files)))
    assert scene.season.bands == ("VV", "VH")
    assert f"such as {files.pop(lacking)}" in caplog.text
    assert_array_equal(whole(scene), whole(open_scene(Series(tuple(files)))))


def test_an_acquisition_that_is_delivered_twice_counts_once(tmp_path):
    names = [f"{day:%Y%m%d}T051122" for day in every(6, date(2024, 5, 1), 5)]
    files = [write(tmp_path / f"{name}.tif", speckle(1, seed=n)) for n, name in enumerate(names)]
    again = write(tmp_path / f"{names[1]}_v2.tif", speckle(1, seed=9))
    twice = open_scene(Series((again, *files)))
    files[1] = again
    assert_array_equal(whole(twice), whole(open_scene(Series(tuple(files)))))


@pytest.mark.parametrize("order", [1, -1])
def test_single_scenes_are_learned_in_the_polarisations_that_they_share(tmp_path, caplog, order):
    dual = write(tmp_path / "dual.tif", speckle(), names=["VV", "VH"])
    single = write(tmp_path / "single.tif", speckle(1), names=["VV"])
    labels = write(tmp_path / "labels.tif", np.uint8(1 + np.indices((70, 90))[0] // 35))
    scenes, _ = open_labelled([dual, single][::order], labels, SceneOptions())
    assert [scene.bands for scene in scenes] == [("VV",), ("VV",)]
    assert "VH is left out of all scenes" in caplog.text
    optical = write(tmp_path / "optical.tif", speckle(3), names=["B2", "B3", "B4"])
    with pytest.raises(ArtexError, match="but another scene has"):
        open_labelled([dual, optical][::order], labels, SceneOptions())
