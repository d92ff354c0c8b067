"""Each recipe in pipelines/, on simulated files with the names that it expects."""

import json
import re
import shutil
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import pandas
import pyogrio.raw
import rasterio
import shapely
from affine import Affine
from numpy.testing import assert_allclose
from rasterio.crs import CRS

import artex_scale
from artex_scale.core.legend import Legend
from artex_scale.geo.georef import LON_LAT, AffineGrid
from artex_scale.simulate import FLOOD, LAND, Flood, Forest, simulate
from tests.support.http import serve
from tests.support.labels import write_shapes
from tests.support.maps import utm
from tests.support.scenes import write
from tests.support.seasons import Crops, every, write_fields
from tests.support.stac import item, validated

RECIPES = Path(__file__).parents[2] / "pipelines"


def recipe(name, folder):
    return Path(shutil.copy(RECIPES / f"{name}.toml", folder))


def sampled(path, simulation):
    """A raster's first band at a simulation's pixels, found by their coordinates. Nodata is NaN."""
    rows, columns = np.indices(simulation.truth.shape) + 0.5
    with rasterio.open(path) as made:
        across, down = ~made.transform @ simulation.georef.to_world(columns, rows, made.crs)
        values = made.read(1, masked=True).astype(float).filled(np.nan)
    return values[down.astype(int).clip(max=len(values) - 1), across.astype(int)]


def accuracy(path, simulation):
    codes = sampled(path, simulation)
    return (codes == simulation.truth)[~np.isnan(codes)].mean()


def test_every_recipe_has_a_test():
    assert {f"test_{path.stem}".replace("-", "_") for path in RECIPES.glob("*.toml")} < set(
        globals()
    )


def test_flood(tmp_path):
    """Two frames a day in two UTM zones, two orbits, six dates, and labels from one of them."""
    flood, legend = Flood((240, 320), has_sand=False), Legend.of({1: "land", 2: "water"})
    *days, seventh = flood.days
    water = {day: flood.truth(day) != LAND for day in flood.days}
    for day in days:
        flood.write_frames(tmp_path / "downloads", day)
    drawn = replace(flood.on(days[3]), truth=np.uint8(1) + water[days[3]], legend=legend)
    drawn.write_polygons(tmp_path / "labels.geojson", side=8, date=str(days[3]))
    write_shapes(
        tmp_path / "districts.geojson", [shapely.box(0, 0, 320, 240)], "EPSG:4326", drawn.georef
    )
    pipeline = recipe("flood", tmp_path)
    pipeline.write_text(re.sub(r"# (\[zonal|zones)", r"\1", pipeline.read_text()))

    summary = artex_scale.run(pipeline)

    assert "Accuracy on held-out" in repr(summary)
    km2 = [water[day].sum() * drawn.georef.pixel_size(flood.shape) ** 2 / 1e6 for day in days]
    assert [period.name for period in summary.periods] == list(map(str, days))
    assert_allclose([period.classes[1]["area_km2"] for period in summary.periods], km2, rtol=0.03)
    assert_allclose(pandas.read_csv(tmp_path / "flood/zonal.csv").water_km2, km2, rtol=0.03)
    frequency = sampled(tmp_path / "flood/summary/summary.tif", drawn)
    assert np.nanmean(abs(frequency - np.mean([water[day] for day in days], axis=0))) < 0.01
    polygons = pyogrio.read_dataframe(tmp_path / f"flood/polygons/{days[3]}.gpkg")
    assert (set(polygons["class"]), set(polygons.date.astype(str))) == ({"water"}, {str(days[3])})
    assert (tmp_path / "flood/report.html").exists()

    kept = [*tmp_path.glob("flood/*.*[fx]"), *tmp_path.glob("flood/mosaic/*.tif")]
    before = [(path.stat().st_mtime_ns, path.read_bytes()) for path in kept]
    flood.write_frames(tmp_path / "downloads", seventh)
    assert [p.name for p in artex_scale.run(pipeline).periods if p.status == "made"] == [
        str(seventh)
    ]
    assert [(path.stat().st_mtime_ns, path.read_bytes()) for path in kept] == before
    assert len(pandas.read_csv(tmp_path / "flood/zonal.csv")) == 7


def test_water(tmp_path):
    flood = Flood((240, 320))
    for day in (days := flood.days[:4]):
        flood.write_frames(tmp_path / "downloads", day)

    summary = artex_scale.run(recipe("water", tmp_path))

    assert [period.name for period in summary.periods] == list(map(str, days[1:]))
    truth, codes = flood.truth(day), sampled(tmp_path / f"floods/mosaic/{day}.tif", flood.on(day))
    assert ((codes == 3) == (truth == FLOOD)).mean() > 0.97
    assert set(pyogrio.read_dataframe(tmp_path / f"floods/polygons/{day}.gpkg")["class"]) == {
        "flood"
    }


def test_changes(tmp_path):
    forest, pipeline = Forest((4, 4), seed=1), recipe("changes", tmp_path)
    forest.write_dates(tmp_path / "archive", forest.days(140)[::3])

    assert artex_scale.run(pipeline, dry_run=True).products[0].status == "pending"
    assert "newly confirmed" in repr(artex_scale.run(pipeline))
    shutil.rmtree(tmp_path / "archive")
    (tmp_path / "archive").mkdir()

    assert artex_scale.run(pipeline).products[0].status == "skipped"
    with rasterio.open(tmp_path / "alerts/changes/changes.tif") as made:
        assert (abs(made.read(1) - forest.cleared) < 40)[forest.cleared > 0].mean() > 0.7


def test_crops(tmp_path):
    last, this = Crops((12, 12)), Crops((8, 8), seed=1, shift=15)
    last.write_dates(tmp_path / "last-year", every(12, date(2023, 4, 5), 17))
    this.write_dates(tmp_path / "this-year", every(12, date(2024, 4, 9), 17))
    write_fields(tmp_path / "declared.geojson", last, margin=2)
    write_fields(tmp_path / "parcels.geojson", this)
    pipeline = recipe("crops", tmp_path)
    assert len(artex_scale.run(pipeline, dry_run=True).pending) == 1

    (outcome,) = artex_scale.run(pipeline).scenes

    assert (outcome.name, outcome.date) == ("this-year", "2024-10-18")
    parcels = pyogrio.read_dataframe(tmp_path / "crops/zonal.gpkg")
    assert (parcels["class"] == parcels["zone_class"]).mean() > 0.7
    assert {each.status for each in artex_scale.run(pipeline).products} == {"skipped"}


def test_land_cover(tmp_path):
    land = simulate((192, 320), bands=2, thin=False)
    land.write_polygons(tmp_path / "labels.geojson", side=8)
    pipeline = recipe("land-cover", tmp_path)
    with serve(tmp_path) as server:
        items = []
        for name, left, orbit in [("west", 0, "a"), ("east", 128, "a"), ("other", 64, "de")]:
            for band, amplitude in zip(("vv", "vh"), land.amplitude, strict=True):
                power = amplitude[:, left : left + 192] ** 2
                write(tmp_path / name / f"{band}.tif", power, utm(x=500_000 + 10 * left))
            assets = {band: f"{server.url}/{name}/{band}.tif" for band in ("vv", "vh")}
            items.append(item(name, "2024-07-01T05:00:00Z", [15, 45.1, 15.1, 45.2], **assets))
            items[-1]["properties"]["sat:orbit_state"] = f"{orbit}scending"
        (tmp_path / "search").write_text(json.dumps({"features": items, "links": []}))
        before, address, after = pipeline.read_text().partition("https://stac.example.com/v1")
        assert address
        pipeline.write_text(before + server.url + after)

        artex_scale.run(pipeline)

    assert accuracy(tmp_path / "land-cover/mosaic/all.tif", land) > 0.8
    made = validated(tmp_path / "land-cover/stac/catalog.json")
    assert set(made) == {"west", "east", "all"}
    assert made["west"].datetime.isoformat() == "2024-07-01T05:00:00+00:00"


def test_sea_ice(tmp_path):
    def scene(path, seed, x):
        georef = AffineGrid(Affine(80, 0, x, 0, -80, -900_000), CRS.from_epsg(3413))
        ice = replace(simulate((200, 200), seed=seed, bands=2, thin=False), georef=georef)
        incidence = np.broadcast_to(np.linspace(25, 45, 200, dtype="f4"), (1, 200, 200))
        decibels = 20 * np.log10(ice.amplitude) - 0.15 * (incidence - 35)
        write(path, np.vstack([decibels, incidence]), georef, names=["HH", "HV", "incidence"])
        return ice

    charted = scene(tmp_path / "scenes/ew_20240304.tif", 0, 40_000)
    charted.write_polygons(tmp_path / "chart.geojson", side=8, date="2024-03-04")
    today = scene(tmp_path / "scenes/ew_20240305.tif", 1, 40_000)
    island = shapely.Polygon(
        np.column_stack(today.georef.to_world([0, 60, 0], [0, 0, 60], LON_LAT))
    )
    (tmp_path / "land.geojson").write_text(shapely.to_geojson(island))

    artex_scale.run(recipe("sea-ice", tmp_path))

    assert accuracy(tmp_path / "ice/mosaic/2024-03-05.tif", today) > 0.75
    *_, (_, _, areas, _) = pyogrio.raw.read(tmp_path / "ice/polygons/2024-03-05.gpkg")
    sea = (200 * 200 - 60 * 60 / 2) * today.georef.pixel_size((200, 200)) ** 2
    assert 0.99 < areas.sum() / sea < 1.01
    assert (tmp_path / "ice/ew_20240305.novelty.tif").exists()


def test_paper(tmp_path):
    for folder in ("train", "test"):
        (tmp_path / folder).mkdir()
    for seed in (1, 2):
        labelled = simulate((160, 160), seed=seed, thin=False)
        labelled.write_scene(tmp_path / f"train/scene-{seed}.tif")
        labelled.write_truth(tmp_path / f"train/truth-{seed}.tif")
    left_out = simulate((160, 160), seed=3, thin=False)
    left_out.write_scene(tmp_path / "test/scene.tif")

    artex_scale.run(recipe("paper", tmp_path))

    assert accuracy(tmp_path / "paper/scene.tif", left_out) > 0.7
    assert (tmp_path / "paper/scene.probabilities.tif").exists()
