"""What a model makes of things that its labels did not show."""

from functools import cache

import numpy as np
import pytest
import xarray
from scipy import ndimage

from artex_scale import train
from artex_scale.core.stage import MapOutputs
from artex_scale.core.window import Window
from tests.support.scenes import scene_from_array
from tests.support.training import blobs, mapped, raster, speckled, squares

ROWS, COLUMNS = np.indices((256, 384))
THIRDS = 1 + COLUMNS // 128


def striped(depth):
    """Water, grass, and a crop that differs from grass only by its rows."""
    rows = 10 * np.log10(1 + depth * np.sin(0.9 * ROWS))
    return np.choose(THIRDS - 1, [-20, -10, -10 + rows])[None] - np.array([0, 7])[:, None, None]


@cache
def of_stripes(depth):
    return train(speckled(striped(depth)), raster(squares(THIRDS)), workers=1)


@pytest.mark.parametrize("darker", [6, 15, 60])
def test_a_lake_darker_than_the_trained_water_is_water(darker):
    levels = striped(0.8)
    levels[:, 80:180, 150:240] = levels[:, :1, :1] - darker
    assert (mapped(of_stripes(0.8), speckled(levels, 1))[80:180, 150:240] == 1).mean() > 0.93


@pytest.mark.parametrize(("depth", "degrees"), [(0.8, 25), (0.5, 90), (0.5, 155)])
def test_a_texture_keeps_its_class_from_another_heading(depth, degrees):
    levels, truth = (
        ndimage.rotate(each, degrees, (-2, -1), reshape=False, order=0, mode="reflect")
        for each in (striped(depth), THIRDS)
    )
    assert (mapped(of_stripes(depth), speckled(levels, 1)) == truth).mean() > 0.93


def swath(truth, slopes, seed):
    """Three classes 4 dB apart in mid swath, whose brightness falls off with the angle."""
    angles = 20 + 25 * COLUMNS / COLUMNS.max()
    levels = np.choose(truth - 1, [-18, -14, -10]) + np.choose(truth - 1, slopes) * (angles - 33)
    amplitude = speckled(levels[None], seed).read_date(Window.whole(truth.shape))[0]
    planes = {"HH": amplitude, "incidence": angles.astype(np.float32)}
    return xarray.Dataset({name: (("y", "x"), plane) for name, plane in planes.items()})


ANGLE = {"units": "amplitude", "layers": ["incidence"], "workers": 1}


def test_a_class_that_is_labelled_at_one_range_is_found_at_every_other():
    model = train(swath(THIRDS, [-0.2] * 3, 0), raster(squares(THIRDS)), **ANGLE)
    mirrored = THIRDS[:, ::-1]
    found = mapped(model, swath(mirrored, [-0.2] * 3, 1), units="amplitude")
    assert (found == mirrored).mean() > 0.97


def test_labels_across_the_swath_give_each_class_its_own_slope():
    truth, slopes = 1 + ROWS // 64 % 3, [0.0, -0.1, -0.35]
    model = train(swath(truth, slopes, 0), raster(squares(truth)), **ANGLE)
    found = mapped(model, swath(truth[::-1], slopes, 1), units="amplitude")
    assert (found == truth[::-1])[:, :320].mean() > 0.95


def sea(level, contrast, seed):
    slick = blobs((192, 192), 0.15, seed)
    return speckled((level - contrast * slick)[None], seed), 1 + slick


@cache
def of_slicks():
    scenes, truths = zip(
        *(sea(level, 5, i) for i, level in enumerate(range(-22, -9, 2))), strict=True
    )
    return train(list(scenes), list(map(raster, truths)), workers=1)


@pytest.mark.parametrize(("level", "contrast"), [(-26, 5), (-6, 5), (-15, 3)])
def test_slicks_are_found_on_other_seas_and_at_other_contrasts(level, contrast):
    scene, truth = sea(level, contrast, 20)
    assert of_slicks().settings.background
    assert (mapped(of_slicks(), scene) != truth).mean() < 0.04


def test_calibrated_water_is_water_even_with_no_land_in_sight():
    scenes, truths = zip(*(sea(-10 + i % 2, 10, i) for i in range(5)), strict=True)
    model = train(list(scenes), list(map(raster, truths)), workers=1)
    assert (mapped(model, speckled(np.full((1, 192, 192), -19.5))) == 2).mean() > 0.99


def test_distrust_rises_with_the_error():
    stage, errors, figures = of_slicks().stage(MapOutputs()), [], []
    for contrast in 7, 3, 2.5:
        scene, truth = sea(-15, contrast, 21)
        whole = Window.whole(truth.shape)
        results = stage(scene.read_date(whole), whole)
        errors.append((results["classes"][0] != truth).mean())
        figures.append(np.divide(*results["distrust"]))
    assert errors == sorted(errors)
    assert figures == sorted(figures)


def test_a_year_that_is_a_little_brighter_is_still_familiar():
    found = mapped(of_stripes(0.8), speckled(striped(0.8) + 1.5, 1), unknown=True)
    assert (found == THIRDS).mean() > 0.9


def test_bands_that_add_only_noise_change_no_pixel():
    scene = speckled(striped(0.8))
    bands = scene.read_date(Window.whole(THIRDS.shape))
    noise = np.sqrt(np.random.default_rng(3).gamma(4, 1 / 4, (4, *THIRDS.shape)), dtype=np.float32)
    more = scene_from_array(np.concatenate([bands, bands * noise[:2], 0.2 * noise[2:]]))
    model = train(more, raster(squares(THIRDS)), workers=1)
    assert len(model.describe()["unused_bands"]) == 4
    assert np.array_equal(mapped(model, more), mapped(of_stripes(0.8), scene))
