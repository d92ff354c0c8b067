"""Files that a release wrote must open whole, and give the same maps, in every later one."""

from dataclasses import fields, is_dataclass
from importlib import import_module
from pathlib import Path
from typing import get_args, get_type_hints

import numpy as np
import pytest
import rasterio
import xarray

import artex_scale
from artex_scale import classify, load_model, train
from artex_scale.model import ArtexModel, CaelliModel
from artex_scale.model.file import read_model_file
from artex_scale.model.migration import from_format_1, from_format_2
from artex_scale.model.schema import restore
from tests.support.tiles import read

FORMAT_1 = Path(__file__).parent / "stored" / "format-1"
FORMAT_2 = FORMAT_1.with_name("format-2")
FINGERPRINTS = dict(map(str.split, FORMAT_1.with_name("fingerprints.txt").read_text().splitlines()))


@pytest.mark.parametrize("preset", ["default", "paper", "caelli"])
def test_a_model_of_format_1_gives_the_map_that_it_gave(preset):
    with rasterio.open(FORMAT_1 / f"{preset}.tif") as stored:
        expected = stored.read(1)
    found = classify(FORMAT_1 / f"{preset}.artex", FORMAT_1 / "scene.tif").values
    assert (found == expected).mean() > 0.998  # another processor may round a tie otherwise


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_model_of_format_1_can_learn_more(preset):
    old = load_model(FORMAT_1 / f"{preset}.artex")
    new = train(FORMAT_1 / "scene.tif", FORMAT_1 / "labels.geojson", update=old)
    assert new.training.pixels.tolist() == old.training.pixels.tolist()  # the same labels again


@pytest.mark.parametrize("name", ["adapted", "caelli"])
def test_a_model_of_format_2_gives_the_map_that_it_gave(name):
    folder = FORMAT_2
    with rasterio.open(folder / f"{name}.tif") as stored:
        expected = stored.read(1)
    found = classify(folder / f"{name}.artex", FORMAT_1 / "scene.tif").values
    assert (found == expected).mean() > 0.998


def test_a_model_of_format_1_takes_a_very_dark_lake_for_its_darkest_class():
    with rasterio.open(FORMAT_1 / "scene.tif") as stored:
        power = stored.read(1)
    power[30:100, 30:100] = 1e-4 * np.random.default_rng(0).gamma(4, 1 / 4, (70, 70))
    scene = xarray.DataArray(power, dims=("y", "x"))
    found = classify(FORMAT_1 / "default.artex", scene, units="power").values
    assert (found[38:92, 38:92] == 1).all()


def test_a_model_of_format_1_with_oriented_texture_keeps_the_meaning_of_its_metric():
    header, arrays, _ = read_model_file(FORMAT_1 / "default.artex")
    header["settings"] |= {"scales": [1, 4], "invariant": False}
    for metric in header["classifier"]["metric"], header["novelty"]["summary"]:
        for name in metric.values():
            arrays[name] = np.resize(np.arange(1, 12, dtype="f4"), (*arrays[name].shape[:-1], 11))
    model = restore(ArtexModel, from_format_2(from_format_1(header, arrays), arrays), arrays)
    centre = model.classifier.members[0].classifier.metric.centre
    seen = [plane.name for plane, value in zip(model.features.planes, centre, strict=True) if value]
    assert seen[3:] == [f"sigma{scale}_k{k}" for scale in (1, 4) for k in range(4)]


@pytest.mark.parametrize(
    ("name", "scenes", "options"),
    [("series", "2023", {}), ("terrain", "*.zip", {"dem": FORMAT_2 / "terrain" / "dem.tif"})],
)
def test_a_series_or_terrain_model_gives_the_map_that_it_gave(name, scenes, options):
    folder = FORMAT_2 / name
    found = classify(folder / "model.artex", folder / scenes, **options).values
    assert (found == read(folder / "map.tif")[0]).mean() > 0.998


def test_a_baseline_model_gives_the_days_that_it_gave(tmp_path):
    flood = FORMAT_2 / "flood"
    scenes = sorted(flood.glob("scenes/*.tif"))[:-2]
    classify(flood / "model.artex", scenes, tmp_path, baseline=flood / "scenes", by="day")
    store = xarray.open_zarr(flood / "days.zarr", mask_and_scale=False)
    assert store.time.dt.day.values.tolist() == [7, 13, 19]
    for day, stored in zip((7, 13, 19), store.classes.values, strict=True):
        assert (read(flood / f"days/2024-05-{day:02}.tif")[0] == stored).all()
        assert (read(tmp_path / f"2024-05-{day:02}.tif")[0] == stored).mean() > 0.998


@pytest.mark.parametrize("path", FINGERPRINTS)
def test_a_model_keeps_its_fingerprint_in_every_release_that_keeps_its_maps(path, tmp_path):
    model = load_model(FORMAT_1.parent / path)
    model.save(tmp_path / "whole")
    model.without_samples().save(tmp_path / "small")
    for each in model, load_model(tmp_path / "whole"), load_model(tmp_path / "small"):
        assert each.fingerprint[:16] == FINGERPRINTS[path]


def keys_of(kind, path):
    if is_dataclass(kind):
        for field in fields(kind):
            yield f"{path}.{field.name}"
            yield from keys_of(get_type_hints(kind)[field.name], f"{path}.{field.name}")
    for inner in get_args(kind):
        yield from keys_of(inner, path)


def test_no_key_of_the_model_file_changes_unnoticed():
    keys = [key for model in (ArtexModel, CaelliModel) for key in keys_of(model, model.kind)]
    assert keys == (FORMAT_1.parent / "keys.txt").read_text().split()


def test_the_released_names_stay():
    released = """ArtexError GaussianART GaussianARTMAP Model classify demo discover evaluate
    features info ingest label load_model plot run suggest summarise train zonal"""
    assert all(callable(getattr(artex_scale, name)) for name in released.split())
    assert callable(import_module("artex_scale.cli").artex)
    assert callable(import_module("artex_scale.simulate").simulate)
