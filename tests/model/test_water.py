import importlib.util
import shutil
from pathlib import Path

import numpy as np
import pytest
import rioxarray
import xarray
from click.testing import CliRunner

import artex_scale as artex
from artex_scale import ArtexError, classify, load_model
from artex_scale.cli import artex as command
from artex_scale.jobs.summary import IncompleteError
from artex_scale.simulate import FLOOD, LAND, RIVER, SAND, Flood
from tests.support import terrain
from tests.support.cluster import Cluster
from tests.support.scenes import write
from tests.support.tiles import read
from tests.support.valleys import BANDS, Valley, power

DRY, WATER, FLOODED, DARK = 1, 2, 3, 4
FIELD, CALM, WIND = (-9, -16), (-22, -28), (-11, -25)
EVERYTHING = {"confidence": True, "probabilities": True, "novelty": True, "unknown": True}


def painted(*parts, shape=(128, 128)):
    """Power, from pairs of a place and its levels in dB, over fields."""
    decibels = np.empty((2, *shape))
    for place, levels in [(np.s_[:, :], FIELD), *parts]:
        for plane, level in zip(decibels, levels, strict=True):
            plane[place] = level
    return power(decibels)


def mapped(path, values, names=BANDS, **options):
    return classify("water", write(path, values, names=names), **options).values


@pytest.fixture(scope="module")
def valley(tmp_path_factory):
    return (made := Valley(seed=3, earlier=2)), *made.write(tmp_path_factory.mktemp("valley"))


@pytest.mark.parametrize(
    ("levels", "expected"),
    [(FIELD, DRY), ((-14, -22), DRY), (CALM, WATER), ((-21, -24), WATER), (WIND, WATER)],
)
def test_a_scene_may_be_all_land_or_all_sea(tmp_path, levels, expected):
    assert (mapped(tmp_path / "s.tif", painted((np.s_[:, :], levels))) == expected).mean() > 0.995


def test_wind_on_part_of_a_lake_leaves_it_whole(tmp_path):
    lake = painted((np.s_[20:110, 20:110], CALM), (np.s_[20:110, 60:110], (-14, -25)))
    assert (mapped(tmp_path / "s.tif", lake)[22:108, 22:108] == WATER).mean() > 0.99


@pytest.mark.parametrize("top", range(60, 65))
def test_a_narrow_river_is_found_wherever_it_lies(tmp_path, top):
    classes = mapped(tmp_path / "s.tif", painted((np.s_[top : top + 3], CALM)))
    assert (classes[top + 1] == WATER).mean() > 0.97
    assert (np.delete(classes, range(top - 1, top + 4), 0) == DRY).mean() > 0.999


@pytest.mark.parametrize(
    ("names", "bands"),
    [
        (("HH", "HV"), [0, 1]),
        (("VH", "VV"), [1, 0]),
        (None, [1, 0]),
        *(((name,), [name in ("VH", "HV")]) for name in ("VV", "HH", "VH", "HV")),
    ],
)
def test_any_polarisations_serve(tmp_path, names, bands):
    values = painted((np.s_[:40], CALM))[list(map(int, bands))]
    classes = mapped(tmp_path / "s.tif", values, names)
    assert (classes[:38] == WATER).mean() > 0.99
    assert (classes[43:] == DRY).mean() > 0.999


@pytest.mark.parametrize("stored", [lambda power: power, lambda power: 10 * np.log10(power)])
def test_gamma0_gives_the_map_of_its_sigma0(tmp_path, stored):
    sigma0 = painted((np.s_[:60], (-17, -25)))
    expected = mapped(tmp_path / "a.tif", stored(sigma0))
    found = mapped(tmp_path / "b.tif", stored(sigma0 * 10**0.1), ("Gamma0_VV", "Gamma0_VH"))
    assert (found == expected).mean() > 0.9995


@pytest.mark.parametrize(
    ("name", "stored", "names", "remedy"),
    [
        ("raw.tif", lambda p: np.uint16(500 * p**0.5), BANDS, "no calibrated .* whole product"),
        ("picture.tif", lambda p: np.uint8(200 * p**0.5), BANDS, "no calibrated"),
        ("amplitude.tif", np.sqrt, BANDS, "correct --units"),
        ("nameless.tif", lambda p: p[0], None, "put VV, VH, HH or HV"),
        ("ALOS2_x.tif", lambda p: p, ("HH", "HV"), r"another wavelength \(ALOS\).*artex label"),
        ("N35E138_20_sl_HH_F02DAR.tif", lambda p: np.uint16(1e4 * p[0]), None, "wavelength"),
    ],
)
def test_a_scene_that_it_would_map_wrongly_is_refused(tmp_path, name, stored, names, remedy):
    with pytest.raises(ArtexError, match=remedy):
        mapped(tmp_path / name, stored(painted()), names)
    assert not artex.info(tmp_path / name, model="water")["suits_model"]


@pytest.mark.parametrize("earlier", [1, 2])
def test_a_baseline_tells_the_flood_from_the_river_and_from_sand(tmp_path, earlier):
    flood = Flood(seed=5, dry_dates=earlier)
    days = flood.days[: earlier + 1]
    *before, scene = (flood.on(day).write_scene(tmp_path / f"{day}.tif") for day in days)
    classes, truth = classify("water", scene, baseline=before).values, flood.truth(days[-1])
    for code, expected in {LAND: DRY, RIVER: WATER, FLOOD: FLOODED, SAND: DARK}.items():
        assert (classes[truth == code] == expected).mean() > 0.93


def test_a_lake_stays_water_in_a_gale_and_after_it(tmp_path):
    lake = np.s_[20:110, 20:110]
    calm, gale = painted((lake, CALM)), painted((lake, (-9, -22)))
    before = write(tmp_path / "20240501.tif", calm, names=BANDS)
    assert (mapped(tmp_path / "20240513.tif", gale, baseline=before)[lake] == WATER).mean() > 0.95
    write(before, painted((lake, WIND)), names=BANDS)
    assert (mapped(tmp_path / "20240513.tif", calm, baseline=before)[lake] == WATER).mean() > 0.95


def test_a_dem_rules_out_high_ground_and_slopes_but_not_a_mountain_lake(tmp_path):
    columns = np.indices((400, 600))[1]
    heights = np.interp(columns, [100, 160, 300, 340, 599], [100, 160, 161, 190, 191])
    heights[150:250, 200:280] = 158
    places = np.s_[:, 20:80], np.s_[150:250, 200:280], np.s_[:100, 125:150], np.s_[:100, 380:420]
    values = painted(*((place, CALM) for place in places), shape=heights.shape)
    dem = write(tmp_path / "dem.tif", heights.astype("f4"))
    for options, expected in [({}, [1, 1, 1, 1]), ({"dem": dem}, [1, 1, 0, 0])]:
        is_water = mapped(tmp_path / "s.tif", values, **options) == WATER
        assert [is_water[place].mean() for place in places] == pytest.approx(expected, abs=0.1)


def test_a_dem_of_other_ground_is_refused(tmp_path):
    dem = terrain.write_dem(tmp_path / "dem.tif", terrain.level(5), terrain.Site(20, 10))
    with pytest.raises(ArtexError, match="has no heights"):
        mapped(tmp_path / "s.tif", painted(), dem=dem)


def test_a_zip_and_the_copernicus_dem_are_the_whole_job(tmp_path):
    overpass, ground = terrain.Pass(), terrain.level(300)
    beta0 = overpass.image(ground, lambda east, north: np.where(abs(east) < 200, 0.003, 0.12))
    beta0 *= np.random.default_rng(0).gamma(4.4, 1 / 4.4, beta0.shape)
    product = overpass.write(tmp_path, beta0, zipped=True)
    with terrain.copernicus(tmp_path):
        for south in (41, 42):
            for west in (14, 15):
                terrain.write_copernicus_tile(
                    tmp_path / "tiles", terrain.level(255), overpass.site, west, south
                )
        words = ["classify", "water", product, "--dem", "copernicus", "-o", tmp_path / "maps"]
        assert CliRunner().invoke(command, list(map(str, words))).exit_code == 0
    shares = np.bincount(read(next(tmp_path.glob("maps/*.tif"))).ravel())[1:3]
    assert shares[1] / shares.sum() == pytest.approx(0.2, abs=0.03)


def test_no_bit_depends_on_chunks_workers_or_the_route(tmp_path, valley):
    _, scenes, dem = valley
    values = read(scenes[-1])
    values[:, 100:140, 200:330] = np.nan
    scene = write(tmp_path / scenes[-1].name, values, names=BANDS)
    options = EVERYTHING | {"baseline": scenes[:-1], "dem": dem}
    whole = classify("water", scene, **options).compute()
    assert (whole.classes == 255).sum() == 40 * 130
    xarray.testing.assert_equal(classify("water", scene, chunk=77, **options).compute(), whole)
    chunked = rioxarray.open_rasterio(scene, chunks=150)
    assert (classify("water", chunked, **options).classes.values == whole.classes.values).all()
    with Cluster(tmp_path / "cluster", workers=1) as cluster:
        classify("water", scene, tmp_path / "maps", chunk=200, scheduler=cluster.address, **options)
    assert (read(tmp_path / "maps" / scene.name)[0] == whole.classes).all()


def test_each_scene_of_an_archive_has_a_baseline_of_its_own_polarisations(tmp_path, valley):
    made, scenes, _ = valley
    for number, scene in enumerate(scenes):
        shutil.copy(scene, tmp_path)
        write(tmp_path / f"hv_2024060{number + 1}.tif", read(scene)[1], names=["HV"])
    summary = classify("water", tmp_path, tmp_path / "maps", baseline=tmp_path)
    assert len(summary.mapped) == 4
    for name in scenes[-1].name, "hv_20240603.tif":
        assert (read(tmp_path / "maps" / name)[0][made.truth() == FLOOD] == FLOODED).mean() > 0.9


def test_a_pipeline_takes_it_for_its_model(tmp_path, valley):
    _, scenes, dem = valley
    (tmp_path / "job.toml").write_text(
        f"model = 'water'\nscenes = '{scenes[0].parent}'\n"
        f"[read]\nbaseline = '{scenes[0].parent}'\ndem = '{dem}'\n"
        "[output]\nfolder = 'water'\nreport = true\n[mosaic]\nby = 'day'\n"
        "[summarise]\nclass = 'flood'\n"
    )
    assert {each.status for each in artex.run(tmp_path / "job.toml").products} == {"made"}
    assert {each.status for each in artex.run(tmp_path / "job.toml").products} == {"skipped"}


def test_a_file_of_that_name_comes_first_and_a_folder_does_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "s.tif", painted(), names=BANDS)
    for status in ("made", "skipped"):
        assert classify("water", "s.tif", "water").scenes[0].status == status
    assert artex.info("water")["preset"] == "water"
    shutil.rmtree("water")
    shutil.copy(Path(__file__).parents[1] / "stored/format-2/caelli.artex", "water")
    assert artex.info("water")["preset"] == "caelli"


def test_one_unsuitable_scene_stops_no_other(tmp_path):
    write(tmp_path / "in/good.tif", painted(), names=BANDS)
    write(tmp_path / "in/raw.tif", np.uint16(500 * painted() ** 0.5), names=BANDS)
    with pytest.raises(IncompleteError):
        classify("water", tmp_path / "in", tmp_path / "out")
    assert [path.name for path in tmp_path.glob("out/*.tif")] == ["good.tif"]


def test_its_fingerprint_changes_only_with_its_maps(tmp_path):
    load_model("water").save(tmp_path / "copy.artex")
    assert load_model(tmp_path / "copy.artex").fingerprint[:16] == "7e5251102e2bbd01"


def test_the_script_makes_it_again(data):
    script = Path(__file__).parents[2] / "scripts/teach_water.py"
    spec = importlib.util.spec_from_file_location("teach_water", script)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    taught = module.teach(list(data.glob("tasks/water-events/*[0-9].tif")))
    assert taught.fingerprint == load_model("water").fingerprint
