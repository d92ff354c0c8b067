import inspect
import re
import shutil
from pathlib import Path

import click
import numpy as np
import pytest
from click.testing import CliRunner

import artex_scale as artex
from artex_scale import ArtexError
from artex_scale.cli import artex as command_line
from artex_scale.core import options
from artex_scale.core.settings import SETTINGS
from artex_scale.pipeline.file import read_pipeline


@pytest.mark.parametrize("name", ["classify", "train", "evaluate", "discover", "ingest", "run"])
def test_every_declared_option_is_a_flag(name):
    command = command_line.get_command(click.Context(command_line), name)
    declared = options.declared(getattr(options, f"{name.title()}Options"))
    assert declared.keys() <= {parameter.name for parameter in command.params}


def test_text_and_values_are_taken_alike():
    text = {"step": "4", "units": "dB", "nodata": "-99", "crs": "3035", "by": "Day"}
    values = {"step": 4.0, "units": "db", "nodata": -99, "crs": 3035, "by": "day"}
    first, second = (options.checked(options.ClassifyOptions, each) for each in (text, values))
    assert first == second
    assert (first["step"], first["crs"], first["confidence"]) == (4, "EPSG:3035", False)


@pytest.mark.parametrize("seed", [-1, 2.5, 2**32])
def test_a_bad_value_gets_one_sentence_by_every_route(seed, tmp_path):
    with pytest.raises(ArtexError, match=r"seed .* whole number from 0"):
        artex.train("scene.tif", "labels.gpkg", seed=seed)
    job = f'scenes = "a"\n[train]\nlabels = "b"\nseed = {seed}\n[output]\nfolder = "c"'
    (tmp_path / "job.toml").write_text(job)
    with pytest.raises(ArtexError, match=r"seed .* whole number from 0"):
        read_pipeline(tmp_path / "job.toml")


@pytest.mark.parametrize("value", [[True], {"a": 1}, object()])
@pytest.mark.parametrize("name", ["confidence", "by"])
def test_a_value_of_the_wrong_type_gets_a_sentence(name, value):
    with pytest.raises(ArtexError, match=f"The option {name} cannot be used"):
        options.checked(options.ClassifyOptions, {name: value})


def test_one_weight_needs_no_list():
    assert options.checked(options.TrainOptions, {"priors": "a=0.1"})["priors"] == {"a": 0.1}


def test_a_misspelt_keyword_gets_the_nearest():
    with pytest.raises(ArtexError, match="did you mean 'confidence'"):
        artex.classify("model.artex", "scene.tif", confidense=True)


def test_a_keyword_that_is_like_none_gets_the_list():
    with pytest.raises(ArtexError, match=r"no option 'model': choose among .*update"):
        artex.train("scene.tif", "labels.gpkg", model="model.artex")


def test_options_are_keywords_of_the_signature():
    assert inspect.signature(artex.classify).parameters["step"].default == 1
    assert {"seed", *SETTINGS} <= inspect.signature(artex.train).parameters.keys()


def test_the_settings_of_train_have_a_help_of_their_own():
    usual, settings = (
        re.findall(r"^  (?:-\w, )?--([\w-]+)", CliRunner().invoke(command_line, words).output, re.M)
        for words in ("train --help", "train --help-settings")
    )
    assert "help-settings" in usual
    assert len(usual) <= 25
    assert settings == [name.replace("_", "-") for name in SETTINGS]


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (lambda: artex.classify(object(), "a.tif"), "type object as model"),
        (lambda: artex.classify("m", np.ones((9, 9))), "type ndarray as scenes"),
        (lambda: artex.classify("m", "a.tif", 3), "3 as output"),
        (lambda: artex.classify("m", "a.tif", progress=True), "True as progress"),
        (lambda: artex.train("a.tif", None), "None as labels"),
        (lambda: artex.evaluate([1.5], "a.gpkg"), "a list of float as maps"),
        (lambda: artex.zonal("m.tif", ["a.gpkg", "b.gpkg"]), "a list of str as zones"),
        (lambda: artex.label("a.tif", ["a.gpkg"]), "A list cannot be edited here"),
    ],
)
def test_a_wrong_argument_gets_a_sentence(call, told):
    with pytest.raises(ArtexError, match=f"{told}: give"):
        call()


def test_a_tilde_works_in_every_path(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "stored/format-1", tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("HOME", str(tmp_path))
    artex.train(Path("~/scene.tif"), ["~/labels.geojson"], "~/new.artex", update="~/default.artex")
    artex.classify("~/new.artex", "~/sc*.tif", "~/map.tif", mask="~/labels.geojson")
    artex.zonal("~/map.tif", "~/labels.geojson", "~/zones.csv")
    planes = artex.features("~/scene.tif+~/scene.tif", layers="height=~/default.tif")
    assert "height" in planes.band
    assert (tmp_path / "zones.csv").exists()
