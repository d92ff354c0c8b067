"""Make the built-in water model again, from unlabelled scenes with VV and VH.

    python scripts/teach_water.py SCENE...

The rule for both polarisations is set here. It labels the imagery, and its labels teach the rule
for each polarisation alone, and what land and water look like. No label file is read. The shipped
model saw the 141 chips of the task `water-events`, from Sen1Floods11 (Bonafilia, Tellman,
Anderson and Issenberg, 2020), which contain modified Copernicus Sentinel data.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from artex_scale.model.water import FILE, Look, Rule, Surface, WaterModel, legend_of
from artex_scale.read import open_scene
from artex_scale.scene.expectation import CBand

BOTH = Rule(
    wet=-27.0, dry=-22.0, land=(-10.0, -16.0), limit=-26.5, weights=(1.5, 7.0, 1.0), softness=1.5
)
#: Like-polarised returns are about 7 dB the brighter.
ALONE = replace(BOTH, wet=-20.0, dry=-15.0, land=BOTH.land[:1]), replace(BOTH, land=BOTH.land[1:])


def samples(source: Path | str) -> np.ndarray:
    """For every other cell: whether it is water, and each band's level and surroundings."""
    scene = open_scene(source, expects=CBand())
    amplitude = scene.read_date(scene.area)
    both = Look.of(amplitude, np.isnan(amplitude[0]).astype(np.float32), BOTH)
    planes = [both.water > 0]
    for levels, rule in zip(both.levels, ALONE, strict=True):
        planes += [levels, *Look(levels[None], both.missing, rule).surroundings]
    return np.stack(planes, -1)[::2, ::2][both.missing[::2, ::2] == 0].astype(float)


def rounded(values: np.ndarray) -> tuple:
    """To a precision that every machine agrees on."""
    return tuple(map(rounded, values) if values.ndim > 1 else values.round(1).tolist())


def teach(sources: list[Path] | list[str]) -> WaterModel:
    rows = np.vstack([samples(source) for source in sorted(sources)])
    is_water, levels, rules = rows[:, 0] > 0, rows[:, [1, 5]], []
    for seen, rule in zip((rows[:, 1:5], rows[:, 5:]), ALONE, strict=True):
        fit = LogisticRegression(solver="newton-cholesky").fit(seen, is_water)
        limit, *weights, doubt = np.r_[fit.intercept_, fit.coef_[0, 1:], 1] / -fit.coef_[0, 0]
        # One band can be no surer than the two that taught it.
        limit, softness = rounded(np.array([limit, np.hypot(doubt, BOTH.softness)]))
        rules.append(
            replace(rule, limit=limit, weights=rounded(np.array(weights)), softness=softness)
        )
    surfaces = tuple(
        Surface(rounded(own.mean(axis=0)), rounded(np.cov(own.T)))
        for own in (levels[~is_water], levels[is_water])
    )
    least = np.min([each.mismatch(levels.T[:, None], [0, 1]) for each in surfaces], axis=0)
    return WaterModel(
        legend=legend_of(2),
        expects=CBand(),
        sharpness=1.0,
        both=BOTH,
        like=rules[0],
        cross=rules[1],
        surfaces=surfaces,
        novelty_limit=round(float(np.log1p(np.quantile(least, 0.999))), 1),
    )


if __name__ == "__main__":
    teach(sys.argv[1:]).save(FILE)
