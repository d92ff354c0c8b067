import pickle
import zipfile

import geopandas
import numpy as np
import pytest
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.crs import CRS

from artex_scale import ArtexError
from artex_scale.core.legend import Legend
from artex_scale.core.window import Window
from artex_scale.geo.georef import (
    LON_LAT,
    AffineGrid,
    ControlPoint,
    ControlPoints,
    Unreferenced,
    reproject,
)
from artex_scale.labels import Problem, open_labels, report_problems
from artex_scale.read.formats.rasters import open_raster
from tests.support.http import serve
from tests.support.labels import (
    blank_scene,
    codes_on,
    on_earth,
    pair_scenes,
    small_grid,
    square,
    write_geojson,
    write_shapes,
)
from tests.support.scenes import scene_from_array

SQUARES = [square(5, 5), square(30, 40), square(45, 10)]
NAMES = ["water", "forêt", "water"]


def painted(*codes):
    expected = np.full(small_grid().shape, -1)
    expected[5:15, 5:15], expected[30:40, 40:50], expected[45:55, 10:20] = codes
    return expected


@pytest.mark.parametrize(
    ("name", "crs"),
    [
        ("a.gpkg", "EPSG:32633"),
        ("a.gpkg", "EPSG:3035"),
        ("my labels.GEOJSON", "EPSG:4326"),
        ("a.geojson", "EPSG:3857"),
        ("a.shp", "EPSG:32632"),
        ("a.shp.zip", "EPSG:4326"),
        ("a.kml", "EPSG:4326"),
    ],
)
def test_every_format_and_crs_gives_the_same_pixels(tmp_path, name, crs):
    labels = open_labels(write_shapes(tmp_path / name, SQUARES, crs, Name=NAMES))
    assert labels.legend.names == ("forêt", "water")
    np.testing.assert_array_equal(codes_on(pickle.loads(pickle.dumps(labels))), painted(2, 1, 2))


def test_a_shapefile_may_be_zipped_inside_its_folder(tmp_path):
    write_shapes(tmp_path / "a.shp", SQUARES, cover=NAMES)
    with zipfile.ZipFile(tmp_path / "labels.zip", "w") as archive:
        for part in tmp_path.glob("a.*"):
            archive.write(part, f"labels/{part.name}")
            archive.writestr(f"__MACOSX/labels/._{part.name}", "resource fork")
    np.testing.assert_array_equal(codes_on(open_labels(tmp_path / "labels.zip")), painted(2, 1, 2))


@pytest.mark.parametrize("name", ["a.gpkg", "a.geojson", "a.shp.zip"])
def test_labels_may_be_at_a_url(tmp_path, name):
    write_shapes(tmp_path / name, SQUARES, cover=NAMES)
    with serve(tmp_path) as server:
        labels = open_labels(f"{server.url}/{name}")
    np.testing.assert_array_equal(codes_on(labels), painted(2, 1, 2))


def test_geojson_as_windows_saves_it(tmp_path):
    path = write_shapes(tmp_path / "a.geojson", SQUARES, "EPSG:4326", cover=NAMES)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    np.testing.assert_array_equal(codes_on(open_labels(path)), painted(2, 1, 2))


def test_points_label_the_pixels_they_fall_in(tmp_path):
    points = shapely.points([(3.2, 7.9), (79.9, 59.9), (20, 30)])
    labels = open_labels(write_shapes(tmp_path / "a.gpkg", points, "EPSG:4326", code=[4, 9, 4]))
    block = labels.read(small_grid(), Window(0, 0, 60, 80))
    assert np.argwhere(block.classes >= 0).tolist() == [[7, 3], [30, 20], [59, 79]]
    assert block.groups[block.classes >= 0].tolist() == [0, 2, 1]
    assert labels.cells(small_grid(), 32) == [Window(7, 3, 31, 21), Window(59, 79, 60, 80)]


def test_a_file_without_a_crs_is_refused_in_those_words(tmp_path):
    shapefile = write_shapes(tmp_path / "a.shp", SQUARES, cover=NAMES)
    (tmp_path / "a.prj").unlink()
    metres = write_geojson(tmp_path / "a.json", on_earth(SQUARES, None), [{"c": n} for n in NAMES])
    for path in (shapefile, metres):
        with pytest.raises(ArtexError, match=f"{path.name} has no CRS"):
            codes_on(open_labels(path))


@pytest.mark.parametrize("down", [1, -1], ids=["as GDAL counts rows", "as QGIS draws them"])
def test_on_a_picture_coordinates_are_columns_and_rows(tmp_path, down):
    shapes = shapely.transform(SQUARES, lambda points: points * (1, down))
    labels = open_labels(write_geojson(tmp_path / "a.json", shapes, [{"c": n} for n in NAMES]))
    np.testing.assert_array_equal(
        codes_on(labels, small_grid(georef=Unreferenced())), painted(2, 1, 2)
    )


def test_map_coordinates_cannot_be_laid_on_a_picture(tmp_path):
    labels = open_labels(write_shapes(tmp_path / "a.gpkg", SQUARES, cover=NAMES))
    with pytest.raises(ArtexError, match=r"scene\.tif has no CRS"):
        codes_on(labels, small_grid(georef=Unreferenced()))


@pytest.mark.parametrize(
    "centre", ["+lat_0=45 +lon_0=10", "+lat_0=-17 +lon_0=180", "+lat_0=89.7 +lon_0=0"]
)
def test_labels_follow_a_bent_swath_anywhere_on_earth(tmp_path, centre):
    local = CRS.from_proj4(f"+proj=aeqd {centre} +datum=WGS84")

    class Swath:
        def to_world(self, columns, rows, crs):
            east = (columns - 45) * 200 + (rows - 30) ** 2  # four pixels from straight
            return reproject(east, (30 - rows) * 200, local, crs)

    rows, columns = np.mgrid[0:61:6, 0:81:8].reshape(2, -1)
    points = map(ControlPoint, rows, columns, *Swath().to_world(columns, rows, LON_LAT))
    outlines = shapely.segmentize(SQUARES, 1)
    path = write_shapes(tmp_path / "a.gpkg", outlines, local.to_wkt(), Swath(), cover=NAMES)
    scene = small_grid(georef=ControlPoints(tuple(points)))
    np.testing.assert_array_equal(codes_on(open_labels(path), scene), painted(2, 1, 2))


def test_lon_lat_labels_land_on_a_grid_that_runs_past_180(tmp_path):
    scene = small_grid(georef=AffineGrid(Affine(0.01, 0, 179.7, 0, -0.01, 10), LON_LAT))
    shapes = on_earth(SQUARES, None, scene.georef)
    shapes[1] = shapely.transform(shapes[1], lambda points: points - (360, 0))
    labels = open_labels(write_geojson(tmp_path / "a.json", shapes, [{"c": n} for n in NAMES]))
    np.testing.assert_array_equal(codes_on(labels, scene), painted(2, 1, 2))


@pytest.mark.parametrize(
    "values", [[0, 255, 311], [0.0, 255.0, 311.0], ["0", "255", " 311"]], ids=str
)
def test_codes_are_kept_as_they_are(tmp_path, values):
    labels = open_labels(write_shapes(tmp_path / "a.gpkg", SQUARES, anything=values))
    np.testing.assert_array_equal(codes_on(labels), painted(0, 255, 311))
    assert labels.legend.nodata not in labels.legend.codes


def test_case_spaces_and_the_form_of_accents_do_not_split_a_class(tmp_path):
    names = ["Water", "water ", "For\u00eat", "fore\u0302t"]
    labels = open_labels(write_shapes(tmp_path / "a.gpkg", [*SQUARES, square(0, 60)], cover=names))
    assert labels.legend.names == ("Forêt", "Water")


def test_row_numbers_and_measurements_are_not_candidates(tmp_path):
    path = write_shapes(tmp_path / "a.shp", SQUARES, id=[1, 2, 3], area=[0.5, 1, 2], kind=NAMES)
    assert open_labels(path).legend.names == ("forêt", "water")


def test_lists_and_dates_are_not_candidates(tmp_path):
    properties = [{"c": name, "tags": ["a", "b"], "day": "2024-05-01"} for name in NAMES]
    assert len(open_labels(write_geojson(tmp_path / "a.json", SQUARES, properties)).legend) == 2


def test_several_candidates_are_listed_and_one_can_be_named(tmp_path):
    path = write_shapes(tmp_path / "a.gpkg", SQUARES, cover=NAMES, author=["Ana", "Ana", "Bo"])
    with pytest.raises(ArtexError, match=r"\(cover, author\).*--field"):
        open_labels(path)
    with pytest.raises(ArtexError, match=r"no field 'kind'.*cover, author"):
        open_labels(path, field="kind")
    assert open_labels(path, field="AUTHOR").legend.names == ("Ana", "Bo")


def test_a_name_a_code_and_a_colour_make_one_class(tmp_path):
    colours = ["#00f", "0,128,0,255", "#00f"]
    path = write_shapes(tmp_path / "a.gpkg", SQUARES, label=NAMES, id=[80, 10, 80], color=colours)
    assert open_labels(path).legend == Legend(
        (10, 80), ("forêt", "water"), ((0, 128, 0), (0, 0, 255))
    )


@pytest.mark.parametrize("more", [{}, {"Classcode": ["1", "2", "3"]}], ids=["ArcMap", "Pro"])
def test_arcgis_samples_keep_their_names_values_and_colours(tmp_path, more):
    fields = {"Classname": ["water", "field", "forest"], "Classvalue": [10, 20, 40]}
    fields |= {"RED": [0, 255, 0], "GREEN": [0, 255, 128], "BLUE": [255, 0, 0], "Count": [7, 8, 9]}
    path = write_shapes(tmp_path / "a.shp", SQUARES, **fields, **more)
    colours = ((0, 0, 255), (255, 255, 0), (0, 128, 0))
    for field in (None, "Classname", "Classvalue"):
        legend = open_labels(path, field=field).legend
        assert legend == Legend((10, 20, 40), ("water", "field", "forest"), colours)


def test_a_geodataframe_is_read_as_its_file_is(tmp_path):
    path = write_shapes(tmp_path / "a.gpkg", SQUARES, "EPSG:4326", cover=[4, 9, 4])
    frame = geopandas.read_file(path).rename_geometry("shape").set_index(np.array([5, 5, 2]))
    frame["centre"] = frame.representative_point()
    np.testing.assert_array_equal(codes_on(open_labels(frame)), painted(4, 9, 4))
    frame["cover"] = frame["cover"].astype("Int64").mask(frame["cover"] == 9)
    np.testing.assert_array_equal(codes_on(open_labels(frame)), painted(4, -1, 4))


def test_a_shapefile_without_its_encoding_is_utf8_or_refused(tmp_path, caplog):
    frame = geopandas.read_file(write_shapes(tmp_path / "a.gpkg", SQUARES, cover=NAMES))
    for encoding in ("utf-8", "cp1252"):
        frame.to_file(tmp_path / f"{encoding}.shp", encoding=encoding)
        assert open_labels(tmp_path / f"{encoding}.shp").legend.names == ("forêt", "water")
        (tmp_path / f"{encoding}.cpg").unlink()
    assert not caplog.text
    assert open_labels(tmp_path / "utf-8.shp").legend.names == ("forêt", "water")
    assert "no .cpg" in caplog.text
    with pytest.raises(ArtexError, match=r"not UTF-8.*\.cpg"):
        open_labels(tmp_path / "cp1252.shp")


def test_names_for_no_label_are_no_class(tmp_path):
    path = write_shapes(tmp_path / "a.gpkg", SQUARES, cover=["water", "No Data", "unsure"])
    assert open_labels(path).legend.names == ("unsure", "water")
    np.testing.assert_array_equal(
        codes_on(open_labels(path, unlabelled="Unsure")), painted(1, -1, -1)
    )
    assert len(open_labels(path, unlabelled="none").legend) == 3
    with pytest.raises(ArtexError, match="no class 'unsur'"):
        open_labels(path, unlabelled="unsur")


def test_a_field_that_agrees_by_chance_does_not_name_the_classes(tmp_path):
    path = write_shapes(tmp_path / "a.gpkg", SQUARES, guess=NAMES, **{"class": [3, 4, 3]})
    assert open_labels(path).legend.names == ("3", "4")


def test_without_colours_water_is_blue_and_nothing_else_is(tmp_path):
    legend = open_labels(write_shapes(tmp_path / "a.gpkg", SQUARES, cover=NAMES)).legend
    assert [blue > red + green for red, green, blue in legend.colours] == [False, True]


def test_colours_come_from_a_qgis_style_beside_the_file(tmp_path):
    path = write_shapes(tmp_path / "a.gpkg", SQUARES, cover=NAMES)
    (tmp_path / "a.qml").write_text(
        """<qgis><renderer-v2 type="categorizedSymbol" attr="cover">
        <categories><category value="water" symbol="1"/><category value="forêt" symbol="0"/>
        </categories><symbols>
        <symbol name="0"><layer><Option><Option name="color" value="1,2,3,255,rgb:0,0,0,1"/>
        </Option></layer></symbol>
        <symbol name="1"><layer><prop k="color" v="4,5,6,255"/></layer></symbol>
        </symbols></renderer-v2></qgis>""",
        encoding="utf-8",
    )
    assert open_labels(path).legend.colours == ((1, 2, 3), (4, 5, 6))


def test_one_layer_of_a_geopackage_must_be_named(tmp_path):
    path = write_shapes(tmp_path / "a.gpkg", SQUARES, layer="train", cover=NAMES)
    write_shapes(path, SQUARES[:1], layer="test", cover=["ice"])
    with pytest.raises(ArtexError, match="layers train, test"):
        open_labels(path)
    assert open_labels(f"{path}#test").legend.names == ("ice",)


def test_files_share_one_legend_and_a_model_keeps_its_codes(tmp_path):
    first = write_shapes(tmp_path / "a.gpkg", SQUARES, cover=["WATER", "ice", "ice"])
    second = write_shapes(tmp_path / "b.gpkg", SQUARES, cover=["urban", "water", "ice"])
    known = Legend.of({3: "Water", 7: "urban"})
    _, (a, b) = pair_scenes([blank_scene(), blank_scene()], [first, second], known=known)
    assert a.legend == b.legend
    assert a.legend.names == ("Water", "urban", "ice")
    np.testing.assert_array_equal(codes_on(a), painted(3, 8, 8))
    np.testing.assert_array_equal(codes_on(b), painted(7, 3, 8))
    with pytest.raises(ArtexError, match="2 label files for 3"):
        pair_scenes([blank_scene()] * 3, [first, second])


def test_faulty_polygons_are_counted_and_the_sound_parts_used(tmp_path, caplog):
    bow_tie = shapely.Polygon([(60, 0), (80, 10), (80, 0), (60, 10)])
    features = [
        (square(5, 5), "a"),
        (square(10, 10), "b"),  # shares 5 × 5 pixels with the first
        (square(30, 0), "a"),
        (square(32, 2, 4), "a"),  # inside its own class, which is no fault
        (square(500, 500), "a"),
        (square(25.1, 25.1, 0.2), "a"),
        (square(50, 50), "a"),
        (bow_tie, "b"),
        (square(30, 30), None),
        (None, "a"),
    ]
    shapes, names = zip(*features, strict=True)
    path = write_geojson(tmp_path / "a.json", on_earth(shapes, LON_LAT), [{"c": n} for n in names])
    labels = open_labels(path)
    valid = np.ones(small_grid().shape)
    valid[48:] = np.nan

    problems = report_problems([scene_from_array(valid, georef=small_grid().georef)], [labels])

    once = dict.fromkeys(set(Problem) - {Problem.OTHER_DATE}, 1)
    assert problems == once | {Problem.OVERLAPPING: 2}
    assert "1 feature (number 5) is off the scene" in caplog.text
    codes = codes_on(labels)
    assert (codes[10:15, 10:15] == -1).all()
    assert (codes == 1).sum() == 75 + 100 + 100
    assert (codes == 2).sum() == 75 + 100


def test_a_polygon_on_any_scene_is_not_off_the_scene(tmp_path):
    left, right = (
        small_grid((60, 30)),
        small_grid((60, 50), small_grid().georef.crop(Window(0, 30, 60, 80))),
    )
    scenes = [scene_from_array(np.ones(g.shape), georef=g.georef) for g in (left, right)]
    path = write_shapes(tmp_path / "a.gpkg", SQUARES, cover=NAMES)
    assert report_problems(*pair_scenes(scenes, path)) == {}


@given(seed=st.integers(0, 1000), side=st.integers(7, 70))
def test_a_label_is_the_same_in_every_window(tmp_path_factory, seed, side):
    random = np.random.default_rng(seed)
    corners = random.integers(-20, 180, (6, 3, 2)) / 2  # many edges run through pixel centres
    shapes = [*shapely.polygons(corners[:5]), shapely.Point(corners[5, 0])]
    path = write_shapes(tmp_path_factory.mktemp("l") / "a.geojson", shapes, c=[1, 2, 3, 1, 2, 3])
    labels, scene = open_labels(path), small_grid()

    pieced = np.full((2, *scene.shape), -1)
    for window in labels.cells(scene, side):
        assert (window.top // side, window.left // side) == (
            (window.bottom - 1) // side,
            (window.right - 1) // side,
        )
        pieced[:, *window.slices] = labels.read(scene, window)
    np.testing.assert_array_equal(pieced, labels.read(scene, Window.whole(scene.shape)))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b'{"type": "FeatureCollection", "features": [{"geometry": null}]}', "without .type"),
        (b'{"type": "FeatureCollection", "features": [{"ty', "cannot be read"),
        (b'{"type": "FeatureCollection", "features": []}', "no polygons or points"),
    ],
)
def test_an_unusable_file_gets_a_sentence(tmp_path, content, cause):
    if content:
        (tmp_path / "a.geojson").write_bytes(content)
    with pytest.raises(ArtexError, match=rf"a\.geojson.*{cause}"):
        open_labels(tmp_path / "a.geojson")


def test_real_polygons_agree_with_their_published_raster(data):
    folder = data / "products/polygons-nc-landsat"
    grid = open_raster(folder / "landsat96_labelled_pixels.tif")
    polygons = open_labels(folder / "landsat96_polygons.shp")
    ours, theirs = codes_on(polygons, grid), grid.read(Window.whole(grid.shape))
    assert polygons.legend.names[:2] == ("developed", "agriculture")
    assert (ours >= 0).sum() > 2000
    np.testing.assert_array_equal(ours[ours >= 0], theirs[ours >= 0])


@pytest.mark.parametrize(
    ("names", "classes"),
    [
        ("Untitled Polygon,Untitled Placemark,Untitled Polygon", ("north", "south")),
        ("Unbenanntes Polygon,Unbenannte Ortsmarke,Unbenanntes Polygon", ("north", "south")),
        ("Polygon 1,Polygon 2,Polygon 3", ("north", "south")),
        ("{} 1,{} 2,{} 3", ("north", "south")),
        ("water,land,water", ("land", "water")),
        ("by the mill,pond,ford", None),
    ],
)
def test_kml_folders_are_the_classes_unless_the_shapes_names_are(tmp_path, names, classes):
    point = "<Placemark><name>{}</name><Point><coordinates>15,45</coordinates></Point></Placemark>"
    folder = "<Folder><name>{}</name>" + "".join(map(point.format, names.split(","))) + "</Folder>"
    folders = "".join(folder.replace("{}", name) for name in ("north", "south"))
    (path := tmp_path / "a.kml").write_text(f"<kml><Document>{folders}</Document></kml>")
    assert open_labels(path, field="folder").legend.names == ("north", "south")
    if classes:
        assert open_labels(path).legend.names == classes
    else:
        with pytest.raises(ArtexError, match=r"\(Name, folder\)"):
            open_labels(path)


@pytest.mark.parametrize("names", [["1", "dry"], ["dry", "2", "1"], ["0", "a", "2"]])
def test_a_number_among_names_is_a_name(tmp_path, names):
    boxes = [square(5, 15 * place) for place in range(len(names))]
    labels = open_labels(write_shapes(tmp_path / "a.gpkg", boxes, **{"class": names}))
    name_of = dict(zip(labels.legend.codes, labels.legend.names, strict=True))
    assert [name_of[code] for code in codes_on(labels)[7, 2::15][: len(names)]] == names
