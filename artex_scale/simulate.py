"""Speckled scenes and archives with a known truth, for the demo, the tests and the benchmarks.

The four classes of a scene are those of the ARTEX paper. Each has broad regions in which to draw
polygons. Roads 3 to 5 pixels wide and small ponds show whether a classifier keeps thin things.
"""

import json
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from numpy.typing import NDArray
from rasterio.crs import CRS
from scipy import ndimage

from artex_scale.core.errors import ArtexError
from artex_scale.core.legend import Legend, to_hex
from artex_scale.core.stage import Planes
from artex_scale.core.window import Shape, Window
from artex_scale.geo.georef import AffineGrid, Georef
from artex_scale.geo.grid import Grid
from artex_scale.geo.mapgrid import map_grid
from artex_scale.geo.resample import resample
from artex_scale.read.formats.rasters import legend_tags
from artex_scale.scene.times import day_number

SHADOW, ROAD, GRASS, TREES = 1, 2, 3, 4
LEGEND = Legend(
    codes=(SHADOW, ROAD, GRASS, TREES),
    names=("shadow", "road", "grass", "trees"),
    colours=((35, 60, 110), (226, 120, 70), (205, 220, 140), (45, 120, 75)),
)
GRID = AffineGrid(Affine(10, 0, 500_000, 0, -10, 5_000_000), CRS.from_epsg(32633))

# Mean backscatter in dB, a row for each band. Grass and trees differ more in texture than in level.
_BACKSCATTER = np.array(
    [[-23.0, -17.0, -11.0, -10.0], [-28.0, -24.5, -18.5, -16.0], [-24.0, -18.5, -12.0, -10.0]]
)
_REGION = 96  # pixels between the independent values that shape woods and lakes
_ROAD_SPACING = 220


@dataclass(frozen=True)
class Simulation:
    """`amplitude` is (bands, rows, columns). `thin` marks the narrow roads and the ponds."""

    amplitude: Planes
    truth: NDArray[np.uint8]
    thin: NDArray[np.bool_]
    legend: Legend = LEGEND
    georef: Georef = GRID
    #: The bands' names, if they have any.
    bands: tuple[str, ...] = ()

    def write_scene(self, path: str | Path) -> Path:
        """Write the backscatter as a GeoTIFF of power."""
        with self._create(path, len(self.amplitude), "float32") as raster:
            raster.write(self.amplitude**2)
            raster.update_tags(units="power")
            if self.bands:
                raster.descriptions = self.bands
        return Path(path)

    def write_truth(self, path: str | Path) -> Path:
        """Write every pixel's class as a GeoTIFF with names and colours."""
        with self._create(path, 1, "uint8", nodata=0, compress="deflate") as raster:
            raster.write_colormap(1, dict(zip(self.legend.codes, self.legend.colours, strict=True)))
            raster.update_tags(1, **legend_tags(self.legend))
            raster.write(self.truth, 1)
        return Path(path)

    def write_polygons(
        self, path: str | Path, *, per_class: int = 5, side: int = 12, seed: int = 0, **fields: str
    ) -> Path:
        """Write GeoJSON with up to `per_class` squares of `side` pixels inside each class.

        Every square also gets the `fields`, such as a `date`.
        """
        random = np.random.default_rng(seed)
        features = []
        legend = self.legend
        for code, name, colour in zip(legend.codes, legend.names, legend.colours, strict=True):
            squares = squares_inside(self.truth == code, per_class, side, random)
            if not squares:
                raise ArtexError(f"No square of {side} pixels fits in {name}: use a smaller side.")
            properties = {"class": name, "code": code, "colour": to_hex(colour), **fields}
            features += [
                {"type": "Feature", "properties": properties, "geometry": self._outline(square)}
                for square in squares
            ]
        collection = {"type": "FeatureCollection", "features": features}
        Path(path).write_text(json.dumps(collection), encoding="utf-8")
        return Path(path)

    def _outline(self, square: Window) -> dict:
        top, left, bottom, right = square
        columns = np.array([left, left, right, right, left], float)
        rows = np.array([top, bottom, bottom, top, top], float)
        lon, lat = self.georef.to_world(columns, rows, CRS.from_epsg(4326))
        return {"type": "Polygon", "coordinates": [np.column_stack([lon, lat]).tolist()]}

    def _create(
        self, path: str | Path, count: int, dtype: str, **options: object
    ) -> rasterio.io.DatasetWriter:
        height, width = self.truth.shape
        profile = self.georef.profile() | options
        return rasterio.open(
            path, "w", "GTiff", width, height, count, dtype=dtype, tiled=True, **profile
        )


def simulate(
    shape: Shape = (512, 512), *, seed: int = 0, bands: int = 1, looks: float = 4, thin: bool = True
) -> Simulation:
    """A landscape of the four classes under gamma speckle of `looks` looks."""
    random = np.random.default_rng(seed)
    truth = _broad_regions(shape, random)
    broad = truth.copy()
    if thin:
        _add_ponds(truth, random)
        _add_narrow_roads(truth, random)

    crowns, moisture = smooth_noise(shape, 3, random), smooth_noise(shape, 40, random)
    variation = np.where(truth == TREES, 3.0 * crowns, 0.3 * crowns) + 0.6 * moisture
    amplitude = np.empty((bands, *shape), np.float32)
    for band in range(bands):
        decibels = _BACKSCATTER[band % len(_BACKSCATTER)].astype(np.float32)[truth - 1] + variation
        amplitude[band] = speckled(decibels, looks, random)
    return Simulation(amplitude, truth, truth != broad)


def speckled(decibels: NDArray, looks: float, random: np.random.Generator) -> Planes:
    """The amplitude of ground with this mean backscatter."""
    speckle = random.standard_gamma(looks, decibels.shape, np.float32) / looks
    return np.sqrt(10 ** (decibels / 10) * speckle).astype(np.float32)


def squares_inside(
    region: NDArray[np.bool_], count: int, side: int, random: np.random.Generator
) -> list[Window]:
    """Up to `count` random squares that lie wholly in `region` and do not touch one another."""
    fits = ndimage.minimum_filter(region, side, mode="constant")
    squares: list[Window] = []
    while len(squares) < count and fits.any():
        row, column = divmod(int(random.choice(np.flatnonzero(fits))), region.shape[1])
        top, left = row - side // 2, column - side // 2
        squares.append(Window(top, left, top + side, left + side))
        fits[max(row - side, 0) : row + side + 1, max(column - side, 0) : column + side + 1] = False
    return squares


def smooth_noise(shape: Shape, spacing: float, random: np.random.Generator) -> Planes:
    """A field of unit variance whose values are independent `spacing` pixels apart."""
    knots = random.standard_normal([int(n / spacing) + 3 for n in shape], np.float32)
    field = ndimage.zoom(knots, spacing, order=2, mode="nearest")[: shape[0], : shape[1]]
    return (field - field.mean()) / (field.std() or 1)


def _broad_regions(shape: Shape, random: np.random.Generator) -> NDArray[np.uint8]:
    """Woods and lakes in grassland, crossed by a broad road. Their shares never vary much."""
    spacing = min(_REGION, max(shape) / 2.5)
    ragged = 0.12 * smooth_noise(shape, spacing / 5, random)
    woods = smooth_noise(shape, spacing, random) + ragged
    depth = smooth_noise(shape, 1.3 * spacing, random) + ragged
    truth = np.where(woods > np.quantile(woods, 0.58), TREES, GRASS).astype(np.uint8)
    truth[depth > np.quantile(depth, 0.85)] = SHADOW
    for row in np.arange(0.35 * min(shape[0], 1024), shape[0], 1024):
        _draw_road(truth, row, width=24, swing=0.4 * spacing, wavelength=8 * spacing, random=random)
    return truth


def _add_narrow_roads(truth: NDArray[np.uint8], random: np.random.Generator) -> None:
    for view in (truth, truth.T):
        for row in np.arange(0.7 * min(len(view), _ROAD_SPACING), len(view), _ROAD_SPACING):
            width, wavelength = random.uniform(3, 5), random.uniform(250, 450)
            _draw_road(view, row, width=width, swing=30, wavelength=wavelength, random=random)


def _draw_road(
    truth: NDArray[np.uint8],
    row: float,
    *,
    width: float,
    swing: float,
    wavelength: float,
    random: np.random.Generator,
) -> None:
    """A road from the left edge to the right, which winds `swing` pixels either side of `row`."""
    angle = 2 * np.pi * np.arange(-1, truth.shape[1]) / wavelength
    phases = random.uniform(0, 2 * np.pi, 2)
    centre = row + swing * (np.sin(angle + phases[0]) + 0.25 * np.sin(2.3 * angle + phases[1]))
    half_height = width / 2 * np.hypot(1, np.diff(centre))
    top, bottom = max(int(centre.min() - 2 * width), 0), int(centre.max() + 2 * width)
    strip = truth[top:bottom]
    strip[abs(top + np.arange(len(strip))[:, None] - centre[1:]) < half_height] = ROAD


def _add_ponds(truth: NDArray[np.uint8], random: np.random.Generator) -> None:
    for _ in range(max(truth.size // 150**2, 1)):
        top, left = random.integers(truth.shape)
        radii = random.uniform(4, 8, 2)
        patch = truth[top : top + 17, left : left + 17]
        rows, columns = np.indices(patch.shape) - 8
        patch[(np.hypot(rows / radii[0], columns / radii[1]) < 1) & (patch != ROAD)] = SHADOW


LAND, RIVER, FLOOD, SAND = 1, 2, 3, 4
FLOOD_LEGEND = Legend(
    codes=(LAND, RIVER, FLOOD, SAND),
    names=("land", "river", "flood", "sand"),
    colours=((205, 220, 140), (35, 60, 110), (70, 170, 230), (230, 200, 150)),
)

#: Astride 12° east, where two UTM zones meet.
_VALLEY = AffineGrid(Affine(20, 0, 260_000, 0, -20, 4_990_000), GRID.crs)
_BANDS = ("VV", "VH")
#: VV and VH in dB for each class. A flood is as dark as the river, and sand nearly so.
_FLOOD_BACKSCATTER = np.array([[-10, -21, -21, -19], [-17, -27, -27, -26]], np.float32)
#: The share of the valley that lies under water, every six days from the flood's first.
_FIRST_DAY, _WATER_SHARES = date(2024, 5, 13), (0.16, 0.32, 0.24, 0.13, 0)
_RIVER_SHARE = 0.08
_FIRST_PASS = date(2021, 1, 4)
_ORBITS = (("descending", "051122"), ("ascending", "170341"))


@dataclass(frozen=True)
class Flood:
    """A valley with a river and dry sand, seen on `days` from two orbits in turn."""

    shape: Shape = (320, 448)
    seed: int = 0
    has_sand: bool = True
    #: How many dates come before the flood.
    dry_dates: int = 2

    @property
    def grid(self) -> Grid:
        return Grid(self.shape, _VALLEY)

    @property
    def days(self) -> list[date]:
        return [_FIRST_DAY + timedelta(6 * n) for n in range(-self.dry_dates, len(_WATER_SHARES))]

    def truth(self, day: date) -> NDArray[np.uint8]:
        random, (rows, columns) = np.random.default_rng(self.seed), np.indices(self.shape)
        course = self.shape[0] * (0.5 + 0.12 * np.sin(columns / 70 + random.uniform(0, 6)))
        distance = np.abs(rows - course)
        height = distance * np.exp(0.4 * smooth_noise(self.shape, 60, random))
        dunes = smooth_noise(self.shape, 70, random)
        truth = np.full(self.shape, LAND, np.uint8)
        truth[(dunes > 0.9) & (height > np.quantile(height, 0.5)) & self.has_sand] = SAND
        shares = (0,) * self.dry_dates + _WATER_SHARES
        truth[height < np.quantile(height, shares[self.days.index(day)])] = FLOOD
        truth[distance < np.quantile(distance, _RIVER_SHARE)] = RIVER
        return truth

    def on(self, day: date) -> Simulation:
        """The whole valley on one day. Slopes are bright from one orbit and dark from the other."""
        number, truth = self.days.index(day), self.truth(day)
        ground, random = (np.random.default_rng([self.seed, each]) for each in (0, number + 1))
        fields, slopes = (smooth_noise(self.shape, spacing, ground) for spacing in (14, 50))
        on_land = fields + (slopes + 0.7) * (-1) ** number + random.normal(0, 0.5)
        wind = random.normal(0, 0.7) + 0.5 * smooth_noise(self.shape, 90, random)
        variation = np.select([truth == LAND, truth == SAND], [on_land, 0.3 * fields], wind)
        amplitude = speckled(_FLOOD_BACKSCATTER[:, truth - 1] + variation, 4.4, random)
        return Simulation(
            amplitude, truth, np.zeros(self.shape, bool), FLOOD_LEGEND, _VALLEY, _BANDS
        )

    def write_frames(self, folder: Path, day: date) -> list[Path]:
        """Write a day's two frames, which overlap and lie in different UTM zones."""
        whole, (height, width) = self.on(day), self.shape
        direction, clock = _ORBITS[self.days.index(day) % 2]
        halves = Window(0, 0, height, width * 3 // 5), Window(0, width * 2 // 5, height, width)
        folder.mkdir(parents=True, exist_ok=True)
        paths = []
        for side, half, crs in zip(("west", "east"), halves, ("EPSG:32632", GRID.crs), strict=True):
            grid = map_grid([self.grid[half]], crs, 20)
            planes = [_warped(band, self.grid, grid) for band in whole.amplitude]
            blank = np.zeros(grid.shape, np.uint8)
            frame = Simulation(np.stack(planes), blank, blank > 0, georef=grid.georef, bands=_BANDS)
            paths.append(frame.write_scene(folder / f"{day:%Y%m%d}T{clock}_{direction}_{side}.tif"))
        return paths


def _warped(plane: Planes, own: Grid, grid: Grid) -> Planes:
    return resample(lambda part: plane[part.slices], own, grid, grid.window, np.float32(np.nan))


@dataclass(frozen=True)
class Forest:
    """Square plots, seen from two orbits in turn through rain and the seasons.

    A third are fields, and a tenth are woods that lose `drop` dB after the first 420 days.
    """

    plots: Shape = (16, 16)
    side: int = 15
    seed: int = 0
    drop: float = 2.5

    def days(self, count: int) -> list[date]:
        return [_FIRST_PASS + timedelta(6 * number) for number in range(count)]

    @cached_property
    def cleared(self) -> NDArray[np.float64]:
        """Days since 1970, or NaN."""
        days = day_number(_FIRST_PASS) + np.floor(420 + 360 * self._drawn(1))
        return np.where(self._drawn(0) > 0.9, days, np.nan)

    @cached_property
    def is_field(self) -> NDArray[np.bool_]:
        return self._drawn(0) < 1 / 3

    @cached_property
    def _ground(self) -> list[Planes]:
        random = np.random.default_rng([self.seed, 2])
        return [smooth_noise(self.cleared.shape, spacing, random) for spacing in (3, 40)]

    def on(self, day: date) -> Simulation:
        number, is_field = (day - _FIRST_PASS).days // 6, self.is_field
        random, (crowns, slopes) = np.random.default_rng([self.seed, 3, number]), self._ground
        phase = 2 * np.pi * day.timetuple().tm_yday / 365
        rain = (random.random() < 0.25) * random.uniform(1, 3)
        wetness = rain * (1 + 0.15 * smooth_noise(is_field.shape, 150, random))
        is_cleared = self.cleared <= day_number(day)
        trees = crowns + 0.5 * np.sin(phase) - self.drop * is_cleared
        fields = (1.5 + 2 * self._drawn(4)) * np.sin(phase + 2 * self._drawn(5)) + wetness / 2 - 4
        varied = np.where(is_field, fields, trees) + wetness + (slopes + 0.7) * (-1) ** number
        amplitude = speckled(np.add.outer([-7.5, -13.5], varied), 4.4, random)
        return Simulation(amplitude, is_cleared.astype(np.uint8), is_field, bands=_BANDS)

    def write_dates(self, folder: Path, days: list[date]) -> list[Path]:
        folder.mkdir(parents=True, exist_ok=True)
        clocks = (_ORBITS[(day - _FIRST_PASS).days // 6 % 2][1] for day in days)
        paths = (folder / f"s1_{d:%Y%m%d}T{c}.tif" for d, c in zip(days, clocks, strict=True))
        return [self.on(day).write_scene(path) for day, path in zip(days, paths, strict=True)]

    def _drawn(self, number: int) -> NDArray[np.float64]:
        values = np.random.default_rng([self.seed, number]).random(self.plots)
        return values.repeat(self.side, 0).repeat(self.side, 1)
