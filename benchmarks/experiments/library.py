"""Libraries of Brodatz textures, and how ARTEX's section 7 trains and tests on them."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from artex_scale import GaussianARTMAP
from artex_scale.core.window import Window
from artex_scale.vision.paper import FrontEnd

#: Figure 3B, row by row.
FORTY_TWO = (
    *(3, 4, 6, 9, 12, 15),
    *(17, 19, 21, 24, 29, 38),
    *(55, 57, 68, 77, 84, 92),
    *(93, 10, 11, 18, 26, 34),
    *(36, 49, 50, 52, 53, 65),
    *(66, 76, 78, 80, 82, 83),
    *(85, 87, 95, 103, 105, 110),
)
THIRTY = FORTY_TWO[:30]
#: Figure 3A. Its "jeans" is not a Brodatz plate; D78, a fine cloth, stands in.
TEN = (84, 17, 21, 77, 78, 9, 4, 57, 92, 19)
ORDERINGS = 5


@cache
def whole_plate(folder, number, shrink=1):
    return np.asarray(Image.open(folder / f"D{number}.png").convert("L").reduce(shrink), np.float32)


def quadrants(folder, number, shrink):
    """Four images of one texture, 128 pixels square like the paper's, from the plate's centre."""
    plate = whole_plate(folder, number, shrink)
    top, left = (np.array(plate.shape) - 256) // 2
    return [plate[part.slices] for part in Window(top, left, top + 256, left + 256).tiles(128)]


def decimate(planes, step):
    return planes[..., step // 2 :: step, step // 2 :: step]


@cache
def samples(folder, number, shrink, features):
    """The feature vectors of each quadrant, as (4, samples, features)."""
    planes = np.array([features(image[None])[0] for image in quadrants(folder, number, shrink)])
    planes = decimate(planes, features.resolution).copy()
    return planes.reshape(*planes.shape[:2], -1).transpose(0, 2, 1)


def chosen(total, count, *seed):
    return np.random.default_rng(seed).choice(total, count, replace=False)


@dataclass(frozen=True)
class Outcome:
    confusion: np.ndarray
    categories: float

    @property
    def rate(self):
        return 100 * np.trace(self.confusion) / self.confusion.sum()


@dataclass(frozen=True)
class Library:
    """The paper does not say how finely it scanned, so the plates can be `shrink` times smaller."""

    folder: Path
    plates: tuple[int, ...]
    shrink: int = 1

    def quadrants(self, number):
        return quadrants(self.folder, number, self.shrink)

    def splits(self, step, per_class, **options):
        """Each quadrant in turn is the test, and training samples come from the other three."""
        features = FrontEnd(255, invariant=False, resolution=step, **options)
        table = np.array([samples(self.folder, n, self.shrink, features) for n in self.plates])
        classes, dimensions = np.arange(len(table)), table.shape[-1]
        for held_out in range(4):
            pools = np.delete(table, held_out, axis=1).reshape(len(table), -1, dimensions)
            train = [
                pool[chosen(len(pool), per_class, number, held_out)]
                for number, pool in zip(self.plates, pools, strict=True)
            ]
            test = table[:, held_out].reshape(-1, dimensions)
            yield np.vstack(train), classes.repeat(per_class), test, classes.repeat(table.shape[2])

    def artex(self, step, per_class, epochs, **options):
        """Single networks, averaged over the orderings and the quadrants, as in section 7."""
        confusion, sizes = np.zeros((len(self.plates),) * 2, int), []
        for train, labels, test, truth in self.splits(step, per_class, **options):
            for seed in range(ORDERINGS):
                network = GaussianARTMAP(gamma=1, voters=1, epochs=epochs, random_state=seed)
                np.add.at(confusion, (truth, network.fit(train, labels).predict(test)), 1)
                sizes.append(len(network.voters_[0]))
        return Outcome(confusion, np.mean(sizes))
