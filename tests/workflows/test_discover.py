import numpy as np
import pytest
import rasterio
from click.testing import CliRunner
from numpy.testing import assert_array_equal
from sklearn.metrics import adjusted_rand_score

import artex_scale as artex
from artex_scale.cli import artex as command
from artex_scale.simulate import simulate
from tests.support.scenes import scene_from_array


@pytest.fixture(scope="module")
def simulation():
    simulation = simulate((400, 440), seed=1, bands=2, thin=False)
    simulation.amplitude[:, :30, :50] = np.nan
    return simulation


@pytest.fixture(scope="module")
def scene(simulation, tmp_path_factory):
    return simulation.write_scene(tmp_path_factory.mktemp("discover") / "scene.tif")


def test_the_command_finds_the_classes_with_no_labels(simulation, scene, tmp_path):
    out = tmp_path / "map.tif"
    arguments = ["discover", str(scene), "-o", str(out), "--clusters", "4", "--confidence"]
    result = CliRunner().invoke(command, arguments)
    assert result.exit_code == 0, result.output
    with rasterio.open(out) as raster:
        found = raster.read(1, masked=True)
        assert raster.transform == simulation.georef.transform
    assert_array_equal(found.mask, np.isnan(simulation.amplitude[0]))
    assert np.unique(found.compressed()).tolist() == [1, 2, 3, 4]
    assert adjusted_rand_score(simulation.truth[~found.mask], found.compressed()) > 0.7
    assert out.with_suffix(".confidence.tif").exists()


def test_the_map_is_the_same_for_any_chunk_and_workers(scene):
    assert_array_equal(
        artex.discover(scene, chunk=208, workers=2), artex.discover(scene, workers=1)
    )


def test_vigilance_sets_how_fine_the_categories_are(scene):
    counts = [len(np.unique(artex.discover(scene, vigilance=v))) - 1 for v in (0, 0.01, 0.2)]
    assert 1 == counts[0] < counts[1] < counts[2]


@pytest.mark.parametrize("shape", [(1, 1), (3, 50), (90, 90)])
def test_a_flat_scene_is_one_category(shape, caplog):
    flat = scene_from_array(np.full((1, *shape), 0.2, np.float32), units="amplitude")
    assert (artex.discover(flat) == 1).all()
    assert "varies too little" in caplog.text


def test_a_scene_without_data_is_refused():
    empty = scene_from_array(np.full((1, 40, 40), np.nan, np.float32), units="amplitude")
    with pytest.raises(artex.ArtexError, match="no pixel with data"):
        artex.discover(empty)


@pytest.mark.parametrize(
    "options", [{"clusters": 0}, {"vigilance": 2}, {"clusters": 3, "vigilance": 0.1}], ids=str
)
def test_impossible_fineness_is_refused(scene, options):
    with pytest.raises(artex.ArtexError, match=next(iter(options))):
        artex.discover(scene, **options)


def test_several_scenes_are_refused(scene, simulation, tmp_path):
    with pytest.raises(artex.ArtexError, match="one at a time"):
        artex.discover([scene, simulation.write_scene(tmp_path / "other.tif")], tmp_path / "out")
