"""ARTEX's image stages as printed (Grossberg and Williamson, 1999), in float64 on SciPy."""

import numpy as np
from scipy import ndimage, signal, sparse
from scipy.sparse.linalg import splu

BETA, ZETA, LAMBDA, DELTA, EPSILON = 0.5, 0.1, 0.05, 10.0, 100.0
SCALES = (1, 2, 4, 8)


def convolve(image, sigma, wave=lambda x, y: 1):
    """With equation 2's Gaussian, out to 6σ, times a wave. Borders are mirrored."""
    radius = 6 * sigma
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    gaussian = np.exp(-(x**2 + y**2) / (2 * sigma**2)) / (2 * np.pi * sigma**2)
    return signal.fftconvolve(np.pad(image, radius, "symmetric"), gaussian * wave(x, y), "valid")


def odd_wave(sigma, k):
    angle = k * np.pi / 4
    return lambda x, y: np.sin(0.75 * np.pi * (x * np.cos(angle) + y * np.sin(angle)) / sigma)  # 4


def filter_stages(image, alpha, sigma):
    surround = convolve(image, sigma)
    a = (image - surround - alpha * BETA) / (alpha + image + surround)  # 1
    c = np.abs([convolve(a, sigma, odd_wave(sigma, k)) for k in range(4)])  # 3, 5
    d = np.array([convolve(plane, sigma) for plane in c])  # 6
    return a, c, d


def invariant(d):
    return np.take_along_axis(d, (np.arange(4)[:, None, None] + d.argmax(axis=0)) % 4, 0)  # 7


def boundaries(c, d):
    return np.maximum((c - d) / (ZETA + c + d), 0).sum(axis=0)  # 8, 9


def equilibrium(sources, g):
    """Equations 12 and 23 with the gates of 11 and 24, solved directly for each plane."""
    index, g = np.arange(g.size).reshape(g.shape), g.ravel()
    here = np.concatenate([index[:, :-1].ravel(), index[:-1].ravel()])
    there = np.concatenate([index[:, 1:].ravel(), index[1:].ravel()])
    gates = DELTA / (1 + EPSILON * (g[here] + g[there]))
    links = sparse.coo_array((gates, (here, there)), shape=(g.size, g.size))
    links = links + links.T
    solve = splu((sparse.diags_array(LAMBDA + links.sum(axis=1)) - links).tocsc()).solve
    return solve(sources.reshape(-1, g.size).T).T.reshape(sources.shape)


def features(image, alpha, resolution=1):
    """The 17 orientation-variant planes, and the boundaries."""
    stages = {sigma: filter_stages(image.astype(float), alpha, sigma) for sigma in SCALES}
    a, c, d = stages[4]
    g = boundaries(c, d)
    planes = [(plane, sigma) for sigma in SCALES for plane in stages[sigma][2]]
    planes.append((equilibrium(a, g), 0))
    net_variance = (resolution**2 - 1) / 3
    blurred = [
        ndimage.gaussian_filter(plane, np.sqrt(max(net_variance - sigma**2, 0)), truncate=6)
        for plane, sigma in planes
    ]
    return np.array(blurred), g


def diffuse_probabilities(z, g):
    q = equilibrium(z.astype(float), g)  # 23
    return q / q.sum(axis=0)  # 25
