"""The names and colours of a raster's classes, from wherever its format keeps them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from xml.etree import ElementTree

from artex_scale.core.locations import file_name
from artex_scale.labels.classes import LabelClass, tidy
from artex_scale.labels.colours import parse_colour, read_style, rgb_columns
from artex_scale.read.formats.rasters import Raster
from artex_scale.storage.files import read_bytes
from artex_scale.storage.side_files import side_file

Table = Mapping[str, Sequence[object]]

#: GDAL's numbers for what a column of an attribute table holds.
_USAGES = {"2": "class_name", "5": "value", "6": "red", "7": "green", "8": "blue"}
_NAME_COLUMN = re.compile(r"class|name|label|cover|categor", re.IGNORECASE)


def categories_of(raster: Raster, field: str | None = None) -> dict[int, LabelClass]:
    """Each code that the raster or a side file describes. The first to name or colour it wins.

    `field` picks the column of an attribute table that holds the names.
    """
    found: dict[int, LabelClass] = {}
    for entry in _descriptions(raster, field):
        code = entry.code or 0
        old = found.get(code, LabelClass())
        name = old.name or _real_name(entry.name, code)
        found[code] = LabelClass(code, name, old.colour or entry.colour)
    return found


def _real_name(name: str | None, code: int) -> str | None:
    """A name, unless it only repeats the code, as "3" and "Class 3" do."""
    name = tidy(name or "")
    return None if re.fullmatch(rf"((class[ _#]*)?{code})?", name, re.IGNORECASE) else name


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
