import json
from types import SimpleNamespace

import pytest

import artex_scale as artex
from artex_scale.simulate import simulate
from tests.support.browsers import chromium

#: A class name that would be markup, a formula or mathematics if it were not kept as text.
AWKWARD = '=<b id="x">forêt</b> & $_$ ' + "Überschwemmungsgebiet" * 3


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens a report offline, and fails if it complains or asks for anything else."""
    pages, faults = [], []

    def visit(path, **device):
        size = {"viewport": {"width": 1280, "height": 1000}}
        pages.append(page := browser.new_page(offline=True, **size | device))
        page.on("pageerror", faults.append)
        page.on("console", faults.append)
        page.on("request", lambda each: each.is_navigation_request() or faults.append(each))
        page.goto(path.as_uri())
        if page.locator("#stage").count():
            page.wait_for_selector("#stage[data-panel]")
        return page

    yield visit
    for page in pages:
        page.close()
    assert not faults


@pytest.fixture(scope="package")
def job(tmp_path_factory):
    """A model, its map and their reports. The 12th polygon is grass, labelled as shadow."""
    folder, simulation = tmp_path_factory.mktemp("job"), simulate((256, 384), seed=1, bands=2)
    scene = simulation.write_scene(folder / "a&b.tif")
    labels = simulation.write_polygons(folder / "labels.geojson", per_class=5)
    collection = json.loads(labels.read_text())
    features = collection["features"]
    for feature in features[15:]:
        feature["properties"]["class"] = AWKWARD
    for number, feature in enumerate(features):
        feature["id"] = 100 + number
    features[11]["properties"] = features[0]["properties"]
    labels.write_text(json.dumps(collection))

    model = artex.train(scene, labels, report=folder / "train.html")
    summary = artex.classify(
        model, scene, folder / "map.tif", novelty=True, report=folder / "map.html"
    )
    evaluation = artex.evaluate(folder / "map.tif", labels, report=folder / "evaluate.html")
    return SimpleNamespace(
        folder=folder,
        simulation=simulation,
        scene=scene,
        features=features,
        model=model,
        summary=summary,
        evaluation=evaluation,
        awkward=AWKWARD,
    )
