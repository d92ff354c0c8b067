"""`artex changes` on a real series, on simulated forests, and beside a plain read of its scenes.

python -m benchmarks.changes myanmar DATA
python -m benchmarks.changes forests [--seed N]
python -m benchmarks.changes speed [--side PIXELS]
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import artex_scale as artex
from artex_scale.simulate import GRID, Forest
from benchmarks import jobs
from benchmarks.experiments.display import show
from benchmarks.tasks import mirrored, write
from tests.support.seasons import FarmedForest

_READ = """
import sys, pathlib, rasterio
for path in pathlib.Path(sys.argv[1]).iterdir():
    rasterio.open(path).read()
"""


def myanmar(work: Path, data: Path) -> None:
    folder, out = data / "products/s1-series-myanmar", work / "changes.tif"
    artex.changes(folder, out, from_="2015-12-01", to="2018-02-28")
    scores = artex.evaluate(out, folder / "reference_points.csv")
    print(f"False alarms: {scores.false_alarms} of {scores.stable}")
    print(f"Dated within 90 days: {scores.within(90)} of {scores.changed}")


def forests(work: Path, first_seed: int) -> None:
    """Six of each kind, with 140 passes of which the first year's only teach."""
    rows = []
    for name, kind in {
        "Fields that follow a sine": Forest,
        "Sown and reaped": FarmedForest,
    }.items():
        shares = []
        for seed in range(first_seed, first_seed + 6):
            forest = kind(seed=seed)
            scenes = forest.write_dates(work, days := forest.days(140))
            dates = artex.changes(scenes, from_=days[61])["date"].values
            is_stable, is_timely = np.isnan(forest.cleared), abs(dates - forest.cleared) <= 24
            shares.append([np.isfinite(dates[is_stable]).mean(), is_timely[~is_stable].mean()])
        false, timely = 100 * np.transpose(shares)
        rows.append([name, false.mean(), false.max(), timely.mean(), timely.min()])
    header = ["", "Stable ground with a date", "Worst", "Clearings dated within 24 days", "Worst"]
    show("In %", header, rows)


def speed(work: Path, side: int) -> None:
    """Whole processes, on deflated float32 scenes of two bands."""
    forest, rows = Forest((34, 34)), []
    (scenes := work / "scenes").mkdir()
    options = {"tiled": True, "compress": "deflate", **GRID.profile()}

    def changes(name: str) -> jobs.Cost:
        return jobs.cost_of(jobs.artex("changes", scenes, "-o", work / name))

    for count, day in enumerate(forest.days(121), 1):
        write(scenes / f"{day}.tif", mirrored(forest.on(day).amplitude ** 2, side), **options)
        if count == 2:
            changes("warm.tif")
        elif count in (12, 120):
            ours, read = (
                changes(f"{count}.tif"),
                jobs.cost_of([sys.executable, "-c", _READ, scenes]),
            )
            rows.append([f"{count} scenes", ours.cpu, read.cpu, round(ours.megabytes)])
    ours = changes("120.tif")
    rows.append(["One more", ours.cpu, "", round(ours.megabytes)])
    show(f"{side} px square", ["", "CPU, s", "A plain read", "Peak MB"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["myanmar", "forests", "speed"])
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--side", type=int, default=2048)
    given = parser.parse_args()
    with TemporaryDirectory() as work:
        argument = {"myanmar": given.data, "forests": given.seed, "speed": given.side}[given.what]
        globals()[given.what](Path(work), argument)


if __name__ == "__main__":
    main()
