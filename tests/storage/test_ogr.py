import shutil
import subprocess
import sys
from datetime import date
from pathlib import Path

import pyogrio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from artex_scale import ArtexError
from artex_scale.labels import open_labels
from artex_scale.read.formats.shapes import read_shapes
from artex_scale.storage import ogr
from artex_scale.storage.side_files import with_side_files
from tests.support.http import serve
from tests.support.labels import UTM, square, write_shapes

SQUARES = [square(5, 5), square(30, 40)]
COLUMNS = {
    "name": ["forêt", None],
    "code": [None, 7],
    "share": [0.5, None],
    "date": [date(2024, 5, 13), None],
}


@pytest.mark.parametrize("name", ["a.gpkg", "x!y/a;b.gpkg", "new!a.geojson", "a.gpkg#1/b#2.gpkg"])
def test_a_layer_comes_back_as_it_was_written_at_any_path(tmp_path, name):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    ogr.write_layer(path, [(SQUARES, COLUMNS)] * 2, layer="zones", crs=UTM.crs)
    shapes = read_shapes(path)
    assert shapes.columns == {field: values * 2 for field, values in COLUMNS.items()}
    assert list(shapes.geometries) == SQUARES * 2
    assert shapes.crs == UTM.crs
    assert list(path.parent.iterdir()) == [path]


def test_a_geopackage_keeps_its_metadata_ids_and_layer_at_any_path(tmp_path):
    path = tmp_path / "a!b#c;d.gpkg"
    ogr.write_layer(path, [(SQUARES, {"fid": [4, 9]})], layer="z", crs=None, metadata={"k": "v"})
    assert ogr.layer_metadata(str(path), "z")["k"] == "v"
    assert ogr.layer_metadata(str(path), "other") == {}
    assert read_shapes(f"{path}#z").ids.tolist() == [4, 9]


def test_a_shapefile_brings_its_side_files_from_anywhere(tmp_path):
    (folder := tmp_path / "plain").mkdir()
    write_shapes(folder / "a.shp", SQUARES, cover=["río", "land"])
    (folder / "a.tif").touch()
    folder = folder.rename(tmp_path / "Floods!")
    suffixes = [file[-3:] for file in with_side_files(folder / "a.shp")]
    assert suffixes == ["shp", "shx", "dbf", "prj", "cpg"]
    with serve(folder, query="sig=secret") as server:
        for location in (folder / "a.shp", f"{server.url}/a.shp?sig=secret"):
            shapes = read_shapes(location)
            assert (shapes.columns, shapes.crs) == ({"cover": ["río", "land"]}, UTM.crs)
    assert pyogrio.get_gdal_config_option("GDAL_HTTP_MAX_RETRY") is None


@settings(max_examples=60)
@given(
    name=st.sampled_from(["a.zip", "a.dbf", "a.prj", "a.cpg", "a.shx", "a.qml"]),
    edits=st.lists(st.tuples(st.floats(0, 1, exclude_max=True), st.binary(max_size=4)), max_size=4),
)
def test_a_damaged_file_gives_labels_or_a_sentence(tmp_path_factory, name, edits):
    folder = tmp_path_factory.mktemp("damaged")
    write_shapes(folder / "a.shp", SQUARES, cover=["río", "land"])
    (folder / "a.qml").write_text('<qgis><renderer-v2 type="categorizedSymbol"/></qgis>')
    Path(shutil.make_archive(f"{folder}-a", "zip", folder)).rename(folder / "a.zip")
    content = bytearray((folder / name).read_bytes())
    for where, piece in edits:
        start = int(where * len(content))
        content[start : start + len(piece) if piece else None] = piece
    (folder / name).write_bytes(content)
    try:
        outcome = len(open_labels(folder / ("a.zip" if name == "a.zip" else "a.shp")).legend) > 0
    except ArtexError as error:
        outcome = str(error).startswith(str(folder)) and "\n" not in str(error)
    assert outcome


def test_a_geopackage_whose_writer_was_killed_reads_as_before_its_edit(tmp_path):
    path = write_shapes(tmp_path / "a.gpkg", SQUARES, name=["x", "y"])
    edit = "PRAGMA cache_size = 1; BEGIN; DELETE FROM a; CREATE TABLE z AS SELECT zeroblob(900000)"
    writer = f"import os, sqlite3; (c := sqlite3.connect('a.gpkg')).executescript({edit!r})"
    subprocess.run([sys.executable, "-c", f"{writer}; os._exit(0)"], cwd=tmp_path, check=True)
    assert (tmp_path / "a.gpkg-journal").exists()
    assert read_shapes(path).columns == {"name": ["x", "y"]}
