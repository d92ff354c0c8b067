"""What a model keeps of its training scenes, so that it can learn more without them."""

from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray

from artex_scale.model.retina import Retina


@dataclass(frozen=True, eq=False)
class Samples:
    """Labelled pixels, in order of `draws`. Any leading part of a class is a fair sample of it."""

    features: NDArray[np.float32]  # (n, F)
    fine: NDArray[np.float32]  # (n, 2 B): each band's fine brightness, then that of its surround
    classes: NDArray[np.int32]  # indices into the legend
    draws: NDArray[np.uint64]  # a hash of seed, scene and pixel
    scenes: NDArray[np.int32]
    rows: NDArray[np.int32]
    columns: NDArray[np.int32]
    #: The same for the pixels of one polygon, or of one small area of a label raster; else 0.
    regions: NDArray[np.uint64]
    numbers: NDArray[np.int32]  # of the polygon in its file, or -1
    patches: NDArray[np.int32]  # which of `Evidence.patches` holds the pixel, or -1

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, which: NDArray | slice) -> "Samples":
        return Samples(*(getattr(self, field.name)[which] for field in fields(self)))

    @classmethod
    def joined(cls, parts: list["Samples"], *, per_class: int) -> "Samples":
        """The `per_class` lowest draws of each class. The parts' order makes no difference."""
        every = cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))
        order = np.argsort(every.draws, kind="stable")
        return every[order[rank_in_class(every.classes[order]) < per_class]]


def in_mixed_scene(classes: NDArray, scenes: NDArray) -> NDArray[np.bool_]:
    """For each sample, whether its scene has samples of another class."""
    any_one = np.zeros(scenes.max() + 1, classes.dtype)
    any_one[scenes] = classes
    return np.isin(scenes, scenes[classes != any_one[scenes]])


def rank_in_class(classes: NDArray) -> NDArray[np.intp]:
    """How many of its own class stand before each sample."""
    order = np.argsort(classes, kind="stable")
    ranks = np.empty(len(classes), np.intp)
    ranks[order] = np.arange(len(classes)) - np.searchsorted(classes[order], classes[order])
    return ranks


@dataclass(frozen=True, eq=False)
class Patch:
    """The cells round some labels, on which diffusion can be tried. `top` and `left` are pixels."""

    features: NDArray[np.float16]  # (F, rows, columns), NaN at nodata
    gates: NDArray[np.float16]  # (2, rows, columns)
    top: int
    left: int


@dataclass(frozen=True, eq=False)
class Evidence:
    """`pixels` counts all that were labelled in each class; `levels` is each class's typical
    amplitude in each band. Labels that are `exhaustive` cover their scenes, so that their areas
    say how common the classes are.
    """

    samples: Samples
    patches: tuple[Patch, ...]
    scenes: tuple[str, ...]
    pixels: NDArray[np.int64]
    levels: NDArray[np.float64]
    exhaustive: bool

    def is_whole(self, retina: Retina, n_classes: int) -> bool:
        """Whether the arrays fit one another and a model's features, as a file's might not."""
        samples, n_bands = self.samples, len(retina.adaptation.bands)
        n_features = len(replace(retina, everything=True).features)
        columns = (getattr(samples, field.name) for field in fields(samples)[2:])
        return (
            all(column.shape == (samples.classes.size,) for column in columns)
            and samples.features.shape == (len(samples), n_features)
            and samples.fine.shape in ((len(samples), 0), (len(samples), 2 * n_bands))
            and self.pixels.shape + self.levels.shape == (n_classes, n_classes, n_bands)
            and _within(samples.classes, 0, n_classes)
            and _within(samples.scenes, 0, len(self.scenes))
            and _within(samples.patches, -1, len(self.patches))
            and all(
                p.features.shape == (n_features, *p.gates.shape[1:]) and p.gates.shape[:-2] == (2,)
                for p in self.patches
            )
        )


def _within(values: NDArray, low: int, end: int) -> bool:
    return values.size > 0 and low <= values.min() and values.max() < end
