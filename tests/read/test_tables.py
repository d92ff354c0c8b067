import numpy as np
import pandas
import pyogrio
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from artex_scale import ArtexError
from artex_scale.geo.georef import LON_LAT
from artex_scale.labels import open_labels
from artex_scale.read.formats.shapes import read_shapes
from tests.support.labels import UTM, blank_scene, codes_on, pair_scenes

PIXELS = [(7, 3), (30, 20), (59, 79)]
NAMES = ["water", "forêt", "water"]
X, Y = UTM.to_world(*(np.array(PIXELS).T[::-1] + 0.5))
LON, LAT = UTM.to_world(*(np.array(PIXELS).T[::-1] + 0.5), LON_LAT)


def table(header, row, x=LON, y=LAT):
    lines = (row.format(*values) for values in zip(x, y, NAMES, strict=True))
    return "\n".join([header, *lines]) + "\n"


def in_minutes(degrees):
    return [f"{int(d)}° {int(d * 60 % 60)}' {d * 3600 % 60:.3f}″" for d in degrees]


def comma(text):
    return text.translate(str.maketrans(".,", ",."))


PLAIN = table("longitude,latitude,label", "{},{},{}")
TABLES = {
    "plain": PLAIN,
    "Excel": "\ufeffsep=,\r\n" + PLAIN.replace("\n", "\r\n") + ",,\r\n",
    "titled": 'Survey of 2024,,\n"by A, B"\n\n' + PLAIN,
    "semicolons": comma(table("Lon (°);Lat (°);Klasse;Höhe", "{};{};{};12.5")),
    "quoted commas": comma(table("lon.lat.c", '"{}"."{}".{}')),
    "tabs": table("id\tLAT\tLONG\tcover\tdate", "{0:.7f}\t{1}\t{0}\t{2}\t13/05/2024"),
    "KoboToolbox": table(
        "plot;_plot_latitude;_plot_longitude;_plot_altitude;cover;_status",
        "{1} {0} 112.4 4.8;{1};{0};112;{2};submitted",
    ),
    "ODK": table("site-Latitude,site-Longitude,cover", "{1},{0},{2}"),
    "Epicollect": table("lat_1_Where,long_1_Where,cover", "{1},{0},{2}"),
    "spaces": table("lon lat cover", "{}   {}  {}"),
    "QGIS": table("X,Y,cover", "{},{},{}"),
    "minutes": table("lon,lat,cover", "{}E,N {},{}", in_minutes(LON), in_minutes(LAT)),
    "metres": table("x,y,cover", "{},{},{}", X, Y),
    "thousands": table("Easting,Northing,cover", '"{:,.0f}","{:,.0f}",{}', X, Y),
    "German thousands": comma(table("x;y;cover", "{:,.2f};{:,.2f};{}", X, Y)),
    "a CRS": table("x,y,cover,EPSG", "{},{},{},3857", *UTM.to_world(*UTM.to_pixels(X, Y), 3857)),
    "WKT": table("WKT,cover", "POINT ({} {}),{}"),
    "Earth Engine": table("cover,.geo", '{2},"{{""type"":""Point"",""coordinates"":[{0},{1}]}}"'),
}


def assert_right(source):
    codes = codes_on(labels := open_labels(source))
    assert labels.legend.names == ("forêt", "water")
    assert [tuple(pixel) for pixel in np.argwhere(codes >= 0)] == PIXELS
    assert codes[codes >= 0].tolist() == [2, 1, 2]


@pytest.mark.parametrize("name", TABLES)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, name):
    (tmp_path / "a.csv").write_bytes(TABLES[name].encode())
    assert_right(tmp_path / "a.csv")


def test_a_workbook_and_a_data_frame_are_tables_too(tmp_path):
    columns = {"lon": LON, "lat": LAT, "cover": np.array(NAMES, object)}
    pyogrio.raw.write(tmp_path / "a.xlsx", None, list(columns.values()), list(columns))
    assert_right(tmp_path / "a.xlsx")
    assert_right(pandas.DataFrame(columns))


def test_south_west_and_missing_places(tmp_path):
    (tmp_path / "a.csv").write_text("lon,lat,c\n3°30'W,1.5 S,a\nNA,,b\n-0°30',2,a\n", "utf-8")
    shapes = read_shapes(tmp_path / "a.csv")
    assert list(shapes.geometries) == [shapely.Point(-3.5, -1.5), None, shapely.Point(-0.5, 2)]
    assert shapes.ids.tolist() == [2, 3, 4]


def test_metres_without_a_crs_cannot_serve_two(tmp_path):
    (tmp_path / "a.csv").write_text(TABLES["metres"], "utf-8")
    next_zone = type(UTM)(UTM.transform, UTM.crs.from_epsg(32634))
    scenes = [blank_scene(), blank_scene(georef=next_zone)]
    with pytest.raises(ArtexError, match="column named crs"):
        pair_scenes(scenes, tmp_path / "a.csv")
    (tmp_path / "a.prj").write_text(UTM.crs.to_wkt())
    assert pair_scenes(scenes, tmp_path / "a.csv")[0] == scenes[:1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a,b,c\n1,2,water\n", "no columns of coordinates"),
        (PLAIN.encode("utf-16"), "CSV UTF-8"),
        (PLAIN.encode("cp1252"), "not UTF-8"),
        (b"lon,lat,c\n15,1,45,2,water\n", "Line 2 .* more cells"),
        (b"lon,lat,c\n15,45,a\n15,here,b\n", "Line 3 .* 'here'"),
        (b'lon,lat,c\n15,45,"a\n15,46,b\n', "not a sound table"),
    ],
)
def test_a_faulty_table_gets_a_sentence(tmp_path, content, cause):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(ArtexError, match=cause):
        open_labels(tmp_path / "a.csv")


PIECES = st.sampled_from([*'",;\t\n\r .-e9°{(\0', "nan", "1e999", "9" * 400, "x", "EPSG", "date"])


@settings(max_examples=150)
@given(
    name=st.sampled_from(list(TABLES)),
    edits=st.lists(st.tuples(st.floats(0, 1), st.integers(0, 9), PIECES), min_size=1, max_size=4),
)
def test_a_damaged_table_gives_labels_or_a_sentence(tmp_path_factory, name, edits):
    text, path = TABLES[name], tmp_path_factory.getbasetemp() / "damaged.csv"
    for where, length, piece in edits:
        start = int(where * len(text))
        text = text[:start] + piece + text[start + length :]
    path.write_bytes(text.encode())
    try:
        _, (labels,) = pair_scenes([blank_scene(day="2024-05-13")], path)
        outcome = codes_on(labels).shape == (60, 80)
    except ArtexError as error:
        outcome = "damaged.csv" in str(error) and "\n" not in str(error)
    assert outcome
