import shutil

import numpy as np
import pytest
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from artex_scale.core.errors import ArtexError
from artex_scale.geo.georef import AffineGrid, Unreferenced
from tests.support.http import serve
from tests.support.scenes import UTM, opened, read, speckle, whole, write

POWER = speckle()
ON_A_MAP = (
    f"<Coordinate_Reference_System><WKT>{UTM.crs.wkt}</WKT></Coordinate_Reference_System>"
    "<Geoposition><IMAGE_TO_MODEL_TRANSFORM>10,0,0,-12,500000,4650000"
    "</IMAGE_TO_MODEL_TRANSFORM></Geoposition>"
)


def band_info(index, name, unit):
    return (
        f"<Spectral_Band_Info><BAND_INDEX>{index}</BAND_INDEX><BAND_NAME>{name}</BAND_NAME>"
        f"<PHYSICAL_UNIT>{unit}</PHYSICAL_UNIT><SCALING_FACTOR>1.0</SCALING_FACTOR>"
        "<SCALING_OFFSET>0.0</SCALING_OFFSET><NO_DATA_VALUE_USED>true</NO_DATA_VALUE_USED>"
        "<NO_DATA_VALUE>0.0</NO_DATA_VALUE></Spectral_Band_Info>"
    )


def write_dimap(folder, bands, *, grids=None):
    xml = "" if grids else ON_A_MAP
    for i, (name, (unit, values)) in enumerate(bands.items()):
        write(folder / f"a.data/{name}.img", values, Unreferenced(), driver="ENVI")
        link = f'<DATA_FILE_PATH href="a.data/{name}.hdr"/><BAND_INDEX>{i}</BAND_INDEX>'
        xml += f"<Data_File>{link}</Data_File>{band_info(i, name, unit)}"
    for i, (name, values) in enumerate((grids or {}).items()):
        write(folder / f"a.data/grids/{name}.img", values, Unreferenced(), driver="ENVI")
        index = f"<TIE_POINT_GRID_INDEX>{i}</TIE_POINT_GRID_INDEX>"
        xml += (
            f'<Tie_Point_Grid_File><TIE_POINT_GRID_FILE_PATH href="a.data/grids/{name}.hdr"/>'
            f"{index}</Tie_Point_Grid_File><Tie_Point_Grid_Info>{index}"
            f"<TIE_POINT_GRID_NAME>{name}</TIE_POINT_GRID_NAME><OFFSET_X>0.5</OFFSET_X>"
            "<OFFSET_Y>0.5</OFFSET_Y><STEP_X>30</STEP_X><STEP_Y>35</STEP_Y></Tie_Point_Grid_Info>"
        )
    (folder / "a.dim").write_text(f"<Dimap_Document>{xml}</Dimap_Document>")
    return folder / "a.dim"


@pytest.mark.parametrize("name", ["a.dim", "a.data"])
def test_the_xml_gives_the_grid_the_units_and_the_fill(tmp_path, name):
    decibels = np.where(POWER[0] > 0.2, 0, 10 * np.log10(POWER[0]))
    write_dimap(tmp_path, {"Sigma0_VV_db": ("intensity_db", decibels)})
    scene = opened(tmp_path / name)
    assert scene.georef == AffineGrid(Affine(10, 0, 500_000, 0, -12, 4_650_000), UTM.crs)
    assert_allclose(whole(scene), np.where(POWER > 0.2, np.nan, np.sqrt(POWER))[:1], rtol=1e-5)


def test_radar_geometry_comes_from_the_tie_points(tmp_path):
    rows, cols = np.mgrid[0:71:35, 0:91:30].astype("f4")
    grids = {"latitude": 42 - rows / 1e3, "longitude": 15 + cols / 1e3, "incident_angle": 30 + cols}
    bands = {"i_VV": ("real", 3 * POWER[0]), "q_VV": ("imaginary", -4 * POWER[0])}
    scene = opened(write_dimap(tmp_path, bands, grids=grids), layers="incidence")
    assert scene.bands == ("VV",)
    assert_allclose(scene.georef.to_world(45.5, 10.5), (15.045, 41.99), atol=1e-5)
    assert_allclose(whole(scene), [5 * POWER[0], 30 + np.indices((70, 90))[1]], rtol=1e-5)


def test_a_missing_band_and_damaged_xml_are_named(tmp_path):
    path = write_dimap(tmp_path, {"Sigma0_VV": ("intensity", POWER[0])})
    (tmp_path / "a.data/Sigma0_VV.img").unlink()
    with pytest.raises(ArtexError, match=r"lacks a\.data/Sigma0_VV\.img"):
        opened(path)
    path.write_text(path.read_text()[:-9])
    with pytest.raises(ArtexError, match=r"a\.dim is damaged"):
        opened(path)


def test_a_geotiff_has_its_band_names_in_a_private_tag(tmp_path):
    xml = f"<Dimap_Document>{band_info(0, 'Amplitude_HV', 'amplitude')}</Dimap_Document>"
    Image.fromarray(POWER[0]).save(tmp_path / "a.tif", tiffinfo={65000: xml})
    scene = opened(tmp_path / "a.tif")
    assert (scene.bands, scene.units) == (("HV",), "amplitude")


def test_that_tag_is_also_read_in_a_zip_and_from_a_server(tmp_path):
    xml = f"<Dimap_Document>{band_info(0, 'Amplitude_HV', 'amplitude')}</Dimap_Document>"
    Image.fromarray(POWER[0]).save(tmp_path / "a.tif", tiffinfo={270: "a", 65000: xml})
    zipped = shutil.make_archive(tmp_path / "b", "zip", tmp_path, "a.tif")
    with serve(tmp_path) as server:
        for scene in map(opened, (zipped, f"{server.url}/a.tif")):
            assert scene.bands == ("HV",)
            assert_array_equal(whole(scene), POWER[:1])


def test_a_folder_of_envi_bands_is_one_scene(tmp_path):
    planes = {"Sigma0_HH": POWER[0], "Sigma0_HV": POWER[1], "IA": POWER[0] + 30}
    for name, plane in (planes | {"valid": (POWER[0] < 0.2).astype("u1")}).items():
        write(tmp_path / f"ice/{name}.img", plane, Unreferenced(), driver="ENVI")
    expected = np.where(POWER[0] < 0.2, [*np.sqrt(POWER), POWER[0] + 30], np.nan)
    assert_array_equal(read(tmp_path / "ice", layers="incidence", mask="valid=0"), expected)


def test_three_real_exports_of_one_product_agree(data):
    scenes = [opened(data / f"products/s1-snap-dimap/slc.{kind}") for kind in ("dim", "tif", "nc")]
    for scene in scenes:
        assert scene.bands == ("C11", "C22", "coherence12_re", "coherence12_im")
        assert scene.georef.transform.almost_equals(scenes[0].georef.transform)
        assert_array_equal(whole(scene), whole(scenes[0]))
