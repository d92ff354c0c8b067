"""Texture pairs like those of Caelli's Figure 1: 128 pixels square, one texture inside another."""

import numpy as np
from scipy import ndimage

SIDE, CELL = 128, 8
TRUTH = np.pad(np.ones((SIDE // 2, SIDE // 2), np.uint8), SIDE // 4)


def granularity(random):
    fine, coarse = (ndimage.gaussian_filter(random.normal(size=TRUTH.shape), s) for s in (0.8, 2))
    return np.clip(128 + 50 * np.where(TRUTH, coarse / coarse.std(), fine / fine.std()), 0, 255)


def micropatterns(random, outer, inner, *, turned):
    """One 5 × 5 stroke pattern in each cell, jittered, and if `turned` by a random right angle."""
    image = np.zeros(TRUTH.shape)
    for row, column in np.ndindex(SIDE // CELL, SIDE // CELL):
        top, left = np.array([row, column]) * CELL + random.integers(CELL - 5, size=2)
        pattern = inner if TRUTH[top, left] else outer
        image[top : top + 5, left : left + 5] = 255 * np.rot90(pattern, turned * random.integers(4))
    return image


def strokes(row, column):
    pattern = np.zeros((5, 5))
    pattern[row] = pattern[:, column] = 1
    return pattern


def texture_pairs(seed):
    random = np.random.default_rng(seed)
    ell, tee, cross, slash = strokes(4, 0), strokes(0, 2), strokes(2, 2), np.eye(5)
    return {
        "granularity": granularity(random),
        "orientation": micropatterns(random, slash, slash[::-1], turned=False),
        "L and +": micropatterns(random, ell, cross, turned=True),
        "L and T": micropatterns(random, ell, tee, turned=True),
    }
