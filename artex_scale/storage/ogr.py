"""Vector files, read and written through OGR whatever their path.

pyogrio takes a path for a URL, and cuts it at `!` and `;`. Its GDAL is also another than
rasterio's, with settings that hold for the whole process. So it gets only local files with plain
names, and any other file is copied to one.
"""

import errno
import io
import os
import shutil
import sqlite3
import threading
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import date, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pyogrio
import shapely
from numpy.typing import NDArray
from pyogrio.errors import DataLayerError, DataSourceError
from pyogrio.util import vsi_path
from rasterio.crs import CRS
from rasterio.errors import CRSError

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import Location, file_name, is_remote, plain, redact
from artex_scale.storage.files import identity, read_bytes
from artex_scale.storage.side_files import with_side_files

MAX_UNZIPPED_BYTES = 1 << 30

Driver = Literal["GPKG", "GeoJSON"]
Geometries: TypeAlias = NDArray[np.object_]
#: Each field's values, with `None` for the empty ones.
Columns: TypeAlias = Mapping[str, Sequence[object] | NDArray]

_DRIVERS: dict[str, Driver] = {"gpkg": "GPKG", "geojson": "GeoJSON", "json": "GeoJSON"}
_OGR_ERRORS = (DataSourceError, DataLayerError)
#: RuntimeError is zipfile's word for a password or an unknown compression, and the base of OGR's.
_DAMAGE = (RuntimeError, CRSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error)
_warnings_lock = threading.RLock()


class Layer(NamedTuple):
    """A layer's features. `ids` are their FIDs."""

    ids: NDArray[np.int64]
    geometries: Geometries
    columns: dict[str, list[object]]
    crs: CRS | None


@contextmanager
def quietly() -> Iterator[None]:
    """Hide warnings, such as pyogrio's of Z values, open rings, repeated ids and a missing CRS.

    Threads take turns, or one could restore another's filters and leave all warnings off.
    """
    with _warnings_lock, warnings.catch_warnings(action="ignore"):
        yield


@contextmanager
def reading(location: str) -> Iterator[Path]:
    """A path at which OGR finds a file and its side files. Damage becomes an `ArtexError`."""
    location = plain(location)
    source, path = redact(location), Path(location)
    try:
        identity(location)  # which says plainly if there is no such file
        if not is_remote(location) and Path(f"{os.path.realpath(location)}-journal").exists():
            # A killed writer's half edit is rolled back by the next reader that may write, and OGR
            # may not.
            with quietly(), suppress(sqlite3.Error), closing(sqlite3.connect(path)) as database:
                database.execute("PRAGMA schema_version")
        with TemporaryDirectory(prefix="artex-") as folder:
            if file_name(location).lower().endswith(".zip"):
                path = _unzipped(read_bytes(location), Path(folder))
            elif is_remote(location) or not _is_plain(path):
                path = _copied(location, Path(folder))
            with quietly():
                yield path
    except OSError as error:
        raise ArtexError(f"{source} cannot be read ({error.strerror}): check its path.") from None
    except _DAMAGE as error:
        cause = redact(error).replace(str(path), path.name).partition(";")[0]
        raise ArtexError(
            f"{source} cannot be read ({' '.join(cause.split()).rstrip('. ')}): save it again as a "
            "GeoPackage or UTF-8 GeoJSON."
        ) from None


def read_layer(path: Path, name: str | None = None, **options: str) -> Layer:
    """One layer of a file from `reading`. `options` are pyogrio's and the driver's."""
    meta, ids, wkb, values = pyogrio.raw.read(
        path, layer=name, force_2d=True, return_fids=True, **options
    )
    fields = zip(meta["fields"], meta["dtypes"], values, strict=True)
    crs = CRS.from_user_input(meta["crs"]) if meta["crs"] else None
    return Layer(
        ids,
        np.full(len(ids), None) if wkb is None else shapely.from_wkb(wkb, on_invalid="fix"),
        {field: _as_list(column, dtype) for field, dtype, column in fields},
        crs if crs is not None and (crs.is_geographic or crs.is_projected) else None,
    )


def layer_metadata(location: str, layer: str) -> dict[str, str]:
    """What `write_layer` stored with a layer, or nothing if the file is damaged or foreign."""
    try:
        with reading(location) as path:
            return pyogrio.read_info(path, layer=layer)["layer_metadata"] or {}
    except ArtexError:
        return {}


def driver_for(location: Location) -> Driver:
    """The format that an output's name asks for."""
    if driver := _DRIVERS.get(file_name(location).rpartition(".")[2].lower()):
        return driver
    raise ArtexError(f"{redact(location)} cannot hold features: end it in .gpkg or .geojson.")


def write_layer(
    path: Path,
    batches: Iterable[tuple[Geometries | Sequence[shapely.Geometry], Columns]],
    *,
    layer: str,
    crs: CRS | None,
    geometry_type: str = "Polygon",
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Write batches of features to a new local file, in the format that its name asks for.

    The first batch sets the fields and their types, so give one even if it is empty.
    A failure, such as a full disk, is an `OSError`.
    """
    driver, write = driver_for(path), quietly()(pyogrio.raw.write)
    with TemporaryDirectory(prefix="artex-") as folder:
        draft = path if _is_plain(path) else Path(folder, f"draft{path.suffix}")
        try:
            count = 0
            for number, (geometries, columns) in enumerate(batches):
                fields = [as_array(values) for values in columns.values()]
                write(
                    draft,
                    shapely.to_wkb(np.asarray(geometries, object)),
                    list(map(np.ma.getdata, fields)),
                    list(columns),
                    field_mask=[getattr(field, "mask", None) for field in fields],
                    layer=layer,
                    driver=driver,
                    geometry_type=geometry_type,
                    crs=crs and crs.to_wkt(),
                    append=number > 0,
                    layer_metadata=metadata and dict(metadata),
                    dataset_options={"VERSION": "1.2"} if driver == "GPKG" else None,  # any GIS
                )
                count += len(geometries)
            _require_whole(draft, driver, count)
        except _OGR_ERRORS as error:
            cause = str(error).rpartition(": ")[2][:100]  # without the SQL that failed
            raise OSError(
                errno.EIO,
                f"It cannot be written ({cause}); check that its disk has room",
                str(path),
            ) from None
        if draft != path:
            shutil.move(draft, path)


@quietly()
def _require_whole(path: Path, driver: Driver, count: int) -> None:
    """OGR finishes a file on closing it, when it no longer reports failures."""
    info = pyogrio.read_info(path, force_feature_count=True)
    is_indexed = driver != "GPKG" or not count or info["capabilities"]["fast_spatial_filter"]
    if info["features"] != count or not is_indexed:
        raise DataSourceError("it was cut short")


def _is_plain(path: Path) -> bool:
    return vsi_path(str(path)) == str(path) and str(path).isprintable()


def _copied(location: str, folder: Path) -> Path:
    """A copy of a file with its side files, or of a geodatabase's folder."""
    name = Path(file_name(location))
    copy = folder / f"copy{name.suffix}"
    if Path(location).is_dir():
        return Path(shutil.copytree(location, copy))
    for file in with_side_files(location):
        suffix = file_name(file).removeprefix(name.stem)
        copy.with_name(copy.stem + suffix).write_bytes(read_bytes(file))
    return copy


def _unzipped(content: bytes, folder: Path) -> Path:
    """The one dataset of a zip, or a folder of its shapefiles, however deep people put them."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNZIPPED_BYTES:
            raise zipfile.BadZipFile(f"it unpacks to over {MAX_UNZIPPED_BYTES >> 30} GiB")
        if any(".gdb/" in name for name in archive.namelist()):
            (folder := folder / "copy.gdb").mkdir()
        for entry in archive.infolist():
            name = Path(entry.filename.replace("\\", "/")).name
            if entry.is_dir() or name.startswith("."):  # macOS's own
                continue
            if (folder / name).exists():
                raise zipfile.BadZipFile(f"it holds {name} twice")
            (folder / name).write_bytes(archive.read(entry))
    suffixes = (".gpkg", ".geojson", ".json", ".kml", ".fgb", ".gml")
    files = [file for file in folder.iterdir() if file.suffix.lower() in suffixes]
    if len(files) != 1 or any(file.suffix.lower() == ".shp" for file in folder.iterdir()):
        return folder
    return files[0].rename(folder / f"copy{files[0].suffix}")


def _as_list(column: NDArray, dtype: str) -> list[object]:
    """pyogrio gives whole numbers as floats if any is missing."""
    kind = int if dtype.startswith("int") else bool if dtype == "bool" else None
    values = [
        value.tolist() if isinstance(value, np.ndarray) else value for value in column.tolist()
    ]
    return [None if value != value else kind(value) if kind else value for value in values]


def as_array(values: Sequence[object] | NDArray) -> NDArray:
    """A field's values in the type that they share, with the empty ones masked, or else as text."""
    if isinstance(values, np.ndarray) and values.dtype != object:
        return values
    kinds = {type(value) for value in values if value is not None}
    empty = np.array([value is None for value in values], bool)
    if kinds and (kinds <= {date} or kinds <= {datetime}):
        return np.ma.array(
            values, "datetime64[D]" if date in kinds else "datetime64[ms]", mask=empty
        )
    if kinds and all(issubclass(kind, int | float | np.number | np.bool_) for kind in kinds):
        return np.ma.array([False if value is None else value for value in values], mask=empty)
    return np.array([None if value is None else str(value) for value in values], object)
