import json
import time
import urllib.error
import urllib.request
from contextlib import ExitStack

import pytest

import artex_scale as artex
from artex_scale.simulate import simulate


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
