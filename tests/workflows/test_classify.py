import distributed
import geopandas
import numpy as np
import pytest
import rasterio
import rioxarray
from hypothesis import example, given, settings
from hypothesis import strategies as st

from artex_scale import ArtexError, classify, features, polygons
from artex_scale.core.stage import MapOutputs
from artex_scale.core.window import Window
from artex_scale.maps.classmap import open_maps
from artex_scale.model import load_model
from artex_scale.read import open_scene
from tests.support.cluster import Cluster
from tests.support.scenes import scene_from_array
from tests.support.tiles import read
from tests.support.trained import trained  # noqa: F401

# ruff: noqa: F811

EVERYTHING = {"confidence": True, "probabilities": True, "novelty": True}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        Cluster(tmp_path_factory.mktemp("cluster"), workers=1, threads=2) as cluster,
        distributed.Client(cluster.address, set_as_default=False) as client,
    ):
        yield client


def mirrored(simulation, shape, holes, seed):
    """A scene of any shape, with rectangles and single pixels of nodata."""
    random = np.random.default_rng(seed)
    values = np.pad(simulation.amplitude[0], (0, max(shape)), "symmetric")[: shape[0], : shape[1]]
    for _ in range(holes):
        top, left = random.integers(shape)
        values[top : top + random.integers(1, 90), left : left + random.integers(1, 90)] = np.nan
        values[tuple(random.integers(shape))] = np.nan
    return scene_from_array(values, georef=simulation.georef), np.isnan(values)


@pytest.mark.parametrize("preset", ["default", "paper"])
@settings(max_examples=6)
@given(
    # One side is long, so that tiles lie further apart than the halo reaches.
    shape=st.tuples(st.integers(1, 1300), st.integers(1, 120)).flatmap(st.permutations).map(tuple),
    chunk=st.integers(90, 500),
    holes=st.integers(0, 4),
    seed=st.integers(0, 100),
)
@example(shape=(1, 1), chunk=100, holes=1, seed=0)  # all nodata
@example(shape=(40, 30), chunk=16, holes=0, seed=0)  # smaller than the halo
@example(shape=(50, 1201), chunk=400, holes=3, seed=1)  # a last chunk of one pixel
@example(shape=(700, 650), chunk=333, holes=4, seed=2)
def test_every_route_gives_the_untiled_map(
    trained, client, tmp_path_factory, preset, shape, chunk, holes, seed
):
    model, folder = load_model(trained[0] / f"{preset}.artex"), tmp_path_factory.mktemp("maps")
    scene, nodata = mirrored(trained[1], shape, holes, seed)
    function = model.stage(MapOutputs(**EVERYTHING))
    untiled = function(scene.read_date(scene.area), Window.whole(shape))
    np.testing.assert_array_equal(untiled["classes"][0] == model.legend.nodata, nodata)

    routes = {
        "threads": {"chunk": chunk, "workers": 2},
        "cluster": {"chunk": 2 * chunk + 1, "scheduler": client},
    }
    for name, route in routes.items():
        (outcome,) = classify(model, scene, folder / f"{name}.tif", **EVERYTHING, **route).scenes
        for product, path in outcome.files.items():
            np.testing.assert_array_equal(read(path), untiled[product], err_msg=f"{name} {product}")
    lazy = classify(model, scene, confidence=True, chunk=chunk).compute()
    np.testing.assert_array_equal(lazy.classes, untiled["classes"][0])
    np.testing.assert_array_equal(
        (lazy.confidence * 250).round().fillna(255), untiled["confidence"][0]
    )


def test_an_xarray_in_gives_a_lazy_georeferenced_xarray_out(trained, tmp_path):
    folder, simulation = trained
    classify(folder / "default.artex", folder / "scene.tif", tmp_path / "map.tif")
    with rioxarray.open_rasterio(folder / "scene.tif", chunks=100) as scene:
        lazy = classify(folder / "default.artex", scene)
        assert lazy.chunks
        assert (lazy.rio.crs, lazy.rio.transform()) == (scene.rio.crs, scene.rio.transform())
        assert tuple(lazy.class_names) == simulation.legend.names
        np.testing.assert_array_equal(lazy, read(tmp_path / "map.tif")[0])
    assert (lazy.values == simulation.truth).mean() > 0.85


def test_several_scenes_give_a_map_for_each_name(trained, tmp_path):
    for name in ("may", "june"):
        (tmp_path / name).mkdir()
        trained[1].write_scene(tmp_path / name / "a.tif")
    maps = classify(trained[0] / "default.artex", [tmp_path / "may", tmp_path / "june"], step=8)
    assert {name: map_.shape for name, map_ in maps.items()} == {
        "may_a": (32, 32),
        "june_a": (32, 32),
    }


def test_unknown_is_a_setting_of_its_own(trained, tmp_path):
    arguments = trained[0] / "default.artex", trained[0] / "scene.tif", tmp_path / "map.tif"
    classify(*arguments)
    (outcome,) = classify(*arguments, unknown=True).scenes
    assert (outcome.status, outcome.classes[-1]["name"]) == ("made", "unknown")


@pytest.mark.parametrize("preset", ["default", "paper", "caelli"])
def test_features_are_the_same_in_a_file_and_in_an_array(trained, tmp_path, preset):
    scene = trained[0] / "scene.tif"
    features(scene, tmp_path / "features.tif", preset=preset, chunk=200)
    lazy = features(scene, preset=preset)
    with rasterio.open(tmp_path / "features.tif") as dataset:
        assert dataset.descriptions == tuple(lazy.band.values)
        assert dataset.transform == open_scene(scene).georef.transform
        np.testing.assert_array_equal(dataset.read(), lazy.values, strict=True)
    assert preset != "paper" or lazy.shape == (17, 256, 256)


@pytest.mark.parametrize(
    ("options", "suffix"),
    [({}, "tif"), ({"step": 2}, "zarr"), ({"crs": 4326, "resolution": 1.5e-4}, "tif")],
)
def test_raster_areas_and_polygons_agree_on_the_least_area(
    trained, client, tmp_path, options, suffix
):
    model, (scene, _) = trained[0] / "default.artex", mirrored(trained[1], (300, 260), 0, 0)
    options, least = options | {"confidence": True}, 30_000

    def made(name, **more):
        (outcome,) = classify(model, scene, tmp_path / f"{name}.{suffix}", **options, **more).scenes
        (found,) = open_maps(outcome.files["classes"])
        return outcome, found.read(found.grid.window), found.read_confidence(found.grid.window)

    def traced(outcome, **more):
        polygons(outcome.files["classes"], path := tmp_path / "a.gpkg", **more)
        return geopandas.read_file(path)

    plain, before, sure_before = made("plain", workers=1)
    merged, after, sure = made("merged", min_area=least, workers=1)
    np.testing.assert_array_equal(
        made("other", min_area=least, chunk=90, scheduler=client)[1], after
    )
    np.testing.assert_array_equal(after < 0, before < 0)
    np.testing.assert_array_equal(sure[after == before], sure_before[after == before])
    assert sure[after != before].max() <= 0.5

    patches = traced(merged)
    assert traced(plain).area_m2.min() < least <= patches.area_m2.min()
    assert traced(plain, min_area=least).equals(patches)
    square_km = {each["name"]: each["area_km2"] * 1e6 for each in merged.classes if each["pixels"]}
    assert patches.groupby("class").area_m2.sum().to_dict() == pytest.approx(square_km, rel=1e-5)
    if "crs" not in options:
        (lazy,) = open_maps(classify(model, scene, **options, min_area=least, chunk=128))
        np.testing.assert_array_equal(lazy.read(lazy.grid.window), after)
        np.testing.assert_array_equal(lazy.read_confidence(lazy.grid.window), sure)


def test_a_least_area_needs_a_place_on_the_earth(trained, tmp_path):
    picture = scene_from_array(trained[1].amplitude[0])
    for output in (None, tmp_path / "map.tif"):
        with pytest.raises(ArtexError, match="no place on a map"):
            classify(trained[0] / "default.artex", picture, output, min_area=100)


@pytest.mark.parametrize("output", ["days", "days.zarr"])
def test_a_joined_map_takes_a_least_area(trained, tmp_path, output):
    model, out, least = trained[0] / "default.artex", tmp_path / output, 30_000
    scene, _ = mirrored(trained[1], (300, 260), 0, 0)

    def smallest(scenes, **options):
        (day,) = classify(model, scenes, out, by="all", **options).periods
        polygons(out, path := tmp_path / "a.gpkg")
        patches = geopandas.read_file(path)
        areas = {each["name"]: each["area_km2"] * 1e6 for each in day.classes if each["pixels"]}
        assert patches.groupby("class").area_m2.sum().to_dict() == pytest.approx(areas, rel=1e-5)
        return patches.area_m2.min()

    assert smallest(scene) < least <= smallest(scene, min_area=least)
    assert smallest(scene) < least
