"""Caelli's Figures 1 and 2, and his three claims, on generated texture pairs."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from artex_scale import train
from artex_scale.core.stage import MapOutputs
from artex_scale.core.window import Window
from artex_scale.vision.caelli import NAMES, PROFILES
from benchmarks.experiments.display import gallery, panels, show
from benchmarks.experiments.pairs import TRUTH, texture_pairs

COUPLINGS = ("none", "adaptive", "mass-action")
SEEDS = 5


def segment(image, **settings):
    """As in the paper, the centroids come from the true regions of the image that is segmented."""
    with tempfile.TemporaryDirectory() as folder:
        scene, labels = Path(folder, "pair.tif"), Path(folder, "labels.tif")
        Image.fromarray(np.uint8(image)).save(scene)
        Image.fromarray(TRUTH + 1).save(labels)
        model = train(scene, labels, preset="caelli", **settings)
    block = np.uint8(image)[None].astype(np.float32)
    classes = model.stage(MapOutputs())(block, Window.whole(TRUTH.shape))["classes"]
    return model, classes[0] - 1


def measure(image, **settings):
    model, classes = segment(image, **settings)
    (eigenvalues,) = model.equilibrium.eigenvalues
    return (
        len(model.equilibrium.changes),
        np.sum(eigenvalues > 1),
        100 * np.mean(classes == TRUTH),
        model.strengths[0, 1],
    )


def claims(run):
    draws = [texture_pairs(seed) for seed in range(SEEDS)]
    header = ["Iterations", "Eigenvalues over 1", "% correct", "Strength"]
    rows = [
        [name, coupling, *np.mean([measure(d[name], coupling=coupling) for d in draws], axis=0)]
        for name in draws[0]
        for coupling in COUPLINGS
    ]
    show(f"Caelli's claims, mean of {SEEDS} draws", ["Pair", "Coupling", *header], rows)
    variations = {"window": 7}, {"window": 5}, {"window": 13}, {"power": 2}, {"weighted": False}
    rows = [
        [
            ", ".join(f"{name} = {value}" for name, value in settings.items()),
            *np.mean([measure(image, **settings) for image in draws[0].values()], axis=0),
        ]
        for settings in variations
    ]
    show("Adaptive coupling with other choices, mean of the pairs", ["Setting", *header], rows)
    figures(run.pictures, draws[0])


def figures(pictures, pairs):
    images, (spectra, axes) = [], panels(1, len(pairs))
    for axis, (name, image) in zip(axes, pairs.items(), strict=True):
        images.append((name, image, {}))
        for coupling, style in zip(COUPLINGS, ("-", "--", ":"), strict=True):
            model, classes = segment(image, coupling=coupling)
            strength = model.strengths[0, 1]
            contrast = (classes - 0.5) * strength
            images.append(
                (f"{coupling}, t = {strength:.0f}", contrast, {"vmin": -100, "vmax": 100})
            )
            axis.plot(range(1, 25), model.equilibrium.eigenvalues[0], style, label=coupling)
        axis.set(title=name, xlabel="rank", ylabel="eigenvalue")
    axes[0].legend()
    gallery(pictures / "caelli-1.png", images, 4)
    spectra.savefig(pictures / "caelli-2.png")

    (adapted,) = segment(pairs["orientation"])[0].features.profiles()
    profiles = [(name, profile, {}) for name, profile in zip(NAMES, PROFILES, strict=True)]
    profiles += [("adapted", profile, {}) for profile in adapted]
    gallery(pictures / "caelli-profiles.png", profiles, 24, side=0.8)
