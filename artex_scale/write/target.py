"""The files that one output goes to, and how finished ones take their names."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from artex_scale.core.errors import LostWorkError
from artex_scale.core.locations import Location, hidden_beside, redact
from artex_scale.core.stage import SIDE_OUTPUTS
from artex_scale.storage.files import names_from
from artex_scale.storage.lease import is_abandoned, lease
from artex_scale.storage.outputs import Storage
from artex_scale.storage.publish import Purpose, is_replaceable, require_replaceable
from artex_scale.write import cog, qgis, zarr_store
from artex_scale.write.record import Record

log = logging.getLogger(__name__)

_WHAT = {
    "baseline": "a usual state",
    "changes": "a map of changes",
    "classify": "a class map",
    "discover": "a map of categories",
    "features": "a raster of features",
    "ingest": "a copy of a scene",
    "mosaic": "a mosaic",
    "summarise": "a summary of maps",
    "watch": "a state of changes",
}
#: The commands that may have written a record of the first form, by its main output.
_COMMANDS = {
    "classes": ("classify", "discover"),
    "features": ("features",),
    "backscatter": ("ingest",),
}


def is_tiff(location: Location) -> bool:
    return str(location).lower().endswith((".tif", ".tiff"))


def is_zarr(location: Location) -> bool:
    return str(location).lower().endswith(".zarr")


def is_raster(location: Location) -> bool:
    """Whether an output's name is that of one raster, and not of a folder."""
    return is_tiff(location) or is_zarr(location)


def read_record(location: str, *, whole: bool = True) -> Record:
    """How a raster was made. Empty for anyone else's and, if it must be `whole`, a torn one."""
    if is_zarr(location):
        return zarr_store.read_record(location, whole=whole)
    size = Storage(location).size(location)
    return cog.read_record(location, size if whole else None) if size else {}


@dataclass(frozen=True)
class Target:
    """Where `command` writes. `location` is absolute, and ends in .tif, .tiff or .zarr."""

    location: str
    command: str
    side_outputs: tuple[str, ...] = ()

    @property
    def storage(self) -> Storage:
        return Storage(self.location)

    @property
    def is_zarr(self) -> bool:
        return is_zarr(self.location)

    def place_of(self, output: str) -> str:
        if self.is_zarr or output not in SIDE_OUTPUTS:
            return self.location
        stem, _, suffix = self.location.rpartition(".")
        return f"{stem}.{output}.{suffix}"

    @property
    def places(self) -> list[str]:
        """Every raster that is wanted, with the main one last."""
        return list(dict.fromkeys([*map(self.place_of, self.side_outputs), self.location]))

    @property
    def style(self) -> str:
        return f"{self.location.rpartition('.')[0]}.qml"

    @property
    def work(self) -> str:
        """The folder of unfinished work, which holds a folder for each fingerprint."""
        return hidden_beside(self.location, "unfinished")

    @property
    def purpose(self) -> Purpose:
        def made(place: str) -> bool:
            record = read_record(place, whole=False)
            if "command" in record:
                return record["command"] == self.command
            earlier = _COMMANDS.get(record["products"][0], ()) if "products" in record else ()
            return self.command in earlier or (self.command == "mosaic" and "maps" in record)

        return Purpose(_WHAT[self.command], made)

    def exists(self) -> bool:
        mark = f"{self.location}/.zmetadata" if self.is_zarr else self.location
        return self.storage.size(mark) is not None

    def finished(self, fingerprint: str, record: Record | None = None) -> Record | None:
        """The record, if everything wanted is there and was made under this fingerprint.

        Give the main file's `record` if it has been read already.
        """
        record = read_record(self.location) if record is None else record
        others = (read_record(place) for place in self.places[:-1])
        is_whole = (
            record.get("fingerprint") == fingerprint
            and all(other.get("fingerprint") == fingerprint for other in others)
            and (not self.is_zarr or set(self.side_outputs) <= set(record["products"]))
        )
        return record if is_whole else None

    def require_replaceable(self) -> None:
        for place in self.places:
            require_replaceable(place, self.purpose)

    @contextmanager
    def building(self, fingerprint: str) -> Iterator[tuple[Path, dict[str, Path]]]:
        """A local folder, and a dictionary to fill with the file in it for each place.

        On leaving, the files move to their places in order, and all unfinished work is removed.
        """
        storage = self.storage
        files: dict[str, Path] = {}
        with storage.scratch(self.work, self.location, f"{fingerprint}-") as folder:
            yield folder, files
            with self.locked() as confirm:
                if not all(file.exists() for file in files.values()):
                    raise LostWorkError(self.work)  # another run has published, and cleared it
                self.require_replaceable()
                if self.style in files and not is_replaceable(self.style, qgis.STYLE):
                    log.warning(
                        "%s is not a style that artex made, so it stays.", redact(self.style)
                    )
                    del files[self.style]
                for stale in self._stale(fingerprint, set(files)):
                    storage.remove(stale)
                for place, local in files.items():
                    confirm()
                    storage.move_in(local, place)

    @contextmanager
    def locked(self) -> Iterator[Callable[[], None]]:
        """Keep other runs from publishing. If the block succeeds, unfinished work is removed."""
        with lease(self.storage, hidden_beside(self.location, "lock")) as confirm:
            yield confirm
            try:
                self.storage.remove(self.work)
            except PermissionError:
                log.warning("%s may not be deleted, and is no longer needed.", redact(self.work))

    def _stale(self, fingerprint: str, replaced: set[str]) -> list[str]:
        """What describes the map being replaced: GDAL's statistics and overviews, side outputs."""
        # The map itself may have been deleted. In S3, one request shows if anything is left of it.
        if self.is_zarr or names_from(self.style.removesuffix("qml")) == []:
            return []
        outdated = []
        for output in SIDE_OUTPUTS:
            record = {} if (place := self.place_of(output)) in replaced else read_record(place)
            if output in record.get("products", ()) and record["fingerprint"] != fingerprint:
                outdated.append(place)
        return outdated + [f"{p}.{suffix}" for p in self.places for suffix in ("aux.xml", "ovr")]

    def remove(self) -> None:
        """With its side outputs and the style that artex gave it."""
        styles = [self.style] * is_replaceable(self.style, qgis.STYLE)
        for place in dict.fromkeys([self.location, *map(self.place_of, SIDE_OUTPUTS), *styles]):
            self.storage.remove(place)

    def tidy(self, fingerprint: str) -> None:
        """Clear up after a run with this fingerprint that was killed just after publishing."""
        storage, unfinished = self.storage, self.storage.names(self.work)
        only_its_own = unfinished and all(name.startswith(fingerprint) for name in unfinished)
        if only_its_own or is_abandoned(storage, hidden_beside(self.location, "lock")):
            with self.locked():
                pass
