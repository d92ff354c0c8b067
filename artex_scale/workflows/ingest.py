"""A copy of a scene as it is read: calibrated, masked, and corrected for terrain if asked."""

from dataclasses import dataclass
from functools import partial
from typing import Unpack, cast

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.arguments import command
from artex_scale.core.locations import Location, absolute
from artex_scale.core.options import (
    GridOptions,
    IngestOptions,
    ReadOptions,
    WarpOptions,
    checked,
    pick,
)
from artex_scale.core.stage import BlockScan, Planes, Progress, silent
from artex_scale.core.window import Window
from artex_scale.jobs.job import Job, run_job
from artex_scale.jobs.summary import Summary
from artex_scale.read import SceneOptions, Source
from artex_scale.read.find import find_scenes
from artex_scale.read.formats.tiff_tags import COPY_TAG
from artex_scale.read.sentinel1.correction import correction_tags
from artex_scale.scene import Scene
from artex_scale.scene.times import iso
from artex_scale.write.layout import ScenePlanes
from artex_scale.write.target import is_tiff


@command
def ingest(
    scenes: Source, output: Location, *, progress: Progress = silent, **given: Unpack[IngestOptions]
) -> Summary:
    """Copy scenes to `x.tif`, to `x.zarr` or to a folder of such stores.

    A GeoTIFF holds power, and a store amplitude. On its own grid, either gives the same map as its
    source, bit for bit.
    """
    options = checked(IngestOptions, given)
    grid = pick(WarpOptions, options)
    reading = SceneOptions(**pick(ReadOptions, options), **grid)
    make_stage = partial(_Unchanged.of, is_tiff=is_tiff(absolute(output)))
    job = Job("ingest", None, make_stage, reading, GridOptions(**grid))
    sources = find_scenes(scenes, output=output)
    return cast(Summary, run_job(job, sources, output, options, progress, suffix=".zarr"))


@dataclass(frozen=True)
class _Unchanged:
    """The stage that gives a scene's bands and its layers as they were read."""

    outputs: tuple[ScenePlanes, ...]
    halo: int = 0

    @classmethod
    def of(cls, scene: Scene, scan: BlockScan, *, is_tiff: bool) -> "_Unchanged":
        """A GeoTIFF has one set of planes, where a store has a variable for each layer."""
        planes = partial(ScenePlanes, dtype=np.dtype(np.float32), nodata=np.nan)
        units = "grey" if scene.units == "grey" else "power" if is_tiff else "amplitude"
        layers = {each.name: each.unit for each in scene.channels if not each.units}
        within, apart = (layers, {}) if is_tiff else ({}, layers)
        names, stated = (*scene.bands, *within), tuple(within.values())
        bands = planes("backscatter", names, units=units, layer_units=stated, tags=_tags(scene))
        return cls((bands, *(planes(n, (n,), layer_units=(unit,)) for n, unit in apart.items())))

    @property
    def bytes_per_pixel(self) -> int:
        return 32 * sum(len(output.bands) for output in self.outputs)

    def __call__(self, block: Planes, keep: Window) -> dict[str, NDArray]:
        kept, bands = block[:, *keep.slices].copy(), self.outputs[0]
        if bands.units == "power":  # the square root of a float's square is that float again
            kept[: len(bands.bands) - len(bands.layer_units)] **= 2
        planes = np.split(kept, np.cumsum([len(output.bands) for output in self.outputs])[:-1])
        return {output.name: part for output, part in zip(self.outputs, planes, strict=True)}


def _tags(scene: Scene) -> tuple[tuple[str, str], ...]:
    tags = {
        COPY_TAG: scene.name,
        "ACQUISITION_TIME": scene.time and iso(scene.time),
        "RELATIVE_ORBIT": scene.orbit.number,
        "ORBIT_STATE": scene.orbit.direction,
        **correction_tags(scene.correction),
    }
    return tuple((key, str(value)) for key, value in tags.items() if value)
