"""Finished tiles, kept beside the output until the scene is whole, so that a rerun can resume.

A tile is one object with one writer, and appears only when complete: the length of a JSON header,
the header, then the compressed pieces that it lists.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from isal import isal_zlib

from artex_scale.core.errors import LostWorkError
from artex_scale.core.window import Window
from artex_scale.storage.outputs import Storage
from artex_scale.write.blocks import Block, Piece
from artex_scale.write.record import Tally

#: Part of every staging folder's name, so that tiles of another format are never read.
FORMAT = 2

_LENGTH_BYTES = 8
_TILE_NAME = re.compile(r"(\d+)-(\d+)-(\d+)-(\d+)\.tile")


class Extent(NamedTuple):
    """Where a piece lies in a local file."""

    path: str
    start: int
    size: int
    checksum: int


class EncodedTile(NamedTuple):
    """The pieces of each output, by its name."""

    pieces: dict[str, list[Piece]]
    tally: Tally


@dataclass(frozen=True)
class Staging:
    folder: str

    @property
    def storage(self) -> Storage:
        return Storage(self.folder)

    def _path(self, window: Window) -> str:
        return f"{self.folder}/{'-'.join(map(str, window))}.tile"

    def windows(self) -> set[Window]:
        """Those of the tiles that are done."""
        names = (_TILE_NAME.fullmatch(name) for name in self.storage.names(self.folder))
        return {Window(*map(int, name.groups())) for name in names if name}

    def holds(self, window: Window) -> bool:
        return self.storage.size(self._path(window)) is not None

    def save(self, window: Window, tile: EncodedTile) -> None:
        listed = [(name, piece) for name, pieces in tile.pieces.items() for piece in pieces]
        index = [
            (name, block, part, len(content), isal_zlib.crc32(content))
            for name, (block, part, content) in listed
        ]
        header = json.dumps({"tally": tile.tally, "pieces": index}).encode()
        length = len(header).to_bytes(_LENGTH_BYTES, "little")
        contents = [piece.content for _, piece in listed]
        self.storage.write(self._path(window), [length, header, *contents])

    @contextmanager
    def loaded(self, windows: Sequence[Window]) -> Iterator[list[EncodedTile]]:
        """Tiles whose pieces hold no bytes yet, only what `fetch` needs within this block."""
        with self.storage.local_copies([self._path(window) for window in windows]) as paths:
            yield list(map(self._parse, paths))

    def _parse(self, path: str) -> EncodedTile:
        with Path(path).open("rb") as file:
            text = file.read(int.from_bytes(file.read(_LENGTH_BYTES)[:4], "little"))
        try:
            content = json.loads(text)
        except ValueError:
            raise self._damaged() from None
        tile, start = EncodedTile({}, content["tally"]), _LENGTH_BYTES + len(text)
        for name, block, part, size, checksum in content["pieces"]:
            where = Extent(path, start, size, checksum)
            tile.pieces.setdefault(name, []).append(Piece(Block(*block), Window(*part), where))
            start += size
        return tile

    def fetch(self, extent: Extent) -> bytes:
        with Path(extent.path).open("rb", buffering=0) as file:
            file.seek(extent.start)
            content = file.read(extent.size)
        if isal_zlib.crc32(content) != extent.checksum:
            raise self._damaged()
        return content

    def _damaged(self) -> LostWorkError:
        """A power cut can leave a tile its name but not its bytes. The others are suspect too."""
        self.storage.remove(self.folder)
        return LostWorkError(self.folder)
