"""Maps of release 0.2.0, whose fingerprints no later release can work out again.

Such a map stands if it is of the same scene and classes, and a patch that is mapped again agrees.
A note beside it then says what it is made of.
"""

from artex_scale.compute.tiles import Mapped
from artex_scale.core.stage import Stage
from artex_scale.core.window import Window
from artex_scale.geo.resample import resample
from artex_scale.read.formats.rasters import open_bands
from artex_scale.scene import Scene
from artex_scale.write.record import Record
from artex_scale.write.target import Target

_PATCH = 256
#: Less than all, since a mended fault or another grid changes some pixels.
_AGREEMENT = 0.9


def adopt(
    held: Record, target: Target, scene: Scene, stage: Stage, wanted: Record, *, probe: bool
) -> Record | None:
    """The note for the map that `held` describes, if it may stand for the one that is `wanted`."""
    first, legend = held.get("dates", [held])[0], stage.outputs[0].legend
    assert legend
    is_alike = (
        held.get("format") == 2
        and "adopted" not in held
        and held["scene"][-1] == wanted["scene"][-1]
        and [(each["code"], each["name"]) for each in first["classes"]]
        == list(zip(legend.codes, legend.names, strict=True))
        and first["pixels"] == scene.area.size
        and target.finished(held["fingerprint"], held)
    )
    if not is_alike or (probe and not _agrees(target, scene.on(0), stage)):
        return None
    return {
        "fingerprint": held["fingerprint"],
        "adopted": wanted["fingerprint"],
        "recipe": wanted["recipe"],
        "made_of": wanted["made_of"],
    }


def _agrees(target: Target, scene: Scene, stage: Stage) -> bool:
    top, left, bottom, right = scene.area
    row, column = (top + bottom) // 2, (left + right) // 2
    patch = Window(row, column, row, column).grown(_PATCH // 2).intersection(scene.area)
    stored = open_bands(target.location)[0]
    nodata = stored.dtype.type(stage.outputs[0].nodata)
    held = resample(stored.read, stored.grid, scene.grid, patch, nodata)
    return bool((held == Mapped(scene, stage)(patch)["classes"][0]).mean() >= _AGREEMENT)
