"""xarray objects, Zarr and NetCDF."""

import pickle

import numpy as np
import pytest
import rasterio.shutil
import rioxarray
import xarray as xr
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal

from artex_scale.core.errors import ArtexError
from artex_scale.core.window import Window
from artex_scale.geo.cf import coordinates
from artex_scale.geo.georef import LON_LAT, AffineGrid, ControlPoint, ControlPoints, Unreferenced
from tests.support.scenes import UTM, in_tiles, opened, read, speckle, whole, write

POWER = speckle()
CORNERS = [(0, 0, 15, 42, 3), (0, 90, 15.1, 42, 4), (70, 0, 15, 41.9, 5), (70, 90, 15.1, 41.8, 6)]
GEOREFS = {
    "utm": UTM,
    "lon/lat": AffineGrid(Affine(8.983152841195215e-05, 0, -65.357108, 0, -9e-5, -14.7), LON_LAT),
    "rotated": AffineGrid(Affine(8, 6, 500_000, 6, -8, 4_650_000), UTM.crs),
    "south-up and oblong": AffineGrid(Affine(5, 0, 500_000, 0, 20, 4_650_000), UTM.crs),
    "control points": ControlPoints(tuple(ControlPoint(*corner) for corner in CORNERS)),
    "none": Unreferenced(),
}


def as_xarray(georef=UTM, values=POWER):
    coords, attrs = coordinates(georef, values.shape[1:])
    return xr.DataArray(values, coords | {"band": ["VV", "VH"]}, ("band", "y", "x"), "s", attrs)


@pytest.mark.filterwarnings("ignore:.*Zarr V3 specification")
@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("georef", GEOREFS.values(), ids=GEOREFS)
def test_georeferencing_survives_zarr(tmp_path, georef, zarr_format):
    as_xarray(georef).to_zarr(tmp_path / "a.zarr", zarr_format=zarr_format, consolidated=False)
    scene = pickle.loads(pickle.dumps(opened(tmp_path / "a.zarr")))
    assert (scene.georef, scene.bands) == (georef, ("VV", "VH"))
    assert_array_equal(in_tiles(scene, 64), np.sqrt(POWER))


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("georef", GEOREFS.values(), ids=GEOREFS)
def test_rioxarray_and_we_read_each_other(tmp_path, georef):
    path = write(tmp_path / "a.tif", POWER, georef, names=["VV", "VH"])
    with rioxarray.open_rasterio(path) as theirs:
        scene, ours = opened(theirs), as_xarray(georef).rio
        assert (scene.georef, scene.bands) == (georef, ("VV", "VH"))
        assert ours.crs == georef.crs
        if isinstance(georef, AffineGrid):
            assert ours.transform().almost_equals(georef.transform)
        if isinstance(georef, ControlPoints):
            assert [(p.row, p.col, p.x, p.y, p.z) for p in ours.get_gcps()] == CORNERS


@pytest.mark.parametrize(
    "rearrange",
    [
        lambda a: a.transpose("band", "x", "y"),
        lambda a: a.transpose("y", "x", "band"),
        lambda a: a.to_dataset("band").transpose("x", "y"),
        lambda a: a.expand_dims(time=[np.datetime64("2025-03-01")]),
        lambda a: a.chunk(x=32, y=32),
        lambda a: a.rename(x="across", y="down").transpose("across", "band", "down"),
    ],
)
def test_any_arrangement_is_the_same_scene(rearrange):
    scene = opened(rearrange(as_xarray()))
    assert (scene.georef, scene.bands) == (UTM, ("VV", "VH"))
    assert_array_equal(whole(scene), np.sqrt(POWER))


def test_an_array_without_names_has_its_bands_on_the_short_axis():
    assert_array_equal(read(xr.DataArray(POWER.transpose(1, 2, 0))), np.sqrt(POWER))


def test_a_slice_is_placed_by_its_coordinates():
    scene = opened(as_xarray().sel(band="VH").isel(y=slice(5, None), x=slice(8, None)))
    assert (scene.georef, scene.bands) == (UTM.crop(Window(5, 8, 0, 0)), ("VH",))


def test_uneven_coordinates_are_refused():
    with pytest.raises(ArtexError, match="uneven"):
        opened(as_xarray().isel(x=[0, 1, 2, 9]))


def test_attributes_give_units_scale_and_nodata():
    packed = np.where(POWER > 0.2, 7, 5000 * np.log10(POWER).clip(-6)).astype("i2")
    data = as_xarray(values=packed).assign_attrs(units="dB", scale_factor=0.002, _FillValue=7)
    expected = np.where((packed == 7).any(axis=0), np.nan, np.sqrt(POWER))
    assert_allclose(read(data), expected, rtol=1e-3)


def test_integers_that_xarray_has_masked_are_still_amplitude(tmp_path):
    numbers = (POWER * 1000 + 1).astype("u2")
    with rioxarray.open_rasterio(write(tmp_path / "a.tif", numbers, nodata=0), masked=True) as data:
        assert_array_equal(read(data), numbers)
        assert_array_equal(read(data**2.0), numbers)


def test_a_variable_of_angles_is_a_layer():
    data = as_xarray().to_dataset("band")
    scene = opened(data.assign(incidence_angle=data.VV * 0 + 35), layers="incidence")
    assert (scene.bands, whole(scene)[2, 0, 0]) == (("VV", "VH"), 35)


def test_a_damaged_store_is_an_error(tmp_path):
    as_xarray().to_dataset("band").to_zarr(tmp_path / "a.zarr", consolidated=False)
    (tmp_path / "a.zarr/VH/c/0/0").write_bytes(b"torn")
    with pytest.raises(ArtexError, match=r"a\.zarr is cut short"):
        read(tmp_path / "a.zarr")


def test_netcdf_variables_are_bands(tmp_path):
    rasterio.shutil.copy(write(tmp_path / "a.tif", POWER), tmp_path / "a.nc", driver="netCDF")
    scene = opened(tmp_path / "a.nc")
    assert scene.georef == UTM
    assert_array_equal(whole(scene), np.sqrt(POWER))
