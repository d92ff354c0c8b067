"""One user's sitting, in each real browser, with a real mouse and keyboard."""

import shutil
import time
from contextlib import contextmanager

import numpy as np
import pytest

import artex_scale as artex
from artex_scale.labels.editing import editing, stamp_of
from artex_scale.read import open_scene
from artex_scale.read.formats.shapes import place, read_shapes
from artex_scale.simulate import GRASS, SHADOW, squares_inside
from tests.support.browsers import chromium

AWKWARD = '<img src=x onerror="document.title=1">'


class Chromium:
    def __init__(self, page):
        self.page, self.faults = page, []
        page.on("pageerror", self.faults.append)
        page.on("console", lambda line: line.type != "error" or self.faults.append(line))
        page.on("request", lambda r: "//127.0.0.1:" in r.url or self.faults.append(r))
        self.open, self.reload, self.evaluate = page.goto, page.reload, page.evaluate
        self.click, self.type = page.mouse.click, page.keyboard.type

    def press(self, *keys):
        self.page.keyboard.press("+".join(keys))

    def drag(self, points, *, shift=False):
        if shift:
            self.page.keyboard.down("Shift")
        self.page.mouse.move(*points[0])
        self.page.mouse.down()
        for point in points[1:]:
            self.page.mouse.move(*point, steps=2)
        self.page.mouse.up()
        self.page.keyboard.up("Shift")


class Firefox:
    def __init__(self, driver):
        from selenium.webdriver import ActionChains, Keys

        self.driver, self.keys, self.faults = driver, Keys, []
        self.open, self.reload = driver.get, driver.refresh
        self.actions = lambda: ActionChains(driver, duration=0)

    def evaluate(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def click(self, x, y):
        self.drag([(x, y)])

    def type(self, text):
        self.actions().send_keys(text).perform()

    def press(self, *keys):
        codes, actions = [getattr(self.keys, key.upper(), key) for key in keys], self.actions()
        for code in codes:
            actions.key_down(code)
        for code in reversed(codes):
            actions.key_up(code)
        actions.perform()

    def drag(self, points, *, shift=False):
        if shift:
            self.actions().key_down(self.keys.SHIFT).perform()
        actions = self.actions()
        mouse = actions.w3c_actions.pointer_action
        mouse.move_to_location(*map(round, points[0])).pointer_down()
        for point in points[1:]:
            mouse.move_to_location(*map(round, point))
        mouse.pointer_up()
        actions.perform()
        if shift:
            self.actions().key_up(self.keys.SHIFT).perform()


@contextmanager
def in_chromium():
    with chromium() as browser:
        yield Chromium(browser.new_page(viewport={"width": 1200, "height": 900}))


@contextmanager
def in_firefox():
    webdriver = pytest.importorskip("selenium.webdriver")
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if not (program and (geckodriver := shutil.which("geckodriver"))):
        pytest.skip("needs firefox and geckodriver on the PATH")
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("--headless")
    # All but loopback goes to a proxy that is not there, and no name is looked up.
    for scheme in ("http", "ssl"):
        options.set_preference(f"network.proxy.{scheme}", "127.0.0.1")
        options.set_preference(f"network.proxy.{scheme}_port", 9)
    options.set_preference("network.proxy.type", 1)
    options.set_preference("network.proxy.failover_direct", False)
    options.set_preference("network.dns.disabled", True)
    with webdriver.Firefox(options, webdriver.FirefoxService(geckodriver)) as driver:
        driver.set_window_size(1200, 1000)
        yield Firefox(driver)


def until(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("browser", [in_chromium, in_firefox])
def test_draw_correct_undo_reload_and_save(browser, serve, simulation, scene, tmp_path):
    labels, grid = tmp_path / "labels.gpkg", open_scene(scene).grid
    random = np.random.default_rng(0)
    shadow, grass = (squares_inside(simulation.truth == c, 2, 14, random) for c in (SHADOW, GRASS))

    def node(selector):
        return f"document.querySelector({selector!r})"

    def wait_for(selector):
        until(lambda: user.evaluate(f"{node(selector)} !== null"))

    def box_of(selector):
        return user.evaluate(f"{node(selector)}.getBoundingClientRect().toJSON()")

    def click_on(selector):
        box = box_of(selector)
        user.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)

    def on_screen(row, column):
        box = box_of("#whole")
        return box["x"] + column * box["width"] / 384, box["y"] + row * box["height"] / 256

    def corners(window):
        top, left, bottom, right = map(int, window)
        return [on_screen(*c) for c in [(top, left), (top, right), (bottom, right), (bottom, left)]]

    def middle(window):
        return np.mean(corners(window), axis=0).tolist()

    def in_file(revision):
        """Each label's class and window, once the map of that revision of the file is drawn."""
        wait_for(f"#overlay[data-revision='{revision}']")
        shapes = read_shapes(labels)
        bounds = [shape.bounds for shape in place(shapes, grid).tree.geometries]
        return shapes.columns["class"], np.array(bounds)[:, [1, 0, 3, 2]]

    def map_colour(window):
        x, y = int(window[1]) + 7, int(window[0]) + 7
        return user.evaluate(
            f"[...{node('#overlay')}.getContext('2d').getImageData({x}, {y}, 1, 1).data]"
        )

    with browser() as user:
        user.open(serve(scene, labels).url)
        wait_for("#whole[data-window]")
        for name, windows in [("water", shadow), (AWKWARD, grass)]:
            click_on("#class-name")
            user.type(name)
            user.press("Enter")
            for point in [*corners(windows[0]), corners(windows[0])[0]]:
                user.click(*point)
            user.drag(corners(windows[1]), shift=True)
        names, windows = in_file(4)
        assert names == ["water", "water", AWKWARD, AWKWARD]
        np.testing.assert_allclose(windows, [*shadow, *grass], atol=1)
        assert map_colour(shadow[0]) == [43, 108, 184, 255] != map_colour(grass[0])
        assert user.evaluate(f"{node('#classes li + li .choose')}.textContent") == AWKWARD
        assert user.evaluate("document.images.length") == 0

        user.press("s")
        user.click(*middle(grass[1]))
        user.press("1")
        assert in_file(5)[0] == ["water", "water", AWKWARD, "water"]
        user.press("Control", "z")
        assert in_file(6)[0] == names

        until(lambda: user.evaluate("document.querySelector('.selected') === null"))
        user.click(*middle(shadow[0]))
        moved = np.add(shadow[0], [0, 4, 0, 4])
        user.drag([middle(shadow[0]), middle(moved + 9), middle(moved)])
        np.testing.assert_allclose(in_file(7)[1][0], moved, atol=1.5)
        corner = np.array(corners(in_file(7)[1][0].round())[2])
        user.drag([each.tolist() for each in (corner, corner + 9, corner + 18)])
        assert (in_file(8)[1][0][2:] > moved[2:] + 5).all()
        user.press("Delete")
        assert in_file(9)[0] == names[1:]

        user.reload()
        wait_for("#undo:enabled")
        until(lambda: user.evaluate("document.querySelectorAll('path.label').length") == 3)
        click_on("#undo")
        assert in_file(10)[0] == names
        with editing(str(labels), stamp_of(str(labels))) as layer:  # as a GIS might
            layer.update(2, None, {"class": "town"})
        assert in_file(11)[0][2] == "town"
        until(lambda: "town" in user.evaluate(f"{node('#classes')}.textContent"))
        click_on("#save")
        wait_for("#saved:not([hidden])")
        assert user.evaluate(f"{node('#command')}.textContent").startswith("artex classify")
        assert not user.faults
    saved = artex.load_model(tmp_path / "labels.artex")
    assert saved.fingerprint == artex.train(scene, labels).fingerprint
