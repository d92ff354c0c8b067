"""What people use today: a threshold, LightGBM, two random forests, and Orfeo ToolBox."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from lightgbm import LGBMClassifier
from scipy import ndimage, signal
from skimage.feature import multiscale_basic_features
from skimage.filters import gabor_kernel
from sklearn.ensemble import RandomForestClassifier

from benchmarks.tasks import Task, read

#: The least error of these rivals and two U-Nets on each task, from one run each.
BEST_RIVAL = {
    "floods": 0.0188,
    "floods-elsewhere": 0.0747,
    "oil-scenes": 0.0569,
    "oil-palsar": 0.1001,
    "flood-pairs": 0.2241,
    "water-events": 0.0491,
    "few-floods-elsewhere-1": 0.0747,
    "few-floods-elsewhere-2": 0.0747,
    "few-oil-scenes-1": 0.0512,
    "few-oil-scenes-2": 0.0988,
    "few-oil-palsar-1": 0.1239,
    "few-oil-palsar-2": 0.1253,
    "few-flood-pairs-1": 0.3504,
    "few-flood-pairs-2": 0.351,
    "few-water-events-1": 0.0502,
    "few-water-events-2": 0.0502,
    "city-1band": 0.193,
    "city-3band": 0.1312,
    "crops": 0.226,
    "mosaic-5": 0.0275,
    "mosaic-16": 0.252,
    "change-ottawa": 0.0688,
    "polsar-crops": 0.061,
    "series-rapeseed": 0.151,
    "series-crops": 0.34,
}
_SAMPLES = 20_000


def skimage_features(band: np.ndarray, **options) -> np.ndarray:
    return multiscale_basic_features(band, sigma_min=1, sigma_max=16, **options)


def gabor_features(band: np.ndarray) -> np.ndarray:
    planes = [ndimage.gaussian_filter(band, sigma) for sigma in (1.5, 4)]
    for sigma in 1, 2, 4, 8:
        contrast = band - ndimage.gaussian_filter(band, 2 * sigma)
        for angle in np.arange(4) * np.pi / 4:
            kernel = gabor_kernel(0.375 / sigma, angle, sigma_x=sigma, sigma_y=sigma)
            padded = np.pad(contrast, [(n // 2, n // 2) for n in kernel.shape], "symmetric")
            energy = abs(signal.fftconvolve(padded, kernel.astype(np.complex64), "valid"))
            planes.append(np.log(ndimage.gaussian_filter(energy, max(sigma, 3)) + 1e-4))
    return np.stack(planes, axis=-1)


def moment_features(band: np.ndarray) -> np.ndarray:
    """Local means and deviations."""
    blurred = [ndimage.gaussian_filter([band, band**2], (0, s, s)) for s in (1, 2, 4, 8, 16)]
    return np.dstack([x for a, b in blurred for x in (a, np.sqrt(np.maximum(b - a**2, 0)))])


def threshold_map(cross_polarised: np.ndarray) -> np.ndarray:
    """Water, from VH in dB."""
    return ndimage.gaussian_filter(np.nan_to_num(cross_polarised, nan=-15), 2) < -23


def threshold_error(task: Task) -> float:
    wrong = []
    for scene, labels in task.test:
        truth, water = read(labels)[0], threshold_map(20 * np.log10(task.amplitudes(scene)[1]))
        wrong.append((1 + water != truth)[truth > 0])
    return float(np.concatenate(wrong).mean())


def lightgbm_error(task: Task) -> float:
    trees = LGBMClassifier(n_estimators=100, num_leaves=15, verbose=-1)
    return forest_error(task, forest_features(task, moment_features), trees)


def forest_features(task: Task, features_of) -> dict[Path, np.ndarray]:
    """The features of each of a task's scenes, on every second row and column."""
    scenes = sorted({scene for scene, _ in task.train + task.test})
    typical, features = np.nanmedian(task.amplitudes(scenes[0])), {}
    for scene in scenes:
        bands = np.nan_to_num(task.amplitudes(scene), nan=typical)
        levels = bands / 255 if task.units == "grey" else np.log(bands + 0.05 * typical)
        features[scene] = np.concatenate([features_of(b)[::2, ::2] for b in levels], axis=-1)
    return features


def forest_error(task: Task, features: dict[Path, np.ndarray], trees=None) -> float:
    """These `trees`, or else 50 of depth 12, on `forest_features`. The votes are blurred."""
    labelled = [(features[scene], read(labels)[0, ::2, ::2]) for scene, labels in task.train]
    x, y = map(np.concatenate, zip(*((f[c > 0], c[c > 0]) for f, c in labelled), strict=True))
    some = np.random.default_rng(0).permutation(len(y))[:_SAMPLES]
    forest = RandomForestClassifier(50, max_depth=12, random_state=0) if trees is None else trees
    forest.fit(x[some], y[some])

    wrong = []
    for scene, labels in task.test:
        planes, truth = features[scene], read(labels)[0]
        votes = forest.predict_proba(planes.reshape(-1, planes.shape[-1]))
        votes = votes.reshape(*planes.shape[:2], -1).repeat(2, axis=0).repeat(2, axis=1)
        votes = ndimage.gaussian_filter(votes[: len(truth), : truth.shape[1]], (4, 4, 0))
        wrong.append((forest.classes_[votes.argmax(axis=-1)] != truth)[truth > 0])
    return float(np.concatenate(wrong).mean())


def orfeo(data: Path, train: Path, labels: Path, scene: Path, folder: Path, *, db: bool) -> list:
    """Each stage of the chain: its name, wall and CPU seconds, and peak megabytes."""
    output = folder / "orfeo.tif"
    settings = {"RAD": "5", "RF_DEPTH": "12", "REG": "5", "LOOKS": "4", "LEE_RAD": "2"}
    settings |= {"SAMPLES": "2000", "DB": str(int(db)), "PY": sys.executable}
    chain = ["bash", data / "peers" / "otb_chain.sh", train, labels, scene, output]
    subprocess.run(chain, env=os.environ | settings, check=True, stdout=subprocess.DEVNULL)
    rows = (line.split("\t") for line in Path(f"{output}.times.tsv").read_text().splitlines()[1:])
    return [
        (stage, float(wall), float(user) + float(system), float(peak) / 1024)
        for stage, wall, user, system, peak in rows
        if stage != "glue"
    ]
