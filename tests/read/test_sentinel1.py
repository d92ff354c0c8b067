import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from artex_scale.core.errors import ArtexError
from artex_scale.core.window import Window
from artex_scale.read.formats.containers import ProductFile, members_of
from artex_scale.read.sentinel1 import annotation
from artex_scale.scene.expectation import Expectation
from artex_scale.scene.times import RelativeOrbit, iso
from artex_scale.scene.units import DARK
from artex_scale.storage.files import filesystem
from tests.support import sentinel1 as made
from tests.support.http import serve
from tests.support.s3 import s3, s3_port  # noqa: F401
from tests.support.scenes import in_tiles, opened, read, whole
from tests.support.sentinel1 import sigma0, with_pixels, write_safe

NUMBERS = made.digital_numbers()
ROWS, COLS = np.indices(made.SHAPE)


@pytest.mark.parametrize("layout", ["safe", "zip", "cog", "aws"])
def test_every_layout_is_calibrated_on_disk_and_at_a_url(tmp_path, layout):
    path = write_safe(tmp_path, NUMBERS, layout=layout)
    with serve(tmp_path) as server:
        for source in (path, f"{server.url}/{path.name}"):
            scene = opened(source)
            assert (scene.bands, iso(scene.time)) == (("VV", "VH"), "2025-03-01T05:11:22.594441Z")
            assert scene.name.startswith(made.NAME)
            assert_allclose(whole(scene) ** 2, sigma0(NUMBERS), rtol=1e-5)


def test_the_aws_layout_in_a_bucket(tmp_path, s3):  # noqa: F811
    files, bucket = filesystem(s3)
    files.put(str(write_safe(tmp_path, NUMBERS, layout="aws")), f"{bucket}/{made.NAME}", True)
    assert_allclose(read(f"{s3}/{made.NAME}/") ** 2, sigma0(NUMBERS), rtol=1e-5)


@pytest.mark.parametrize("kind", [{"processor": 2.84}, {"processor": 2.36}, {"mode": "S3"}])
def test_noise_without_azimuth_tables(tmp_path, kind):
    planes = read(write_safe(tmp_path, NUMBERS, **kind))
    assert_allclose(planes**2, sigma0(NUMBERS, old=True), rtol=1e-5)


def test_noise_is_not_removed_twice(tmp_path):
    planes = read(write_safe(tmp_path, NUMBERS, denoised=True))
    assert_allclose(planes, NUMBERS / made.gain(ROWS, COLS), rtol=1e-5)


def test_borders_are_nodata_and_a_lake_below_the_noise_is_dark(tmp_path):
    numbers = NUMBERS.copy()
    numbers[:, :, :9], numbers[:, 40:60, 50:90] = 0, 3
    planes = read(write_safe(tmp_path, numbers), units="db")
    assert_array_equal(np.isnan(planes), numbers == 0)
    assert_allclose(planes[:, 40:60, 50:90], DARK)


def test_the_fringe_of_an_old_product_is_nodata_in_any_window(tmp_path):
    fringe = (COLS < 4 + ROWS // 20) | (COLS >= 190) | (ROWS < 2)
    numbers = np.where(fringe, NUMBERS % 9, NUMBERS)
    numbers[:, 40:60, 50:90], numbers[:, 70:90, 1] = 3, 99
    scene = opened(write_safe(tmp_path, numbers, processor=2.72))
    assert_array_equal(np.isnan(whole(scene)), [fringe, fringe])
    assert_array_equal(in_tiles(scene, 37), whole(scene))


def test_the_cog_converter_is_not_taken_for_the_processor(tmp_path):
    numbers = np.where(COLS < 9, 3, NUMBERS)  # which an old product's fringe would swallow
    assert np.isfinite(read(write_safe(tmp_path, numbers, layout="cog"))).all()


def test_real_manifests_give_the_processor_and_the_orbit(data):
    (path,) = data.glob("products/s1-safe-grd-rome/*/manifest.safe")
    manifest = annotation.read_manifest(ProductFile.at(str(path)))
    assert (manifest.processor, manifest.orbit) == (3.4, RelativeOrbit(22, "descending"))


def test_the_annotation_gives_place_and_incidence(tmp_path):
    path = write_safe(tmp_path, NUMBERS)
    scene = opened(path / "manifest.safe", Expectation(("VH",), ("incidence",), "db"))
    assert_allclose(scene.georef.to_pixels(*made.lon_lat(33, 71)), (71.5, 33.5), atol=0.01)
    expected = [np.sqrt(sigma0(NUMBERS[1])), made.incidence(ROWS, COLS)]
    assert_allclose(whole(scene), expected, rtol=1e-5)
    assert_array_equal(in_tiles(pickle.loads(pickle.dumps(scene)), 37), whole(scene))


@pytest.mark.parametrize(
    ("files", "lack"),
    [
        ("measurement/*", "its measurement TIFFs"),
        ("**/noise-*vh*", "the noise XML for VH"),
        ("**/calibration-*", "the calibration XML for VV"),
        ("manifest.safe", "manifest.safe"),
    ],
)
def test_what_a_product_lacks_is_named(tmp_path, files, lack):
    path = write_safe(tmp_path, NUMBERS)
    for file in list(path.glob(files)):
        file.unlink()
    with pytest.raises(ArtexError, match=f"SAFE lacks {lack}"):
        opened(path)


def test_one_polarisation_of_two_is_read_with_a_warning(tmp_path, caplog):
    path = write_safe(tmp_path, NUMBERS)
    next(path.glob("measurement/*vh*")).unlink()
    assert opened(path).bands == ("VV",)
    assert "lacks its VH" in caplog.text


def test_an_slc_and_a_tiff_of_another_size_are_refused(tmp_path):
    with pytest.raises(ArtexError, match="type 'SLC'"):
        opened(write_safe(tmp_path / "slc", NUMBERS, kind="SLC"))
    with pytest.raises(ArtexError, match="its annotation is for 120 × 200"):
        opened(write_safe(tmp_path / "cut", NUMBERS[:, :50]))


def test_real_calibration_and_noise_agree_with_xarray_sentinel(data, tmp_path):
    sentinel1 = pytest.importorskip("xarray_sentinel.sentinel1")
    path = with_pixels(next(data.glob("products/s1-safe-grd-rome/*.SAFE")), tmp_path)
    window = Window(5000, 3000, 5700, 3100)  # in the first subswath, the one it has noise for
    place = {"line": np.arange(5000, 5700), "pixel": np.arange(3000, 3100)}

    def table(opener, files, name):
        return opener(next(path.glob(f"annotation/{files}")))[name]

    gain = table(sentinel1.open_calibration_dataset, "*/calibration-*", "sigmaNought")
    noise = table(sentinel1.open_noise_range_dataset, "*/noise-*", "noiseRangeLut").interp(place)
    bursts = table(sentinel1.open_noise_azimuth_dataset, "*/noise-*", "noiseAzimuthLut")
    denoised = np.sqrt(300**2 - noise * bursts.interp(line=place["line"]))
    theirs = sentinel1.calibrate_intensity(denoised, gain)
    assert_allclose(opened(path, dem="none").read_date(window)[0] ** 2, theirs, rtol=2e-5)


@pytest.mark.parametrize(("name", "angles"), [("*_IW_*", (30, 46)), ("*_EW_*", (19, 47))])
def test_real_products_have_a_plausible_noise_floor_everywhere(data, tmp_path, name, angles):
    path = with_pixels(next(data.glob(f"products/s1-safe-stactools/{name}")), tmp_path)
    scene = opened(path, layers="incidence", dem="none")
    row = Window(4000, 0, 4001, scene.shape[1])
    power, _, incidence = scene.read_date(row)[:, 0].astype(float) ** [[2], [2], [1]]
    gains = annotation.read_calibration(scene.channels[0].pixels.calibration).gains
    gain = gains["sigmaNought"].over(row)
    floor = 10 * np.log10(((300 / gain.starts[0]) ** 2 - power)[500:-500])
    assert -36 < floor.min() < floor.max() < -20
    assert_allclose(incidence[[0, -1]], angles, atol=1)


def test_real_annotation_of_both_generations_is_parsed(data):
    blocks = [
        len(annotation.read_noise(member).azimuth)
        for path in sorted(data.glob("products/s1-pyrosar/*.zip"))
        for name, member in members_of(str(path)).items()
        if "/noise-" in name
    ]
    assert blocks == [0, 0, 3, 3]
