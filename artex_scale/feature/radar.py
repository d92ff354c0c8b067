"""The default preset's features: the brightness of each band, and the texture of their mean.

They are smooth, so they are worked out for cells of 4 × 4 pixels.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import ClassVar

import numpy as np

from artex_scale.core.settings import SCALES
from artex_scale.core.stage import Planes
from artex_scale.core.window import Window, round_up
from artex_scale.feature.background import NODE, QUANTILES, Overview
from artex_scale.feature.base import FeatureBlock, Plane, Role, cells_around
from artex_scale.feature.radiometry import Radiometry
from artex_scale.vision.diffusion import Diffusion, Gates
from artex_scale.vision.edges import coarse_gates, gates_of, resistances, shut_out, squared_steps
from artex_scale.vision.energy import invariants, oriented_energy, take_logarithm
from artex_scale.vision.filters import (
    add_scaled,
    blur,
    coarse_shape,
    correlate,
    gaussian,
    radius,
    restore_weight,
    weighed,
)
from artex_scale.vision.resampling import enlarge, halve

_FINE = 1.0  # the σ that stands between single pixels and everything else
_BROAD = 4.0
_MEAN_BACKGROUND, _TRUNCATE = 40.0, 2.0  # σ, and how many of them it reaches
_LEAST_POOLING = 3.0
_STRIP = 1 << 17  # pixels
_PATCH = 256  # the side of the squares in which nodata is patched, if they have any
_FILLING_IN = Diffusion(decay=1 / 36, openness=1, sweeps=18)  # on cells of 2 pixels
_LEVELS = {"fine": (Role.LEVEL, 1.5), "broad": (Role.LEVEL, _BROAD), "filled": (Role.FILLED, 1.5)}
_INVARIANTS = {"energy": Role.ENERGY, "grain": Role.ANISOTROPY, "weave": Role.ANISOTROPY}
_ORIENTED = {f"k{k}": Role.ORIENTED for k in range(4)}


@dataclass(frozen=True)
class RadarFeatures:
    """Brightness at three widths, the background, and texture at each of the `scales`.

    With `overview`, a block carries its overview even if no plane needs it.
    """

    radiometry: Radiometry
    scales: tuple[int, ...] = SCALES
    oriented: bool = True
    brightness: bool = True
    relative: bool = False
    overview: bool = False

    cell: ClassVar[int] = 4

    @property
    def halo(self) -> int:
        return self.radiometry.radius + NODE if self._is_wide else self._filter_halo

    @property
    def background(self) -> str | None:
        return self.radiometry.background if self.relative else None

    @property
    def _is_wide(self) -> bool:
        return self.overview or self.background == "quantiles"

    @property
    def _filter_halo(self) -> int:
        is_mean = self.background == "mean"
        spread = radius(_MEAN_BACKGROUND, _TRUNCATE) if is_mean else 2 * _FILLING_IN.sweeps
        brightness = radius(_FINE) + spread + 8
        if not self.scales:
            return brightness
        largest = max(self.scales)
        patching, filtering, pooling = radius(largest), radius(largest), radius(_pooling(largest))
        return max(brightness, patching + filtering + pooling + 24)

    @property
    def bytes_per_pixel(self) -> int:
        stored = len(self.radiometry.bands) + len(self.radiometry.layers)
        filtered = 3 + 2 * len(self.radiometry.used) + 2 * len(self.planes) // 5
        return 4 * stored + (3 * filtered // 4 if self._is_wide else filtered)

    @cached_property
    def planes(self) -> tuple[Plane, ...]:
        kinds = dict(_LEVELS) if self.brightness else {}
        if self.background == "mean":
            kinds["background"] = Role.BACKGROUND, _MEAN_BACKGROUND
        elif self.background:
            kinds |= {f"{name}_relative": (Role.RELATIVE, kinds[name][1]) for name in kinds}
            kinds |= {f"background_{name}": (Role.BACKGROUND, 0.0) for name in QUANTILES}
        planes = [
            Plane(f"{self.radiometry.bands[band]}_{kind}", role, width, band)
            for kind, (role, width) in kinds.items()
            for band in self.radiometry.used
        ]
        parts = _ORIENTED | _INVARIANTS if self.oriented else _INVARIANTS
        for scale in self.scales:
            width = math.hypot(_pooling(scale), scale * math.sqrt(0.5))
            planes += [
                Plane(f"sigma{scale}_{part}", role, width, scale=scale)
                for part, role in parts.items()
            ]
        return tuple(planes)

    def squared_steps(self, block: Planes) -> Planes:
        """The squared steps in fine brightness between cells of 2 pixels."""
        return squared_steps(self._levels(block)[1], list(self.radiometry.used.values()))

    def __call__(self, block: Planes, window: Window) -> FeatureBlock:
        filtered = cells_around(window, self._filter_halo, block.shape)
        halves, cells = (window.relative_to(filtered).coarsened(side).slices for side in (2, 4))
        near = block[:, *filtered.slices]
        mean, fine, missing_2 = self._levels(near)
        missing_4 = None if missing_2 is None else halve(missing_2)
        textures = []
        if mean is not None:
            if missing_2 is not None:
                self._patch(mean, near[0], missing_2)
            textures = [each[:, *cells] for each in self._textures(mean, missing_2, missing_4)]
        del mean

        steps = squared_steps(fine, list(self.radiometry.used.values()))
        edges = resistances(steps, self.radiometry.typical_step)
        gates, present, planes = coarse_gates(edges), weighed(fine, missing_2), []
        if missing_4 is not None:
            shut_out(gates, missing_4 >= 1)
        if self.brightness:
            level = halve(present, missing=missing_2)
            broad = blur(present, _BROAD / 2, missing=missing_2, step=2)
            if self.radiometry.is_legacy:
                filled = _finely_filled(fine, gates_of(edges), missing_2)
            else:
                filled = _FILLING_IN.coarser()(level, gates)
            planes = [each[:, *cells] for each in (level, broad, filled)]
        del steps, edges

        overview = Overview.of(self.radiometry, block, window) if self._is_wide else None
        if self.background == "mean":
            sigma = _MEAN_BACKGROUND / self.cell
            wide = blur(halve(present), sigma, missing=missing_4, truncate=_TRUNCATE)
            planes.append(wide[:, *cells])
        elif self.background and overview:
            wide = overview.at_cells(overview.quantiles, gates.east[cells].shape, self.cell)
            planes += [*(level - wide[-len(fine) :] for level in planes), wide]
        return FeatureBlock(
            np.concatenate(planes + textures),
            Gates(*(gate[cells].copy() for gate in gates)),
            None if missing_4 is None else missing_4[cells] < 1,
            fine[:, *halves].copy(),
            None if missing_2 is None else missing_2[halves].copy(),
            overview,
        )

    def _levels(self, block: Planes) -> tuple[Planes | None, Planes, Planes | None]:
        """The bands' mean level if texture needs it, each one's fine brightness, and the share of
        nodata in each of those cells. It goes by strips, which stay in the cache.
        """
        used, (height, width) = self.radiometry.used, block.shape[1:]
        mean = np.empty((height, width), np.float32) if self.scales else None
        fine, missing_2 = np.empty((len(used), *coarse_shape((height, width), 2)), np.float32), None
        rows, taps = round_up(_STRIP // width + 1, 16), gaussian(_FINE, step=2)
        for top in range(0, height, rows):
            above, cells = min(top, 2), slice(top // 2, (top + rows) // 2)
            strip, own = block[:, top - above : top + rows + 2], slice(above, above + rows)
            level, nodata = np.empty(strip.shape[1:], np.float32), np.isnan(strip[0])
            if mean is not None:
                mean[top : top + rows] = 0
            for out, (band, weight) in zip(fine[:, cells], used.items(), strict=True):
                self.radiometry.level(strip, band, level)
                correlate(level, taps, taps, step=2, top=above // 2, out=out)
                if mean is not None:
                    add_scaled(level[own], weight / sum(used.values()), mean[top : top + rows])
            if nodata.any():
                missing, lost = nodata.astype(np.float32), np.empty_like(fine[0, cells])
                correlate(missing, taps, taps, step=2, top=above // 2, out=lost)
                restore_weight(fine[:, cells], lost)
                missing_2 = np.zeros_like(fine[0]) if missing_2 is None else missing_2
                missing_2[cells] = halve(missing[own])
        return mean, fine, missing_2

    def _patch(self, mean: Planes, pixels: Planes, missing_2: Planes) -> None:
        """Carry the local level on into nodata, whose border would otherwise pass for texture."""
        sigma, whole = float(max(self.scales)), Window.whole(mean.shape)
        for square in whole.tiles(_PATCH):
            cells = Window.bounding(missing_2[square.coarsened(2).slices] > 0)
            if not cells.size:
                continue
            corner = np.tile(square[:2], 2)
            gap = Window(*(corner + 2 * np.array(cells)).tolist()).intersection(whole)
            near = gap.grown(round_up(radius(sigma) + 2, 2)).intersection(whole)
            if missing_2[near.coarsened(2).slices].min() < 1:
                nodata, inner = np.isnan(pixels[near.slices]), gap.relative_to(near)
                levels, missing = np.where(nodata, 0, mean[near.slices]), nodata.astype(np.float32)
                patch = enlarge(blur(levels, sigma, missing=missing, step=2)[None], inner)[0]
                np.copyto(mean[gap.slices], patch, where=nodata[inner.slices])

    def _textures(
        self, mean: Planes, missing_2: Planes | None, missing_4: Planes | None
    ) -> Iterator[Planes]:
        half = cache(partial(blur, mean, _FINE, step=2))
        for scale in self.scales:
            # Each scale is filtered on the coarsest grid that still holds its frequency.
            match scale:
                case 1:
                    energy, cell, missing = oriented_energy(mean, 1.0, step=2), 2, missing_2
                case 2:
                    energy, cell, missing = oriented_energy(mean, 2.0, step=4), 4, missing_4
                case 4:
                    energy, cell, missing = oriented_energy(half(), 2.0, step=2), 4, missing_4
                case _:
                    quarter = blur(half(), _FINE, step=2)
                    energy, cell, missing = oriented_energy(quarter, 2.0, step=1), 4, missing_4
            sigma = _pooling(scale) / cell
            if missing is not None:
                energy *= 1 - missing
            pooled = blur(energy, sigma, missing=missing, step=self.cell // cell)
            del energy
            oriented = take_logarithm(pooled)
            if self.oriented:
                yield oriented
            yield invariants(oriented)


def _finely_filled(fine: Planes, gates: Gates, missing: Planes | None) -> Planes:
    if missing is not None:
        shut_out(gates, missing >= 1)
    return halve(weighed(_FILLING_IN(fine, gates), missing), missing=missing)


def _pooling(scale: int) -> float:
    return max(float(scale), _LEAST_POOLING)
