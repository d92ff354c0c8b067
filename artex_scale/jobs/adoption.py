"""Maps of release 0.2.0, whose fingerprints no later release can work out again.

Such a map stands if it is of the same scene and classes, and a patch that is mapped again agrees.
A note beside it then says what it is made of.
"""

from dataclasses import dataclass

from artex_scale.compute.tiles import Mapped
from artex_scale.core.options import GridOptions
from artex_scale.core.stage import Stage
from artex_scale.core.window import Shape, Window
from artex_scale.geo.mapgrid import map_grid
from artex_scale.geo.resample import resample
from artex_scale.read.formats.rasters import open_bands
from artex_scale.scene import Scene
from artex_scale.write.record import Record, classes_in
from artex_scale.write.target import Target

_PATCH = 256
#: Less than all, since a mended fault or another grid changes some pixels.
_AGREEMENT = 0.9


@dataclass(frozen=True)
class Adoption:
    """The stage and the grid's options of a job."""

    stage: Stage
    grid: GridOptions
    #: A baseline's scenes may be gone, so that mapping a patch again would prove nothing.
    has_baseline: bool

    def note(self, held: Record, target: Target, scene: Scene, wanted: Record) -> Record | None:
        """That for the map which `held` describes, if it may stand for the one that is `wanted`."""
        first, legend = held.get("dates", [held])[0], self.stage.outputs[0].legend
        assert legend
        is_alike = (
            held.get("format") == 2
            and "adopted" not in held
            and held["scene"][-1] == wanted["scene"][-1]
            and classes_in(first) == list(zip(legend.codes, legend.names, strict=True))
            and first["pixels"] == scene.area.size
            and target.finished(held["fingerprint"], held)
            and open_bands(target.location)[0].shape == self._written_shape(scene)
        )
        if not (is_alike and (self.has_baseline or _agrees(target, scene.on(0), self.stage))):
            return None
        return {
            "fingerprint": held["fingerprint"],
            "adopted": wanted["fingerprint"],
            "recipe": wanted["recipe"],
            "made_of": wanted["made_of"],
        }

    def _written_shape(self, scene: Scene) -> Shape:
        grid = scene.grid[scene.area].coarsen(self.grid.get("step", 1))
        crs, resolution = self.grid.get("crs"), self.grid.get("resolution")
        return (map_grid([grid], crs, resolution) if crs or resolution else grid).shape


def _agrees(target: Target, scene: Scene, stage: Stage) -> bool:
    top, left, bottom, right = scene.area
    row, column = (top + bottom) // 2, (left + right) // 2
    patch = Window(row, column, row, column).grown(_PATCH // 2).intersection(scene.area)
    stored = open_bands(target.location)[0]
    nodata = stored.dtype.type(stage.outputs[0].nodata)
    held = resample(stored.read, stored.grid, scene.grid, patch, nodata)
    return bool((held == Mapped(scene, stage)(patch)["classes"][0]).mean() >= _AGREEMENT)
