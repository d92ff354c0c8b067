"""Points in a table, as spreadsheets, GPS apps and Earth Engine save them."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
import pyogrio
import shapely
from numpy.typing import NDArray
from rasterio.crs import CRS
from rasterio.errors import CRSError

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import Location, file_name, redact
from artex_scale.geo.georef import LON_LAT
from artex_scale.storage import ogr
from artex_scale.storage.side_files import side_file

MAX_TABLE_BYTES = 256 << 20

Row = Sequence[str]

_MOST_TITLE_ROWS = 50
_UNIT = r"(_?(dd|deg(rees?)?|wgs_?84|m|utm|coord(inate)?s?))*"
#: The names of the columns that hold x and y, the surest first.
_PAIRS = (
    (r"(decimal_?|gps_?)?(lon|long|lng|longitude)", r"(decimal_?|gps_?)?(lat|latitude)"),
    (r"(utm_?)?(easting|east)|utm_?e", r"(utm_?)?(northing|north)|utm_?n"),
    (r"((point|utm|coord)_?)?x", r"((point|utm|coord)_?)?y"),
    (r"col(umn)?", r"row"),
)
_GEOMETRY = r"wkt(_geom)?|(the_)?geom(etry)?|geo"
_CRS = r"crs|srs|srid|epsg(_?code)?"
_EMPTY = re.compile(r"|-|na|n/a|nan|null|#[a-z/0]+[!?]?", re.IGNORECASE)  # or #DIV/0! and its like
_DEGREES = re.compile(
    r"([NSEW]?)(-?[\d.,]+)[°º]?(?:(?<=[°º])([\d.,]+)['′’](?:([\d.,]+)(?:\"|″|”|''))?)?([NSEW]?)"
)


def is_table(location: Location) -> bool:
    return file_name(location).lower().endswith((".csv", ".tsv", ".txt", ".xlsx", ".ods"))


def read_table(location: str, sheet: str | None = None) -> ogr.Layer:
    """The rows of a CSV file or a spreadsheet that has columns of coordinates or of WKT.

    Each row's id is its line. The CRS is `None` if the table does not tell it.
    """
    source = redact(location)
    with ogr.reading(location) as path:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise ArtexError(
                f"{source} is over {MAX_TABLE_BYTES >> 20} MiB: save its points as a GeoPackage."
            )
        is_workbook = path.suffix.lower() in (".xlsx", ".ods")
        layer = from_rows(_sheets(path, sheet) if is_workbook else _dialects(path), source)
        if layer.crs is None and (projection := side_file(str(path), ".prj")):
            return layer._replace(crs=_crs(Path(projection).read_text("utf-8-sig"), source))
    return layer


def _dialects(path: Path) -> Iterable[Iterable[Row]]:
    """The rows of a text file, as each usual separator would split them."""
    text = path.read_bytes().decode("utf-8-sig", errors="replace")
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # a polygon's WKT may be long
    for separator in ";\t,| ":
        lines = io.StringIO(text, newline="")
        yield csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _sheets(path: Path, wanted: str | None) -> Iterable[Iterable[Row]]:
    for name in [wanted] if wanted else pyogrio.list_layers(path)[:, 0]:
        cells = ogr.read_layer(path, name, HEADERS="DISABLE", FIELD_TYPES="STRING").columns
        yield ([str(cell or "") for cell in row] for row in zip(*cells.values(), strict=True))


def from_rows(readings: Iterable[Iterable[Row]], source: str) -> ogr.Layer:
    """The first of several readings of a table in which some row names the places' columns."""
    for reading in readings:
        rows = enumerate(([cell.strip() for cell in row] for row in reading), start=1)
        header = None
        try:
            top = (row for _, row in islice(rows, _MOST_TITLE_ROWS))
            if header := next(filter(_place_columns, top), None):
                return _layer(header, list(rows), source)
        except csv.Error as error:
            if header:  # before it, the separator may just be the wrong one
                raise ArtexError(
                    f"{source} is not a sound table ({error}): check its quotes."
                ) from None
    raise ArtexError(
        f"{source} has no columns of coordinates: name them longitude and latitude, x and y, or "
        "WKT, and save it as CSV UTF-8."
    )


def _find(pattern: str, names: Iterable[str]) -> str | None:
    """The first name that matches, whatever its case and punctuation, and any unit in brackets."""
    for name in names:
        words = re.findall(r"[a-z0-9]+", re.sub(r"[(\[].*", "", name.lower()))
        if re.fullmatch(pattern, "_".join(words)):
            return name
    return None


def _place_columns(header: Row) -> tuple[str, ...]:
    """The column of geometries, or those of x and y, or none."""
    if len(header) > 1 and (geometry := _find(_GEOMETRY, header)):
        return (geometry,)
    for pair in _PAIRS:
        x, y = (_find(f"({name}){_UNIT}", header) for name in pair)
        if x and y:
            return x, y
    # A survey app adds the name of its question, of which there must be only one.
    across = _by_question("longitude", "lon|long|lng", header)
    up = _by_question("latitude", "lat", header)
    questions = across.keys() & up.keys()
    return (across[min(questions)], up[min(questions)]) if len(questions) == 1 else ()


def _by_question(full: str, short: str, header: Row) -> dict[str, str]:
    """The names that hold one of these words, by what else they hold."""
    word = re.compile(rf"{full}|(?<![a-z])({short})(?![a-z])", re.IGNORECASE)
    return {word.sub("", name): name for name in header if word.search(name)}


def _layer(header: Row, numbered: Sequence[tuple[int, Row]], source: str) -> ogr.Layer:
    # Not empty rows, comments, or the header again where two tables were joined.
    kept = {n: row for n, row in numbered if any(row) and row[0][:2] != "# " and row != header}
    place = _place_columns(header)
    for line, row in list(kept.items())[:1]:
        below = [cell for name, cell in zip(header, row, strict=False) if name in place]
        if all(below) and not re.search(r"\d|NA", "".join(below)):  # a row of units
            del kept[line]
    for line, row in kept.items():
        if any(row[len(header) :]):
            raise ArtexError(
                f"Line {line} of {source} has more cells than its header: put quotes round values "
                "that hold the separator."
            )
    lines = np.array(list(kept), np.int64)
    cells = list(zip_longest(header, *kept.values(), fillvalue=""))
    table = {name: values for name, *values in reversed(cells) if name}
    table = {name: table[name] for name in header if name}

    values = [
        ["" if _EMPTY.fullmatch(cell) else cell for cell in table.pop(name)] for name in place
    ]
    if len(place) == 1:
        geometries = _geometries(values[0], lines, source)
    else:
        x, y = _coordinates(values, lines, source)
        geometries = shapely.points(x, y)
        geometries[np.isnan(x + y)] = None
    crs = LON_LAT if _find(f"({_PAIRS[0][0]}){_UNIT}", place) else None
    if column := _find(_CRS, table):
        named = {_crs(text, source) for text in set(table.pop(column)) if text}
        if len(named) > 1:
            raise ArtexError(f"{source} has points in several CRSs: save a file for each.")
        crs = crs or next(iter(named), None)
    spare = {_find(f"({name}){_UNIT}", table) for pair in _PAIRS for name in pair}
    columns: dict[str, list[object]] = {
        name: [cell or None for cell in column]
        for name, column in table.items()
        if name not in spare
    }
    return ogr.Layer(lines, geometries, columns, crs)


def _crs(text: str, source: str) -> CRS:
    try:
        return CRS.from_user_input(f"EPSG:{text}" if text.isdigit() else text)
    except (CRSError, ValueError):
        raise ArtexError(
            f"{source} names an unknown CRS ({text[:40]!r}): write it like EPSG:32633."
        ) from None


def _geometries(texts: Sequence[str], lines: NDArray, source: str) -> ogr.Geometries:
    """WKT, or GeoJSON as in Earth Engine's column `.geo`."""
    geometries = np.full(len(texts), None)
    for position, text in enumerate(texts):
        parse = shapely.from_geojson if text.startswith("{") else shapely.from_wkt
        geometries[position] = parse(text or None, on_invalid="ignore")
        if text and geometries[position] is None:
            raise ArtexError(
                f"Line {lines[position]} of {source} has {text[:40]!r} for a geometry: write it "
                "as WKT, like POINT (15.1 45.2)."
            )
    return shapely.force_2d(geometries)


def _coordinates(columns: Sequence[Sequence[str]], lines: NDArray, source: str) -> list[NDArray]:
    """Numbers with either decimal mark and any thousands separator, or degrees and minutes."""
    with suppress(ValueError):  # plain numbers need none of the rest
        plain = np.array(columns, float).reshape(2, -1)
        if np.isfinite(plain).all():
            return list(plain)
    # Spreadsheets group digits with spaces and apostrophes, and force text with ="…" or '….
    noise = re.compile(r"""\s|^=?"|^'|(?<=\d)['’](?=\d{3}(?!\d))""")
    texts = [
        [noise.sub("", cell).replace("−", "-").upper() for cell in column] for column in columns
    ]
    mark = _decimal_mark([text for column in texts for text in column])

    def number(text: str) -> float:
        whole, _, fraction = text.removesuffix('"').partition(mark)
        if re.fullmatch(r"[-+]?\d{1,3}([.,]\d{3})+", whole):
            whole = re.sub("[.,]", "", whole)
        return float(f"{whole}.{fraction}" if fraction else whole)

    def coordinate(text: str, cell: str, line: int) -> float:
        try:
            if not (parts := _DEGREES.fullmatch(text)):
                value = number(text) if text else np.nan
            else:
                value = sum(abs(number(parts[2 + i] or "0")) / 60**i for i in range(3))
                value *= -1 if "-" in text or {parts[1], parts[5]} & {"S", "W"} else 1
        except ValueError:
            value = np.inf
        if np.isinf(value):
            raise ArtexError(
                f"Line {line} of {source} has {cell[:40]!r} for a coordinate: write a number, "
                "or remove the line."
            )
        return value

    pairs = zip(texts, columns, strict=True)
    return [np.array(list(map(coordinate, *pair, lines)), float) for pair in pairs]


def _decimal_mark(texts: Sequence[str]) -> str:
    """The mark that some number shows to be decimal, or else that none shows to group digits."""
    for text in texts:
        if last := re.search(r"([.,])(\d*)\D*$", text):
            other = "," if last[1] == "." else "."
            if text.count(last[1]) > 1 and "°" not in text:
                return other
            if other in text or len(last[2]) != 3 or re.search(r"\d{4}", text):
                return last[1]
    return "," if any("," in text for text in texts) else "."
