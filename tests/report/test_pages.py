import json
import re
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
import rasterio
from scipy import ndimage

import artex_scale as artex
from artex_scale.compute.scheduler import open_scheduler
from artex_scale.core.window import Window
from artex_scale.labels import open_labels
from artex_scale.maps.classmap import open_maps
from artex_scale.read import open_scene
from artex_scale.report import panels, quicklook
from artex_scale.simulate import GRASS, SHADOW
from tests.support.browsers import colour_on_screen


def on_screen(page, row, column):
    box = page.locator("#map").bounding_box()
    scale = box["width"] / int(page.get_attribute("#map", "width"))
    return box["x"] + (column + 0.5) * scale, box["y"] + (row + 0.5) * scale


def colour_at(page, row, column):
    """What the screen shows at a pixel of the scene."""
    return colour_on_screen(page, *on_screen(page, row, column))


def chosen_bounds(page):
    """The left, top, right and bottom of the outline that is highlighted."""
    page.wait_for_selector("tr.chosen")
    x, y, width, height = page.eval_on_selector(
        "#chosen", "path => (({x, y, width, height}) => [x, y, width, height])(path.getBBox())"
    )
    return x, y, x + width, y + height


def bounds_of(feature, job):
    x, y = np.transpose(feature["geometry"]["coordinates"][0])
    columns, rows = job.simulation.georef.to_pixels(x, y, "EPSG:4326")
    return columns.min(), rows.min(), columns.max(), rows.max()


def drag_swipe(page, fraction):
    stage = page.locator("#stage").bounding_box()
    page.hover("#swipe span")
    page.mouse.down()
    page.mouse.move(stage["x"] + fraction * stage["width"], stage["y"] + 50)
    page.mouse.up()


def test_the_swipe_parts_scene_from_map_and_layers_switch(job, visit):
    page = visit(job.folder / "map.html")
    depth = ndimage.distance_transform_edt(
        np.pad(job.simulation.truth[30:-30, 30:-30] == GRASS, 30)
    )
    place, grass = np.unravel_index(depth.argmax(), depth.shape), job.simulation.legend.colours[2]

    drag_swipe(page, 0.02)
    assert colour_at(page, *place) == grass
    page.click("#layers >> text=Novelty")
    assert colour_at(page, *place) != grass
    page.click("#layers >> text=Map")
    drag_swipe(page, 0.98)
    assert colour_at(page, *place) != grass


def test_zoom_keeps_the_place_under_the_pointer(job, visit):
    page = visit(job.folder / "map.html")
    image = page.locator("#map")
    before = image.bounding_box()
    x, y = before["x"] + 0.7 * before["width"], before["y"] + 0.6 * before["height"]
    page.mouse.move(x, y)
    page.mouse.wheel(0, -400)
    page.wait_for_function("() => parseFloat(document.getElementById('map').style.width) > 150")
    after = image.bounding_box()
    assert after["width"] > 2 * before["width"]
    assert (x - after["x"]) / after["width"] == pytest.approx(0.7, abs=0.01)
    page.click("#zoom-fit")
    assert image.bounding_box() == pytest.approx(before)


def test_pointing_tells_the_class_confidence_novelty_and_place(job, visit):
    page, (row, column) = visit(job.folder / "map.html"), (100, 250)
    page.mouse.move(*on_screen(page, row, column))
    name, confidence, novelty, pixel, place = page.locator("#readout > span").all_inner_texts()

    def stored(suffix):
        with rasterio.open(job.folder / f"map{suffix}.tif") as raster:
            return raster.read(1)[row, column] * raster.scales[0]

    assert name == job.model.legend.names[job.model.legend.codes.index(stored(""))]
    assert confidence == f"confidence {stored('.confidence'):.0%}"
    assert float(novelty.split()[1]) == pytest.approx(stored(".novelty"), abs=0.051)
    assert pixel == f"row {row}, column {column}"
    east, north = job.simulation.georef.to_world(column + 0.5, row + 0.5, "EPSG:4326")
    assert list(map(float, re.findall(r"[\d.]+", place))) == pytest.approx(
        [float(north), float(east)], abs=2e-4
    )

    page.click("#layers >> text=Confidence")
    assert page.locator("#key .ticks span").all_inner_texts() == ["≤40%", "60%", "80%", "100%"]
    page.click("#layers >> text=Novelty")
    assert f"Unfamiliar above {job.model.novelty.limit:.1f}" in page.inner_text("#key")


@pytest.mark.parametrize("name", ["train.html", "evaluate.html"])
def test_the_mislabelled_polygon_is_listed_first_by_its_id_and_can_be_visited(job, visit, name):
    page = visit(job.folder / name)
    first = page.locator("#disagreements tr[data-panel]").first
    assert first.inner_text().split()[:4] == ["feature", "id", "111", "labels.geojson"]
    assert first.locator("td").all_inner_texts()[:2] == ["shadow", "grass"]
    assert ("held out" in page.inner_text("#disagreements table")) == (name == "train.html")
    first.click()
    assert chosen_bounds(page) == pytest.approx(bounds_of(job.features[11], job), abs=0.1)
    outline, stage = (page.locator(each).bounding_box() for each in ("#chosen", "#stage"))
    assert outline["x"] + outline["width"] / 2 == pytest.approx(
        stage["x"] + stage["width"] / 2, abs=2
    )
    assert outline["width"] > 50
    assert page.locator(".matrix td[title]").count() == 16
    assert page.locator(".reliability circle").count() > 0


def test_after_an_update_a_disputed_label_of_the_old_file_has_its_own_outline(job, visit, tmp_path):
    others = job.simulation.write_polygons(tmp_path / "new.geojson", per_class=4, seed=5)
    collection = json.loads(others.read_text())
    collection["features"] = collection["features"][:12]
    others.write_text(json.dumps(collection))
    artex.train(job.scene, others, update=job.model, report=tmp_path / "update.html")

    page = visit(tmp_path / "update.html")
    first = page.locator("#disagreements tr[data-panel]").first
    assert first.inner_text().split()[:4] == ["feature", "id", "111", "labels.geojson"]
    first.click()
    assert chosen_bounds(page) == pytest.approx(bounds_of(job.features[11], job), abs=1)


def test_a_label_on_another_map_or_a_large_one_opens_that(job, visit, tmp_path, monkeypatch):
    monkeypatch.setattr(quicklook, "LONGEST_SIDE", 128)
    artex.classify(job.model, job.scene, tmp_path / "other.tif")
    maps = [job.folder / "map.tif", tmp_path / "other.tif"]
    artex.evaluate(maps, job.folder / "labels.geojson", report=tmp_path / "two.html")

    page = visit(tmp_path / "two.html")
    assert "drawn at 1:3" in page.inner_text("#caption")
    page.locator("#disagreements tr", has_text="other.tif").first.click()
    assert chosen_bounds(page) == pytest.approx(bounds_of(job.features[11], job), abs=0.1)
    assert page.inner_text("#caption").startswith("other.tif, from row")
    assert "drawn at" not in page.inner_text("#caption")


def test_a_cell_of_the_matrix_shows_where_its_errors_lie(job, visit):
    page = visit(job.folder / "evaluate.html")
    page.click("[data-cell='0,2']")
    page.wait_for_selector("#key >> text=Labelled shadow, mapped as grass")
    for selector in ("#rings", "#outlines"):
        page.eval_on_selector(selector, "path => path.style.display = 'none'")
    for number, is_red in [(11, True), (12, False)]:
        left, top, right, bottom = bounds_of(job.features[number], job)
        colour = colour_at(page, (top + bottom) / 2, (left + right) / 2)
        assert (colour == (220, 38, 38)) == is_red


def test_a_cell_of_the_training_matrix_rings_the_held_out_errors(job, visit):
    page = visit(job.folder / "train.html")
    page.click("[data-cell='0,2']")
    page.wait_for_selector("#key >> text=Rings mark some places where held-out models erred")
    rows = map(float, re.findall(r"M\S+ ([\d.]+)a", page.get_attribute("#rings", "d")))
    _, top, _, bottom = bounds_of(job.features[11], job)
    assert any(top < row < bottom for row in rows)


def test_a_phone_scrolls_with_one_finger_and_zooms_with_two(job, visit):
    phone = {"viewport": {"width": 390, "height": 700}, "has_touch": True, "is_mobile": True}
    page = visit(job.folder / "map.html", **phone)
    touch = page.context.new_cdp_session(page)

    def gesture(*frames):
        kinds = ["touchStart", *["touchMove"] * (len(frames) - 1), "touchEnd"]
        for kind, points in zip(kinds, [*frames, []], strict=True):
            fingers = [{"x": x, "y": y, "id": i} for i, (x, y) in enumerate(points)]
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})

    before = page.locator("#map").bounding_box()
    y = before["y"] + 40
    gesture(*([(270 - gap, y), (270 + gap, y)] for gap in (20, 40, 60)))
    page.wait_for_function("() => parseFloat(document.getElementById('map').style.width) > 250")
    assert page.evaluate("scrollY") == 0
    gesture(*([(300, y - 30 * step)] for step in range(5)))
    page.wait_for_function("() => scrollY > 50")


def test_print_keeps_the_legend_s_colours_and_focus_shows(job, visit):
    page = visit(job.folder / "map.html")
    page.keyboard.press("Tab")
    assert colour_on_screen(
        page,
        *(page.locator("#stage").bounding_box()[side] + gap for side, gap in (("x", 1), ("y", 50))),
    ) == (245, 158, 11)
    page.emulate_media(media="print")
    style = "swatch => getComputedStyle(swatch).printColorAdjust"
    assert page.eval_on_selector(".legend .swatch", style) == "exact"


@pytest.mark.parametrize("name", ["train.html", "map.html", "evaluate.html"])
def test_names_stay_text_and_a_phone_needs_no_sideways_scrolling(job, visit, name):
    page = visit(job.folder / name)
    rows = page.locator(".legend tr").all_inner_texts()
    assert job.awkward in rows[4]
    assert page.locator("#x").count() == 0
    assert sum(float(row.split()[-2]) for row in rows[1:]) == pytest.approx(9.83, abs=0.02)  # km²
    aside, share = (
        page.locator("aside").bounding_box(),
        page.locator(".legend td").last.bounding_box(),
    )
    assert share["x"] + share["width"] <= aside["x"] + aside["width"]
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_an_archive_lists_the_doubtful_scenes_first(job, visit, tmp_path):
    simulation = job.simulation
    simulation.write_scene(tmp_path / "1 ordinary.tif")
    odd = simulation.amplitude * np.float32([3, 0.5])[:, None, None]
    replace(simulation, amplitude=odd).write_scene(tmp_path / "2 odd.tif")
    (tmp_path / "3 broken.tif").write_text("not a raster")
    with pytest.raises(artex.ArtexError):
        artex.classify(job.model, tmp_path, tmp_path / "maps", report=tmp_path / "archive.html")

    page = visit(tmp_path / "archive.html")
    assert page.locator(".gallery h3").all_inner_texts() == ["3 broken", "2 odd", "1 ordinary"]
    assert (
        page.eval_on_selector_all(".gallery img", "all => all.map(i => i.naturalWidth)")
        == [192] * 2
    )
    assert "cannot be opened" in page.inner_text(".gallery .error")
    last = page.locator(".gallery li").last
    assert last.locator(".file").all_text_contents() == ["From1 ordinary.tif", "Map1 ordinary.tif"]
    last.locator("button").click()
    page.wait_for_selector("#caption >> text=1 ordinary")
    assert page.is_visible("#scene")


def test_when_every_scene_fails_the_report_says_so_and_has_today_s_date(job, visit, tmp_path):
    scene, report = job.simulation.write_scene(tmp_path / "a.tif"), tmp_path / "report.html"
    artex.classify(job.model, scene, tmp_path / "maps", report=report)
    scene.write_text("not a raster")
    with pytest.raises(artex.ArtexError):
        artex.classify(job.model, scene, tmp_path / "maps", report=report)
    page = visit(report)
    assert "1 failed" in page.inner_text("header")
    made = datetime.fromisoformat(page.get_attribute("time", "datetime"))
    assert (datetime.now(UTC) - made).total_seconds() < 600


@pytest.mark.parametrize("by", [None, "day"])
def test_an_archive_plots_each_class_s_area_against_time(job, visit, tmp_path, by):
    for day, rows in [("20240501", 256), ("20240513", 128), ("20240601", 64)]:
        amplitude = job.simulation.amplitude.copy()
        amplitude[:, rows:] = np.nan
        replace(job.simulation, amplitude=amplitude).write_scene(tmp_path / f"s_{day}.tif")
    output = tmp_path / ("maps.zarr" if by else "maps")
    summary = artex.classify(job.model, tmp_path, output, by=by, report=tmp_path / "r.html")

    page = visit(tmp_path / "r.html")
    assert page.locator(".chart").count() == 5
    points = page.locator(".chart").first.locator("title").all_text_contents()
    assert points == [
        f"{each.date}: {each.classes[0]['area_km2']:.3g} km²"
        for each in summary.periods or summary.scenes
    ]
    assert page.locator("#periods button").count() == (3 if by else 0)


def test_the_scene_lies_under_a_map_that_was_warped(job, tmp_path):
    artex.classify(job.model, job.scene, tmp_path / "map.tif", crs="EPSG:3035", resolution=15)
    (warped,) = open_maps(tmp_path / "map.tif")
    small = quicklook.of_map(warped)
    with open_scheduler(1) as scheduler:
        planes = quicklook.backscatter_under(small, open_scene(job.scene), scheduler)
    assert (np.isnan(planes[0]) == (small.classes < 0)).mean() > 0.99
    shadow = job.simulation.amplitude[0][job.simulation.truth == SHADOW]
    assert np.nanmedian(planes[0][small.classes == 0]) == pytest.approx(np.median(shadow), rel=0.1)


def test_a_large_scene_is_averaged_and_sampled_on_one_grid(job, monkeypatch):
    monkeypatch.setattr(quicklook, "step_for", lambda *_: 5)
    monkeypatch.setattr(quicklook, "_TILE", 128)
    scene = open_scene(job.scene)
    with open_scheduler(1) as scheduler:
        planes, (small, coverage) = (
            quicklook.backscatter(scene, scheduler),
            quicklook.of_model(
                job.model, scene, open_labels(job.folder / "labels.geojson"), scheduler
            ),
        )
    classes = open_maps(job.folder / "map.tif")[0].read(Window.whole(scene.shape))
    assert planes.shape[1:] == small.classes.shape == (52, 77)
    assert planes[1, 30, -1] == pytest.approx(
        job.simulation.amplitude[1, 150:155, 380:].mean(), rel=1e-5
    )
    np.testing.assert_array_equal(small.classes[:-1], classes[2::5, 2::5])
    np.testing.assert_array_equal(coverage[0], np.bincount(classes.ravel()))


def test_even_noise_fits_a_page(job):
    grid = replace(open_scene(job.scene).grid, shape=(2000, 3000))
    noise = np.random.default_rng(0).integers(0, 250, grid.shape, np.uint8)
    planes = {"classes": noise % 5, "confidence": noise, "novelty": noise}
    small = quicklook.Quicklook(grid, grid.window, 1, job.model.legend, planes)
    (panel,) = panels.as_json([panels.Panel("noise", small, np.ones((2, 4)))])
    assert len(json.dumps(panel)) < 11e6
    assert panel["map"] == {"step": 2, "width": 1500, "height": 1000}
