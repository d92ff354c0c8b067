"""A service that runs daily, played against a plain model of what its output should hold.

The ground is two frames, one above the other. Each has a lake on its right, and four strips of
land, of which a scene shows some as flooded. For a long run: `pytest --steps=500` on this file.
"""

import os
import random
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import count, product

import numpy as np
import pytest
import rasterio
import xarray
from affine import Affine

import artex_scale as artex
from artex_scale.jobs.summary import IncompleteError

ROWS, STRIP, STRIPS = 48, 24, 4
LAND, LAKE, FLOOD, NODATA = 1, 2, 3, 255
WEST, NORTH, FIRST_DAY, DRY_DAYS = 500_000, 5_000_000, date(2024, 1, 3), 3


@dataclass(frozen=True)
class Pass:
    day: date
    frame: int
    flooded: frozenset[int] = frozenset()

    def write(self, path):
        power = np.full((ROWS, STRIP * (STRIPS + 1)), 0.1, "f4")
        for strip in (*self.flooded, STRIPS):
            power[:, strip * STRIP : (strip + 1) * STRIP] = 0.004
        seed = [self.day.toordinal(), self.frame, *self.flooded]
        power *= np.random.default_rng(seed).gamma(8, 1 / 8, power.shape)
        path.unlink(missing_ok=True)
        place = Affine(10, 0, WEST, 0, -10, NORTH - 10 * ROWS * self.frame)
        with rasterio.open(
            path, "w", "GTiff", *power.shape[::-1], 1, "EPSG:32633", place, "float32"
        ) as f:
            f.descriptions = ["VV"]
            f.write(power, 1)
        return path

    def name(self, delivery=""):
        return f"s_{self.day:%Y%m%d}T0511{25 * self.frame + 10}{delivery}"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """By whether they take a baseline, two models of the same classes."""
    folder = tmp_path_factory.mktemp("service")
    for number in range(3):
        seen = Pass(FIRST_DAY + timedelta(12 * number), 0, frozenset({0, 1} if number == 2 else ()))
        scene = seen.write(folder / f"{seen.name()}.tif")
    found = {}
    for has_baseline in (False, True):
        codes = np.repeat([FLOOD if has_baseline else LAKE] * 2 + [LAND, LAND, LAKE], STRIP)
        labels = np.tile(codes * (abs(np.arange(codes.size) % STRIP - 11.5) < 6), (ROWS, 1))
        labels = xarray.DataArray(labels.astype("u1"), dims=("y", "x"), attrs={"_FillValue": 0})
        options = {"baseline": folder} if has_baseline else {}
        options |= {"scales": "none", "region": 0, "diffusion": 2, "adapt": False}
        found[has_baseline] = [artex.train(scene, labels, seed=seed, **options) for seed in (0, 1)]
    return found


class Service:
    def __init__(self, folder, models, by, suffix, has_baseline, seed):
        self.inbox, self.out = folder / "in", folder / f"out{suffix}"
        self.inbox.mkdir()
        self.models, self.by, self.has_baseline = models[has_baseline], by, has_baseline
        self.random, self.deliveries = random.Random(seed), count()
        self.model, self.strips, self.day = 0, STRIPS - 1, FIRST_DAY - timedelta(6)
        #: The files that are sound and those that are not, by name, and the passes still to come.
        self.sound, self.damaged, self.late = {}, {}, []
        #: What the output should show: each scene as it was when last mapped, and in what box.
        self.mapped, self.recipes = {}, {}
        #: The names and the passes that are withdrawn, and the names that each run is given.
        self.withdrawn, self.asked = set(), []
        #: Each period's pixels when last seen, and the periods that have had cause to change.
        self.seen, self.touched = {}, set()
        for _ in range(DRY_DAYS):
            self.new(dry=True)
        self.run()

    def put(self, name, seen):
        self.sound[name] = seen
        self.damaged.pop(name, None)
        seen.write(self.inbox / f"{name}.tif")

    def floods(self):
        return frozenset(strip for strip in range(STRIPS - 1) if self.random.random() < 0.4)

    def some(self, names):
        return self.random.choice(sorted(names)) if names else None

    def new(self, dry=False):
        self.day += timedelta(6)
        for frame in range(2):
            seen = Pass(self.day, frame, frozenset() if dry else self.floods())
            if not dry and self.random.random() < 0.2:
                self.late.append(seen)
            else:
                self.put(seen.name(), seen)

    def arrive_late(self):
        if self.late:
            seen = self.late.pop(self.random.randrange(len(self.late)))
            self.put(seen.name(), seen)

    def repeat(self):
        if name := self.some(self.sound):
            self.put(name, self.sound[name])

    def reprocess(self):
        if name := self.some(self.sound.keys() - self.withdrawn):
            self.put(self.sound[name].name(f"_v{next(self.deliveries)}"), self.sound[name])

    def is_alone(self, name):
        return not any(other != name and other[:17] == name[:17] for other in self.known())

    def known(self):
        return {*self.sound, *self.damaged, *self.mapped}

    def replace(self):
        later = {n for n, seen in self.sound.items() if (seen.day - FIRST_DAY).days >= 6 * DRY_DAYS}
        if name := self.some(set(filter(self.is_alone, later))):
            path = self.inbox / f"{name}.tif"
            before = path.stat()
            self.put(name, replace(self.sound[name], flooded=self.floods()))
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def damage(self):
        if name := self.some(self.sound):
            self.damaged[name] = self.sound.pop(name)
            os.truncate(self.inbox / f"{name}.tif", self.random.choice([4, 9000]))

    def mend(self):
        if name := self.some(self.damaged):
            self.put(name, self.damaged[name])

    def delete(self):
        names = sorted(path.stem for path in self.inbox.iterdir())
        for name in names[: self.random.randrange(len(names))]:
            (self.inbox / f"{name}.tif").unlink()
            self.sound.pop(name, None) or self.damaged.pop(name)

    def withdraw(self):
        later = {n for n, (seen, _) in self.mapped.items() if seen.flooded}
        if name := self.some(later):
            self.asked.append(name)

    def widen(self):
        if self.strips <= STRIPS:
            self.strips += 1
            self.touched |= set(self.seen)

    def retrain(self):
        self.model = 1 - self.model
        self.touched |= set(self.seen)

    def classify(self):
        box = WEST, NORTH - 20 * ROWS, WEST + 10 * STRIP * self.strips, NORTH, "EPSG:32633"
        options = {"baseline": self.inbox} if self.has_baseline else {}
        options |= {"by": self.by, "bbox": box, "withdraw": self.asked, "workers": 1}
        try:
            return artex.classify(self.models[self.model], self.inbox, self.out, **options)
        except IncompleteError as error:
            return error.summary

    def fork(self, dies_after=None):
        """A run in a process of its own, which may die at once at one of its changes to a file."""
        if process := os.fork():
            return process
        changes = count()

        def die(event, _):
            if event in ("os.rename", "os.remove", "os.rmdir") and next(changes) == dies_after:
                os._exit(0)

        sys.addaudithook(die)
        try:
            failed = {each.name for each in self.classify().failed}
            os._exit(0 if failed <= self.damaged.keys() else 1)
        finally:
            os._exit(2)

    def kill(self):
        before = self.expected()
        assert os.waitpid(self.fork(self.random.randrange(60)), 0)[1] == 0
        self.note_run()
        # No date shows another's pixels, even before the rerun.
        with suppress(FileNotFoundError, ValueError):
            for period, classes in self.held().items():
                for place, (allowed, _) in self.expected().get(period, {}).items():
                    earlier = before.get(period, {}).get(place, (set(),))[0]
                    assert self.commonest(classes, place) in {*allowed, *earlier, NODATA}
        self.run()

    def race(self):
        assert [os.waitpid(each, 0)[1] for each in [self.fork(), self.fork()]] == [0, 0]
        self.note_run()
        self.check()

    def run(self):
        summary = self.classify()
        assert {each.name for each in summary.failed} == self.damaged.keys() - self.withdrawn - {
            *self.asked
        }
        self.note_run()
        self.check()
        return summary

    def period_of(self, day):
        return str(day)[: 10 if self.by == "day" else 7]

    def note_run(self):
        for name in self.asked:
            if name in self.mapped:  # its copies go with it
                self.withdrawn.add(seen := self.mapped[name][0])
                self.mapped = {n: each for n, each in self.mapped.items() if each[0] != seen}
                self.touched.add(period := self.period_of(seen.day))
                if self.has_baseline:  # the later maps were set against it
                    self.touched |= {later for later in self.seen if later > period}
        self.withdrawn |= set(self.asked)
        for name, seen in self.sound.items():
            is_first = self.has_baseline and seen.day == FIRST_DAY
            if self.withdrawn.isdisjoint([name, seen]) and not is_first:
                if self.mapped.get(name) != (seen, self.strips) or self.made_with(name):
                    self.touched.add(self.period_of(seen.day))
                # A period that is kept may show the narrowest box that its scene has had.
                least = self.mapped[name][1] if name in self.mapped else self.strips
                self.mapped[name] = seen, least

    def made_with(self, name):
        """Whether a scene's map is to be made with another model or box than before."""
        earlier, self.recipes[name] = self.recipes.get(name), (self.model, self.strips)
        return earlier != self.recipes[name]

    def expected(self):
        """By period and then by frame and strip, the classes that may win, and if one must."""
        votes = {}
        for seen, strips in self.mapped.values():
            for strip in range(STRIPS + 1):
                code = LAKE if strip == STRIPS else LAND
                code = (FLOOD if self.has_baseline else LAKE) if strip in seen.flooded else code
                days = votes.setdefault(self.period_of(seen.day), {}).setdefault(
                    (seen.frame, strip), {}
                )
                days[seen.day] = code, strip < strips or days.get(seen.day, (0, False))[1]

        def winners(days):
            counts = Counter(code for code, _ in days.values())
            is_sure = all(inside for _, inside in days.values())
            most = max(counts.values()) if is_sure else 0
            return {code for code in counts if counts[code] >= most}, is_sure

        return {
            p: {place: winners(days) for place, days in each.items()} for p, each in votes.items()
        }

    def held(self):
        if self.out.suffix:
            store = xarray.open_zarr(self.out, mask_and_scale=False, chunks=None)
            names = [self.period_of(day) for day in store.time.values.astype("M8[D]")]
            assert names == sorted(set(names))
            return dict(zip(names, store.classes.values, strict=True))
        return {path.stem: read(path) for path in self.out.glob("*.tif")}

    def commonest(self, classes, place):
        frame, strip = place
        part = classes[ROWS * frame :, STRIP * strip :][8 : ROWS - 8, 6 : STRIP - 6]
        return np.bincount(part.ravel()).argmax() if part.size else NODATA

    def check(self):
        held, expected = self.held(), self.expected()
        assert held.keys() == expected.keys()
        for period, classes in held.items():
            for place in product(range(2), range(STRIPS + 1)):
                allowed, is_sure = expected[period].get(place, (set(), False))
                allowed = allowed if is_sure else {*allowed, NODATA}
                assert self.commonest(classes, place) in allowed, (period, place)
            if period in self.seen and period not in self.touched:
                before = self.seen[period]
                np.testing.assert_array_equal(classes[:, : before.shape[1]], before, period)
        self.seen, self.touched = held, set()


def read(path):
    with rasterio.open(path) as raster:
        return raster.read(1)


EVENTS = {"new": 8, "arrive_late": 3, "repeat": 1, "reprocess": 1, "replace": 2, "damage": 1}
EVENTS |= {"mend": 2, "delete": 3, "withdraw": 0.5, "widen": 0.5, "retrain": 0.7}
STEPS_A_SERVICE = 50


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("has_baseline", [False, True])
@pytest.mark.parametrize("suffix", ["", ".zarr"])
@pytest.mark.parametrize("by", ["day", "month"])
def test_a_service(by, suffix, has_baseline, models, tmp_path, request):
    steps = request.config.getoption("--steps")
    for first in range(0, steps, STEPS_A_SERVICE):
        (folder := tmp_path / str(first)).mkdir()
        seed = f"{by}{suffix}{has_baseline}{first}"
        service = Service(folder, models, by, suffix, has_baseline, seed)
        for _ in range(min(STEPS_A_SERVICE, steps - first)):
            choose = service.random.choices
            events = choose(list(EVENTS), list(EVENTS.values()), k=service.random.randint(1, 3))
            moves = [*events, *choose(["run", "kill", "race"], [5, 2, 1])]
            print(first, moves)
            for move in moves:
                getattr(service, move)()
        if not service.damaged:
            assert repr(service.run()).startswith("Nothing to do.")
