"""One scene, stored in every basis and layout."""

from itertools import combinations_with_replacement

import numpy as np
import pytest
import xarray
from numpy.testing import assert_allclose, assert_array_equal

import artex_scale as artex
from artex_scale.core.errors import ArtexError
from artex_scale.geo.georef import Unreferenced
from artex_scale.read.find import find_scenes
from artex_scale.scene.expectation import Expectation
from tests.read.test_providers import write_gcov
from tests.read.test_snap import write_dimap
from tests.support.scenes import UTM, in_tiles, opened, read, whole, write

ROOT2 = np.sqrt(2)


def noise(shape, seed):
    return np.random.default_rng(seed).normal(size=(3, *shape, 2)) @ (0.1, 0.1j)


HH, HV, VV = noise((70, 90), 0) * [[[1]], [[0.4]], [[1]]]


def vectors(hh, hv, vv):
    pauli = np.array([hh + vv, hh - vv, 2 * hv]) / ROOT2
    return {"T3": pauli, "T4": [*pauli, 0 * hh], "C3": [hh, ROOT2 * hv, vv], "C4": [hh, hv, hv, vv]}


def terms(kind, vector=None):
    vector = vectors(HH, HV, VV)[kind] if vector is None else vector
    planes = {}
    for i, j in combinations_with_replacement(range(len(vector)), 2):
        name, term = f"{kind[0]}{i + 1}{j + 1}", (vector[i] * np.conj(vector[j])).astype("c8")
        parts = {f"{name}_real": term.real, f"{name}_imag": term.imag}
        planes |= {name: term.real} if i == j else parts
    return planes


def polsarpro(folder, planes, *, headers=True):
    folder.mkdir(parents=True)
    rows, columns = next(iter(planes.values())).shape
    (folder / "config.txt").write_text(f"Nrow\r\n{rows}\r\n-----\r\nNcol\r\n{columns}\r\n-----\r\n")
    for name, plane in planes.items():
        plane.tofile(folder / f"{name}.bin")
        if headers:
            (folder / f"{name}.bin.hdr").write_text(
                f"ENVI\nsamples = {columns}\nlines = {rows}\nbands = 1\nheader offset = 0\n"
                f"data type = {6 if plane.dtype.kind == 'c' else 4}\ninterleave = bsq\n"
                "byte order = 0\nmap info = {UTM,1,1,0.0,0.0,1.0,1.0,30,North}\n"
            )
    return folder


def stacked(folder, planes):
    return write(folder / "a.tif", list(planes.values()), names=list(planes))


def as_files(folder, planes, prefix=""):
    for name, plane in planes.items():
        write(folder / f"{prefix}{name}.tif", plane)
    return find_scenes(folder)[0]


def snap(folder, planes):
    return write_dimap(folder, {name: ("", plane) for name, plane in planes.items()})


S = {name: plane.astype("c8") for name, plane in {"HH": HH, "HV": HV, "VH": HV, "VV": VV}.items()}
SINCLAIR = dict(zip(("s11", "s12", "s21", "s22"), S.values(), strict=True))
PARTS = {f"{k}_{name}": p for name, v in S.items() for k, p in [("i", v.real), ("q", v.imag)]}
GCOV = {
    a + b: abs(S[a]) ** 2 if a == b else S[a] * S[b].conj()
    for a, b in combinations_with_replacement(("HH", "HV", "VV"), 2)
}
LAYOUTS = {
    "C3": lambda f: polsarpro(f / "C3", terms("C3")),
    "C4": lambda f: polsarpro(f / "C4", terms("C4")),
    "T4": lambda f: polsarpro(f / "T4", terms("T4")),
    "no headers": lambda f: polsarpro(f / "T3", terms("T3"), headers=False),
    "S2": lambda f: polsarpro(f / "S2", SINCLAIR),
    "S2, no headers": lambda f: polsarpro(f / "S2", SINCLAIR, headers=False),
    "SNAP": lambda f: snap(f, terms("C3")),
    "SNAP, complex": lambda f: snap(f, PARTS),
    "one GeoTIFF": lambda f: stacked(f, terms("C3")),
    "GeoTIFFs": lambda f: as_files(f, terms("T3")),
    "complex GeoTIFF": lambda f: stacked(f, {name: S[name] for name in ("VV", "VH", "HH")}),
    "complex GeoTIFFs": lambda f: as_files(f, S, "x_"),
    "GCOV": lambda f: write_gcov(f / "a.h5", GCOV),
    "xarray": lambda f: xarray.Dataset({name: (("y", "x"), v) for name, v in S.items()}),
}


@pytest.fixture(scope="module")
def t3(tmp_path_factory):
    return opened(polsarpro(tmp_path_factory.mktemp("t3") / "T3", terms("T3")))


@pytest.mark.parametrize("make", LAYOUTS.values(), ids=LAYOUTS)
def test_every_basis_and_layout_gives_the_same_bands(tmp_path, t3, make):
    scene = opened(make(tmp_path))
    assert (scene.bands, scene.layers) == (t3.bands, t3.layers)
    assert_allclose(whole(scene) ** 2, whole(t3) ** 2, rtol=1e-4, atol=1e-7)
    assert_array_equal(in_tiles(scene, 37), whole(scene))


def test_the_bands_are_the_pauli_powers_and_their_coherences():
    stored = terms("T3", noise((70, 90), 1))
    stored = {name: (stored[name] + plane) / 2 for name, plane in terms("T3").items()}
    scene = opened(xarray.Dataset({name: (("y", "x"), plane) for name, plane in stored.items()}))
    bands = dict(zip(scene.bands, whole(scene) ** 2, strict=True))
    floor = 1e-3 * (bands["T11"] + bands["T22"] + bands["T33"])
    for name, term in stored.items():
        i, j = name[1:3]
        if i == j:
            assert_allclose(bands[name], term, rtol=1e-5)
        else:
            coherence = np.log(bands[f"coherence{name[1:6]}"]) * (4 if j == "3" else 1)
            norm = np.sqrt((bands[f"T{i}{i}"] + floor) * (bands[f"T{j}{j}"] + floor))
            assert_allclose(coherence * norm, term, atol=1e-5)


def test_a_folder_is_one_scene_and_polsarpros_stand_in_for_a_grid_is_none(tmp_path):
    folder = polsarpro(tmp_path / "site/T3", terms("T3"))
    (folder / "entropy.bin").write_bytes(b"other")
    assert find_scenes(f"{tmp_path}/**") == find_scenes(f"{folder}/T*.bin") == [str(folder)]
    assert opened(folder).georef == Unreferenced()
    assert opened(as_files(tmp_path / "placed", terms("T3"))).georef == UTM


def test_two_channels_in_either_basis(tmp_path):
    covariance = read(polsarpro(tmp_path / "C2", terms("C2", [HH, VV])))
    coherency = read(polsarpro(tmp_path / "T2", terms("T2", vectors(HH, HV, VV)["T3"][:2])))
    assert_allclose(coherency**2, covariance**2, rtol=1e-3, atol=1e-7)
    assert_allclose(covariance[:2], abs(np.array([HH, VV])), atol=1e-4)


@pytest.mark.parametrize(
    ("bands", "planes"),
    [(("HH", "HV", "VV"), [HH, HV, VV]), (("C11", "C22", "C33"), [HH, ROOT2 * HV, VV])],
)
def test_a_model_of_some_powers_gets_them_from_any_matrix(tmp_path, bands, planes):
    folder = polsarpro(tmp_path / "T3", terms("T3"))
    assert_allclose(read(folder, Expectation(bands, (), "power")), np.abs(planes), atol=1e-4)


def test_nodata_in_any_term_is_nodata(tmp_path):
    planes = terms("C3")
    planes["C23_imag"][5, 5], planes["C11"][6, 6], planes["C12_real"][7, 7] = np.nan, -9999, 0
    for plane in planes.values():
        plane[8, 8] = 0
    assert np.argwhere(np.isnan(read(stacked(tmp_path, planes))[0]))[:, 0].tolist() == [5, 6, 8]


def test_a_folder_that_lacks_a_term_or_its_size_is_refused(tmp_path):
    folder = polsarpro(tmp_path / "T3", terms("T3"), headers=False)
    (folder / "T23_imag.bin").rename(tmp_path / "kept")
    with pytest.raises(ArtexError, match="lacks T23_imag"):
        opened(folder)
    (folder / "T23_imag.bin").write_bytes((tmp_path / "kept").read_bytes()[:-4])
    with pytest.raises(ArtexError, match=r"T23_imag\.bin does not hold the 70 × 90 pixels"):
        opened(folder)
    (folder / "config.txt").unlink()
    with pytest.raises(ArtexError, match="size of its images is unknown"):
        opened(folder)


@pytest.mark.parametrize("phase", [np.pi / 2, np.pi])
def test_classes_that_differ_only_in_phase_are_told_apart_in_either_basis(tmp_path, phase):
    rows, columns = np.indices((128, 128))
    truth = (1 + (columns >= 64)).astype("u1")
    hh, hv, other = noise(truth.shape, 1)
    vv = (0.8 * hh + 0.6 * other) * np.exp(1j * np.where(truth == 1, phase, -phase * (phase < 3)))
    t3, c3 = (
        polsarpro(tmp_path / kind, terms(kind, vectors(hh, 0.4 * hv, vv)[kind]))
        for kind in ("T3", "C3")
    )
    drawn = truth * (abs(columns % 64 - 32) < 12) * (abs(rows % 32 - 16) < 8)
    model = artex.train(t3, write(tmp_path / "l.tif", drawn, Unreferenced(), nodata=0))
    first, second = (artex.classify(model, folder).values for folder in (t3, c3))
    assert (first != truth).mean() < 0.02
    assert_array_equal(first, second)


def test_a_real_scene_is_the_same_as_t3_and_as_c3(data):
    t3, c3 = (opened(data / "products/polsarpro/full_pol" / kind) for kind in ("T3", "C3"))
    assert t3.georef == c3.georef != Unreferenced()
    assert_allclose(whole(t3), whole(c3), rtol=1e-3)


def test_real_crops_are_mapped_far_better_than_by_a_forest(data, tmp_path):
    matrix, labels = data / "tasks/polsar-crops/T3", data / "tasks/crops"
    artex.classify(artex.train(matrix, labels / "train.tif"), matrix, tmp_path / "map.tif")
    assert artex.evaluate(tmp_path / "map.tif", labels / "test.tif").to_json()["error"] < 0.061 / 2


def test_a_matrix_in_dask_chunks_and_its_copy_give_the_same_bands(tmp_path, t3):
    planes = {name: (("y", "x"), plane) for name, plane in terms("T3").items()}
    artex.ingest(xarray.Dataset(planes).chunk(32), tmp_path / "copy.zarr")
    assert opened(tmp_path / "copy.zarr").bands == t3.bands
    assert_array_equal(read(tmp_path / "copy.zarr"), whole(t3))


@pytest.mark.parametrize(
    "names", [["t11", "t12", "t21", "t22"], [f"c{n}" for n in range(45)], ["c11", "c22", "chip"]]
)
def test_tiles_that_are_named_like_terms_are_scenes_of_their_own(tmp_path, names):
    files = [write(tmp_path / f"{name}.tif", np.abs(HH) ** 2) for name in sorted(names)]
    for given in (tmp_path, tmp_path / "*.tif", files):
        assert list(map(str, find_scenes(given))) == list(map(str, files))
