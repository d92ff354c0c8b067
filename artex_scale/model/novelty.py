"""How unlike every class a place is.

The discriminant metric keeps only what tells the known classes apart, and so cannot see what is
new. Novelty has a category of its own for each class, with a full covariance, over brightness and
the energy at each scale. It is the logarithm of the worst-case match: the least squared distance
to a category, for each dimension, after diffusion within the boundaries.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from artex_scale.artmap.metric import Metric
from artex_scale.core.jit import f32, fast_log, kernel
from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.feature.base import FeatureBlock
from artex_scale.vision.diffusion import Diffusion
from artex_scale.vision.edges import every_other
from artex_scale.vision.resampling import to_pixels


@dataclass(frozen=True, eq=False)
class Novelty:
    """`matches` give each class's samples unit covariance. Above `limit` a cell is unfamiliar."""

    summary: Metric
    matches: tuple[Metric, ...]
    limit: float

    #: Novelty is stored in steps of this, up to 254 of them.
    scale: ClassVar[float] = 1 / 32

    def mismatches(self, features: NDArray) -> Planes:
        """`(K, ...)`: ln(1 + squared distance for each dimension) from each class."""
        summary = self.summary(features)
        out = np.empty((len(self.matches), *features.shape[1:]), np.float32)
        for match, plane in zip(self.matches, out, strict=True):
            _log_distance(
                match(summary).reshape(len(match.directions), plane.size), plane.reshape(-1)
            )
        return out

    def __call__(
        self, block: FeatureBlock, diffusion: Diffusion, cell: int
    ) -> Callable[[Window], Planes]:
        """What gives the `(1, rows, columns)` novelty of a window of the block's pixels.

        Every map needs it, for its unfamiliar share, so it is worked out for every other cell.
        """
        mismatches = self.mismatches(block.values[:, ::2, ::2])
        least = diffusion.coarser()(mismatches, every_other(block.gates)).min(axis=0, keepdims=True)
        valid = None if block.valid is None else block.valid[::2, ::2]
        return partial(to_pixels, least, step=2 * cell, valid=valid)

    @staticmethod
    def halo(diffusion: Diffusion) -> int:
        """How far novelty looks, in the features' cells."""
        return 2 * diffusion.coarser().sweeps + 4

    def fits(self, n_features: int) -> bool:
        """Whether the arrays have the right shapes and sound values, as a file's might not."""
        matched = all(match.takes(len(self.summary.directions)) for match in self.matches)
        return self.summary.takes(n_features) and len(self.matches) > 0 and matched


@kernel
def _log_distance(whitened: NDArray, out: NDArray) -> None:
    out[:] = 0
    for m in range(len(whitened)):
        values = whitened[m]
        for i in range(out.size):
            out[i] += values[i] * values[i]
    for i in range(out.size):
        out[i] = fast_log(f32(1) + min(out[i], f32(1e30)) / f32(len(whitened)))
