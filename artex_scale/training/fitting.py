"""From a training set and a recipe to a model."""

from dataclasses import replace

import numpy as np

from artex_scale.compute.scheduler import Scheduler
from artex_scale.core.legend import Legend
from artex_scale.feature.presets import features_for, sampled_features
from artex_scale.model import ArtexModel
from artex_scale.model.classifier import Committee, Member, texture_limits
from artex_scale.model.training_set import TrainingSet
from artex_scale.scene.expectation import Expectation
from artex_scale.training.assessment import assess, fit_sharpness
from artex_scale.training.folds import deal_folds
from artex_scale.training.parts import (
    fit_adaptation,
    fit_classifier,
    fit_courses,
    fit_detail,
    fit_layers,
    fit_novelty,
)
from artex_scale.training.recipe import Recipe
from artex_scale.training.selection import choose_recipe, map_impartially
from artex_scale.training.validation import CrossValidation, has_detail

_PER_CLASS = {"default": 2000, "paper": 6000}  # samples that the final networks learn
_MOST_SAMPLES = 60_000
#: The usual sharpness, and how many polygons it counts for. Smoothing averages probabilities, which
#: leaves a map too unsure. Adaptation repeats evidence, and is for scenes that no polygon shows.
_SMOOTHED, _ADAPTED = (2.0, 0.5), (0.5, 4.0)
_UNSEEN = 0.01  # of error and of doubt, which held-out labels are taken to miss


def learn_artex(
    training: TrainingSet, given: Recipe, legend: Legend, expects: Expectation, scheduler: Scheduler
) -> ArtexModel:
    """Choose a recipe and fit its model, then calibrate and score it on held-out labels."""
    validation = CrossValidation(training, given, scheduler)
    held_out, recipe = validation.held_out, choose_recipe(validation, given)
    model = fit_model(training, recipe, legend, expects)
    if not len(held_out.samples):
        return model
    probabilities, doubt = map_impartially(validation, given)
    weights, confusion = held_out.weights(recipe), validation.confusion(recipe)
    usual = _ADAPTED if recipe.settings.adapt else _SMOOTHED
    sharpness = fit_sharpness(held_out, weights, probabilities, *usual)
    by_prior = "priors" in recipe.fixed
    assessment = assess(training, held_out, weights, probabilities, sharpness, legend, by_prior)
    assert model.confusion is not None
    return replace(
        model,
        confusion=np.where(np.isnan(confusion), model.confusion, confusion),
        distrust_scale=_error_for_doubt(1 - assessment["accuracy"], float(weights @ doubt)),
        sharpness=sharpness,
        assessment=assessment,
    )


def _error_for_doubt(error: float, mean_doubt: float) -> float:
    """What turns mean doubt into distrust, from both as measured on held-out labels."""
    return float(np.clip((error + _UNSEEN) / (mean_doubt + _UNSEEN), 0.25, 2))


def fit_model(
    training: TrainingSet, recipe: Recipe, legend: Legend, expects: Expectation
) -> ArtexModel:
    """Learn from all the samples."""
    settings, radiometry, samples = recipe.settings, recipe.radiometry, training.samples
    sampled, features = sampled_features(settings, radiometry), features_for(settings, radiometry)
    used, planes = samples.seen_by(features, sampled), features.planes

    per_class = min(_PER_CLASS[settings.preset], _MOST_SAMPLES // len(legend))
    members, weight = [], 1 / len(recipe.members)
    for candidate in recipe.members:
        voters = max(round(weight * settings.voters), 1)
        classifier = fit_classifier(
            used, planes, training, candidate, recipe, per_class=per_class, voters=voters
        )
        members.append(Member(classifier, weight, candidate))
    layers = fit_layers(used, planes, training, recipe)
    committee = Committee(tuple(members), texture_limits(used.features, planes), layers)

    of_classes = (used.features[used.classes == c][:per_class] for c in range(len(legend)))
    confusion = np.array([committee(each.T).mean(axis=1) for each in of_classes])
    return ArtexModel(
        settings,
        radiometry,
        committee,
        confusion,
        fit_adaptation(samples, sampled.planes, training, recipe) if settings.adapt else None,
        fit_detail(samples, len(legend)) if has_detail(settings, training) else None,
        fit_novelty(planes, used.features, used.classes, deal_folds(training).folds),
        courses=fit_courses(used, planes, training) if radiometry.filling else None,
        training=training,
        fixed=recipe.fixed,
        chosen=recipe.chosen,
        legend=legend,
        expects=replace(expects, level_range=training.level_range),
        sharpness=1.0,
        pixels=tuple(training.pixels.tolist()),
    )
