import numpy as np
from scipy.special import softmax

from artex_scale.feature.background import Overview
from artex_scale.model.adaptation import Adaptation


def plain_scores(adaptation, overview, levels):
    """What the first node adds to the scores of a cell with these levels, in float64."""
    samples = overview.levels[:, :40:2, :40].reshape(len(levels), -1).astype(float)
    present = ~np.isnan(samples[0])
    x = samples[:, present]
    constant = adaptation.background @ overview.quantiles[:, 0, 0] + adaptation.offsets
    trained = adaptation.levels @ x + constant[:, None]
    p = softmax(trained, axis=0)
    expected = adaptation.means + adaptation.relative * overview.quantiles[-len(levels) :, 0, 0]
    for _ in range(4):
        weights = np.maximum(p, 0.1) ** 8 + 1e-6
        own = weights @ x.T / weights.sum(axis=1, keepdims=True)
        residuals, memory = x - own[:, :, None], 1e-4 * weights.sum()
        counts = weights.sum(axis=1) + memory
        means = (weights @ x.T + memory * expected) / counts[:, None]
        covariance = np.einsum("kn,kan,kbn->ab", weights, residuals, residuals) / weights.sum()
        covariance += np.diag(0.03 * covariance.diagonal() + 1e-4)
        directions = np.linalg.solve(covariance, means.T).T
        offsets = np.log(counts) - (directions * means).sum(axis=1) / 2
        p = softmax((trained + directions @ x + offsets[:, None]) / 2, axis=0)
    line = np.exp(-0.5 * ((np.arange(-320, 320, 16) + 8) / 80) ** 2)
    shares = np.average(p, axis=1, weights=np.outer(line[::2], line).ravel()[present])
    return (directions @ levels + offsets) / 2 + 1.5 * np.log(shares.clip(0.01) / adaptation.shares)


def test_the_kernel_matches_plain_arithmetic():
    random = np.random.default_rng(0)
    means = np.array([[-2.0, -2.8], [-1.4, -2.4], [-1.0, -1.6]], np.float32)
    tile = means[random.integers(3, size=(4, 4))].T + random.normal(0.1, 0.2, (2, 4, 4))
    tile[:, 1, 2] = np.nan
    # With a period of one node, all nodes are alike, and interpolation plays no part.
    overview = Overview(np.tile(tile, (1, 11, 11)).astype(np.float32), 0, 0)
    adaptation = Adaptation(
        20 * means,
        random.normal(0, 0.1, (3, 6)).astype(np.float32),
        -10 * np.square(means).sum(axis=1),
        np.array([0.2, 0.5, 0.3], np.float32),
        means,
    )
    votes, levels = np.array([0.1, 0.6, 0.3], np.float32), np.array([-1.5, -2.5], np.float32)
    found = adaptation(votes.reshape(3, 1, 1), levels.reshape(2, 1, 1), overview, 4)
    expected = softmax((np.log(votes) / 2 + plain_scores(adaptation, overview, levels)) / 2)
    np.testing.assert_allclose(found[:, 0, 0], expected, atol=1e-3)
    assert abs(expected - votes).max() > 0.05
