import numpy as np
import pytest
import shapely
from affine import Affine

from artex_scale import ArtexError
from artex_scale.core.window import Window
from artex_scale.geo.georef import LON_LAT, AffineGrid, Unreferenced
from artex_scale.labels import Problem, label_files, report_problems, scenes_of_date
from artex_scale.labels.finding import namesakes
from tests.support.labels import (
    UTM,
    blank_scene,
    codes_on,
    pair_scenes,
    square,
    write_raster,
    write_shapes,
)

DAYS = ["2024-05-01", "2024-05-13", "2024-05-25"]
RIVER, FIELD, HILL = square(2, 2, 24), square(32, 2, 24), square(10, 50, 24)
ELSEWHERE = UTM.crop(Window(0, 900, 0, 0))


def paired(scenes, sources, **options):
    """The class names under the river, the field and the hill, by the name of each scene."""
    found = {}
    for scene, labels in zip(*pair_scenes(scenes, sources, **options), strict=True):
        classes = labels.read(scene.grid, scene.grid.window).classes[[10, 40, 20], [10, 10, 60]]
        found[scene.name] = " ".join([*labels.legend.names, "-"][index] for index in classes)
    return found


@pytest.mark.parametrize(
    ("scenes", "labels", "expected"),
    [
        ("a b", "b a", [[1], [0]]),
        ("img_01 img_02", "mask_02 mask_03 mask_01", [[2], [0]]),
        ("img7", "mask17 mask7", [[1]]),
        ("Peru_1_S1Hand Peru_2_S1Hand", "Peru_2_LabelHand", [[], [0]]),
        ("tile_1 tile_2", "tile_1.labels tile_1_2.labels tile_3.labels", [[0], []]),
        ("north south", "north_water north_land south", [[0, 1], [2]]),
        ("scene", "water land", [[]]),
    ],
)
def test_labels_are_known_by_their_scenes_names(scenes, labels, expected):
    assert namesakes(scenes.split(), labels.split()) == expected


def test_a_folder_of_masks_serves_the_scenes_that_they_are_named_after(tmp_path):
    for name, code in (("a_mask", 1), ("b_mask", 2), ("c_mask", 3)):
        write_raster(tmp_path / f"{name}.png", np.full((60, 80), code, "uint8"), Unreferenced())
    (tmp_path / "README.txt").write_text("masks")
    scenes = [blank_scene(name, georef=Unreferenced()) for name in "bxa"]
    for source in (tmp_path, tmp_path / "*_mask.png"):
        assert paired(scenes, source) == {"b": "2 2 2", "a": "1 1 1"}
    assert len(label_files(tmp_path)) == 3
    with pytest.raises(ArtexError, match="name each after its raster"):
        pair_scenes([blank_scene(name, georef=Unreferenced()) for name in "xyz"], tmp_path)


def test_several_files_serve_one_scene_and_their_disputes_are_left_out(tmp_path):
    first = write_shapes(tmp_path / "a.gpkg", [RIVER, FIELD], cover=["water", "water"])
    second = write_shapes(tmp_path / "b.shp", [FIELD, HILL], "EPSG:4326", kind=["land", "Land"])
    assert paired([blank_scene()], [first, second]) == {"scene": "water - land"}
    scenes, (labels,) = pair_scenes([blank_scene()], [first, second])
    assert report_problems(scenes, [labels]) == {Problem.OVERLAPPING: 2}
    groups = labels.read(scenes[0].grid, scenes[0].grid.window).groups
    assert np.unique(groups).tolist() == [-1, 0, 3]
    assert list(labels.outlines(scenes[0].grid)) == [0, 1, 2, 3]
    blocks = (labels.read(scenes[0].grid, cell) for cell in labels.cells(scenes[0].grid, 40))
    assert sum(Window.bounding(block.classes >= 0).size for block in blocks) == 2 * 24**2

    mask = write_raster(tmp_path / "c.tif", (codes_on(labels) == 1).astype("uint8") * 7, nodata=0)
    assert paired([blank_scene()], [first, mask]) == {"scene": "water water 7"}


def test_a_dispute_within_one_file_is_not_settled_by_another(tmp_path):
    first = write_shapes(tmp_path / "a.gpkg", [RIVER, RIVER], cover=["water", "land"])
    second = write_shapes(tmp_path / "b.gpkg", [RIVER, HILL], cover=["water", "land"])
    for files in ([first, second], [second, first]):
        assert paired([blank_scene()], files) == {"scene": "- - land"}


def test_a_file_for_each_class_serves_every_scene(tmp_path):
    water, land = write_shapes(tmp_path / "water.shp", [RIVER]), tmp_path / "land.shp"
    assert paired([blank_scene()], [water, write_shapes(land, [HILL])]) == {"scene": "water - land"}
    files = write_shapes(water, [RIVER], c=["sea"]), write_shapes(land, [HILL], c=["ice"])
    both = paired([blank_scene("a"), blank_scene("b")], files)
    assert both == {"a": "sea - ice", "b": "sea - ice"}


def flood_labels(tmp_path, name="labels.gpkg", **fields):
    cover = ["water", "water", "land"]
    return write_shapes(tmp_path / name, [RIVER, FIELD, HILL], cover=cover, **fields)


def radar(day, *, river=-21, field=-21, hill=-10, looks=4, georef=UTM):
    decibels = np.full((60, 80), float(hill))
    decibels[:30, :30], decibels[30:, :30] = river, field
    speckle = np.random.default_rng(int(day[8:10])).gamma(looks, 1 / looks, decibels.shape)
    return blank_scene(day, day, georef, np.sqrt(10 ** (decibels / 10) * speckle))


FLOOD = [radar(DAYS[0], field=-11), radar(DAYS[1]), radar(DAYS[2], field=-12)]


def test_dated_labels_serve_their_own_days_and_undated_ones_all(tmp_path):
    path = flood_labels(tmp_path, date=["", DAYS[1], "2024-05-01/2024-05-13"])
    expected = ["water - land", "water water land", "water - -"]
    assert paired(FLOOD, path) == dict(zip(DAYS, expected, strict=True))
    assert report_problems(*pair_scenes(FLOOD, path)) == {}
    assert report_problems(*pair_scenes(FLOOD[:1], path)) == {Problem.OTHER_DATE: 1}


def test_scenes_of_other_days_and_places_are_left_out(tmp_path):
    path = flood_labels(tmp_path, start=["2024-05-10"] * 3, end=["2024-05-15"] * 3)
    far = radar("2024-05-14", georef=ELSEWHERE)
    assert list(paired([*FLOOD, far, blank_scene("undated")], path)) == [DAYS[1]]
    assert pair_scenes([*FLOOD, far], path, keep_bare=True)[0] == [FLOOD[1], far]
    assert scenes_of_date(FLOOD, DAYS[1]) == [FLOOD[1]]


def test_labels_of_a_day_without_a_scene_are_refused_unless_they_hold_on_all(tmp_path):
    path = flood_labels(tmp_path, date=["2024-05-14"] * 3)
    with pytest.raises(ArtexError, match=r"\(2024-05-14\).*2024-05-13.*--label-date all"):
        paired(FLOOD, path)
    assert list(paired(FLOOD, path, label_date="all")) == DAYS
    assert paired([blank_scene()], path) == {"scene": "water water land"}


def test_labels_of_another_day_never_stand_in_for_those_that_miss_the_scene(tmp_path):
    shapes, days = [RIVER, HILL, square(2, 900)], ["2023-01-01", "2023-01-01", DAYS[1]]
    path = write_shapes(tmp_path / "a.gpkg", shapes, cover=["water", "land", "land"], date=days)
    assert paired(FLOOD, path) == {DAYS[1]: "- - -"}


def test_a_label_may_have_the_solar_day_or_the_day_in_the_scenes_name(tmp_path):
    yangon = AffineGrid(Affine(1e-4, 0, 96, 0, -1e-4, 17), LON_LAT)
    scenes = [blank_scene(day, f"{day}T23:30", yangon) for day in DAYS]
    for day in ("2024-05-13", "2024-05-14"):
        path = write_shapes(tmp_path / "a.geojson", [RIVER], "EPSG:4326", yangon, c=["x"])
        assert list(paired(scenes, path, label_date=day)) == [DAYS[1]]


@pytest.mark.parametrize("kind", ["polygons", "points", "raster"])
def test_undated_labels_of_a_flood_are_asked_for_their_date(tmp_path, kind):
    path = flood_labels(tmp_path)
    if kind == "raster":
        codes = codes_on(pair_scenes(FLOOD[:1], path)[1][0])
        path = write_raster(tmp_path / "a.tif", codes.astype("int8"), names={1: "land", 2: "water"})
    elif kind == "points":
        places = [(x + d, y) for x, y in ((10, 10), (10, 40), (60, 20)) for d in (0.5, 6.5, 12.5)]
        cover = ["water"] * 6 + ["land"] * 3
        path = write_shapes(tmp_path / "a.gpkg", shapely.points(places), cover=cover)
    with pytest.raises(ArtexError, match=r"'water'.*2024-05-01 and 2024-05-13.*--label-date"):
        paired(FLOOD, path)
    assert paired(FLOOD, path, label_date=DAYS[1]) == {DAYS[1]: "water water land"}
    assert list(paired(FLOOD, path, label_date="all")) == DAYS


def test_a_files_name_can_date_it(tmp_path):
    assert list(paired(FLOOD, flood_labels(tmp_path, "flood_20240513.gpkg"))) == [DAYS[1]]
    files = [flood_labels(tmp_path, f"drawn_for_{day}.gpkg") for day in ("20240606", "20240513")]
    assert list(paired(FLOOD[1:], files)) == [DAYS[1]]


@pytest.mark.parametrize("looks", [1, 4])
def test_wind_orbits_and_speckle_leave_labels_alike(tmp_path, looks):
    scenes = [
        radar(DAYS[0], looks=looks),
        radar(DAYS[1], river=-17, field=-17, looks=looks),
        radar(DAYS[2], river=-23, field=-23, hill=-12, looks=looks),
    ]
    assert list(paired(scenes, flood_labels(tmp_path))) == DAYS


@pytest.mark.parametrize("how", ["field", "name", "option"])
def test_a_label_with_an_instant_serves_the_scene_of_that_instant_alone(tmp_path, how):
    times = {"earlier": "2024-05-13T11:40", "it": "2024-05-13T23:32", "later": "2024-05-14T11:40"}
    scenes, instant = [blank_scene(*each) for each in times.items()], "2024-05-13T23:32:01Z"
    name = "l_20240513T233201.gpkg" if how == "name" else "l.gpkg"
    path = flood_labels(tmp_path, name, **{"datetime": [instant] * 3} if how == "field" else {})
    assert list(paired(scenes, path, label_date=instant if how == "option" else None)) == ["it"]


@pytest.mark.parametrize("form", ["task-1-tag-{name}-{number}.png", "scene_{name}.tif"])
def test_masks_of_different_pixels_are_a_class_each(tmp_path, form):
    for number, (name, shape) in enumerate([("water", RIVER), ("crop", FIELD), ("town", HILL)]):
        mask = np.uint8(255 * shapely.contains_xy(shape, *np.indices((60, 80))[::-1] + 0.5))
        write_raster(tmp_path / form.format(name=name, number=number), mask, Unreferenced())
    assert paired([blank_scene()], tmp_path) == {"scene": "water crop town"}


def test_each_scene_may_have_masks_of_only_some_classes(tmp_path):
    for name, shape in {"east_water": RIVER, "east_town": HILL, "west_water": FIELD}.items():
        mask = np.uint8(shapely.contains_xy(shape, *np.indices((60, 80))[::-1] + 0.5))
        write_raster(tmp_path / f"{name}.tif", mask)
    scenes = [blank_scene("east"), blank_scene("west")]
    assert paired(scenes, tmp_path) == {"east": "water - town", "west": "- water -"}


def test_masks_of_the_same_pixels_or_with_codes_of_their_own_are_not(tmp_path):
    mask = np.uint8(shapely.contains_xy(RIVER, *np.indices((60, 80))[::-1] + 0.5))
    files = [write_raster(tmp_path / f"{name}.tif", mask) for name in ("first", "second")]
    assert paired([blank_scene()], files) == {"scene": "1 0 0"}
    files = [write_raster(tmp_path / "a.tif", mask), write_raster(tmp_path / "b.tif", 2 - 2 * mask)]
    assert paired([blank_scene()], files, unlabelled=0) == {"scene": "1 2 2"}
