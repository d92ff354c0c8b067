"""The end of a graph: tiles are kept as they are made, and joined into files once all are there."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import cast

from numpy.typing import NDArray

from artex_scale import __version__
from artex_scale.core.errors import LostWorkError
from artex_scale.core.legend import Legend
from artex_scale.core.stage import Output
from artex_scale.core.window import Window
from artex_scale.geo.areas import area_unit
from artex_scale.geo.coarsen import coarse_window, coarsen
from artex_scale.geo.grid import Grid
from artex_scale.storage.retries import Result, with_retries
from artex_scale.write import blocks, qgis, staging, zarr_store
from artex_scale.write.blocks import Contents
from artex_scale.write.cog import write_cog
from artex_scale.write.record import FORMAT, Record, statistics, tally
from artex_scale.write.staging import EncodedTile, Staging
from artex_scale.write.target import Target, read_record


@dataclass(frozen=True)
class Sink:
    """Takes the tiles of one date, over `area` of `grid`. Its methods run on workers.

    `fingerprint` stands for all that decides the pixels, and `facts` go into the file's record.
    """

    target: Target
    fingerprint: str
    grid: Grid
    area: Window
    outputs: tuple[Output, ...]
    facts: Record
    step: int = 1
    #: False if it is known that no earlier run has left any work.
    may_resume: bool = True
    #: Whether its classes are not those that `facts` count, since patches have been merged.
    recounts: bool = False
    #: That of `classes` which are only counted, and which no output holds.
    counted: Legend | None = None

    @property
    def written_grid(self) -> Grid:
        return self.grid[self.area].coarsen(self.step)

    @property
    def staging(self) -> Staging:
        name = "-".join([self.fingerprint, *self.target.side_outputs])
        return Staging(f"{self.target.work}/{name}.{staging.FORMAT}")

    def done(self) -> set[Window]:
        """The tiles that are there now."""
        return with_retries(self.staging.windows, [self.target.location])

    def left_over(self) -> set[Window]:
        """The tiles that an earlier run has left."""
        return self.done() if self.may_resume else set()

    def holds(self, window: Window) -> bool:
        return with_retries(partial(self.staging.holds, window), [self.target.location])

    def save(self, window: Window, tile: EncodedTile) -> None:
        _insisting(self.target, partial(self.staging.save, window, tile))

    def finish(self, windows: Sequence[Window]) -> Record:
        """Join the tiles that were written, and publish the files."""

        def attempt() -> Record:
            with self.joining(windows) as joined:
                return self._publish(*joined)

        return _insisting(self.target, attempt)

    def finish_with(self, tile: EncodedTile) -> Record:
        """Publish a raster of a single tile, which has nothing to resume."""
        return _insisting(self.target, lambda: self._publish(*self._joined([tile], bytes)))

    @contextmanager
    def joining(self, windows: Sequence[Window]) -> Iterator[tuple[Contents, Record]]:
        """The blocks of each output, from the tiles that were written, and their record."""
        with self.staging.loaded(windows) as tiles:
            yield self._joined(tiles, self.staging.fetch)

    @property
    def _legend(self) -> Legend | None:
        return self.outputs[0].legend or self.counted

    @cached_property
    def _area_unit(self) -> float | None:
        return area_unit(self.grid) if self._legend else None

    def encode(self, window: Window, results: Mapping[str, NDArray]) -> EncodedTile:
        """Count and compress one tile of a stage's results."""
        place = coarse_window(window, self.area, self.step)
        shape = coarse_window(self.area, self.area, self.step).shape
        shapes = blocks.level_shapes(
            shape, overviews=not (self.target.is_zarr or self.outputs[0].is_working)
        )
        pieces = {
            o.name: list(blocks.cut(coarsen(results[o.name], o, self.step), place, o, shapes))
            for o in self.outputs
        }
        return EncodedTile(pieces, tally(results, self._legend, self.grid, window, self._area_unit))

    def _joined(self, tiles: list[EncodedTile], fetch: blocks.Fetch) -> tuple[Contents, Record]:
        counted = statistics((t.tally for t in tiles), self._legend, self._area_unit)
        figures = cast(Record, {"pixels": self.area.size, **counted})
        contents = {
            output: blocks.join([p for t in tiles for p in t.pieces[output.name]], output, fetch)
            for output in self.outputs
        }
        record = figures | self.facts | _heading(self.target, self.fingerprint, self.outputs)
        if self.recounts:
            record["classes"] = figures["classes"]
        return contents, record

    def _publish(self, contents: Contents, record: Record) -> Record:
        target, grid = self.target, self.written_grid
        with target.building(self.fingerprint) as (folder, files):
            if target.is_zarr:
                files[target.location] = store = folder / "store"
                zarr_store.create(store, self.outputs, grid, record)
                zarr_store.fill(store, contents)
                return record
            if legend := self.outputs[0].legend:
                files[target.style] = folder / "style"
                files[target.style].write_bytes(qgis.style(legend))
            for output in reversed(self.outputs):  # the main file comes last, and vouches for all
                files[target.place_of(output.name)] = path = folder / f"{output.name}.tif"
                write_cog(path, contents[output], output, grid, record)
        return record


@dataclass(frozen=True)
class CubeSink:
    """Joins dates into one Zarr store with a time axis.

    Each of `dates` is a sink with its tiles, or the record of a date that the store holds already
    at that place. With any of the latter, the store is changed where it stands.
    """

    target: Target
    fingerprint: str
    facts: Record
    dates: tuple[tuple[Sink, list[Window]] | Record, ...] = ()
    #: The fingerprint that the store had when this was planned.
    follows: str | None = None

    def finish(self) -> Record:
        def attempt() -> Record:
            with ExitStack() as stack:
                return self._publish(stack)

        return _insisting(self.target, attempt)

    def _publish(self, stack: ExitStack) -> Record:
        new = {i: date for i, date in enumerate(self.dates) if isinstance(date, tuple)}
        joined = {i: stack.enter_context(sink.joining(tiles)) for i, (sink, tiles) in new.items()}
        dates = [joined[i][1] if i in new else cast(Record, d) for i, d in enumerate(self.dates)]
        first = next(iter(new.values()))[0]
        heading = _heading(self.target, self.fingerprint, first.outputs)
        record: Record = {**self.facts, **heading, "dates": dates}
        contents = {i: each for i, (each, _) in joined.items()}
        target, separator = self.target, zarr_store.separator_of(self.target.location)

        def draft(folder: Path, separator: str) -> Path:
            store = folder / "store"
            zarr_store.create(store, first.outputs, first.written_grid, record, separator)
            for date, each in contents.items():
                zarr_store.fill(store, each, date)
            return store

        if len(new) == len(dates):
            # Dates may move to other places on the axis. With its chunks under other names, a
            # reader who opened the old store finds none, rather than those of another date.
            with target.building(self.fingerprint) as (folder, files):
                files[target.location] = draft(folder, "/" if separator == "." else ".")
            return record
        with target.storage.scratch(target.work, target.location) as folder:
            store = draft(folder, separator or ".")
            with target.locked() as confirm:
                if read_record(target.location).get("fingerprint") != self.follows:
                    raise LostWorkError(target.work)
                zarr_store.update(target.location, store, contents.keys(), confirm)
        return record


def _heading(target: Target, fingerprint: str, outputs: Sequence[Output]) -> Record:
    return {
        "format": FORMAT,
        "version": __version__,
        "command": target.command,
        "fingerprint": fingerprint,
        "products": [output.name for output in outputs],
    }


def _insisting(target: Target, write: Callable[[], Result]) -> Result:
    """Write with retries. A run that publishes clears the unfinished work of all others."""
    try:
        return with_retries(write, [target.location])
    except (FileNotFoundError, FileExistsError):
        raise LostWorkError(target.work) from None
