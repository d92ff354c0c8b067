"""What a model keeps of its training scenes, so that it can learn more without them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from artex_scale.feature.background import Overview
from artex_scale.feature.base import FeatureBlock, Features
from artex_scale.feature.radiometry import Radiometry
from artex_scale.vision.diffusion import Gates

#: The side of the squares that a large labelled area is cut into, to stand in for polygons.
BLOCK = 128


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
    files: NDArray[np.int32]  # which of `TrainingSet.label_files` gave the label, or -1
    numbers: NDArray[np.int32]  # of the polygon among its scene's labels, or -1
    ids: NDArray[np.int64]  # of the polygon in its file, or -1
    patches: NDArray[np.int32]  # which of `TrainingSet.patches` holds the pixel, or -1

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, which: NDArray | slice) -> "Samples":
        return Samples(*(getattr(self, field.name)[which] for field in fields(self)))

    def seen_by(self, features: Features, sampled: Features) -> "Samples":
        """With only the planes of `features`, out of those that were `sampled`."""
        columns = [sampled.planes.index(plane) for plane in features.planes]
        return replace(self, features=self.features[:, columns])

    @classmethod
    def joined(cls, parts: Sequence["Samples"], *, per_class: int) -> "Samples":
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
    """The features round some labels, from which a map of them can be made.

    `top` and `left` are pixels of the scene. Patches from model files of format 1 have no `fine`.
    """

    features: NDArray[np.float16]  # (F, rows, columns), NaN at nodata
    gates: NDArray[np.float16]  # (2, rows, columns)
    top: int
    left: int
    fine: NDArray[np.float16] | None = None  # (B, about twice the rows and columns), likewise
    overview: Overview | None = None

    @classmethod
    def of(cls, block: FeatureBlock, top: int, left: int) -> "Patch":
        features = block.values.clip(-6e4, 6e4).astype(np.float16)
        fine = None if block.fine is None else block.fine.astype(np.float16)
        if block.valid is not None:
            features[:, ~block.valid] = np.nan
        if fine is not None and block.fine_missing is not None:
            fine[:, block.fine_missing >= 1] = np.nan
        overview = block.overview
        overview = overview and replace(overview)  # without its cached quantiles
        return cls(features, np.array(block.gates, np.float16), top, left, fine, overview)

    def unpacked(self) -> FeatureBlock:
        """The block that this was made from, nearly."""
        valid = ~np.isnan(self.features[0])
        block = FeatureBlock(
            np.nan_to_num(self.features.astype(np.float32), copy=False),
            Gates(*self.gates.astype(np.float32)),
            None if valid.all() else valid,
            overview=self.overview,
        )
        if self.fine is None:
            return block
        fine, missing = self.fine.astype(np.float32), np.isnan(self.fine[0])
        return block._replace(
            fine=np.nan_to_num(fine, copy=False),
            fine_missing=missing.astype(np.float32) if missing.any() else None,
        )

    def fits(self, n_features: int, n_bands: int, cell: int) -> bool:
        cells = self.gates.shape[1:]
        if len(cells) != 2 or (len(self.gates), self.features.shape) != (2, (n_features, *cells)):
            return False
        fine = (n_bands, *(2 * side for side in cells)) if self.fine is None else self.fine.shape
        return (fine[:1], tuple(-(-side // 2) for side in fine[1:])) == ((n_bands,), cells) and (
            not self.overview or self.overview.covers(n_bands, (cell * cells[0], cell * cells[1]))
        )


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Samples of the labelled pixels, the patches round them, and what was counted on the way."""

    samples: Samples
    patches: tuple[Patch, ...]
    scenes: tuple[str, ...]
    #: For each scene, some amplitudes by which it is known again under another name; NaN if none.
    signatures: NDArray[np.float32]
    label_files: tuple[str, ...]
    #: All the labelled pixels of each class, and its typical amplitude in each band.
    pixels: NDArray[np.int64]
    levels: NDArray[np.float64]
    #: Whether the labels cover their scenes, so that their areas say how common the classes are.
    exhaustive: bool
    #: Each scene's longitude, latitude and day, or NaN for what is not known.
    whereabouts: NDArray[np.float64] | None = None

    @cached_property
    def level_range(self) -> tuple[tuple[float, float], ...]:
        """In each band, the typical amplitude of the darkest class and of the brightest."""
        return tuple((float(band.min()), float(band.max())) for band in self.levels.T)

    @property
    def class_shares(self) -> NDArray[np.float64]:
        """How much of a map each class is taken to cover: its area if that is known, else alike."""
        areas = self.pixels if self.exhaustive else np.ones(len(self.pixels))
        return areas / areas.sum()

    @cached_property
    def has_mixed_scenes(self) -> bool:
        """Whether any scene has labels of two classes."""
        return bool(in_mixed_scene(self.samples.classes, self.samples.scenes).any())

    @cached_property
    def regions(self) -> NDArray[np.intp]:
        """Each sample's polygon or small labelled area, or its block of a large one, from 0."""
        samples, is_large = self.samples, self.samples.regions == 0
        blocks = samples.scenes, samples.classes, samples.rows // BLOCK, samples.columns // BLOCK
        keys = np.vstack([samples.regions, (np.array(blocks) * is_large).astype(np.uint64)])
        return np.unique(keys, axis=1, return_inverse=True)[1]

    @cached_property
    def n_regions(self) -> int:
        return int(self.regions.max()) + 1

    def fits(self, sampled: Features, radiometry: Radiometry, n_classes: int) -> bool:
        """Whether the arrays fit one another and a model's features, as a file's might not."""
        samples, n_features, cell = self.samples, len(sampled.planes), sampled.cell
        n_bands, n_used = len(radiometry.bands), len(radiometry.used)
        columns = (getattr(samples, field.name) for field in fields(samples)[2:])
        return (
            all(column.shape == (samples.classes.size,) for column in columns)
            and samples.features.shape == (len(samples), n_features)
            and samples.fine.shape in ((len(samples), 0), (len(samples), 2 * n_used))
            and self.pixels.shape + self.levels.shape == (n_classes, n_classes, n_bands)
            and self.signatures.shape[:-1] == (len(self.scenes),)
            and (self.whereabouts is None or self.whereabouts.shape == (len(self.scenes), 3))
            and _within(samples.classes, 0, n_classes)
            and _within(samples.scenes, 0, len(self.scenes))
            and _within(samples.files, -1, len(self.label_files))
            and _within(samples.patches, -1, len(self.patches))
            and all(patch.fits(n_features, n_used, cell) for patch in self.patches)
        )


def _within(values: NDArray, low: int, end: int) -> bool:
    return values.size > 0 and low <= values.min() and values.max() < end
