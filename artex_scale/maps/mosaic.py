"""Finished maps on another grid: one warped, or several joined.

Every pixel takes all its outputs from the nearest pixel of one map, so no class is invented, and a
class stays with its confidence and probabilities.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.errors import RasterioError

from artex_scale.core.legend import Legend
from artex_scale.core.locations import redact
from artex_scale.core.stage import Output
from artex_scale.core.window import Window
from artex_scale.geo.georef import georef_of
from artex_scale.geo.grid import Grid
from artex_scale.geo.mapgrid import warp, window_of
from artex_scale.read.formats.rasters import open_raster
from artex_scale.storage.files import identity
from artex_scale.storage.gdal_access import gdal_env
from artex_scale.storage.retries import with_retries

#: The side of the tiles in which a mosaic is best read.
MOSAIC_SIDE = 2048


@dataclass(frozen=True)
class StoredMap:
    """The GeoTIFF of each output of one scene. Maps of one `day` count once where they overlap."""

    files: Mapping[str, str]
    grid: Grid
    day: str | None = None

    @classmethod
    def open(cls, files: Mapping[str, str], day: str | None = None) -> "StoredMap":
        main = next(iter(files.values()))
        with _opened(main) as dataset:
            return cls(files, Grid(dataset.shape, georef_of(dataset), redact(main)), day)

    def read(self, window: Window) -> dict[str, NDArray]:
        """A `(bands, rows, columns)` array for each output."""

        def attempt(location: str) -> NDArray:
            with _opened(location) as file:
                return file.read(window=window.slices)

        return {n: with_retries(partial(attempt, f), [f]) for n, f in self.files.items()}

    def outputs(self) -> tuple[Output, ...]:
        """What its files hold, by their headers."""

        def output(name: str, location: str) -> Output:
            raster = open_raster(location) if name == "classes" else None
            legend = Legend.of(raster.names, raster.colours) if raster else None
            with _opened(location) as file:
                dtype = np.dtype(file.dtypes[0])
                return Output(name, file.descriptions, dtype, file.nodata, file.scales[0], legend)

        return tuple(output(*named) for named in self.files.items())


@dataclass(frozen=True, eq=False)
class Mosaic:
    """`maps` on `grid`. If there are several, they have classes and confidence among `outputs`.

    Among the maps of one day the most confident wins, or of equals the first. Between days, each
    votes for its class with its confidence.
    """

    maps: Sequence[StoredMap]
    grid: Grid
    outputs: tuple[Output, ...]

    @cached_property
    def extents(self) -> NDArray:
        return np.array([window_of(each.grid, self.grid) for each in self.maps])

    @cached_property
    def _pixel(self) -> np.dtype:
        """All the bands of a pixel as one value, so that its place is worked out once."""
        return np.dtype([(o.name, o.dtype, (len(o.bands),)) for o in self.outputs])

    @cached_property
    def _carrier(self) -> np.dtype:
        """The type in which pixels are moved. NumPy moves whole numbers fastest."""
        size = self._pixel.itemsize
        return np.dtype(f"u{size}" if size in (1, 2, 4, 8) else f"V{size}")

    @cached_property
    def _blank(self) -> np.generic:
        return np.array([tuple(o.nodata for o in self.outputs)], self._pixel).view(self._carrier)[0]

    def read(self, window: Window) -> dict[str, NDArray]:
        """A `(bands, rows, columns)` array for each output."""
        starts, ends = self.extents[:, :2], self.extents[:, 2:]
        near = np.flatnonzero(((starts < window[2:]) & (ends > window[:2])).all(axis=1)).tolist()
        by_day = groupby(sorted(near, key=self._day_of), self._day_of)
        days = [list(indexes) for _, indexes in by_day]
        best = self._elected(days, window) if len(days) > 1 else self._joined(near, window)
        fields = best.view(self._pixel)
        return {o.name: np.moveaxis(fields[o.name], -1, 0).copy() for o in self.outputs}

    def _day_of(self, index: int) -> str:
        return self.maps[index].day or ""

    def _joined(self, day: list[int], window: Window) -> NDArray:
        return self._most_confident((self._warped(index, window) for index in day), window)

    def _most_confident(self, candidates: Iterator[NDArray], window: Window) -> NDArray:
        best = next(candidates, None)
        if best is None:
            return np.full(window.shape, self._blank)
        for pixels in candidates:
            np.copyto(best, pixels, where=self._weight(pixels) > self._weight(best))
        return best

    def _elected(self, days: list[list[int]], window: Window) -> NDArray:
        """The most confident pixel of the class that has most votes. Memory is flat in the days."""

        def classes(pixels: NDArray) -> NDArray:
            return pixels.view(self._pixel)["classes"][..., 0]

        legend = self.outputs[0].legend
        assert legend
        votes: dict[int, NDArray] = defaultdict(partial(np.zeros, window.shape, np.uint32))
        for pixels in (self._joined(day, window) for day in days):
            weight, mapped = self._weight(pixels), classes(pixels).copy()
            for code in legend.codes:
                if (chosen := mapped == code).any():
                    votes[code] += weight * chosen
        winner = np.full(window.shape, legend.nodata, legend.dtype)
        most = np.zeros(window.shape, np.uint32)
        for code in sorted(votes):
            np.copyto(winner, code, where=votes[code] > most)
            np.maximum(most, votes[code], out=most)
        again = (self._joined(day, window) for day in days)
        agreeing = (np.where(classes(p) == winner, p, self._blank) for p in again)
        return self._most_confident(agreeing, window)

    def _weight(self, pixels: NDArray) -> NDArray:
        """Confidence plus one, which as a byte is 0 for nodata. A map without any has the least."""
        fields = pixels.view(self._pixel)
        has_class = fields["classes"][..., 0] != self.outputs[0].nodata
        return np.maximum(fields["confidence"][..., 0] + np.uint8(1), has_class)

    def _warped(self, index: int, window: Window) -> NDArray:
        stored = self.maps[index]
        part = window.intersection(Window(*self.extents[index].tolist()))

        def attempt() -> NDArray:
            with ExitStack() as stack:
                names = (o.name for o in self.outputs if o.name in stored.files)
                files = {name: stack.enter_context(_opened(stored.files[name])) for name in names}
                return warp(partial(self._read, files), stored.grid, self.grid, part, self._blank)

        if part == window:
            return with_retries(attempt, stored.files.values())
        pixels = np.full(window.shape, self._blank)
        pixels[part.relative_to(window).slices] = with_retries(attempt, stored.files.values())
        return pixels

    def _read(self, files: Mapping[str, rasterio.DatasetReader], window: Window) -> NDArray:
        pixels = np.empty(window.shape, self._pixel)
        for output in self.outputs:
            file = files.get(output.name)
            pixels[output.name] = (
                np.moveaxis(file.read(window=window.slices), 0, -1) if file else output.nodata
            )
        return pixels.view(self._carrier)


@contextmanager
def _opened(location: str) -> Iterator[rasterio.DatasetReader]:
    """Opened anew each time, so that nothing is remembered of a map that is made again."""
    try:
        with (
            gdal_env(location, GDAL_PAM_ENABLED="NO") as access,
            rasterio.open(access.path) as dataset,
        ):
            yield dataset
    except RasterioError as error:
        identity(location)  # which says so if it is missing
        raise OSError(f"{redact(location)} cannot be read ({redact(error)}).") from None
