"""The cost of the published systems, and the paper preset beside plain NumPy and SciPy.

    python -m benchmarks.paper_speed DATA

Our figures are for whole `artex` processes on one thread, from GeoTIFF to COG. The plain version
is timed in memory, on a chip small enough for the cache.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage, signal
from threadpoolctl import threadpool_limits

from artex_scale import load_model
from artex_scale.core.stage import MapOutputs
from artex_scale.core.window import Window
from benchmarks.experiments.display import show

CHIP = Window(300, 300, 684, 684)
SIDES = 3072, 5120


def plain_features(image):
    """Equations 1 to 12, with separable Gaussians and Fourier transforms for the Gabor filters."""
    planes = []
    for sigma in 1, 2, 4, 8:
        surround = ndimage.gaussian_filter(image, sigma)
        a = (image - surround - 255 / 2) / (255 + image + surround)
        y, x = np.mgrid[-4 * sigma : 4 * sigma + 1, -4 * sigma : 4 * sigma + 1]
        angles = np.arange(4)[:, None, None] * np.pi / 4
        waves = np.sin(0.75 * np.pi * (x * np.cos(angles) + y * np.sin(angles)) / sigma)
        gabors = waves * np.exp(-(x**2 + y**2) / (2 * sigma**2)) / (2 * np.pi * sigma**2)
        padded = np.pad(a, 4 * sigma, "symmetric")[None]
        c = abs(signal.fftconvolve(padded, gabors.astype(image.dtype), "valid", axes=(1, 2)))
        d = ndimage.gaussian_filter(c, (0, sigma, sigma))
        planes += list(d)
        if sigma == 4:
            contrast, g = a, np.maximum((c - d) / (0.1 + c + d), 0).sum(axis=0)
    return np.array([*planes, jacobi(contrast, g, 1000)]), g


def jacobi(source, g, steps):
    east, south = 10 / (1 + 100 * (g[:, 1:] + g[:, :-1])), 10 / (1 + 100 * (g[1:] + g[:-1]))

    def inflow(h):
        total = np.zeros_like(h)
        total[:, :-1] += east * h[:, 1:]
        total[:, 1:] += east * h[:, :-1]
        total[:-1] += south * h[1:]
        total[1:] += south * h[:-1]
        return total

    loss = 0.05 + inflow(np.ones_like(g))
    h = source / 0.05
    for _ in range(steps):
        h = (source + inflow(h)) / loss
    return h


def plain_votes(classifier, features):
    """Equations 13 to 16, with the distances as matrix products."""
    x = (features.reshape(17, -1).T - classifier.metric.centre) @ classifier.metric.directions.T
    x, votes = x.astype(float), 0
    for voter in classifier.voters:
        precisions = 1 / voter.variances
        distances = x**2 @ precisions.T - 2 * x @ (voter.means * precisions).T
        distances += (voter.means**2 * precisions).sum(axis=1)
        g = np.exp(voter.log_heights - distances / 2)
        votes += g @ np.eye(len(classifier.priors))[voter.classes] / (1e-5 + g.sum(1)[:, None])
    return votes.T.reshape(-1, *features.shape[1:]).astype(features.dtype) / len(classifier.voters)


def plain_map(model, image):
    features, g = plain_features(image)
    diffused = [
        jacobi(z, g, 250) for z in plain_votes(model.classifier.members[0].classifier, features)
    ]
    return np.array(model.legend.codes)[np.argmax(diffused, axis=0)]


def artex(*arguments):
    """The CPU seconds and peak megabytes of one command."""
    command = [sys.executable, "-m", "artex_scale", *map(str, arguments), "--workers", "1"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def commands(task, folder):
    """Each job's arguments for a scene, once a first run has trained and compiled what it needs."""
    labels = "--labels", task / "train.tif"
    for preset in "paper", "caelli":
        artex("train", task / "scene.tif", *labels, "--preset", preset, "-o", folder / preset)
    jobs = {
        "classify, paper": ("classify", folder / "paper"),
        "classify, caelli": ("classify", folder / "caelli"),
        "discover": ("discover",),
    }
    for number, job in enumerate(jobs.values()):
        artex(*job, task / "scene.tif", "-o", folder / f"warm-{number}.tif")
    return jobs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds tasks/")
    task = parser.parse_args().data / "tasks" / "city-1band"
    image = np.asarray(Image.open(task / "scene.tif"))
    with tempfile.TemporaryDirectory() as name:
        folder, costs = Path(name), {}
        jobs = commands(task, folder)
        for side in SIDES:
            scene, labels = folder / "scene.tif", folder / "labels.tif"
            padding = [(0, side - length) for length in image.shape]
            Image.fromarray(np.pad(image, padding, "symmetric")).save(scene)
            Image.fromarray(np.pad(Image.open(task / "train.tif"), padding)).save(labels)
            for number, (job, arguments) in enumerate(jobs.items()):
                costs[job, side] = artex(*arguments, scene, "-o", folder / f"{side}-{number}.tif")
            training = "train", scene, "--labels", labels, "--unlabelled", 0, "--preset", "caelli"
            costs["train, caelli", side] = artex(*training, "-o", folder / "settled")
        model = load_model(folder / "paper")

    rows = [
        [job, round(costs[job, SIDES[-1]][0] * 1e9 / SIDES[-1] ** 2)]
        + [round(costs[job, side][1]) for side in SIDES]
        for job in [*jobs, "train, caelli"]
    ]
    show("Commands", ["", "CPU ns a pixel", *(f"MB at {side}²" for side in SIDES)], rows)

    chip = image[CHIP.slices].astype(np.float32)
    ours = model.stage(MapOutputs())(chip[None], Window.whole(chip.shape))["classes"]
    comparisons = []
    for dtype in "float64", "float32":
        with threadpool_limits(1):
            began = time.process_time()
            plain = plain_map(model, chip.astype(dtype))
            cost = (time.process_time() - began) * 1e9 / chip.size
        comparisons.append([dtype, round(cost), cost / rows[0][1], 100 * np.mean(plain == ours)])
    sizes = [len(voter) for voter in model.classifier.voters]
    header = ["", "CPU ns a pixel", "Times the paper preset", "Same class, %"]
    show(f"Plain NumPy and SciPy, with voters of {sizes} categories", header, comparisons)


if __name__ == "__main__":
    main()
