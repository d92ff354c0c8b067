import pytest

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import redact
from artex_scale.read import scene_name
from artex_scale.read.find import find_scenes
from artex_scale.storage.files import filesystem, identity, read_bytes
from tests.support.http import serve
from tests.support.s3 import s3, s3_port  # noqa: F401


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://me:p@ss@host/a.tif?sig=x%2B&se=1", "https://host/a.tif"),
        ("s3://key:secret@bucket/a?.tif", "s3://bucket/a?.tif"),
        (
            "'/vsicurl/http://host/a.tif?token=1' not found.",
            "'/vsicurl/http://host/a.tif' not found.",
        ),
        (
            "http://host/a?t=1: gone, as is http://host/b?t=2.",
            "http://host/a: gone, as is http://host/b.",
        ),
        ("a.tif?se=1&sig=x, band 1: IReadBlock failed", "a.tif, band 1: IReadBlock failed"),
        ("AccountName=me;AccountKey=c2VjcmV0", "AccountName=me;"),
        ("/data/me@work/why?.tif", "/data/me@work/why?.tif"),
    ],
)
def test_secrets_are_taken_out_of_text(text, shown):
    assert redact(text) == shown


def test_a_web_servers_failures_are_told_apart_and_show_no_signature(tmp_path):
    (tmp_path / "a.json").write_text("1")
    with serve(tmp_path, query="sig=secret") as server:
        assert read_bytes(f"{server.url}/a.json?sig=secret") == b"1"
        for read in (read_bytes, identity):
            for name, kind in [
                ("b?sig=secret", FileNotFoundError),
                ("a.json?sig=", PermissionError),
            ]:
                with pytest.raises(kind) as error:
                    read(f"{server.url}/{name}")
                assert "sig" not in str(error.value)


def test_a_bucket_is_listed_like_a_folder(s3):  # noqa: F811
    files, bucket = filesystem(s3)
    for key in ("a_VV.tif", "a_VH.tif", "a.xml", "b.SAFE/manifest.safe", "more/c.tif"):
        files.pipe_file(f"{bucket}/in/{key}", b"x")

    for spec, expected in [("in", "ab"), ("in/", "ab"), ("in/**", "abc"), ("*/*/*.tif", "c")]:
        assert "".join(map(scene_name, find_scenes(f"{s3}/{spec}"))) == expected
    assert find_scenes(f"{s3}/in/more") == [f"{s3}/in/more/c.tif"]
    with pytest.raises(FileNotFoundError):
        find_scenes(f"{s3}/out")


def test_an_unknown_scheme_is_refused():
    with pytest.raises(ArtexError, match="unknown scheme"):
        find_scenes("s4://bucket/scenes")
