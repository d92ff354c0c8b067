"""Do three rounds of `artex suggest` beat random squares with twice the labelled area?

    python -m benchmarks.suggest DATA [--draws N]

Every arm starts from the same two random squares a class. The ground truth stands in for the
analyst. Suggestions are kept to where it has classes, and one that covers several is labelled only
where its commonest lies, though all its area counts. Random squares always lie within one class.
All arms are scored on the labelled pixels that are over 8 px from the squares of every arm.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray
from scipy import ndimage

import artex_scale as artex
from artex_scale.core.window import Window
from artex_scale.simulate import squares_inside
from benchmarks.tasks import Task

#: For each task, the side of a square and the number that a round adds.
TASKS = {"city-1band": (20, 5), "city-3band": (20, 5), "crops": (8, 15)}
ROUNDS = 3
FIRST_PER_CLASS = 2
_FIRST_SEED = 100  # lower ones served to design the method
ARMS = ("start", "suggested", "random", "random, 2× area", "even, 2× area")


@dataclass
class Analyst:
    """Labels squares of a scene from its ground truth."""

    scene: Path
    units: str
    truth: np.ndarray
    side: int
    per_round: int

    @classmethod
    def load(cls, data: Path, name: str) -> "Analyst":
        task = Task.load(data, name)
        return cls(task.train[0][0], task.units, task.truth, *TASKS[name])

    def labels(self, squares: list[Window]) -> np.ndarray:
        labels = np.zeros_like(self.truth)
        for square in squares:
            truth = self.truth[square.slices]
            labels[square.slices] = truth * (truth == np.bincount(truth.ravel()).argmax())
        return labels

    def train(self, squares: list[Window]):
        return artex.train(self.scene, raster(self.labels(squares)), units=self.units)

    def suggested(self, model, squares: list[Window]) -> list[Window]:
        within = raster(self.truth * (self.labels(squares) == 0))
        places = artex.suggest(
            model, self.scene, count=self.per_round, size=self.side, within=within, units=self.units
        )
        return [place.window for place in places]

    def random(self, count: int, squares: list[Window], random) -> list[Window]:
        """Anywhere inside one class, so that large classes get more."""
        free = self.truth * (self.labels(squares) == 0)
        inside = (free > 0) & (ndimage.minimum_filter(free, 2) == ndimage.maximum_filter(free, 2))
        return squares_inside(inside, count, self.side, random)

    def even(self, count: int, squares: list[Window], random) -> list[Window]:
        """As many in each class as it has room for, as in the tasks' own labels."""
        free = self.truth * (self.labels(squares) == 0)
        codes = random.permutation(np.unique(self.truth)[1:])
        share = 2 * count // len(codes) + 1
        each = [squares_inside(free == code, share, self.side, random) for code in codes]
        return [found[i] for i in range(share) for found in each if i < len(found)][:count]

    def errors(self, models: list, squares: list[Window]) -> list[float]:
        scored = (self.truth > 0) & ~ndimage.maximum_filter(self.labels(squares) > 0, 17)
        maps = (artex.classify(model, self.scene, units=self.units).values for model in models)
        return [100 * (classes != self.truth)[scored].mean() for classes in maps]


def raster(codes: np.ndarray) -> xarray.DataArray:
    return xarray.DataArray(codes, dims=("y", "x"), attrs={"nodata": 0})


def draw(analyst: Analyst, seed: int) -> list[float]:
    """The error of each of the `ARMS`."""
    random = np.random.default_rng(_FIRST_SEED + seed)
    first = analyst.even(FIRST_PER_CLASS * analyst.truth.max(), [], random)
    start = model = analyst.train(first)
    suggested = list(first)
    for _ in range(ROUNDS):
        suggested += analyst.suggested(model, suggested)
        model = analyst.train(suggested)

    extra = 2 * len(suggested) - len(first)
    doubled, even = (
        first + place(extra, first, random) for place in (analyst.random, analyst.even)
    )
    others = [analyst.train(squares) for squares in (doubled[: len(suggested)], doubled, even)]
    return analyst.errors([start, model, *others], suggested + doubled + even)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="the folder of public data")
    parser.add_argument("--draws", type=int, default=8)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    arguments = parser.parse_args()

    print("| Error, % | " + " | ".join(ARMS) + " |\n|---|" + "--:|" * len(ARMS))
    for name in arguments.tasks:
        analyst = Analyst.load(arguments.data, name)
        errors = np.array([draw(analyst, seed) for seed in range(arguments.draws)])
        margins = errors.std(axis=0) / np.sqrt(max(len(errors) - 1, 1))
        cells = (
            f"{mean:.1f} ± {m:.1f}" for mean, m in zip(errors.mean(axis=0), margins, strict=True)
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
