import pytest

from artex_scale import ArtexError
from artex_scale.core.settings import CaelliSettings, Settings


@pytest.mark.parametrize(
    ("kind", "given", "cause"),
    [
        (Settings, {"scales": (3,)}, "1, 2, 4 and 8"),
        (Settings, {"scales": (), "brightness": False}, "No features"),
        (Settings, {"voters": 2.5}, "whole number"),
        (Settings, {"diffusion": float("nan")}, "from 0 to 32"),
        (Settings, {"preset": "paper", "adapt": True}, "no adapt"),
        (CaelliSettings, {"coupling": "x"}, "mass-action"),
    ],
)
def test_impossible_settings_are_refused(kind, given, cause):
    with pytest.raises(ArtexError, match=cause):
        kind(**given)


def test_settings_take_their_text_from_the_command_line():
    assert Settings(scales="4,1", region="3") == Settings(scales=[1, 4], region=3)
    assert Settings(scales="none").scales == ()
