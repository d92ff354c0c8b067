import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import rasterio
import shapely
from rio_cogeo import cog_validate

from artex_scale.compute.scheduler import open_scheduler
from artex_scale.core.errors import EXPECTED, ArtexError
from artex_scale.core.fingerprint import fingerprint
from artex_scale.core.options import PolygonsOptions, checked
from artex_scale.core.stage import silent
from artex_scale.geo.georef import Unreferenced
from artex_scale.jobs.archive import write_periods
from artex_scale.jobs.periods import Joiner, Periods
from artex_scale.maps.days import days_in
from artex_scale.pipeline.products import make_catalogue, make_polygons
from artex_scale.write.ledger import Ledger
from tests.support.maps import CONFIDENCE, PLACES, patches, swath, utm, write
from tests.support.stac import validated


def with_confidence(path, classes, confidence, georef):
    confidence = np.broadcast_to(confidence, np.shape(classes))
    write(path.with_suffix(".confidence.tif"), confidence, georef, CONFIDENCE)
    mark = fingerprint(np.asarray(classes))
    record = {
        "format": 3,
        "command": "classify",
        "fingerprint": mark,
        "recipe": "",
        "made_of": {"a": mark},
    }
    return write(path, classes, georef, **record)


def dated(path):
    return days_in(Ledger(str(Path(path).parent)), [Path(path).name])[0]


def polygons_of(maps, folder, scheduler, **options):
    named = {Path(path).stem: dated(path) for path in maps}
    options = checked(PolygonsOptions, options)
    return make_polygons(named, named, str(folder), options, scheduler, silent)


def make_mosaic(maps, out, *, workers=1, dry_run=False, **grid):
    with open_scheduler(workers) as scheduler:
        scenes = Ledger(str(Path(maps[0]).parent))
        joiner = Joiner(scenes, out, Periods(**grid), "", ("confidence",), scheduler)
        (outcome,) = write_periods(joiner, [Path(each).stem for each in maps], dry_run=dry_run)
    if outcome.error:
        raise ArtexError(outcome.error)
    return outcome.status


def read(path):
    with rasterio.open(path) as dataset:
        return dataset.read(1)


@pytest.fixture
def overlapping(tmp_path):
    """Two maps of four pixels. The second starts one pixel further east."""
    return [
        with_confidence(tmp_path / "a.tif", [[1, 1, 1, 255]], [[0, 200, 90, 255]], utm()),
        with_confidence(tmp_path / "b.tif", [[5, 5, 5, 255]], [[200, 91, 0, 255]], utm(x=500_010)),
    ]


def test_the_most_confident_map_wins_and_the_earlier_settles_a_tie(tmp_path, overlapping):
    make_mosaic(overlapping, f"{tmp_path}/all.tif")
    assert read(tmp_path / "all.tif").tolist() == [[1, 1, 5, 5, 255]]
    assert read(tmp_path / "all.confidence.tif").tolist() == [[0, 200, 91, 0, 255]]


def test_a_mosaic_is_made_again_only_when_a_map_or_the_grid_changes(tmp_path, overlapping):
    out = f"{tmp_path}/all.tif"
    assert make_mosaic(overlapping, out, dry_run=True) == "pending"
    assert [make_mosaic(overlapping, out) for _ in range(2)] == ["made", "skipped"]
    with_confidence(tmp_path / "a.tif", [[11] * 4], 250, utm())
    assert make_mosaic(overlapping, out) == "made"
    assert make_mosaic(overlapping, out, bounds=[500_030, 4_999_990, 500_050, 5e6]) == "made"
    assert read(out).tolist() == [[11, 255]]


def test_a_failed_mosaic_leaves_the_earlier_one(tmp_path, overlapping):
    make_mosaic(overlapping, f"{tmp_path}/all.tif")
    (tmp_path / "b.confidence.tif").write_bytes(b"damaged")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(EXPECTED, match=r"b\.confidence\.tif"):
        make_mosaic(overlapping, f"{tmp_path}/all.tif", resolution=5)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_swaths_on_both_sides_of_180_degrees_make_one_small_mosaic(tmp_path):
    shape = 300, 300
    maps = [
        with_confidence(tmp_path / f"{code}.tif", np.full(shape, code), 9, swath(lon, 0, shape)[0])
        for code, lon in [(5, -179.4), (1, 179.5), (11, 180)]
    ]
    for workers in (1, 2):
        make_mosaic(maps, f"{tmp_path}/by-{workers}.tif", crs="EPSG:4326", workers=workers)

    np.testing.assert_array_equal(read(tmp_path / "by-1.tif"), read(tmp_path / "by-2.tif"))
    assert cog_validate(tmp_path / "by-1.tif", strict=True)[0]
    with rasterio.open(tmp_path / "by-1.tif") as mosaic:
        assert mosaic.bounds.right - mosaic.bounds.left < 2
        assert np.ravel([*mosaic.sample([(179.5, 0), (180, 0), (180.6, 0)])]).tolist() == [1, 11, 5]
        square_km = (mosaic.read(1) != 255).sum() * (mosaic.res[0] * 111.2) ** 2
    assert square_km == pytest.approx(3 * 900, rel=0.01)


def test_polygons_are_traced_again_only_for_a_reason(tmp_path, overlapping):
    with open_scheduler(1) as scheduler:

        def make(**options):
            return polygons_of(overlapping, tmp_path / "polygons", scheduler, **options)

        assert [make(dry_run=True), make(), make()] == ["pending", "made", "skipped"]
        (tmp_path / "polygons/b.gpkg").unlink()
        assert [make(), make(min_area=5)] == ["made", "made"]
    assert sorted(path.name for path in (tmp_path / "polygons").glob("[!.]*")) == [
        "a.gpkg",
        "b.gpkg",
    ]


@pytest.mark.parametrize("product", ["mosaic", "polygons"])
def test_a_full_disk_is_a_plain_failure_that_leaves_nothing_behind(tmp_path, product):
    resource = pytest.importorskip("resource")
    maps = [with_confidence(tmp_path / "a.tif", patches((600, 600), 6), 9, utm())]
    with open_scheduler(1) as scheduler:
        make = {
            "mosaic": partial(make_mosaic, maps, f"{tmp_path}/out/a.tif"),
            "polygons": partial(polygons_of, maps, tmp_path / "out", scheduler),
        }[product]
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
        try:
            with pytest.raises(EXPECTED, match=r"a\.(tif|gpkg)"):
                make()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert not list(tmp_path.glob("out/a.*"))
        assert make() == "made"
    assert not [path for path in tmp_path.glob("out/.*") if path.is_dir()]


def test_the_catalogue_is_valid_wherever_the_maps_lie_and_can_be_moved(tmp_path):
    shape, folder = (90, 120), tmp_path / "maps"
    georefs = {name: swath(*place, shape)[0] for name, place in PLACES.items()}
    georefs |= {"grid é": utm(), "picture": Unreferenced()}
    folder.mkdir()
    maps = {
        name: {"classes": write(folder / f"{name}.tif", patches(shape, 9), georef, time=time)}
        for (name, georef), time in zip(
            georefs.items(), ["2024-05-01T10:00:00+02:00", *[None] * 5], strict=True
        )
    }
    maps = {name: (dated(files["classes"]), files) for name, files in maps.items()}
    place = f"{folder}/stac/catalog.json"
    statuses = [make_catalogue(maps, place, name="job", dry_run=False) for _ in range(2)]
    assert statuses == ["made", "skipped"]

    items = validated(shutil.move(folder, tmp_path / "moved") / "stac/catalog.json")
    assert all(Path(item.assets["classes"].get_absolute_href()).exists() for item in items.values())
    for name, place in PLACES.items():
        assert shapely.geometry.shape(items[name].geometry).contains(shapely.Point(place))
    assert items["Fiji"].geometry["type"] == "MultiPolygon"
    assert items["Fiji"].bbox[0] > 179 > -179 > items["Fiji"].bbox[2]
    assert [items["pole"].bbox[i] for i in (0, 2, 3)] == [-180, 180, 90]
    assert items["picture"].geometry is None
    assert items["Alps"].datetime.isoformat() == "2024-05-01T08:00:00+00:00"
    assert items["Fiji"].properties["artex:datetime_is"] == "creation"
    assert items["grid é"].ext.proj.epsg == 32633
    classes = items["Alps"].assets["classes"].extra_fields["classification:classes"]
    assert [(c["value"], c["title"]) for c in classes] == [(1, "water"), (5, "forêt"), (11, "town")]
