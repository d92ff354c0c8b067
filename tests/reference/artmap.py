"""Gaussian ARTMAP as printed (Grossberg and Williamson, 1999, appendix III), slowly, in float64."""

import numpy as np


class Network:
    def __init__(self, dimensions, *, gamma, vigilance=0.0):
        self.gamma, self.baseline = gamma, vigilance
        self.means, self.variances = np.empty((2, 0, dimensions))
        self.counts, self.classes = np.empty(0), np.empty(0, int)

    def activate(self, x):
        """Squared distances, matches G (13) and inputs g (14)."""
        distances = ((x - self.means) ** 2 / self.variances).sum(axis=1)
        matches = np.exp(-distances / 2)
        return distances, matches, self.counts / np.sqrt(self.variances).prod(axis=1) * matches

    def probabilities(self, x, n_classes, xi=0.0):
        inputs = self.activate(x)[2]
        return np.bincount(self.classes, inputs / (xi + inputs.sum()), n_classes)  # 15, 16

    def search(self, x, label):
        """The activities y* of the resonance, or None if every category is reset."""
        distances, matches, inputs = self.activate(x)
        vigilance = self.baseline
        while (inputs := inputs * (matches > vigilance)).any():
            chosen = np.bincount(self.classes, inputs).argmax()  # 16, 17
            credit = inputs * (self.classes == chosen)
            credit /= credit.sum()  # 18
            if chosen == label:
                return credit
            vigilance = np.exp(-credit @ distances / 2)  # 19
            inputs[self.classes == chosen] = 0
        return None

    def learn(self, samples, labels):
        for x, label in zip(np.asarray(samples, float), labels, strict=True):
            credit = self.search(x, label)
            if credit is None:
                self.means = np.vstack([self.means, x])
                self.variances = np.vstack([self.variances, np.full_like(x, self.gamma**2)])
                self.counts = np.append(self.counts, 1.0)
                self.classes = np.append(self.classes, label)
                continue
            self.counts += credit  # 20
            rate = (credit / self.counts)[:, None]
            self.means = (1 - rate) * self.means + rate * x  # 21
            self.variances = (1 - rate) * self.variances + rate * (x - self.means) ** 2  # 22
        return self
