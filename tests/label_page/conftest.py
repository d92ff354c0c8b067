import json
import re
import time
import urllib.error
import urllib.request
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

import artex_scale as artex
from artex_scale.simulate import simulate
from tests.support.browsers import chromium


class Client:
    """What the page's script does, from Python."""

    def __init__(self, url):
        self.url = url

    def request(self, path, body=None, method=None, **headers):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        try:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
        except urllib.error.HTTPError as error:
            return error

    def json(self, path, body=None, method=None):
        with self.request(path, body, method) as response:
            assert response.status == 200, response.read()
            return json.load(response)

    def draw(self, window, name, scene=0):
        top, left, bottom, right = map(int, window)
        ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
        geometry = {"type": "Polygon", "coordinates": [ring]}
        return self.json("features", {"scene": scene, "name": name, "geometry": geometry})

    def state_when(self, holds, scene=0):
        deadline, state = time.monotonic() + 300, {"tick": -1}
        while time.monotonic() < deadline:
            if holds(state := self.json(f"scenes/{scene}/state?after={state['tick']}")):
                return state
        raise TimeoutError(state)

    def settled(self):
        return self.state_when(lambda state: not state["training"])


class User:
    """Someone at a laptop, with a mouse and a keyboard. Places are the scene's rows and columns."""

    def __init__(self, page):
        self.page, self.faults = page, []
        page.on("pageerror", self.faults.append)
        self.press, self.click = page.keyboard.press, page.click

    def open(self, url):
        self.page.goto(url)
        self.page.wait_for_selector("#whole[data-window]")
        self.sees("#file", "Every edit is saved.")
        return self

    def sees(self, selector, text):
        expect(self.page.locator(selector)).to_contain_text(text, timeout=120_000)

    def until(self, holds):
        deadline = time.monotonic() + 120
        while not holds():
            assert time.monotonic() < deadline
            self.page.wait_for_timeout(20)

    def waits(self):
        """Until every edit is answered."""
        saving = re.compile("Saving|yet")
        expect(self.page.locator("#file")).not_to_contain_text(saving, timeout=120_000)

    def _frame(self):
        """Where the scene's corner is on the screen, and the size of a pixel there."""
        box, window = self.page.eval_on_selector(
            "#whole", "node => [node.getBoundingClientRect().toJSON(), node.dataset.window]"
        )
        return box["x"], box["y"], box["width"] / int(window.split(",")[3])

    def click_at(self, *places):
        x, y, size = self._frame()
        for row, column in places:
            self.page.mouse.click(x + column * size, y + row * size)

    def drag(self, *places):
        x, y, size = self._frame()
        for number, (row, column) in enumerate(places):
            self.page.mouse.move(x + column * size, y + row * size)
            if not number:
                self.page.mouse.down()
        self.page.mouse.up()

    def name(self, name):
        self.page.fill("#class-name", name)
        self.press("Enter")

    def draw(self, window):
        top, left, bottom, right = map(int, window)
        self.click_at((top, left), (top, right), (bottom, right), (bottom, left))
        self.press("Enter")

    def rename(self, position, name):
        self.page.once("dialog", lambda dialog: dialog.accept(name))
        self.page.locator("#classes .rename").nth(position).click()

    def classes(self):
        return self.page.locator("#classes .choose").all_text_contents()

    def labels(self):
        """The class, by its colour, and the top, left, bottom and right of each label on show."""
        x, y, size = self._frame()
        found = self.page.evaluate("""[...document.querySelectorAll("path.label")].map((path) => {
            const swatch = [...document.querySelectorAll("#classes input")]
                .find((each) => each.value === path.getAttribute("fill"));
            return [swatch?.nextSibling.textContent, path.getBoundingClientRect().toJSON()];
        })""")
        corner = (y, x, y, x)
        sides = ("top", "left", "bottom", "right")
        return [
            (name, [(box[side] - at) / size for side, at in zip(sides, corner, strict=True)])
            for name, box in found
        ]


@pytest.fixture(scope="module")
def laptop():
    with chromium() as browser:
        yield browser


@pytest.fixture
def user(laptop):
    with laptop.new_page(viewport={"width": 1366, "height": 650}) as page:
        yield (user := User(page))
    assert not user.faults


@pytest.fixture(scope="package")
def simulation():
    return simulate((256, 384), seed=1, bands=2, thin=False)


@pytest.fixture
def scene(simulation, tmp_path):
    return simulation.write_scene(tmp_path / "scene.tif")


@pytest.fixture
def client_for():
    return Client


@pytest.fixture
def serve():
    with ExitStack() as pages:

        def serve(*arguments, **options):
            page = artex.label(*arguments, wait=False, no_browser=True, **options)
            return Client(pages.enter_context(page).url)

        yield serve
