"""Voters: networks that learn the same samples in different random orders."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from artex_scale.artmap.categories import Categories
from artex_scale.artmap.learning import MAX_CATEGORIES, learn


def teach(
    voters: Sequence[Categories],
    samples: NDArray,
    classes: NDArray,
    random: np.random.Generator,
    *,
    gamma: float,
    epochs: int = 1,
    vigilance: float = 0.0,
    max_categories: int = MAX_CATEGORIES,
) -> list[Categories]:
    """The voters after each has seen every sample `epochs` times, shuffled afresh each time."""

    def taught(voter: Categories) -> Categories:
        for _ in range(epochs):
            order = random.permutation(len(samples))
            voter = learn(
                samples.take(order, axis=0),
                classes[order],
                gamma=gamma,
                vigilance=vigilance,
                max_categories=max_categories,
                start=voter,
            )
        return voter

    return [taught(voter) for voter in voters]
