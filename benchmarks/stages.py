"""Where a tile's time goes, beside the least that this machine's arithmetic and memory allow.

    python -m benchmarks.stages DATA

The limits are for the pixels that are kept, while the times include the halo. Arithmetic is a count
of operations at the machine's best rate. Memory is a stage's inputs and outputs, moved once.
"""

import argparse
import cProfile
import pstats
import time
import timeit
from pathlib import Path

import numba
import numpy as np

from artex_scale.cli import reuse_freed_memory
from artex_scale.core.stage import MapOutputs
from artex_scale.core.window import Window
from artex_scale.model import ArtexModel
from benchmarks.experiments.display import show
from benchmarks.tasks import Task, mirrored

TIMED = ("city-1band", "floods-elsewhere", "mosaic-16")
#: The functions that make up each stage.
STAGES = {
    "Levels": ["radar.py:_levels"],
    "Gabor energy": ["radar.py:_textures"],
    "Diffusion, all": ["diffusion.py:__call__"],
    "Gaussian ARTMAP": ["classifier.py:__call__"],
    "Adaptation": ["background.py:of", "mapping.py:adapted"],
    "Regions": ["context.py:_prevailing", "context.py:_reinterpreted"],
    "Detail": ["detail.py:surround", "detail.py:__call__"],
    "Enlarging and classes": ["resampling.py:of", "outputs.py:finish"],
}
_EXP = _LOG = 12  # operations
#: For each scale: the pixels to a cell of its input, the taps, and the step.
_GABOR = {1: (1, 6, 2), 2: (1, 12, 4), 4: (2, 12, 2), 8: (4, 13, 1)}


def least_work(model: ArtexModel) -> dict[str, tuple[float, float]]:
    """Each stage's operations, and floats moved, for one pixel. A cell has 16 of those."""
    settings, context = model.settings, model.stage(MapOutputs()).refinement.context
    bands, classes = len(model.radiometry.used), len(model.legend)
    filtering = sum(
        (5 * taps / step + 8 * taps / step**2) / cell**2 + 4 * (20 + _LOG) / 16
        for cell, taps, step in map(_GABOR.get, settings.scales)
    )
    rounds = settings.rounds + 1
    updates = 9 * bands + classes * context.diffusion.sweeps * (rounds + 1 / 8)
    voting = sum(
        np.count_nonzero(each.metric.directions)
        + len(each.ensemble.scales) * (2 * each.ensemble.dimensions + _EXP)
        for each in (member.classifier for member in model.classifier.members)
    )
    refitting = 5 * 800 * (classes * (2 * bands + _EXP) + bands**2) / 64**2
    work = {
        "Levels": (bands * (_LOG + 6), 1.25 * bands + 1),
        "Gabor energy": (filtering, 1 + 3 * len(settings.scales) / 16),
        "Diffusion, all": (7 * updates / 16, 2 * (bands + (classes + 1) * rounds + 1) / 16),
        "Gaussian ARTMAP": (voting / 16, (len(model.features.planes) + classes) / 16),
        "Enlarging and classes": (classes * 5 / 4, classes / 16 + 1 / 4),
    }
    if model.adaptation:
        work["Adaptation"] = refitting + bands * (_LOG * 5 / 16), bands * 5 / 16 + classes / 8
    if settings.region:
        work["Regions"] = classes * (4 * 19 / 64 + 2 * classes / 16), classes / 8
    if model.detail:
        work["Detail"] = (38 * bands + 4 * classes) / 4, (bands + 2 * classes) / 4
    return work


@numba.njit(fastmath={"contract"})
def _multiply_and_add(values: np.ndarray, out: np.ndarray) -> None:
    for _ in range(100):
        for i in range(values.size):
            x = values[i]
            out[i] = x + x * (x + x * (x + x * (x + x * (x + x * (x + x * (x + x * x))))))


def machine_rates() -> tuple[float, float]:
    """Seconds for one operation on a float, and for one float to or from memory."""

    def least(function, *arrays) -> float:
        runs = timeit.repeat(lambda: function(*arrays), timer=time.process_time, number=1, repeat=9)
        return min(runs) / arrays[0].size

    small, large = (np.ones((2, size), np.float32) for size in (2048, 1 << 25))
    return least(_multiply_and_add, *small) / 700, least(np.copyto, *large) / 2


def timed(task: Task, model: ArtexModel) -> dict[str, float]:
    """Seconds for each pixel kept, by function."""
    stage, keep = model.stage(MapOutputs()), Window(640, 640, 3456, 3456)
    block = keep.with_halo(stage.halo, (4096, 4096))
    pixels = mirrored(task.amplitudes(task.test[0][0]), 4096)[:, *block.slices].copy()
    for profile in cProfile.Profile(), cProfile.Profile():
        profile.runcall(stage, pixels, keep.relative_to(block))
    seconds: dict[str, float] = {}
    for (file, _, name), times in pstats.Stats(profile).stats.items():
        key = f"{Path(file).name}:{name}"
        seconds[key] = max(seconds.get(key, 0), times[3] / keep.size)  # the outer of two namesakes
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds tasks/")
    reuse_freed_memory()
    rates, columns = np.array(machine_rates()), []
    for task in (Task.load(parser.parse_args().data, name) for name in TIMED):
        model = task.learn()
        seconds, work = timed(task, model), least_work(model)
        costs = {name: sum(seconds.get(key, 0) for key in keys) for name, keys in STAGES.items()}
        costs["Whole tile"] = seconds["mapping.py:__call__"]
        work["Whole tile"] = np.sum([*work.values()], axis=0)
        figures = {name: 1e9 * np.r_[costs[name], rates * work[name]] for name in work}
        cells = {name: "{:.1f} ({:.1f}, {:.1f})".format(*each) for name, each in figures.items()}
        columns.append([cells.get(name, "") for name in costs])
    rows = list(zip([*STAGES, "Whole tile"], *columns, strict=True))
    show("ns a pixel (and the limits of arithmetic and of memory)", ["", *TIMED], rows)


if __name__ == "__main__":
    main()
