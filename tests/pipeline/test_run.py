import json
import shutil
from dataclasses import replace

import geopandas
import pytest
from click.testing import CliRunner

from artex_scale.cli import artex
from artex_scale.simulate import simulate
from artex_scale.storage.files import filesystem
from tests.support.http import serve
from tests.support.maps import utm
from tests.support.s3 import SECRET, s3, s3_port  # noqa: F401
from tests.support.stac import validated

JOB = """
scenes = "scènes"
[train]
scenes = "scènes/a.tif"
labels = "labels.geojson"
[output]
folder = "maps"
stac = true
[mosaic]
[polygons]
"""
EVERYTHING = {"a", "b", "model", "mosaic", "polygons", "catalogue"}


def invoke(folder, *options):
    return CliRunner().invoke(
        artex, ["run", str(folder / "job.toml"), *options], catch_exceptions=False
    )


def statuses(folder, *options, succeeds=True):
    """The names of scenes and products, by what became of them."""
    result = invoke(folder, "--json", *options)
    assert (result.exit_code == 0) == succeeds, result.stderr
    summary, found = json.loads(result.stdout), {}
    for each in summary["scenes"] + summary["products"]:
        found.setdefault(each["status"], set()).add(each.get("name") or each["kind"])
    return found


def edit(folder, old, new):
    text = (folder / "job.toml").read_text(encoding="utf-8")
    assert old in text
    (folder / "job.toml").write_text(text.replace(old, new), encoding="utf-8")


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "summary.json")
    return {path: path.stat().st_mtime_ns for path in files}


@pytest.fixture
def job(tmp_path):
    folder = tmp_path / "my job [1]"
    (folder / "scènes").mkdir(parents=True)
    first, second = (simulate((160, 160), seed=seed) for seed in range(2))
    first.write_scene(folder / "scènes/a.tif")
    first.write_polygons(folder / "labels.geojson", per_class=2, side=6)
    replace(second, georef=utm(x=501_000)).write_scene(folder / "scènes/b.tif")
    (folder / "job.toml").write_text(JOB, encoding="utf-8")
    return folder


def test_each_run_does_only_what_is_missing_or_out_of_date(job):
    before = snapshot(job)
    assert statuses(job, "--dry-run") == {"pending": EVERYTHING}
    assert "2 of 2 scenes, 0.1 Mpx, in about" in invoke(job, "--dry-run").stdout
    assert snapshot(job) == before

    assert statuses(job) == {"made": EVERYTHING}
    assert set(validated(job / "maps/stac/catalog.json")["b"].assets) == {
        "classes",
        "confidence",
        "polygons",
    }
    assert len(json.loads((job / "maps/summary.json").read_bytes())["scenes"]) == 2

    before = snapshot(job)
    assert statuses(job) == statuses(job, "--dry-run", "--chunk=64") == {"skipped": EVERYTHING}
    assert snapshot(job) == before

    shutil.copy(job / "scènes/b.tif", job / "scènes/c.tif")
    assert statuses(job, "--dry-run")["skipped"] == statuses(job)["skipped"] == {"a", "b", "model"}

    edit(job, "[mosaic]", "[mosaic]\nresolution = 30")
    assert statuses(job)["made"] == {"mosaic"}

    simulate((160, 160), seed=0).write_polygons(job / "labels.geojson", per_class=3, side=6, seed=1)
    assert statuses(job) == {"made": EVERYTHING | {"c"}}


def test_a_bad_scene_or_product_stops_nothing_else(job):
    (job / "scènes/c.tif").write_text("not a raster")
    assert statuses(job, succeeds=False) == {"made": EVERYTHING, "failed": {"c"}}

    (job / "scènes/c.tif").unlink()
    edit(job, "[mosaic]", '[mosaic]\ncrs = "EPSG:4326"\nresolution = 30')
    assert statuses(job, succeeds=False)["failed"] == {"mosaic"}
    assert "degrees" in invoke(job).stderr


def test_mistakes_are_caught_before_any_scene_is_mapped(job):
    edit(job, "[polygons]", '[polygons]\nclasses = "water"')
    assert "choose among shadow, road, grass, trees" in invoke(job).stderr
    edit(job, "[mosaic]", '[mosaic]\ncrs = "EPSG:0"')
    assert "not a map's CRS" in invoke(job).stderr
    assert not list(job.glob("maps/*.tif"))


def test_a_model_from_elsewhere_is_not_replaced(job):
    (job / "maps").mkdir()
    (job / "maps/model.artex").write_text("precious")
    assert "would be replaced" in invoke(job).stderr
    assert (job / "maps/model.artex").read_text() == "precious"


def test_from_signed_urls_to_a_bucket_with_no_secret_in_sight(job, s3):  # noqa: F811
    with serve(job / "scènes", query="sig=hush-hush") as server:
        a, b, gone = (f'"{server.url}/{name}.tif?sig=hush-hush"' for name in ("a", "b", "gone"))
        edit(job, '"scènes"', f"[{a}, {b}, {gone}]")
        edit(job, '"scènes/a.tif"', a)
        edit(job, '"maps"', f'"{s3}/maps"\nreport = true')
        told = invoke(job).output
        assert statuses(job, succeeds=False) == {
            "skipped": EVERYTHING | {"report"},
            "failed": {"gone"},
        }

    files, bucket = filesystem(s3)
    written = files.cat(files.find(bucket))
    assert {f"{bucket}/maps/{name}" for name in ("report.html", "polygons/a.gpkg")} < set(written)
    for content in (told.encode(), *written.values()):
        assert b"hush-hush" not in content
        assert SECRET.encode() not in content
    assert not (job / "maps").exists()


def test_a_sample_is_drawn_once_and_a_least_area_reaches_the_polygons(job):
    edit(job, "[mosaic]", "[sample]\ncount = 60")
    edit(job, "[output]", "[output]\nmin_area = 20000")
    (job / "scènes/b.tif").unlink()
    assert "sample" in statuses(job)["made"]
    assert geopandas.read_file(job / "maps/polygons/a.gpkg").area_m2.min() >= 20_000
    assert len(geopandas.read_file(job / "maps/sample.gpkg")) == 60

    edit(job, "min_area = 20000", "min_area = 30000")
    assert statuses(job)["skipped"] == {"model", "sample"}
