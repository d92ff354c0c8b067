"""What a format's reader finds, before any option is applied."""

from dataclasses import dataclass

from artex_scale.georef import Georef
from artex_scale.grid import Shape
from artex_scale.scene import Channel

Identity = tuple[str, int, str]


@dataclass(frozen=True)
class Product:
    """Planes on one grid, with the names and units that their metadata gives, if it gives any."""

    source: str
    shape: Shape
    georef: Georef
    channels: tuple[Channel, ...]
    #: The name, size and version of everything that the pixels depend on.
    files: tuple[Identity, ...]
    reads_slowly: bool = False
    #: Whether it must be unpacked whole before any pixel can be read.
    zipped: bool = False
    #: How the reader calibrated the values, which `--units` then cannot change.
    calibration: str = ""
    time: str | None = None
    warnings: tuple[str, ...] = ()
