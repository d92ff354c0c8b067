"""The built-in water model, beside a threshold and a trained model.

    python -m benchmarks.water chips DATA
    python -m benchmarks.water valleys
    python -m benchmarks.water speed [--side PIXELS]

The threshold calls water where VH in dB, smoothed with σ = 2, is under -23.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio
import xarray

import artex_scale as artex
from artex_scale.simulate import FLOOD, FLOOD_LEGEND, LAND, RIVER, SAND, Flood
from benchmarks.experiments.display import show
from benchmarks.rivals import threshold_map
from benchmarks.tasks import Task, mirrored, read
from tests.support.scenes import write
from tests.support.valleys import BANDS, Valley

#: The classes of the model that are right for each of the truth.
_RIGHT = {LAND: [1], RIVER: [2], FLOOD: [3], SAND: [1, 4]}


def counts(scene: Path, labels: Path) -> np.ndarray:
    """For each method, the labelled pixels that are dry, false water, missed water and water."""
    with rasterio.open(scene) as file:
        stored = file.read(masked=True).astype("f4").filled(np.nan)
        decibels = stored * np.c_[[file.scales]].T[..., None] + np.c_[[file.offsets]].T[..., None]
    maps = [artex.classify("water", scene).values == 2]
    for name, band in zip(BANDS, decibels, strict=True):
        alone = xarray.Dataset({name: (("y", "x"), band)})
        maps.append(artex.classify("water", alone, units="db").values == 2)
    maps.append(threshold_map(decibels[1]))
    truth = read(labels)[0]
    return np.array([np.bincount((2 * truth + m)[truth > 0], minlength=6)[2:] for m in maps])


def chips(data: Path) -> None:
    events, floods, elsewhere = (
        Task.load(data, name) for name in ("water-events", "floods", "floods-elsewhere")
    )
    sets = {
        "water-events, all 141": events.train + events.test,
        "its 87 for training": events.train,
        "its 54 for testing": events.test,
        "floods, test": floods.test,
        "floods, all 8": floods.train + floods.test,
        "floods-elsewhere, test": elsewhere.test,
    }
    counted = {pair: counts(*pair) for pair in {pair for pairs in sets.values() for pair in pairs}}
    rows = []
    for name, pairs in sets.items():
        dry, false, missed, found = sum(counted[pair] for pair in pairs).T
        wrong = false + missed
        scores = zip(wrong / (dry + wrong + found), found / (found + wrong), strict=True)
        rows.append([name, *(f"{error:.2%}, {iou:.3f}" for error, iou in scores)])
    show("Error and water's IoU", ["", "VV and VH", "VV", "VH", "Threshold"], rows)


def _right(classes: np.ndarray, truth: np.ndarray) -> list[float]:
    return [np.isin(classes[truth == code], right).mean() for code, right in _RIGHT.items()]


def valleys(work: Path) -> None:
    """Twenty of each kind, by seeds that no constant was chosen on."""
    found: dict[str, list] = {}
    for seed in range(1000, 1020):
        for earlier in (1, 6):
            folder = work / f"{seed}-{earlier}"
            flood = Flood(seed=seed, dry_dates=earlier)
            scenes = [
                flood.on(day).write_scene(work / f"{day}.tif") for day in flood.days[: earlier + 1]
            ]
            classes = artex.classify("water", scenes[-1], baseline=scenes[:-1]).values
            truth = flood.truth(flood.days[earlier])
            found.setdefault(f"The demo's, {earlier} earlier", []).append(_right(classes, truth))

            valley = Valley(seed, earlier)
            scenes, heights = valley.write(folder)
            for dem in (None, heights):
                classes = artex.classify("water", scenes[-1], baseline=scenes[:-1], dem=dem).values
                name = f"Drawn levels, {earlier} earlier{', DEM' * bool(dem)}"
                found.setdefault(name, []).append(_right(classes, valley.truth()))
    rows = [
        [name, *(f"{np.mean(each):.1%} ({min(each):.0%})" for each in zip(*right, strict=True))]
        for name, right in sorted(found.items())
    ]
    show("Right on average (and at worst)", ["Valleys", *FLOOD_LEGEND.names], rows)


def speed(work: Path, side: int) -> None:
    """CPU time for each pixel, from uncompressed files to the map. The best of three."""
    valley = Valley()
    (before, scene), dem = valley.write(work)
    labels = write(work / "labels.tif", 1 + np.isin(valley.truth(), [RIVER, FLOOD]).astype("u1"))
    trained = artex.train(scene, labels)
    before, scene = (
        write(work / each.name, mirrored(read(each), side), names=BANDS, tiled=True)
        for each in (before, scene)
    )
    dem = write(work / "wide.tif", mirrored(read(dem), side), tiled=True)
    runs = {
        "A trained model": (trained, {}),
        "water": ("water", {}),
        "water --confidence": ("water", {"confidence": True}),
        "water --dem": ("water", {"dem": dem}),
        "water --baseline": ("water", {"baseline": before}),
    }
    for name, (model, options) in runs.items():
        seconds = []
        for _ in range(3):
            with TemporaryDirectory() as folder:
                began = time.process_time()
                artex.classify(model, scene, Path(folder, "map.tif"), workers=1, **options)
                seconds.append(time.process_time() - began)
        print(f"{name}: {1e9 * min(seconds) / side**2:.0f} ns", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["chips", "valleys", "speed"])
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--side", type=int, default=4096)
    given = parser.parse_args()
    with TemporaryDirectory() as work:
        arguments = {"chips": [given.data], "speed": [Path(work), given.side]}
        globals()[given.what](*arguments.get(given.what, [Path(work)]))


if __name__ == "__main__":
    main()
