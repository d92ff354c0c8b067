import pytest

from artex_scale import ArtexError
from artex_scale.jobs.destinations import distinct_names
from artex_scale.read import SceneOptions, Stack
from tests.support.tiles import Corners, everything_in, run, write_scene


@pytest.mark.parametrize(
    ("sources", "names"),
    [
        (["may/a.tif", "may/b.tif", "june/a.tif"], ["may_a", "b", "june_a"]),
        (["s3://x/2020/vv/a.tif", "s3://x/2021/vv/A.tif"], ["2020_vv_a", "2021_vv_A"]),
        (["a.tif", "a.novelty.tif"], ["a", "a_novelty"]),
        ([Stack("../up/x", ("a.tif",))], [".._up_x"]),
    ],
)
def test_names(sources, names):
    assert distinct_names(sources) == names


def test_names_never_collide():
    names = distinct_names(
        ["may/a.tif", "may/a.png", "may_a.tif", "june/b.tif", "b.tif", "june_b.tif"]
    )
    assert len(set(names)) == 6


@pytest.mark.parametrize("out", ["scene.tif", ".", "link/scene.tif", "other.tif", "mask.tif"])
def test_no_input_is_overwritten(tmp_path, monkeypatch, out):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link").symlink_to(tmp_path)
    inputs = [tmp_path / name for name in ("scene.tif", "other.confidence.tif", "mask.tif")]
    for path in inputs:
        write_scene(path)
    before = [path.read_bytes() for path in inputs]
    settings = {"protect": ["other.confidence.tif"], "options": SceneOptions(mask="mask.tif=3")}
    with pytest.raises(ArtexError, match="is also an input"):
        run("scene.tif", out, Corners(("confidence",)), **settings)
    assert [path.read_bytes() for path in inputs] == before


def test_a_folder_of_other_things_is_not_replaced_by_a_store(tmp_path):
    write_scene(tmp_path / "scene.tif")
    write_scene(tmp_path / "mine.zarr" / "precious.tif")
    with pytest.raises(ArtexError, match="did not make"):
        run(tmp_path / "scene.tif", tmp_path / "mine.zarr")
    with pytest.raises(ArtexError, match="holds"):
        run(tmp_path / "mine.zarr" / "precious.tif", tmp_path / "mine.zarr")
    assert everything_in(tmp_path / "mine.zarr") == ["precious.tif"]


def test_several_scenes_need_a_folder(tmp_path):
    with pytest.raises(ArtexError, match="name a folder"):
        run(["a.tif", "b.tif"], tmp_path / "map.tif")
