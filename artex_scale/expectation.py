"""What a model needs of a scene."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from artex_scale.scene import Scene
from artex_scale.units import Units


def _ranges(levels: Iterable[Sequence[float]] | None) -> tuple[tuple[float, float], ...] | None:
    return None if levels is None else tuple((float(low), float(high)) for low, high in levels)


@dataclass(frozen=True)
class Expectation:
    """The scenes that a model was trained on, in brief.

    `pixel_size` is in metres. `level_range` holds, for each band, the typical amplitude of the
    darkest training class and of the brightest. `speckle` is the typical step in log amplitude.
    """

    bands: tuple[str, ...]
    layers: tuple[str, ...]
    units: Units
    pixel_size: float | None = None
    level_range: tuple[tuple[float, float], ...] | None = None
    speckle: float | None = None

    @classmethod
    def of(cls, scene: Scene, levels: Iterable[Sequence[float]] | None = None) -> "Expectation":
        size = scene.georef.pixel_size(scene.shape)
        size = size and float(f"{size:.6g}")  # the last digits vary with the projection library
        return cls(scene.bands, scene.layers, scene.units, size, _ranges(levels))

    def __post_init__(self) -> None:
        if not self.bands or len(self.level_range or self.bands) != len(self.bands):
            raise ValueError("the bands and their levels do not agree")
