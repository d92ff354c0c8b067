"""ARTEX on radar scenes, leaving one out: Table 3, and Figures 7, 8 and 9.

The paper's nine scenes are not public. Nine simulated ones of the same size and classes stand in,
and so do the nine parts of a real single-band scene of San Francisco.
"""

import json
from dataclasses import dataclass

import numpy as np

from artex_scale import GaussianARTMAP
from artex_scale.artmap.prediction import XI, Ensemble
from artex_scale.core.window import Window
from artex_scale.simulate import LEGEND, simulate
from artex_scale.vision.paper import FrontEnd
from benchmarks.experiments.display import gallery, panels, show
from benchmarks.tasks import Task

TRAINING_SAMPLES = 8 * 180 * 180
VOTERS, GAMMA, BORDER = 5, 4, 10
SHARES = (1e-4, 1e-3, 1e-2, 1e-1, 1)
PUBLISHED = {
    "Stage 1 feature": 57.8,
    "Stage 9 feature": 71.4,
    "OV, no voting": 80.8,
    "OV, voting": 81.7,
    "OI, no voting": 81.9,
    "OI, voting": 82.9,
    "FP, no voting": 85.0,
    "FP, voting": 85.9,
}


class Scene:
    """An image's stages, and class indices that are -1 where unlabelled or near the border."""

    def __init__(self, image, codes, alpha):
        self.features = FrontEnd(alpha, invariant=True)
        self.stages = self.features.stages(image)
        invariant, self.gates = self.features(image[None])
        variant, _ = FrontEnd(alpha, invariant=False)(image[None])
        self.planes = {
            "Stage 1 feature": self.stages.contrast[None],
            "Stage 9 feature": invariant[-1:],
            "OV": variant,
            "OI": invariant,
        }
        inner = codes[BORDER:-BORDER, BORDER:-BORDER].astype(int) - 1
        self.truth = np.pad(inner, BORDER, constant_values=-1)
        self.labelled = self.truth >= 0

    def filled_in(self, votes):
        diffused = self.features.diffusion(votes, self.gates).clip(1e-30)
        return diffused / diffused.sum(axis=0)


def simulated(data):
    simulations = [simulate((200, 200), seed=seed, looks=1) for seed in range(9)]
    alpha = np.median([simulation.amplitude for simulation in simulations])
    return [Scene(s.amplitude[0], s.truth, alpha) for s in simulations], LEGEND.names


def city(data):
    folder = data / "tasks" / "city-1band"
    task = Task.load(data, folder.name)
    image, truth = task.amplitudes(task.train[0][0])[0], task.truth
    height, width = np.array(image.shape) // 3
    corners = [(row * height, column * width) for row, column in np.ndindex(3, 3)]
    parts = [Window(top, left, top + height, left + width).slices for top, left in corners]
    scenes = [Scene(image[part].copy(), truth[part], 255) for part in parts]
    return scenes, tuple(json.loads((folder / "task.json").read_text())["classes"].values())


def training_set(scenes, held_out, kind, share=1):
    others = [scene for scene in scenes if scene is not held_out]
    samples = np.hstack([scene.planes[kind][:, scene.labelled] for scene in others]).T
    labels = np.hstack([scene.truth[scene.labelled] for scene in others])
    drawn = np.random.default_rng(0).permutation(len(labels))[: round(share * TRAINING_SAMPLES)]
    return samples[drawn], labels[drawn]


def gaussian_classifier(scenes, held_out, kind):
    """One category for each class."""
    classifier = GaussianARTMAP(voters=1, max_categories=1)
    classifier.fit(*training_set(scenes, held_out, kind))
    return classifier.predict(held_out.planes[kind].reshape(-1, 1)).reshape(held_out.truth.shape)


def votes(scenes, held_out, kind, n_classes, share=1):
    """Each voter's z on the scene that is left out, and their mean number of categories."""
    network = GaussianARTMAP(gamma=GAMMA, voters=VOTERS)
    network.partial_fit(*training_set(scenes, held_out, kind, share), classes=range(n_classes))
    planes = ((held_out.planes[kind].T - network.mean_) / network.scale_).T
    z = [Ensemble.of([voter], n_classes, xi=XI).probabilities(planes) for voter in network.voters_]
    return np.array(z), np.mean([len(voter) for voter in network.voters_])


@dataclass
class Fold:
    """For each row of Table 3, a stack of class maps: one, or one for each voter."""

    scene: Scene
    maps: dict
    categories: dict
    confidence: np.ndarray


def leave_out(scenes, scene, n_classes):
    maps = {row: gaussian_classifier(scenes, scene, row)[None] for row in list(PUBLISHED)[:2]}
    z, categories = {}, {}
    for kind in "OV", "OI":
        z[kind], categories[kind] = votes(scenes, scene, kind, n_classes)
        maps[f"{kind}, no voting"] = z[kind].argmax(axis=1)
        maps[f"{kind}, voting"] = z[kind].mean(axis=0).argmax(axis=0)[None]
    filled = scene.filled_in(z["OI"].mean(axis=0))
    maps["FP, no voting"] = np.array([scene.filled_in(one).argmax(axis=0) for one in z["OI"]])
    maps["FP, voting"] = filled.argmax(axis=0)[None]
    return Fold(scene, maps, categories, filled.max(axis=0))


def correctness(scenes, stacks):
    """For each labelled pixel of the scenes, the share of a stack's maps that have it right."""
    return np.hstack(
        [
            (stack == s.truth).mean(axis=0)[s.labelled]
            for s, stack in zip(scenes, stacks, strict=True)
        ]
    )


def table_3(title, folds, names):
    scenes = [fold.scene for fold in folds]
    truth = np.hstack([scene.truth[scene.labelled] for scene in scenes])
    rows = []
    for row, published in PUBLISHED.items():
        right = 100 * correctness(scenes, [fold.maps[row] for fold in folds])
        rows.append([row, published, right.mean(), *np.bincount(truth, right) / np.bincount(truth)])
    show(f"Table 3, {title}: % correct", ["Configuration", "Published", "Total", *names], rows)
    for kind, published in ("OV", 285.3), ("OI", 260.0):
        ours = np.mean([fold.categories[kind] for fold in folds])
        print(f"\n{kind} categories: {ours:.1f} (published {published})")


def figure_7(path, fold, n_classes):
    scene, classes = fold.scene, {"vmin": -1, "vmax": n_classes - 1}
    rows = "Stage 1 feature", "Stage 9 feature", "OV, voting", "OI, voting", "FP, voting"
    images = [
        ("Stage 1: contrast", scene.stages.contrast, {}),
        ("Stage 8: boundaries", scene.stages.boundaries, {"cmap": "gray_r"}),
        ("Stage 9: filled-in brightness", scene.planes["Stage 9 feature"][0], {}),
        ("Truth", scene.truth, classes),
        *((row, fold.maps[row][0], classes) for row in rows),
    ]
    inner = slice(BORDER, -BORDER)
    gallery(path, [(title, image[inner, inner], options) for title, image, options in images], 3)


def figure_8(path, scenes, names):
    figure, axes = panels(1, 2, side=4.5)
    for axis, kind in zip(axes, ["Stage 1 feature", "Stage 9 feature"], strict=True):
        for index, name in enumerate(names):
            values = np.hstack([scene.planes[kind][0, scene.truth == index] for scene in scenes])
            axis.hist(values, 80, density=True, histtype="step", label=name)
        axis.set(xlabel=kind, ylabel="density")
    axes[0].legend()
    figure.savefig(path)


def learning_curve(folds, n_classes):
    """Rows of the training share in %, categories, and the rates without and with voting."""
    scenes = [fold.scene for fold in folds]
    for share in SHARES:
        z, sizes = zip(*(votes(scenes, s, "OI", n_classes, share) for s in scenes), strict=True)
        alone = correctness(scenes, [each.argmax(axis=1) for each in z])
        voted = correctness(scenes, [each.mean(axis=0).argmax(axis=0)[None] for each in z])
        yield f"{100 * share:g}", np.mean(sizes), 100 * alone.mean(), 100 * voted.mean()


def figure_9(path, title, folds, n_classes):
    curve = list(learning_curve(folds, n_classes))
    show(f"Figure 9A, {title}", ["Training set, %", "Categories", "No voting", "Voting"], curve)
    right = correctness([f.scene for f in folds], [f.maps["FP, voting"] for f in folds])
    confidence = np.hstack([fold.confidence[fold.scene.labelled] for fold in folds])
    bins = np.minimum(confidence * 10, 9).astype(int)
    used = [b for b in range(10) if np.sum(bins == b) >= 100]
    points = [(100 * confidence[bins == b].mean(), 100 * right[bins == b].mean()) for b in used]
    show(f"Figure 9B, {title}", ["Filled-in probability, %", "Correct, %"], points)

    figure, (learning, calibration) = panels(1, 2, side=4.5)
    _, sizes, alone, voted = zip(*curve, strict=True)
    learning.semilogx(sizes, alone, "o--", sizes, voted, "o-")
    learning.set(xlabel="categories", ylabel="% correct")
    learning.legend(["no voting", "voting"])
    calibration.plot(*zip(*points, strict=True), "o-", [0, 100], [0, 100], "k--")
    calibration.set(xlabel="filled-in probability, %", ylabel="% correct")
    figure.savefig(path)


def radar(run):
    for source in simulated, city:
        title = source.__name__
        scenes, names = source(run.data)
        folds = [leave_out(scenes, scene, len(names)) for scene in scenes]
        table_3(title, folds, names)
        figure_7(run.pictures / f"artex-7-{title}.png", folds[4], len(names))
        figure_8(run.pictures / f"artex-8-{title}.png", scenes, names)
        figure_9(run.pictures / f"artex-9-{title}.png", title, folds, len(names))
