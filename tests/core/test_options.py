import click
import pytest

import artex_scale as artex
from artex_scale import ArtexError
from artex_scale.cli import artex as command_line
from artex_scale.core import options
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


def test_a_misspelt_keyword_gets_the_nearest():
    with pytest.raises(ArtexError, match="did you mean 'confidence'"):
        artex.classify("model.artex", "scene.tif", confidense=True)
