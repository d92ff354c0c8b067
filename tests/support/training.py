"""Small speckled scenes whose truth is known, and models of them."""

import numpy as np
import xarray
from scipy import ndimage

from artex_scale import classify
from tests.support.scenes import scene_from_array


def speckled(decibels, seed=0, **options):
    """A scene of four looks, from `(bands, rows, columns)` mean levels."""
    power = 10 ** (decibels / 10) * np.random.default_rng(seed).gamma(4, 1 / 4, decibels.shape)
    return scene_from_array(np.sqrt(power, dtype=np.float32), **options)


def raster(labels):
    """Labels in which 0 is none."""
    return xarray.DataArray(np.where(labels > 0, labels.astype(np.int16), -1), dims=("y", "x"))


def squares(truth, every=64, side=16):
    """The truth inside a grid of squares."""
    rows, columns = (abs(axis % every - every / 2) < side / 2 for axis in np.indices(truth.shape))
    return truth * rows * columns


def blobs(shape, share, seed):
    """Smooth patches that cover a share of the area."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 10)
    return field > np.quantile(field, 1 - share)


def mapped(model, scene, **options):
    return classify(model, scene, workers=1, **options).values
