import csv
import json
from datetime import date

import numpy as np
import pytest
import rasterio
import shapely
import xarray
from click.testing import CliRunner

from artex_scale import ArtexError, evaluate, summarise
from artex_scale.cli import artex
from artex_scale.core.legend import Legend
from artex_scale.core.window import Window
from artex_scale.geo.cf import coordinates
from artex_scale.read.formats.rasters import legend_attributes
from artex_scale.workflows import evaluate as workflow
from tests.support.http import serve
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


def test_a_map_is_never_taken_for_its_own_confidence(class_map, truth, tmp_path):
    expected = evaluate(class_map, truth).calibration_error
    (tmp_path / "bare").write_bytes((tmp_path / "map.tif").read_bytes())
    assert evaluate(tmp_path / "bare", truth).reliability is None
    for file in list(tmp_path.glob("map.*")):
        file.rename(tmp_path / f"my {file.name}")
    with serve(tmp_path, query="sig=a.b") as server:
        assert evaluate(f"{server.url}/my%20map.tif?sig=a.b", truth).calibration_error == expected


def test_maps_may_come_from_an_iterator_but_not_from_any_object(class_map, truth, tmp_path):
    assert evaluate(tmp_path.glob("map*.tif"), truth).error == pytest.approx(2 / 80)
    with pytest.raises(ArtexError, match="A list is no map"):
        evaluate({"map": [1, 2]}, truth)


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


@pytest.mark.parametrize("saved", ["tagged", "untagged", "with 255", "polygons"])
def test_a_mask_of_0_and_1_is_not_taken_for_the_maps_first_class(tmp_path, saved):
    names, mask = {1: "dry", 2: "water"}, halves(40) // 7
    class_map = write_raster(tmp_path / "map.tif", halves(42) // 7 + 1, names=names)
    if saved == "with 255":
        mask[0] = 255
    if saved == "polygons":
        labels = write_shapes(tmp_path / "a.gpkg", [square(0, 0, 40), square(0, 40, 40)], c=[0, 1])
    else:
        labels = write_raster(tmp_path / "a.tif", mask, nodata=255 if saved == "tagged" else None)
    with pytest.raises(ArtexError, match=r"1 is 'dry'.* --class-names 0=dry,1=water"):
        evaluate(class_map, labels)
    assert evaluate(class_map, labels, class_names={0: "dry", 1: "Water"}).error < 0.03
    scores = run(class_map, "--labels", labels, "--class-names", "0=dry, 1=water", "--json").stdout
    assert json.loads(scores)["error"] == pytest.approx(2 / 80)


def test_a_mask_of_one_value_must_say_which_class_it_marks(tmp_path):
    class_map = write_raster(tmp_path / "map.tif", halves(40) // 7 + 1, names={1: "dry", 2: "wet"})
    labels = write_raster(tmp_path / "a.tif", halves(40) // 7, nodata=0)
    with pytest.raises(ArtexError, match="--class-names 1=wet"):
        evaluate(class_map, labels)
    assert evaluate(class_map, labels, class_names="1=wet").error == 0
    with pytest.raises(ArtexError, match="'wet' is not a list such as 0=dry,1=water"):
        evaluate(class_map, labels, class_names="wet")


def test_a_map_of_bare_codes_takes_the_labels_codes_as_they_are(tmp_path):
    class_map = write_raster(tmp_path / "map.tif", halves(40) // 7 + 1)
    assert evaluate(class_map, write_raster(tmp_path / "a.tif", 1 - halves(40) // 7)).error == 0


def test_maps_in_a_dict_are_named_and_paired_by_their_keys(tmp_path):
    coords, attrs = coordinates(UTM, (60, 80))
    attrs |= legend_attributes(Legend.of(NAMES))
    splits = {"north": 40, "east": 20}
    maps = {
        n: xarray.DataArray(halves(s), coords, ("y", "x"), attrs=attrs) for n, s in splits.items()
    }
    for name, split in splits.items():
        write_raster(tmp_path / f"{name}_truth.tif", halves(split), nodata=255)
    found = evaluate(maps, tmp_path)
    assert [(name, each.error) for name, each in found.maps] == [("north", 0), ("east", 0)]


def test_a_refusal_names_the_labels_though_the_first_map_has_none(class_map, tmp_path):
    elsewhere = UTM.crop(Window(1000, 0, 1060, 80))
    bare = write_raster(tmp_path / "bare.tif", halves(40), elsewhere, names=NAMES)
    labels = write_shapes(tmp_path / "a.gpkg", [square(0, 0)], cover=["ice"])
    with pytest.raises(ArtexError, match=r"a\.gpkg \(ice\) shares no class with .*map\.tif"):
        evaluate([bare, class_map], labels)


def test_an_unanswered_sample_is_said_to_be_so(class_map, tmp_path):
    with pytest.raises(ArtexError, match="is empty: fill in the classes"):
        evaluate(class_map, stratified(tmp_path / "a.csv", **{"class": [""] * 20}))


def test_points_give_areas_in_hectares(class_map, tmp_path):
    points = shapely.points([(x + 0.5, 9.5) for x in (1, 2, 3, 41, 50, 60)])
    labels = write_shapes(tmp_path / "a.gpkg", points, cover=["water"] * 3 + ["land"] * 3)
    result = run(class_map, "--labels", labels, "--csv", tmp_path / "scores.csv")

    with (tmp_path / "scores.csv").open(encoding="utf-8-sig") as file:
        water, land = csv.DictReader(file)
    mapped_water = 42 * 60 * 0.01
    assert float(water["area_ha"]) == pytest.approx(0.75 * mapped_water)
    assert (
        float(water["area_low_ha"])
        < 0.3 * mapped_water
        < mapped_water
        < float(water["area_high_ha"])
    )
    assert float(land["area_ha"]) == pytest.approx(48 - 0.75 * mapped_water)
    assert land["mapped as water"] == "1"
    assert "water 18.9 (" in " ".join(result.stdout.split())


def test_a_mapped_class_without_points_gives_no_areas(class_map, tmp_path, caplog):
    labels = write_shapes(tmp_path / "a.gpkg", shapely.points([(1, 1), (5, 5)]), c=["water"] * 2)
    assert evaluate(class_map, labels).areas is None
    assert "no point of the stratum 'land' has a class" in caplog.text


def stratified(path, separator=",", **changes):
    """A table of ten points in each half of the truth, with no errors. A half has 24 ha."""
    columns = np.arange(2.5, 80, 4)
    x, y = UTM.to_world(columns, 9.5)
    fields = {
        "x": x,
        "y": y,
        "class": np.where(columns < 40, "water", "land"),
        "Stratum": np.where(columns < 40, "west", "east"),
        "Weight": [2.4] * 20,
    } | changes
    fields = {name: values for name, values in fields.items() if values is not None}
    with path.open("w", newline="") as file:
        rows = [list(fields), *zip(*fields.values(), strict=True)]
        csv.writer(file, delimiter=separator).writerows(rows)
    return path


@pytest.mark.parametrize(
    ("changes", "areas", "warning"),
    [
        ({}, [24, 24], ""),
        ({"separator": ";", "Weight": ["2,4"] * 20}, [24, 24], ""),
        ({"Weight": ["2,400.0", "2.400,0"] * 10}, [24_000, 24_000], "add up to 48000 ha"),
        ({"Stratum": None}, [24, 24], ""),
        ({"Weight": [240] * 20}, [24, 24], "add up to the map's pixels"),
        ({"Weight": [4.8] * 20}, [48, 48], "add up to 96 ha"),
        ({"Weight": [3] * 8 + ["", ""] + [2.4] * 10}, [24, 24], "no weight, 2 in all"),
        ({"Weight": None}, None, "strata are not this map's classes"),
        ({"class": ["water"] * 10 + [""] * 10}, None, "no point of the stratum 'east'"),
    ],
)
def test_strata_and_weights_of_another_map_are_honoured(tmp_path, caplog, changes, areas, warning):
    class_map = write_raster(tmp_path / "map.tif", halves(56), names=NAMES, nodata=255)
    found = evaluate(class_map, stratified(tmp_path / "a.csv", **changes)).areas
    assert (found and found.area.value) == (areas and pytest.approx(areas))
    assert warning in caplog.text
    assert ("eight" in caplog.text or "Areas" in caplog.text) == bool(warning)
    if found:
        assert found.accuracy.value == pytest.approx(0.8)
        assert min(found.area.margin) > 1


def test_a_weight_that_is_no_area_is_refused(class_map, tmp_path):
    with pytest.raises(ArtexError, match="has 'heavy' for a weight"):
        evaluate(class_map, stratified(tmp_path / "a.csv", Weight=["heavy"] * 20))


def test_empty_points_are_counted_and_ground_off_the_map_is_in_no_area(tmp_path):
    class_map = write_raster(tmp_path / "map.tif", halves(40)[:, :60], names=NAMES, nodata=255)
    answers = ["", "", *["water"] * 8, *["land"] * 5, "", *["land"] * 4]
    labels = stratified(tmp_path / "a.csv", **{"class": answers})
    scores = json.loads(run(class_map, "--labels", labels, "--json").stdout)
    assert (scores["left_empty"], scores["area_estimates"]["points"]) == (3, 13)
    assert [c["area"] for c in scores["area_estimates"]["classes"]] == pytest.approx([24, 12])
    assert "empty class, which are left out: 3." in run(class_map, "--labels", labels).stdout


@pytest.mark.parametrize("weights", [{}, {"Stratum": None, "Weight": None}])
def test_ground_under_two_maps_is_in_the_areas_once_and_is_said_to_be(tmp_path, weights):
    maps = [
        write_raster(tmp_path / name, halves(40)[part.slices], UTM.crop(part), names=NAMES)
        for name, part in [("a.tif", Window(0, 0, 60, 48)), ("b.tif", Window(0, 32, 60, 80))]
    ]
    labels = stratified(tmp_path / "points.csv", **weights)
    found = evaluate(maps, labels)
    assert found.areas.area.value == pytest.approx([24, 24])
    assert (found.on_overlap, found.basis.points) == (4, 20)
    assert (found.basis.mapped_area, found.basis.overlap_area) == pytest.approx((48, 9.6))
    text = run(*maps, "--labels", labels).stdout
    assert "as maps overlap: 4." in text
    assert "9.6 ha of overlap count once" in text


def test_several_days_of_one_place_have_no_one_area(tmp_path, caplog):
    maps = [write_raster(tmp_path / f"2024050{d}.tif", halves(40), names=NAMES) for d in (1, 2)]
    found = evaluate(maps, stratified(tmp_path / "a.csv"), label_date="all")
    assert (found.areas, found.on_overlap) == (None, 20)
    assert "one place on several days" in caplog.text


def dated(path, days):
    """A table with a point on each pixel of the top row."""
    x, y = UTM.to_world(np.arange(len(days)) + 0.5, 0.5)
    path.write_text("x,y,date\n" + "".join(map("{},{},{}\n".format, x, y, days)))
    return path


def test_dates_of_change_are_scored_against_dated_points(tmp_path):
    late = np.array([[np.nan, 0, np.nan, 0, 20, -90, 91, 5]])
    bands = np.float32([late + (date(2017, 3, 1) - date(1970, 1, 1)).days + n for n in (24, 0)])
    path = tmp_path / "changes.tif"
    with rasterio.open(path, "w", "GTiff", 8, 1, 2, dtype="float32", **UTM.profile()) as file:
        file.write(bands)
        file.descriptions = "confirmed", "date"
    labels = dated(tmp_path / "a.csv", ["", "", *["2017-03-01"] * 5, "2017-03", "2017-03-01"])

    found = evaluate(path, labels, csv=tmp_path / "dates.csv")

    assert (found.stable, found.false_alarms, found.changed, found.found) == (2, 1, 6, 5)
    np.testing.assert_array_equal(found.lags[2:8], [np.nan, 0, 20, -90, 91, 0])
    scores = json.loads(run(path, "--labels", labels, "--json").stdout)
    assert {"days": 90, "points": 4, "share": 4 / 6} in scores["dated_within"]
    assert (scores["lag_days"]["median"], scores["labelled_on_nodata"]) == (0, 1)
    assert "within 90 days 4 of 6 66.7%" in " ".join(run(path, "--labels", labels).stdout.split())
    with (tmp_path / "dates.csv").open(encoding="utf-8-sig") as file:
        assert list(csv.DictReader(file))[4]["mapped"] == "2017-03-21"
    with pytest.raises(ArtexError, match="has no field 'cleared'"):
        evaluate(path, labels, field="cleared")
    with pytest.raises(ArtexError, match="must hold points"):
        evaluate(path, dated(labels, []))


@pytest.mark.parametrize("output", ["first.tif", "first.zarr", None])
def test_a_summary_is_scored_by_its_first_day_where_it_was_observed(tmp_path, output):
    for day, row in [(10, [7, 0, 7, 255]), (22, [7, 0, 0, 255])]:
        values = np.uint8([row] * 2)
        write_raster(tmp_path / f"202405{day}.tif", values, names=NAMES, nodata=255)
    summary = summarise(tmp_path / "2024*.tif", "water", output and tmp_path / output)
    labels = dated(tmp_path / "a.csv", ["", "", "2024-05-15", "2024-05-15"])
    found = evaluate(tmp_path / output if output else summary, labels)
    assert (found.stable, found.false_alarms, found.changed, found.lags[2]) == (2, 1, 1, 7)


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
