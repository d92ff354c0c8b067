import numpy as np
import pytest
import xarray

import artex_scale as ax
from artex_scale.core.window import Window
from artex_scale.training.folds import deal_folds
from tests.support.labels import UTM, square, write_raster, write_shapes

DAYS = ["2024-05-01", "2024-05-13", "2024-05-25"]
SQUARES = [square(8, 8, 16), square(40, 8, 16), square(8, 40, 16), square(40, 40, 16)]
COVER = ["water", "water", "land", "land"]


def power(day):
    """A river in the upper left, which floods the lower left on the second day."""
    level = np.full((64, 64), 0.1)
    level[: 64 if day == DAYS[1] else 32, :32] = 0.008
    speckle = np.random.default_rng(int(day[-2:])).gamma(4, 1 / 4, level.shape)
    return (level * speckle).astype(np.float32)


def add_scenes(folder, days):
    folder.mkdir(exist_ok=True)
    return [write_raster(folder / f"{day}.tif", power(day)) for day in days]


def test_a_model_is_of_the_labels_day_alone(tmp_path):
    scenes = add_scenes(tmp_path / "in", DAYS)
    (tmp_path / "in/2024-04-19.tif").write_bytes(b"a download that was cut short")
    undated = write_shapes(tmp_path / "labels.gpkg", SQUARES, cover=COVER)
    dated = write_shapes(tmp_path / "in/labels.gpkg", SQUARES, cover=COVER, date=[DAYS[1]] * 4)
    with pytest.raises(ax.ArtexError, match="--label-date"):
        ax.train(scenes, undated)

    ax.train(scenes[1], undated, tmp_path / "a.artex")
    ax.train(tmp_path / "in", undated, tmp_path / "b.artex", label_date=DAYS[1])
    ax.train(tmp_path / "in", dated, tmp_path / "c.artex")
    assert len({(tmp_path / f"{name}.artex").read_bytes() for name in "abc"}) == 1


def test_a_polygon_is_held_out_on_all_its_dates_whichever_file_has_it(tmp_path):
    scenes, labels = [], []
    for site, top in ("north", 0), ("south", 1000):
        georef = UTM.crop(Window(top, 0, top + 64, 64))
        for day in DAYS[::2]:
            values = power(day) * (1.1 if top else 1)
            scenes.append(write_raster(tmp_path / f"{top}_{day}.tif", values, georef))
        shapes = [square(top + row, col, 8) for row in (4, 20, 36, 52) for col in (4, 52)]
        cover = ["water", "land"] * 2 + ["land"] * 4
        labels.append(write_shapes(tmp_path / f"{site}.gpkg", shapes, cover=cover))
    training = ax.train(scenes, labels, label_date="all").training
    samples, folds = training.samples, deal_folds(training).folds
    polygons = samples.files * 8 + samples.numbers
    for keys in samples.regions, folds:
        assert len(set(zip(polygons, keys, strict=True))) == 16
    assert len(set(samples.regions)) == 16


def test_each_date_of_a_cube_is_a_scene(tmp_path):
    x, y = UTM.to_world(np.arange(64) + 0.5, np.arange(64) + 0.5)
    coordinates = {"time": np.array(DAYS, "datetime64[ns]"), "y": y, "x": x}
    cube = xarray.DataArray(list(map(power, DAYS)), coordinates, attrs={"crs": "EPSG:32633"})
    labels = write_shapes(tmp_path / "a.gpkg", SQUARES, cover=COVER)
    with pytest.raises(ax.ArtexError, match="--label-date"):
        ax.train(cube, labels)
    classes = ax.classify(ax.train(cube, labels, label_date=DAYS[1]), cube)
    np.testing.assert_allclose((classes == 2).mean(["y", "x"]), [0.25, 0.5, 0.25], atol=0.03)


def test_a_list_of_dated_arrays_is_a_series(tmp_path):
    x, y = UTM.to_world(np.arange(64) + 0.5, np.arange(64) + 0.5)
    coordinates = {"time": np.array(DAYS, "datetime64[ns]"), "y": y, "x": x}
    cube = xarray.DataArray(list(map(power, DAYS)), coordinates, attrs={"crs": "EPSG:32633"})
    labels = write_shapes(tmp_path / "a.gpkg", SQUARES, cover=COVER)
    model = ax.train(list(cube), labels, series=True)
    np.testing.assert_array_equal(ax.classify(model, list(cube)), ax.classify(model, cube))


def test_a_growing_archive_leaves_a_pipelines_model_alone(tmp_path):
    add_scenes(tmp_path / "in", DAYS[1:])
    write_shapes(tmp_path / "a.gpkg", SQUARES, cover=COVER)
    (tmp_path / "job.toml").write_text(
        f'scenes = "in"\n[train]\nlabels = "a.gpkg"\nlabel_date = {DAYS[1]}\n'
        '[output]\nfolder = "out"'
    )
    ax.run(tmp_path / "job.toml")
    made = {file: file.stat().st_mtime_ns for file in (tmp_path / "out").rglob("*.[ta][ir][ft]*")}
    add_scenes(tmp_path / "in", DAYS[:1])
    ax.run(tmp_path / "job.toml")
    assert tmp_path / "out/model.artex" in made
    assert made == {file: file.stat().st_mtime_ns for file in made}


def test_only_the_maps_of_the_labels_day_are_scored(tmp_path):
    scenes = add_scenes(tmp_path / "in", DAYS)
    labels = write_shapes(tmp_path / "a.gpkg", SQUARES, cover=COVER)
    ax.classify(ax.train(scenes[1], labels), scenes, tmp_path / "maps")
    with pytest.raises(ax.ArtexError, match="--label-date"):
        ax.evaluate(tmp_path / "maps", labels)
    assert ax.evaluate(tmp_path / "maps", labels, label_date=DAYS[1]).error == 0
    assert ax.evaluate(tmp_path / "maps", labels, label_date="all").error == pytest.approx(1 / 6)


@pytest.mark.parametrize("output", [None, "map.tif", "map.zarr"])
def test_the_dates_of_a_survey_mean_nothing_to_a_series_or_its_map(tmp_path, caplog, output):
    scenes = add_scenes(tmp_path / "in", [*DAYS, "2024-06-06"])
    visits = ["2024-05-02", "2024-06-06", "2024-07-03", "2024-07-04"]
    labels = write_shapes(tmp_path / "a.gpkg", SQUARES, cover=COVER, date=visits)
    model, output = ax.train(scenes, labels, series=True), output and tmp_path / output
    made = ax.classify(model, scenes, output)
    assert ax.evaluate(output or made, labels).to_json()["pixels"] == 4 * 16**2
    assert "date" not in caplog.text
