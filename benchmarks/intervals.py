"""How often the 95% intervals of `evaluate` hold the truth, in seeded trials on simulated maps.

    python -m benchmarks.intervals [--trials N] [--seed N]

Each case has a new landscape every 20 trials. A cell gives the share over all classes, and in
brackets the least and the most of any one class. "Usual" is 1.96 standard errors either way.
"""

import argparse
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from artex_scale.core.legend import Legend
from artex_scale.geo.grid import Grid
from artex_scale.maps.reference import Answers, as_sample
from artex_scale.maps.strata import draw
from artex_scale.scores.accuracy import Confusion
from artex_scale.scores.estimates import estimate_areas
from benchmarks.experiments.display import show

GRID = Grid((384, 384))
FIGURES = "area", "accuracy", "users_accuracy", "producers_accuracy"


class Case(NamedTuple):
    shares: tuple[float, ...]
    #: How far the map's boundaries stray, and the share of it that has any class at all.
    blur: float
    stray: float
    #: Points in each mapped class, in place of those of `sample`.
    each: int | None = None
    #: Whether the points are drawn on another map, with errors of its own.
    revised: bool = False
    empty: float = 0


TWO, FOUR = (0.96, 0.04), (0.7, 0.25, 0.04, 0.01)
CASES = {
    "2 classes, one of 4%": Case(TWO, 0.2, 0.01),
    "4 classes, down to 1%": Case(FOUR, 0.2, 0.02),
    "4 classes, many errors": Case(FOUR, 0.5, 0.15),
    "4 classes, very few errors": Case(FOUR, 0.03, 0.002),
    "2 classes, another map's strata": Case(TWO, 0.2, 0.01, revised=True),
    "4 classes, another map's strata": Case(FOUR, 0.2, 0.02, revised=True),
    "4 classes, a fifth left empty": Case(FOUR, 0.2, 0.02, empty=0.2),
    "2 classes, 50 points each": Case(TWO, 0.2, 0.01, 50),
    "4 classes, 50 points each": Case(FOUR, 0.2, 0.02, 50),
    "4 classes, 100 each of another map": Case(FOUR, 0.2, 0.02, 100, revised=True),
}


def landscape(case: Case, random: np.random.Generator) -> list[NDArray[np.int16]]:
    """The truth, and two maps of it."""
    count = len(case.shares)

    def fields(grain: float) -> NDArray:
        smooth = ndimage.gaussian_filter(
            random.normal(size=(count, *GRID.shape)), (0, grain, grain)
        )
        return smooth / smooth.std()

    def classes(planes: NDArray, stray: float) -> NDArray[np.int16]:
        found = np.zeros(GRID.shape, np.int16)
        for index in range(1, count):
            found[planes[index] > np.quantile(planes[index], 1 - case.shares[index])] = index
        any_class = random.choice(count, GRID.shape, p=case.shares)
        return np.where(random.random(GRID.shape) < stray, any_class, found).astype(np.int16)

    ground = fields(8)
    # Small things are in the truth, so the map misses them far from any that it finds.
    return [
        classes(ground, case.stray),
        *(classes(ground + case.blur * fields(3), 0) for _ in "ab"),
    ]


def answers(case: Case, truth: NDArray, mapped: NDArray, strata: NDArray, seed: int) -> Answers:
    random, count = np.random.default_rng(seed), len(case.shares)
    if case.each:
        members = [np.flatnonzero(strata == index) for index in range(count)]
        at = np.concatenate([random.choice(each, case.each, replace=False) for each in members])
        stratum = strata.flat[at]
        weight = np.bincount(strata.ravel())[stratum] / case.each * (case.revised or np.nan)
    else:
        drawn = draw(lambda window: strata[window.slices].copy(), GRID, count, None, seed)
        at, stratum, weight = drawn.rows * GRID.shape[1] + drawn.columns, *drawn[2:]
    labelled = np.where(random.random(len(at)) < case.empty, -1, truth.flat[at])
    return Answers(stratum.astype(str), weight, labelled, mapped.flat[at])


def trials(case: Case, count: int, seed: int) -> Iterator[dict[str, NDArray]]:
    """For each figure and class, whether each of the three intervals held, and the least width."""
    random, size = np.random.default_rng(seed), len(case.shares)
    legend = Legend.of({index: str(index) for index in range(size)})
    for trial in range(count):
        if trial % 20 == 0:
            truth, mapped, other = landscape(case, random)
            true = Confusion.of(truth, mapped, size)
        given = answers(
            case, truth, mapped, other if case.revised else mapped, random.integers(2**32)
        )
        estimates = estimate_areas(as_sample(given, true.mapped, legend), true.mapped)
        truths = true.labelled, 1 - true.error, true.users_accuracy, true.producers_accuracy
        held = {}
        for name, right in zip(FIGURES, truths, strict=True):
            value, margin, low, high, error = np.atleast_1d(*getattr(estimates, name))
            gap, width = abs(value - right), np.minimum(margin, high - low)
            held[name] = np.array(
                [(low <= right) & (right <= high), gap <= margin, gap <= 1.96 * error, width]
            )
        yield held


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    results = {name: list(trials(c, arguments.trials, arguments.seed)) for name, c in CASES.items()}
    for kind, title in enumerate(["From low to high", "± margin", "Usual"]):
        rows = []
        for name, found in results.items():
            shares = (100 * np.mean([each[f][kind] for each in found], axis=0) for f in FIGURES)
            rows.append([name, *(f"{s.mean():.1f} ({s.min():.1f}, {s.max():.1f})" for s in shares)])
        show(f"{title}: % that hold the truth", ["Case", *FIGURES], rows)
    every = (each[f][3] for found in results.values() for each in found for f in FIGURES)
    print("Intervals of no width:", sum(np.sum(widths <= 0) for widths in every))


if __name__ == "__main__":
    main()
