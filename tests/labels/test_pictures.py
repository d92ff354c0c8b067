import numpy as np
import pytest
from PIL import Image

from artex_scale import ArtexError
from artex_scale.core.legend import Legend
from artex_scale.geo.georef import Unreferenced
from artex_scale.labels import open_labels
from tests.support.labels import blank_scene, codes_on, pair_scenes, small_grid

PICTURE = small_grid((120, 160), Unreferenced())
BLACK, WHITE, BLUE, GREEN = (0, 0, 0), (255, 255, 255), (0, 0, 255), (0, 128, 0)


def discs(scale=1):
    """0, with a disc of 1 and a disc of 2."""
    rows, columns = (np.indices(np.multiply(PICTURE.shape, scale)) + 0.5) / scale
    return (np.hypot(rows - 50, columns - 40) < 33) + 2 * (np.hypot(rows - 70, columns - 115) < 35)


def painted(*colours, scale=1):
    return Image.fromarray(np.array(colours, np.uint8)[discs(scale)])


def read(picture, path, *, quality=95, **options):
    picture.save(path, quality=quality)
    return codes_on(open_labels(path, **options), PICTURE)


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a.tif"])
def test_three_equal_bands_are_one(tmp_path, name):
    codes = read(painted(BLACK, WHITE, WHITE), tmp_path / name)
    np.testing.assert_array_equal(codes, 255 * (discs() > 0))


@pytest.mark.parametrize(("paper", "given"), [(BLACK, 0), (WHITE, 255), (WHITE, "#FFF")])
def test_each_colour_is_a_class_and_the_paper_is_asked_about(tmp_path, paper, given):
    picture, path = painted(paper, BLUE, GREEN), tmp_path / "a.png"
    with pytest.raises(ArtexError, match=r"\((black|white)\).*--unlabelled"):
        read(picture, path)
    codes = read(picture, path, unlabelled=given)
    np.testing.assert_array_equal(codes, np.array([-1, 1, 2])[discs()])
    assert open_labels(path, unlabelled=given).legend.colours == (BLUE, GREEN)


def test_clear_pixels_have_no_label_and_an_opaque_alpha_settles_nothing(tmp_path):
    codes = read(painted((9, 9, 0, 0), (*BLUE, 255), (*GREEN, 255)), tmp_path / "a.png")
    np.testing.assert_array_equal(codes, np.array([-1, 1, 2])[discs()])
    with pytest.raises(ArtexError, match="--unlabelled"):
        read(painted(BLACK, BLUE, GREEN).convert("RGBA"), tmp_path / "b.png")


def test_colours_find_the_classes_of_a_map(tmp_path):
    known = Legend.of({4: "forest", 7: "water"}, {4: GREEN, 7: BLUE})
    codes = read(painted(BLACK, BLUE, GREEN), tmp_path / "a.png", known=known)
    np.testing.assert_array_equal(codes, np.array([-1, 7, 4])[discs()])


def test_palettes_in_different_orders_agree(tmp_path):
    for name, order in (("a", [0, 1, 2]), ("b", [0, 2, 1])):
        picture = Image.fromarray(np.array(order, np.uint8)[discs()])
        picture.putpalette(np.array([BLACK, BLUE, GREEN], np.uint8)[order].tobytes())
        picture.save(tmp_path / f"{name}.png")
    scenes = [blank_scene(n, None, Unreferenced(), np.ones(PICTURE.shape)) for n in "ab"]
    _, (a, b) = pair_scenes(scenes, tmp_path, unlabelled=0)
    np.testing.assert_array_equal(codes_on(a, PICTURE), codes_on(b, PICTURE))


@pytest.mark.parametrize(
    ("colours", "mode"), [((BLACK, WHITE, WHITE), "L"), ((BLACK, BLUE, GREEN), "RGB")]
)
@pytest.mark.parametrize("damage", ["JPEG 95", "JPEG 60", "smoothed"])
def test_blends_make_no_class_and_no_wrong_label(tmp_path, caplog, colours, mode, damage):
    if damage == "smoothed":
        picture = painted(*colours, scale=8).convert(mode).reduce(8)
        codes = read(picture, tmp_path / "a.png", unlabelled="none")
    else:
        picture, quality = painted(*colours).convert(mode), int(damage[-2:])
        codes = read(picture, tmp_path / "a.jpg", quality=quality, unlabelled="none")
    truth = np.array([colours.index(colour) for colour in colours])[discs()]
    pairs = np.unique([truth[codes >= 0], codes[codes >= 0]], axis=1)
    assert len(set(pairs[0])) == len(set(pairs[1])) == len(pairs[0]) == len(set(colours))
    assert (codes >= 0).mean() > 0.5
    assert "blends" in caplog.text


def test_codes_that_jpeg_has_run_together_are_refused(tmp_path):
    with pytest.raises(ArtexError, match="lossy compression"):
        read(Image.fromarray(discs().astype(np.uint8)), tmp_path / "a.jpg", unlabelled="none")


def test_rare_codes_of_a_land_cover_map_are_no_blends(tmp_path):
    codes = np.repeat(np.arange(1, 9, dtype=np.uint8), 2400).reshape(PICTURE.shape)
    codes[5, :80:2] = np.arange(100, 140)
    np.testing.assert_array_equal(read(Image.fromarray(codes), tmp_path / "a.png"), codes)
