import copy
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from artex_scale import ArtexError, load_model
from artex_scale.core.stage import MapOutputs
from artex_scale.core.window import Window
from artex_scale.model.file import read_model_file, write_model_file
from tests.support.trained import trained  # noqa: F401


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_model_is_saved_again_byte_for_byte(trained, tmp_path, preset):  # noqa: F811
    original = trained[0] / f"{preset}.artex"
    load_model(original).save(tmp_path / "again.artex")
    assert (tmp_path / "again.artex").read_bytes() == original.read_bytes()


def test_whatever_changes_a_map_changes_the_fingerprint(trained):  # noqa: F811
    model = load_model(trained[0] / "default.artex")
    changes = [
        {"sharpness": 1.01 * model.sharpness},
        {"confusion": model.confusion.T.copy()},
        {"settings": model.settings.changed({"rounds": 3})},
        {"legend": replace(model.legend, names=model.legend.names[::-1])},
        {},
    ]
    assert len({replace(model, **change).fingerprint for change in changes}) == len(changes)
    assert replace(model, assessment=None, chosen=()).fingerprint == model.fingerprint


def leaves(tree, path=()):
    if isinstance(tree, dict | list):
        for key in tree if isinstance(tree, dict) else range(min(len(tree), 2)):
            yield from leaves(tree[key], (*path, key))
    if path:
        yield path


@settings(max_examples=300)
@given(st.data())
def test_a_well_formed_file_with_wrong_contents_is_refused_or_harmless(trained, data):  # noqa: F811
    folder, simulation = trained
    header, arrays, _ = read_model_file(folder / "default.artex")
    if data.draw(st.booleans()):
        *parents, last = data.draw(st.sampled_from(list(leaves(header))))
        branch = header = copy.deepcopy(header)
        for key in parents:
            branch = branch[key]
        branch[last] = data.draw(st.sampled_from([None, -1, 0, 10**12, 1e30, "x", [], {}, [0]]))
    else:
        name = data.draw(st.sampled_from([name for name in arrays if "patches." not in name]))
        array = arrays[name]
        wrong = [array[:0], array[1:], array[..., :1], array[None], np.zeros_like(array)]
        wrong.append(np.ones(array.shape, "i1"))
        arrays[name] = data.draw(st.sampled_from(wrong))
    write_model_file(folder / "altered.artex", header, arrays)
    with suppress(ArtexError):
        model = load_model(folder / "altered.artex")
        function, block = model.stage(MapOutputs(True, True, True)), simulation.amplitude
        classes = function(block[:, :40, :40].copy(), Window(0, 0, 40, 40))["classes"]
        assert np.isin(classes, model.legend.codes).all()
        assert model.describe()["reach"] < 2000
