"""Reports name the right label, place and area, to a mouse, a finger, a keyboard and a printer."""

import base64
import json
import re
import shutil
import zlib
from dataclasses import replace

import geopandas
import numpy as np
import pytest
import shapely
from affine import Affine
from matplotlib.figure import Figure

import artex_scale as artex
from artex_scale.core.legend import Legend
from artex_scale.geo.georef import AffineGrid
from artex_scale.report import archive, quicklook
from artex_scale.simulate import FLOOD, GRID, LAND, Flood
from tests.support.browsers import colour_on_screen
from tests.support.labels import write_raster, write_shapes

PHONE = {"viewport": {"width": 390, "height": 700}, "has_touch": True, "is_mobile": True}


def numbers(text):
    return [float(each) for each in re.findall(r"\d+\.?\d*", text.replace(",", ""))]


def rings(page):
    """The row and column in the middle of each ring."""
    found = re.findall(r"M(\S+) ([\d.]+)a(\S+)", page.get_attribute("#rings", "d"))
    return sorted((int(float(y)), int(float(x) + float(radius))) for x, y, radius in found)


@pytest.fixture(scope="module")
def flood(tmp_path_factory):
    """Four days of two frames that overlap, of which one is damaged, and reports of them."""
    folder, flood = tmp_path_factory.mktemp("flood"), Flood((160, 224), has_sand=False)
    days = flood.days[2:6]
    frames = [flood.write_frames(folder / "scenes", day) for day in days]
    drawn = replace(flood.on(days[1]), legend=Legend.of({LAND: "land", FLOOD: "water"}))
    labels = drawn.write_polygons(folder / "l.geojson", side=5, date=str(days[1]))
    model = artex.train(frames[1], labels)
    frames[3][1].write_text("not a raster")
    summaries = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(archive, "_DETAILED", 4)
        for by in ("day", None):
            with pytest.raises(artex.ArtexError) as failure:
                artex.classify(
                    model, folder / "scenes", folder / f"{by}", by=by, report=folder / f"{by}.html"
                )
            summaries[by] = failure.value.summary
    return folder, summaries["day"], model


@pytest.mark.parametrize("by", ["day", None])
def test_no_figure_of_an_archive_counts_ground_twice(flood, visit, by):
    folder, joined, _ = flood
    page = visit(folder / f"{by}.html")
    truth = np.array([[each["area_km2"] for each in day.classes] for day in joined.periods])
    assert numbers(page.inner_text(".cards b >> nth=0")) == pytest.approx([14.3], rel=0.02)
    assert truth.sum(axis=1).max() == pytest.approx(160 * 224 * 0.02**2, rel=0.02)
    chips = page.locator("#scenes .chips > span").all_inner_texts()
    assert [numbers(chip)[0] for chip in chips] == pytest.approx(truth.max(axis=0), rel=0.03)
    assert all("at most" in chip for chip in chips)

    rows = page.locator("#timeline tr:has(td)")
    table = [numbers(" ".join(row.locator("td").all_inner_texts()))[:-1] for row in rows.all()]
    np.testing.assert_allclose(table, truth, rtol=0.03)
    notes = [row.locator("th").inner_text().split("\n")[1:] for row in rows.all()]
    assert notes == [[], [], [], ["Partial: 1 scene failed"]]
    marks = page.locator(".chart").first.locator("circle")
    assert [mark.get_attribute("class") for mark in marks.all()] == ["", "", "", "partial"]


def test_the_list_shows_what_it_is_sorted_by_and_the_worst_scenes_in_detail(flood, visit):
    page = visit(flood[0] / "day.html")
    cards = page.locator("#scenes li.made:not(:has(.warning))")
    distrust = [
        numbers(card.locator("p:has-text('Distrust')").inner_text()) for card in cards.all()
    ]
    assert len(distrust) > 3
    assert distrust == sorted(distrust, reverse=True)
    worst = page.locator("#scenes button").first
    worst.click()
    page.wait_for_selector(f"#stage[data-panel='{worst.get_attribute('data-panel')}']")
    assert page.is_visible("#layers >> text=Confidence")
    assert page.is_visible("#scene")


def test_a_scene_outside_the_area_is_no_error_and_comes_last(flood, visit, tmp_path):
    folder, _, model = flood
    scenes, valley = sorted((folder / "scenes").iterdir())[:2], Flood((160, 224)).grid
    (west, east), (north, south) = valley.georef.to_world([5, 40], [5, 100])
    box = [west, south, east, north, valley.crs.to_string()]
    artex.classify(model, scenes, tmp_path / "maps", bbox=box, report=tmp_path / "r.html")
    page = visit(tmp_path / "r.html")
    assert page.locator(".gallery li").last.get_attribute("class") == "outside"
    assert page.locator(".error").count() == 0


def panels_in(report):
    return json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', report.read_text())[1])["panels"]


def test_a_new_day_of_a_store_is_shown_with_its_own_map(flood, tmp_path):
    folder, _, model = flood
    scenes, store = sorted((folder / "scenes").iterdir()), tmp_path / "days.zarr"
    artex.classify(model, scenes[:2], store, by="day", confidence=True)
    summary = artex.classify(model, scenes[4:6], store, by="day", report=tmp_path / "r.html")
    (day,), shown = summary.periods, panels_in(tmp_path / "r.html")[0]
    plane = np.frombuffer(zlib.decompress(base64.b64decode(shown["planes"]["classes"])), np.uint8)
    assert shown["title"] == day.name
    assert np.bincount(plane)[1:].tolist() == [each["pixels"] for each in day.classes]


def test_a_day_that_was_kept_with_other_classes_has_its_areas_under_their_names(flood, tmp_path):
    folder, _, model = flood
    scenes, maps = sorted((folder / "scenes").iterdir()), tmp_path / "maps"
    gone = shutil.copy(scenes[0], tmp_path)
    artex.classify(model, gone, maps, by="day", confidence=True)
    (tmp_path / scenes[0].name).unlink()
    options = {"by": "day", "unknown": True, "report": tmp_path / "r.html"}
    kept, new = artex.classify(model, scenes[4], maps, **options).periods
    assert (len(kept.classes), len(new.classes)) == (2, 3)
    cells = re.findall(r'<td class="text">([\d.]+)</td>', (tmp_path / "r.html").read_text())
    old, now = ([each["area_km2"] for each in day.classes] for day in (kept, new))
    expected = [*old, 0, sum(old), *now, sum(now)]
    assert list(map(float, cells)) == pytest.approx(expected, rel=0.01)


def test_a_summary_plots_the_map_that_was_asked_for(flood, tmp_path):
    folder, _, model = flood
    scenes, valley = sorted((folder / "scenes").iterdir())[:2], Flood((160, 224)).grid
    (west, east), (north, south) = valley.georef.to_world([5, 40], [5, 100])
    box = [west, south, east, north, valley.crs.to_string()]
    for name, options in {"joined": {"by": "day"}, "cut": {"bbox": box}}.items():
        summary = artex.classify(model, scenes, tmp_path / name, **options)
        assert artex.plot(summary, Figure().subplots()).images
    with pytest.raises(artex.ArtexError, match="No class map"):
        artex.plot(artex.classify(model, scenes, tmp_path / "dry", dry_run=True))
    with pytest.raises(artex.ArtexError):
        artex.plot(artex.features(scenes[0], tmp_path / "planes.tif", step=8))


def test_a_summary_or_a_glob_stands_for_its_files(job):
    for maps in (job.summary, job.folder.glob("map.tif")):
        scores = artex.evaluate(maps, job.folder.glob("labels.geojson"))
        np.testing.assert_array_equal(scores.confusion.counts, job.evaluation.confusion.counts)
    with pytest.raises(artex.ArtexError, match="as maps: give"):
        artex.evaluate(job.model, job.folder / "labels.geojson")


def test_an_evaluation_shows_a_map_on_which_no_label_falls(job, tmp_path):
    far = AffineGrid(Affine.translation(30_000, 0) @ GRID.transform, GRID.crs)
    bare = write_raster(tmp_path / "far.tif", np.ones((40, 40), np.uint8), far, names={1: "shadow"})
    maps, report = [job.folder / "map.tif", bare], tmp_path / "r.html"
    artex.evaluate(maps, job.folder / "labels.geojson", report=report)
    assert [each["title"] for each in panels_in(report)] == ["map.tif", "far.tif"]


def test_a_disputed_label_is_shown_on_its_own_of_several_lazy_maps(job, tmp_path):
    far = AffineGrid(Affine.translation(30_000, 0) @ GRID.transform, GRID.crs)
    other = replace(job.simulation, georef=far).write_scene(tmp_path / "far.tif")
    maps, report = artex.classify(job.model, [job.scene, other]), tmp_path / "r.html"
    artex.evaluate(maps, job.folder / "labels.geojson", report=report)
    assert set(re.findall(r'<tr [^>]*data-panel="(\d+)"', report.read_text())) == {"0"}


def test_on_a_phone_a_tapped_spot_and_the_zoom_outlast_a_change_of_date(flood, visit):
    page = visit(flood[0] / "None.html", **PHONE)
    titles = page.locator("#panel option").all_inner_texts()

    def show(word):
        index = next(i for i, title in enumerate(titles) if re.search(word, title))
        page.select_option("#panel", str(index))
        page.wait_for_selector(f"#stage[data-panel='{index}']")
        box = page.locator("#spot").bounding_box() if page.get_attribute("#spot", "d") else None
        return page.locator("#readout > span").all_inner_texts(), box

    def tap(x, y):
        page.touchscreen.tap(x, y)
        return page.locator("#readout > span").all_inner_texts()

    days = [f"{day:%Y%m%d}" for day in Flood().days[2:5]]
    show(f"{days[0]}.*west")
    page.tap("#zoom-in")
    stage, width = (page.locator(each).bounding_box() for each in ("#stage", "#map"))
    x, y = stage["x"] + 0.85 * stage["width"], stage["y"] + 0.18 * stage["height"]
    before = tap(x, y)
    after, mark = show(f"{days[2]}.*west")
    assert page.locator("#map").bounding_box()["width"] == pytest.approx(width["width"])
    assert mark["x"] + mark["width"] / 2 == pytest.approx(x, abs=2)
    assert before != after == tap(x, y)
    other_grid, _ = show(f"{days[2]}.*east")
    assert (other_grid[-1], other_grid[-2] == after[-2]) == (after[-1], False)


def test_the_keyboard_opens_a_map_and_reads_a_spot(flood, visit):
    page = visit(flood[0] / "day.html", viewport={"width": 1366, "height": 650})
    page.locator("#scenes button").last.press("Enter")
    page.wait_for_selector("#stage:focus")
    assert -1 < page.locator("#stage").bounding_box()["y"] < 100
    places = []
    for key in ("Enter", "Shift+ArrowRight", "Shift+ArrowUp"):
        page.keyboard.press(key)
        places.append(numbers(page.inner_text("#readout > span:has-text('row')")))
    assert np.diff(places, axis=0).tolist() == [[0, 1], [-1, 0]]
    assert page.inner_text("#readout b")


@pytest.mark.parametrize("name", ["l.shp", "l.csv", "l.gpkg", "l.geojson", "beside a raster"])
def test_a_slip_is_named_by_its_user_s_id_its_file_and_its_place(job, visit, tmp_path, name):
    frame = geopandas.read_file(job.folder / "labels.geojson")[["class", "geometry"]].head(15)
    frame["id"] = [f"{n + 2}" for n in range(15)]  # so that the slip, the 12th, is 13
    halves = {"a": frame.iloc[0::2], "b": frame.iloc[1::2]}
    files = [tmp_path / folder / (name if "." in name else "l.gpkg") for folder in halves]
    for file, half in zip(files, halves.values(), strict=True):
        file.parent.mkdir()
        half.to_wkt().to_csv(file, index=False) if name == "l.csv" else half.to_file(file)
    if name == "beside a raster":
        trees = np.pad((job.simulation.truth == 4)[:60, :60], [(0, 196), (0, 324)]) * np.uint8(4)
        trees[0, 0] = 4  # so that it has some
        files.append(write_raster(tmp_path / "trees.tif", trees, names={4: "trees"}, nodata=0))
    artex.train(job.scene, files, report=tmp_path / "r.html")

    title, file, place = (
        visit(tmp_path / "r.html").inner_text("#disagreements tr[data-panel] th").split("\n")
    )
    assert (title, file) == ("id 13", str(files[1]))
    middle = frame.geometry[11].centroid
    assert numbers(place) == pytest.approx([middle.x, middle.y], abs=2e-4)


@pytest.mark.parametrize("has_middle", [True, False])
def test_an_old_label_is_not_outlined_on_another_scene_of_its_name(
    job, visit, tmp_path, has_middle
):
    def write(folder, simulation):
        amplitude = simulation.amplitude.copy()
        amplitude[:, 90:170, 150:230] *= 1 if has_middle else np.nan
        (tmp_path / folder).mkdir()
        return replace(simulation, amplitude=amplitude).write_scene(tmp_path / folder / "vv.tif")

    old = artex.train(write("old", job.simulation), job.folder / "labels.geojson")
    far = AffineGrid(Affine.translation(30_000, 0) @ GRID.transform, GRID.crs)
    flipped = {name: getattr(job.simulation, name)[..., ::-1] for name in ("amplitude", "truth")}
    other = replace(job.simulation, georef=far, **flipped)
    labels = other.write_polygons(tmp_path / "new.geojson", per_class=3)
    collection = json.loads(labels.read_text())
    labels.write_text(json.dumps(collection | {"features": collection["features"][:9]}))
    artex.train(write("new", other), labels, update=old, report=tmp_path / "r.html")

    row = visit(tmp_path / "r.html").locator("#disagreements tr", has_text="id 111")
    assert "on an earlier vv, which this training was not given" in row.inner_text()
    assert row.get_attribute("data-path") is None


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    """A map of 15 classes that is drawn at 1:3, and 1,500 points, of which every tenth is wrong."""
    folder, random = tmp_path_factory.mktemp("noisy"), np.random.default_rng(0)
    codes = random.integers(1, 16, (448, 691), np.uint8)
    names = {code: f"Broadleaved woodland {code}" for code in range(1, 16)}
    write_raster(folder / "map.tif", codes, names=names, colours={1: (220, 38, 38)}, nodata=0)
    rows, columns = np.unravel_index(random.choice(codes.size, 1500, replace=False), codes.shape)
    labelled = np.where(np.arange(1500) % 10, codes[rows, columns], 1)
    points = shapely.points(columns + 0.5, rows + 0.5)
    write_shapes(folder / "p.gpkg", points, **{"class": [names[code] for code in labelled]})
    dense = np.where(random.random(codes.shape) < 0.2, np.uint8(1), codes)
    write_raster(folder / "dense.tif", dense, names=names, nodata=0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(quicklook, "LONGEST_SIDE", 256)
        patch.setattr(quicklook, "_TILE", 300)
        for labels in ("p.gpkg", "dense.tif"):
            artex.evaluate(folder / "map.tif", folder / labels, report=folder / f"{labels}.html")
    return folder, codes, (rows, columns, labelled), dense


def test_a_cell_rings_every_one_of_its_errors_and_no_other(noisy, visit):
    folder, codes, (rows, columns, labelled), dense = noisy
    page = visit(folder / "p.gpkg.html")
    for mapped in (2, 9):
        page.click(f"[data-cell='0,{mapped - 1}']")
        page.wait_for_selector(f"#key >> text=mapped as Broadleaved woodland {mapped}.")
        wrong = (labelled == 1) & (codes[rows, columns] == mapped)
        assert rings(page) == sorted(zip(rows[wrong], columns[wrong], strict=True)) != []

    page = visit(folder / "dense.tif.html")
    page.click("[data-cell='0,4']")
    page.wait_for_selector("#key >> text=60 largest")
    places = tuple(np.transpose(rings(page)))
    assert (dense[places].tolist(), codes[places].tolist()) == ([1] * 60, [5] * 60)


def test_a_coarse_readout_says_so_and_errors_alone_are_red(noisy, visit):
    page = visit(noisy[0] / "dense.tif.html")
    page.click("[data-cell='0,4']")
    page.wait_for_selector("#key >> text=wrong")
    page.eval_on_selector("#rings", "path => path.style.display = 'none'")
    box = page.locator("#map").bounding_box()
    size, drawn = box["width"] / 693, (slice(1, None, 3),) * 2
    for mapped in (5, 1):  # a wrong pixel, and a right one of the red class
        row, column = np.argwhere((noisy[3][drawn] == 1) & (noisy[1][drawn] == mapped))[200] * 3 + 1
        x, y = box["x"] + (column + 0.5) * size, box["y"] + (row + 0.5) * size
        colour = colour_on_screen(page, x, y)
        assert colour == (220, 38, 38) if mapped == 5 else np.ptp(colour) < 3
    page.mouse.move(x, y)
    assert "at 1:3, so these may be a neighbour's" in page.inner_text("#readout")


def test_a_large_matrix_prints_whole_and_keeps_its_names_on_a_phone(noisy, visit):
    page = visit(noisy[0] / "dense.tif.html", **PHONE)
    name = page.locator(".matrix th[scope=row]").last
    before = name.bounding_box()
    page.eval_on_selector(".scroll:has(.matrix)", "node => node.scrollLeft = 9999")
    assert name.bounding_box()["x"] == pytest.approx(before["x"], abs=4)
    last = page.locator(".matrix td").last.bounding_box()
    assert before["x"] + before["width"] < last["x"] < 390 - last["width"]
    broken = """(cells) => cells.filter((cell) => {
        const text = (cell.querySelector("span") ?? cell).lastChild, range = new Range();
        range.setStart(text, 0);
        range.setEnd(text, "Broadleaved".length);
        return range.getClientRects().length > 1;
    }).length"""
    assert page.eval_on_selector_all(".matrix th[scope]", broken) == 0

    page = visit(noisy[0] / "dense.tif.html", viewport={"width": 700, "height": 1000})  # as A4
    page.emulate_media(media="print")
    hidden = "(all) => all.map((node) => node.scrollWidth - node.clientWidth)"
    assert set(page.eval_on_selector_all(".scroll", hidden)) == {0}
