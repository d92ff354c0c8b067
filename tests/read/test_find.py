import subprocess
import sys

import pytest

from artex_scale import features, ingest
from artex_scale.core.errors import ArtexError
from artex_scale.read import scene_name
from artex_scale.read.find import find_rasters, find_scenes
from tests.support.tiles import run, write_scene


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def names(specs, **options):
    return [scene_name(source) for source in find_scenes(specs, **options)]


def test_a_folder_gives_its_scenes_and_not_their_side_files(tmp_path):
    touch(tmp_path, "b.TIF", "b.TIF.aux.xml", "._b.TIF", "b.confidence.tif", "notes.txt")
    touch(tmp_path, "a_VH.tif", "a_VV.tif", "a_mask.tif", "labels.shp.zip", "deeper/e.tif")
    touch(tmp_path, "c.SAFE/manifest.safe", "d.dim", "d.data/Sigma0_VV.img")
    assert names(tmp_path) == names(f"{tmp_path}/*") == ["a", "b", "c", "d"]


def test_two_stars_look_in_folders_but_not_in_products(tmp_path):
    touch(tmp_path, "2023/a.tif", "2024/5/S1A_x/manifest.safe", "2024/5/S1A_x/measurement/vv.tiff")
    assert names(f"{tmp_path}/**") == ["a", "S1A_x"]
    with pytest.raises(ArtexError, match=r"/\*\*"):
        find_scenes(tmp_path)


def test_a_product_folder_is_one_scene(tmp_path):
    touch(tmp_path, "x.SAFE/manifest.safe", "x.SAFE/preview.png")
    assert find_scenes(tmp_path / "x.SAFE") == [tmp_path / "x.SAFE"]


def test_brackets_in_real_names_are_no_pattern(tmp_path):
    folder = touch(tmp_path / "job [1]", "a[2].tif", "a2.tif", "b.png")
    assert names(f"{folder}/*.tif") == ["a2", "a[2]"]
    assert names(f"{folder}/a[2].tif") == ["a[2]"]


def test_a_pattern_may_ask_for_what_is_usually_passed_over(tmp_path, caplog):
    caplog.set_level("INFO")
    touch(tmp_path, "a.tif", "a_dem.tif")
    assert names(f"{tmp_path}/*.tif") == ["a"]
    assert "a_dem.tif" in caplog.text
    assert names(f"{tmp_path}/*_dem.tif") == ["a_dem"]


def test_earlier_maps_are_not_taken_for_scenes(tmp_path):
    touch(tmp_path, "a.tif", "maps/a.tif", "maps.old/b.tif")
    assert names(f"{tmp_path}/**/*.tif", output=tmp_path / "maps") == ["a", "b"]


def test_a_missing_file_is_left_to_fail_alone_and_an_empty_pattern_is_refused(tmp_path):
    assert find_scenes(["gone.tif", "a.tif+b.tif"]) == ["gone.tif", "a.tif+b.tif"]
    with pytest.raises(ArtexError, match="no scene in"):
        find_scenes(f"{tmp_path}/*.tif")


def test_local_paths_import_nothing_heavy(tmp_path):
    script = f"""if True:
        import sys
        from artex_scale.read.find import find_scenes
        find_scenes([{str(touch(tmp_path, "a.tif"))!r}])
        print(*{{"fsspec", "pydantic", "pystac", "shapely", "xarray"}} & set(sys.modules))
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_maps_are_known_by_their_contents_and_copies_are_scenes(tmp_path):
    for band in ("VV", "VH"):
        write_scene(tmp_path / f"x_{band}.tif")
    for output in ("x.tif", "renamed.zarr"):
        run(tmp_path / "x_VV.tif", tmp_path / output).require_complete()
    features(tmp_path / "x_VV.tif", tmp_path / "planes.zarr")
    ingest(tmp_path / "x_VV.tif", tmp_path / "copy.zarr")
    assert names(tmp_path) == names(sorted(tmp_path.glob("*.[tz]*[fr]"))) == ["copy", "x"]
    assert len(find_rasters(tmp_path)) == 5
    with pytest.raises(ArtexError, match=r"x\.tif is a map that artex made"):
        find_scenes(tmp_path / "x.tif")


def test_a_layer_is_known_only_beside_its_scene(tmp_path):
    touch(tmp_path, "study_area.tif", "a.png", "b.tif", "b.png", "dem_slope.tif")
    touch(tmp_path, "c_VV.tif", "c_VV_angle_corrected.tif", "c_area.tif", "c.jpg")
    assert names(tmp_path) == ["a", "b", "c_VV", "c_VV_angle_corrected", "study_area"]
