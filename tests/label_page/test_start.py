import numpy as np

import artex_scale as artex
from artex_scale.core.window import Window
from artex_scale.simulate import Flood, simulate
from tests.label_page.test_server import map_of


def test_the_water_map_is_shown_at_once_and_polygons_correct_it(serve, user, tmp_path):
    flood = Flood((256, 384), has_sand=False)
    valley = flood.on(flood.days[3])
    valley.amplitude[:, 10:50, 10:70] *= np.float32([[[0.6]], [[0.22]]])  # smooth, dry ground
    scene = valley.write_scene(tmp_path / "scene.tif")
    client = serve(scene, tmp_path / "labels.gpkg")
    start = map_of(client)[1][0]
    assert (start == artex.classify("water", scene).values).all()
    assert (start[15:45, 15:65] == 2).mean() > 0.9

    user.open(client.url).sees("#status", "built-in map of water")
    user.click("#adopt")
    user.sees("#status", "right on held-out labels")
    assert user.page.locator("#adopt").is_hidden()
    for label in client.json("scenes/0/features")["features"]:
        if (np.max(label["geometry"]["coordinates"][0], axis=0) < (75, 55)).all():
            client.json(f"features/{label['key']}", method="DELETE")
    edit = client.draw(Window(14, 14, 46, 40), "dry")
    client.state_when(lambda s: s["model"]["revision"] == edit["revision"] and not s["training"])

    about, (classes, *_) = map_of(client)
    is_water = classes == 1 + about["classes"].index("water")
    assert is_water[15:45, 45:65].mean() < 0.1
    assert (is_water == (start == 2))[60:].mean() > 0.95


def test_one_undo_takes_back_all_the_squares_of_the_start(serve, tmp_path):
    flood = Flood((256, 384), has_sand=False)
    client = serve(flood.on(flood.days[3]).write_scene(tmp_path / "a.tif"), tmp_path / "a.gpkg")
    client.json("start", {})
    assert len(client.json("scenes/0/features")["features"]) > 8
    client.json("undo", {})
    assert client.json("scenes/0/features")["features"] == []


def test_a_scene_that_the_model_refuses_has_no_start(serve, tmp_path):
    scene = simulate((64, 64)).write_scene(tmp_path / "scene.tif")
    client = serve(scene, tmp_path / "labels.gpkg")
    assert client.settled()["start"] is None
    assert client.request("start", {}).status >= 400
