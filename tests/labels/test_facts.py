import re

import geopandas
import numpy as np
from click.testing import CliRunner

import artex_scale as ax
from artex_scale.cli import artex
from tests.support.labels import UTM, square, write_raster, write_shapes
from tests.support.scenes import speckle, write


def test_info_counts_the_labels_of_several_files_and_lists_their_dates(tmp_path):
    squares = [square(5, 5), square(30, 40)]
    write_shapes(tmp_path / "a.gpkg", squares, cover=["ice", "sea"], date=["13.05.2024", ""])
    write_shapes(tmp_path / "b.gpkg", squares, cover=["sea", ""])
    facts = ax.info(tmp_path / "*.gpkg")
    assert [(each["name"], each["polygons"]) for each in facts["classes"]] == [
        ("ice", 1),
        ("sea", 2),
    ]
    assert (facts["dates"], facts["without_class"]) == (["2024-05-13"], 1)
    assert ax.info(geopandas.read_file(tmp_path / "a.gpkg"))["dates"] == ["2024-05-13"]


def test_info_knows_a_painted_picture_for_labels(tmp_path):
    colours = np.array([(0, 0, 255), (0, 128, 0)], np.uint8).repeat(300, axis=0)
    facts = ax.info(write_raster(tmp_path / "a.png", colours.T.reshape(3, 20, 30)))
    assert [(c["name"], c["pixels"]) for c in facts["classes"]] == [
        ("#0000ff", 300),
        ("#008000", 300),
    ]


def test_info_says_which_labels_serve_each_scene_and_why(tmp_path):
    for name in ("north", "south"):
        write(tmp_path / f"scenes/{name}.tif", speckle(), UTM)
    own = write_shapes(tmp_path / "north.gpkg", [square(5, 5)], cover=["ice"])
    said = CliRunner().invoke(artex, ["info", f"{tmp_path}/scenes", str(own)]).output
    assert said.count("north.gpkg: it is the only label file") == 2
    said = CliRunner().invoke(artex, ["info", f"{tmp_path}/scenes", f"{tmp_path}/*.gpkg"]).output
    north, south = said.split("south.tif: scene")
    assert "north.gpkg: it is named after the raster" in north
    assert re.search("labels +none", south)
