from pathlib import Path

import pytest
from pydantic import ValidationError

from artex_scale.core.errors import ArtexError
from artex_scale.pipeline.file import keys, read_pipeline

LEAST = 'scenes = "scenes"\nmodel = "m.artex"\n[output]\nfolder = "maps"\n'
MODELLESS = 'scenes = "scenes"\n[output]\nfolder = "maps"\n'


def read(folder, text, encoding="utf-8"):
    (folder / "job.toml").write_bytes(text.encode(encoding))
    return read_pipeline(folder / "job.toml")


def test_every_path_counts_from_the_file(tmp_path):
    pipeline = read(
        tmp_path,
        r"""
        scenes = ['été 2024\*.tif', "a.tif+../b+c.tif", "/data/x.zip", "https://127.0.0.1/x?s=a.bc+d"]
        [read]
        bbox = "area.gpkg"
        mask = ["land.tif=1,2", "{folder}/{name}_mask.tif"]
        layers = ["incidence", "height=dem.tif", "slope=band 3"]
        [train]
        labels = "~/labels.gpkg"
        [output]
        folder = "s3://bucket/maps"
        """,
    )
    assert pipeline.scenes == (
        f"{tmp_path}/été 2024/*.tif",
        f"{tmp_path}/a.tif+{tmp_path.parent}/b+c.tif",
        "/data/x.zip",
        "https://127.0.0.1/x?s=a.bc+d",
    )
    assert pipeline.read.given() == {
        "bbox": f"{tmp_path}/area.gpkg",
        "mask": (f"{tmp_path}/land.tif=1,2", "{folder}/{name}_mask.tif"),
        "layers": ("incidence", f"height={tmp_path}/dem.tif", "slope=band 3"),
    }
    assert pipeline.train.labels == (str(Path.home() / "labels.gpkg"),)
    assert pipeline.output.folder == "s3://bucket/maps"


def test_a_file_from_windows_reads_the_same(tmp_path):
    assert read(tmp_path, LEAST.replace("\n", "\r\n"), "utf-8-sig") == read(tmp_path, LEAST)


def test_values_are_taken_as_people_write_them(tmp_path):
    more = 'crs = 3035\n[read]\nunits = "dB"\n[search]\nurl = "c.json"\ndatetime = 2024-05-01'
    pipeline = read(tmp_path, LEAST + more)
    assert (pipeline.output.crs, pipeline.read.units) == ("EPSG:3035", "db")
    assert pipeline.search.datetime == "2024-05-01"
    with pytest.raises(ValidationError, match="frozen"):
        pipeline.output.step = 2


@pytest.mark.parametrize(
    ("text", "sentence"),
    [
        (LEAST + "confidense = true", "output.confidense is not a key; did you mean confidence?"),
        (LEAST.replace("folder", "Folder"), "output.Folder is not a key; did you mean folder?"),
        (LEAST + "[mosiac]", "mosiac is not a key; did you mean mosaic?"),
        (LEAST + "workers = 2", "did you mean workers, under [cluster]?"),
        (LEAST + 'model = "m"', "did you mean model, above the first table?"),
        (LEAST + "[train]\nvoters = 3", "did you mean voters, under [train.settings]?"),
        (LEAST + "step = 0", "output.step cannot be used: '0' is not a whole number from 1"),
        (LEAST + '[read]\nunits = "dn"', "read.units cannot be used: 'dn' is not one of 'db',"),
        (LEAST + "[mosaic]\nbounds = [1, 2]", "mosaic.bounds should have at least 4 items, not 2."),
        (LEAST + '[search]\nurl = "a"\ndatetime = "01/02/2024"', "search.datetime must be a date"),
        (LEAST + '[train]\nlabels = "a"', "give either model or [train]."),
        (MODELLESS + "stac = true\n[changes]", "output.stac is for class maps"),
        (MODELLESS + "[changes]\n[mosaic]", "[mosaic] is for class maps"),
        (MODELLESS + "stac = true", "give either model or [train]."),
        (LEAST + '[polygons]\nof = "mosaic"', "need a [mosaic]"),
        (LEAST.replace("[output]\nfolder", "output"), "output must be a table"),
        (LEAST.replace('folder = "maps"', ""), "output.folder is missing"),
        (LEAST.replace('"scenes"', r'"data\new"'), "scenes has a backslash"),
        (LEAST.replace('"scenes"', r'"C:\data"'), "write paths with /"),
        (LEAST.replace('"maps"', "“maps”"), "replace the left double quotation mark"),
        (LEAST.replace("= ", "=\u00a0"), "line 1, column 9)): replace the no-break space"),
        ("version = 2\n" + LEAST, "version should be 1"),
    ],
)
def test_a_mistake_gets_one_sentence_that_names_it(tmp_path, text, sentence):
    with pytest.raises(ArtexError) as error:
        read(tmp_path, text)
    assert str(error.value).startswith(str(tmp_path / "job.toml"))
    assert sentence in str(error.value)
    assert "\n" not in str(error.value)


def test_another_encoding_is_named_as_the_cause(tmp_path):
    with pytest.raises(ArtexError, match="UTF-8"):
        read(tmp_path, LEAST, "utf-16")


def test_the_manual_lists_every_key():
    manual = (Path(__file__).parents[2] / "docs/reference/pipelines.md").read_text(encoding="utf-8")
    own = [key[-1] for key in keys() if "settings" not in key[:-1]]
    assert [name for name in own if f"`{name}`" not in manual and f"[{name}]" not in manual] == []
