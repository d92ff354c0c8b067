"""The Brodatz experiments of ARTEX's section 7, beside the published figures."""

import csv
import tempfile
import warnings
from itertools import combinations
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from artex_scale import GaussianARTMAP, train
from artex_scale.core.stage import MapOutputs
from artex_scale.core.window import Window
from artex_scale.vision.paper import FrontEnd
from benchmarks.experiments.display import gallery, panels, show
from benchmarks.experiments.library import (
    FORTY_TWO,
    TEN,
    THIRTY,
    Library,
    chosen,
    decimate,
    whole_plate,
)

SMALL_SCALES = {"scales": (1, 2, 4)}
NO_BRIGHTNESS = {"brightness": False}

#: Features, resolution, samples a class, epochs, and the published rate and categories.
TABLE_1 = [
    ("all", {}, 8, 300, 1, 95.8, 26.6),
    ("all", {}, 8, 300, 5, 96.3, 34.0),
    ("no σ = 8", SMALL_SCALES, 8, 300, 5, 97.1, 41.0),
    ("no brightness", NO_BRIGHTNESS, 8, 300, 5, 95.6, 38.4),
    ("neither", SMALL_SCALES | NO_BRIGHTNESS, 8, 300, 5, 95.7, 47.2),
    ("all", {}, 16, 125, 1, 97.2, 17.4),
    ("all", {}, 32, 40, 1, 100.0, 10.6),
]
TABLE_2 = [
    ("all", {}, 8, 300, 5, 92.5, 208.0),
    ("all", {}, 8, 768, 2, 94.3, 357.6),
    ("all", {}, 16, 125, 1, 95.5, 68.0),
    ("all", {}, 32, 40, 1, 98.9, 38.4),
    ("all", {}, 64, 12, 1, 100.0, 33.0),
]
#: The Hybrid System's rates with ITRULE, MLP and K-NN, by resolution and samples a class.
HYBRID_1 = {
    (8, 300): (94.3, 94.5, 87.0),
    (16, 125): (95.0, 96.0, 93.0),
    (32, 40): (97.8, 100.0, 99.0),
}
HYBRID_2 = {
    (8, 300): (80.0, 89.6, 82.0),
    (16, 125): (84.0, 93.4, 88.0),
    (32, 40): (94.4, 98.2, 96.6),
    (64, 12): (97.5, 97.3, 95.0),
}
#: Figure 6's caption names these 22 plates, though it counts 21.
RATED = (3, 9, 10, 11, 15, 18, 26, 29, 34, 50, 52, 55, 57, 73, 78, 80, 82, 83, 86, 87, 93, 110)


def artex_table(title, folder, plates, configurations):
    rows = []
    for name, options, step, per_class, epochs, *published in configurations:
        rows.append(
            [name, f"{step}×{step}", per_class, epochs, "{:.1f} ({:.0f})".format(*published)]
        )
        for shrink in 1, 2:
            outcome = Library(folder, plates, shrink).artex(step, per_class, epochs, **options)
            rows[-1].append(f"{outcome.rate:.1f} ({outcome.categories:.0f})")
    header = ["Features", "Resolution", "Samples", "Epochs", "Published", "Ours", "Plates halved"]
    show(f"{title}: % correct (categories)", header, rows)


def rivals_table(title, library, hybrid):
    rows = []
    for (step, per_class), published in hybrid.items():
        rates = []
        for rival in KNeighborsClassifier(), MLPClassifier(60, max_iter=500, random_state=0):
            pipeline = make_pipeline(StandardScaler(), rival)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                splits = library.splits(step, per_class)
                rates.append(100 * np.mean([pipeline.fit(*s[:2]).score(*s[2:]) for s in splits]))
        rows.append([f"{step}×{step}", *published, *rates])
    header = ["Resolution", "Hybrid, ITRULE", "Hybrid, MLP", "Hybrid, K-NN", "k-NN", "MLP"]
    show(f"{title}: other classifiers, % correct", header, rows)


def tables(run):
    for title, plates, configurations, hybrid in (
        ("Table 1", TEN, TABLE_1, HYBRID_1),
        ("Table 2", THIRTY, TABLE_2, HYBRID_2),
    ):
        artex_table(title, run.plates, plates, configurations)
        rivals_table(title, Library(run.plates, plates), hybrid)


def presets(run):
    """Table 2's first row through `train`, from label rasters that mark only its samples."""
    library, rows = Library(run.plates, THIRTY), []
    for preset, settings in ("paper", {"resolution": 8, "epochs": 5}), ("default", {}):
        right = []
        for held_out in range(4):
            with tempfile.TemporaryDirectory() as folder:
                scenes, labels = write_training_images(library, held_out, Path(folder))
                model = train(scenes, labels, preset=preset, unlabelled=0, **settings)
            classify = model.stage(MapOutputs())
            for code, number in enumerate(THIRTY, 1):
                image = library.quadrants(number)[held_out]
                classes = classify(image[None].copy(), Window.whole(image.shape))["classes"]
                right.append(decimate(classes, 8) == code)
        rows.append([preset, 100 * np.mean(right), f"{100 - 100 * np.mean(right):.2f}"])
    title = "Table 2 at 8×8 with 300 samples, whole presets: voting and diffusion included"
    show(title, ["Preset", "% correct", "% wrong"], rows)


def write_training_images(library, held_out, folder):
    scenes, labels = [], []
    for code, number in enumerate(library.plates, 1):
        images = np.delete(library.quadrants(number), held_out, axis=0)
        marks = np.zeros(images.shape, np.uint8)
        lattice = decimate(marks, 8)
        lattice.flat[chosen(lattice.size, 300, number, held_out)] = code
        for part, (image, mark) in enumerate(zip(images, marks, strict=True)):
            scenes.append(folder / f"D{number}-{part}.tif")
            labels.append(folder / f"D{number}-{part}-labels.tif")
            Image.fromarray(np.uint8(image)).save(scenes[-1])
            Image.fromarray(mark).save(labels[-1])
    return scenes, labels


def sizes(run):
    """Figure 4."""
    rows = []
    for count in range(6, 43, 6):
        library = Library(run.plates, FORTY_TWO[:count])
        outcomes = library.artex(8, 300, 5), library.artex(8, 768, 2)
        rows.append([count, *(o.rate for o in outcomes), *(o.categories / count for o in outcomes)])
    header = ["Textures", "% with 300", "% with 768", "Categories a class, 300", "With 768"]
    show("Figure 4: by the number of textures and of samples a class", header, rows)
    figure, axes = panels(1, 2, side=4.5)
    counts, *curves = np.array(rows).T
    for axis, pair, label in zip(
        axes, (curves[:2], curves[2:]), ("% correct", "categories a class"), strict=True
    ):
        axis.plot(counts, np.transpose(pair), "o-", label=["300 samples", "768 samples"])
        axis.set(xlabel="textures", ylabel=label)
    axes[0].legend()
    figure.savefig(run.pictures / "artex-4.png")


def mosaic(run):
    """Figure 5: four textures round an inset, cut from corners that training does not see."""
    library = Library(run.plates, (29, 9, 84, 68, 17, 19))  # sand is learned but not shown
    truth = np.kron([[1, 2], [3, 4]], np.ones((128, 128), int))
    truth[88:168, 88:168] = 5
    corners = [whole_plate(run.plates, number)[:128, :128] for number in library.plates]
    corners = [np.tile(corner, (2, 2)) for corner in corners[:5]] + [np.pad(corners[5], 64)]
    image, rows, maps = np.choose(truth, corners), [], []
    for step, per_class, epochs in (8, 300, 5), (16, 125, 1), (32, 40, 1), (64, 12, 1):
        samples, labels, *_ = next(library.splits(step, per_class))
        network = GaussianARTMAP(epochs=epochs).fit(samples, labels)
        planes = decimate(FrontEnd(255, False, resolution=step)(image[None])[0], step)
        answers = network.predict(planes.reshape(17, -1).T).reshape(planes.shape[1:])
        answers = answers.repeat(step, axis=0).repeat(step, axis=1)
        published = {8: 95.7, 64: 79.5}.get(step, "")
        rows.append([f"{step}×{step}", published, 100 * np.mean(answers == truth)])
        maps.append((rows[-1][0], answers, {"vmin": 0, "vmax": 5}))
    show("Figure 5, the mosaic: % of pixels correct", ["Resolution", "Published", "Ours"], rows)
    images = [("Mosaic", image, {}), ("Truth", truth, {"vmin": 0, "vmax": 5}), *maps]
    gallery(run.pictures / "artex-5.png", images, 3)


def confusions(run):
    """Section 7.4 and Figure 6."""
    pairs, rows = list(combinations(range(len(RATED)), 2)), []
    for per_class, epochs, published in (300, 5, 87.9), (768, 2, 93.9):
        outcome = Library(run.plates, RATED).artex(8, per_class, epochs)
        mixed = np.array([outcome.confusion[i, j] + outcome.confusion[j, i] for i, j in pairs])
        shares = 100 * mixed / mixed.sum()
        names = [f"D{RATED[i]}/D{RATED[j]}" for i, j in pairs]
        worst = ", ".join(f"{names[k]} {shares[k]:.0f}" for k in np.argsort(-shares)[:4])
        correlation = "needs --similarity"
        if run.similarity:
            path = run.pictures / f"artex-6-{per_class}.png"
            correlation = f"{figure_6(path, run.similarity, pairs, shares):.2f} (published -0.3)"
        rows.append([per_class, published, outcome.rate, worst, correlation])
        with (run.pictures / f"confusions-{per_class}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("pair", "confusions"), *zip(names, mixed, strict=True)])
    header = ["Samples", "Published", "Ours", "Most confused, % of errors", "Correlation"]
    show("Section 7.4: % correct, and pairwise confusions", header, rows)


def figure_6(path, similarity, pairs, shares):
    """The correlation of confusions with perceived distance, for plates that have coordinates."""
    with similarity.open(newline="") as file:
        places = {name: np.array(place, float) for name, *place in csv.reader(file)}
    points = [
        (np.linalg.norm(places[first] - places[second]), share)
        for (i, j), share in zip(pairs, shares, strict=True)
        if (first := f"D{RATED[i]}") in places and (second := f"D{RATED[j]}") in places
    ]
    figure, (axis,) = panels(1, 1, side=4.5)
    axis.plot(*zip(*points, strict=True), ".")
    axis.set(xlabel="perceived distance", ylabel="% of all errors")
    figure.savefig(path)
    return np.corrcoef(np.transpose(points))[0, 1]
