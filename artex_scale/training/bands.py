"""Which of many bands say nothing of the classes.

Such a band can have fields and edges of its own. Those would steer diffusion, and a few polygons
would seem to tell classes apart by it.
"""

import numpy as np
from scipy.special import fdtrc

from artex_scale.artmap.metric import group_means
from artex_scale.feature.base import Features, Role, columns_of
from artex_scale.model.training_set import TrainingSet

FEW_BANDS = 4  # as many as a radar measures; these are all kept
CHANCE = 0.001  # that a band which says nothing passes one of the tests


def idle_bands(training: TrainingSet, features: Features) -> list[int]:
    """The bands in which the regions' means differ no more between classes than within them,
    either alone or beside the other bands. These are F tests of Wilks' Λ.
    """
    samples, columns = training.samples, columns_of(features.planes, Role.FILLED)
    n_classes, n_bands = len(training.pixels), len(columns)
    freedom = training.n_regions - n_classes - n_bands + 1
    if n_bands <= FEW_BANDS or freedom < n_bands:
        return []
    means = group_means(samples.features[:, columns], training.regions)
    classes = samples.classes[np.unique(training.regions, return_index=True)[1]]
    within, total = (
        np.cov(each.T) + 1e-8 * np.eye(n_bands)
        for each in (means - group_means(means, classes)[classes], means)
    )
    alone = total.diagonal() / within.diagonal()
    beside = np.linalg.inv(within).diagonal() / np.linalg.inv(total).diagonal()
    ratios = (np.maximum(alone, beside) - 1) * freedom / (n_classes - 1)
    is_idle = fdtrc(n_classes - 1, freedom, ratios) > CHANCE
    if is_idle.all():  # the classes may differ in texture alone
        return []
    return [features.planes[column].band or 0 for column in np.compress(is_idle, columns)]
