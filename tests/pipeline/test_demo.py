import re
import shlex

from click.testing import CliRunner
from PIL import Image

from artex_scale.cli import artex


def test_the_demo_maps_well_and_its_steps_can_be_repeated(tmp_path):
    folder = tmp_path / "my demo"
    result = CliRunner().invoke(artex, ["demo", str(folder)], catch_exceptions=False)
    headline = result.stdout.splitlines()[0]
    assert headline.startswith("Error")
    assert float(headline.split()[-1].rstrip("%")) < 5
    assert Image.open(folder / "demo.png").width > 1000
    assert result.stdout.count("km² of flood") == 10
    dated, false_alarms = map(float, re.findall(r"([\d.]+)%", result.stdout.splitlines()[-1]))
    assert dated > 85
    assert false_alarms < 4

    steps = [shlex.split(line)[1:] for line in result.stdout.splitlines() if "  artex " in line]
    repeated = [CliRunner().invoke(artex, step) for step in steps]
    assert [each.exit_code for each in repeated] == [0, 0, 0]
    assert repeated[-1].stdout.splitlines()[0] == headline


def test_it_replaces_nothing_that_it_did_not_make(tmp_path):
    (tmp_path / "labels.geojson").write_text("a week of work")
    result = CliRunner().invoke(artex, ["demo", str(tmp_path)])
    assert result.exit_code == 1
    assert "would replace" in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["a week of work"]
