"""A chunked copy of a scene that reads slowly, for the workers of a cluster to share.

Threads need none: within one process such a scene is decoded only once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import zarr

from artex_scale.compute.tiles import read_block
from artex_scale.core.errors import LostWorkError
from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.scene import Channel, Scene
from artex_scale.storage.files import zarr_store
from artex_scale.storage.outputs import Storage
from artex_scale.storage.retries import with_retries

_CHUNK = 512
_UNWRITTEN = -np.inf  # which no pixel of a scene reads as


@dataclass(frozen=True)
class Copy:
    """The `Pixels` of an uncompressed Zarr array: speckle hardly compresses."""

    location: str

    def fill(self, scene: Scene, window: Window) -> None:
        """Copy what is not there yet of `window`, from the top down, as a zip must be read."""
        array = zarr.open_array(
            zarr_store(self.location),
            mode="a",
            shape=(len(scene.channels), *scene.shape),
            chunks=(1, _CHUNK, _CHUNK),
            dtype=np.float32,
            fill_value=_UNWRITTEN,
            compressor=None,
            zarr_format=2,
        )
        storage = Storage(self.location)
        done = storage.names(self.location)
        for top in range(window.top // _CHUNK * _CHUNK, window.bottom, _CHUNK):
            rows = window._replace(top=top, bottom=top + _CHUNK).intersection(window)
            if (mark := "-".join(map(str, rows))) not in done:
                write = partial(array.__setitem__, (..., *rows.slices), read_block(scene, rows))
                with_retries(write, [self.location])
                storage.write(f"{self.location}/{mark}", [])

    def read(self, indexes: Sequence[int], window: Window, out: Planes) -> None:
        try:
            array = zarr.open_array(zarr_store(self.location), mode="r", zarr_format=2)
            out[:] = array.oindex[np.array(indexes), *window.slices]
        except (FileNotFoundError, ValueError):
            out[:] = _UNWRITTEN
        if (out == _UNWRITTEN).any():
            Storage(self.location).remove(self.location)
            raise LostWorkError(self.location)

    def in_place_of(self, scene: Scene) -> Scene:
        """The same scene, read from this copy."""
        channels = (
            Channel(
                c.name,
                self,
                index,
                units=c.units and (c.units if c.units == "grey" else "amplitude"),
            )
            for index, c in enumerate(scene.channels)
        )
        return replace(
            scene.with_channels(tuple(channels)),
            paths=(self.location,),
            masks=(),
            zero_is_nodata=False,
            reads_slowly=False,
        )
