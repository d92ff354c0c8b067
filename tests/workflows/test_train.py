import json
from pathlib import Path

import numpy as np
import pytest
import xarray
from click.testing import CliRunner

from artex_scale import ArtexError, classify, load_model, train
from artex_scale.cli import artex
from artex_scale.simulate import ROAD, SHADOW, simulate, squares_inside
from artex_scale.training.sampling import PATCH_VALUES, samples_per_class
from tests.support.scenes import scene_from_array
from tests.support.training import raster


@pytest.fixture(scope="module")
def simulation():
    return simulate((384, 384), seed=3, bands=2)


@pytest.fixture
def files(simulation, tmp_path):
    scene = simulation.write_scene(tmp_path / "scene.tif")
    return scene, simulation.write_polygons(tmp_path / "labels.geojson")


def keeping(labels, wanted, name):
    collection = json.loads(labels.read_text())
    features = [f for f in collection["features"] if wanted(f["properties"])]
    labels.with_name(name).write_text(json.dumps(collection | {"features": features}))
    return labels.with_name(name)


def error(model, simulation):
    classes = classify(model, scene_from_array(simulation.amplitude)).values
    return (classes != simulation.truth).mean()


def run(*arguments):
    return CliRunner().invoke(artex, list(map(str, arguments)), catch_exceptions=False)


def test_the_command_tells_its_choices_and_a_held_out_score(files, simulation, tmp_path):
    scene, labels = files
    result = run("train", scene, "--labels", labels, "-o", tmp_path / "m", "--diffusion", 7)
    assert "4 classes (shadow, road, grass, trees)" in result.stdout
    assert "Accuracy on held-out polygons: " in result.stdout
    model = load_model(tmp_path / "m")
    assert (model.settings.diffusion, model.fixed) == (7, ("diffusion",))
    assert error(model, simulate((384, 384), seed=4, bands=2)) < 0.06


def test_a_model_without_samples_is_small_maps_alike_and_refuses_an_update(files, tmp_path):
    (scene, labels), small = files, tmp_path / "small.artex"
    run("train", scene, "--labels", labels, "-o", small, "--no-samples")
    whole = train(scene, labels)
    assert small.stat().st_size < 30_000
    assert not any(name in small.read_bytes() for name in (b'"scene"', b"labels.geojson"))
    assert load_model(small).fingerprint == whole.fingerprint
    assert classify(small, scene, confidence=True).equals(classify(whole, scene, confidence=True))
    assert "class 1" in run("info", small).stdout
    with pytest.raises(ArtexError, match="without its samples"):
        train(scene, labels, update=small)


def test_the_seed_changes_the_model_and_the_workers_do_not(files, tmp_path):
    runs = {"one": {"workers": 1}, "three": {"workers": 3, "chunk": 50}, "seed": {"seed": 1}}
    for name, options in runs.items():
        train(*files, tmp_path / name, **options)
    one, three, seed = ((tmp_path / name).read_bytes() for name in runs)
    assert one == three != seed


def test_labels_that_mean_nothing_score_as_chance():
    random = np.random.default_rng(0)
    labels = np.zeros((640, 640), np.uint8)
    for number, square in enumerate(squares_inside(labels == 0, 40, 8, random)):
        labels[square.slices] = 1 + number % 2
    noise = random.rayleigh(size=(1, 640, 640)).astype(np.float32)
    confusion = np.array(train(scene_from_array(noise), raster(labels)).assessment["confusion"])
    assert 0.25 < confusion.trace() / confusion.sum() < 0.7


def test_a_mislabelled_polygon_heads_the_list_of_disputes(files):
    scene, labels = files
    collection = json.loads(labels.read_text())
    collection["features"][12]["properties"] = collection["features"][0]["properties"]
    labels.write_text(json.dumps(collection))
    worst = train(scene, labels).assessment["polygons"][0]
    assert (worst["file"], worst["id"]) == ("labels.geojson", 12)
    assert (worst["number"], worst["code"], worst["mapped_as"]) == (12, SHADOW, 3)


def test_training_finds_that_direction_matters():
    random, (rows, columns) = np.random.default_rng(0), np.indices((512, 512))
    labels = 1 + (rows // 128 + columns // 128) % 2
    stripes = np.sin(1.2 * np.where(labels == 1, rows, columns))
    image = (random.rayleigh(size=stripes.shape) * np.exp(0.5 * stripes)).astype(np.float32)
    inner = (abs(rows % 128 - 64) < 10) & (abs(columns % 128 - 64) < 10)
    model = train(scene_from_array(image[None]), raster(labels * inner))
    assert "invariant" in model.chosen
    assert (classify(model, scene_from_array(image[None])).values == labels).mean() > 0.95


@pytest.mark.parametrize("preset", ["default", "paper", "caelli"])
def test_a_picture_gives_the_same_map_on_any_scale_of_grey(simulation, preset):
    picture = np.clip(np.rint(220 + 70 * np.log(simulation.amplitude[:1, :256, :256])), 0, 255)
    labels = raster(simulation.truth[:256, :256])
    scenes = [
        scene_from_array(np.float32(picture * gain), units="grey") for gain in (1, 256, 2**-8)
    ]
    options = {"preset": preset} | ({} if preset == "caelli" else {"voters": 1})
    maps = [classify(train(s, labels, **options), s).values for s in scenes]
    assert (maps[0] == maps[1]).mean() > 0.995 < (maps[0] == maps[2]).mean()


def test_a_few_points_make_a_usable_model_to_which_their_scene_is_familiar(simulation):
    labels, random = np.zeros_like(simulation.truth), np.random.default_rng(0)
    for code in simulation.legend.codes:
        for square in squares_inside(simulation.truth == code, 2, 12, random):
            labels[square.top + 6, square.left + 6] = code
    scene = scene_from_array(simulation.amplitude)
    model = train(scene, raster(labels))
    assert model.training.pixels.tolist() == [2] * 4
    assert error(model, simulation) < 0.12
    assert (classify(model, scene, unknown=True).values == 5).mean() < 0.25


def test_scenes_that_are_calibrated_differently_are_refused(simulation):
    scenes = [scene_from_array(simulation.amplitude * gain) for gain in (1, 300)]
    with pytest.raises(ArtexError, match="300 times as bright"):
        train(scenes, raster(simulation.truth))


def test_a_scene_without_band_names_does_not_let_other_polarisations_mix(simulation):
    names = None, ("HH", "HV"), ("VV", "VH")
    with pytest.raises(ArtexError, match="VV, VH"):
        train(
            [scene_from_array(simulation.amplitude, bands=n) for n in names],
            raster(simulation.truth),
        )


def test_an_update_refuses_what_it_could_only_guess_or_ignore(files, simulation):
    scene, water = scene_from_array(simulation.amplitude), simulation.truth == SHADOW
    model = train(scene, xarray.DataArray(water.astype("u1"), dims=("y", "x")))
    roads = xarray.DataArray(2 * (simulation.truth == ROAD).astype("u1"), dims=("y", "x"))
    with pytest.raises(ArtexError, match="--unlabelled"):
        train(scene, roads, update=model)
    with pytest.raises(ArtexError, match="cannot add the layer height"):
        train(*files, update=model, layers={"height": files[0]})


def test_a_model_never_takes_the_place_of_a_scene(files, simulation, tmp_path):
    before = simulation.write_scene(tmp_path / "other.tif").read_bytes()
    with pytest.raises(ArtexError, match="did not make as a model"):
        train(*files, tmp_path / "other.tif")
    assert (tmp_path / "other.tif").read_bytes() == before


def test_one_polygon_a_class_keeps_the_defaults_and_claims_no_score(simulation, tmp_path):
    scene = simulation.write_scene(tmp_path / "scene.tif")
    model = train(
        scene, simulation.write_polygons(tmp_path / "few.geojson", per_class=1), field="code"
    )
    assert (model.chosen, model.assessment) == ((), None)
    assert error(model, simulation) < 0.12


@pytest.mark.parametrize("exhaustive", [False, True])
def test_a_class_with_a_hundredth_of_the_labels_is_learned(simulation, exhaustive):
    labels = simulation.truth * (simulation.truth != ROAD)
    labels[:, 60:] *= exhaustive | (np.arange(384)[:, None] % 96 < 20)
    count = int(0.01 * np.count_nonzero(labels) / 64)
    for square in squares_inside(simulation.truth == ROAD, count, 8, np.random.default_rng(0)):
        labels[square.slices] = ROAD
    model = train(scene_from_array(simulation.amplitude), raster(labels))
    assert model.training.exhaustive == exhaustive
    assert 0 < model.training.pixels[ROAD - 1] <= 0.01 * model.training.pixels.sum()
    classes = classify(model, scene_from_array(simulation.amplitude)).values
    assert (classes[(simulation.truth == ROAD) & ~simulation.thin] == ROAD).mean() > 0.85


def test_the_training_set_does_not_grow_with_the_archive(simulation):
    scenes = [scene_from_array(simulation.amplitude * (1 + i / 100)) for i in range(30)]
    training = train(scenes, raster(simulation.truth), scales=(1,), invariant=True).training
    assert training.pixels.sum() == 30 * simulation.truth.size
    assert np.bincount(training.samples.classes).tolist() == [samples_per_class(4)] * 4
    assert len(np.unique(training.samples.scenes)) == 30
    assert sum(patch.features.size for patch in training.patches) <= PATCH_VALUES


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_an_update_adds_a_class_without_the_old_scene(files, simulation, tmp_path, preset):
    scene, labels = files
    afresh = train(scene, labels, preset=preset)
    three = keeping(labels, lambda p: p["class"] != "road", "three.geojson")
    train(scene, three, tmp_path / "old", preset=preset)
    before, other = (tmp_path / "old").read_bytes(), simulate((384, 384), seed=5, bands=2)
    scene.unlink()
    scene = other.write_scene(tmp_path / "other.tif")
    roads = keeping(other.write_polygons(labels), lambda p: p["class"] == "road", "roads.geojson")
    updated = train(scene, roads, tmp_path / "new", update=tmp_path / "old")
    assert updated.legend == afresh.legend
    assert error(updated, simulation) < error(afresh, simulation) + 0.02
    assert (tmp_path / "old").read_bytes() == before
    with pytest.raises(ArtexError, match="input"):
        train(scene, roads, tmp_path / "old", update=tmp_path / "old")


def test_priors_shift_the_map_and_outlast_an_update(files, simulation):
    weights = {"Shadow": 1, "road": 1, "grass": 1, "trees": 1000}
    plain, wooded = train(*files), train(*files, priors=weights)
    trees = [(classify(model, files[0]) == 4).mean().compute() for model in (plain, wooded)]
    assert trees[1] > trees[0]
    np.testing.assert_allclose(train(*files, update=wooded).classifier.priors[3], 1000 / 1003)


def elsewhere(labels):
    collection = json.loads(labels.read_text())
    for feature in collection["features"]:
        feature["geometry"]["coordinates"] = np.add(feature["geometry"]["coordinates"], 1).tolist()
    labels.write_text(json.dumps(collection))
    return labels


def one_class(labels):
    return keeping(labels, lambda p: p["class"] == "road", "one.geojson")


def damaged(scene):
    scene.write_bytes(b"II*\0 and no more")
    return scene


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (lambda s, labels: [s.with_name("absent.tif"), "--labels", labels], "absent.tif"),
        (lambda s, labels: [damaged(s), "--labels", labels], "scene.tif"),
        (lambda s, labels: [s, "--labels", elsewhere(labels)], "No label of"),
        (lambda s, labels: [s, "--labels", one_class(labels)], "only the class 'road'"),
        (lambda s, labels: [s, "--labels", labels, "--voters", 0], "from 1 to 32"),
        (lambda s, labels: [s, "--labels", labels, "--scales", 3], "1, 2, 4 and 8"),
        (lambda s, labels: [s, "--labels", labels, "--prior", "road=1"], "weight for each"),
        (lambda s, labels: [s, "--labels", labels, "--update", labels], "not a model"),
    ],
)
def test_bad_input_gets_one_sentence_and_leaves_the_old_model(files, tmp_path, arguments, cause):
    earlier = (Path(__file__).parents[1] / "stored/format-1/paper.artex").read_bytes()
    (tmp_path / "model").write_bytes(earlier)
    result = run("train", *arguments(*files), "-o", tmp_path / "model")
    assert result.exit_code in (1, 2)
    assert cause in result.stderr.splitlines()[-1]
    assert (tmp_path / "model").read_bytes() == earlier


def test_a_misspelt_setting_gets_the_nearest_name(files):
    with pytest.raises(ArtexError, match="did you mean 'diffusion'"):
        train(*files, difusion=3)
