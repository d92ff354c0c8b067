"""What a format's reader finds, before any option is applied."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import NamedTuple

from artex_scale.core.errors import ArtexError
from artex_scale.core.window import Shape, Window
from artex_scale.geo.georef import Georef
from artex_scale.geo.grid import Grid
from artex_scale.read import names
from artex_scale.scene import Channel, Correction, Guess, Scene
from artex_scale.scene.times import UNKNOWN_ORBIT, Overpass, RelativeOrbit

Identity = tuple[str, int, str]


class Headers(NamedTuple):
    """A scene of which no pixel has been read yet."""

    #: Changes when anything does that decides its pixels: a file, an option, or the model's needs.
    fingerprint: str
    #: Reads a small sample, to settle what the headers leave open and to check the scene.
    open: Callable[[], Scene]
    grid: Grid
    dates: tuple[Overpass, ...]
    #: The files of each scene that it is made of, by name, and those that the options add.
    files: Mapping[str, tuple[Identity, ...]] = {}
    extra_files: tuple[Identity, ...] = ()
    #: The part that `--bbox` leaves.
    area: Window | None = None
    #: The first day of its baseline.
    since: date | None = None
    #: The polarisations that its bands are named for.
    polarisations: frozenset[str] = frozenset()

    @property
    def all_files(self) -> list[Identity]:
        return [*(file for own in self.files.values() for file in own), *self.extra_files]

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys(path for path, _, _ in self.all_files))


@dataclass(frozen=True)
class Product:
    """Planes on one grid, with the names and units that their metadata gives, if it gives any."""

    source: str = field(compare=False)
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
    time: datetime | None = None
    orbit: RelativeOrbit = UNKNOWN_ORBIT
    warnings: tuple[str, ...] = field(default=(), compare=False)
    #: Further bands, which are used only if a model asks for them by name.
    alternatives: tuple[Channel, ...] = ()
    #: Opens each layer that lies in a file of its own, by name.
    side_layers: Mapping[str, Callable[[], "Product"]] = field(default_factory=dict, compare=False)
    #: The file's own metadata, of which all that matters is in the other fields.
    tags: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    guesses: tuple[Guess, ...] = field(default=(), compare=False)
    correction: Correction = field(default_factory=Correction)

    @property
    def grid(self) -> Grid:
        return Grid(self.shape, self.georef, self.source)

    def guessing(self, finding: str, reason: str) -> "Product":
        return replace(self, guesses=(*self.guesses, Guess(finding, reason)))

    def layers(self) -> dict[str, Channel]:
        """The planes that are named as no backscatter. If that would be all, they are bands."""
        found: dict[str | None, Channel] = {}
        for channel in self.channels:
            found.setdefault(layer_of(channel), channel)
        return {name: channel for name, channel in found.items() if name and None in found}

    def backscatter(self, *, taken: Iterable[Channel | None] = ()) -> list[Channel]:
        """The other planes, but for those that the user has `taken` as layers."""
        bands = [plane for plane in self.channels if not layer_of(plane)] or self.channels
        layers = [id(layer) for layer in taken]
        if left := [band for band in bands if id(band) not in layers]:
            return left
        raise ArtexError(
            f"{self.source} has no band left to classify; take fewer of them as --layer."
        )


def layer_of(channel: Channel) -> str | None:
    """The name of a plane that is not backscatter."""
    if channel.is_layer:
        return names.layer_name(channel.name) or channel.name.lower()
    return names.layer_in(channel.name)


def named_bands(bands: Sequence[Channel]) -> list[Channel]:
    """The bands, each with a name of its own, which is its polarisation if that is enough."""
    full = [names.unnamed(i) if names.is_unnamed(b.name) else b.name for i, b in enumerate(bands)]
    short = [names.polarisation(name) or name for name in full]
    chosen = full if max(_repeats(short)) and not max(_repeats(full)) else short
    numbered = (
        f"{name}_{n + 1}" if n else name for name, n in zip(chosen, _repeats(chosen), strict=True)
    )
    # A polarisation that comes again belongs to another date.
    return [
        replace(band, name=name, date=band.date * len(bands) + repeat)
        for band, name, repeat in zip(bands, numbered, _repeats(short), strict=True)
    ]


def _repeats(words: Sequence[str]) -> list[int]:
    """How often each word has come before."""
    folded = [word.casefold() for word in words]
    return [folded[:position].count(word) for position, word in enumerate(folded)]
