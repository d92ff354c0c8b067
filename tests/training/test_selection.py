import numpy as np

from artex_scale import train
from artex_scale.training.fitting import fit_model
from artex_scale.training.folds import deal_folds
from artex_scale.training.recipe import Recipe
from tests.support.scenes import speckle, write
from tests.support.training import blobs, mapped, raster, speckled, squares

ROWS, COLUMNS = np.indices((256, 256))


def test_small_parcels_are_kept_and_the_score_is_that_of_the_map():
    truth = 1 + (ROWS // 8 + COLUMNS // 8) % 3
    scene = speckled(np.choose([truth - 1] * 2, [-20, -12, -6]))
    model = train(scene, raster(truth), workers=1)
    right = mapped(model, scene) == truth
    assert right[truth == 2].mean() > 0.88
    assert abs(right.mean() - model.assessment["accuracy"]) < 0.02


def test_a_models_own_recipe_learns_the_same_classifier_again():
    truth = 1 + COLUMNS // 128
    scene = speckled(np.choose([truth - 1] * 2, [-14, -12]))
    model = train(scene, raster(squares(truth)), priors={"1": 1, "2": 3}, workers=1)
    again = fit_model(
        model.training, Recipe.of_model(model, model.training), model.legend, model.expects
    )
    features = model.training.samples.features[:, : len(model.features.planes)].T
    np.testing.assert_allclose(again.classifier(features), model.classifier(features), atol=1e-5)


def test_scenes_of_one_day_are_held_out_together(tmp_path):
    truth, scenes = 1 + COLUMNS // 128, []
    for number, day in enumerate(["2024-05-01", "2024-05-13"] * 3):
        power = speckle(2, (256, 256), number) * truth**3
        scenes.append(write(tmp_path / f"{number}_{day}.tif", power))
    labels = write(tmp_path / "labels.tif", truth.astype("u1"))
    training = train(scenes, labels, label_date="all", workers=1).training
    folds, of_first_day = deal_folds(training).folds, training.samples.scenes % 2 == 0
    assert len({*folds[of_first_day]}) == len({*folds[~of_first_day]}) == 1
    assert len({*folds}) == 2


def test_a_band_with_fields_of_its_own_is_left_out():
    truth = 1 + COLUMNS // 64 % 2
    other = np.where(blobs(truth.shape, 0.5, seed=1), -16, -8)
    scene = speckled(np.array([*np.choose([truth - 1] * 4, [-14, -10]), other]))
    model = train(scene, raster(squares(truth, every=32, side=8)), workers=1)
    assert list(model.radiometry.used) == [0, 1, 2, 3]
