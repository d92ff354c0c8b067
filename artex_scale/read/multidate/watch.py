"""Scenes that are watched for changes, as blocks of ground that each take in one after another."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from artex_scale.core.errors import ArtexError, Failure
from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.geo.georef import ControlPoints
from artex_scale.geo.grid import Grid
from artex_scale.geo.mapgrid import map_grid
from artex_scale.read.formats.rasters import Raster
from artex_scale.read.multidate.composite import Placed, place_of
from artex_scale.read.names import polarisation
from artex_scale.scene import Scene, read_channels
from artex_scale.scene.expectation import CROSS_POLARISED
from artex_scale.scene.times import Overpass, day_number
from artex_scale.storage.retries import with_retries
from artex_scale.vision.changes import BANDS, CELL, Block, Question, cell_levels, plane_count

#: The side of a block, in pixels. None looks beyond its own, so no tile has a halo.
BLOCK = 1024
#: Felling shows most in cross-polarised bands, and rain least.
_CROSS_WEIGHT = 6


class Track(NamedTuple):
    """Passes that look alike: those on the orbit of this one, with these polarisations."""

    overpass: Overpass
    bands: str


@dataclass(frozen=True, eq=False)
class Watch:
    """What is `kept` of earlier scenes, and the `scenes` that follow, each with its track's number.

    Windows are on `grid`, which is that of the first scene ever, and may pass its edges. So a
    block and its result stay as they are when a later scene widens the ground.
    """

    asked: Question
    grid: Grid
    #: The ground to report on, and that which is watched: the rest of its blocks too.
    area: Window
    extent: Window
    tracks: tuple[Track, ...] = ()
    kept: tuple[Raster, ...] = ()
    kept_cells: Window = Window(0, 0, 0, 0)  # noqa: RUF009
    scenes: tuple[tuple[Placed, int], ...] = ()

    @classmethod
    def of(cls, first: Scene, asked: Question) -> Self:
        """Before any scene. One in radar geometry gets a map grid."""
        is_radar = isinstance(first.georef, ControlPoints) and first.grid.crs
        grid = map_grid([first.grid]) if is_radar else first.grid
        return cls(asked, grid, *_places(first, grid))

    @property
    def cells(self) -> Window:
        """Those of its state, which starts at the corner of a block."""
        corner = self.extent.aligned(BLOCK)
        return self.extent._replace(top=corner.top, left=corner.left).coarsened(CELL)

    def then(self, scene: Scene) -> Self:
        area, extent = _places(scene, self.grid)
        whole = Window.holding([self.extent, extent])
        if whole.size > 1e8 + 10 * (self.extent.size + extent.size):
            raise ArtexError(
                f"{scene.source} lies far from the earlier scenes, which are to make one map: "
                "give the scenes of one place, or choose it with --bbox."
            )
        bands = " ".join(sorted(polarisation(band) or "?" for band in scene.bands))
        seen = Overpass(scene.time, scene.orbit)
        alike = (t for t in self.tracks if t.bands == bands and t.overpass.shares_orbit(seen))
        track = next(alike, Track(seen, bands))
        tracks = tuple(dict.fromkeys([*self.tracks, track]))
        scenes = (*self.scenes, (Placed(scene, self.grid, extent), tracks.index(track)))
        area = Window.holding([self.area, area])
        return replace(self, area=area, extent=whole, tracks=tracks, scenes=scenes)

    def state(self, tile: Window) -> dict[str, Planes]:
        """The `TileMaker` of its `cells`."""
        cells = tile.moved(self.cells.top, self.cells.left)
        planes = np.zeros((plane_count(len(self.tracks)), *cells.shape), np.float32)
        for block in cells.tiles(BLOCK // CELL):
            made = self._block(block, len(self.tracks))
            planes[:, *block.relative_to(cells).slices] = made.planes()
        return {"state": planes}

    def findings(self, tile: Window) -> dict[str, Planes]:
        """The `TileMaker` of its `area`."""
        window = tile.moved(self.area.top, self.area.left)
        bands = np.empty((len(BANDS), *window.shape), np.float32)
        for block in window.aligned(BLOCK).tiles(BLOCK):
            cells = block.coarsened(CELL).intersection(self.cells)
            found = self._block(cells, len(self.tracks) if self.scenes else 0).findings(self.asked)
            part = block.intersection(window)
            inner = part.relative_to(cells.refined(CELL))
            bands[:, *part.relative_to(window).slices] = found[:, *inner.slices]
        return {"changes": bands}

    def _block(self, cells: Window, tracks: int) -> Block:
        planes = np.zeros((plane_count(tracks), *cells.shape), np.float32)
        if (known := cells.intersection(self.kept_cells)).size:
            channels = [plane.channel for plane in self.kept[: len(planes)]]
            held = read_channels(channels, known.relative_to(self.kept_cells))
            planes[: len(held), *known.relative_to(cells).slices] = held
        block = Block(planes)
        for placed, track in self.scenes:
            if (seen := placed.extent.intersection(cells.refined(CELL))).size:
                assert placed.scene.day
                place, day = seen.coarsened(CELL).relative_to(cells), day_number(placed.scene.day)
                block.see(_levels(placed, seen), place, day, track, self.asked)
        return block


def _places(scene: Scene, grid: Grid) -> tuple[Window, Window]:
    """A scene's area on a grid, and as much of the scene as the blocks of that hold."""
    whole = place_of(scene.grid, grid)
    if scene.area == scene.grid.window:
        return whole, whole
    area = place_of(scene.grid[scene.area], grid) if scene.grid.crs else scene.area
    # A DEM may cover no more than the area of a scene that is corrected as it is read.
    watched = area if scene.correction.on_reading else whole.intersection(area.aligned(BLOCK))
    return area, Window.holding([area, watched])


def _levels(placed: Placed, window: Window) -> Planes:
    """The `cell_levels` of the cells that a window touches. Any damage names the scene."""
    scene, whole = placed.scene, window.aligned(CELL)
    try:
        amplitude = with_retries(lambda: placed.read(window), scene.paths)
    except ArtexError as error:
        if Failure.of(error).is_lasting and scene.source not in str(error):
            raise ArtexError(f"{scene.source}: {error}") from None
        raise
    if whole != window:
        top, left, bottom, right = np.abs(np.subtract(whole, window))
        amplitude = np.pad(amplitude, [(0, 0), (top, bottom), (left, right)], "edge")
    weights = [_CROSS_WEIGHT if polarisation(b) in CROSS_POLARISED else 1 for b in scene.bands]
    return cell_levels(amplitude, tuple(weight / math.fsum(weights) for weight in weights))
