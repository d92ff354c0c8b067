"""What a user adds to a scene: value layers, masks and an area of interest."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from rasterio.crs import CRS
from rasterio.errors import CRSError

from artex_scale.core.errors import ArtexError, OutsideAreaError
from artex_scale.core.locations import file_name, is_remote, redact
from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.geo.geodesy import Pair
from artex_scale.geo.georef import LON_LAT
from artex_scale.geo.grid import Grid
from artex_scale.geo.resample import columns_in_a_turn
from artex_scale.read import names
from artex_scale.read.align import align
from artex_scale.read.product import Identity, Product
from artex_scale.read.readers import open_product
from artex_scale.read.scene_options import SceneOptions
from artex_scale.read.sources import Source, folder, is_vector, scene_name, source_paths
from artex_scale.read.suitability import missing_layer
from artex_scale.scene import Channel, OwnMask, Pixels
from artex_scale.scene.expectation import Expectation
from artex_scale.scene.units import is_nodata
from artex_scale.storage.files import identity
from artex_scale.storage.side_files import split_layer, with_side_files

if TYPE_CHECKING:
    from artex_scale.read.formats.shapes import PlacedShapes


@dataclass(frozen=True)
class RasterMask:
    """`Pixels` that are NaN where a raster holds one of `values` or, with none given, is not 0."""

    pixels: Pixels
    values: tuple[float, ...]
    nodata: float

    def read(self, indexes: Sequence[int], window: Window, out: Planes) -> None:
        self.pixels.read(indexes, window, out)
        if self.values:
            hidden = np.isin(out, np.array(self.values, np.float32))
        else:
            hidden = (out != 0) & ~is_nodata(out, self.nodata)
        out[:] = np.where(hidden, np.float32(np.nan), np.float32(0))


@dataclass(frozen=True)
class PolygonMask:
    """`Pixels` that are NaN inside the polygons or, if they are to `keep`, outside."""

    polygons: "PlacedShapes"
    keep: bool

    def read(self, indexes: Sequence[int], window: Window, out: Planes) -> None:
        inside = self.polygons.burn(self.polygons.near(window), window) >= 0
        out[0] = np.where(inside == self.keep, np.float32(0), np.float32(np.nan))

    def __dask_tokenize__(self) -> object:
        """The polygons as they lie on the scene, whichever files decided that."""
        return self.keep, [polygon.wkb for polygon in self.polygons.tree.geometries]


@dataclass
class Extras:
    """Everything that the options add to `product`, with the files that it comes from."""

    product: Product
    name: str
    #: Where the scene's files lie.
    folder: str = field(compare=False)
    area: Window
    #: None stands for a layer that may be among the product's nameless planes.
    layers: dict[str, Channel | None] = field(default_factory=dict)
    masks: list[Channel] = field(default_factory=list)
    own_masks: list[OwnMask] = field(default_factory=list, compare=False)
    files: list[Identity] = field(default_factory=list)

    @classmethod
    def of(
        cls, source: Source, product: Product, options: SceneOptions, expects: Expectation | None
    ) -> "Extras":
        """Read every header. With `expects`, the layers are the model's, in its order."""
        first, *_ = source_paths(source) or (".",)
        home = first if not is_remote(first) and Path(first).is_dir() else folder(first)
        extras = cls(product, scene_name(source), home, Window.whole(product.shape))
        for layer in options.layers:
            extras._add_layer(*layer)
        if expects:
            extras.layers = {name: extras.layer(name) for name in expects.layers}
        for mask in options.mask:
            if mask.source is not None:
                extras._add_mask(*mask)
        if expects and all(mask.source is not None for mask in options.mask):
            extras._add_remembered(expects.masks, is_replaced=bool(options.mask))
        if isinstance(box := options.bbox, str) or is_vector(box):
            name = redact(box) if isinstance(box, str) else "of those polygons"
            extras._limit_to(extras._add_polygons(box, keep=True), name)
        elif box:
            outline = _box_on(product.grid, *box_points(product.georef.crs, *box))
            extras._limit_to(outline, ",".join(map(str, box)))
        return extras

    def layer(self, name: str) -> Channel | None:
        """The layer that the user gave under this name, or else the product's own."""
        bands = {channel.name.lower(): channel for channel in self.product.channels}
        if found := self.layers.get(name) or self._own(name, smooth=True) or bands.get(name):
            return found
        if all(names.polarisation(band.name) for band in self.product.backscatter()):
            raise missing_layer(self.product.source, name)
        return None

    def _own(self, name: str, *, smooth: bool) -> Channel | None:
        """One of the product's layers, from among its planes or from a file that came with it."""
        if name in (layers := self.product.layers()) or name not in self.product.side_layers:
            return layers.get(name)
        return self._aligned(self.product.side_layers[name](), smooth=smooth)

    def _located(self, source: Source) -> Source:
        if not isinstance(source, str):
            return source
        return source.replace("{folder}", self.folder).replace("{name}", self.name)

    def _aligned(self, other: Product, *, smooth: bool, name: str = "") -> Channel:
        if len(other.channels) > 1 and name not in other.layers():
            raise ArtexError(
                f"{other.source} has {len(other.channels)} bands; give a raster of one."
            )
        self.files += other.files
        channel = other.layers().get(name, other.channels[0])
        return align(replace(other, channels=(channel,)), self.product, smooth=smooth)[0]

    def _add_layer(self, name: str, source: Source | int | None) -> None:
        channels = self.product.channels
        text = str(source).lower() if isinstance(source, str | int) else None
        bands = {str(i): c for i, c in enumerate(channels, 1)}
        bands |= {c.name.lower(): c for c in channels}
        if source is None:
            self.layers[name] = self.layer(name)
        elif text in bands:
            self.layers[name] = bands[text]
        elif isinstance(source, int) or (text and text.isdigit()):
            raise ArtexError(
                f"{self.product.source} has no band {text} to take as {name}; "
                f"give a number from 1 to {len(channels)}."
            )
        else:
            other = open_product(self._located(source))
            self.layers[name] = self._aligned(other, smooth=True, name=name)

    def _add_mask(self, source: Source, values: tuple[float, ...]) -> None:
        own = self._own(source, smooth=False) if isinstance(source, str) else None
        if is_vector(source):
            self._add_polygons(source, keep=False)
        else:
            channel = own or self._aligned(open_product(self._located(source)), smooth=False)
            pixels = RasterMask(channel.pixels, values, channel.nodata)
            self.masks.append(replace(channel, pixels=pixels))
        if isinstance(source, str) and (own or source.startswith("{folder}/")):
            self.own_masks.append(OwnMask(source, values))

    def _add_remembered(self, masks: Sequence[OwnMask], *, is_replaced: bool) -> None:
        """A model's masks. One that the scene lacks is passed over if the user gave another."""
        given = {mask.source for mask in self.own_masks}
        for mask in (mask for mask in masks if mask.source not in given):
            if self._has(mask.source):
                self._add_mask(mask.source, mask.values)
            elif not is_replaced:
                raise ArtexError(
                    f"The model was trained with --mask {mask}, which {self.product.source} lacks: "
                    "give another --mask, or --mask none."
                )

    def _has(self, mask: str) -> bool:
        if not mask.startswith("{folder}/"):
            return mask in self.product.layers() or mask in self.product.side_layers
        try:
            identity(split_layer(str(self._located(mask)))[0])
        except FileNotFoundError:
            return False
        return True

    def _add_polygons(self, source: Source, *, keep: bool) -> Pair:
        """Mask what is outside the polygons, or inside. Gives their columns and rows."""
        import shapely

        from artex_scale.read.formats.shapes import place, read_shapes

        shapes = read_shapes(source := self._located(source))
        if not (shapely.get_dimensions(shapes.geometries) == 2).any():
            raise ArtexError(f"{shapes.source} holds no polygons; draw the area as one.")
        polygons = place(shapes, self.product.grid)
        if isinstance(source, str):
            self.files += map(identity, with_side_files(source))
        self.masks.append(Channel(file_name(shapes.source), PolygonMask(polygons, keep)))
        cols, rows = shapely.get_coordinates(polygons.tree.geometries).T
        return cols, rows

    def _limit_to(self, outline: Pair, given: str) -> None:
        cols, rows = np.round(outline, 3)
        if cols.size:
            corners = np.floor([rows.min(), cols.min()]), np.ceil([rows.max(), cols.max()])
            self.area = self.area.intersection(Window(*map(int, np.concatenate(corners))))
        if cols.size == 0 or self.area.size == 0:
            raise OutsideAreaError(
                f"{self.product.source} lies outside --bbox {given}; the order is "
                "west,south,east,north, and `artex info` shows the scene's bounds."
            )


def _box_on(scene: Grid, x: np.ndarray, y: np.ndarray, crs: CRS | None) -> Pair:
    """The columns and rows of `box_points`, in each turn of the globe that reaches the scene."""
    places = np.array(scene.georef.to_pixels(x, y, crs))
    cols, rows = places[:, np.isfinite(places).all(axis=0)]
    if not (cols.size and (turn := columns_in_a_turn(scene))):
        return cols, rows
    turns = np.add.outer([-turn, 0, turn], np.unwrap(cols, period=turn))
    turns = turns[(turns.max(axis=1) > 0) & (turns.min(axis=1) < scene.shape[1])]
    return turns.ravel(), np.tile(rows, len(turns))


def box_points(
    own: CRS | None,
    west: float,
    south: float,
    east: float,
    north: float,
    crs: CRS | str | None = None,
) -> tuple[np.ndarray, np.ndarray, CRS | None]:
    """Points all over a box, and their CRS: as given, or degrees if it can be, or else `own`."""
    if crs is None:
        in_degrees = own and max(abs(west), abs(east)) <= 360 and max(-south, north) <= 90
        crs = LON_LAT if in_degrees else own
    try:
        crs = crs and CRS.from_user_input(crs)
    except CRSError:
        raise ArtexError(f"--bbox has an unknown CRS, {crs}; write it like EPSG:32633.") from None
    if east < west and crs and crs.is_geographic and west - east > 180:
        east += 360
    if east < west:
        raise ArtexError("--bbox has its west beyond its east; give west,south,east,north.")
    x, y = np.meshgrid(np.linspace(west, east, 33), np.linspace(south, north, 33))
    x[1::2] = x[1::2, ::-1]  # to and fro, so that longitudes can be unwrapped along them
    return x.ravel(), y.ravel(), crs
