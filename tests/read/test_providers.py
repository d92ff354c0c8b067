"""Each provider's product, made up as its documents describe it."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose

from artex_scale.core.errors import ArtexError
from artex_scale.geo.georef import Unreferenced
from artex_scale.read import read_headers, scene_name
from artex_scale.read.find import find_scenes
from artex_scale.scene.expectation import Expectation
from tests.support.http import serve
from tests.support.scenes import UTM, opened, read, speckle, whole, write

POWER = speckle()
AMPLITUDE, DB = np.sqrt(POWER), 10 * np.log10(POWER)
ONES = np.ones(POWER.shape[1:], "f4")
HYP3 = "S1A_IW_20180128T161201_DVP_RTC30_G_g{}uned_FD6A"
OPERA = "OPERA_L2_RTC-S1_T137-292325-IW1_20221114T015919Z_20250222T234611Z_S1A_30_v1.0"
ICEYE = "ICEYE_X6_GRD_SM_153426_20211026T060946"
CAPELLA = "CAPELLA_C02_SP_GEO_HH_20210201010203_20210201010206"
NRB = "s1a-iw-nrb-20200103t170705-030639-0382d5-32tps"


def numbers(amplitude, gain):
    return (amplitude / gain).round().astype("u2")


def product(folder, base, bands, sides):
    for ending, plane in bands.items():
        write(folder / f"{base}{ending}", plane)
    for ending in sides:
        is_picture = ending.endswith(".png")
        values, driver = (ONES.astype("u1"), "PNG") if is_picture else (ONES * 0.6, "GTiff")
        write(folder / f"{base}{ending}", values, driver=driver)
    return folder


def dual(values, endings=("_VV.tif", "_VH.tif")):
    return dict(zip(endings, values, strict=True))


HYP3_SIDES = [
    ".png",
    "_rgb.png",
    "_rgb.tif",
    "_area.tif",
    "_dem.tif",
    "_inc_map.tif",
    "_ls_map.tif",
]
JAXA = numbers(AMPLITUDE, 10 ** (-83 / 20))
PRODUCTS = {
    "HyP3 power": (HYP3.format("p"), dual(POWER), HYP3_SIDES),
    "HyP3 amplitude": (HYP3.format("a"), dual(AMPLITUDE), HYP3_SIDES),
    "HyP3 dB": (HYP3.format("d"), dual(DB), HYP3_SIDES),
    "HyP3 turned to dB": ("clip_" + HYP3.format("p"), dual(DB), []),
    "OPERA": (OPERA, dual(POWER), ["_mask.tif", "_BROWSE.png", "_BROWSE_low-res.png"]),
    "CARD4L": ("s1_rtc_0445A3_N00E005_2020_01_07", dual(POWER), ["_ANGLE.tif", "_AREA.tif"]),
    "ALOS": (
        "N45E015_20",
        dual(JAXA, ("_sl_HH_F02DAR.tif", "_sl_HV_F02DAR.tif")),
        ["_date_F02DAR.tif", "_linci_F02DAR.tif", "_mask_F02DAR.tif"],
    ),
    "ALOS, calibrated by its user": ("N45E015_2007", dual(POWER, ("_sl_HH.tif", "_sl_HV.tif")), []),
    "ALOS-2 ScanSAR": (
        "ALOS2397743750-211004_WBDR2.2GUD",
        dual(JAXA, ("_HH_SLP.tif", "_HV_SLP.tif")),
        ["_LIN.tif", "_MSK.tif"],
    ),
    "RCM": (
        "RCM3_OK3308170_PK3507604_1_SC30MCPC_20250304_230019",
        dual(POWER, ("_RR.tif", "_RL.tif")),
        ["_RRRL.tif", "_RL_quickLook.tif", "_bitmask.tif"],
    ),
    "any other": ("x", dual(POWER), [".png", "_VV.png", "_ANGLE.tif", "_area.tif", "_thumb.tif"]),
}


@pytest.mark.parametrize(("base", "bands", "sides"), PRODUCTS.values(), ids=PRODUCTS)
def test_a_products_folder_is_one_calibrated_scene(tmp_path, base, bands, sides):
    folder = product(tmp_path / "product", base, bands, sides)
    zipped = shutil.make_archive(tmp_path / base, "zip", tmp_path, "product")
    as_a_shell_lists_them = sorted(folder.glob("*.tif"))
    shutil.make_archive(tmp_path / "tars" / base, "gztar", tmp_path, "product")
    for spec in (
        folder,
        f"{tmp_path}/product/**",
        as_a_shell_lists_them,
        zipped,
        tmp_path / "tars",
    ):
        (source,) = find_scenes(spec)
        assert_allclose(read(source), AMPLITUDE, rtol=2e-3)


def test_an_nrb_folder_gives_its_linear_gamma0(tmp_path):
    bands = dual(POWER, ("-vv-g-lin.tif", "-vh-g-lin.tif"))
    product(tmp_path / "S1A_NRB/measurement", NRB, bands, ["-vv-s-lin.tif", "-vv-g-log.vrt"])
    product(tmp_path / "S1A_NRB/annotation", NRB, {}, ["-dm.tif"])
    assert_allclose(read(*find_scenes(tmp_path)), AMPLITUDE, rtol=1e-6)


def test_a_product_supplies_its_layers_wherever_it_lies(tmp_path):
    folder = product(tmp_path / "product", base := HYP3.format("p"), dual(POWER), HYP3_SIDES)
    zipped = shutil.make_archive(tmp_path / base, "zip", tmp_path, "product")
    expects = Expectation(("VV",), ("incidence",), "power")
    with serve(folder) as server:
        for source in (*find_scenes(folder), zipped, f"{server.url}/{base}_VV.tif"):
            assert opened(source).spare_layers == ("incidence", "height", "area", "mask")
            assert_allclose(read(source, expects), [AMPLITUDE[0], 0.6 * ONES])
            assert np.isnan(read(source, mask="mask")).all()


def tagged(path, values, **tags):
    with rasterio.open(write(path, values), "r+") as raster:
        raster.update_tags(**tags)
    return path


@pytest.mark.parametrize("factor", [1e-9, 4e-9])
@pytest.mark.parametrize("place", ["tag", "tag of a renamed file", "JSON tag", ".xml", ".json"])
def test_iceye_is_calibrated_wherever_it_keeps_its_factor(tmp_path, factor, place):
    properties = {"iceye:calibration_factor": factor, "sar:polarizations": ["VV"]}
    tags = {"CALIBRATION_FACTOR": factor, "POLARIZATION": "VV"} if place.startswith("tag") else {}
    tags |= {"ICEYE_PROPERTIES": json.dumps(properties)} if place == "JSON tag" else {}
    name = "harbour" if "renamed" in place else ICEYE
    path = tagged(tmp_path / f"{name}.tif", numbers(AMPLITUDE[0], factor**0.5), **tags)
    xml = f"<M><polarization>VV</polarization><calibration_factor>{factor}</calibration_factor></M>"
    if text := {".xml": xml, ".json": json.dumps({"properties": properties})}.get(place):
        path.with_suffix(place).write_text(text)
    assert opened(path).bands == ("VV",)
    assert_allclose(read(path), AMPLITUDE[:1], rtol=1e-3)


def test_raw_numbers_without_their_factor_are_refused_unless_asked_for(tmp_path):
    path = write(tmp_path / f"{ICEYE}.tif", values := numbers(AMPLITUDE[:1], 1e-4))
    with pytest.raises(ArtexError, match=r"raw numbers of ICEYE.*--units amplitude"):
        opened(path)
    assert_allclose(read(path, units="amplitude"), values)
    assert_allclose(read(write(tmp_path / f"{ICEYE}_Cal_TC.tif", POWER[0])), AMPLITUDE[:1], 1e-6)
    before = read_headers(path).fingerprint
    path.with_suffix(".xml").write_text("<M><calibration_factor>1e-8</calibration_factor></M>")
    assert read_headers(path).fingerprint != before


@pytest.mark.parametrize("beside", [False, True])
def test_capella_is_scaled_amplitude(tmp_path, beside):
    metadata = json.dumps({"collect": {"image": {"scale_factor": 1e-4}}})
    tags = {} if beside else {"TIFFTAG_IMAGEDESCRIPTION": metadata}
    tagged(tmp_path / f"{CAPELLA}.tif", numbers(AMPLITUDE[0], 1e-4), **tags)
    write(tmp_path / f"{CAPELLA}_preview.tif", ONES.astype("u1"))
    if beside:
        (tmp_path / f"{CAPELLA}_extended.json").write_text(metadata)
    assert_allclose(read(*find_scenes(tmp_path)), AMPLITUDE[:1], rtol=1e-3)


def test_an_older_jaxa_mosaic_has_no_suffixes(tmp_path):
    for ending, plane in {"sl_HH": JAXA[0], "sl_HV": JAXA[1], "linci": JAXA[0] * 0 + 36}.items():
        write(tmp_path / f"N45E015_07_{ending}", plane, driver="ENVI")
    planes = read(*find_scenes(tmp_path), layers="local_incidence")
    assert_allclose(planes, [*AMPLITUDE, 36 * ONES], rtol=2e-3)


def write_gcov(path, terms, *, epsg=32633):
    with h5py.File(path, "w") as file:
        for frequency, step in [("A", 1), ("B", 2)]:
            grid = file.create_group(f"science/LSAR/GCOV/grids/frequency{frequency}")
            grid["xCoordinates"] = (500_005 + 10.0 * np.arange(90))[::step]
            grid["yCoordinates"] = (4_649_995 - 10.0 * np.arange(70))[::step]
            grid["projection"] = np.uint32(epsg)
            grid["projection"].attrs["epsg_code"] = epsg
            others = {"numberOfLooks": 4 * ONES, "mask": ONES.astype("u1")}
            for name, plane in (others | terms).items():
                grid.create_dataset(name, data=plane[::step, ::step], compression="gzip")
    return path


def test_nisar_gcov_is_placed_and_only_its_terms_are_bands(tmp_path):
    name = "NISAR_L2_PR_GCOV_001_030_A_019_2000_DHDH_A_20251012T060911_20251012T060925_X_001"
    write_gcov(tmp_path / f"{name}.h5", {"HVHV": POWER[1], "HHHH": POWER[0]})
    shutil.copy(tmp_path / f"{name}.h5", tmp_path / f"{name}_QA_STATS.h5")
    (source,) = find_scenes(tmp_path)
    scene = opened(source)
    assert (scene_name(source), scene.bands, scene.georef) == (name, ("HH", "HV"), UTM)
    assert scene.spare_layers == ("mask", "numberoflooks")
    assert_allclose(whole(scene), AMPLITUDE, rtol=1e-6)


def test_a_gcov_with_no_known_grid_is_refused_and_other_hdf5_is_read(tmp_path):
    with pytest.raises(ArtexError, match="lacks the coordinates or the EPSG code"):
        opened(write_gcov(tmp_path / "a.h5", {"HHHH": POWER[0]}, epsg=0))
    with h5py.File(tmp_path / "b.h5", "w") as file:
        file["VV"], file["VH"] = POWER
    assert opened(tmp_path / "b.h5").georef == Unreferenced()


@pytest.mark.parametrize(
    ("name", "bands", "backscatter"),
    [
        (f"{OPERA}_VV", None, "gamma0"),
        (HYP3.format("p").replace("_gp", "_sp") + "_VV", None, "sigma0"),
        ("snap", ["Gamma0_VV", "Gamma0_VH"], "gamma0"),
        ("earth-engine", ["VV", "angle"], "sigma0"),
        ("other", ["VV", "VH"], None),
    ],
)
def test_a_scene_knows_which_coefficient_it_holds(tmp_path, name, bands, backscatter):
    path = write(tmp_path / f"{name}.tif", POWER if bands else POWER[0], names=bands)
    assert opened(path).correction.backscatter == backscatter


def test_jaxas_mosaic_is_read_as_it_is_delivered_and_once_if_it_was_unpacked(data, tmp_path):
    (delivered,) = find_scenes(data / "products/palsar-mosaic")
    shutil.unpack_archive(shutil.copy(delivered, tmp_path), tmp_path, filter="data")
    packed, loose = opened(delivered), opened(*find_scenes(tmp_path))
    assert (packed.name, packed.bands) == ("N23W161_20_MOS_F02DAR", ("HH", "HV"))
    assert {(str(s.day), str(s.orbit)) for s in (packed, loose)} == {("2020-09-09", "ascending")}
    assert_allclose(whole(packed), whole(loose))


def test_a_damaged_tar_is_refused(tmp_path):
    product(tmp_path / "product", "x", dual(POWER), [])
    path = Path(shutil.make_archive(tmp_path / "x", "gztar", tmp_path, "product"))
    content = path.read_bytes()
    for damaged in content[:-999], content[:9000] + bytes([content[9000] ^ 1]) + content[9001:]:
        path.write_bytes(damaged)
        with pytest.raises(ArtexError, match="cut short or damaged"):
            read(path)


def test_iceyes_power_mapping_is_undone(tmp_path):
    mapping = {"function": "power", "parameters": {"scale": 2, "exponent": 0.25}}
    properties = {"iceye:calibration_factor": 1e-6, "iceye:amplitude_mapping": mapping}
    stored = ((2000 * AMPLITUDE[0]) ** 0.25 * 5000).round().astype("u2")
    stored[:3] = 0
    tagged(path := tmp_path / f"{ICEYE}.tif", stored, ICEYE_PROPERTIES=json.dumps(properties))
    with rasterio.open(path, "r+") as raster:
        raster.scales = [1 / 5000]
    assert_allclose(read(path)[0], np.where(stored, AMPLITUDE[0], np.nan), rtol=1e-3)
