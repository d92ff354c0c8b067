"""How fast `artex label` answers, in a real Chromium, on a full scene with 100 polygons.

    python -m benchmarks.labelling [--scene FILE [OPTION...]]

It simulates a two-band GeoTIFF, which needs 2 GB of temporary space. Another scene is given
polygons at the same pixels, whatever lies there. The status is 1 if a target is missed.
"""

import argparse
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from playwright.sync_api import Page

from artex_scale.core.window import Window
from artex_scale.simulate import simulate, squares_inside
from benchmarks.jobs import write_model, write_scene
from benchmarks.scaling import FULL_SCENE
from tests.support.browsers import chromium

SIDE, POLYGONS, REPEATS = 1024, 100, 5
WINDOW = {"width": 1600, "height": 900}
MOST_MEGABYTES = 2000


def squares() -> Iterator[tuple[str, Window]]:
    """Squares of each class in turn, each in another repeat of the simulation."""
    simulation, random = simulate((SIDE, SIDE), bands=2), np.random.default_rng(0)
    legend = simulation.legend
    inside = [squares_inside(simulation.truth == code, 40, 20, random) for code in legend.codes]
    classes = [(name, own) for name, own in zip(legend.names, inside, strict=True) if own]
    for number in count():
        name, own = classes[number % len(classes)]
        corner = SIDE * random.integers(1, np.array(FULL_SCENE) // SIDE - 1)
        yield name, Window(*np.add(own[random.integers(len(own))], [*corner, *corner]).tolist())


class Server:
    def __init__(self, words: list[object]) -> None:
        command = [sys.executable, "-m", "artex_scale", "label", "--no-browser", *words]
        self.process = psutil.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True)
        self.megabytes = 0.0
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        with suppress(psutil.Error):
            while True:
                self.megabytes = max(self.megabytes, self.process.memory_info().rss / 1e6)
                time.sleep(0.05)

    @property
    def cpu(self) -> float:
        return sum(self.process.cpu_times()[:2])


class Results:
    def __init__(self, server: Server) -> None:
        self._server, self._times = server, dict[tuple[str, float | None], list]()

    @contextmanager
    def timing(self, what: str, target: float | None = None) -> Iterator[None]:
        wall, cpu = time.monotonic(), self._server.cpu
        yield
        spent = time.monotonic() - wall, self._server.cpu - cpu
        self._times.setdefault((what, target), []).append(spent)

    def tell(self) -> bool:
        """Print the table, and return whether every median meets its target."""
        print("| | Median, s | Worst, s | Server's CPU, s | Target, s |\n|---|--:|--:|--:|--:|")
        met = self._server.megabytes < MOST_MEGABYTES
        for (what, target), times in self._times.items():
            (wall, cpu), worst = np.median(times, axis=0), np.max(times, axis=0)[0]
            print(f"| {what} | {wall:.2f} | {worst:.2f} | {cpu:.2f} | {target or ''} |")
            met &= target is None or wall <= target
        print(f"The server's memory peaked at {self._server.megabytes:.0f} MB.")
        return bool(met)


def use(page: Page, url: str, timing: Callable) -> None:
    def until(selector: str) -> None:
        page.wait_for_function("s => document.querySelector(s)", arg=selector)

    def settled(revision: int) -> None:
        until(f"#overlay[data-revision='{revision}'][data-is-draft=false][data-true='1']")

    def look_at(zoom: int, window: Window) -> None:
        """Jump to where nothing is loaded, and wait for both the backscatter and the map."""
        page.evaluate(
            """place => {
                for (const sheet of [scene, overlay]) delete sheet.dataset.window;
                location.hash = place;
            }""",
            f"0/{zoom}/{window.top}/{window.left}",
        )
        until("body:has(#scene[data-window]) #overlay[data-window]")

    def draw(name: str, window: Window, zoom: int, revision: int, what: str) -> None:
        page.click(f"#classes >> text={name}")
        box = page.locator("#map").bounding_box()
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        side = max(window.shape[0] * 2**zoom, 10)
        for right, down in [(0, 0), (side, 0), (side, side), (0, side)]:
            page.mouse.click(x + right, y + down)
        with timing(what, 1):
            page.mouse.click(x, y)
            until(f"#overlay[data-revision='{revision}']")

    with timing("Reading all of the scene, for wide views"):
        until("#scene[data-read='1']")
    labels = squares()
    for revision in range(1, POLYGONS + 1):
        name, (top, left, bottom, right) = next(labels)
        ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
        geometry = {"type": "Polygon", "coordinates": [ring]}
        added = page.request.post(
            f"{url}features", data={"scene": 0, "name": name, "geometry": geometry}
        )
        assert added.ok, (revision, added.text())
    look_at(0, next(labels)[1])
    settled(revision)
    for zoom, scale in [(0, "1:1"), (-1, "1:2"), (-2, "1:4, as a preview")]:
        for _ in range(REPEATS):
            name, window = next(labels)
            with timing(f"A pan at {scale}", 0.5):
                look_at(zoom, window)
            draw(name, window, zoom, revision := revision + 1, f"A polygon to its map at {scale}")
        with timing(f"Then full training, and its true map at {scale[:3]}"):
            settled(revision)
    page.click("#fit")
    until("#overlay[data-step='16'], #overlay[data-step='32']")
    with timing("The true map of the whole scene"):
        until("#overlay[data-true='1']")
    with timing("Finding suggestions"):
        page.click("#suggested")
        page.wait_for_selector("#place >> text=unsure")
    with timing("Saving the model"):
        page.click("#save")
        until("#saved:not([hidden])")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scene", type=Path)
    arguments, options = parser.parse_known_args()
    with TemporaryDirectory() as name, chromium() as browser:
        folder, page = Path(name), browser.new_page(viewport=WINDOW)
        page.set_default_timeout(600_000)
        write_model(folder, bands=2)  # which compiles the kernels
        scene = arguments.scene or write_scene(folder / "full.tif", FULL_SCENE, bands=2)
        server = Server([scene, "--labels", folder / "drawn.gpkg", *options])
        results = Results(server)
        try:
            with results.timing("The command to its first picture", 5):
                page.goto(url := server.process.stdout.readline().strip())
                page.wait_for_selector("#scene:not([data-read='0'])[data-read]", state="attached")
            use(page, url, results.timing)
        finally:
            server.process.kill()
        sys.exit(not results.tell())


if __name__ == "__main__":
    main()
