"""The model file: an uncompressed zip of `header.json` and one `.npy` file for each array.

`numpy.load` opens it. Nothing in it is ever unpickled or run, and every byte of content is
covered by the zip's checksums.
"""

import io
import json
import math
import zipfile
from collections.abc import Mapping
from tokenize import TokenError

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import Location, redact
from artex_scale.scores.tables import Json
from artex_scale.storage.files import identity, read_bytes
from artex_scale.storage.publish import Purpose, publishing

FORMAT = "artex-scale model"
VERSION = 3

MAX_FILE_BYTES = 1 << 30
MAX_HEADER_BYTES = 1 << 24
MAX_ARRAYS = 4096

_HEADER = "header.json"
_NUMBERS = "biuf"  # the kinds of dtype that an array may have
_FIRST_NAME = slice(30, 30 + len(_HEADER))  # where a zip spells the name of its first member

# What zipfile, json and NumPy's header parser raise when they are given nonsense.
_DAMAGE = (
    zipfile.BadZipFile,
    EOFError,
    LookupError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TokenError,
    TypeError,
    ValueError,
)


def write_model_file(path: Location, header: Json, arrays: Mapping[str, NDArray]) -> None:
    """Write a model whole or not at all. The same contents give the same bytes."""
    envelope = {"format": FORMAT, "version": VERSION, "arrays": sorted(arrays), "model": header}
    text = json.dumps(envelope, indent=1).encode()
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(_undated(_HEADER), text)
        for name in sorted(arrays):
            with archive.open(_undated(f"{name}.npy"), "w") as member:
                np.save(member, np.asarray(arrays[name], order="C"), allow_pickle=False)
    if content.tell() > MAX_FILE_BYTES or len(text) > MAX_HEADER_BYTES or len(arrays) > MAX_ARRAYS:
        raise ArtexError(
            f"{redact(path)} would be too large to open again: train with fewer classes or voters."
        )
    with publishing(path, MODEL) as draft:
        draft.write_bytes(content.getbuffer())


def read_model_file(path: Location) -> tuple[Json, dict[str, NDArray], int]:
    """The header and the arrays that `write_model_file` was given, and the format's version."""
    name = redact(path)
    try:
        _, size, _ = identity(path)
        if size > MAX_FILE_BYTES:
            raise ArtexError(
                f"{name} is not a model, being over the limit of {MAX_FILE_BYTES >> 30} GiB: "
                "give the file that `artex train` wrote."
            )
        content = read_bytes(path)
    except OSError as error:
        raise ArtexError(
            f"The model {name} cannot be read ({error.strerror}): check its path."
        ) from None
    if not _starts_as_model(content):
        raise ArtexError(f"{name} is not a model: give the file that `artex train` wrote.")
    try:
        return _unpack(content, name)
    except _DAMAGE as error:
        cause = " ".join(str(error).split())[:100] or "it ends early"
        raise ArtexError(
            f"The model {name} is damaged ({cause}): copy it again or train it anew."
        ) from None


def is_model_file(path: Location) -> bool:
    """Whether a file begins as a model does, whatever its name."""
    try:
        return _starts_as_model(read_bytes(path, _FIRST_NAME.stop))
    except OSError:
        return False


MODEL = Purpose("a model", is_model_file)


def _starts_as_model(content: bytes) -> bool:
    return content.startswith(b"PK") and content[_FIRST_NAME] == _HEADER.encode()


def _undated(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)
    entry.create_system = 3  # as on Unix, wherever it is written
    entry.external_attr = 0o644 << 16
    return entry


def _unpack(content: bytes, name: str) -> tuple[Json, dict[str, NDArray], int]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        entries = archive.infolist()
        if any(entry.compress_type != zipfile.ZIP_STORED for entry in entries):
            raise ValueError("it has compressed parts")
        if sum(max(entry.file_size, entry.compress_size) for entry in entries) > len(content):
            raise ValueError("its parts claim more bytes than it has")
        if archive.getinfo(_HEADER).file_size > MAX_HEADER_BYTES:
            raise ValueError(f"its header is over {MAX_HEADER_BYTES >> 20} MiB")

        envelope = json.loads(archive.read(_HEADER))
        if envelope["format"] != FORMAT:
            raise ValueError("its header is another program's")
        if envelope["version"] > VERSION:
            raise ArtexError(
                f"The model {name} has format {envelope['version']}, and this release reads up "
                f"to {VERSION}: upgrade artex-scale."
            )
        names = set(envelope["arrays"])
        if len(names) > MAX_ARRAYS:
            raise ValueError(f"it lists over {MAX_ARRAYS} arrays")
        arrays = {key: _array(archive.read(f"{key}.npy")) for key in sorted(names)}
        return dict(envelope["model"]), arrays, envelope["version"]


def _array(content: bytes) -> NDArray:
    """Unlike `numpy.load`, this checks the claimed shape before it allocates anything."""
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, column_major, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in _NUMBERS or column_major:
        raise ValueError("an array holds something other than rows of numbers")
    if math.prod(shape) * dtype.itemsize != len(content) - stream.tell():
        raise ValueError("an array is not of the size that it claims")
    values = np.frombuffer(content, dtype, offset=stream.tell())
    return values.reshape(shape).astype(dtype.newbyteorder("="))
