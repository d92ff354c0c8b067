import json
import re

import geopandas
import pytest
from click.testing import CliRunner

from artex_scale import info, train
from artex_scale.cli import artex
from artex_scale.simulate import simulate
from tests.support.scenes import speckle, write
from tests.support.sentinel1 import digital_numbers, write_safe


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder, simulation = tmp_path_factory.mktemp("job"), simulate((256, 256))
    simulation.write_truth(folder / "truth.tif")
    labels = simulation.write_polygons(folder / "labels.geojson", per_class=2, side=8)
    train(
        simulation.write_scene(folder / "scene.tif"), labels, folder / "model.bin", preset="paper"
    )
    return folder


def test_a_product(tmp_path):
    facts = info(write_safe(tmp_path, digital_numbers(), layout="zip"), layers="incidence")
    assert (facts["bands"], facts["shape"], facts["control_points"]) == (
        ["VV", "VH"],
        [120, 200],
        15,
    )
    assert facts["pixel_size"] == pytest.approx(10, abs=0.2)
    assert facts["bounds"] == pytest.approx([14.9976, 41.9862, 15.024, 42], abs=1e-4)
    assert facts["levels"]["VV"][1] == pytest.approx(-8.3, abs=0.5)
    assert facts["levels"]["incidence"][1] == pytest.approx(38, abs=1)


def test_labels_and_a_model(job):
    polygons, pixels, model = (info(job / n) for n in ("labels.geojson", "truth.tif", "model.bin"))
    assert [entry["polygons"] for entry in polygons["classes"]] == [2] * 4
    assert sum(entry["pixels"] for entry in pixels["classes"]) == 256 * 256
    assert {entry["name"] for entry in model["classes"]} == {"shadow", "road", "grass", "trees"}
    assert model["expects"]["units"] == "power"


def test_the_command_says_which_scenes_suit_a_model(job, tmp_path):
    sources = [job / "model.bin", job / "scene.tif", write(tmp_path / "two.tif", speckle(2))]
    result = CliRunner().invoke(artex, ["info", "--json", *map(str, sources)])
    assert [facts.get("suits_model") for facts in json.loads(result.stdout)] == [None, True, False]
    assert result.exit_code == 1
    assert "two.tif has 2 bands, but the model was trained on 1 band" in result.stderr


def test_a_field_called_stage_does_not_make_labels_a_model(job):
    labels = geopandas.read_file(job / "labels.geojson").assign(stage="heading")
    assert info(labels)["kind"] == "labels"


@pytest.mark.parametrize("absent", ["absent.tif", "absent.zip", "absent.json"])
def test_one_bad_file_does_not_hide_the_rest(job, absent):
    names = [absent, "scene.tif", "labels.geojson", "truth.tif", "model.bin"]
    result = CliRunner().invoke(artex, ["info", *(str(job / name) for name in names)])
    assert result.exit_code == 1
    assert re.search(f"{absent} (does not exist|cannot be read)", result.stderr)
    assert all(f"{name}: " in result.stdout for name in names[1:])
    assert "256 rows × 256 columns" in result.stdout
