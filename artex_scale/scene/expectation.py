"""What a model needs of a scene."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from artex_scale.geo.georef import pixel_sides
from artex_scale.scene import Backscatter, OwnMask, Scene
from artex_scale.scene.season import Season
from artex_scale.scene.units import Units

#: What follows the name of a band, for that of its usual state.
USUAL = "_usual"
CROSS_POLARISED = ("VH", "HV")


def _rounded(value: float) -> float:
    return float(f"{value:.6g}")  # the last digits vary with the libraries


def _ranges(levels: Iterable[Sequence[float]] | None) -> tuple[tuple[float, float], ...] | None:
    return None if levels is None else tuple((float(low), float(high)) for low, high in levels)


@dataclass(frozen=True)
class LayerLevel:
    """How large a layer's values get, and the unit that its file states."""

    name: str
    size: float
    unit: str = ""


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
    #: The height and width of a pixel, in metres.
    pixel_sides: tuple[float, float] | None = None
    #: Each band's median in decibels, in the first training scene.
    medians: tuple[float, ...] = ()
    layer_levels: tuple[LayerLevel, ...] = ()
    #: What a Sentinel-1 product is calibrated to. Models that do not say were given sigma0.
    backscatter: Backscatter | None = "sigma0"
    #: The `--dem` of the training scenes, which later ones get too.
    dem: str | None = None
    #: The masks that the training scenes brought, which later ones must bring too.
    masks: tuple[OwnMask, ...] = ()

    #: The steps of a series, which are then its `bands`.
    season: Season | None = None
    #: Whether only these `bands` will do.
    is_settled = True

    @classmethod
    def of(cls, scene: Scene, levels: Iterable[Sequence[float]] | None = None) -> "Expectation":
        size, sides = scene.grid.pixel_size, pixel_sides(scene.georef, scene.shape)
        medians = [_rounded(c.level) for c in scene.channels if c.units and c.level is not None]
        layers = (c for c in scene.channels if not c.units)
        return cls(
            scene.bands,
            scene.layers,
            scene.units,
            size and _rounded(size),
            _ranges(levels),
            pixel_sides=(_rounded(sides[0]), _rounded(sides[1])) if sides else None,
            medians=tuple(medians) if len(medians) == len(scene.bands) else (),
            layer_levels=tuple(
                LayerLevel(c.name, _rounded(c.level), c.unit) for c in layers if c.level
            ),
            backscatter=scene.correction.backscatter,
            dem=scene.correction.dem,
            season=scene.season,
            masks=scene.own_masks,
        )

    @property
    def has_baseline(self) -> bool:
        """Whether the bands are a scene's own, and then the usual state of each."""
        half = len(self.bands) // 2
        return self.bands[half:] == tuple(band + USUAL for band in self.bands[:half])

    def of_one_date(self) -> "Expectation":
        """What the model needs of each scene that goes into a series, or beside a baseline."""
        bands = self.season.bands if self.season else self.bands[: len(self.bands) // 2]
        ranges = [(self.level_range or ())[band :: len(bands)] for band in range(len(bands))]
        levels = [(min(low for low, _ in r), max(high for _, high in r)) for r in ranges if r]
        return replace(
            self,
            bands=bands,
            units=self.season.units if self.season else self.units,
            level_range=tuple(levels) or None,
            speckle=None,
            medians=self.medians[: len(bands)],
            season=None,
        )

    def for_bands(self, held: Iterable[str | None]) -> Self:
        """What the model needs of a scene that has these bands, which is usually all the same."""
        return self

    def medians_of(self, count: int) -> tuple[float, ...]:
        """The `medians`, if they are those of so many bands."""
        return self.medians if len(self.medians) == count else ()

    def __post_init__(self) -> None:
        if not self.bands or len(self.level_range or self.bands) != len(self.bands):
            raise ValueError("the bands and their levels do not agree")


@dataclass(frozen=True)
class CBand(Expectation):
    """Any calibrated C-band scene, with the polarisations that it has, and `layers` from a DEM."""

    bands: tuple[str, ...] = ("VV", "VH")
    layers: tuple[str, ...] = ("hand", "slope")
    units: Units = "power"
    backscatter: Backscatter | None = None
    is_settled: bool = False

    def for_bands(self, held: Iterable[str | None]) -> Self:
        choices, names = map(str.split, ("VV VH", "HH HV", "VH", "HV", "VV", "HH")), set(held)
        bands = next((tuple(each) for each in choices if names.issuperset(each)), CBand.bands)
        usual = tuple(band + USUAL for band in bands) * self.has_baseline
        return self if self.is_settled else replace(self, bands=bands + usual, is_settled=True)
