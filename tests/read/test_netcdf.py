"""What xarray writes, as NetCDF or Zarr, reads as the object that it was written from."""

import pickle

import numpy as np
import pyproj
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from artex_scale.core.errors import ArtexError
from artex_scale.geo.cf import coordinates
from artex_scale.labels import open_labels
from artex_scale.read.formats.rasters import open_raster
from artex_scale.scene.expectation import Expectation
from tests.support.http import serve
from tests.support.scenes import UTM, opened, speckle, whole

POWER = speckle()
X, Y = 500_005 + 10.0 * np.arange(90), 4_649_995 - 10.0 * np.arange(70)
BARE = xr.Dataset({"VV": (("y", "x"), POWER[0]), "VH": (("y", "x"), POWER[1])}, {"y": Y, "x": X})
PLACED = BARE.assign_coords(coordinates(UTM, (70, 90))[0])
DATASETS = {
    "an attribute": BARE.assign_attrs(crs="EPSG:32633"),
    "a variable's attribute": BARE.assign(VV=BARE.VV.assign_attrs(crs="EPSG:32633")),
    "a grid mapping": BARE.assign_coords(spatial_ref=PLACED.spatial_ref.variable),
    "columns first": PLACED.transpose("x", "y"),
    "bands last": PLACED.to_array("band").transpose("y", "x", "band").to_dataset(name="s"),
    "a stale transform": PLACED.assign_coords(
        spatial_ref=PLACED.spatial_ref.assign_attrs(GeoTransform="0 10 0 0 0 -10").variable
    ),
}
WRITERS = {
    "a.nc": lambda data, path: data.to_netcdf(path, engine="h5netcdf"),
    "group.nc": lambda data, path: data.to_netcdf(path, engine="h5netcdf", group="a/b"),
    "classic.nc": lambda data, path: data.to_netcdf(path, engine="scipy"),
    "rising.nc": lambda data, path: data.sortby("y").to_netcdf(path, engine="h5netcdf"),
    "a.zarr": lambda data, path: data.to_zarr(path, consolidated=False),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("data", DATASETS.values(), ids=DATASETS)
def test_a_file_keeps_its_place_and_its_bands(tmp_path, data, name):
    WRITERS[name](data, tmp_path / name)
    scene = opened(tmp_path / name)
    assert (scene.georef, scene.bands) == (UTM, ("VV", "VH"))
    assert_allclose(whole(pickle.loads(pickle.dumps(scene))), np.sqrt(POWER), rtol=1e-6)


@pytest.mark.parametrize("name", ["a.nc", "classic.nc"])
def test_one_at_a_url_can_go_to_a_worker_and_a_short_one_is_refused(tmp_path, name):
    WRITERS[name](PLACED, path := tmp_path / name)
    with serve(tmp_path) as server:
        scene = pickle.loads(pickle.dumps(opened(f"{server.url}/{name}")))
        assert_allclose(whole(scene), np.sqrt(POWER), rtol=1e-6)
    (short := tmp_path / "short.nc").write_bytes(path.read_bytes()[:-9000])
    with pytest.raises(ArtexError, match="is damaged"):
        opened(short)


def test_labels_are_placed_too(tmp_path):
    codes = np.uint8(1 + (POWER[0] > 0.1))
    labels = xr.Dataset({"cover": (("y", "x"), codes)}, BARE.coords, {"crs": "EPSG:32633"})
    WRITERS["rising.nc"](labels, tmp_path / "labels.nc")
    grid = opened(PLACED).grid
    assert_array_equal(
        open_labels(tmp_path / "labels.nc").read(grid, grid.window).classes, codes - 1
    )


def test_a_grid_mapping_serves_readers_that_know_only_cf():
    mapping = {key: v for key, v in PLACED.spatial_ref.attrs.items() if "PROJCS" not in str(v)}
    assert pyproj.CRS.from_cf(mapping).to_epsg() == 32633


@pytest.mark.parametrize("group", ["", "VV/measurements"])
def test_esas_raw_zarr_form_is_refused_for_the_safe(tmp_path, group):
    raw = xr.Dataset({"grd": (("azimuth_time", "ground_range"), np.uint16(900 * POWER[0]))})
    raw.to_zarr(tmp_path / "S1C.zarr", group="VV/measurements", consolidated=False)
    with pytest.raises(ArtexError, match="SAFE"):
        opened(tmp_path / "S1C.zarr" / group)


@pytest.mark.parametrize("name", ["unheard_of", "polar_stereographic"])
def test_a_grid_mapping_that_gives_no_crs_is_refused(name):
    with pytest.raises(ArtexError, match="grid mapping that is unknown or incomplete"):
        opened(BARE.assign_coords(crs=((), 0, {"grid_mapping_name": name})))


def test_what_netcdf_holds_as_characters_and_numbers_is_understood(tmp_path):
    stack = BARE.to_array("band").assign_coords(band=np.array([b"VV", b"VH"]))
    stack.to_dataset(name="s").assign_attrs(crs=32633).to_netcdf(tmp_path / "a.nc", engine="scipy")
    scene = opened(tmp_path / "a.nc")
    assert (scene.bands, scene.georef) == (("VV", "VH"), UTM)
    mapping = PLACED.spatial_ref.assign_attrs(GeoTransform=np.array(UTM.transform.to_gdal()))
    assert opened(BARE.assign_coords(spatial_ref=mapping.variable)).georef == UTM


def test_a_layer_s_unit_is_known():
    metres, feet = (
        PLACED.assign(height=(PLACED.VV * 0 + height).assign_attrs(units=unit))
        for height, unit in [(304.8, "m"), (1000, "ft")]
    )
    expects = Expectation.of(opened(metres, layers="height"))
    assert_allclose(whole(opened(feet, expects))[2], 304.8, rtol=1e-6)


def test_a_dataset_of_one_variable_is_a_mask():
    land = (PLACED.VV > 0.2).to_dataset(name="land")
    assert_array_equal(np.isnan(whole(opened(PLACED, mask=land))[0]), POWER[0] > 0.2)


@pytest.mark.parametrize(
    ("codes", "meanings"), [("1, 2", "ice sea"), ([1, 2], ["ice", "sea"]), (np.uint8(1), "ice")]
)
def test_flags_name_the_classes_in_any_of_their_forms(codes, meanings):
    flags = xr.DataArray(np.ones((4, 4), "u1"), dims=("y", "x"))
    assert (
        open_raster(flags.assign_attrs(flag_values=codes, flag_meanings=meanings)).names[1] == "ice"
    )
