"""Caelli's model as printed, on a whole image in float64, given the detectors' profiles."""

import numpy as np
from scipy import ndimage, stats


def activities(image, detectors):
    rho = np.array([ndimage.correlate(image.astype(float), d) for d in detectors])  # 3
    response = 128 + 127 * (1 - np.exp(-0.03 * rho)) / (1 + np.exp(-0.03 * rho))  # 4, 5
    return np.abs(response - 128)  # 6


def iterate(z, coupling, window, power):
    n, result = len(z), ndimage.uniform_filter(z, (1, window, window))
    for i in range(n):
        others = [j for j in range(n) if j != i]
        if coupling == "mass-action":
            result[i] += sum((0.05 if i // 2 == j // 2 else -0.05 / (n - 2)) * z[j] for j in others)
        elif coupling == "adaptive":
            r = np.corrcoef(z.reshape(n, -1))[i] ** power
            for j in others:
                a = np.mean((z[i] - z[i].mean()) * (z[j] - z[j].mean())) / z[j].var()
                b = z[i].mean() - a * z[j].mean()
                result[i] += r[j] * (a * z[j] + b)  # 10
            result[i] /= 1 + r[others].sum()  # 11
    return result


def settle(image, detectors, coupling, window, power, limit):
    """The final activities, and equation 12's measure after each iteration."""
    z, changes = activities(image, detectors), []
    while len(changes) < limit and (not changes or changes[-1] > 0.02):
        z, before = iterate(z, coupling, window, power), z
        changes.append(np.mean(np.abs(z - before) / np.maximum(np.abs(before), 1)))
    return z, changes


def discriminant(z, first, second):
    """Equation 13 for `(n, pixels)` activities and two centroids: positive for the first."""
    return (first - second) @ z - (first @ first - second @ second) / 2


def segmentation_strength(first, second):
    """Equation 14 for two `(n, pixels)` regions."""
    return np.abs(stats.ttest_ind(first, second, axis=1, equal_var=False).statistic).mean()
