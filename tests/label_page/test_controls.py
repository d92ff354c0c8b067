"""What the page shows, keeps and tells, in Chromium on a laptop's screen."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import shapely

import artex_scale as artex
from artex_scale.cli import console
from artex_scale.core.legend import _oklab, from_hex
from artex_scale.core.window import Window
from artex_scale.label_page.document import Document
from artex_scale.labels import open_labels
from artex_scale.read import open_scene
from artex_scale.read.formats.shapes import read_shapes
from artex_scale.simulate import Flood
from tests.support.browsers import colour_on_screen
from tests.support.labels import square, write_raster, write_shapes

A, B, C = (Window(40, left, 80, left + 40) for left in (40, 120, 200))


def classes_in(path):
    return read_shapes(path).columns.get("class", [])


def is_in_view(page, selector):
    """Whether all four corners of an element are on the screen, with nothing over them."""
    return page.evaluate(  # in one step, since the page may replace the element at any time
        """(selector) => {
            const node = document.querySelector(selector);
            node.style.pointerEvents = "auto";
            const { left, top, right, bottom } = node.getBoundingClientRect();
            return [left + 4, right - 4].every((x) => [top + 4, bottom - 4].every((y) =>
                node.contains(document.elementFromPoint(x, y))));
        }""",
        selector,
    )


@pytest.fixture
def slipped(simulation, tmp_path):
    """Labels of four classes, of which the 12th is grass but labelled as shadow."""
    labels = simulation.write_polygons(tmp_path / "labels.geojson")
    collection = json.loads(labels.read_text())
    collection["features"][11]["properties"] = collection["features"][0]["properties"]
    labels.write_text(json.dumps(collection))
    return labels


@pytest.mark.parametrize("name", ["a.gpkg", "a.geojson"])
def test_classes_may_be_numbers_or_names_in_any_mixture(user, serve, scene, tmp_path, name):
    user.open(serve(scene, labels := tmp_path / name).url)
    for class_name, window in [("1", A), ("0", B)]:
        user.name(class_name)
        user.draw(window)
    user.sees("#classes li + li", "0")
    user.rename(1, "dry")
    user.waits()
    assert artex.train(scene, labels).legend.names == ("1", "dry")
    user.click("#undo")
    user.until(lambda: user.classes() == ["1", "0"])
    user.name("007")
    user.sees("#file", "not saved. 007 would be read as a code")
    assert classes_in(labels) == ["1", "0"]


def test_an_edit_that_cannot_be_read_back_is_taken_back(user, serve, scene, tmp_path):
    user.open(serve(scene, labels := tmp_path / "a.geojson").url)
    user.name("12:30")  # which OGR reads as a time
    user.draw(A)
    user.sees("#file", "An edit was not saved.")
    user.until(lambda: not user.labels())
    assert json.loads(labels.read_text())["features"] == []


def test_two_pages_and_a_gis_share_a_file(user, serve, scene, tmp_path):
    user.open(serve(scene, labels := tmp_path / "a.gpkg").url)
    other = serve(scene, labels)
    with closing(sqlite3.connect(f"{labels.as_uri()}?mode=ro&nolock=1", uri=True)) as gis:
        user.name("water")
        user.draw(A)
        other.draw(B, "land")
        user.draw(C)
        user.until(lambda: sorted(str(n) for n, _ in user.labels()) == ["land", "water", "water"])
        user.waits()
        assert gis.execute("SELECT count(*) FROM a").fetchall() == [(3,)]


@pytest.mark.parametrize("lost", ["request", "answer", "file"])
def test_an_edit_is_shown_as_unsaved_until_it_is_saved_once(user, serve, scene, tmp_path, lost):
    user.open(serve(scene, labels := tmp_path / "a.gpkg").url)
    user.name("water")
    user.waits()
    is_lost = [True]

    def drop(route):
        if is_lost and lost == "answer":
            route.fetch()
        route.abort() if is_lost and lost != "file" else route.continue_()

    user.page.route("**/features?edit=*", drop)
    away = labels.rename(tmp_path / "away.gpkg") if lost == "file" else labels
    user.draw(A)
    user.sees("#file", "Not saved yet: 1 edit.")
    assert is_in_view(user.page, "#problem")
    is_lost.clear()
    away.rename(labels)
    user.sees("#file", "Every edit is saved.")
    assert classes_in(labels) == ["water"] == [name for name, _ in user.labels()]


def test_a_few_dropped_requests_cost_no_click(user, serve, scene, tmp_path):
    user.open(serve(scene, labels := tmp_path / "a.gpkg").url)
    user.name("water")
    user.waits()
    polls = []
    user.page.route(
        "**/state?*", lambda route: polls.append(route) or len(polls) > 3 or route.abort()
    )
    user.until(lambda: len(polls) > 3)  # and the last is left unanswered
    user.draw(A)
    user.waits()
    assert classes_in(labels) == ["water"]
    polls[-1].continue_()


def test_a_word_for_no_label_can_be_renamed_beside_numbers(user, serve, scene, tmp_path):
    boxes = [square(30, 30, 20), square(60, 60, 20)]
    labels = write_shapes(tmp_path / "a.gpkg", boxes, **{"class": ["2", "null"]})
    user.open(serve(scene, labels).url)
    user.until(lambda: user.classes() == ["2", "null"])
    user.rename(1, "water")
    user.waits()
    assert classes_in(labels) == ["2", "water"]


def test_both_lobes_of_a_crossed_polygon_are_saved(user, serve, scene, tmp_path):
    user.open(serve(scene, labels := tmp_path / "a.gpkg").url)
    user.name("water")
    user.click_at((40, 40), (40, 100), (100, 40), (100, 100))
    user.press("Enter")
    user.until(lambda: len(user.labels()) == 2)
    saved = open_labels(labels).outlines(open_scene(scene).grid).values()
    assert sum(each.area for each in saved) == pytest.approx(1800, rel=0.05)


def test_a_reshaping_that_the_layer_cannot_hold_is_refused_and_undrawn(
    user, serve, scene, tmp_path
):
    user.open(serve(scene, labels := tmp_path / "a.gpkg").url)
    user.name("water")
    user.draw(A)
    user.press("s")
    user.click_at((60, 60))
    user.sees("#hint", "feature id 1")
    before = read_shapes(labels).digest()
    user.drag((40, 40), (50, 80), (60, 130))
    user.sees("#file", "let no edges cross")
    user.until(lambda: np.allclose([box for _, box in user.labels()], [A], atol=2))
    assert read_shapes(labels).digest() == before


def test_after_a_rename_is_undone_polygons_get_the_old_name(user, serve, scene, tmp_path):
    user.open(serve(scene, labels := tmp_path / "a.gpkg").url)
    for name, window in [("land", A), ("water", B)]:
        user.name(name)
        user.draw(window)
    user.rename(1, "lake")
    user.press("Control+z")
    user.draw(C)
    user.waits()
    assert classes_in(labels) == ["land", "water", "water"]
    user.until(lambda: user.classes() == ["land", "water"])


def test_undo_goes_to_the_date_and_place_of_what_it_undoes(user, serve, simulation, tmp_path):
    for day in ("20240513", "20240525"):
        simulation.write_scene(tmp_path / f"s_{day}.tif")
    user.open(serve(tmp_path / "s_*.tif", labels := tmp_path / "a.gpkg").url)
    user.name("water")
    user.draw(A)
    user.waits()
    user.page.evaluate("location.hash = '1/4/200/300'")
    user.page.wait_for_selector("#scene[data-scene='1']")
    user.press("Control+z")
    view = pytest.approx([0, 4, 60, 60], abs=0.9)
    user.until(lambda: list(map(float, user.page.url.split("#")[1].split("/"))) == view)
    assert classes_in(labels) == []


def test_keys_work_wherever_a_click_has_left_the_focus(user, serve, simulation, tmp_path):
    for day in ("20240513", "20240525", "20240606"):
        simulation.write_scene(tmp_path / f"s_{day}.tif")
    labels = simulation.write_polygons(tmp_path / "a.geojson", per_class=2)
    user.open(serve(tmp_path / "s_*.tif", labels, label_date="all").url)
    user.page.wait_for_selector("#overlay[data-revision]")
    user.draw(A)
    user.draw(B)
    user.click("#undo")
    user.page.keyboard.down(" ")
    assert not user.page.is_visible("#overlay")
    user.page.keyboard.up(" ")
    user.waits()
    assert user.page.is_visible("#overlay")
    assert len(classes_in(labels)) == 9

    user.page.focus("#frame")
    user.page.select_option("#frame", "1")
    user.page.wait_for_selector("#scene[data-scene='1']")
    user.press("2")
    user.sees("#classes [aria-pressed=true]", "road")
    user.press("]")
    user.page.wait_for_selector("#scene[data-scene='2']")
    before = user.page.url
    user.press("ArrowUp")
    assert (user.page.input_value("#frame"), user.page.url == before) == ("2", False)

    user.page.focus("#redo")
    user.press("Shift+Tab")  # which reaches Undo, and then Space is the button's
    user.press(" ")
    user.waits()
    assert len(classes_in(labels)) == 8


def test_messages_and_buttons_stay_in_view_on_a_laptop(user, serve, scene, slipped):
    user.open(serve(scene, slipped).url)
    parts = [
        "#classes li:nth-child(4)",
        "#file",
        "#hint",
        "#status",
        "#suggested",
        "#disputed",
        "#undo",
        "#save",
        "#class-name",
    ]
    user.page.wait_for_selector("#disputed:enabled", timeout=120_000)
    user.press("n")
    for action, selector, text in [
        (lambda: user.press("g"), "#place", "unsure"),
        (lambda: user.click("#disputed"), "#place", "disputes"),
        (lambda: user.click("#save"), "#saved", "Saved as"),
    ]:
        action()
        user.sees(selector, text)
        user.page.wait_for_selector(selector)
        assert [each for each in [*parts, selector] if not is_in_view(user.page, each)] == []
    for number in range(12):
        user.name(f"class {number}")
    user.sees("#classes", "class 11")
    assert [each for each in [*parts, "#copy"] if not is_in_view(user.page, each)] == []


def test_a_label_that_teaches_nothing_says_so(user, serve, simulation, tmp_path):
    amplitude = simulation.amplitude.copy()
    amplitude[:, 150:, 250:] = np.nan
    scene = replace(simulation, amplitude=amplitude).write_scene(tmp_path / "scene.tif")
    user.open(serve(scene, tmp_path / "a.gpkg").url)
    notes = user.page.locator(".leaflet-tooltip")
    user.name("NA")
    user.draw(C)
    user.sees(".leaflet-tooltip", "“NA”, which stands for no label")
    user.name("dry")
    user.draw(Window(120, 20, 220, 140))
    user.name("water")
    user.draw(Window(180, 280, 220, 320))
    user.until(lambda: sum("wholly on nodata" in text for text in notes.all_text_contents()) == 1)
    user.draw(Window(130, 30, 160, 60))
    user.until(
        lambda: sum("overlapping another" in text for text in notes.all_text_contents()) == 2
    )
    user.press("Control+z")
    user.until(lambda: notes.count() == 2)


def test_the_next_date_is_the_next_day_on_the_same_ground(user, serve, tmp_path):
    flood = Flood((160, 224))
    for day in flood.days[:2]:
        flood.write_frames(tmp_path / "scenes", day)
    user.open(serve(tmp_path / "scenes", tmp_path / "a.gpkg").url)

    def shown():
        user.page.mouse.move(842, 312)
        user.page.mouse.move(843, 313)
        title = user.page.locator("#frame :checked").inner_text()
        return title[:10], title[-4:], user.page.locator("#readout span").last.inner_text()

    user.page.evaluate("location.hash = '0/3/80/110'")
    user.until(lambda: "/110.0" in user.page.url)
    first = shown()
    for key, scene, day in [("]", 2, flood.days[1]), ("[", 0, flood.days[0])]:
        user.press(key)
        user.page.wait_for_selector(f"#scene[data-scene='{scene}']")
        assert shown() == (str(day), *first[1:])
        assert "/3/" in user.page.url


def test_classes_keep_their_keys_after_a_restart(user, serve, scene, tmp_path):
    user.open(serve(scene, labels := tmp_path / "a.gpkg").url)
    for name in ("water", "town", "forest"):
        user.name(name)
    user.sees("#classes", "forest")
    for key, window in zip("231", (A, B, C), strict=True):
        user.press(key)
        user.draw(window)
    user.waits()
    user.open(serve(scene, labels).url)
    user.until(user.classes)
    assert user.classes() == ["water", "town", "forest"]


def test_each_label_under_the_pointer_can_be_selected(user, serve, scene, tmp_path):
    boxes = [square(60, 60, 20), square(60, 60, 20), square(30, 30, 100)]
    labels = write_shapes(tmp_path / "a.gpkg", boxes, **{"class": list("abc"), "id": [7, 8, 9]})
    user.open(serve(scene, labels).url)
    user.until(user.labels)
    user.press("s")
    for title in ("id 7.", "id 8.", "id 9.", "id 7."):
        user.click_at((70, 70))
        user.sees("#hint", title)
    user.drag((70, 70), (80, 80), (200, 200))
    user.waits()
    moved = open_labels(labels).outlines(open_scene(scene).grid)[0]
    assert moved.bounds == pytest.approx((190, 190, 210, 210), abs=1)


def test_messages_give_a_next_step_and_go_when_it_is_taken(
    user, serve, simulation, slipped, tmp_path
):
    for frame in ("a", "b"):
        simulation.write_scene(tmp_path / f"s_20240513_{frame}.tif")
    client = serve(tmp_path / "s_*.tif", slipped)
    user.open(client.url)
    for key, advice in [("c", "unsure. Draw"), ("n", "unlike every class. Draw")]:
        user.press(key)
        user.sees("#hint", advice)
    user.press("m")
    disputes = client.settled()["disputes"]
    assert [each["number"] for each in disputes].count(11) == 1
    user.sees("#disputed", f"({len(disputes)})")
    user.press("x")
    user.sees("#place", "This label is shadow")

    box = user.page.locator("path.selected").bounding_box()
    middle = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    user.page.keyboard.down(" ")
    assert np.ptp(colour_on_screen(user.page, *middle)) < 3  # the scene is grey
    user.page.keyboard.up(" ")
    assert np.ptp(colour_on_screen(user.page, *middle)) > 20
    user.press("3")
    assert user.page.inner_text("#place") == ""
    user.waits()
    assert 11 not in [each["number"] for each in client.state_when(bool)["disputes"]]


@pytest.mark.parametrize("names", [["water", "sand", "town"], ["cleared", "sand", "town", "water"]])
def test_new_classes_get_colours_that_differ_and_only_water_is_blue(
    user, serve, scene, tmp_path, names
):
    user.open(serve(scene, tmp_path / "a.gpkg").url)
    for name in names:
        user.name(name)
    user.until(lambda: user.classes() == names)
    shown = user.page.locator("#classes input").evaluate_all("all => all.map(each => each.value)")
    colours = np.array(list(map(from_hex, shown)))
    assert min(np.linalg.norm(a - b) for a, b in combinations(_oklab(colours), 2)) > 0.12
    is_blue = (colours[:, 2] > colours[:, 1]) & (colours[:, 1] > colours[:, 0])
    assert is_blue.tolist() == [name == "water" for name in names]


def test_the_terminal_has_the_details_of_a_fault(user, serve, scene, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Document, "_date_values", lambda *_: 1 / 0)
    with console.messages():
        user.open(serve(scene, tmp_path / "a.gpkg").url)
        user.name("water")
        user.draw(A)
        user.sees("#notice", "the terminal has the details")
    assert "self._date_values(now, scene)" in capsys.readouterr().err
    user.until(lambda: not user.labels())


def test_a_sample_is_filled_in_point_by_point_and_gives_nothing_away(
    user, serve, simulation, scene, tmp_path
):
    places = [(30 + 17 * n, 20 + 28 * n) for n in range(12)]
    fields = {"class": [""] * 12, "Stratum": ["secret a"] * 6 + ["secret b"] * 6}
    points = [shapely.Point(column + 0.5, row + 0.5) for row, column in places]
    sample = write_shapes(tmp_path / "points.gpkg", points, **fields, weight=np.arange(12) + 0.25)
    before, answers, order = read_shapes(sample), [], []
    user.page.on("response", lambda each: "backscatter" in each.url or answers.append(each))
    user.open((client := serve(scene, sample)).url)
    user.name("upper")
    user.name("lower")
    user.sees("#classes", "lower")
    user.waits()

    def point_on_show(number):
        user.sees("#place", f"Point {number} of 12.")
        return places.index(tuple(int(float(each)) for each in user.page.url.split("/")[-2:]))

    user.press(".")  # the first cannot be told yet
    for number in [*range(2, 13), 1]:
        order.append(point_on_show(number))
        assert user.page.locator("#map path").count() == 2  # its pixel, and a ring round that
        user.press("1" if order[-1] < 5 else "2")
    user.sees("#place", "All are filled in.")
    assert np.abs(np.diff(np.array(order) < 6)).sum() > 2
    after = read_shapes(sample)
    assert after.columns == before.columns | {"class": ["upper"] * 5 + ["lower"] * 7}
    assert after.geometries.tolist() == before.geometries.tolist()

    user.press(".")
    point_on_show(2)
    user.press("Delete")
    user.sees("#place", "1 left")
    assert classes_in(sample)[order[0]] is None
    user.press(".")
    point_on_show(3)
    user.press("Control+z")
    user.sees("#place", "Point 2 of 12. All are filled in.")
    assert client.settled()["model"] is None
    assert not user.page.is_visible("#save")
    assert not any("secret" in each.text() for each in answers if "/features" in each.url)


def test_a_sample_offers_its_map_s_classes_and_evaluate_reads_the_answers(
    user, serve, simulation, scene, tmp_path
):
    names = dict(zip(simulation.legend.codes, simulation.legend.names, strict=True))
    class_map = write_raster(tmp_path / "map.tif", simulation.truth, names=names, nodata=0)
    drawn = artex.sample(class_map, sample := tmp_path / "points.gpkg", count=16)
    user.open(serve(scene, sample).url)
    user.until(lambda: user.classes() == sorted(names.values()))
    for number in range(1, 17):
        user.sees("#place", f"Point {number} of 16.")
        row, column = (int(float(each)) for each in user.page.url.split("/")[-2:])
        user.press(str(user.classes().index(names[simulation.truth[row, column]]) + 1))
    user.sees("#place", "All are filled in.")
    areas = artex.evaluate(class_map, sample).areas.area.value
    assert areas == pytest.approx([each["area"] for each in drawn.classes])
