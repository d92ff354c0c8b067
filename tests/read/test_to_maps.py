"""From products as they come to finished maps."""

import numpy as np
import pytest
import rasterio
import xarray as xr
from numpy.testing import assert_array_equal

from artex_scale import ArtexError, classify, ingest, train
from artex_scale.core.window import Window
from artex_scale.geo.georef import georef_of
from artex_scale.read.sources import group_scenes
from artex_scale.simulate import simulate
from tests.support import sentinel1
from tests.support.scenes import opened, whole, write

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

LAND = simulate((200, 260), bands=2)
POWER = LAND.amplitude**2


def mapped(model, scene, path, **options):
    classify(model, scene, path, **options)
    with rasterio.open(path) as raster:
        return raster.read(1, masked=True), georef_of(raster)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    scene = write(folder / "scene.tif", POWER, LAND.georef, names=["VV", "VH"])
    return train(scene, LAND.write_truth(folder / "truth.tif"))


@pytest.fixture(scope="module")
def reference(model):
    return classify(model, xr.DataArray(POWER, dims=("band", "y", "x"))).values


@pytest.mark.parametrize(
    ("values", "metadata"),
    [
        (10 * np.log10(POWER[::-1]), {"names": ["vh", "vv"]}),
        (LAND.amplitude * np.complex64(1j), {}),
        ((LAND.amplitude * 1e4).round().astype("u2"), {"scale": 1e-4, "units": "amplitude"}),
    ],
)
def test_every_form_of_a_scene_gives_the_same_map(model, reference, tmp_path, values, metadata):
    scene = write(tmp_path / "a.tif", values, LAND.georef, **metadata)
    assert (mapped(model, scene, tmp_path / "map.tif")[0] == reference).mean() > 0.999


def test_bands_last_and_x_first_give_the_same_map(model, reference):
    turned = xr.DataArray(POWER.T, dims=("x", "y", "band"))
    assert_array_equal(classify(model, turned).transpose("y", "x"), reference)


def test_nodata_in_one_band_is_nodata_in_every_output(model, tmp_path):
    values = POWER.copy()
    values[1, 50:70, 61:90] = values[0, 0, 0] = np.nan
    scene = write(tmp_path / "a.tif", values, LAND.georef)
    classify(model, scene, tmp_path / "m.tif", confidence=True, probabilities=True, novelty=True)
    for name in ("m", "m.confidence", "m.probabilities", "m.novelty"):
        with rasterio.open(tmp_path / f"{name}.tif") as raster:
            assert ((raster.read_masks() == 0) == np.isnan(values).any(axis=0)).all()


def test_a_box_gives_that_part_of_the_whole_map(model, reference, tmp_path):
    part = Window(37, 51, 120, 222)
    (west, east), (north, south) = LAND.georef.to_world([51, 222], [37, 120])
    scene = write(tmp_path / "a.tif", POWER, LAND.georef)
    classes, georef = mapped(model, scene, tmp_path / "map.tif", bbox=(west, south, east, north))
    assert georef == LAND.georef.crop(part)
    assert_array_equal(classes, reference[part.slices])


@pytest.mark.parametrize(("shape", "fill"), [((1, 1), 0.1), ((33, 65), 0.1), ((40, 40), np.nan)])
def test_tiny_and_empty_scenes_run(model, tmp_path, shape, fill):
    scene = write(tmp_path / "a.tif", np.full((2, *shape), fill, "f4"), LAND.georef)
    classes, _ = mapped(model, scene, tmp_path / "map.tif", chunk=32)
    assert_array_equal(np.ma.getmaskarray(classes), np.full(shape, np.isnan(fill)))


def test_near_and_far_range_get_the_same_classes(tmp_path):
    """Two surfaces 3 dB apart, on a swath over which they fall by 9 and 13 dB."""
    rows, cols = np.indices((384, 512))
    truth = (1 + (rows // 48 + cols // 64) % 2).astype("u1")
    angle = (30 + cols / 32).astype("f4")
    decibels = np.where(truth == 1, -6 - 0.55 * (angle - 30), -9 - 0.8 * (angle - 30))
    speckle = np.random.default_rng(0).gamma(4, 1 / 4, truth.shape)
    scene = write(
        tmp_path / "a.tif", [decibels + 10 * np.log10(speckle), angle], names=["VV", "angle"]
    )
    inside = (rows < 192) & (abs(rows % 48 - 24) < 8) & (abs(cols % 64 - 32) < 8)
    labels = write(tmp_path / "labels.tif", truth * inside, nodata=0)

    def errors(**options):
        wrong = classify(train(scene, labels, **options), scene).values != truth
        return wrong[192:].reshape(192, 4, -1).mean(axis=(0, 2))  # by quarter of the swath

    assert errors(layers="incidence").max() < 0.03
    # On so even a chequerboard the background would stand in for the angle.
    assert errors(layers="incidence", background=False).max() < 0.03
    assert errors(background=False).max() > 0.2


def test_a_zip_becomes_a_map_with_its_control_points(model, tmp_path):
    rows, cols = np.indices(sentinel1.SHAPE)
    noise = sentinel1.range_noise(rows, cols) * sentinel1.azimuth_noise(rows, cols)
    numbers = np.sqrt(POWER[:, :120, :200] * sentinel1.gain(rows, cols) ** 2 + noise)
    product = sentinel1.write_safe(tmp_path, numbers.round().astype("u2"), layout="zip")
    classes, georef = mapped(model, product, tmp_path / "map.tif")
    assert georef == opened(product).georef
    assert (classes == LAND.truth[:120, :200]).mean() > 0.9
    ingest(product, tmp_path / "copy.zarr", layers="incidence")
    copy, original = (opened(s, layers="incidence") for s in (tmp_path / "copy.zarr", product))
    assert_array_equal(whole(copy), whole(original))


CLASSIFIED = [
    "capella-spacenet6-slc/sar_??.tif",
    "capella-spacenet6-slc/sar_masked.tif",
    "opera-rtc-s1/*",
    "polygons-nc-landsat/lsat7_2000_10.tif",
    "s1-ew-seaice-envi/*",
    "s1-grd-aws-gcps/GRD/2018/*/*/*/*/*",
    "s1-grd-aws-gcps/GRD/2023/**/*.tiff",
    "s1-pyrosar/*.tif",
    "s1-snap-dimap/slc.dim",
    "s1-snap-dimap/slc.nc",
    "s1-snap-dimap/slc.tif",
    "sen1floods11/S1Hand/Bolivia*",
    "sen1floods11/S1Hand/Ghana*",
]


@pytest.mark.parametrize("pattern", CLASSIFIED)
def test_real_products_classify_with_no_preparation(data, tmp_path, pattern):
    (source,) = group_scenes(sorted(data.glob(f"products/{pattern}")))
    scene = opened(source)
    first = whole(scene)[0]
    codes = np.where(np.isnan(first), 0, 1 + (first > np.nanmedian(first))).astype("u1")
    codes[:, np.arange(codes.shape[1]) % 16 > 0] = 0
    labels = write(tmp_path / "labels.tif", codes, scene.georef, nodata=0)
    model = train(source, labels, preset="paper", voters=1, categories=8)
    classes, georef = mapped(model, source, tmp_path / "map.tif")
    assert_array_equal(np.ma.getmaskarray(classes), np.isnan(first))
    assert set(np.unique(classes.compressed())) == {1, 2}
    assert np.allclose(georef.to_world(9, 9), scene.georef.to_world(9, 9), rtol=1e-12)


def test_real_products_that_are_blank_give_blank_maps(data, model, tmp_path):
    paraguay = next(data.glob("products/sen1floods11/S1Hand/Paraguay*"))
    assert mapped(model, paraguay, tmp_path / "a.tif")[0].mask.all()
    rome = next(data.glob("products/s1-safe-grd-rome/*.SAFE"))
    co_polar = train(
        write(tmp_path / "a_VV.tif", POWER[0], LAND.georef), LAND.write_truth(tmp_path / "t.tif")
    )
    town = {"bbox": "12.48,41.98,12.5,42", "dem": rome.with_name("Rome-30m-DEM.tif")}
    assert mapped(co_polar, rome, tmp_path / "b.tif", **town)[0].mask.all()


@pytest.mark.parametrize(
    ("pattern", "lack"),
    [
        ("s1-pyrosar/*_2015*.zip", "lacks its measurement TIFFs"),
        ("s1-pyrosar/*_2021*.zip", "lacks its measurement TIFFs"),
        ("s1-safe-stactools/*_EW_*", r"ew-hh\.tiff is an empty file"),
        ("s1-safe-stactools/*_IW_*", r"001\.tiff is an empty file"),
        ("s1-stac-items/grd/*_IW_*/*.json", r"manifest\.safe does not exist"),
        ("s1-safe-grd-rome/*.SAFE", r"has 1 band \(VV\), but the model was trained on 2"),
    ],
)
def test_real_products_that_lack_something_say_what(data, model, tmp_path, pattern, lack):
    with pytest.raises(ArtexError, match=lack):
        classify(model, next(data.glob(f"products/{pattern}")), tmp_path / "map.tif")
    assert not (tmp_path / "map.tif").exists()
