"""Labels from a raster of class codes, or from a picture with a colour for each class."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from typing import Never
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import file_name
from artex_scale.core.window import Window
from artex_scale.geo.grid import Grid
from artex_scale.geo.resample import extent_on, resample
from artex_scale.labels.base import LabelBlock, grid_cells
from artex_scale.labels.classes import MAX_CLASSES, MAX_CODE, LabelClass, tidy
from artex_scale.labels.colours import parse_colour, read_style, rgb_columns
from artex_scale.labels.label_dates import Validity
from artex_scale.labels.pictures import colour_classes, pack, painted_values, unpack
from artex_scale.labels.unlabelled import NoLabel, is_fill_name
from artex_scale.read.formats.rasters import Raster
from artex_scale.storage.files import read_bytes
from artex_scale.storage.side_files import side_file

_LABEL_BAND = re.compile(r"labels?|class(es|ification)?", re.IGNORECASE)
_COLOUR_BAND = re.compile(r"(vis-)?(r|g|b|red|green|blue)|(band[ _]?\d)?", re.IGNORECASE)
_DARKEST_PAINT = 48  # a picture with no level above this is black to the eye, so it holds codes
_FEW_LEVELS = 10  # too few to include the blends of a smoothed mask
#: GDAL's numbers for what a column of an attribute table holds.
_USAGES = {"2": "class_name", "5": "value", "6": "red", "7": "green", "8": "blue"}
_NAME_COLUMN = re.compile(r"class|name|label|cover|categor", re.IGNORECASE)

Table = Mapping[str, Sequence[object]]


@dataclass(frozen=True, eq=False)
class LabelRaster:
    """One band of codes, or a picture's red, green and blue. `values[i]` stands for `classes[i]`.

    `has_blanks` tells whether some pixels say "no label" in a way of the raster's own.
    """

    bands: tuple[Raster, ...]
    values: tuple[int, ...]
    classes: tuple[LabelClass, ...]
    has_blanks: bool
    are_points = has_dates = False

    @classmethod
    def of(
        cls, bands: Sequence[Raster], field: str | None = None, given: NoLabel | None = None
    ) -> "LabelRaster":
        """Reads the raster through, to find its classes. `field` picks one band of several."""
        chosen = _label_bands(bands, field)
        raster = chosen[0]
        described = _categories_of(raster, field) if len(chosen) == 1 else {}
        found = _values_in(chosen, may_be_painted=not described)
        blank = {raster.nodata, *(given.values if given else ())}
        if raster.nodata == 0 and given == NoLabel():  # --unlabelled none
            blank = set()
        elif given is None and raster.nodata in found:
            _check_nodata_is_no_class(described.get(int(raster.nodata or 0)), raster.source)
        values = [v for v in found if v >= 0 and v not in blank and not _is_fill(v, raster)]

        classes = colour_classes([int(v) for v in values]) if len(chosen) > 1 else None
        if classes is None:
            if odd := [value for value in values if value > MAX_CODE or value != int(value)]:
                raise _not_codes(raster.source, f"the value {odd[0]:g}")
            classes = [described.get(code, LabelClass(code)) for code in map(int, values)]
        elif max(max(unpack(int(value))) for value in values) < _DARKEST_PAINT:
            raise _which_band(chosen)
        has_blanks = len(values) < len(found) or any(map(is_fill_name, classes))
        return cls(chosen, tuple(map(int, values)), tuple(classes), has_blanks)

    @property
    def raster(self) -> Raster:
        return self.bands[0]

    @property
    def source(self) -> str:
        return self.raster.source

    @property
    def is_on_earth(self) -> bool:
        return self.raster.georef.crs is not None

    @property
    def codes(self) -> list[int]:
        """Those of its classes but 0, if that may stand for "not this class"."""
        return [e.code for e in self.classes if e.code or (e.code == 0 and self.has_blanks)]

    def __len__(self) -> int:
        return 1

    def leaves_unexplained(self, code: int) -> bool:
        """Whether nothing in the file tells a class of this code from "no label"."""
        # With a tag for "no label", 0 is an ordinary code even where no pixel uses the tag.
        explained = self.has_blanks or (code == 0 and self.raster.nodata is not None)
        return not explained and not any(e.name for e in self.classes if e.code == code)

    def without(self, classes: Collection[LabelClass]) -> "LabelRaster":
        kept = [i for i, entry in enumerate(self.classes) if entry not in classes]
        return replace(
            self,
            values=tuple(self.values[i] for i in kept),
            classes=tuple(self.classes[i] for i in kept),
        )

    def periods(self, scene_days: Collection[date]) -> Validity:
        return Validity.of([None])

    def only(self, features: NDArray[np.bool_]) -> "LabelRaster":
        return self

    def read(self, scene: Grid, window: Window, indices: NDArray[np.int16]) -> LabelBlock:
        index_of = dict(zip(self.values, indices.tolist(), strict=True))

        def read_classes(part: Window) -> NDArray[np.int16]:
            return to_indices(_read(self.bands, part), index_of)

        classes = resample(read_classes, self.raster.grid, scene, window, np.int16(-1))
        return LabelBlock(classes, None)

    def cells(self, scene: Grid, side: int) -> Iterator[Window]:
        return grid_cells(extent_on(scene, self.raster.grid), side)

    def outlines(self, scene: Grid) -> dict[int, Never]:
        return {}

    def id_of(self, number: int) -> None:
        return None


def name_of(raster: Raster, code: int) -> str | None:
    """A class's name, unless it has none but its code."""
    name = tidy(raster.names.get(code, ""))
    return None if name in ("", str(code)) else name


def to_indices(codes: NDArray, index_of: dict[int, int]) -> NDArray[np.int16]:
    """Each code's index, and -1 for any other value."""
    if max(index_of, default=0) > MAX_CODE:  # packed colours, too large for a table
        keys, indices = np.array(sorted(index_of.items())).T
        places = np.searchsorted(keys, codes).clip(max=len(keys) - 1)
        return np.where(keys[places] == codes, indices[places], -1).astype(np.int16)
    table = np.full(MAX_CODE + 2, -1, np.int16)
    table[list(index_of)] = list(index_of.values())
    if codes.dtype not in (np.uint8, np.uint16):
        in_range = (codes >= 0) & (codes <= np.int32(MAX_CODE))
        codes = np.where(in_range, codes, np.int32(MAX_CODE + 1)).astype(np.uint16)
    return table.take(codes)


def _read(bands: Sequence[Raster], window: Window) -> NDArray:
    values = [band.read(window) for band in bands]
    return values[0] if len(values) == 1 else pack(*values)


def _label_bands(bands: Sequence[Raster], field: str | None) -> tuple[Raster, ...]:
    """The one band that holds the classes, or the three of a picture."""
    if len(bands) == 1:
        return (bands[0],)
    for number, band in enumerate(bands, 1):
        if field and field.strip().casefold() in (str(number), band.name.casefold()):
            return (band,)
    named = [band for band in bands if _LABEL_BAND.fullmatch(band.name)]
    if len(named) == 1 and not field:
        return (named[0],)
    is_picture = all(b.dtype == np.uint8 and _COLOUR_BAND.fullmatch(b.name) for b in bands)
    if len(bands) == 3 and is_picture and not (field or "").isdigit():
        return tuple(bands)
    first, *others = bands
    for strip in first.strips():
        values = first.read(strip)
        if not all(np.array_equal(values, band.read(strip), equal_nan=True) for band in others):
            raise _which_band(bands)
    return (first,)


def _which_band(bands: Sequence[Raster]) -> ArtexError:
    names = ", ".join(band.name or str(number) for number, band in enumerate(bands, 1))
    return ArtexError(
        f"{bands[0].source} has {len(bands)} bands that could hold the class ({names}): choose one "
        "with --field."
    )


def _values_in(bands: Sequence[Raster], *, may_be_painted: bool) -> list[float]:
    """The different values in order, with -1 for NaN and for hidden pixels."""
    raster = bands[0]
    if raster.dtype.kind == "c":
        raise _not_codes(raster.source, "complex numbers")
    found: set[float] = set()
    for strip in raster.strips():
        flat = _read(bands, strip).ravel()
        changes = flat[1:][flat[1:] != flat[:-1]]  # classes come in long runs, so this leaves few
        distinct = np.unique(np.concatenate([flat[:1], changes]))[: 2 * MAX_CLASSES]
        found.update(np.nan_to_num(distinct.astype(float), nan=-1).tolist())
        if len(found) > MAX_CLASSES:
            break
    is_picture = len(bands) > 1 or (may_be_painted and len(found) > _FEW_LEVELS)
    if raster.dtype == np.uint8 and (raster.lossy or is_picture):
        strips = (_read(bands, strip) for strip in raster.strips())
        painted = painted_values(strips, raster.source, lossy=raster.lossy, grey=len(bands) == 1)
        found = found if painted is None else {-1} & found | {*painted}
    if len(found) > MAX_CLASSES:
        raise _not_codes(raster.source, f"more than {MAX_CLASSES} different values")
    return sorted(found)


def _is_fill(value: float, raster: Raster) -> bool:
    """Whether a value is too large for a code, and is one that programs fill rasters with."""
    customary = (2**16 - 1, 2**31 - 1, 2**32 - 1, 99_999, 999_999)
    return raster.dtype != np.uint8 and (value in customary or value >= 1e20)


def _check_nodata_is_no_class(entry: LabelClass | None, source: str) -> None:
    if entry is None or entry.code != 0 or not entry.key or is_fill_name(entry):
        return
    if entry.key not in ("background", "none", "unknown", "mask", "masked"):
        raise ArtexError(
            f"{source} calls 0 {entry.name!r} and also tags it as nodata: pass --unlabelled 0 or "
            "--unlabelled none."
        )


def _not_codes(source: str, content: str) -> ArtexError:
    return ArtexError(
        f"{source} holds {content}: give a raster of class codes from 0 to {MAX_CODE:,}, "
        "and tag its nodata value or name it with --unlabelled."
    )


def _categories_of(raster: Raster, field: str | None = None) -> dict[int, LabelClass]:
    """Each code that the raster or a side file describes. The first to name or colour it wins.

    `field` picks the column of an attribute table that holds the names.
    """
    found: dict[int, LabelClass] = {}
    for entry in _descriptions(raster, field):
        code = entry.code or 0
        old = found.get(code, LabelClass())
        name = tidy(entry.name or "")
        is_bare = re.fullmatch(rf"((class[ _#]*)?{code})?", name, re.IGNORECASE)  # as "Class 3"
        known = old.name or (None if is_bare else name)
        found[code] = LabelClass(code, known, old.colour or entry.colour)
    return found


def _descriptions(raster: Raster, field: str | None) -> Iterator[LabelClass]:
    yield from (LabelClass(code, name) for code, name in raster.names.items())
    yield from (LabelClass(code, None, colour) for code, colour in raster.colours.items())
    if raster.location is None:
        return
    band = raster.gdal_description()
    for table in band.iterfind("GDALRasterAttributeTable"):
        yield from _from_table(_gdal_table(table), field)
    suffix = file_name(raster.location).rpartition(".")[2]
    if arcgis_table := side_file(raster.location, f".{suffix}.vat.dbf"):
        from artex_scale.storage import ogr

        with ogr.reading(arcgis_table) as path:
            yield from _from_table(ogr.read_layer(path).columns, field)
    for code, category in enumerate(band.iterfind("CategoryNames/Category")):
        yield LabelClass(code, category.text)
    for entry in read_style(raster.location).iterfind(".//colorPalette/paletteEntry"):
        if (value := _code(entry.get("value"))) is not None:
            yield LabelClass(value, entry.get("label"), parse_colour(entry.get("color")))
    if colour_map := side_file(raster.location, ".clr"):
        text = read_bytes(colour_map).decode("utf-8-sig", errors="replace")
        for line in re.finditer(r"^(\d{1,5})((?: +\d+){3})(?: +\d+ +(.*))?", text, re.MULTILINE):
            yield LabelClass(int(line[1]), line[3], parse_colour(",".join(line[2].split())))


def _gdal_table(table: ElementTree.Element) -> Table:
    names = [
        _USAGES.get(column.findtext("Usage", ""), column.findtext("Name", ""))
        for column in table.iterfind("FieldDefn")
    ]
    rows = [[cell.text for cell in row] for row in table.iterfind("Row")]
    first, step = float(table.get("Row0Min", 0)), float(table.get("BinSize", 1))
    columns: dict[str, Sequence[object]] = {"row": [first + step * i for i in range(len(rows))]}
    return columns | dict(zip(names, zip(*rows, strict=False), strict=False))


def _from_table(table: Table, field: str | None) -> Iterator[LabelClass]:
    columns = {name.casefold(): values for name, values in table.items()}
    codes = [_code(value) for value in columns.get("value", columns.get("row", ()))]
    texts = [
        name
        for name, values in columns.items()
        if any(isinstance(value, str) and re.search(r"[^\d.+e-]", value) for value in values)
    ]
    likely = [name for name in texts if name == (field or "").casefold()]
    likely += sorted(filter(_NAME_COLUMN.search, texts), key=lambda name: name != "class_name")
    likely += texts if len(texts) == 1 else []
    nothing = [None] * len(codes)
    names, colours = columns[likely[0]] if likely else nothing, rgb_columns(columns) or nothing
    for code, name, colour in zip(codes, names, colours, strict=False):
        if code is not None:
            yield LabelClass(code, str(name or ""), parse_colour(colour))


def _code(value: object) -> int | None:
    with suppress(ValueError, OverflowError):
        return int(float(str(value)))
    return None
