"""Simulated files under the names that the manual uses. All show one small place."""

import shutil
from dataclasses import replace
from datetime import date

import numpy as np
import pyogrio
import shapely
from affine import Affine

import artex_scale as artex
from artex_scale.geo.georef import LON_LAT, AffineGrid
from artex_scale.simulate import Flood, simulate
from tests.support import sentinel1, terrain
from tests.support.labels import write_raster, write_shapes
from tests.support.seasons import Crops, every, write_fields

GRID = AffineGrid(Affine(1.2e-4, -2e-5, 15, -1.5e-5, -9e-5, 42), LON_LAT)
NAMES = ("water", "town", "fields", "forest")

SCENES = ["scene.tif", "before.tif", "after.tif", "new.tif", "scenes/a.tif", "scenes/b.tif"]
PRODUCTS = [
    "downloads/a.zip",
    "S1A_IW_GRDH_1SDV_20210809T173953_20210809T174018_039156_049F13_6FF8.zip",
    "S1A_EW_new.zip",
]
POLYGONS = ["labels.gpkg", "labels.geojson", "more.gpkg", "flood.gpkg", "ice.gpkg", "land.gpkg"]
MODELS = ["model.artex", "floods.artex"]


def write_inputs(folder, *, for_tutorial=False):
    """The tutorial gets only what it tells its reader to download and draw."""
    simulation = simulate(sentinel1.SHAPE, seed=3, bands=2, thin=False)
    simulation = replace(simulation, georef=GRID, legend=replace(simulation.legend, names=NAMES))
    polygons = simulation.write_polygons(folder / "labels.geojson", per_class=4, side=8)
    _convert(polygons, folder / "labels.gpkg")
    write_shapes(folder / "area.geojson", [shapely.box(2, 2, 198, 118)], "EPSG:4326", GRID)
    rows, columns = np.random.default_rng(0).integers((10, 10), (110, 190), (200, 2)).T
    truth = {"class": [NAMES[code - 1] for code in simulation.truth[rows, columns]]}
    points = shapely.points(columns + 0.5, rows + 0.5)
    write_shapes(folder / "points.gpkg", points, "EPSG:4326", GRID, **truth)
    product = _write_product(simulation, folder)
    if for_tutorial:
        return

    simulation.write_truth(folder / "truth.tif")
    scene = simulation.write_scene(folder / SCENES[0])
    for band, plane in zip(["VV", "VH"], simulation.amplitude, strict=True):
        write_raster(folder / f"OPERA_a_{band}.tif", plane**2, GRID)
    write_raster(folder / "OPERA_a_mask.tif", 0 * simulation.truth, GRID)
    artex.train(scene, polygons, folder / MODELS[0])
    for original, names in [
        (scene, SCENES[1:]),
        (product, PRODUCTS),
        (folder / "labels.gpkg", POLYGONS[2:]),
        (folder / MODELS[0], MODELS[1:]),
    ]:
        for name in names:
            (folder / name).parent.mkdir(exist_ok=True)
            shutil.copy(original, folder / name)


def write_archives(folder):
    """A flood of several dates, and two seasons of crops."""
    flood, crops = Flood((160, 224)), Crops((6, 6))
    for day in flood.days[:4]:
        flood.write_frames(folder / "archive", day)
    flood.on(day).write_polygons(folder / "flood-0519.geojson", side=5, date=str(day))
    districts = [shapely.box(0, 0, 112, 160), shapely.box(112, 0, 224, 160)]
    write_shapes(folder / "districts.geojson", districts, "EPSG:4326", flood.grid.georef)
    for year in (2023, 2024):
        crops.write_dates(folder / str(year), every(24, date(year, 4, 5), 9))
    write_fields(folder / "fields-2023.geojson", crops, margin=2)
    write_fields(folder / "parcels.geojson", crops)


def accept_guesses(suggestions):
    """Fill in the class field, as an analyst who agreed with the model would."""
    _convert(suggestions, suggestions, **{"class": "guess"})


def _convert(source, target, **copies):
    meta, _, shapes, columns = pyogrio.raw.read(source)
    table = dict(zip(meta["fields"], columns, strict=True))
    table |= {name: table[other] for name, other in copies.items()}
    target.unlink(missing_ok=True)
    values, names = list(table.values()), list(table)
    pyogrio.raw.write(target, shapes, values, names, crs=meta["crs"], geometry_type="Polygon")


def _write_product(simulation, folder):
    """A GRD of the simulation at sea level, which is what `--dem copernicus` finds in the tests."""
    site = terrain.Site(*map(float, GRID.to_world(100, 60)))
    overpass = terrain.Pass(site, heading=189.4, shape=sentinel1.SHAPE, height=46)

    def gamma0(east, north):
        cols, rows = GRID.to_pixels(*site.lon_lat(east, north))
        power = simulation.amplitude**2
        return power[:, rows.clip(0, 119).astype(int), cols.clip(0, 199).astype(int)]

    beta0 = overpass.image(terrain.level(46), gamma0, facets=2, reach=50)
    return overpass.write(folder, beta0, zipped=True)
