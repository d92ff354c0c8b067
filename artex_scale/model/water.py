"""The built-in model of open water and floods, which goes by physics and needs no labels.

Each piece of evidence is in log-odds, and a class is as likely as the weakest that it rests on.
Nothing is fitted to a scene, so one that is all land or all sea is no special case.
"""

from dataclasses import asdict, dataclass, replace
from functools import cached_property, reduce
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.jit import f32, fast_exp, fast_log, kernel
from artex_scale.core.legend import Legend
from artex_scale.core.stage import MapOutputs, Output, Planes
from artex_scale.core.window import Window
from artex_scale.model.base import Model
from artex_scale.model.outputs import add_novelty, class_outputs, finish
from artex_scale.scene import Scene
from artex_scale.scene.expectation import CROSS_POLARISED, USUAL, CBand
from artex_scale.scores.tables import Json
from artex_scale.vision.filters import add_scaled, blur, weighed
from artex_scale.vision.resampling import Enlargement, enlarge, halve

#: What stands for the model's path, and the file that `scripts/teach_water.py` writes.
NAME, FILE = "water", Path(__file__).with_name("water.artex")

_NAMES = ("dry", "water", "flood", "dark ground")
_COLOURS = ((226, 221, 196), (35, 80, 150), (70, 190, 240), (160, 130, 95))

#: The σ of a level, in pixels. It is kept for each cell of 2 × 2, and the other two σ are in cells.
_FINE, _PATCH, _WIDE = 1.5, 2.0, 8.0
#: The pixels that those reach, one after another.
_HALO = 64

# These are all in decibels of σ⁰.
#: Removing thermal noise leaves pixels far darker than a radar can see.
_FLOOR = -35.0
#: Smooth soil, the darkest land, returns this much more like- than cross-polarised. Wind and
#: flooded grass give more, and calm water less, since both its returns lie near the noise.
_SOIL_RATIO = 10.0
#: The patchiness that speckle gives, and the most that counts.
_SPECKLE, _SHORE = 0.7, 2.5
#: A flood darkens the ground by more than this, and a gale brightens a lake by less.
_DROP = 3.0
#: Calm water is darker than this in like polarisation. Wind does not repeat as closely as sand.
_CALM, _STEADY = -20.5, 0.7

#: The metres above drainage and the degrees of slope beyond which ground is dry.
_HIGH, _STEEP = 15.0, 6.0
#: The metres above drainage under which what is always dark is water.
_BANK = 2.0


def legend_of(classes: int) -> Legend:
    return Legend(tuple(range(1, classes + 1)), _NAMES[:classes], _COLOURS[:classes])


@dataclass(frozen=True)
class Rule:
    """Water is darker than `limit`, plus the `weights` times `Look.surroundings`. All in dB."""

    #: The levels that are water and that are land wherever they lie, and land's usual in each band.
    wet: float
    dry: float
    land: tuple[float, ...]
    limit: float
    weights: tuple[float, float, float]
    #: The decibels for each unit of log-odds.
    softness: float


@dataclass(frozen=True)
class Surface:
    """The mean and covariance of the like- and cross-polarised levels of land or of water."""

    mean: tuple[float, float]
    covariance: tuple[tuple[float, float], tuple[float, float]]

    def mismatch(self, levels: Planes, bands: list[int]) -> Planes:
        """The mean squared distance of some of the bands, as `Novelty` has it."""
        precision = np.linalg.inv(np.array(self.covariance)[np.ix_(bands, bands)]) / len(bands)
        gaps = levels - np.array(self.mean, f32)[bands, None, None]
        terms = (f32(weight) * gaps[i] * gaps[j] for (i, j), weight in np.ndenumerate(precision))
        return reduce(np.add, terms)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class WaterModel(Model):
    """A rule for both polarisations, and one for each alone."""

    expects: CBand
    both: Rule
    like: Rule
    cross: Rule
    surfaces: tuple[Surface, ...]
    novelty_limit: float

    kind = "water"

    def _is_whole(self) -> bool:
        rules = zip((self.both, self.like, self.cross), (2, 1, 1), strict=True)
        is_soft = all(rule.softness > 0 and len(rule.land) == bands for rule, bands in rules)
        is_spread = all(np.linalg.eigvalsh(each.covariance).min() > 0 for each in self.surfaces)
        classes = 4 if self.expects.has_baseline else 2
        return is_soft and is_spread and bool(self.surfaces) and len(self.legend) == classes

    def with_baseline(self, has_one: bool) -> "WaterModel":
        bands = CBand.bands + tuple(band + USUAL for band in CBand.bands) * has_one
        expects = replace(self.expects, bands=bands)
        return replace(self, legend=legend_of(4 if has_one else 2), expects=expects)

    def suited_to(self, scene: Scene) -> "WaterModel":
        return replace(self, expects=CBand(scene.bands, scene.layers))

    def stage(self, outputs: MapOutputs) -> "WaterMapper":
        return WaterMapper(self, outputs)

    def describe(self) -> Json:
        return {
            "preset": NAME,
            "classes": dict(zip(self.legend.codes, self.legend.names, strict=True)),
            "takes": "calibrated C-band with VV and VH, HH and HV, or one of them",
            "both_polarisations": asdict(self.both),
            "like_polarised": asdict(self.like),
            "cross_polarised": asdict(self.cross),
            "novelty_limit": self.novelty_limit,
            "reach": self.stage(MapOutputs()).halo,
        }


@dataclass(frozen=True, eq=False)
class Look:
    """One date's `levels` in dB for each cell, the like-polarised first, as a `rule` sees them."""

    levels: Planes
    #: Each cell's share of nodata.
    missing: Planes | None
    rule: Rule

    @classmethod
    def of(cls, amplitude: Planes, gaps: Planes | None, rule: Rule) -> "Look":
        decibels = np.empty_like(amplitude)
        _to_decibels(amplitude.reshape(-1), decibels.reshape(-1))
        levels = blur(decibels, _FINE, missing=gaps, step=2)
        return cls(levels, None if gaps is None else halve(gaps), rule)

    @cached_property
    def _ratio(self) -> Planes | f32:
        """How far that of the two polarisations passes soil's."""
        return self.levels[0] - self.levels[1] - _SOIL_RATIO if len(self.levels) > 1 else f32(0)

    @cached_property
    def _without_wind(self) -> Planes:
        return self.levels[-1] - 0.5 * self._ratio.clip(0, 6)

    @cached_property
    def level(self) -> Planes:
        """The last band's, which counts as darker the less the two are like soil.

        Radar shadow has the ratio of calm water, so only that of wind makes water sure.
        """
        return self._without_wind + 0.4 * self._ratio.clip(-8, 0)

    def _mean(self, planes: list[Planes], sigma: float) -> Planes:
        return blur(weighed(np.stack(planes), self.missing), sigma, missing=self.missing)

    def wide_mean(self, planes: list[Planes]) -> Planes:
        """Their means over the surroundings, in which nodata counts as 0."""
        coarse = halve(weighed(np.stack(planes), self.missing))
        return enlarge(blur(coarse, _WIDE / 2, truncate=2.5), Window.whole(self.levels.shape))

    @property
    def surroundings(self) -> tuple[Planes, Planes, Planes]:
        """Three reasons why what is only dim may be water, and no bare field.

        It is patchy, as where banks and plants share its pixels. Sure water lies near. The land
        round it is bright, as wet ground is.
        """
        rule, land = self.rule, np.array(self.rule.land, f32)[:, None, None]
        shade = np.minimum((self.levels - land).mean(axis=0), 0)  # or a town would be patchy
        mean, square = self._mean([shade, shade * shade], _PATCH)
        patchiness = np.sqrt((square - mean * mean).clip(_SPECKLE**2, _SHORE**2)) - _SPECKLE
        is_wet = ((rule.wet - self._without_wind) / 3 + 0.5).clip(0, 1)
        is_dry = ((self.levels[-1] - rule.dry) / 2 + 0.5).clip(0, 1)
        brightness = is_dry * (self.levels[0] - land[0]).clip(-5, 3)
        wet, dry, brightness = self.wide_mean([is_wet, is_dry, brightness])
        return patchiness, np.sqrt(wet), brightness / (dry + 0.02)

    @cached_property
    def open_water(self) -> Planes:
        """The log-odds of water by its own level alone."""
        return ((self.rule.wet + self.rule.dry) / 2 - self.level) / self.rule.softness

    @cached_property
    def water(self) -> Planes:
        margin = self.rule.limit - self.level
        for plane, weight in zip(self.surroundings, self.rule.weights, strict=True):
            add_scaled(plane, weight, margin)
        return margin / self.rule.softness


@dataclass(frozen=True, eq=False)
class WaterMapper:
    """The stage of a `WaterModel`, for scenes with exactly the planes that it expects."""

    model: WaterModel
    wanted: MapOutputs

    @property
    def halo(self) -> int:
        return _HALO

    @property
    def outputs(self) -> tuple[Output, ...]:
        return class_outputs(self.model.legend, self.wanted)

    @property
    def bytes_per_pixel(self) -> int:
        return 18 * len(self.model.legend)

    @property
    def _bands(self) -> list[int]:
        """0 for each like-polarised band of a date, and 1 for a cross-polarised."""
        names = (name for name in self.model.expects.bands if not name.endswith(USUAL))
        return [int(name in CROSS_POLARISED) for name in names]

    def __call__(self, block: Planes, keep: Window) -> dict[str, NDArray]:
        model, wanted, count = self.model, self.wanted, len(self._bands)
        is_gap = np.isnan(block[0])
        gaps, valid = is_gap.astype(f32) if is_gap.any() else None, ~is_gap[keep.slices]
        rule = model.both if count == 2 else (model.like, model.cross)[self._bands[0]]

        now, floodable, raised = Look.of(block[:count], gaps, rule), f32(np.inf), f32(np.inf)
        if model.expects.layers:
            layers = block[-2:] if gaps is None else np.nan_to_num(block[-2:])
            hand, slope = blur(layers, _FINE, missing=gaps, step=2)
            floodable, raised = np.minimum((_HIGH - hand) / 2, _STEEP - slope), hand - _BANK
        if model.expects.has_baseline:
            usual = Look.of(block[count : 2 * count], gaps, rule)
            is_ground = np.maximum(np.minimum(self._sand(now, usual), raised), -floodable)
            odds = _against(now, usual, floodable, is_ground)
        else:
            odds = [-(water := np.minimum(now.water, floodable)), water]

        pixels = Enlargement.of(np.stack(odds), keep, step=2)
        results = finish(pixels, valid, model.legend, MapOutputs(unknown=wanted.unknown))
        if wanted.confidence or wanted.probabilities:
            _to_belief((belief := pixels.pixels()).reshape(-1))
            whole = Enlargement(belief, Window.whole(keep.shape))
            results = finish(whole, valid, model.legend, wanted) | results
        if wanted.novelty or wanted.unknown:
            least = reduce(
                np.minimum, (s.mismatch(now.levels, self._bands) for s in model.surfaces)
            )
            novelty = np.log1p(enlarge(least[None], keep))
            add_novelty(results, novelty, model.novelty_limit, valid, model.legend, wanted)
        return results

    def _sand(self, now: Look, usual: Look) -> Planes | f32:
        """The log-odds that what is always dark is too bright for calm, and too steady for wind.

        Banks are brighter and steady too, so only what lies well inside them counts.
        """
        if self._bands[0]:
            return f32(-np.inf)
        is_dark = np.minimum(now.open_water, usual.open_water) > -1
        inside = (blur(is_dark.astype(f32), 1.0) > 0.98).astype(f32)
        like, was = now.levels[0], usual.levels[0]
        planes = [like - _CALM, was - _CALM, _SOIL_RATIO - like + now.levels[-1]]
        share, *sums = now.wide_mean([inside, *(inside * plane for plane in planes)])
        like, was, unlike_wind = sums / (share + f32(1e-4))
        evidence = like, was, _STEADY - abs(like - was), unlike_wind, 1000 * share - 1
        return 4 * reduce(np.minimum, evidence)


def _against(
    now: Look, usual: Look, floodable: Planes | f32, is_ground: Planes | f32
) -> list[Planes]:
    """The log-odds of dry, water, flood and dark ground."""
    in_a_gale = np.minimum(now.open_water + _DROP / now.rule.softness, usual.open_water)
    # The cross-polarised band, if there is one, is the less moved by wind.
    drop = usual.levels[-1] - now.levels[-1]
    is_new = np.minimum(drop - _DROP, -usual.open_water)
    # What has fallen further than a harvest takes it need be only nearly as dark as water.
    is_wet = np.maximum(now.water, np.minimum(now.open_water + 1, drop - 2 * _DROP))
    is_old = np.minimum(np.maximum(np.minimum(now.water, usual.water), in_a_gale), -is_new)
    flood = np.minimum(np.minimum(is_wet, is_new), floodable)
    water, ground = np.minimum(is_old, -is_ground), np.minimum(is_old, is_ground)
    return [-np.maximum(flood, is_old), water, flood, ground]


@kernel
def _to_decibels(amplitude: NDArray, out: NDArray) -> None:
    """Nodata becomes 0, as `blur` takes it."""
    for i in range(out.size):
        level = f32(20 / np.log(10)) * fast_log(max(amplitude[i], f32(10 ** (_FLOOR / 20))))
        out[i] = level if amplitude[i] == amplitude[i] else f32(0)


@kernel
def _to_belief(odds: NDArray) -> None:
    """In place. Two classes have opposite log-odds, so each takes half."""
    for i in range(odds.size):
        odds[i] = fast_exp(min(odds[i], f32(40)) / f32(2))
