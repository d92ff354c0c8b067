"""PolSARpro's folders: a file for each term of a matrix, and their size in config.txt."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
from affine import Affine

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import absolute
from artex_scale.core.stage import Planes
from artex_scale.core.window import Shape, Window
from artex_scale.geo.georef import AffineGrid, Unreferenced
from artex_scale.read import names
from artex_scale.read.formats.gdal import check_size, open_file
from artex_scale.read.product import Product
from artex_scale.scene import Channel
from artex_scale.storage.files import identity, read_bytes

#: What PolSARpro writes in the header of an image that it has not placed.
_NOWHERE = Affine(1, 0, 0, 0, -1, 0)
_LARGEST_CONFIG = 1 << 16


@dataclass(frozen=True)
class RawFile:
    """The `Pixels` of a file that has no header."""

    path: str = field(compare=False)
    shape: Shape
    dtype: str

    def read(self, indexes: Sequence[int], window: Window, out: Planes) -> None:
        values = np.memmap(self.path, self.dtype, "r", shape=self.shape)[window.slices]
        out[0] = np.abs(values) if values.dtype.kind != out.dtype.kind else values


def open_matrix_folder(folder: Path) -> Product:
    """The terms of a matrix, in files of any of the usual kinds. Other files are ignored."""
    held = names.matrix_files(path.name for path in folder.iterdir())
    files = {Path(name).stem: folder / name for name in held}
    _check_whole(folder, {name.upper() for name in files})
    parts = {name: _open_term(path) for name, path in files.items()}
    if len({part.shape for part in parts.values()}) > 1:
        raise ArtexError(f"{folder} has terms of different sizes; export the matrix again.")
    placed = (part.georef for part in parts.values() if _is_placed(part))
    return replace(
        next(iter(parts.values())),
        source=str(folder),
        georef=next(placed, Unreferenced()),
        channels=tuple(replace(part.channels[0], name=name) for name, part in parts.items()),
        files=tuple(file for part in parts.values() for file in part.files),
    )


def _check_whole(folder: Path, held: set[str]) -> None:
    """A diagonal alone is ordinary bands. With any other term, all are needed."""
    if crossed := [name for name in held if "_" in name]:
        letter, size = crossed[0][0], max(int(name[2]) for name in held)
        for i, j in combinations_with_replacement(range(1, size + 1), 2):
            for part in [""] if i == j else ["_real", "_imag"]:
                if (name := f"{letter}{i}{j}{part}").upper() not in held:
                    raise ArtexError(f"{folder} lacks {name}; copy or export the whole matrix.")


def _is_placed(part: Product) -> bool:
    georef = part.georef
    is_nowhere = isinstance(georef, AffineGrid) and georef.transform.almost_equals(_NOWHERE)
    return not is_nowhere and not isinstance(georef, Unreferenced)


def _open_term(path: Path) -> Product:
    headers = path.with_suffix(".hdr"), Path(f"{path}.hdr")
    if path.suffix.lower() != ".bin" or any(header.exists() for header in headers):
        return open_file(str(path))
    shape, dtype = _shape(path.with_name("config.txt")), "<c8" if path.stem[0] in "sS" else "<f4"
    check_size(str(path), shape, 1)
    if path.stat().st_size != shape[0] * shape[1] * np.dtype(dtype).itemsize:
        raise ArtexError(
            f"{path} does not hold the {shape[0]} × {shape[1]} pixels that config.txt gives; "
            "copy or export the folder again."
        )
    channel = Channel("", RawFile(absolute(str(path)), shape, dtype), dtype=np.dtype(dtype).name)
    return Product(str(path), shape, Unreferenced(), (channel,), (identity(path),))


def _shape(config: Path) -> Shape:
    text = read_bytes(config, _LARGEST_CONFIG) + b"\n" if config.is_file() else b""
    rows, columns = (re.search(key + rb"\s+(\d{1,9})\s", text) for key in (b"Nrow", b"Ncol"))
    if not rows or not columns:
        raise ArtexError(
            f"{config.parent} has neither ENVI headers nor a config.txt with Nrow and Ncol, so the "
            "size of its images is unknown; copy the whole folder."
        )
    return int(rows[1]), int(columns[1])
