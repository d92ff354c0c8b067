"""Gaussian ARTMAP on three tables from the UCI repository, beside other classifiers."""

import artlib
import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from artex_scale import GaussianARTMAP
from benchmarks.experiments.display import show


def tables(folder):
    """Each table's customary split, as (training X, training y, test X, test y)."""
    letter = np.loadtxt(folder / "letter-recognition.data", delimiter=",", converters={0: ord})
    train, test = np.loadtxt(folder / "sat.trn"), np.loadtxt(folder / "sat.tst")
    vowel = np.loadtxt(folder / "vowel-context.data", delimiter=",")
    unseen = vowel[:, 0] == 1  # speakers kept for testing
    return {
        "letter": (letter[:16000, 1:], letter[:16000, 0], letter[16000:, 1:], letter[16000:, 0]),
        "landsat": (train[:, :-1], train[:, -1], test[:, :-1], test[:, -1]),
        "vowel": (vowel[~unseen, 3:-1], vowel[~unseen, -1], vowel[unseen, 3:-1], vowel[unseen, -1]),
    }


def compare(run):
    rows = []
    for name, (train, labels, test, truth) in tables(run.data / "uci").items():
        rivals = {
            "GaussianARTMAP, defaults": GaussianARTMAP(),
            "GaussianARTMAP, γ by cross-validation, 5 epochs": GridSearchCV(
                GaussianARTMAP(epochs=5), {"gamma": [0.25, 0.5, 1, 2, 4]}, cv=3
            ),
            "GaussianARTMAP, one voter": GaussianARTMAP(voters=1),
            "artlib, one network": Artlib(),
            "k-NN, k = 5": make_pipeline(StandardScaler(), KNeighborsClassifier()),
            "Random forest, 100 trees": RandomForestClassifier(random_state=0),
        }
        rows.append(
            [name]
            + [
                100 * np.mean(rival.fit(train, labels).predict(test) == truth)
                for rival in rivals.values()
            ]
        )
    header, *body = zip(["Test accuracy, %", *rivals], *rows, strict=True)
    show("Tables from the UCI repository", header, body)


class Artlib:
    """artlib's C++ Gaussian ARTMAP with γ = 1, which wants features between 0 and 1."""

    def fit(self, samples, labels):
        self.low, self.span = samples.min(axis=0), np.ptp(samples, axis=0)
        order = np.random.default_rng(0).permutation(len(samples))
        scaled = self.scale(samples[order])
        self.network = artlib.GaussianARTMAP(rho=0.0, alpha=1e-300, sigma_init=scaled.std(axis=0))
        self.network.fit(scaled, labels[order].astype(int))
        return self

    def scale(self, samples):
        return np.clip((samples - self.low) / self.span, 0, 1)

    def predict(self, samples):
        return self.network.predict(self.scale(samples))
