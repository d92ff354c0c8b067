import csv
import json

import numpy as np
import pytest
import shapely
import xarray
from click.testing import CliRunner

from artex_scale import ArtexError, evaluate
from artex_scale.cli import artex
from artex_scale.core.legend import Legend
from artex_scale.core.window import Window
from artex_scale.geo.cf import coordinates
from artex_scale.read.formats.rasters import legend_attributes
from artex_scale.workflows import evaluate as workflow
from tests.support.labels import UTM, square, write_raster, write_shapes

NAMES = {0: "water", 7: "land"}


def halves(split):
    """Water to the left of a column, and land from there on."""
    return np.where(np.arange(80) < split, 0, 7).astype("uint8") * np.ones((60, 1), "uint8")


@pytest.fixture
def truth(tmp_path):
    return write_raster(tmp_path / "truth.tif", halves(40), nodata=255)


@pytest.fixture
def class_map(tmp_path):
    """It takes two columns of land for water, with less confidence than it has elsewhere."""
    confidence = np.full((60, 80), 250, "uint8")
    confidence[:, 38:42] = 200
    write_raster(tmp_path / "map.confidence.tif", confidence, nodata=255, scale=1 / 250)
    return write_raster(tmp_path / "map.tif", halves(42), names=NAMES, nodata=255)


def run(*arguments):
    return CliRunner().invoke(artex, ["evaluate", *map(str, arguments)])


def test_the_command_gives_every_score(class_map, truth):
    scores = json.loads(run(class_map, "--labels", truth, "--json").stdout)
    assert scores["confusion"]["names"] == ["water", "land"]
    assert scores["confusion"]["counts"] == [[2400, 0], [120, 2280]]
    expected = {
        "error": 2 / 80,
        "balanced_error": 2 / 80,
        "mean_iou": (40 / 42 + 38 / 40) / 2,
        "boundary_error": 2 / 10,
        "kappa": 0.95,
        "calibration_error": 4 / 80 * (0.8 - 0.5),
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    assert scores["classes"][0]["users_accuracy"] == pytest.approx(40 / 42)
    assert scores["area_estimates"] is None
    assert "land 120 2,280" in " ".join(run(class_map, "--labels", truth).stdout.split())


def test_the_size_of_a_window_changes_nothing(class_map, truth, monkeypatch):
    whole = evaluate(class_map, truth).to_json()
    monkeypatch.setattr(workflow, "_SIDE", 13)
    pieced = evaluate(class_map, truth, workers=2).to_json()
    for name in ("confusion", "boundary_pixels", "boundary_error"):
        assert pieced[name] == whole[name]


def test_zarr_and_lazy_results_score_as_the_geotiff_does(class_map, truth, tmp_path):
    coords, attrs = coordinates(UTM, (60, 80))
    confidence = np.where(abs(np.arange(80) - 39.5) < 2, 0.8, 1.0) * np.ones((60, 1))
    variables = {
        "classes": (("y", "x"), halves(42), attrs | legend_attributes(Legend.of(NAMES))),
        "confidence": (("y", "x"), confidence, attrs),
    }
    dataset = xarray.Dataset(variables, coords).chunk(32)
    dataset.to_zarr(tmp_path / "map.zarr", consolidated=False)
    expected = evaluate(class_map, truth)
    for source in (dataset, tmp_path / "map.zarr"):
        found = evaluate(source, truth)
        assert found.to_json()["confusion"] == expected.to_json()["confusion"]
        assert found.calibration_error == pytest.approx(expected.calibration_error)
    assert evaluate(dataset.classes, truth).reliability is None


def test_several_maps_are_pooled_by_class_name(class_map, truth, tmp_path):
    elsewhere = UTM.crop(Window(1000, 0, 1060, 80))
    swapped = 7 - halves(30)
    other = write_raster(tmp_path / "b.tif", swapped, elsewhere, names={7: "Water", 0: "land"})
    other_truth = write_raster(tmp_path / "b_truth.tif", halves(40), elsewhere, nodata=255)

    pooled = evaluate([class_map, tmp_path / "map.confidence.tif", other], [truth, other_truth])

    assert pooled.confusion.counts.tolist() == [[2400 + 1800, 600], [120, 2280 + 2400]]
    assert [each.error for _, each in pooled.maps] == pytest.approx([2 / 80, 10 / 80])
    assert pooled.reliability is None  # only one of them has a confidence


def test_nodata_is_counted_apart_and_an_unmapped_class_is_an_error(tmp_path, caplog):
    values = halves(40)
    values[:5] = 255
    class_map = write_raster(tmp_path / "map.tif", values, names=NAMES, nodata=255)
    shapes = [square(0, 0), square(20, 36), square(40, 60)]
    labels = write_shapes(tmp_path / "a.gpkg", shapes, cover=["Water", "land", "ice"])

    evaluation = evaluate(class_map, labels)

    assert evaluation.legend.names == ("water", "land", "ice")
    assert evaluation.confusion.counts.tolist() == [[50, 0, 0], [40, 60, 0], [0, 100, 0]]
    assert evaluation.on_nodata == 50
    assert [each[1:6] for each in evaluation.disagreements] == [
        (3, "ice", "land", 1.0, 100),
        (2, "land", "water", 0.4, 100),
    ]
    assert "no class ice" in caplog.text


def test_points_give_areas_in_hectares(class_map, tmp_path):
    points = shapely.points([(x + 0.5, 9.5) for x in (1, 2, 3, 41, 50, 60)])
    labels = write_shapes(tmp_path / "a.gpkg", points, cover=["water"] * 3 + ["land"] * 3)
    result = run(class_map, "--labels", labels, "--csv", tmp_path / "scores.csv")

    with (tmp_path / "scores.csv").open(encoding="utf-8-sig") as file:
        water, land = csv.DictReader(file)
    mapped_water = 42 * 60 * 0.01
    assert float(water["area_ha"]) == pytest.approx(0.75 * mapped_water)
    assert float(water["area_margin_ha"]) == pytest.approx(1.96 * 0.25 * mapped_water, rel=1e-4)
    assert float(land["area_ha"]) == pytest.approx(48 - 0.75 * mapped_water)
    assert land["mapped as water"] == "1"
    assert "18.9 ± 12.3 ha" in " ".join(result.stdout.split())


def test_a_mapped_class_without_points_gives_no_areas(class_map, tmp_path, caplog):
    labels = write_shapes(tmp_path / "a.gpkg", shapely.points([(1, 1), (5, 5)]), c=["water"] * 2)
    assert evaluate(class_map, labels).areas is None
    assert "fewer than two points are mapped as land" in caplog.text


@pytest.mark.parametrize(
    ("shape", "name", "cause"),
    [(square(900, 900), "land", "No label of"), (square(0, 0), "ice", "shares no class")],
)
def test_labels_that_cannot_score_the_map_are_refused(class_map, tmp_path, shape, name, cause):
    with pytest.raises(ArtexError, match=cause):
        evaluate(class_map, write_shapes(tmp_path / "a.gpkg", [shape], cover=[name]))


def test_an_input_is_never_overwritten(class_map, truth):
    before = truth.read_bytes()
    result = run(class_map, "--labels", truth, "--csv", truth)
    assert result.exit_code == 1
    assert truth.read_bytes() == before


def test_a_missing_or_truncated_map_gets_a_sentence(class_map, truth, tmp_path):
    class_map.write_bytes(class_map.read_bytes()[:2000])
    for path in (class_map, tmp_path / "absent.tif", tmp_path / "absent.zarr"):
        with pytest.raises(ArtexError, match=path.name):
            evaluate(path, truth)
