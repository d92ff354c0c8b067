"""Every command replaces only what artex made for the same purpose."""

import json
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import xarray
from click.testing import CliRunner

from artex_scale import ArtexError
from artex_scale.cli import artex
from artex_scale.storage.files import filesystem
from artex_scale.storage.publish import Purpose, publishing
from tests.support.s3 import s3, s3_port  # noqa: F401
from tests.support.tiles import run, write_scene

STORED = Path(__file__).parents[1] / "stored/format-1"
PAGE = Purpose.marked("a page", b"page")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for name in ("default.artex", "default.tif", "scene.tif", "labels.geojson"):
        shutil.copy(STORED / name, tmp_path)
    monkeypatch.chdir(tmp_path)


def command(words):
    return CliRunner().invoke(artex, shlex.split(words), catch_exceptions=False)


WRITERS = [
    "classify default.artex scene.tif -o mine.tif",
    "classify default.artex scene.tif -o mine.zarr",
    "classify default.artex scene.tif -o map.tif --report mine.html",
    "features scene.tif --step 16 -o mine.tif",
    "ingest scene.tif -o mine.zarr",
    "evaluate default.tif --labels labels.geojson --csv mine.dbf",
    "evaluate default.tif --labels labels.geojson --report mine.html",
    "suggest default.artex scene.tif -o mine.gpkg",
    "train scene.tif --labels labels.geojson --preset paper --voters 1 -o mine.artex",
]


@pytest.mark.parametrize("words", WRITERS)
def test_a_users_file_is_refused_before_any_work_and_our_own_is_replaced(words):
    mine = Path(words.split()[-1])
    mine.write_text("precious")
    before = set(Path().iterdir())
    refused = command(words)
    assert (refused.exit_code, mine.read_text(), set(Path().iterdir())) == (1, "precious", before)
    assert f"{mine} holds what artex did not make" in refused.stderr
    mine.unlink()
    assert command(words).exit_code == 0
    shutil.copy("scene.tif", "newer.tif")
    Path("newer.tif").replace("scene.tif")
    assert command(words).exit_code == 0


def test_a_map_of_the_first_release_is_replaced_by_a_map_and_by_nothing_else():
    assert command("features scene.tif -o default.tif").exit_code == 1
    assert command("classify default.artex scene.tif -o default.tif").exit_code == 0
    assert command("discover scene.tif -o default.tif").exit_code == 1


def test_another_programs_store_is_kept_on_a_disk_and_in_a_bucket(s3):  # noqa: F811
    xarray.Dataset({"sigma0": ("x", [1.0])}).to_zarr("cube.zarr", zarr_format=2)
    files, bucket = filesystem(s3)
    files.pipe_file(f"{bucket}/keep.zarr/notes.txt", b"mine")
    write_scene("a.tif")
    for out in ("cube.zarr", f"{s3}/keep.zarr"):
        with pytest.raises(ArtexError, match="did not make"):
            run("a.tif", out)
    assert xarray.open_zarr("cube.zarr").sigma0 == 1
    assert files.cat_file(f"{bucket}/keep.zarr/notes.txt") == b"mine"


def test_a_style_that_the_user_wrote_or_edited_stays(caplog):
    write_scene("a.tif")
    run("a.tif", "map.tif")
    ours = Path("map.qml").read_text()
    run("a.tif", "map.tif", identity="second")
    assert "stays" not in caplog.text
    Path("map.qml").write_text(edited := ours.replace('opacity="1"', 'opacity="0.5"'))
    run("a.tif", "map.tif", identity="third").require_complete()
    assert Path("map.qml").read_text() == edited
    assert "map.qml is not a style that artex made" in caplog.text


def test_junes_map_does_not_take_the_place_of_mays():
    def names(*scenes):
        return [(each.name, each.status) for each in run(list(scenes), "maps").scenes]

    write_scene("may/a.tif")
    assert names("may/a.tif") == [("a", "made")]
    may = Path("maps/a.tif").read_bytes()
    write_scene("june/a.tif", seed=1)
    assert names("june/a.tif") == [("june_a", "made")]
    assert names("may/a.tif", "june/a.tif") == [("a", "skipped"), ("june_a", "skipped")]
    assert Path("maps/a.tif").read_bytes() == may

    write_scene("june/a.tif", seed=2)
    shutil.copytree("may", "moved")
    assert names("june/a.tif") + names("moved/a.tif") == [("june_a", "made"), ("a", "skipped")]
    assert sorted(path.name for path in Path("maps").glob("*.tif")) == ["a.tif", "june_a.tif"]


def test_the_draft_of_a_killed_writer_goes_and_that_of_a_live_one_stays():
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        Path(f".a.html.drafts/{socket.gethostname()}@{ended.pid}@x").mkdir(parents=True)
    with publishing("a.html", PAGE) as slow:
        slow.write_text("slow page")
        with publishing("a.html", PAGE) as quick:
            quick.write_text("quick page")
    assert Path("a.html").read_text() == "slow page"
    assert not list(Path().glob(".*"))


def test_odd_names_reach_polygons_and_stac_links():
    Path("in!x").mkdir()
    names = ["site#1", "a%20b", "a;b"]
    for name in names:
        shutil.copy("scene.tif", f"in!x/{name}.tif")
    job = (
        'scenes = "in!x"\nmodel = "default.artex"\n[output]\nfolder = "o!"\nstac = true\n[polygons]'
    )
    Path("job.toml").write_text(job)
    assert command("run job.toml").exit_code == 0

    def followed(document, href):
        return document.parent / unquote(urlsplit(href).path)

    root = Path("o!/stac/catalog.json")
    links = json.loads(root.read_text())["links"]
    items = [followed(root, link["href"]) for link in links if link["rel"] == "item"]
    assets = [
        followed(i, a["href"]) for i in items for a in json.loads(i.read_text())["assets"].values()
    ]
    assert sorted(path.name for path in assets if path.exists()) == sorted(
        f"{name}.{suffix}" for name in names for suffix in ("tif", "gpkg")
    )
