"""The parts of a model, each fitted to a sample of labelled pixels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from artex_scale.artmap.categories import Categories
from artex_scale.artmap.learning import MAX_CATEGORIES, teach
from artex_scale.artmap.metric import Metric, class_moments, whitener
from artex_scale.artmap.prediction import TAIL, XI
from artex_scale.feature.base import RELATIVE_SHARE, FeatureSet, Plane, Role, columns_of
from artex_scale.feature.radiometry import WEATHER, Radiometry
from artex_scale.model.adaptation import Adaptation
from artex_scale.model.classifier import Classifier, LayerOdds, one_for_each_class
from artex_scale.model.detail import TEMPERATURE, Detail, sharpened
from artex_scale.model.gaussians import Gaussians
from artex_scale.model.novelty import Novelty
from artex_scale.model.training_set import Samples, TrainingSet, rank_in_class
from artex_scale.scene.expectation import USUAL
from artex_scale.training.augmentation import across_the_swath, jittered, joins, on_other_days
from artex_scale.training.bands import FEW_BANDS
from artex_scale.training.recipe import Recipe

_TEMPERATURE = 1.5  # neighbouring cells share pixels, so each one overstates its evidence
_DIMENSIONS = 4  # of a metric, at least
_GAIN, _MOST_GAIN = 2.0, 0.25  # the spread of level is the first ÷ the polygons, up to the second
_LEVEL_NOISE = 0.05  # differences in level that are smaller than this do not last between scenes
_KNOTS = 12  # the values at which a layer's odds are known

_FINE_VARIANCE_FLOOR, _FINE_SHRINKAGE = 0.2, 0.3
_FINE_TAIL = 1e-9  # more would cap the odds by which a thin thing is found
_STANDS_OUT = 18.0  # times a class's median contrast
_ODDS = 2.0  # of tempered votes, by which a cell that stands out must favour another class

_OWN_COVARIANCE = 0.7  # the rest is the classes' mean covariance
_TEXTURE_LENIENCY = 4.0  # edges and small things raise texture energy without being new
_DRIFT = 0.08  # in level, or 0.7 dB
_MOST_NOVELTY_LEVELS = 8

_ABSOLUTE = Role.LEVEL, Role.FILLED, Role.PEAK
_BRIGHTNESS = *_ABSOLUTE, Role.BACKGROUND
_TEXTURE = Role.ENERGY, Role.ORIENTED, Role.CONTRAST


def fit_classifier(
    samples: Samples,
    planes: Sequence[Plane],
    training: TrainingSet,
    candidate: FeatureSet,
    recipe: Recipe,
    *,
    per_class: int,
    voters: int,
) -> Classifier:
    """A classifier, from some of a training set's samples, of the `planes` that a candidate sees.

    Every class is presented `per_class` times, so that a rare one is learned as well as any.
    """
    settings, random = recipe.settings, np.random.default_rng(recipe.seed)
    radiometry = recipe.radiometry
    is_paper, n_classes = settings.preset == "paper", len(recipe.priors)
    if radiometry.steps and candidate.levels == "absolute" and not is_paper:
        view = np.eye(len(planes), dtype=np.float32)[columns_of(planes, Role.FILLED)]
        return fit_courses(samples, planes, training).classifier(view, recipe.class_weights)
    samples = samples[_each_class(samples.classes, n_classes, per_class)]
    features, classes = samples.features, samples.classes
    if columns_of(planes, Role.INCIDENCE) and not is_paper:
        features = across_the_swath(samples, planes, radiometry, random)
    if radiometry.bands[-1].endswith(USUAL):
        features = on_other_days(features, planes, radiometry.bands, random)
    seen, view = candidate.view(planes, *[Role.LAYER] * is_paper)
    features = features @ view.T
    if settings.jitter:
        features = jittered(features, seen, settings.jitter, random)
    if count := round(settings.joins * len(classes)):
        joined, of_class = joins(features, classes, samples.scenes, seen, count, random)
        features, classes = np.vstack([features, joined]), np.append(classes, of_class)

    if settings.shrinkage is None:
        metric = Metric.standardising(features)
    else:
        metric = Metric.discriminant(
            features,
            classes,
            shrinkage=settings.shrinkage,
            noise=_unseen_variation(seen, training, radiometry),
            keep_last=len(columns_of(seen, Role.LAYER, Role.INCIDENCE)),
            least=_DIMENSIONS,
        )
    networks = teach(
        [Categories.empty(len(metric.directions))] * voters,
        np.ascontiguousarray(metric(features.T).T),
        classes,
        random,
        gamma=settings.gamma,
        epochs=settings.epochs,
        vigilance=settings.vigilance,
        max_categories=min(settings.categories * n_classes, MAX_CATEGORIES),
    )
    parts = metric.after(view), tuple(networks), recipe.class_weights, settings.variance_floor
    return Classifier(*parts, xi=XI) if is_paper else Classifier(*parts, _TEMPERATURE, tail=TAIL)


def _each_class(classes: NDArray, n_classes: int, count: int) -> NDArray[np.intp]:
    """The indices of the first `count` samples of each class, repeated if there are fewer."""
    order = np.argsort(classes, kind="stable")
    ends = np.cumsum(np.bincount(classes, minlength=n_classes))
    return np.concatenate([np.resize(members, count) for members in np.split(order, ends[:-1])])


def _unseen_variation(
    planes: Sequence[Plane], training: TrainingSet, radiometry: Radiometry
) -> NDArray:
    """The covariance of what changes the levels from place to place, and the labels do not show.

    Wind, moisture and incidence move all bands together, which the fewer polygons show the less.
    """
    is_absolute = np.array([plane.role in _ABSOLUTE for plane in planes])
    is_level = np.array([plane.role in _BRIGHTNESS for plane in planes])
    own = _LEVEL_NOISE * is_level
    if len(training.scenes) == 1:  # where only many bands are fitted more finely than labels allow
        own *= 0.5 * (len(radiometry.used) > FEW_BANDS and not radiometry.steps)
    # With one polygon a class, nothing could show that what is left besides the gain is mere noise.
    is_assumed = not training.exhaustive and training.n_regions >= 2 * len(training.pixels)
    gain = min(_GAIN / training.n_regions, _MOST_GAIN) * is_assumed
    return np.diag(own**2) + gain**2 * np.outer(is_absolute, is_absolute)


def fit_courses(samples: Samples, planes: Sequence[Plane], training: TrainingSet) -> Gaussians:
    """The fewer the fields for each level, the less is believed of how the levels vary together."""
    levels = samples.features[:, columns_of(planes, Role.FILLED)]
    means, covariances = class_moments(levels, samples.classes)
    pooled = covariances.mean(axis=0)
    share = len(pooled) / (len(pooled) + training.n_regions)
    return Gaussians(means, (1 - share) * pooled + np.diag(share * pooled.diagonal() + 1e-6))


def fit_layers(
    samples: Samples, planes: Sequence[Plane], training: TrainingSet, recipe: Recipe
) -> tuple[LayerOdds, ...]:
    """Each class's histogram of each layer, between its quantiles. One polygon more is spread
    over all of it, so that no value rules a class out.
    """
    found, n_classes = [], len(recipe.priors)
    for column in (c for c in columns_of(planes, Role.LAYER) if planes[c].name in recipe.layers):
        layer = samples.features[:, column]
        knots = np.unique(np.quantile(layer, np.linspace(0, 1, _KNOTS)).astype(np.float32))
        near = [np.interp(layer, knots, knot) for knot in np.eye(len(knots))]
        counts = np.array([np.bincount(samples.classes, each, n_classes) for each in near]).T
        shares = counts / counts.sum(axis=1, keepdims=True)
        odds = shares / shares.mean(axis=0) + n_classes / training.n_regions
        found.append(LayerOdds(column, knots, odds.astype(np.float32)))
    return tuple(found)


def fit_adaptation(
    samples: Samples, planes: Sequence[Plane], training: TrainingSet, recipe: Recipe
) -> Adaptation:
    """A linear stand-in for the committee, which sees only what an overview holds."""
    columns = (columns_of(planes, role) for role in (Role.FILLED, Role.BACKGROUND))
    levels, quantiles = (samples.features[:, each] for each in columns)
    relative, n_bands = RELATIVE_SHARE.get(recipe.members[0].levels, 0.0), levels.shape[1]
    means, covariances = class_moments(levels - relative * quantiles[:, -n_bands:], samples.classes)
    classes = Gaussians(means, covariances.mean(axis=0))
    is_windblown = recipe.radiometry.is_windblown[list(recipe.radiometry.used)]
    wind = WEATHER * is_windblown * (not relative)  # a background takes it out
    noise = np.diag(_LEVEL_NOISE**2 + wind**2)
    priors = shares = recipe.class_weights
    overviews = [patch.overview for patch in training.patches if patch.overview]
    if {"priors", "prior_strength"} & set(recipe.fixed):
        # Local shares count against these, which would undo the priors that a user asked for.
        shares = training.class_shares
    elif overviews and not training.exhaustive:
        # Polygons show little of the classes' spread and shares, but the ground round them does.
        around = np.vstack([each.samples(relative) for each in overviews])
        noise += _MOST_GAIN**2
        classes = classes.refitted(around, noise)
        counts = np.bincount(classes.widened(noise).scores(around).argmax(axis=1), None, len(means))
        priors = shares = (counts + 1) / (counts + 1).sum()
    weights, offsets = classes.widened(noise).discriminant
    background = np.hstack([np.zeros((len(means), 2 * n_bands)), -relative * weights])
    parts = weights, background, offsets + np.log(priors), shares, means
    adaptation = Adaptation(*(np.ascontiguousarray(part, np.float32) for part in parts))
    return adaptation.remembering(levels, quantiles, samples.classes)


def fit_detail(samples: Samples, n_classes: int) -> Detail:
    """One category for each class, with a contrast that its own pixels seldom reach."""
    samples = samples[rank_in_class(samples.classes) < max(30_000 // n_classes, 200)]
    samples = samples[_look_as_labelled(np.split(samples.fine, 2, axis=1)[1], samples.classes)]
    (fine, around), classes = np.split(samples.fine, 2, axis=1), samples.classes
    fine = sharpened(fine, around)
    metric = Metric.discriminant(fine, classes, shrinkage=_FINE_SHRINKAGE, least=1)
    centre = metric(fine.T)
    means, covariances = class_moments(centre.T, classes)
    voters = one_for_each_class(means, covariances.diagonal(0, 1, 2) + _FINE_VARIANCE_FLOOR)
    classifier = Classifier(
        metric, voters, np.ones(n_classes), temperature=TEMPERATURE, tail=_FINE_TAIL
    )

    contrast = np.square(centre - metric(around.T)).sum(axis=0)
    contrasts = _STANDS_OUT * np.array(ndimage.median(contrast, classes, range(n_classes)), "f4")
    odds = np.full((n_classes, n_classes), _ODDS, np.float32)
    usual = np.array([np.quantile(fine[classes == c], [0.1, 0.9], 0) for c in range(n_classes)])
    limits = np.array([usual[:, 0].min(axis=0), usual[:, 1].max(axis=0)], np.float32)
    return Detail(classifier, contrasts, odds, limits)


def _look_as_labelled(levels: NDArray, classes: NDArray) -> NDArray[np.bool_]:
    """Not the samples that look more like another class, such as a pond that labels call dry.

    They would teach that a thin thing of that class is nothing unusual. Half of each class stays.
    """
    means, covariances = class_moments(levels, classes)
    noise = _LEVEL_NOISE**2 * np.eye(levels.shape[1])
    scores = Gaussians(means, covariances.mean(axis=0) + noise).scores(levels)
    against = scores.max(axis=1) - scores[np.arange(len(classes)), classes]
    return against <= np.take(ndimage.median(against, classes, range(len(means))), classes)


def fit_novelty(
    planes: Sequence[Plane], features: NDArray, classes: NDArray, folds: NDArray | None = None
) -> Novelty:
    """A Gaussian for each class, and a limit that most labels stay under even when held out."""
    summary, is_texture = _summary(planes, features)

    # From one date to another, bands drift together and each by itself.
    levels = summary.directions[:, columns_of(planes, Role.FILLED)]
    drift = _DRIFT**2 * (np.outer(levels.sum(axis=1), levels.sum(axis=1)) + levels @ levels.T / 4)

    def fit(rows: NDArray) -> Novelty:
        means, covariances = class_moments(summary(features[rows].T).T, classes[rows])
        pooled = covariances.mean(axis=0)
        leniency = np.diag(_TEXTURE_LENIENCY * pooled.diagonal() * is_texture) + drift
        spreads = _OWN_COVARIANCE * covariances + (1 - _OWN_COVARIANCE) * pooled + leniency
        matches = tuple(
            Metric(whitener(spread, 0.01).astype(np.float32), mean.astype(np.float32))
            for mean, spread in zip(means, spreads, strict=True)
        )
        return Novelty(summary, matches, 0)

    return with_limit(fit, features, classes, folds)


def with_limit(
    fit: Callable[[NDArray], Novelty], features: NDArray, classes: NDArray, folds: NDArray | None
) -> Novelty:
    """`fit` a novelty to all the samples, and set the limit above which a cell is unfamiliar.

    The limit is twice the mismatch that 99% of the samples stay under, or if more, what 90% of
    held-out ones do. `fit` takes a mask of the samples to use.
    """
    novelty = fit(np.ones(len(classes), bool))
    some = rank_in_class(classes) < max(20_000 // len(novelty.matches), 50)

    def mismatches(of: Novelty, rows: NDArray) -> NDArray:
        return of.mismatches(features[rows].T).min(axis=0)

    limit = np.quantile(mismatches(novelty, some), 0.99) + math.log(2)
    if folds is not None and (folds < 0).all():
        limit += math.log(3)  # a guess at how much other polygons differ
    elif folds is not None:
        held = np.unique(folds[folds >= 0])
        others = [mismatches(fit(folds != fold), some & (folds == fold)) for fold in held]
        limit = max(limit, np.quantile(np.hstack(others), 0.9))
    return replace(novelty, limit=float(limit))


def _summary(planes: Sequence[Plane], features: NDArray) -> tuple[Metric, NDArray[np.bool_]]:
    """Each band's filled-in brightness and each scale's mean energy, and which are the latter."""
    axes = np.eye(len(planes))
    levels = axes[columns_of(planes, Role.FILLED)]
    if len(levels) > _MOST_NOVELTY_LEVELS:  # a few polygons cannot show how so many vary together
        components = np.linalg.eigh(np.cov(levels @ features.T))[1].T[::-1]
        levels = components[:_MOST_NOVELTY_LEVELS] @ levels
    textures: dict[tuple[int | None, int | None], list[int]] = {}
    for column in columns_of(planes, *_TEXTURE):
        textures.setdefault((planes[column].band, planes[column].scale), []).append(column)
    directions = np.vstack([levels, *(axes[group].mean(axis=0) for group in textures.values())])
    metric = Metric(directions.astype(np.float32), np.zeros(len(planes), np.float32))
    return metric, np.arange(len(directions)) >= len(levels)
