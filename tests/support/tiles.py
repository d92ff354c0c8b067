"""A small stage whose right answer is plain, and scenes to run it on."""

import os
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine

from artex_scale.compute.scheduler import open_scheduler
from artex_scale.core.legend import Legend
from artex_scale.core.stage import Output
from artex_scale.core.window import ALIGNMENT, Window
from artex_scale.jobs.job import Job, write_maps
from artex_scale.read import SceneOptions

LEGEND = Legend.of({1: "lac gelé", 5: "field & <fen>", 11: "town"})
UTM = {"crs": "EPSG:32633", "transform": Affine(10, 0, 500_000, 0, -10, 4_600_000)}
OUTPUTS = {
    "classes": Output("classes", ("classes",), LEGEND.dtype, LEGEND.nodata, legend=LEGEND),
    "confidence": Output("confidence", ("confidence",), np.dtype("u1"), 255, scale=1 / 250),
    "probabilities": Output("probabilities", LEGEND.names, np.dtype("u1"), 255, scale=1 / 250),
}


@dataclass(frozen=True)
class Corners:
    """Classes from each pixel and the two that lie `halo` away along the diagonal.

    It leaves a file in `diary` for every tile that it starts, and holds back those that come
    after the first `allowed` for as long as `diary` has a file named "hold".
    """

    products: tuple[str, ...] = ()
    halo: int = 20
    diary: Path | None = None
    allowed: int = 0
    bytes_per_pixel = 40

    @property
    def outputs(self):
        return tuple(OUTPUTS[name] for name in ("classes", *self.products))

    def __call__(self, block, keep):
        if self.diary:
            (self.diary / f"{os.getpid()}-{uuid.uuid4().hex}.tile").touch()
            while tiles_started(self.diary) > self.allowed and (self.diary / "hold").exists():
                time.sleep(0.02)
        plane, far = block[0], 2 * self.halo
        padded = np.pad(np.nan_to_num(plane).astype(int), self.halo)
        rows, columns = np.indices(plane.shape) % ALIGNMENT
        total = padded[far:, far:] + padded[: len(plane), : plane.shape[1]] + rows * columns
        total = (total + np.nan_to_num(plane).astype(int))[keep.slices]
        valid = ~np.isnan(plane[keep.slices])
        values = {
            "classes": np.array(LEGEND.codes)[total % 3][None],
            "confidence": total[None] % 251,
            "probabilities": np.stack([(total + band) % 251 for band in range(3)]),
        }
        results = {o.name: np.where(valid, values[o.name], 255).astype("u1") for o in self.outputs}
        return results | {"mean_confidence": ((total % 251)[valid].sum() / 250, valid.sum())}

    def untiled(self, values):
        block = np.where(values == 0, np.nan, values).astype(np.float32)[None]
        return self(block, Window.whole(values.shape))


def tiles_started(diary):
    return len(list(diary.glob("*.tile")))


def write_scene(path, shape=(150, 200), *, seed=0, place=UTM, **profile):
    """Random amplitudes with a wedge of nodata, which are also returned."""
    values = np.random.default_rng(seed).integers(1, 1000, shape, dtype=np.uint16)
    values[np.add(*np.indices(shape)) < min(shape) // 3] = 0
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    size = {"height": shape[0], "width": shape[1], "count": 1, "dtype": "uint16"}
    with rasterio.open(path, "w", driver="GTiff", **size, **place, **profile) as dataset:
        dataset.write(values, 1)
    return values


def run(
    sources,
    out,
    function=Corners(),
    *,
    identity="corners",
    options=None,
    workers=None,
    scheduler=None,
    **settings,
):
    sources = sources if isinstance(sources, list) else [sources]
    grid = {name: settings.pop(name) for name in ("step", "crs", "resolution") if name in settings}
    options = options or SceneOptions()
    job = Job("classify", identity, function, options, grid, None, function.products)
    with open_scheduler(workers, scheduler) as opened:
        return write_maps(job, sources, out, opened, **settings)


def read(path):
    with rasterio.open(path) as dataset:
        return dataset.read()


def everything_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*"))
