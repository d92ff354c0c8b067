"""Valleys with heights, whose levels are drawn afresh for each seed."""

from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property

import numpy as np

from artex_scale.simulate import FLOOD, LAND, RIVER, SAND, smooth_noise, speckled
from tests.support.scenes import write

BANDS = ("VV", "VH")


def power(decibels, seed=0):
    return speckled(np.asarray(decibels, "f4"), 4.4, np.random.default_rng(seed)) ** 2


@dataclass(frozen=True)
class Valley:
    """A winding river of 10 m pixels, a plain that floods on the last date, and sand above it."""

    seed: int = 0
    earlier: int = 1
    shape: tuple = (384, 448)

    @cached_property
    def heights(self):
        random, (rows, columns) = np.random.default_rng([self.seed, 0]), np.indices(self.shape)
        course = self.shape[0] * (0.5 + 0.1 * np.sin(columns / 60 + random.uniform(0, 6)))
        banks = np.maximum(abs(rows - course) - random.uniform(8, 16), 0)
        rise = 0.05 * banks + 0.4 * np.maximum(banks - 70, 0)
        return (100 + rise * np.exp(0.2 * smooth_noise(self.shape, 80, random))).astype("f4")

    def truth(self, number=-1):
        dunes = smooth_noise(self.shape, 60, np.random.default_rng([self.seed, 1]))
        truth = np.where((dunes > 0.5) & (self.heights > 122), SAND, LAND).astype("u1")
        truth[(self.heights < 102.5) & (number in (-1, self.earlier))] = FLOOD
        truth[self.heights == 100] = RIVER
        return truth

    def decibels(self, number):
        ground, day = (np.random.default_rng([self.seed, each]) for each in (2, 3 + number))
        fields = smooth_noise(self.shape, 15, ground)
        land = ground.uniform(-11, -8) + 1.3 * fields + day.normal(0, 0.7)
        sand = ground.uniform(-19.5, -16.5) + 0.5 * fields + day.normal(0, 0.2)
        wind = day.uniform(-24, -17) + 0.7 * smooth_noise(self.shape, 90, day)
        noise, truth = ground.uniform(-29, -25), self.truth(number)
        planes = (land, sand, wind), (land - 6.5, sand - 7.5, noise + 0.15 * (wind + 21))
        return [np.select([truth == LAND, truth == SAND], each[:2], each[2]) for each in planes]

    def write(self, folder, bands=slice(2)):
        """The scenes in order, and the DEM, which lies beside their folder."""
        days = [date(2024, 5, 1) + timedelta(12 * n) for n in range(self.earlier + 1)]
        scenes = [
            write(
                folder / "scenes" / f"s1_{day:%Y%m%d}.tif",
                power(self.decibels(number), [self.seed, number])[bands],
                names=BANDS[bands],
                units="power",
            )
            for number, day in enumerate(days)
        ]
        return scenes, write(folder / "dem.tif", self.heights)
