import json
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from click.testing import CliRunner

import artex_scale as artex
from artex_scale.cli import artex as command
from artex_scale.core.window import Window
from artex_scale.geo.georef import Unreferenced
from artex_scale.labels.editing import editing, stamp_of
from artex_scale.read import open_scene
from artex_scale.read.formats.shapes import place, read_shapes
from artex_scale.simulate import simulate
from tests.support.labels import square, write_raster, write_shapes

#: Brighter than any class, and in no training polygon.
TOWN = Window(180, 40, 230, 100)


@pytest.fixture(scope="module")
def simulation():
    return simulate((256, 320), seed=2, thin=False)


@pytest.fixture(scope="module")
def model(simulation, tmp_path_factory):
    folder = tmp_path_factory.mktemp("suggest")
    scene, labels = (
        simulation.write_scene(folder / "a.tif"),
        simulation.write_polygons(folder / "a.json"),
    )
    artex.train(scene, labels, folder / "model.artex")
    return folder / "model.artex"


@pytest.fixture
def with_town(simulation):
    amplitude = simulation.amplitude.copy()
    amplitude[:, *TOWN.slices] = np.random.default_rng(0).lognormal(0.5, 0.6, TOWN.shape)
    amplitude[:, :, 300:] = np.nan
    return replace(simulation, amplitude=amplitude)


@pytest.fixture
def scene(with_town, tmp_path):
    return with_town.write_scene(tmp_path / "town.tif")


def in_town(window):
    return window.intersection(TOWN).size > window.size / 2


def test_the_unknown_is_asked_about_early_and_the_rest_is_spread_out(model, scene):
    places = artex.suggest(model, scene, count=8, size=13)
    windows = [each.window for each in places]
    assert [window.shape for window in windows] == [(13, 13)] * 8
    assert in_town(windows[0])
    assert places[0].reason == "unlike every class"
    assert sum(map(in_town, windows)) <= 3
    assert all(window.right <= 300 for window in windows)
    assert not any(a.intersection(b).size for a, b in combinations(windows, 2))
    assert artex.suggest(model, scene, count=8, size=13, workers=1) == places


def test_filling_in_the_file_teaches_a_new_class(model, scene, tmp_path):
    asked = tmp_path / "next.geojson"
    result = CliRunner().invoke(command, ["suggest", str(model), str(scene), "-o", str(asked)])
    assert "unlike every class" in result.stdout
    with pytest.raises(artex.ArtexError, match=r"field 'class'.*is empty"):
        artex.train(scene, asked, update=model)

    collection = json.loads(asked.read_text())
    assert [each["properties"]["class"] for each in collection["features"]] == [None] * 10
    collection["features"][0]["properties"]["class"] = "town"
    asked.write_text(json.dumps(collection))
    wiser = artex.train(scene, asked, update=model)

    assert wiser.legend.names == ("shadow", "road", "grass", "trees", "town")
    assert (artex.classify(wiser, scene).values[TOWN.slices] == 5).mean() > 0.8


@pytest.mark.parametrize("name", ["next.gpkg", "next.geojson"])
def test_a_further_round_keeps_the_answers_and_asks_elsewhere(model, with_town, tmp_path, name):
    scene, asked = with_town.write_scene(tmp_path / "s_20240513.tif"), str(tmp_path / name)
    first = artex.suggest(model, scene, asked, count=3)
    with editing(asked, stamp_of(asked)) as layer:
        layer.update(0, None, {"class": "town", "note": "by the church"})
    second = artex.suggest(model, scene, asked, count=2)

    columns = read_shapes(asked).columns
    assert columns["class"] == ["town", None, None]
    assert columns["note"][0] == "by the church"
    assert list(map(str, columns["date"])) == ["2024-05-13"] * 3
    assert not any(each.window.intersection(first[0].window).size for each in second)


def test_label_date_picks_the_scenes_and_other_labels_are_never_replaced(
    model, with_town, tmp_path
):
    scenes = [with_town.write_scene(tmp_path / f"s_2024051{day}.tif") for day in (1, 5)]
    places = artex.suggest(model, scenes, count=3, label_date="2024-05-15")
    assert {each.scene for each in places} == {"s_20240515"}
    with pytest.raises(artex.ArtexError, match="did not make as a file of suggestions"):
        artex.suggest(model, scenes, model.with_name("a.json"))


@pytest.mark.parametrize("name", ["next.gpkg", "next.geojson"])
@pytest.mark.parametrize("georeferenced", [True, False])
def test_the_polygons_come_back_on_the_same_pixels(model, with_town, tmp_path, name, georeferenced):
    simulation = with_town if georeferenced else replace(with_town, georef=Unreferenced())
    scene = simulation.write_scene(tmp_path / "scene.tif")
    artex.suggest(model, scene, tmp_path / name, count=2)  # which nobody filled in
    places = artex.suggest(model, scene, tmp_path / name, count=3)

    placed, whole = place(read_shapes(tmp_path / name), open_scene(scene)), Window(0, 0, 256, 320)
    expected = np.full(whole.shape, -1)
    for number, each in enumerate(places):
        expected[each.window.slices] = number
    np.testing.assert_array_equal(placed.burn(placed.near(whole), whole), expected)


def test_suggestions_keep_within_polygons_or_a_raster(model, scene, tmp_path):
    inside, marks = Window(10, 150, 110, 250), np.zeros((256, 320), "uint8")
    marks[inside.slices] = 1
    polygons = write_shapes(tmp_path / "reachable.gpkg", [square(10, 150, 100)])
    places = artex.suggest(model, scene, count=4, within=polygons)
    assert all(each.window.intersection(inside) == each.window for each in places)
    assert (
        artex.suggest(model, scene, count=4, within=write_raster(tmp_path / "m.tif", marks))
        == places
    )
    with pytest.raises(artex.ArtexError, match="No square of 120 pixels"):
        artex.suggest(model, scene, size=120, within=polygons)


def test_of_several_scenes_the_one_with_the_unknown_comes_first(model, scene):
    places = artex.suggest(model, [model.with_name("a.tif"), scene], count=6)
    assert places[0].scene == "town"
    assert {each.scene for each in places} == {"a", "town"}
