import numpy as np
import pytest
import rasterio
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import artex_scale as artex
from artex_scale.cli import artex as command
from artex_scale.core.stage import MapOutputs
from artex_scale.core.window import Window
from artex_scale.model.file import read_model_file, write_model_file
from artex_scale.simulate import simulate
from artex_scale.vision.caelli import PROFILES
from tests.reference import caelli as twin

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


def write(path, planes, **options):
    count, height, width = planes.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, dtype=planes.dtype, **options
    ) as f:
        f.write(planes)
    return path


def read(path):
    with rasterio.open(path) as raster:
        return raster.read()


def stripes(folder, angles):
    """A grey picture with a band of noisy stripes at each angle, and its labels."""
    rows, columns = np.indices((70, 60 * len(angles)))
    angle = np.radians(angles)[columns // 60]
    wave = np.sin(1.5 * (columns * np.cos(angle) + rows * np.sin(angle)))
    image = 128 + 30 * wave + np.random.default_rng(0).normal(0, 20, wave.shape)
    labels = np.uint8(columns // 60 + 1)[None]
    return write(folder / "x.tif", np.uint8(image.clip(0, 255))[None]), write(
        folder / "y.tif", labels, nodata=0
    )


@pytest.fixture(scope="module")
def radar(tmp_path_factory):
    """A two-band scene with a hole, its polygons, and a model's file."""
    folder, simulation = tmp_path_factory.mktemp("caelli"), simulate((200, 330), bands=2)
    simulation.amplitude[1, 40:60, 300:] = np.nan
    scene = simulation.write_scene(folder / "scene.tif")
    labels = simulation.write_polygons(folder / "labels.geojson", per_class=3, side=6)
    artex.train(scene, labels, folder / "model", preset="caelli")
    return scene, labels, folder / "model"


def test_the_plain_classifier_and_the_strength_are_the_equations(tmp_path):
    scene, labels = stripes(tmp_path, [0, 15])
    model = artex.train(scene, labels, preset="caelli", coupling="none", weighted=False)
    z = twin.settle(read(scene)[0], PROFILES, "none", 7, 8, 12)[0].reshape(24, -1)
    first, second = (z[:, read(labels).ravel() == code] for code in (1, 2))
    g = twin.discriminant(z, first.mean(axis=1), second.mean(axis=1))
    classes = artex.classify(model, scene).values.ravel()
    assert_array_equal(classes[abs(g) > 0.01], np.where(g > 0, 1, 2)[abs(g) > 0.01])
    assert model.strengths[0, 1] == pytest.approx(twin.segmentation_strength(first, second), 1e-3)


def test_the_commands_segment_four_orientations(tmp_path):
    scene, labels = stripes(tmp_path, [0, 45, 90, 135])
    model, out = tmp_path / "model", tmp_path / "map.tif"
    for arguments in (
        ["train", scene, "--labels", labels, "-o", model, "--preset", "caelli", "--window", 5],
        ["classify", model, scene, "-o", out],
    ):
        result = CliRunner().invoke(command, list(map(str, arguments)))
        assert result.exit_code == 0, result.output
    assert np.mean(read(out) == read(labels)) > 0.97
    assert artex.load_model(model).describe()["settings"]["window"] == 5


def test_the_map_is_the_same_for_any_chunk_and_keeps_nodata(radar, tmp_path):
    scene, _, model = radar
    products = MapOutputs(confidence=True, probabilities=True, novelty=True, unknown=True)
    block = np.sqrt(read(scene))
    block[:, np.isnan(block[1])] = np.nan
    whole = artex.load_model(model).stage(products)(block, Window.whole(block.shape))
    artex.classify(model, scene, tmp_path / "map.tif", chunk=75, **vars(products))
    for name in "classes", "confidence", "probabilities", "novelty":
        expected, suffix = whole[name], "" if name == "classes" else f".{name}"
        assert_array_equal(read(tmp_path / f"map{suffix}.tif"), expected)
        assert_array_equal(expected[0] == 255, np.isnan(block[0]))


def test_the_model_is_the_same_for_any_workers_and_has_held_out_scores(radar, tmp_path):
    scene, labels, path = radar
    model = artex.train(scene, labels, tmp_path / "model", preset="caelli", workers=1, chunk=64)
    assert (tmp_path / "model").read_bytes() == path.read_bytes()
    assert model.fingerprint == artex.load_model(path).fingerprint
    assert model.assessment["held_out"] == "polygons"
    assert "adaptive" in model._repr_html_()
    assert model.expects.speckle
    assert model.features.profiles().shape == (2, 24, 7, 7)


def test_features_are_the_settled_activities(tmp_path):
    scene, _ = stripes(tmp_path, [0, 90])
    planes = artex.features(scene, preset="caelli", chunk=48)
    expected = twin.settle(read(scene)[0], PROFILES, "adaptive", 7, 8, 12)[0]
    assert_allclose(planes.values, expected, atol=0.01)


def test_options_of_other_presets_are_refused(radar):
    scene, labels, model = radar
    for options in {"gamma": 1}, {"priors": {"road": 1}}, {"update": model, "preset": None}:
        with pytest.raises(artex.ArtexError, match=f"takes no {next(iter(options))}"):
            artex.train(scene, labels, **{"preset": "caelli"} | options)
    with pytest.raises(artex.ArtexError, match="add --preset caelli"):
        artex.train(scene, labels, coupling="none")


def test_a_model_with_any_array_cut_short_is_called_damaged(radar, tmp_path):
    header, arrays, _ = read_model_file(radar[2])
    for name, array in arrays.items():
        write_model_file(tmp_path / "model", header, arrays | {name: array[..., :-1].copy()})
        with pytest.raises(artex.ArtexError, match="damaged"):
            artex.load_model(tmp_path / "model")


def test_the_weighted_classifier_measures_distance_in_each_detectors_own_spread(tmp_path):
    scene, labels = stripes(tmp_path, [0, 15])
    model = artex.train(scene, labels, preset="caelli", coupling="none")
    z = model.equilibrium.network(np.float32(read(scene))).reshape(24, -1).astype(float)
    regions = [z[:, read(labels).ravel() == code] for code in (1, 2)]
    spreads = np.sqrt(np.mean([region.var(axis=1) for region in regions], axis=0))
    g = twin.discriminant(z / spreads[:, None], *(r.mean(axis=1) / spreads for r in regions))
    classes = artex.classify(model, scene).values.ravel()
    assert_array_equal(classes[abs(g) > 0.01], np.where(g > 0, 1, 2)[abs(g) > 0.01])
