"""Every other way in and out, on a scene of 10 Mpx and on one of 100 Mpx.

    python -m benchmarks.paths

It needs 4 GB of temporary space.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from artex_scale.simulate import simulate
from benchmarks.experiments.display import show
from benchmarks.jobs import cost_of, write_model, write_scene
from benchmarks.tasks import write

SIDES = 1024, 3200, 10_000  # the first only compiles
LAZY = "import artex_scale as a, sys; a.classify(*sys.argv[1:]).compute()"


def jobs(folder: Path, model: Path, side: int) -> dict[str, list]:
    scene = write_scene(folder / "scene.tif", (side, side), bands=2)
    repeats = np.arange(side) % 1024
    truth = simulate((1024, 1024), bands=2).truth[None, repeats[:, None], repeats]
    truth = write(folder / "truth.tif", truth, like=scene, nodata=0, tiled=True, compress="deflate")
    polygons, classes, store = (
        model.with_name("labels.geojson"),
        folder / "map.tif",
        folder / "s.zarr",
    )
    commands = {
        "train, 20 polygons": ["train", scene, "--labels", polygons, "-o", folder / "sparse"],
        "train, every pixel labelled": ["train", scene, "--labels", truth, "-o", folder / "dense"],
        "classify": ["classify", model, scene, "-o", classes],
        "classify --confidence": ["classify", model, scene, "--confidence", "-o", folder / "c.tif"],
        "classify --probabilities": [
            "classify",
            model,
            scene,
            "--probabilities",
            "-o",
            folder / "p.tif",
        ],
        "classify --novelty": ["classify", model, scene, "--novelty", "-o", folder / "n.tif"],
        "classify to Zarr": ["classify", model, scene, "-o", folder / "map.zarr"],
        "ingest": ["ingest", scene, "-o", store],
        "classify from Zarr": ["classify", model, store, "-o", folder / "z.tif"],
        "evaluate, every pixel": ["evaluate", classes, "--labels", truth],
        "suggest": ["suggest", model, scene, "-o", folder / "next.gpkg"],
        "features --step 4": ["features", scene, "--step", 4, "-o", folder / "f.tif"],
    }
    arguments = {name: ["-m", "artex_scale", *command] for name, command in commands.items()}
    return arguments | {"classify in Python, lazily": ["-c", LAZY, model, scene]}


def main() -> None:
    costs = {}
    with TemporaryDirectory() as home:
        model = write_model(Path(home), bands=2)
        for side in SIDES:
            with TemporaryDirectory() as folder:
                for name, arguments in jobs(Path(folder), model, side).items():
                    cost = cost_of([sys.executable, *arguments])
                    costs.setdefault(name, []).append(f"{cost.cpu:.1f} s, {cost.megabytes:.0f} MB")
    rows = [[name, *figures[1:]] for name, figures in costs.items()]
    show("CPU time and peak memory, for two bands", ["", "10 Mpx", "100 Mpx"], rows)


if __name__ == "__main__":
    main()
