import gzip
import http.client
import io
import json
import shlex
import socket
from dataclasses import replace
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
import shapely
from click.testing import CliRunner
from PIL import Image

import artex_scale as artex
from artex_scale.cli import artex as command
from artex_scale.core.window import Window
from artex_scale.geo.georef import Unreferenced
from artex_scale.label_page import learner, views
from artex_scale.labels import open_labels
from artex_scale.read import open_scene
from artex_scale.read.formats.shapes import read_shapes
from artex_scale.simulate import GRASS, SHADOW, squares_inside
from tests.support.labels import square, write_shapes

WHOLE = "window=0,0,256,384"


def map_of(client, query=f"{WHOLE}&step=1"):
    with client.request(f"scenes/0/map?{query}") as response:
        about, content = json.loads(response.headers["Artex-View"]), response.read()
    planes = np.frombuffer(gzip.decompress(content), np.uint8)
    return about, planes.reshape(3, about["height"], about["width"])


def outline_of(client):
    return json.loads(client.request("").read().decode().split('/json">')[1].split("<")[0])


def squares(simulation, code, count):
    return squares_inside(simulation.truth == code, count, 12, np.random.default_rng(0))


@pytest.mark.parametrize("name", ["labels.gpkg", "labels.geojson"])
def test_the_saved_model_is_train_s_and_the_view_is_classify_s(
    serve, simulation, scene, tmp_path, name
):
    client = serve(scene, tmp_path / name, seed=3)
    for code, class_name in [(SHADOW, "shadow"), (GRASS, "grass")]:
        for window in squares(simulation, code, 3):
            client.draw(window, class_name)
    client.json("model", {})

    trained = artex.train(scene, tmp_path / name, tmp_path / "trained.artex", seed=3)
    assert (tmp_path / "labels.artex").read_bytes() == (tmp_path / "trained.artex").read_bytes()
    about, planes = map_of(client, "window=31,50,200,384&step=1")
    expected = artex.classify(trained, scene, confidence=True).compute()
    assert (about["window"], about["classes"]) == ([31, 50, 200, 384], ["grass", "shadow"])
    np.testing.assert_array_equal(planes[0], expected.classes[31:200, 50:])
    np.testing.assert_allclose(planes[1] / 100, expected.confidence[31:200, 50:], atol=0.0051)


def test_drafts_follow_each_edit_without_full_training(
    serve, simulation, scene, tmp_path, monkeypatch
):
    monkeypatch.setattr(learner, "_PAUSE", 600)
    client = serve(scene, simulation.write_polygons(tmp_path / "labels.geojson"))
    client.settled()
    trees = simulation.truth == simulation.legend.codes[3]

    def share_of_trees_mapped_as(name, edit):
        client.state_when(lambda state: state["model"]["revision"] == edit["revision"])
        about, planes = map_of(client)
        assert about["isDraft"]
        return (np.array(["", *about["classes"]])[planes[0]] == name)[trees].mean()

    edit = client.json("classes", {"name": "trees", "new_name": "forest"})
    assert share_of_trees_mapped_as("forest", edit) > 0.8
    for feature in client.json("scenes/0/features")["features"]:
        if feature["name"] == "forest":
            edit = client.json(f"features/{feature['key']}", method="DELETE")
    assert share_of_trees_mapped_as("forest", edit) == 0
    for window in squares(simulation, simulation.legend.codes[3], 4):
        edit = client.draw(window, "wood")
    assert share_of_trees_mapped_as("wood", edit) > 0.8


def test_a_wide_view_gets_a_preview_and_then_the_true_map(
    serve, simulation, scene, tmp_path, monkeypatch
):
    monkeypatch.setattr(views, "FEW_PIXELS", 10_000)
    monkeypatch.setattr(views, "COARSEST", 128)
    monkeypatch.setattr(views, "_BLOCK", 128)
    labels = simulation.write_polygons(tmp_path / "labels.geojson")
    client = serve(scene, labels, workers=2)
    client.request(f"scenes/0/backscatter?{WHOLE}&step=4&bands=0").close()
    client.state_when(lambda state: state["read"] == 1 and not state["training"])

    with client.request(f"scenes/0/backscatter?{WHOLE}&step=4&bands=0") as response:
        picture = np.array(Image.open(io.BytesIO(response.read())).convert("L"))
    means = simulation.amplitude[0].reshape(64, 4, 96, 4).mean(axis=(1, 3))
    assert np.corrcoef(picture.ravel(), np.log(means).ravel())[0, 1] > 0.98
    preview = map_of(client, f"{WHOLE}&step=4")[1][0]
    assert (preview == simulation.truth[2::4, 2::4]).mean() > 0.7
    shares = [map_of(client, f"{WHOLE}&step=4&refine={r}")[0]["true"] for r in ("false", "true")]
    assert shares == [0, 2 / 6]
    for _ in range(2):
        about, planes = map_of(client, f"{WHOLE}&step=4&refine=true")
    assert about["true"] == 1
    expected = artex.classify(artex.train(scene, labels), scene).values
    np.testing.assert_array_equal(planes[0], expected[2::4, 2::4])


def test_suggestions_avoid_labels_and_the_slip_is_disputed(serve, simulation, scene, tmp_path):
    client = serve(scene, labels := simulation.write_polygons(tmp_path / "labels.geojson"))
    slip = client.json("scenes/0/features")["features"][11]["key"]
    slip = client.json(f"features/{slip}", {"scene": 0, "name": "shadow"}, "PATCH")["key"]
    first = client.settled()["disputes"][0]
    assert (first["key"], first["labelled_as"], first["mapped_as"]) == (slip, "shadow", "grass")
    grid, places = open_scene(scene).grid, client.json("scenes/0/suggestions")
    assert len(places) == 10
    for each in places:
        assert open_labels(labels).read(grid, Window(*each["window"])).classes.max() < 0


def test_labels_take_the_date_on_show_and_appear_only_on_it(serve, simulation, tmp_path):
    for day in ("20240513", "20240525"):
        simulation.write_scene(tmp_path / f"s_{day}.tif")
    client = serve(tmp_path / "s_*.tif", labels := tmp_path / "labels.gpkg")
    client.draw(Window(10, 10, 20, 20), "water", scene=1)
    assert list(map(str, read_shapes(labels).columns["date"])) == ["2024-05-25"]
    assert [len(client.json(f"scenes/{n}/features")["features"]) for n in (0, 1)] == [0, 1]

    assert outline_of(serve(tmp_path / "s_*.tif", labels))["start"] == 1

    always = serve(tmp_path / "s_*.tif", tmp_path / "always.gpkg", label_date="all")
    always.draw(Window(10, 10, 20, 20), "water", scene=1)
    assert [len(always.json(f"scenes/{n}/features")["features"]) for n in (0, 1)] == [1, 1]


@pytest.mark.parametrize("name", ["labels.gpkg", "labels.geojson"])
@pytest.mark.parametrize("georeferenced", [True, False])
def test_a_polygon_labels_the_pixels_that_it_was_drawn_on(
    serve, simulation, tmp_path, name, georeferenced
):
    simulation = simulation if georeferenced else replace(simulation, georef=Unreferenced())
    scene, window = simulation.write_scene(tmp_path / "scene.tif"), Window(100, 30, 120, 45)
    client = serve(scene, tmp_path / name)
    client.draw(window, "water")
    grid = open_scene(scene).grid
    classes = open_labels(tmp_path / name).read(grid, grid.window).classes
    assert Window.bounding(classes >= 0) == window
    (shown,) = client.json("scenes/0/features")["features"]
    bounds = shapely.geometry.shape(shown["geometry"]).bounds
    assert bounds == pytest.approx((30, 100, 45, 120), abs=0.01)


def test_an_edit_made_outside_is_shown_and_never_overwritten(serve, simulation, scene, tmp_path):
    client = serve(scene, labels := simulation.write_polygons(tmp_path / "a.geojson", per_class=1))
    first = client.json("scenes/0/features")["features"][0]["key"]
    collection = json.loads(labels.read_text())
    collection["features"][0]["properties"] |= {"class": "lake", "code": 9}
    labels.write_text(json.dumps(collection))

    refusal = client.request(f"features/{first}", method="DELETE")
    assert (refusal.status, b"Another program" in refusal.read()) == (409, True)
    client.draw(Window(0, 0, 9, 9), "town")
    assert read_shapes(labels).columns["class"] == ["lake", "road", "grass", "trees", "town"]

    labels.write_text('{"type": "FeatureColl')
    assert "cannot be read" in client.state_when(lambda s: "unreadable" in s)["unreadable"]
    assert client.request("undo", {}).status == 503
    assert labels.read_text() == '{"type": "FeatureColl'


def test_new_labels_use_the_file_s_own_fields_for_their_class(serve, scene, tmp_path):
    boxes = [square(10, left, 10) for left in (10, 30, 50)]
    fields = {"cover": ["sea", "sea", "ice"], "cover_id": [10, 10, 20], "by": ["A", "B", "C"]}
    client = serve(
        scene, labels := write_shapes(tmp_path / "a.gpkg", boxes, **fields), field="cover"
    )
    client.draw(Window(50, 50, 60, 60), "ICE")
    client.draw(Window(70, 50, 80, 60), "land")
    client.json("classes", {"name": "sea", "new_name": "water", "colour": "#000080"})
    assert read_shapes(labels).columns == {
        "cover": ["water", "water", "ice", "ice", "land"],
        "cover_id": [10, 10, 20, 20, 21],
        "by": ["A", "B", "C", None, None],
        "colour": ["#000080", "#000080", None, None, None],
    }

    coded = serve(scene, write_shapes(tmp_path / "b.gpkg", boxes, code=[1, 1, 2]))
    assert b"give the class a number" in coded.request("classes", {"name": "land"}).read()


def test_it_answers_only_its_own_page_and_serves_only_its_own_files(serve, scene, tmp_path):
    client = serve(scene, tmp_path / "labels.gpkg")
    address = urlsplit(client.url)
    (listening,) = (
        each for each in psutil.Process().net_connections() if each.laddr.port == address.port
    )
    assert listening.laddr.ip == address.hostname == "127.0.0.1"

    def status(path, method="GET", **headers):
        connection = http.client.HTTPConnection(address.netloc)
        connection.request(method, path, headers=headers)
        return connection.getresponse().status

    own = address.path
    assert status(own) == status(own, Host="localhost:9", Origin="http://localhost:9") == 200
    assert status("/") == status(own[:-2] + "/") == status("/scenes/0") == 403
    assert status(own, Host="example.org") == status(own, Host="127.0.0.1.example.org") == 403
    for origin in ("http://example.org", "null", "http://127.0.0.1:9"):
        assert status(f"{own}undo", "POST", Origin=origin) == 403
    for path in ("scenes/1", "static/../launch.py", "static/..%2Flaunch.py", "display/parts.html"):
        assert status(own + path) == 404
    for query in ("window=0,0,9&step=1", f"{WHOLE}&step=3", "window=900,0,999,9&step=1"):
        assert status(f"{own}scenes/0/backscatter?bands=0&{query}") == 400
    assert client.request("features", {"scene": 0, "geometry": {"type": "x"}}).status == 400
    assert "default-src 'self'" in client.request("").headers["Content-Security-Policy"]


def test_what_cannot_work_is_refused_before_a_file_is_made(scene, tmp_path):
    def refusal(*arguments):
        result = CliRunner().invoke(command, ["label", "--no-browser", *map(str, arguments)])
        assert result.exit_code == 1
        return result.stderr

    labels = tmp_path / "labels.gpkg"
    assert "give a .gpkg or .geojson" in refusal(scene, "--labels", tmp_path / "a.shp")
    assert "missing.tif" in refusal(tmp_path / "missing.tif", "--labels", labels)
    assert "is also an input" in refusal(scene, "--labels", labels, "-o", scene)
    assert [path.name for path in tmp_path.iterdir()] == ["scene.tif"]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "give another" in refusal(
            scene, "--labels", labels, "--port", taken.getsockname()[1]
        )


def test_the_command_on_the_page_maps_the_scenes(serve, simulation, scene, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scene = scene.rename("it's a scene.tif")
    box = [500_000, 4_998_000, 503_000, 5_000_000, "EPSG:32633"]
    client = serve(scene, simulation.write_polygons("a.geojson"), "m.artex", bbox=box)
    client.json("model", {})
    result = CliRunner().invoke(command, shlex.split(outline_of(client)["command"])[1:])
    assert result.exit_code == 0, result.output
    grid, mapped = open_scene(scene).grid, open_labels(tmp_path / "maps" / scene.name)
    assert Window.bounding(mapped.read(grid, grid.window).classes >= 0) == Window(0, 0, 200, 300)


def test_a_draft_does_not_learn_where_two_classes_overlap(
    serve, simulation, scene, tmp_path, monkeypatch
):
    monkeypatch.setattr(learner, "_PAUSE", 600)
    client = serve(scene, simulation.write_polygons(tmp_path / "labels.geojson", per_class=1))
    client.settled()
    (window,) = squares_inside(simulation.truth == GRASS, 1, 30, np.random.default_rng(0))
    for name, inset in [("grass", 0), ("shadow", 2)]:
        edit = client.draw(np.add(window, [inset, inset, -inset, -inset]), name)
        client.state_when(lambda state, edit=edit: state["model"]["revision"] == edit["revision"])
    assert (map_of(client)[1][0][window.slices] == GRASS).mean() > 0.9
