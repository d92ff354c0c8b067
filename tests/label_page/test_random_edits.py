"""Seeded sittings of edits, undos, dropped requests and restarts, against a plain list of labels.

For a long run: ARTEX_SITTINGS=100 ARTEX_STEPS=60 pytest tests/label_page/test_random_edits.py
"""

import os
import random
from contextlib import ExitStack

import numpy as np
import pytest
import shapely

import artex_scale as artex
from artex_scale.labels.classes import tidy
from artex_scale.read import open_scene
from artex_scale.read.formats.shapes import place, read_shapes

SITTINGS, STEPS = (int(os.getenv(f"ARTEX_{k}", n)) for k, n in [("SITTINGS", 2), ("STEPS", 16)])
NO_LABEL = ["NA", "null", "nodata"]
#: These may be refused, since some file would give them back as something else.
DOUBTFUL = ["01", "1.0", "-1", "70000", "12:30", "2024/05/13", "[1, 2]", '{"a": 1}']
NAMES = [
    *("water", "Water", " dry  land ", "0", "1", "2", "255", "0.5", "1e3", "2024-05-13", "true"),
    *(
        "forêt",
        "fore\u0302t",
        "Straße",
        "STRASSE",
        "水",
        "ماء",
        "🌲",
        "none",
        "__proto__",
        "#ff0000",
    ),
    *("<b>x</b>", "=1+1", "'; DROP TABLE a; --", 'a "b", c\\d', "x" * 200, *NO_LABEL, *DOUBTFUL),
]
CELLS = [(top, left) for top in range(20, 220, 40) for left in range(20, 350, 40)]
SIDE = 24


def key(name):
    return tidy(name).casefold()


class Sitting:
    """`meant` has the class that the user has given each cell, and `classes` the list of those."""

    def __init__(self, user, scene, labels, seed):
        self.user, self.scene, self.labels = user, scene, labels
        self.random, self.network = random.Random(seed), random.Random(-seed)
        self.meant, self.classes, self.server = {}, [], ExitStack()
        user.page.route(lambda url: "/backscatter" not in url and "?" in url, self.carry)
        self.restart()

    def carry(self, route):
        """One edit in five is lost on its way there or back, and some other requests are too."""
        luck = self.network.random() * (1 if "edit=" in route.request.url else 4)
        if luck < 0.1 and "edit=" in route.request.url:
            route.fetch()
        route.abort() if luck < 0.2 else route.fallback()

    def did(self, meant, classes, name=None):
        """An edit is either made, or the page says that it is not."""
        self.user.waits()
        if "not saved" in (told := self.user.page.inner_text("#file")):
            is_doubtful = {key(each) for each in DOUBTFUL} & {*self.classes, name and key(name)}
            assert is_doubtful, told
        elif (meant, classes) != (self.meant, self.classes) or name is None:
            self.undone, self.done = [], [*self.done, (self.meant, self.classes)]
            self.meant, self.classes = meant, classes

    def choose(self):
        position = self.random.randrange(len(self.classes))
        self.user.page.locator("#classes .choose").nth(position).click()
        return self.classes[position]

    def select(self):
        top, left = cell = self.random.choice(sorted(self.meant))
        self.user.press("s")
        self.user.click_at((top + SIDE / 2, left + SIDE / 2))
        return cell

    def free_cell(self):
        return self.random.choice([cell for cell in CELLS if cell not in self.meant])

    def name(self, name=None):
        self.user.press("d")
        self.user.name(name := name or self.random.choice(NAMES))
        self.did(self.meant, list(dict.fromkeys([*self.classes, key(name)])), name)

    def draw(self, name=None):
        self.user.press("d")
        name, (top, left) = name or self.choose(), self.free_cell()
        self.user.draw((top, left, top + SIDE, left + SIDE))
        self.did(self.meant | {(top, left): name}, self.classes)

    def reclass(self):
        cell, name = self.select(), self.choose()
        if name != self.meant[cell]:
            self.did(self.meant | {cell: name}, self.classes)

    def move(self):
        cell, to = self.select(), self.free_cell()
        self.user.drag(*(np.add(each, SIDE / 2).tolist() for each in (cell, (0, 0), to)))
        self.did({to if c == cell else c: name for c, name in self.meant.items()}, self.classes)
        self.user.page.wait_for_timeout(100)  # a click just after a drag is taken for its end

    def delete(self):
        cell = self.select()
        self.user.press("Delete")
        self.did({c: name for c, name in self.meant.items() if c != cell}, self.classes)

    def rename(self):
        position = self.random.randrange(len(self.classes))
        old = self.classes[position]
        name = self.random.choice([name for name in NAMES if key(name) != old])
        self.user.rename(position, name)
        renamed = {each: key(name) if each == old else each for each in self.classes}
        meant = {cell: renamed[each] for cell, each in self.meant.items()}
        self.did(meant, list(dict.fromkeys(renamed.values())), name)

    def undo(self):
        self.revert("Control+z", self.done, self.undone)

    def redo(self):
        self.revert("Control+Shift+z", self.undone, self.done)

    def revert(self, keys, source, target):
        """Several times over, without waiting for an answer."""
        for _ in range(self.random.randint(1, 3)):
            self.user.press(keys)
            if source:
                target.append((self.meant, self.classes))
                self.meant, self.classes = source.pop()
        self.user.waits()

    def reload(self):
        self.user.open(self.url)

    def restart(self):
        self.user.page.goto("about:blank")
        self.server.close()
        page = artex.label(self.scene, self.labels, wait=False, no_browser=True, workers=1)
        self.url, self.done, self.undone = self.server.enter_context(page).url, [], []
        self.classes = [name for name in self.classes if name in self.meant.values()]
        self.reload()

    def check(self):
        """The file and the screen both come to hold just what was meant."""

        def by_cell(labels):
            cells = [
                (min(CELLS, key=lambda c: np.hypot(*np.subtract(c, box[:2]))), n, box)
                for n, box in labels
            ]
            for (top, left), _, box in cells:
                assert box == pytest.approx([top, left, top + SIDE, left + SIDE], abs=6)
            return sorted((cell, name and key(str(name))) for cell, name, _ in cells)

        shapes = read_shapes(self.labels)
        outlines = place(shapes, open_scene(self.scene).grid).tree.geometries if self.meant else []
        boxes = shapely.bounds(outlines).reshape(-1, 4)[:, [1, 0, 3, 2]].tolist()
        in_file = by_cell(zip(shapes.columns.get("class", []), boxes, strict=True))
        assert in_file == sorted(self.meant.items())
        self.user.until(lambda: list(map(key, self.user.classes())) == self.classes)
        self.user.until(lambda: by_cell(self.user.labels()) == in_file)


@pytest.mark.parametrize("seed", range(1, SITTINGS + 1))
def test_a_sitting_ends_with_a_file_that_train_reads_and_that_is_on_screen(
    user, scene, tmp_path, seed
):
    sitting = Sitting(user, scene, tmp_path / f"a.{'gpkg' if seed % 2 else 'geojson'}", seed)
    with sitting.server:
        for _ in range(STEPS):
            steps = ["name"] * 2
            steps += ["draw"] * 6 + ["rename", "rename", "undo", "undo"] if sitting.classes else []
            steps += ["reclass", "move", "delete", "reload", "restart"] if sitting.meant else []
            steps += ["redo"] * 3 if sitting.undone else []
            print(step := sitting.random.choice(steps), sitting.classes, sitting.meant)
            getattr(sitting, step)()
            sitting.check()
        for name in ("first", "second"):
            sitting.name(name)
            sitting.draw(name)
        sitting.check()
    learned = artex.train(scene, sitting.labels).legend.names
    assert set(map(key, learned)) == set(sitting.meant.values()) - set(map(key, NO_LABEL))
