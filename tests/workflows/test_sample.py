import json

import geopandas
import numpy as np
import pytest
from affine import Affine
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.crs import CRS

import artex_scale as artex
from artex_scale.cli import artex as command
from artex_scale.geo.georef import AffineGrid, Unreferenced
from artex_scale.geo.grid import Grid
from artex_scale.maps import strata
from artex_scale.maps.classmap import coverage, open_maps
from tests.support.maps import LEGEND, PLACES, swath, utm, write

MAP = np.full((120, 1100), 5, np.uint8)
MAP[:, :400], MAP[40:70, 1000:1050], MAP[:10] = 11, 1, 255
TRUTH = MAP.copy()
TRUTH[40:75, 1000:1050] = 1


def fill_in(path, georef=None):
    points = geopandas.read_file(path)
    columns, rows = (georef or utm()).to_pixels(
        points.geometry.x, points.geometry.y, points.crs and points.crs.to_wkt()
    )
    names = dict(zip(LEGEND.codes, LEGEND.names, strict=True))
    points["class"] = [names[code] for code in TRUTH[rows.astype(int), columns.astype(int)]]
    points.to_file(path, layer="sample")


def test_the_command_draws_strata_and_their_answers_correct_any_map(tmp_path):
    path, out = write(tmp_path / "map.tif", MAP, utm()), tmp_path / "points.gpkg"
    arguments = ["sample", path, "-o", str(out), "--count", "400"]
    assert "forêt near a rare class" in CliRunner().invoke(command, arguments).stdout
    drawn = json.loads(CliRunner().invoke(command, [*arguments, "--json"]).stdout)

    points = geopandas.read_file(out)
    assert list(points) == ["class", "stratum", "weight", "geometry"]
    assert points["class"].isna().all()
    assert len(set(points.geometry)) == 400
    assert points.stratum[:20].nunique() > 2  # so that their order gives nothing away
    by_stratum = points.groupby("stratum").weight
    assert by_stratum.sum().to_dict() == pytest.approx(
        {"water": 15, "town": 440, "forêt": 755 - 8.6, "forêt near a rare class": 8.6}
    )
    assert by_stratum.count().min() >= 50

    fill_in(out)
    revised = write(tmp_path / "revised.tif", np.where(MAP == 1, 11, MAP), utm())
    for each in (path, revised):
        area = artex.evaluate(each, out).areas.area
        assert area.value[0] == pytest.approx(17.5, abs=1)
        assert area.low[0] < 17.5 < area.high[0]
        assert area.margin[0] == pytest.approx(drawn["classes"][0]["expected_margin"], rel=0.3)
    assert artex.evaluate(path, out).to_json()["boundary_error"] is None  # though some are close
    before = out.read_bytes()
    assert "no answers yet" in CliRunner().invoke(command, arguments).output
    assert out.read_bytes() == before


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
@pytest.mark.parametrize(
    ("georef", "name"),
    [
        (AffineGrid(Affine(0.01, 0, 175, 0, -0.5, 70), CRS.from_epsg(4326)), "a.gpkg"),
        (swath(*PLACES["Fiji"], MAP.shape)[0], "a.gpkg"),
        (utm(), "a.geojson"),
        (Unreferenced(), "a.gpkg"),
    ],
)
def test_points_and_weights_are_true_on_any_grid(tmp_path, georef, name):
    path = write(tmp_path / "map.tif", TRUTH, georef)
    artex.sample(path, tmp_path / name)
    fill_in(tmp_path / name, georef)
    found = artex.evaluate(path, tmp_path / name)
    (opened,) = open_maps(path)
    whole = opened.grid.window
    pixels, square_metres = coverage(opened.read(whole), len(LEGEND), opened.grid, whole)
    assert (found.error, found.basis.points) == (0, 500)
    assert_allclose(found.areas.area.value, square_metres / 1e4 if georef.crs else pixels)


def test_only_the_seed_and_the_ground_decide_the_points(tmp_path):
    def points(maps, **options):
        artex.sample(maps, tmp_path / "a.gpkg", count=40, **options)
        return geopandas.read_file(tmp_path / "a.gpkg").to_wkt().values

    whole = write(tmp_path / "map.tif", MAP, utm())
    frames = [
        write(tmp_path / "a_20240501.tif", MAP[:, :700], utm()),
        write(tmp_path / "b_20240501.tif", MAP[:, 600:], utm(506_000)),
    ]
    first = points(whole, workers=1)
    assert_array_equal(points(frames, workers=2), first)
    assert (points(whole, seed=1) != first).any()
    days = [frames[0], write(tmp_path / "a_20240502.tif", MAP, utm())]
    assert_array_equal(points(days, day="2024-05-02"), first)
    with pytest.raises(artex.ArtexError, match="--day, such as 2024-05-01, 2024-05-02"):
        points(days)
    with pytest.raises(artex.ArtexError, match="--count of 8 or more"):
        artex.sample(whole, tmp_path / "a.gpkg", count=7)


def test_every_pixel_can_be_drawn_across_tiles_and_none_twice(monkeypatch):
    monkeypatch.setattr(strata, "_SIDE", 7)
    classes = np.random.default_rng(0).choice([-1, 0, 1, 2], (20, 30), p=[0.1, 0.6, 0.29, 0.01])
    drawn = strata.draw(lambda w: classes[w.slices].astype("i2"), Grid(classes.shape), 3, 999, 0)
    found = np.full(classes.shape, -1)
    found[drawn.rows, drawn.columns] = drawn.stratum % 3
    assert_array_equal(found, classes)
    assert_array_equal(drawn.weight, np.ones((classes >= 0).sum()))
