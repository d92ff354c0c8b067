import json
import sqlite3
from contextlib import closing
from datetime import date

import geopandas
import pyogrio
import pytest
import shapely

from artex_scale.core.errors import ArtexError
from artex_scale.labels.editing import ChangedError, editing, stamp_of

BOXES = [shapely.box(x, 0, x + 1, 1) for x in range(3)]
NEW = shapely.box(20, 20, 21, 21)


def write(path, geometries=BOXES, **options):
    columns = {"class": ["a", "b", "c"], "note": ["één", None, "x"], "size": [1.5, 2.5, 3.5]}
    geopandas.GeoDataFrame(columns, geometry=geometries, crs=4326).to_file(path, **options)
    return str(path)


def edit(location):
    return editing(location, stamp_of(location))


def read(location, **options):
    return pyogrio.read_dataframe(location, fid_as_index=True, **options)


@pytest.fixture(params=["a.gpkg", "a.geojson"])
def location(request, tmp_path):
    return write(tmp_path / request.param)


def test_edits_leave_the_rest_alone_and_can_be_reverted(location):
    before = read(location)
    with edit(location) as layer:
        layer.update(0, NEW, {"class": "z"})
        layer.add(NEW, {"class": "'; DROP TABLE a; --", "date": date(2024, 5, 13)})
        layer.delete([1])
    after = read(location)
    assert after["class"].tolist() == ["z", "c", "'; DROP TABLE a; --"]
    assert after["note"].tolist()[:2] == ["één", "x"]
    assert str(after["date"].iloc[2]).startswith("2024-05-13")
    assert len(read(location, bbox=NEW.bounds)) == 2  # by a GeoPackage's spatial index
    assert pyogrio.read_info(location, force_total_bounds=True)["total_bounds"] == (2, 0, 21, 21)

    with edit(location) as undoing:
        undoing.revert(layer.changes)
    assert read(location)[before.columns].equals(before)


def test_a_geopackage_keeps_its_other_layers_its_ids_and_its_kind_of_geometry(tmp_path):
    multi = [shapely.force_3d(shapely.MultiPolygon([box])) for box in BOXES]
    write(tmp_path / "a.gpkg", layer="roads")
    path = write(tmp_path / "a.gpkg", multi, layer="labels")
    with edit(f"{path}#labels") as layer:
        layer.add(NEW, {"class": "d"})
        layer.delete([0])
    labels = read(path, layer="labels")
    assert labels.index.tolist() == [2, 3, 4]
    assert labels.geometry[4].wkt.startswith("MULTIPOLYGON Z")
    assert read(path, layer="roads")["class"].tolist() == ["a", "b", "c"]


def test_geojson_keeps_foreign_members_its_link_and_its_mode(tmp_path):
    path, link = tmp_path / "a.geojson", tmp_path / "link.geojson"
    write(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"survey": {"team": [1, 2]}}))
    path.chmod(0o640)
    link.symlink_to(path)
    with edit(str(link)) as layer:
        layer.delete([0])
    assert json.loads(path.read_text())["survey"] == {"team": [1, 2]}
    assert (link.is_symlink(), path.stat().st_mode & 0o777, len(read(path))) == (True, 0o640, 2)


def test_an_edit_by_another_program_is_never_overwritten(location):
    with edit(location) as ours:
        ours.update(0, None, {"class": "ours"})
    stamp = stamp_of(location)
    with edit(location) as other:
        other.update(0, None, {"note": "theirs"})
    with pytest.raises(ChangedError), editing(location, stamp) as late:
        late.delete([2])
    with pytest.raises(ChangedError), edit(location) as layer:
        layer.revert(ours.changes)
    assert read(location)[["class", "note"]].values.tolist()[::2] == [
        ["ours", "theirs"],
        ["c", "x"],
    ]


def test_geojson_that_is_saved_during_an_edit_is_kept(tmp_path):
    def edit_meanwhile():
        with edit(path) as slow:
            slow.delete([2])
            write(tmp_path / "a.geojson", BOXES[::-1])

    path = write(tmp_path / "a.geojson")
    with pytest.raises(ChangedError):
        edit_meanwhile()
    assert read(path).geometry.tolist() == BOXES[::-1]


@pytest.mark.parametrize("mode", ["WAL", "DELETE"])
def test_a_gis_that_has_the_geopackage_open_sees_the_edit_and_keeps_its_own(tmp_path, mode):
    path = write(tmp_path / "a.gpkg")
    with closing(sqlite3.connect(path, isolation_level=None)) as gis:
        gis.execute(f"PRAGMA journal_mode = {mode}")
        gis.execute("DELETE FROM a WHERE fid = 1")
        with edit(path) as layer:
            layer.add(NEW, {"class": "d"})
        gis.execute("DELETE FROM a WHERE fid = 2")
        assert gis.execute("SELECT class FROM a").fetchall() == [("c",), ("d",)]
    assert read(path)["class"].tolist() == ["c", "d"]


def test_a_layer_of_points_refuses_a_polygon(tmp_path):
    path = write(tmp_path / "a.gpkg", shapely.centroid(BOXES))
    with pytest.raises(ArtexError, match="cannot hold polygons"), edit(path) as layer:
        layer.add(NEW, {"class": "d"})
