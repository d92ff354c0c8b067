import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from artex_scale.artmap.metric import Metric


def test_the_discriminant_whitens_classes_and_leads_with_fishers_direction():
    random = np.random.default_rng(0)
    classes = np.arange(4000) % 2
    samples = random.normal(size=(4000, 6)) @ random.normal(size=(6, 6)) + 3 * classes[:, None]
    projected = Metric.discriminant(samples, classes, shrinkage=1e-9)(samples.T)
    within = np.mean([np.cov(projected[:, classes == c]) for c in (0, 1)], axis=0)
    np.testing.assert_allclose(within, np.eye(3), atol=0.01)
    fisher = LinearDiscriminantAnalysis().fit_transform(samples, classes)[:, 0]
    assert abs(np.corrcoef(projected[0], fisher)[0, 1]) > 0.9999


def test_classes_with_one_mean_are_told_apart_by_their_spread():
    random = np.random.default_rng(0)
    classes, samples = np.arange(20_000) % 2, random.normal(size=(20_000, 12))
    samples[classes == 1, 7] *= 4
    directions = Metric.discriminant(samples, classes, shrinkage=0.01).directions
    assert abs(directions[0]).argmax() == 7
