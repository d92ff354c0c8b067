import numpy as np

from artex_scale import train
from artex_scale.training.fitting import fit_model
from artex_scale.training.recipe import Recipe
from tests.support.training import mapped, raster, speckled, squares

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
