"""What all features have in common, whichever preset they belong to."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.stage import Planes
from artex_scale.core.window import Window, round_up
from artex_scale.feature.background import Overview
from artex_scale.vision.diffusion import Gates

#: Features are worked out for windows that start on multiples of this, so that cells line up.
CELL_ALIGNMENT = 16


class Role(Enum):
    """What a plane measures."""

    LEVEL = auto()  # a local mean of a band's brightness
    FILLED = auto()  # a band's brightness, filled in within edges
    PEAK = auto()  # a band's highest brightness in a season
    RELATIVE = auto()  # a LEVEL or FILLED plane, less the bright background
    BACKGROUND = auto()  # a band's brightness far around
    ENERGY = auto()  # log texture energy, over all directions
    ORIENTED = auto()  # log texture energy in one direction
    ANISOTROPY = auto()  # how much that energy varies with direction
    CONTRAST = auto()  # a response of one of the papers' oriented filters
    LAYER = auto()  # a value that is no backscatter, such as height
    INCIDENCE = auto()  # the layer that holds the incidence angle, in degrees


class Plane(NamedTuple):
    """One feature. `width` is how wide an area it sums up, as a σ in pixels."""

    name: str
    role: Role
    width: float = 0.0
    band: int | None = None
    scale: int | None = None


class FeatureBlock(NamedTuple):
    """The finite `values` of the planes on a grid of cells, with the gates between the cells.

    `valid` says which cells hold data, and is None when all do. `fine` is the bands' brightness on
    a grid twice as fine, and `fine_missing` those cells' share of nodata.
    """

    values: Planes
    gates: Gates
    valid: NDArray[np.bool_] | None = None
    fine: Planes | None = None
    fine_missing: Planes | None = None
    overview: Overview | None = None


class Features(Protocol):
    """A pure function from a block of a scene to planes on a grid of cells."""

    @property
    def cell(self) -> int:
        """The side of a cell, in pixels."""

    @property
    def halo(self) -> int:
        """How far the planes look, in pixels."""

    @property
    def planes(self) -> tuple[Plane, ...]: ...

    @property
    def bytes_per_pixel(self) -> int:
        """Peak working memory for each pixel of a block, the block included."""

    def __call__(self, block: Planes, window: Window) -> FeatureBlock:
        """The features of a window that `cells_around` gave, in a block as a stage gets it."""


def cells_around(window: Window, margin: int, shape: tuple[int, ...]) -> Window:
    """The least window of whole cells that holds all of a block's pixels within `margin`."""
    top, left = ((edge - margin) // CELL_ALIGNMENT * CELL_ALIGNMENT for edge in window[:2])
    bottom, right = (round_up(edge + margin, CELL_ALIGNMENT) for edge in window[2:])
    return Window(top, left, bottom, right).intersection(Window.whole(shape))


def columns_of(planes: Sequence[Plane], *roles: Role) -> list[int]:
    """The indices of the planes that have one of these roles."""
    return [index for index, plane in enumerate(planes) if plane.role in roles]


#: How a classifier sees brightness. Of a series, the peak does not depend on the season's timing.
#: Only older models see both the absolute level and the background, as features of their own.
Levels = Literal["absolute", "partly relative", "relative", "peak", "both"]

#: How much of the bright background is taken from each level.
RELATIVE_SHARE: dict[Levels | None, float] = {"partly relative": 0.5, "relative": 1.0}


@dataclass(frozen=True)
class FeatureSet:
    """A kind of brightness and some scales of texture."""

    levels: Levels | None
    scales: tuple[int, ...]
    invariant: bool = True

    @property
    def name(self) -> str:
        levels = "absolute and relative" if self.levels == "both" else self.levels
        texture = "texture" if self.invariant else "oriented texture"
        parts = [f"{levels} brightness"] * bool(levels)
        parts += [f"{texture} at {','.join(map(str, self.scales))} px"] * bool(self.scales)
        return " with ".join(parts)

    def view(self, planes: Sequence[Plane], *more: Role) -> tuple[list[Plane], NDArray[np.float32]]:
        """What it sees of `planes`, with any of `more` roles, and the matrix that gives that."""
        roles = {Role.ENERGY, Role.ANISOTROPY} if self.invariant else {Role.ORIENTED}
        roles |= {Role.CONTRAST, Role.INCIDENCE, *more}
        if self.levels:
            roles |= {Role.PEAK} if self.levels == "peak" else {Role.LEVEL, Role.FILLED}
            roles |= {Role.BACKGROUND} if self.levels == "both" else set()
        axes = np.eye(len(planes), dtype=np.float32)
        if share := RELATIVE_SHARE.get(self.levels):
            own = columns_of(planes, Role.LEVEL, Role.FILLED)
            axes[own] += share * (axes[columns_of(planes, Role.RELATIVE)] - axes[own])
        seen = [i for i in columns_of(planes, *roles) if planes[i].scale in (None, *self.scales)]
        return [planes[i] for i in seen], axes[seen]
