from dataclasses import replace

import dask
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from artex_scale.compute.tiles import Mapped
from artex_scale.core.stage import MapOutputs
from artex_scale.core.window import Window
from artex_scale.geo.coarsen import coarsen
from artex_scale.jobs.job import lazy_map
from artex_scale.model import load_model
from artex_scale.read import open_scene
from artex_scale.simulate import simulate
from tests.support.scenes import scene_from_array
from tests.support.tiles import OUTPUTS, Corners, write_scene
from tests.support.trained import trained  # noqa: F401


@st.composite
def tilings(draw):
    """A scene's shape, an area of it, and a chunk that cuts it into 150 tiles at most."""
    shape = draw(st.integers(1, 200)), draw(st.integers(1, 200))
    chunk = draw(st.integers(1 + max(shape) // 12, 100))
    if draw(st.booleans()):
        return shape, Window.whole(shape), chunk
    top, left = (draw(st.integers(0, length // 2 - (length > 1))) for length in shape)
    bottom, right = draw(st.integers(top + 1, shape[0])), draw(st.integers(left + 1, shape[1]))
    return shape, Window(top, left, bottom, right), chunk


@given(tilings(), st.sampled_from([0, 1, 16, 20, 47]), st.sampled_from([1, 3, 8]))
def test_any_area_chunk_and_step_give_the_untiled_result(tiling, halo, step):
    shape, area, chunk = tiling
    values = np.random.default_rng(0).integers(0, 30, shape).astype(np.float32)
    function = Corners(("probabilities",), halo)
    lazy = lazy_map(
        "test", replace(scene_from_array(values), area=area), function, chunk, step=step
    )
    computed = lazy.compute(scheduler="synchronous")
    classes, probabilities = (
        coarsen(function.untiled(values)[name][:, *area.slices], OUTPUTS[name], step)
        for name in ("classes", "probabilities")
    )
    assert lazy.classes.shape == classes.shape[1:]
    np.testing.assert_array_equal(computed.classes, classes[0], strict=True)
    decoded = np.where(probabilities == 255, np.nan, probabilities / 250)
    np.testing.assert_allclose(computed.probabilities, decoded, rtol=1e-6)


def test_nothing_runs_until_asked_and_then_once_for_all_products(tmp_path):
    def refuse(*arguments, **keywords):
        raise AssertionError("computed early")

    write_scene(tmp_path / "scene.tif", (128, 192))
    function = Corners(("confidence", "probabilities"), diary=tmp_path)
    with dask.config.set(scheduler=refuse):
        lazy = lazy_map("test", open_scene(tmp_path / "scene.tif"), function, 64)
    lazy.compute()
    assert len(list(tmp_path.glob("*.tile"))) == 6


def test_two_scenes_in_one_graph_stay_apart():
    first, second = np.random.default_rng(0).integers(1, 30, (2, 70, 70)).astype(np.float32)
    cases = [(first, Corners()), (second, Corners()), (first, Corners(halo=19))]
    maps = dask.compute(*(lazy_map("test", scene_from_array(v), f, 32).classes for v, f in cases))
    for map_, (values, function) in zip(maps, cases, strict=True):
        np.testing.assert_array_equal(map_, function.untiled(values)["classes"][0])


@pytest.mark.parametrize("name", ["default", "paper", "water"])
def test_a_slanting_swath_is_mapped_as_if_its_empty_corners_were_worked_on(trained, name):  # noqa: F811
    folder, _ = trained
    model = load_model(name if name == "water" else folder / f"{name}.artex")
    bands = ("VV", "VH") if name == "water" else model.expects.bands
    rows, columns = np.indices((700, 900))
    values = 0.15 * simulate(rows.shape, bands=len(bands)).amplitude
    values[:, abs(columns - rows - 100) > 150] = np.nan
    scene = scene_from_array(values, bands=bands)
    stage = model.suited_to(scene).stage(MapOutputs(confidence=True, novelty=True))
    whole = stage(scene.read_date(scene.area), scene.area)
    tiles = {tile: Mapped(scene, stage)(tile) for tile in scene.area.tiles(320)}
    for tile, made in tiles.items():
        for output in stage.outputs:
            np.testing.assert_array_equal(made[output.name], whole[output.name][:, *tile.slices])
    shares = sum(made.get("unfamiliar_share", 0) for made in tiles.values())
    np.testing.assert_array_equal(shares, whole["unfamiliar_share"])
    void = np.full((len(bands), 64, 64), np.nan, np.float32)  # as the labelling page may give it
    assert (stage(void, Window.whole(void.shape))["classes"] == 255).all()
