"""Seasons of simulated crops, as files and as cubes."""

from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import shapely
import xarray as xr
from numpy.typing import NDArray

from artex_scale.core.legend import Legend
from artex_scale.geo.cf import coordinates
from artex_scale.simulate import GRID, Forest, Simulation, speckled
from tests.support.labels import write_shapes

CROP_LEGEND = Legend(
    codes=(1, 2, 3, 4),
    names=("barley", "wheat", "maize", "beet"),
    colours=((240, 220, 130), (215, 160, 60), (90, 160, 70), (160, 70, 130)),
)
#: Each crop's day of fullest growth, the days for which it stands, and what it adds to VV and VH.
_GROWTH = np.array([[150, 28, -4, 1.5], [172, 24, -3, 2], [205, 40, 2.5, 6], [215, 30, 2, 6.5]])
_BARE_SOIL = np.array([-12, -20.5])


@dataclass(frozen=True)
class Crops:
    """Square fields of two winter cereals and two summer crops, which differ mostly in timing.

    Each field is sown on its own day, and rain brightens bare ground on some dates. The whole
    season runs `shift` days late, and is `gain` dB brighter.
    """

    fields: tuple[int, int] = (16, 16)
    side: int = 10
    seed: int = 0
    shift: float = 0
    gain: float = 0

    @property
    def truth(self) -> NDArray[np.uint8]:
        return self._painted(self._kinds + 1).astype(np.uint8)

    @property
    def _kinds(self) -> NDArray[np.int64]:
        return np.random.default_rng(self.seed).integers(len(_GROWTH), size=self.fields)

    def on(self, day: date) -> Simulation:
        own, random = (np.random.default_rng([self.seed, each]) for each in (0, day.toordinal()))
        peak, length, *rise = np.moveaxis(_GROWTH[self._kinds], -1, 0)
        age = day.timetuple().tm_yday - peak - self.shift - own.normal(0, 8, self.fields)
        cover = np.exp(-0.5 * (age / (length * own.lognormal(0, 0.15, self.fields))) ** 4)
        vigour, both = own.lognormal(0, 0.25, self.fields), (2, *self.fields)
        soil = _BARE_SOIL[:, None, None] + own.normal(0, 1, self.fields) + own.normal(0, 0.5, both)
        pace, phase = own.uniform(6, 15, self.fields), own.uniform(0, 7, self.fields)
        tillage, wetness = np.sin(day.toordinal() / pace + phase), random.exponential(1.3) - 1.3
        rain = wetness * (1 - 0.7 * cover) * random.normal(1, 0.3, self.fields)
        growth = cover * (np.array(rise) * vigour + own.normal(0, 0.6, both))
        decibels = soil + self.gain + growth + tillage + rain + random.normal(0, 0.4, both)
        amplitude, truth = speckled(self._painted(decibels), 4.4, random), self.truth
        return Simulation(
            amplitude, truth, np.zeros(truth.shape, bool), CROP_LEGEND, bands=("VV", "VH")
        )

    def write_dates(self, folder: Path, days: list[date]) -> list[Path]:
        folder.mkdir(parents=True, exist_ok=True)
        return [self.on(day).write_scene(folder / f"s1_{day:%Y%m%d}.tif") for day in days]

    def _painted(self, values: NDArray) -> NDArray:
        return values.repeat(self.side, axis=-1).repeat(self.side, axis=-2)


class FarmedForest(Forest):
    """Its fields are sown and reaped, a little earlier or later each year."""

    def on(self, day):
        seen = super().on(day)
        crops = Crops(self.plots, self.side, self.seed, shift=5 * (day.year % 3 - 1)).on(day)
        return replace(seen, amplitude=np.where(self.is_field, crops.amplitude, seen.amplitude))


def every(step, first, count):
    return [first + timedelta(step * number) for number in range(count)]


def write_fields(path, crops, *, margin=0):
    """Every field, less a margin, with its crop."""
    rows, columns = crops.side * np.indices(crops.fields).reshape(2, -1)
    far = crops.side - margin
    boxes = shapely.box(columns + margin, rows + margin, columns + far, rows + far)
    names = [CROP_LEGEND.names[code - 1] for code in crops.truth[rows, columns]]
    return write_shapes(path, boxes, "EPSG:4326", GRID, **{"class": names})


def as_cube(power, days, georef=GRID):
    """From `(time, band, y, x)` values."""
    coords, attrs = coordinates(georef, power.shape[2:])
    coords |= {"time": np.array(days, "M8[ns]"), "band": ["VV", "VH"][: power.shape[1]]}
    return xr.DataArray(power, coords, ("time", "band", "y", "x"), "cube", attrs)


def cube_of(crops, days):
    return as_cube(np.stack([crops.on(day).amplitude ** 2 for day in days]), days)
