"""What a model needs of a scene."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from artex_scale.scene import Scene
from artex_scale.units import UNITS, Units


def _ranges(levels: Iterable[Sequence[float]] | None) -> tuple[tuple[float, float], ...] | None:
    return None if levels is None else tuple((float(low), float(high)) for low, high in levels)


@dataclass(frozen=True)
class Expectation:
    """The scenes that a model was trained on, in brief.

    `pixel_size` is in metres. `level_range` holds, for each band, the typical amplitude of the
    darkest training class and of the brightest.
    """

    bands: tuple[str, ...]
    layers: tuple[str, ...]
    units: Units
    pixel_size: float | None = None
    level_range: tuple[tuple[float, float], ...] | None = None

    @classmethod
    def of(cls, scene: Scene, levels: Iterable[Sequence[float]] | None = None) -> "Expectation":
        size = scene.georef.pixel_size(scene.shape)
        size = size and float(f"{size:.6g}")  # the last digits vary with the projection library
        return cls(scene.bands, scene.layers, scene.units, size, _ranges(levels))

    def to_json(self) -> dict[str, Any]:
        levels = self.level_range and [list(pair) for pair in self.level_range]
        lists = {"bands": list(self.bands), "layers": list(self.layers), "level_range": levels}
        return asdict(self) | lists

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Expectation":
        """Raises KeyError, TypeError or ValueError for anything that `to_json` did not write."""
        size = data["pixel_size"]
        found = cls(
            tuple(map(str, data["bands"])),
            tuple(map(str, data["layers"])),
            UNITS[UNITS.index(data["units"])],
            None if size is None else float(size),
            _ranges(data["level_range"]),
        )
        if not found.bands or len(found.level_range or found.bands) != len(found.bands):
            raise ValueError("the bands and their levels do not agree")
        return found
